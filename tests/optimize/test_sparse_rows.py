"""Sparse problems, which dual ascent or L-BFGS fits, against Newton's method at a tight tolerance."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import separatrix as sx
from separatrix.optimize.newton import costs, plan
from separatrix.training import problem


@pytest.fixture(autouse=True)
def _as_if_large(monkeypatch):
    monkeypatch.setattr(problem, "COMPILE_ABOVE", 0)
    monkeypatch.setattr(plan, "_prefers_direct", lambda *_: False)
    monkeypatch.setattr("separatrix.learners.smooth.default_tolerance", lambda objective: 1e-6)


@pytest.fixture(params=["dual-ascent", "l-bfgs"])
def solver(request, monkeypatch):
    fits = costs.SparseFits(np.inf, 0 if request.param == "dual-ascent" else np.inf, 1)
    monkeypatch.setattr(plan, "sparse_fits", lambda *_: fits)
    return request.param


def words(classes, rows=600, width=700, length=4):
    """Counts with cells stored in parts, some empty rows, and classes of very uneven size."""
    rng = np.random.default_rng(classes)
    chances, pointers = 1 / np.arange(3, width + 3), np.append(0, rng.poisson(length, rows).cumsum())
    used = rng.choice(width, pointers[-1], p=chances / chances.sum())
    X = sp.csr_array((np.ones(len(used)), used.astype(np.int32), pointers.astype(np.int32)), (rows, width))
    scores = X @ rng.normal(size=(width, classes)) + np.linspace(0, 3, classes)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.mark.parametrize("classes", [2, 3, 18])
@pytest.mark.parametrize(
    "options",
    [
        {"C": 0.01},
        {"C": 10},
        {"fit_intercept": False},
        {"fit_intercept": False, "C": 1e-4},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
def test_probabilities_are_the_optimum_s(classes, options, solver):
    X, y = words(classes)
    weights = np.random.default_rng(0).integers(0, 3, len(y)) if "C" in options else None
    found = sx.LogisticRegression(**options).fit(X, y, weights)
    exact = sx.LogisticRegression(**options, solver="newton-cg", tol=1e-13).fit(X, y, weights)
    assert (found.result_.solver, found.result_.iterations > 0) == (solver, True)
    assert 0 <= found.result_.objective / exact.result_.objective - 1 + 1e-12 <= found.result_.gap + 1e-11
    assert_allclose(found.predict_proba(X), exact.predict_proba(X), atol=1e-4)


def test_the_squared_hinge(solver):
    X, y = words(2)
    found, exact = sx.LinearSVC(max_iter=100).fit(X, y), sx.LinearSVC(solver="newton-cg", tol=1e-13).fit(X, y)
    assert found.result_.solver == solver
    assert found.result_.objective == pytest.approx(exact.result_.objective, rel=1e-6)


@pytest.mark.parametrize(("classes", "options"), [(2, {}), (3, {"fit_intercept": False, "warm_start": True})])
def test_terms_that_no_row_has_change_nothing(classes, options):
    X, y = words(classes)
    hashed = sp.csr_array((X.data, 40 * X.indices + 3, X.indptr), (len(y), 40 * X.shape[1]))
    wide = sx.LogisticRegression(**options).fit(hashed[::2], y[::2]).fit(hashed, y)
    exact = sx.LogisticRegression(**options, solver="newton-cg", tol=1e-13).fit(X, y)
    assert_allclose(wide.predict_proba(hashed), exact.predict_proba(X), atol=1e-4)
    assert not wide.coef_[:, hashed.sum(axis=0) == 0].any()


@pytest.mark.parametrize(
    ("options", "rows"),
    [({"C": 0.01}, 600), ({"C": 30}, 600), ({"fit_intercept": False}, 600), ({"warm_start": True}, 300)],
    ids=str,
)
def test_few_rows_are_fitted_in_one_kernel(options, rows, monkeypatch):
    monkeypatch.setattr(plan, "sparse_fits", lambda *_: costs.SparseFits(0, np.inf, np.inf))
    (X, y), weights = words(2), np.random.default_rng(0).integers(0, 3, 600)
    exact = sx.LogisticRegression(**options, solver="newton-cg", tol=1e-13).fit(X, y, weights)
    loose = sx.LogisticRegression(**options).fit(X, y, weights)
    assert_allclose(loose.predict_proba(X), exact.predict_proba(X), atol=1e-4)
    for other in ("quasi_newton", "newton"):
        monkeypatch.delattr(plan, other)
    found = sx.LogisticRegression(**options, tol=1e-10).fit(X[:rows], y[:rows]).fit(X, y, weights).result_
    assert abs(found.objective / exact.result_.objective - 1) - 1e-13 <= found.gap <= 1e-10


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("columns", ["city", "city age", "age note", "note age city dose hour"])
def test_dual_ascent_reads_a_frame_s_columns_where_they_lie(classes, columns, monkeypatch):
    monkeypatch.setattr(plan, "sparse_fits", lambda *_: costs.SparseFits(np.inf, 0, 1))
    rng, rows = np.random.default_rng(0), 1003
    city, word, age = rng.integers(90, size=rows), rng.integers(60, size=rows), rng.normal(size=rows)
    frame = {
        "city": [f"c{at}" if row else "weightless" for row, at in enumerate(city)],
        "age": age + 2000,
        "dose": rng.random(rows),
        "hour": rng.choice(list("abc"), rows),
        "note": [" ".join(f"w{at + k}" for k in range(at % 4)) for at in word],
    }
    X, weights = pd.DataFrame(frame)[columns.split()], np.arange(rows) % 3
    y = (city + (age + word / 30 + rng.normal(size=rows) > 1)) % classes
    options = {"C": 0.1, "text": ["note"] if "note" in columns else None}
    exact = sx.LogisticRegression(**options, solver="newton-cg", tol=1e-13).fit(X, y, weights)
    monkeypatch.setattr("separatrix.blocks.row_kernels.stored_csr", None)
    found = sx.LogisticRegression(**options).fit(X, y, weights)
    assert found.result_.solver == "dual-ascent"
    assert_allclose(found.predict_proba(X[1:]), exact.predict_proba(X[1:]), atol=1e-4)


@pytest.mark.parametrize("C", [1, 10])
def test_late_epochs_of_softmax_settle_at_the_optimum(C, monkeypatch):
    monkeypatch.setattr(plan, "sparse_fits", lambda *_: costs.SparseFits(np.inf, 0, 1))
    X, y = words(6, 3000, 500, 10)
    exact = sx.LogisticRegression(C=C, solver="newton-cg", tol=1e-13).fit(X, y)
    assert_allclose(sx.LogisticRegression(C=C).fit(X, y).predict_proba(X), exact.predict_proba(X), atol=5e-5)


def test_each_word_s_own_curvature_saves_steps(monkeypatch):
    monkeypatch.setattr(plan, "sparse_fits", lambda *_: costs.SparseFits(np.inf, np.inf, 1))
    monkeypatch.setattr(costs, "block_steps", lambda _: np.inf)
    X, y = words(5, 2000, 3000)
    measured = sx.LogisticRegression(C=100).fit(X, y).result_
    monkeypatch.setattr("separatrix.optimize.newton.sparse_diagonal._PAYS", np.inf)
    plain = sx.LogisticRegression(C=100).fit(X, y).result_
    assert measured.objective == pytest.approx(plain.objective, rel=1e-6)
    assert measured.passes < 0.9 * plain.passes


def test_nested_levels_do_not_slow_it():
    rng = np.random.default_rng(0)
    ad, hour = rng.integers(400, size=20_000), rng.integers(6, size=20_000)
    X = pd.DataFrame({"ad": ad, "campaign": ad % 40, "seller": ad % 4, "hour": hour}).astype("category")
    y = rng.normal(size=400)[ad] + rng.logistic(size=len(ad)) > 2
    result = sx.LogisticRegression().fit(X, y).result_
    assert (result.solver, result.passes < 40) == ("dual-ascent", True)


def test_raw_units_and_bad_cells(solver):
    X, y = words(2)
    X = sp.hstack([X, np.random.default_rng(0).normal(0, 1e4, (len(y), 1))], "csr")
    result = sx.LogisticRegression().fit(X, y).result_
    exact = sx.LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(X, y).result_
    assert result.converged
    assert result.objective == pytest.approx(exact.objective, rel=1e-6)
    X.data[5] = np.nan
    with pytest.raises(sx.InputError, match="row"):
        sx.LogisticRegression().fit(X, y)


def test_threads_take_whole_classes_of_a_small_svm_and_change_no_bit():
    X, y = words(6, rows=3000)
    alone, shared = (sx.LinearSVC(n_jobs=jobs).fit(X, y) for jobs in (1, None))
    np.testing.assert_array_equal(alone.coef_, shared.coef_)


@pytest.mark.parametrize(("classes", "width"), [(2, 300_000), (3, 100_000), (10, 40_000)])
def test_ten_copies_of_the_coefficients_and_one_of_the_scores_are_enough(classes, width, solver):
    rng, rows = np.random.default_rng(0), 40_000
    terms, pointers = rng.integers(width, size=20 * rows, dtype="i4"), 20 * np.arange(rows + 1, dtype="i4")
    X = sp.csr_array((rng.normal(0, 0.3, 20 * rows), terms, pointers), (rows, width))
    y = (X @ rng.normal(size=(width, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    model = sx.LogisticRegression().fit(X, y)  # the compiler's memory is not the fit's
    tracemalloc.start()
    assert sx.LogisticRegression().fit(X, y).result_.solver == solver
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(model.coef_) * (10 * width + rows)


def test_the_rounding_of_softmax_steps_does_not_add_up_over_many_rows(monkeypatch):
    monkeypatch.setattr(plan, "sparse_fits", lambda *_: costs.SparseFits(np.inf, 0, 1))
    X, y = words(16, 60_000, 2000, 3)
    found = sx.LogisticRegression(C=0.1).fit(X, y)
    start = {"coef_init": found.coef_, "intercept_init": found.intercept_}
    exact = sx.LogisticRegression(C=0.1, solver="newton-cg", tol=1e-13).fit(X, y, **start)
    assert found.result_.solver == "dual-ascent"
    assert_allclose(found.intercept_, exact.intercept_, atol=3e-6, rtol=0)


@pytest.mark.parametrize("classes", [2, 5])
def test_a_few_copies_with_other_labels_do_not_set_the_pace(classes, monkeypatch):
    monkeypatch.setattr(plan, "sparse_fits", lambda *_: costs.SparseFits(np.inf, 0, 1))
    X, y = words(classes, 4000, 40_000, 10)
    twins = sp.vstack([X[:6], X], format="csr"), np.append((y[:6] + 1) % classes, y)
    revisited = sx.LogisticRegression(C=2).fit(*twins).result_
    monkeypatch.setattr("separatrix.optimize.newton.dual_ascent._REVISITED_FROM", np.inf)
    plain = sx.LogisticRegression(C=2).fit(*twins).result_
    assert (revisited.solver, revisited.objective) == ("dual-ascent", pytest.approx(plain.objective))
    assert revisited.passes < 0.75 * plain.passes


def test_weightless_rows_cost_no_steps_wherever_they_lie(monkeypatch):
    monkeypatch.setattr(plan, "sparse_fits", lambda *_: costs.SparseFits(np.inf, np.inf, 1))
    X, y = words(5, 3000, 300, 10)
    is_kept = abs(np.arange(3000) - 1500) > 300
    masked, plain = (sx.LogisticRegression(C=0.03) for _ in range(2))
    assert masked.fit(X, y, is_kept).result_.passes <= plain.fit(X[is_kept], y[is_kept]).result_.passes + 2


@pytest.mark.parametrize("weight", [1e-30, 1e-44, 1e-47])
def test_a_class_too_light_for_single_precision(weight, solver):
    X, y = words(5)
    found = sx.LogisticRegression(C=0.03, class_weight={0: weight}).fit(X, y).result_
    without = sx.LogisticRegression(C=0.03).fit(X[y > 0], y[y > 0]).result_
    by_newton = sx.LogisticRegression(C=0.03, class_weight={0: weight}, solver="newton-cg").fit(X, y).result_
    assert [found.objective, by_newton.objective] == pytest.approx([without.objective] * 2, rel=1e-6)
