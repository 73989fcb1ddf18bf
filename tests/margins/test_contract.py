import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import separatrix as sx

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::sklearn.exceptions.SkipTestWarning"
)
ESTIMATORS = pytest.mark.parametrize(
    "estimator",
    [sx.LinearSVC(), sx.LinearSVC(loss="hinge"), sx.Perceptron(), sx.ZeroOneClassifier(max_iter=0)],
    ids=repr,
)


@ESTIMATORS
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert not [
        (r["check_name"], r["exception"]) for r in results if r["status"] not in ("passed", "skipped")
    ]


@ESTIMATORS
def test_saving_keeps_every_bit(estimator, penguins_csv, tmp_path):
    table = pl.read_csv(penguins_csv, null_values="NA")[::3]
    X, y = table.drop("species"), table["species"]
    model = clone(estimator).set_params(missing="indicate").fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = sx.load(tmp_path / "model.json")
    assert np.array_equal(loaded.decision_function(X), model.decision_function(X))
    assert (loaded.get_params(), loaded.result_) == (model.get_params(), model.result_)
    assert not hasattr(loaded, "predict_proba")
