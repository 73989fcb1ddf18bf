"""scikit-learn's estimator checks, and the model file."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import separatrix as sx

OURS = [
    sx.LeastSquaresClassifier(),
    sx.LinearDiscriminantAnalysis(),
    sx.QuadraticDiscriminantAnalysis(),
    sx.OneVsRest(sx.LogisticRegression()),
    sx.OneVsOne(sx.LeastSquaresClassifier()),
]
VARIANTS = [
    sx.LinearDiscriminantAnalysis(shrinkage="auto", priors=[0.2, 0.3, 0.5], n_components=1),
    sx.QuadraticDiscriminantAnalysis(shrinkage=0.2, unbiased=True),
    sx.OneVsRest(sx.QuadraticDiscriminantAnalysis(shrinkage=0.2)),
    sx.OneVsOne(sx.LinearDiscriminantAnalysis(shrinkage=0.1)),
]
# Several checks fit singular data, which is warned about.
pytestmark = pytest.mark.filterwarnings("ignore::separatrix.DataWarning")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator", [*OURS, sx.OneVsOne(LogisticRegression(solver="newton-cholesky", tol=1e-10))], ids=repr
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("estimator", OURS + VARIANTS, ids=repr)
def test_a_saved_model_gives_the_same_bits(estimator, penguins_csv, tmp_path):
    frame = pl.read_csv(penguins_csv, null_values=["NA", ""]).drop_nulls()
    X, y = frame.drop("species"), frame["species"]
    estimator.fit(X, y).save(tmp_path / "first.json")
    loaded = sx.load(tmp_path / "first.json")
    assert repr(loaded) == repr(estimator)
    assert loaded.score(X, y) > 0.97
    for method in ("decision_function", "predict_proba", "transform", "class_log_density", "ambiguous"):
        assert hasattr(loaded, method) == hasattr(estimator, method)
        if hasattr(loaded, method):
            np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(estimator, method)(X))
    loaded.save(tmp_path / "second.json")
    assert (tmp_path / "first.json").read_bytes() == (tmp_path / "second.json").read_bytes()


@pytest.mark.parametrize("damage", [{"kept": [0, 7]}, {"priors": [0.5, -0.5]}, {"whiteners": [[[1.0]]]}])
def test_damaged_gaussians_are_refused(damage, tmp_path):
    path = tmp_path / "model.json"
    sx.QuadraticDiscriminantAnalysis().fit(np.random.default_rng(0).random((20, 2)), [0, 1] * 10).save(path)
    document = json.loads(path.read_text())
    document["scorer"]["gaussians"] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(sx.InputError, match="damaged"):
        sx.load(path)
