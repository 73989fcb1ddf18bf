"""How far the shares in a histogram's bins have moved, and whether chance could have moved them so far."""

import datetime as dt
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.encoding import Column
from separatrix.evaluation.binning import column_of
from separatrix.evaluation.tally import Tally
from separatrix.model.model import Model
from separatrix.model.profile import Histogram, TrainingProfile, levels_of

MOVED, GROSS = 0.1, 0.25
"""The customary bounds on the population stability index."""
FALSE_ALARMS = 0.005
"""The chance, at most, that any histogram of rows from the training population is found to have moved."""


@dataclass(frozen=True, eq=False)
class Shift:
    """The shares ``expected`` from ``then`` training rows, and those ``found`` in ``now`` later rows.

    A score has no ``column``. ``rivals`` is the number of histograms that are judged together.
    """

    histogram: Histogram
    column: Column | None
    expected: Floats
    found: Floats
    then: float
    now: float
    rivals: int

    @cached_property
    def psi(self) -> float:
        """The population stability index. A bin that only one side fills gets half a row on the other."""
        used = (self.expected > 0) | (self.found > 0)
        expected, found = self.expected[used], self.found[used]
        # Where half a row is more than the other side has, an empty bin says nothing.
        expected = np.where(expected > 0, expected, np.minimum(0.5 / self.then, found))
        found = np.where(found > 0, found, np.minimum(0.5 / self.now, expected))
        return float((found - expected) @ np.log(found / expected))

    def exceeds(self, psi: float) -> bool:
        """Whether the index is above this, beyond the training sample's own noise, and not by chance.

        Each event's two shares are compared by Chernoff's bound, which needs no bin to be full, and so holds
        for one row as for millions. Bonferroni's inequality then covers all events and histograms.
        """
        noise = (np.count_nonzero(self.expected) - 1) / self.then
        bound = math.log(2 * len(self._surprises) * self.rivals / FALSE_ALARMS)
        return bool(self.psi - noise >= psi and self._surprises.max() > bound)

    @property
    def is_numeric(self) -> bool:
        """Whether the bins are ranges."""
        return self.column is None or levels_of(self.column) is None

    def change(self) -> str:
        """The difference that is hardest to put down to chance, such as "90% from 500 up, was 10%"."""
        event = int(self._surprises.argmax())
        expected, found = (self._events(shares)[event] for shares in (self.expected, self.found))
        return f"{_percent(found)} {self._event_name(event)}, was {_percent(expected)}"

    def _events(self, shares: Floats) -> Floats:
        """Each bin's share; for ranges, first the shares from each edge up and those below each edge."""
        if not self.is_numeric:
            return shares
        below = np.cumsum(shares[:-2])
        return np.concatenate([shares[:-1].sum() - below, below, shares]).clip(0, 1)

    @cached_property
    def _surprises(self) -> Floats:
        expected, found = self._events(self.expected), self._events(self.found)
        pooled = (self.then * expected + self.now * found) / (self.then + self.now)
        surprises = self.then * _divergence(expected, pooled) + self.now * _divergence(found, pooled)
        return np.asarray(surprises * (1 + 1e-6 * (found > expected)))  # of two ways to say it, what grew

    def _event_name(self, event: int) -> str:
        if self.column is not None and (levels := levels_of(self.column)) is not None:
            own = [repr(levels[level]) for level in self.histogram.levels.tolist()]
            return [*own, "of other levels", "of rare or new levels", "missing"][event]
        edges = [_edge_name(edge, self.column) for edge in self.histogram.edges.tolist()]
        above, below = [f"from {edge} up" for edge in edges], [f"below {edge}" for edge in edges]
        between = [f"from {low} to below {high}" for low, high in pairwise(edges)]
        bins = [below[0], *between, above[-1]] if edges else ["present"]
        return [*above, *below, *bins, "missing"][event]


def column_shifts(model: Model, profile: TrainingProfile, tally: Tally, mix: Floats) -> list[Shift]:
    """Each profiled column, against a population in which the profile's groups have the shares ``mix``."""
    columns = [column_of(model, histogram.position) for histogram in profile.columns]
    return _shifts(profile, profile.columns, columns, tally.columns, tally, mix)


def score_shifts(profile: TrainingProfile, tally: Tally, mix: Floats) -> list[Shift]:
    """The same for each profiled score."""
    return _shifts(profile, profile.scores, [None] * len(profile.scores), tally.scores, tally, mix)


def _shifts(
    profile: TrainingProfile,
    histograms: Sequence[Histogram],
    columns: Sequence[Column | None],
    counts: Sequence[Floats],
    tally: Tally,
    mix: Floats,
) -> list[Shift]:
    mix = mix / mix.sum()
    sizes = 1 / float(np.square(mix) @ (1 / profile.sizes)), tally.size
    rivals = len(profile.columns) + len(profile.scores)
    return [
        Shift(histogram, column, _as_shares(mix @ histogram.shares), _as_shares(found), *sizes, rivals)
        for histogram, column, found in zip(histograms, columns, counts, strict=True)
    ]


def nearest_mix(model: Model, profile: TrainingProfile, tally: Tally) -> Floats:
    """The groups' shares in training, or under a corrected prior if the rows are more like that."""
    if model.prior is None:
        return profile.weights
    mixes = profile.weights, np.bincount(profile.groups, model.prior).astype(float)
    return min(mixes, key=lambda mix: sum(shift.psi for shift in column_shifts(model, profile, tally, mix)))


def described(shifts: Sequence[Shift], most: int = 3) -> str:
    """The columns that moved furthest, each with its change."""
    ranked = sorted(shifts, key=lambda shift: -shift.psi)
    named = [f"{shift.column.name!r} ({shift.change()})" for shift in ranked[:most] if shift.column]
    return ", ".join(named) + (f" and {len(ranked) - most:,} more" if len(ranked) > most else "")


def _as_shares(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum())


def _divergence(share: Floats, other: Floats) -> Floats:
    """Kullback and Leibler's, between two coins."""
    share, other = (np.clip(each, 1e-15, 1 - 1e-15) for each in (share, other))
    return np.asarray(share * np.log(share / other) + (1 - share) * np.log((1 - share) / (1 - other)))


def _percent(share: float) -> str:
    return f"{share:.1%}" if 1e-9 < min(share, 1 - share) < 0.02 else f"{share:.0%}"


def _edge_name(edge: float, column: Column | None) -> str:
    holds = "number" if column is None else column.holds
    if holds == "date":
        with suppress(OverflowError):
            moment = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=round(edge * 86400))
            return moment.isoformat(" ").removesuffix(" 00:00:00")
    return f"{edge:,.15g}" + {"duration": " days", "text": " common words"}.get(holds, "")
