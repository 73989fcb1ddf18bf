"""A quick use of every run-time dependency, which ``make floors`` repeats with the oldest versions allowed.

It needs nothing but those and pytest, and no ``conftest.py``.
"""

import json
import sqlite3
import tomllib
import zipfile
from contextlib import closing
from pathlib import Path

import narwhals
import numpy as np
import polars as pl
import pytest
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV

import separatrix as sx
from separatrix.cli import main
from separatrix.core.memory import available_bytes
from separatrix.core.threads import thread_count

ROOT = Path(__file__).parent.parent
PENGUINS = ROOT / "examples" / "penguins.csv"
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 2))
Y = (X[:, 0] + RANDOM.logistic(size=200) > 0).astype(int)


def test_the_pinned_floors_are_those_of_the_package():
    allowed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pinned = (ROOT / "constraints-floors.txt").read_text().splitlines()[1:]
    assert pinned == [requirement.replace(">=", "==") for requirement in allowed]


def test_commands_from_a_file_to_a_report(tmp_path, monkeypatch, capsys):
    def run(*arguments, status=0):
        assert main([*map(str, arguments)]) == status, capsys.readouterr().err
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    assert "--target" in run("fit", "--help")
    run("fit", "--no-such-flag", status=2)
    run("fit", PENGUINS, "--target", "species")
    run("predict", "model.json", PENGUINS, "--explain", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").height == 344
    assert json.loads(run("evaluate", "model.json", PENGUINS, "--json"))["accuracy"] > 0.95
    run("report", "model.json", PENGUINS)
    assert Path("report.html").read_text(encoding="utf-8").count("<svg") >= 5


def test_a_legacy_encoding_and_a_workbook(tmp_path):
    remarks = ["Zürich ist schön und grün", "Straße für Fußgänger"] * 10
    (tmp_path / "a.csv").write_bytes("\n".join(["remark,y", *(f"{r},1" for r in remarks)]).encode("cp1252"))
    with pytest.warns(sx.DataWarning, match="not UTF-8"):
        assert sx.read_table(tmp_path / "a.csv")["remark"].to_list() == remarks
    cells = ['t="inlineStr"><is><t>dose</t></is>', "><v>1.5</v>", "><v>2.5</v>"]
    rows = "".join(f'<row r="{n}"><c r="A{n}" {cell}</c></row>' for n, cell in enumerate(cells, 1))
    types = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="a" Type="{}/{}" Target="{}"/></Relationships>'
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        book.writestr("[Content_Types].xml", "<Types/>")
        book.writestr("_rels/.rels", link.format(types, "officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link.format(types, "worksheet", "worksheets/sheet1.xml"))
        sheets = '<sheets><sheet name="s" sheetId="1" r:id="a"/></sheets>'
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{types}">{sheets}</workbook>')
        book.writestr("xl/worksheets/sheet1.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
    assert sx.read_table(tmp_path / "a.xlsx")["dose"].to_list() == [1.5, 2.5]


def test_kernels_and_a_search_agree_with_scikit_learn(monkeypatch):
    theirs = linear_model.LogisticRegression(tol=1e-10).fit(X, Y)
    search = GridSearchCV(sx.LogisticRegression(), {"C": [1.0]}, cv=2).fit(X, Y)
    monkeypatch.setattr("separatrix.training.problem.COMPILE_ABOVE", 0)
    for model in (search.best_estimator_, sx.LogisticRegression().fit(X, Y), sx.from_sklearn(theirs)):
        np.testing.assert_allclose(sx.to_sklearn(model).coef_, theirs.coef_, atol=1e-5)
    assert min(thread_count(), available_bytes()) >= 1


def test_a_formula_and_a_foreign_frame_fit_alike():
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    plain = sx.LogisticRegression(C=np.inf).fit(narwhals.from_native(frame), Y)
    formula = sx.glm("y ~ a + b", frame.with_columns(y=Y))
    np.testing.assert_allclose(formula.predict_proba(frame), plain.predict_proba(frame), atol=1e-6)


def test_separation_is_proved():
    with pytest.warns(sx.SeparationWarning):
        sx.LogisticRegression(C=np.inf).fit(np.c_[X, Y * (X[:, 1] > 1)], Y)


def test_a_query_predicts_as_the_model_does():
    model = sx.LogisticRegression().fit({"a": X[:, 0]}, Y)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data AS SELECT 0.5 AS a")
        found = database.execute(sx.to_sql(model, dialect="sqlite")).fetchone()[-1]
    assert found == pytest.approx(model.predict_proba({"a": [0.5]})[0, 1])
