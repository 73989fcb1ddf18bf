"""Settling a column's kind, decimal mark, unit and date order from its evidence, or saying why not."""

import datetime as dt
import re
from collections import defaultdict
from dataclasses import dataclass

from separatrix.core.column_format import ColumnFormat, Kind
from separatrix.core.errors import InputError
from separatrix.core.messages import Message, Row, option
from separatrix.core.spelling import fold, listing
from separatrix.tables import words
from separatrix.tables.dates import USUAL_LAST_YEAR
from separatrix.tables.evidence import DATE_FORMS, DECIMAL_MARKS, FEW, NUMBER_FORMS, WORD_FORMS, Evidence
from separatrix.tables.sources import Source
from separatrix.tables.table import Origin

_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_FRACTIONS = ("real", "point", "point?", "comma", "comma?")
_NOT_TRUTH = ("word", "duration", *DATE_FORMS)


@dataclass(frozen=True)
class Column:
    """One column's evidence, with all that helps to judge it."""

    name: str
    evidence: Evidence
    saved: ColumnFormat | None
    source: Source
    origin: Origin

    def cite(self, *forms: str) -> Message:
        """Begin a message with the first cell of any of these forms."""
        row, text, place = self.evidence.first(forms)
        return Message(Row(row, place), f": column {self.name!r} has {text[:60]!r}")

    def notice(self, kind: str, message: str) -> None:
        """Warn once of each kind about this column."""
        self.source.notice(message, f"{kind} {self.name}", kind=kind, column=self.name)

    def error(self, message: str) -> InputError:
        return InputError(message, column=self.name)

    def clash(self, one: str, other: str, why: str) -> InputError:
        return self.error(
            self.cite(one) + f", but also {self.evidence.first([other]).text!r}: {why}. Write them alike, "
            f"or read the column as categories with " + option("categorical", [self.name]) + "."
        )

    @property
    def precedent(self) -> ColumnFormat | None:
        """The training file's conventions, unless this file seems to come from another locale."""
        return self.saved if self.saved and self.saved.separator == self.origin.separator else None


def decimal_mark(column: Column, elsewhere: set[str]) -> str | None:
    """The column's decimal mark. ``elsewhere`` holds those that the file's other columns prove."""
    counts, given = column.evidence.counts, column.source.options.decimal
    if counts["point"] and counts["comma"]:
        raise column.clash("comma", "point", "the decimal marks differ")
    # The numbers of such files arrive spelled with a point, and cannot be told from their text.
    may_be_native = column.origin.format in ("excel", "jsonl", "json") and counts["point?"]
    if may_be_native and counts["comma"]:
        raise column.clash("comma", "point?", "the decimal marks may differ")
    for mark, form in DECIMAL_MARKS.items():
        if counts[form]:
            if given not in (None, mark):
                column.notice("decimal", column.cite(form) + f", so it was read with a decimal {form}.")
            return mark
    if may_be_native:
        if "," in (given, *elsewhere):
            column.notice(
                "decimal",
                column.cite("point?") + ", which was read with a decimal point. If it is text in which "
                "the point groups thousands, store it as a number.",
            )
        return "."
    known = given or (next(iter(elsewhere)) if len(elsewhere) == 1 else None)
    if known or not (counts["point?"] or counts["comma?"]):
        return known
    hints = {column.origin.decimal, column.precedent.decimal if column.precedent else None} - {None}
    if len(hints) > 1:  # the training file against a column that the model does not use
        raise _ambiguous_mark(column)
    return hints.pop() if hints else _customary_mark(column)


def _customary_mark(column: Column) -> str:
    separator, trained = column.origin.separator, column.saved.decimal if column.saved else None
    if separator != ";" and not column.evidence.counts["comma?"]:
        if separator != "," and trained == ",":
            raise _ambiguous_mark(column)
        if separator != "," and trained is None:  # every locale writes tabs
            column.notice(
                "decimal",
                column.cite("point?") + "; the point was read as decimal. "
                "If it groups thousands, use " + option("decimal", ",") + ".",
            )
        return "."
    if separator == ",":  # where commas are decimal, spreadsheets do not separate cells with them
        column.notice(
            "decimal",
            column.cite("comma?") + "; the comma was read as grouping thousands. "
            "If it is a decimal comma, use " + option("decimal", ",") + ".",
        )
        return "."
    raise _ambiguous_mark(column)


