"""Several labels a row, against scikit-learn and against one fit for each label."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier

import separatrix as sx

RNG = np.random.default_rng(0)
X = RNG.standard_normal((80, 4))
Y = (X[:, :3] + RNG.standard_normal((80, 3)) > 0.3).astype(int)
NAMES = ["canvas", "ink", "oil"]
LISTS = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in Y]
FORMS = [Y, Y.tolist(), Y > 0, sp.csr_array(Y), pd.DataFrame(Y, columns=NAMES), LISTS, pl.Series(LISTS)]


def fitted(y=Y, rows=X, **options):
    return sx.OneVsRest(sx.LogisticRegression(tol=1e-12, **options)).fit(rows, y)


@pytest.mark.parametrize("y", [*FORMS, pd.Series(map(set, LISTS))])
def test_equals_scikit_learn_and_survives_saving(y, tmp_path):
    peer, model = OneVsRestClassifier(LogisticRegression(tol=1e-10)).fit(X, Y), fitted(y)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    np.testing.assert_array_equal(model.predict(X), peer.predict(X))
    assert model.score(X, y) == pytest.approx(peer.score(X, Y))
    model.save(tmp_path / "model.json")
    loaded = sx.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.predict_labels(X) == model.predict_labels(X)


def test_two_labels_are_two_models_and_gaps_leave_whole_rows():
    gapped = np.vstack([[np.nan] * 4, X])
    model = fitted(np.vstack([[1, 1], Y[:, :2]]), gapped, missing="drop", class_weight="balanced")
    each = [sx.LogisticRegression(class_weight="balanced").fit(X, y).decision_function(X) for y in Y.T[:2]]
    np.testing.assert_allclose(model.decision_function(X), np.transpose(each), atol=1e-4)


def test_the_figures_equal_scikit_learns():
    model, weights = fitted(LISTS), RNG.random(80)
    figures, predicted = model.evaluate(X, LISTS, weights), model.predict(X)
    for average in ("micro", "macro"):
        expected = metrics.f1_score(Y, predicted, average=average, sample_weight=weights)
        assert figures[f"{average}_f1"] == pytest.approx(expected)
    best = Y[np.arange(80), model.decision_function(X).argmax(axis=1)]
    assert figures["precision_at_1"] == pytest.approx(np.average(best, weights=weights))
    assert figures["precision_at_3"] == pytest.approx(np.average(Y.mean(axis=1), weights=weights))
    assert cross_val_score(model, X, Y, cv=2, scoring="f1_micro").min() > 0.5


@pytest.mark.parametrize("labels", [2, 3])
def test_drift(labels):
    model = fitted(Y[:, :labels])
    assert sx.drift(model, X).moved == []
    assert sx.drift(model, X * [1, 1, 100, 1]).moved == ["x2"]


@pytest.mark.parametrize("y", [Y, Y[:, 0] + 2 * Y[:, 1]])
def test_each_inner_model_explains_as_if_it_were_fitted_alone(y, tmp_path):
    fitted(y).save(tmp_path / "model.json")
    own, alone = sx.load(tmp_path / "model.json").estimators_[1], y[:, 1] if y.ndim == 2 else y == 1
    expected = sx.LogisticRegression(tol=1e-12).fit(X, alone).explain(X).contributions
    np.testing.assert_allclose(own.explain(X).contributions, expected, atol=1e-5)


def test_a_label_that_never_varies():
    with pytest.warns(sx.DataWarning, match="Every row, or none"):
        model = fitted(np.c_[Y, np.zeros(80), np.ones(80)])
    assert (model.predict(X)[:, 3:] == [0, 1]).all()


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.with_prior("uniform"),
        lambda model: model.with_threshold(0.3),
        lambda model: model.explain(X),
        lambda model: model.ambiguous(X),
        lambda model: sx.evaluate(model, X, Y),
        lambda model: sx.to_sql(model, reasons=1),
    ],
)
def test_what_needs_one_class_refuses(use):
    with pytest.raises(sx.InputError, match="multi-label"):
        use(fitted())


@pytest.mark.parametrize(
    ("y", "message"),
    [(Y * 2, "0 or 1"), (Y[1:], "79"), ([*LISTS[1:], None], "list"), ([np.nan, *LISTS[1:]], "row 0")],
)
def test_bad_targets(y, message):
    with pytest.raises(sx.InputError, match=message):
        fitted(y)


@pytest.mark.parametrize("form", ["classes", "contests", "labels"])
def test_fits_on_their_own_threads_equal_those_in_turn(form, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = sp.random_array((120, 30), density=0.2, rng=rng).tocsr(), rng.integers(0, 5, 120)
    y = rng.random((120, 5)) < 0.3 if form == "labels" else y
    model = sx.LinearSVC() if form == "classes" else sx.OneVsRest(sx.LinearSVC())
    expected = model.fit(X, y).decision_function(X)
    monkeypatch.setattr("separatrix.training.problem.thread_count", lambda _: 2)
    np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-9)
