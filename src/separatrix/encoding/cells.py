"""One column's cells, free of the library they came from: numbers, or codes of distinct values."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option, row

Unit: TypeAlias = Literal["number", "boolean", "date", "duration"]

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_DAY = dt.timedelta(days=1)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?")
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_ROWS_IN_CACHE = 1 << 15
_PLACEHOLDER_GAP = 40 * 365


class CellTypeError(InputError, TypeError):
    """A cell holds something that is neither text, a number nor a date."""


@dataclass(frozen=True)
class Numbers:
    """A numeric column. Missing cells are NaN; dates and durations are in days."""

    values: Array
    unit: Unit


@dataclass(frozen=True)
class Coded:
    """Distinct Python values, and each row's position among them, or -1 where it is missing.

    ``declared`` says that the order of the values was chosen by the user. Some may then be unused.
    ``ordered`` says that this order is a ranking too.
    """

    values: list[Any]
    codes: Ints
    declared: bool = False
    ordered: bool = False

    def totals(self, weights: Floats | None = None) -> Floats:
        """The weight of each value, then that of the missing cells, so that a code indexes the result."""
        size = len(self.values) + 1
        step = max(_ROWS_IN_CACHE, 4 * size)
        totals = np.zeros(size)
        for start in range(0, len(self.codes), step):
            rows = slice(start, start + step)
            shifted = np.add(self.codes[rows], 1, dtype=np.intp)
            totals += np.bincount(shifted, None if weights is None else weights[rows], size)
        return np.roll(totals, -1)

    def first_row(self, code: int) -> int:
        """The first row that has this code."""
        return int(np.argmax(self.codes == code))

    def used(self) -> "Coded":
        """The same cells without the declared values that no row has."""
        if not self.declared:
            return self
        kept = np.flatnonzero(self.totals()[:-1])
        renumbered = np.full(len(self.values) + 1, -1, np.int32)
        renumbered[kept] = np.arange(len(kept))
        return Coded([self.values[code] for code in kept], renumbered[self.codes])


Cells: TypeAlias = Numbers | Coded


def add_totals(first: dict[Any, float], second: dict[Any, float]) -> dict[Any, float]:
    """The weight of each value in two parts of the data together."""
    return first | {value: first.get(value, 0.0) + weight for value, weight in second.items()}


def code_array(array: Array) -> Coded:
    """Find the distinct values of a one-dimensional array."""
    if array.dtype.kind in "biuf":
        values, codes = np.unique(array, return_inverse=True)
        return without_missing(python_values(values), codes)
    return code_objects(python_values(array))


def code_objects(cells: list[Any]) -> Coded:
    """Find the distinct values of a list. An unhashable cell raises ``TypeError``."""
    positions = {value: position for position, value in enumerate(dict.fromkeys(cells))}
    return without_missing(
        list(positions), np.fromiter(map(positions.__getitem__, cells), np.int32, len(cells))
    )


def python_values(array: Array) -> list[Any]:
    """An array's values as Python objects. A float32 0.1 stays 0.1, and a time does not become an integer."""
    if array.dtype.kind == "f" and array.itemsize < 8:
        return [float(value) if value.is_integer() else float(str(value)) for value in array]
    if array.dtype.kind in "mM":
        array = array.astype(f"{array.dtype.kind}8[us]")
    return list(array.tolist())


def without_missing(values: list[Any], codes: Ints, declared: bool = False, ordered: bool = False) -> Coded:
    """Turn every spelling of a missing value (None, NaN, NaT, NA) into the code -1."""
    values = [value if type(value) is str else _plain(value) for value in values]
    present = [value for value in values if value is not None]
    if len(present) == len(values):
        return Coded(values, codes, declared, ordered)
    keep = np.array([value is not None for value in values] + [False])
    return Coded(present, np.where(keep, np.cumsum(keep) - 1, -1)[codes], declared, ordered)


def _plain(value: Any) -> Any:
    if type(value) in (int, str):
        return value
    if isinstance(value, np.generic):
        value = python_values(np.array([value]))[0]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if type(value).__name__ == "NAType" or value != value else value


def days(times: Array) -> Numbers:
    """NumPy dates or durations in days, to the same bits whatever their resolution."""
    if np.datetime_data(times.dtype)[0] not in ("D", "s", "ms", "us", "ns"):
        times = times.astype(f"{times.dtype.kind}8[s]")
    ticks_a_day = np.timedelta64(1, "D").astype(times.dtype.str.replace("M", "m", 1)).astype(np.int64)
    whole, rest = np.divmod(times.astype(np.int64), ticks_a_day)
    values = np.where(np.isnat(times), np.nan, whole + rest / ticks_a_day)
    return Numbers(values, "date" if times.dtype.kind == "M" else "duration")


