"""Settling the decimal mark, the unit and the order of day and month, or saying why they cannot be."""

from dataclasses import dataclass

from separatrix.core.column_format import ColumnFormat
from separatrix.core.errors import InputError
from separatrix.tables.evidence import NUMBER_FORMS, Evidence
from separatrix.tables.options import remedy
from separatrix.tables.sources import Source
from separatrix.tables.table import Origin

_MARK_NAMES = {".": "point", ",": "comma"}
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass(frozen=True)
class Column:
    """One column's evidence, with all that helps to judge it."""

    name: str
    evidence: Evidence
    saved: ColumnFormat | None
    source: Source
    origin: Origin

    def cite(self, *forms: str) -> str:
        """Begin a message with the first cell of any of these forms."""
        line, text = self.evidence.first(forms)
        return f"{self.origin.place(line)}: column {self.name!r} has {text[:60]!r}"

    def notice(self, topic: str, message: str) -> None:
        self.source.notice(message, f"{topic} {self.name}")

    def clash(self, one: str, other: str, why: str) -> InputError:
        return InputError(
            f"{self.cite(one)}, but also {self.evidence.first([other]).text!r}: {why}. Write them alike, "
            f"or read the column as categories with {remedy('categorical', self.name)}."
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
    for mark, form in _MARK_NAMES.items():
        if counts[form]:
            if given not in (None, mark):
                column.notice("decimal", f"{column.cite(form)}, so it was read with a decimal {form}.")
            return mark
    if may_be_native:
        if "," in (given, *elsewhere):
            column.notice(
                "decimal",
                f"{column.cite('point?')}, which was read with a decimal point. If it is text in which "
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
                f"{column.cite('point?')}; the point was read as decimal. "
                f"If it groups thousands, use {remedy('decimal', ',')}.",
            )
        return "."
    if separator == ",":  # where commas are decimal, spreadsheets do not separate cells with them
        column.notice(
            "decimal",
            f"{column.cite('comma?')}; the comma was read as grouping thousands. "
            f"If it is a decimal comma, use {remedy('decimal', ',')}.",
        )
        return "."
    raise _ambiguous_mark(column)


def _ambiguous_mark(column: Column) -> InputError:
    return InputError(
        f"{column.cite('point?', 'comma?')}, where the mark may be decimal or may group thousands. "
        f"Name the decimal mark: {remedy('decimal', '.')} or {remedy('decimal', ',')}."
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
        raise InputError(f"{column.cite(*forms)}, but the model was trained on {saved.unit}. Convert it.")
    if saved and (unit == "%") != (saved.unit == "%") and evidence.total(NUMBER_FORMS):
        column.notice(
            "unit",
            f"{column.cite(*NUMBER_FORMS)}, but in training it had {'no ' if unit else ''}percent signs. "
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
        raise InputError(f"{column.cite(proven)}, which is not {given}. Use {remedy('date_order', proven)}.")
    if given in ("dmy", "mdy"):
        return given
    if counts["short year"] and column.precedent and column.precedent.date_order == "ymd":
        return "ymd"
    if counts["short year"]:
        column.notice(
            "year",
            f"{column.cite('short year')}; the last two digits were read as a year from 1969 to 2068. "
            f"If the year comes first, use {remedy('date_order', 'ymd')}.",
        )
    return proven or (_likely_order(column, elsewhere) if counts["dmy?"] else None)


def _likely_order(column: Column, elsewhere: set[str]) -> str:
    if len(elsewhere) == 1:
        order, reason = next(iter(elsewhere)), "like the file's other dates"
    elif "." in column.evidence.first(["dmy?"]).text[:3]:
        order, reason = "dmy", "as is usual with points"
    elif column.precedent and column.precedent.date_order in ("dmy", "mdy"):
        order, reason = column.precedent.date_order, "as in training"
    else:
        raise InputError(
            f"{column.cite('dmy?')}, and no date shows whether the day or the month comes first. "
            f"Use {remedy('date_order', 'dmy')} or {remedy('date_order', 'mdy')}."
        )
    other = "mdy" if order == "dmy" else "dmy"
    column.notice(
        "order",
        f"{column.cite('dmy?')}, which was read {_ORDER_NAMES[order]}, {reason}. "
        f"If that is wrong, use {remedy('date_order', other)}.",
    )
    return order
