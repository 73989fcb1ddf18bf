import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import discriminant_analysis as da
from sklearn import linear_model as lm
from sklearn import svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import separatrix as sx


def data(classes, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((150, 3))
    y = (X @ rng.standard_normal((3, classes)) + rng.gumbel(size=(150, classes))).argmax(axis=1)
    return pd.DataFrame(X * (1, 2, 0.5) + 1, columns=list("uvw")), np.array(list("abc"))[y]


def fitted(estimator, X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.fit(X, y)


def assert_same(first, second, X):
    assert first.predict(X).tolist() == second.predict(X).tolist()
    np.testing.assert_allclose(first.decision_function(X), second.decision_function(X), atol=1e-9)
    assert hasattr(first, "predict_proba") == hasattr(second, "predict_proba")
    if hasattr(first, "predict_proba"):
        np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-9)


SOURCES = {
    "logistic": lambda: lm.LogisticRegression(C=0.3),
    "no intercept": lambda: lm.LogisticRegression(fit_intercept=False),
    "cv": lambda: lm.LogisticRegressionCV(Cs=2, cv=2),
    "svc": lambda: svm.LinearSVC(fit_intercept=False),
    "crammer": lambda: svm.LinearSVC(multi_class="crammer_singer", random_state=0),
    "sgd": lambda: lm.SGDClassifier(random_state=0),
    "perceptron": lambda: lm.Perceptron(),
    "ridge": lambda: lm.RidgeClassifier(),
    "ridge cv": lambda: lm.RidgeClassifierCV(),
    "lda": lambda: da.LinearDiscriminantAnalysis(),
    "scaled": lambda: make_pipeline(StandardScaler(), lm.LogisticRegression()),
    "scaled twice": lambda: make_pipeline(
        StandardScaler(with_mean=False), "passthrough", StandardScaler(with_std=False), svm.LinearSVC()
    ),
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", SOURCES)
def test_there_through_a_file_and_back(name, classes, tmp_path):
    theirs, fresh = fitted(SOURCES[name](), *data(classes)), data(classes, seed=1)[0]
    sx.from_sklearn(theirs, training_prior="uniform").save(tmp_path / "model.json")
    ours = sx.load(tmp_path / "model.json")
    assert_same(ours, theirs, fresh)
    assert ours.predict(fresh[["w", "u", "v"]]).tolist() == theirs.predict(fresh).tolist()
    assert_same(sx.to_sklearn(ours), theirs, fresh)


@pytest.mark.parametrize("theirs", [svm.SVC(kernel="linear"), lm.SGDClassifier("log_loss", random_state=0)])
def test_some_convert_only_with_two_classes(theirs):
    X, y = data(2)
    assert_same(sx.from_sklearn(theirs.fit(X, y), training_prior="uniform"), theirs, X)
    with pytest.raises(sx.InputError, match="one-vs-"):
        sx.from_sklearn(theirs.fit(*data(3)))


def test_other_probabilities_can_be_left_behind():
    X, y = data(2)
    theirs = lm.SGDClassifier("modified_huber", random_state=0).fit(X, y).sparsify()
    with pytest.raises(sx.InputError, match="probabilities=False"):
        sx.from_sklearn(theirs)
    ours = sx.from_sklearn(theirs, probabilities=False)
    assert not hasattr(ours, "predict_proba")
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


class Contrary(lm.Perceptron):
    def predict(self, X):
        return super().predict(-X)


@pytest.mark.parametrize(
    ("theirs", "reason"),
    [
        (DecisionTreeClassifier(), "not a linear classifier"),
        (svm.SVC(), "kernel 'rbf'"),
        (make_pipeline(PolynomialFeatures(), lm.Perceptron()), "PolynomialFeatures"),
        (Contrary(), "highest linear score"),
        (sx.LogisticRegression(), "already"),
    ],
)
def test_refusals_from_sklearn(theirs, reason):
    with pytest.raises(sx.InputError, match=reason):
        sx.from_sklearn(theirs.fit(*data(2)))


def test_an_unfitted_model_is_refused():
    with pytest.raises(sx.InputError, match="not fitted"):
        sx.from_sklearn(lm.LogisticRegression())


@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 3}])
def test_a_corrected_prior_equals_that_of_our_own_fit(class_weight):
    X, y = data(3)
    theirs = lm.LogisticRegression(class_weight=class_weight, solver="newton-cholesky", tol=1e-10).fit(X, y)
    ours = sx.from_sklearn(theirs, training_prior=pd.Series(y).value_counts(normalize=True))
    native, prior = sx.LogisticRegression(class_weight=class_weight).fit(X, y), [0.7, 0.2, 0.1]
    expected = native.with_prior(prior).predict_proba(X)
    np.testing.assert_allclose(ours.with_prior(prior).predict_proba(X), expected, atol=1e-4)


def test_an_unknown_prior_is_never_guessed(tmp_path):
    X, y = data(2)
    sx.from_sklearn(lm.LogisticRegression().fit(X, y)).save(tmp_path / "model.json")
    ours = sx.load(tmp_path / "model.json")
    with pytest.raises(sx.InputError, match="training_prior"):
        ours.with_prior("uniform")
    with pytest.raises(sx.InputError, match="training_prior"):
        sx.estimate_prior(ours, X)


@pytest.mark.parametrize("classes", [2, 3])
def test_our_models_in_sklearn(classes):
    X, y = data(classes)
    X["u"] += 1e12
    calibrated = sx.Calibrated(sx.LinearSVC(), method="temperature").fit(X, y).with_prior({"a": 0.9})
    for ours in calibrated, sx.LinearDiscriminantAnalysis().fit(X, y), sx.LogisticRegression().fit(X, y):
        theirs = sx.to_sklearn(ours)
        assert theirs.predict(X).tolist() == ours.predict(X).tolist()
        np.testing.assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda X, y: sx.ProbitRegression().fit(X, y), "probit"),
        (lambda X, y: sx.QuadraticDiscriminantAnalysis().fit(X, y), "quadratic"),
        (lambda X, y: sx.OneVsRest(sx.LogisticRegression()).fit(X, y), "one-vs-rest"),
        (lambda X, y: sx.LogisticRegression(basis="products").fit(X, y), "basis term"),
        (lambda X, y: sx.LogisticRegression().fit(X.assign(city=y), y), "city=a"),
        (lambda X, y: sx.LogisticRegression().fit(X, y).with_costs({"a": 3}), "costs"),
    ],
)
def test_refusals_to_sklearn(make, reason):
    with pytest.raises(sx.InputError, match=reason):
        sx.to_sklearn(make(*data(3)))
