"""CSV and its relatives. Polars parses regular text; what it would misread goes through `records`."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import polars as pl

from separatrix.core.arrays import Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.tables import limits, words
from separatrix.tables.decoding import text_blocks
from separatrix.tables.dialect import (
    Dialect,
    find_dialect,
    first_lines,
    has_needless_zeros,
    open_quote,
    proven_decimal,
    records,
    sample_records,
    sampled_forms,
)
from separatrix.tables.evidence import is_value
from separatrix.tables.layout import Layout, Record, find_layout, rows_to_skip, usual_width
from separatrix.tables.request import Request, Selection, select
from separatrix.tables.rows import blank_rows, data_rows, notice_remark, notice_title
from separatrix.tables.sources import Source, Stream
from separatrix.tables.table import Cells, Origin

_NEWLINE = ord("\n")


def read_delimited(
    source: Source, stream: Stream, request: Request, *, parse_floats: bool
) -> Iterator[tuple[Cells, Selection]]:
    """Yield batches of text cells. ``parse_floats`` lets columns of plain decimals arrive as floats."""
    blocks = text_blocks(source, stream)
    head, options = b"", source.options
    above = options.skip_rows or options.trained.skip_rows or 0
    while len(_below(head, above)) < 2**16 and (block := next(blocks, b"")):
        head += block

    def opening(skipped: int) -> tuple[Dialect, bytes, list[Record]]:
        dialect, text = find_dialect(_below(head, skipped), source, request.expected)
        return dialect, text, sample_records(first_lines(text), dialect, skipped + 1)

    skipped = rows_to_skip(lambda count: opening(count)[2], source, request)
    dialect, text, sample = opening(skipped)
    if skipped and not text.strip():
        raise InputError(
            f"{source.name} has nothing below line {skipped:,}. Lower " + option("skip_rows") + "."
        )
    if not any(cells for _, cells in sample) and dialect.quote and dialect.quote.encode() in text:
        raise open_quote(f"{source.name}, line {skipped + len(sample) + 1}", dialect)
    # Between commas, one cell too many in every row is more likely an unquoted decimal comma.
    may_name_rows = dialect.separator != "," or _below(text, 1).startswith(b'"')
    layout = find_layout(sample, source, request, may_name_rows=may_name_rows)
    selection = select(request, layout.names, source)
    forms = sampled_forms(layout)
    parser = _Parser(
        layout, dialect, Origin(source.name, "csv", dialect.separator, proven_decimal(forms)), source
    )
    if parse_floats and source.options.decimal != ",":
        verbatim = selection.verbatim
        parser.expect_floats(
            position
            for position, found in enumerate(forms)
            if "point" in found
            and found <= {"point", "point?", "whole", "real"}
            and layout.names[position] not in verbatim
            and not has_needless_zeros(layout.sample(position))
        )
    body = _below(text, layout.first_line - 1 - skipped)
    for cells in data_rows(parser.batches(chain([body], blocks)), layout, source):
        yield cells, selection


def _below(text: bytes, lines: int) -> bytes:
    start = 0
    for _ in range(lines):
        start = text.find(b"\n", start) + 1 or len(text)
    return text[start:]


class _Parser:
    def __init__(self, layout: Layout, dialect: Dialect, origin: Origin, source: Source) -> None:
        self._layout, self._dialect, self._origin, self._source = layout, dialect, origin, source
        self._rows = 0  # so far
        self._separator = dialect.separator
        self._width = max(len(layout.names), usual_width(layout.body))  # with any trailing separators
        self._keys = [f"c{position}" for position in range(self._width)]
        self._floats: dict[str, str] = {}  # the column's spelling of missing

    def expect_floats(self, positions: Iterable[int]) -> None:
        for position in positions:
            missing = (cell for cell in self._layout.sample(position) if cell in words.USUAL_MISSING[:13])
            self._floats[self._keys[position]] = next(missing, "")

    def batches(self, blocks: Iterator[bytes]) -> Iterator[Cells]:
        line, rest = self._layout.first_line, b""
        for block in blocks:
            text = rest + block
            found = (
                _record_ends(text, self._dialect, self._width)
                if self._has_quotes(text)
                else (len(text), None)
            )
            frame = None if found is None else self._parse(text[: found[0]], self._floats)
            if found is None or frame is None:
                rest = text
                break
            end, ends = found
            starts = np.arange(len(frame) + 1) if ends is None else ends
            cells = self._regular(frame, text[:end], line, starts[:-1])
            self._rows += len(cells.lines)
            yield cells
            line, rest = line + int(starts[-1]), text[end:]
            if len(rest) > limits.MAX_LINE_BYTES:
                raise open_quote(self._place(line), self._dialect)
        if rest:
            yield from self._irregular(records(chain([rest], blocks), self._dialect, self._place, line))

    def _place(self, line: int) -> str:
        """Mention the row that is being read."""
        return self._origin.cite(self._rows, line)

    def _has_quotes(self, text: bytes) -> bool:
        return self._dialect.quote is not None and self._dialect.quote.encode() in text

    def _regular(self, frame: pl.DataFrame, text: bytes, line: int, starts: Ints) -> Cells:
        """The parsed rows without empty lines, which Polars gives as nulls just like ``,,`` and ``NA,NA``."""
        blanks = len(blank_rows(frame))
        if not blanks:
            return self._cells(frame, line + starts)
        lengths = np.diff(np.flatnonzero(np.frombuffer(text, np.uint8) == _NEWLINE), prepend=-1)
        is_row = lengths[starts] > 1
        if self._floats and blanks > np.count_nonzero(~is_row):
            spelled = self._parse(text, {})
            frame = frame if spelled is None else spelled
        cells = self._cells(frame, line + starts)
        return cells.filter(is_row) if len(self._layout.names) > 1 else cells

    def _cells(self, frame: pl.DataFrame, lines: Ints) -> Cells:
        names = self._layout.names
        frame = frame[:, : len(names)] if frame.width > len(names) else frame
        frame.columns = names
        return Cells(frame, lines, self._origin, self._layout.unnamed)

    def _parse(self, text: bytes, floats: dict[str, str]) -> pl.DataFrame | None:
        """The text's rows, or None unless each is blank or has exactly the expected cells."""
        if self._separator == " ":
            return None
        # A header of our own fixes the width, and stops Polars from taking the first cell for a zip mark.
        header = self._separator.join(self._keys).encode() + b"\n"
        try:
            frame = pl.read_csv(
                header + text,
                separator=self._separator,
                quote_char=self._dialect.quote,
                schema={key: pl.Float64 if key in floats else pl.String for key in self._keys},
                null_values={key: word for key, word in floats.items() if word} or None,
            )
        except pl.exceptions.PolarsError:
            if not floats:
                return None
            return self._parse_as_text(text)
        if any(frame[key].count() for key in self._keys[len(self._layout.names) :]):
            return None
        return None if frame[self._keys[-1]].has_nulls() and self._has_short_row(text) else frame

    def _parse_as_text(self, text: bytes) -> pl.DataFrame | None:
        """Parse a block in which some expected float is not one, and expect less of later blocks."""
        frame = self._parse(text, {})
        if frame is not None:
            self._floats = {
                key: word
                for key, word in self._floats.items()
                if frame[key].cast(pl.Float64, strict=False).null_count() == frame[key].null_count()
            }
        return frame

    def _has_short_row(self, text: bytes) -> bool:
        """Polars fills a short row with nulls, which would hide a cut file or a forgotten cell."""
        data = np.frombuffer(text, np.uint8)
        is_separator, ends = data == ord(self._separator), np.flatnonzero(data == _NEWLINE)
        if self._has_quotes(text):
            outside = ~np.logical_xor.accumulate(data == ord(self._dialect.quote or ""))
            is_separator &= outside
            ends = ends[outside[ends]]
        filled = np.count_nonzero(np.diff(ends, prepend=-1) > 1)
        return bool(np.count_nonzero(is_separator) != filled * (self._width - 1))

    def _irregular(self, rows: Iterator[Record]) -> Iterator[Cells]:
        width, size = len(self._layout.names), 0
        batch: list[Record] = []
        for row in self._whole_rows(rows):
            batch.append(row)
            self._rows += 1
            size += sum(map(len, row.cells)) + 8 * width
            if size > self._source.block_bytes:
                yield self._gathered(batch)
                batch, size = [], 0
        yield self._gathered(batch)

    def _gathered(self, batch: list[Record]) -> Cells:
        columns = (
            zip(*(cells for _, cells in batch), strict=True) if batch else [()] * len(self._layout.names)
        )
        series = [pl.Series(key, cells, pl.String) for key, cells in zip(self._keys, columns, strict=False)]
        frame = pl.DataFrame([cells.set(cells == "", None) for cells in series])
        return self._cells(frame, np.array([line for line, _ in batch], dtype=np.int64))

    def _whole_rows(self, rows: Iterator[Record]) -> Iterator[Record]:
        """Rows of the table's width. Lone remarks are allowed below the last one."""
        width = len(self._layout.names)
        header = self._layout.header
        needed = max(p for p, cell in enumerate(header, 1) if cell) if header else width
        remark = None
        for row in rows:
            line, cells = row
            if remark and [cell.strip(words.SPACES) for cell in cells] == header:
                notice_title(self._source, self._origin.place(remark.line), remark.cells[0])
                remark = None
            if len(cells) != width or remark:
                if width > 1 and not "".join(cells).strip(words.SPACES):
                    if len(cells) > 1 and not remark:
                        yield Record(line, [""] * width)
                    continue
                if len(cells) == 1 < needed and not is_value(cells[0].strip()):
                    remark = remark or row
                    continue
                if (
                    remark
                    or (width > 1 and len(cells) < needed)
                    or "".join(cells[width:]).strip(words.SPACES)
                ):
                    raise self._ragged(remark or row)
                row = Record(line, (cells + [""] * width)[:width])
            yield row
        if remark:
            notice_remark(self._source, self._origin.place(remark.line), remark.cells[0])

    def _ragged(self, row: Record) -> InputError:
        width = len(self._layout.names)
        fix = (
            f"Put quotes around cells that contain {self._separator!r}"
            if len(row.cells) > width
            else "Check that the file is complete, and keep the separators of empty cells"
        )
        return InputError(
            self._place(row.line) + f" has {len(row.cells)} cells where the table has {width}: "
            f"{self._separator.join(row.cells)[:60]!r}. {fix}, or set the right " + option("separator") + "."
        )


