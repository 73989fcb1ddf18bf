"""The quick way with dense rows that lie in cache changes nothing but the time."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import separatrix as sx
from separatrix.optimize.newton import costs, plan
from separatrix.optimize.newton.pairs import admit, first_loop, no_pairs, second_loop
from separatrix.training import problem


@pytest.fixture(params=["NumPy", "kernels"])
def fits(request, monkeypatch):
    monkeypatch.setattr(problem, "COMPILE_ABOVE", 0 if request.param == "kernels" else np.inf)
    found, fit = [], plan.small_fit
    monkeypatch.setattr(plan, "small_fit", lambda *given: found.append(fit(*given)) or found[-1])
    return found


def drawn(seed, classes):
    rng = np.random.default_rng([seed, classes])
    rows, width = rng.integers(280, 3000), rng.integers(1, 120 // classes)
    X = rng.standard_normal((rows, width)) + seed % 2 * rng.standard_normal((rows, 1))
    scores = X @ rng.standard_normal((width, classes))
    return X, (2 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize(
    ("seed", "form"),
    list(enumerate(["plain", "float32", "columns", "far", "weighted", "no intercept", "sorted", "units"])),
)
def test_it_proves_the_optimum_that_scikit_learn_finds(seed, form, classes, fits):
    from sklearn.linear_model import LogisticRegression

    X, y = drawn(seed, classes)
    if form == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    X = X * np.logspace(-2, 2, X.shape[1]) if form == "units" else X.astype(np.float32).astype(float)
    given = {"float32": X.astype(np.float32), "columns": np.asfortranarray(X), "far": X + 1e5}.get(form, X)
    weights = np.arange(len(y)) % 4 if form == "weighted" else None
    options = {"C": 10.0 ** (seed % 3 - 1), "fit_intercept": form != "no intercept"}
    model = sx.LogisticRegression(**options).fit(given, y, weights)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-13, **options).fit(X, y, weights)
    assert fits[0].result.converged
    assert model.result_.passes < 40
    assert_allclose(model.predict_proba(given), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("estimator", [sx.LogisticRegression, sx.ProbitRegression, sx.LinearSVC])
@pytest.mark.parametrize("intercept", [True, False])
def test_rows_too_many_to_copy_are_fitted_where_they_lie(estimator, intercept, fits, monkeypatch):
    monkeypatch.setattr(costs, "can_copy", lambda _: False)
    monkeypatch.setattr(costs, "is_small", lambda _: True)
    X, y = drawn(3, 2)
    X, weights = X + 1e4 * intercept, np.arange(len(y)) % 4
    model = estimator(fit_intercept=intercept).fit(X, y, weights)
    exact = estimator(fit_intercept=intercept, solver="newton-cholesky", tol=1e-14).fit(X, y, weights)
    assert fits[0].result.converged
    assert_allclose(model.decision_function(X), exact.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "fault", ["wild cell", "beyond float32", "tiny", "heavy tails", "twins", "weightless"]
)
def test_hard_columns_reach_the_optimum_of_plain_newton(fault, classes, fits):
    (X, y), weights = drawn(11, classes), None
    if fault == "heavy tails":
        X /= np.random.default_rng(2).standard_normal((len(X), 1))
    elif fault == "twins":
        X = np.c_[X, X[:, 0], X[:, 0] + 1e-8 * y] * 1e4
    elif fault == "weightless":
        X[3], weights = 1e60, np.arange(len(y)) != 3
    else:
        X[3 if fault == "wild cell" else slice(None), 0] *= {"tiny": 1e-40, "wild cell": 1e9}.get(fault, 1e40)
    found, plain = (sx.LogisticRegression(solver=s).fit(X, y, weights) for s in ("auto", "newton-cholesky"))
    assert len(fits) == 1
    assert found.result_.objective == pytest.approx(plain.result_.objective, rel=1e-10)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_warm_start_saves_passes_unless_it_is_worse_than_none(classes, fits):
    X, y = drawn(3, classes)
    cold, warm = sx.LogisticRegression(C=1.1).fit(X, y), sx.LogisticRegression(warm_start=True).fit(X, y)
    assert warm.set_params(C=1.1).fit(X, y).result_.passes < cold.result_.passes
    assert_allclose(warm.coef_, cold.coef_, atol=1e-7)
    assert warm.fit(-X, y).result_.history[0].objective == pytest.approx(cold.result_.history[0].objective)
    assert_allclose(warm.coef_, -cold.coef_, atol=1e-7)
    assert all(fit.result.converged for fit in fits)


@pytest.mark.parametrize("kept", [1, 3, 8])
def test_pairs_give_the_step_of_the_textbook_update(kept):
    rng = np.random.default_rng(kept)
    hessian, points = np.cov(rng.standard_normal((9, 30))), rng.standard_normal((7, 9))
    pairs, inverse = no_pairs(kept, 9, np.float64), np.eye(9)
    for count in range(6):
        admit(pairs, count, *((at, hessian @ at) for at in points[count : count + 2]))
    for move in np.diff(points, axis=0)[-kept:]:
        ease = 1 / (move @ hessian @ move)
        across = np.eye(9) - ease * np.outer(move, hessian @ move)
        inverse = across @ inverse @ across.T + ease * np.outer(move, move)
    step = points[0].copy()
    shares = first_loop(pairs, step)
    assert_allclose(step + second_loop(pairs, shares, step), inverse @ points[0])


@pytest.mark.parametrize("form", ["array", "frame"])
def test_what_waits_is_of_the_rows_as_they_were_and_pickles_without_them(form):
    import pandas as pd

    X, y = drawn(1, 2)
    X, weights = X[:, :3].copy(), np.ones(len(y))
    rows = X if form == "array" else pd.DataFrame(X, columns=list("abc"), copy=False)
    model = sx.LogisticRegression().fit(rows, y, weights)
    chances, bordered = model.predict_proba(rows)[:, 1], np.c_[np.ones(len(y)), X]
    information = (bordered.T * chances * (1 - chances)) @ bordered + np.diag([0, 1, 1, 1])
    cell, means = X[5, 1].tobytes(), X.mean(axis=0)
    X[:], y[:], weights[:] = 0, 0, 9
    saved = pickle.dumps(model)
    assert cell not in saved
    for each in (model, pickle.loads(saved)):
        errors = [row["std_error"] for row in each.summary().to_dicts()]
        assert_allclose(errors, np.sqrt(np.linalg.inv(information).diagonal()), rtol=1e-9)
        assert_allclose(each._model.term_means, means)


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [(sx.LogisticRegression, 2), (sx.ProbitRegression, 2), (sx.LogisticRegression, 4)],
)
@pytest.mark.parametrize("seed", range(6))
def test_estimates_and_errors_are_those_of_plain_newton(estimator, classes, seed, draw):
    X, y = draw(classes, (60, 4000)[seed % 2], seed)
    X = X * [1e-3, 1, 1e4] + [0, 0, 1e9 * (seed < 4)]
    X[0, 1] *= 10.0**seed
    weights = None if seed % 3 else np.arange(len(y)) % 3
    options = {"C": 10.0 ** (seed - 2), "fit_intercept": seed < 4}
    quick, plain = (estimator(solver=s, **options).fit(X, y, weights) for s in ("auto", "newton-cholesky"))
    for key in ("estimate", "std_error"):
        found, wanted = ([row[key] for row in model.summary().to_dicts()] for model in (quick, plain))
        assert_allclose(found, wanted, rtol=1e-6)
    values = [entry.objective for entry in quick.result_.history]
    assert (np.diff(values) <= 1e-12 * values[0]).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("most", [0, 1, 2])
def test_the_steps_count_as_iterations(most, draw):
    result = sx.LogisticRegression(max_iter=most).fit(*draw()).result_
    assert (result.status, result.iterations) == ("max_iter", most)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_no_tolerance_at_all_reaches_the_optimum(seed, classes, fits):
    X, y = drawn(seed, classes)
    found, plain = (sx.LogisticRegression(solver=s, tol=0).fit(X, y) for s in ("auto", "newton-cholesky"))
    assert fits[0] is not None
    assert_allclose(found.coef_, plain.coef_, atol=1e-11)


@pytest.mark.parametrize("seed", [7, 17])
def test_it_soon_gives_way_where_a_wild_cell_cuts_its_steps_short(seed, fits):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((60_000, 30))
    X += 20 * rng.standard_normal((len(X), 2)) @ rng.standard_normal((2, 30))
    y = X @ rng.standard_normal(30) / 30**0.5 + rng.logistic(size=len(X)) > 0
    X[rng.integers(len(X)), rng.integers(30)] = 1e6
    found, plain = (sx.LogisticRegression(solver=s).fit(X, y).result_ for s in ("auto", "newton-cholesky"))
    assert found.iterations < 40
    assert found.objective == pytest.approx(plain.objective, rel=1e-8)
