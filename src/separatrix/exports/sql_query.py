"""Expressions that share their parts, laid out as a chain of steps that computes each part once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import Literal

from separatrix.exports.sql_dialects import Dialect
from separatrix.exports.values import in_order, refusal

# SQL Server nests CASE ten deep, and SQLite's parser has a stack of 100. A CASE counts as three.
_DEEPEST = 18


class Binding(IntEnum):
    """How tightly an expression holds together without brackets."""

    CONDITION = 0
    SUM = 1
    PRODUCT = 2
    ATOM = 3


@dataclass(frozen=True, eq=False)
class Expression:
    """Pieces of SQL and other expressions, to be written one after another.

    One that is ``shared`` becomes a column if it is used twice. A ``cell`` reads the table, so it is a column
    of the first step. One that is ``inline`` is written out wherever it is used.
    """

    operands: tuple["str | Expression", ...]
    binding: Binding = Binding.ATOM
    place: Literal["shared", "cell", "inline"] = "shared"
    nesting: int = 1
    serial: int = field(default_factory=count().__next__)


class Query:
    """One statement about a table. Users' names appear only where it is read and in the results."""

    def __init__(self, dialect: Dialect, table: Sequence[str]) -> None:
        self.dialect = dialect
        self.table = ".".join(map(dialect.name, table)) + " AS source"
        self._prefix = "step_" if table[-1].lower().startswith("sx_") else "sx_"
        self._from = self.table
        self._steps: list[str] = []

    def column(self, name: str) -> str:
        """A column of the table. Unqualified, SQLite would read a name that it lacks as a string."""
        return f"source.{self.dialect.name(name)}"

    def step(self, title: str, items: Sequence[str], source: str) -> str:
        """Add a step that selects ``items``, and return its name."""
        name = f"{self._prefix}{title}{len(self._steps) + 1}"
        self._steps.append(f"{name} AS (\n{self._select(items, source)}\n)")
        return name

    def join(self, step: str, condition: str) -> None:
        """Let cells read a step that has at most one row for each of the table's."""
        self._from += f"\n  LEFT JOIN {step} ON {condition}"

    def finished(self, outputs: Sequence[tuple[str, Expression]]) -> str:
        """The whole statement, giving these names and values."""
        layout, source = _Layout([value for _, value in outputs]), self._from
        self.require("steps", len(layout.steps), self.dialect.max_steps)
        for items in layout.steps:
            source = self.step("step", items or ["1 AS one"], source + self.dialect.fence)
        items = [f"{layout.text(value)} AS {self.dialect.name(name)}" for name, value in outputs]
        text = "WITH " + ",\n".join(self._steps) + f"\n{self._select(items, source)}\n"
        self.require("characters", len(text), self.dialect.max_length)
        return text

    def _select(self, items: Sequence[str], source: str) -> str:
        self.require("columns in a step", len(items), self.dialect.max_columns)
        return "  SELECT\n    " + ",\n    ".join(items) + f"\n  FROM {source}"

    def require(self, things: str, size: int, limit: float) -> None:
        """Refuse a query that has more of something than the database takes."""
        if size > limit:
            feature = f"a query of {size:,} {things} (its limit is {limit:,})"
            raise refusal(self.dialect.title, feature, "Fit fewer terms or classes, or export to ONNX.")


class _Layout:
    """Which expressions become columns, and the items of each step: those it makes and those it passes on."""

    def __init__(self, results: Sequence[Expression]) -> None:
        expressions = in_order(results)
        self._names = {column: f"v{at}" for at, column in enumerate(_columns(expressions, results))}
        ready: dict[Expression, int] = {}  # the first step that can use it
        for expression in expressions:
            earliest = max((ready[part] for part in _parts(expression)), default=0)
            ready[expression] = earliest + (expression in self._names)
        last = max(1, *(ready[result] for result in results))
        needed = dict.fromkeys(results, last)  # the last step that uses it
        for expression in reversed(expressions):
            written = ready[expression] - 1 if expression in self._names else needed[expression]
            for part in _parts(expression):
                needed[part] = max(needed.get(part, 0), written)
        self.steps: list[list[str]] = [[] for _ in range(last)]
        for column, name in self._names.items():
            self.steps[ready[column] - 1].append(f"{self._spelled_out(column)} AS {name}")
            for items in self.steps[ready[column] : needed[column]]:
                items.append(name)

    def text(self, part: str | Expression) -> str:
        """The SQL of a piece, in a step that can use it."""
        if isinstance(part, str):
            return part
        return self._names.get(part) or self._spelled_out(part)

    def _spelled_out(self, expression: Expression) -> str:
        match expression.operands:
            case ("(", Expression() as inner, ")") if inner in self._names:  # a name needs no brackets
                return self._names[inner]
        return "".join(map(self.text, expression.operands))


def _parts(expression: Expression) -> list[Expression]:
    return [part for part in expression.operands if isinstance(part, Expression)]


def _columns(expressions: list[Expression], results: Sequence[Expression]) -> list[Expression]:
    """The cells, what is used twice, and what would otherwise be nested too deeply."""
    uses = Counter(results)
    for expression in reversed(expressions):
        for part in _parts(expression):
            uses[part] += uses[expression] if expression.place == "inline" else 1
    columns, depths = [], dict[Expression, int]()
    for expression in expressions:
        depth = expression.nesting + max((depths[part] for part in _parts(expression)), default=0)
        is_deep = depth > _DEEPEST and expression.binding > Binding.CONDITION
        if is_deep or expression.place == "cell" or (expression.place == "shared" and uses[expression] > 1):
            columns.append(expression)
            depth = 0
        depths[expression] = depth
    return columns
