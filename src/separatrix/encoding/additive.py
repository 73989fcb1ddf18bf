"""The terms of an additive model: a curve for a number, bins of a column, and a table over a pair's bins."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import ClassVar, TypeAlias, cast

import numpy as np

from separatrix.blocks.sparse import csr_view
from separatrix.core.arrays import Floats, Ints
from separatrix.encoding.cells import Unit, spell
from separatrix.encoding.column import Column, Levels, LocatedFrame, Storage, TermGroup
from separatrix.encoding.inputs import Matrix
from separatrix.encoding.matching import Spellings
from separatrix.encoding.notices import CellCounts
from separatrix.encoding.numeric import NumericColumn, require_usable
from separatrix.encoding.record import MISSING, Term, require

OTHER = "(other)"
# A value's place between two knots is rounded to this. With coefficients that are rounded too, the sums are
# exact, and so rounding cannot put a ripple in a flat stretch of a monotone curve.
PLACE_UNIT, COEFFICIENT_UNIT = 2.0**-30, 2.0**-16


@dataclass(frozen=True, eq=False)
class _NumberColumn(Column):
    unit: str

    @property
    def holds(self) -> str:
        return self.unit

    def spelled(self, value: float, digits: int = 17) -> str:
        """A value as the user would write it. Only a fraction is cut to ``digits``."""
        if self.unit == "date" and abs(value) < 2e6:
            moment = np.datetime64(round(value * 86400), "s")
            return str(moment).removesuffix("T00:00:00").replace("T", " ")
        return spell(float(value if value % 1 == 0 else f"{value:.{digits}g}"))

    def worded(self, value: float, digits: int = 17) -> str:
        """The same for a reader, who is not told how booleans and durations became numbers."""
        if self.unit == "boolean" and value in (0, 1):
            return "true" if value else "false"
        return self.spelled(value, digits) + " days" * (self.unit == "duration")

    def _require_rising(self, values: Floats) -> None:
        NumericColumn(self.name, self.unit)
        is_sound = values.ndim == 1 and np.isfinite(values).all() and (np.diff(values) > 0).all()
        require(is_sound, f"the knots or cuts of column {self.name!r} do not rise")

    def _values(self, rows: LocatedFrame) -> Floats:
        values = rows.numbers(self.name, cast(Unit, self.unit)).astype(np.float64, copy=False)
        checked = values if rows.strict else np.where(np.isnan(values), 0, values)
        require_usable(checked[:, None], lambda _: self.name, rows.first_row)
        return values


@dataclass(frozen=True, eq=False)
class CurveColumn(_NumberColumn):
    """A number whose effect is straight between ``knots`` and flat beyond them.

    Each knot's coefficient is the effect there. One more, the last, is that of a missing cell.

    >>> age = CurveColumn("age", "number", np.array([20.0, 40.0]), False)
    >>> age.weights(np.array([25, 99, np.nan])).toarray()
    array([[0.75, 0.25, 0.  ],
           [0.  , 1.  , 0.  ],
           [0.  , 0.  , 1.  ]])
    """

    kind: ClassVar[str] = "curve"
    storage: ClassVar[Storage] = "sparse"
    knots: Floats
    has_gaps: bool

    def __post_init__(self) -> None:
        self._require_rising(self.knots)
        require(len(self.knots), f"column {self.name!r} has no knots")

    @property
    def width(self) -> int:
        return len(self.knots) + 1

    def terms(self) -> list[Term]:
        at = [
            Term(f"{self.name}={self.spelled(knot, 12)}", self.sources, "basis")
            for knot in self.knots.tolist()
        ]
        return [*at, Term(f"{self.name}={MISSING}", self.sources, "indicator")]

    def describe(self) -> str:
        gaps = ", with an effect for missing" * self.has_gaps
        return f"{NumericColumn(self.name, self.unit).describe()}; a curve{gaps}"

    def encode(self, rows: LocatedFrame) -> Matrix:
        values = self._values(rows)
        if not (self.has_gaps or rows.training) and (gaps := int(np.isnan(values).sum())):
            CellCounts("new-curve-gaps", None, Counter({self.name: gaps})).warn()
        return self.weights(values)

    def weights(self, values: Floats) -> Matrix:
        """The terms of these values, as CSR with two entries a row."""
        lower, place = self.located(values)
        indices = np.column_stack([lower, lower + 1]).ravel()
        pointers = np.arange(0, len(indices) + 1, 2, dtype=np.int32)
        return csr_view(np.column_stack([1 - place, place]).ravel(), indices, pointers, self.width)

    def located(self, values: Floats) -> tuple[Ints, Floats]:
        """Each value's first term, and the share of it that goes to the next."""
        count = len(self.knots)
        lower = self.knots[1:-1].searchsorted(values, "right").astype(np.int32)
        place = np.zeros(len(values))
        if count > 1:
            with np.errstate(over="ignore"):
                place = ((values - self.knots[lower]) / np.diff(self.knots)[lower]).clip(0, 1)
            place = np.rint(place / PLACE_UNIT) * PLACE_UNIT
        gaps = np.isnan(values)
        lower[gaps], place[gaps] = count - 1, 1
        return lower, place


