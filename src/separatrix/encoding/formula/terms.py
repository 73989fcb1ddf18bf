"""A formula's terms that are not simply a column: transformations, curves, interactions and the offset."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import ClassVar, TypeAlias, cast, get_args

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Bools, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import row
from separatrix.encoding.cells import Unit
from separatrix.encoding.column import Column, Levels, LocatedFrame, Storage, TermGroup
from separatrix.encoding.formula.curves import Curve
from separatrix.encoding.formula.expression import Expression, Name, is_test, needs_of, sources_of, values_of
from separatrix.encoding.inputs import Frame, Matrix
from separatrix.encoding.levels import CategoricalColumn, level_block
from separatrix.encoding.numeric import require_usable
from separatrix.encoding.record import Record, Term, require

_MOST_DENSE_CELLS = 4  # combinations of levels, each with its own slopes


@dataclass(frozen=True, eq=False)
class InputColumn(Column):
    """A column that has no term of its own. ``unit`` is a numeric one, or "categorical" with ``levels``."""

    kind: ClassVar[str] = "input"
    unit: str
    levels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(self.unit in (*get_args(Unit), "categorical"), f"column {self.name!r} has an unknown unit")

    @property
    def holds(self) -> str:
        return self.unit

    @property
    def needs(self) -> tuple[str, ...]:
        return ()

    def describe(self) -> str:
        return (
            f"{len(self.levels):,} levels" * bool(self.levels)
            + self.unit * (not self.levels)
            + ", in the formula"
        )


@dataclass(frozen=True, eq=False)
class Quantity(Record):
    """One number a row."""

    label: str
    expression: Expression

    @property
    def names(self) -> list[str]:
        """Of its one term."""
        return [self.label]

    def values(self, rows: LocatedFrame) -> Floats:
        """Shape (rows, 1)."""
        return values_of(self.expression, rows, self.label)[:, None]


@dataclass(frozen=True, eq=False)
class Category(Record):
    """The levels of a column, or of a computed value. ``column`` holds them, and says if one is left out.

    ``labels`` are what those levels are called, where they are only codes.
    """

    label: str
    expression: Expression
    column: CategoricalColumn
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        name = self.expression.column if isinstance(self.expression, Name) else self.label
        require(self.column.name == name and self.column.width, f"{self.label!r} lacks its levels")
        require(len(set(self.shown)) == len(self.column.levels), f"{self.label!r} lacks its labels")

    @property
    def shown(self) -> tuple[str, ...]:
        """Each level, as a table shows it."""
        return self.labels or self.column.levels

    @property
    def level_names(self) -> list[str]:
        """The name that each level has as a term, the reference too."""
        return [f"{self.label}={level}" for level in self.shown]

    @property
    def names(self) -> list[str]:
        """Of its terms."""
        return self.level_names[self.column.has_reference :]

    def levels(self, rows: LocatedFrame) -> Levels:
        """Each row's level. Unknown ones get one notice, however many terms read them."""
        rows, reported = with_column(self.expression, rows, self.label), rows.frame.reported
        is_quiet = rows.training or self.column.name in reported
        reported.add(self.column.name)
        return self.column.encode(rows._replace(training=is_quiet))


def with_column(expression: Expression, rows: LocatedFrame, label: str) -> LocatedFrame:
    """Rows that have the expression as a column: under its own name if it is one, else under ``label``."""
    if isinstance(expression, Name):
        return rows
    values = values_of(expression, rows, label)
    frame = Frame([values.astype(bool) if is_test(expression) else values], (len(values), 1), [label])
    return rows._replace(frame=frame, positions={label: 0})


Factor: TypeAlias = Quantity | Curve | Category


@dataclass(frozen=True, eq=False)
class FormulaTerm(TermGroup):
    """Every product of one term from each factor. As in R, the first factor varies fastest.

    A level that training lacked stands for the average of its factor's levels, whatever the others are.
    """

    kind: ClassVar[str] = "formula"
    factors: tuple[Factor, ...]

    def __post_init__(self) -> None:
        require(self.sources, "a term of the formula has no column")

    @property
    def label(self) -> str:
        """As the formula has it, such as ``age:smoke``."""
        return ":".join(factor.label for factor in self.factors)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return sources_of(*(factor.expression for factor in self.factors))

    @property
    def needs(self) -> tuple[str, ...]:
        return needs_of(*(factor.expression for factor in self.factors))

    @cached_property
    def width(self) -> int:
        return math.prod(len(factor.names) for factor in self.factors)

    @cached_property
    def storage(self) -> Storage:  # type: ignore[override]
        if len(self._categories) == len(self.factors):
            return "codes"
        cells = math.prod(category.column.width for category in self._categories)
        return "dense" if cells <= _MOST_DENSE_CELLS else "sparse"

    @cached_property
    def _categories(self) -> list[Category]:
        return [factor for factor in self.factors if isinstance(factor, Category)]

    def terms(self) -> list[Term]:
        combinations = product(*(factor.names for factor in reversed(self.factors)))
        return [Term(":".join(reversed(names)), self.sources, "basis") for names in combinations]

    def encode(self, rows: LocatedFrame) -> Matrix | Levels:
        parts = [f.levels(rows) if isinstance(f, Category) else f.values(rows) for f in self.factors]
        if self.storage == "codes" and (crossed := _crossed_levels(cast(list[Levels], parts))) is not None:
            return crossed
        matrices = [
            level_block([p], rows.training).to_sparse() if isinstance(p, Levels) else p for p in parts
        ]
        with np.errstate(over="ignore", invalid="ignore"):
            if self.storage == "dense":
                matrix = reduce(
                    _dense_products, (m if isinstance(m, np.ndarray) else m.toarray() for m in matrices)
                )
            else:
                matrix = reduce(_sparse_products, map(sp.csr_array, matrices))
        if len(matrices) > 1:
            require_usable(matrix, lambda _: self.label, rows.first_row)
        return matrix


