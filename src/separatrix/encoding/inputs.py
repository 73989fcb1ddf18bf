"""Whatever the user passes as X, as one of three things: a float array, a CSR matrix or a frame."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import PurePath
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp

from separatrix.blocks.sparse import SparseBlock, csr_view
from separatrix.core.arrays import Array
from separatrix.core.errors import InputError
from separatrix.core.messages import row
from separatrix.core.spelling import nearest
from separatrix.encoding.alignment import aligned
from separatrix.encoding.cells import Cells, Coded, Numbers, Unit, as_numbers, inferred
from separatrix.encoding.series import is_from, read_cells, read_codes

Matrix: TypeAlias = Any  # a float array of two dimensions, or a CSR array, perhaps unsorted
Read = TypeVar("Read", bound=Cells)

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Frame:
    """Columns of any type, read on demand and once. ``labels`` is None where they have no names."""

    is_records = False
    """Whether the rows came as dicts, in which a key that nothing reads may be a slip."""

    def __init__(self, source: Any, shape: tuple[int, int], labels: Sequence[Any] | None) -> None:
        self.source, self.shape = source, shape
        # pandas numbers the columns of a frame made from an array: those are positions, not names.
        self.named = labels is not None and list(labels) != list(range(shape[1]))
        self.labels = list(map(str, labels or ())) if self.named else position_names(shape[1])
        self.names = _distinct(self.labels)
        self.numbered = labels is not None and not self.named
        self._cells: dict[int, Cells] = {}
        self._numbers: Array | None = None
        # The tokens of text columns, kept between learning and encoding.
        self.tokens: dict[Any, Any] = {}
        # The columns whose unknown levels have had their notice, which several terms may read.
        self.reported: set[str] = set()

    def cells(self, position: int) -> Cells:
        """A column as its own type has it."""
        if position not in self._cells:
            self._read(position, read_cells)
        return self._cells[position]

    def codes(self, position: int) -> Coded:
        """A column as distinct values, even if it is numeric."""
        cells = self._cells.get(position)
        return cells if isinstance(cells, Coded) else self._read(position, read_codes)

    def infer(self, position: int, first_row: int) -> Cells:
        """A column as numbers if its values are such, whatever type carries them."""
        name, cells = self.names[position], self.cells(position)
        if isinstance(cells, Coded) and isinstance(self.source, np.ndarray):
            # An array has one type for all its columns, so its numbers may have been turned into text.
            with suppress(ValueError, TypeError):
                [float(value) for value in cells.values]
                if any(isinstance(value, str) for value in cells.values):
                    cells = Numbers(as_numbers(cells, "number", name), "number")
        self._cells[position] = inferred(cells, name, first_row)
        return self._cells[position]

    def numbers(self, columns: Sequence[tuple[int, Unit]], first_row: int) -> Array:
        """All the numeric columns, given by position and unit, as one matrix."""
        if self._numbers is None and all(unit == "number" for _, unit in columns):
            self._numbers = self._view([position for position, _ in columns])
        if self._numbers is None:
            self._numbers = np.empty((self.shape[0], len(columns)), order="F")
            for j, (position, unit) in enumerate(columns):
                self._numbers[:, j] = as_numbers(self.cells(position), unit, self.names[position], first_row)
                del self._cells[position]
        return self._numbers

    def _view(self, positions: Sequence[int]) -> Array | None:
        """These columns without a copy, when they are the whole of a pandas frame of one float type."""
        if not is_from("pandas", self.source, "DataFrame") or list(positions) != list(range(self.shape[1])):
            return None
        dtypes = set(self.source.dtypes)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind == "f":
            return _float_array(self.source.to_numpy())
        return None

    def _read(self, position: int, reader: Callable[[Any, str], Read]) -> Read:
        try:
            cells = self._cells[position] = reader(self.series(position), f"column {self.names[position]!r}")
        except InputError as error:
            error.column = self.names[position]
            raise
        return cells

    def series(self, position: int) -> Any:
        """A column as its library holds it."""
        if isinstance(self.source, np.ndarray):
            return self.source[:, position]
        if isinstance(self.source, list):
            return self.source[position]
        if is_from("polars", self.source, "DataFrame"):
            return self.source.to_series(position)
        return self.source.iloc[:, position]


class Records(Frame):
    """A list of dicts, whose columns are all the keys that any has. A column that is read must be in each."""

    is_records = True

    def __init__(self, records: Sequence[Any]) -> None:
        for at, record in enumerate(records):
            if not isinstance(record, Mapping):
                raise InputError(
                    "X starts as a list of records, but " + row(at) + f" is a {type(record).__name__}. Make "
                    "each a dict from column to value."
                )
        self._keys = list(dict.fromkeys(chain.from_iterable(records)))
        super().__init__(records, (len(records), len(self._keys)), self._keys)

    def series(self, position: int) -> Any:
        key = self._keys[position]
        if (at := next((at for at, record in enumerate(self.source) if key not in record), None)) is not None:
            close = nearest(str(key), map(str, self.source[at].keys() - self.source[0].keys()))
            raise InputError(
                "The record in "
                + row(at)
                + f" lacks the key {key!r}{f', but has {close[0]!r}' if close else ''}. "
                "Give it that key, with None if the value is missing.",
                kind="absent-column",
                column=str(key),
            )
        return object_array([record[key] for record in self.source])


class Texts(Frame):
    """A series or list of texts: one column, named after the series if that has a name."""

    def __init__(self, source: Any, name: str | None = None) -> None:
        own = getattr(source, "name", None)
        super().__init__(
            source, (len(source), 1), [name or (own if own and isinstance(own, str) else "text")]
        )

    @staticmethod
    def of(X: Any) -> "Texts | None":
        """X, if it has one dimension and the first of its cells that is present is a text."""
        if not (isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1):
            return None
        gaps = ("NoneType", "float", "NAType")
        if not isinstance(next((cell for cell in X if type(cell).__name__ not in gaps), None), str):
            return None
        is_series = is_from("pandas", X, "Series") or is_from("polars", X, "Series")
        return Texts(X if is_series else object_array(list(X)))

    def series(self, position: int) -> Any:
        return self.source

    def codes(self, position: int) -> Coded:
        if isinstance(self.source, np.ndarray) and len(self.source) == 1 and type(self.source[0]) is str:
            return Coded([self.source[0]], np.zeros(1, np.int32))
        return super().codes(position)


def is_record(X: Mapping[Any, Any]) -> bool:
    """Whether a dict holds one value for each column, rather than a list of them."""
    if hasattr(X, "nnz") or not X:  # one kind of sparse matrix is a dict
        return False
    return _is_cell(next(iter(X.values()))) or 2 * sum(map(_is_cell, X.values())) > len(X)


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def object_array(cells: list[Any]) -> Array:
    """One dimension, whatever the cells are."""
    return np.fromiter(cells, object, len(cells))


def position_names(count: int) -> list[str]:
    """The names of columns that have none."""
    return [f"x{position}" for position in range(count)]


def _distinct(labels: list[str]) -> list[str]:
    """Number repeated names as pandas does: a, a.1, a.2."""
    if len(taken := set(labels)) == len(labels):
        return labels
    seen, names = Counter[str](), []
    for label in labels:
        name = label
        while seen[label] and name in taken:
            name = f"{label}.{seen[label]}"
            seen[label] += name in taken
        seen[label] += 1
        taken.add(name)
        names.append(name)
    return names


def read_input(X: Any, *, by_column: bool = False) -> Matrix | Frame:
    """Recognise X without copying or changing it. With ``by_column``, an array is read as a frame."""
    if type(X) is not np.ndarray:
        refuse_lazy(X, "X")
        if sp.issparse(X):
            return _as_csr(X)
        if (frame := Texts.of(X) or _as_frame(X)) is not None:
            return frame
        X = as_array(X, "X")
    if X.ndim == 1 and X.dtype.kind in "OUT" and (texts := Texts.of(X)):
        return texts
    if X.dtype.names and X.ndim == 1:
        return Frame([X[name] for name in X.dtype.names], (len(X), len(X.dtype.names)), X.dtype.names)
    require_real_matrix(X)
    if by_column or X.dtype.kind not in "biuf":
        return Frame(X, X.shape, None)
    return _float_array(X)


def refuse_lazy(data: Any, what: str) -> None:
    """Never pull a distributed collection into this process behind the user's back."""
    if hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None:
        raise InputError(
            f"{what} is a Dask collection, which cannot be used here without collecting it. "
            f"If it fits in memory, pass {what}.compute()."
        )


