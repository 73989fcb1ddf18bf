"""Excel workbooks, whose cells may be of any type in any column."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import fold, listing
from separatrix.tables import limits, words
from separatrix.tables.layout import SAMPLE_ROWS, Record, find_layout
from separatrix.tables.request import Request, Selection, select
from separatrix.tables.rows import data_rows
from separatrix.tables.sources import Source, Stream
from separatrix.tables.table import Cells, Origin

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_workbook(source: Source, stream: Stream, request: Request) -> Iterator[tuple[Cells, Selection]]:
    """Yield one sheet as one batch of text cells."""
    import fastexcel

    data = stream.read()
    try:
        _check_size(data, source)
        book = fastexcel.read_excel(data)
        frame = _sheet_text(book, _chosen_sheet(book, source, request))
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source.name} cannot be read as a workbook ({str(error).splitlines()[0]}). If it is a zip "
            "archive, unpack it; if it has a password or is damaged, save it again."
        ) from error
    rows = frame.head(10 * SAMPLE_ROWS).fill_null("").iter_rows()
    sample = [Record(number, [c.replace("\n", " ") for c in row]) for number, row in enumerate(rows, 1)]
    layout = find_layout(sample, source, request)
    selection = select(request, layout.names, source)
    body = frame[layout.first_line - 1 :, : len(layout.names)]
    body.columns = layout.names
    cells = Cells(
        body, np.arange(len(body)) + layout.first_line, Origin(source.name, "excel"), layout.unnamed
    )
    for batch in data_rows([cells], layout, source):
        yield replace(batch, frame=pl.DataFrame([_without_midnight(c) for c in batch.frame])), selection


def _check_size(data: bytes, source: Source) -> None:
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > limits.MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{source.name} unpacks to {size:,} bytes, above the limit of {limits.MAX_WORKBOOK_BYTES:,}. "
                "Save the sheet as CSV."
            )


def _chosen_sheet(book: "ExcelReader", source: Source, request: Request) -> str:
    names, given = book.sheet_names, source.options.sheet
    if given is not None:
        matches = [name for name in names if isinstance(given, str) and fold(name) == fold(given)]
        if matches:
            return matches[0]
        if str(given).isdecimal() and 1 <= int(given) <= len(names):
            return names[int(given) - 1]
        raise InputError(
            f"{source.name} has no sheet {given!r}. Name one of {listing(names)}, or count from 1."
        )
    if len(names) == 1:
        return names[0]
    sheets = ((name, book.load_sheet(name, header_row=None, n_rows=1)) for name in names)
    filled = [name for name, sheet in sheets if sheet.width and sheet.visible == "visible"] or names[:1]
    if len(filled) > 1:
        if expected := set(map(fold, request.expected)):  # a cover sheet often comes first
            filled.sort(key=lambda name: -len(expected & _first_cells(book, name)))
        source.notice(
            f"{source.name}: read the sheet {filled[0]!r}. "
            f"For {listing(filled[1:])}, set " + option("sheet") + "."
        )
    return filled[0]


def _first_cells(book: "ExcelReader", name: str) -> set[str]:
    top = pl.DataFrame(book.load_sheet(name, header_row=None, n_rows=50, dtypes="string"))
    return {fold(cell) for row in top.iter_rows() for cell in row if cell}


def _sheet_text(book: "ExcelReader", name: str) -> pl.DataFrame:
    """Every cell as text. fastexcel rounds numbers when it spells them, so they are read a second time."""
    texts = pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string"))
    numbers = pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float"))
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        was_rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(words.as_text(number).zip_with(was_rounded, text))
    return pl.DataFrame(columns)


def _without_midnight(cells: pl.Series) -> pl.Series:
    """Excel has no dates without a time, so a column of midnights is one of dates."""
    times = cells.filter(cells.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    if len(times) and times.str.ends_with(" 00:00:00").all():
        return cells.str.strip_suffix(" 00:00:00")
    return cells
