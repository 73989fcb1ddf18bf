import datetime as dt
import pickle
from dataclasses import replace
from decimal import Decimal
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from separatrix.core.errors import DataWarning, InputError
from separatrix.encoding import EncodingOptions, learn_encoding, profile_columns
from separatrix.encoding.series import read_codes

libraries = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, dict])
PEOPLE = {"city": ["Oslo", "Évry", "Oslo", "Oslo"], "age": [30, 40, 50, 60], "pet": ["b", "a", "c", "a"]}
PARIS = dt.timezone(dt.timedelta(hours=1))


def learn(data, weights=None, **options):
    return learn_encoding(data, weights, EncodingOptions(**options))


def names(encoding):
    return [term.name for term in encoding.terms]


@pytest.mark.parametrize("reference", ["none", "all"])
def test_penguins_match_get_dummies(penguins_csv, reference):
    table = pd.read_csv(penguins_csv).dropna()
    dummies = [pd.get_dummies(table[[name]], prefix_sep="=", drop_first=reference == "all") for name in table]
    expected = pd.concat(dummies, axis=1).astype(float)
    for data in (table, table.convert_dtypes(), table.astype(object), pl.from_pandas(table)):
        encoding, block = learn(data, reference=reference)
        assert names(encoding) == list(expected)
        assert_array_equal(block.to_dense(), expected)


@libraries
@pytest.mark.parametrize(
    ("cells", "kind", "value"),
    [
        ([True, None], "boolean", 1),
        ([Decimal("1.25"), None], "number", 1.25),
        ([dt.date(1970, 1, 11), None], "date", 10),
        ([dt.datetime(1969, 12, 31, 6), None], "date", -0.75),
        ([dt.datetime(1970, 1, 2, 13, tzinfo=PARIS), None], "date", 1.5),
        ([dt.timedelta(hours=36), None], "duration", 1.5),
        ([dt.time(6), None], "duration", 0.25),
    ],
)
def test_units(frame, cells, kind, value):
    encoding, block = learn(frame({"a": cells}), missing="indicate")
    assert encoding.describe()[0].kind == kind
    assert_array_equal(block.to_dense(), [[value, 0], [value, 1]])
    with pytest.raises(InputError, match=r"'a'.*row 1.*indicate"):
        learn(frame({"a": cells}))


def test_a_date_reads_the_same_in_any_resolution_or_as_text():
    moment = pd.Series(pd.to_datetime(["2024-05-01 13:14:15"]))
    encoding, block = learn(pd.DataFrame({"t": moment}))
    arrow = moment.astype("timestamp[us][pyarrow]")
    for other in (moment.dt.as_unit("s"), moment.dt.as_unit("ns"), moment.astype(str), arrow):
        assert_array_equal(encoding.encode(pd.DataFrame({"t": other})).to_dense(), block.to_dense())
    with pytest.raises(InputError, match="fitted on dates"):
        encoding.encode({"t": [1714569255]})


def test_level_order_and_reference():
    declared = pd.Categorical(["hi", "lo", "mid"], ["none", "lo", "mid", "hi"])
    enum = pl.Series(["hi", "lo", "mid"], dtype=pl.Enum(list(declared.categories)))
    for data in (pd.DataFrame({"a": declared, "n": [10, 9, 2]}), pl.DataFrame({"a": enum, "n": [10, 9, 2]})):
        encoding, block = learn(data, categorical=["n"], reference="all-but-first")
        assert names(encoding) == ["a=lo", "a=mid", "a=hi", "n=9", "n=10"]
        assert_array_equal(block.to_dense(), [[0, 0, 1, 0, 1], [1, 0, 0, 1, 0], [0, 1, 0, 0, 0]])
    shared = pl.DataFrame({"a": pl.Series(["z", "q", "b"], dtype=pl.Categorical)})
    assert_array_equal(learn(shared[::2])[1].to_dense(), [[0, 1], [1, 0]])


@libraries
def test_an_unseen_level_is_the_weighted_average(frame):
    encoding, _ = learn(frame(PEOPLE), np.array([1.0, 2, 4, 1]), reference="all")
    with pytest.warns(DataWarning, match=r"'pet'.*'z' \(2 rows\)"):
        block = encoding.encode(
            frame({"pet": ["z", "z", "a"], "id": [1, 2, 3], "city": ["Évry"] * 3, "age": [1] * 3})
        )
    assert_allclose(block.to_dense(), [[1, 1, 1 / 8, 4 / 8]] * 2 + [[1, 1, 0, 0]])


@libraries
def test_missing_levels(frame):
    gappy = frame({"a": ["x", None, "y", "y"]})
    with pytest.raises(InputError, match=r"'a'.*row 1"):
        learn(gappy)
    assert names(learn(gappy, missing="indicate")[0]) == ["a=x", "a=y", "a=(missing)"]
    encoding, _ = learn(frame({"a": ["x", "y"]}), missing="indicate")
    with pytest.warns(DataWarning, match="a missing value"):
        assert_array_equal(encoding.encode(frame({"a": [None]})).to_dense(), [[0.5, 0.5]])


