"""Whatever shows a result for one class shows it for the same one."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import separatrix as sx

RANDOM = np.random.default_rng(0)
X = {"debt": RANDOM.normal(size=200)}
Y = np.where(2 * X["debt"] - 1 > RANDOM.logistic(size=200), "bad", "good")
NAMINGS = {
    "named": lambda model: model.with_positive("bad"),
    "threshold": lambda model: model.with_threshold(0.3, positive="bad"),
    "rule removed": lambda model: model.with_threshold(0.3, positive="bad").with_threshold(None),
    "costs": lambda model: model.with_positive("bad").with_costs({"bad": 3}).with_prior("uniform"),
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_the_class_is_saved_and_followed(naming, tmp_path):
    plain = sx.LogisticRegression().fit(X, Y)
    NAMINGS[naming](plain).save(tmp_path / "m.json")
    model = sx.load(tmp_path / "m.json")
    assert (plain.positive_, model.positive_) == ("good", "bad")
    np.testing.assert_array_equal(model.coef_, plain.coef_)
    np.testing.assert_allclose(model.explain(X).contributions, -plain.explain(X).contributions)
    assert sx.evaluate(model, X, Y).to_dict()["positive"] == "bad"
    assert set(model.with_threshold(0.0).predict(X)) == {"bad"}


def test_pictures_follow_it():
    from matplotlib.figure import Figure

    model = sx.LogisticRegressionCV(Cs=[0.1, 1, 10], cv=2).fit(X, Y).with_positive("bad")
    axes = Figure().subplots(3)

    def line(ax, gid):
        return next(each for each in ax.lines if each.get_gid() == gid)

    assert line(
        sx.plot.coefficients(model, standardize=False, ax=axes[0]), "estimates"
    ).get_xdata() == pytest.approx(-model.coef_[0])
    assert (line(sx.plot.path(model, ax=axes[1]), "curve").get_ydata() > 0).all()
    assert sx.plot.data_space(model, X, Y, ax=axes[2]).get_ylabel() == "Probability of bad"


def test_of_many_classes_none_is_positive_until_it_is_named():
    model = sx.LogisticRegression().fit(X, np.digitize(X["debt"], [-1, 1]))
    assert model.positive_ is None
    assert set(model.with_positive(2).explain(X).labels) == {2}
    with pytest.raises(sx.InputError, match="positive names 7"):
        model.with_positive(7)


@pytest.mark.parametrize("estimator", [sx.LogisticRegression(), sx.Balanced(sx.LogisticRegression())])
def test_the_last_of_two_ordered_classes_is_positive(estimator):
    order = ["good", "bad"]
    for y in (pd.Series(pd.Categorical(Y, order, ordered=True)), pl.Series(Y, dtype=pl.Enum(order))):
        model = estimator.fit(X, y)
        assert (model.positive_, model.classes_.tolist()) == ("bad", ["bad", "good"])


def test_an_order_of_more_classes_is_said_to_be_unused():
    y = pd.Categorical.from_codes(np.arange(200) % 3, ["low", "middle", "high"], ordered=True)
    with pytest.warns(sx.DataWarning, match="reference='low'"):
        sx.LogisticRegression().fit(X, y)


@pytest.mark.parametrize("scale", [30, 1e6])
def test_accuracy_does_not_excuse_probabilities_worse_than_the_shares(scale):
    model = sx.LogisticRegression().fit(X, Y)
    assert sx.evaluate(model, X, Y).beats_baseline
    model.coef_, model.intercept_ = scale * model.coef_, scale * model.intercept_
    result = sx.evaluate(model, X, Y)
    assert result.accuracy > result.baseline.accuracy
    assert not result.beats_baseline
    assert "probabilities are worse" in repr(result)


@pytest.mark.parametrize(("cut", "measure"), [(0, "accuracy"), (1.3, "auc")])
def test_rare_events_are_not_ranked_by_accuracy(cut, measure):
    assert sx.compare(X, X["debt"] + np.sin(np.arange(200)) / 2 > cut, models=["lda"]).by == measure
