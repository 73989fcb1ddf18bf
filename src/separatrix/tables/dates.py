"""Dates, times and durations in ISO and local spellings."""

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
    r"(?:(?:[t:]|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})"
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
_UNMARKED = r"^([0-9]{1,2})([a-z]{3})([0-9]{2})"  # 01jan2020, as Stata and SAS write it
# Each pattern for a month, and the same as its first day.
_MONTH_SPELLINGS = {
    r"^([0-9]{4})(?:[-/]([0-9]{2})|m([0-9]{1,2})|年([0-9]{1,2})月)$": "${1}-${2}${3}${4}-1",
    rf"^(?:([0-9]{{2}})/|({_NAME})\.?,?[- ]?)([0-9]{{4}})$": "${3}-${1}${2}-1",
}
_MONTH = re.compile("|".join(_MONTH_SPELLINGS))
_CLOCK = (
    r"^(?:(?P<days>-?[0-9]{1,6}) days?,? \+?|(?P<minus>-))?(?P<hour>[0-9]{1,7}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?(?: ?(?P<half>[ap]m))?$"
)
TEMPORAL = (DATE, _UNMARKED, _MONTH.pattern, _CLOCK)  # whatever `date_form` classifies matches one
USUAL_LAST_YEAR = 2068  # of POSIX
_ISO = {10: "%Y-%m-%d", 19: "%Y-%m-%d{}%H:%M:%S"}


def date_form(text: str) -> str | None:
    """Classify a date by its look alone: ``fixed`` if the order is plain, ``local`` if not, else None.

    A ``month`` has no day, and a ``clock`` is a time of day or a duration.

    >>> [date_form(text) for text in ("2024-01-31", "31jan2024", "01/02/2024", "1.2.3", "Jan 2024", "6:30")]
    ['fixed', 'fixed', 'local', None, 'month', 'clock']
    """
    text = text.lower()
    if month := _MONTH.match(text):
        return "month" if month[6] in (None, *_MONTHS) else None
    if re.match(_CLOCK, text):
        return "clock"
    match = _DATE.match(re.sub(_UNMARKED, r"\1-\2-\3", text))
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


def parse_dates(cells: pl.Series, order: str, last_year: int | None = None) -> pl.Series:
    """Convert clean text to times, with null for what is no real date. Zones are converted to UTC."""
    first = cells.drop_nulls().first()
    if isinstance(first, str) and len(first) in _ISO and re.match(r"\d{4}-\d\d-\d\d(?:$|[T ])", first):
        pattern = _ISO[len(first)].format(first[10:11])
        values = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        if values.null_count() == cells.null_count() and cells.str.find("-", literal=True).min() == 4:
            return values
    cells = cells.str.to_lowercase()
    for spelling, as_day in {_UNMARKED: "${1}-${2}-${3}", **_MONTH_SPELLINGS}.items():
        if cells.str.contains(spelling).any():
            cells = cells.str.replace(spelling, as_day)
    day = _day(order, last_year or USUAL_LAST_YEAR)
    stamp = pl.format("{}-{}-{} {}:{}:{}", *day, _hour(), _number("minute"), _number("second"))
    moment = stamp.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    shift = pl.duration(microseconds=_microseconds() - _zone_minutes() * 60_000_000)
    return cells.str.extract_groups(DATE).struct.unnest().select((moment + shift).alias("")).to_series()


def parse_durations(cells: pl.Series) -> pl.Series:
    """Convert clean text to durations, with null for what is none. A time of day counts from midnight.

    >>> parse_durations(pl.Series(["6:30 PM", "1 days 00:00:01", "1:80"])).dt.total_seconds().to_list()
    [66600, 86401, None]
    """
    minute, second = _number("minute"), _number("second")
    size = (((_number("days") * 24 + _hour()) * 60 + minute) * 60 + second) * 1_000_000 + _microseconds()
    signed = pl.when(pl.col("minus").is_null()).then(size).otherwise(-size)
    real = pl.when(pl.col("hour").is_not_null(), minute < 60, second < 60).then(signed)
    parts = cells.str.to_lowercase().str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(real.cast(pl.Duration("us")).alias("")).to_series()


def first_days(months: pl.Series) -> pl.Series:
    """The first day of each month, counted from January 1970."""
    count = pl.first().cast(pl.Int64)
    return months.to_frame().select(pl.date(1970 + count // 12, count % 12 + 1, 1)).to_series()


def _microseconds() -> pl.Expr:
    return pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False).fill_null(0)


def _day(order: str, last_year: int) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """Year, month and day. A four-digit year or a month's name overrules ``order``."""
    named_a, named_b = (
        pl.col(part).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64) for part in "ab"
    )
    a, b, c = named_a.fill_null(_number("a")), named_b.fill_null(_number("b")), _number("c")
    short_year_first = (pl.col("c").str.len_bytes() <= 2) & (order == "ymd")
    year_first = named_a.is_null() & ((pl.col("a").str.len_bytes() == 4) | short_year_first)
    month_first = ~year_first & (named_a.is_not_null() | (named_b.is_null() & (order == "mdy")))
    year = pl.when(year_first).then(a).otherwise(c)
    digits = pl.when(year_first).then(pl.col("a")).otherwise(pl.col("c")).str.len_bytes()
    year = pl.when(digits <= 2).then(last_year - (last_year - year) % 100).otherwise(year)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    return year, pl.when(month_first).then(a).otherwise(b), day


def _hour() -> pl.Expr:
    hour, half = _number("hour"), pl.col("half")
    return pl.when(half == "am").then(hour % 12).when(half == "pm").then(hour % 12 + 12).otherwise(hour)


def _zone_minutes() -> pl.Expr:
    zone = pl.col("zone").str.replace(":", "", literal=True).str.pad_end(5, "0")
    offset = zone.cast(pl.Int64, strict=False).fill_null(0)
    return offset.sign() * (offset.abs() // 100 * 60 + offset.abs() % 100)
