"""``--C auto``, the flags for folds, and ``compare``."""

import numpy as np
import polars as pl
import pytest

import separatrix as sx
from separatrix.learners import LEARNERS

FIT = ("fit", "loans.csv", "--target", "status", "--features", "income,city", "-o", "model.json")


@pytest.mark.parametrize(
    ("flags", "options", "column"),
    [
        ("", {}, None),
        ("--folds 3 --one-se --seed 7", {"cv": 3, "one_standard_error": True, "random_state": 7}, None),
        ("--group age", {}, "age"),
        ("--time joined --folds 2", {"cv": "time:2"}, "joined"),
        ("--time-order --folds 2", {"cv": "time:2"}, None),
    ],
)
def test_auto_chooses_as_the_library_does(run, loans, flags, options, column):
    facts = run(*FIT, "--C", "auto", *flags.split(), "--json").json
    X, groups = loans["income", "city"], column and loans[column].to_numpy()
    peer = sx.LogisticRegressionCV(standardize=True, **options).fit(X, loans["status"], groups=groups)
    assert [column["name"] for column in facts["columns"]] == ["income", "city"]
    np.testing.assert_allclose([p["log_loss"] for p in facts["tuning"]["path"]], peer.path_.mean_loss)
    np.testing.assert_allclose(sx.load("model.json").predict_proba(X), peer.predict_proba(X))


def test_every_step_at_once(run, loans):
    steps = (
        "--C auto --balance undersample --calibrate platt --recall 0.8 --positive late --group age --folds 3"
    )
    out = run(*FIT, *steps.split()).out
    assert all(word in out for word in ("choice of C", "undersample", "platt", "held out"))
    predicted = run("predict", "model.json", "loans.csv").frame["prediction"]
    assert sx.load("model.json").predict(loans["income", "city"]).tolist() == predicted.to_list()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--C auto --model svm", "not --model svm"),
        ("--C auto --firth", "not --firth"),
        ("--one-se", "--C auto"),
        ("--folds 3", "--calibrate"),
        ("--C auto --folds 0", "2 or more"),
        ("--C auto --group age --time-order", "Give one"),
        ("--C auto --group status", "is the target"),
        ("--C auto --group agee", "Did you mean 'age'"),
        ("--C auto --group member", "too few"),
    ],
)
def test_refusals(refused, loans, flags, words):
    assert words in refused(*FIT, *flags.split())


def test_compare_lists_every_model_and_saves_the_best(run):
    x = np.random.default_rng(0).normal(size=120)
    pl.DataFrame({"x": x, "w": 2.0, "y": np.where(abs(x) < 0.7, "in", "out")}).write_csv("ring.csv")
    compare = ("compare", "ring.csv", "--target", "y", "--weight", "w", "--folds", 3)
    facts = run(*compare, "-o", "best.json", "--json").json
    rows = {row["model"]: row for row in facts["models"]}
    assert set(rows) == {*LEARNERS, "baseline"}
    assert {row["model"] for row in facts["models"][:2]} == {"additive", "qda"}  # only they can curve
    assert facts["best"] == facts["models"][0]["model"]
    assert "weights" in rows["perceptron"]["failure"]
    assert run("evaluate", "best.json", "ring.csv", "--json").json["accuracy"] > 0.9
    out = run(*compare, "--models", "lda,perceptron", "--by", "log-loss").out
    assert "perceptron was not fitted" in out
    assert "qda" not in out


def test_groups_expose_a_model_that_only_remembers(run):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40), 6)
    columns = {"person": person, "badge": [f"b{p}" for p in person], "y": rng.integers(0, 2, 40)[person]}
    pl.DataFrame(columns).write_csv("visits.csv")
    compare = ("compare", "visits.csv", "--target", "y", "--models", "logistic", "--json")
    shuffled, grouped = (
        next(row["accuracy"] for row in run(*compare, *flags).json["models"] if row["best"])
        for flags in ([], ["--group", "person"])
    )
    assert grouped < 0.7 < 0.95 < shuffled
