"""Reading a table's cells in SQL: numbers, the positions of levels, and sums over tokens."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.encoding import Column, TextColumn
from separatrix.exports.spellings import by_duration, by_moment, by_number, by_text
from separatrix.exports.sql_query import Expression, Query
from separatrix.exports.tokens import tokens_name
from separatrix.exports.values import refusal
from separatrix.model.reasons import LEADING_WORDS


def cell(text: str) -> Expression:
    """An expression that reads the table."""
    return Expression((text,), place="cell")


def number_cell(query: Query, column: Column) -> Expression:
    """A cell as a float, which for a date or a duration is in microseconds."""
    readers = (
        dict.fromkeys(["boolean", "categorical"], query.dialect.readers["number"]) | query.dialect.readers
    )
    if column.holds not in readers:
        feature = f"the {column.holds} column {column.name!r}"
        raise refusal(query.dialect.title, feature, "Make it a number and fit again.")
    return cell(readers[column.holds].format(query.column(column.name)))


def level_cell(query: Query, name: str, levels: Sequence[str]) -> Expression:
    """A cell's position among the levels, which "unseen" and then "missing" follow."""
    dialect, column = query.dialect, query.column(name)
    found, missing = str(len(levels)), len(levels) + 1
    # Databases differ in how they write floats, decimals and times, so those are also compared by value.
    for unit, matches in ("number", by_number), ("date", by_moment), ("duration", by_duration):
        if unit in dialect.typed and (known := list(matches(levels))):
            value = dialect.typed[unit].format(column)
            if unit == "number" and dialect.is_nan:
                found = f"CASE WHEN {dialect.is_nan.format(value)} THEN {missing} ELSE {found} END"
            found = _case(value, ((dialect.literal(key), at) for key, at in known), found)
    if texts := by_text(levels):
        branches = ((dialect.literal(text + dialect.suffix), at) for text, at in texts.items())
        found = _case(dialect.text.format(column), branches, found)
    return cell(f"CASE WHEN {column} IS NULL THEN {missing} ELSE {found} END")


class WordRanking(NamedTuple):
    """By what words add to these ``outputs`` times ``sign``, measured from their ``means``."""

    means: dict[str, Floats]
    outputs: list[int]
    sign: int


def word_cells(
    query: Query, column: TextColumn, weights: Floats, ranking: WordRanking | None
) -> tuple[list[Expression], list[Expression]]:
    """A text's terms times ``weights``, from its tokens; and its leading words for each ranked output.

    Each distinct list of tokens is scored once and joined back by its digest, since a table need have no key.
    """
    dialect, tokens = query.dialect, query.column(tokens_name(column.name))
    listed = dialect.as_text(tokens)
    digest = (dialect.digest or dialect.spelled("SHA2({0}, 256)")).format(listed)
    texts = query.step(
        "texts", [f"{digest} AS digest", f"MIN({listed}) AS list"], f"{query.table} GROUP BY {digest}"
    )
    token = dialect.text.format(dialect.token)
    counts = query.step(
        "counts",
        ["texts.digest", f"{token} AS word", "COUNT(*) AS times"],
        f"{texts} AS texts{dialect.tokens} GROUP BY texts.digest, {token}",
    )
    times = "counts.times"
    if column.sublinear_tf:
        times = dialect.spelled("(1 + LN(CAST({0} AS DOUBLE)))").format(times)
    size, names = f"{times} * vocabulary.column2", [f"sum{at}" for at in range(weights.shape[1])]
    length = f"SQRT(SUM({size} * ({size})))"
    items = [f"SUM({size} * vocabulary.column{at}) / {length} AS {name}" for at, name in enumerate(names, 3)]
    means = [ranking.means[column.name]] if ranking else []
    table = _table(query, column.vocabulary, np.column_stack([column.idf, weights, *means]))
    if ranking:  # it is read twice
        table = f"{query.step('vocabulary', ['*'], table)} AS vocabulary"
    known = f"{counts} AS counts JOIN {table} ON counts.word = {dialect.text.format('vocabulary.column1')}"
    sums = query.step("words", ["counts.digest", *items], f"{known} GROUP BY counts.digest")
    query.join(sums, f"{sums}.digest = {digest}")
    zero = dialect.literal(0.0)
    cells = [
        cell(f"CASE WHEN {tokens} IS NOT NULL THEN COALESCE({sums}.{name}, {zero}) END") for name in names
    ]
    if not ranking:
        return cells, []
    term = f"{size} / SQRT(SUM({size} * ({size})) OVER (PARTITION BY counts.digest))"
    excess = f"({term} - vocabulary.column{len(names) + 3}) * {ranking.sign}"
    effects = (f"{excess} * vocabulary.column{at + 3} AS effect{at}" for at in ranking.outputs)
    items = ["counts.digest", "counts.word", f"{dialect.as_text('vocabulary.column1')} AS spelled", *effects]
    leading = _leading_words(query, query.step("effects", items, known), ranking.outputs)
    query.join(leading, f"{leading}.digest = {digest}")
    return cells, [cell(f"{leading}.words{at}") for at in ranking.outputs]


def _leading_words(query: Query, effects: str, outputs: list[int]) -> str:
    """A step that lists each text's words of greatest positive effect, as ``reasons`` does."""
    order = "ROW_NUMBER() OVER (PARTITION BY digest ORDER BY effect{0} DESC, word)"
    places = (f"CASE WHEN effect{at} > 0 THEN {order.format(at)} END AS place{at}" for at in outputs)
    ranked = query.step("places", ["digest", "spelled", *places], effects)
    join, comma, nothing = query.dialect.spelled("{0} || {1}").format, *map(query.dialect.literal, (", ", ""))
    lists = []
    for at in outputs:
        first, *later = (f"MAX(CASE WHEN place{at} = {n + 1} THEN spelled END)" for n in range(LEADING_WORDS))
        listed = reduce(join, (f"COALESCE({join(comma, word)}, {nothing})" for word in later), first)
        lists.append(f"{listed} AS words{at}")
    return query.step("leading", ["digest", *lists], f"{ranked} GROUP BY digest")


def _table(query: Query, words: Sequence[str], numbers: Floats) -> str:
    """Its columns have the names that SQLite gives them."""
    dialect, names = query.dialect, [f"column{at + 1}" for at in range(1 + numbers.shape[1])]
    numbers = np.where(np.abs(numbers) < 1e-160, 0, numbers)  # so that no product underflows
    rows = (
        dialect.row.format(", ".join(map(dialect.literal, [word, *row])))
        for word, row in zip(words, numbers.tolist(), strict=True)
    )
    types = ", ".join(f"{name} {'FLOAT64' if at else 'STRING'}" for at, name in enumerate(names))
    return dialect.table.format(rows=",\n      ".join(rows), names=", ".join(names), types=types)


def _case(subject: str, branches: Iterable[tuple[str, int]], otherwise: str) -> str:
    return f"CASE {subject} {' '.join(f'WHEN {key} THEN {at}' for key, at in branches)} ELSE {otherwise} END"
