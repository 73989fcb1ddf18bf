"""The files of Stata, SPSS, SAS and Weka."""

import datetime as dt
import gzip
import io
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pyreadstat
import pytest

import separatrix as sx
from separatrix.tables import packages

DAYS = [dt.date(1959, 12, 31), dt.date(2024, 2, 29)]
TIMES = [dt.datetime(1959, 12, 31, 23, 59, 59), dt.datetime(2024, 2, 29, 10, 30)]
TRIAL = pd.DataFrame({"arm": [2, 1, 1, 2] * 6, "age": range(30, 54), "ill": [0, 1, 1] * 8})
LABELS = {"arm": {1: "placebo", 2: "drug", 3: "unused"}, "ill": {0: "no", 1: "yes"}}
WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_types(suffix, tmp_path):
    frame = pd.DataFrame({"N": [1.0, 2.0], "X": [0.5, None], "CODE": ["12", ""], "DAY": DAYS, "AT": TIMES})
    frame = frame.rename(columns={"AT": "MOMENT"})
    WRITERS[suffix](frame, path := tmp_path / "table")
    rows = [(1, 0.5, "12", DAYS[0], TIMES[0]), (2, None, None, DAYS[1], TIMES[1])]
    assert sx.read_table(path).rows() == rows
    assert sx.read_table(io.BytesIO(gzip.compress(path.read_bytes()))).rows() == rows


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_as_pandas_writes_it(version, tmp_path):
    starts = pd.to_datetime(["1959-01-01", "2024-07-01"])
    frame = pd.DataFrame(dict.fromkeys(("td", "tw", "tm", "tq", "th"), starts))
    frame["arm"] = pd.Categorical(["drug", "placebo"], ["placebo", "drug"])
    periods = {name: name for name in frame.columns[:-1]}
    frame.to_stata(path := tmp_path / "a.dta", write_index=False, version=version, convert_dates=periods)
    table = sx.read_table(path)
    assert table["arm"].dtype == pl.Enum(["placebo", "drug"])
    for name in periods:
        assert table[name].to_list() == [day.date() for day in starts]


def test_user_missing_values_and_durations(tmp_path):
    frame = pd.DataFrame({"age": [31.0, -9, 98], "wait": [60.0, 100_000, 0]})
    ranges = {"age": [-9, {"lo": 97, "hi": 99}]}
    pyreadstat.write_sav(frame, tmp_path / "a", missing_ranges=ranges, variable_format={"wait": "TIME8"})
    table = sx.read_table(tmp_path / "a")
    assert table["age"].to_list() == [31, None, None]
    assert table["wait"][1] == dt.timedelta(seconds=100_000)
    frame = pd.DataFrame({"age": [31.0, "a"]})
    labels = {"age": {"a": "refused"}}
    pyreadstat.write_dta(
        frame, tmp_path / "b", missing_user_values={"age": ["a"]}, variable_value_labels=labels
    )
    assert sx.read_table(tmp_path / "b")["age"].to_list() == [31, None]


def test_labels_for_only_some_values(tmp_path):
    frame = pd.DataFrame({"age": [31, 99, 45], "zone": [1, 2, 3]})
    labels = {"age": {99: "refused"}, "zone": {1: "other", 2: "Other", 3: "north"}}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_value_labels=labels)
    with pytest.warns(sx.DataWarning, match="'refused' for 99"):
        assert sx.read_table(path).rows() == [(31, "other (1)"), (99, "Other (2)"), (45, "north")]
    assert sx.read_table(path, missing_values=[99])["age"].to_list() == [31, None, 45]
    assert sx.read_table(path, categorical=["age"])["age"].to_list() == ["31", "refused", "45"]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
@pytest.mark.parametrize("how", ["--no-stream", "--stream"])
def test_commands(suffix, how, command, tmp_path):
    WRITERS[suffix](TRIAL, tmp_path / "trial", variable_value_labels=LABELS)
    (tmp_path / "trial.csv").write_text(TRIAL.replace(LABELS).to_csv(index=False))
    command("fit", "trial", "--target", "ill", "--C", "inf", how)
    model = sx.load("model.json")
    assert (list(model.terms_), model.classes_.tolist()) == (["arm=drug", "age"], ["no", "yes"])
    assert command("predict", "model.json", "trial") == command("predict", "model.json", "trial.csv")
    assert json.loads(command("evaluate", "model.json", "trial", "--json").out)["training_data"]
    command("check", "trial", "--target", "ill")


def test_refusals(tmp_path, monkeypatch):
    pyreadstat.write_dta(TRIAL, path := tmp_path / "a.dta")
    with pytest.raises(sx.InputError, match="cannot be read as a file of Stata"):
        sx.read_table(io.BytesIO(path.read_bytes()[:300]))
    monkeypatch.setattr(packages, "find_spec", lambda name: None)
    with pytest.raises(sx.InputError, match=r'Stata.*pip install "\.\[readstat\]"'):
        sx.read_table(path)


def test_arff():
    header = "% A trial\n@RELATION trial\n@attribute age numeric\n@attribute arm {2,1}\n"
    table = sx.read_table(io.BytesIO(f"{header}@data\n30,1\n% remark\n?,2\n31,?\n".encode()))
    assert table.rows() == [(30, "1"), (None, "2"), (31, None)]
    with pytest.raises(sx.InputError, match="Weka's ARFF"):
        sx.read_table(io.BytesIO(f"{header}@attribute note string\n@data\n30,1,x\n".encode()))


def test_a_data_set_that_sas_wrote():
    """Fisher's irises, from the examples of R's package haven (MIT licence)."""
    table = sx.read_table(Path(__file__).parent / "files" / "iris.sas7bdat.gz")
    assert table.row(0) == (5.1, 3.5, 1.4, 0.2, "setosa")
    assert table[:, :4].mean().row(0) == pytest.approx((5.843, 3.057, 3.758, 1.199), abs=1e-3)
