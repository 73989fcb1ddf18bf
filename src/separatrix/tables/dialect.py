"""Finding a text file's separator, and what its first rows show about numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from separatrix.core.errors import InputError
from separatrix.tables.evidence import form_of, is_value
from separatrix.tables.layout import SAMPLE_ROWS, Layout, usual_width
from separatrix.tables.records import Record, records
from separatrix.tables.sources import Source

ONE_COLUMN = "\x1f"  # a separator that text does not contain
_CANDIDATES = "\t;|,"  # on a tie the comma loses, because it also occurs in numbers and prose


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
    marks = [mark for mark, form in ((".", "point"), (",", "comma")) if form in numeric]
    return marks[0] if len(marks) == 1 else None
