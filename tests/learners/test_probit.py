import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from scipy.special import log_ndtr, ndtr

import separatrix as sx
from tests.hard_cases import cases
from tests.reference import LONG, orthonormal_basis, solve

HARD = {name: rest for name, *rest in cases(n=400)}


def reference_scores(X, y, weights, C):
    """Newton's method in extended precision on orthonormal columns, with SciPy's log Φ."""
    X = np.asarray(X.toarray() if sp.issparse(X) else X).astype(LONG)
    weights = np.ones(len(y), LONG) if weights is None else weights.astype(LONG)
    live = weights > 0
    X, signs, weights = X[live], 2.0 * y[live] - 1, weights[live]
    design = np.column_stack([np.ones(len(X), LONG), X - np.median(X, axis=0)])
    penalty = np.array([0] + [1 / C] * X.shape[1], LONG)
    typical = np.median(np.abs(design), axis=0)
    sizes = np.abs(design[:, typical > 0] / typical[typical > 0]).max(axis=1)
    stacked = np.vstack([design, np.diag(np.sqrt(penalty))])
    _, recipes = orthonormal_basis(stacked, np.concatenate([1 / sizes**2, np.ones(len(penalty))]))
    A, ridge = signs[:, None] * (design @ recipes), recipes.T @ (penalty[:, None] * recipes)

    def value(theta):
        return -weights @ log_ndtr((A @ theta).astype(float)) + theta @ ridge @ theta / 2

    theta = np.zeros(A.shape[1], LONG)
    for _ in range(200):
        m = A @ theta
        ratio = np.exp(-(m**2) / 2 - log_ndtr(m.astype(float))) / np.sqrt(2 * np.pi)
        hessian = A.T @ ((weights * ratio * (ratio + m))[:, None] * A) + ridge
        step = solve(hessian, A.T @ (weights * ratio) - ridge @ theta)
        if np.abs(A @ step)[ratio > 0].max() < 1e-7:
            return live, (signs * (A @ (theta + step))).astype(float)
        while not value(theta + step) <= value(theta) * (1 + 1e-14):
            step /= 2
        theta += step
    raise AssertionError("the reference did not converge")


@pytest.mark.filterwarnings("ignore::separatrix.DataWarning")
@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("name", HARD)
def test_hard_cases(name, C):
    X, y, weights = HARD[name]
    if name.startswith("separated") and np.isinf(C):
        with pytest.warns(sx.SeparationWarning):
            assert sx.ProbitRegression(C=C).fit(X, y, weights).result_.status == "separated"
        return
    if name == "separated_wide":
        X = X[:, :80]
    model = sx.ProbitRegression(C=C).fit(X, y, weights)
    live, scores = reference_scores(X, y, weights, C)
    assert model.result_.converged
    np.testing.assert_allclose(model.predict_proba(X)[live, 1], ndtr(scores), atol=1e-7)


def test_spector():
    data = sm.datasets.spector.load_pandas()
    model = sx.ProbitRegression(C=np.inf).fit(data.exog, data.endog)
    found = [*model.intercept_, *model.coef_[0]]
    np.testing.assert_allclose(found, [-7.452320, 1.625810, 0.051729, 1.426332], atol=6e-7)
    errors = [row["std_error"] for row in model.summary().to_dicts()]
    np.testing.assert_allclose(errors, [2.542472, 0.693882, 0.083890, 0.595038], atol=6e-7)


def test_a_wrong_row_beyond_forty_still_pulls_with_its_true_force():
    X, y, weights = [[-1], [-1], [1], [1], [40]], [0, 1, 0, 1, 0], [9e5, 1e5, 1e5, 9e5, 1]
    model = sx.ProbitRegression(C=np.inf).fit(X, y, weights)

    def gradient(b, w):
        rows = [(x, 2 * t - 1, c) for (x,), t, c in zip(X, y, weights, strict=True)]
        pulls = [(x, c * s * mpmath.npdf(b + w * x) / mpmath.ncdf(s * (b + w * x))) for x, s, c in rows]
        return sum(pull for _, pull in pulls), sum(x * pull for x, pull in pulls)

    with mpmath.workdps(40):
        b, w = mpmath.findroot(gradient, (0, 1.28))
        far = float(mpmath.log(mpmath.ncdf(-b - 40 * w)))
    assert b + 40 * w > 40
    np.testing.assert_allclose([model.intercept_[0], model.coef_[0, 0]], [float(b), float(w)], atol=1e-11)
    assert model.predict_log_proba([[40]])[0, 0] == pytest.approx(far, rel=1e-10)


def test_more_classes_are_each_fitted_against_the_rest(draw, tmp_path):
    X, y = draw(3)
    X[:, 0] += 1e3
    model = sx.ProbitRegression(C=np.inf).fit(X, y)
    peers = [sm.Probit(y == k, sm.add_constant(X)).fit(disp=0, tol=1e-9) for k in range(3)]
    found = np.column_stack([model.intercept_, model.coef_])
    np.testing.assert_allclose(found, [peer.params for peer in peers], rtol=1e-7)
    errors = [row["std_error"] for row in model.summary().to_dicts()]
    np.testing.assert_allclose(errors, np.concatenate([peer.bse for peer in peers]), rtol=1e-5)
    assert model.result_.objective == pytest.approx(-sum(peer.llf for peer in peers))
    assert model.result_.history[-1].weights == pytest.approx(found, rel=1e-4)
    raw = np.column_stack([peer.predict() for peer in peers])
    model.save(tmp_path / "model.json")
    np.testing.assert_allclose(
        sx.load(tmp_path / "model.json").predict_proba(X), raw / raw.sum(1)[:, None], atol=1e-8
    )
    assert model.set_params(warm_start=True).fit(X, y).result_.iterations == 0


def test_the_one_separated_class_is_named(draw):
    X, y = draw()
    labels = np.where(X[:, 0] > 1, "far", np.where(y, "yes", "no"))
    with pytest.warns(sx.SeparationWarning, match="far") as caught:
        model = sx.ProbitRegression(C=np.inf).fit(X, labels)
    assert len(caught) == 1
    assert model.result_.status == "separated"


def test_a_class_that_falls_short_is_named(draw):
    with pytest.warns(sx.ConvergenceWarning, match="Class 2 against the rest"):
        assert sx.ProbitRegression(max_iter=1).fit(*draw(3)).result_.status == "max_iter"
