import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import separatrix as sx
from separatrix.learners import LEARNERS

FIT = ("fit", "loans.csv", "--target", "status")


def used(facts):
    return [column["name"] for column in facts["columns"]]


def test_the_report_says_what_was_done(run, loans):
    gap = pl.int_range(pl.len())
    loans.with_columns(pl.when(gap > 2).then("status"), pl.when(gap != 9).then("age")).write_csv("loans.csv")
    outcome = run(*FIT)
    for phrase in [
        "147 used; 3 without a label left out",
        "positive class  paid",
        "standardised",
        "converged in",
        "mean and an indicator where missing (1 missing)",
        "date, as days since 1970",
        "left out: an identifier",
        "Training scores",
        "Saved the model to model.json.",
    ]:
        assert phrase in outcome.out
    assert "Left out 3 rows with no label" in outcome.err


def test_defaults_equal_scikit_learn_on_standardised_columns(run, loans):
    facts = run(*FIT, "--features", "income,age,city", "--json").json
    numbers = loans["income", "age"].to_numpy()
    X = np.hstack([(numbers - numbers.mean(0)) / numbers.std(0), loans["city"].to_dummies().to_numpy()])
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, loans["status"])
    ours = run("predict", "model.json", "loans.csv").frame
    np.testing.assert_allclose(ours["p_paid"], peer.predict_proba(X)[:, 1], atol=1e-5)
    assert facts["training"]["accuracy"] == pytest.approx(peer.score(X, loans["status"]))
    assert facts["coefficients"][0]["term"] == "income"  # although its coefficient is the smallest
    assert facts["coefficients"][0]["per_sd"] == pytest.approx(peer.coef_[0, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        (["--C", "0.05", "--no-standardize"], {"C": 0.05, "standardize": False}),
        (["--C", "inf"], {"C": np.inf}),
        (["--no-intercept"], {"fit_intercept": False}),
        (["--class-weight", "balanced"], {"class_weight": "balanced"}),
        (["--class-weight", "paid=3,late=0.5"], {"class_weight": {"paid": 3, "late": 0.5}}),
        (["--basis", "poly:2"], {"basis": "poly:2"}),
        (["--categorical", "age"], {"categorical": ["age"]}),
        (["--l1-ratio", "1", "--C", "0.1"], {"l1_ratio": 1, "C": 0.1}),
        (["--firth"], {"firth": True}),
    ],
)
def test_flags_mean_what_the_arguments_mean(run, loans, flags, arguments):
    run(*FIT, "--features", "income,age,city", *flags)
    X = loans["income", "age", "city"]
    expected = sx.LogisticRegression(**{"standardize": True} | arguments).fit(X, loans["status"])
    assert sx.load("model.json").terms_ == expected.terms_
    np.testing.assert_allclose(sx.load("model.json").predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("model", LEARNERS)
def test_every_model_fits_predicts_and_evaluates(run, loans, model):
    facts = run(*FIT, "--model", model, "--features", "income,age", "--json").json
    predicted = run("predict", "model.json", "loans.csv").frame["prediction"]
    measured = run("evaluate", "model.json", "loans.csv", "--json").json
    assert facts["training"]["accuracy"] == measured["accuracy"] == (predicted == loans["status"]).mean()
    assert "Training scores" in run(*FIT, "--model", model, "--features", "income,age").out


def test_a_weight_counts_as_repeated_rows(run, loans):
    weighted = loans.drop("id").with_columns(n=pl.int_range(pl.len()) % 3)
    weighted.write_csv("weighted.csv")
    weighted[np.repeat(np.arange(len(loans)), weighted["n"])].drop("n").write_csv("repeated.csv")
    a = run("fit", "weighted.csv", "--target", "status", "--weight", "n", "--ignore", "n", "--json").json
    b = run("fit", "repeated.csv", "--target", "status", "--json").json
    assert (a["rows"], a["rows_without_weight"], used(a)) == (100, 50, used(b))
    assert a["training"] == pytest.approx(b["training"], rel=1e-6)


@pytest.mark.parametrize("spelling", [pl.Int64, pl.Float64])
def test_identifiers_are_left_out_unless_asked_for(run, loans, spelling):
    loans.with_columns(pl.col("id").cast(spelling), name=pl.format("person {}", "id")).write_csv("loans.csv")
    outcome = run(*FIT, "--json")
    assert set(outcome.json["left_out"]) == {"id", "name"}
    assert "--features" in outcome.err
    assert used(run(*FIT, "--features", "id,age", "--json").json) == ["id", "age"]
    assert "name" in used(run(*FIT, "--text", "name", "--json").json)


def test_names_with_commas_are_reachable(run, loans):
    loans.rename({"income": "income, net", "age": "net"}).write_csv("loans.csv")
    assert used(run(*FIT, "--features", "income, net,city", "--json").json) == ["income, net", "city"]
    assert used(run(*FIT, "--features", "net", "--features", "CITY", "--json").json) == ["net", "city"]
    assert "income, net" not in used(run(*FIT, "--ignore", "income, net", "--json").json)
    assert run("predict", "model.json", "loans.csv", "--keep", "id,income, net").frame.width == 5


def test_labels_that_look_alike_are_mentioned(run):
    Path("a.csv").write_text("x,y\n1,no\n2,no.\n3,yes\n4,no\n")
    assert "'no', 'no.' look alike" in run("fit", "a.csv", "--target", "y").err


def test_falling_short_is_said_in_flags(run, loans):
    outcome = run(*FIT, "--max-iter", "1")
    assert "DID NOT CONVERGE" in outcome.out
    assert "--max-iter" in outcome.err
    assert "max_iter" not in outcome.err


def test_an_unpenalised_fit_shows_its_summary(run, public_data):
    fit = ("fit", public_data / "saheart.csv", "--target", "chd", "--ignore", "adiposity,typea", "--C", "inf")
    assert "std error" in run(*fit).out
    row = next(row for row in run(*fit, "--json").json["summary"] if row["term"] == "famhist=Present")
    assert (row["estimate"], row["std_error"]) == pytest.approx((0.939185, 0.224874), abs=2e-6)


def test_a_term_that_looks_like_an_argument_keeps_its_name(run, loans):
    loans.select("status", C=pl.col("age") % 2).write_csv("loans.csv")
    assert "\nC=1 " in run(*FIT, "--categorical", "C", "--C", "inf").out


def test_separation_gives_a_notice_and_valid_json(run):
    Path("a.csv").write_text("x,y\n1,0\n2,0\n3,1\n4,1\n")
    facts = run("fit", "a.csv", "--target", "y", "--C", "inf", "--json").json
    assert (facts["status"], facts["converged"], facts["settings"]["C"]) == ("separated", False, "inf")
    assert any("separat" in notice for notice in facts["notices"])


def test_nothing_is_overwritten_unasked(run, refused, fitted):
    before = Path("model.json").read_bytes(), Path("loans.csv").read_bytes()
    assert "model-2.json" in run(*FIT, "--C", "3").out
    os.link("loans.csv", "alias.csv")
    assert "overwrite an input" in refused(*FIT, "-o", "alias.csv")
    assert "overwrite an input" in refused("predict", "model.json", "loans.csv", "-o", "./model.json")
    refused(*FIT, "--features", "nothing", "-o", "model.json")
    assert (Path("model.json").read_bytes(), Path("loans.csv").read_bytes()) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--target: 'id', 'income'"),
        (["--target", "staus"], "Did you mean 'status'?"),
        (["--target", "income"], "loans.csv, line 2"),
        (["--target", "status", "--model", "logit"], "Did you mean logistic?"),
        (["--target", "status", "--model", "lda", "--C", "2"], "--C does not apply to --model lda"),
        (["--target", "status", "--loss", "hinge"], "use --model svm"),
        (["--target", "status", "--C", "-1"], "--C must be a positive number"),
        (["--target", "status", "--C", "much"], "--C must be a positive number"),
        (["--target", "status", "--C", "2", "--firth"], "Leave out --C"),
        (["--target", "status", "--l1-ratio", "2"], "--l1-ratio must be"),
        (["--target", "status", "--max-iter", "x"], "--max-iter"),
        (["--target", "status", "--basis", "cubic"], "--basis cubic is not known"),
        (["--target", "status", "--missing", "skip"], "--missing must be"),
        (["--target", "status", "--class-weight", "paid"], "--class-weight takes"),
        (["--target", "status", "--class-weight", "good=2"], "--class-weight names 'good'"),
        (["--target", "status", "--features", "age,status"], "is the target"),
        (
            ["--target", "status", "--weight", "city"],
            "The weight 'city' must be numbers, but loans.csv, line 2",
        ),
        (["--target", "status", "--weight", "wieght"], "no column 'wieght'"),
        (["--target", "status", "--date-order", "dym"], "--date-order must be one of"),
        (["--target", "status", "-o", "nowhere/m.json"], "there is no folder nowhere"),
        (["--target", "status", "--traget", "x"], "--target"),
    ],
)
def test_bad_flags(refused, loans, flags, message):
    assert message in refused("fit", "loans.csv", *flags)
    assert os.listdir() == ["loans.csv"]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("x,y\n", [], "a header but no rows"),
        ("x,y\n1,\n2,\n", [], "No row of a.csv has a label"),
        ("y\na\nb\n", [], "No column is left"),
        ("x,y\n1,a\n2,a\n", [], "The target 'y' has only one class"),
        ("x,y\n1,a\n7,\n\ninf,b\n", [], "infinite value (inf) in a.csv, line 5"),
        (
            "x,y\n1,a\n,b\n",
            ["--missing", "error"],
            "line 3. Fill or drop those rows, or fit with --missing indicate",
        ),
        ("x,w,y\n1,1,a\n2,-1,b\n", ["--weight", "w"], "The weight 'w' is negative (-1) in a.csv, line 3"),
    ],
)
def test_bad_data(refused, text, flags, message):
    Path("a.csv").write_text(text)
    assert message in refused("fit", "a.csv", "--target", "y", *flags)


def test_adult(run, refused, public_data):
    run("fit", public_data / "adult_train.csv", "--target", "income")
    evaluate = ("evaluate", "model.json", public_data / "adult_test.csv", "--json")
    assert "--map-label '<=50K.=<=50K' --map-label '>50K.=>50K'" in refused(*evaluate)
    figures = run(*evaluate, "--map-label", "<=50K.=<=50K", "--map-label", ">50K.=>50K").json
    assert (figures["rows"], figures["accuracy"]) == (16_281, pytest.approx(0.853, abs=0.002))


def test_a_spam_filter_is_one_command(run, public_data):
    messages = pl.read_csv(public_data / "sms_spam.csv")
    messages[:1674].write_csv("train.csv")
    messages[1674:].write_csv("test.csv")
    run("fit", "train.csv", "--target", "label", "--text", "text", "--model", "svm")
    assert run("evaluate", "model.json", "test.csv", "--json").json["accuracy"] >= 0.975


def test_heart_scale(run, public_data):
    run("fit", public_data / "heart_scale", "--no-intercept", "--no-standardize")
    figures = run("evaluate", "model.json", public_data / "heart_scale", "--json").json
    assert (np.trace(figures["confusion"]), figures["rows"], figures["training_data"]) == (226, 270, True)
