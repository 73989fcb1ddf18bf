"""``check``, the summary that ``fit`` shows, and ``sample``."""

import numpy as np
import polars as pl
import pytest


def test_check_names_what_was_planted(run, loans):
    age = loans["age"].clone().scatter(9, 999_999_999)
    city = pl.when(pl.col("status") == "late", pl.col("id") % 7 == 0).then(pl.lit("Bern")).otherwise("city")
    loans.with_columns(age, city=city, cents=pl.col("income") * 100, branch=3).write_csv("odd.csv")
    facts = run("check", "odd.csv", "--target", "status", "--json").json
    assert (facts["separation"], facts["collinear"]) == ("quasi", [["income", "cents"]])
    assert facts["columns"] == ["city=Bern"]
    found = {finding["kind"]: finding for finding in facts["findings"]}
    assert (found["constant"]["columns"], found["extreme"]["line"]) == (["branch"], 11)
    out = run("check", "odd.csv", "--target", "status").out
    assert "odd.csv, line 11" in out
    assert "--firth" in out


def test_check_says_when_all_is_well(run, loans):
    assert run("check", "loans.csv", "--target", "status", "--json").json["findings"] == []
    assert "Separation: none" in run("check", "loans.csv", "--target", "status").out


def test_adult(run, public_data):
    adult = (public_data / "adult_train.csv", "--target", "income", "--json")
    facts = run("check", *adult).json
    assert sorted(map(sorted, facts["collinear"])) == [
        ["education", "education_num"],
        ["occupation", "workclass"],
    ]
    levels = ["Never-worked", "Without-pay", "Preschool", "Holand-Netherlands", "Outlying-US(Guam-USVI-etc)"]
    assert sorted(name.partition("=")[2] for name in facts["columns"]) == sorted(levels)
    table = run("fit", *adult, "--C", "inf").json["summary"]
    assert {row["term"] for row in table if row["note"] == "infinite"} == set(facts["columns"])
    assert all(row["std_error"] > 0 for row in table if not row["note"])


def test_a_summary_is_shown_when_it_is_short_and_has_intervals(run, loans):
    fit = ("fit", "loans.csv", "--target", "status")
    assert "lower 95%" in run(*fit).out
    for flags in (["--no-summary"], ["--model", "svm"], ["--categorical", "age"]):
        assert run(*fit, *flags, "--json").json["summary"] is None


def test_the_reference_class(run, refused, loans):
    fit = ("fit", "loans.csv", "--target", "city", "--features", "age", "--C", "inf")
    first, last = (
        {(row["class"], row["term"]): row["estimate"] for row in run(*fit, *flags, "--json").json["summary"]}
        for flags in ([], ["--reference", "Zürich"])
    )
    assert last["Oslo", "age"] == pytest.approx(-first["Zürich", "age"])
    assert "--reference names 'Bern'" in refused(*fit, "--reference", "Bern")


def test_samples_follow_their_class(run, loans):
    run("fit", "loans.csv", "--target", "status", "--features", "income,age", "--model", "qda")
    drawn = run("sample", "model.json", "-n", 20_000).frame
    assert drawn.columns == ["income", "age", "status"]
    assert (drawn["status"] == "late").mean() == pytest.approx((loans["status"] == "late").mean(), abs=0.02)
    run("sample", "model.json", "-n", 5000, "--class", "late", "-o", "late.parquet")
    for rows in (drawn.filter(status="late"), pl.read_parquet("late.parquet")):
        assert set(rows["status"]) == {"late"}
        np.testing.assert_allclose(rows["income"].mean(), loans.filter(status="late")["income"].mean(), 0.01)
    same, again, other = (run("sample", "model.json", "--seed", seed).out for seed in (1, 1, 2))
    assert same == again != other
    assert run("sample", "model.json", "-n", 0).out == "income,age,status\n"


def test_sample_says_what_it_needs(run, refused, fitted):
    assert "--model lda or qda" in refused("sample", "model.json")
    run("fit", "loans.csv", "--target", "status", "--model", "lda", "-o", "model.json")
    assert "numeric columns" in refused("sample", "model.json")
    assert "--class names 'lost'" in refused("sample", "model.json", "--class", "lost")
