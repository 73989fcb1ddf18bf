import gzip
import os
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file

import separatrix as sx
from separatrix.cli import batches

PREDICT = ("predict", "model.json")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "read_batches", partial(batches.read_batches, block_bytes=40_000))


def test_output_matches_the_library_in_every_format(run, fitted):
    model = sx.load("model.json")
    expected = pl.DataFrame(model.predict_proba(fitted), ["p_late", "p_paid"])
    expected.insert_column(0, pl.Series("prediction", model.predict(fitted).tolist()))
    assert run(*PREDICT, "loans.csv").frame.equals(expected)
    for name, read in {
        "o.csv.gz": pl.read_csv,
        "o.parquet": pl.read_parquet,
        "o.jsonl": pl.read_ndjson,
    }.items():
        assert run(*PREDICT, "loans.csv", "-o", name).out == ""
        assert read(name).equals(expected)


def write_german(frame, path):
    text = frame.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y", line_terminator="\r\n")
    Path(path).write_bytes(f"Kredite 2024\r\n\r\n{text}".encode("cp1252"))


def write_workbook_with_cover(frame, path):
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Read me").write(0, 0, "Exported on Monday")
        frame.write_excel(book, "Data")


FORMS = {
    "german": write_german,
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
    "workbook": write_workbook_with_cover,
    "utf-16 tsv": lambda f, path: Path(path).write_bytes(f.write_csv(separator="\t").encode("utf-16")),
    "gzip": lambda f, path: Path(path).write_bytes(gzip.compress(f.write_csv().encode())),
    "dashes": lambda f, path: Path(path).write_bytes(f.write_csv().replace("\n", "\n,-,-,,,,\n", 1).encode()),
    "capital names": lambda f, path: f.rename(str.upper).write_csv(path),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_of_the_file_give_the_same_predictions(run, fitted, form):
    clean = run(*PREDICT, "loans.csv").out
    FORMS[form](fitted, "other.data")
    assert run(*PREDICT, "other.data").out == clean
    assert run("evaluate", "model.json", "other.data", "--json").json["training_data"]
    run("fit", "other.data", "--target", "status", "-o", "other.json")
    assert run("predict", "other.json", "loans.csv").out == clean


def test_files_without_a_header(run, fitted):
    clean = run(*PREDICT, "loans.csv").out
    fitted.drop("id").write_csv("bare.csv", include_header=False)
    run("fit", "bare.csv", "--target", "column_6", "-o", "bare.json")
    assert run("predict", "bare.json", "bare.csv").out == clean


def test_one_row_reads_as_the_training_file_did(run):
    Path("a.csv").write_text("zip;x;y\n007;1,5;a\n7;2,25;b\n007;1.000,5;a\nA1;3;b\n")
    Path("one.csv").write_text("zip;x\n7;1.000\n")
    run("fit", "a.csv", "--target", "y")
    expected = sx.load("model.json").predict_proba({"zip": ["7"], "x": [1000]})
    assert run(*PREDICT, "one.csv").frame["p_b"].to_list() == [expected[0, 1]]


def test_many_batches_keep_their_order_and_total_their_notices(run, fitted, small_batches):
    row = pl.int_range(pl.len())
    many = pl.concat([fitted] * 40).with_columns(
        id=row,
        city=pl.when(row % 10 == 0).then(pl.lit("Bern")).when(row == 5999).then(None).otherwise("city"),
        age=pl.when(row % 100 > 0).then("age"),
    )
    many.write_csv("many.csv")
    outcome = run(*PREDICT, "many.csv", "--keep", "id")
    with pytest.warns(sx.DataWarning) as whole:
        expected = sx.load("model.json").predict_proba(many)
    assert outcome.frame["id"].to_list() == list(range(6000))
    np.testing.assert_allclose(outcome.frame["p_paid"], expected[:, 1], rtol=1e-12)
    (drift,) = set(outcome.err.splitlines()) - {f"notice: {warning.message}" for warning in whole}
    assert "differ grossly from the training rows in 'city'" in drift
    assert len(outcome.err.splitlines()) == len(whole) + 1
    assert "'Bern' (600 rows), a missing value (1 row)" in outcome.err


def test_a_late_error_gives_its_line_and_leaves_the_old_output(refused, fitted, small_batches):
    bad = pl.when(pl.int_range(pl.len()) == 5000).then(np.inf).otherwise("income")
    pl.concat([fitted] * 40).with_columns(income=bad).write_csv("many.csv")
    Path("out.csv").write_text("old")
    assert "many.csv, line 5002" in refused(*PREDICT, "many.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["loans.csv", "many.csv", "model.json", "out.csv"]


def test_kept_columns_stay_as_written_and_stay_text(run, fitted):
    fitted[:2].with_columns(id=pl.Series(["007", "=1+1"]), prediction=pl.lit("old")).write_csv("a.csv")
    header, *rows = run(*PREDICT, "a.csv", "--keep", "id,prediction").out.splitlines()
    assert header == "id,input_prediction,prediction,p_late,p_paid"
    assert [row.split(",")[0] for row in rows] == ["007", "'=1+1"]


def test_no_rows_blank_rows_and_absent_columns(run, refused, fitted):
    header, first, second = fitted[:2].write_csv().splitlines()
    Path("a.csv").write_text(header + "\n")
    assert run(*PREDICT, "a.csv").out == "prediction,p_late,p_paid\n"
    Path("a.csv").write_text(f"{header}\n{first}\n,,,,,,\n{second}\n")
    assert "line 3 is blank" in run(*PREDICT, "a.csv").err
    fitted.drop("age").rename({"income": "incme"}).write_csv("a.csv")
    assert "'income', 'age', which the model needs. Is 'incme' meant" in refused(*PREDICT, "a.csv")
    assert "not a Separatrix model file" in refused("predict", "loans.csv", "model.json")


def test_a_model_without_probabilities_gives_scores(run, loans):
    run("fit", "loans.csv", "--target", "status", "--model", "svm")
    scores = run(*PREDICT, "loans.csv").frame["score"]
    np.testing.assert_array_equal(scores, sx.load("model.json").decision_function(loans))
    run("fit", "loans.csv", "--target", "city", "--model", "svm", "-o", "model.json")
    assert run(*PREDICT, "loans.csv").frame.columns[1:] == ["score_Oslo", "score_São Paulo", "score_Zürich"]


def test_a_model_fitted_on_a_frame_in_python(run, refused, loans):
    frame = loans.with_columns(pl.col("city").replace("Oslo", "NA"), paid=pl.col("status") == "paid")
    X = frame.drop("id", "status", "paid")
    model = sx.LogisticRegression().fit(X, frame["paid"])
    model.save("model.json")
    frame.write_csv("a.csv")
    outcome = run(*PREDICT, "a.csv")
    assert (outcome.frame["p_True"].to_list(), outcome.err) == (model.predict_proba(X)[:, 1].tolist(), "")
    assert "--target" in refused("evaluate", "model.json", "a.csv")
    figures = run("evaluate", "model.json", "a.csv", "--target", "paid", "--json").json
    assert (figures["accuracy"], figures["training_data"]) == (model.score(X, frame["paid"]), None)


def test_durations_of_a_python_model(run, loans):
    X = pl.DataFrame({"wait": [timedelta(hours=age) for age in loans["age"]]})
    model = sx.LogisticRegression().fit(X, loans["status"])
    model.save("model.json")
    X.write_parquet("a.parquet")
    np.testing.assert_allclose(run(*PREDICT, "a.parquet").frame["p_paid"], model.predict_proba(X)[:, 1])


def test_a_model_fitted_on_an_array(run, refused, loans):
    X, y = loans["income", "age"].to_numpy(), np.where(loans["status"] == "paid", 1.0, -1.0)
    model = sx.LogisticRegression().fit(X, y)
    model.save("model.json")
    loans.select("id", "income", "age").write_csv("a.csv")
    dump_svmlight_file(X, y, "a.svm", zero_based=False)
    for outcome in (run(*PREDICT, "a.csv", "--keep", "id"), run(*PREDICT, "a.svm")):
        np.testing.assert_allclose(outcome.frame["p_1"], model.predict_proba(X)[:, 1])
        assert outcome.frame["prediction"].dtype == pl.Int64
    assert "2 unnamed columns, but a.csv has 3" in refused(*PREDICT, "a.csv")
    loans.select("income", "age", y=y).write_csv("b.csv")
    for file in (["b.csv", "--target", "y"], ["a.svm"]):
        assert run("evaluate", "model.json", *file, "--json").json["accuracy"] == model.score(X, y)
