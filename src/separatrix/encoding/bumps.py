"""Gaussian bumps (radial basis functions) at centres chosen without randomness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from separatrix.blocks import DenseBlock
from separatrix.blocks.moments import Moments
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.encoding.record import Record, Term, require

# Differences smaller than this are ties, settled by position, so that rounding error decides nothing.
_TIE = 1e-7
_LEAST_ROWS = 5  # behind a centre, so that a model file shows no one's row


@dataclass(frozen=True, eq=False)
class Bumps(Record):
    """One term ``exp(-½ Σⱼ ((xⱼ - centreⱼ) / widthⱼ)²)`` for each row of ``centres``, in the user's units."""

    kind: ClassVar[str] = "bumps"
    centres: Floats
    widths: Floats

    def __post_init__(self) -> None:
        require(self.centres.ndim == 2 and self.centres.shape[1:] == self.widths.shape, "bumps lack widths")
        require(len(self.centres) and np.isfinite(self.centres).all(), "the bumps lack finite centres")
        require((np.isfinite(self.widths) & (self.widths > 0)).all(), "a bump's width is not positive")

    @staticmethod
    def learn(values: Floats, weights: Floats, count: int) -> "Bumps":
        """Centre the bumps on groups of standardised rows, wide enough to overlap their neighbours."""
        from scipy.spatial import KDTree

        moments = Moments.of(DenseBlock(values), weights)
        scales = np.where(
            np.ptp(values, axis=0) > 0, moments.deviations, np.maximum(np.abs(moments.means), 1)
        )
        least = _LEAST_ROWS if len(values) >= 8 * _LEAST_ROWS else 1
        groups = _split((values - moments.means) / scales, weights, count, least)
        centres = np.array([group.centre for group in groups])
        radius = np.sqrt(sum(group.scatter.sum() for group in groups) / weights.sum())
        gap = np.median(KDTree(centres).query(centres, 2)[0][:, 1]) if len(centres) > 1 else 1.0
        if least == 1:  # too few rows to hide among, so the centres are rounded instead
            step = max(gap, radius) / (4 * np.sqrt(values.shape[1]))
            centres = (np.floor(centres / step + _TIE) + 0.5) * step
        return Bumps(moments.means + centres * scales, scales * max(gap, radius))

    @property
    def inputs(self) -> int:
        """The number of numeric columns."""
        return len(self.widths)

    @property
    def width(self) -> int:
        """The number of terms added."""
        return len(self.centres)

    def owners(self) -> Ints:
        """For each term, the one numeric column that it is made from, or -1."""
        return np.full(self.width, 0 if self.inputs == 1 else -1)

    def terms(self, names: Sequence[str]) -> list[Term]:
        """Terms named like ``rbf[3]``."""
        columns = tuple(names)
        return [Term(f"rbf[{number}]", columns, "basis") for number in range(1, self.width + 1)]

    def expand(self, values: Floats, out: Floats) -> None:
        """Write the terms of dense rows into ``out``."""
        from scipy.spatial.distance import cdist

        origin = self.centres[0]
        squares = cdist((values - origin) / self.widths, (self.centres - origin) / self.widths, "sqeuclidean")
        np.exp(-0.5 * squares, out=out)


class _Group:
    def __init__(self, points: Floats, weights: Floats, rows: Ints) -> None:
        moments = Moments.of(DenseBlock(points[rows]), weights[rows])
        self.rows, self.centre, self.scatter = rows, moments.means, moments.squares


def _split(points: Floats, weights: Floats, count: int, least: int) -> list[_Group]:
    """Cut the most scattered group at its mean, along its most scattered column, until there are enough."""
    groups = [_Group(points, weights, np.arange(len(points)))]
    scatters = np.zeros(count)
    scatters[0] = groups[0].scatter.sum()
    while len(groups) < count and scatters.max() > 0:
        chosen = _first_largest(scatters)
        group = groups[chosen]
        column = _first_largest(group.scatter)
        above = _upper_side(points[group.rows, column] - group.centre[column], least)
        if not least <= above.sum() <= len(above) - least:
            scatters[chosen] = 0
            continue
        groups[chosen] = _Group(points, weights, group.rows[~above])
        groups.append(_Group(points, weights, group.rows[above]))
        scatters[[chosen, len(groups) - 1]] = groups[chosen].scatter.sum(), groups[-1].scatter.sum()
    return groups


def _upper_side(offsets: Floats, least: int) -> Bools:
    """The rows above the mean, or above the nearest cut that leaves ``least`` on each side."""
    above = offsets > _TIE * offsets.max()
    if len(offsets) < 2 * least or least <= above.sum() <= len(above) - least:
        return np.asarray(above)
    ranked = np.sort(offsets)
    return np.asarray(offsets >= ranked[-least] if above.sum() < least else offsets > ranked[least - 1])


def _first_largest(values: Floats) -> int:
    return int(np.argmax(values >= values.max() * (1 - _TIE)))
