"""Dates and times in ISO and local spellings."""

import re

import polars as pl

_MONTH_NAMES = (
    "jan january januar jän janv janvier ene enero",
    "feb february februar févr février febrero",
    "mar march mär mrz märz mars marzo",
    "apr april avr avril abr abril",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juil juillet julio",
    "aug august août ago agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember déc décembre dic diciembre",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_NAME = "[a-zäéû]{3,10}"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})"
    r"(?:[.,](?P<fraction>[0-9]{1,9}))?)? ?(?P<half>[ap]m)? ?"
    r"(?P<zone>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?)?"
)
# For lower-case text, in the syntax that Python and Polars share.
DATE = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<a>[0-9]{{1,4}}|{_NAME})(?:st|nd|rd|th)?"
    rf"(?P<mark>[-/.年 ]) ?(?P<b>[0-9]{{1,2}}|{_NAME})(?:st|nd|rd|th)?(?P<again>[-/.,月 ]) ?"
    rf"(?P<c>[0-9]{{4}}|[0-9]{{1,2}})日?{_TIME}$"
)
_DATE = re.compile(DATE)
_ISO = {10: "%Y-%m-%d", 19: "%Y-%m-%d{}%H:%M:%S"}


def date_form(text: str) -> str | None:
    """Classify a date by its look alone: ``fixed`` if the order is plain, ``local`` if not, else None.

    >>> [date_form(text) for text in ("2024-01-31", "31 Jan 2024", "01/02/2024", "1.2.3")]
    ['fixed', 'fixed', 'local', None]
    """
    match = _DATE.match(text.lower())
    if not match:
        return None
    a, b, c = match["a"], match["b"], match["c"]
    names = [part for part in (a, b) if not part.isdigit()]
    if names:
        return "fixed" if len(names) == 1 and names[0] in _MONTHS and (len(c) > 1 or len(a) == 4) else None
    if match["mark"] + match["again"] not in ("--", "//", "..", "年月"):
        return None
    if len(a) == 4:
        return "fixed" if len(c) <= 2 else None
    is_version = match["mark"] == "." and len(c) == 2 and len(a + b) < 4
    return "local" if len(a) <= 2 and len(c) > 1 and not is_version else None


def parse_dates(cells: pl.Series, order: str) -> pl.Series:
    """Convert clean text to times, with null for what is no real date. Zones are converted to UTC."""
    first = cells.drop_nulls().first()
    if isinstance(first, str) and len(first) in _ISO and re.match(r"\d{4}-\d\d-\d\d(?:$|[T ])", first):
        pattern = _ISO[len(first)].format(first[10:11])
        values = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        if values.null_count() == cells.null_count() and cells.str.find("-", literal=True).min() == 4:
            return values
    parts = cells.str.to_lowercase().str.extract_groups(DATE).struct.unnest()
    stamp = pl.format("{}-{}-{} {}:{}:{}", *_day(order), _hour(), _number("minute"), _number("second"))
    moment = stamp.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    shift = pl.duration(microseconds=fraction - _zone_minutes() * 60_000_000)
    return parts.select((moment + shift).alias(cells.name)).to_series()


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False).fill_null(0)


def _day(order: str) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """Year, month and day. A four-digit year or a month's name overrules ``order``."""
    named_a, named_b = (
        pl.col(part).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64) for part in "ab"
    )
    a, b, c = named_a.fill_null(_number("a")), named_b.fill_null(_number("b")), _number("c")
    short_year_first = (pl.col("c").str.len_bytes() <= 2) & (order == "ymd")
    year_first = named_a.is_null() & ((pl.col("a").str.len_bytes() == 4) | short_year_first)
    month_first = ~year_first & (named_a.is_not_null() | (named_b.is_null() & (order == "mdy")))
    year = pl.when(year_first).then(a).otherwise(c)
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    return year, pl.when(month_first).then(a).otherwise(b), day


def _hour() -> pl.Expr:
    hour, half = _number("hour"), pl.col("half")
    return pl.when(half == "am").then(hour % 12).when(half == "pm").then(hour % 12 + 12).otherwise(hour)


def _zone_minutes() -> pl.Expr:
    zone = pl.col("zone").str.replace(":", "", literal=True).str.pad_end(5, "0")
    offset = zone.cast(pl.Int64, strict=False).fill_null(0)
    return offset.sign() * (offset.abs() // 100 * 60 + offset.abs() % 100)
