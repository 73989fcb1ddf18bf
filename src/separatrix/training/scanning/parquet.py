"""Parquet files read in place, a run of rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from separatrix.core import progress
from separatrix.core.column_format import ColumnFormat, Kind
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.spelling import listing
from separatrix.tables import ReadOptions, Table
from separatrix.tables.numbers import whole_if_exact
from separatrix.tables.parquet import index_columns, open_parquet
from separatrix.tables.request import Request, Selection, column_names, select
from separatrix.tables.sources import Source
from separatrix.tables.structured import simplified
from separatrix.tables.survey import Survey
from separatrix.tables.table import Cells, Origin, nameless
from separatrix.training.scanning.scan import Stamp

PIECE_CELLS = 1 << 22
_WORDS = (pl.String, pl.Categorical, pl.Enum)


@dataclass(frozen=True)
class ParquetPiece:
    """Some rows of a file. ``words`` types the text columns, as it would in a whole table."""

    stamp: Stamp
    start: int
    rows: int
    columns: tuple[str, ...]
    target: str
    words: "_Words | None" = None

    def cells(self, columns: Sequence[str]) -> Cells:
        """These columns as the file holds them."""
        with _reading(self.stamp) as file:
            positions = {name: position for position, name in enumerate(file.collect_schema())}
            frame = (
                file.slice(self.start, self.rows).select(pl.nth([positions[c] for c in columns])).collect()
            )
        lines = np.arange(self.start + 1, self.start + 1 + len(frame))
        return Cells(frame, lines, Origin(self.stamp.name, "parquet"))

    def read(self) -> Table:
        """The typed rows. Numbers keep their width, which halves the work on float32."""
        cells = self.cells(self.columns)
        columns = {column.name: column for column in cells.frame}
        formats = {name: ColumnFormat(name, _kind(column.dtype)) for name, column in columns.items()}
        if self.words is not None:
            typed = self.words.survey.typed(self.words.simplified(cells))
            columns |= {column.name: column for column in typed.frame}
            formats |= {form.name: form for form in typed.formats}
        columns[self.target] = _as_labels(nameless(columns[self.target])).alias(self.target)
        frame = pl.DataFrame(list(columns.values()))
        return Table(frame, tuple(formats.values()), cells.lines, cells.origin, self.target)


class _Words:
    """How text is read (as dates, as missing, as spellings of one level) depends on the whole column."""

    def __init__(self, pieces: Sequence[ParquetPiece], source: Source, selection: Selection) -> None:
        self._selection, self._name, self.survey = selection, source.name, Survey(source)
        for done, piece in enumerate(pieces):
            progress.report(f"reading text columns: {done / len(pieces):.0%}")
            self.survey.add(self.simplified(piece.cells(selection.columns)), selection)
        self.survey.settle()

    def simplified(self, cells: Cells) -> Cells:
        return replace(cells, frame=simplified(cells.frame, self._selection, self._name))


def parquet_pieces(
    stamps: Sequence[Stamp], options: ReadOptions, request: Request
) -> tuple[list[ParquetPiece], float] | None:
    """The pieces, and the share of the columns read to type them. None if the files need the whole reader."""
    pieces: list[ParquetPiece] = []
    selections, schemas = list[Selection](), []
    for stamp in stamps:
        source = Source(stamp.name, options)
        with _reading(stamp) as file:
            schema, height = file.collect_schema(), file.select(pl.len()).collect().item()
            index = index_columns(stamp.path)
        names = schema.names()
        if pl.Struct in schema.dtypes() or column_names(names, source) != names:
            return None
        selections.append(
            selection := select(request, names, source.quiet() if selections else source, index)
        )
        if options.missing_values or not all(_is_plain(schema[name]) for name in selection.columns):
            return None
        require_same_columns(stamp.name, selection.columns, stamps[0].name, selections[0].columns)
        schemas.append((stamp.name, schema))
        pieces += _cut(stamp, height, selections[0])
    wanted = selections[0].wanted
    worded = Selection([each for each in wanted if each.forced or _holds_words(each.column, schemas)], [])
    if not worded.wanted:
        return pieces, 0.0
    words = _Words(pieces, Source(stamps[0].name, options), worded)
    return [replace(piece, words=words) for piece in pieces], len(worded.wanted) / len(wanted)


def _cut(stamp: Stamp, height: int, selection: Selection) -> list[ParquetPiece]:
    columns = tuple(selection.columns)
    target = next(wanted.column for wanted in selection.wanted if wanted.is_target)
    # Writers mostly group rows by a power of two, and a piece that spans two groups reads both.
    step = 1 << (max(PIECE_CELLS // max(len(columns), 8), 1).bit_length() - 1)
    starts = range(0, max(height, 1), step)
    return [ParquetPiece(stamp, start, min(step, height - start), columns, target) for start in starts]


def _holds_words(column: str, schemas: Sequence[tuple[str, pl.Schema]]) -> bool:
    examples = {schema[column] in _WORDS: name for name, schema in schemas if schema[column] != pl.Null}
    if len(examples) == 2:
        raise InputError(
            f"Column {column!r} is text in {examples[True]} but not in {examples[False]}. Give it one type "
            "in every file, or use " + option("categorical", [column]) + ".",
            column=column,
        )
    return True in examples


def require_same_columns(name: str, columns: Sequence[str], first: str, expected: Sequence[str]) -> None:
    """Name a part whose columns are not those of the first."""
    lacking, extra = sorted(set(expected) - set(columns)), sorted(set(columns) - set(expected))
    faults = [f"{verb} {listing(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if names]
    if faults:
        raise InputError(
            f"{name} has other columns than {first}: it {' and '.join(faults)}. Give every file the same "
            "columns, or choose those that they share with " + either("columns", "--features") + ".",
            column=(lacking + extra)[0],
        )


@contextmanager
def _reading(stamp: Stamp) -> Iterator[pl.LazyFrame]:
    stamp.require_unchanged()
    try:
        with open_parquet(stamp.path, stamp.name) as file:
            yield file
    finally:
        stamp.require_unchanged()  # a file that is being rewritten would otherwise be called damaged


def _is_plain(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Datetime):
        return dtype.time_zone is None
    is_number = dtype.is_numeric() and dtype not in (pl.Int128, pl.UInt128, pl.UInt64)
    return is_number or dtype in (pl.Boolean, pl.Date, pl.Null, *_WORDS)


def _kind(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "number"
    if dtype.is_temporal():
        return "date" if dtype == pl.Date else "datetime"
    return "boolean" if dtype == pl.Boolean else "empty"


def _as_labels(labels: pl.Series) -> pl.Series:
    """Labels stored as 1.0 and 0.0 are the labels 1 and 0, and NaN is no label."""
    if not labels.dtype.is_numeric():
        return labels
    if labels.dtype.is_integer():
        return labels.cast(pl.Int64)
    return whole_if_exact(labels.cast(pl.Float64).fill_nan(None))
