"""``missing="drop"`` is the fit to the complete rows, whatever is fitted and however the rows come."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import separatrix as sx
from separatrix.model.model import model_of

NOTE = "Left out 45 rows with a gap: 30 in 'a', 18 in 'g'."


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=120), "b": rng.normal(size=120), "g": rng.choice(["u", "v"], 120)})
    y = pd.Series(rng.logistic(size=120) < X["a"] - 0.5, name="y").astype(int)
    X.loc[:29, "a"], X.loc[27:44, "g"] = np.nan, None
    return X, y


MODELS = {
    "logistic": lambda **o: sx.LogisticRegression(class_weight="balanced", basis="spline:3", **o),
    "tuned": lambda **o: sx.LogisticRegressionCV(Cs=[0.01, 1, 100], cv=3, **o),
    "svm": sx.LinearSVC,
    "lda": sx.LinearDiscriminantAnalysis,
    "least squares": sx.LeastSquaresClassifier,
    "balanced": lambda **o: sx.Balanced(sx.LogisticRegression(**o), method="undersample"),
    "calibrated": lambda **o: sx.Calibrated(sx.LinearSVC(**o), cv=3),
    "one-vs-one": lambda **o: sx.OneVsOne(sx.LogisticRegression(**o)),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_fits_the_complete_rows_and_records_the_rest(name, data, tmp_path):
    X, y = data
    MODELS[name](missing="drop").fit(X, y).save(tmp_path / "model.json")
    model, expected = sx.load(tmp_path / "model.json"), MODELS[name]().fit(X[45:], y[45:])
    assert_allclose(model.decision_function(X[45:]), expected.decision_function(X[45:]), atol=1e-8)
    assert (model_of(model).rows, model.left_out_.note) == (model_of(expected).rows, NOTE)


def test_a_stream_and_parts_leave_out_the_same_rows(data, tmp_path):
    X, y = data
    frame = pl.DataFrame(
        {"a": X["a"].to_numpy(), "b": X["b"].to_numpy(), "y": y.to_numpy()}, nan_to_null=True
    )
    frame = frame.insert_column(
        2, pl.Series("g", [cell if isinstance(cell, str) else None for cell in X["g"]])
    )
    for part in range(4):
        frame[30 * part : 30 * part + 30].write_parquet(tmp_path / f"{part}.parquet")
    scan, model = (
        sx.scan(str(tmp_path / "*.parquet"), target="y"),
        sx.LogisticRegression(C=np.inf, missing="drop"),
    )
    expected = model.fit(X, y).summary()
    assert NOTE in expected.notes
    assert str(model.fit(scan).summary()) == str(expected)
    lda = sx.LinearDiscriminantAnalysis(missing="drop").partial_fit(X[40:], y[40:], classes=[0, 1])
    assert model_of(lda.partial_fit(X[:40], y[:40])).left_out.note == NOTE


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
def test_matrices_and_missing_labels(kind, data):
    X, y = data[0][["a", "b"]].to_numpy(), [*data[1][:-1], None]
    model = sx.LogisticRegression(missing="drop").fit(kind(X), y, np.arange(120))
    assert_allclose(
        model.coef_, sx.LogisticRegression().fit(X[30:-1], y[30:-1], np.arange(30, 119)).coef_, 1e-6
    )
    assert model.left_out_.columns == (("x0", 30), ("y", 1))


def test_a_proof_of_overlap_holds_for_the_complete_rows(data):
    with pytest.warns(sx.DataWarning, match=NOTE):
        assert sx.separability(*data, missing="drop").verify(*data)


def test_later_gaps_are_filled_with_a_warning(data):
    X, y = data
    model = sx.LogisticRegression(missing="drop").fit(X, y)
    with pytest.warns(sx.DataWarning, match="'a'"):
        assert_allclose(model.predict_proba(X[:3]), model.predict_proba(X[:3].assign(a=X["a"][45:].mean())))


def test_clusters_effects_and_listed_folds_follow_the_rows_kept(data):
    X, y = data
    groups, rows = np.arange(120) % 9, np.arange(120)
    model, expected = (
        sx.LogisticRegression(C=np.inf, missing="drop").fit(X, y),
        sx.LogisticRegression(C=np.inf),
    )
    found = model.marginal_effects(X.assign(other=np.nan), y, cov="cluster", groups=groups)
    expected = expected.fit(X[45:], y[45:]).marginal_effects(
        X[45:], y[45:], cov="cluster", groups=groups[45:]
    )
    assert_allclose(found.to_frame()["p_value"], expected.to_frame()["p_value"])
    tuned = sx.LogisticRegressionCV(Cs=[1.0], cv=[(rows[:90], rows[90:])], missing="drop").fit(X, y)
    alone = sx.LogisticRegressionCV(Cs=[1.0], cv=[(rows[:45], rows[45:75])]).fit(X[45:], y[45:])
    assert_allclose(tuned.scores_, alone.scores_)


@pytest.mark.parametrize("name", ["logistic", "tuned"])
def test_errors_name_the_users_row_and_the_emptiest_column(name, data):
    X, y = data
    with pytest.raises(sx.InputError, match=r"No row is complete.*120 in 'c'"):
        MODELS[name](missing="drop").fit(X.assign(c=np.nan), y)
    X.loc[100, "b"] = np.inf
    with pytest.raises(sx.InputError, match="row 100"):
        MODELS[name](missing="drop").fit(X, y)


@pytest.mark.parametrize("name", ["logistic", "tuned"])
def test_a_gap_in_an_identifier_that_is_left_out_costs_no_row(name, data):
    X, y = data
    named = X.assign(id=[f"id{at}" if at % 3 else None for at in range(len(X))])
    with pytest.warns(sx.DataWarning, match="identifiers"):
        model = MODELS[name](missing="drop").fit(named, y)
    assert model.left_out_.note == NOTE
    assert_allclose(model.coef_, MODELS[name](missing="drop").fit(X, y).coef_)
    assert model.marginal_effects(named).statistics["rows"] == 75
    assert MODELS[name](missing="drop", categorical=["id"]).fit(named, y).left_out_.rows == 70


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_stream_treats_an_identifier_alike(has_gaps, data, tmp_path):
    X, y = data
    ids = [f"id{at}" if at % 3 or not has_gaps else None for at in range(len(X))]
    X.assign(id=ids, y=y).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(sx.DataWarning, match="identifiers"):
        model = sx.LogisticRegression(missing="drop").fit(sx.scan(tmp_path / "rows.csv", target="y"))
    assert model.left_out_.note == NOTE
    assert_allclose(model.coef_, sx.LogisticRegression(missing="drop").fit(X, y).coef_, atol=1e-6)
