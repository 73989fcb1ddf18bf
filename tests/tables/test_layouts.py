"""Headers, quotes and encodings as other programs write them, and the options that `predict` remembers."""

import io
import json
import warnings

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import separatrix as sx
from separatrix.tables import load_table

CLEAN = pl.DataFrame(
    {
        "age": range(30, 54),
        "town": ["East Fen", "Oakby", "Ely"] * 8,
        "dose": [row % 7 + 0.5 for row in range(24)],
        "ill": ["no", "yes"] * 12,
    }
)
CSV = CLEAN.write_csv()
HEADER, *ROWS = CSV.splitlines()
QUOTED = CLEAN.write_csv(quote_style="non_numeric")


def saved(*lines):
    return ("\n".join(lines) + "\n").encode()


def read(content, **options):
    """The table, and its notices."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = sx.read_table(
            io.BytesIO(content.encode() if isinstance(content, str) else content), **options
        )
    return table, " ".join(str(notice.message) for notice in caught)


def as_r_writes(separator):
    header, *rows = CLEAN.write_csv(quote_style="non_numeric", separator=separator).splitlines()
    return saved(header, *(f'"{number}"{separator}{row}' for number, row in enumerate(rows, 1)))


FORMS = {
    "wide comment": (saved("# on Monday, by the logger, run two, bay four, cold", CSV), "above the table"),
    "comment as wide": (saved("# a, b, c, d", "# x; y", CSV), "above the table"),
    "many comments": (saved(*["# a; b"] * 70, CSV), "above the table"),
    "questions": (saved(HEADER, "How old?,Where?,How much?,Ill?", '"{""Id"":1}",q2,q3,q4', *ROWS), "header"),
    "units": (saved(HEADER, "years,,mg,", *ROWS), "belongs to the header"),
    "sections": (saved("North,,,", HEADER, *ROWS[:9], ",,,", "South,,,", HEADER, *ROWS[9:]), "section"),
    "bare sections": (saved("North", HEADER, *ROWS[:9], "", "South", HEADER, *ROWS[9:]), "section"),
    "single quotes": (QUOTED.replace('"', "'"), ""),
    "single quotes below": (saved(HEADER, *QUOTED.replace('"', "'").splitlines()[1:]), ""),
    "spaces": (QUOTED.replace(",", "  "), ""),
    **{f"row names {mark!r}": (as_r_writes(mark), "row names") for mark in "\t ,;"},
}


@pytest.mark.parametrize("form", FORMS)
def test_form(form):
    content, notice = FORMS[form]
    table, said = read(content)
    assert_frame_equal(table.drop("unnamed_1", strict=False), CLEAN)
    assert notice in said if notice else not said


def test_what_only_resembles_those_is_kept():
    assert read("#,x\n1,2.5\n2,3.5\n")[0].columns == ["#", "x"]
    assert read("#id,x,note\n1,2.5,\n2,3.5,\n")[0].columns == ["#id", "x", "note"]
    assert read("a,b\nx1,y1\n1,2\n3,4\nx2,y2\n5,6\n7,8\n", categorical=["a", "b"])[0].height == 6
    assert read("#1,2.5\nb,3.5\nc,4.5\n", header=False)[0].height == 3
    assert read("full name\nAnn Lee\nBo Chen\n")[0].columns == ["full name"]
    assert read("net weight\n12 kg\n13 kg\n")[0].to_dict(as_series=False) == {"net weight": [12, 13]}
    assert read("a,b\n'tis,1\nO'Neil,2\n'so',3\n")[0]["a"].to_list() == ["'tis", "O'Neil", "'so'"]
    with pytest.raises(sx.InputError, match="3 cells where the table has 2"):
        read("id,price\n1,2,5\n2,3,5\n")


def test_tables_of_words():
    answers = [f"{'basic' if row % 2 else 'plus'},{'Yes' if row % 3 else 'No'}" for row in range(20)]
    assert read(saved("Q1,Q2", "Which plan?,Would you renew?", *answers))[0].height == 20
    notes = [f"fine,note {row},," for row in range(20)]
    assert read(saved("v1,v2,,", *notes, "junk,at six,bring,the map"))[0]["v1"].to_list() == ["fine"] * 20 + [
        "junk"
    ]


@pytest.mark.parametrize("block_bytes", [40, 2**20])
def test_quotes_that_are_text(block_bytes):
    remarks = ["plain"] * 9
    remarks[2], remarks[6] = '"so good', 'a screen of 15"'
    rows = ["remark\tn", *(f"{remark}\t{row}" for row, remark in enumerate(remarks))]
    assert load_table(io.BytesIO(saved(*rows)), block_bytes=block_bytes).frame["remark"].to_list() == remarks
    commas = saved(*rows).replace(b"\t", b",")
    with pytest.raises(sx.InputError, match=r"line 4: a quote joins 5 lines.*quote='none'"):
        load_table(io.BytesIO(commas), block_bytes=block_bytes)
    assert read(commas, quote="none")[0]["remark"].to_list() == remarks
    assert read(commas, quote='"')[0].height == 5


def test_quotes_after_backslashes():
    remarks = ['the "big" one', 'a 15"', 'say "a, b"', "plain", '"']
    rows = [f"{json.dumps(remark)},\\N,{row}" for row, remark in enumerate(remarks)]
    table = read(saved("remark,gap,n", *rows, '"C:\\",\\N,5'))[0]
    assert table["remark"].to_list() == [*remarks, "C:\\"]
    assert not table["gap"].count()


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", 1),
        ('a,b\n1,x\n2,y\n3,"open\n4,"y"\n', 2),
        ('{"a": 1}\n\n{"a": 2}\n{"a": \n', 2),
        ("1 1:1\n# remark\n0 1:2\n1 2:x\n", 2),
    ],
)
@pytest.mark.parametrize("block_bytes", [9, 2**20])
def test_faults_of_syntax_know_their_row(content, row, block_bytes):
    with pytest.raises(sx.InputError) as caught:
        load_table(io.BytesIO(content.encode()), block_bytes=block_bytes)
    assert caught.value.row == row


TOLD = {
    "separator": (CSV.replace(",", "~").encode(), ["--separator", "~"]),
    "skipped rows": (saved('"open, a, b, c, d', *["1,2,3,4"] * 120, CSV), ["--skip-rows", 121]),
    "quote": (CSV.replace("East Fen", "'East Fen'").encode(), ["--quote", "'"]),
    "encoding": (CSV.replace("town", "tówn").encode("cp437"), ["--encoding", "cp437"]),
}


@pytest.mark.parametrize("form", TOLD)
def test_predict_reads_as_fit_was_told_to_if_that_suits_the_file(form, command):
    content, flags = TOLD[form]
    clean = (CSV.replace("town", "tówn") if form == "encoding" else CSV).encode()
    command("fit", clean, "--target", "ill", "-o", "clean.json")
    right = command("predict", "clean.json", clean).out
    command("fit", content, "--target", "ill", "-o", "told.json", *flags)
    assert command("predict", "told.json", content) == (right, "")
    assert command("predict", "told.json", clean) == (right, "")
    assert json.loads(command("evaluate", "told.json", content, "--json").out)["training_data"]


def test_remembered_rows_are_not_skipped_if_they_are_data(command):
    titled = saved("Trial", "of 2024", *ROWS)
    command("fit", titled, "--target", "column_4", "--no-header", "--skip-rows", 2)
    for content in (titled, saved(*ROWS)):
        assert len(command("predict", "model.json", content).frame) == len(ROWS)


def test_the_sheet_is_the_one_with_the_columns_or_as_in_training(command, workbook):
    rows = [CLEAN.columns, *CLEAN.rows()]
    book = workbook(
        About=[["Name", "Meaning"], *([name, "a column"] for name in CLEAN.columns)], A=rows, B=rows[:9]
    )
    assert json.loads(command("fit", book, "--target", "ill", "--json").out)["rows"] == 24
    command("fit", book, "--target", "ill", "--sheet", "B", "-o", "b.json")
    assert len(command("predict", "b.json", book).frame) == 8
    assert len(command("predict", "b.json", CSV.encode()).frame) == 24


def test_merged_cells_belong_to_all_their_rows():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Bays & doses")
        sheet.write_row("C2", ["dose", "bay"])
        sheet.write_column("C3", range(5))
        sheet.merge_range("D3:D4", "north")
        sheet.merge_range("D6:D7", "south")
    assert read(file.getvalue())[0]["bay"].to_list() == ["north", "north", None, "south", "south"]


@pytest.mark.parametrize("form", ["csv", "parquet", "streamed", "workbook"])
def test_names_like_patterns(form, command, workbook):
    names = {"age": "^a.*$", "town": "^t$", "dose": "*", "ill": "^i$"}
    frame = pl.DataFrame([column.alias(names[column.name]) for column in CLEAN])
    frame.write_parquet(file := io.BytesIO())
    content = {"csv": frame.write_csv().encode(), "workbook": workbook(S=[frame.columns, *frame.rows()])}
    command("fit", CSV.encode(), "--target", "ill", "-o", "clean.json")
    right = command("predict", "clean.json", CSV.encode()).frame
    content = content.get(form, file.getvalue())
    command("fit", content, "--target", "^i$", "-o", "odd.json", *["--stream"] * (form == "streamed"))
    assert_frame_equal(command("predict", "odd.json", content).frame, right, abs_tol=1e-4)
    command("evaluate", "odd.json", content)
    command("check", content, "--target", "^i$")


LANGUAGES = [
    ("cp1252", "città età Forlì"),
    ("cp1252", "männlich Köln Düsseldorf Größe"),
    ("cp1252", "marié célibataire Besançon"),
    ("cp1252", "Sí año Málaga José"),
    ("cp1252", "København Århus køn"),
    ("cp1252", "± ½"),
    ("cp1250", "płeć mężczyzna Łódź Kraków Gdańsk"),
    ("cp1250", "pohlaví věk město muž žena Plzeň"),
    ("cp1250", "életkor férfi nő Győr Pécs"),
    ("cp1254", "yaş şehir kadın İstanbul hayır"),
    ("cp1257", "amžius Šiauliai Klaipėda Panevėžys"),
    *((name, "пол возраст город Москва Казань") for name in ("cp1251", "koi8-r", "cp866")),
    ("cp1251", "Так Ні Київ Львів"),
    ("cp1253", "φύλο ηλικία Αθήνα Πάτρα"),
    ("cp1255", "מין גיל זכר נקבה חיפה"),
    ("cp1256", "الجنس العمر ذكر أنثى القاهرة"),
    ("cp874", "เพศ อายุ ชาย หญิง กรุงเทพ"),
    ("shift_jis", "性別 年齢 男性 女性 東京 大阪"),
    ("euc_jp", "はい いいえ 東京"),
    ("cp949", "성별 나이 서울 부산"),
    ("big5", "性別 年齡 男 女 台北 高雄"),
    ("gb18030", "性别 年龄 男 女 北京 上海"),
]


@pytest.mark.parametrize(("encoding", "words"), LANGUAGES, ids=[name for name, _ in LANGUAGES])
def test_legacy_encodings(encoding, words):
    frame = pl.DataFrame({"word": words.split() * 9}).with_row_index("n")
    table, said = read(frame.write_csv().encode(encoding))
    assert table["word"].equals(frame["word"])
    assert "is not UTF-8" in said


def test_text_that_could_be_in_two_scripts_is_refused():
    with pytest.raises(sx.InputError, match="may be") as caught:
        read("sex,n\nм,1\nж,2\n".encode("cp1251"))
    assert caught.value.option == "encoding"


@pytest.mark.parametrize("word", ["café", "£5", "北京", "да"])
def test_a_stray_byte_in_utf8_is_placed(word):
    with pytest.raises(sx.InputError, match="line 32 is not valid utf-8"):
        read(("a,b\n" + f"{word},1\n" * 30).encode() + "Köln,2\n".encode("cp1252"))


@pytest.mark.parametrize("zeros", [1, 2, 5, 12])
def test_padding_with_zero_bytes_is_not_utf16(zeros):
    pad = "\0" * zeros
    content = "a,b\n" + f"café{pad},1{pad}\nthé{pad},2{pad}\n" * 30
    assert read(content.encode("cp1252"))[0].rows() == [("café", 1), ("thé", 2)] * 30
