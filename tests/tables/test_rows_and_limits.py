"""Every row gets its prediction, in bounded memory, and what is too large is refused."""

import csv
import io
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import separatrix as sx
from separatrix.encoding import levels
from separatrix.tables import ColumnFormat, limits, read_batches

NUMBERS = [ColumnFormat("a", "number"), ColumnFormat("b", "number")]


def rows_of(saved, formats, **options):
    tables = read_batches(
        io.BytesIO(saved.encode() if isinstance(saved, str) else saved), None, formats, **options
    )
    return [row for table in tables for row in table.frame.rows()]


@pytest.mark.parametrize("space", ["", " "], ids=["regular", "irregular"])
@settings(max_examples=40)
@given(st.lists(st.sampled_from(["1.5,2.5", ",", "NA,NA", "", '"3.5",']), max_size=12), st.integers(4, 60))
def test_rows_keep_their_order_and_count(space, lines, block_bytes):
    values = {"1.5,2.5": (1.5, 2.5), ",": (None, None), "NA,NA": (None, None), '"3.5",': (3.5, None)}
    rows = [line for line in lines if line]
    while rows[-1:] == [","]:
        rows.pop()
    lead = 0 if block_bytes % 2 else 240  # past the part that is read at once
    saved = f'a,b\n{space}"0.5",0.5\n' + f"0.5,{0.5:.293f}\n" * lead + "".join(f"{line}\n" for line in lines)
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        read = rows_of(saved, NUMBERS, block_bytes=block_bytes if not lead else 72_000 + block_bytes)
    assert read[lead + 1 :] == [values[line] for line in rows]
    assert bool(notices) == ("," in lines)


def test_one_column_keeps_its_gaps():
    assert rows_of('a\n1.5\n\n2.5\n""\n', NUMBERS[:1]) == [(1.5,), (None,), (2.5,), (None,)]
    assert rows_of("a\n1.5\nNA\n", NUMBERS[:1]) == [(1.5,), (None,)]
    with pytest.warns(sx.DataWarning, match="line 3 is blank and no data follows"):
        assert rows_of("a\n1.5\n\n\n", NUMBERS[:1]) == [(1.5,)]


def test_a_blank_row_of_a_sheet_keeps_its_place(workbook):
    with pytest.warns(sx.DataWarning, match="row 3 is blank"):
        assert rows_of(workbook(S=[["a", "b"], [1, 2], [], [3, 4]]), NUMBERS) == [
            (1, 2),
            (None, None),
            (3, 4),
        ]


class Endless(io.RawIOBase):
    """A file that never ends, and knows how much of it was read."""

    def __init__(self, start, repeated):
        self.waiting, self.repeated, self.given = start, repeated, 0

    def read(self, size):
        self.waiting += self.repeated * (size // len(self.repeated) + 1) * (len(self.waiting) < size)
        part, self.waiting = self.waiting[:size], self.waiting[size:]
        self.given += size
        assert self.given < 2 * limits.MAX_LINE_BYTES
        return part


@pytest.mark.parametrize(
    ("start", "row"),
    [(b"a,b\n", b"1.5,2.5\n"), (b"a,b\n", b'1.5, "2.5"\n'), (b"", b'{"a": 1.5, "b": 2.5}\n')],
)
def test_reading_stays_a_few_blocks_ahead(start, row):
    file, done = Endless(start, row), 0
    for _, table in zip(range(12), read_batches(file, None, NUMBERS, block_bytes=50_000), strict=False):
        done += len(table) * len(row)
        assert file.given - done < 300_000
    assert done > 200_000


def test_predict_writes_as_it_reads(command, monkeypatch):
    class Closing(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    command("fit", b"a,y\n1.5,u\n2.5,v\n2,u\n3,v\n", "--target", "y")
    file = Endless(b"a,padding\n", b"1.5," + b"x" * 500 + b"\n")
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdin", type("Input", (), {"buffer": file}))
        patch.setattr("sys.stdout", Closing())
        assert command("predict", "model.json", "-").err == ""
    assert 0 < file.given < limits.MAX_LINE_BYTES


def test_a_line_without_end():
    with pytest.raises(sx.InputError, match="line longer than the limit"):
        sx.read_table(Endless(b"a,b\n1,", b"x"))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("x," * limits.MAX_COLUMNS + "y\n", "100,001 columns, above the limit"),
        (f"1 {limits.MAX_LIBSVM_INDEX + 1}:1\n", "line 1.*above the limit"),
        (f"1 {limits.MAX_COLUMNS + 1}:1\n", "for a data frame"),
        ('{"a":' * 33 + "1" + "}" * 33, "nested deeper than the limit"),
    ],
    ids=["columns", "index", "dense cells", "nesting"],
)
def test_limit(saved, message):
    with pytest.raises(sx.InputError, match=message):
        sx.read_table(io.BytesIO(saved.encode()))


def test_workbook_limit(workbook, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(sx.InputError, match="unpacks to"):
        sx.read_table(io.BytesIO(workbook(S=[["a"], [1]])))


def test_class_and_level_limits(command, monkeypatch):
    rows = np.arange(10_001)
    saved = pl.DataFrame({"many": rows, "two": rows % 2}).write_csv().encode()
    assert "more than 10,000 classes" in command("fit", saved, "--target", "many", status=2).err
    monkeypatch.setattr(levels, "MAX_LEVELS", 10_000)
    refusal = command("fit", saved, "--target", "two", "--categorical", "many", status=2).err
    assert "'many' has more than 10,000 levels" in refusal


@pytest.mark.parametrize(("format", "separator"), [("csv", ","), ("tsv", "\t")])
def test_no_written_cell_is_a_formula(format, separator, command):
    saved = b'=id,a,y\n@SUM(A1),1.5,=1+1\n-5,2.5,+yes\n"\t=2",2,=1+1\n-x,3,+yes\n'
    command("fit", saved, "--target", "y", "--features", "a")
    out = command("predict", "model.json", saved, "--keep", "=id", "--output-format", format).out
    header, *rows = csv.reader(io.StringIO(out), delimiter=separator)
    assert header == ["'=id", "prediction", "p_+yes", "p_=1+1"]
    assert [row[0] for row in rows] == ["'@SUM(A1)", "-5", "'\t=2", "'-x"]
    assert {row[1] for row in rows} == {"'=1+1", "'+yes"}
