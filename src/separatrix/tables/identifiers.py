"""Recognising columns that tell rows apart instead of describing them."""

import re

import polars as pl

from separatrix.tables.numbers import whole_if_exact
from separatrix.tables.table import nameless

_INDEX_NAME = re.compile(r"(?i)unnamed[_:] ?\d+|__index_level_\d+__|")
_COUNTER_NAME = re.compile(r"(?i)index|idx|rows?([ ._]?(names?|num(ber)?|no))?|no\.?|nr\.?|#|obs|序号")
_ID_NAME = re.compile(r"(?i:(?:.*[ ._-])?(?:id|uuid|guid)|id[ ._-].*|.*编号)|.*[a-z](?:Id|ID)")
_FEWEST_ROWS = 20


def identifier_columns(frame: pl.DataFrame) -> dict[str, str]:
    """The columns that a model should leave out unless asked, each with the reason.

    >>> identifier_columns(pl.DataFrame({"PassengerId": [1, 2, 3], "age": [22, 38, 26]}))
    {'PassengerId': 'an identifier'}
    """
    reasons = {column.name: _reason(nameless(column), column.name) for column in frame}
    return {name: reason for name, reason in reasons.items() if reason}


def unnamed_indexes(frame: pl.DataFrame) -> list[str]:
    """The columns that hold the row names of pandas or R."""
    return [c.name for c in frame if _INDEX_NAME.fullmatch(c.name) and _reason(nameless(c), c.name)]


def _reason(column: pl.Series, name: str) -> str | None:
    if column.count() < 3:
        return None
    if column.dtype.is_float() and (column.head(100).drop_nulls() % 1 == 0).all():  # 1001.0, as pandas saves
        column = whole_if_exact(column)
    if column.dtype.is_integer():
        return _integer_reason(column.drop_nulls(), name)
    return _text_reason(column.drop_nulls(), name) if column.dtype == pl.String else None


def _integer_reason(values: pl.Series, name: str) -> str | None:
    """Distinct integers may be incomes or timestamps, so it takes a telling name or an exact count."""
    if _ID_NAME.fullmatch(name) and values.n_unique() > 0.9 * len(values):
        return "an identifier"
    # The index of each part of a table may start again.
    if _INDEX_NAME.fullmatch(name) and 2 * max(values.n_unique(), (values.diff() == 1).sum()) > len(values):
        return "an unnamed index"
    is_named_counter = _COUNTER_NAME.fullmatch(name)
    if is_named_counter and values.is_sorted() and values.n_unique() == len(values):
        return "a row number"
    counts_rows = len(values) >= 100 and values[0] in (0, 1) and values[-1] == values[0] + len(values) - 1
    return "a row number" if counts_rows and (values.diff().drop_nulls() == 1).all() else None


def _text_reason(values: pl.Series, name: str) -> str | None:
    """Levels that hardly ever recur cannot say anything about a new row."""
    if values.head(20_000).n_unique() <= min(len(values), 20_000) / 100:
        return None
    distinct = values.n_unique()
    if distinct == len(values) and _INDEX_NAME.fullmatch(name):
        return "an unnamed index"
    if distinct > 0.9 * len(values) and _ID_NAME.fullmatch(name):
        return "an identifier"
    if len(values) < _FEWEST_ROWS or distinct <= (0.7 if len(values) >= 100 else 0.9) * len(values):
        return None
    if (
        values.head(1000).str.count_matches(r"\p{Han}{2}|[^\s\p{Han}]+").cast(pl.Float64).to_numpy().mean()
        > 6
    ):
        return "free text (use --text to learn from its words)"
    return f"{distinct:,} different values in {len(values):,} rows"