def _crossed_levels(factors: list[Levels]) -> Levels | None:
    """One code for each combination, after one for all that have a reference. None if a level is unseen."""
    codes, stride = np.ones(len(factors[0].codes), np.int32), 1
    is_on = np.ones(len(codes), bool)
    for cells, lookup, shares, has_reference in factors:
        levels = lookup[cells]
        if levels.min(initial=0) < 0:
            return None
        is_on &= levels >= has_reference
        codes += (levels - has_reference) * stride
        stride *= len(shares) - has_reference
    codes *= is_on
    return Levels(codes, np.arange(stride + 1, dtype=np.int32), np.zeros(stride + 1), True)


def _dense_products(fast: Floats, slow: Floats) -> Floats:
    return (slow[:, :, None] * fast[:, None, :]).reshape(len(fast), fast.shape[1] * slow.shape[1])


def _sparse_products(fast: Matrix, slow: Matrix) -> Matrix:
    """Each row's Kronecker product."""
    lengths = np.diff(fast.indptr)
    counts = lengths * np.diff(slow.indptr)
    pointers = np.concatenate([[0], np.cumsum(counts)])
    rows = np.repeat(np.arange(len(counts)), counts)
    outer, inner = np.divmod(np.arange(len(rows)) - pointers[rows], lengths[rows])
    inner, outer = inner + fast.indptr[rows], outer + slow.indptr[rows]
    terms = fast.indices[inner] + slow.indices[outer] * fast.shape[1]
    shape = len(counts), fast.shape[1] * slow.shape[1]
    return sp.csr_array((fast.data[inner] * slow.data[outer], terms, pointers), shape)


@dataclass(frozen=True, eq=False)
class FormulaOffset(TermGroup):
    """The sum of the formula's offsets, which is added to the score and has no term."""

    kind: ClassVar[str] = "formula-offset"
    name: str
    expression: Expression

    def __post_init__(self) -> None:
        require(self.sources, "the offset has no column")

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return sources_of(self.expression)

    @property
    def needs(self) -> tuple[str, ...]:
        return needs_of(self.expression)

    def values(self, rows: LocatedFrame) -> Floats:
        """Each row's offset."""
        return np.array(values_of(self.expression, rows, f"The offset {self.name}"))


@dataclass(frozen=True, eq=False)
class Formula(Record):
    """The formula as typed, and its ``terms`` in R's order, each as the labels of its factors.

    ``response`` is its left side, called ``outcome``. With ``trials`` that counts the successes among those.
    """

    text: str
    outcome: str
    response: Expression
    terms: tuple[tuple[str, ...], ...]
    has_intercept: bool
    trials: Expression | None = None

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each term as it is written, such as ``age:smoke``."""
        return tuple(":".join(term) for term in self.terms)


def gaps_in(rows: LocatedFrame, column: Column) -> Bools:
    """Which rows lack this column's cell."""
    if column.holds == "categorical":
        return rows.codes(column.name).codes < 0
    return np.isnan(rows.numbers(column.name, cast(Unit, column.holds)))


def require_complete(rows: LocatedFrame, columns: tuple[Column, ...], needed: Collection[str]) -> None:
    """A model of complete rows has nothing to put in a gap of the ``needed`` columns."""
    rows.frame.reported = {column.name for column in columns if column.width}  # these speak for themselves
    for column in columns:
        if column.name in needed and (gaps := gaps_in(rows, column)).any():
            more = int(gaps.sum()) - 1
            raise InputError(
                f"Column {column.name!r} has a missing value (NaN or null) in "
                + row(rows.first_row + int(gaps.argmax()))
                + f" and {more:,} more" * bool(more)
                + ". The formula was fitted on complete rows, so fill those rows or leave them out.",
                kind="missing",
                column=column.name,
            )
