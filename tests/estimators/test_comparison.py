import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import StratifiedKFold, cross_validate

import separatrix as sx
from separatrix.learners import LEARNERS

SCORERS = {"accuracy": "accuracy", "balanced_accuracy": "balanced_accuracy"}
SCORERS |= {"auc": "roc_auc", "log_loss": "neg_log_loss"}


@pytest.fixture
def ring():
    """One class inside the other, which only a curved boundary can tell apart."""
    rng = np.random.default_rng(0)
    y = np.repeat(["in", "out"], [60, 90])
    return rng.standard_normal((150, 2)) * np.where(y == "in", 0.5, 2)[:, None], y


def by_name(result):
    return {row["model"]: row for row in result.to_dicts()}


def test_every_model_is_listed_and_the_best_is_refitted(ring):
    result = sx.compare(*ring, cv=3)
    rows = json.loads(json.dumps(result.to_dicts(), allow_nan=False))
    assert {row["model"] for row in rows} == {*LEARNERS, "baseline"}
    assert [row["accuracy"] for row in rows] == pytest.approx(sorted(row["accuracy"] for row in rows)[::-1])
    assert result.best == "qda"
    assert [row["model"] for row in rows if row["best"]] == ["qda"]
    expected = sx.QuadraticDiscriminantAnalysis().fit(*ring).predict_proba(ring[0])
    assert_array_equal(result.best_estimator().predict_proba(ring[0]), expected)
    assert by_name(result)["svm"]["log_loss"] is None
    assert "did not converge" in by_name(result)["perceptron"]["warnings"][0]
    assert "perceptron (warned)" in str(result)


@pytest.mark.filterwarnings("ignore::separatrix.DataWarning")
def test_figures_equal_those_of_fitting_each_fold_alone(ring):
    X, y = ring
    frame = pd.DataFrame({"a": np.where(X[:, 1] > 2, np.nan, X[:, 0]), "b": np.exp(X[:, 1])})
    frame["city"] = [f"c{row % 47}" for row in range(len(y))]
    options = {"missing": "indicate", "standardize": True, "basis": "spline:4"}
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    rows = by_name(sx.compare(frame, y, models=["logistic"], cv=cv, **options))
    for name, estimator in {
        "logistic": sx.LogisticRegression(**options),
        "baseline": DummyClassifier(),
    }.items():
        scores = cross_validate(estimator, frame, y, cv=cv, scoring=SCORERS)
        for measure in SCORERS:
            values = np.abs(scores[f"test_{measure}"])
            expected = values.mean(), values.std(ddof=1) / np.sqrt(3)
            assert_allclose((rows[name][measure], rows[name][f"{measure}_error"]), expected, atol=1e-9)


def test_all_models_get_the_same_folds_even_from_a_generator(ring):
    models = {"one": sx.LogisticRegression(), "two": sx.LogisticRegression()}
    rows = by_name(sx.compare(*ring, models=models, cv=StratifiedKFold(3, shuffle=True).split(*ring)))
    assert rows["one"]["log_loss"] == rows["two"]["log_loss"]


def test_groups_leave_nothing_to_remember():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 5)
    X, y = {"who": [f"p{group}" for group in groups]}, rng.permutation(np.arange(40) < 12)[groups]
    assert by_name(sx.compare(X, y, models="logistic", by="auc"))["logistic"]["auc"] == 1
    honest = sx.compare(X, y, models="logistic", by="auc", groups=groups)
    assert by_name(honest)["logistic"]["auc"] == 0.5
    assert "No model beats the baseline" in str(honest)


def test_a_model_that_cannot_be_fitted_is_listed_with_the_reason(ring):
    models = {
        "broken": sx.LogisticRegression(categorical=["absent"]),
        "tuned": sx.LogisticRegressionCV(cv=2, basis="poly:2"),
        "calibrated": sx.Calibrated(sx.LinearSVC(), cv=2),
    }
    result = sx.compare(*ring, models=models, by="log_loss", cv=2)
    last = result.to_dicts()[-1]
    assert (result.best, last["model"], last["accuracy"]) == ("tuned", "broken", None)
    assert "absent" in last["failure"]
    assert "broken was not fitted" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["forest"]}, "Each of models"),
        ({"models": []}, "list of names"),
        ({"models": {"a": DummyClassifier()}}, "Separatrix estimator"),
        ({"models": {"a": sx.LinearSVC()}, "standardize": True}, "Set it on each"),
        ({"models": ["svm"], "by": "log_loss"}, "has log loss"),
        ({"models": ["lda"], "class_weight": "balanced"}, "no class_weight"),
        ({"by": "f1"}, "by must be"),
    ],
)
def test_bad_options(ring, options, message):
    with pytest.raises(sx.InputError, match=message):
        sx.compare(*ring, **options)


def test_a_bad_cell_is_named_by_the_users_row(ring):
    ring[0][141, 1] = np.inf
    with pytest.raises(sx.InputError, match="row 141"):
        sx.compare(*ring)
