"""Counting predictions against the truth, batch by batch, in bounded memory."""

from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.evaluation.metrics import Evaluation, ProbabilitySums, ratio
from separatrix.evaluation.ranking import RankingTally
from separatrix.model.by_class import class_position, read_costs
from separatrix.model.model import Model, model_of

EXACT_SCORES = 1_000_000
"""Ranking metrics are exact up to so many distinct scores. More than four classes share four times this."""


class Evaluator:
    """Takes batches of rows in bounded memory, and gives their ``Evaluation``.

    ``costs`` is a matrix from ``read_costs``; ``positive`` is the position of the class of interest.

    >>> evaluator = Evaluator(np.array(["no", "yes"]))
    >>> evaluator.add(np.array([0, 1, 1]), np.array([0, 1, 0]), scores=np.array([[-2.0], [1.0], [-1.0]]))
    >>> evaluator.result().auc
    1.0
    """

    def __init__(
        self, classes: Array, *, costs: Floats | None = None, positive: int = 1, limit: int = EXACT_SCORES
    ) -> None:
        count = len(classes)
        self._classes, self._costs, self._positive = classes, costs, positive
        self._rows, self._is_weighted = 0, False
        self._confusion = np.zeros(count * count)
        self._sums: ProbabilitySums | None = None
        each = max(min(limit, 4 * limit // count), 64)
        self._tallies = {k: RankingTally(each) for k in ([1] if count == 2 else range(count))}
        self._is_ranked = False
        self._squares, self._are_counts = np.zeros(count), True

    @classmethod
    def for_model(cls, model: Model, *, costs: Any = None, positive: Any = None) -> "Evaluator":
        """With ``costs`` and ``positive`` as users give them. They default to the model's own."""
        return cls(
            model.classes,
            costs=model.costs if costs is None else read_costs(costs, model.classes),
            positive=model.positive
            if positive is None
            else class_position(positive, model.classes, "positive"),
        )

    def add_scores(self, model: Model, scores: Floats, truth: Ints, weights: Floats | None = None) -> None:
        """Count rows from ``model.scores`` and ``match_labels``."""
        logs = model.log_probabilities(scores) if model.has_probabilities else None
        self.add(truth, model.decide(scores), log_probabilities=logs, scores=scores, weights=weights)

    def add(
        self,
        truth: Ints,
        predicted: Ints,
        *,
        log_probabilities: Floats | None = None,
        scores: Floats | None = None,
        weights: Floats | None = None,
    ) -> None:
        """Count rows. Classes are positions; ``scores`` rank the rows only if there are no probabilities."""
        count = len(self._classes)
        self._is_weighted |= weights is not None
        kept: Any = slice(None) if weights is None or weights.all() else weights > 0
        weights = np.ones(len(truth)) if weights is None else weights[kept]
        truth = truth[kept].astype(np.intp)
        if not len(truth):
            return
        self._rows += len(truth)
        self._confusion += np.bincount(truth * count + predicted[kept], weights, count * count)
        with np.errstate(over="ignore", under="ignore"):
            self._squares += np.bincount(truth, weights * weights, count)
        self._are_counts &= not self._is_weighted or bool((weights == np.rint(weights)).all())
        if log_probabilities is not None:
            logs = log_probabilities[kept]
            sums = ProbabilitySums.of(logs, truth, weights, self._positive)
            self._sums = sums if self._sums is None else self._sums + sums
            self._rank(logs[:, 1:] - logs[:, :1] if count == 2 else logs, truth, weights)
        elif scores is not None:
            self._rank(scores[kept], truth, weights)

    def result(self) -> Evaluation:
        """The evaluation of all rows so far."""
        if not self._rows:
            raise InputError("There are no rows to evaluate. Give at least one labelled row that has weight.")
        count = len(self._classes)
        rankings = [tally.result() for tally in self._tallies.values()] if self._is_ranked else []
        if count == 2 and rankings:
            rankings.insert(0, rankings[0].mirrored())
        confusion = self._confusion.reshape(count, count).astype(float if self._is_weighted else np.int64)
        totals = confusion.sum(axis=1, dtype=float)
        sizes = totals if self._are_counts else np.nan_to_num(totals * ratio(totals, self._squares))
        parts = self._costs, self._positive, self._sums, tuple(rankings), sizes
        return Evaluation(self._classes, self._rows, confusion, *parts)

    def _rank(self, scores: Floats, truth: Ints, weights: Floats) -> None:
        self._is_ranked = True
        for column, (k, tally) in zip(scores.T, self._tallies.items(), strict=True):
            hits = np.where(truth == k, weights, 0.0)
            tally.add(column, hits, weights - hits)


def evaluate(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, costs: Any = None, positive: Any = None
) -> Evaluation:
    """Measure a fitted model on labelled rows, beside the baseline of always predicting the commonest class.

    Parameters
    ----------
    costs : the cost of each outcome, as ``with_costs`` takes it. The default is the model's own, if any.
    positive : which of two classes ``average_precision`` is for. The default is the model's ``positive_``.

    The result prints as a report; ``to_dict()`` gives it as JSON values. Its attributes are ``rows``,
    ``confusion``, ``accuracy``, ``balanced_accuracy``, ``precision``, ``recall``, ``auc``, ``auc_lower``,
    ``auc_upper``, ``average_precision``, ``log_loss``, ``brier``, ``calibration_error``, ``expected_cost``,
    ``gini``, ``ks``, ``lift``, ``baseline`` and ``beats_baseline``. What is undefined is None, or NaN within
    an array.

    >>> import separatrix as sx
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> result = sx.evaluate(sx.LogisticRegression().fit(X, y), X, y)
    >>> result.accuracy, result.auc, result.beats_baseline
    (1.0, 1.0, True)
    """
    fitted = model_of(model)
    evaluator = Evaluator.for_model(fitted, costs=costs, positive=positive)
    evaluator.add_scores(fitted, *fitted.labelled_scores(X, y, sample_weight))
    return evaluator.result()
