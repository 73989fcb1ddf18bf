"""Every model against every kind of input, through save and load."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import separatrix as sx

MODELS = {
    "logistic": lambda **columns: sx.LogisticRegression(**columns),
    "lasso": lambda **columns: sx.LogisticRegression(l1_ratio=1, **columns),
    "tuned": lambda **columns: sx.LogisticRegressionCV(Cs=[1.0], cv=2, **columns),
    "probit": lambda **columns: sx.ProbitRegression(**columns),
    "svm": lambda **columns: sx.LinearSVC(**columns),
    "hinge": lambda **columns: sx.LinearSVC(loss="hinge", **columns),
    "perceptron": lambda **columns: sx.Perceptron(variant="averaged", max_iter=20, random_state=0, **columns),
    "least-squares": lambda **columns: sx.LeastSquaresClassifier(**columns),
    "lda": lambda **columns: sx.LinearDiscriminantAnalysis(**columns),
    "qda": lambda **columns: sx.QuadraticDiscriminantAnalysis(shrinkage=0.1, **columns),
    "any-loss": lambda **columns: sx.LossClassifier("squared", **columns),
    "zero-one": lambda **columns: sx.ZeroOneClassifier(max_iter=0, **columns),
    "one-vs-rest": lambda **columns: sx.OneVsRest(sx.LogisticRegression(**columns)),
    "one-vs-one": lambda **columns: sx.OneVsOne(sx.LinearSVC(**columns)),
    "balanced": lambda **columns: sx.Balanced(sx.LogisticRegression(**columns)),
    "calibrated": lambda **columns: sx.Calibrated(sx.LinearSVC(**columns), cv=3),
}
ROWS = 150

# The perceptron and the cut-short 0-1 search say that they leave training errors.
pytestmark = pytest.mark.filterwarnings("ignore:(Perceptron|ZeroOneClassifier) did not converge")


@pytest.fixture(params=MODELS)
def make(request):
    return MODELS[request.param]


@pytest.fixture(params=[2, 3])
def data(request):
    rng = np.random.default_rng(0)
    codes = np.arange(ROWS) % request.param
    X = (rng.standard_normal((ROWS, 3)) + 2.5 * np.eye(3)[codes]).astype(np.float32).astype(float)
    return X, np.array(["ant", "bee", "猫"])[codes]


def assert_survives_saving(model, X, path):
    model.save(path)
    for copy in (sx.load(path), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert_array_equal(copy.predict(X), model.predict(X))
        assert_array_equal(copy.decision_function(X), model.decision_function(X))
        assert hasattr(copy, "predict_proba") == hasattr(model, "predict_proba")
        if hasattr(model, "predict_proba"):
            assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
            assert_allclose(copy.predict_proba(X).sum(axis=1), 1)


def test_every_storage_gives_one_model(make, data, tmp_path):
    X, y = data
    plain = make().fit(X, y)
    assert plain.score(X, y) > 0.85
    for container in (np.asfortranarray, np.float32, sp.csr_matrix, sp.csc_array, pd.DataFrame, pl.DataFrame):
        stored = container(X)
        model = make().fit(stored, y)
        assert_allclose(model.decision_function(stored), plain.decision_function(X), atol=2e-3)
        assert_survives_saving(model, stored, tmp_path / "model.json")


def test_frames_of_mixed_columns(make, data, tmp_path):
    X, y = data
    rng = np.random.default_rng(1)
    columns = {
        "size": np.where(rng.random(ROWS) < 0.15, np.nan, X[:, 0] * 1e4),
        "seen": np.datetime64("2020-01-01", "ms") + (X[:, 1] * 1e9).astype("m8[ms]"),
        "depth": X[:, 2],
        "town": rng.choice(["Köln", "北京", "Oslo"], ROWS),
        "flag": rng.random(ROWS) < 0.5,
    }
    frames = pd.DataFrame(columns).astype({"town": "category"}), pl.DataFrame(columns)
    first, second = (make(missing="indicate").fit(frame, y) for frame in frames)
    assert first.score(frames[0], y) > 0.8
    assert_allclose(
        second.decision_function(frames[0].iloc[:, ::-1]), first.decision_function(frames[1]), atol=1e-6
    )
    assert_survives_saving(first, frames[1], tmp_path / "model.json.gz")
    with pytest.raises(sx.InputError, match="size"):
        make().fit(frames[0], y)


def test_a_basis_is_saved(make, data, tmp_path):
    X, y = data
    assert_survives_saving(make(basis="poly:2").fit(X, y), X, tmp_path / "model.json")


def test_a_weight_is_a_count(make, data):
    X, y = data
    model, counts = make(), np.random.default_rng(2).integers(0, 4, ROWS)
    if "sample_weight" not in inspect.signature(model.fit).parameters:
        assert isinstance(model, sx.Perceptron)
        return
    weighted, repeated = clone(model).fit(X, y, counts), model.fit(X.repeat(counts, axis=0), y.repeat(counts))
    if isinstance(model, sx.Calibrated):  # copies of a row may fall in different folds
        assert (weighted.predict(X) == repeated.predict(X)).mean() > 0.95
    else:
        assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=5e-3)


def test_a_bad_cell_is_named(make, data):
    X, y = data
    X[17, 1] = np.inf
    with pytest.raises(sx.InputError, match=r"x1.*row 17"):
        make().fit(X, y)
