"""One row, read without building an array for each of its cells.

These are short cuts only. A cell that is in any way unusual is read as a column of one, like any other, and
so meets the same checks and notices.
"""

import datetime as dt
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any

import numpy as np

from separatrix.blocks import CategoricalBlock
from separatrix.core.arrays import Array
from separatrix.encoding.cells import READERS, Cells, Coded, Numbers, Unit, as_numbers
from separatrix.encoding.column import LocatedFrame, TermGroup
from separatrix.encoding.inputs import Frame, Records, is_record, object_array
from separatrix.encoding.levels import CategoricalColumn
from separatrix.encoding.series import is_from

_PLAIN = (float, int, str, dt.date, dt.timedelta, Decimal, np.int64, np.bool_)
_EXACT = (str, int, bool)  # a float's spelling depends on the width of the type that held it
_FIRST = np.zeros(1, np.int32)
_FIRST.flags.writeable = False


def plain_number(value: Any, unit: Unit) -> float | None:
    """A cell in its column's unit; None unless it is plainly such."""
    try:
        return READERS[unit][0](value) if isinstance(value, _PLAIN) else None
    except (TypeError, ValueError, OverflowError):
        return None


def plain_level(value: Any, column: CategoricalColumn) -> int | None:
    """A cell's position among the column's levels; None unless it is plainly one of them."""
    if type(value) in _EXACT:
        return column._spellings._exact.get(str(value))
    return len(column.levels) if value is None and column.has_missing_level else None


def as_records(X: list[Any], names: Sequence[str]) -> Any:
    """Named tuples or pandas rows as records, and no rows as empty columns. Any other list stays as it is."""
    if not X:
        return dict.fromkeys(names, object_array([]))
    if type(X[0]) in (dict, str) or set(_keys(X[0])).isdisjoint(names):
        return X
    rows = Records([dict(zip(keys, row, strict=True)) if len(keys := _keys(row)) else row for row in X])
    rows.is_records = False  # rows of a frame have other columns as a matter of course
    return rows


def _keys(row: Any) -> Any:
    return row.index if is_from("pandas", row, "Series") else getattr(row, "_fields", ())


class OneRow(Frame):
    """A frame whose cells are also at hand as Python ``values``. ``source`` is None unless it was a frame."""

    def __init__(self, values: Sequence[Any], labels: Sequence[Any], source: Any = None) -> None:
        super().__init__(source, (1, len(values)), labels)
        self.values = values

    @staticmethod
    def of(X: Any, names: Sequence[str] | None) -> "OneRow | None":
        """X if it is a record, a frame of one row, or a named row that has some of these column names."""
        if names and isinstance(X, tuple) and not isinstance(X, LocatedFrame) and hasattr(X, "_fields"):
            return OneRow(X, X._fields)  # as from itertuples
        is_listed = isinstance(X, list) and len(X) == 1 and isinstance(X[0], Mapping)
        if is_listed or (isinstance(X, Mapping) and is_record(X)):
            record = X[0] if is_listed else X
            row = OneRow(list(record.values()), list(record))
            row.is_records = True
            return row
        if is_from("polars", X, "DataFrame"):
            return OneRow(X.row(0), X.columns, X) if X.height == 1 else None
        if is_from("pandas", X, "DataFrame"):
            return OneRow(X.to_numpy(object)[0].tolist(), X.columns.tolist(), X) if len(X) == 1 else None
        if names and is_from("pandas", X, "Series") and any(name in X.index for name in names):
            return OneRow(list(X.to_numpy()) if X.dtype == np.float32 else X.tolist(), X.index.tolist())
        return None

    def cells(self, position: int) -> Cells:
        value = self.values[position]
        if type(value) in (float, int) and abs(value) < 1e300:
            return Numbers(np.array([value], np.float64), "number")
        return super().cells(position)

    def codes(self, position: int) -> Coded:
        value = self.values[position]
        return Coded([value], _FIRST) if type(value) in _EXACT else super().codes(position)

    def numbers(self, columns: Sequence[tuple[int, Unit]], first_row: int) -> Array:
        numbers: list[float | None] = []
        for position, unit in columns:
            value = self.values[position]
            number = value if type(value) is float and unit == "number" else plain_number(value, unit)
            if number is None and value is not None:
                number = as_numbers(super().cells(position), unit, self.names[position], first_row)[0]
            numbers.append(number)
        return np.array([numbers], np.float64)

    def series(self, position: int) -> Any:
        return object_array([self.values[position]]) if self.source is None else super().series(position)


class KnownLevels:
    """The terms of the coded ``groups``, for one row in which each cell is plainly one of their levels."""

    def __init__(self, groups: Sequence[TermGroup]) -> None:
        *starts, self._width = accumulate((group.width for group in groups), initial=0)
        self._columns = [
            (group.name, group, start, group.has_reference)
            for group, start in zip(groups, starts, strict=True)
            if isinstance(group, CategoricalColumn)
        ]
        self._covers_all = len(self._columns) == len(groups)

    def block(self, rows: LocatedFrame) -> CategoricalBlock | None:
        """None for any other rows."""
        if not (self._covers_all and isinstance(rows.frame, OneRow)):
            return None
        values, positions, terms = rows.frame.values, rows.positions, []
        for name, column, start, has_reference in self._columns:
            if (level := plain_level(values[positions[name]], column)) is None:
                return None
            terms.append(self._width if level < has_reference else start + level - has_reference)
        return CategoricalBlock(np.array([terms], np.int32), self._width)
