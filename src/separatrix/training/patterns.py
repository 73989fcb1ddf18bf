"""Rows that agree in every column and in their class are one row with a count, to any likelihood.

A large table of levels has far fewer such patterns than rows, and encoding and fitting cost that much less.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from separatrix.blocks.readiness import if_ready
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.datasets import Response, Weighting
from separatrix.encoding.cells import Cells, Coded
from separatrix.training.problem import is_worth_compiling

FEWEST_ROWS = 10_000
_MOST_KEPT = 0.6  # of the rows; merging fewer does not repay the copy
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Patterns:
    """The ``first`` row of each pattern, in order, and the pattern ``of_row``.

    >>> patterns = Patterns.among([np.array([7, 3, 7, 7])])
    >>> patterns.first.tolist(), patterns.of_row.tolist()
    ([0, 1], [0, 1, 0, 0])
    """

    first: Ints
    of_row: Ints

    @classmethod
    def of(cls, response: Response, sources: Iterable[Cells]) -> "Patterns | None":
        """None if merging saves little. ``sources`` are the columns behind the terms."""
        if not FEWEST_ROWS <= len(response) < 1 << 30 or response.weighting is not Weighting.COUNTS:
            return None
        if response.weights is not None and (response.weights != np.rint(response.weights)).any():
            return None
        if response.trials is not None:
            return cls.among([*(word.repeat(2) for word in _words(sources)), response.labels])
        return cls.among(
            list(_words([Coded([*range(response.labels.max() + 1)], response.labels), *sources]))
        )

    @classmethod
    def among(cls, words: list[Array]) -> "Patterns | None":
        """Of rows of whole numbers, of which the last have 32 bits."""
        most, found = _MOST_KEPT * len(words[0]), None
        if is_worth_compiling(len(words[0]) * len(words), math.inf, 2):
            from separatrix.training.pattern_kernels import hashed_patterns

            found = if_ready(hashed_patterns, words, most)
        first, of_row = found or _sorted_patterns(words, most)
        return None if len(first) > most else cls(first, of_row)

    @cached_property
    def sizes(self) -> Floats:
        """How many rows each pattern has."""
        return np.bincount(self.of_row).astype(np.float64)

    def totals(self, values: Array) -> Floats:
        """Each pattern's sum of a value for each row."""
        return np.asarray(np.bincount(self.of_row, values), np.float64)

    def merged(self, response: Response) -> Response:
        """One row for each pattern, with the weight of all its rows."""
        given = response.weights
        weights, repeats = (self.sizes,) * 2 if given is None else map(self.totals, (given, given > 0))
        return replace(response.take(self.first), weights=weights, repeats=repeats, trials=None)


def mixed(first: Array, second: Array) -> Array:
    """One 64-bit key for each pair of keys."""
    keys: Array = first * _MIXER + second
    keys *= _MIXER
    keys ^= keys >> np.uint64(29)
    keys *= _MIXER
    return keys


def _sorted_patterns(words: list[Array], most: float) -> tuple[Ints, Ints]:
    """The twin of ``hashed_patterns``. A row's position ends its key, so that one plain sort groups them."""
    count, keys = len(words[0]), np.zeros(1, np.uint64)
    for word in words:
        keys = mixed(keys, word.astype(np.uint64))
    rows, ends = np.arange(count), np.uint64((1 << count.bit_length()) - 1)
    keys = np.sort(keys & ~ends | rows.view(np.uint64))
    starts = np.append(0, 1 + np.flatnonzero((keys[1:] ^ keys[:-1]) > ends))
    if len(starts) > most:
        return rows, rows
    order, leaders = (keys & ends).view(np.int64), np.empty(count, np.intp)
    leaders[order] = order[starts].repeat(np.diff(starts, append=count))
    for word in words:  # where two keys collided, the later rows stay apart
        np.copyto(leaders, rows, where=word.take(leaders) != word)
    is_first = leaders == rows
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1).take(leaders)


def _words(sources: Iterable[Cells]) -> Iterator[Array]:
    """Whole numbers that are all equal only where the cells are. Codes are digits of as few as hold them."""
    digits: Array | None = None
    span = 1
    for cells in sources:
        if not isinstance(cells, Coded):
            kind = np.float64 if cells.values.dtype.kind == "f" else np.int64
            yield np.asarray(cells.values, kind).view(np.int64)
        elif digits is not None and (span := span * (len(cells.values) + 1)) < 1 << 31:
            digits *= len(cells.values) + 1  # a gap is the digit -1
            digits += cells.codes
        else:
            yield from () if digits is None else [digits]
            digits, span = cells.codes.astype(np.int32), len(cells.values) + 1
    yield from () if digits is None else [digits]
