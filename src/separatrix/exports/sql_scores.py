"""The steps of a query that lead from a table's cells to each class's score."""

from collections.abc import Iterator
from contextlib import suppress

from separatrix.core.arrays import Ints
from separatrix.encoding.cells import spell
from separatrix.exports.plan import Indicators, Linear, Lookup, Numbers, Plan, Products, Step, refusal
from separatrix.exports.sql_query import Dialect, Query, case, joined, minus, number

PLUS = "\n      + "


def class_scores(query: Query, plan: Plan) -> list[str]:
    """Add the steps, and return the columns of scores. A row with an unusable cell has NULL in all."""
    columns = _Columns(query, plan)
    by_step = [columns.summands(step) for step in plan.steps]
    columns.select()
    # The bias comes last, as in the library, so that a large one rounds the sum only once.
    forms = [
        joined(PLUS, [*(part for summands in by_step for part in summands[at]), number(bias)])
        for at, bias in enumerate(plan.bias)
    ]
    if plan.peaks is not None:
        each = len(forms) // len(plan.peaks)
        squares = [f"power({form}, 2)" for form in forms]
        forms = [
            f"{number(peak)} - 0.5e0 * ({joined(PLUS, squares[at * each : (at + 1) * each])})"
            for at, peak in enumerate(plan.peaks)
        ]
    if len(forms) == 1:
        query.step("margin", {"margin": forms[0]})
        forms = ["-margin", "margin"]
    return query.numbered("scores", "s", forms)


class _Columns:
    """The first two steps of the query, which read cells and make terms of them, each expression once."""

    def __init__(self, query: Query, plan: Plan) -> None:
        self._query, self._sources = query, plan.model.encoding.source_columns
        self._cells: dict[str, str] = {}
        self._terms: dict[str, str] = {}
        self._forms_of_a_score = 1 if plan.peaks is None else len(plan.bias) // len(plan.peaks)

    def summands(self, step: Step) -> list[list[str]]:
        """For each form, what the step adds to it."""
        match step:
            case Lookup():
                cell = self._cell(
                    _lookup_row(self._query.dialect, step, self._query.column(step.column.name))
                )
                self._terms[cell] = cell
                added = (case(cell, enumerate(map(number, rows))) for rows in step.weights.T.tolist())
                return [[f"CAST({value} AS DOUBLE PRECISION)"] for value in added]
            case Linear():
                terms = list(self._numbers(step.numbers))
            case Indicators():
                cells = self._floats(step.positions)
                terms = [self._term(f"CASE WHEN {cell} IS NULL THEN 1e0 ELSE 0e0 END") for cell in cells]
            case Products():  # they stay expressions, as there may be too many for columns
                numbers = list(self._numbers(step.numbers))
                products = (" * ".join(numbers[at] for at in factors) for factors in step.factors)
                terms = [f"({minus(*pair)})" for pair in zip(products, step.centre, strict=True)]
        # A zero weight still passes a NULL on. A sum of squares needs that from only one of its forms.
        return [
            [
                f"{number(weight)} * {term}"
                for weight, term in zip(weights, terms, strict=True)
                if weight or not form % self._forms_of_a_score
            ]
            for form, weights in enumerate(step.weights.T.tolist())
        ]

    def select(self) -> None:
        """Add both steps to the query."""
        self._query.step("cells", {name: value for value, name in self._cells.items()})
        if any(name != value for value, name in self._terms.items()):
            self._query.step("terms", {name: value for value, name in self._terms.items()})

    def _cell(self, value: str) -> str:
        return self._cells.setdefault(value, f"x{len(self._cells)}")

    def _term(self, value: str) -> str:
        return self._terms.setdefault(value, f"t{len(self._terms)}")

    def _floats(self, positions: Ints) -> Iterator[str]:
        dialect = self._query.dialect
        for column in map(self._sources.__getitem__, positions.tolist()):
            if column.holds not in dialect.readers:
                feature = f"the {column.holds} column {column.name!r}, having no such type"
                raise refusal(dialect.title, feature, "Make it a number and fit again.")
            yield self._cell(dialect.readers[column.holds].format(self._query.column(column.name)))

    def _numbers(self, numbers: Numbers) -> Iterator[str]:
        means, largest = numbers.means, number(numbers.largest)
        for at, cell in enumerate(self._floats(numbers.positions)):
            origin = numbers.origins[at]
            fill = "" if means is None else f"WHEN {cell} IS NULL THEN {number(means[at] - origin)} "
            value = minus(cell, origin)
            yield self._term(f"CASE {fill}WHEN abs({value}) <= {largest} THEN {value} END")


def _lookup_row(dialect: Dialect, lookup: Lookup, cell: str) -> str:
    # Databases differ in how they write a float or a decimal, so those are also compared as numbers.
    by_value = [] if dialect.nan is None else [(dialect.nan, lookup.missing)]
    for row, level in enumerate(lookup.column.levels):
        with suppress(ValueError):
            if abs(value := float(level)) < 2**53 and spell(value) == level:
                by_value.append((number(value), row))
    otherwise = case(dialect.level_number.format(cell), by_value, lookup.unseen)
    by_text = [(dialect.literal(text), row) for text, row in lookup.rows_by_text().items()]
    found = case(dialect.level_text.format(cell), by_text, otherwise)
    return f"CASE WHEN {cell} IS NULL THEN {lookup.missing} ELSE {found} END"
