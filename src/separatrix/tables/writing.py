"""Writing results batch by batch as CSV, Parquet or JSON Lines."""

import gzip
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import polars as pl

from separatrix.core.atomic import atomic_write
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.core.text_table import printable

OUTPUT_FORMATS = ("csv", "tsv", "parquet", "jsonl")
_EXTENSIONS = {
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_UNWRITABLE = (".xlsx", ".xls", ".xlsm", ".ods", ".json", ".zip", ".feather", ".arrow")
_FORMULA = r"^(?:[\t\r]|\s*[-=+@＝＋－＠])"
_HARMLESS = r"^\s*[-+](?:[0-9.,]*[0-9]\.?(?:[eE][-+]?[0-9]+)?%?)?\s*$"


@contextmanager
def write_batches(
    destination: str | os.PathLike[str] | None = None, *, format: str | None = None
) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that appends a frame. None or "-" is standard output.

    A file appears only if the block ends without an exception.

    >>> with write_batches() as write:
    ...     write(pl.DataFrame({"id": ["a", "-5"], "p": [-0.5, 0.25]}))
    id,p
    a,-0.5
    -5,0.25
    """
    name = "-" if destination is None else os.fspath(destination)
    format = _output_format(name, format)
    with ExitStack() as stack:
        emit: Callable[[bytes], object] = _to_stdout
        is_terminal = name == "-" and sys.stdout.isatty()
        if name != "-":
            file: IO[bytes] = stack.enter_context(atomic_write(name))
            is_terminal = file.isatty()
            if name.lower().endswith(".gz"):
                file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
            emit = file.write
        if format == "parquet":
            if is_terminal:
                raise InputError("Parquet is not text. Write it to a file with -o, or into a pipe.")
            yield stack.enter_context(_parquet_writer(emit))
            return
        is_first = True

        def write(frame: pl.DataFrame) -> None:
            nonlocal is_first
            text = _as_text(frame, format, with_header=is_first)
            emit(_for_terminal(text) if is_terminal else text)
            is_first = False

        yield write


def _output_format(name: str, given: str | None) -> str:
    if given is not None:
        if given not in OUTPUT_FORMATS:
            raise InputError(f"Cannot write the format {given!r}. Choose one of {listing(OUTPUT_FORMATS)}.")
        return given
    extension = Path(name.lower().removesuffix(".gz")).suffix
    if extension in _UNWRITABLE:
        raise InputError(f"Cannot write {extension} files. End the name with .csv, .tsv, .parquet or .jsonl.")
    return _EXTENSIONS.get(extension, "csv")


def _to_stdout(data: bytes) -> None:
    """Write through Python, so that a closed pipe raises BrokenPipeError."""
    sys.stdout.flush()
    if not hasattr(sys.stdout, "buffer") or isinstance(sys.stdout, io.StringIO):
        sys.stdout.write(data.decode())
        return
    rest = memoryview(data)
    while rest:  # an unbuffered stream may take only a part
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


def _as_text(frame: pl.DataFrame, format: str, *, with_header: bool) -> bytes:
    buffer = io.BytesIO()
    if format == "jsonl":
        frame.write_ndjson(buffer)
        return buffer.getvalue()
    separator = "\t" if format == "tsv" else ","
    if with_header:
        names = _defused(pl.Series(frame.columns, dtype=pl.String)).to_frame().transpose()
        names.write_csv(buffer, separator=separator, include_header=False)
    cells = pl.DataFrame([_defused(column) for column in frame])
    cells.write_csv(buffer, separator=separator, include_header=False)
    return buffer.getvalue()


def _for_terminal(text: bytes) -> bytes:
    """With nothing that a terminal would act on, but for tabs and the ends of lines."""
    return re.sub(r"[^\t\n]+", lambda run: printable(run[0]), text.decode()).encode()


def _defused(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise InputError(
            f"Column {column.name!r} cannot be written as CSV. Write .parquet instead.", column=column.name
        )
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(_FORMULA)
    if not is_formula.any() or not (is_formula := is_formula & ~text.str.contains(_HARMLESS)).any():
        return text
    warn(
        (f"In column {column.name!r}" if column.name else "In the header")
        + ", an apostrophe was put before text that starts with =, +, - or @, which a spreadsheet would run "
        "as a formula. To keep it as it is, write .jsonl or .parquet.",
        kind="formula",
        column=column.name or None,
    )
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(column.name)


@contextmanager
def _parquet_writer(emit: Callable[[bytes], object]) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Polars cannot append to a Parquet file, so batches wait on disk and are streamed into one."""
    with tempfile.TemporaryDirectory(prefix="separatrix-") as folder:
        parts: list[Path] = []

        def write(frame: pl.DataFrame) -> None:
            parts.append(Path(folder) / f"{len(parts)}.arrow")
            frame.write_ipc(parts[-1], compression="uncompressed")

        yield write
        whole = Path(folder) / "whole.parquet"
        batches = [pl.scan_ipc(part, glob=False) for part in parts] or [pl.LazyFrame()]
        pl.concat(batches, how="vertical_relaxed").sink_parquet(whole)
        with open(whole, "rb") as file:
            while block := file.read(2**20):
                emit(block)
