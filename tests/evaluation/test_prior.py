from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import separatrix as sx
from tests.evaluation.populations import gaussian_rows, reloaded

MODELS = {
    "logistic": lambda: sx.LogisticRegression(),
    "weighted": lambda: sx.LogisticRegression(class_weight={0: 5}),
    "probit": lambda: sx.ProbitRegression(),
    "lda": lambda: sx.LinearDiscriminantAnalysis(),
    "qda": lambda: sx.QuadraticDiscriminantAnalysis(),
    "isotonic": lambda: sx.Calibrated(sx.LeastSquaresClassifier(), method="isotonic"),
}


@pytest.mark.parametrize("prior", [[0.97, 0.03], [0.1, 0.02, 0.88]])
@pytest.mark.parametrize("name", MODELS)
def test_correction_is_bayes_rule_and_survives_saving(name, prior, tmp_path):
    X, y = gaussian_rows(np.random.default_rng(0), 400, np.full(len(prior), 1 / len(prior)))
    model = MODELS[name]().fit(X, y)
    before = model.predict_proba(X)
    totals = np.bincount(y, np.where((y == 0) & (name == "weighted"), 5, 1))
    expected = before * prior / totals
    corrected = reloaded(model.with_prior(prior[::-1]), tmp_path).with_prior(dict(enumerate(prior)))
    np.testing.assert_allclose(corrected.predict_proba(X), expected / expected.sum(1, keepdims=True), 1e-9)
    np.testing.assert_array_equal(corrected.predict(X), expected.argmax(axis=1))
    scores = corrected.decision_function(X)
    np.testing.assert_array_equal(scores > 0 if scores.ndim == 1 else scores.argmax(1), expected.argmax(1))
    np.testing.assert_allclose(corrected.prior_, prior)
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("prior", [[0.99, 0.01], [0.7, 0.2, 0.1]])
def test_correction_equals_refitting_lda_with_those_priors(prior):
    uniform = np.full(len(prior), 1 / len(prior))
    X, y = gaussian_rows(np.random.default_rng(1), 300, uniform)
    refitted = sx.LinearDiscriminantAnalysis(priors=prior).fit(X, y)
    for start in (None, prior[::-1]):
        corrected = sx.LinearDiscriminantAnalysis(priors=start).fit(X, y).with_prior(prior)
        np.testing.assert_allclose(corrected.intercept_, refitted.intercept_, atol=1e-10)
        peer = LinearDiscriminantAnalysis(priors=prior).fit(X, y)
        np.testing.assert_allclose(corrected.predict_proba(X), peer.predict_proba(X), atol=5e-3)


def test_probit_scores_are_unmoved_by_their_own_prior():
    X, y = gaussian_rows(np.random.default_rng(2), 200, [0.7, 0.3])
    model = sx.ProbitRegression().fit(X, y)
    same = model.with_prior(model.training_prior_)
    np.testing.assert_allclose(same.decision_function(30 * X), model.decision_function(30 * X), rtol=1e-9)


def test_ways_to_give_a_prior():
    model = sx.LogisticRegression().fit([[0], [1], [2], [3]], list("aabc"))
    np.testing.assert_allclose(model.with_prior({"a": 0.9}).prior_, [0.9, 0.05, 0.05])
    np.testing.assert_allclose(
        model.with_prior(pd.Series({"c": 0.5, "b": 0.3, "a": 0.2})).prior_, [0.2, 0.3, 0.5]
    )
    with pytest.warns(sx.DataWarning, match="sum to 10"):
        np.testing.assert_allclose(model.with_prior([5, 3, 2]).prior_, [0.5, 0.3, 0.2])
    for bad, message in [
        ([0.5, 0.5, 0], "'c' a share of 0"),
        ([0.5, 0.5], "one share for each"),
        (0.1, "one share for each"),
        ({"z": 0.5}, "names 'z'"),
        ({"a": 1.0}, "leaves nothing"),
        ([0.5, np.nan, 0.5], "finite"),
    ]:
        with pytest.raises(sx.InputError, match=message):
            model.with_prior(bad)
    with pytest.raises(sx.InputError, match="Calibrate"):
        sx.LinearSVC().fit([[0], [1]], [0, 1]).with_prior([0.5, 0.5])


@pytest.mark.parametrize("truth", [[0.9, 0.1], [1, 0], [0.6, 0.4, 0], [0.2, 0.05, 0.75]])
def test_estimate_is_where_plain_em_ends(truth):
    rng = np.random.default_rng(3)
    model = sx.LogisticRegression().fit(*gaussian_rows(rng, 900, np.full(len(truth), 1 / len(truth))))
    X = gaussian_rows(rng, 300, truth)[0]
    ratios, prior = model.predict_proba(X) / model.prior_, model.prior_
    for _ in range(4000):
        prior = prior * (ratios / (ratios @ prior)[:, None]).mean(axis=0)
    for start in (model, model.with_prior(prior[::-1] / 2 + 0.5 / len(truth))):
        estimate = sx.estimate_prior(start, X)
        np.testing.assert_allclose(estimate.prior, prior, atol=1e-5)
        assert (estimate.lower <= estimate.prior).all()
        assert (estimate.prior <= estimate.upper).all()
    np.testing.assert_allclose(model.with_prior(estimate.prior).predict_proba(X).mean(0), prior, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "trained", "truth", "width"),
    [
        ("logistic", [0.5, 0.5], [0.9, 0.1], 20),
        ("logistic", [0.9, 0.1], [0.5, 0.5], 3),
        ("qda", [0.4, 0.3, 0.3], [0.7, 0.25, 0.05], 3),
    ],
)
def test_interval_covers_when_the_models_error_dominates(name, trained, truth, width):
    rng, covered, widths = np.random.default_rng(4), [], []
    for _ in range(100):
        model = MODELS[name]().fit(*gaussian_rows(rng, 1500, trained, width=width))
        estimate = sx.estimate_prior(model, gaussian_rows(rng, 8000, truth, width=width)[0])
        covered.append((estimate.lower <= truth) & (truth <= estimate.upper))
        widths.append(estimate.upper - estimate.lower)
    assert np.mean(covered, axis=0).min() >= 0.9
    assert np.mean(widths) < 0.16


def test_interval_is_saved_and_is_never_narrow_without_grounds(tmp_path):
    rng = np.random.default_rng(5)
    X, y = gaussian_rows(rng, 600, [0.5, 0.5])
    model = sx.ProbitRegression().fit(X, y)
    assert (
        sx.estimate_prior(reloaded(model, tmp_path), X).to_dicts() == sx.estimate_prior(model, X).to_dicts()
    )
    noise = rng.normal(size=(1200, 80))
    for unsure, rows in [
        (replace(model._fitted, class_sizes=None), X),
        (sx.LogisticRegression().fit(noise[:600], y), noise[600:]),
        (sx.LogisticRegression().fit(0 * X, y), 0 * X),
    ]:
        with pytest.warns(sx.DataWarning, match="interval is 0 to 1"):
            estimate = sx.estimate_prior(unsure, rows)
        assert (estimate.upper - estimate.lower).tolist() == [1, 1]
