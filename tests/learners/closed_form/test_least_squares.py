import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifier

import separatrix as sx
from separatrix.learners.closed_form import least_squares
from tests.hard_cases import cases
from tests.learners.closed_form.exact import least_squares_scores

LS = sx.LeastSquaresClassifier


@pytest.fixture
def iterative(monkeypatch):
    monkeypatch.setattr(least_squares, "_ALWAYS_FACTORISED", 0)
    monkeypatch.setattr(least_squares, "_MOST_FACTORISED", 0)


def test_scores_sum_to_one_but_are_not_probabilities(blobs):
    X, y = blobs
    model = LS().fit(X, y)
    scores = model.class_scores(10 * X)
    assert_allclose(scores.sum(axis=1), 1)
    assert scores.min() < 0 < 1 < scores.max()
    assert not hasattr(model, "predict_proba")
    assert model.result_.objective == pytest.approx(np.square(model.class_scores(X) - np.eye(3)[y]).sum())


def test_a_middle_class_is_masked_where_lda_finds_it():
    y = np.arange(300) % 3
    X = 4.0 * y[:, None] + np.random.default_rng(0).standard_normal((300, 1)) / 2
    assert (LS().fit(X, y).predict(X[y == 1]) == 1).mean() < 0.05
    assert sx.LinearDiscriminantAnalysis().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_ridge_is_scikit_learns(blobs, classes):
    X, y, weights = blobs[0], blobs[1] % classes, np.arange(600) % 4
    ours, theirs = (
        kind(30.0, class_weight={0: 2, 1: 1}).fit(X, y, weights) for kind in (LS, RidgeClassifier)
    )
    scores = ours.decision_function(X)
    assert_allclose(scores if classes == 2 else 2 * scores - 1, theirs.decision_function(X), atol=1e-12)


def test_dependent_columns_get_the_pseudo_inverse(blobs):
    X, y = blobs
    X = np.column_stack([X, X[:, 0], 3 * X[:, 1] - X[:, 2]])
    model, expected = LS().fit(X, y), np.linalg.pinv(np.column_stack([np.ones(600), X]), 1e-10) @ np.eye(3)[y]
    assert_allclose(np.column_stack([model.intercept_, model.coef_]), expected.T, atol=1e-12)


def test_copies_share_a_coefficient_whatever_the_other_units(blobs):
    X, y = blobs[0] * [1e9, 1e-9, 1, 1], blobs[1]
    single, double = LS().fit(X, y).coef_, LS().fit(np.column_stack([X, X[:, 0]]), y).coef_
    assert_allclose(double, single[:, [0, 1, 2, 3, 0]] * [0.5, 1, 1, 1, 0.5], rtol=1e-9)


@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("classes", [2, 3])
def test_wide_sparse_input_needs_no_square_matrix(alpha, classes):
    X, y = sp.random_array((60, 20_000), density=2e-3, rng=0, format="csr"), np.arange(60) % classes
    used = np.unique(X.indices)
    centred = X[:, used].toarray() - X[:, used].mean(axis=0)
    targets = np.eye(classes)[y] - 1 / classes
    expected = centred.T @ np.linalg.pinv(centred @ centred.T + alpha * np.eye(60), 1e-10) @ targets
    model = LS(alpha).fit(X, y)
    assert_allclose(model.coef_[:, used], (np.diff(expected) if classes == 2 else expected).T, atol=1e-10)
    error = np.square(model.class_scores(X) - np.eye(classes)[y]).sum()
    assert model.result_.objective == pytest.approx(error + alpha * np.square(expected).sum(), abs=1e-9)


@pytest.mark.usefixtures("iterative")
@pytest.mark.parametrize(
    "case", [case for case in cases(n=300) if "separated" not in case[0]], ids=lambda c: c[0]
)
def test_the_iterative_path_on_hard_cases(case):
    _, X, y, weights = case
    model = LS().fit(X, y, weights)
    assert model.result_.solver == "cg"
    expected = least_squares_scores(X[:, :5], y, weights, X[20:40, :5])
    assert_allclose(model.class_scores(X[20:40]), expected, atol=1e-6)


@pytest.mark.usefixtures("iterative")
def test_many_sparse_columns_in_mixed_units(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = sp.random_array((400, 100), density=0.1, rng=0, format="csr"), rng.integers(0, 3, 400)
    scaled = X @ sp.diags_array(10.0 ** rng.uniform(-8, 8, 100))
    design = np.column_stack([np.ones(400), X.toarray()])
    expected = design @ np.linalg.lstsq(design, np.eye(3)[y])[0]
    assert_allclose(LS().fit(scaled, y).class_scores(scaled), expected, atol=1e-8)
    monkeypatch.setattr(least_squares, "_MOST_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="Raise alpha"):
        LS(1e-3).fit(scaled, y)


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf, "1", None, [1, 2]])
def test_a_bad_alpha_is_refused(blobs, alpha):
    with pytest.raises(sx.InputError, match="alpha must"):
        LS(alpha).fit(*blobs)