def as_array(data: Any, what: str) -> Array:
    """A plain array in which masked cells are missing, and a list's numbers have not become text."""
    if isinstance(data, np.ma.MaskedArray):
        if not np.ma.is_masked(data):
            return np.asarray(data.data)
        kind = np.float64 if data.dtype.kind in "biuf" else object
        return np.where(data.mask, np.array(np.nan, kind), np.asarray(data.data, kind))
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"The rows of {what} differ in length. Give every row the same columns.") from error
    if array.dtype.kind in "US" and isinstance(data, list | tuple):
        return np.array(data, dtype=object)
    return array


def _as_frame(X: Any) -> Frame | None:
    if isinstance(X, Frame):  # its cells are kept, but not the matrix that another encoding made of them
        X._numbers = None
        return X
    if is_from("polars", X, "LazyFrame"):
        X = X.collect()
    if is_from("polars", X, "DataFrame") or is_from("pandas", X, "DataFrame"):
        return Frame(X, X.shape, list(X.columns))
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return Records(X)
    if isinstance(X, Mapping) and is_record(X):
        return Records([X])
    if isinstance(X, Mapping):
        columns = [
            as_array(aligned(column, X, f"X[{name!r}]"), f"column {name!r}") for name, column in X.items()
        ]
        if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
            raise InputError(
                "A dict passed as X must map each column's name to a list, all of one length, or to a value."
            )
        return Frame(columns, (len(columns[0]), len(columns)), list(X))
    if X is None or isinstance(X, list | tuple | np.ndarray):
        return None
    import narwhals as nw

    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        if not (frame.implementation.is_polars() or frame.implementation.is_duckdb()):
            raise InputError("X is a lazy frame that may not fit in memory. Collect it first.")
        frame = frame.collect(backend="polars")
    return _as_frame(frame.to_polars()) if isinstance(frame, nw.DataFrame) else None


