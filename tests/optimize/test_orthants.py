"""Lassos by L-BFGS, against proximal Newton on whole Hessians and the conditions of optimality."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import separatrix as sx
from separatrix.optimize.lasso import class_blocks, orthants, screening
from separatrix.training import problem
from tests.hard_cases import cases
from tests.optimize.test_lasso import assert_optimality_conditions
from tests.optimize.test_quasi_newton import with_factors


@pytest.fixture(params=["NumPy", "kernels"])
def both_ways(request, monkeypatch):
    """Fits a model as if it were large, and again by whole Hessians to rounding."""
    monkeypatch.setattr(problem, "COMPILE_ABOVE", 0 if request.param == "kernels" else np.inf)
    monkeypatch.setattr(orthants, "proximal_steps", lambda *_: 300)

    def fit(kind, X, y, weights=None, **options):
        monkeypatch.setattr(screening, "is_small", lambda _: False)
        model = kind(tol=1e-6, **options).fit(X, y, weights)
        monkeypatch.setattr(screening, "is_small", lambda _: True)
        exact = kind(tol=1e-13, **options).fit(X, y, weights)
        assert model.result_.converged
        assert model.result_.objective == pytest.approx(exact.result_.objective, rel=1e-6)
        return model, exact

    return fit


def counts(rows, width, per_row, classes, seed=0):
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(5, width + 5)
    terms = rng.choice(width, rows * per_row, p=shares / shares.sum())
    starts = np.arange(rows + 1, dtype=np.int32) * per_row
    X = sp.csr_array((np.ones(len(terms)), terms.astype(np.int32), starts), (rows, width))
    X.sum_duplicates()
    scores = X @ rng.standard_normal((width, classes))
    scores -= scores.mean(axis=0)
    return X, (2 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("form", ["dense", "sparse", "no intercept", "empty and constant", "weighted"])
def test_the_optimum_and_its_zeros_are_found(form, classes, l1_ratio, both_ways):
    X, y = counts(900, 80, 8, classes) if form in ("sparse", "weighted") else with_factors(600, 15, classes)
    X = np.c_[X, np.zeros(len(y)), np.full(len(y), 3.0)] if form == "empty and constant" else X
    weights = np.random.default_rng(1).integers(0, 4, len(y)) if form == "weighted" else None
    options = {"C": 0.1, "l1_ratio": l1_ratio, "fit_intercept": form != "no intercept"}
    model, exact = both_ways(sx.LogisticRegression, X, y, weights, **options)
    assert model.result_.solver == "l-bfgs"
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), atol=1e-4)
    assert not np.signbit(model.coef_[model.coef_ == 0]).any()
    assert_allclose(model.coef_, exact.coef_, atol=1e-3)
    assert_array_equal(model.coef_ == 0, exact.coef_ == 0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("case", list(cases(n=600)), ids=lambda case: case[0])
def test_hard_cases(case, classes, both_ways):
    _, X, y, weights = case
    y = np.where((classes == 3) & (y == 0) & (np.arange(len(y)) % 3 == 0), 2, y)
    both_ways(sx.LogisticRegression, X, y, weights, l1_ratio=1)


@pytest.mark.parametrize("size", [1e9, -1e9, -1e13])
@pytest.mark.parametrize("patience", [0, 300])
@pytest.mark.parametrize("seed", range(3))
def test_a_wild_cell_does_not_pass_for_convergence(seed, patience, size, both_ways, monkeypatch):
    monkeypatch.setattr(orthants, "proximal_steps", lambda *_: patience)
    X, y = with_factors(500, 4, 2, seed)
    X[7, 0] = size
    both_ways(sx.LogisticRegression, X, y, l1_ratio=1, C=3)


@pytest.mark.parametrize("patience", [0, 300])
def test_an_svm_drops_a_term_whose_rows_are_all_beyond_the_margin(patience, both_ways, monkeypatch):
    monkeypatch.setattr(orthants, "proximal_steps", lambda *_: patience)
    both_ways(sx.LinearSVC, *counts(700, 500, 6, 2), penalty="l1", C=2)


def test_many_sparse_classes_are_optimal_in_few_passes_and_little_memory():
    X, y = counts(20_000, 400, 20, 5)
    fit = sx.LogisticRegression(C=0.2, l1_ratio=1, n_jobs=1).fit
    fit(X, y)
    tracemalloc.start()
    model, peak = fit(X, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_optimality_conditions(model, X, y, tolerance=1e-5)
    assert model.result_.passes < 60
    assert peak < X.data.nbytes + X.indices.nbytes


def test_a_path_equals_its_own_fits():
    X, y = counts(20_000, 400, 20, 5)
    options = {"Cs": [0.01, 0.1, 1, 4], "l1_ratios": [1], "cv": 2}
    search = sx.LogisticRegressionCV(**options).fit(X, y)
    model = sx.LogisticRegression(C=float(np.ravel(search.C_)[0]), l1_ratio=1, tol=1e-12).fit(X, y)
    assert search.result_.solver == "l-bfgs"
    assert_allclose(search.predict_proba(X), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("most", [0, 1, 2, 3])
def test_max_iter_bounds_both_methods_together(most):
    X, y = counts(20_000, 400, 20, 5)
    with pytest.warns(sx.ConvergenceWarning, match="max_iter"):
        result = sx.LogisticRegression(l1_ratio=1, max_iter=most).fit(X, y).result_
    assert len(result.history) == most + 1
    assert (result.objective < result.history[0].objective) == (most > 0)


def newton_alone(monkeypatch):
    monkeypatch.setattr(screening, "is_small", lambda _: False)
    monkeypatch.setattr(orthants, "proximal_steps", lambda *_: 0)


def test_a_term_that_a_sampled_block_misses_still_moves(monkeypatch):
    newton_alone(monkeypatch)
    X, y = with_factors(6000, 5, 3)
    flag = np.isin(np.arange(6000), np.flatnonzero(y == 2)[:40])
    X, sampled = np.c_[X, flag], class_blocks._sampled
    monkeypatch.setattr(class_blocks, "_sampled", lambda *given: sampled(*given) * ~flag[:, None])
    model = sx.LogisticRegression(l1_ratio=1).fit(X, y)
    assert model.coef_[2, -1] > 1
    assert_optimality_conditions(model, X, y, tolerance=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_cell_whose_square_overflows_is_named(classes, monkeypatch):
    newton_alone(monkeypatch)
    X, y = with_factors(6000, 5, classes)
    X[777, 3] = 1e200
    with pytest.raises(sx.InputError, match="row 777"):
        sx.LogisticRegression(l1_ratio=1).fit(X, y)


def test_probabilities_are_near_when_newton_s_method_starts_at_a_small_gap(monkeypatch):
    newton_alone(monkeypatch)
    X, y = counts(50_000, 20_000, 25, 2)
    y = y * (np.random.default_rng(1).random(len(y)) < 0.02)
    options = {"l1_ratio": 1, "C": 0.1, "class_weight": "balanced"}
    exact = sx.LogisticRegression(**options, tol=1e-13).fit(X, y)
    start = exact.coef_ * (1 + 3e-4 * np.random.default_rng(0).standard_normal(exact.coef_.shape))
    model = sx.LogisticRegression(**options).fit(X, y, coef_init=start, intercept_init=exact.intercept_)
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), atol=1e-4)
