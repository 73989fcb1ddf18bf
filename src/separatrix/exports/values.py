"""The language that a model is written down in: matrices with a row for each row of data.

A missing number is NaN here and in ONNX, and NULL in SQL. Arithmetic passes it on, and a comparison with it
is false. A database may compute both sides of a ``where`` and raises errors, so every operation must be
given operands within its domain, or missing ones.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError

Operation: TypeAlias = Literal[
    "numbers", "level", "words",
    "add", "subtract", "multiply", "divide", "negate", "square", "abs", "exp", "log", "sqrt", "floor",
    "power", "sin",
    "less", "at_most", "equal", "is_missing", "where",
    "take", "concat", "matmul", "row_max", "argmax", "bucket", "choose",
]  # fmt: skip
Operand: TypeAlias = "Value | Array | float"


@dataclass(frozen=True, eq=False)
class Value:
    """``width`` columns, made by an ``operation``. A constant operand is one row; one column is repeated."""

    operation: Operation
    width: int
    operands: tuple["Value | Array", ...] = ()
    detail: Any = None
    serial: int = field(default_factory=count().__next__)

    __array_ufunc__ = None  # so that an array on the left gives way to the methods below

    def __add__(self, other: Operand) -> "Value":
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Value":
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Value":
        return apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> "Value":
        return apply("divide", other, self)

    def __neg__(self) -> "Value":
        return apply("negate", self)

    def __abs__(self) -> "Value":
        return apply("abs", self)

    def __lt__(self, other: "Value | float") -> "Value":
        return apply("less", self, other)

    def __gt__(self, other: "Value | float") -> "Value":
        return apply("less", other, self)

    def __le__(self, other: "Value | float") -> "Value":
        return apply("at_most", self, other)

    def __ge__(self, other: "Value | float") -> "Value":
        return apply("at_most", other, self)

    def __matmul__(self, weights: Floats) -> "Value":
        return Value("matmul", weights.shape[1], (self,), weights)

    def take(self, columns: Ints | Sequence[int]) -> "Value":
        """These columns."""
        return Value("take", len(columns), (self,), np.asarray(columns, np.int64))

    def row_sum(self) -> "Value":
        """The sum of each row."""
        return self @ np.ones((self.width, 1))

    def row_max(self) -> "Value":
        """The largest value in each row."""
        return Value("row_max", 1, (self,))

    def argmax(self) -> "Value":
        """The position of the first largest value in each row."""
        return Value("argmax", 1, (self,))

    def bucket(self, breaks: Floats) -> "Value":
        """How many of the rising ``breaks`` a single column has reached."""
        return Value("bucket", 1, (self,), breaks)

    def within(self, largest: float) -> "Value":
        """The same values, but missing where they are beyond ``largest`` in size."""
        return where(abs(self) <= largest, self, np.nan)


def apply(operation: Operation, *operands: Operand) -> Value:
    """An operation on each element. Constants that are integers stand for positions."""
    parts = tuple(part if isinstance(part, Value) else np.atleast_1d(part) for part in operands)
    return Value(operation, max(p.width if isinstance(p, Value) else len(p) for p in parts), parts)


def constant(numbers: Floats | float) -> Value:
    """The same in every row."""
    return apply("add", numbers, 0.0)


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """``chosen`` where the condition is true."""
    return apply("where", condition, chosen, otherwise)


def is_missing(value: Value) -> Value:
    """The condition that a number is missing."""
    return apply("is_missing", value)


def exp(value: Value) -> Value:
    """e to these powers, which may be too low to give anything but 0."""
    return apply("exp", value)


def log(value: Value) -> Value:
    """The natural logarithms."""
    return apply("log", value)


def total(values: Sequence[Value]) -> Value:
    """The sum of one or more values."""
    return values[0] if len(values) == 1 else apply("add", *values)


def concat(values: Sequence[Value]) -> Value:
    """The columns of one or more values, side by side."""
    return values[0] if len(values) == 1 else Value("concat", sum(v.width for v in values), tuple(values))


def choose(table: Floats, positions: Sequence[Value]) -> Value:
    """``table[*positions]``, which leaves the last axis."""
    return Value("choose", table.shape[-1], tuple(positions), table) if positions else constant(table)


def horner(coefficients: Sequence[Operand], x: Value) -> Value:
    """A polynomial of degree one or more, lowest power first."""
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result = (result + coefficient) * x
    return result + coefficients[0]


class _Node(Protocol):
    @property
    def operands(self) -> tuple[Any, ...]: ...

    @property
    def serial(self) -> int: ...


N = TypeVar("N", bound=_Node)


def in_order(results: Iterable[N]) -> list[N]:
    """All that the results are made from, themselves included, each after its operands."""
    waiting = list(results)
    found = set(waiting)
    while waiting:
        node = waiting.pop()
        fresh = {part for part in node.operands if type(part) is type(node)} - found
        found |= fresh
        waiting += fresh
    return sorted(found, key=lambda node: node.serial)


def refusal(target: str, feature: str, remedy: str) -> InputError:
    """The error for a part of a model that an export would have to leave out."""
    return InputError(f"The {target} export cannot express {feature}. " + remedy, kind="not-exportable")