@dataclass(frozen=True, eq=False)
class NumberBins(_NumberColumn):
    """A number cut into bins. A value on a cut goes above it, and a missing one to the bin ``gap``.

    That is one of the others, or one more after them.

    >>> NumberBins("age", "number", np.array([30.0, 50.0]), 0).labels
    ['< 30 or (missing)', '[30, 50)', '>= 50']
    """

    kind: ClassVar[str] = "number_bins"
    storage: ClassVar[Storage] = "codes"
    cuts: Floats
    gap: int

    def __post_init__(self) -> None:
        self._require_rising(self.cuts)
        require(0 <= self.gap <= len(self.cuts) + 1, f"column {self.name!r} has no bin for missing cells")

    @property
    def width(self) -> int:
        return max(len(self.cuts), self.gap) + 1

    @property
    def labels(self) -> list[str]:
        """The name of each bin."""
        cuts = [self.worded(cut) for cut in self.cuts.tolist()]
        inner = [f"[{low}, {high})" for low, high in pairwise(cuts)]
        labels = [f"< {cuts[0]}", *inner, f">= {cuts[-1]}"] if cuts else ["any value"]
        if cuts == ["true"]:
            labels = ["false", "true"]
        if self.gap == len(labels):
            return [*labels, MISSING]
        labels[self.gap] += f" or {MISSING}"
        return labels

    def terms(self) -> list[Term]:
        return _bin_terms(self)

    def describe(self) -> str:
        return f"{NumericColumn(self.name, self.unit).describe()}; in bins"

    def encode(self, rows: LocatedFrame) -> Levels:
        return _levels(self.codes(rows), self.width)

    def codes(self, rows: LocatedFrame) -> Ints:
        """Each row's bin."""
        return self.bins_of(self._values(rows))

    def bins_of(self, values: Floats) -> Ints:
        """Each value's bin."""
        return np.where(np.isnan(values), self.gap, self.cuts.searchsorted(values, "right"))


@dataclass(frozen=True, eq=False)
class LevelBins(Column):
    """Levels in groups. ``bins`` holds the bin of each of ``levels``, then of any other, then of a gap.

    >>> LevelBins("city", ("Oslo", "Rio", "Ulm"), np.array([0, 1, 0, 1, 2])).labels
    ['Oslo, Ulm', 'Rio, (other)', '(missing)']
    """

    kind: ClassVar[str] = "level_bins"
    storage: ClassVar[Storage] = "codes"
    levels: tuple[str, ...]
    bins: Ints

    def __post_init__(self) -> None:
        is_sound = self.bins.shape == (len(set(self.levels)) + 2,) == (len(self.levels) + 2,)
        is_sound = is_sound and self.bins.min() == 0 and len(np.unique(self.bins)) == self.width
        require(is_sound, f"the levels of column {self.name!r} do not match its bins")

    @property
    def holds(self) -> str:
        return "categorical"

    @property
    def width(self) -> int:
        return int(self.bins.max()) + 1

    @property
    def labels(self) -> list[str]:
        """The name of each bin."""
        names = np.array([*self.levels, OTHER, MISSING], object)
        return [", ".join(names[self.bins == at]) for at in range(self.width)]

    def terms(self) -> list[Term]:
        return _bin_terms(self)

    def describe(self) -> str:
        return "levels; in bins"

    def encode(self, rows: LocatedFrame) -> Levels:
        return _levels(self.codes(rows), self.width)

    def codes(self, rows: LocatedFrame) -> Ints:
        """Each row's bin."""
        cells = rows.codes(self.name)
        return np.asarray(self.lookup(cells.values)[cells.codes])

    def lookup(self, values: Iterable[object]) -> Ints:
        """The bin of each value, and then that of a missing cell."""
        found = (self._spellings.find(value)[0] for value in values)
        return np.asarray(self.bins[[-2 if level is None else level for level in found] + [-1]])

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.levels)


Bins: TypeAlias = NumberBins | LevelBins


@dataclass(frozen=True, eq=False)
class Pair(TermGroup):
    """A term for each bin of ``first`` with each bin of ``second``, which varies fastest."""

    kind: ClassVar[str] = "pair"
    storage: ClassVar[Storage] = "codes"
    first: Bins
    second: Bins

    def __post_init__(self) -> None:
        require(self.first.name != self.second.name, "a column is paired with itself")

    @property
    def sources(self) -> tuple[str, ...]:
        return self.first.name, self.second.name

    @property
    def width(self) -> int:
        return self.first.width * self.second.width

    def terms(self) -> list[Term]:
        cells = product(self.first.terms(), self.second.terms())
        return [Term(f"{one.name} & {other.name}", self.sources, "basis") for one, other in cells]

    def encode(self, rows: LocatedFrame) -> Levels:
        return _levels(self.first.codes(rows) * self.second.width + self.second.codes(rows), self.width)


def _bin_terms(column: Bins) -> list[Term]:
    return [Term(f"{column.name}: {label}", column.sources, "basis", label) for label in column.labels]


def _levels(codes: Ints, width: int) -> Levels:
    # Every cell has a bin, so no blend of shares is ever wanted.
    return Levels(codes, np.arange(width, dtype=np.int32), np.zeros(width), False)
