"""Options, refusals and the command."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import pytest

import separatrix as sx
from separatrix.cli import main
from tests.exports.engines import in_sqlite, onnx_session

X = np.random.default_rng(0).standard_normal((90, 2))
Y = np.arange(90) % 3


@pytest.mark.parametrize("export", [sx.to_onnx, sx.to_sql])
def test_only_a_fitted_model_is_exported(export):
    with pytest.raises(sx.InputError, match="fitted Separatrix model"):
        export("model.json")


def test_tokens_are_those_that_the_model_counts():
    model = sx.LogisticRegression(text=["t"], missing="indicate").fit({"t": ["an egg", "a cat"]}, [0, 1])
    texts = {"t": ["Egg egg ＣＡＴ", None, ""]}
    first, missing, empty = sx.to_tokens(model, texts)["t_tokens"]
    assert (sorted(json.loads(first)), missing, empty) == (["cat", "egg", "egg"], None, "[]")
    assert sx.to_tokens(model, texts, format="onnx")["t_tokens"][1:, 0].tolist() == ["(missing)", ""]
    with pytest.raises(sx.InputError, match="no text column"):
        sx.to_tokens(sx.LogisticRegression().fit(X, Y), X)


@pytest.mark.parametrize(
    ("names", "options", "reason"),
    [
        (["a", "A"], {}, "ignores the case"),
        (["a", "b\0"], {}, "NUL"),
        (["a", "b"], {"dialect": "oracle"}, "sqlite"),
        (["a", "b"], {"keep": ["Prediction"]}, "its own column"),
        (["a", "b"], {"reasons": -1}, "whole number"),
    ],
)
def test_sql_refusals(names, options, reason):
    model = sx.LogisticRegression().fit(dict(zip(names, X.T, strict=True)), Y)
    with pytest.raises(sx.InputError, match=reason):
        sx.to_sql(model, **options)


def test_a_model_too_wide_for_the_database_is_refused():
    model = sx.LeastSquaresClassifier(1.0).fit(np.eye(2, 1601), [0, 1])
    with pytest.raises(sx.InputError, match="1,601 columns"):
        sx.to_sql(model, dialect="postgresql")


def test_sqlite_reads_neither_an_absent_column_nor_a_word_as_zero():
    model = sx.LogisticRegression(missing="indicate").fit({"a": X[:, 0]}, Y)
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(model, pl.DataFrame({"b": [1.0]}))
    values = in_sqlite(model, pl.DataFrame({"a": ["1.5", "", "12 kg", "many"]}))[1]
    with pytest.warns(sx.DataWarning):
        np.testing.assert_allclose(values[:2], model.predict_proba({"a": [1.5, None]}))
    assert np.isnan(values[2:]).all()


def test_table_schema_and_kept_columns():
    model = sx.LogisticRegression().fit(X, Y)
    with duckdb.connect() as database:
        database.execute('CREATE SCHEMA "a b"')
        database.execute('CREATE TABLE "a b".sx_cells AS SELECT 7 AS "i""d", 0.25 AS x0, 3 AS x1')
        result = pl.DataFrame(
            database.sql(
                sx.to_sql(model, schema=["memory", "a b"], table="sx_cells", keep=['i"d', "x1"])
            ).to_arrow_table()
        )
    assert result.columns == ['i"d', "x1", "prediction", "p_0", "p_1", "p_2"]
    assert result.row(0)[:2] == (7, 3)
    np.testing.assert_allclose(result.row(0)[3:], model.predict_proba([[0.25, 3]])[0], rtol=1e-12)


@pytest.mark.parametrize("rows", [90, 1, 0])
def test_an_array_model_takes_one_matrix(rows):
    model = sx.LogisticRegression().fit(X, Y)
    session = onnx_session(model)
    labels, probabilities = session.run(["label", "probabilities"], {"X": X[:rows]})
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [0, 1, 2]
    assert labels.tolist() == model.predict(X)[:rows].tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(X)[:rows], rtol=1e-12)


def test_an_input_gives_way_to_an_output():
    model = sx.LogisticRegression().fit({"label": X[:, 0], "label_": X[:, 1]}, Y)
    with pytest.warns(sx.DataWarning, match="label__"):
        session = onnx_session(model)
    probabilities = session.run(None, {"label__": X[:, 0].copy(), "label_": X[:, 1].copy()})[1]
    np.testing.assert_allclose(probabilities, model.predict_proba({"label": X[:, 0], "label_": X[:, 1]}))


def test_without_onnx_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(sx.InputError, match="pip install onnx"):
        sx.to_onnx(sx.LogisticRegression().fit(X, Y))


def test_the_command_agrees_with_predict(tmp_path, monkeypatch, capsys, penguins_csv):
    monkeypatch.chdir(tmp_path)
    assert main(["fit", str(penguins_csv), "--target", "species", "-o", "m.json"]) == 0
    assert main(["predict", "m.json", str(penguins_csv), "--keep", "year", "-o", "p.parquet"]) == 0
    assert main(["export", "m.json", "-o", "m.onnx"]) == 0
    capsys.readouterr()
    assert main(["export", "m.json", "--format", "sql", "--table", "birds", "--keep", "year"]) == 0
    expected, birds = pl.read_parquet("p.parquet"), pl.read_csv(penguins_csv, null_values="NA")
    with closing(duckdb.connect()) as database:
        database.register("birds", birds.to_arrow())
        result = pl.DataFrame(database.sql(capsys.readouterr().out).to_arrow_table())
    assert result.columns == expected.columns
    np.testing.assert_allclose(result[:, 2:], expected[:, 2:], atol=1e-12)
    session = onnxruntime.InferenceSession("m.onnx")
    cells = birds.with_columns(pl.selectors.numeric().cast(float))
    labels, probabilities = session.run(
        None, {i.name: cells[i.name].to_numpy() for i in session.get_inputs()}
    )
    assert labels.tolist() == result["prediction"].to_list() == expected["prediction"].to_list()
    np.testing.assert_allclose(probabilities, expected[:, 2:], atol=1e-12)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ([], "--format onnx"),
        (["--format", "pmml"], "'pmml'"),
        (["-o", "m.onnx", "--table", "t"], "--table is for SQL"),
        (["--format", "sql", "-o", "m.json"], "overwrite"),
    ],
)
def test_the_command_refuses_bad_usage(flags, reason, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sx.LogisticRegression().fit(X, Y).save("m.json")
    assert main(["export", "m.json", *flags]) == 2
    assert reason in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["m.json"]


def test_exporting_loads_neither_sklearn_nor_numba(tmp_path):
    sx.ProbitRegression().fit(X, Y).save(tmp_path / "m.json")
    code = (
        "import sys; from separatrix.cli import main\n"
        "assert [main(['export', 'm.json', '-o', name]) for name in ('m.sql', 'm.onnx')] == [0, 0]\n"
        "print(sorted({'sklearn', 'numba'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
