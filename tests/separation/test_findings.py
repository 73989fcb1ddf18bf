"""Each kind of finding fires on its fault, and none on sound data."""

import json

import numpy as np
import polars as pl
import pytest

import separatrix as sx
from separatrix.encoding import EncodingOptions
from separatrix.separation.findings import examine

ROWS = 600


def sound(seed=0):
    rng = np.random.default_rng(seed)
    X = {
        "age": rng.integers(18, 100, ROWS),
        "income": rng.lognormal(10, 1.5, ROWS),
        "claims": rng.poisson(0.3, ROWS),
        "gain": rng.exponential(5000, ROWS).round() * (rng.random(ROWS) < 0.1),
        "city": rng.choice(["Oslo", "Rome", "Lima"], ROWS),
    }
    return X, (X["age"] / 15 + rng.logistic(size=ROWS) > 4).astype(int)


def found(X, y):
    return [(finding.kind, *finding.columns) for finding in examine(pl.DataFrame(X), y).findings]


@pytest.mark.parametrize("seed", range(10))
def test_sound_data_raises_no_alarm(seed):
    assert found(*sound(seed)) == []


@pytest.mark.parametrize("cell", [999_999_999, -999, 999, 1e18, 47_000])
def test_an_extreme_cell_is_located_even_among_gaps(cell):
    X, y = sound()
    X["age"] = X["age"].astype(float)
    X["age"][::7], X["age"][123] = np.nan, cell
    (finding,) = examine(pl.DataFrame(X), y).findings
    assert (finding.kind, finding.columns, finding.row) == ("extreme", ("age",), 123)


def test_leaks_need_not_be_perfect():
    X, y = sound()
    nearly = np.where(np.arange(ROWS) % 300 == 0, 1 - y, y)
    assert ("leak", "refund") in found(X | {"refund": nearly * 40.0}, y)
    assert ("leak", "status") in found(X | {"status": np.array(["kept", "left"])[nearly]}, y)
    assert ("leak", "ended=(missing)") in found(X | {"ended": np.where(y, X["income"] % 7, np.nan)}, y)


def test_constant_collinear_and_rare():
    X, y = sound()
    X["city"][:2], y[:2] = "Bern", (0, 1)
    X |= {"months": 12 * X["age"], "year": np.full(ROWS, 2024), "land": ["x"] * ROWS}
    expected = {
        ("collinear", "age", "months"),
        ("constant", "year"),
        ("constant", "land"),
        ("rare", "city=Bern"),
    }
    assert set(found(X, y)) == expected
    assert json.loads(json.dumps(examine(X, y).to_dict()))["collinear"] == [["age", "months"]]


def test_an_identifier_is_not_called_a_leak():
    X, y = sound()
    table = {"age": X["age"][:60], "key": [f"k{row}" for row in range(60)]}
    with pytest.warns(sx.DataWarning, match="left out"):
        assert found(table, y[:60]) == [("identifier", "key")]
    listed = examine(table, y[:60], None, EncodingOptions(categorical=("key",)))
    assert [finding.kind for finding in listed.findings] == ["separation", "identifier"]


def test_a_rare_class():
    X, _ = sound()
    assert ("balance",) in found(X, np.arange(ROWS) % 40 == 0)


def test_raw_adult(public_data):
    table = sx.read_table(public_data / "adult_train.csv")
    result = examine(table.drop("income"), table["income"])
    assert result.separation == "quasi"
    assert result.collinear == [["education", "education_num"], ["workclass", "occupation"]]
    levels = {name.partition("=")[2].partition("(")[0] for name in result.columns}
    assert levels == {"Never-worked", "Without-pay", "Preschool", "Holand-Netherlands", "Outlying-US"}
    assert len(result.columns) == 5


def test_a_wide_table_is_checked_without_searching_for_dependencies(monkeypatch):
    monkeypatch.delattr("separatrix.separation.separability.find_aliasing")
    texts = [" ".join(f"w{word}" for word in range(10 * at, 10 * at + 12)) for at in range(30)]
    X, y = {"text": [*texts, texts[0]], "site": [7] * 31}, [0, 1] * 15 + [1]
    found = examine(X, y, options=EncodingOptions(text=("text",)))
    assert [finding.kind for finding in found.findings] == ["separation", "constant", "collinear"]
    assert "in 29 rows" in found.findings[0].message
