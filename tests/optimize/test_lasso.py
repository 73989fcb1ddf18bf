"""L1 and elastic-net fits against peers and against their optimality conditions."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from sklearn import linear_model
from sklearn.metrics import log_loss

import separatrix as sx
from separatrix.optimize.lasso import class_blocks, proximal, screening
from separatrix.optimize.lasso.gram import Blocks, Gram
from tests.estimators.test_logistic import data
from tests.hard_cases import cases


def objective(model, X, y, C, l1_ratio):
    loss = -model.predict_log_proba(X)[np.arange(len(y)), y].sum()
    return C * loss + (1 - l1_ratio) * (model.coef_**2).sum() / 2 + l1_ratio * np.abs(model.coef_).sum()


def assert_optimality_conditions(model, X, y, weights=None, tolerance=1e-6, matrix=None):
    """Each subgradient is zero, on the scale of the square root of its own curvature."""
    weights = np.ones(len(y)) if weights is None else weights
    matrix = X if matrix is None else matrix
    if not sp.issparse(matrix):
        matrix = np.asarray(matrix, float) - np.median(matrix, axis=0)
    p = model.predict_proba(X)
    columns = slice(1, None) if p.shape[1] == 2 else slice(None)
    residuals = ((p - np.eye(p.shape[1])[y]) * weights[:, None])[:, columns]
    bends = (p * (1 - p) * weights[:, None])[:, columns]
    W, l1 = model.coef_.T, model.l1_ratio / model.C
    slope = matrix.T @ residuals + (1 - model.l1_ratio) / model.C * W
    violation = np.where(W == 0, np.maximum(np.abs(slope) - l1, 0), np.abs(slope + l1 * np.sign(W)))
    squares = matrix.multiply(matrix) if sp.issparse(matrix) else matrix**2
    assert model.result_.converged
    assert (violation <= tolerance * (1e-3 + np.sqrt(squares.T @ bends))).all()
    assert (np.abs(residuals.sum(axis=0)) <= tolerance * np.sqrt(bends.sum(axis=0))).all()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("classes", [2, 3])
def test_equals_saga(classes, l1_ratio, container):
    X, y = data(classes, width=12)
    options = {"C": 0.05, "l1_ratio": l1_ratio}
    theirs = linear_model.LogisticRegression(solver="saga", tol=1e-10, max_iter=10**5, **options).fit(X, y)
    ours = sx.LogisticRegression(**options).fit(container(X), y)
    assert ours.result_.objective == pytest.approx(objective(theirs, X, y, **options), rel=1e-10)
    assert 0 < np.count_nonzero(ours.coef_) < ours.coef_.size
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_equals_liblinear():
    X, y = data(rows=80, width=300)
    options = {"C": 2.0, "l1_ratio": 1.0, "fit_intercept": False}
    theirs = linear_model.LogisticRegression(
        solver="liblinear", tol=1e-9, max_iter=10**4, random_state=0, **options
    )
    assert_allclose(sx.LogisticRegression(**options).fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("case", list(cases(n=600)), ids=lambda case: case[0])
def test_hard_cases(case, classes):
    _, X, y, weights = case
    y = np.where((classes == 3) & (y == 0) & (np.arange(len(y)) % 3 == 0), 2, y)
    assert_optimality_conditions(sx.LogisticRegression(l1_ratio=1).fit(X, y, weights), X, y, weights, 1e-5)


@given(
    st.integers(0, 10**6),
    st.integers(2, 4),
    st.integers(1, 40),
    st.floats(-3, 3),
    st.sampled_from([0.1, 1.0]),
)
def test_random_problems(seed, classes, width, log_C, l1_ratio):
    X, y = data(classes, 30, width, seed)
    y[:classes] = range(classes)
    X = np.cumsum(X, axis=1) * 10 ** np.random.default_rng(seed).uniform(-2, 2, width)
    assert_optimality_conditions(
        sx.LogisticRegression(C=10**log_C, l1_ratio=l1_ratio).fit(X, y), X, y, None, 1e-5
    )


def test_levels(penguins_csv):
    table = pd.read_csv(penguins_csv).dropna()
    X, y = table.drop(columns="species"), pd.factorize(table["species"], sort=True)[0]
    model = sx.LogisticRegression(l1_ratio=1).fit(X, y)
    terms = pd.get_dummies(X, prefix_sep="=", dtype=float)[list(model.terms_)].to_numpy()
    assert "sex=female" not in model.terms_  # two levels are one term, as 0 and 1 would be
    assert_optimality_conditions(model, X, y, matrix=terms)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_support_too_large_for_its_hessian(classes):
    rng = np.random.default_rng(0)
    rows, width = 80_000 // classes * 2, 4000
    words = (width * rng.random((rows, 14)) ** 2).astype(int)
    X = sp.csr_array((np.full(words.size, 0.3), words.ravel(), np.arange(rows + 1) * 14), (rows, width))
    X.sum_duplicates()
    y = (X @ rng.normal(0, 2, (width, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    model = sx.LogisticRegression(l1_ratio=1).fit(X, y)
    assert 1000 < np.count_nonzero(model.coef_) < model.coef_.size
    assert_optimality_conditions(model, X, y, tolerance=1e-2)


def wide(classes, rows=60, width=1200, seed=0):
    """Blocks of ten correlated columns, in units that differ, and more of them than are ever copied."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + rng.normal(size=(rows, width // 10)).repeat(10, axis=1)
    y = (X[:, ::150] @ rng.normal(size=(len(X.T[::150]), classes)) + rng.gumbel(size=(rows, classes))).argmax(
        1
    )
    return X * rng.uniform(0.7, 1.4, width) + 20 * (np.arange(width) % 7 == 0), y


