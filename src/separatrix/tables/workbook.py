"""Excel workbooks, whose cells may be of any type in any column."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Literal
from xml.etree import ElementTree

import numpy as np
import polars as pl

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import fold, listing
from separatrix.tables import limits, words
from separatrix.tables.layout import SAMPLE_ROWS, Layout, Record, find_layout, rows_to_skip
from separatrix.tables.request import Request, Selection, numbered_names, select
from separatrix.tables.rows import data_rows
from separatrix.tables.sources import Source, Stream
from separatrix.tables.table import Cells, Origin, nameless

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_MERGED = re.compile(rb'mergeCell +ref="([A-Z]{1,3})(\d{1,7}):[A-Z]+(\d{1,7})"')


def read_workbook(source: Source, stream: Stream, request: Request) -> Iterator[tuple[Cells, Selection]]:
    """Yield one sheet as one batch of text cells."""
    import fastexcel

    data = stream.read()
    try:
        _check_size(data, source)
        book = fastexcel.read_excel(data)
        name = _chosen_sheet(book, source, request)
        frame = _sheet_text(book, name, data)
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source.name} cannot be read as a workbook ({str(error).splitlines()[0]}). If it is a zip "
            "archive, unpack it; if it has a password or is damaged, save it again."
        ) from error
    layout = _layout(frame, source, request)
    selection = select(request, layout.names, source)
    body = frame[layout.first_line - 1 :, : len(layout.names)]
    body.columns = layout.names
    for wanted in selection.wanted:
        if not wanted.saved or wanted.saved.kind not in ("date", "datetime"):
            position = layout.names.index(wanted.column)
            clocks = _as_clocks(nameless(body[wanted.column]), book, name, position, layout.first_line - 1)
            body.replace_column(position, clocks.alias(wanted.column))
    cells = Cells(
        body, np.arange(len(body)) + layout.first_line, Origin(source.name, "excel"), layout.unnamed
    )
    for batch in data_rows([cells], layout, source):
        columns = [_without_midnight(nameless(column)).alias(column.name) for column in batch.frame]
        yield replace(batch, frame=pl.DataFrame(columns)), selection


def _layout(sheet: pl.DataFrame, source: Source, request: Request) -> Layout:
    def sample(skipped: int) -> list[Record]:
        rows = enumerate(sheet.slice(skipped, 10 * SAMPLE_ROWS).fill_null("").iter_rows(), skipped + 1)
        return [Record(number, [cell.replace("\n", " ") for cell in row]) for number, row in rows]

    return find_layout(sample(rows_to_skip(sample, source, request)), source, request)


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
        if (found := _sheet_called(given, names)) is not None:
            return found
        raise InputError(
            f"{source.name} has no sheet {given!r}. Name one of {listing(names)}, or count from 1."
        )
    if len(names) == 1:
        return names[0]
    trained = _sheet_called(source.options.trained.sheet or "", names)
    if trained is not None and _columns_found(book, trained, source, request):
        return trained
    sheets = ((name, book.load_sheet(name, header_row=None, n_rows=1)) for name in names)
    filled = [name for name, sheet in sheets if sheet.width and sheet.visible == "visible"] or names[:1]
    if len(filled) > 1:
        if request.expected:  # a cover sheet or a list of the variables often comes first
            filled.sort(key=lambda name: -_columns_found(book, name, source, request))
        source.notice(
            f"{source.name}: read the sheet {filled[0]!r}. "
            f"For {listing(filled[1:])}, set " + option("sheet") + "."
        )
    return filled[0]


def _sheet_called(given: str | int, names: list[str]) -> str | None:
    matches = [name for name in names if isinstance(given, str) and fold(name) == fold(given)]
    if str(given).isdecimal() and 1 <= int(given) <= len(names):
        matches.append(names[int(given) - 1])
    return matches[0] if matches else None


def _columns_found(book: "ExcelReader", name: str, source: Source, request: Request) -> int:
    """How many of the columns asked for a sheet's header has."""
    rows = SAMPLE_ROWS + (source.options.skip_rows or source.options.trained.skip_rows or 0)
    top = pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, n_rows=rows, dtypes="string"))
    with suppress(InputError):
        layout = _layout(top, source.quiet(), request)
        names = numbered_names(len(layout.names)) if layout.header is None else layout.names
        return len(set(map(fold, request.expected)) & set(map(fold, names)))
    return 0


def _sheet_text(book: "ExcelReader", name: str, data: bytes) -> pl.DataFrame:
    """Every cell as text. fastexcel rounds numbers when it spells them, so they are read a second time."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    texts = pl.DataFrame(sheet)
    numbers = pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float"))
    merged = _merged_down(data, name) if any(column.has_nulls() for column in texts) else {}
    columns = []
    for text, number, about in zip(texts, numbers, sheet.selected_columns, strict=True):
        was_rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        cells = words.as_text(number).zip_with(was_rounded, text)
        if spans := merged.get(about.absolute_index):
            rows = np.arange(len(cells))
            for first, last in spans:
                rows[first : last + 1] = first
            cells = cells.gather(rows)
        columns.append(cells)
    return pl.DataFrame(columns)


def _merged_down(data: bytes, name: str) -> dict[int, list[tuple[int, int]]]:
    """For each column of an .xlsx sheet, the first and last rows of its merged cells, from 0."""
    spans: dict[int, list[tuple[int, int]]] = {}
    with suppress(zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError):  # another format
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            about = next(sheet.attrib for sheet in sheets if sheet.get("name") == name)
            key = next(value for attribute, value in about.items() if attribute.endswith("}id"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
            text = archive.read(posixpath.join("xl", target).lstrip("/"))
        for letters, first, last in _MERGED.findall(text):
            column = sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1])) - 1
            spans.setdefault(column, []).append((int(first) - 1, int(last) - 1))
    return spans


def _as_clocks(cells: pl.Series, book: "ExcelReader", name: str, position: int, above: int) -> pl.Series:
    """Times of day and durations as hours, minutes and seconds. fastexcel spells them as dates near 1900."""
    if not cells.str.contains(r"^(?:1899|190\d)-\d\d-\d\d \d\d:").any():
        return cells

    def load(dtype: Literal["duration"] | None) -> pl.Series:
        sheet = book.load_sheet(name, header_row=None, skip_rows=above, dtypes=dtype, schema_sample_rows=None)
        return pl.DataFrame(sheet).to_series(position)

    ticks = load("duration").dt.total_milliseconds()
    if (ticks >= 2 * 86_400_000).any() and load(None).dtype != pl.Duration:  # a shift may end after midnight
        return cells
    size = pl.first().abs()
    parts = ((size // 60_000 % 60, 2), (size // 1000 % 60, 2), (size % 1000, 3))
    sign = pl.when(pl.first() < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    clock = pl.format(
        "{}{}:{}:{}.{}", sign, size // 3_600_000, *(n.cast(pl.String).str.zfill(w) for n, w in parts)
    )
    return ticks.to_frame().select(clock).to_series().str.strip_suffix(".000").fill_null(cells)


def _without_midnight(cells: pl.Series) -> pl.Series:
    """Excel has no dates without a time, so a column of midnights is one of dates."""
    times = cells.filter(cells.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    if len(times) and times.str.ends_with(" 00:00:00").all():
        return cells.str.strip_suffix(" 00:00:00")
    return cells
