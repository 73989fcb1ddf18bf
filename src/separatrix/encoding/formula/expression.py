"""Arithmetic on columns, as a tree over a fixed list of functions. Nothing else can be expressed or run.

>>> tree = Call("log", (Call("+", (Name("visits"), 1.0)),))
>>> packed(tree), unpacked(packed(tree)) == tree
(['log', ['+', {'column': 'visits'}, 1.0]], True)
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, get_args

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import row
from separatrix.encoding.cells import Unit
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.matching import Spellings
from separatrix.encoding.record import require


def _test(holds: Callable[..., Any]) -> Callable[..., Any]:
    """A test as 1 or 0, which has no answer where an argument has none."""

    def tested(first: Any, second: Any = 0.0) -> Any:
        return np.where(np.isnan(first) | np.isnan(second), np.nan, holds(first, second))

    return tested


def _if_else(test: Any, yes: Any, no: Any) -> Any:
    return np.where(np.isnan(test), np.nan, np.where(test, yes, no))


def _logic(decisive: bool) -> Callable[..., Any]:
    """As in R, one side settles "or" if it is true, and "and" if it is false, whatever the other lacks."""

    def joined(first: Any, second: Any) -> Any:
        lacks = np.isnan(first), np.isnan(second)
        is_settled = (~lacks[0] & ((first != 0) == decisive)) | (~lacks[1] & ((second != 0) == decisive))
        return np.where(is_settled, decisive, np.where(lacks[0] | lacks[1], np.nan, not decisive))

    return joined


def _bin(x: Any, *edges: float) -> Any:
    """Counted from 1. Each edge is the least value of its bin, and the last is beyond them all."""
    bins = np.searchsorted(edges, x, "right")
    return np.where((bins > 0) & (bins < len(edges)), bins, np.nan)


_TESTS: dict[str, tuple[int, Callable[..., Any]]] = {
    "<": (2, _test(np.less)),
    "<=": (2, _test(np.less_equal)),
    ">": (2, _test(np.greater)),
    ">=": (2, _test(np.greater_equal)),
    "==": (2, _test(np.equal)),
    "!=": (2, _test(np.not_equal)),
    "&": (2, _logic(False)),
    "|": (2, _logic(True)),
    "!": (1, _test(np.equal)),
    "is.na": (1, lambda x: np.isnan(x).astype(np.float64)),
}
FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "+": (2, np.add),
    "-": (2, np.subtract),
    "*": (2, np.multiply),
    "/": (2, np.divide),
    "^": (2, np.power),
    "%%": (2, np.mod),
    "%/%": (2, np.floor_divide),
    "neg": (1, np.negative),
    **_TESTS,
    "abs": (1, np.abs),
    "ceiling": (1, np.ceil),
    "cos": (1, np.cos),
    "cut": (-1, _bin),
    "exp": (1, np.exp),
    "floor": (1, np.floor),
    "ifelse": (3, _if_else),
    "log": (1, np.log),
    "log10": (1, np.log10),
    "log1p": (1, np.log1p),
    "log2": (1, np.log2),
    "pmax": (2, np.maximum),
    "pmin": (2, np.minimum),
    "sin": (1, np.sin),
    "sqrt": (1, np.sqrt),
}
"""Each with its number of arguments, or -1. Besides these, "in" takes a ``Name`` and some levels."""

_REMEDY = "Correct the cell, leave the row out, or transform the column in another way."


@dataclass(frozen=True)
class Name:
    """A column, read as numbers of this unit where it is computed with."""

    column: str
    unit: Unit = "number"


@dataclass(frozen=True)
class Call:
    """A function of expressions."""

    function: str
    arguments: "tuple[Expression | str, ...]"


Expression: TypeAlias = float | Name | Call


def sources_of(*expressions: Expression | str | None) -> tuple[str, ...]:
    """The columns that the expressions read, in order."""
    names: dict[str, None] = {}
    for expression in expressions:
        if isinstance(expression, Name):
            names[expression.column] = None
        elif isinstance(expression, Call):
            names |= dict.fromkeys(sources_of(*expression.arguments))
    return tuple(names)


def needs_of(*expressions: Expression | str | None) -> tuple[str, ...]:
    """The columns that a row must have. It may lack one within ``is.na``, and in a choice made by that.

    >>> gap = Call("is.na", (Name("dose"),))
    >>> needs_of(gap, Call("ifelse", (gap, Name("usual"), Name("dose"))))
    ('usual',)
    """
    names: list[str] = []
    for part in expressions:
        if isinstance(part, Name):
            names.append(part.column)
        elif isinstance(part, Call) and part.function != "is.na":
            tests = {"ifelse": part.arguments[:1], "&": part.arguments, "|": part.arguments}
            asked = sources_within("is.na", *tests.get(part.function, ()))
            names += [name for name in needs_of(*part.arguments) if name not in asked]
    return tuple(dict.fromkeys(names))


def sources_within(function: str, *expressions: Expression | str) -> set[str]:
    """The columns that are read inside a call of that function."""
    calls = [part for part in expressions if isinstance(part, Call)]
    return {
        name
        for call in calls
        for name in (
            sources_of(call) if call.function == function else sources_within(function, *call.arguments)
        )
    }


def is_test(expression: Expression) -> bool:
    """Whether its values are true and false."""
    return isinstance(expression, Call) and (expression.function in _TESTS or expression.function == "in")


def values_or_nan(expression: Expression, rows: LocatedFrame) -> Floats:
    """One value a row, not to be written to. It is not finite where there is no answer."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(np.asarray(_values(expression, rows), np.float64), rows.frame.shape[:1])


