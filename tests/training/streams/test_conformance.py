"""Memory, streams and Dask give the same model."""

from functools import cache, partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import separatrix as sx
from tests.training.streams import data

ENGINES = {
    "parquet": data.parquet,
    "csv": data.csv,
    "dask": data.dask_frame,
    "parquet on workers": partial(data.parquet, distributed=True),
    "csv on workers": partial(data.csv, distributed=True),
}
MODELS = {
    "logistic": ("LogisticRegression", {}, 2),
    "unpenalised": ("LogisticRegression", {"C": np.inf}, 2),
    "softmax": ("LogisticRegression", {"C": np.inf}, 3),
    "standardized": ("LogisticRegression", {"C": 0.01, "standardize": True}, 3),
    "gaps": ("LogisticRegression", {"C": 0.01, "standardize": True, "missing": "indicate"}, 2),
    "balanced": ("LogisticRegression", {"class_weight": "balanced", "missing": "indicate"}, 3),
    "codes": ("LogisticRegression", {"C": np.inf, "categorical": ["size"]}, 2),
    "probit": ("ProbitRegression", {"C": np.inf}, 2),
    "svm": ("LinearSVC", {}, 3),
    "least squares": ("LeastSquaresClassifier", {}, 3),
    "lda": ("LinearDiscriminantAnalysis", {}, 3),
    "qda": ("QuadraticDiscriminantAnalysis", {"reg_param": 0.05}, 3),
}
# These engines differ from "parquet" and "dask" only in how they read, which not every model need prove.
READERS = {
    "csv": ("softmax", "balanced", "codes"),
    "parquet on workers": ("unpenalised",),
    "csv on workers": ("balanced",),
}
CASES = [(model, engine) for engine in ENGINES for model in READERS.get(engine, MODELS)]


def with_gaps(frame):
    """Column a has no value at all in the first file, and region lacks a few."""
    row = pl.int_range(pl.len())
    return frame.with_columns(a=pl.when(row >= 700).then("a"), region=pl.when(row % 50 != 7).then("region"))


def assert_same(model, expected, X):
    assert model.terms_ == expected.terms_
    assert model.classes_.tolist() == expected.classes_.tolist()
    assert model.result_.status == expected.result_.status
    if expected.result_.objective is not None:
        assert_allclose(model.result_.objective, expected.result_.objective, rtol=1e-8)
    assert_allclose(model.training_prior_, expected.training_prior_, rtol=1e-12)
    assert_allclose(model.decision_function(X), expected.decision_function(X), rtol=1e-6, atol=1e-6)


def errors(model):
    return [row["std_error"] for row in model.summary().to_dicts()]


@cache
def in_memory(name):
    estimator, options, classes = MODELS[name]
    frame, weighted = data.table(classes=classes), name not in ("logistic", "softmax")
    frame = with_gaps(frame) if "missing" in options else frame
    rows = data.in_memory(frame, None, weighted)
    return frame, weighted, rows, getattr(sx, estimator)(**options).fit(*rows)


@pytest.mark.parametrize(("name", "engine"), CASES)
def test_every_engine_reaches_the_optimum_found_in_memory(name, engine, tmp_path, request):
    if engine not in ("parquet", "csv"):
        request.getfixturevalue("workers")
    (estimator, options, _), (frame, weighted, rows, expected) = MODELS[name], in_memory(name)

    model = getattr(sx, estimator)(**options).fit(*ENGINES[engine](frame, tmp_path, weighted))

    assert_same(model, expected, rows[0].filter(frame["w"] > 0))
    if name in ("logistic", "balanced"):
        assert sx.drift(model, rows[0]).moved == []
        assert sx.drift(model, rows[0].with_columns(pl.col("size") * 100)).moved == ["size"]
    if options.get("C") == np.inf:
        assert_allclose(errors(model), errors(expected), rtol=1e-6)


@pytest.mark.parametrize("engine", ["parquet", "csv", "dask"])
def test_a_class_in_only_the_last_rows(engine, tmp_path):
    frame = data.table()
    frame = pl.concat([frame, frame.head(3).with_columns(y=pl.lit("a late one"))])
    rows = data.in_memory(frame, tmp_path, False)
    model = sx.LogisticRegression().fit(*ENGINES[engine](frame, tmp_path, False))
    assert model.classes_.tolist() == ["a late one", "k", "l"]
    assert_same(model, sx.LogisticRegression().fit(*rows), rows[0])


@pytest.mark.parametrize("engine", ["parquet", "dask"])
def test_separation_is_found_and_named(engine, tmp_path):
    frame = data.table().with_columns(y=pl.when(pl.col("region") == "east").then(pl.lit("k")).otherwise("y"))
    with pytest.warns(sx.SeparationWarning, match="region"):
        model = sx.LogisticRegression(C=np.inf).fit(*ENGINES[engine](frame, tmp_path, False))
    assert model.result_.status == "separated"


@pytest.mark.parametrize(
    "options", [{"basis": "products", "standardize": True}, {"text": ["region"]}, {"fit_intercept": False}]
)
def test_options_that_change_the_terms(options, tmp_path):
    frame = data.table().with_columns(pl.col("year") - 2e6)
    rows = data.in_memory(frame, tmp_path, True)
    model = sx.LogisticRegression(**options).fit(*data.parquet(frame, tmp_path, True))
    assert_same(model, sx.LogisticRegression(**options).fit(*rows), rows[0])
