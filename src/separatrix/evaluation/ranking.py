"""How well a score ranks one class above the rest, tallied in bounded memory."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from separatrix.core.arrays import Floats, Ints

_MAGNITUDE = np.int64(2**63 - 1)
_NORMAL_975 = 1.959963984540054


class Curve(NamedTuple):
    """Points to draw. ``at`` holds each point's threshold, or for a reliability curve its weight."""

    x: Floats
    y: Floats
    at: Floats


@dataclass(frozen=True, eq=False)
class Ranking:
    """The weight of the class (``hits``) and of the rest (``others``) at each distinct score, best first."""

    scores: Floats
    hits: Floats
    others: Floats
    exact: bool = True

    @classmethod
    def of(cls, scores: Floats, is_hit: Floats, weights: Floats) -> "Ranking":
        """The exact ranking of rows in memory."""
        tally = RankingTally(len(scores) + 1)
        tally.add(scores, is_hit * weights, (1 - is_hit) * weights)
        return tally.result()

    def mirrored(self) -> "Ranking":
        """The same ranking as the other class sees it."""
        return Ranking(-self.scores[::-1], self.others[::-1], self.hits[::-1], self.exact)

    @property
    def auc(self) -> float | None:
        """The chance that a row of the class outranks another row, a tie counting half."""
        if not (self.hits.any() and self.others.any()):
            return None
        hits = self.hits / self.hits.sum()
        return min(float((np.cumsum(hits) - hits / 2) @ (self.others / self.others.sum())), 1.0)

    def auc_interval(self, hits: float, others: float) -> tuple[float, float] | None:
        """DeLong's 95% interval, given how many observations each side has. It needs two of each."""
        if (auc := self.auc) is None or min(hits, others) < 2:
            return None
        ours, theirs = self.hits / self.hits.sum(), self.others / self.others.sum()
        outranked, outranking = 1 - np.cumsum(theirs) + theirs / 2, np.cumsum(ours) - ours / 2
        variance = ours @ (outranked - auc) ** 2 / (hits - 1) + theirs @ (outranking - auc) ** 2 / (
            others - 1
        )
        margin = _NORMAL_975 * math.sqrt(variance)
        return max(auc - margin, 0.0), min(auc + margin, 1.0)

    @property
    def ks(self) -> float | None:
        """Kolmogorov and Smirnov's statistic: the widest gap between the two sides' distributions."""
        if not (self.hits.any() and self.others.any()):
            return None
        return float(np.abs(self.recalls - _running_share(self.others)).max())

    def equal_parts(self, count: int) -> tuple[Floats, Floats]:
        """For each of so many equally heavy parts, best first, the weight of its hits and its lowest score.

        Rows that tie across a border are shared out in proportion, since no threshold can part them.
        """
        running = np.cumsum(self.hits + self.others)
        borders = running[-1] * np.arange(1, count + 1) / count
        found = np.interp(borders, np.r_[0.0, running], np.r_[0.0, np.cumsum(self.hits)])
        return np.diff(found, prepend=0.0), self.scores[np.searchsorted(running, borders * (1 - 1e-12))]

    @property
    def average_precision(self) -> float | None:
        """Precision, averaged over the rows of the class."""
        return min(float(self.precisions @ self.hits / self.hits.sum()), 1.0) if self.hits.any() else None

    @property
    def precisions(self) -> Floats:
        """The precision of flagging each score and all above it."""
        return np.asarray(np.cumsum(self.hits) / np.cumsum(self.hits + self.others))

    @property
    def recalls(self) -> Floats:
        """The recall of flagging each score and all above it."""
        return _running_share(self.hits)

    def roc(self) -> Curve:
        """True against false positive rate, from flagging nothing to flagging everything."""
        return Curve(
            np.r_[0.0, _running_share(self.others)], np.r_[0.0, self.recalls], np.r_[np.inf, self.scores]
        )

    def precision_recall(self) -> Curve:
        """Precision against recall."""
        return Curve(self.recalls, self.precisions, self.scores)

    def mean_costs(self, costs: Floats) -> Floats:
        """The cost of a row at each of ``roc``'s thresholds. ``costs[1]`` is for the class's own rows."""
        flagged = np.vstack([[0.0, 0.0], np.cumsum(np.c_[self.others, self.hits], axis=0)])
        totals = flagged[-1]
        return np.asarray((flagged @ costs[:, 1] + (totals - flagged) @ costs[:, 0]) / totals.sum())


def _running_share(weights: Floats) -> Floats:
    running = np.cumsum(weights)
    return running / running[-1] if running[-1] else np.full(len(running), np.nan)


class RankingTally:
    """Exact up to ``limit`` distinct scores. Beyond that, scores lose low bits until they fit again.

    Bins made so do not depend on the scores' scale, nor on the order of the rows.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._dropped_bits, self._waiting = limit, 0, 0
        self._parts: list[tuple[Ints, Floats, Floats]] = []

    def add(self, scores: Floats, hits: Floats, others: Floats) -> None:
        """Count rows, each with a positive weight in ``hits`` or in ``others``."""
        keys = _flip_negatives((scores + 0.0).view(np.int64))  # adding zero turns -0.0 into 0.0
        self._parts.append((keys >> self._dropped_bits, hits, others))
        self._waiting += len(keys)
        if self._waiting > self._limit:
            self._compact()

    def result(self) -> Ranking:
        """The ranking so far. A bin stands at its lowest score."""
        self._compact()
        keys, hits, others = self._parts[0]
        scores = _flip_negatives(keys << self._dropped_bits).view(np.float64)
        scores = np.where(np.isnan(scores), -np.inf, scores)  # the bin of -inf starts among the NaNs
        return Ranking(scores[::-1], hits[::-1], others[::-1], not self._dropped_bits)

    def _compact(self) -> None:
        keys, hits, others = (np.concatenate(column) for column in zip(*self._parts, strict=True))
        order = np.argsort(keys)
        keys = keys[order]
        starts = _run_starts(keys)
        while len(starts) > self._limit:
            keys >>= 2
            self._dropped_bits += 2
            starts = _run_starts(keys)
        hits, others = np.add.reduceat(hits[order], starts), np.add.reduceat(others[order], starts)
        self._parts, self._waiting = [(keys[starts], hits, others)], 0


def _flip_negatives(bits: Ints) -> Ints:
    """Between a float's bits and an integer that sorts as the float does. It is its own inverse."""
    return np.asarray(bits ^ ((bits >> 63) & _MAGNITUDE))


def _run_starts(keys: Ints) -> Ints:
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
