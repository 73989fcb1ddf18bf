"""Gathering the evidence of all wanted columns, settling their formats, and typing batches."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from separatrix.core.column_format import ColumnFormat, Kind
from separatrix.core.messages import Message, Row, option
from separatrix.tables import formats, words
from separatrix.tables.dates import parse_dates, parse_durations
from separatrix.tables.evidence import DATE_FORMS, DECIMAL_MARKS, NUMBER_FORMS, Evidence
from separatrix.tables.formats import Column
from separatrix.tables.numbers import parse_numbers, whole_if_exact
from separatrix.tables.request import Selection, Wanted
from separatrix.tables.sources import Source
from separatrix.tables.table import TYPED_FORMATS, Cells, Origin, Table, nameless

_NUMERIC = ("number", "integer")
_TEMPORAL = ("date", "datetime")


class Survey:
    """Call `add` for each batch of cells, `settle` when enough is seen, then `typed` for each batch."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._evidence: dict[str, Evidence] = {}
        self._dtypes: dict[str, set[pl.DataType]] = {}
        self._unnamed: frozenset[str] = frozenset()
        self._origin = Origin(source.name, "csv")
        self._selection = Selection([], [])
        self._rows = 0
        self._formats: dict[str, ColumnFormat] = {}
        self._merged: dict[str, dict[str, str]] = {}
        self._relied_on: dict[str, tuple[str | None, str | None]] = {}

    def add(self, cells: Cells, selection: Selection) -> Cells:
        """Take in a batch. Returns it with the columns that need no more than a cast already cast."""
        self._origin, self._unnamed, self._selection = cells.origin, cells.unnamed, selection
        cells = replace(cells, start=self._rows)
        self._rows += len(cells.lines)
        verbatim, done = selection.verbatim, []
        for wanted in selection.wanted:
            if wanted.column not in self._evidence:
                self._evidence[wanted.column] = self._no_evidence(wanted)
            if wanted.forced == "text" or (wanted.saved and wanted.is_words and not wanted.is_target):
                continue
            column = nameless(cells.frame[wanted.column])
            self._dtypes.setdefault(wanted.column, set()).add(column.dtype)
            whole = self._evidence[wanted.column].add(column, cells)
            if whole is not None and wanted.column not in verbatim and _is_canonical(column):
                done.append(whole.alias(wanted.column))
        return replace(cells, frame=cells.frame.with_columns(done)) if done else cells

    def _no_evidence(self, wanted: Wanted) -> Evidence:
        saved, order = wanted.saved, self._source.options.date_order
        if order is None and saved and saved.separator == self._origin.separator:
            order = saved.date_order
        wants_levels = wanted.forced != "text" and (wanted.is_target or not saved)
        return Evidence(self._missing(wanted), wants_levels=wants_levels, year_first=order == "ymd")

    def settle(self) -> None:
        """Decide every format from the evidence so far."""
        columns = [
            (
                wanted,
                Column(wanted.name, self._evidence[wanted.column], wanted.saved, self._source, self._origin),
            )
            for wanted in self._selection.wanted
        ]
        found = [self._kind(wanted, column) for wanted, column in columns]
        marks, orders = set[str](), set[str]()
        for (_, column), kind in zip(columns, found, strict=True):
            counts = column.evidence.counts
            if kind in _NUMERIC:
                marks |= {mark for mark, form in DECIMAL_MARKS.items() if counts[form]}
            elif kind in _TEMPORAL:
                orders |= {order for order in ("dmy", "mdy") if counts[order]}
        for (wanted, column), kind in zip(columns, found, strict=True):
            if kind != "empty" or wanted.column not in self._unnamed or wanted.saved:
                self._formats[wanted.column] = self._format(wanted, column, kind, marks, orders)
                self._check_unchanged(column, self._formats[wanted.column])

    @property
    def lost_spelling(self) -> bool:
        """Whether a column parsed as floats in some batch has turned out to be words."""
        return self._origin.format == "csv" and any(
            form.kind in ("category", "text") and pl.Float64 in self._dtypes.get(column, ())
            for column, form in self._formats.items()
        )

    def typed(self, cells: Cells) -> Table:
        columns, target = [], None
        present = set(cells.frame.columns)

        def cells_of(column: str) -> pl.Series:  # JSON rows may lack a key
            return cells.frame[column] if column in present else pl.Series(column, [None] * len(cells.lines))

        wanted_columns = [wanted for wanted in self._selection.wanted if wanted.column in self._formats]
        for wanted in wanted_columns:
            form = self._formats[wanted.column]
            values = nameless(cells_of(wanted.column))
            if not (values.dtype == pl.String and self._is_ready(wanted, form)):
                values = _convert(values, form, self._merged.get(wanted.column, {}))
            if wanted.saved and wanted.saved.width and values.dtype == pl.String:
                values = self._with_zeros(values, wanted.saved, cells)
            if form.kind == "category" and not wanted.saved and wanted.column in cells.origin.levels:
                labels = pl.Series(cells.origin.levels[wanted.column], dtype=pl.String)
                levels = _words(labels, form, self._merged[wanted.column]).drop_nulls()
                values = values.cast(pl.Enum(levels.unique(maintain_order=True)))
            if wanted.is_target:
                target = form.name
                values = self._whole_labels(values, wanted)
            columns.append(values.alias(form.name))
        kept = pl.DataFrame([cells_of(column) for column in self._selection.kept])
        forms = tuple(self._formats[wanted.column] for wanted in wanted_columns)
        return Table(pl.DataFrame(columns), forms, cells.lines, cells.origin, target, kept)

    def _with_zeros(self, codes: pl.Series, saved: ColumnFormat, cells: Cells) -> pl.Series:
        """Give codes back the leading zeros that a spreadsheet drops on opening a file."""
        width = saved.width or 0
        is_short = ((codes.str.len_bytes() < width) & codes.str.contains("^[1-9][0-9]*$")).fill_null(False)
        if not is_short.any():
            return codes
        row, padded = int(is_short.arg_max() or 0), codes.str.zfill(width)
        self._source.notice(
            Message(Row(cells.start + row, cells.place(row)))
            + f": column {saved.name!r} has {codes[row]!r}, which was read as {padded[row]!r}, since its "
            f"codes had {width} digits in training.",
            f"zeros {saved.name}",
            column=saved.name,
        )
        return padded.zip_with(is_short, codes)

    def _is_ready(self, wanted: Wanted, form: ColumnFormat) -> bool:
        """Whether the survey saw every cell of a column of levels, and none that converting would change."""
        is_tidy = not wanted.saved and self._evidence[wanted.column].is_tidy
        return form.kind == "category" and is_tidy and not self._merged.get(wanted.column)

    def _whole_labels(self, labels: pl.Series, wanted: Wanted) -> pl.Series:
        """Labels written 1.0 and 0.0 are the labels 1 and 0."""
        seen = self._evidence[wanted.column].numbers
        if labels.dtype != pl.Float64 or not all(abs(n) < 2**53 and n == int(n) for n in seen):
            return labels
        return whole_if_exact(labels)

    def _missing(self, wanted: Wanted) -> tuple[str, ...] | None:
        given = self._source.options.missing_values
        saved = wanted.saved.missing_values if wanted.saved else None
        if given is None:
            return saved
        return tuple(dict.fromkeys((*(saved or ()), *given)))

    def _kind(self, wanted: Wanted, column: Column) -> Kind:
        dtypes = self._dtypes.get(wanted.column, set()) - {pl.Null()}
        is_declared_text = self._origin.format in TYPED_FORMATS and dtypes == {pl.String()}
        if wanted.column in self._origin.levels and not (wanted.saved or wanted.forced):
            return "category"
        if wanted.is_target and not wanted.is_words:
            if dtypes == {pl.Boolean()}:
                return "boolean"
            if wanted.saved and wanted.saved.kind == "boolean" and not column.evidence.counts["word"]:
                return formats.checked_kind(column, "boolean")
            return "category" if is_declared_text and not wanted.saved else formats.label_kind(column)
        if wanted.saved:
            return formats.checked_kind(column, wanted.saved.kind)
        if wanted.forced:
            return wanted.forced
        if is_declared_text and not column.evidence.total(DATE_FORMS):
            return "category"
        return formats.inferred_kind(column)

    def _format(
        self, wanted: Wanted, column: Column, kind: Kind, marks: set[str], orders: set[str]
    ) -> ColumnFormat:
        form = ColumnFormat(wanted.name, kind, missing_values=self._missing(wanted))
        if errors := column.evidence.counts["error"]:
            column.notice(
                "error", column.cite("error") + f". Spreadsheet errors ({errors:,}) count as missing."
            )
        if kind in _NUMERIC or (kind == "duration" and column.evidence.total(NUMBER_FORMS)):
            formats.notice_dotted_codes(column)
            decimal, unit = formats.decimal_mark(column, marks), formats.unit_of(column)
            if decimal is None and pl.Float64 in self._dtypes.get(wanted.column, ()):
                decimal = "."
            if not wanted.saved and formats.is_whole(column.evidence, decimal):
                form = replace(form, kind="integer")
            return replace(form, decimal=decimal, unit=unit, separator=self._origin.separator)
        if kind in _TEMPORAL:
            order, last_year = formats.date_order(column, orders), formats.last_year(column)
            return replace(form, date_order=order, last_year=last_year, separator=self._origin.separator)
        if kind == "category":
            if form.missing_values is None and not wanted.saved:
                form = replace(form, missing_values=formats.missing_words(column))
            if not wanted.saved and self._dtypes.get(wanted.column) == {pl.String()}:
                form = replace(form, width=formats.code_width(column.evidence))
            missing = words.USUAL_MISSING if form.missing_values is None else form.missing_values
            self._merged[wanted.column] = formats.merged_spellings(column, missing)
        return form

    def _check_unchanged(self, column: Column, form: ColumnFormat) -> None:
        """Stop if a later batch disproves the reading of ambiguous cells that were already handed on."""
        reading = (form.decimal, form.date_order)
        if (
            column.evidence.total(("point?", "comma?", "dmy?"))
            and self._relied_on.setdefault(form.name, reading) != reading
        ):
            name = "decimal" if form.decimal else "date_order"
            raise column.error(
                column.cite("point?", "comma?", "dmy?") + ", which later rows show was misread. "
                "Run again with " + option(name, form.decimal or form.date_order or "") + "."
            )


