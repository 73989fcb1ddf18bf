"""Marginal effects, and intervals for predicted probabilities."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

import separatrix as sx
from tests.inference.helpers import by_term, figures, sample, unpenalised, with_ones

PEERS = [("LogisticRegression", sm.Logit), ("ProbitRegression", sm.Probit)]


def delta_errors(function, peer):
    """The delta method by central differences, around statsmodels' fit."""
    theta = peer.params.ravel("F")
    slopes = np.array(
        [(function(theta + step) - function(theta - step)) / 2e-6 for step in 1e-6 * np.eye(len(theta))]
    )
    return np.sqrt(np.einsum("i...,ij,j...->...", slopes, peer.cov_params(), slopes))


def class_probabilities(design, theta):
    return softmax(
        np.column_stack([np.zeros(len(design)), design @ theta.reshape(-1, design.shape[1]).T]), axis=1
    )


@pytest.mark.parametrize("cov", ["model", "sandwich"])
@pytest.mark.parametrize(("ours", "theirs"), PEERS)
def test_effects_match_statsmodels(ours, theirs, cov):
    X, y = sample(0)
    frame = {"a": X[:, 0] + 30, "flag": X[:, 1] > -1, "arm": np.where(X[:, 2] > 0, "new", "base")}
    design = with_ones(np.column_stack([frame["a"], frame["flag"], X[:, 2] > 0]))
    peer = (
        theirs(y, design)
        .fit(disp=0, cov_type="nonrobust" if cov == "model" else "HC0")
        .get_margeff(dummy=True)
    )
    effects = getattr(sx, ours)(C=np.inf).fit(frame, y).marginal_effects(frame, y, cov=cov)
    assert list(by_term(effects)) == ["a", "flag", "arm=new"]
    assert_allclose(figures(effects, "estimate", "std_error"), [peer.margeff, peer.margeff_se], rtol=1e-6)


def test_softmax_effects_match_statsmodels():
    X, y = sample(1, classes=3)
    peer = sm.MNLogit(y, with_ones(X)).fit(disp=0).get_margeff()
    found = figures(unpenalised().fit(X, y).marginal_effects(X), "estimate", "std_error")
    assert_allclose(found, [peer.margeff.ravel("F"), peer.margeff_se.ravel("F")], rtol=1e-6)


def test_a_level_is_the_change_from_the_first_level():
    X, y = sample(2, classes=3)
    codes = np.digitize(X[:, 1], [-0.5, 0.5])
    frame = {"x": X[:, 0], "g": np.array(list("abc"))[codes]}
    peer = sm.MNLogit(y, with_ones(np.column_stack([X[:, 0], np.eye(3)[codes, 1:]]))).fit(disp=0)

    def change(theta):
        at = [with_ones(np.column_stack([X[:, 0], np.tile(level, (300, 1))])) for level in ([0, 1], [0, 0])]
        return (class_probabilities(at[0], theta) - class_probabilities(at[1], theta)).mean(axis=0)

    found = figures(unpenalised().fit(frame, y).marginal_effects(frame), "estimate", "std_error")[:, 2::3]
    assert_allclose(found, [change(peer.params.ravel("F")), delta_errors(change, peer)], rtol=1e-6)


def test_slopes_pass_through_the_basis():
    X, y = sample(3, width=1)
    design = np.vander(X[:, 0], 3, increasing=True)
    peer = sm.Logit(y, design).fit(disp=0)

    def slope(theta):
        return np.mean(expit(design @ theta) * expit(-design @ theta) * (theta[1] + 2 * theta[2] * X[:, 0]))

    found = figures(unpenalised(basis="poly:2").fit(X, y).marginal_effects(X), "estimate", "std_error")
    assert_allclose(found[:, 0], [slope(peer.params), delta_errors(slope, peer)], rtol=1e-6)


@pytest.mark.parametrize("name", ["LogisticRegression", "ProbitRegression"])
@pytest.mark.parametrize("basis", [None, "spline:4", "rbf:3"])
def test_effects_are_those_of_predict_proba_under_a_new_prior(name, basis):
    X, y = sample(4)
    frame, weights = {"x": X[:, 0], "g": np.where(X[:, 1] > 0, "b", "a")}, np.arange(300) % 3
    model = getattr(sx, name)(basis=basis).fit(frame, y).with_prior([0.8, 0.2])

    def mean(**changes):
        return np.average(model.predict_proba(frame | changes)[:, 1], weights=weights)

    expected = (
        (mean(x=X[:, 0] + 1e-6) - mean(x=X[:, 0] - 1e-6)) / 2e-6,
        mean(g=["b"] * 300) - mean(g=["a"] * 300),
    )
    effects = model.marginal_effects(frame, sample_weight=weights)
    assert_allclose(figures(effects, "estimate"), expected, rtol=1e-5)
    assert np.isnan(figures(effects, "p_value")).all()


@pytest.mark.parametrize(("ours", "theirs"), PEERS)
def test_intervals_match_statsmodels(ours, theirs):
    X, y = sample(5)
    expected = theirs(y, with_ones(X)).fit(disp=0).get_prediction(with_ones(X)).conf_int(alpha=0.2).T
    lower, upper = getattr(sx, ours)(C=np.inf).fit(X + 1e6, y).predict_proba_interval(X + 1e6, level=0.8)
    assert_allclose([lower[:, 1], upper[:, 1]], expected, rtol=1e-6)
    assert_allclose(lower[:, 0], 1 - upper[:, 1])


def test_softmax_intervals_are_the_delta_method_on_the_log_odds():
    X, y = sample(6, classes=3)
    peer = sm.MNLogit(y, with_ones(X)).fit(disp=0)

    def odds(theta):
        return logit(class_probabilities(with_ones(X), theta))

    middle, margins = odds(peer.params.ravel("F")), 1.959963985 * delta_errors(odds, peer)
    assert_allclose(
        unpenalised().fit(X, y).predict_proba_interval(X), expit([middle - margins, middle + margins]), 1e-6
    )


def test_under_separation_only_the_separated_rows_and_terms_lose_their_intervals():
    X, y = sample(7)
    X += np.array([1e6, 0, 0])
    rare = np.isin(np.arange(300), np.flatnonzero(y)[:8])
    frame = {"a": X[:, 0], "b": X[:, 1], "g": np.where(rare, "a", "b")}
    with pytest.warns(sx.SeparationWarning):
        model = unpenalised().fit(frame, y)
    bounds = np.array(model.predict_proba_interval(frame))
    assert (bounds[:, rare] == [[[0]], [[1]]]).all()
    rest = unpenalised().fit(X[~rare, :2], y[~rare])
    assert_allclose(bounds[:, ~rare], rest.predict_proba_interval(X[~rare, :2]), rtol=1e-5)
    effects = figures(model.marginal_effects(frame), "std_error")
    assert_allclose(
        effects[:2], figures(rest.marginal_effects(X[~rare, :2]), "std_error") * 292 / 300, rtol=1e-5
    )
    assert np.isnan(effects[2])