def _ambiguous_mark(column: Column) -> InputError:
    return column.error(
        column.cite("point?", "comma?") + ", where the mark may be decimal or may group thousands. "
        "Name the decimal mark: " + option("decimal", ".") + " or " + option("decimal", ",") + "."
    )


def unit_of(column: Column) -> str | None:
    """The one currency, unit or percent sign that the column's numbers carry."""
    evidence, saved = column.evidence, column.saved
    forms = sorted(
        (form for form in evidence.examples if form.startswith("unit:")), key=evidence.examples.__getitem__
    )
    if len(forms) > 1:
        raise column.clash(forms[1], forms[0], "the units differ")
    unit = forms[0].removeprefix("unit:") if forms else None
    if unit == "%" and evidence.counts["bare"]:
        raise column.clash("bare", "unit:%", "only some are percentages")
    if saved and unit and saved.unit and unit != saved.unit:
        raise column.error(column.cite(*forms) + f", but the model was trained on {saved.unit}. Convert it.")
    if saved and (unit == "%") != (saved.unit == "%") and evidence.total(NUMBER_FORMS):
        column.notice(
            "unit",
            column.cite(*NUMBER_FORMS) + f", but in training it had {'no ' if unit else ''}percent signs. "
            "50% is read as 0.5; check that the scales agree.",
        )
    return unit


def date_order(column: Column, elsewhere: set[str]) -> str | None:
    """The order of day and month. ``elsewhere`` holds those that the file's other columns prove."""
    counts, given = column.evidence.counts, column.source.options.date_order
    if given == "ymd" and counts["short year"]:
        return given
    if counts["dmy"] and counts["mdy"]:
        raise column.clash("mdy", "dmy", "day and month change places")
    proven = "dmy" if counts["dmy"] else "mdy" if counts["mdy"] else None
    if proven and given in ("dmy", "mdy") and given != proven:
        raise column.error(
            column.cite(proven) + f", which is not {given}. Use " + option("date_order", proven) + "."
        )
    if given in ("dmy", "mdy"):
        return given
    if counts["short year"] and column.precedent and column.precedent.date_order == "ymd":
        return "ymd"
    return proven or (_likely_order(column, elsewhere) if counts["dmy?"] else None)


def last_year(column: Column) -> int | None:
    """The end of the century that two-digit years fall in, here and in the files that the model is given."""
    evidence, options = column.evidence, column.source.options
    if options.last_year:
        return int(options.last_year)
    is_short = bool(evidence.counts["short year"])
    last = column.saved.last_year if column.saved else _century_around(evidence.years, is_short=is_short)
    if is_short:
        end = last or USUAL_LAST_YEAR
        order = (
            "" if options.date_order else " If the year comes first, use " + option("date_order", "ymd") + "."
        )
        column.notice(
            "two_digit_year",
            column.cite("short year") + f"; two digits were read as a year from {end - 99} to {end}. "
            "For another century, set " + option("last_year") + "." + order,
        )
    return last


def _century_around(years: set[int], *, is_short: bool) -> int | None:
    """A century that keeps the years together, so that the time between any two dates is right."""
    if not years:
        return None
    first, last = min(years), max(years)
    if is_short:  # they end before the longest run of years that no date has, and are mostly past
        ring, now = sorted({year % 100 for year in years}), dt.date.today().year
        unused, end = max(((b - a - 1) % 100, a) for a, b in zip(ring, ring[1:] + ring[:1], strict=True))
        if unused < 5:
            return now
        latest = now + 10 + (99 - unused) // 2
        last = latest - (latest - end) % 100
        first = last - 99 + unused
    is_usual = first > USUAL_LAST_YEAR - 100 and last <= USUAL_LAST_YEAR
    if is_usual or last - first > 99 or not 100 <= last < 9900:
        return None
    return last + 3 * (99 - last + first) // 4  # later files mostly have later dates


