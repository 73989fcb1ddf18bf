"""The ways into the reader: a whole table, batches for a known model, and batches typed by the whole file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import polars as pl

from separatrix.core.column_format import ColumnFormat
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.tables.delimited import read_delimited
from separatrix.tables.libsvm import Extent, densified, read_libsvm
from separatrix.tables.packages import read_arff, read_package
from separatrix.tables.parquet import read_parquet
from separatrix.tables.request import Request, Selection
from separatrix.tables.sources import BLOCK_BYTES, ReadOptions, Source, SourceLike
from separatrix.tables.structured import read_json
from separatrix.tables.survey import Survey
from separatrix.tables.table import Cells, Table, concatenated
from separatrix.tables.workbook import read_workbook

_Kept = TypeVar("_Kept")
_READERS = {
    "parquet": read_parquet,
    "excel": read_workbook,
    "jsonl": read_json,
    "libsvm": read_libsvm,
    "arff": read_arff,
    **dict.fromkeys(("stata", "spss", "sas"), read_package),
}
# Options that only some formats take, after the words for those.
_ONLY_FOR = {
    "sheet": ("a workbook", "excel"),
    "skip_rows": ("CSV or a workbook", "csv", "tsv", "excel"),
    "zero_based": ("LIBSVM text", "libsvm"),
}


def read_table(
    source: SourceLike,
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    date_order: str | None = None,
    format: str | None = None,
    categorical: Sequence[str] = (),
    text: Sequence[str] = (),
    missing_values: Sequence[str] | None = None,
    skip_rows: int | None = None,
    quote: str | None = None,
    last_year: int | None = None,
    zero_based: bool | None = None,
) -> pl.DataFrame:
    """Read a table as people save it, and type each column from all of its cells.

    Options left at None are found from the file. An assumption is reported as a ``DataWarning``; a
    file that could mean two things raises ``InputError``, which names the option that settles it.

    Parameters
    ----------
    source : path, "-" for standard input, or binary file
        CSV or TSV, Parquet, an Excel workbook, JSON Lines, LIBSVM text, ARFF, or a Stata, SPSS or SAS
        file; any of them gzipped.
    sheet : str or int
        A sheet's name, or its number counting from 1.
    separator : str
        The character between cells, or "tab" or "space".
    decimal : {".", ","}
        The decimal mark.
    encoding : str
        Any text encoding that Python knows.
    header : bool
        Whether a row names the columns. Without one they are ``column_1``, ``column_2``, ...
    date_order : {"dmy", "mdy", "ymd"}
        How to read dates such as 01/02/03.
    format : {"csv", "tsv", "parquet", "excel", "jsonl", "libsvm", "stata", "spss", "sas", "arff"}
    categorical, text : sequence of str
        Columns to leave as strings whatever they hold.
    missing_values : sequence of str
        Cells that mean missing. In string columns they replace the usual spellings.
    skip_rows : int
        The lines, or rows of a sheet, above the table.
    quote : {'"', "'", "none"}
        The mark around cells.
    last_year : int
        The latest year that two digits can stand for.
    zero_based : bool
        Whether LIBSVM indices count from 0.

    Returns
    -------
    polars.DataFrame
        With Float64, Int64, Boolean, Date, Datetime, Duration and String columns, an Enum for value
        labels, and null for missing.

    Examples
    --------
    >>> import io
    >>> saved = "code;price;sold\\n007;1.234,50 €;31.01.2024\\n012;NA;01.02.2024\\n"
    >>> read_table(io.BytesIO(saved.encode())).row(0)
    ('007', 1234.5, datetime.date(2024, 1, 31))
    """
    options = ReadOptions(
        sheet=sheet,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        header=header,
        date_order=date_order,
        format=format,
        categorical=categorical,
        text=text,
        missing_values=missing_values,
        skip_rows=skip_rows,
        quote=quote,
        last_year=last_year,
        zero_based=zero_based,
    )
    table = load_table(source, options)
    return table.frame if table.sparse is None else densified(table)


def load_table(
    source: SourceLike,
    options: ReadOptions | None = None,
    formats: Sequence[ColumnFormat] | None = None,
    *,
    target: str | None = None,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    optional: Sequence[str] = (),
    block_bytes: int = BLOCK_BYTES,
) -> Table:
    """Read a whole file.

    The typed columns are those of ``formats`` (under their saved names, in that order), ``columns``
    and ``target``; with neither ``formats`` nor ``columns``, all but ``ignore``. No other column's
    cells can cause an error. ``target`` is read as labels, and ``keep`` is copied to ``Table.kept``.
    Those of ``optional`` are typed if the file has them. A name in a list may be several, joined by commas.
    """
    file = Source(source, options or ReadOptions(), block_bytes)
    request = Request(formats, target, columns, ignore, keep, optional)
    typed, batches = survey_all(file, request, lambda cells: cells, partial(file_cells, file, request))
    return concatenated([typed(batches.pop(0)) for _ in range(len(batches))])


def read_batches(
    source: SourceLike,
    options: ReadOptions | None,
    formats: Sequence[ColumnFormat] | None,
    *,
    target: str | None = None,
    columns: Sequence[str] | None = None,
    keep: Sequence[str] = (),
    optional: Sequence[str] = (),
    block_bytes: int = BLOCK_BYTES,
) -> Iterator[Table]:
    """Read a file in one pass and bounded memory, with the types that ``formats`` gives.

    Yields at least one batch. A column without a format is typed from the rows so far.
    """
    file = Source(source, options or ReadOptions(), block_bytes)
    file.answers_each_row = target is None
    request = Request(formats, target, columns, (), keep, optional)
    reading = _Reading(file, request)
    for cells, selection in file_cells(file, request, parse_floats=True):
        batch = reading.add(cells, selection)
        reading.survey.settle()
        yield reading.typed(batch)


def file_format(source: SourceLike, options: ReadOptions) -> str | None:
    """The format of a file; None for a pipe whose format is not given, since looking would consume it."""
    file = Source(source, options)
    if options.format or file.path is None:
        return options.format
    with file.open() as stream:
        return file.format_of(stream)


def survey_all(
    source: Source,
    request: Request,
    store: Callable[[Cells], _Kept],
    read: Callable[[bool], Iterable[tuple[Cells, Selection]]],
) -> tuple[Callable[[Cells], Table], list[_Kept]]:
    """Settle the formats from every row. Returns the way to type a batch, and what ``store`` made of each.

    ``read(parse_floats)`` gives the `file_cells` of ``source``, and of any files to be typed with it.
    """
    # Parsing floats at once loses their spelling, so it is tried only where the file can be read again.
    for parse_floats in (source.path is not None, False):
        reading = _Reading(source, request)
        kept = [store(reading.add(cells, selection)) for cells, selection in read(parse_floats)]
        reading.survey.settle()
        if not reading.survey.lost_spelling:
            break
    return reading.typed, kept


def file_cells(source: Source, request: Request, parse_floats: bool) -> Iterator[tuple[Cells, Selection]]:
    """The untyped batches of a file in any format. ``parse_floats`` lets plain decimals arrive as floats."""
    with source.open() as stream:
        name = source.format_of(stream)
        if request.sparse and name != "libsvm":
            if name != "csv" or source.options.format or b"," in stream.head:
                raise InputError(
                    f"The model was trained on LIBSVM text, and {source.name} is not. Convert it."
                )
            name = "libsvm"  # rows whose features are all zero are bare labels
        for given, takers in _ONLY_FOR.items():
            if getattr(source.options, given) is not None and name not in takers:
                raise InputError(f"{source.name} is not {takers[0]}. Leave out " + option(given) + ".")
        if name in _READERS:
            yield from _READERS[name](source, stream, request)
        else:
            yield from read_delimited(source, stream, request, parse_floats=parse_floats)


class _Reading:
    """A survey of the named columns and, in LIBSVM text, of the indices."""

    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._extent = source, Extent(request.sparse)
        self.survey = Survey(source)

    def add(self, cells: Cells, selection: Selection) -> Cells:
        if cells.origin.format == "libsvm":
            self._extent.add(cells)
        else:
            cells = replace(cells, frame=pl.DataFrame([cells.frame[name] for name in selection.columns]))
        return self.survey.add(cells, selection)

    def typed(self, cells: Cells) -> Table:
        table = self.survey.typed(cells)
        return self._extent.attach(table, cells, self._source) if cells.origin.format == "libsvm" else table
