"""What every kind of column can do, and every set of terms that is made from columns.

A new kind subclasses ``Column``, or ``TermGroup`` if it is derived from columns that are read anyway. The
rest of the package asks it, or reads the term map, and need not know its class.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.encoding.cells import Coded, Unit, as_numbers
from separatrix.encoding.inputs import Frame, Matrix
from separatrix.encoding.options import EncodingOptions
from separatrix.encoding.record import Record, Term

Storage: TypeAlias = Literal["dense", "codes", "sparse"]


class LocatedFrame(NamedTuple):
    """Rows to encode, with the position of each of the model's columns among their own.

    Messages count rows from ``first_row``. With ``strict`` a missing cell is an error. With ``training``
    these are the rows that the encoding was learned from, and nothing is said about unknown cells.
    """

    frame: Frame
    positions: dict[str, int]
    first_row: int
    strict: bool
    training: bool

    def codes(self, name: str) -> Coded:
        """A column as distinct values."""
        return self.frame.codes(self.positions[name])

    def numbers(self, name: str, unit: Unit = "number") -> Array:
        """A column as numbers, with NaN where a cell is missing."""
        return as_numbers(self.frame.cells(self.positions[name]), unit, name, self.first_row)


class Levels(NamedTuple):
    """Rows that each switch on one level: ``lookup[codes]``, which is -1 for a level unseen in training.

    ``shares`` is each level's part of the training weight. With ``has_reference`` the first has no term.
    """

    codes: Ints
    lookup: Ints
    shares: Floats
    has_reference: bool


@dataclass(frozen=True, eq=False)
class TermGroup(Record):
    """Terms that are made, named and penalised alike.

    ``kind`` is the group's tag in a model file. With ``standardized``, the penalty sees each term in units
    of its spread.
    """

    kind: ClassVar[str]
    storage: ClassVar[Storage] = "dense"
    standardized: ClassVar[bool] = False

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the columns that the terms are made from."""
        raise NotImplementedError

    @property
    def needs(self) -> tuple[str, ...]:
        """Those of its ``sources`` that a complete row has."""
        return self.sources

    @property
    def label(self) -> str:
        """What a formula calls the group."""
        return ":".join(self.sources)

    @property
    def width(self) -> int:
        """The number of terms."""
        return 0

    def terms(self) -> list[Term]:
        """What each term is."""
        return []

    def encode(self, rows: LocatedFrame) -> Matrix | Levels:
        """The terms of these rows: by ``storage`` an array, ``Levels`` or a CSR array."""
        return np.empty((rows.frame.shape[0], 0))

    def squared_sizes(self, coefficients: Floats) -> Floats:
        """Each term's part of the squared size of the group's effect, for coefficients (outputs, terms)."""
        return np.square(coefficients)


@dataclass(frozen=True, eq=False)
class Column(TermGroup):
    """A column of X with the terms that stand for it, of which there may be none."""

    name: str

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def holds(self) -> str:
        """What the cells are read as: a numeric unit, "categorical" or "text"."""
        return self.kind

    @property
    def reference(self) -> str | None:
        """The level that has no term, and that the others are measured against."""
        return None

    def describe(self) -> str:
        """How the column is read."""
        raise NotImplementedError


class Counts(Protocol):
    """What some rows show about a column of one kind. Counts of the parts add up to those of the whole."""

    @classmethod
    def of(cls, frame: Frame, position: int, weights: Floats | None) -> Self:
        """Count one part of the data."""

    def __add__(self, other: Any) -> Self: ...

    def column(self, options: EncodingOptions, is_first: bool) -> Column:
        """The learned column, which may be the first of its kind in X."""
