"""Columns as the search sees them: a few hundred cells each, and every row's cell."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.encoding import CategoricalColumn, Column, Encoding
from separatrix.encoding.additive import Bins, LevelBins, NumberBins

_KNOTS, _KNOTS_OF_MANY_ROWS, _MANY_ROWS = 128, 255, 10_000


def column_cells(X: Block, encoding: Encoding, position: int) -> Array:
    """A column of plainly encoded rows: numbers with NaN in their gaps, or the positions of levels."""
    term_map = encoding.term_map
    entry = term_map[position]
    if isinstance(entry.column, CategoricalColumn):
        if not len(entry.terms):  # an identifier, which was left out
            return np.zeros(X.shape[0], np.intp)
        levels: Any = X.spans[-1][0]
        coded = [column for column, _ in term_map.levels()]
        before = [column.width for column in takewhile(lambda column: column is not entry.column, coded)]
        # Only a row of no weight can have a level that is not known.
        return np.asarray(levels.codes[:, len(before)] - sum(before)).clip(0, len(entry.terms) - 1)
    numbers, own = X.spans[0][0].stored(), term_map.dense.searchsorted(entry.terms)
    values = numbers[:, own[0]].astype(np.float64)
    if len(own) > 1:
        values[numbers[:, own[1]] != 0] = np.nan
    return values


def positions_in(levels: tuple[str, ...], column: CategoricalColumn) -> Ints:
    """Where each of a column's levels is among these, and then the position after them, for a gap."""
    positions = {level: at for at, level in enumerate(levels)}
    return np.array([*map(positions.__getitem__, column.levels), len(levels)])


@dataclass(frozen=True, eq=False)
class Feature:
    """A column's cells: its levels, or its ``knots`` and then a gap. A number goes to a knot beside it.

    ``shares`` is each cell's part of the weight. ``direction`` is 1 or -1 if the effect is monotone.
    With ``is_exact`` every distinct number is a knot. Levels that have a direction are numbered in order.
    """

    column: Column
    codes: Ints
    shares: Floats
    direction: int
    knots: Floats | None = None
    is_exact: bool = False

    @classmethod
    def of(cls, column: Column, cells: Array, weights: Floats, direction: int) -> "Feature":
        """The feature of ``column_cells`` whose rows all have weight."""
        knots, is_exact, size = None, False, max(column.width, 1)
        if isinstance(column, CategoricalColumn) and direction:
            column, cells = _numbered(column, cells)
        if direction or not isinstance(column, CategoricalColumn):
            gaps = np.isnan(cells)
            values, positions = np.unique(cells[~gaps], return_inverse=True)
            most = _KNOTS if weights.sum() < _MANY_ROWS else _KNOTS_OF_MANY_ROWS
            is_exact = len(values) <= most
            knots = values if is_exact else values[spread(np.bincount(positions, weights[~gaps]), most)]
            knots = knots if len(knots) else np.zeros(1)
            cells, size = np.full(len(cells), len(knots)), len(knots) + 1
            cells[~gaps] = cuts_between(knots).searchsorted(values, "right")[positions]
        shares = np.bincount(cells, weights, size) / weights.sum()
        return cls(column, cells.astype(np.min_scalar_type(size)), shares, direction, knots, is_exact)

    @property
    def size(self) -> int:
        """The number of cells."""
        return len(self.shares)

    @cached_property
    def cuts(self) -> Floats:
        """Where each knot's cell ends."""
        assert self.knots is not None
        return cuts_between(self.knots)

    @property
    def level_cells(self) -> Ints:
        """The cell of each level, where they are numbered."""
        assert isinstance(self.column, CategoricalColumn)
        return self.cuts.searchsorted(np.arange(len(self.column.levels)), "right")

    def bins(self, starts: Ints, gap: int) -> Bins:
        """The column cut before each of these knots, with missing cells in the bin ``gap``."""
        column = self.column
        if isinstance(column, CategoricalColumn):
            bins = np.r_[starts.searchsorted(self.level_cells, "right"), gap, gap]
            return LevelBins(column.name, column.levels, bins)
        return NumberBins(column.name, column.holds, self.cuts[starts - 1], gap)


def _numbered(column: CategoricalColumn, cells: Ints) -> tuple[CategoricalColumn, Floats]:
    """Levels as their places in the declared order. One that training lacks must keep its place too."""
    positions, count = positions_in(column.order, column), len(column.order)
    shares = np.bincount(positions[: len(column.shares)], column.shares, count).astype(np.float64)
    return replace(column, levels=column.order, shares=shares), np.r_[positions[:-1], np.nan][cells]


def spread(masses: Array, count: int) -> Ints:
    """At most ``count`` positions at even steps of mass, with both ends. A heap takes only one step."""
    if len(masses) <= count:
        return np.arange(len(masses))
    capped = masses
    for _ in range(8):
        capped = np.minimum(masses, capped.sum() / count)
    below = np.cumsum(capped)
    inner = below.searchsorted(below[-1] * (np.arange(1, count - 1) / (count - 1) - 1e-10))
    return np.unique(np.r_[0, inner, len(masses) - 1])


def cuts_between(knots: Floats) -> Floats:
    """A round number above each knot and no higher than the next.

    >>> cuts_between(np.array([3, 4, 4.37, 118.2])).tolist()
    [4.0, 4.2, 60.0]
    """
    low, high = knots[:-1], knots[1:]
    unit = 10 ** np.floor(np.log10(np.maximum((high - low) / 2, 1e-300)))
    cuts = np.array([float(f"{cut:.15g}") for cut in np.rint((low + high) / 2 / unit) * unit])
    is_next_integer = (high - low == 1) & (high == np.rint(high))
    return np.where((low < cuts) & (cuts <= high) & ~is_next_integer, cuts, high)
