"""Splitting text into records, however irregular, and finding its separator and decimal mark."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from separatrix.core.errors import InputError
from separatrix.tables import limits
from separatrix.tables.evidence import DECIMAL_MARKS, form_of, is_value
from separatrix.tables.layout import SAMPLE_ROWS, Layout, Record, usual_width
from separatrix.tables.sources import Source

ONE_COLUMN = "\x1f"  # a separator that text does not contain
_CANDIDATES = "\t;|,"  # on a tie the comma loses, because it also occurs in numbers and prose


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


def records(blocks: Iterable[bytes], separator: str, file: str, line: int = 1) -> Iterator[Record]:
    """Yield each record with the number of its first line. A quote left open is an error."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
    lines = _Lines(blocks)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    mark = re.escape(separator)
    cell = rf'(?: *+"(?:[^"]|"")*+" *|(?! *")[^{mark}\n]*+)'
    well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*\n")
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise open_quote(file, line) from error
        taken = lines.taken
        if (len(taken) > 1 or (cells[-1:] and cells[-1].endswith("\n"))) and not well_quoted.fullmatch(
            "".join(taken)
        ):
            if separator != "\t":
                raise open_quote(file, line)
            # Tab-separated files often do no quoting at all, so the quote is part of the text.
            lines.waiting.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = taken[0][:-1].split("\t")
        yield Record(line, cells)
        line += len(taken)
        taken.clear()


def open_quote(file: str, line: int) -> InputError:
    return InputError(
        f'{file}, line {line}: a quote (") opens a cell and is not closed where the cell ends. '
        'Close it, and write a quote inside a cell twice ("").'
    )


def sample_records(head: bytes, separator: str, file: str) -> list[Record]:
    """The first records. A fault in their quotes is left for the full reading to report."""
    found: list[Record] = []
    with suppress(InputError):
        found.extend(islice(records([head], separator, file), 10 * SAMPLE_ROWS))
    return found


def find_separator(head: bytes, source: Source, expected: Sequence[str]) -> tuple[str, bytes]:
    """The separator, and the text with Excel's ``sep=`` line made blank."""
    given = source.options.separator or ("\t" if source.options.format == "tsv" else None)
    if line := re.match(rb'(?i)"?sep=([\t -/:-@|^~])"?[,;\t]* *(?=\n)', head):
        return given or line[1].decode(), head[line.end() :]
    if given:
        return given, head
    start = first_lines(head)
    if len(expected) == 1 and start.partition(b"\n")[0].decode().strip('" ') == expected[0]:
        return ONE_COLUMN, head  # such as messages typed one to a line, commas and all
    scores = {mark: _score(start, mark, source.name) for mark in _CANDIDATES if mark.encode() in start}
    best = max(scores, key=scores.__getitem__, default=ONE_COLUMN)
    return (best if scores.get(best) else ONE_COLUMN), head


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


def _score(text: bytes, separator: str, file: str) -> float:
    """The share of rows that have the usual width, or 0 if this sign does not make a table."""
    rows = [
        row for row in sample_records(text, separator, file) if "".join(row.cells).strip() or row.cells[1:]
    ]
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
