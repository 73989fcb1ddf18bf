"""The figures and curves that say how well a model did."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.evaluation.ranking import Curve, Ranking
from separatrix.evaluation.text import evaluation_text

RELIABILITY_BINS = 10
_DECILES = 10


@dataclass(frozen=True, eq=False)
class ProbabilitySums:
    """Weighted sums that judge probabilities. ``bins`` has rows of weight, probability claimed, and hits."""

    log_loss: float
    brier: float
    probabilities: Floats
    bins: Floats

    @classmethod
    def of(cls, logs: Floats, truth: Ints, weights: Floats, positive: int) -> "ProbabilitySums":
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

    def __add__(self, other: "ProbabilitySums") -> "ProbabilitySums":
        return ProbabilitySums(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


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
    _sums: ProbabilitySums | None
    _rankings: tuple[Ranking, ...]
    _sizes: Floats

    @property
    def accuracy(self) -> float:
        """The share of rows predicted rightly."""
        return float(np.trace(self.confusion)) / self._weight

    @property
    def precision(self) -> Floats:
        """For each class, the share of its predictions that were right; NaN if it was never predicted."""
        return ratio(np.diag(self.confusion), self.confusion.sum(axis=0))

    @property
    def recall(self) -> Floats:
        """For each class, the share of its rows that were found; NaN if it has none."""
        return ratio(np.diag(self.confusion), self._support)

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
            "precision": _finite(ratio(self.confusion[k, k], self.confusion[:, k].sum())),
            "recall": _finite(ratio(self.confusion[k, k], self.confusion[k].sum())),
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


def ratio(parts: Any, wholes: Any) -> Floats:
    """NaN where the whole is nothing."""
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
