"""Dates, durations and codes whose spelling or storage could mislead."""

import datetime as dt
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import separatrix as sx
from separatrix.tables import ColumnFormat, load_table

MONTHS = [dt.date(2019 + row // 12, 1 + row % 12, 1) for row in range(240)]
Y = np.arange(240) % 3 == 0


def table(cells):
    return io.BytesIO(
        ("t;y\n" + "".join(f"{cell};{'ab'[row % 2]}\n" for row, cell in enumerate(cells))).encode()
    )


def read(cells, **options):
    return sx.read_table(table(cells), **options)["t"].to_list()


@pytest.mark.parametrize("rows", [3, 240])
@pytest.mark.parametrize(
    "spelling", ["%d%b%Y", "%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b%Y", "%Ym%m", "%Y年%m月"]
)
def test_spellings(spelling, rows):
    assert read(f"{day:{spelling}}" for day in MONTHS[:rows]) == MONTHS[:rows]


def test_times_in_sas_and_in_the_year_one():
    assert read(["01JAN2020:10:30:00"]) == [dt.datetime(2020, 1, 1, 10, 30)]
    assert read(["0001-01-01T00:00:00Z", "0050-03-01T00:00:00Z"]) == [
        dt.datetime(1, 1, 1),
        dt.datetime(50, 3, 1),
    ]


@pytest.mark.parametrize(
    "cells", [["2009-10", "2010-11", "2011-12", "2012-13"], ["4711-01", "4712-02"], ["1:20", "1:80"]]
)
def test_seasons_codes_and_ratios_are_levels(cells):
    assert read(cells) == cells


def test_months_may_name_columns():
    assert sx.read_table(io.BytesIO(b"2020-01,2020-02\n1,2\n3,4\n")).columns == ["2020-01", "2020-02"]


@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%d-%b-%y", "%d%b%y"])
@pytest.mark.parametrize("years", [range(1940, 1990), range(1930, 2006), range(1995, 2031)], ids=str)
def test_two_digit_years_stay_together(years, spelling):
    days = [dt.date(year, 3, 25) for year in years]
    with pytest.warns(sx.DataWarning, match="another century"):
        assert read(f"{day:{spelling}}" for day in days) == days


def test_the_century_can_be_named_and_is_kept_for_prediction():
    assert read(["25/03/40"], last_year=1999) == [dt.date(1940, 3, 25)]
    assert read(["45/03/25", "01/02/03"], last_year=2030, date_order="ymd") == [
        dt.date(1945, 3, 25),
        dt.date(2001, 2, 3),
    ]
    formats = load_table(table(["1940-01-01", "1989-01-01"])).formats
    with pytest.warns(sx.DataWarning, match="another century"):
        assert load_table(table(["25/03/55"]), None, formats).frame["t"].to_list() == [dt.date(1955, 3, 25)]


@pytest.mark.parametrize("placeholder", [dt.date(9999, 12, 31), dt.date(1900, 1, 1)], ids=str)
def test_a_placeholder_date_is_named_and_can_be_made_missing(placeholder, command):
    days = [placeholder if row % 9 == 0 else day for row, day in enumerate(MONTHS)]
    saved = table(f"{day:%d %b %Y}" for day in days).getvalue()
    assert f"--missing-values {placeholder}" in command("fit", saved, "--target", "y").err
    assert not command("fit", saved, "--target", "y", "--missing-values", placeholder).err
    assert sx.read_table(io.BytesIO(saved), missing_values=[placeholder])["t"].null_count() == 27
    if placeholder.year == 9999:
        assert "has 9999-12-31 in" in command("check", saved, "--target", "y").out


def test_dates_as_text_in_a_frame():
    right = sx.LogisticRegression().fit({"t": MONTHS}, Y)
    frame = pd.DataFrame({"t": [str(day) for day in MONTHS]})
    np.testing.assert_allclose(
        sx.LogisticRegression().fit(frame, Y).predict_proba(frame), right.predict_proba(frame)
    )
    assert len(sx.LogisticRegression(categorical=["t"]).fit(frame[:3], Y[:3]).terms_) == 3
    with pytest.warns(sx.DataWarning, match="look like dates"):
        sx.LogisticRegression().fit({"t": [f"{day:%d/%m/%Y}" for day in MONTHS[:60]] * 4}, Y)


def test_durations_are_days_from_any_file(command, tmp_path):
    frame = pl.DataFrame({"t": [dt.timedelta(minutes=37 * row) for row in range(240)], "y": Y})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.to_pandas().to_csv(tmp_path / "a.csv", index=False)
    right = sx.LogisticRegression().fit(frame.drop("y"), Y).coef_
    for name in ("a.parquet", "a.csv"):
        assert sx.read_table(tmp_path / name).equals(frame)
        streamed = sx.LogisticRegression().fit(sx.scan(tmp_path / name, target="y"))
        np.testing.assert_allclose(streamed.coef_, right, rtol=1e-4)
    in_seconds = load_table(tmp_path / "a.parquet", None, [ColumnFormat("t", "number")])
    assert in_seconds.frame["t"][1] == 37 * 60  # for a model that was trained on those


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(("shown", "days"), [("hh:mm", [0, 0.125, 0.75]), ("[h]:mm", [0.5, 59.5, 60.5])])
def test_times_in_a_workbook(shown, days, date_1904):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row("B3", ["t", "born"])
        sheet.write_column("B4", days, book.add_format({"num_format": shown}))
        sheet.write_column("C4", [dt.date(1905, 1, 1)] * 3, book.add_format({"num_format": "yyyy-mm-dd"}))
    assert sx.read_table(io.BytesIO(file.getvalue())).rows() == [
        (dt.timedelta(d), dt.date(1905, 1, 1)) for d in days
    ]


def test_times_of_spark_and_pandas_in_parquet(tmp_path):
    times, path = [dt.datetime(1600, 1, 1), dt.datetime(9999, 12, 31, 1, 2, 3)], tmp_path / "a.parquet"
    pq.write_table(pa.table({"t": times}), path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert sx.read_table(path)["t"].to_list() == times
    periods = {
        freq: pd.period_range("1969-11-05", periods=2, freq=freq) for freq in ("Y", "Q", "M", "W", "D", "h")
    }
    pd.DataFrame({**periods, "zoned": pd.to_datetime(["2024-01-01T10:00+05:30"] * 2)}).to_parquet(path)
    found = sx.read_table(path).cast(pl.Datetime("us"))
    assert found["zoned"][0] == dt.datetime(2024, 1, 1, 4, 30)
    for freq, values in periods.items():
        assert found[freq].to_list() == values.to_timestamp().to_list()
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(sx.InputError, match="not a whole Parquet file"):
        sx.read_table(path)


def test_codes_that_are_equal_as_numbers_are_shown(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(table(["1.1", "1.2", "1.10"] * 9).getvalue())
    with pytest.warns(sx.DataWarning, match=r"both '1\.1' and '1\.10'"):
        sx.read_table(path)


def test_full_width_spellings_are_one_level_and_superscripts_are_not():
    with pytest.warns(sx.DataWarning, match="'Ａ１' was read as 'A1'"):
        assert read(["A1", "A1", "Ａ１", "m²", "m2"]) == ["A1", "A1", "A1", "m²", "m2"]
    model = sx.LogisticRegression().fit({"grade": ["A1", "K2"] * 5}, [0, 1] * 5)
    with pytest.warns(sx.DataWarning, match="were matched"):
        assert model.predict({"grade": ["Ａ１", "Ｋ２"]}).tolist() == [0, 1]