def _is_canonical(whole_numbers: pl.Series) -> bool:
    """Whether the integers would be spelled the same again, should the column prove to be words."""
    return not (whole_numbers.str.starts_with("+").any() or whole_numbers.str.starts_with("-0").any())


def _convert(cells: pl.Series, form: ColumnFormat, merged: Mapping[str, str]) -> pl.Series:
    """The typed column. Every cell must already be known to suit ``form``."""
    if form.kind in ("category", "text", "empty"):
        return _words(words.as_text(cells), form, merged)
    if cells.dtype == pl.Null:
        cells = cells.cast(pl.String)
    if cells.dtype == pl.String and form.missing_values:
        cells = cells.set(words.clean(cells).is_in(form.missing_values), None)
    if form.kind == "boolean":
        return cells if cells.dtype == pl.Boolean else _by_distinct(words.as_text(cells), _truth)
    if form.kind in ("date", "datetime"):
        return _dates(cells, form)
    return _durations(cells, form) if form.kind == "duration" else _numbers(cells, form)


def _dates(cells: pl.Series, form: ColumnFormat) -> pl.Series:
    def parse(texts: pl.Series) -> pl.Series:
        return parse_dates(words.clean(texts), form.date_order or "dmy", form.last_year)

    values = _by_distinct(cells, parse) if cells.dtype == pl.String else cells
    if form.missing_values:  # 9999-12-31 stands for that day in any spelling, and at any time
        days = parse(pl.Series([text for text in form.missing_values if ":" not in text], dtype=pl.String))
        values = values.set(values.cast(pl.Date).is_in(days.drop_nulls().cast(pl.Date).implode()), None)
    return values.cast(pl.Date if form.kind == "date" else pl.Datetime("us"))


