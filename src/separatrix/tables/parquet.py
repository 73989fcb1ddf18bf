"""Parquet files, with the types that pandas and Spark add to them."""

import base64
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple, cast

import numpy as np
import polars as pl

from separatrix.core.errors import InputError
from separatrix.tables.dates import first_days
from separatrix.tables.request import Request, Selection, select
from separatrix.tables.sources import Source, Stream
from separatrix.tables.structured import flattened, simplified
from separatrix.tables.table import Cells, Origin, nameless

# The length of each of pandas' periods, which it counts from 1970.
_PERIOD_MONTHS = {"M": 1, "Q": 3, "Q-DEC": 3, "Y": 12, "Y-DEC": 12, "A-DEC": 12}
_PERIOD_SECONDS = {"D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}


class _Footer(NamedTuple):
    schema: dict[str, pl.DataType] | None  # to read with, if not the file's own
    index_columns: list[str]


def read_parquet(source: Source, stream: Stream, request: Request) -> Iterator[tuple[Cells, Selection]]:
    """Yield batches of the wanted columns only."""
    with ExitStack() as stack:
        path = stream.path
        if path is None:  # the index is at the end, so a pipe has to be stored first
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table.parquet"
            with open(path, "wb") as copy:
                shutil.copyfileobj(cast(IO[bytes], stream), copy)
        with open_parquet(path, source.name) as file:
            yield from _batches(file, source, request, index_columns(path))


@contextmanager
def open_parquet(path: str | Path, name: str) -> Iterator[pl.LazyFrame]:
    """The file, for a block in which a failure to read it becomes an `InputError`."""
    try:
        yield _scan(path, _footer(path).schema)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        if not _has_end(path):
            raise InputError(f"{name} is not a whole Parquet file ({reason}). Copy it again.") from error
        raise InputError(
            f"{name} cannot be read as Parquet ({reason}). Write it again, with plain types of column."
        ) from error


def index_columns(path: str | Path) -> list[str]:
    """The columns that hold the index of a pandas frame."""
    return _footer(path).index_columns


def _scan(path: str | Path, schema: dict[str, pl.DataType] | None) -> pl.LazyFrame:
    casts = pl.ScanCastOptions(datetime_cast="nanosecond-downcast") if schema else None
    return pl.scan_parquet(path, glob=False, hive_partitioning=False, schema=schema, cast_options=casts)


def _has_end(path: str | Path) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        file.seek(-4, os.SEEK_END)
        return file.read() == b"PAR1"
    return False


def _footer(path: str | Path) -> _Footer:
    status = os.stat(path)
    return _read_footer(os.path.abspath(path), (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4096)
def _read_footer(path: str, version: tuple[int, ...]) -> _Footer:
    with open(path, "rb") as file:
        notes = pl.read_parquet_metadata(file)
    index = []
    with suppress(ValueError, KeyError, TypeError):
        # Arrow allows a zone such as +05:30, at which Polars panics. Only the UTC values are used here.
        if re.search(rb"[-+]\d\d:?\d\d\0", base64.b64decode(notes.get("ARROW:schema", ""))):
            os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
        index = [name for name in json.loads(notes["pandas"])["index_columns"] if isinstance(name, str)]
    schema = _scan(path, None).collect_schema()
    # Spark's INT96 times would be read as nanoseconds, which only reach from 1677 to 2262.
    coarser = {name: pl.Datetime("us") for name, dtype in schema.items() if dtype == pl.Datetime("ns", None)}
    return _Footer({**schema, **coarser} if coarser else None, index)


def _batches(
    file: pl.LazyFrame, source: Source, request: Request, index: list[str]
) -> Iterator[tuple[Cells, Selection]]:
    stored = file.collect_schema().names()
    names = _plain(file.clear().collect(), source).columns
    if request.target is None:  # a whole table keeps an index that has a name
        index = [name for name in index if name.startswith("__")]
    selection = select(request, names, source, index)
    if names == stored and selection.columns:
        positions = {name: position for position, name in enumerate(names)}
        file = file.select(pl.nth([positions[name] for name in selection.columns]))
    height = file.select(pl.len()).collect().item()
    step = max(1, source.block_bytes // max(len(selection.columns), 8))
    for start in range(0, max(height, 1), step):
        frame = simplified(_plain(file.slice(start, step).collect(), source), selection, source.name)
        yield Cells(frame, np.arange(len(frame)) + start + 1, Origin(source.name, "parquet")), selection


def _plain(frame: pl.DataFrame, source: Source) -> pl.DataFrame:
    return flattened(pl.DataFrame([_unwrapped(nameless(c)).alias(c.name) for c in frame]), source)


def _unwrapped(column: pl.Series) -> pl.Series:
    """An extension's values as they are stored, but a period as the time at which it starts."""
    dtype = column.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return column
    values = column.ext.storage()
    period = re.search(r'"freq": *"(.*?)"', dtype.ext_metadata() or "")
    if dtype.ext_name() != "pandas.period" or not period:
        return values
    if period[1] in _PERIOD_MONTHS:
        return first_days(values * _PERIOD_MONTHS[period[1]])
    if period[1] == "W-SUN":
        return (values * 7 - 10).cast(pl.Date)
    if period[1] in _PERIOD_SECONDS:
        return (values * _PERIOD_SECONDS[period[1]] * 10**6).cast(pl.Datetime("us"))
    return values
