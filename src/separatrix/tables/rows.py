"""Leaving out rows that are not data: blank ones, repeated headers, and totals."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from separatrix.tables.evidence import form_of
from separatrix.tables.layout import Layout
from separatrix.tables.sources import Source
from separatrix.tables.table import Cells
from separatrix.tables.words import SPACES

_TOTAL = re.compile(
    r"(?i)((grand )?totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|合计|总计|合計) ?:?"
)


def data_rows(batches: Iterable[Cells], layout: Layout, source: Source) -> Iterator[Cells]:
    """The batches without such rows. There is always at least one batch, which may be empty."""
    held = None
    for batch in batches:
        if held is None:
            batch = _without_rule(batch, source)
        batch = _without_repeats(_without_blanks(batch, source), layout, source)
        if held is not None and len(batch.lines) and len(held.lines):
            yield held
        if held is None or len(batch.lines):
            held = batch
    if held is not None:
        yield _without_total(_without_blank_end(held), source)


def _matching(frame: pl.DataFrame, texts: list[str]) -> pl.Series:
    """Indices of the rows whose cells are ``texts``. Most batches are cleared by their first column."""
    rows, dtypes = None, frame.dtypes
    for position in sorted(range(frame.width), key=lambda p: dtypes[p] == pl.String):
        cells = frame.to_series(position) if rows is None else frame.to_series(position).gather(rows)
        if cells.dtype == pl.String:
            found = (cells.str.strip_chars(SPACES).fill_null("") == texts[position]).arg_true()
        else:
            found = cells.is_null().arg_true().head(0 if texts[position] else len(cells))
        rows = found if rows is None else rows.gather(found)
        if rows.is_empty():
            break
    return pl.Series(dtype=pl.UInt32) if rows is None else rows


def _drop(batch: Cells, rows: pl.Series) -> Cells:
    keep = np.ones(len(batch.lines), dtype=bool)
    keep[rows.to_numpy()] = False
    return batch.filter(keep)


def _without_rule(batch: Cells, source: Source) -> Cells:
    """Leave out a row of dashes under the header: a rule, or a row of units where there are none."""
    if len(batch.lines) < 2 or batch.frame.width < 2:
        return batch
    filled = [text for cell in batch.frame.row(0) if cell is not None and (text := str(cell).strip(SPACES))]
    if not filled or any(text.strip("-–—=:") for text in filled):
        return batch
    source.notice(f"{batch.origin.place(int(batch.lines[0]))} holds only dashes and was left out.")
    return _drop(batch, pl.Series([0]))


def _without_blanks(batch: Cells, source: Source) -> Cells:
    if batch.frame.width == 1:  # here a blank line is a missing value
        return batch
    rows = _matching(batch.frame, [""] * batch.frame.width)
    if rows.is_empty():
        return batch
    if source.answers_each_row and rows[0] + len(rows) < len(batch.lines):  # some row of data follows one
        place = batch.origin.place(int(batch.lines[rows[0]]))
        source.notice(f"{place} is blank. Blank rows get no row in the output.", "blank rows")
    return _drop(batch, rows)


def _without_blank_end(batch: Cells) -> Cells:
    if batch.frame.width > 1:
        return batch
    filled = np.setdiff1d(np.arange(len(batch.lines)), _matching(batch.frame, [""]).to_numpy())
    return batch.filter(np.arange(len(batch.lines)) <= filled.max(initial=-1))


def _without_repeats(batch: Cells, layout: Layout, source: Source) -> Cells:
    if layout.header is None or len(layout.header) < 2:
        return batch
    rows = _matching(batch.frame, layout.header)
    if rows.is_empty():
        return batch
    place = batch.origin.place(int(batch.lines[rows[0]]))
    source.notice(f"{place} repeats the header. Such rows were left out.", "repeated header")
    return _drop(batch, rows)


def _without_total(batch: Cells, source: Source) -> Cells:
    """Leave out a last row that has one word, such as "Total", found nowhere else in its column."""
    if len(batch.lines) < 3:
        return batch
    last = ["" if cell is None else str(cell).strip(SPACES) for cell in batch.frame.row(-1)]
    filled = [position for position, cell in enumerate(last) if cell]
    if len(filled) < 2 or not _TOTAL.fullmatch(last[filled[0]]):
        return batch
    labels = batch.frame.to_series(filled[0]).str.strip_chars(SPACES)
    if (labels == last[filled[0]]).sum() > 1 or any(form_of(last[p]) == "word" for p in filled[1:]):
        return batch
    source.notice(f"{batch.origin.place(int(batch.lines[-1]))} is a row of totals and was left out.")
    return _drop(batch, pl.Series([len(batch.lines) - 1]))
