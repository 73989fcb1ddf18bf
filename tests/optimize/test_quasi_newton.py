"""Dense problems with many parameters, which L-BFGS fits."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import softmax

import separatrix as sx
from separatrix.optimize.newton import certificate, costs, plan
from separatrix.training import problem


def with_factors(rows, width, classes, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, width)) + rng.standard_normal((rows, 4)) @ rng.standard_normal((4, width))
    scores = X @ rng.standard_normal((width, classes))
    return X, (2 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.fixture(params=["NumPy", "kernels"])
def descents(request, monkeypatch):
    monkeypatch.setattr(problem, "COMPILE_ABOVE", 0 if request.param == "kernels" else np.inf)
    monkeypatch.setattr(plan, "small_fit", lambda *_: None)
    found, descend = [], plan.quasi_newton
    monkeypatch.setattr(plan, "quasi_newton", lambda *given: found.append(descend(*given)) or found[-1])
    return found


def proved_gap(model, X, y, weights):
    """Strong convexity bounds the gap by half the squared gradient."""
    scores = X @ model.coef_.T + model.intercept_
    scores = np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores
    slopes = ((softmax(scores, axis=1) - np.eye(scores.shape[1])[y]) * weights[:, None])[
        :, -len(model.coef_) :
    ]
    centre = X.mean(axis=0) * model.fit_intercept
    terms = np.square(slopes.T @ (X - centre) + model.coef_).sum()
    return (terms + model.fit_intercept * np.square(slopes.sum(axis=0)).sum()) / 2 / model.result_.objective


@pytest.mark.parametrize("shape", [(200, 180, 12), (1200, 50, 12), (200, 800, 2)])
@pytest.mark.parametrize("form", ["plain", "float32", "far", "weighted", "no intercept", "constant"])
def test_the_optimum_is_reached_in_few_passes(shape, form, descents):
    X, y = with_factors(*shape)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) if form == "weighted" else np.ones(len(y))
    X = {"float32": X.astype(np.float32), "far": X + 1e4, "constant": X * (np.arange(shape[1]) % 7 > 0)}.get(
        form, X
    )
    model = sx.LogisticRegression(fit_intercept=form != "no intercept").fit(X, y, weights)
    assert descents[0].result.converged
    assert model.result_.passes < 100
    assert proved_gap(model, X.astype(float), y, weights) < 1e-7


@pytest.mark.parametrize("fault", ["units", "wild cell", "beyond float32", "heavy tails"])
def test_hard_columns_reach_the_optimum_of_whole_hessians(fault, descents):
    X, y = with_factors(800, 50, 10)
    rng = np.random.default_rng(2)
    if fault == "units":
        X *= np.logspace(-4, 6, 50)
    elif fault == "heavy tails":
        X /= rng.standard_normal((len(X), 1))
    elif fault == "wild cell":
        X[3, 5] = 1e9
    else:
        X[:, 5] *= 1e40
    found = sx.LogisticRegression().fit(X, y)
    assert len(descents) == 1
    exact = sx.LogisticRegression(solver="newton-cholesky").fit(X, y)
    assert found.result_.objective == pytest.approx(exact.result_.objective, rel=1e-8)


def test_blocks_miss_no_row_of_a_heavy_tail():
    X, _ = with_factors(6000, 40, 2)
    rng = np.random.default_rng(3)
    X /= rng.standard_normal((len(X), 1))
    y = X @ rng.normal(0, 0.1, 40) + rng.logistic(size=len(X)) > 0
    assert sx.LogisticRegression(solver="newton-cg").fit(X, y).result_.passes < 150


def test_the_steps_are_in_the_history_and_within_max_iter(descents):
    X, y = with_factors(800, 50, 10)
    history = sx.LogisticRegression().fit(X, y).result_.history
    assert history[0].objective == pytest.approx(-np.log(np.bincount(y)[y] / len(y)).sum())
    assert len(history) > 3
    for most in (0, 2):
        with pytest.warns(sx.ConvergenceWarning):
            assert sx.LogisticRegression(max_iter=most).fit(X, y).result_.iterations == most


def test_a_warm_start_that_is_worse_than_none_is_dropped():
    X, y = with_factors(800, 50, 10)
    cold, warm = sx.LogisticRegression().fit(X, y), sx.LogisticRegression(warm_start=True).fit(-X, y)
    assert warm.fit(X, y).result_.history[0].objective == pytest.approx(cold.result_.history[0].objective)


def test_a_gap_is_named():
    X, y = with_factors(800, 50, 10)
    X[700, 9] = np.nan
    with pytest.raises(sx.InputError, match="x9"):
        sx.LogisticRegression().fit(X, y)


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("most", [1, 2, 3])
def test_every_short_fit_from_a_warm_start_gains(most):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 900))
    y, model = X[:, 0] + rng.logistic(size=len(X)) > 0, sx.LogisticRegression(max_iter=most, warm_start=True)
    results = [model.fit(X, y).result_ for _ in range(3)]
    assert (np.diff([len(y) * np.log(2) - 50, *(each.objective for each in results)]) < 0).all()
    assert max(each.iterations for each in results) <= most


def test_correlations_are_learned_once_the_steps_prove_slow(descents, monkeypatch):
    rng = np.random.default_rng(0)
    X = lfilter([0.4], [1, -0.92], rng.standard_normal((1500, 250)))
    y = (X @ rng.normal(0, 0.03, (250, 3)) + rng.gumbel(size=(1500, 3))).argmax(axis=1)
    monkeypatch.setattr("separatrix.optimize.newton.correlations._STEPS", 0)  # as if they had seemed slight
    monkeypatch.setattr(costs, "block_steps", lambda _: np.inf)
    monkeypatch.setattr(plan, "newton_steps", lambda *_: 1000)
    model = sx.LogisticRegression().fit(X, y)
    monkeypatch.setattr(costs, "gram_plan", lambda _: (1500, 1, np.inf))
    assert model.result_.passes < 0.5 * sx.LogisticRegression().fit(X, y).result_.passes
    assert descents[0].result.converged
    assert proved_gap(model, X, y, np.ones(1500)) < 1e-7


def test_one_heavy_row_does_not_overstate_the_curvature_that_proves_the_gap(descents, monkeypatch):
    (X, y), weights, assumed = with_factors(3000, 60, 3), np.ones(3000), []
    weights[1], bound = 1e6, certificate.GapBound.__call__
    monkeypatch.setattr(
        certificate.GapBound, "__call__", lambda *given: assumed.append(given[2]) or bound(*given)
    )
    monkeypatch.setattr(plan, "newton_steps", lambda *_: 1000)
    chances = sx.LogisticRegression(C=1e-3).fit(X, y, weights).predict_proba(X)
    assert (assumed[-1] < 3 * weights @ (chances * (1 - chances))).all()