@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 1.0), (3, 1.0), (2, 0.2), (2, 0.002)])
def test_wide_rows_are_optimal_in_the_columns_that_were_left_out(classes, l1_ratio):
    X, y = wide(classes)
    weights = np.arange(len(y)) % 4.0
    model = sx.LogisticRegression(C=0.5, l1_ratio=l1_ratio, tol=1e-11).fit(X, y, weights)
    assert_optimality_conditions(model, X, y, weights, 1e-5)


@pytest.mark.parametrize("likely", [0.85, 1.3])
def test_a_path_equals_its_own_fits_even_where_screening_misses_terms(likely, monkeypatch):
    X, y = wide(2)
    Cs, folds = np.geomspace(0.03, 0.3, 20), [(np.arange(45), np.arange(45, 60))]
    fits = [sx.LogisticRegression(C=C, l1_ratio=1).fit(X[:45], y[:45]) for C in Cs[::6]]
    monkeypatch.setattr(screening, "_LIKELY", likely)
    path = sx.LogisticRegressionCV(Cs=Cs, cv=folds, l1_ratios=[1], scoring="neg_log_loss").fit(X, y)
    plain = sx.LogisticRegressionCV(Cs=Cs, cv=folds, l1_ratios=[1], one_standard_error=True)
    with warnings.catch_warnings(action="ignore", category=sx.DataWarning):
        assert_allclose(plain.fit(X, y).scores_, path.scores_, atol=1e-9)
    expected = [-log_loss(y[45:], each.predict_proba(X[45:])) for each in fits]
    assert_allclose(path.scores_.ravel()[::6], expected, atol=1e-5)


def test_a_gap_in_a_column_that_is_never_copied_is_named():
    X, y = wide(2)
    X[3, 777] = np.inf
    with pytest.raises(sx.InputError, match="x777"):
        sx.LogisticRegression(l1_ratio=1).fit(X, y)


@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 1.0), (4, 1.0), (4, 0.5)])
@pytest.mark.parametrize("case", list(cases(n=600)), ids=lambda case: case[0])
def test_hard_cases_with_sampled_blocks_in_single_precision(case, classes, l1_ratio, monkeypatch):
    _, X, y, weights = case
    y = np.where((classes == 4) & (np.arange(len(y)) % 3 == 0), y + 2, y)
    monkeypatch.setattr(screening, "is_small", lambda _: False)
    monkeypatch.setattr(class_blocks, "_FEWEST_ROWS", 200)
    monkeypatch.setattr(class_blocks, "_LEAST_SINGLE", 0)
    model = sx.LogisticRegression(l1_ratio=l1_ratio).fit(X, y, weights)
    assert_optimality_conditions(model, X, y, weights, 1e-5)


