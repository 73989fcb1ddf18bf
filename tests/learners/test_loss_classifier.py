import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_estimator

import separatrix as sx


def exponential_value(z, t):
    return np.exp((1 - 2 * t) * z)


def exponential_slope(z, t):
    return (1 - 2 * t) * exponential_value(z, t)


EXPONENTIAL = sx.losses.Loss(exponential_value, exponential_slope, convex=True)
HUBER = sx.losses.Loss(
    lambda z, t: np.where(abs(z - t) < 0.2, (z - t) ** 2 / 2, 0.2 * abs(z - t) - 0.02),
    lambda z, t: np.clip(z - t, -0.2, 0.2),
    convex=True,
    threshold=0.5,
)
BUILT_IN = [sx.losses.squared, sx.losses.cross_entropy, sx.losses.probit, sx.losses.squared_hinge]


@pytest.mark.parametrize("solver", ["auto", "gd"])
@pytest.mark.parametrize("loss", [*BUILT_IN, sx.losses.sigmoid_squared, EXPONENTIAL, HUBER], ids=repr)
def test_it_finds_what_a_general_minimiser_finds(draw, loss, solver):
    X, y = draw()
    peer = minimize(lambda w: 2 * loss.value(w[0] + X @ w[1:], y).sum() + w[1:] @ w[1:] / 2, np.zeros(4))
    model = sx.LossClassifier(loss, C=2, solver=solver).fit(X, y)
    assert model.result_.converged
    assert model.result_.objective == pytest.approx(peer.fun, rel=1e-8)
    np.testing.assert_allclose([model.intercept_[0] + loss.threshold, *model.coef_[0]], peer.x, atol=2e-4)
    assert (model.result_.gap is None) == ("local minimum" in model.result_.message) == (not loss.convex)


def test_squared_loss_is_ridge_on_one_hot_targets(draw):
    X, y = draw(3)
    model = sx.LossClassifier("squared", C=0.1).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X) + 0.5, Ridge(10).fit(X, np.eye(3)[y]).predict(X))
    assert not hasattr(model, "predict_proba")


def test_a_perfect_fit_has_converged():
    X = np.random.default_rng(0).standard_normal((6, 9))
    model = sx.LossClassifier("squared", C=np.inf).fit(X, [0, 1] * 3)
    np.testing.assert_allclose(model.decision_function(X), [-0.5, 0.5] * 3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("loss", ["cross_entropy", sx.losses.softmax_cross_entropy])
def test_cross_entropy_is_logistic_regression(draw, loss, classes):
    X, y = draw(classes)
    expected = sx.LogisticRegression().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(sx.LossClassifier(loss).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("loss", "remedy"),
    [
        ("zero_one", "ZeroOneClassifier"),
        (sx.losses.hinge, "LinearSVC"),
        ("perceptron", "Use Perceptron"),
        ("logistic", "must be one of"),
        (exponential_value, r"Loss\(value, derivative\)"),
        (sx.losses.Loss(exponential_value, exponential_value), "t = 1.*finite differences give"),
        (sx.losses.Loss(exponential_value, exponential_slope, exponential_slope), "Correct the curvature"),
        (sx.losses.Loss(sx.losses.hinge.value, sx.losses.hinge.derivative), "corner"),
        (sx.losses.Loss(sx.losses.zero_one.value, sx.losses.zero_one.derivative), "jumps"),
        (sx.losses.Loss(lambda z, t: exponential_value(z, t) - 1, exponential_slope), "negative"),
        (sx.losses.Loss(lambda z, t: exponential_value(z, t).sum(), exponential_slope), "without summing"),
        (
            sx.losses.Loss(
                sx.losses.sigmoid_squared.value, sx.losses.sigmoid_squared.derivative, convex=True
            ),
            "not convex",
        ),
    ],
)
def test_a_loss_that_cannot_be_trained_is_refused_with_the_remedy(draw, loss, remedy):
    with pytest.raises(sx.InputError, match=remedy):
        sx.LossClassifier(loss).fit(*draw())


@pytest.mark.parametrize("loss", [sx.losses.probit, HUBER], ids=repr)
def test_a_saved_model_predicts_and_never_refits_with_another_loss(draw, loss, tmp_path):
    X, y = draw(3)
    model = sx.LossClassifier(loss).fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = sx.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    if loss is HUBER:
        with pytest.raises(sx.InputError, match="Pass it again"):
            loaded.fit(X, y)
    else:
        np.testing.assert_array_equal(loaded.fit(X, y).coef_, model.coef_)


@pytest.mark.parametrize("loss", ["probit", EXPONENTIAL])
def test_separation_is_reported(loss):
    with pytest.warns(sx.SeparationWarning):
        sx.LossClassifier(loss, C=np.inf).fit(*sx.logic_gate("and"))


def test_sigmoid_squared_stalls_from_a_badly_wrong_start_where_cross_entropy_does_not(draw):
    X, y = draw()
    best = sx.LogisticRegression().fit(X, y)
    X, y = X[clear := abs(best.decision_function(X)) > 0.5], y[clear]
    options, start = {"C": np.inf, "solver": "gd", "learning_rate": 2.0}, {"coef_init": -40 * best.coef_}
    recovered = sx.LossClassifier("cross_entropy", **options).fit(X, y, **start)
    with pytest.warns(sx.ConvergenceWarning, match="flat"):
        stuck = sx.LossClassifier("sigmoid_squared", **options).fit(X, y, **start)
    assert recovered.result_.converged
    assert stuck.score(X, y) < 0.3 < 0.7 < recovered.score(X, y)


@pytest.mark.parametrize("solver", ["newton", "gd", "sgd"])
def test_a_plateau_is_not_convergence(draw, solver):
    model = sx.LossClassifier("sigmoid_squared", C=np.inf, solver=solver, random_state=0)
    with pytest.warns(sx.ConvergenceWarning, match="flat"):
        assert model.fit(*draw(), intercept_init=900).result_.status == "stalled"


def test_a_step_onto_a_plateau_is_taken_back():
    (X, y), loss = load_iris(return_X_y=True), sx.losses.sigmoid_squared
    peer = minimize(lambda w: loss.value(w[0] + X @ w[1:], y == 2).sum() + w[1:] @ w[1:] / 2, np.zeros(5))
    assert sx.LossClassifier(loss, max_iter=50).fit(X, y == 2).result_.objective == pytest.approx(peer.fun)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        sx.LogisticRegression(),
        sx.ProbitRegression(),
        sx.LossClassifier(),
        sx.LossClassifier(EXPONENTIAL),
    ],
    ids=repr,
)
def test_scikit_learn_conventions(estimator):
    check_estimator(estimator)