def placeholder_date(dates: Array) -> str | None:
    """A date, such as 9999-12-31, beyond a gap of many decades that is far longer than the others' range."""
    if not len(dates) or not _PLACEHOLDER_GAP < np.fmax.reduce(dates) - np.fmin.reduce(dates) < np.inf:
        return None
    distinct = np.unique(dates[~np.isnan(dates)])
    cut = int(np.diff(distinct).argmax()) + 1
    odd, usual = sorted((distinct[cut:], distinct[:cut]), key=len)
    gap = distinct[cut] - distinct[cut - 1]
    is_apart = gap > max(_PLACEHOLDER_GAP, 2 * np.ptp(usual)) and len(odd) <= 3 < len(usual)
    return spell_days(odd[-1]) if is_apart else None


def spell_days(days: float) -> str:
    """The date on which so many days since 1970 end."""
    return str(np.datetime64(int(np.floor(days)), "D"))


def unit_of(value: object) -> Unit | None:
    """What a Python value measures; None for text and anything else that can only be a level."""
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, Real | Decimal):
        return "number"
    if isinstance(value, dt.date):
        return "date"
    return "duration" if isinstance(value, dt.timedelta | dt.time) else None


def one_of_each_type(values: Iterable[Any]) -> list[Any]:
    """A value of each type present, for asking questions about types without a slow pass."""
    return list({type(value): value for value in values}.values())


def _to_number(value: Any) -> float:
    if not isinstance(value, str):
        return float(value)
    word = value.strip().lower()
    return _TRUTH[word] if word in _TRUTH else float(word or "nan")


def _to_date(value: Any) -> float:
    if isinstance(value, str):
        if not value.strip():
            return np.nan
        value = dt.datetime.fromisoformat(value.strip())
    if not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    return _to_duration((value if value.tzinfo else value.replace(tzinfo=dt.UTC)) - _EPOCH)


def _to_duration(value: Any) -> float:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(_EPOCH, value, dt.UTC) - _EPOCH
    whole, rest = divmod(value, _DAY)
    return float(whole + rest / _DAY)


# For each unit: how to read a Python value, and what a message calls it.
READERS: dict[Unit, tuple[Callable[[Any], float], str]] = {
    "number": (_to_number, "numbers"),
    "boolean": (_to_number, "true or false"),
    "date": (_to_date, "dates (as text, like 2024-12-31)"),
    "duration": (_to_duration, "durations"),
}


def as_numbers(cells: Cells, unit: Unit, name: str, first_row: int = 0) -> Array:
    """A column in the unit that it had in training, or an error that names the first cell that is not."""
    read, wanted = READERS[unit]
    if isinstance(cells, Numbers):
        if READERS[cells.unit][0] is not read and not np.isnan(cells.values).all():
            raise InputError(
                f"Column {name!r} holds {cells.unit}s, but the model was fitted on {unit}s there. "
                "Convert the column to the type that it had in training.",
                kind="wrong-type",
                column=name,
            )
        return cells.values
    cells = cells.used()
    numbers = np.full(len(cells.values) + 1, np.nan)
    for code, value in enumerate(cells.values):
        try:
            numbers[code] = read(value)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"Column {name!r} should hold {wanted}, but "
                + row(first_row + cells.first_row(code))
                + f" has {value!r}. Correct that cell, or make it a missing value.",
                kind="wrong-type",
                column=name,
            ) from None
    return numbers[cells.codes]


def inferred(cells: Cells, name: str, first_row: int = 0) -> Cells:
    """Read a column of Python objects as numbers, dates or durations when all its cells are such."""
    if isinstance(cells, Numbers) or cells.declared:
        return cells
    units = {unit_of(value) for value in one_of_each_type(cells.values)} or {"number"}
    if units == {"number", "boolean"}:
        units = {"number"}
    if len(units) > 1:
        first = unit_of(cells.values[0])
        other = next(code for code, value in enumerate(cells.values) if unit_of(value) != first)
        one, another = (
            f"{cells.values[code]!r} in " + row(first_row + cells.first_row(code)) for code in (0, other)
        )
        raise InputError(
            f"Column {name!r} mixes kinds of value: "
            + one
            + " and "
            + another
            + ". Correct the stray cells, "
            "or pass " + option("categorical", [name]) + " to treat every value as a level.",
            kind="mixed-types",
            column=name,
        )
    unit = units.pop()
    if unit is None and all(isinstance(text, str) and _ISO_DATE.fullmatch(text) for text in cells.values):
        with suppress(InputError):  # pandas leaves a file's dates as text
            return Numbers(as_numbers(cells, "date", name), "date")
    return cells if unit is None else Numbers(as_numbers(cells, unit, name, first_row), unit)


def spell_each(values: Sequence[Any]) -> list[str]:
    """``spell`` of each, with no call for each where that can be spared, as there may be a million."""
    return list(map(str if set(map(type, values)) <= {str, int} else spell, values))


def spell(value: Any) -> str:
    """The text that stands for a level, the same whichever type carried it.

    >>> spell(1), spell(1.0), spell("1"), spell(dt.datetime(2024, 5, 1))
    ('1', '1', '1', '2024-05-01')
    """
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float | Decimal):
        return str(int(value)) if float(value).is_integer() and value == int(value) else repr(float(value))
    if isinstance(value, dt.datetime):
        moment = value.astimezone(dt.UTC).replace(tzinfo=None) if value.tzinfo else value
        return moment.isoformat().removesuffix("T00:00:00")
    return str(value)