def notice_dotted_codes(column: Column) -> None:
    """Clause 1.10 is not clause 1.1, but as numbers they are equal."""
    written = column.evidence.levels or ()
    for text in written:
        if text[-1:] == "0" and text[:-1] in written and re.fullmatch(r"\d+\.[1-9]\d*0", text):
            column.notice(
                "codes",
                f"Column {column.name!r} has both {text[:-1]!r} and {text!r}, which were read as one number. "
                "If they are codes, use " + option("categorical", [column.name]) + ".",
            )
            return


def _likely_order(column: Column, elsewhere: set[str]) -> str:
    if len(elsewhere) == 1:
        order, reason = next(iter(elsewhere)), "like the file's other dates"
    elif "." in column.evidence.first(["dmy?"]).text[:3]:
        order, reason = "dmy", "as is usual with points"
    elif column.precedent and column.precedent.date_order in ("dmy", "mdy"):
        order, reason = column.precedent.date_order, "as in training"
    else:
        raise column.error(
            column.cite("dmy?") + ", and no date shows whether the day or the month comes first. "
            "Use " + option("date_order", "dmy") + " or " + option("date_order", "mdy") + "."
        )
    other = "mdy" if order == "dmy" else "dmy"
    column.notice(
        "date_order",
        column.cite("dmy?") + f", which was read {_ORDER_NAMES[order]}, {reason}. "
        f"If that is wrong, use " + option("date_order", other) + ".",
    )
    return order


def inferred_kind(column: Column) -> Kind:
    """The kind of a column about which nothing was said."""
    evidence = column.evidence
    numbers, dates, others = (evidence.total(forms) for forms in (NUMBER_FORMS, DATE_FORMS, WORD_FORMS))
    if not numbers + dates + others:
        return "category" if evidence.counts["missing"] and _has_real_level(evidence) else "empty"
    if _is_codes(evidence) or evidence.counts["no month"]:
        return "category"
    if evidence.counts["duration"] == numbers + dates + others:
        return "duration"
    if evidence.counts["truth"] and _is_truth(evidence):
        return "boolean"
    if dates > numbers + others and (len(evidence.words) <= 5 or numbers + others <= dates / 9):
        return checked_kind(column, "date")
    if numbers and (not dates + others or _strays_among_numbers(evidence, numbers, dates + others)):
        return checked_kind(column, "number")
    if numbers > dates + others:
        column.notice(
            "mixed", column.cite(*WORD_FORMS, *DATE_FORMS) + " among numbers, so it was read as categories."
        )
    return "category"


def label_kind(column: Column) -> Kind:
    """Labels are numbers only if every one is a plain number; otherwise they keep their spelling."""
    evidence = column.evidence
    # Beside 0 and 1, "None" may be a class, but a dash or "n.a." marks a row that has no label.
    has_none = any(level.lower() in ("none", "nil") for level in evidence.levels or ())
    has_level = has_none or (len(evidence.numbers) < 2 and _has_real_level(evidence))
    has_words = evidence.total(WORD_FORMS + DATE_FORMS) or has_level
    has_units = any(form.startswith("unit:") for form in evidence.examples)
    if has_words or has_units or _is_codes(evidence) or not evidence.total(NUMBER_FORMS):
        return "category"
    return checked_kind(column, "number")


def checked_kind(column: Column, kind: Kind) -> Kind:
    """Check that every cell suits ``kind``, and refine it to integer or number, date or datetime."""
    evidence = column.evidence
    if kind in ("number", "integer"):
        _refuse(column, "numbers", (*_NOT_TRUTH, *(() if column.saved else ("truth", "yes"))))
        return "integer" if is_whole(evidence) and (kind == "integer" or not column.saved) else "number"
    if kind in ("date", "datetime"):
        _refuse(column, "dates", WORD_FORMS + NUMBER_FORMS)
        return "datetime" if evidence.counts["time"] else kind
    if kind == "duration":
        _refuse(column, "durations", ("word", "truth", "yes", *DATE_FORMS))
        if evidence.total(NUMBER_FORMS):
            column.notice("unit", column.cite(*NUMBER_FORMS) + ". Such durations were read as seconds.")
    if kind == "boolean" and not _is_truth(evidence):
        _refuse(column, "true and false", _NOT_TRUTH)
        _refuse(column, "true and false", NUMBER_FORMS)
    return kind


