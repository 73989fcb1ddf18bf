"""What a column's cells say about its type, gathered batch by batch in bounded memory."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from separatrix.core.column_format import LONGEST_NUMBER
from separatrix.tables import words
from separatrix.tables.dates import TEMPORAL, date_form, parse_dates, parse_durations
from separatrix.tables.numbers import NUMBER, spelling_of, written_out
from separatrix.tables.table import Cells

NUMBER_FORMS = ("whole", "code", "huge", "real", "point", "point?", "comma", "comma?")
DATE_FORMS = ("date", "dmy", "mdy", "dmy?")
WORD_FORMS = ("word", "truth", "yes", "duration")
NAME_FORMS = ("word", "yes", "month", "clock")  # of `form_of`, which may also name a column
DECIMAL_MARKS = {".": "point", ",": "comma"}  # each with the form that proves it
FEW = 20
_MOST_LEVELS = 10_000
_FEW_FOR_PYTHON = 200
_SPECIAL_WORDS = {
    **dict.fromkeys(words.NO_VALUE, "missing"),
    **dict.fromkeys((error.lower() for error in words.SPREADSHEET_ERRORS), "error"),
    **dict.fromkeys(words.TRUE_WORDS + words.FALSE_WORDS, "truth"),
    **dict.fromkeys(words.YES_WORDS + words.NO_WORDS, "yes"),
    **dict.fromkeys(("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"), "real"),
}
_PLAIN = ["word", "truth", "yes", "missing", "error"]  # forms that carry no further mark
_BLANKS = ["", *words.USUAL_MISSING]


class Example(NamedTuple):
    """A cell, its row among all that were surveyed, and where a file has that row."""

    row: int
    text: str
    place: str


class Evidence:
    """Counts of the forms that cells take, and the first cell of each.

    Every cell has one form of ``NUMBER_FORMS``, ``DATE_FORMS`` or ``WORD_FORMS``, or is ``missing`` or
    an ``error``. Further marks, such as ``time`` and ``unit:€``, come on top. Only whether a form of
    number occurs, and the sum over all of them, is meaningful.
    """

    def __init__(
        self,
        missing_values: Sequence[str] | None = None,
        *,
        wants_levels: bool = True,
        year_first: bool = False,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, Example] = {}
        self.levels: Counter[str] | None = Counter() if wants_levels else None  # None once too many
        self.numbers: set[float] = set()  # up to FEW + 1 distinct ones
        self.words: set[str] = set()  # likewise
        self.lengths: set[int] = set()  # of whole numbers and codes as written, until two differ
        self.years: set[int] = set()  # of dates as written
        self._year_first = year_first
        self.is_tidy = not missing_values  # no cell so far needs cleaning or stands for missing
        self._missing = list(missing_values or ())
        self._familiar: dict[str, tuple[str, str]] = {}  # words as written, with their clean text and form

    def total(self, forms: Iterable[str]) -> int:
        return sum(self.counts[form] for form in forms)

    def first(self, forms: Iterable[str]) -> Example:
        return min(self.examples[form] for form in forms if form in self.examples)

    def add(self, cells: pl.Series, batch: Cells) -> pl.Series | None:
        """Take in a column of a batch. Plain whole numbers are returned, to save converting them again."""
        if cells.null_count() == len(cells):
            return None
        if cells.dtype != pl.String:
            self._add_typed(cells, batch)
            return None
        whole = self._add_whole(cells, batch)
        if whole is None and not self._add_familiar(cells):
            self._add_text(cells, batch)
        return whole

    def _note(self, form: str, count: int, batch: Cells, row: int, text: object) -> None:
        self.counts[form] += count
        if form not in self.examples or batch.start + row < self.examples[form].row:
            self.examples[form] = Example(batch.start + row, str(text), batch.place(row))

    def _note_numbers(self, values: pl.Series) -> None:
        for part in (values.head(10 * FEW), values):
            if len(self.numbers) <= FEW:
                self.numbers.update(part.drop_nulls().unique().head(FEW + 1))

    def _note_lengths(self, digits: pl.Series) -> None:
        if len(self.lengths) < 2:
            self.lengths.update(digits.str.len_bytes().drop_nulls().unique())

    def _add_typed(self, cells: pl.Series, batch: Cells) -> None:
        row = int(cells.is_not_null().arg_max() or 0) if cells.has_nulls() else 0
        if cells.dtype.is_numeric():
            forms = ["real" if cells.dtype.is_float() else "whole", "bare"]
            self._note_numbers(cells)
        elif cells.dtype == pl.Boolean:
            forms = ["truth"]
        elif cells.dtype == pl.Duration:
            forms = ["duration"]
        else:
            forms = ["date"] if cells.dtype == pl.Date else ["date", "time"]
        for form in forms:
            self._note(form, cells.count(), batch, row, cells[row])

    def _add_whole(self, cells: pl.Series, batch: Cells) -> pl.Series | None:
        """The quick way for a column of nothing but integers without leading zeros."""
        head = cells.head(20)
        if self._missing or head.cast(pl.Int64, strict=False).null_count() > head.null_count():
            return None
        values = cells.cast(pl.Int64, strict=False)
        if values.null_count() > cells.null_count():
            return None
        if cells.str.starts_with("0").sum() != (cells == "0").sum():
            return None
        self._add_typed(values, batch)
        self._note_lengths(cells)
        return values

    def _add_familiar(self, cells: pl.Series) -> bool:
        """The quick way for a batch that only repeats the words of earlier ones."""
        if not self._familiar:
            return False
        counted = cells.alias("text").value_counts().drop_nulls()
        if len(counted) > len(self._familiar) or not self._familiar.keys() >= set(counted["text"]):
            return False
        for written, count in counted.iter_rows():
            text, form = self._familiar[written]
            self.counts[form] += count
            if self.levels is not None:
                self.levels[text] += count
        return True

    def _remember(self, distinct: pl.DataFrame) -> None:
        if len(distinct) + len(self._familiar) > _MOST_LEVELS or not distinct["form"].is_in(_PLAIN).all():
            self._familiar.clear()
            return
        for written, text, form in distinct.select("written", "text", "form").iter_rows():
            self._familiar[written] = text, form

    def _add_text(self, cells: pl.Series, batch: Cells) -> None:
        rows = pl.DataFrame({"text": cells}).with_row_index("row").drop_nulls()
        distinct = rows.group_by("text").agg(count=pl.len(), row=pl.col("row").min()).sort("row")
        cleaned = words.clean(distinct["text"])
        self.is_tidy &= cleaned.equals(distinct["text"]) and not cleaned.is_in(_BLANKS).any()
        distinct = distinct.with_columns(cleaned, written="text")
        if self._missing:
            distinct = distinct.filter(~pl.col("text").is_in(self._missing))
        self._note_levels(distinct)
        if len(distinct) <= _FEW_FOR_PYTHON:
            forms = pl.Series([form_of(text) for text in distinct["text"]], dtype=pl.String)
        else:
            forms = _forms_by_shape(distinct["text"])
        distinct = distinct.with_columns(form=forms)
        self._remember(distinct)
        for (label,), group in distinct.partition_by("form", as_dict=True).items():
            form, _, unit = str(label).partition("|")
            if form in ("fixed", "local", "month", "clock"):
                self._add_dates(group, form, batch)
                continue
            if form == "huge" and not group["text"].cast(pl.Int64, strict=False).has_nulls():
                form = "whole"
            self._note_group(batch, form, group)
            if form in ("whole", "code", "huge"):
                self._note_lengths(group["text"])
            if unit:
                self._note_group(batch, f"unit:{unit}", group)
            elif form in NUMBER_FORMS:
                self._note_group(batch, "bare", group.filter(pl.col("text") != "0"))

    def _note_group(self, batch: Cells, form: str, group: pl.DataFrame) -> None:
        if group.is_empty():
            return
        self._note(form, int(group["count"].sum()), batch, group["row"][0], group["text"][0])
        if form in WORD_FORMS and len(self.words) <= FEW:
            self.words.update(group["text"].head(FEW + 1))
        elif form in NUMBER_FORMS and len(self.numbers) <= FEW:
            sample = group["text"].head(10 * FEW)
            self.numbers.update(
                sample.cast(pl.Float64, strict=False).fill_null(sample.hash().cast(pl.Float64))
            )

    def _note_levels(self, distinct: pl.DataFrame) -> None:
        if self.levels is None:
            return
        levels = distinct.filter(pl.col("text").cast(pl.Int64, strict=False).is_null())
        for text, count in levels.select("text", "count").head(2 * _MOST_LEVELS).iter_rows():
            self.levels[text] += count
        if len(self.levels) > _MOST_LEVELS:
            self.levels = None

    def _add_dates(self, group: pl.DataFrame, form: str, batch: Cells) -> None:
        found = self._date_forms(group["text"], form)
        for name, condition in found.items():
            self._note_group(batch, name, group.filter(condition))

    def _date_forms(self, texts: pl.Series, form: str) -> dict[str, pl.Series]:
        """Which of the cells that look alike have each form and mark."""
        if form == "clock":
            is_real = parse_durations(texts).is_not_null()
            return {"duration": is_real, "word": ~is_real}
        if form == "month":  # but for seasons such as 2019-20, and codes
            years = parse_dates(texts, "ymd").dt.year()
            is_real = (years.is_between(1800, 2199) | (years == 9999)).fill_null(False)
            return {"date": is_real, "word": ~is_real, "no month": ~is_real}
        day_first = parse_dates(texts, "ymd" if self._year_first else "dmy")
        month_first = day_first if form == "fixed" else parse_dates(texts, "mdy")
        is_short = ~texts.str.contains("^[^:]*[0-9]{4}")
        if self._year_first:
            month_first = day_first.zip_with(is_short, month_first)
        self.years.update(day_first.fill_null(month_first).dt.year().drop_nulls().unique())
        is_dmy, is_mdy = day_first.is_not_null(), month_first.is_not_null()
        found = {
            "date": day_first == month_first,
            "word": ~is_dmy & ~is_mdy,
            "time": texts.str.contains(":", literal=True),
            "short year": is_short & (is_dmy | is_mdy),
        }
        if form == "local":
            found |= {"dmy?": day_first != month_first, "dmy": is_dmy & ~is_mdy, "mdy": ~is_dmy & is_mdy}
        return found


def form_of(text: str) -> str:
    """The form of one clean cell, followed by ``|`` and the unit if it has one."""
    if special := _SPECIAL_WORDS.get(text.lower()):
        return special
    if len(text) > LONGEST_NUMBER:
        return "word"
    if number := spelling_of(text):
        is_huge = number.form == "whole" and sum(map(str.isdigit, text)) > 18
        return ("huge" if is_huge else number.form) + (f"|{number.unit}" if number.unit else "")
    return date_form(text) or "word"


def is_value(text: str) -> bool:
    """Whether a cell is a number, a date, true or false, none of which is likely to name a column."""
    return form_of(text) not in (*NAME_FORMS, "missing", "error")


def _forms_by_shape(texts: pl.Series) -> pl.Series:
    """Classify many cells through their few shapes: 12,50 and 37,20 are both 22,20."""
    shapes = texts.str.replace_many(list("13456789"), ["2"])
    distinct = shapes.unique()
    if len(distinct) > _FEW_FOR_PYTHON:
        lower = distinct.str.to_lowercase()
        distinct = distinct.filter(
            written_out(distinct).str.contains(NUMBER)
            | lower.str.contains("|".join(re.sub(r"\?P<\w+>", "?:", pattern) for pattern in TEMPORAL))
            | lower.is_in(list(_SPECIAL_WORDS))
        )
    forms = pl.Series([form_of(shape) for shape in distinct], dtype=pl.String)
    return shapes.replace_strict(distinct, forms, default="word", return_dtype=pl.String)
