"""The steps of a query that lead from a table's cells to each class's score."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from separatrix.encoding.cells import spell
from separatrix.exports.recipe import Lookup, Recipe, refusal
from separatrix.exports.sql_dialects import Dialect, joined, number
from separatrix.exports.sql_query import Query

PLUS = "\n      + "


def class_scores(query: Query, recipe: Recipe) -> list[str]:
    """Add the steps, and return the columns of scores. A row with an unusable cell has NULL in all."""
    numbers, levels = _read_cells(query, recipe)
    terms = _terms(query, recipe, numbers, levels)
    forms = [_form(recipe, at, terms, levels) for at in range(len(recipe.bias))]
    if recipe.peaks is not None:
        each = len(forms) // len(recipe.peaks)
        squares = [f"power({form}, 2)" for form in forms]
        forms = [
            f"{number(peak)} - 0.5e0 * ({joined(PLUS, squares[at * each : (at + 1) * each])})"
            for at, peak in enumerate(recipe.peaks)
        ]
    if len(forms) == 1:
        query.step("margin", {"margin": forms[0]})
        forms = ["-margin", "margin"]
    return query.numbered("scores", "s", forms)


def case(subject: str, branches: Iterable[tuple[object, object]], otherwise: object = None) -> str:
    """The result of the first branch whose value equals ``subject``."""
    whens = " ".join(f"WHEN {value} THEN {result}" for value, result in branches)
    if not whens:
        return str(otherwise)
    return f"CASE {subject} {whens}{'' if otherwise is None else f' ELSE {otherwise}'} END"


def minus(value: str, amount: float) -> str:
    """``value − amount``, written as people would."""
    return f"{value} {'-' if amount > 0 else '+'} {number(abs(amount))}" if amount else value


def _read_cells(query: Query, recipe: Recipe) -> tuple[list[str], list[str]]:
    """The columns of floats, and of each categorical cell's row in its lookup."""
    dialect, numbers = query.dialect, {}
    for at, column in enumerate(recipe.model.encoding.numeric_columns):
        if column.unit not in dialect.readers:
            feature = f"the {column.unit} column {column.name!r}, having no such type"
            raise refusal(dialect.title, feature, "Make it a number and fit again.")
        numbers[f"x{at}"] = dialect.readers[column.unit].format(query.column(column.name))
    levels = {
        f"level{at}": _lookup_row(dialect, lookup, query.column(lookup.column.name))
        for at, lookup in enumerate(recipe.lookups)
    }
    query.step("cells", numbers | levels)
    return list(numbers), list(levels)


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


def _terms(query: Query, recipe: Recipe, numbers: list[str], levels: list[str]) -> list[str]:
    """Each dense term less its centre. Products stay expressions, as there may be too many for columns."""
    if not numbers:
        return []
    imputation, polynomial = recipe.model.encoding.imputation, recipe.polynomial

    def measured(at: int, origin: float, bounded: str, largest: float) -> str:
        cell = numbers[at]
        fill = f"WHEN {cell} IS NULL THEN {number(imputation.means[at] - origin)} " if imputation else ""
        return f"CASE {fill}WHEN abs({bounded}) <= {number(largest)} THEN {minus(cell, origin)} END"

    values = [measured(at, recipe.centre[at], cell, recipe.largest_cell) for at, cell in enumerate(numbers)]
    for at in imputation.indicated if imputation else ():
        centre = recipe.centre[len(values)]
        values.append(f"CASE WHEN {numbers[at]} IS NULL THEN {number(1 - centre)} ELSE {number(-centre)} END")
    terms = {f"t{at}": value for at, value in enumerate(values)}
    factors = {
        f"f{at}": measured(at, origin, minus(numbers[at], origin), recipe.largest_factor)
        for at, origin in enumerate(polynomial.origins if polynomial else ())
    }
    query.step("terms", terms | factors, levels)
    products = zip(polynomial.factors() if polynomial else (), recipe.centre[len(terms) :], strict=True)
    return [*terms, *(f"({minus(' * '.join(f'f{j}' for j in term), centre)})" for term, centre in products)]


def _form(recipe: Recipe, form: int, terms: Sequence[str], levels: Sequence[str]) -> str:
    # A zero weight still passes a NULL on. A sum of squares needs that from only one of a class's forms.
    is_sparse = recipe.peaks is not None and form % (len(recipe.bias) // len(recipe.peaks)) > 0
    weighted = zip(recipe.weights[:, form].tolist(), terms, strict=True)
    parts = [f"{number(weight)} * {term}" for weight, term in weighted if weight or not is_sparse]
    for lookup, level in zip(recipe.lookups, levels, strict=True):
        added = case(level, enumerate(map(number, lookup.table[:, form].tolist())))
        parts.append(f"CAST({added} AS DOUBLE PRECISION)")
    # The bias comes last, as in the library, so that a large one rounds the sum only once.
    return joined(PLUS, [*parts, number(recipe.bias[form])])
