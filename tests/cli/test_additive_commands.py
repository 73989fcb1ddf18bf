"""Additive models and scorecards from the command line."""

import json

import numpy as np
import polars as pl
import pytest

import separatrix as sx
from separatrix.cli import main


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("loans")
    income, home = rng.uniform(10, 90, 1500).round(), rng.choice(["<b>rent", "own"], 1500)
    risk = 1 - income / 25 + 2 * (income > 80) + 3 * (home == "own") * (income < 30)
    status = np.where(risk + rng.logistic(size=1500) > 0, "bad", "good")
    pl.DataFrame({"net, pay": income, "home": home, "status": status}).write_csv(data := folder / "loans.csv")
    model = folder / "model.json"
    flags = ["--target", "status", "--model", "additive", "--positive", "bad", "--monotone", "net, pay:down"]
    assert main(["fit", str(data), *flags, "-o", str(model)]) == 0
    return str(data), str(model)


def test_monotone_is_for_the_positive_class(loans):
    bad = sx.load(loans[1]).predict_proba({"net, pay": range(100), "home": ["own"] * 100})[:, 0]
    assert (np.diff(bad) <= 0).all()
    assert bad[0] > bad[-1] + 0.3


def test_the_card_scores_a_file(loans, tmp_path, capsys):
    card, scored = str(tmp_path / "card.json"), tmp_path / "scored.csv"
    assert main(["scorecard", loans[1], "-o", card, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["positive"], facts["bins"]) == ("bad", sx.load(loans[1]).scorecard().to_dicts())
    assert main(["predict", card, loans[0], "-o", str(scored)]) == 0
    rows = pl.read_csv(scored)
    np.testing.assert_allclose(rows["p_good"] / rows["p_bad"], 50 * 2 ** ((rows["points"] - 600) / 20))


def test_the_summary_is_the_table_of_effects(loans, capsys):
    effects = sx.load(loans[1]).effects(level=0.9)
    assert main(["summary", loans[1], "--level", "0.9"]) == 0
    assert capsys.readouterr().out == f"{effects}\n"
    assert main(["summary", loans[1], "--level", "0.9", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["summary"] == effects.to_dicts()


def test_the_report_draws_each_effect(loans, tmp_path):
    assert main(["report", loans[1], loans[0], "-o", str(tmp_path / "report.html")]) == 0
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "The effect of net, pay" in html
    assert "<b>rent" not in html


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--model additive --monotone home:up", "'home'"),
        ("--model additive --monotone pay:up", "'pay' is not a column"),
        ("--model additive --monotone home", "COLUMN:up"),
        ("--model additive --basis poly:2", "--basis"),
        ("--monotone home:up", "--model additive"),
    ],
)
def test_bad_flags_are_named(loans, tmp_path, capsys, flags, words):
    assert main(["fit", loans[0], "--target", "status", *flags.split(), "-o", str(tmp_path / "m.json")]) == 2
    assert words in capsys.readouterr().err
