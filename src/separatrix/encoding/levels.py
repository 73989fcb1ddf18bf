"""Categorical columns: counting levels, and turning cells into the codes of a categorical block."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import CategoricalBlock
from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.core.threads import share_rows
from separatrix.encoding.cells import Coded, add_totals, one_of_each_type, spell, spell_each, unit_of
from separatrix.encoding.column import Column, Levels, LocatedFrame, Storage
from separatrix.encoding.inputs import Frame, Matrix
from separatrix.encoding.limits import MAX_LEVELS
from separatrix.encoding.matching import Spellings
from separatrix.encoding.notices import CellCounts
from separatrix.encoding.numeric import missing_error
from separatrix.encoding.options import EncodingOptions
from separatrix.encoding.record import MISSING, Term, require

_UNSEEN = -1
_DATE = re.compile(r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w{1,9}[-/. ](?:\d\d){1,2})(?:[T ]|$)")
_FEWEST_IDENTIFIERS = 20
_ROWS_IN_CACHE = 1 << 14


@dataclass(frozen=True, eq=False)
class CategoricalColumn(Column):
    """A column with one term for each level, except the first when ``has_reference``.

    With ``has_missing_level``, missing cells are one more level, after the others. ``shares`` holds each
    level's part of the training weight, that one included. ``order`` holds all the levels of an ordered
    column, for the fit alone: it is not saved.
    """

    kind: ClassVar[str] = "categorical"
    storage: ClassVar[Storage] = "codes"
    levels: tuple[str, ...]
    shares: Floats
    has_missing_level: bool
    has_reference: bool
    order: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        about = f"column {self.name!r}"
        require(len(set(self.levels)) == len(self.levels), f"{about} repeats a level")
        require(self.shares.shape == (len(self.levels) + self.has_missing_level,), f"{about} lacks shares")
        require((self.shares >= 0).all() and abs(self.shares.sum() - 1) < 1e-6, f"{about} has bad shares")

    @property
    def width(self) -> int:
        return len(self.shares) - self.has_reference

    @property
    def reference(self) -> str | None:
        return (self.levels[0] if self.levels else MISSING) if self.has_reference else None

    @property
    def level_names(self) -> list[str]:
        """The name that each level has as a term, the reference too."""
        return [f"{self.name}={level}" for level in (*self.levels, *[MISSING] * self.has_missing_level)]

    def terms(self) -> list[Term]:
        """One term for each level but the reference. That of the missing cells has no ``value``."""
        named = zip(self.level_names, (*self.levels, None), strict=False)
        return [Term(name, (self.name,), "level", level) for name, level in named][self.has_reference :]

    @classmethod
    def unused(cls, name: str) -> "CategoricalColumn":
        """A column that X still has, but that has no term and keeps no value."""
        return cls(name, (), np.ones(1), has_missing_level=True, has_reference=True)

    @property
    def is_unused(self) -> bool:
        """Whether it has neither a term nor a level."""
        return self.has_reference and not self.levels

    @property
    def needs(self) -> tuple[str, ...]:
        return () if self.is_unused else self.sources

    def describe(self) -> str:
        if self.is_unused:
            return "not used"
        phrase = f"{len(self.levels):,} level{'s' * (len(self.levels) != 1)}"
        if self.has_missing_level:
            phrase += ", and one for missing"
        return phrase + (f"; reference {self.levels[0]!r}" if self.has_reference and self.levels else "")

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.levels)

    def encode(self, rows: LocatedFrame) -> Levels:
        if self.is_unused:
            return Levels(np.zeros(rows.frame.shape[0], np.int32), np.zeros(1, np.int32), self.shares, True)
        cells = rows.codes(self.name)
        found, doubted = self._spellings.find_each(cells.values)
        matched = [_UNSEEN if level is None else level for level in found]
        matched.append(len(self.levels) if self.has_missing_level else _UNSEEN)
        gaps = (
            0 if self.has_missing_level or cells.codes.min(initial=0) >= 0 else int((cells.codes < 0).sum())
        )
        if gaps and rows.strict:
            raise missing_error(self.name, rows.first_row + cells.first_row(-1), gaps)
        if not rows.training and (gaps or doubted):
            self._report(cells, {at: found[at] for at in doubted})
        return Levels(cells.codes, np.array(matched, np.int32), self.shares, self.has_reference)

    def squared_sizes(self, coefficients: Floats) -> Floats:
        """They add up to the variance of the effect over the training rows, whatever the reference."""
        shares = self.shares[int(self.has_reference) :]
        mean = coefficients @ shares
        squares = np.square(coefficients - mean[:, None]) * shares
        squares[:, :1] += (self.has_reference * self.shares[0] * np.square(mean))[:, None]
        return np.asarray(squares)

    def _report(self, cells: Coded, doubted: dict[int, int | None]) -> None:
        *counts, gaps = cells.totals().astype(int).tolist()
        respelled, unseen = Counter[tuple[object, str]](), Counter[str | None]()
        for at, level in doubted.items():
            value, count = cells.values[at], counts[at]
            if count and level is None:
                unseen[spell(value)] += count
            elif count and level is not None:
                respelled[value, self.levels[level]] += count
        if gaps and not self.has_missing_level:
            unseen[None] = gaps
        CellCounts("respelled-levels", self.name, respelled).warn()
        CellCounts("unseen-levels", self.name, unseen).warn()


def level_block(groups: Sequence[Levels], training: bool, blends: Matrix | None = None) -> CategoricalBlock:
    """The levels of all coded groups as one block. Their ``blends`` are worked out if not given."""
    starts = [0, *accumulate(len(group.shares) - group.has_reference for group in groups)]
    width = starts[-1]
    lookups = []
    for j, (_, levels, _, has_reference) in enumerate(groups):
        lookup = levels + np.int32(starts[j] - has_reference)
        lookup[levels < has_reference] = width
        # In training only rows of no weight can have an unknown level, and they need no blend.
        lookup[levels == _UNSEEN] = width if training else width + 1 + j
        lookups.append(lookup)
    codes = np.empty((len(groups[0].codes), len(groups)), np.int32)

    def fill(run: slice) -> None:
        for start in range(run.start, run.stop, _ROWS_IN_CACHE):
            rows = slice(start, min(start + _ROWS_IN_CACHE, run.stop))
            for j, lookup in enumerate(lookups):
                codes[rows, j] = lookup.take(groups[j].codes[rows])

    share_rows(fill, *codes.shape)
    if training or codes.max(initial=0) <= width:
        return CategoricalBlock(codes, width)
    if blends is None:
        blends = blends_of([group.shares[int(group.has_reference) :] for group in groups])
    return CategoricalBlock(codes, width, blends)


def blends_of(shares: Sequence[Floats]) -> Matrix:
    """A row for each group, with the shares of its terms."""
    starts = [0, *accumulate(map(len, shares))]
    return sp.csr_array((np.concatenate(shares), np.arange(starts[-1]), starts), (len(shares), starts[-1]))


@dataclass(frozen=True)
class LevelCounts:
    """The training weight of each level of a column, and what decides their order."""

    name: str
    weights: dict[str, float]
    missing: float
    numeric: bool
    declared: tuple[str, ...] | None
    ordered: bool = False

    def __post_init__(self) -> None:
        if len(self.weights) > MAX_LEVELS:
            raise InputError(
                f"Column {self.name!r} has more than {MAX_LEVELS:,} levels, the limit. Leave it out if it is "
                "an identifier, group its rare levels, or pass it as text.",
                kind="too-many-levels",
                column=self.name,
            )

    @classmethod
    def of(cls, frame: Frame, position: int, weights: Floats | None) -> "LevelCounts":
        """Count the levels of one part of the data."""
        name, cells = frame.names[position], frame.codes(position)
        *totals, missing = cells.totals(weights).tolist()
        spelled = spell_each(cells.values)
        counted: dict[str, float] = {}
        for level, total in zip(spelled, totals, strict=True):
            if total > 0:
                counted[level] = counted.get(level, 0.0) + total
        numeric = all(unit_of(value) == "number" for value in one_of_each_type(cells.values))
        declared = tuple(dict.fromkeys(spelled)) if cells.declared else None
        return LevelCounts(name, counted, missing, numeric, declared, cells.ordered)

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        weights = add_totals(self.weights, other.weights)
        parts = [part for part in (self, other) if part.weights] or [self]
        # Parts that declare different orders have each made up their own, from the values they hold.
        declared = parts[0].declared if parts[0].declared == parts[-1].declared else None
        numeric, ordered = all(part.numeric for part in parts), all(part.ordered for part in parts)
        return LevelCounts(self.name, weights, self.missing + other.missing, numeric, declared, ordered)

    def column(self, options: EncodingOptions, is_first: bool) -> CategoricalColumn:
        """The learned column."""
        reference = options.reference == "all" or (options.reference == "all-but-first" and not is_first)
        reference |= options.reference == "two-level" and len(self.weights) == 2
        if self.declared is not None:
            levels = [level for level in self.declared if level in self.weights]
        elif self.numeric:
            levels = sorted(self.weights, key=lambda level: (float(level), level))
        else:
            levels = sorted(self.weights)
        missing_level = options.missing == "indicate" and self.missing > 0
        if not levels and not missing_level:
            raise InputError(
                f"Column {self.name!r} has only missing values. Drop it, or use "
                + option("missing", "indicate")
                + ".",
                kind="missing",
                column=self.name,
            )
        totals = np.array([self.weights[level] for level in levels] + [self.missing] * missing_level)
        order = self.declared if self.declared and self.ordered else ()
        return CategoricalColumn(
            self.name, tuple(levels), totals / totals.sum(), missing_level, reference, order
        )

    def is_identifier(self, rows: int) -> bool:
        """Whether its values hardly ever recur in so many rows."""
        count, weight = len(self.weights), sum(self.weights.values())
        return count >= _FEWEST_IDENTIFIERS and count > 0.9 * rows * weight / (weight + self.missing)

    def deserves_levels(self, rows: int) -> bool:
        """Whether a column of text that nobody asked to be categorical should be. Any doubt is warned of.

        Values that hardly ever recur say nothing of new rows, and would be copied into the model.
        """
        count = len(self.weights)
        if not self.is_identifier(rows):
            self.warn_if_numbers()
            return True
        if not self.warn_if_numbers(is_kept=False):
            warn(
                f"Column {self.name!r} has {count:,} different values in {rows:,} rows, as identifiers and "
                "sentences do, so it was left out. Drop it, or pass "
                + option("text", [self.name])
                + " to learn from its words, or "
                + option("categorical", [self.name])
                + " to keep every value in the model.",
                kind="identifier",
                column=self.name,
            )
        return False

    def warn_if_numbers(self, *, is_kept: bool = True) -> bool:
        """Notice measurements or dates that a few stray words, or a careless reader, turned into text."""
        if self.declared is not None or len(self.weights) < 50:
            return False
        for noun, looks in (("numbers", _is_measurement), ("dates", _DATE.match)):
            words = [level for level in self.weights if not looks(level)]
            if len(words) <= len(self.weights) // 20:
                fate = f"became {len(self.weights):,} levels" if is_kept else "was left out"
                warn(
                    f"Column {self.name!r} is text, so it {fate}, but its values "
                    f"look like {noun}{f' (except {listing(sorted(words), 3)})' if words else ''}. Convert "
                    "it, or pass " + option("categorical", [self.name]) + " if they are codes.",
                    kind=f"{noun}-as-text",
                    column=self.name,
                )
                return True
        return False


def _is_measurement(text: str) -> bool:
    digits = text.strip().lstrip("+-")
    return digits.replace(".", "", 1).isdecimal() and not (digits[0] == "0" and digits[1:2].isdecimal())
