"""Values as SQL: an expression or a constant for each of their columns."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from string import Formatter
from typing import Any, TypeAlias

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.encoding import Encoding
from separatrix.exports.sql_cells import WordRanking, level_cell, number_cell, word_cells
from separatrix.exports.sql_query import Binding, Expression, Query
from separatrix.exports.values import Value, in_order

Scalar: TypeAlias = Expression | float

_FUNCTIONS = {
    "abs": "ABS({0})",
    "log": "LN({0})",
    "sqrt": "SQRT({0})",
    "sin": "SIN({0})",
    "floor": "CAST(FLOOR({0}) AS DOUBLE)",
    "power": "POWER({0}, {1})",
}
_COMPARISONS = {"less": " < ", "at_most": " <= ", "equal": " = "}
_GROUP = 50  # SQLite allows 127 arguments and expressions 1,000 deep, and a sum is as deep as it is long
_MOST_SHARED = 200  # the sums and products in a wider value are repeated, as they might not fit in a step
_MICROSECONDS_A_DAY = 86400e6

# Adding and taking away _ROUNDER leaves zero or at least 1e-157, and changes nothing above 1e-123. A product
# of two such numbers cannot underflow, nor one with a constant of _TINY or more.
_ROUNDER, _TINY = 1e-140, 1e-160
_LOWEST_EXPONENT = -700.0


class Writer:
    """Spells out values for one query. With a ``ranking``, it also finds each text's leading words."""

    def __init__(self, query: Query, encoding: Encoding, ranking: WordRanking | None = None) -> None:
        self._ranking, self._leading = ranking, dict[str, list[Expression]]()
        self._query, self._dialect, self._sources = query, query.dialect, encoding.source_columns
        self._written: dict[Value, list[Scalar]] = {}
        self._numbers: dict[int, Scalar] = {}
        self._rounded: dict[Expression, Expression] = {}
        self._largest: dict[tuple[Scalar, ...], Scalar] = {}
        self._is_wide = False

    def columns(self, result: Value) -> list[Expression]:
        """An expression for each column."""
        for value in in_order([result]):
            if value not in self._written:
                self._is_wide = value.width > _MOST_SHARED
                self._written[value] = self._spelled_out(value)
        return [Expression((self._piece(scalar),)) for scalar in self._written[result]]

    def integer(self, whole: Value) -> Expression:
        """A whole number, in the type of one."""
        return self._filled(self._dialect.spelled("CAST({0} AS BIGINT)"), *self.columns(whole))

    def chosen(self, position: Value, choices: Iterable[str | Expression]) -> Expression:
        """The piece of SQL at a position, or NULL at -1."""
        whens = (piece for at, choice in enumerate(choices) for piece in (f" WHEN {at} THEN ", choice))
        return Expression(("CASE ", *self.columns(position), *whens, " END"), nesting=3)

    def joined(self, texts: Sequence[Expression]) -> Expression:
        """One after another, or NULL if any is."""
        if not (half := len(texts) // 2):
            return texts[0]
        template = f"({self._dialect.spelled('{0} || {1}')})"
        return self._filled(template, self.joined(texts[:half]), self.joined(texts[half:]))

    def leading_words(self, name: str, choice: Value | None) -> Expression:
        """Those of a text column whose scores have been written: for the one ranked, or the choice."""
        cells = self._leading[name]
        return cells[0] if len(cells) == 1 or choice is None else self.chosen(choice, cells)

    def _spelled_out(self, value: Value) -> list[Scalar]:
        operands = [
            self._written[part] if isinstance(part, Value) else part.tolist() for part in value.operands
        ]
        if not operands:
            return self._read(value)
        first = operands[0]
        match value.operation:
            case "take":
                return [first[at] for at in value.detail.tolist()]
            case "concat":
                return list(chain(*operands))
            case "matmul":
                self._is_wide = len(first) > _MOST_SHARED
                return [self._dot(first, weights) for weights in value.detail.T]
            case "row_max":
                return [self._greatest(first)]
            case "argmax":
                return [self._switch(self._greatest(first), first, range(len(first)))]
            case "bucket":
                tests = [self._element("less", first[0], limit) for limit in value.detail.tolist()]
                return [self._case(tests, range(len(tests) + 1))]
            case "choose":
                positions = [position for (position,) in operands]
                return [self._looked_up(table, positions) for table in np.moveaxis(value.detail, -1, 0)]
        rows = zip(*(part * value.width if len(part) == 1 else part for part in operands), strict=True)
        return [self._element(value.operation, *row) for row in rows]

    def _read(self, value: Value) -> list[Scalar]:
        if value.operation == "level":
            return [level_cell(self._query, *value.detail)]
        if value.operation == "words":
            column, weights = value.detail
            sums, self._leading[column.name] = word_cells(self._query, column, weights, self._ranking)
            return list(sums)
        for at in sorted(set(value.detail.tolist()) - self._numbers.keys()):
            number = number_cell(self._query, self._sources[at])
            self._numbers[at] = (
                self._days(number) if self._sources[at].holds in ("date", "duration") else number
            )
        return [self._numbers[at] for at in value.detail.tolist()]

    def _days(self, time: Expression) -> Expression:
        """To the library's very bits, since a time may lie on the edge of a bin."""
        day = self._piece(_MICROSECONDS_A_DAY)
        whole = f"FLOOR({{0}} / {day})"
        return self._filled(f"({whole} + ({{0}} - {whole} * {day}) / {day})", time)

    def _element(self, operation: str, *operands: Scalar) -> Scalar:
        first, last = operands[0], operands[-1]
        if operation in _FUNCTIONS:
            return self._filled(self._dialect.spelled(_FUNCTIONS[operation]), *operands)
        if operation in _COMPARISONS or operation == "is_missing":
            test = (_COMPARISONS[operation], self._piece(last)) if len(operands) == 2 else (" IS NULL",)
            return Expression((self._piece(first), *test), Binding.CONDITION, "inline", 0)
        spellings: dict[str, Callable[[], Scalar]] = {
            "add": lambda: self._sum(operands),
            "subtract": lambda: self._difference(first, last),
            "negate": lambda: self._negative(first),
            "multiply": lambda: self._product(first, last),
            "divide": lambda: self._infix(self._safe(first), " / ", last, Binding.PRODUCT),
            "square": lambda: self._element("power", self._safe(first), 2.0),
            "exp": lambda: self._exp(first),
            "where": lambda: self._case([first], operands[1:]),
        }
        return spellings[operation]()

    def _piece(self, scalar: Scalar, binding: Binding = Binding.CONDITION) -> str | Expression:
        """A scalar as a part of an expression that needs it to bind so tightly."""
        if not isinstance(scalar, Expression):
            return self._dialect.literal(scalar)
        return scalar if scalar.binding >= binding else Expression(("(", scalar, ")"), place="inline")

    def _filled(self, template: str, *operands: Scalar) -> Expression:
        pieces: list[str | Expression] = []
        for text, slot, _, _ in Formatter().parse(template):
            pieces += [text] if slot is None else [text, self._piece(operands[int(slot)])]
        return Expression(tuple(pieces))

    def _infix(self, left: Scalar, sign: str, right: Scalar, binding: Binding) -> Expression:
        pieces = self._piece(left, binding), sign, self._piece(right, Binding(binding + 1))
        return Expression(pieces, binding, "inline" if self._is_wide else "shared")

    def _sum(self, parts: Iterable[Scalar]) -> Scalar:
        parts = list(parts)
        constant = sum(part for part in parts if not isinstance(part, Expression))
        terms = [part for part in parts if isinstance(part, Expression)]
        while len(terms) > 1:
            terms = [Expression(self._between("\n      + ", group), Binding.SUM) for group in _groups(terms)]
        return self._difference(terms[0], -constant) if terms else float(constant)

    def _between(self, sign: str, parts: Sequence[Scalar]) -> tuple[str | Expression, ...]:
        later = (piece for part in parts[1:] for piece in (sign, self._piece(part, Binding.PRODUCT)))
        return self._piece(parts[0]), *later

    def _difference(self, left: Scalar, right: Scalar) -> Scalar:
        if isinstance(right, Expression):
            return self._infix(left, " - ", right, Binding.SUM)
        if not isinstance(left, Expression):
            return left - right
        return self._infix(left, " - " if right > 0 else " + ", abs(right), Binding.SUM) if right else left

    def _negative(self, scalar: Scalar) -> Scalar:
        if not isinstance(scalar, Expression):
            return -scalar
        return Expression(("-", self._piece(scalar, Binding.ATOM)), Binding.PRODUCT, "inline")

    def _product(self, left: Scalar, right: Scalar) -> Scalar:
        if not isinstance(right, Expression):
            left, right = right, left
        if not isinstance(left, Expression):
            if not isinstance(right, Expression):
                return left * right
            if abs(left) < _TINY or abs(left) == 1:
                return right if left == 1 else self._negative(right) if left == -1 else 0.0
        return self._infix(self._safe(left), " * ", self._safe(right), Binding.PRODUCT)

    def _dot(self, terms: Sequence[Scalar], weights: Floats) -> Scalar:
        return self._sum(
            self._product(terms[at], float(weights[at])) for at in np.flatnonzero(weights).tolist()
        )

    def _safe(self, factor: Scalar) -> Scalar:
        """A factor that cannot make a product underflow, where that would be an error."""
        if not (self._dialect.raises_on_underflow and isinstance(factor, Expression)):
            return factor
        if factor not in self._rounded:
            raised = self._infix(factor, " + ", _ROUNDER, Binding.SUM)
            self._rounded[factor] = self._infix(raised, " - ", _ROUNDER, Binding.SUM)
        return self._rounded[factor]

    def _exp(self, exponent: Scalar) -> Scalar:
        if not self._dialect.raises_on_underflow:
            return self._filled("EXP({0})", exponent)
        # One expression, so that the exponential cannot become a column and be computed for every row.
        lowest = self._piece(_LOWEST_EXPONENT)
        return self._filled(f"CASE WHEN {{0}} < {lowest} THEN 0 ELSE EXP({{0}}) END", exponent)

    def _greatest(self, scalars: Sequence[Scalar]) -> Scalar:
        if (key := tuple(scalars)) not in self._largest:
            opening = f"{self._dialect.greatest}("
            while len(scalars) > 1:
                scalars = [
                    Expression((opening, *self._between(", ", group), ")")) if len(group) > 1 else group[0]
                    for group in _groups(scalars)
                ]
            self._largest[key] = scalars[0]
        return self._largest[key]

    def _case(
        self, tests: Sequence[Scalar], results: Sequence[Scalar], subject: Scalar | None = None
    ) -> Scalar:
        """The result beside the first test that holds, or that equals ``subject``. Else the last one."""
        if len(set(results)) == 1:
            return results[0]
        pieces: list[str | Expression] = ["CASE"] if subject is None else ["CASE ", self._piece(subject)]
        for test, result in zip(tests, results[:-1], strict=True):
            pieces += [" WHEN ", self._piece(test), " THEN ", self._piece(result)]
        otherwise = self._piece(results[-1])
        return Expression(
            (*pieces, *([] if otherwise == "NULL" else [" ELSE ", otherwise]), " END"), nesting=3
        )

    def _switch(self, subject: Scalar, keys: Sequence[Scalar], results: Sequence[Scalar]) -> Scalar:
        """The last key needs no test, since the subject is one of them."""
        return self._case(keys[:-1], results, subject)

    def _looked_up(self, table: Any, positions: Sequence[Scalar]) -> Scalar:
        if not positions:
            return float(table)
        results = [self._looked_up(part, positions[1:]) for part in table]
        return self._switch(positions[0], range(len(results)), results)


def _groups(parts: Sequence[Scalar]) -> list[Sequence[Scalar]]:
    return [parts[start : start + _GROUP] for start in range(0, len(parts), _GROUP)]
