"""Typing the parts of a CSV export together, as if they were one file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from separatrix.core import progress
from separatrix.tables import ReadOptions, Table, file_format
from separatrix.tables.delimited import read_delimited
from separatrix.tables.request import Request, Selection
from separatrix.tables.sources import Source
from separatrix.tables.survey import Survey
from separatrix.tables.table import Cells, Origin
from separatrix.training.scanning.stamps import Stamp

_LINES_A_PART = 1 << 40

Spool = Callable[[Cells], Callable[[], Cells]]
"""Puts cells aside, and returns the way to have them back."""


@dataclass(frozen=True)
class _Origins(Origin):
    """The lines of all parts are numbered in one series, so that a message can cite any of them."""

    names: tuple[str, ...] = ()

    def place(self, number: int) -> str:
        part, line = divmod(number, _LINES_A_PART)
        return f"{self.names[part]}, line {line}"


class _Unalike(Exception):
    """The parts differ in their columns, dialect or kind of cell, so each must speak for itself."""


def typed_together(
    stamps: Sequence[Stamp], options: ReadOptions, request: Request, spool: Spool, block_bytes: int
) -> Iterator[Table] | None:
    """The batches of all parts. None unless there are several, all CSV of the same columns and dialect."""
    if len(stamps) < 2 or any(file_format(stamp.name, options) not in ("csv", "tsv") for stamp in stamps):
        return None
    for parse_floats in (True, False):  # a float's spelling matters only if its column proves to be words
        survey, kept = Survey(Source(stamps[0].name, options)), []
        try:
            for own, cells, selection in _batches(stamps, options, request, block_bytes, parse_floats):
                kept.append((own, spool(survey.add(cells, selection))))
        except _Unalike:
            return None
        survey.settle()
        if not survey.lost_spelling:
            break
    return (_placed(survey.typed(fetch()), own) for own, fetch in kept)


def _batches(
    stamps: Sequence[Stamp], options: ReadOptions, request: Request, block_bytes: int, parse_floats: bool
) -> Iterator[tuple[Origin, Cells, Selection]]:
    """Each batch's own origin, its cells in the common numbering, and the first part's columns."""
    names, first = tuple(stamp.name for stamp in stamps), None
    separators, decimals = set[str | None](), set[str]()
    looks = set[tuple[str, bool]]()
    for part, stamp in enumerate(stamps):
        progress.report(f"parsing {stamp.name}")
        source, is_opening = Source(stamp.name, options, block_bytes), True
        with source.open() as stream:
            for cells, selection in read_delimited(source, stream, request, parse_floats=parse_floats):
                own, first = cells.origin, first or selection
                separators.add(own.separator)
                decimals.update(filter(None, [own.decimal]))
                if set(selection.columns) != set(first.columns) or len(separators) > 1 or len(decimals) > 1:
                    raise _Unalike
                looks.update(_looks(cells) if is_opening else ())
                if len(looks) > len(dict(looks)):  # more likely a faulty part than a column of both
                    raise _Unalike
                is_opening = False
                common = _Origins(names[0], own.format, own.separator, min(decimals, default=None), names)
                frame = pl.DataFrame([cells.frame[name] for name in first.columns])
                lines = cells.lines + part * _LINES_A_PART
                yield own, replace(cells, frame=frame, lines=lines, origin=common), first
        stamp.require_unchanged()


def _looks(cells: Cells) -> Iterator[tuple[str, bool]]:
    """The columns whose first cells all have a digit (True), or all lack one (False)."""
    for column in cells.frame:
        digits = column.drop_nulls().head(100).cast(pl.String).str.contains("[0-9]")
        if len(digits) and digits.n_unique() == 1:
            yield column.name, digits[0]


def _placed(table: Table, origin: Origin) -> Table:
    return replace(table, origin=origin, lines=table.lines % _LINES_A_PART)
