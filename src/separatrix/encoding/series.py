"""Reading one pandas, Polars or NumPy column. Each library's own codes and buffers are used as they are."""

import sys
from typing import Any

import numpy as np

from separatrix.core.arrays import Array
from separatrix.core.errors import InputError
from separatrix.core.messages import row
from separatrix.core.threads import is_forked
from separatrix.encoding.cells import (
    Cells,
    CellTypeError,
    Coded,
    Numbers,
    code_array,
    code_objects,
    days,
    python_values,
    without_missing,
)

_SAMPLE = 1 << 12


def is_from(library: str, thing: object, *classes: str) -> bool:
    """Whether something is one of a library's classes, without importing the library."""
    module = sys.modules.get(library)
    return module is not None and any(isinstance(thing, getattr(module, name, ())) for name in classes)


def read_cells(series: Any, what: str, *, coded: bool = False) -> Cells:
    """A column's cells; with ``coded``, always as distinct values. ``what`` names it in messages."""
    if is_from("polars", series, "Series") and is_forked():
        series = without_threads(series)
    if isinstance(series, np.ndarray):
        _refuse_complex(series.dtype, what)
        numbers, code = _numpy_numbers, _numpy_codes
    elif is_from("polars", series, "Series"):
        numbers, code = _polars_numbers, _polars_codes
        series = series.alias("")  # Polars would take a name such as ^a$ for a pattern
    else:
        _refuse_complex(series.dtype, what)
        numbers, code = _pandas_numbers, _pandas_codes
    try:
        cells = (None if coded else numbers(series)) or code(series)
    except TypeError:
        raise _odd_cell(series, what) from None
    return cells


def read_codes(series: Any, what: str) -> Coded:
    """A column as distinct values and codes, whatever its type."""
    cells = read_cells(series, what, coded=True)
    assert isinstance(cells, Coded)
    return cells


def without_threads(series: Any) -> Any:
    """A Polars column in a form that a forked process can read, where Polars itself would hang."""
    if is_from("polars", series.dtype, "Enum"):
        return series
    is_plain = series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count())
    return (
        series.to_numpy() if is_plain or series.dtype.is_temporal() else np.fromiter(series.to_list(), object)
    )


def ordered_categories(values: Any) -> list[Any] | None:
    """The categories of an ordered pandas categorical or a Polars enum, in their order."""
    dtype = getattr(values, "dtype", None)
    if is_from("polars", dtype, "Enum"):
        return list(values.dtype.categories)
    is_ordered = is_from("pandas", dtype, "CategoricalDtype") and values.dtype.ordered
    return values.dtype.categories.tolist() if is_ordered else None


def category_codes(values: Any) -> Array:
    """Each cell's position among those categories, or -1 if it is missing."""
    if is_from("polars", values, "Series"):
        return _polars_positions(values)
    return np.asarray(getattr(values, "array", values).codes)


def _refuse_complex(dtype: Any, what: str) -> None:
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: {what} is complex. Use its real and imaginary parts.")


def _odd_cell(series: Any, what: str) -> InputError:
    odd = (
        row(at) + f" holds a {type(cell).__name__}" for at, cell in enumerate(series) if not _hashable(cell)
    )
    return CellTypeError(
        "Cannot use "
        + what
        + ": "
        + next(odd, f"its type is {series.dtype}")
        + ", but each cell of the argument "
        "must be a string, a number, a boolean or a date. Unpack it, or leave it out.",
        kind="wrong-type",
    )


def _hashable(cell: object) -> bool:
    try:
        hash(cell)
    except TypeError:
        return False
    return True


def _numpy_numbers(series: Any) -> Numbers | None:
    array: Array = series
    if array.dtype.kind in "biuf":
        return Numbers(array, "boolean" if array.dtype.kind == "b" else "number")
    if (
        array.dtype.kind == "O" and len(array) and type(array[0]) is float
    ):  # spares a search for distinct values
        return Numbers(array.astype(np.float64), "number") if set(map(type, array)) == {float} else None
    return days(array) if array.dtype.kind in "mM" else None


