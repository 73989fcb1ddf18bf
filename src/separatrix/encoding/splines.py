"""Cubic B-splines of each numeric column, continued as straight lines beyond the training range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.encoding.record import Record, Term, require


@dataclass(frozen=True, eq=False)
class Splines(Record):
    """For each numeric column, its knots, ends included; none for a column with too few values.

    k knots carry k + 2 cubic B-splines. The first and last are left out, because the intercept and the
    column's own term take their place: the curves within reach are the same, and no term is redundant.
    """

    kind: ClassVar[str] = "splines"
    knots: tuple[Floats, ...]

    def __post_init__(self) -> None:
        for knots in self.knots:
            require(knots.ndim == 1 and len(knots) != 1 and np.isfinite(knots).all(), "a spline lacks knots")
            require((np.diff(knots) > 0).all(), "a spline's knots do not increase")

    @staticmethod
    def learn(values: Floats, weights: Floats, count: int) -> "Splines":
        """Place knots at weighted quantiles."""
        return Splines(tuple(_knots(column, weights, count) for column in values.T))

    @property
    def inputs(self) -> int:
        """The number of numeric columns."""
        return len(self.knots)

    @property
    def width(self) -> int:
        """The number of terms added."""
        return sum(map(len, self.knots))

    def owners(self) -> Ints:
        """For each term, the numeric column that it is made from."""
        return np.repeat(np.arange(self.inputs), [len(knots) for knots in self.knots])

    def terms(self, names: Sequence[str]) -> list[Term]:
        """Terms named like ``spline(age)[2]``."""
        return [
            Term(f"spline({name})[{number}]", (name,), "basis")
            for name, knots in zip(names, self.knots, strict=True)
            for number in range(1, len(knots) + 1)
        ]

    def expand(self, values: Floats, out: Floats) -> None:
        """Write the terms of dense rows into ``out``."""
        from scipy.interpolate import BSpline

        end = 0
        for column, knots in zip(values.T, self.knots, strict=True):
            if count := len(knots):
                terms = out[:, end : end + count]
                inside = np.clip(column, knots[0], knots[-1])
                terms[:] = BSpline(np.pad(knots, 3, "edge"), np.eye(count + 2)[:, 1:-1], 3)(inside)
                # At each end only the nearest of these splines has a slope.
                terms[:, 0] += np.minimum(column - inside, 0) * (3 / (knots[1] - knots[0]))
                terms[:, -1] -= np.maximum(column - inside, 0) * (3 / (knots[-1] - knots[-2]))
                end += count


def _knots(column: Floats, weights: Floats, count: int) -> Floats:
    values, positions = np.unique(column, return_inverse=True)
    # More splines than distinct values could not be told apart.
    count = min(count, len(values) - 2)
    if count < 2:
        return np.empty(0)
    # Quantiles of the inner values, so that a heap at one end, such as many zeros, does not swallow knots.
    below = np.cumsum(np.bincount(positions, weights)[1:-1])
    inner = np.searchsorted(below, below[-1] * (np.arange(1, count - 1) / (count - 1) - 1e-12))
    return np.unique(np.concatenate([values[[0, -1]], values[1 + inner]]))
