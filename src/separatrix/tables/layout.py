"""Finding the header, or that there is none, among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import fold, listing
from separatrix.tables.evidence import form_of, is_value
from separatrix.tables.request import Request, absent, check_width, column_names, numbered_names
from separatrix.tables.sources import Source
from separatrix.tables.words import SPACES

SAMPLE_ROWS = 100
_EITHER_HEADER = option("header", True) + " or " + option("header", False)


class Record(NamedTuple):
    """A row's cells as text, and the line on which it begins."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """Where the table starts and what its columns are called."""

    names: list[str]
    header: list[str] | None  # as written
    body: list[Record]  # the sampled rows of data
    first_line: int  # of the data

    @property
    def unnamed(self) -> frozenset[str]:
        if self.header is None:
            return frozenset(self.names)
        return frozenset(name for name, cell in zip(self.names, self.header, strict=True) if not cell)

    def sample(self, position: int) -> list[str]:
        return _column(self.body, position)


def find_layout(sample: Sequence[Record], source: Source, request: Request) -> Layout:
    """Lay out a table from its first records."""
    check_width(max((len(cells) for _, cells in sample), default=0), source)
    rows = [Record(line, [cell.strip(SPACES) for cell in cells]) for line, cells in sample]
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise source.empty()
    valued = _valued_columns(rows)
    start = _start(rows, valued, source)
    first, body = rows[start], rows[start + 1 :]
    has_header = source.options.header
    if has_header is None:
        has_header = _is_header(first, body, valued, source, request)
    if start:
        title = " ".join(filter(None, rows[0].cells))[:60]
        source.notice(f"{source.name}: skipped what stands above the table at line {first.line} ({title!r}).")
    if not has_header:
        width = max(usual_width(rows[start:]), _reach(first.cells))
        return Layout(_positional_names(width, source, request), None, rows[start:], first.line)
    header = first.cells[: max(_reach(first.cells), usual_width(body))]
    written = next(cells for line, cells in sample if line == first.line)
    after = first.line + 1 + sum(cell.count("\n") for cell in written)
    return Layout(column_names(header, source), header, body, after)


def usual_width(rows: Sequence[Record]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _reach(cells: Sequence[str]) -> int:
    return max((position for position, cell in enumerate(cells, 1) if cell), default=0)


def _filled(row: Record) -> int:
    return sum(map(bool, row.cells))


def _column(rows: Sequence[Record], position: int) -> list[str]:
    return [cells[position] for _, cells in rows if position < len(cells) and cells[position]]


def _is_word(cells: Sequence[str], position: int) -> bool:
    return position < len(cells) and form_of(cells[position]) in ("word", "yes")


def _valued_columns(rows: Sequence[Record]) -> list[int]:
    """Positions at which the later rows hold mostly numbers or dates."""
    later, valued = rows[len(rows) // 2 :][-9:], []
    for position in range(min(usual_width(later), 200)):
        cells = [cell for cell in _column(later, position) if form_of(cell) != "missing"]
        if cells and 2 * sum(map(is_value, cells)) >= len(cells):
            valued.append(position)
    return valued


def _start(rows: Sequence[Record], valued: Sequence[int], source: Source) -> int:
    """The index of the table's first row, below any titles."""
    if source.options.header is not False:
        best, fullest_above = None, 0
        for index, row in enumerate(rows[:50]):
            filled = _filled(row) + (not row.cells[0] and all(row.cells[1:]))
            names_values = 2 * sum(_is_word(row.cells, position) for position in valued) > len(valued)
            if filled > fullest_above and names_values and not any(map(is_value, _at(row, valued))):
                best = index
            elif best is not None and any(map(is_value, _at(row, valued))) and 2 * filled > usual_width(rows):
                break
            fullest_above = max(fullest_above, filled)
        if best is not None:
            return best
    if valued:  # a sparse row that holds numbers is data, not a title
        return next((i for i, row in enumerate(rows) if _filled(row) > 1 or any(map(is_value, row.cells))), 0)
    fullest = max(map(_filled, rows))
    return next(
        i
        for i, row in enumerate(rows)
        if 2 * _filled(row) > fullest or (not row.cells[0] and all(row.cells[1:]))
    )


def _at(row: Record, positions: Sequence[int]) -> list[str]:
    return [row.cells[position] for position in positions if position < len(row.cells)]


def _is_header(
    first: Record, body: Sequence[Record], valued: Sequence[int], source: Source, request: Request
) -> bool:
    expected = set(map(fold, request.expected))
    known = [cell for cell in first.cells if fold(cell) in expected]
    if any(not is_value(cell) for cell in known) or (known and not absent(request.expected, first.cells)):
        return True
    if any(_is_word(first.cells, position) for position in valued):
        if 2 * sum(map(is_value, _at(first, valued))) >= len(valued):
            _notice_reading(first, source, is_header=True)
        return True
    if expected and all(re.fullmatch(r"column_\d+", name) for name in expected):
        return False
    body = [row for row in body if row.cells != first.cells] or body
    worded = [p for p in range(min(len(first.cells), 200)) if _is_word(first.cells, p)]
    recurring = [p for p in worded if first.cells[p] in _column(body, p)]
    values = [cell for cell in _at(first, valued) if is_value(cell)]
    if values:
        is_header = not recurring and _values_are_names(
            values, [_column(body, p) for p in worded], body, valued
        )
    elif recurring and len(recurring) < len(worded):
        raise InputError(
            f"{source.name}: line {first.line} may be a header or data, since {first.cells[recurring[0]]!r} "
            f"also occurs below it. Say which with " + _EITHER_HEADER + "."
        )
    elif not recurring or len(worded) == 1:
        return True
    else:
        is_header = False
    _notice_reading(first, source, is_header=is_header)
    return is_header


def _notice_reading(first: Record, source: Source, *, is_header: bool) -> None:
    reading = (
        "as the header, though it holds numbers" if is_header else "as data: there seems to be no header"
    )
    source.notice(
        f"{source.name}: line {first.line} was read {reading}. Settle it with " + _EITHER_HEADER + "."
    )


def _values_are_names(
    values: Sequence[str], worded: Sequence[Sequence[str]], body: Sequence[Record], valued: Sequence[int]
) -> bool:
    """Recognise headers such as ``0,1,2`` and ``country,2019,2020``, and ``class`` above its levels."""
    if any(len(cells) >= 20 and len(set(cells)) <= len(cells) / 10 for cells in worded):
        return True
    if len(values) < 2 or not all(value.isascii() and value.isdigit() for value in values) or not body:
        return False
    counts_up = all(int(b) - int(a) == 1 for a, b in pairwise(values))
    if values[0] == "0" and counts_up:
        return len(values) > 2 or not all(cell.isdigit() for row in body for cell in _at(row, valued))
    return counts_up and 1900 <= int(values[0]) <= 2100


def _positional_names(width: int, source: Source, request: Request) -> list[str]:
    """Without a header, a file as wide as the model has the model's columns in the model's order."""
    numbered = numbered_names(width)
    saved = [form.name for form in request.formats or ()]
    if not absent(saved, numbered):
        return numbered
    if len(saved) != width:
        raise InputError(
            f"{source.name} has no header and {width} columns, but the model needs {len(saved)}. "
            f"Add a header line that names them, or if it has one, use " + option("header", True) + "."
        )
    source.notice(f"{source.name} has no header, so its columns were taken to be {listing(saved)}.")
    return saved
