import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import separatrix as sx
from separatrix.evaluation import metrics as curves
from separatrix.evaluation.evaluator import Evaluator


def predictions(classes, rows=600, seed=0):
    """Coarse probabilities, so that many rows tie."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=rows)
    counts = rng.integers(1, 6, (rows, classes)) + 2.0 * np.eye(classes)[truth]
    return truth, counts / counts.sum(axis=1, keepdims=True), rng.choice([0, 0.5, 1, 3.7], rows)


def tally(truth, p, weights=None, batch=97, **options):
    evaluator = Evaluator(np.arange(p.shape[1]), **options)
    for start in range(0, len(truth), batch):
        rows = slice(start, start + batch)
        part = None if weights is None else weights[rows]
        evaluator.add(truth[rows], p[rows].argmax(axis=1), log_probabilities=np.log(p[rows]), weights=part)
    return evaluator.result()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_figures_match_scikit_learn(classes, weighted):
    truth, p, weights = predictions(classes)
    weights = weights if weighted else None
    ours, predicted, w = tally(truth, p, weights), p.argmax(axis=1), {"sample_weight": weights}
    ranked, hot = (p[:, 1], truth) if classes == 2 else (p, np.eye(classes)[truth])
    expected = {
        "confusion": metrics.confusion_matrix(truth, predicted, **w),
        "accuracy": metrics.accuracy_score(truth, predicted, **w),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted, **w),
        "precision": metrics.precision_score(truth, predicted, average=None, **w),
        "recall": metrics.recall_score(truth, predicted, average=None, **w),
        "auc": metrics.roc_auc_score(hot, ranked, **w),
        "average_precision": metrics.average_precision_score(hot, ranked, **w),
        "log_loss": metrics.log_loss(truth, p, **w),
        "brier": metrics.brier_score_loss(truth, ranked, **w),
    }
    for name, value in expected.items():
        np.testing.assert_allclose(getattr(ours, name), value, rtol=1e-12, err_msg=name)


def test_either_class_can_be_the_positive_one():
    truth, p, weights = predictions(2)
    expected = metrics.average_precision_score(truth == 0, p[:, 0], sample_weight=weights)
    assert tally(truth, p, weights, positive=0).average_precision == pytest.approx(expected)


def test_curves_match_scikit_learn_and_brute_force():
    rng = np.random.default_rng(1)
    chance = rng.choice(rng.random(40), 900)
    truth, costs = (rng.random(900) < chance).astype(int), np.array([[0.0, 1], [7, 0.5]])
    result = tally(truth, np.c_[1 - chance, chance], costs=costs)
    false, true, at = metrics.roc_curve(truth, chance, drop_intermediate=False)
    np.testing.assert_allclose(curves.roc_curve(result), [false, true, np.minimum(at, 1)])
    precision, recall, _ = metrics.precision_recall_curve(truth, chance)
    np.testing.assert_allclose(curves.precision_recall_curve(result)[:2], [recall[-2::-1], precision[-2::-1]])
    observed, claimed = calibration_curve(truth, chance, n_bins=10)
    reliability = curves.reliability_curve(result)
    np.testing.assert_allclose(reliability[:2], [claimed, observed])
    assert result.calibration_error == pytest.approx(reliability.at @ abs(claimed - observed) / 900)
    by_hand = [costs[truth, (chance >= cut).astype(int)].mean() for cut in at]
    np.testing.assert_allclose(curves.cost_curve(result).y, by_hand)
    assert result.expected_cost == pytest.approx(costs[truth, (chance > 0.5).astype(int)].mean())


@pytest.mark.parametrize("offset", [0.0, -1e6])
def test_long_sorted_input_is_binned_finely_and_says_so(offset):
    rng = np.random.default_rng(2)
    scores = np.sort(rng.normal(size=60_000))
    truth = (rng.logistic(size=60_000) < 2 * scores - 3).astype(int)
    evaluator = Evaluator(np.arange(2), limit=8000)
    for rows in np.array_split(np.arange(60_000), 40):
        evaluator.add(truth[rows], truth[rows], scores=scores[rows, None] + offset)
    result = evaluator.result()
    assert len(curves.roc_curve(result).x) <= 8001
    assert result.auc == pytest.approx(metrics.roc_auc_score(truth, scores), abs=1e-4)
    assert result.average_precision == pytest.approx(metrics.average_precision_score(truth, scores), abs=3e-3)
    assert not result.to_dict()["ranking_exact"]
    assert "fine bins" in str(result)


def test_undefined_figures_are_null():
    figures = json.loads(
        json.dumps(tally(np.zeros(3, int), np.tile([0.8, 0.2], (3, 1))).to_dict(), allow_nan=False)
    )
    assert (figures["auc"], figures["average_precision"], figures["expected_cost"]) == (None, None, None)
    assert figures["per_class"][1]["precision"] is figures["per_class"][1]["recall"] is None
    assert figures["confusion"] == [[3, 0], [0, 0]]


def test_a_model_no_better_than_the_majority_is_called_out():
    X, y = np.random.default_rng(3).normal(size=(200, 1)), ["ok"] * 190 + ["fraud"] * 10
    result = sx.evaluate(sx.LogisticRegression().fit(X, y), X, y)
    assert (result.baseline.prediction, result.baseline.accuracy, result.beats_baseline) == (
        "ok",
        0.95,
        False,
    )
    assert "does not beat the baseline of always predicting 'ok'" in str(result)


def test_bad_input_is_refused():
    X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    model = sx.LogisticRegression().fit(X, y)
    for message, call in {
        "3 labels": lambda: sx.evaluate(model, X, y[:3]),
        "not among": lambda: sx.evaluate(model, X, list("abca")),
        "2 by 2": lambda: sx.evaluate(model, X, y, costs=[1, 2]),
        "positive names 'z'": lambda: sx.evaluate(model, X, y, positive="z"),
        "not a str": lambda: sx.evaluate("model.json", X, y),
    }.items():
        with pytest.raises(sx.InputError, match=message):
            call()
