"""LogisticRegression as a user meets it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import separatrix as sx
from tests.reference import reference_fit


def data(classes=2, rows=300, width=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, width))
    scores = X @ rng.standard_normal((width, classes)) * 2 / np.sqrt(width)
    return X, (scores + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def peer(**options):
    return linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, max_iter=1000, **options)


@parametrize_with_checks([sx.LogisticRegression()])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 0.01},
        {"C": np.inf},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 5}},
    ],
    ids=str,
)
def test_coefficients_equal_scikit_learn(classes, options):
    X, y = data(classes)
    weights = np.random.default_rng(1).random(len(y))
    ours, theirs = sx.LogisticRegression(**options).fit(X, y, weights), peer(**options).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert_allclose(ours.decision_function(X), X @ ours.coef_.T.squeeze() + ours.intercept_)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_standardize_is_scaling_inside_the_fit(container):
    X, y = data(3)
    X = X * [1e-4, 1, 1e3, 1] + [0, 1e6, 0, 0]
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    scaler = StandardScaler().fit(X, sample_weight=weights)
    theirs = peer(C=0.1).fit(scaler.transform(X), y, weights)
    ours = sx.LogisticRegression(C=0.1, standardize=True).fit(container(X), y, weights)
    assert_allclose(ours.coef_ * scaler.scale_, theirs.coef_, atol=1e-6)


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 5), st.floats(-4, 4))
def test_any_units_and_strength_reach_the_optimum(seed, classes, width, log_C):
    rng = np.random.default_rng(seed)
    X, y = data(classes, 40, width, seed)
    y[:classes] = range(classes)
    X = (X + 10 ** rng.uniform(-1, 6, width)) * 10 ** rng.uniform(-6, 1, width)
    model = sx.LogisticRegression(C=10**log_C).fit(X, y)
    probabilities, objective = reference_fit(X, y, C=10**log_C)
    assert_allclose(model.predict_proba(X), probabilities, atol=1e-7)
    assert model.result_.objective == pytest.approx(objective, rel=1e-10)


def with_wide_indices(X):
    matrix = sp.csr_matrix(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CONTAINERS = [
    np.asfortranarray,
    np.float32,
    read_only,
    sp.csc_array,
    with_wide_indices,
    pd.DataFrame,
    pl.DataFrame,
]


@pytest.mark.parametrize("rows", [300, 120_000])
@pytest.mark.parametrize("container", CONTAINERS, ids=lambda c: c.__name__)
@pytest.mark.usefixtures("tuned")
def test_storage_does_not_matter_and_is_not_changed(container, rows):
    X, y = data(rows=rows, width=10)
    X = (X + 50).astype(np.float32).astype(float)
    given_X = container(X.copy())
    model = sx.LogisticRegression().fit(given_X, y)
    assert_allclose(
        model.predict_proba(given_X), sx.LogisticRegression().fit(X, y).predict_proba(X), atol=2e-5
    )
    assert_array_equal(given_X.toarray() if sp.issparse(given_X) else np.asarray(given_X), X)


@pytest.mark.parametrize(
    "relabel",
    [
        lambda y: np.array(["no", "yes"])[y],
        lambda y: y == 1,
        lambda y: 2 * y - 1,
        lambda y: (y + 1.0).tolist(),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(y == 1, dtype="boolean"),
        lambda y: pd.Categorical(np.array(["a", "b"])[y], ["a", "b", "unused"]),
        lambda y: pl.Series(np.array(["a", "b"])[y], dtype=pl.Categorical),
    ],
)
def test_labels_come_back_as_given(relabel):
    X, y = data()
    plain, model = sx.LogisticRegression().fit(X, y), sx.LogisticRegression().fit(X, relabel(y))
    assert_array_equal(model.coef_, plain.coef_)
    assert model.predict(X).tolist() == list(relabel(plain.predict(X)))


def test_frames_equal_their_dummies_and_score_unseen_levels_as_the_average(penguins_csv):
    table = pd.read_csv(penguins_csv).dropna()
    X, y = table.drop(columns="sex"), table["sex"]
    model, dummies = sx.LogisticRegression().fit(X, y), pd.get_dummies(X, prefix_sep="=", dtype=float)
    assert model.terms_ == sorted(dummies.columns, key=lambda term: X.columns.get_loc(term.split("=")[0]))
    assert_allclose(
        model.predict_proba(X[X.columns[::-1]]), reference_fit(dummies, y.eq("male").to_numpy(int))[0]
    )
    shares = X["island"].value_counts(normalize=True)
    average = sum(share * model.decision_function(X.assign(island=level)) for level, share in shares.items())
    with pytest.warns(sx.DataWarning, match="island.*Atlantis.*333"):
        assert_allclose(model.decision_function(X.assign(island="Atlantis")), average)


@pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")
@pytest.mark.parametrize("classes", [2, 9])
def test_wide_sparse_text_like_data(classes):
    rng = np.random.default_rng(0)
    rows, width = 30_000 if classes > 2 else 110_000, 3000
    words = (width * rng.random((rows, 10)) ** 3).astype(int)
    X = sp.csr_array((np.full(words.size, 0.3), words.ravel(), np.arange(rows + 1) * 10), (rows, width))
    y = (X @ rng.normal(0, 2, (width, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    model, theirs = sx.LogisticRegression().fit(X, y), peer().set_params(tol=1e-9).fit(X, y)
    objective = -theirs.predict_log_proba(X)[np.arange(rows), y].sum() + (theirs.coef_**2).sum() / 2
    assert model.result_.solver in ("dual-ascent", "l-bfgs")
    for result in model.result_, sx.LogisticRegression(solver="newton-cg").fit(X, y).result_:
        assert -1e-9 < result.objective / objective - 1 <= result.gap + 1e-12 < 1e-6


@pytest.mark.parametrize("classes", [2, 3])
def test_wide_dense_data_with_a_rough_hessian(classes):
    X, y = data(classes, 30_000, 400)
    X = X * np.logspace(-2, 3, 400) + 7
    model = sx.LogisticRegression(solver="newton-cg").fit(X, y)
    exact = sx.LogisticRegression(solver="newton-cholesky", warm_start=True)
    exact._model = model._model
    assert_allclose(model.predict_proba(X), exact.fit(X, y).predict_proba(X), atol=1e-4)
    assert model.result_.objective == pytest.approx(exact.result_.objective, rel=1e-8)


def test_pipeline_search_clone_and_pickle():
    X, y = data(3)
    grid = {"logisticregression__C": [1e-4, 1.0]}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), sx.LogisticRegression()), grid, scoring="neg_log_loss"
    )
    best = search.fit(X, y).best_estimator_
    assert best[-1].C == 1
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict_proba(X), best.predict_proba(X))
    with pytest.raises(NotFittedError):
        clone(best[-1]).predict(X)


def test_warm_start_saves_iterations_and_survives_other_data():
    X, y = data()
    model = sx.LogisticRegression(warm_start=True).fit(X + 1e6, y)
    assert model.fit(X + 1e6, y).result_.iterations <= 1
    for other_X, other_y in [(-1e3 * X, y), data(3, width=2)]:
        cold = sx.LogisticRegression().fit(other_X, other_y)
        assert_allclose(model.fit(other_X, other_y).coef_, cold.coef_, atol=1e-9)


def test_falling_short_is_said_with_its_cause():
    X, y = data()
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        result = sx.LogisticRegression(max_iter=1).fit(X, y).result_
    true_gap = 1 - sx.LogisticRegression().fit(X, y).result_.objective / result.objective
    assert (result.converged, result.status, len(result.history)) == (False, "max_iter", 2)
    assert true_gap / 2 < result.gap < 2 * true_gap


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("rows", [300, 300_000])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e200])
@pytest.mark.usefixtures("tuned")
def test_a_bad_cell_is_named(value, rows, container, standardize):
    X, y = data(rows=rows)
    X[rows - 7, 2] = value
    with pytest.raises(sx.InputError, match=rf"x2.*row {rows - 7}"):
        sx.LogisticRegression(standardize=standardize).fit(container(X), y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X, 0 * y), "one class"),
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X, y[:-1]), "300 rows and 299 labels"),
        (lambda X, y: (X, X[:, 0]), "continuous"),
        (lambda X, y: (X, y, np.where(np.arange(300) == 5, -1, 1)), "negative.*row 5"),
        (lambda X, y: (X, y, np.ones(3)), "sample_weight has shape"),
        (lambda X, y: (X, y, y), "one class"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(sx.InputError, match=message):
        sx.LogisticRegression().fit(*change(*data()))


@pytest.mark.parametrize(
    "options", [{"C": 0}, {"C": np.nan}, {"solver": "best"}, {"max_iter": -1}, {"tol": "x"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(sx.InputError, match=next(iter(options))):
        sx.LogisticRegression(**options).fit(*data())
