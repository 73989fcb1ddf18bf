"""DeLong's interval, against the formula on every pair of rows."""

import numpy as np
import pytest

from separatrix.evaluation.evaluator import Evaluator


def interval(scores, truth, weights=None, batches=1, classes=2):
    evaluator = Evaluator(np.arange(classes))
    for rows in np.array_split(np.arange(len(truth)), batches):
        some = None if weights is None else weights[rows]
        evaluator.add(truth[rows], truth[rows], scores=scores[rows].reshape(len(rows), -1), weights=some)
    figures = evaluator.result().to_dict()
    return figures["auc_lower"], figures["auc_upper"]


def tied_scores():
    generator = np.random.default_rng(0)
    truth = generator.integers(2, size=90)
    return np.round(truth + generator.normal(size=90), 1), truth


@pytest.mark.parametrize("batches", [1, 7])
def test_it_is_the_variance_of_the_placements(batches):
    scores, truth = tied_scores()
    wins = (1 + np.sign(scores[truth == 1, None] - scores[truth == 0])) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    expected = wins.mean() + np.array([-1, 1]) * 1.959963985 * np.sqrt(variance)
    assert interval(scores, truth, batches=batches) == pytest.approx(expected)


def test_whole_weights_are_rows_and_the_scale_of_others_adds_no_evidence():
    scores, truth = tied_scores()
    counts = np.arange(90) % 4
    assert interval(scores, truth, counts * 1.0) == pytest.approx(
        interval(scores.repeat(counts), truth.repeat(counts))
    )
    assert interval(scores, truth, np.full(90, 1000.5)) == pytest.approx(interval(scores, truth))


def test_there_is_none_for_one_row_of_a_class_or_for_three_classes():
    assert interval(np.arange(4.0), np.array([0, 0, 1, 0])) == (None, None)
    assert interval(np.eye(3).repeat(2, axis=0), np.arange(3).repeat(2), classes=3) == (None, None)
