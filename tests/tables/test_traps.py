"""Ambiguous and broken files, saved formats, batches and output."""

import gzip
import io
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from separatrix.core.errors import DataWarning, InputError
from separatrix.tables import (
    ColumnFormat,
    identifier_columns,
    load_table,
    read_batches,
    read_table,
    write_batches,
)


def file(text):
    return io.BytesIO(text.encode() if isinstance(text, str) else text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a;b\n1.234;x\n", "decimal=','"),
        ("a,b\n01/02/2024,x\n", "date_order='dmy'"),
        ("a,b\n13/02/2024,x\n02/13/2024,y\n", "day and month"),
        ("a,b\n$5,x\n€6,y\n", "units differ"),
        ('a,b\n1.5,"x\ny"\n2.5,z\noops,z\n3.5,z\n', "line 5: column 'a' has 'oops'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        ("a,b\n1,2\n4,5,6\n6,7\n", "line 3 has 3 cells"),
        ('a,b\n1,x\n2,"open\n3,"y"\n', "line 3: a quote"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "cut short"),
        ('{"a": 1}\n{"a": \n', "line 2"),
        ('{"a": [1, 2]}\n', "lists"),
        ("1 1:1\n-1 99999999999:1\n", "line 2.*limit"),
        ("1 1:1 1:2\n", "repeats an index"),
    ],
)
def test_refusal(text, message):
    with pytest.raises(InputError, match=message):
        read_table(file(text))


def test_words_that_are_not_missing():
    with pytest.warns(DataWarning, match="two-letter"):
        frame = read_table(file('land,pool,n,size\nNA,None,None,5" x\nDE,big,1,s\nFR,big,2,m\n'))
    assert frame.row(0) == ("NA", "None", None, '5" x')


def test_long_integers_stay_exact():
    assert read_table(file(f"a,b\n{2**53 + 1},{10**20 + 1}\n")).row(0) == (2**53 + 1, str(10**20 + 1))


def test_nested_json():
    assert read_table(file('{"a": {"b": 1.5}}\n{"c": "x"}\n')).to_dicts()[0] == {"a.b": 1.5, "c": None}


def test_saved_formats_govern_one_row():
    formats = load_table(file("c;x;d\n007;1,5;31/01/2024\n")).formats
    with pytest.warns(DataWarning, match="as in training"):
        (table,) = read_batches(file("d;x;c;id\n01/02/2024;1,234;101;050\n"), None, formats, keep=["id"])
    assert table.frame.row(0) == ("101", 1.234, date(2024, 2, 1))
    assert table.kept.row(0) == ("050",)
    with pytest.raises(InputError, match="decimal=','"):
        load_table(file("d;x;c;other\n31/01/2024;1,234;101;0.50\n"), None, formats)


def test_headerless_prediction():
    formats = [ColumnFormat("x", "number"), ColumnFormat("c", "category")]
    with pytest.warns(DataWarning, match="no header"):
        assert load_table(file("2,red\n"), None, formats).frame.to_dicts() == [{"x": 2.0, "c": "red"}]


def test_labels_keep_their_words_and_ignored_columns_never_raise():
    text = "y,x\nYes,1.5\nyes ,2.5\nYes,oops\n0,3.5\n"
    with pytest.warns(DataWarning, match="case or spacing"):
        table = load_table(file(text), target="y", ignore=["x"])
    assert table.frame.to_dict(as_series=False) == {"y": ["Yes", "Yes", "Yes", "0"]}


def test_libsvm_takes_the_trained_width():
    trained = load_table(file("+1 1:0.5 3:2\n-1\n"))
    assert trained.sparse.toarray().tolist() == [[0.5, 0, 2], [0, 0, 0]]
    assert trained.frame["label"].to_list() == [1, -1]
    with pytest.warns(DataWarning, match="left out"):
        assert load_table(file("1 2:1 9:1\n"), None, trained.formats).sparse.toarray().tolist() == [[0, 1, 0]]


def test_late_rows_decide_the_type(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("a,b,c\n" + "1,1.50,7\n" * 9000 + "".join(f"2.5,w{i},007\n" for i in range(9000)))
    whole = load_table(path)
    batched = load_table(path, block_bytes=30_000)
    assert whole.frame.row(0) == (1.0, "1.50", "7")
    assert_frame_equal(batched.frame, whole.frame)
    assert batched.lines[-1] == 18_001


@pytest.mark.parametrize("block_bytes", [50_000, 2**20])
def test_a_faulty_cell_is_given_as_facts(block_bytes):
    saved = "\na,b\n" + "1.5,x\n" * 20_000 + "oops,y\n2.5,z\n"
    with pytest.raises(InputError, match="line 20003") as caught:
        load_table(file(saved), block_bytes=block_bytes)
    assert (caught.value.column, caught.value.row, caught.value.option) == ("a", 20_000, "missing_values")


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet", "out.jsonl"])
def test_written_batches_read_back(name, tmp_path):
    frame = pl.DataFrame({"s": ["a,b", "c"], "p": [0.1, -2.5]})
    with write_batches(tmp_path / name) as write:
        write(frame)
        write(frame)
    assert_frame_equal(read_table(tmp_path / name), pl.concat([frame, frame]))


@pytest.mark.filterwarnings("ignore:.*apostrophe")
def test_formulas_stay_text(tmp_path):
    with write_batches(tmp_path / "out.csv") as write:
        write(pl.DataFrame({"=h": ["@x", "-5", "-5+1"]}))
    assert (tmp_path / "out.csv").read_text().split() == ["'=h", "'@x", "-5", "'-5+1"]


def test_identifiers_spare_real_features():
    rows = range(200)
    frame = pl.DataFrame(
        {
            "PassengerId": rows,
            "name": [f"Person {i}" for i in rows],
            "timestamp": [1_700_000_000 + 60 * i for i in rows],
            "store_id": [i % 9 for i in rows],
            "paid": [i * 37 for i in rows],
            "city": [f"c{i % 60}" for i in rows],
        }
    )
    assert list(identifier_columns(frame)) == ["PassengerId", "name"]
