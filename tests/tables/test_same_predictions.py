"""However a table is saved, `fit` and `predict` give the predictions of the clean file."""

import gzip
import io
import re
import sys
import unicodedata
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import separatrix as sx


def loans(rows=60):
    rng = np.random.default_rng(3)
    income = rng.integers(2_000, 12_000, rows) / 2
    return pl.DataFrame(
        {
            "income": income,
            "rate": rng.integers(1, 900, rows) / 1000,
            "age": [None if row % 9 == 4 else int(age) for row, age in enumerate(rng.integers(18, 80, rows))],
            "city": [None if row == 7 else ("Zürich", "São Paulo", "Oslo")[row % 3] for row in range(rows)],
            "code": rng.choice(["00123", "04500", "81000"], rows),
            "day": [date(2023, 1, 25) + timedelta(int(days)) for days in rng.integers(0, 700, rows)],
            "member": rng.random(rows) < 0.5,
            "status": np.where((income - 3500) / 1000 + rng.logistic(size=rows) > 0, "paid", "late"),
        }
    )


LOANS = loans()
CSV = LOANS.write_csv()
HEADER, BODY = CSV.split("\n", 1)


def spelled(separator=",", **spellings):
    """The loans as text, with some columns' cells written by the given functions."""
    columns = [
        pl.Series(name, [None if cell is None else spell(cell) for cell in LOANS[name]])
        for name, spell in spellings.items()
    ]
    return LOANS.with_columns(columns).write_csv(separator=separator)


def continental(number, group="."):
    return f"{number:,.2f}".translate({ord(","): group, ord("."): ","})


def parquet(frame):
    frame.write_parquet(saved := io.BytesIO())
    return saved.getvalue()


GERMAN = spelled(
    ";",
    income=lambda x: continental(x).replace(",00", ",-") + " €",
    rate=lambda x: str(x).replace(".", ","),
    day=lambda day: f"{day:%d.%m.%Y}",
    member=lambda x: "WAHR" if x else "FALSCH",
)
FRENCH = spelled(
    ";",
    income=lambda x: continental(x, "\xa0"),
    rate=lambda x: f"{100 * x:.1f}\xa0%".replace(".", ","),
    day=lambda day: f"{day:%d/%m/%Y}",
    member=lambda x: "VRAI" if x else "FAUX",
)
FORMS = {
    "tabs": CSV.replace(",", "\t"),
    "pipes": CSV.replace(",", "|"),
    "gzip": gzip.compress(CSV.encode()),
    "parquet": parquet(LOANS),
    "parquet decimals": parquet(LOANS.cast({"income": pl.Decimal(9, 2), "city": pl.Categorical})),
    "parquet zones": parquet(
        LOANS.with_columns(pl.col("day").cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone("Asia/Tokyo"))
    ),
    "json lines": LOANS.write_ndjson(),
    "german": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "french": FRENCH.encode("utf-8-sig"),
    "swiss": spelled(";", income=lambda x: f"Fr. {x:,.2f}".replace(",", "’").replace(".00", ".-")),
    "american": spelled(income=" ${:,.2f} ".format, rate="{:.1%}".format, day="{:%m/%d/%Y}".format),
    "chinese": spelled(income="￥{}".format, day=lambda d: f"{d.year}年{d.month}月{d.day}日").encode(
        "gb18030"
    ),
    "unicode text": GERMAN.replace(";", "\t").encode("utf-16"),
    "month names": spelled(day="{:%d %b %Y}".format),
    "old line ends": CSV.replace("\n", "\r"),
    "sep line": "sep=;\n" + GERMAN,
    "title": "Loans,,,,,,,\n,,,,,,,\n" + CSV,
    "footnotes": CSV + ",,,,,,,\nSource: the bank,,,,,,,\nAll in euros,,,,,,,\n",
    "totals": CSV + ",,,,,,,\nTotal,27.5,2400,,,,,\n",
    "empty lines": CSV.replace("\n", "\n\n"),
    "blank rows below": CSV + ",,,,,,,\n" * 30,
    "blank column": "".join(f",{line}\n" for line in CSV.splitlines()),
    "trailing separator": CSV.replace("\n", ",\n"),
    "quoted line breaks": CSV.replace("São Paulo", '"São\nPaulo"'),
    "spaces": CSV.replace(",", " , "),
    "decomposed accents": unicodedata.normalize("NFD", CSV),
    "names in capitals": HEADER.upper() + "\n" + BODY,
    "levels in capitals": CSV.replace("Oslo", "OSLO ", 3).replace(",paid", ",Paid", 2),
    "codes that lost their zeros": spelled(code=lambda code: code.lstrip("0")),
    "ones and zeros": spelled(member=int),
    "true and false": spelled(member=lambda x: "TRUE" if x else "False"),
    **{word: LOANS.write_csv(null_value=word) for word in ("NA", "N/A", "?", "#N/A")},
}


def assert_same(printed, clean):
    assert_frame_equal(printed.frame, clean, rel_tol=0, abs_tol=1e-7)


@pytest.fixture
def clean(command):
    """The clean file's predictions, with its model in clean.json."""
    command("fit", CSV.encode(), "--target", "status", "-o", "clean.json")
    return command("predict", "clean.json", CSV.encode()).frame


