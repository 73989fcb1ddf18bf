"""``separatrix glm`` and ``separatrix summary``, and the other commands on a formula's model."""

import warnings
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import separatrix as sx

FORMULA = "sex ~ species * I(body_mass_g / 100) + ns(bill_depth_mm, 2)"


def test_the_table_is_that_of_python_and_is_printed_again(run, penguins_csv):
    printed = run("glm", penguins_csv, FORMULA, "--baseline", "species=Gentoo", "-o", "m.json").out
    expected = sx.glm(FORMULA, pd.read_csv(penguins_csv), baseline={"species": "Gentoo"}).summary()
    assert printed == run("summary", "m.json").out == f"{expected}\n"
    for words in ("odds ratio", "species=Gentoo", "Left out 11 rows", "'male'"):
        assert words in printed
    found = run("summary", "m.json", "--json").json
    assert found["summary"] == [pytest.approx(row) for row in expected.to_dicts()]
    assert found["statistics"] == pytest.approx(expected.statistics)
    assert run("summary", "m.json", "--table", "latex").out == expected.to_latex() + "\n"


def test_nothing_is_saved_unless_asked(run, penguins_csv):
    found = run("glm", penguins_csv, "sex ~ . - island", "--cluster", "year", "--drop1", "--json").json
    assert [row["term"] for row in found["drop1"]][:2] == ["species", "bill_length_mm"]
    assert (found["interval"], found["output"], list(Path().iterdir())) == ("cluster", None, [])


def test_summary_takes_any_linear_model(run, penguins_csv):
    run("fit", penguins_csv, "--target", "species", "--features", "bill_depth_mm", "-o", "m.json")
    assert len(run("summary", "m.json", "--reference", "Gentoo", "--json").json["summary"]) == 2 * 3


@pytest.mark.parametrize(
    ("formula", "flags"),
    [
        (FORMULA, []),
        ("sex ~ 1", []),
        ("I(body_mass_g > 4000) ~ sex + offset(bill_depth_mm / 10)", ["--link", "cloglog"]),
        ("flipper_length_mm ~ 0 + C(year):sex", ["--trials", "body_mass_g"]),
    ],
)
@pytest.mark.parametrize("is_from_python", [False, True])
def test_the_other_commands_take_its_model(run, penguins_csv, formula, flags, is_from_python):
    table = pd.read_csv(penguins_csv)
    if is_from_python:
        options = {flag[2:]: value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
        sx.glm(formula, table, **options).save("m.json")
    else:
        run("glm", penguins_csv, formula, *flags, "-o", "m.json")
    fit = sx.load("m.json")
    found = run("predict", "m.json", penguins_csv, "--keep", "island").frame
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(found[:, -1].to_numpy(), fit.predict_proba(table)[:, 1], atol=1e-6)
    assert found["island"].to_list() == table["island"].to_list()
    statistics, constant = fit.summary().statistics, fit._fitted.sample.constant
    loss = (constant - statistics["log_likelihood"]) / statistics.get("trials", statistics["rows"])
    found = run("evaluate", "m.json", penguins_csv, "--json").json
    assert (found["log_loss"], found["rows"]) == (pytest.approx(loss), statistics["rows"])


def test_the_report_has_its_terms(run, penguins_csv, monkeypatch):
    monkeypatch.setattr("separatrix.cli.report.page.gallery", lambda subject: ([], []))  # pictures are slow
    run("glm", penguins_csv, FORMULA, "-o", "m.json")
    assert run("report", "m.json", penguins_csv, "--json").json["training_data"] is True
    assert "species=Gentoo:I(body_mass_g / 100)" in Path("report.html").read_text()


def test_faults_name_the_line_and_the_flag(refused, penguins_csv):
    assert "line 6" in refused("glm", penguins_csv, "sex ~ log(bill_length_mm - 37)")
    assert "'body_mass_g'" in refused("glm", penguins_csv, "sex ~ body_mas_g")
    assert "--order misses" in refused("glm", penguins_csv, "species ~ sex", "--order", "Adelie,Gentoo")
    assert "COLUMN=LEVEL" in refused("glm", penguins_csv, "sex ~ species", "--baseline", "Gentoo")


def test_the_checks_are_those_of_python(run, penguins_csv):
    formula, flags = "sex ~ species + body_mass_g", ["--checks", "--resamples", "2", "--residuals", "r.csv"]
    found, fit = run("glm", penguins_csv, formula, *flags, "--json").json, sx.glm(formula, penguins_csv)
    assert found["vif"][0]["vif"] == pytest.approx(fit.vif(penguins_csv)["species"]["vif"])
    assert found["calibration"][0]["lower"] == pytest.approx(fit.calibration(penguins_csv)["auc"]["lower"])
    assert found["optimism"][0]["resamples"] == 2
    written = pd.read_csv("r.csv", index_col="line")
    assert_allclose(written["deviance"], fit.residuals(penguins_csv))
    assert found["influence"][0]["line"] == written["cooks_distance"].idxmax()
    order = "--order", "Adelie,Chinstrap,Gentoo"
    assert "Score tests" in run("glm", penguins_csv, "species ~ body_mass_g", *order, "--checks").out


def test_matched_sets_are_scored_and_reported(run, penguins_csv, monkeypatch):
    monkeypatch.setattr("separatrix.cli.report.page.gallery", lambda subject: ([], []))
    run("glm", penguins_csv, "sex ~ body_mass_g", "--matched", "species", "-o", "m.json")
    table, slope = pd.read_csv(penguins_csv), sx.load("m.json").coef_[0, 0]
    assert_allclose(run("predict", "m.json", penguins_csv).frame["score"], slope * table["body_mass_g"], 1e-5)
    pairs = table.query("sex == 'male'").merge(table.query("sex == 'female'"), on="species")
    share = ((pairs["body_mass_g_x"] - pairs["body_mass_g_y"]).clip(-1, 1).mean() + 1) / 2
    assert f"own set {share:.1%} of the time" in run("report", "m.json", penguins_csv).out
