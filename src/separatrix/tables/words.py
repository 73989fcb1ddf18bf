"""Spellings of missing, true and false, and the cleaning of a cell's text."""

import polars as pl

SPACES = " \t\n\r\0\xa0\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"

SPREADSHEET_ERRORS = (
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#¡DIV/0!", "#¡VALOR!"),
)
# Missing in any column. Case matters, because Na is sodium and Nan is a name.
USUAL_MISSING = (
    *("NA", "na", "N/A", "n/a", "N/a", "#N/A", "#NA", "#NV", "#N/D", "<NA>", "?", "NaN", "nan", "NaT"),
    *("NULL", "null", "\\N", *SPREADSHEET_ERRORS),
)
# Missing among numbers and dates, in any case. Among words, "None" and "-" can be real levels.
NO_VALUE = frozenset(
    {word.lower() for word in USUAL_MISSING}
    | {"", "none", "nil", "missing", "n.a.", "n.a", "k.a.", "-", "--", "–", "—", ".", "-nan", "(null)"}
)

TRUE_WORDS = ("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
FALSE_WORDS = ("false", "falsch", "faux", "falso", "onwaar")
YES_WORDS = ("yes", "y", "t", "ja", "oui", "sí", "si", "是")
NO_WORDS = ("no", "n", "f", "nein", "non", "否")
TRUTH = dict.fromkeys((*TRUE_WORDS, *YES_WORDS, "1", "1.0"), True) | dict.fromkeys(
    (*FALSE_WORDS, *NO_WORDS, "0", "0.0"), False
)


def clean(cells: pl.Series) -> pl.Series:
    """Trim the cells, compose their accents and make no-break spaces plain."""
    cells = cells.str.strip_chars(SPACES)
    if cells.str.len_bytes().sum() == cells.str.len_chars().sum():
        return cells
    return cells.str.normalize("NFC").str.replace_many(["\xa0", "\u202f"], [" "])


def as_text(cells: pl.Series) -> pl.Series:
    """Spell typed cells as a text file would, so that 3.0 and "3" are one level."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)
