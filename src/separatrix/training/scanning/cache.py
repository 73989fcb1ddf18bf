"""Files that are slow to parse, parsed once into a binary file that cannot outlive the process."""

import errno
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from separatrix.core import progress
from separatrix.core.errors import InputError
from separatrix.tables import ReadOptions, Table, file_format
from separatrix.tables.reading import file_cells, survey_all
from separatrix.tables.request import Request, Selection
from separatrix.tables.sources import BLOCK_BYTES, Source
from separatrix.tables.table import Cells, nameless
from separatrix.training.scanning.scan import Stamp

_FULL = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))


class Cache:
    """Typed tables in a file that has no name, so the system frees it however the process ends.

    No other program can open that file, which makes it safe to read pickles from.
    """

    def __init__(self) -> None:
        with _naming_the_folder():
            self._file = tempfile.TemporaryFile(prefix="separatrix-")  # noqa: SIM115
        self._lock = threading.Lock()
        self.filled: set[str] = set()  # the columns that have a value
        self.close = weakref.finalize(self, _discard, self._file)

    def parse(self, stamps: Sequence[Stamp], options: ReadOptions, request: Request) -> list["CachedPiece"]:
        """Parse the files and keep their rows. Like parts of a CSV export are typed as one file."""
        with _naming_the_folder():
            formats = {file_format(stamp.name, options) for stamp in stamps}
            if len(stamps) > 1 and formats == {"libsvm"}:  # one base and one width hold for all
                return self._parse_as_one(stamps, options, request)
            if len(stamps) > 1 and formats <= {"csv", "tsv"}:
                with suppress(_Unalike):
                    return self._parse_as_one(stamps, options, request)
            return [piece for stamp in stamps for piece in self._parse_as_one([stamp], options, request)]

    def _parse_as_one(
        self, stamps: Sequence[Stamp], options: ReadOptions, request: Request
    ) -> list["CachedPiece"]:
        sources = [Source(stamp.name, options, BLOCK_BYTES) for stamp in stamps]
        with closing(Cache()) as raw:
            typed, batches = survey_all(sources[0], request, raw._store, partial(_cells, sources, request))
            for stamp in stamps:
                stamp.require_unchanged()
            pieces = []
            for batch in reversed(batches):  # so that the untyped copy shrinks as the typed one grows
                pieces.append(self._store(typed(batch.read())))
                raw._file.truncate(batch.offset)
        return pieces[::-1]

    def load(self, offset: int, size: int) -> Any:
        """What was stored."""
        with self._lock:
            self._file.seek(offset)
            stored = self._file.read(size)
        return pickle.loads(stored)

    def _store(self, rows: Table | Cells) -> "CachedPiece":
        self.filled.update(column.name for column in rows.frame if column.count())
        offset = self._file.seek(0, os.SEEK_END)
        size = self._file.write(pickle.dumps(rows, pickle.HIGHEST_PROTOCOL))
        self._file.flush()
        return CachedPiece(self, offset, size)


@dataclass(frozen=True)
class CachedPiece:
    """Some rows of a parsed file."""

    cache: Cache
    offset: int
    size: int

    def read(self) -> Any:
        """The rows, as they were stored."""
        return self.cache.load(self.offset, self.size)


def _discard(file: Any) -> None:
    with suppress(OSError):  # bytes that found no room are not wanted any more
        file.close()


@contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = tempfile.tempdir or os.environ.get("TMPDIR") or "the temporary folder"
        if error.errno in _FULL:
            problem, remedy = f"The disk is full: there is no room in {folder} for", "Free some space, set"
        else:
            problem, remedy = f"Writing to {folder} failed ({error.strerror}). It is to hold", "Set"
        raise InputError(
            f"{problem} the parsed copy of the data, which takes up to 16 bytes a cell. {remedy} TMPDIR to "
            "another disk, or convert the data to Parquet, which is read in place."
        ) from error


class _Unalike(Exception):
    """The parts differ in their columns, dialect or kind of cell, so each must be typed alone."""


def _cells(
    sources: Sequence[Source], request: Request, parse_floats: bool
) -> Iterator[tuple[Cells, Selection]]:
    """The batches of all parts, with the first part's columns and the decimal mark that any part proves."""
    first = None
    separators, decimals, looks = set[str | None](), set[str](), set[tuple[str, bool]]()
    for source in sources:
        progress.report(f"parsing {source.name}")
        batches = file_cells(source, request, parse_floats)
        if len(sources) == 1:
            yield from batches
            return
        for number, (cells, selection) in enumerate(batches):
            first = first or selection
            separators.add(cells.origin.separator)
            decimals.update(filter(None, [cells.origin.decimal]))
            looks.update(() if number or cells.origin.format == "libsvm" else _looks(cells))
            is_mixed = len(looks) > len(dict(looks))  # more likely a faulty part than a column of both
            if (
                set(selection.columns) != set(first.columns)
                or len(separators) > 1
                or len(decimals) > 1
                or is_mixed
            ):
                raise _Unalike
            yield replace(cells, origin=replace(cells.origin, decimal=min(decimals, default=None))), first


def _looks(cells: Cells) -> Iterator[tuple[str, bool]]:
    """The columns whose first cells all have a digit (True), or all lack one (False)."""
    for column in cells.frame:
        digits = nameless(column).drop_nulls().head(100).cast(pl.String).str.contains("[0-9]")
        if len(digits) and digits.n_unique() == 1:
            yield column.name, digits[0]