def _durations(cells: pl.Series, form: ColumnFormat) -> pl.Series:
    def of_seconds(numbers: pl.Series) -> pl.Series:
        return (_numbers(numbers, form) * 1e6).round().cast(pl.Duration("us"), strict=False)

    def parse(texts: pl.Series) -> pl.Series:
        clocks = parse_durations(words.clean(texts))
        return clocks.fill_null(of_seconds(texts)) if clocks.has_nulls() else clocks

    if cells.dtype == pl.String:
        return _by_distinct(cells, parse)
    return cells.cast(pl.Duration("us")) if cells.dtype == pl.Duration else of_seconds(cells)


def _by_distinct(cells: pl.Series, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    values = parse(distinct)
    if values.dtype == pl.String and values.equals(distinct):
        return cells
    if distinct.is_empty():
        return cells.cast(values.dtype)
    return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)


def _truth(cells: pl.Series) -> pl.Series:
    lower = words.clean(cells).str.to_lowercase()
    return lower.replace_strict(words.TRUTH, default=None, return_dtype=pl.Boolean)


def _words(cells: pl.Series, form: ColumnFormat, merged: Mapping[str, str]) -> pl.Series:
    missing = words.USUAL_MISSING if form.missing_values is None else form.missing_values

    def tidy(texts: pl.Series) -> pl.Series:
        texts = words.clean(texts)
        texts = texts.set(texts.is_in(["", *missing]), None)
        return texts.replace(merged) if merged else texts

    return tidy(cells) if form.kind == "text" else _by_distinct(cells, tidy)


def _numbers(cells: pl.Series, form: ColumnFormat) -> pl.Series:
    dtype = pl.Int64 if form.kind == "integer" else pl.Float64
    if cells.dtype == pl.String:
        values = parse_numbers(cells, form.decimal or ".", dtype)
        if values.null_count() > cells.null_count() and _has_truth(cells, values):
            # A model trained on 1 and 0 may be given true and false.
            values = values.fill_null(_by_distinct(cells, _truth).cast(dtype))
    else:
        values = cells.cast(dtype)
    if dtype == pl.Float64 and values.is_nan().any():
        values = values.fill_nan(None)
    if form.missing_values:
        sentinels = pl.Series(form.missing_values).cast(pl.Float64, strict=False).drop_nulls()
        values = values.set(values.cast(pl.Float64).is_in(sentinels.to_list()), None)
    return values


def _has_truth(cells: pl.Series, values: pl.Series) -> bool:
    return bool(_truth(cells.filter(values.is_null()).unique()).count())
