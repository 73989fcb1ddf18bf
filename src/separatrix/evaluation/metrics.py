"""Judging predictions against the truth, batch by batch, and the figures and curves that follow."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.evaluation.ranking import Curve, Ranking, RankingTally
from separatrix.evaluation.text import evaluation_text
from separatrix.model.by_class import class_position, read_costs
from separatrix.model.model import Model, model_of

RELIABILITY_BINS = 10
_DECILES = 10
EXACT_SCORES = 1_000_000
"""Ranking metrics are exact up to so many distinct scores. More than four classes share four times this."""


@dataclass(frozen=True, eq=False)
class _ProbabilitySums:
    """Weighted sums that judge probabilities. ``bins`` has rows of weight, probability claimed, and hits."""

    log_loss: float
    brier: float
    probabilities: Floats
    bins: Floats

    @classmethod
    def of(cls, logs: Floats, truth: Ints, weights: Floats, positive: int) -> "_ProbabilitySums":
        """The sums of one batch. Bins hold the positive class of two, or else each row's likeliest."""
        rows, is_binary = np.arange(len(truth)), logs.shape[1] == 2
        probabilities = np.exp(logs)
        watched = np.full(len(truth), positive) if is_binary else logs.argmax(axis=1)
        claimed = probabilities[rows, watched]
        at = np.searchsorted(np.linspace(0, 1, RELIABILITY_BINS + 1)[1:-1], claimed)
        bins = [np.bincount(at, weights * part, RELIABILITY_BINS) for part in (1, claimed, watched == truth)]
        totals = weights @ probabilities
        probabilities[rows, truth] -= 1
        brier = float((weights @ np.square(probabilities)).sum()) / (2 if is_binary else 1)
        return cls(float(weights @ -logs[rows, truth]), brier, totals, np.array(bins))

    def __add__(self, other: "_ProbabilitySums") -> "_ProbabilitySums":
        return _ProbabilitySums(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


class Baseline(NamedTuple):
    """What ignoring X achieves: the commonest class, the shares as probabilities, the cheapest class."""

    prediction: Any
    accuracy: float
    log_loss: float
    brier: float
    expected_cost: float | None
    cheapest_prediction: Any


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How well a model did. ``confusion`` has a row for each true class and a column for each prediction."""

    classes: Array
    rows: int
    confusion: Array
    costs: Floats | None
    _positive: int
    _sums: _ProbabilitySums | None
    _rankings: tuple[Ranking, ...]
    _sizes: Floats

    @property
    def accuracy(self) -> float:
        """The share of rows predicted rightly."""
        return float(np.trace(self.confusion)) / self._weight

    @property
    def precision(self) -> Floats:
        """For each class, the share of its predictions that were right; NaN if it was never predicted."""
        return _ratio(np.diag(self.confusion), self.confusion.sum(axis=0))

    @property
    def recall(self) -> Floats:
        """For each class, the share of its rows that were found; NaN if it has none."""
        return _ratio(np.diag(self.confusion), self._support)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have rows."""
        return float(np.nanmean(self.recall))

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve. For more than two classes, the mean of each against the rest."""
        return self._overall([ranking.auc for ranking in self._rankings])

    @property
    def auc_lower(self) -> float | None:
        """The lower end of DeLong's 95% interval for the ``auc`` of two classes, from independent rows.

        Whole weights count as rows. Under others each class has Kish's effective number of rows.
        """
        return self._auc_interval[0]

    @property
    def auc_upper(self) -> float | None:
        """The upper end of the interval that ``auc_lower`` begins."""
        return self._auc_interval[1]

    @cached_property
    def _auc_interval(self) -> tuple[float | None, float | None]:
        is_binary = len(self._rankings) == 2
        return (is_binary and self._rankings[1].auc_interval(*self._sizes[::-1].tolist())) or (None, None)

    @property
    def gini(self) -> float | None:
        """Twice the ``auc``, less one."""
        return None if (auc := self.auc) is None else 2 * auc - 1

    @property
    def ks(self) -> float | None:
        """The widest gap between true and false positive rates. For many classes, the mean over them."""
        return self._overall([ranking.ks for ranking in self._rankings])

    @property
    def lift(self) -> list[dict[str, Any]] | None:
        """Each ``decile`` of the rows of two classes, from the likeliest to be positive down.

        It has its ``lowest`` probability or score, the ``rate`` of the positive class, that over the rate in
        all rows (``lift``), and with the deciles above it the share ``captured`` and the ``cumulative_lift``.
        """
        if len(self.classes) != 2 or self.ks is None:
            return None
        hits, scores = _ranking(self, None).equal_parts(_DECILES)
        shares, deciles = hits / hits.sum(), np.arange(1, _DECILES + 1)
        columns = {
            "decile": deciles,
            "lowest": _in_users_units(self, Curve(hits, hits, scores)).at,
            "rate": hits / (self._weight / _DECILES),
            "lift": shares * _DECILES,
            "captured": shares.cumsum(),
            "cumulative_lift": shares.cumsum() * _DECILES / deciles,
        }
        return [{name: values[at].item() for name, values in columns.items()} for at in range(_DECILES)]

    @property
    def average_precision(self) -> float | None:
        """That of the positive class of two, or else the mean over the classes that have rows."""
        return self._overall([ranking.average_precision for ranking in self._rankings])

    @property
    def log_loss(self) -> float | None:
        """The mean of minus the logarithm of the true class's probability, never clipped."""
        return None if self._sums is None else self._sums.log_loss / self._weight

    @property
    def brier(self) -> float | None:
        """The mean squared error of the probabilities, in scikit-learn's scaling."""
        return None if self._sums is None else self._sums.brier / self._weight

    @property
    def calibration_error(self) -> float | None:
        """The mean distance between probability and observed frequency, over ten bins of equal width."""
        if self._sums is None:
            return None
        return float(np.abs(self._sums.bins[1] - self._sums.bins[2]).sum()) / self._weight

    @property
    def expected_cost(self) -> float | None:
        """The mean cost of a row, if there are costs."""
        return None if self.costs is None else float((self.confusion * self.costs).sum()) / self._weight

    @property
    def baseline(self) -> Baseline:
        """The best that can be done on these rows without looking at X."""
        shares, labels = self._support / self._weight, self.classes.tolist()
        present = shares[shares > 0]
        costs = None if self.costs is None else shares @ self.costs
        return Baseline(
            labels[int(shares.argmax())],
            float(shares.max()),
            float(present @ -np.log(present)) + 0.0,
            float(shares @ (1 - shares)) / (2 if len(labels) == 2 else 1),
            None if costs is None else float(costs.min()),
            None if costs is None else labels[int(costs.argmin())],
        )

    @property
    def has_worse_probabilities(self) -> bool:
        """Whether the log loss is above that of the class shares alone, where more than one class occurs."""
        return (self.log_loss or 0.0) > self.baseline.log_loss * (1 + 1e-12) > 0

    @property
    def beats_baseline(self) -> bool:
        """Whether the model costs less than the baseline, or without costs, is more accurate.

        One whose probabilities are worse than the class shares alone does not, whatever it predicts.
        """
        if self.has_worse_probabilities:
            return False
        cost, least = self.expected_cost, self.baseline.expected_cost
        if cost is None or least is None:
            return self.accuracy > self.baseline.accuracy * (1 + 1e-12)
        return cost < least - 1e-12 * abs(least)

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values, with None for what is undefined or infinite."""
        names = [
            "accuracy",
            "balanced_accuracy",
            "auc",
            "auc_lower",
            "auc_upper",
            "gini",
            "ks",
            "average_precision",
            "log_loss",
            "brier",
            "calibration_error",
        ]
        labels = self.classes.tolist()
        return {
            "rows": self.rows,
            **{name: _finite(getattr(self, name)) for name in [*names, "expected_cost"]},
            "classes": labels,
            "positive": labels[self._positive] if len(labels) == 2 else None,
            "confusion": self.confusion.tolist(),
            "per_class": [self._of_class(k) for k in range(len(labels))],
            "lift": self.lift,
            "baseline": self.baseline._asdict(),
            "beats_baseline": self.beats_baseline,
            "has_worse_probabilities": self.has_worse_probabilities,
            "ranking_exact": all(ranking.exact for ranking in self._rankings),
        }

    def __repr__(self) -> str:
        return evaluation_text(self.to_dict())

    def _of_class(self, k: int) -> dict[str, Any]:
        ranking = self._rankings[k] if self._rankings else None
        return {
            "class": self.classes[k : k + 1].tolist()[0],
            "support": self.confusion[k].sum().item(),
            "share": float(self.confusion[k].sum()) / self._weight,
            "mean_probability": self._sums and float(self._sums.probabilities[k]) / self._weight,
            "precision": _finite(_ratio(self.confusion[k, k], self.confusion[:, k].sum())),
            "recall": _finite(_ratio(self.confusion[k, k], self.confusion[k].sum())),
            "auc": ranking and ranking.auc,
            "average_precision": ranking and ranking.average_precision,
        }

    def _overall(self, values: list[float | None]) -> float | None:
        if len(values) == 2:
            return values[self._positive]
        defined = [value for value in values if value is not None]
        return float(np.mean(defined)) if defined else None

    @property
    def _support(self) -> Floats:
        return np.asarray(self.confusion.sum(axis=1), np.float64)

    @property
    def _weight(self) -> float:
        return float(self.confusion.sum())


def _ratio(parts: Any, wholes: Any) -> Floats:
    return np.asarray(np.divide(parts, wholes, out=np.full(np.shape(parts), np.nan), where=wholes > 0))


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def roc_curve(evaluation: Evaluation, k: int | None = None) -> Curve:
    """True against false positive rate for class ``k``, by default the positive one."""
    return _in_users_units(evaluation, _ranking(evaluation, k).roc())


def precision_recall_curve(evaluation: Evaluation, k: int | None = None) -> Curve:
    """Precision against recall for class ``k``, by default the positive one."""
    return _in_users_units(evaluation, _ranking(evaluation, k).precision_recall())


def reliability_curve(evaluation: Evaluation) -> Curve | None:
    """Observed frequency against mean probability in each bin that has rows; None without probabilities."""
    if evaluation._sums is None:
        return None
    weights, claimed, hits = evaluation._sums.bins[:, evaluation._sums.bins[0] > 0]
    return Curve(claimed / weights, hits / weights, weights)


def cost_curve(evaluation: Evaluation) -> Curve | None:
    """Mean cost (without costs, error rate) against the positive class's threshold, for two classes."""
    if len(evaluation.classes) != 2:
        return None
    costs = 1 - np.eye(2) if evaluation.costs is None else evaluation.costs
    means = _ranking(evaluation, None).mean_costs(costs if evaluation._positive else costs[::-1, ::-1])
    thresholds = roc_curve(evaluation).at
    return Curve(thresholds, means, thresholds)


def _ranking(evaluation: Evaluation, k: int | None) -> Ranking:
    return evaluation._rankings[evaluation._positive if k is None else k]


def _in_users_units(evaluation: Evaluation, curve: Curve) -> Curve:
    """Probabilities are ranked as log-odds or logarithms, which keep their tails apart."""
    if evaluation._sums is None:
        return curve
    logs = -np.logaddexp(0, -curve.at) if len(evaluation.classes) == 2 else np.minimum(curve.at, 0)
    return curve._replace(at=np.exp(logs))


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
        self._sums: _ProbabilitySums | None = None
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
            sums = _ProbabilitySums.of(logs, truth, weights, self._positive)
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
        sizes = totals if self._are_counts else np.nan_to_num(totals * _ratio(totals, self._squares))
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
