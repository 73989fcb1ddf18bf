"""Balancing, calibration, priors, rules and explanations."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import precision_score, recall_score

from separatrix.model.file import load_model

FIT = ("fit", "train.csv", "--target", "kind", "-o", "model.json")
PREDICT = ("predict", "model.json", "new.csv")
EVALUATE = ("evaluate", "model.json", "new.csv", "--json")


def payments(name, rows, rate, *, seed=0, noise=0, labels=("fraud", "ok")):
    rng = np.random.default_rng(seed)
    fraud = rng.random(rows) < rate
    columns = {"amount": rng.normal(50 + 30 * fraud, 15), "shop": rng.choice(["a", "b", "c"], rows)}
    columns |= {f"noise{j}": rng.normal(size=rows) for j in range(noise)}
    frame = pl.DataFrame(columns | {"kind": np.where(fraud, *labels)})
    frame.write_csv(name)
    return frame


@pytest.fixture
def new(run):
    payments("train.csv", 1500, 0.2)
    return payments("new.csv", 3000, 0.05, seed=1)


def corrected(p, old, new):
    odds = p / (1 - p) * new / (1 - new) * (1 - old) / old
    return odds / (1 + odds)


@pytest.mark.parametrize("how", ["weights", "undersample", "oversample"])
def test_balancing_restores_the_true_prior_unless_told_not_to(run, new, how):
    facts = run(*FIT, "--balance", how, "--json").json
    assert (facts["model"], facts["balance"], facts["rows"]) == ("LogisticRegression", how, 1500)
    restored = run("predict", "model.json", "train.csv").frame["p_fraud"].to_numpy()
    assert restored.mean() == pytest.approx(facts["class_rows"][0] / 1500, abs=0.02)
    assert "not restored" in run(*FIT, "--balance", how, "--no-restore-prior").out
    even = run("predict", "model.json", "train.csv").frame["p_fraud"].to_numpy()
    np.testing.assert_allclose(corrected(even, 0.5, facts["class_rows"][0] / 1500), restored, rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "how"), [("svm", "platt"), ("perceptron", "isotonic"), ("least-squares", "temperature")]
)
def test_calibration_gives_probabilities(run, new, model, how):
    assert how in run(*FIT, "--model", model, "--calibrate", how, "--folds", 3, "--seed", 4).out
    assert run(*EVALUATE, "--prior", "fraud=0.05").json["calibration_error"] < 0.04


@pytest.mark.parametrize("model", ["logistic", "probit", "qda"])
def test_a_prior_is_the_same_given_early_or_late(run, new, model):
    share = run(*FIT, "--model", model, "--json").json["class_rows"][0] / 1500
    expected = corrected(run(*PREDICT).frame["p_fraud"].to_numpy(), share, 0.05)
    for flags in (["fraud=0.05"], ["0.05,0.95"], ["0.05", "--positive", "fraud"]):
        np.testing.assert_allclose(run(*PREDICT, "--prior", *flags).frame["p_fraud"], expected, rtol=1e-7)
    run(*FIT, "--model", model, "--prior", "ok=0.95")
    np.testing.assert_allclose(run(*PREDICT).frame["p_fraud"], expected, rtol=1e-7)


@pytest.mark.parametrize("model", ["logistic", "probit"])
def test_an_estimated_prior_is_reported_and_used(run, new, model):
    run(*FIT, "--model", model)
    figures = run(*EVALUATE, "--prior", "estimate").json
    fraud = figures["estimated_prior"][0]
    assert fraud["lower"] < 0.05 < fraud["upper"] < 0.1
    told = run(*EVALUATE, "--prior", f"fraud={fraud['prior']!r}").json
    assert figures["log_loss"] == pytest.approx(told["log_loss"], rel=1e-9)
    outcome = run(*PREDICT, "--prior", "estimate", "--keep", "kind")
    assert f"({fraud['lower']:.4g} to {fraud['upper']:.4g})" in outcome.err
    assert outcome.frame["p_fraud"].mean() == pytest.approx(fraud["prior"], rel=1e-6)  # EM's fixed point


def test_a_pipe_is_read_only_once_for_an_estimate(run, spawn, new):
    run(*FIT)
    out, _ = spawn("predict", "model.json", "-", "--prior", "estimate").communicate(new.write_csv().encode())
    assert out.decode() == run(*PREDICT, "--prior", "estimate").out


@pytest.mark.parametrize(
    "flags",
    [
        ["--threshold", 0.1, "--positive", "fraud"],
        ["--costs", "fraud=9"],
        ["--costs", "fraud:ok=18,ok:fraud=2"],
        ["--costs", "0,9;1,0"],
    ],
)
def test_rules_are_saved_or_given_late(run, new, flags):
    run(*FIT)
    late, figures = run(*PREDICT, *flags).frame, run(*EVALUATE, *flags).json
    assert (late["prediction"] == "fraud").equals(late["p_fraud"] >= 0.1)
    assert np.sum(figures["confusion"], axis=0)[0] == (late["p_fraud"] >= 0.1).sum()
    run(*FIT, *flags)
    assert run(*PREDICT).frame.equals(late)


def test_labels_may_hold_commas_colons_and_equals_signs(run):
    rare, common = "x=1,y:z", "<=50K"
    payments("train.csv", 200, 0.3, labels=(rare, common))
    costs = ("--costs", f"{rare}:{common}=7", "--costs", f"{common}=2")
    facts = run(*FIT, *costs, "--prior", f"{rare}=0.25", "--positive", rare, "--json").json
    assert (facts["prior"], facts["costs"]) == ([0.75, 0.25], [[0, 2], [7, 0]])


def test_the_positive_class_turns_the_report_and_is_remembered(run, new):
    usual, turned = (run(*FIT, "--C", "inf", "--json", *f).json for f in ([], ["--positive", "fraud"]))
    assert (usual["positive"], turned["positive"]) == ("ok", "fraud")
    assert turned["coefficients"][0]["coefficient"] == -usual["coefficients"][0]["coefficient"] > 0
    assert [row["estimate"] for row in turned["summary"]] == [-row["estimate"] for row in usual["summary"]]
    frame = run(*PREDICT, "--threshold", 0.3).frame
    assert (frame["prediction"] == "fraud").equals(frame["p_fraud"] >= 0.3)
    assert "average precision (fraud)" in run(*EVALUATE[:-1]).out


@pytest.mark.parametrize("more", [[], ["--model", "svm"], ["--prior", "fraud=0.05"]])
@pytest.mark.parametrize(("measure", "score"), [("precision", precision_score), ("recall", recall_score)])
def test_a_goal_is_reached_on_new_rows(run, measure, score, more):
    payments("train.csv", 3000, 0.3)
    new = payments("new.csv", 10_000, 0.05 if "--prior" in more else 0.3, seed=1)
    facts = run(*FIT, f"--{measure}", 0.6, "--positive", "fraud", "--folds", 2, "--json", *more).json
    assert 0.6 <= facts["reached"][measure] + 1e-9 < 0.63
    predicted = run(*PREDICT).frame["prediction"]
    assert score(new["kind"], predicted, pos_label="fraud") == pytest.approx(0.6, abs=0.08)


def test_a_goal_is_not_judged_by_the_scores_of_an_overfitted_model(run):
    payments("train.csv", 120, 0.4, noise=80)
    new = payments("new.csv", 1000, 0.4, seed=1, noise=80)
    run(*FIT, "--recall", 0.9, "--positive", "fraud")
    assert recall_score(new["kind"], run(*PREDICT).frame["prediction"], pos_label="fraud") > 0.8


def test_shaky_thresholds_are_owned_up_to(run, loans):
    fit = ("fit", "loans.csv", "--target", "status", "--folds", 2, "--recall")
    assert "flags only" in run(*fit, 0.01).err
    assert "far off" in run(*fit, 0.9, "--model", "perceptron", "--variant", "plain").err


def test_a_goal_for_one_of_many_classes(run, refused, loans):
    fit = ("fit", "loans.csv", "--target", "city", "--recall", 0.9)
    assert "--positive" in refused(*fit)
    facts = run(*fit, "--positive", "Oslo", "--json").json
    assert facts["threshold"]["class"] == "Oslo"
    assert facts["reached"]["recall"] >= 0.9


@pytest.mark.parametrize(("target", "top"), [("status", 2), ("city", 1), ("status", 50)])
def test_explanations_sum_to_the_score(run, loans, target, top):
    run("fit", "loans.csv", "--target", target, "-o", "model.json")
    frame = run("predict", "model.json", "loans.csv", "--explain", "--top", top).frame
    parts = frame.select("^contribution_.*$").to_numpy()
    assert parts.shape[1] == min(top, 5)
    assert (np.diff(np.abs(parts)) <= 0).all()
    np.testing.assert_allclose(
        frame["baseline"] + parts.sum(1) + frame["remainder"], frame["explained_score"]
    )
    if target == "city":
        assert frame["explained_class"].equals(frame["prediction"])
        return
    np.testing.assert_allclose(frame["explained_score"], (frame["p_paid"] / frame["p_late"]).log())
    slope, is_first = load_model("model.json").linear.coefficients[0, 0], frame["column_1"] == "income"
    assert is_first.mean() > 0.5
    expected = slope * (loans["income"] - loans["income"].mean())
    np.testing.assert_allclose(frame["contribution_1"].filter(is_first), expected.filter(is_first))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--threshold 0.2 --recall 0.9", "two rules"),
        ("--threshold 2", "--threshold must"),
        ("--precision 80", "--precision must"),
        ("--model svm --prior uniform", "--calibrate platt"),
        ("--model svm --costs fraud=2", "--calibrate platt"),
        ("--prior estimate", "predict or evaluate"),
        ("--prior fruad=0.1", "--prior names 'fruad'"),
        ("--prior fraud", "'fraud=0.01'"),
        ("--costs fraud:okay=3", "--costs names 'okay'"),
        ("--costs 1,2,3", "2 rows of 2"),
        ("--costs fraud=2,fraud=3", "twice"),
        ("--positive bad", "--positive names 'bad'"),
        ("--no-restore-prior", "--balance"),
        ("--balance weights --class-weight balanced", "Give one"),
        ("--balance weights --model perceptron", "--balance undersample"),
        ("--balance weights --calibrate platt --no-restore-prior", "--prior uniform"),
        ("--C big", "inf or auto"),
        ("--model qda --reference ok", "has none"),
        ("--variant pocket", "--model perceptron"),
        ("--model lda --solver svd", "does not apply"),
    ],
)
def test_fit_refuses_what_it_cannot_honour(refused, new, flags, words):
    assert words in refused(*FIT, *flags.split())


def test_predict_refuses_what_it_cannot_honour(run, refused, new):
    run(*FIT, "--model", "qda")
    assert "1 or more" in refused(*PREDICT, "--top", 0)
    assert "--threshold" in refused(*PREDICT, "--positive", "fraud")
    assert "--basis poly:2" in refused(*PREDICT, "--explain")
    run(*FIT, "--model", "svm")
    assert "--calibrate platt" in refused(*PREDICT, "--prior", "estimate")
