"""Numbers, dates and typed cells whose spelling could mislead."""

import datetime as dt
import io
import warnings
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import separatrix as sx
from separatrix.tables import ColumnFormat, load_table

# How each place writes an amount: its decimal mark, its grouping sign, and what goes around the digits.
MONEY = [
    (".", ",", "${}"),
    (",", ".", "{} €"),
    (",", "\u202f", "{}\xa0€"),
    (".", "’", "CHF {}"),
    (".", "", "{}"),
]


def read(text, formats=None):
    return load_table(io.BytesIO(text.encode() if isinstance(text, str) else text), None, formats).frame


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from(MONEY), st.booleans())
def test_amounts_round_trip(cents, style, dashes):
    decimal, group, around = style

    def written(amount):
        digits = f"{abs(amount) // 100:,}".replace(",", group) + decimal
        digits += "-" if dashes and not amount % 100 else f"{abs(amount) % 100:02}"
        return "-" * (amount < 0) + around.format(digits)

    frame = read("a;b\n" + "".join(f"{written(amount)};x\n" for amount in cents))
    assert frame["a"].to_list() == [amount / 100 for amount in cents]


@given(
    st.lists(st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1))),
    st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %B %Y", "%d-%b-%Y"]),
)
def test_dates_round_trip(days, pattern):
    days = [*days, dt.date(2024, 1, 31)]
    assert read("a;b\n" + "".join(f"{day:{pattern}};x\n" for day in days))["a"].to_list() == days


@pytest.mark.parametrize("rows", [1, 300], ids=["few", "many"])
@pytest.mark.parametrize(("cell", "value"), [("$ -  ", 0), ("$   7.50", 7.5), ("$7.-", 7), ("$7.50-", -7.5)])
def test_accounting_dashes(cell, value, rows):
    others = "".join(f"${row}.25;x\n" for row in range(rows))
    assert read(f"a;b\n{cell};x\n{others}")["a"][0] == value


def test_a_number_in_a_sheet_is_never_read_as_thousands(workbook):
    with pytest.raises(sx.InputError, match=r"'2,5', but also '1\.234'"):
        read(workbook(S=[["a", "b"], [1.234, "x"], ["2,5", "y"]]))
    with pytest.warns(sx.DataWarning, match="read with a decimal point"):
        assert read(workbook(S=[["a", "b"], [1.234, "2,5"]])).row(0) == (1.234, 2.5)


def test_tabs_do_not_show_the_locale():
    with pytest.warns(sx.DataWarning, match="If it groups thousands"):
        assert read("a\tb\n1.234\tx\n800\ty\n")["a"][0] == 1.234
    with pytest.raises(sx.InputError, match="decimal=','"):
        read("a\tb\n1.234\tx\n", [ColumnFormat("a", "number", decimal=",", separator=";")])
    assert read("a\tb\n1.234\tx\n", [ColumnFormat("a", "number", decimal=".", separator=",")]).item() == 1.234


def test_a_header_of_mostly_numbers_is_mentioned():
    with pytest.warns(sx.DataWarning, match="as the header, though it holds numbers"):
        read("oops,3.5,1\n4.9,3.0,2\n6,2,3\n")


def test_only_codes_of_one_length_get_their_zeros_back():
    formats = load_table(io.BytesIO(b"zip,agent\n00123,007\n81000,7\n")).formats
    with pytest.warns(sx.DataWarning, match="'123', which was read as '00123'"):
        assert read("zip,agent\n123,7\nabc,07\n", formats).rows() == [("00123", "7"), ("abc", "07")]


def test_parquet_types():
    noon = pl.Series([dt.datetime(2024, 7, 1, 12)]).dt.replace_time_zone("Europe/Berlin")
    columns = {
        "price": [Decimal("1234.10")],
        "time": [dt.time(9, 30)],
        "when": noon,
        "wait": [dt.timedelta(1)],
    }
    columns |= {"id": [Decimal(10**20 + 1)], "size": pl.Series([0.1], dtype=pl.Float32)}
    pl.DataFrame(columns).write_parquet(saved := io.BytesIO())
    frame = sx.read_table(io.BytesIO(saved.getvalue()), categorical=["size"])
    assert frame.row(0) == (
        1234.1,
        dt.timedelta(hours=9.5),
        dt.datetime(2024, 7, 1, 10),
        dt.timedelta(1),
        str(10**20 + 1),
        "0.1",
    )


def test_words_of_later_batches_are_all_counted():
    text = "colour,n\n" + "Red,1\nblue,2\n" * 6000 + "red,1\nblue,2\n" * 30_000
    with warnings.catch_warnings(action="ignore"):
        frame = load_table(io.BytesIO(text.encode()), block_bytes=20_000).frame
    assert set(frame["colour"]) == {"red", "blue"}
