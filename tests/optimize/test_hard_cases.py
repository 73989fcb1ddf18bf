"""Default settings against an extended-precision reference, on the plain path and the tuned one."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import separatrix as sx
from separatrix.optimize.newton import costs, direct_step, plan
from separatrix.training import problem
from tests.hard_cases import cases
from tests.reference import reference_fit

pytestmark = pytest.mark.filterwarnings("ignore:Some columns add nothing")


def more_cases(n):
    """Harsher inputs of the same kinds."""
    rng = np.random.default_rng(7)
    X = rng.standard_normal((n, 5))
    y = (rng.random(n) < expit(X @ [1.0, -1.0, 0.8, 0.5, -0.7] - 0.5)).astype(int)
    positive, negative = np.flatnonzero(y)[3], np.flatnonzero(y == 0)[3]

    def first_column(values):
        return np.column_stack([values, X[:, 1:]])

    def cell(row, value):
        changed = X.copy()
        changed[row, 0] = value
        return changed

    yield "nanoseconds", first_column(1.7e18 + 1e15 * X[:, 0]), y, None
    yield "offset_1e13", first_column(1e13 + X[:, 0]), y, None
    yield "sparse_offset", sp.csr_matrix(first_column(1e9 + X[:, 0])), y, None
    yield "fortran_offset", np.asfortranarray(first_column(1e9 + X[:, 0])), y, None
    yield "extreme_units", X * [1e-12, 1e-6, 1, 1e12, 1e30], y, None
    yield "sentinel_1e15", cell(positive, 1e15), y, None
    yield "sentinel_on_the_wrong_side", cell(negative, 999_999_999), y, None
    yield "difference_1e-8", first_column(X[:, 1] + 1e-8 * X[:, 0]), y, None
    yield "sum_of_columns", np.column_stack([X, X[:, 0] + X[:, 1]]), y, None
    yield "zero_column", np.column_stack([X, np.zeros(n)]), y, None
    yield "weights_over_twelve_decades", X, y, 10 ** rng.uniform(-6, 6, n)
    yield "sorted_by_label", X[np.argsort(y)], np.sort(y), None
    yield "rare_class", X, (X[:, 0] + rng.logistic(size=n) > np.log(n / 30) + 1).astype(int), None
    rare = np.zeros(n)
    rare[[positive, negative, n - 1]] = 1
    yield "rare_level", np.column_stack([X, rare]), y, None


def all_cases(n):
    return {name: case for name, *case in [*cases(n=n), *more_cases(n)] if name != "separated_wide"}


def three_classes(y):
    return np.where((y == 0) & (np.random.default_rng(1).random(len(y)) < 0.4), 2, y)


SMALL = all_cases(1500)
FITS = [(name, C) for name in SMALL for C in (1.0, np.inf) if C == 1 or not name.startswith("separated")]


def reference_for(name, X, y, weights, C):
    if name == "sentinel_1e15":  # beyond extended precision, but such a row has no loss at the optimum
        weights = (1 if weights is None else weights) * (X[:, 0] < 1e15)
    return reference_fit(X, y, weights, C)


def assert_optimal(model, X, y, weights, reference, objective_tolerance):
    probabilities, objective = reference
    live = slice(None) if weights is None else weights > 0
    assert model.result_.converged
    assert np.abs(model.predict_proba(X) - probabilities)[live].max() < 1e-4
    assert model.result_.objective == pytest.approx(objective, rel=objective_tolerance)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "C"), FITS)
def test_small(name, C, classes):
    X, y, weights = SMALL[name]
    if classes == 3:
        y = three_classes(y)
        if name == "rare_level":  # every class must meet the level for an optimum to exist
            X = X.copy()
            X[np.flatnonzero(y == 2)[0], -1] = X[np.flatnonzero(y == 0)[0], -1] = 1
    reference = reference_for(name, X, y, weights, C)
    for solver in ("auto", "newton-cg"):
        model = sx.LogisticRegression(C=C, solver=solver).fit(X, y, weights)
        assert_optimal(model, X, y, weights, reference, 1e-8)


@pytest.mark.parametrize(("name", "C", "classes"), [(*fit, 2 + (at % 3 == 0)) for at, fit in enumerate(FITS)])
@pytest.mark.usefixtures("tuned")
def test_tuned_path(name, C, classes):
    """Many copies of each row equal one heavier row, so the reference stays cheap. Outliers stay single."""
    X, y, weights = SMALL[name]
    if classes == 3 and name != "rare_level":
        y = three_classes(y)
    dense = X.toarray() if sp.issparse(X) else X
    is_odd = (np.abs(dense - np.median(dense, axis=0)) > 1e3 * np.percentile(np.abs(dense), 99, axis=0)).any(
        axis=1
    )
    copies = np.where(is_odd | (False if weights is None else weights == 1e9), 1, 250)
    rows = np.repeat(np.arange(len(y)), copies)
    if name != "sorted_by_label":
        rows = np.random.default_rng(0).permutation(rows)
    large = np.asfortranarray(X[rows]) if name == "fortran_offset" else X[rows]
    model = sx.LogisticRegression(C=C).fit(large, y[rows], None if weights is None else weights[rows])
    reference = reference_for(name, X, y, copies * (1 if weights is None else weights), C)
    assert_optimal(model, X, y, weights, reference, 1e-7)


@pytest.mark.parametrize(("at", "name"), list(enumerate(SMALL)))
def test_quasi_newton(at, name, monkeypatch):
    """Each row comes with columns of noise and again with their negative, so the optimum stays the same."""
    X, y, weights = SMALL[name]
    X = X.toarray() if sp.issparse(X) else X
    y = three_classes(y) if at % 3 == 0 and name != "rare_level" else y
    noise = np.random.default_rng(at).standard_normal((len(y), 60))
    large = np.asarray(np.block([[X, noise], [X, -noise]]), order="F" if at % 4 == 1 else "C")
    data = large, np.tile(y, 2), None if weights is None else np.tile(weights, 2)
    reference = reference_for(name, X, y, 2 * (np.ones(len(y)) if weights is None else weights), 1.0)
    monkeypatch.setattr(problem, "COMPILE_ABOVE", 0)
    monkeypatch.setattr(plan, "newton_steps", lambda *_: 200)
    for steps_before_blocks in (np.inf, 2):
        monkeypatch.setattr(costs, "block_steps", lambda _, steps=steps_before_blocks: steps)
        model = sx.LogisticRegression().fit(*data)
        assert_optimal(model, np.pad(X, ((0, 0), (0, 60))), y, weights, reference, 1e-7)


@pytest.mark.parametrize(("at", "name"), list(enumerate(SMALL)))
def test_quasi_newton_on_sparse_rows(at, name, monkeypatch):
    X, y, weights = SMALL[name]
    y = three_classes(y) if at % 3 == 1 and name != "rare_level" else y
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((len(y), 30))], "csr")
    monkeypatch.setattr(problem, "COMPILE_ABOVE", 0)
    monkeypatch.setattr(plan, "_prefers_direct", lambda *_: False)
    for small in (0, np.inf):
        monkeypatch.setattr(plan, "sparse_fits", lambda *_, small=small: costs.SparseFits(small, np.inf, 1))
        model = sx.LogisticRegression().fit(wide, y, weights)
        assert_optimal(model, wide, y, weights, reference_for(name, X, y, weights, 1.0), 1e-7)


@pytest.mark.parametrize("model", [sx.LogisticRegression(), sx.ProbitRegression(C=100)], ids=repr)
@pytest.mark.usefixtures("tuned")
def test_separable_data_in_large_units(model):
    rng = np.random.default_rng(0)
    X = 100 * rng.standard_normal((8_000, 200))
    y = X @ rng.standard_normal(200) > 0
    default = clone(model).fit(X, y).result_
    exact = clone(model).set_params(solver="newton-cholesky").fit(X, y).result_
    assert default.objective == pytest.approx(exact.objective, rel=1e-7)
    assert default.iterations <= exact.iterations + 25


@pytest.mark.usefixtures("tuned")
def test_flags_that_the_sample_misses_are_still_resolved():
    X = np.random.default_rng(0).standard_normal((400_000, 30))
    rng = np.random.default_rng(9)
    X[:, :6] = rng.random((len(X), 6)) < 2 / len(X)
    y = rng.random(len(X)) < expit(X[:, 6:] @ rng.standard_normal(24) * 0.3)
    peer = LogisticRegression(C=0.3, solver="newton-cholesky", tol=1e-13).fit(X, y)
    model = sx.LogisticRegression(C=0.3).fit(X, y)
    assert np.abs(model.predict_proba(X) - peer.predict_proba(X)).max() < 1e-4


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.usefixtures("tuned")
def test_rare_flags_and_heavy_tails_need_no_whole_hessian(order, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200_000, 30)) / np.sqrt(rng.chisquare(3, (200_000, 1)) / 3)
    X[:, :5] = rng.random((200_000, 5)) < np.logspace(-4, -2, 5)
    y = X @ rng.normal(0, 0.3, 30) + rng.logistic(size=200_000) > 1
    sources, factor = [], direct_step.HessianFactor

    def watched(objective, *given, **options):
        sources.append(objective.census.rows)
        return factor(objective, *given, **options)

    monkeypatch.setattr(direct_step, "HessianFactor", watched)
    model = sx.LogisticRegression().fit(np.asarray(X, order=order), y)
    assert model.result_.converged
    assert 0 < max(sources) < len(X) / 10
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(X, y)
    assert np.abs(model.predict_proba(X) - peer.predict_proba(X)).max() < 1e-4


@pytest.mark.parametrize("classes", [2, 3])
def test_wide(classes):
    *_, (_, X, y, _) = cases()
    y = three_classes(y) if classes == 3 else y
    peer = LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y)
    assert np.abs(sx.LogisticRegression().fit(X, y).predict_proba(X) - peer.predict_proba(X)).max() < 1e-6


@pytest.mark.parametrize("solver", ["auto", "newton-cg"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "case", [case for case in cases() if case[0].startswith("separated")], ids=lambda c: c[0]
)
def test_no_optimum_is_said(case, classes, solver):
    _, X, y, _ = case
    with pytest.warns(sx.SeparationWarning):
        model = sx.LogisticRegression(C=np.inf, solver=solver).fit(X, three_classes(y) if classes == 3 else y)
    assert not model.result_.converged


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_offsets_without_an_intercept(C):
    X, y, _ = SMALL["large_offset"]
    X = X + np.array([0, 1e9, 0, 0, 0])
    model = sx.LogisticRegression(C=C, fit_intercept=False).fit(X, y)
    assert_optimal(model, X, y, None, reference_fit(X, y, C=C, intercept=False), 1e-7)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_borrowed_factor_with_no_tolerance_and_huge_weights():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60_000, 30))
    y = 3 * X[:, 0] + X[:, 1] + rng.logistic(size=len(X)) > 0
    model = sx.LogisticRegression(solver="newton-cholesky", tol=0, max_iter=12)
    plain = clone(model).fit(X, y).coef_
    heavy = model.set_params(C=1e-30).fit(X, y, np.full(len(y), 1e30)).coef_
    np.testing.assert_allclose(heavy, plain, atol=1e-9)


def test_the_last_step_by_a_sample_does_not_spoil_a_warm_start():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100_000, 50)) / np.abs(rng.standard_normal((100_000, 1)))
    y = X @ rng.normal(0, 0.3, 50) + rng.logistic(size=len(X)) > 0
    first = sx.LogisticRegression().fit(X, y)
    again = sx.LogisticRegression().fit(X, y, coef_init=first.coef_, intercept_init=first.intercept_)
    before, after = (
        np.logaddexp(0, (1 - 2 * y) * each.decision_function(X)).sum() + np.square(each.coef_).sum() / 2
        for each in (first, again)
    )
    assert after <= before * (1 + 1e-14)


def in_mixed_units(rows, width, classes):
    """Separable, with next to no penalty on most columns."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width)) + rng.standard_normal((rows, 1))
    y = (X[:, :20] @ rng.normal(0, 0.4, (20, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return (X + rng.normal(0, 3, width)) * 10 ** rng.uniform(-3, 5, width), y


@pytest.mark.parametrize(("classes", "intercept"), [(2, True), (3, True), (4, False)])
def test_wide_rows_in_mixed_units_are_solved_through_the_rows(classes, intercept, monkeypatch):
    monkeypatch.setattr(costs, "is_small", lambda _: False)
    X, y = in_mixed_units(150, 900, classes)
    options, weights = {"fit_intercept": intercept}, np.arange(len(y)) % 4
    found = sx.LogisticRegression(**options).fit(X, y, weights).result_
    # A ridge's optimum lies in the span of the rows.
    narrow = X @ np.linalg.svd(X, full_matrices=False)[2].T
    exact = sx.LogisticRegression(**options, solver="newton-cholesky", max_iter=500).fit(narrow, y, weights)
    assert (found.status, found.solver, found.passes < 600) == ("converged", "newton-cg", True)
    assert found.objective == pytest.approx(exact.result_.objective, rel=1e-6)


def test_a_long_descent_leaves_iterations_for_newton_s_method():
    X, y = in_mixed_units(500, 500, 2)
    found = sx.LogisticRegression().fit(X, y).result_
    exact = sx.LogisticRegression(solver="newton-cholesky", max_iter=500).fit(X, y).result_
    assert found.converged
    assert found.objective == pytest.approx(exact.objective, rel=1e-7)


def test_a_contradictory_pair_does_not_hide_errors_in_new_rows():
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(240, 400)) * 1e4, rng.integers(3, size=40)
    X[1], y[:2] = X[0], (0, 1)
    span = np.linalg.qr(X[:40].T)[0]
    exact = sx.LogisticRegression(solver="newton-cholesky", tol=1e-15, max_iter=500).fit(X[:40] @ span, y)
    found = sx.LogisticRegression().fit(X[:40], y)
    np.testing.assert_allclose(found.predict_proba(X), exact.predict_proba(X @ span), atol=1e-4)
