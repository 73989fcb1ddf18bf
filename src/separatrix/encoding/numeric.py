"""Numeric columns: their moments, the filling of missing cells, and the refusal of unusable ones."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import ClassVar, TypeAlias, cast, get_args

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import DenseBlock, SparseBlock
from separatrix.blocks.moments import Moments
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option, row
from separatrix.encoding.cells import Numbers, Unit
from separatrix.encoding.column import Column, LocatedFrame
from separatrix.encoding.inputs import Frame, Matrix
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.notices import CellCounts
from separatrix.encoding.options import EncodingOptions
from separatrix.encoding.record import Record, Role, Term, require

Namer: TypeAlias = Callable[[int], str]

_CELLS_IN_CACHE = 1 << 17
_LARGEST = np.float64(MAX_MAGNITUDE)  # a Python float would be rounded to the type of a float32 array
_PHRASES = {
    "number": "number",
    "boolean": "true or false, as 1 or 0",
    "date": "date, as days since 1970",
    "duration": "duration, in days",
}


@dataclass(frozen=True, eq=False)
class NumericColumn(Column):
    """A column that is one term. ``unit`` is "number", "boolean", "date" or "duration".

    The numeric columns are filled and expanded together, as one matrix, which may be the user's own.
    """

    kind: ClassVar[str] = "numeric"
    standardized: ClassVar[bool] = True
    unit: str

    def __post_init__(self) -> None:
        require(self.unit in get_args(Unit), f"column {self.name!r} has the unknown unit {self.unit!r}")

    @property
    def holds(self) -> str:
        return self.unit

    @property
    def width(self) -> int:
        return 1

    def terms(self) -> list[Term]:
        return [Term(self.name, (self.name,), cast(Role, self.unit))]

    def describe(self) -> str:
        return _PHRASES[self.unit]


@dataclass(frozen=True, eq=False)
class OffsetColumn(Column):
    """A column that is added to the score as it is, and so has no term. It needs no counts either."""

    kind: ClassVar[str] = "offset"

    is_negated: bool = False  # it raises the first class's odds, where scores are the second's

    @classmethod
    def of(cls, frame: Frame, position: int, weights: Floats | None) -> "OffsetColumn":
        name, cells = frame.names[position], frame.cells(position)
        if isinstance(cells, Numbers) and cells.unit not in ("number", "boolean"):
            raise InputError(
                f"The offset {name!r} holds {cells.unit}s. Give it as numbers, on the scale of the score.",
                kind="wrong-type",
                column=name,
            )
        is_gap = np.isnan(cells.values) if isinstance(cells, Numbers) else cells.codes < 0
        _require_offsets(name, is_gap if weights is None else is_gap & (weights > 0), 0)
        return cls(name)

    def __add__(self, other: "OffsetColumn") -> "OffsetColumn":
        return self

    def column(self, options: EncodingOptions, is_first: bool) -> "OffsetColumn":
        return OffsetColumn(self.name, options.negates_offset)

    @property
    def holds(self) -> str:
        return "number"

    def describe(self) -> str:
        return "offset, added to the score as it is"

    def values(self, rows: LocatedFrame) -> Floats:
        """The offsets. Nothing can stand in for a missing one."""
        values = np.ascontiguousarray(rows.numbers(self.name), np.float64)
        if rows.training and not rows.strict:  # ``of`` let through only the gaps that have no weight
            values = np.where(np.isnan(values), 0.0, values)
        _require_offsets(self.name, np.isnan(values), rows.first_row)
        require_usable(values[:, None], lambda _: self.name, rows.first_row)
        return -values if self.is_negated else values


def _require_offsets(name: str, is_gap: Array, first_row: int) -> None:
    if is_gap.any():
        raise InputError(
            f"The offset {name!r} has a missing value (NaN or null) in "
            + row(first_row + int(is_gap.argmax()))
            + ". Fill or drop those rows.",
            kind="missing",
            column=name,
        )


@dataclass(frozen=True, eq=False)
class Imputation(Record):
    """The training mean of every numeric column, and which of those columns have an indicator term."""

    means: Floats
    indicated: Ints

    def __post_init__(self) -> None:
        require(self.means.ndim == 1 and np.isfinite(self.means).all(), "the means are not finite numbers")
        require(self.indicated.ndim == 1, "the indicated columns are not a list")
        bounded = np.concatenate([[-1], self.indicated, [len(self.means)]])
        require((np.diff(bounded) > 0).all(), "the indicated columns are out of order or out of range")

    def fill(self, matrix: Matrix, name: Namer, first_row: int, quiet: bool) -> tuple[Matrix, Matrix | None]:
        """The matrix with means in its missing cells (a copy, if it has any), and the indicator terms."""
        if _plainly_usable(_stored(matrix)):
            blank = np.zeros if isinstance(matrix, np.ndarray) else sp.csr_array
            return matrix, blank((matrix.shape[0], len(self.indicated))) if len(self.indicated) else None
        rows, columns, cells = _unusable(matrix)
        values = _stored(matrix)[cells]
        if not (missing := np.isnan(values)).all():
            _refuse(rows[~missing], columns[~missing], values[~missing], name, first_row)
        marked = np.isin(columns, self.indicated)
        if not (quiet or marked.all()):
            gapped, counts = np.unique(columns[~marked], return_counts=True)
            CellCounts(
                "new-gaps", None, Counter(dict(zip(map(name, gapped), counts.tolist(), strict=True)))
            ).warn()
        if len(rows):
            matrix = matrix.astype(np.float64)
            _stored(matrix)[cells] = self.means[columns]
        places = rows[marked], np.searchsorted(self.indicated, columns[marked])
        shape = matrix.shape[0], len(self.indicated)
        if sp.issparse(matrix):
            return matrix, sp.csr_array((np.ones(marked.sum()), places), shape=shape)
        indicators = np.zeros(shape)
        indicators[places] = 1
        return matrix, indicators


def measure(matrix: Matrix, weights: Floats | None) -> Moments:
    """The moments of the usable cells. Infinite ones count as missing here: encoding refuses them by name."""
    rows, width = matrix.shape
    weights = np.ones(rows) if weights is None else weights
    if sp.issparse(matrix):
        return _measure(matrix, weights)
    step = max(64, _CELLS_IN_CACHE // max(width, 1))
    runs = (slice(start, start + step) for start in range(0, rows or 1, step))
    return reduce(add, (_measure(matrix[run], weights[run]) for run in runs))


def _measure(matrix: Matrix, weights: Floats) -> Moments:
    rows, columns, cells = _unusable(matrix)
    missing = np.bincount(columns, weights[rows], matrix.shape[1]).astype(np.float64)
    if len(rows):  # a cell at its column's mean changes neither that nor the sum of squares
        matrix, present = matrix.astype(np.float64), weights.sum() - missing[columns]
        _stored(matrix)[cells] = 0
        _stored(matrix)[cells] = (weights @ matrix)[columns] / np.where(present > 0, present, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        moments = Moments.of(SparseBlock(matrix) if sp.issparse(matrix) else DenseBlock(matrix), weights)
    return replace(moments, missing=missing)


def require_usable(matrix: Matrix, name: Namer, first_row: int) -> None:
    """Raise an error that names the first cell that is NaN, infinite or too large."""
    if not _plainly_usable(_stored(matrix)):
        rows, columns, cells = _unusable(matrix)
        if len(rows):
            _refuse(rows, columns, _stored(matrix)[cells], name, first_row)


def first_unusable(matrix: Matrix) -> tuple[int, int] | None:
    """The row and column of the first cell that is NaN, infinite or too large."""
    if _plainly_usable(_stored(matrix)):
        return None
    rows, columns, _ = _unusable(matrix)
    return (int(rows.min()), int(columns[rows.argmin()])) if len(rows) else None


def missing_error(name: str, first: int, count: int) -> InputError:
    """The refusal of ``count`` missing cells, from row ``first`` on, under ``missing="error"``."""
    more = f" and {count - 1:,} more" if count > 1 else ""
    return InputError(
        f"Column {name!r} has a missing value (NaN or null) in " + row(first) + f"{more}. "
        "Fill or drop those rows, or fit with " + option("missing", "indicate") + ".",
        kind="missing",
        column=name,
    )


def _stored(matrix: Matrix) -> Array:
    values: Array = matrix if isinstance(matrix, np.ndarray) else matrix.data
    return values


def _plainly_usable(values: Array) -> bool:
    # One read and no temporary. Unlike BLAS, einsum wakes no threads that would then spin beside the solver.
    flat = values.ravel("K")
    return float(np.einsum("i,i->", flat, flat)) <= MAX_MAGNITUDE**2


def _unusable(matrix: Matrix) -> tuple[Ints, Ints, tuple[Ints, ...]]:
    """The rows and columns of the unusable cells, and their index into the stored values."""
    values = _stored(matrix)
    found = [np.empty(0, np.intp)]
    flat = values.ravel("K")
    for start in range(0, len(flat), _CELLS_IN_CACHE):
        chunk = flat[start : start + _CELLS_IN_CACHE]
        if not _plainly_usable(chunk):
            found.append(start + np.flatnonzero(~(np.abs(chunk) <= _LARGEST)))
    cells = np.concatenate(found)
    if values.ndim == 1:
        return np.searchsorted(matrix.indptr, cells, "right") - 1, matrix.indices[cells], (cells,)
    rows, columns = np.unravel_index(cells, values.shape, "C" if values.flags.c_contiguous else "F")
    return rows, columns, (rows, columns)


def _refuse(rows: Ints, columns: Ints, values: Array, name: Namer, first_row: int) -> None:
    first = int(np.argmin(rows))
    column, place, value = name(int(columns[first])), first_row + int(rows[first]), float(values[first])
    if np.isnan(value):
        raise missing_error(column, place, int(np.isnan(values[columns == columns[first]]).sum()))
    if np.isinf(value):
        raise InputError(
            f"Column {column!r} has an infinite value ({value}) in " + row(place) + ". "
            "Replace it with a finite number or a missing value, or drop the row.",
            kind="infinite",
            column=column,
        )
    raise InputError(
        f"Column {column!r} has {value:.3g} in " + row(place) + ", and sums of squares overflow to infinity "
        f"beyond {MAX_MAGNITUDE:g}. Rescale the column, or correct the cell.",
        kind="too-large",
        column=column,
    )