def _record_ends(text: bytes, dialect: Dialect, width: int) -> tuple[int, Ints] | None:
    """The length of the complete records, and the number of lines before each and after the last.

    None if some quote is not at the edge of a cell, or may have swallowed rows.
    """
    data, quote, separator = np.frombuffer(text, np.uint8), ord(dialect.quote or ""), ord(dialect.separator)
    quotes = np.flatnonzero(data == quote)
    is_edge = np.zeros(256, dtype=bool)
    is_edge[[quote, _NEWLINE, separator]] = True
    # The text ends with a newline, which also serves as what precedes its first byte.
    if not (is_edge[data[quotes[0::2] - 1]].all() and is_edge[data[quotes[1::2] + 1]].all()):
        return None
    newlines = np.flatnonzero(data == _NEWLINE)
    closing = np.flatnonzero(np.searchsorted(quotes, newlines) % 2 == 0)
    starts = np.concatenate([[0], closing + 1])
    is_long = np.diff(starts) >= dialect.fewest_swallowed
    if width > 1 and not dialect.trusts_quotes and is_long.any():
        separators = np.diff(np.searchsorted(np.flatnonzero(data == separator), newlines), prepend=0)
        unlike_rows = np.concatenate([[0], np.cumsum(separators != width - 1)])
        if (is_long & (np.diff(unlike_rows[starts]) == 0)).any():
            return None
    return (int(newlines[closing[-1]]) + 1 if len(closing) else 0), starts