def _numpy_codes(series: Any) -> Coded:
    return code_array(series)


def _pandas_numbers(series: Any) -> Numbers | None:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _numpy_numbers(series.to_numpy())
    if dtype.kind in "biuf":
        return Numbers(
            series.to_numpy(np.float64, na_value=np.nan), "boolean" if dtype.kind == "b" else "number"
        )
    if is_from("pandas", dtype, "PeriodDtype"):
        return days(series.dt.to_timestamp().to_numpy())
    if is_from("pandas", dtype, "DatetimeTZDtype"):
        return days(series.dt.tz_convert(None).to_numpy())
    return None


def _pandas_codes(series: Any) -> Coded:
    declared = is_from("pandas", series.dtype, "CategoricalDtype")
    codes, values = (series.array.codes, series.array.categories) if declared else series.factorize()
    narrow = values.dtype.kind == "f" and values.dtype.itemsize < 8
    distinct = python_values(values.to_numpy()) if narrow else values.tolist()
    return without_missing(distinct, codes, declared, declared and bool(series.dtype.ordered))


def _polars_numbers(series: Any) -> Numbers | None:
    import polars as pl

    dtype = series.dtype
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return Numbers(series.cast(pl.Float64).to_numpy(), "boolean" if dtype == pl.Boolean else "number")
    if dtype == pl.Time:
        return days(series.to_physical().cast(pl.Duration("ns")).to_numpy())
    return days(series.to_numpy()) if dtype.is_temporal() else None


def _polars_codes(series: Any) -> Coded:
    import polars as pl

    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(dtype)
    if dtype.is_float():
        return code_array(series.to_numpy())
    if dtype in (pl.Object, pl.Null):
        return code_objects(series.to_list())
    if isinstance(dtype, pl.Enum):
        return Coded(dtype.categories.to_list(), _polars_positions(series), declared=True, ordered=True)
    if dtype == pl.String and (coded := _few_strings(series)):
        return coded
    if dtype == pl.String:
        # Private categories number the values in one pass and leave nothing in Polars' global table.
        series = series.cast(pl.Categorical(pl.Categories.random()))
    values = series.unique().drop_nulls()
    if isinstance(series.dtype, pl.Categorical):
        physical = values.to_physical().to_numpy()
        positions = np.full(int(physical.max(initial=0)) + 2, -1, np.int32)
        positions[physical] = np.arange(len(values))
        return Coded(values.to_list(), positions[_polars_positions(series)])
    values = values.sort()
    codes = values.search_sorted(series).to_numpy().astype(np.int32)
    codes[series.is_null().to_numpy()] = -1
    return without_missing(values.to_list(), codes)


def _few_strings(series: Any) -> Coded | None:
    """Code a long column by looking up the few values of a sample, twice as fast as collecting them."""
    import polars as pl

    if len(series) < 16 * _SAMPLE:
        return None
    values = series.gather_every(len(series) // _SAMPLE).drop_nulls().unique(maintain_order=True)
    if not 0 < len(values) <= _SAMPLE // 16:
        return None
    known = series.cast(pl.Enum(values), strict=False)
    codes = _polars_positions(known)
    if known.null_count() == series.null_count():
        return Coded(values.to_list(), codes)
    rows = (known.is_null() & series.is_not_null()).arg_true()
    rare, codes = _polars_codes(series.gather(rows)), codes.copy()
    codes[rows.to_numpy()] = rare.codes + len(values)
    return Coded(values.to_list() + rare.values, codes)


def _polars_positions(series: Any) -> Array:
    positions = series.to_physical().to_numpy()
    return np.asarray(np.nan_to_num(positions, nan=-1) if series.null_count() else positions, np.int32)
