"""What a model remembers of its training rows, so that later rows can be compared with them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.later import Later
from separatrix.encoding import Column, Encoding


def levels_of(column: Column) -> tuple[str, ...] | None:
    """None unless the column is categorical."""
    return getattr(column, "levels", ()) if column.holds == "categorical" else None


@dataclass(frozen=True, eq=False)
class Histogram:
    """The ``shares`` (groups, bins) of the column, or the score, at ``position``.

    Numbers have a bin on each side of every one of the ``edges``. A categorical column has one for each of
    the ``levels``, which are positions in its own, then one for its other common levels and one for rare
    and new ones. The last bin is for missing cells. ``effect`` is the column's mean part of each score.
    """

    position: int
    edges: Floats
    levels: Ints
    shares: Floats
    effect: Floats

    def __post_init__(self) -> None:
        is_flat = self.edges.ndim == self.levels.ndim == self.effect.ndim == 1 and self.shares.ndim == 2
        if not (
            is_flat and (np.diff(self.edges) > 0).all() and ((self.shares >= 0) & (self.shares <= 1)).all()
        ):
            raise ValueError("a histogram has bad edges or shares")

    def fits(self, column: Column | None) -> bool:
        """Whether this can belong to that column, or with None to a score."""
        if column is None or (levels := levels_of(column)) is None:
            return bool(self.shares.shape[1] == len(self.edges) + 2)
        are_known = ((self.levels >= 0) & (self.levels < len(levels))).all()
        return bool(are_known and self.shares.shape[1] == len(self.levels) + 3)


@dataclass(frozen=True, eq=False)
class TrainingProfile:
    """Histograms within ``groups`` of classes. Each class is one, unless it has too few rows to hide one.

    ``weights`` is each group's share of the rows, and ``sizes`` how many rows its histograms rest on.
    Scores are measured from that of the average row, while the largest coefficient was ``unit``, so that
    they outlast a change of prior and a calibration. ``spreads`` are some ``terms``' standard deviations.
    """

    groups: Ints
    weights: Floats
    sizes: Floats
    unit: float
    columns: tuple[Histogram, ...]
    scores: tuple[Histogram, ...]
    terms: Ints
    spreads: Floats

    def __post_init__(self) -> None:
        count = len(self.weights)
        if not (
            set(self.groups.tolist()) == set(range(count))
            and self.weights.shape == self.sizes.shape
            and (self.sizes > 0).all()
            and self.terms.shape == self.spreads.shape
            and all(len(each.shares) == count for each in self.columns + self.scores)
        ):
            raise ValueError("the parts of the profile do not match")

    def fits(self, encoding: Encoding, classes: int) -> bool:
        """Whether this can belong to such a model."""
        if len(self.groups) != classes or not ((self.terms >= 0) & (self.terms < encoding.width)).all():
            return False
        return all(0 <= each.position < classes and each.fits(None) for each in self.scores) and all(
            0 <= each.position < encoding.n_columns and each.fits(encoding.term_map[each.position].column)
            for each in self.columns
        )


class PendingProfile(Later[TrainingProfile | None]):
    """Most fits are never saved or watched. It is None if the rows could not give one.

    The ``sample`` that a further call to ``partial_fit`` adds to is never pickled or saved.
    """

    def __init__(
        self, make: "Callable[[], TrainingProfile | None] | TrainingProfile | None", sample: Any = None
    ) -> None:
        super().__init__(make)
        self.sample = sample
