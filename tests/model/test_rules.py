import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_curve, precision_score, recall_score

import separatrix as sx
from separatrix.model.model import model_of
from tests.evaluation.populations import gaussian_rows, reloaded

X, y = gaussian_rows(np.random.default_rng(0), 500, [0.75, 0.25])
X3, y3 = gaussian_rows(np.random.default_rng(0), 300, [0.5, 0.3, 0.2])


def test_threshold_reproduces_the_published_default_table(public_data):
    table = pd.read_csv(public_data / "default.csv")
    columns, target = table[["balance", "student"]], table["default"]
    model = sx.LinearDiscriminantAnalysis(unbiased=True).fit(columns, target).with_threshold(0.2)
    assert sx.evaluate(model, columns, target).confusion.ravel().tolist() == [9432, 235, 138, 195]


@pytest.mark.parametrize("positive", [0, 1])
def test_threshold_is_on_the_probability_or_else_the_score(positive, tmp_path):
    logistic, svm = sx.LogisticRegression().fit(X, y), sx.LinearSVC().fit(X, y)
    evidence = logistic.predict_proba(X)[:, positive], svm.decision_function(X) * (2 * positive - 1)
    for model, values in zip((logistic, svm), evidence, strict=True):
        cut = reloaded(model.with_threshold(0.3, positive=positive), tmp_path)
        np.testing.assert_array_equal(cut.predict(X) == positive, values >= 0.3)
        np.testing.assert_array_equal(cut.predict(X), model.decision_function(X) > cut._fitted.score_cut)
        np.testing.assert_array_equal(cut.with_threshold(None).predict(X), model.predict(X))
        assert (cut.threshold_, model.threshold_) == (0.3, None)


def test_threshold_for_one_class_of_three():
    model = sx.LogisticRegression().fit(X3, y3)
    p = model.predict_proba(X3)
    expected = np.where(p[:, 1] >= 0.7, 1, np.where(p[:, 2] > p[:, 0], 2, 0))
    np.testing.assert_array_equal(model.with_threshold(0.7, positive=1).predict(X3), expected)
    with pytest.raises(sx.InputError, match="positive="):
        model.with_threshold(0.7)


def test_a_threshold_that_defaults_to_the_common_class_says_so():
    model = sx.LogisticRegression().fit(np.arange(10)[:, None], ["fraud"] + ["ok"] * 9)
    with pytest.warns(sx.DataWarning, match="positive='fraud'"):
        model.with_threshold(0.1)


def test_costs_have_true_classes_as_rows(tmp_path):
    model = sx.LogisticRegression().fit(X, y)
    flagged = model.predict_proba(X)[:, 1] > 1 / (1 + 9)
    shuffled = pd.DataFrame([[0, 9], [1, 0]], index=[1, 0], columns=[1, 0])
    for costs in ([[0, 1], [9, 0]], {1: 9}, {(1, 0): 9}, shuffled):
        deciding = reloaded(model.with_costs(costs), tmp_path)
        np.testing.assert_array_equal(deciding.predict(X), flagged)
    paid = 9 * ((y == 1) & ~flagged) + ((y == 0) & flagged)
    assert sx.evaluate(deciding, X, y).expected_cost == pytest.approx(paid.mean())


def test_costs_follow_a_later_prior():
    costs, prior = np.array([[0, 2, 1], [5, -1, 3], [20, 4, 0]]), [0.2, 0.7, 0.1]
    model = sx.LogisticRegression().fit(X3, y3)
    rows = model.with_prior(prior).predict_proba(X3)
    expected = [min(range(3), key=lambda k: sum(p * costs[:, k])) for p in rows]
    np.testing.assert_array_equal(model.with_costs(costs).with_prior(prior).predict(X3), expected)


@pytest.mark.parametrize("goal", [0.5, 0.8, 1.0])
@pytest.mark.parametrize("kind", ["LogisticRegression", "LinearSVC"])
def test_goals_are_reached_at_the_least_price(kind, goal):
    rounded, weights = np.round(X * 2), np.random.default_rng(1).integers(0, 4, len(y))
    model = getattr(sx, kind)().fit(rounded, y)
    precisions, recalls, _ = precision_recall_curve(
        y, model.decision_function(rounded), sample_weight=weights
    )

    def measured(method):
        predicted = method(goal, rounded, y, weights).predict(rounded)
        return [score(y, predicted, sample_weight=weights) for score in (precision_score, recall_score)]

    precision, recall = measured(model.with_recall)
    assert recall >= goal
    assert precision == pytest.approx(precisions[recalls >= goal].max())
    precision, recall = measured(model.with_precision)
    assert precision >= goal
    assert recall == pytest.approx(recalls[precisions >= goal].max())


def test_impossible_requests_are_refused():
    model = sx.LogisticRegression().fit(X, y)
    for message, call in {
        "No threshold reaches a precision of 0.9.*best is 0.5": lambda: model.with_precision(
            0.9, X[[0, 0]], [0, 1]
        ),
        "none of the class 1": lambda: model.with_recall(0.9, X[:2], [0, 0]),
        "from 0 to 1": lambda: model.with_recall(90, X, y),
        "give 0 to 1": lambda: model.with_threshold(20),
        "finite": lambda: model.with_threshold(np.nan),
        "Calibrate": lambda: sx.LinearSVC().fit(X, y).with_costs({1: 5}),
    }.items():
        with pytest.raises(sx.InputError, match=message):
            call()


@pytest.mark.parametrize(
    "damage",
    [
        {"rule": {"kind": "threshold", "value": 0.5, "positive": 2, "on": "probability"}},
        {"prior": [1.0, 0.0]},
        {"term_means": [0.0]},
        {"calibration": {"kind": "isotonic", "curves": [{"scores": [0.0], "probabilities": [2.0]}]}},
    ],
)
def test_damaged_files_are_refused(damage, tmp_path):
    path = tmp_path / "model.json"
    sx.LogisticRegression().fit(X, y).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(sx.InputError, match="damaged"):
        sx.load(path)


def test_everything_works_without_scikit_learn():
    script = """
import sys, numpy as np, separatrix as sx
from separatrix.learners.wrappers import BalancedLearner
from separatrix.learners.wrappers import CalibratedLearner
from separatrix.learners.fit import fit
from separatrix.learners.likelihood import LogisticLearner
from separatrix.model.explanation import explain
from separatrix.evaluation.operating_point import reaching
y = np.arange(300) % 3 == 0
X = np.random.default_rng(0).normal(2.0 * y)[:, None]
model = fit(CalibratedLearner(inner=BalancedLearner(inner=LogisticLearner())), X, y)
model = reaching(model.with_prior(sx.estimate_prior(model, X).prior), "recall", 0.9, X, y)
assert sx.evaluate(model, X, y).recall[1] >= 0.9 and explain(model, X).columns == ("x0",)
assert not {"sklearn", "numba"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_row_that_cannot_be_scored_is_counted_from_the_first_batch(draw):
    X, y = draw()
    model = model_of(sx.QuadraticDiscriminantAnalysis().fit(X * 1e-60, y))
    with pytest.raises(sx.InputError, match="overflows") as caught:
        model.scores([[0, 0, 0], [1e140, 0, 0]], first_row=500)
    assert caught.value.row == 501
