import numpy as np
import pytest
from sklearn import calibration, metrics

import separatrix as sx
from tests.plot.reading import drawn, legend_words, notes, points


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 2))
    y = (X @ [2, -1] + rng.logistic(size=500) > 1).astype(int)
    return sx.LogisticRegression().fit(X, y), X, y


def test_curves_are_scikit_learns(case):
    model, X, y = case
    p = model.predict_proba(X)[:, 1]
    assert np.allclose(
        points(sx.plot.roc(*case), "curve").T, metrics.roc_curve(y, p, drop_intermediate=False)[:2]
    )
    recall, precision = points(sx.plot.precision_recall(*case, positive=0), "curve").T
    assert np.diff(recall) @ precision[1:] == pytest.approx(metrics.average_precision_score(1 - y, -p))
    expected = calibration.calibration_curve(y, p, n_bins=10)[::-1]
    assert np.allclose(points(sx.plot.reliability(*case), "curve").T, expected)
    counts = [int(text.get_text()) for text in drawn(sx.plot.confusion(*case), "count")]
    assert counts == metrics.confusion_matrix(y, model.predict(X)).ravel().tolist()


def test_a_long_curve_keeps_its_area(case):
    X = np.random.default_rng(1).standard_normal((60_000, 2))
    y = X[:, 0] + np.random.default_rng(2).logistic(size=len(X)) > 0
    x, heights = points(sx.plot.roc(case[0], X, y.astype(int)), "curve").T
    assert len(x) < 4100
    assert np.trapezoid(heights, x) == pytest.approx(
        metrics.roc_auc_score(y, case[0].decision_function(X)), abs=1e-4
    )


@pytest.mark.parametrize("positive", [0, 1])
def test_each_step_of_the_cost_curve_is_the_cost_of_its_thresholds(case, positive):
    model, X, y = case
    ax = sx.plot.cost(*case, costs={1: 5}, positive=positive)
    curve, p = points(ax, "curve"), model.predict_proba(X)[:, positive]
    for (upper, cost), (lower, _) in zip(curve[:-1:20], curve[1::20], strict=True):
        predicted = np.where(p >= (upper + lower) / 2, positive, 1 - positive)
        assert cost == pytest.approx(((predicted != y) * np.where(y, 5, 1)).mean())
    assert points(ax, "least")[0, 1] == curve[:, 1].min()


def test_intervals_are_statsmodels(case):
    import statsmodels.api as sm

    _, X, y = case
    ax = sx.plot.coefficients(sx.LogisticRegression(C=np.inf).fit(X, y), level=0.9, standardize=False)
    theirs = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    assert np.allclose(points(ax, "estimates")[:, 0], theirs.params[1:])
    assert np.allclose(points(ax, "intervals")[:, 0], theirs.conf_int(0.1)[1:].ravel())


def test_coefficients_per_standard_deviation_do_not_depend_on_units(case):
    _, X, y = case
    model = sx.LogisticRegression(C=np.inf).fit(X * [1e4, 1e-3], y)
    expected = sx.LogisticRegression(C=np.inf).fit(X / X.std(axis=0), y).coef_[0]
    assert np.allclose(points(sx.plot.coefficients(model), "estimates")[:, 0], expected, rtol=0.01)


def test_an_infinite_estimate_is_named_and_not_drawn():
    X, y = {"rare": [1, 1, 0, 0, 0, 0], "dose": [1, 2, 1, 1, 2, 2]}, [1, 1, 0, 1, 0, 1]
    with pytest.warns(sx.SeparationWarning):
        ax = sx.plot.coefficients(sx.LogisticRegression(C=np.inf).fit(X, y))
    assert "+∞ →" in [text.get_text() for text in ax.texts]
    assert len(points(ax, "estimates")) == 1


def test_only_the_strongest_terms_of_many_are_shown(case):
    ax = sx.plot.coefficients(case[0], top=1)
    assert [name.get_text() for name in ax.get_yticklabels()] == ["x0"]
    assert "The 1 of 2 terms" in notes(ax)


def test_the_path_passes_through_separate_fits(case):
    _, X, y = case
    model = sx.LogisticRegressionCV(Cs=[0.01, 1.0, 100.0, 1e4], cv=3).fit(X, y)
    ax = sx.plot.path(model)
    assert legend_words(ax)[:2] == ["x0", "x1"]
    for C, value in drawn(ax, "curve")[0].get_xydata():
        alone = sx.LogisticRegression(C=C, standardize=model.standardize).fit(X, y)
        assert value == pytest.approx(alone.coef_[0, 0], rel=1e-3)
    assert np.array_equal(points(sx.plot.path(model, show="loss"), "curve")[:, 1], model.path_.mean_loss)


def test_refusals(case, pair):
    model, X, y = case
    with pytest.raises(sx.InputError, match="Calibrate"):
        sx.plot.reliability(sx.LinearSVC().fit(X, y), X, y)
    with pytest.raises(sx.InputError, match="rows of its class and of some other"):
        sx.plot.roc(model, X[y == 1], y[y == 1])
    with pytest.raises(sx.InputError, match="needs two classes"):
        sx.plot.cost(sx.LogisticRegression().fit(*pair), *pair)
    with pytest.raises(sx.InputError, match="LogisticRegressionCV"):
        sx.plot.path(model)