def values_of(expression: Expression, rows: LocatedFrame, label: str) -> Floats:
    """One finite value a row, or an error that names the first row without one."""
    values = values_or_nan(expression, rows)
    if (is_usable := np.abs(values) <= MAX_MAGNITUDE).all():
        return values
    at, more = int(is_usable.argmin()), int((~is_usable).sum()) - 1
    sources = sources_of(expression)
    raise InputError(
        f"{label} has no finite value in "
        + row(rows.first_row + at)
        + f" and {more:,} more" * bool(more)
        + f": {_cause(expression, rows, at)}. {_REMEDY}",
        kind="undefined",
        column=sources[0] if sources else None,
    )


def _values(expression: Any, rows: LocatedFrame) -> Any:
    if isinstance(expression, Name):
        return np.asarray(rows.numbers(expression.column, expression.unit), np.float64)
    if not isinstance(expression, Call):
        return np.float64(expression)
    if expression.function != "in":
        return FUNCTIONS[expression.function][1](*(_values(part, rows) for part in expression.arguments))
    name, *levels = expression.arguments
    assert isinstance(name, Name)
    cells, wanted = rows.codes(name.column), Spellings([str(level) for level in levels])
    return np.array([*(wanted.find(value)[0] is not None for value in cells.values), np.nan])[cells.codes]


def _cause(expression: Any, rows: LocatedFrame, at: int) -> str:
    """The innermost step at which a row loses its value."""
    if not isinstance(expression, Call) or expression.function == "in":
        subject = "".join(f"column {name!r}" for name in sources_of(expression)) or "a constant"
        return f"{subject} is {values_or_nan(expression, rows)[at]:g} there"
    parts: Any = expression.arguments
    given = [float(values_or_nan(part, rows)[at]) for part in parts]
    for part, value in list(zip(parts, given, strict=True))[: 1 if expression.function == "cut" else None]:
        if not abs(value) <= MAX_MAGNITUDE:
            return _cause(part, rows, at)
    if expression.function == "cut":
        return f"{given[0]:g} lies in no bin. Widen the breaks, or give include.lowest=TRUE"
    shown, function = [f"{value:g}" for value in given], expression.function
    call = f"{function}({', '.join(shown)})" if function.isalnum() else f" {function} ".join(shown)
    return f"it takes {call}" + ", of a negative number" * (
        function.startswith(("log", "sqrt")) and given[0] < 0
    )


def packed(expression: Expression | str) -> Any:
    """As JSON."""
    if isinstance(expression, Call):
        return [expression.function, *map(packed, expression.arguments)]
    if isinstance(expression, Name):
        return {"column": expression.column} | (
            {} if expression.unit == "number" else {"unit": expression.unit}
        )
    return expression


def unpacked(found: Any) -> Expression:
    """The inverse of ``packed``. It refuses, by name, any function that is not on the list."""
    if type(found) in (int, float):
        return float(found)
    if isinstance(found, dict):
        column = Name(**found)
        require(isinstance(column.column, str) and column.unit in get_args(Unit), "a column is bad")
        return column
    require(isinstance(found, list) and found, "a formula has a part that is no expression")
    function, *arguments = found
    if function == "in":
        name, levels = unpacked(arguments[0]), arguments[1:]
        require(isinstance(name, Name) and all(isinstance(level, str) for level in levels), "a test is bad")
        return Call("in", (name, *levels))
    require(function in FUNCTIONS, f"{function!r} is not a function that a formula may use")
    if function == "cut":
        edges = arguments[1:]
        require(
            {*map(type, edges)} <= {int, float} and 1 < len(edges) == len({*edges}), "a cut lacks its breaks"
        )
        require(edges == sorted(edges), "a cut's breaks do not rise")
    else:
        require(len(arguments) == FUNCTIONS[function][0], f"{function!r} has the wrong number of arguments")
    return Call(function, tuple(map(unpacked, arguments)))
