import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import separatrix as sx
from separatrix.inference import covariance
from tests.inference.helpers import figures, sample, unpenalised


@pytest.fixture
def data(tmp_path):
    X, y = sample(0, rows=900, classes=3)
    frame = pl.DataFrame({"a": X[:, 0] + 1e6, "b": X[:, 1], "g": np.where(X[:, 2] > 0, "u", "v"), "y": y})
    for part in range(3):
        frame[300 * part : 300 * part + 300].write_parquet(tmp_path / f"{part}.parquet")
    return frame.drop("y"), y, sx.scan(str(tmp_path / "*.parquet"), target="y")


def errors(summary):
    return figures(summary, "estimate", "std_error")


def test_a_streamed_fit_has_the_same_errors(data):
    X, y, scan = data
    streamed, whole = unpenalised().fit(scan), unpenalised().fit(X, y)
    assert_allclose(errors(streamed.summary()), errors(whole.summary()), rtol=1e-6)
    assert_allclose(
        errors(streamed.summary(scan, cov="sandwich")), errors(whole.summary(X, y, cov="sandwich")), 1e-6
    )
    with pytest.raises(sx.InputError, match="in memory"):
        streamed.summary(scan, cov="cluster", groups="g")


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"fit_intercept": False}])
def test_a_streamed_sandwich_follows_the_options_of_the_fit(data, options):
    X, y, scan = data
    streamed, whole = unpenalised(**options).fit(scan), unpenalised(**options).fit(X, y)
    assert_allclose(
        errors(streamed.summary(scan, cov="sandwich")), errors(whole.summary(X, y, cov="sandwich")), 1e-5
    )


def test_intervals_that_were_left_out_come_from_the_stream(data, monkeypatch):
    X, y, scan = data
    expected = errors(sx.LogisticRegression(standardize=True).fit(X, y).summary())
    monkeypatch.setattr(covariance, "MOST_KEPT_PENALISED", 0)
    assert_allclose(
        errors(sx.LogisticRegression(standardize=True).fit(scan).summary(scan)), expected, rtol=1e-6
    )


def test_a_dask_fit_has_the_same_errors():
    array = pytest.importorskip("dask.array")
    X, y = sample(1)
    lazy = array.from_array(X, chunks=(100, 3)), array.from_array(y, chunks=100)
    model, whole = unpenalised().fit(*lazy), unpenalised().fit(X, y)
    assert_allclose(errors(model.summary()), errors(whole.summary()), rtol=1e-6)
    assert_allclose(
        errors(model.summary(*lazy, cov="sandwich")), errors(whole.summary(X, y, cov="sandwich")), 1e-6
    )
