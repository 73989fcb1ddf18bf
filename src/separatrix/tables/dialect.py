"""Splitting text into records, however irregular, and finding its separator, quotes and decimal mark."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from typing import Literal

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.tables import limits
from separatrix.tables.evidence import DECIMAL_MARKS, form_of, is_value
from separatrix.tables.layout import SAMPLE_ROWS, Layout, Record, usual_width
from separatrix.tables.request import absent
from separatrix.tables.sources import Source

ONE_COLUMN = "\x1f"  # a separator that text does not contain
_CANDIDATES = "\t;|,"  # on a tie the comma loses, because it also occurs in numbers and prose


@dataclass(frozen=True)
class Dialect:
    """How cells are parted and quoted. ``trusts_quotes`` once the user has named the ``quote``."""

    separator: str
    quote: str | None = '"'
    trusts_quotes: bool = False

    @property
    def fewest_swallowed(self) -> int:
        """So many lines that each look like a row are no one quoted cell. Text seldom has tabs."""
        return 2 if self.separator == "\t" else 3

    def grammar(self, *, backslashes: bool) -> re.Pattern[str]:
        """A record in which every quote that opens a cell is closed at its end."""
        mark, quote = re.escape(self.separator), self.quote
        inner = rf"\\.|[^{quote}\\]" if backslashes else f"[^{quote}]|{quote}{quote}"
        cell = rf"(?: *+{quote}(?:{inner})*+{quote} *|(?! *{quote})[^{mark}\n]*+)"
        return re.compile(rf"{cell}(?:{mark}{cell})*\n")

    def reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.separator, quotechar=self.quote, quoting=quoting, skipinitialspace=True
        )


class _Lines:
    """Lines for `csv.reader`, remembering those of the current record so that they can be given back."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = iter(blocks)
        self.waiting: deque[str] = deque()
        self.taken: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        while not self.waiting:
            self.waiting.extend(line + "\n" for line in next(self._blocks).decode().split("\n")[:-1])
        self.taken.append(self.waiting.popleft())
        return self.taken[-1]

    def keep_first(self) -> str:
        """Give back all lines of the record but its first."""
        self.waiting.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        return self.taken[0]


def records(
    blocks: Iterable[bytes], dialect: Dialect, place: Callable[[int], str], line: int = 1
) -> Iterator[Record]:
    """Yield each record with the number of its first line. A quote left open is an error at its ``place``."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
    lines = _Lines(blocks)
    reader, taken, escape = dialect.reader(lines), lines.taken, f"\\{dialect.quote}"
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise open_quote(place(line), dialect) from error
        is_long = len(taken) > 1 or (cells[-1:] and cells[-1].endswith("\n"))
        if dialect.quote and (is_long or escape in taken[0]):
            cells = _checked(cells, lines, dialect, place(line))
        yield Record(line, cells)
        line += len(taken)
        taken.clear()


def _checked(cells: list[str], lines: _Lines, dialect: Dialect, place: str) -> list[str]:
    """The cells of a record whose quotes may have misled `csv`."""
    taken, quote = lines.taken, dialect.quote or ""
    if dialect.grammar(backslashes=False).fullmatch("".join(taken)):
        are_rows = len(cells) > 1 and all(text.count(dialect.separator) == len(cells) - 1 for text in taken)
        if dialect.trusts_quotes or not are_rows or len(taken) < dialect.fewest_swallowed:
            return cells
        if dialect.separator != "\t":
            raise InputError(
                place + f": a quote joins {len(taken):,} lines into one cell, though each looks like a row. "
                "If quotes are part of the text, use "
                + option("quote", "none")
                + "; if the cell is right, "
                + option("quote", quote)
                + "."
            )
    else:
        for length in (1, len(taken)):  # databases write \" for a quote within a cell
            if dialect.grammar(backslashes=True).fullmatch(text := "".join(taken[:length])):
                if length == 1:
                    lines.keep_first()
                doubled = re.sub(r"\\(.)", lambda pair: 2 * quote if pair[1] == quote else pair[0], text)
                return next(dialect.reader([doubled]))
        if dialect.separator != "\t":
            raise open_quote(place, dialect)
    # Tab-separated files often do no quoting at all, so the quote is part of the text.
    return lines.keep_first()[:-1].split("\t")


def open_quote(place: str, dialect: Dialect) -> InputError:
    quote = dialect.quote or ""
    return InputError(
        place
        + f": a quote ({quote}) opens a cell and is not closed where the cell ends. Close it, and write "
        f"a quote inside a cell twice ({quote * 2}). If quotes are part of the text, use "
        + option("quote", "none")
        + "."
    )


def sample_records(head: bytes, dialect: Dialect, line: int = 1) -> list[Record]:
    """The first records. A fault in their quotes is left for the full reading to report."""
    found: list[Record] = []
    with suppress(InputError):
        found.extend(islice(records([head], dialect, str, line), 10 * SAMPLE_ROWS))
    return found


def find_dialect(head: bytes, source: Source, expected: Sequence[str]) -> tuple[Dialect, bytes]:
    """The dialect, and the text with Excel's ``sep=`` line made blank."""
    options, start = source.options, first_lines(head)
    quote = options.quote or _quote(start, options.trained.quote)
    dialect = Dialect(
        ONE_COLUMN, None if quote == "none" else quote, quote in (options.quote, options.trained.quote)
    )
    given = options.separator or ("\t" if options.format == "tsv" else None)
    if line := re.match(rb'(?i)"?sep=([\t -/:-@|^~])"?[,;\t]* *(?=\n)', head):
        return replace(dialect, separator=given or line[1].decode()), head[line.end() :]
    if given:
        return replace(dialect, separator=given), head
    if len(expected) == 1 and start.partition(b"\n")[0].decode().strip('" ') == expected[0]:
        return dialect, head  # such as messages typed one to a line, commas and all
    trained = options.trained.separator or ""
    marks = [
        mark for mark in dict.fromkeys(trained + _CANDIDATES) if mark.encode() in start and mark != quote
    ]
    samples = {mark: _table_rows(start, replace(dialect, separator=mark)) for mark in marks}
    if expected and any(not absent(expected, row.cells) for row in samples.get(trained, [])[:1]):
        return replace(dialect, separator=trained), head
    scores = {mark: _score(rows, mark) for mark, rows in samples.items()}
    best = max(scores, key=scores.__getitem__, default=ONE_COLUMN)
    if scores.get(best, 0) < 0.5 and _is_spaced(_table_rows(start, replace(dialect, separator=" "))):
        return replace(dialect, separator=" "), head
    return (replace(dialect, separator=best) if scores.get(best) else dialect), head


