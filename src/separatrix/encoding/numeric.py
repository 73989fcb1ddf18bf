"""Numeric columns: their moments, the filling of missing cells, and the refusal of unusable ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeAlias, get_args

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.encoding.cells import Unit
from separatrix.encoding.inputs import Matrix
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.record import Record, require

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
class NumericColumn(Record):
    """A column that is one term. ``unit`` is "number", "boolean", "date" or "duration"."""

    kind: ClassVar[str] = "numeric"
    name: str
    unit: str

    def __post_init__(self) -> None:
        require(self.unit in get_args(Unit), f"column {self.name!r} has the unknown unit {self.unit!r}")

    def describe(self) -> str:
        """How the column is read."""
        return _PHRASES[self.unit]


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
        if not len(self.indicated) and _plainly_usable(_stored(matrix)):
            return matrix, None
        rows, columns, cells = _unusable(matrix)
        values = _stored(matrix)[cells]
        if not (missing := np.isnan(values)).all():
            _refuse(rows[~missing], columns[~missing], values[~missing], name, first_row)
        marked = np.isin(columns, self.indicated)
        if not (quiet or marked.all()):
            warn(
                f"Values are missing in {listing([name(j) for j in np.unique(columns[~marked])])}, where "
                f"training had no gaps. The training mean was used for {(~marked).sum():,} cell(s)."
            )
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


def require_usable(matrix: Matrix, name: Namer, first_row: int) -> None:
    """Raise an error that names the first cell that is NaN, infinite or too large."""
    if not _plainly_usable(_stored(matrix)):
        rows, columns, cells = _unusable(matrix)
        if len(rows):
            _refuse(rows, columns, _stored(matrix)[cells], name, first_row)


def missing_error(name: str, row: int, count: int) -> InputError:
    """The refusal of a missing cell under ``missing="error"``."""
    more = f" and {count - 1:,} more" if count > 1 else ""
    return InputError(
        f"Column {name!r} has a missing value (NaN or null) in row {row}{more}. "
        'Fill or drop those rows, or fit with missing="indicate".'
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
    column, row, value = name(int(columns[first])), first_row + int(rows[first]), float(values[first])
    if np.isnan(value):
        raise missing_error(column, row, int(np.isnan(values[columns == columns[first]]).sum()))
    if np.isinf(value):
        raise InputError(
            f"Column {column!r} has an infinite value ({value}) in row {row}. "
            "Replace it with a finite number or a missing value, or drop the row."
        )
    raise InputError(
        f"Column {column!r} has {value:.3g} in row {row}, and sums of squares overflow to infinity beyond "
        f"{MAX_MAGNITUDE:g}. Rescale the column, or correct the cell."
    )