def test_a_bordered_factor_solves_as_a_new_one_would():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(400, 200)) * 10 ** rng.uniform(-3, 3, 200)
    gram, right = Gram(A.T @ A, 1e-13), A.T @ rng.normal(size=(400, 2))
    for support in (np.arange(180), np.arange(5, 188), np.arange(2, 180), np.arange(183)):
        expected = np.linalg.solve((A.T @ A)[np.ix_(support, support)], right[support])
        assert_allclose(gram.solver(support)(right[support]), expected, rtol=1e-6)
    assert len(gram._factorised) == 180


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("is_ready", [True, False])
def test_nested_levels_by_sweeps_and_without_their_kernel(classes, is_ready, monkeypatch):
    rng = np.random.default_rng(0)
    inner = rng.integers(60, size=1500)
    X = sp.csr_array(np.column_stack([np.eye(60)[inner], np.eye(4)[inner % 4], inner % 4 + inner / 99]))
    y = (X @ rng.normal(size=(65, classes)) / 2 + rng.gumbel(size=(1500, classes))).argmax(axis=1)
    monkeypatch.setattr(screening, "is_small", lambda _: False)
    monkeypatch.setattr(proximal, "pass_cost", lambda _: 1e7)
    monkeypatch.setattr(proximal, "_BLOCK_WORK", 1e-3)  # a block of about 20 terms
    monkeypatch.setattr(proximal.ProximalStep, "levels", None)
    if not is_ready:
        monkeypatch.setattr(proximal, "if_ready", lambda *_: None)
    assert_optimality_conditions(sx.LogisticRegression(l1_ratio=1).fit(X, y), X, y, None, 1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"C": 300.0}, {"l1_ratio": 0.5, "fit_intercept": False}, {"bounds": (-0.3, 0.5)}],
    ids=str,
)
def test_eliminating_nested_levels_equals_the_whole_hessian(options, monkeypatch):
    rng = np.random.default_rng(0)
    inner = (60 * rng.random(1500) ** 3).astype(int)
    levels = np.eye(61)[inner] * rng.choice([0, -1, 2], (1500, 1), p=[0.1, 0.1, 0.8]) ** ("C" not in options)
    X = sp.csr_array(np.column_stack([np.eye(4)[inner % 4], 100 * rng.normal(size=1500), levels]))
    y, weights = levels @ rng.normal(size=61) + rng.logistic(size=1500) > 1, rng.integers(3, size=1500)
    model = sx.LogisticRegression(**{"l1_ratio": 1} | options)
    expected = model.fit(X, y, weights).result_.objective, model.predict_proba(X)[weights > 0]
    monkeypatch.setattr(screening, "is_small", lambda _: False)
    monkeypatch.delattr(proximal.ProximalStep, "_model")
    assert model.fit(X, y, weights).result_.converged
    assert model.result_.objective == pytest.approx(expected[0], rel=1e-10)
    assert_allclose(model.predict_proba(X)[weights > 0], expected[1], atol=1e-5)


def test_levels_alone_have_their_closed_form():
    rng = np.random.default_rng(0)
    codes, y = np.arange(16_000) % 1600, rng.integers(2, size=16_000)
    X = sp.identity(1600, format="csr")[codes]
    events = np.bincount(codes, y)
    expected = events - np.clip(events - 5, -1, 1)
    model = sx.LogisticRegression(l1_ratio=1, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_[0], np.log(expected / (10 - expected)), atol=1e-6)


