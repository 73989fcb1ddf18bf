"""Finding the header, or that there is none, among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import fold, listing
from separatrix.tables.evidence import NAME_FORMS, form_of, is_value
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


def rows_to_skip(sample_below: Callable[[int], Sequence[Record]], source: Source, request: Request) -> int:
    """The lines to pass over at the top: as given, or as in training if this file begins alike."""
    given, trained = source.options.skip_rows, source.options.trained.skip_rows
    if given is not None or not trained:
        return int(given or 0)
    below = _filled_rows(sample_below(trained))
    if _header_by_names(below, request) is not None:
        return trained
    if not below or not _is_numbered(request):
        return 0
    top = _filled_rows(sample_below(0))[:1]
    valued = _valued_columns(below)
    if (
        top
        and _reach(top[0].cells) == _reach(below[0].cells)
        and not any(_is_word(top[0].cells, p) for p in valued)
    ):
        return 0
    source.notice(
        f"{source.name}: skipped down to line {trained + 1}, as in training. To read from the top, use "
        + option("skip_rows", 0)
        + "."
    )
    return trained


def find_layout(
    sample: Sequence[Record], source: Source, request: Request, *, may_name_rows: bool = False
) -> Layout:
    """Lay out a table from its first records. If ``may_name_rows``, a first column may lack its heading."""
    check_width(max((len(cells) for _, cells in sample), default=0), source)
    rows = _filled_rows(sample)
    if not rows:
        raise source.empty()
    valued = _valued_columns(rows)
    has_header = source.options.header
    start = None if has_header is False or len(request.formats or ()) < 2 else _header_by_names(rows, request)
    if start is None:
        if has_header is None and source.options.trained.header is False and _is_numbered(request):
            has_header = False if _header_by_names(rows, request) is None else None
        start = _comments(rows, valued)
        start += _start(rows[start:], valued, may_have_header=has_header is not False)
    first, body = rows[start], rows[start + 1 :]
    if has_header is None:
        has_header = _is_header(first, body, valued, source, request)
    if start:
        title = " ".join(filter(None, rows[0].cells))[:60]
        source.notice(
            f"{source.name}: skipped what stands above the table at line {first.line} ({title!r}). "
            "If it begins elsewhere, set " + option("skip_rows") + "."
        )
    if not has_header:
        width = max(usual_width(rows[start:]), _reach(first.cells))
        return Layout(_positional_names(width, source, request), None, rows[start:], first.line)
    header = first.cells[: max(_reach(first.cells), usual_width(body))]
    if may_name_rows and _has_row_names(header, body):
        source.notice(
            f"{source.name} has one name fewer than cells, so its first column was taken for row names."
        )
        header = ["", *header]
    last = first
    for below in range(3):
        if not body or not _is_subheading(body[0], body[1 if below else 2 :], valued):
            break
        last, *body = body
        text = next(filter(None, last.cells))[:60]
        source.notice(f"{source.name}: line {last.line} belongs to the header ({text!r}), and was left out.")
    written = next(cells for line, cells in sample if line == last.line)
    after = last.line + 1 + sum(cell.count("\n") for cell in written)
    return Layout(column_names(header, source), header, body, after)


def _filled_rows(sample: Sequence[Record]) -> list[Record]:
    rows = (Record(line, [cell.strip(SPACES) for cell in cells]) for line, cells in sample)
    return [row for row in rows if any(row.cells)]


def _is_numbered(request: Request) -> bool:
    """Whether the columns are asked for as those of a file without a header."""
    return bool(request.expected) and all(re.fullmatch(r"column_\d+", name) for name in request.expected)


def _header_by_names(rows: Sequence[Record], request: Request) -> int | None:
    """The first row that names most of the columns asked for."""
    expected = set(map(fold, request.expected))
    found = (len(expected.intersection(map(fold, row.cells))) for row in rows[:50])
    is_telling = not all(map(is_value, request.expected))
    return (
        next((i for i, count in enumerate(found) if 2 * count > len(expected)), None) if is_telling else None
    )


def _comments(rows: Sequence[Record], valued: Sequence[int]) -> int:
    """How many rows at the top are comments. The last may be the header, as NumPy writes it."""
    count = next((i for i, row in enumerate(rows) if not row.cells[0].startswith("#")), 0)
    if not count:
        return 0
    last, below = rows[count - 1], rows[count:]
    if not max(_reach(row.cells) for row in below) <= _reach(last.cells) <= usual_width(below):
        return count
    if last.cells[0] != "#" and 2 * sum(_is_word(below[0].cells, p) for p in valued) > len(valued):
        return count
    return count - 1 if valued and not any(map(is_value, _at(last, valued))) else 0


def _has_row_names(header: Sequence[str], body: Sequence[Record]) -> bool:
    """As R writes them: every row has a cell more than the header, and no two begin alike."""
    is_wider = all(len(cells) == len(header) + 1 for _, cells in body) and bool(_column(body, len(header)))
    return is_wider and len(set(_column(body, 0))) == len(body)


def _is_subheading(row: Record, below: Sequence[Record], valued: Sequence[int]) -> bool:
    """Whether a row holds questions or units: no cell is like those below it, and two cannot be data."""
    telling = 0
    for position, cell in enumerate(row.cells[:200]):
        if (form := form_of(cell)) == "missing":
            continue
        if form != "word" or cell in (cells := _column(below, position)):
            return False
        has_levels = len(cells) >= 10 and 2 * len(set(cells)) <= len(cells)
        is_no_level = has_levels and (cell.endswith("?") or len(cell) > max(map(len, cells)))
        is_no_value = position in valued and not any(form_of(other) == "word" for other in cells[1:10])
        telling += bool(cells) and (is_no_value or is_no_level)
    return telling >= 2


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
    return position < len(cells) and form_of(cells[position]) in NAME_FORMS


def _valued_columns(rows: Sequence[Record]) -> list[int]:
    """Positions at which the later rows hold mostly numbers or dates."""
    later, valued = rows[len(rows) // 2 :][-9:], []
    for position in range(min(usual_width(later), 200)):
        cells = [cell for cell in _column(later, position) if form_of(cell) != "missing"]
        if cells and 2 * sum(map(is_value, cells)) >= len(cells):
            valued.append(position)
    return valued


def _start(rows: Sequence[Record], valued: Sequence[int], *, may_have_header: bool) -> int:
    """The index of the table's first row, below any titles."""
    if may_have_header:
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
    counts = sorted(map(_filled, rows))
    usual = max(counts[3 * len(counts) // 4], min(counts[-1], 2))  # a few rows may spill into more cells
    return next(
        i
        for i, row in enumerate(rows)
        if 2 * _filled(row) > usual or (not row.cells[0] and all(row.cells[1:]))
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
    if _is_numbered(request):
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
