"""Categorical columns: counting levels, and turning cells into the codes of a categorical block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import CategoricalBlock
from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.core.threads import share_rows
from separatrix.encoding.cells import Coded, add_totals, one_of_each_type, spell, unit_of
from separatrix.encoding.limits import MAX_LEVELS
from separatrix.encoding.matching import Spellings, warn_respelled
from separatrix.encoding.numeric import missing_error
from separatrix.encoding.record import MISSING, Record, Term, require

_UNSEEN = -1
_ROWS_IN_CACHE = 1 << 14


@dataclass(frozen=True, eq=False)
class CategoricalColumn(Record):
    """A column with one term for each level, except the first when ``has_reference``.

    With ``has_missing_level``, missing cells are one more level, after the others. ``shares`` holds each
    level's part of the training weight, that one included.
    """

    kind: ClassVar[str] = "categorical"
    name: str
    levels: tuple[str, ...]
    shares: Floats
    has_missing_level: bool
    has_reference: bool

    def __post_init__(self) -> None:
        about = f"column {self.name!r}"
        require(len(set(self.levels)) == len(self.levels), f"{about} repeats a level")
        require(self.shares.shape == (len(self.levels) + self.has_missing_level,), f"{about} lacks shares")
        require((self.shares >= 0).all() and abs(self.shares.sum() - 1) < 1e-6, f"{about} has bad shares")

    @property
    def width(self) -> int:
        """The number of terms."""
        return len(self.shares) - self.has_reference

    def terms(self) -> list[Term]:
        """One term for each level but the reference. That of the missing cells has no ``value``."""
        terms = [Term(f"{self.name}={level}", (self.name,), "level", level) for level in self.levels]
        if self.has_missing_level:
            terms.append(Term(f"{self.name}={MISSING}", (self.name,), "level"))
        return terms[self.has_reference :]

    def describe(self) -> str:
        """How the column is read."""
        phrase = f"{len(self.levels):,} level{'s' * (len(self.levels) != 1)}"
        if self.has_missing_level:
            phrase += ", and one for missing"
        return phrase + (f"; reference {self.levels[0]!r}" if self.has_reference and self.levels else "")

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.levels)

    def match(self, cells: Coded, *, strict: bool, first_row: int, training: bool) -> Ints:
        """The level of each distinct value and, last, of a missing cell; -1 where training had none."""
        found = [self._spellings.find(value) for value in cells.values]
        matched = [_UNSEEN if level is None else level for level, _ in found]
        matched.append(len(self.levels) if self.has_missing_level else _UNSEEN)
        gaps = (
            0 if self.has_missing_level or cells.codes.min(initial=0) >= 0 else int((cells.codes < 0).sum())
        )
        if gaps and strict:
            raise missing_error(self.name, first_row + cells.first_row(-1), gaps)
        if not training and (gaps or not all(same for _, same in found)):
            self._report(cells, found)
        return np.array(matched, np.int32)

    def _report(self, cells: Coded, found: list[tuple[int | None, bool]]) -> None:
        counts = cells.totals()
        respelled, unseen = [], []
        for value, count, (level, same) in zip(cells.values, counts, found, strict=False):
            if count and level is None:
                unseen.append((int(count), repr(spell(value))))
            elif count and level is not None and not same:
                respelled.append((value, self.levels[level]))
        if counts[-1] and not self.has_missing_level:
            unseen.append((int(counts[-1]), "a missing value"))
        warn_respelled(f"Levels of column {self.name!r}", respelled)
        if unseen:
            unseen.sort(key=lambda pair: (-pair[0], pair[1]))
            shown = ", ".join(f"{text} ({count:,} row{'s' * (count != 1)})" for count, text in unseen[:8])
            rest = f" and {len(unseen) - 8:,} more ({sum(count for count, _ in unseen[8:]):,} rows)"
            warn(
                f"Column {self.name!r} has levels not seen in training: {shown}{rest * (len(unseen) > 8)}. "
                "They were scored as the training-weighted average of the column's levels."
            )


def level_block(
    columns: Sequence[CategoricalColumn],
    cells: Sequence[Coded],
    *,
    strict: bool,
    first_row: int,
    training: bool,
) -> CategoricalBlock:
    """All categorical columns as one block."""
    starts = [0, *accumulate(column.width for column in columns)]
    width = starts[-1]
    lookups = []
    for j, (column, coded) in enumerate(zip(columns, cells, strict=True)):
        levels = column.match(coded, strict=strict, first_row=first_row, training=training)
        lookup = levels + np.int32(starts[j] - column.has_reference)
        lookup[levels < column.has_reference] = width
        # In training only rows of no weight can have an unknown level, and they need no blend.
        lookup[levels == _UNSEEN] = width if training else width + 1 + j
        lookups.append(lookup)
    codes = np.empty((len(cells[0].codes), len(columns)), np.int32)

    def fill(run: slice) -> None:
        for start in range(run.start, run.stop, _ROWS_IN_CACHE):
            rows = slice(start, min(start + _ROWS_IN_CACHE, run.stop))
            for j, lookup in enumerate(lookups):
                codes[rows, j] = lookup.take(cells[j].codes[rows])

    share_rows(fill, *codes.shape)
    if training or codes.max(initial=0) <= width:
        return CategoricalBlock(codes, width)
    shares = np.concatenate([column.shares[int(column.has_reference) :] for column in columns])
    return CategoricalBlock(
        codes, width, sp.csr_array((shares, np.arange(width), starts), (len(columns), width))
    )


@dataclass(frozen=True)
class LevelCounts:
    """The training weight of each level of a column, and what decides their order."""

    name: str
    weights: dict[str, float]
    missing: float
    numeric: bool
    declared: tuple[str, ...] | None

    def __post_init__(self) -> None:
        if len(self.weights) > MAX_LEVELS:
            raise InputError(
                f"Column {self.name!r} has more than {MAX_LEVELS:,} levels, the limit. Leave it out if it is "
                "an identifier, group its rare levels, or pass it as text."
            )

    @staticmethod
    def of(name: str, cells: Coded, weights: Floats | None) -> "LevelCounts":
        """Count the levels of one part of the data."""
        *totals, missing = cells.totals(weights).tolist()
        spelled = [spell(value) for value in cells.values]
        counted: dict[str, float] = {}
        for level, total in zip(spelled, totals, strict=True):
            if total > 0:
                counted[level] = counted.get(level, 0.0) + total
        numeric = all(unit_of(value) == "number" for value in one_of_each_type(cells.values))
        return LevelCounts(
            name, counted, missing, numeric, tuple(dict.fromkeys(spelled)) if cells.declared else None
        )

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        weights = add_totals(self.weights, other.weights)
        parts = [part for part in (self, other) if part.weights] or [self]
        # Parts that declare different orders have each made up their own, from the values they hold.
        declared = parts[0].declared if parts[0].declared == parts[-1].declared else None
        numeric = all(part.numeric for part in parts)
        return LevelCounts(self.name, weights, self.missing + other.missing, numeric, declared)

    def column(self, *, indicate: bool, reference: bool) -> CategoricalColumn:
        """The learned column."""
        if self.declared is not None:
            levels = [level for level in self.declared if level in self.weights]
        elif self.numeric:
            levels = sorted(self.weights, key=lambda level: (float(level), level))
        else:
            levels = sorted(self.weights)
        missing_level = indicate and self.missing > 0
        if not levels and not missing_level:
            raise InputError(
                f'Column {self.name!r} has only missing values. Drop it, or use missing="indicate".'
            )
        totals = np.array([self.weights[level] for level in levels] + [self.missing] * missing_level)
        return CategoricalColumn(self.name, tuple(levels), totals / totals.sum(), missing_level, reference)

    def warn_if_numbers(self) -> None:
        """Notice a column of measurements that a few stray words, or a careless reader, turned into text."""
        if self.declared is not None or len(self.weights) < 50:
            return
        words = [level for level in self.weights if not _is_measurement(level)]
        if len(words) <= len(self.weights) // 20:
            warn(
                f"Column {self.name!r} is text, so it became {len(self.weights):,} levels, but its values "
                f"look like numbers{f' (except {listing(sorted(words), 3)})' if words else ''}. Make it "
                f"numeric, or pass categorical=[{self.name!r}] if they are codes."
            )


def _is_measurement(text: str) -> bool:
    digits = text.strip().lstrip("+-")
    return digits.replace(".", "", 1).isdecimal() and not (digits[0] == "0" and digits[1:2].isdecimal())