def _quote(start: bytes, trained: str | None) -> str:
    """Single quotes count as such around a name, around a cell of every row, or as in training."""

    def is_wrapped(line: bytes, quote: bytes) -> bool:
        return quote in line and bool(
            re.search(rb"(?:^|[,;\t|]) *%b.*%b *(?:$|[,;\t|])" % (quote, quote), line[:2000])
        )

    first, *rest = start.splitlines() or [b""]
    if is_wrapped(first, b'"'):
        return '"'
    if trained == "none":
        return trained
    every_row = len(rest) > 1 and all(is_wrapped(line, b"'") for line in rest if line)
    is_single = trained == "'" or is_wrapped(first, b"'") or every_row
    return "'" if is_single and not any(is_wrapped(line, b'"') for line in rest) else '"'


def first_lines(text: bytes) -> bytes:
    """Enough whole lines to judge a file by: fewer where they are very long."""
    end = 0
    for count in range(SAMPLE_ROWS):
        if end == len(text) or (end > 2**18 and count >= 10 and text.count(b'"', 0, end) % 2 == 0):
            break
        end = text.index(b"\n", end) + 1
    if text.count(b'"', 0, end) % 2:  # a cell of many lines may be open
        end = text.find(b"\n", end + 2**16) + 1 or len(text)
    return text[:end]


def _table_rows(text: bytes, dialect: Dialect) -> list[Record]:
    """The first records, without empty lines and the comments above them."""
    rows = [row for row in sample_records(text, dialect) if "".join(row.cells).strip() or row.cells[1:]]
    return list(dropwhile(lambda row: row.cells[0].startswith("#"), rows)) or rows


def _is_spaced(rows: Sequence[Record]) -> bool:
    """Words have spaces too, so these part cells only if all rows agree, and have a value in one place."""
    if len(rows) < 2:
        return False
    first, *body = ([cell for cell in cells if cell] for _, cells in rows)
    width = len(body[0])
    if len(first) < max(2, width - 1) or len(first) > width or any(len(cells) != width for cells in body):
        return False
    has_values = any(all(is_value(cells[p]) for cells in body[:9]) for p in range(min(width, 20)))
    return has_values and form_of(" ".join(body[0])) == "word"  # unlike 12 kg, or 31 Jan 2024


def _score(rows: Sequence[Record], separator: str) -> float:
    """The share of rows that have the usual width, or 0 if this sign does not make a table."""
    split = [row for row in rows if len(row.cells) > 1]
    if not split:
        return 0.0
    width = usual_width(split)
    share = sum(len(row.cells) == width for row in rows) / len(rows)
    if len(rows[0].cells) == 1:  # a title above a table, or the name of a single column
        below = rows[rows.index(split[0]) :]
        steady = sum(len(row.cells) == width for row in below) >= 0.75 * len(below) and len(below) > 1
        decimals = separator == "," and all(is_value(",".join(row.cells)) for row in below) and width == 2
        if not steady or decimals:
            return 0.0
    return share


def has_needless_zeros(cells: Sequence[str]) -> bool:
    """Whether some decimals end in a zero that no common length explains, as 1.10 does beside 1.2."""
    decimals = [cell.partition(".")[2] for cell in cells]
    lengths = set(map(len, decimals)) - {0}
    return 1 in lengths and any(len(part) == 2 and part[1] == "0" for part in decimals)


def sampled_forms(layout: Layout) -> list[set[str]]:
    """The forms of the first cells of each column, other than missing."""
    return [
        {form_of(cell).partition("|")[0] for cell in set(layout.sample(position)[:12])} - {"missing"}
        for position in range(len(layout.names))
    ]


def proven_decimal(forms: list[set[str]]) -> str | None:
    """The decimal mark that the wholly numeric columns agree on."""
    numeric = set[str]().union(*(found for found in forms if "word" not in found))
    marks = [mark for mark, form in DECIMAL_MARKS.items() if form in numeric]
    return marks[0] if len(marks) == 1 else None
