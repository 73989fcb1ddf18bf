"""The files of Stata, SPSS, SAS and Weka, whose value labels become levels."""

import datetime as dt
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import fold
from separatrix.tables import words
from separatrix.tables.dates import first_days
from separatrix.tables.decoding import text_blocks
from separatrix.tables.numbers import whole_if_exact
from separatrix.tables.request import Request, Selection, Wanted, column_names, select
from separatrix.tables.sources import Source, Stream
from separatrix.tables.structured import simplified
from separatrix.tables.table import Cells, Origin

_NAMES = {"stata": "Stata", "spss": "SPSS", "sas": "SAS"}
_EPOCHS = {
    "stata": dt.datetime(1960, 1, 1),
    "spss": dt.datetime(1582, 10, 14),
    "sas": dt.datetime(1960, 1, 1),
}
_DAY = 86_400
# Times are numbers that only their display format marks: its pattern, their type, and their unit in seconds.
# pyreadstat knows few of these formats, and would wrap a duration at 24 hours.
_TIMES: dict[str, list[tuple[str, type[pl.DataType], float]]] = {
    "stata": [
        (r"%-?t[cC][Hh][Hh]?:[Mm][MmSsAa:._]*$", pl.Duration, 0.001),
        (r"%-?t[cC]", pl.Datetime, 0.001),
        (r"%-?t?d", pl.Date, _DAY),
    ],
    "spss": [
        (r"DATETIME|YMDHMS", pl.Datetime, 1),
        (r"[AEJS]?DATE|QYR|MOYR|WKYR", pl.Date, 1),
        (r"[DM]?TIME", pl.Duration, 1),
    ],
    "sas": [
        (r"(DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY)|(E|B|IS)8601D[TNXZ]|NLDATM)[\d.]*$", pl.Datetime, 1),
        (r"((NL)?DATE|(E|B|IS)8601DA|JULIAN|MONYY|YYMON|W(EEK|ORD)DAT[EX])[\d.]*$", pl.Date, _DAY),
        (r"(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?[\d.]*$", pl.Date, _DAY),
        (r"(TIME(AMPM)?|HHMM|MMSS|TOD|(E|B|IS)8601TM)[\d.]*$", pl.Duration, 1),
    ],
}
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}


def read_package(source: Source, stream: Stream, request: Request) -> Iterator[tuple[Cells, Selection]]:
    """Yield a Stata, SPSS or SAS file as one batch. User-missing values are null."""
    package = source.format_of(stream)
    values, about, labels = _read_stat(package, source, stream)
    stored = dict(zip(column_names(about.column_names, source), about.column_names, strict=True))
    selection = select(request, list(stored), source)
    columns = {}
    for name in selection.columns:
        is_text = about.readstat_variable_types[stored[name]] == "string"
        cells = pl.Series(values[stored[name]], dtype=pl.String if is_text else pl.Float64)
        shown = about.original_variable_types[stored[name]] or ""
        columns[name] = cells if is_text else _typed(cells.fill_nan(None), shown, package)
    yield _batch(columns, {name: labels.get(stored[name]) for name in columns}, selection, source, package)


def read_arff(source: Source, stream: Stream, request: Request) -> Iterator[tuple[Cells, Selection]]:
    """Yield Weka's format as one batch."""
    from scipy.io import arff

    text = b"".join(text_blocks(source, stream)).decode()
    try:
        rows, about = arff.loadarff(io.StringIO(text))
    except (OSError, ValueError, NotImplementedError, IndexError, StopIteration) as error:
        raise InputError(
            f"{source.name} is Weka's ARFF, and cannot be read ({error}). Only dense rows of numbers, dates "
            "and ASCII levels can. Save it as CSV."
        ) from error
    columns, labels = {}, {}
    for name, stored in zip(column_names(about.names(), source), about.names(), strict=True):
        kind, levels = about[stored]
        if kind == "nominal":
            cells = pl.Series(rows[stored].astype(str))
            columns[name], labels[name] = cells.set(cells == "?", None), {level: level for level in levels}
        elif kind == "numeric":
            columns[name] = whole_if_exact(pl.Series(rows[stored].copy(), nan_to_null=True))
        else:
            columns[name] = pl.Series(
                rows[stored].astype("datetime64[us]") if kind == "date" else [[]] * len(rows)
            )
    yield _batch(columns, labels, select(request, list(columns), source), source, "arff")


