import pickle
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.validation import has_fit_parameter

import separatrix as sx

PEER = {"solver": "newton-cholesky", "tol": 1e-12}
POINTS = np.random.default_rng(0).uniform(-4, 4, (3000, 4))
schemes = pytest.mark.parametrize("scheme", [sx.OneVsRest, sx.OneVsOne])


@pytest.mark.parametrize("kind", [sx.LogisticRegression, LogisticRegression])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("classes", [2, 3])
def test_both_schemes_match_scikit_learn(blobs, kind, class_weight, classes):
    X, y = blobs[0], np.array(list("cab"))[blobs[1] % classes]
    for ours, theirs in ((sx.OneVsOne, OneVsOneClassifier), (sx.OneVsRest, OneVsRestClassifier)):
        model = ours(kind(class_weight=class_weight, **PEER)).fit(X, y)
        expected = theirs(LogisticRegression(class_weight=class_weight, **PEER)).fit(X, y)
        assert_array_equal(model.predict(POINTS), expected.predict(POINTS))
        if classes == 3:
            assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-6)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


def test_one_vs_rest_has_ambiguous_points_and_argmax_none(blobs):
    model = sx.OneVsRest(sx.LogisticRegression()).fit(*blobs)
    claims = sum(binary.predict(POINTS) for binary in model.estimators_)
    assert {0, 1, 2} <= set(claims)
    assert_array_equal(model.ambiguous(POINTS), claims != 1)
    scores = sx.LogisticRegression().fit(*blobs).decision_function(POINTS)
    assert ((scores == scores.max(axis=1, keepdims=True)).sum(axis=1) == 1).all()


@pytest.mark.parametrize("inner", [sx.LinearDiscriminantAnalysis(), LogisticRegression()], ids=repr)
def test_one_vs_one_is_ambiguous_where_wins_tie(blobs, inner):
    model = sx.OneVsOne(inner).fit(*blobs)
    pairs = zip(combinations(range(3), 2), model.estimators_, strict=True)
    wins = sum(np.eye(3)[np.array(pair)[binary.predict(POINTS)]] for pair, binary in pairs)
    tied = wins.max(axis=1) == 1
    assert tied.any()
    assert_array_equal(model.ambiguous(POINTS), tied)
    assert_array_equal(model.predict(POINTS)[~tied], wins.argmax(axis=1)[~tied])


@schemes
def test_frames_with_levels_that_some_pairs_lack(penguins, scheme):
    X, y = penguins
    model = scheme(sx.LogisticRegression(standardize=True)).fit(X, y)
    assert model.score(X.select(X.columns[::-1]), y) > 0.99


@schemes
def test_a_foreign_estimator_gets_frames_and_cannot_be_saved(penguins, scheme, tmp_path):
    X, y = penguins[0].drop("island", "sex").to_pandas(), penguins[1]
    model = scheme(GaussianNB()).fit(X, y)
    assert list(model.feature_names_in_) == list(X)
    assert pickle.loads(pickle.dumps(model)).score(X, y) > 0.9
    with pytest.raises(sx.InputError, match=r"GaussianNB.*Pickle"):
        model.save(tmp_path / "model.json")
    with pytest.raises(sx.InputError, match="takes no sample_weight"):
        scheme(KNeighborsClassifier()).fit(X, y, np.ones(len(y)))


def test_a_contest_that_falls_short_is_named(penguins):
    with pytest.warns(ConvergenceWarning, match="Gentoo against Adelie"):
        model = sx.OneVsOne(sx.LogisticRegression(max_iter=1)).fit(*penguins)
    assert not model.result_.converged


def test_one_vs_one_can_be_calibrated_and_saved(blobs, tmp_path):
    X, y = blobs
    model = sx.Calibrated(sx.OneVsOne(sx.LeastSquaresClassifier())).fit(X, y)
    model.save(tmp_path / "model.json")
    probabilities = sx.load(tmp_path / "model.json").predict_proba(X)
    assert_array_equal(probabilities, model.predict_proba(X))
    assert_allclose(probabilities.mean(axis=0), np.bincount(y) / len(y), atol=0.03)


@schemes
@pytest.mark.parametrize("labels", [[0, 1, 2], ["a", "b", "c"]])
def test_class_weights_may_name_the_users_classes(blobs, scheme, labels):
    X, y, factors = blobs[0], np.array(labels)[blobs[1]], np.array([30, 1, 2])
    model = scheme(sx.LogisticRegression(class_weight=dict(zip(labels, factors, strict=True)))).fit(X, y)
    expected = scheme(sx.LogisticRegression()).fit(X, y, factors[blobs[1]])
    assert_allclose(model.decision_function(X), expected.decision_function(X))


def test_class_weights_that_could_mean_sides_or_classes_are_explained(blobs):
    with pytest.warns(sx.DataWarning, match="sides 0 and 1"):
        model = sx.OneVsRest(sx.LogisticRegression(class_weight={1: 9}, **PEER)).fit(*blobs)
    expected = OneVsRestClassifier(LogisticRegression(class_weight={1: 9}, **PEER)).fit(*blobs)
    assert_allclose(model.decision_function(POINTS), expected.decision_function(POINTS), atol=1e-6)


@schemes
def test_weights_are_offered_only_if_the_inner_estimator_takes_them(scheme):
    assert has_fit_parameter(scheme(sx.LinearSVC()), "sample_weight")
    assert not has_fit_parameter(scheme(sx.Perceptron()), "sample_weight")
    with pytest.raises(sx.InputError, match="takes no sample_weight"):
        scheme(sx.Perceptron()).fit([[0], [1]], [0, 1], sample_weight=[1, 2])