def test_spellings_are_matched_with_a_warning():
    encoding, block = learn(PEOPLE)
    with pytest.warns(DataWarning, match="' AGE' as 'age'"):
        encoding.encode({"city": ["Oslo"], " AGE": [1], "pet": ["a"]})
    with pytest.warns(DataWarning, match="'oslo ' as 'Oslo'"):
        again = encoding.encode(PEOPLE | {"city": ["oslo ", "E\u0301vry", "Oslo", "Oslo"]})
    assert_array_equal(again.to_dense(), block.to_dense())
    with pytest.raises(InputError, match=r"lacks.*'age'.*'ages'"):
        encoding.encode({"city": ["Oslo"], "ages": [1], "pet": ["a"]})
    with pytest.raises(InputError, match=r"'age'.*row 3 has 'old'"):
        encoding.encode(PEOPLE | {"age": ["1", "2", "3", "old"]})
    with pytest.warns(DataWarning, match="not seen"):
        learn({"a": ["ab", "AB"]})[0].encode({"a": ["Ab"]})


@libraries
@pytest.mark.parametrize("trained", [[1, 2], [1.0, 2.0], ["1", "2"], ["1.0", "2.0"]])
@pytest.mark.parametrize("cell", [1, 1.0, "1", "1.0"])
def test_a_number_is_one_level_in_any_type(frame, trained, cell):
    encoding, _ = learn(frame({"a": trained}), categorical="a")
    assert_array_equal(encoding.encode(frame({"a": [cell]})).to_dense(), [[1, 0]])


@libraries
def test_codes_keep_every_digit(frame):
    assert learn(frame({"a": [2**60, 2**60 + 1]}), categorical="a")[0].width == 2
    encoding, _ = learn(frame({"a": ["007", "010"]}))
    with pytest.warns(DataWarning, match="7 as '007'"):
        encoding.encode(frame({"a": [7]}))
    with pytest.warns(DataWarning, match="not seen"):
        encoding.encode(frame({"a": ["7"]}))


def test_arrays_and_frames_stand_in_for_each_other():
    array = np.arange(6.0).reshape(3, 2)
    table = pd.DataFrame(array, columns=["a", "b"])
    encoding, block = learn(table)
    assert np.shares_memory(block.values, table["a"].to_numpy())
    with pytest.warns(DataWarning, match="by position"):
        assert_array_equal(encoding.encode(array).to_dense(), array)
    with pytest.warns(DataWarning, match="by position"):
        assert_array_equal(learn(array)[0].encode(table).to_dense(), array)
    numbered = pd.DataFrame(array)
    assert_array_equal(learn(numbered)[0].encode(numbered[[1, 0]]).to_dense(), array)
    assert_array_equal(learn(numbered[[1, 0]])[0].encode(numbered).to_dense(), array[:, ::-1])


def test_repeated_names_are_numbered():
    with pytest.warns(DataWarning, match="share a name"):
        encoding, _ = learn(pd.DataFrame([[1, 2, 3, 4]], columns=["a", "a", "a.1", "a"]))
    assert names(encoding) == ["a", "a.2", "a.1", "a.3"]


def test_suspicious_columns():
    with pytest.warns(DataWarning, match=r"look like numbers.*'n/a'"):
        learn({"a": [f"{i}.5" for i in range(60)] + ["n/a"]})
    with pytest.raises(InputError, match=r"'pett'.*'pet'"):
        learn(PEOPLE, categorical="pett")
    with pytest.raises(InputError, match="column 'a'"):
        learn(pl.DataFrame({"a": [[1], [2]]}))


def test_pickle_and_damage():
    encoding, _ = learn(PEOPLE, missing="indicate", basis="poly:2", text="city")
    assert pickle.loads(pickle.dumps(encoding)) == encoding != learn(PEOPLE)[0]
    with pytest.raises(ValueError, match="inconsistent"):
        replace(encoding, columns=encoding.columns[:1], n_columns=1)


ROWS = st.tuples(
    st.sampled_from([None, -1.0, 2.5]), st.sampled_from([None, "aa", "bb", "aa cc"]), st.integers(0, 3)
)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@given(rows=st.lists(ROWS, max_size=8), cuts=st.lists(st.integers(0, 9), max_size=3))
def test_weights_are_repeats_and_parts_add_up(frame, rows, cuts):
    def table(some):
        return frame(
            {"x": [r[0] for r in some], "level": [r[1] for r in some], "words": [r[1] for r in some]}
        )

    rows = [*rows, (1.0, "bb", 1)]
    weights = np.array([row[2] for row in rows], float)
    options = EncodingOptions("indicate", text=("words",), basis="poly:2", reference="all")
    whole, block = learn_encoding(table(rows), weights, options)
    repeated, _ = learn_encoding(table([row for row in rows for _ in range(row[2])]), None, options)
    edges = [0, *sorted(cuts), None]
    parts = [
        profile_columns(table(rows[part]), weights[part], options) for part in map(slice, edges, edges[1:])
    ]
    for other in (repeated, reduce(add, parts).encoding()):
        assert other.terms == whole.terms
        assert other.columns == whole.columns
        assert_allclose(other.encode(table(rows), training=True).to_dense(), block.to_dense(), atol=1e-14)


def test_parts_that_disagree_are_named():
    first = profile_columns({"a": [1]}, None, EncodingOptions())
    with pytest.raises(InputError, match="'a' is number in one part"):
        first + profile_columns({"a": ["x"]}, None, EncodingOptions())
    with pytest.raises(InputError, match="'b'"):
        first + profile_columns({"b": [1]}, None, EncodingOptions())


def test_rare_levels_of_a_long_column():
    cells = ["a", "b", None] * 30_000
    cells[5], cells[70_001] = "rare", "rarer"
    coded = read_codes(pl.Series(cells), "x")
    assert [[*coded.values, None][code] for code in coded.codes] == cells
