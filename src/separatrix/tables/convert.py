"""Turning a column's cells into typed values, once its format is settled."""

from collections.abc import Callable, Mapping

import polars as pl

from separatrix.core.column_format import ColumnFormat
from separatrix.tables import words
from separatrix.tables.dates import parse_dates
from separatrix.tables.numbers import parse_numbers


def convert(cells: pl.Series, form: ColumnFormat, merged: Mapping[str, str]) -> pl.Series:
    """The typed column. Every cell must already be known to suit ``form``."""
    if form.kind in ("category", "text", "empty"):
        return _words(words.as_text(cells), form, merged)
    if cells.dtype == pl.Null:
        cells = cells.cast(pl.String)
    if cells.dtype == pl.String and form.missing_values:
        cells = cells.set(words.clean(cells).is_in(form.missing_values), None)
    if form.kind == "boolean":
        return cells if cells.dtype == pl.Boolean else _by_distinct(words.as_text(cells), _truth)
    if form.kind in ("date", "datetime"):
        if cells.dtype == pl.String:
            order = form.date_order or "dmy"
            cells = _by_distinct(cells, lambda distinct: parse_dates(words.clean(distinct), order))
        return cells.cast(pl.Date if form.kind == "date" else pl.Datetime("us"))
    return _numbers(cells, form)


def _by_distinct(cells: pl.Series, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    values = parse(distinct)
    if values.dtype == pl.String and values.equals(distinct):
        return cells
    if distinct.is_empty():
        return cells.cast(values.dtype)
    return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)


def _truth(cells: pl.Series) -> pl.Series:
    lower = words.clean(cells).str.to_lowercase()
    return lower.replace_strict(words.TRUTH, default=None, return_dtype=pl.Boolean)


def _words(cells: pl.Series, form: ColumnFormat, merged: Mapping[str, str]) -> pl.Series:
    missing = words.USUAL_MISSING if form.missing_values is None else form.missing_values

    def tidy(texts: pl.Series) -> pl.Series:
        texts = words.clean(texts)
        texts = texts.set(texts.is_in(["", *missing]), None)
        return texts.replace(merged) if merged else texts

    return tidy(cells) if form.kind == "text" else _by_distinct(cells, tidy)


def _numbers(cells: pl.Series, form: ColumnFormat) -> pl.Series:
    dtype = pl.Int64 if form.kind == "integer" else pl.Float64
    if cells.dtype == pl.String:
        values = parse_numbers(cells, form.decimal or ".", dtype)
        if values.null_count() > cells.null_count():  # a model trained on 1 and 0 may be given true and false
            values = (
                values.fill_null(_by_distinct(cells, _truth).cast(dtype))
                if _has_truth(cells, values)
                else values
            )
    else:
        values = cells.cast(dtype)
    if dtype == pl.Float64 and values.is_nan().any():
        values = values.fill_nan(None)
    if form.missing_values:
        sentinels = pl.Series(form.missing_values).cast(pl.Float64, strict=False).drop_nulls()
        values = values.set(values.cast(pl.Float64).is_in(sentinels.to_list()), None)
    return values


def _has_truth(cells: pl.Series, values: pl.Series) -> bool:
    return bool(_truth(cells.filter(values.is_null()).unique()).count())
