"""Deciding what kind of column the evidence describes."""

import re
from collections import defaultdict

from separatrix.core.column_format import Kind
from separatrix.core.errors import InputError
from separatrix.core.spelling import fold, listing
from separatrix.tables import words
from separatrix.tables.conventions import Column
from separatrix.tables.evidence import DATE_FORMS, FEW, NUMBER_FORMS, WORD_FORMS, Evidence
from separatrix.tables.options import remedy

_FRACTIONS = ("real", "point", "point?", "comma", "comma?")


def inferred_kind(column: Column) -> Kind:
    """The kind of a column about which nothing was said."""
    evidence = column.evidence
    numbers, dates, others = (evidence.total(forms) for forms in (NUMBER_FORMS, DATE_FORMS, WORD_FORMS))
    if not numbers + dates + others:
        return "category" if evidence.counts["missing"] and _has_real_level(evidence) else "empty"
    if _is_codes(evidence):
        return "category"
    if evidence.counts["truth"] and _is_truth(evidence):
        return "boolean"
    if dates > numbers + others and (len(evidence.words) <= 5 or numbers + others <= dates / 9):
        return checked_kind(column, "date")
    if numbers and (not dates + others or _strays_among_numbers(evidence, numbers, dates + others)):
        return checked_kind(column, "number")
    if numbers > dates + others:
        column.notice(
            "mixed", f"{column.cite(*WORD_FORMS, *DATE_FORMS)} among numbers, so it was read as categories."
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
        _refuse(column, "numbers", ("word", *DATE_FORMS, *(() if column.saved else ("truth", "yes"))))
        return "integer" if is_whole(evidence) and (kind == "integer" or not column.saved) else "number"
    if kind in ("date", "datetime"):
        _refuse(column, "dates", WORD_FORMS + NUMBER_FORMS)
        return "datetime" if evidence.counts["time"] else kind
    if kind == "boolean" and not _is_truth(evidence):
        _refuse(column, "true and false", ("word", *DATE_FORMS))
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
    as_missing = remedy("missing_values", column.evidence.first(strays).text[:60])
    if expected == "dates" and count == column.evidence.total(NUMBER_FORMS) > column.evidence.total(
        DATE_FORMS
    ):
        raise InputError(
            f"{column.cite(*strays)}, but the model expects dates there{more}. If these are a spreadsheet's "
            "day numbers, format the column as dates and save the file again."
        )
    if column.saved:
        raise InputError(
            f"{column.cite(*strays)}, but the model expects {expected} there{more}. Correct it, or count "
            f"it as missing with {as_missing}."
        )
    raise InputError(
        f"{column.cite(*strays)} among {expected}{more}. Correct it, count it as missing with {as_missing}, "
        f"or read the column as categories with {remedy('categorical', column.name)}."
    )


def _is_codes(evidence: Evidence) -> bool:
    return bool(evidence.total(("code", "huge"))) and not evidence.total(_FRACTIONS + DATE_FORMS)


def code_width(evidence: Evidence) -> int | None:
    """The number of digits, if all codes have as many and some begin with a zero."""
    return min(evidence.lengths) if evidence.counts["code"] and len(evidence.lengths) == 1 else None


def _is_truth(evidence: Evidence) -> bool:
    return not evidence.total(("word", *DATE_FORMS)) and evidence.numbers <= {0, 1}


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
            "NA",
            f"Column {column.name!r} holds two-letter codes, so 'NA' was kept as one of them. "
            f"If it means missing, use {remedy('missing_values', 'NA')}.",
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
