"""Numbers as people write them: decimal commas, grouped thousands, currencies, percentages."""

import re
import unicodedata
from typing import NamedTuple

import polars as pl

from separatrix.tables.words import NO_VALUE, clean

_CURRENCY = (
    r"(?:US|CA|AU|NZ|HK|[RCA])?\$|[€£¥₹₩₽₺₪฿₫元円]|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|kr\.?|S?Fr\.?|zł|Kč"
)
_MEASURE = r"%|°[CF]?|kg|mg|lbs?|oz|mm|cm|km|km/h|mph|ml|kWh|mmHg|ms|min|m2"
_SPACED_MEASURE = r"[gmlLsh]|ft|in|years|months|days|hours"
_DIGITS = r"[0-9](?:[0-9.,'’ ]*[0-9])?\.?|[.,][0-9]+"
# Python and Polars both use this pattern, so it keeps to the syntax that they share.
NUMBER = (
    rf"^(?P<open>\()?(?P<sign>[-+−–])? ?(?:(?P<before>{_CURRENCY}) ?)?(?P<inner>[-+−–(])?"
    rf"(?P<digits>{_DIGITS})(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?: ?(?P<after>{_CURRENCY}|{_MEASURE})| (?P<spaced>{_SPACED_MEASURE}))?(?P<close>[-−)])?$"
)
_NUMBER = re.compile(NUMBER)
# Each pattern has two groups, between which its filler goes.
_SHORTHANDS = (
    (r"(\S) {2,}(\S)", " "),  # accounting formats pad the currency away from the amount
    (r"([0-9][.,])[-–—]{1,2}($| ?[^0-9])", "00"),  # 12,- and 12.– have no cents, and are not negative
    (rf"^({_CURRENCY}) ?[-–]()$", "0"),  # accounting formats write zero as a dash beside the currency
    (rf"^()[-–] ?({_CURRENCY})$", "0"),
)
_SIGNS = re.compile(r"[-+−–]?|\(\)")


def _digits_pattern(decimal: str, group: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}([{group}'’ ])\d{{3}}(?:\1\d{{3}})*"
    lakhs = (
        rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}" if group == "," else thousands.replace(r"\1", r"\2")
    )
    return re.compile(rf"(?:\d*|{thousands}|{lakhs})(?:[{decimal}]\d*)?")


_WITH_POINT = _digits_pattern(".", ",")
_WITH_COMMA = _digits_pattern(",", ".")


class Spelling(NamedTuple):
    """What the way a number is written says about its column."""

    form: str
    unit: str | None


def spelling_of(text: str) -> Spelling | None:
    """Classify a number, or return None for anything else.

    The forms ``point`` and ``comma`` prove the decimal mark; ``point?`` and ``comma?`` hold a mark that
    may as well group thousands; ``code`` has a leading zero; ``whole`` and ``real`` have no mark.

    >>> [spelling_of(text).form for text in ("1.5", "1.234", "1.234,5", "007", "1 200 €")]
    ['point', 'point?', 'comma', 'code', 'whole']
    """
    text = unicodedata.normalize("NFKC", text)
    for pattern, filler in _SHORTHANDS:
        text = re.sub(pattern, rf"\g<1>{filler}\g<2>", text)
    match = _NUMBER.match(text)
    if not match or not _SIGNS.fullmatch("".join(match[g] or "" for g in ("open", "sign", "inner", "close"))):
        return None
    digits, unit = match["digits"], match["before"] or match["after"] or match["spaced"]
    point, comma = _WITH_POINT.fullmatch(digits), _WITH_COMMA.fullmatch(digits)
    if not (point or comma):
        return None
    if "." not in digits and "," not in digits:
        if match["exponent"]:
            return Spelling("real", unit)
        return Spelling("code" if digits[0] == "0" and len(digits) > 1 and not unit else "whole", unit)
    if point and comma:
        form = "point" if "." in digits else "comma"
        return Spelling(form if match["exponent"] else form + "?", unit)
    return Spelling("point" if point else "comma", unit)


def written_out(cells: pl.Series) -> pl.Series:
    """Clean cells as ``NUMBER`` expects them: in plain characters, and without dashes for zeros.

    >>> written_out(pl.Series(["12,- €", "$  -", "１２"])).to_list()
    ['12,00 €', '$0', '12']
    """
    cells = cells.str.normalize("NFKC")
    for pattern, filler in _SHORTHANDS:
        cells = cells.str.replace_all(pattern, f"${{1}}{filler}${{2}}")
    return cells


def parse_numbers(cells: pl.Series, decimal: str, dtype: type[pl.DataType]) -> pl.Series:
    """Convert cells already known to be numbers or missing; the latter become null."""
    plain = cells
    if decimal == ",":
        plain = cells.str.replace_many([".", ","], ["", "."])
    values = plain.cast(dtype, strict=False)
    if values.null_count() == cells.null_count():
        return values
    rows = (values.is_null() & cells.is_not_null()).arg_true()
    rest = cells.gather(rows)
    distinct = rest.unique()
    parsed = _parse_decorated(written_out(clean(distinct)), decimal, dtype)
    return values.scatter(rows, rest.replace_strict(distinct, parsed, return_dtype=dtype))


def whole_if_exact(values: pl.Series) -> pl.Series:
    """Floats as integers if that changes none of them, since many programs save 1 as 1.0."""
    whole = values.cast(pl.Int64, strict=False)
    return whole if whole.cast(values.dtype).equals(values) else values


def _parse_decorated(cells: pl.Series, decimal: str, dtype: type[pl.DataType]) -> pl.Series:
    text = pl.col("text")
    digits = text.str.extract(rf"((?:{_DIGITS})(?:[eE][-+]?[0-9]+)?)")
    digits = digits.str.replace_many(["," if decimal == "." else ".", "'", "’", " "], [""])
    negative = text.str.contains(r"^[^0-9]*[-−–(]|[-−]$")
    sign = pl.when(negative).then(pl.lit("-")).otherwise(pl.lit(""))
    number = sign + digits.str.replace(",", ".", literal=True)
    # Shifting the exponent keeps 7% equal to 0.07 to the last bit, which dividing does not.
    percent = text.str.contains("%", literal=True)
    value = (
        pl.when(percent)
        .then((number + "e-2").cast(pl.Float64, strict=False))
        .otherwise(number.cast(pl.Float64, strict=False))
    )
    if dtype == pl.Int64:
        value = number.cast(pl.Int64, strict=False)
    else:
        infinite = text.cast(pl.Float64, strict=False)
        value = pl.coalesce(value, number.cast(pl.Float64, strict=False) / 100, infinite)
    present = cells.set(cells.str.to_lowercase().is_in(list(NO_VALUE)), None)  # #DIV/0! holds a digit
    without_abbreviation = present.str.replace("r.", "r", literal=True)  # kr. and Fr.
    return pl.DataFrame({"text": without_abbreviation}).select(value).to_series()
