"""Reading y, whatever holds it, and refusing what cannot be class labels."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError, warn
from separatrix.core.threads import share_rows
from separatrix.encoding.cells import Coded, one_of_each_type, unit_of
from separatrix.encoding.inputs import as_array, refuse_lazy
from separatrix.encoding.series import is_from, read_codes

# Whole numbers within this range are coded by a table, with no sort.
_NARROW = 1 << 16


def read_target(y: Any, weights: Floats | None, first_row: int) -> tuple[Coded, np.dtype[Any] | None]:
    """The labels that occur in y, with no missing cell, and their NumPy type if y has one."""
    series = _one_column(y)
    if weights is not None and len(weights) != len(series):
        raise InputError(
            f"y has {len(series):,} rows but sample_weight has {len(weights):,}. Give one weight a row."
        )
    dtype = series.dtype if isinstance(series, np.ndarray) and series.dtype.kind in "biufU" else None
    cells = _narrow_integers(series) if dtype is not None and dtype.kind != "U" and len(series) else None
    if cells is None:
        cells = read_codes(series, "y").used()
        if gaps := int((cells.codes < 0).sum()):
            more = f" and {gaps - 1:,} more" if gaps > 1 else ""
            raise InputError(
                f"y has a missing label (NaN or null) in row {first_row + cells.first_row(-1)}{more}. "
                "Leave out the rows that have no label."
            )
    if isinstance(y, list | tuple) and cells.values and all(isinstance(label, str) for label in cells.values):
        dtype = np.dtype(f"U{max(map(len, cells.values))}")
    return cells, dtype


def require_class_labels(cells: Coded, first_row: int) -> np.dtype[Any]:
    """Refuse labels other than text, booleans and whole numbers, and give the NumPy type that holds them."""

    def place(code: int) -> str:
        return f"{cells.values[code]!r} in row {first_row + cells.first_row(code)}"

    examples = one_of_each_type(cells.values)
    if all(isinstance(label, str) for label in examples):
        return np.dtype(object)
    for code, label in enumerate(cells.values):
        if not isinstance(label, str) and unit_of(label) not in ("number", "boolean"):
            raise InputError(
                f"Unknown label type: y has {place(code)}. Convert the labels to text or integers."
            )
        if isinstance(label, str) != isinstance(cells.values[0], str):
            raise InputError(
                f"Unknown label type: y mixes text and numbers, with {place(0)} and {place(code)}. "
                "Convert all labels to one type."
            )
        if not isinstance(label, str | int) and not float(label).is_integer():
            raise InputError(
                f"Unknown label type: continuous. y has {place(code)}, but a classifier needs classes. "
                "Group the values into classes, or convert them to text if they are classes already."
            )
    if all(isinstance(label, bool) for label in examples):
        return np.dtype(bool)
    if not all(isinstance(label, int) for label in examples):
        return np.dtype(np.float64)
    return np.dtype(np.int64 if max(map(abs, cells.values)) < 2**63 else object)


def _one_column(y: Any) -> Any:
    """y as a one-dimensional array, or as a series where that is quicker to code or keeps its type."""
    if y is None:
        raise InputError(
            "A classifier requires y to be passed, but the target y is None. Pass one label a row."
        )
    refuse_lazy(y, "y")
    if sp.issparse(y):
        raise InputError("y is sparse, but y should be a 1d array with one label a row. Pass a dense one.")
    if is_from("polars", y, "LazyFrame"):
        y = y.collect()
    if is_from("pandas", y, "DataFrame") or is_from("polars", y, "DataFrame"):
        _require_single_column(y.shape)
        y = y.iloc[:, 0] if hasattr(y, "iloc") else y.to_series()
    if is_from("pandas", y, "Series"):
        return y.to_numpy() if isinstance(y.dtype, np.dtype) and y.dtype.kind in "biuf" else y
    if is_from("polars", y, "Series"):
        plain = y.dtype.is_float() or y.dtype.to_python() is bool or y.dtype.is_integer()
        return y.to_numpy() if plain and not y.null_count() and "128" not in str(y.dtype) else y
    array = as_array(y, "y")
    if array.ndim != 1:
        _require_single_column(array.shape)
    return array.reshape(-1)


def _require_single_column(shape: tuple[int, ...]) -> None:
    if shape[1:] != (1,):
        raise InputError(
            f"y should be a 1d array with one label a row, got shape {shape}. "
            "For one-hot rows, pass y.argmax(axis=1); for several targets, fit one model to each."
        )
    from sklearn.exceptions import DataConversionWarning

    warn(
        "A column-vector y was passed when a 1d array was expected. Its one column was used.",
        DataConversionWarning,
    )


def _narrow_integers(y: Array) -> Coded | None:
    extremes = np.array(share_rows(lambda run: (y[run].min(), y[run].max()), len(y)))
    low, high = extremes.min().item(), extremes.max().item()
    if not (-(2**30) < low <= high < 2**30 and high - low < _NARROW):
        return None
    codes = np.empty(len(y), np.int32)
    share_rows(lambda run: np.copyto(codes[run], y[run], casting="unsafe"), len(y))
    if y.dtype.kind == "f" and not np.array_equal(codes, y):
        return None
    if low:
        codes -= int(low)
    size = int(high - low) + 1
    present = np.bincount(codes[:: len(y) // 4096 + 1], minlength=size) > 0
    present[[0, -1]] = True
    if not present.all():
        present[codes] = True
    if not present.all():
        codes = (np.cumsum(present, dtype=np.int32) - 1).take(codes)
    return Coded((np.flatnonzero(present) + int(low)).astype(y.dtype).tolist(), codes)
