"""A path, standard input or a file object: the user's options for it, its bytes and its format."""

import codecs
import copy
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from numbers import Integral
from pathlib import Path
from typing import IO, TypeAlias, cast

from separatrix.core.column_format import FileFormat
from separatrix.core.errors import DataWarning, InputError, warn
from separatrix.core.messages import option
from separatrix.core.spelling import listing

FORMATS = ("csv", "tsv", "parquet", "excel", "jsonl", "libsvm", "stata", "spss", "sas", "arff")
QUOTES = ('"', "'", "none")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
SourceLike: TypeAlias = str | os.PathLike[str] | IO[bytes]

BLOCK_BYTES = 8 * 2**20
_HEAD_BYTES = 2**16
_SIGNATURES = {
    "parquet": rb"PAR1\x15",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "stata": rb"<stata_dta>|[\x66-\x73][\0-\x02]\x01\0",
    "spss": rb"\$FL[23]|(?s:.{40})ASCII SPSS PORT FILE",
    "sas": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "arff": rb"(?:\xef\xbb\xbf)?(?:\s|%.*+)*+(?i:@relation)\s",
}
_FOREIGN = re.compile(
    rb"%PDF-|\x89PNG|\xff\xd8\xff|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|SQLite format|ARROW1\0|\x93NUMPY"
    rb"|\s*<(?i:!doctype|html|\?xml)"
)
_LIBSVM_LINE = re.compile(r"(?:[-+]?[\d.][\d.,eE+-]*)(?:[ \t]+(?:qid|\d+):[-+]?[\w.+-]+)*")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `read_table`. ``None`` leaves the choice to the file's contents.

    ``trained`` holds those that a model's fit was given.
    """

    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    date_order: str | None = None
    format: str | None = None
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    missing_values: Sequence[str] | None = None
    skip_rows: int | None = None
    quote: str | None = None
    last_year: int | None = None
    zero_based: bool | None = None
    trained: FileFormat = FileFormat()  # noqa: RUF009  (it is immutable)

    def __post_init__(self) -> None:
        for name in ("categorical", "text", "missing_values"):
            value = getattr(self, name)
            if value is not None:
                values = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, name, tuple(str(item) for item in values))
        _check_choice("decimal", self.decimal, (".", ","))
        _check_choice("date_order", self.date_order, ("dmy", "mdy", "ymd"))
        _check_choice("format", self.format, FORMATS)
        _check_choice("quote", self.quote, QUOTES)
        _check_whole("skip_rows", self.skip_rows, 0, 100_000)
        _check_whole("last_year", self.last_year, 100, 9999)
        for name in ("header", "zero_based"):
            if not isinstance(value := getattr(self, name), bool | None):
                raise InputError(option(name) + f" must be True, False or None, not {value!r}.")
        if self.separator is not None:
            object.__setattr__(self, "separator", _one_character(self.separator))
        if self.encoding is not None:
            object.__setattr__(self, "encoding", _codec_name(self.encoding))
        if self.separator == self.quote == "'":
            raise InputError(option("separator") + " and " + option("quote") + " are the same. Change one.")

    def saved(self) -> FileFormat | None:
        """What a model keeps of these options, besides the formats of its columns."""
        given = {field.name: getattr(self, field.name) for field in fields(FileFormat)}
        saved = replace(FileFormat(**given), sheet=None if self.sheet is None else str(self.sheet))
        return None if saved == FileFormat() else saved

    def after(self, saved: FileFormat | None) -> "ReadOptions":
        """These options for a model that has kept ``saved``, which are checked as if they were typed."""
        trained = ReadOptions(**vars(saved)).saved() if saved else None
        if trained is None:
            return self
        missing = (*(trained.missing_values or ()), *(self.missing_values or ()))
        return replace(self, trained=trained, missing_values=missing or None)


def _check_whole(name: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= value <= most):
        raise InputError(option(name) + f" must be a whole number from {least} to {most}, not {value!r}.")


def _check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(option(name) + f" must be one of {listing(choices)}, not {value!r}.")


def _one_character(separator: str) -> str:
    character = _SEPARATOR_NAMES.get(separator.lower(), separator)
    if len(character) != 1 or not character.isascii() or character in '"\r\n' or character.isalnum():
        raise InputError(f"The separator must be one ASCII sign, 'tab' or 'space', not {separator!r}.")
    return character


def _codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"There is no text encoding {encoding!r}. Try utf-8, utf-16, windows-1252 or gb18030."
        ) from None
    return codecs.lookup(encoding).name


class Source:
    """A file to read, the user's options for it, and the notices already given about it."""

    def __init__(self, source: SourceLike, options: ReadOptions, block_bytes: int = BLOCK_BYTES) -> None:
        self.options = options
        self.block_bytes = block_bytes
        self.answers_each_row = False  # if so, the user may line the results up with the file's rows
        self._said: set[str] | None = set()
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

    def notice(self, message: str, topic: str | None = None, **facts: str) -> None:
        """Warn once for each topic, however many batches give cause."""
        if self._said is not None and (topic or message) not in self._said:
            self._said.add(topic or message)
            warn(message, DataWarning, **facts)

    def quiet(self) -> "Source":
        """The same file without notices, for trying a way to read it."""
        twin = copy.copy(self)
        twin._said = None
        return twin

    def empty(self) -> InputError:
        """The error for a file that holds nothing."""
        return InputError(f"{self.name} is empty. Check the step that wrote it.")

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
            raise self.empty()
        if self.options.format:
            return self.options.format
        for name, signature in _SIGNATURES.items():
            if re.match(signature, stream.head):
                return name
        if _FOREIGN.match(stream.head):
            raise InputError(
                f"{self.name} is not a table in a known format. Save it as CSV (plain or gzipped), "
                "Parquet, an Excel workbook, JSON Lines, LIBSVM text, or a Stata, SPSS or SAS file."
            )
        if self.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")) and b'{"' in stream.head:
            return "jsonl"  # so that a stray first line is reported as such
        return "csv" if self.options.separator or self.options.skip_rows else _text_format(stream.head)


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
