"""Hard inputs against exact references, and published tables."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import separatrix as sx
from tests.hard_cases import cases
from tests.learners.closed_form.exact import gaussian_scores, least_squares_scores

LDA, QDA, LS = sx.LinearDiscriminantAnalysis, sx.QuadraticDiscriminantAnalysis, sx.LeastSquaresClassifier
CASES = {name: case for name, *case in cases()}
WIDE = CASES.pop("separated_wide")
BASE = CASES["one_huge_weight"][0]
CASES["signal_in_the_eighth_digit"] = [
    np.column_stack([BASE[:, 1] + 1e-8 * BASE[:, 0], BASE[:, 1:]]),
    *CASES["mixed_units"][1:],
]
CASES["sparse_offset"] = [sp.csr_array(CASES["large_offset"][0]), *CASES["large_offset"][1:]]


def essential(name, X):
    return X[:, :5] if name in ("duplicate_column", "constant_column") else X


def tolerance(name):
    """Scoring a row rounds its cells' products, which here cancel to their eighth digit."""
    return 1e-6 if name == "signal_in_the_eighth_digit" else 1e-9


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("name", CASES)
def test_least_squares_on_hard_cases(name, alpha):
    X, y, weights = CASES[name]
    plain = X if alpha else essential(name, X)
    expected = least_squares_scores(plain, y, weights, plain[20:50], alpha)
    found = LS(alpha).fit(X, y, weights).class_scores(X[20:50])
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance(name))


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, LDA) for name in CASES] + [(name, QDA) for name in CASES if name != "separated_by_a_rare_level"],
)
def test_gaussians_on_hard_cases(name, kind):
    X, y, weights = CASES[name]
    plain = essential(name, X)
    expected = gaussian_scores(plain, y, weights, plain[20:50], kind is LDA)[:, 1]
    found = kind().fit(X, y, weights).decision_function(X[20:50])
    np.testing.assert_allclose(found, expected, rtol=tolerance(name), atol=tolerance(name))


@pytest.mark.parametrize("kind", [LS, LDA, QDA])
@pytest.mark.parametrize("name", ["large_offset", "one_sentinel_cell", "signal_in_a_tiny_difference"])
def test_many_chunks_sorted_by_label_give_the_same(name, kind):
    X, y, _ = CASES[name]
    rows = np.argsort(y).repeat(40)
    expected = kind().fit(X, y).decision_function(X)
    np.testing.assert_allclose(kind().fit(X[rows], y[rows]).decision_function(X), expected, 1e-8, 1e-8)


def test_wide_hard_case():
    X, y, _ = WIDE
    expected = np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (2.0 * y - 1)
    np.testing.assert_allclose(LS().fit(X, y).coef_[0], expected, atol=1e-12)
    with pytest.warns(sx.DataWarning, match="pooled covariance is singular.*shrinkage"):
        model = LDA().fit(X, y)
    means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
    within, share = np.cov((X - means[y]).T, bias=True), model.shrinkage_
    shrunk = (1 - share) * within + share * np.diag(within.diagonal())
    np.testing.assert_allclose(model.coef_[0], np.linalg.solve(shrunk, means[1] - means[0]), atol=1e-10)
    assert model.score(X, y) == 1


@given(st.integers(0, 10**6), st.sampled_from([2, 3, 11]), st.sampled_from([np.array, sp.csr_array]))
def test_random_weighted_problems_match_the_formulas(seed, classes, container):
    rng = np.random.default_rng(seed)
    y = np.arange(8 * classes) % classes
    apart = rng.standard_normal((classes, 2)) * rng.choice([1, 1e3])
    X = (rng.standard_normal((len(y), 2)) + apart[y] + rng.choice([0, 1e6], 2)) * 10.0 ** rng.integers(
        -8, 9, 2
    )
    weights = rng.random(len(y)) * (np.arange(len(y)) > 1)
    for kind in (LDA, QDA):
        logs = kind().fit(container(X), y, weights).predict_log_proba(container(X[:3]))
        expected = gaussian_scores(X, y, weights, X[:3], kind is LDA)
        np.testing.assert_allclose(logs - logs[:, :1], expected, rtol=1e-8, atol=1e-7)
    scores = LS().fit(container(X), y, weights).class_scores(X[:3])
    np.testing.assert_allclose(scores, least_squares_scores(X, y, weights, X[:3]), atol=1e-9)


@pytest.mark.parametrize(("kind", "errors"), [(LS, [252, 308]), (LDA, [167, 257]), (QDA, [6, 244])])
def test_vowel_table(public_data, kind, errors):
    train, test = (pl.read_csv(public_data / f"vowel_{part}.csv") for part in ("train", "test"))
    model = kind().fit(train.drop("y"), train["y"])
    assert [(model.predict(part.drop("y")) != part["y"].to_numpy()).sum() for part in (train, test)] == errors


@pytest.mark.parametrize(("threshold", "counts"), [(0.5, [9644, 23, 252, 81]), (0.2, [9432, 235, 138, 195])])
def test_default_confusion_counts(public_data, threshold, counts):
    table = pl.read_csv(public_data / "default.csv")
    X, y = table.select("balance", "student"), table["default"].to_numpy()
    model = LDA(unbiased=True).fit(X, y)
    flagged = model.predict_proba(X)[:, 1] > threshold
    assert np.bincount(2 * (y == model.classes_[1]) + flagged).tolist() == counts
