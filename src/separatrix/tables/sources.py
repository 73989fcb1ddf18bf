"""Opening a path, standard input or a file object, and telling its format."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TypeAlias, cast

from separatrix.core.errors import InputError, warn
from separatrix.tables.options import ReadOptions

SourceLike: TypeAlias = str | os.PathLike[str] | IO[bytes]

BLOCK_BYTES = 8 * 2**20
_HEAD_BYTES = 2**16
_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_FOREIGN = re.compile(
    rb"%PDF-|\x89PNG|\xff\xd8\xff|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|SQLite format|ARROW1\0|\x93NUMPY"
    rb"|\s*<(?i:!doctype|html|\?xml)"
)
_LIBSVM_LINE = re.compile(r"(?:[-+]?[\d.][\d.,eE+-]*)(?:[ \t]+(?:qid|\d+):[-+]?[\w.+-]+)*")


class Source:
    """A file to read, the user's options for it, and the notices already given about it."""

    def __init__(self, source: SourceLike, options: ReadOptions, block_bytes: int = BLOCK_BYTES) -> None:
        self.options = options
        self.block_bytes = block_bytes
        self.answers_each_row = False  # if so, the user may line the results up with the file's rows
        self._said: set[str] = set()
        self._given: Path | IO[bytes]
        if isinstance(source, str) and source == "-":
            self._given, self.name = sys.stdin.buffer, "standard input"
        elif isinstance(source, str | os.PathLike):
            self._given, self.name = Path(os.path.expanduser(source)), os.fspath(source)
        elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
            name = getattr(source, "name", None)
            self._given, self.name = source, name if isinstance(name, str) else "the file"
        else:
            raise InputError(f"Cannot read a {type(source).__name__}. Give a path or a file opened as 'rb'.")

    @property
    def path(self) -> Path | None:
        """The path of a regular file, which can be read more than once."""
        return self._given if isinstance(self._given, Path) and os.path.isfile(self._given) else None

    def notice(self, message: str, topic: str | None = None) -> None:
        """Warn once for each topic, however many batches give cause."""
        if (topic or message) not in self._said:
            self._said.add(topic or message)
            warn(message)

    @contextmanager
    def open(self) -> Iterator["Stream"]:
        with ExitStack() as stack:
            try:
                given = self._given
                file = stack.enter_context(open(given, "rb")) if isinstance(given, Path) else given
            except OSError as error:
                raise InputError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from error
            stream = Stream(file, self.name, self.path)
            if stream.head.startswith(b"\x1f\x8b"):
                unpacked = stack.enter_context(gzip.GzipFile(fileobj=cast(IO[bytes], stream), mode="rb"))
                stream = Stream(cast(IO[bytes], unpacked), self.name, None)
            yield stream

    def format_of(self, stream: "Stream") -> str:
        """The format as given, or else from the contents, which outrank a misleading extension."""
        if not stream.head:
            raise InputError(f"{self.name} is empty. Check the step that wrote it.")
        if self.options.format:
            return self.options.format
        for signature, name in _SIGNATURES.items():
            if stream.head.startswith(signature):
                return name
        if _FOREIGN.match(stream.head):
            raise InputError(
                f"{self.name} is not a table in a known format. Save it as CSV (plain or gzipped), "
                "Parquet, an Excel workbook, JSON Lines or LIBSVM text."
            )
        if self.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")) and b'{"' in stream.head:
            return "jsonl"  # so that a stray first line is reported as such
        return "csv" if self.options.separator else _text_format(stream.head)


class Stream:
    """Bytes whose beginning can be looked at before it is read."""

    def __init__(self, file: IO[bytes], name: str, path: Path | None) -> None:
        self._file, self._name, self.path = file, name, path
        self.head = self._unread = self._fill(_HEAD_BYTES)

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return b"".join(iter(lambda: self.read(BLOCK_BYTES), b""))
        start, self._unread = self._unread[:size], self._unread[size:]
        return start + self._fill(size - len(start))

    def _fill(self, size: int) -> bytes:
        parts = []
        try:
            while size > 0 and (part := self._file.read(size)):
                parts.append(part)
                size -= len(part)
        except (EOFError, zlib.error, OSError) as error:
            raise InputError(f"{self._name} is cut short or damaged ({error}). Copy it again.") from error
        return b"".join(parts)


def _text_format(head: bytes) -> str:
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1")
    if re.match(r'\s*(\[\s*)?\{\s*["}]', text):
        return "jsonl"
    lines = [line.partition("#")[0].strip() for line in text.splitlines()[:50]]
    if len(head) == _HEAD_BYTES and lines:
        lines[-1] = lines[-1].rpartition(" ")[0].rstrip()  # may end in the middle of a pair
    if any(":" in line for line in lines) and all(_LIBSVM_LINE.fullmatch(line) for line in lines if line):
        return "libsvm"
    return "csv"