def test_folds_fitted_in_pairs_equal_those_fitted_in_turn():
    X, y = wide(2, rows=90)
    options = {"Cs": np.geomspace(0.03, 1, 5), "cv": 3, "l1_ratios": [1]}
    with warnings.catch_warnings(action="ignore", category=sx.DataWarning):
        alone, paired = (sx.LogisticRegressionCV(n_jobs=n, **options).fit(X, y) for n in (1, 2))
    assert_allclose(paired.scores_, alone.scores_, atol=1e-7)
    assert_allclose(paired.path_.coefficients, alone.path_.coefficients, atol=1e-5)


def test_wide_rows_approached_by_sweeps(monkeypatch):
    X, y = wide(2)
    monkeypatch.setattr(proximal.ProximalStep, "_compiled", True)
    assert_optimality_conditions(sx.LogisticRegression(l1_ratio=1, tol=1e-11).fit(X, y), X, y, None, 1e-5)


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_coupled_blocks_equal_their_matrix_written_out(ridge):
    rng = np.random.default_rng(0)
    matrices = [(A := rng.normal(size=(30, 6))).T @ A for _ in range(3)]
    shifts, ridges = np.arange(18).reshape(3, 6).T[:4], np.tile(ridge * (np.arange(6) > 0), 3)
    apart, moves = block_diag(*matrices) + np.diag(ridges), np.eye(18)[:, shifts].sum(axis=2)
    whole = apart - apart @ moves @ np.linalg.solve(
        moves.T @ (apart + np.diag(ridges)) @ moves, moves.T @ apart
    )
    blocks, right = Blocks(matrices, ridges, shifts), rng.normal(size=18)
    assert_allclose(blocks.times(right), whole @ right, atol=1e-7)
    support = np.delete(np.arange(18), [0, 2, 7, 8, 15, 17])
    expected = np.linalg.solve(whole[np.ix_(support, support)], right[support])
    assert_allclose(blocks.solver(support, None)(right[support]), expected, rtol=1e-6)


@pytest.mark.parametrize(("classes", "grouped"), [(2, False), (3, False), (3, True)])
def test_columns_that_no_row_has_change_nothing(classes, grouped):
    X, y = data(classes, width=12)
    places = np.arange(12) * 400 + 7
    hashed = sp.csr_array(X) @ sp.identity(5000, format="csr")[places]
    model = sx.LogisticRegression(C=0.1, l1_ratio=1, grouped=grouped)
    expected = np.zeros((1 if classes == 2 else classes, 5000))
    expected[:, places] = model.fit(X, y).coef_
    assert_allclose(model.fit(hashed, y).coef_, expected, atol=1e-6)


def test_wild_rows_bring_blocks_in_double_precision(monkeypatch):
    X, y = data(4, rows=300, width=12)
    X = np.cumsum(X, axis=1) * np.where(np.arange(len(y)) < 3, 1e6, 1)[:, None]
    expected = sx.LogisticRegression(l1_ratio=1).fit(X, y).result_.objective
    monkeypatch.setattr(screening, "is_small", lambda _: False)
    monkeypatch.setattr(class_blocks, "_LEAST_SINGLE", 0)
    result = sx.LogisticRegression(l1_ratio=1).fit(X, y).result_
    assert result.converged
    assert result.objective == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("unit", "weight"), [(1.0, 1.0), (1e45, 1.0), (1e-45, 1.0), (1.0, 1e50)])
def test_rounded_rows_and_sweeps_hold_beyond_the_range_of_single_precision(unit, weight, monkeypatch):
    monkeypatch.setattr(screening, "_LEAST_ROUNDED", 0)
    X, y = wide(2, rows=100, width=3000)
    model = sx.LogisticRegression(C=1 / (unit * weight), l1_ratio=1, tol=1e-11)
    model.fit(X * unit, y, np.full(len(y), weight))
    assert model.result_.converged
    residuals = model.predict_proba(X * unit)[:, 1] - y
    slopes, signs = residuals @ (X - X.mean(axis=0)), np.sign(model.coef_[0])
    assert_allclose(slopes[signs != 0], -signs[signs != 0], atol=1e-5)
    assert np.abs(slopes).max() < 1 + 1e-5