def _read_stat(package: str, source: Source, stream: Stream) -> tuple[Any, Any, dict[str, Any]]:
    """The values of each variable, the file's metadata, and each variable's value labels."""
    if find_spec("pyreadstat") is None:
        raise InputError(
            f"{source.name} is a file of {_NAMES[package]}, which needs the extra 'readstat'. From the "
            'Separatrix folder, run: pip install ".[readstat]"'
        )
    import pyreadstat

    read: Any = {"stata": pyreadstat.read_dta, "spss": pyreadstat.read_sav, "sas": pyreadstat.read_sas7bdat}[
        package
    ]
    how = {"encoding": source.options.encoding}
    if stream.head.startswith(b"HEADER RECORD"):
        read = pyreadstat.read_xport
    elif b"SPSS PORT FILE" in stream.head[:80]:
        read, how = pyreadstat.read_por, {}
    try:
        file = stream.path or io.BytesIO(stream.read())
        values, about = read(file, output_format="dict", disable_datetime_conversion=True, **how)
        labels = about.variable_value_labels
        if package == "sas" and stream.path:  # SAS keeps value labels in a catalog of their own
            beside = (stream.path.with_suffix(".sas7bcat"), stream.path.with_name("formats.sas7bcat"))
            if catalog := next((path for path in beside if path.is_file()), None):
                formats = pyreadstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels
                labels = {name: formats.get(form) for name, form in about.variable_to_label.items()}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{source.name} cannot be read as a file of {_NAMES[package]} ({error}). Save it again, or if "
            "its text is at fault, set " + option("encoding") + "."
        ) from error
    return values, about, labels


def _typed(numbers: pl.Series, shown: str, package: str) -> pl.Series:
    """Numbers as what their display format says that they are."""
    if package == "stata" and (period := re.match(r"%-?t([mqhw])", shown)):
        if period[1] != "w":
            return first_days(numbers * _STATA_MONTHS[period[1]] - 120)
        weeks = numbers.cast(pl.Int64)  # of which every year has 52
        return (first_days(weeks // 52 * 12 - 120).to_physical() + weeks % 52 * 7).cast(pl.Date)
    for pattern, dtype, unit in _TIMES[package]:
        if re.match(pattern, shown.upper() if package == "sas" else shown):
            ticks = (numbers * (unit * 1e6)).round().cast(pl.Int64, strict=False)
            if dtype == pl.Duration:
                return ticks.cast(pl.Duration("us"))
            epoch = (_EPOCHS[package] - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1)
            moments = (ticks + epoch).cast(pl.Datetime("us"))
            return moments.cast(pl.Date) if dtype == pl.Date else moments
    return whole_if_exact(numbers)


def _batch(
    columns: dict[str, pl.Series],
    labels: Mapping[str, Any],
    selection: Selection,
    source: Source,
    package: str,
) -> tuple[Cells, Selection]:
    levels = {}
    for wanted in selection.wanted:
        codes, known = columns[wanted.column], labels.get(wanted.column)
        if not known or codes.dtype.is_temporal() or wanted.is_numbers:
            continue
        if named := _level_names(codes, known, wanted, source, keeps_order=package == "arff"):
            columns[wanted.column] = codes.replace_strict(named, default=None, return_dtype=pl.String)
            levels[wanted.column] = list(named.values())
    frame = pl.DataFrame([cells.alias(name) for name, cells in columns.items()])
    origin = Origin(source.name, package, levels=levels)
    return Cells(simplified(frame, selection, source.name), np.arange(len(frame)) + 1, origin), selection


def _level_names(
    codes: pl.Series, labels: Mapping[Any, str], wanted: Wanted, source: Source, *, keeps_order: bool
) -> dict[Any, str] | None:
    """The level of each code that occurs, in order. None for a measurement that has a few labelled values."""
    present = codes.drop_nulls().unique().sort()
    # A code may be named as missing, as may its label.
    present = present.filter(~words.as_text(present).is_in(list(source.options.missing_values or ())))
    bare = [code for code in present if code not in labels]
    if bare and codes.dtype != pl.String and not wanted.is_words:
        if code := next(([code] for code in present if code in labels), None):
            source.notice(
                f"Column {wanted.column!r} has labels for only some values, such as {labels[code[0]][:60]!r} "
                f"for {code[0]}, so it was read as numbers. If that one means missing, use "
                + option("missing_values", [str(code[0])])
                + "; for levels, "
                + option("categorical", [wanted.column])
                + ".",
                column=wanted.column,
            )
        return None
    uses = Counter(map(fold, labels.values()))
    names = {}
    for code, text in zip(present, words.as_text(present), strict=True):
        label = labels.get(code) or text
        names[code] = f"{label} ({text})" if uses[fold(label)] > 1 and label != text else label
    return {code: names[code] for code in labels if code in names} if keeps_order else names