def is_whole(evidence: Evidence, decimal: str | None = None) -> bool:
    """Whether all numbers are integers. Once the decimal mark is known, the other one only groups."""
    grouped = {".": "comma?", ",": "point?"}.get(decimal or "")
    return not evidence.total(form for form in (*_FRACTIONS, "huge", "unit:%") if form != grouped)


def _refuse(column: Column, expected: str, strays: tuple[str, ...]) -> None:
    count = column.evidence.total(strays)
    if not count:
        return
    more = f" ({count:,} such cells in all)" if count > 1 else ""
    as_missing = option("missing_values", [column.evidence.first(strays).text[:60]])
    numbers, dates = column.evidence.total(NUMBER_FORMS), column.evidence.total(DATE_FORMS)
    if expected == "dates" and count == numbers > dates:
        raise column.error(
            column.cite(*strays) + f", but the model expects dates there{more}. If these are a spreadsheet's "
            "day numbers, format the column as dates and save the file again."
        )
    if column.saved:
        raise column.error(
            column.cite(*strays) + f", but the model expects {expected} there{more}. Correct it, or count "
            f"it as missing with " + as_missing + "."
        )
    raise column.error(
        column.cite(*strays)
        + f" among {expected}{more}. Correct it, count it as missing with "
        + as_missing
        + ", "
        "or read the column as categories with " + option("categorical", [column.name]) + "."
    )


def _is_codes(evidence: Evidence) -> bool:
    return bool(evidence.total(("code", "huge"))) and not evidence.total(_FRACTIONS + DATE_FORMS)


def code_width(evidence: Evidence) -> int | None:
    """The number of digits, if all codes have as many and some begin with a zero."""
    return min(evidence.lengths) if evidence.counts["code"] and len(evidence.lengths) == 1 else None


def _is_truth(evidence: Evidence) -> bool:
    return not evidence.total(_NOT_TRUTH) and evidence.numbers <= {0, 1}


def _has_real_level(evidence: Evidence) -> bool:
    """Whether a word such as "None", which would be missing among numbers, is present."""
    return any(
        level and level not in words.USUAL_MISSING
        for level in evidence.levels or ()
        if level.lower() in words.NO_VALUE
    )


def _strays_among_numbers(evidence: Evidence, numbers: int, others: int) -> bool:
    """Tell mistakes in a numeric column from levels such as 0, 1, 2, "3+", and from ticket numbers."""
    if len(evidence.numbers) > FEW:
        return len(evidence.words) <= 5 or others <= numbers / 9
    if evidence.total(_FRACTIONS) and len(evidence.words) <= 5:
        return others <= numbers
    return others <= numbers / 19 or (others <= 2 and others < numbers)


def missing_words(column: Column) -> tuple[str, ...] | None:
    """The spellings of missing in a column of words, or None for the usual ones."""
    levels = column.evidence.levels or ()
    codes = [level for level in levels if level and level not in words.USUAL_MISSING]
    if "NA" in levels and len(codes) >= 2 and all(re.fullmatch("[A-Z]{2}", code) for code in codes):
        column.notice(
            "missing",
            f"Column {column.name!r} holds two-letter codes, so 'NA' was kept as one of them. "
            f"If it means missing, use " + option("missing_values", ["NA"]) + ".",
        )
        return tuple(word for word in words.USUAL_MISSING if word != "NA")
    return None


def merged_spellings(column: Column, missing: tuple[str, ...]) -> dict[str, str]:
    """Map levels that differ only in case or spacing to the commonest of their spellings."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    levels: dict[str, int] = column.evidence.levels or {}
    for level in sorted(levels, key=lambda level: -levels[level]):
        if level and level not in missing:
            groups[fold(level)].append(level)
    merged = {other: first for first, *others in groups.values() for other in others}
    if merged:
        other, first = next(iter(merged.items()))
        other, first = other[:60], first[:60]
        rest = f", and likewise {listing([level[:60] for level in merged][1:], 4)}" if len(merged) > 1 else ""
        column.notice(
            "spelling",
            f"In column {column.name!r}, {other!r} was read as {first!r}{rest}: "
            "they differ only in case or spacing.",
        )
    return merged
