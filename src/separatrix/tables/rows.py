"""Leaving out rows that are not data: blank ones, repeated headers, totals and footnotes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from separatrix.tables.evidence import NAME_FORMS, form_of
from separatrix.tables.layout import Layout
from separatrix.tables.sources import Source
from separatrix.tables.table import Cells, nameless
from separatrix.tables.words import SPACES

_TOTAL = re.compile(
    r"(?i)((grand )?totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|合计|总计|合計) ?:?"
)


def data_rows(batches: Iterable[Cells], layout: Layout, source: Source) -> Iterator[Cells]:
    """The batches without such rows. There is always at least one batch, which may be empty."""
    for number, batch in enumerate(_until_end(batches, source)):
        if not number:
            batch = _without_rule(batch, source)
        yield _without_repeats(_without_blanks(batch, source), layout, source)


def _until_end(batches: Iterable[Cells], source: Source) -> Iterator[Cells]:
    """The batches without what stands below the data."""
    held: list[Cells] = []  # the last batch that has data, and the blank ones after it
    for batch in batches:
        if _filled_height(batch):
            yield from (earlier for earlier in held if len(earlier.lines))
            held = []
        held.append(batch)
    if not held:
        return
    last = _without_blank_end(held[0])
    blank = [*held[0].lines[len(last.lines) :][:1], *(line for cells in held[1:] for line in cells.lines[:1])]
    if blank and source.answers_each_row:
        place = last.origin.place(int(blank[0]))
        source.notice(f"{place} is blank and no data follows, so the output ends above it.")
    yield _without_blank_end(_without_total(_without_footnotes(last, source), source))


def _filled_height(batch: Cells) -> int:
    """The number of rows down to the last that is not blank."""
    height = len(batch.lines)
    if blank_rows(batch.frame.tail(1)).is_empty():
        return height
    rows = blank_rows(batch.frame).to_numpy()
    return height - int(np.count_nonzero(rows == np.arange(height - len(rows), height)))


def _without_blank_end(batch: Cells) -> Cells:
    return _head(batch, _filled_height(batch))


def _head(batch: Cells, height: int) -> Cells:
    return replace(batch, frame=batch.frame.head(height), lines=batch.lines[:height])


def _texts(row: Iterable[object]) -> list[str]:
    return ["" if cell is None else str(cell).strip(SPACES) for cell in row]


def blank_rows(frame: pl.DataFrame) -> pl.Series:
    """Indices of the rows that hold nothing. Alone on a line, a pair of quotes is a missing value."""
    rows = _matching(frame, [""] * frame.width)
    if frame.dtypes == [pl.String]:
        return rows.filter(nameless(frame.to_series()).gather(rows).ne_missing(""))
    return rows


def _matching(frame: pl.DataFrame, texts: list[str]) -> pl.Series:
    """Indices of the rows whose cells are ``texts``. Most batches are cleared by their first column."""
    rows, dtypes = None, frame.dtypes
    for position in sorted(range(frame.width), key=lambda p: dtypes[p] == pl.String):
        cells = nameless(frame.to_series(position))
        cells = cells if rows is None else cells.gather(rows)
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
    filled = list(filter(None, _texts(batch.frame.row(0))))
    if not filled or any(text.strip("-–—=:") for text in filled):
        return batch
    source.notice(f"{batch.place(0)} holds only dashes and was left out.")
    return _drop(batch, pl.Series([0]))


def _without_blanks(batch: Cells, source: Source) -> Cells:
    if batch.frame.width == 1:  # here a blank line is a missing value
        return batch
    rows = blank_rows(batch.frame)
    if rows.is_empty():
        return batch
    if not source.answers_each_row:
        return _drop(batch, rows)
    source.notice(
        f"{batch.place(rows[0])} is blank. To keep the output in line with the "
        "file, blank rows among the data count as rows whose every value is missing.",
        "blank rows",
    )
    return batch


def _without_footnotes(batch: Cells, source: Source) -> Cells:
    """Leave out lone remarks below a blank row, which a spreadsheet pads to the table's width."""
    if batch.frame.width < 3:
        return batch
    height, remark, found = len(batch.lines), None, None
    for row in range(height - 1, max(height - 20, 0), -1):
        filled = list(filter(None, _texts(batch.frame.row(row))))
        if not filled:
            found = remark
        elif len(filled) == 1 and form_of(filled[0]) == "word":
            remark = row, filled[0]
        else:
            break
    if found is None:
        return batch
    notice_remark(source, batch.place(found[0]), found[1])
    return _without_blank_end(_head(batch, found[0]))


def notice_remark(source: Source, place: str, text: str) -> None:
    """Say that a remark below the table was left out."""
    source.notice(f"{place}: skipped what stands below the table ({text[:60]!r}).")


def _without_repeats(batch: Cells, layout: Layout, source: Source) -> Cells:
    if layout.header is None or len(layout.header) < 2:
        return batch
    rows = _matching(batch.frame, layout.header)
    if rows.is_empty():
        return batch
    place = batch.place(rows[0])
    source.notice(f"{place} repeats the header. Such rows were left out.", "repeated header")
    titles = [row - 1 for row in rows if row and _is_title(batch, row - 1)]
    for row in titles:
        notice_title(source, batch.place(row), "".join(_texts(batch.frame.row(row))))
    return _drop(batch, pl.Series([*rows, *titles]))


def _is_title(batch: Cells, row: int) -> bool:
    """Whether a row has only a first cell, of words that no other row has there."""
    first, *rest = batch.frame.row(row)
    is_lone = isinstance(first, str) and not any(_texts(rest)) and form_of(first.strip(SPACES)) in NAME_FORMS
    return is_lone and (nameless(batch.frame.to_series()) == first).sum() == 1


def notice_title(source: Source, place: str, text: str) -> None:
    """Say that the title above a repeated header was left out."""
    source.notice(
        f"{place} is the title of a section ({text[:60]!r}). Titles were left out, and the sections read as "
        "one table. To tell them apart, add a column.",
        "section title",
    )


def _without_total(batch: Cells, source: Source) -> Cells:
    """Leave out a last row that has one word, such as "Total", found nowhere else in its column."""
    if len(batch.lines) < 3:
        return batch
    last = _texts(batch.frame.row(-1))
    filled = [position for position, cell in enumerate(last) if cell]
    if len(filled) < 2 or not _TOTAL.fullmatch(last[filled[0]]):
        return batch
    labels = nameless(batch.frame.to_series(filled[0])).str.strip_chars(SPACES)
    if (labels == last[filled[0]]).sum() > 1 or any(form_of(last[p]) == "word" for p in filled[1:]):
        return batch
    source.notice(f"{batch.place(-1)} is a row of totals and was left out.")
    return _head(batch, len(batch.lines) - 1)
