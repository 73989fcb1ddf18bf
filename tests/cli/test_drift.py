import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import separatrix as sx
from tests.cli.report.pages import Page


@pytest.fixture
def cents(fitted):
    """The loans, with their incomes in cents in cents.csv."""
    fitted.with_columns(pl.col("income") * 100).write_csv("cents.csv")
    return fitted


def test_drift_ranks_the_columns_of_a_file_without_labels(run, cents):
    pl.read_csv("cents.csv").drop("status").write_csv("week.csv")
    columns = run("drift", "model.json", "week.csv", "--json").json["columns"]
    assert [(entry["column"], entry["moved"]) for entry in columns if entry["psi"] > 1e-3] == [
        ("income", True)
    ]
    assert "1 column has moved: 'income'" in run("drift", "model.json", "week.csv", "--fail", status=3).out
    assert "No column has moved" in run("drift", "model.json", "loans.csv", "--fail").out
    run("plot", "model.json", "week.csv", "--kind", "drift", "-o", "drift.svg")
    assert ">income<" in Path("drift.svg").read_text()


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_grossly_moved_column_is_named_unasked(command, run, cents):
    assert "training rows in 'income' (100% from" in run(command, "model.json", "cents.csv").err
    assert "grossly" not in run(command, "model.json", "loans.csv").err
    estimated = run(command, "model.json", "cents.csv", "--prior", "estimate")
    assert "do not explain 'income'" in estimated.err
    assert "Corrected" not in estimated.err


def test_rows_are_weighted_as_in_training(run):
    dose = np.arange(200) / 10
    pl.DataFrame({"dose": dose, "y": np.arange(200) % 2, "n": np.where(dose < 10, 1, 30)}).write_csv(
        "counts.csv"
    )
    run("fit", "counts.csv", "--target", "y", "--weight", "n", "-o", "m.json")
    assert "grossly" not in run("predict", "m.json", "counts.csv").err
    assert run("drift", "m.json", "counts.csv", "--json").json["moved"] == []


def test_a_model_without_a_profile_predicts_and_is_told_to_refit(run, refused, cents):
    document = json.loads(Path("model.json").read_text())
    del document["profile"]
    Path("model.json").write_text(json.dumps(document))
    assert "grossly" not in run("predict", "model.json", "cents.csv").err
    assert "Refit it" in refused("drift", "model.json", "cents.csv")


def test_the_report_leads_with_drift(run, cents, monkeypatch):
    monkeypatch.setattr("separatrix.cli.report.page.gallery", lambda subject: ([], []))
    verdict = run("report", "model.json", "cents.csv", "--no-check", "--json").json["verdict"]
    assert (verdict[0]["tone"], verdict[0]["details"][0][:17]) == ("bad", "income: 100% from")
    assert list(Page().table("drift"))[1] == "income"


def test_reasons_are_the_librarys(run, refused, fitted):
    written = run("predict", "model.json", "loans.csv", "--reasons", 2, "--positive", "late").frame
    expected = sx.load("model.json").reasons(fitted, 2, label="late")
    for row, reasons in zip(written.to_dicts(), expected, strict=True):
        for rank, reason in enumerate([*reasons, None, None][:2], 1):
            assert row[f"reason_{rank}"] == (reason and reason["column"])
            assert row[f"reason_{rank}_contribution"] == (reason and pytest.approx(reason["contribution"]))
            assert str(row[f"reason_{rank}_value"]).lower() == str(reason and reason["value"]).lower()
    assert "--reasons" in refused("predict", "model.json", "loans.csv", "--reasons", 0)
