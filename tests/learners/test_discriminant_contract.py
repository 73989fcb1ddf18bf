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


@ESTIMATORS
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cell", [0.0, 7.0])
def test_columns_that_say_nothing(estimator, fit_intercept, cell):
    X, y = np.full((30, 2), cell), np.arange(30) % 3 == 0
    model = clone(estimator).set_params(fit_intercept=fit_intercept).fit(X, y)
    assert len(set(model.predict(X))) == 1
    assert model.result_.converged == isinstance(model, sx.LinearSVC)


@ESTIMATORS
def test_a_bad_cell_is_named(estimator):
    with pytest.raises(sx.InputError, match=r"NaN|missing"):
        clone(estimator).fit([[0.0], [np.nan], [2.0]], [0, 1, 1])


def test_scikit_learns_spare_arguments():
    X, y = sx.logic_gate("and")
    svm = sx.LinearSVC(multi_class="ovr", intercept_scaling=10).fit(X, y)
    assert np.array_equal(svm.coef_, sx.LinearSVC().fit(X, y).coef_)
    perceptron = sx.Perceptron(penalty=None, alpha=0.1, n_jobs=-1).fit(X, y)
    assert (type(svm.n_iter_), type(perceptron.n_iter_)) == (int, int)
    for refused in (sx.LinearSVC(multi_class="crammer_singer"), sx.Perceptron(penalty="l2")):
        with pytest.raises(sx.InputError, match=r"use L"):
            refused.fit(X, y)