def require_real_matrix(X: Any) -> None:
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass the real and imaginary parts as separate columns.")
    if X.ndim == 1:
        raise InputError(
            f"Expected a 2D array for X, got a 1D array of {X.shape[0]} values. Reshape your data with "
            "X.reshape(-1, 1) if it is one column (X.to_frame() for a series), "
            "or X.reshape(1, -1) if it is one row."
        )
    if X.ndim == 0 and isinstance(X.item(), str | bytes | PurePath):
        raise InputError(
            f"Expected a 2D array, a data frame or a record for X, got a {type(X.item()).__name__}. Read a "
            "request with json.loads, and a file with separatrix.read_table."
        )
    if X.ndim == 0 and isinstance(X.item(), Iterator):
        raise InputError(f"X is a {type(X.item()).__name__}, which can be read only once. Pass list(X).")
    if X.ndim != 2:
        got = f"an array of shape {X.shape}" if X.ndim else f"a {type(X.item()).__name__}"
        raise InputError(
            f"Expected a 2D array or a data frame for X, got {got}. Reshape your data into rows and columns."
        )


def _float_array(X: Array) -> Array:
    if X.dtype not in _FLOATS:
        with np.errstate(over="ignore"):
            X = X.astype(np.float64)
    flags = X.flags
    return X if flags.aligned and (flags.c_contiguous or flags.f_contiguous) else X.copy()


def one_entry_a_cell(matrix: Matrix) -> Matrix:
    """The matrix with any duplicate entries summed, for work that looks at single cells."""
    return SparseBlock(matrix).canonical.matrix if sp.issparse(matrix) else matrix


def _as_csr(X: Any) -> Matrix:
    require_real_matrix(X)
    csr = X.tocsr()
    data = csr.data if csr.dtype in _FLOATS else csr.data.astype(np.float64)
    # A fresh wrapper round the same buffers: SciPy caches what it learns on the object, and may be stale.
    parts = data[: csr.nnz], csr.indices[: csr.nnz], csr.indptr
    data, indices, pointers = map(np.ascontiguousarray, parts)
    matrix = csr_view(data, indices, pointers, csr.shape[1])
    if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < matrix.shape[1]:
        raise InputError(f"The sparse X has column indices outside its shape {X.shape}. Build it again.")
    return matrix
