"""L1 and elastic-net fits against peers and against their optimality conditions."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import separatrix as sx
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