@pytest.mark.parametrize("form", FORMS)
def test_form(form, command, clean):
    saved = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    assert_same(command("predict", "clean.json", saved), clean)
    if form == "codes that lost their zeros":  # in training they are numbers
        return
    command("fit", saved, "--target", "status", "-o", "other.json")
    assert_same(command("predict", "other.json", CSV.encode()), clean)


@pytest.mark.parametrize("saved", [CSV, GERMAN, FRENCH], ids=["clean", "german", "french"])
def test_one_row_at_a_time(saved, command, clean):
    command("fit", saved.encode(), "--target", "status", "-o", "own.json")
    header, *rows = saved.splitlines()
    for row in range(8):
        assert_same(command("predict", "own.json", f"{header}\n{rows[row]}".encode()), clean[row])


@pytest.mark.parametrize("form", ["german", "gzip", "parquet", "json lines"])
def test_standard_input(form, command, clean, monkeypatch):
    saved = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    for arguments in (["fit", "-", "--target", "status", "-o", "piped.json"], ["predict", "piped.json", "-"]):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved)))
        printed = command(*arguments)
    assert_same(printed, clean)


def test_a_sheet_with_mixed_types_and_error_cells(command, clean, workbook):
    rows = [list(row) for row in LOANS.rows()]
    for row in rows[::2]:
        row[0], row[5], row[6] = f" {row[0]}", f"{row[5]:%d %b %Y}", str(row[6])
    rows[4][2], rows[13][2], rows[7][3] = "#DIV/0!", "n/a", "#N/A"
    saved = workbook(Old=[LOANS.columns, *rows[:9]], New=[["Loans"], [], LOANS.columns, *rows])
    command("fit", saved, "--target", "status", "--sheet", "New", "-o", "other.json")
    assert_same(command("predict", "other.json", saved, "--sheet", "2"), clean)


def test_no_header(command, clean):
    command("fit", BODY.encode(), "--target", "column_8", "-o", "other.json")
    assert_same(command("predict", "other.json", BODY.encode()), clean)


def test_duplicate_names(command, clean):
    saved = CSV.replace("rate", "income").encode()
    assert "'income_2'" in command("fit", saved, "--target", "status", "-o", "other.json").err
    assert_same(command("predict", "other.json", saved), clean)


def test_libsvm(command):
    numbers = LOANS.select(y=(pl.col("status") == "paid").cast(int), a="rate", b=pl.col("income") / 1000)
    saved = "".join(f"{y} 1:{a} 2:{b}\n" for y, a, b in numbers.rows()).encode()
    command("fit", numbers.write_csv().encode(), "--target", "y", "--no-standardize", "-o", "table.json")
    command("fit", saved, "--no-standardize", "-o", "sparse.json")
    clean = command("predict", "table.json", numbers.write_csv().encode()).frame
    assert_same(command("predict", "sparse.json", saved), clean)


@pytest.mark.parametrize(
    ("late", "paid", "unknown"),
    [("0", "1", "-"), ("0,0", "1,0", ""), ("-1", "+1", "?"), ("FALSCH", "WAHR", "#NV"), ("否", "是", "NA")],
)
def test_labels(late, paid, unknown, command, clean):
    saved = GERMAN.replace(";late", f";{late}").replace(";paid", f";{paid}")
    saved += GERMAN.splitlines()[1].rpartition(";")[0] + f";{unknown}\n"
    assert "1 row with no label" in command("fit", saved.encode(), "--target", "status", "-o", "y.json").err
    chances = command("predict", "y.json", CSV.encode()).frame
    assert chances.width == 3
    np.testing.assert_allclose(chances[:, 2], clean["p_paid"], atol=1e-7)


def test_chinese_text_is_one_command(command):
    spam = ["免费领取大奖", "恭喜中奖请领取", "点击领取免费礼品", "大奖等你免费拿"]
    others = ["明天一起吃饭", "今天下午开会", "晚上回家吃饭吗", "明天上午开会吧"]
    rows = [f"{text},垃圾" for text in spam] + [f"{text},正常" for text in others]
    saved = "\r\n".join(["内容,类别", *rows]).encode("gb18030")
    command("fit", saved, "--target", "类别", "--text", "内容", "-o", "spam.json")
    assert "内容:免费" in list(sx.load("spam.json").terms_)
    typed = "内容\n快来,免费领奖\n下午,一起开会\n"
    assert command("predict", "spam.json", typed.encode()).frame["prediction"].to_list() == ["垃圾", "正常"]


def test_passenger_list(command):
    names = [f'Brown, Mr. No{row} "Jack"' for row in range(len(LOANS))]
    tickets = [f"PC {17000 + row}" if row % 3 else str(113000 + row) for row in range(len(LOANS))]
    extras = {"PassengerId": range(1, len(LOANS) + 1), "Name": names, "Ticket": tickets}
    saved = pl.DataFrame(extras).hstack(LOANS).write_csv().encode()
    notices = command("fit", saved, "--target", "status", "-o", "other.json").err
    assert re.search("PassengerId.*Name.*Ticket", notices)
    command("fit", CSV.encode(), "--target", "status", "-o", "clean.json")
    assert_same(command("predict", "other.json", saved), command("predict", "clean.json", saved).frame)
