import io

import polars as pl
import pytest

import separatrix as sx
from separatrix.tables import load_table


def test_a_sheet_by_name_or_number(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        for name, start in (("First", 1), ("Second", 3)):
            pl.DataFrame({"a": [start, start + 1], "b": ["u", "v"]}).write_excel(book, name)
    for sheet in ("second", 2, "2"):
        assert sx.read_table(path, sheet=sheet)["a"].to_list() == [3, 4]
    with pytest.raises(sx.InputError, match="'First', 'Second'"):
        sx.read_table(path, sheet="Third")


def test_repeated_names_are_told_apart():
    with pytest.warns(sx.DataWarning, match="repeats column names"):
        assert sx.read_table(io.BytesIO(b"x,x,y\n1,2,3\n")).to_dicts() == [{"x": 1, "x_2": 2, "y": 3}]


@pytest.mark.parametrize(("late", "read"), [(" red ", "red"), ("NA", None), ("e\u0301", "é")])
def test_one_untidy_level_in_a_late_batch_is_still_cleaned(late, read):
    text = "colour,n\n" + "red,1\nblue,2\n" * 10_000 + f"{late},3\n"
    assert load_table(io.BytesIO(text.encode()), block_bytes=70_000).frame["colour"][-1] == read


def test_a_stray_line_above_json_lines_is_reported_as_such(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('// export\n{"a": 1, "b": 2}\n{"a": 1, "b": 3}\n')
    with pytest.raises(sx.InputError, match="line 1 cannot be read as a JSON object"):
        sx.read_table(path)
