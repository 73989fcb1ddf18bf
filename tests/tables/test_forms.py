"""Every way of saving one table reads as the clean file does."""

import gzip
import io
import sys
import unicodedata
from contextlib import nullcontext
from datetime import date

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from separatrix.core.errors import DataWarning, InputError
from separatrix.tables import ReadOptions, load_table, read_table

CLEAN = pl.DataFrame(
    {
        "code": ["00123", "00124", "10125"],
        "city": ["München", "São Paulo", None],
        "day": [date(2024, 1, 15), date(2024, 2, 3), date(2023, 11, 25)],
        "price": [1234.5, -0.123456789012, None],
        "count": [1200, 3, 45],
        "sold": [True, False, True],
    }
)
CSV = CLEAN.write_csv()
GERMAN = CLEAN.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
QUIET = {
    "clean": CSV,
    "tabs": CSV.replace(",", "\t"),
    "pipes": CSV.replace(",", "|"),
    "german": GERMAN.replace("1234,5", "1.234,50 €").replace("1200", "1.200").replace("true", "WAHR"),
    "dollars": CSV.replace("1234.5", '"$1,234.50"').replace("1200", '"1,200"'),
    "brackets": CSV.replace("-0.123456789012", "(0.123456789012)"),
    "percent": CSV.replace("1234.5", "123450%").replace("-0.123456789012", "-12.3456789012%"),
    "month first": CLEAN.write_csv(date_format="%m/%d/%Y"),
    "month names": CLEAN.write_csv(date_format="%b %d, %Y", quote_style="always"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "sep line": "sep=;\n" + GERMAN,
    "blank rows": CSV.replace("\n", "\n\n,,,,,\n"),
    "trailing separator": CSV.replace("\n", ",\n"),
    "blank column": "".join(f",{line}\n" for line in CSV.splitlines()),
    "spaces": CSV.replace(",", " , "),
    "quotes after spaces": CLEAN.write_csv(quote_style="always").replace(",", ", "),
    "decomposed": unicodedata.normalize("NFD", CSV),
    "json lines": CLEAN.write_ndjson(),
    "json array": CLEAN.write_json(),
    "gzip": gzip.compress(CSV.encode()),
    **{word: CLEAN.write_csv(null_value=word) for word in ("NA", "N/A", "?", "#N/A", "NaN")},
    **{name: CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32")},
}
NOTICED = {
    "Spreadsheet errors": CLEAN.write_csv(null_value="#DIV/0!"),
    "windows-1252": CSV.encode("cp1252"),
    "above the table": "Sales report\nExported,2024-12-01\n\n" + CSV,
    "below the table": CSV + "\nSource: sales\n",
    "totals": CSV + "Total,,,1234.4,1248,\n",
    "repeats the header": CSV + CSV.splitlines()[0],
}


@pytest.mark.parametrize("form", QUIET | NOTICED)
def test_form(form, tmp_path):
    saved = (QUIET | NOTICED)[form]
    path = tmp_path / "table"
    path.write_bytes(saved.encode() if isinstance(saved, str) else saved)
    with pytest.warns(DataWarning, match=form) if form in NOTICED else nullcontext():
        assert_frame_equal(read_table(path), CLEAN, check_exact=True)


def test_parquet(tmp_path):
    CLEAN.write_parquet(tmp_path / "table")
    assert_frame_equal(read_table(tmp_path / "table"), CLEAN)
    assert_frame_equal(read_table(io.BytesIO((tmp_path / "table").read_bytes())), CLEAN)


def test_workbook_keeps_every_digit_and_row_number(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Sales")
        for number, row in enumerate([CLEAN.columns, *CLEAN.rows()], 2):
            sheet.write_row(number, 1, row)
    table = load_table(tmp_path / "book.xlsx")
    assert_frame_equal(table.frame, CLEAN, check_exact=True)
    assert table.place(0).endswith("row 4")


@pytest.mark.parametrize(
    ("word", "encoding"),
    [(word, "gb18030") for word in ("男", "北京", "A型")]
    + [(word, "windows-1252") for word in ("Größe", "ação", "café", "été")],
)
def test_short_legacy_text(word, encoding):
    with pytest.warns(DataWarning, match=encoding):
        assert read_table(io.BytesIO(f"a,b\n{word},1\n".encode(encoding))).row(0) == (word, 1)


@pytest.mark.parametrize(
    ("levels", "encoding"),
    [(levels, "gb18030") for levels in (("男", "女"), ("是", "否"), ("高", "中", "低"), ("A型", "𠮷"))]
    + [
        (levels, "windows-1252")
        for levels in (("salt at 35‰", "see note†", "café"), ("in €", "in £"), ("it’s", "“ok”"), ("€", "x"))
    ],
)
@pytest.mark.parametrize("separator", ",|")
def test_a_few_levels_in_a_legacy_encoding(levels, encoding, separator):
    frame = pl.DataFrame({"level": list(levels) * 200}).with_columns(n=pl.int_range(pl.len()))
    with pytest.warns(DataWarning, match=encoding):
        assert_frame_equal(
            read_table(io.BytesIO(frame.write_csv(separator=separator).encode(encoding))), frame
        )


def test_a_stray_zero_byte_does_not_make_utf16():
    with pytest.warns(DataWarning, match="windows-1252"):
        assert read_table(io.BytesIO(("a,b\ncafé\0,1\n" + "thé,2\n" * 30).encode("cp1252"))).row(0) == (
            "café",
            1,
        )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_bytes", [7, 2**20])
def test_bytes_that_do_not_decode_are_placed(end, block_bytes):
    saved = end.join(["a,b", *["x,1"] * 40, "Köln,2", "y,3"]).encode("cp1252")
    with pytest.raises(InputError, match=r"line 42 is not valid utf-8.*encoding='windows-1252'") as caught:
        load_table(io.BytesIO(saved), ReadOptions(encoding="utf-8"), block_bytes=block_bytes)
    assert caught.value.option == "encoding"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_needs_no_detector(encoding, monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert_frame_equal(read_table(io.BytesIO(CSV.encode(encoding))), CLEAN)


@given(
    rows=st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.integers(-(2**63), 2**63 - 1),
            st.text('é,;"\n|', max_size=5).map("w{}w".format),
        ),
        min_size=1,
        max_size=12,
    ),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
    block_bytes=st.integers(5, 200),
)
def test_round_trip(rows, separator, encoding, block_bytes):
    rows = [(0.5, 1, "w"), *rows]
    frame = pl.DataFrame(rows, ["x", "n", "s"], orient="row")
    saved = frame.write_csv(separator=separator, decimal_comma=separator == ";").encode(encoding)
    with (
        nullcontext()
        if len({row[2].replace("\n", "") for row in rows}) == frame["s"].n_unique()
        else pytest.warns(DataWarning)
    ):
        read = load_table(io.BytesIO(saved), block_bytes=block_bytes).frame
    assert_frame_equal(read.drop("s"), frame.drop("s"), check_exact=True)
    assert read["s"].str.replace_all("\n", "").equals(frame["s"].str.replace_all("\n", ""))


def test_one_json_object_over_several_lines_is_a_row(tmp_path):
    (tmp_path / "request.json").write_text('{\n  "age": 67,\n  "city": "a"\n}\n')
    assert read_table(tmp_path / "request.json").to_dicts() == [{"age": 67, "city": "a"}]
