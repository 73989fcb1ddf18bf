"""Effects and predictions that follow a column through its terms, and whom they are averaged over."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import separatrix as sx
from tests.inference.helpers import by_term, figures, sample, unpenalised
from tests.inference.test_probabilities import delta_errors


def trial(seed):
    rng = np.random.default_rng(seed)
    x, treated = rng.normal(size=400), rng.integers(2, size=400)
    return {"x": x, "treated": treated}, (rng.logistic(size=400) < x * (1 - treated) + 2 * treated - 1) * 1


def test_effects_ratios_and_predictions_pass_through_an_interaction():
    X, y = trial(0)

    def design(x=X["x"], treated=X["treated"]):
        return np.column_stack(np.broadcast_arrays(np.ones(400), x, treated, x * treated))

    def risk(theta, **settings):
        return expit(design(**settings) @ theta).mean()

    def slope(theta):
        return np.mean(
            expit(design() @ theta) * expit(-design() @ theta) * (theta[1] + theta[3] * X["treated"])
        )

    model, peer = unpenalised(basis="products").fit(X, y), sm.Logit(y, design()).fit(disp=0)
    for table, truth in [
        (model.marginal_effects(X), lambda t: [slope(t), risk(t, treated=1) - risk(t, treated=0)]),
        (
            model.marginal_effects(X, scale="ratio"),
            lambda t: [np.exp(slope(t) / risk(t)), risk(t, treated=1) / risk(t, treated=0)],
        ),
        (
            model.average_predictions(X, "x", at=[-1, 2], by="treated"),
            lambda t: [risk(t, x=x, treated=treated) for treated in (0, 1) for x in (-1, 2)],
        ),
    ]:
        expected = truth(peer.params), delta_errors(lambda theta, truth=truth: np.array(truth(theta)), peer)
        assert_allclose(figures(table, "estimate", "std_error"), expected, rtol=1e-5)


def test_effects_follow_a_column_through_a_formula():
    X, y = trial(6)
    data = {
        "y": y,
        "x": np.exp(X["x"]),
        "g": np.array(list("abc"))[np.arange(400) % 3],
        "z": np.arange(400.0) % 7,
    }
    model = sx.glm("y ~ log(x) * g + bs(z, df=4)", data, link="cloglog")

    def risk(**changes):
        return model.predict_proba(data | changes)[:, 1].mean()

    slope = (model.predict_proba(data | {"x": data["x"] * (1 + 1e-7)}) - model.predict_proba(data))[
        :, 1
    ] / data["x"]
    found = by_term(model.marginal_effects(data))
    assert found["x"]["estimate"] == pytest.approx(1e7 * slope.mean(), rel=1e-3)
    assert found["g=c"]["estimate"] == pytest.approx(risk(g=["c"] * 400) - risk(g=["a"] * 400))
    assert found["g=c"]["std_error"] > 0


@pytest.mark.parametrize("cut", [0, 2.5])
def test_a_column_that_is_cut_has_no_slope(cut):
    X, y = trial(7)
    data = {"y": y, "x": X["x"], "visits": np.arange(400) % 5}
    found = by_term(sx.glm(f"y ~ x + I(visits > {cut})", data).marginal_effects(data))
    assert (found["visits"]["estimate"], found["visits"]["note"], found["x"]["note"]) == (None, "steps", "")


def test_the_risk_ratio_of_two_arms_has_katzs_interval():
    X, y, counts = {"arm": list("aabb")}, [1, 0, 1, 0], [15, 85, 30, 70]
    table = unpenalised().fit(X, y, counts).marginal_effects(X, sample_weight=counts, scale="ratio")
    margin = 1.959964 * np.sqrt(1 / 15 + 1 / 30 - 2 / 100)
    assert_allclose(
        figures(table, "lower", "estimate", "upper")[:, 0], 2 * np.exp([-margin, 0, margin]), 1e-6
    )


def test_predictions_are_those_of_the_changed_rows():
    X, y = sample(1, classes=3)
    frame = {"x": X[:, 0], "g": np.where(X[:, 1] > 0, "b", "a")}
    model = sx.LogisticRegression(basis="spline:4").fit(frame, y)
    for row in model.average_predictions(frame, "x", by="g").to_dicts()[::7]:
        changed = model.predict_proba({"x": [row["value"]], "g": [row["by"]]})
        assert row["lower"] < row["estimate"] == pytest.approx(changed[0, row["class"]])
    with pytest.raises(sx.InputError, match="no level 'c'"):
        model.average_predictions(frame, "g", at=["a", "c"])


def test_the_weights_of_a_fit_are_asked_for():
    X, y = trial(2)
    with pytest.warns(sx.DataWarning, match="sample_weight"):
        unpenalised().fit(X, y, 1 + y).marginal_effects(X)


def test_under_a_new_prior_the_training_rows_are_reweighted():
    X, y = trial(3)
    model = unpenalised().fit(X, y).with_prior({1: 0.02})
    p, weights = model.predict_proba(X)[:, 1], np.array([0.98, 0.02])[y] / np.bincount(y)[y]
    assert by_term(model.marginal_effects(X, y))["x"]["estimate"] == pytest.approx(
        model.coef_[0, 0] * weights @ (p * (1 - p))
    )
    with pytest.warns(sx.DataWarning, match="not reweighted"):
        model.marginal_effects(X)


def test_effects_are_on_the_positive_class():
    X, y = trial(4)
    model = sx.ProbitRegression(C=np.inf).fit(X, y)
    usual, turned = (each.marginal_effects(X) for each in (model, model.with_threshold(0.5, positive=0)))
    assert_allclose(
        figures(turned, "estimate", "std_error"), figures(usual, "estimate", "std_error") * [[-1], [1]]
    )
    assert turned.to_dicts()[0]["class"] == 0


def test_the_picture_draws_the_table():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    X, y = trial(5)
    model = unpenalised(basis="products").fit(X, y)
    for at, (column, by) in enumerate([("x", "treated"), ("treated", None)], 1):
        ax = sx.plot.predictions(model, X, column, by=by, ax=figure.add_subplot(1, 2, at))
        drawn = np.concatenate([line.get_ydata() for line in ax.lines if line.get_gid() == "curve"])
        assert_allclose(drawn, figures(model.average_predictions(X, column, by=by), "estimate"))
