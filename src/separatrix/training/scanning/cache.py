"""Files that are dear to parse, parsed once into a binary file that cannot outlive the process."""

import errno
import os
import pickle
import signal
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any, cast

from separatrix.core import progress
from separatrix.core.errors import InputError
from separatrix.tables import ReadOptions, Table, settled_batches
from separatrix.tables.request import Request
from separatrix.tables.sources import BLOCK_BYTES
from separatrix.tables.table import Cells
from separatrix.training.scanning.joint import typed_together
from separatrix.training.scanning.stamps import Stamp

_FULL = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))


class Cache:
    """Typed tables in a file that has no name, so the system frees it however the process ends.

    No other program can open that file, which makes it safe to read pickles from.
    """

    def __init__(self) -> None:
        with _naming_a_full_disk():
            self._file = tempfile.TemporaryFile(prefix="separatrix-")  # noqa: SIM115
        self._lock = threading.Lock()
        self.filled: set[str] = set()  # the columns that have a value
        self.close = weakref.finalize(self, _discard, self._file)

    def parse(self, stamps: Sequence[Stamp], options: ReadOptions, request: Request) -> list["CachedPiece"]:
        """Parse the files and keep their rows."""
        with _naming_a_full_disk(), closing(Cache()) as raw:
            tables = typed_together(stamps, options, request, lambda c: raw._store(c).read, BLOCK_BYTES)
            if tables is not None:
                return [self._store(table) for table in tables]
        return [piece for stamp in stamps for piece in self._parse_alone(stamp, options, request)]

    def _parse_alone(self, stamp: Stamp, options: ReadOptions, request: Request) -> list["CachedPiece"]:
        progress.report(f"parsing {stamp.name}")
        tables = settled_batches(
            stamp.name,
            options,
            target=request.target,
            columns=request.columns,
            ignore=request.ignore,
            block_bytes=BLOCK_BYTES,
        )
        with _unwinding_on_termination(), _naming_a_full_disk(), closing(cast(Any, tables)):
            pieces = [self._store(table) for table in tables]
        stamp.require_unchanged()
        return pieces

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
def _naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Polars reports the system's error only in words.
        code, words = getattr(error, "errno", None), str(error)
        if isinstance(error, InputError) or not any(code == n or os.strerror(n) in words for n in _FULL):
            raise
        raise InputError(
            f"The disk is full: there is no room in {tempfile.gettempdir()} for the parsed copy of the data, "
            "which takes up to 16 bytes a cell. Free some space, set TMPDIR to a larger disk, or convert "
            "the data to Parquet, which is read in place."
        ) from error


class _Terminated(BaseException):
    """SIGTERM, on its way out through the blocks that remove temporary files."""


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """The parser's own files have names. Let SIGTERM remove them before it ends the process as usual."""

    def unwind(number: int, frame: FrameType | None) -> None:
        raise _Terminated

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
