import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.svm import SVC

import separatrix as sx
from separatrix.optimize.hinge import fit as hinge_fit
from separatrix.optimize.hinge import systems as hinge_systems
from separatrix.training import problem as training
from tests.hard_cases import cases
from tests.learners.optimality import hinge_lower_bound, objective, squared_hinge_optimum

HARD = pytest.mark.parametrize(
    ("X", "y", "weights"), [pytest.param(*case[1:], id=case[0]) for case in cases()]
)


def noisy(rows=200, width=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, width))
    return X, X @ rng.standard_normal(width) + rng.standard_normal(rows) > 0.5


def words(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    columns = (width ** rng.random(10 * rows)).astype(int) - 1
    X = sp.csr_array((np.full(10 * rows, 0.3), (np.arange(10 * rows) // 10, columns)), shape=(rows, width))
    return X, X @ rng.standard_normal(width) + 0.3 * rng.standard_normal(rows) > 0.2


@pytest.mark.parametrize("C", [0.01, 1.0, 30.0])
def test_hinge_matches_libsvm_with_weights(C):
    X, y = noisy()
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    ours = sx.LinearSVC(loss="hinge", C=C, class_weight={True: 2}).fit(X, y, weights)
    peer = SVC(kernel="linear", C=C, class_weight={True: 2}, tol=1e-9).fit(X, y, weights)
    value = objective(ours, X, y, weights * (1 + y))
    assert value == pytest.approx(objective(peer, X, y, weights * (1 + y)), rel=1e-6)
    assert ours.result_.objective == pytest.approx(value, rel=1e-12)
    assert ours.result_.gap <= 1e-6
    assert ours.support_rows(X, y).tolist() == sorted(peer.support_)


@HARD
def test_hinge_on_hard_cases(X, y, weights):
    model = sx.LinearSVC(loss="hinge").fit(X, y, weights)
    assert objective(model, X, y, weights) == pytest.approx(hinge_lower_bound(model, X, y, weights), rel=1e-6)


@HARD
def test_squared_hinge_on_hard_cases(X, y, weights):
    model = sx.LinearSVC().fit(X, y, weights)
    assert objective(model, X, y, weights, 2) == pytest.approx(squared_hinge_optimum(X, y, weights), rel=1e-8)


def test_nanosecond_timestamps_converge():
    X, y = noisy()
    X[:, 0] = 1.7e18 + 1e16 * X[:, 0]
    model = sx.LinearSVC(loss="hinge").fit(X, y)
    assert objective(model, X, y) == pytest.approx(hinge_lower_bound(model, X, y), rel=1e-6)


def test_every_reported_gap_covers_the_true_one():
    X, y = noisy()
    best = objective(SVC(kernel="linear", tol=1e-9).fit(X, y), X, y)
    history = sx.LinearSVC(loss="hinge").fit(X, y).result_.history
    assert len(history) > 5
    assert all(entry.objective * (1 - entry.gap) <= best * (1 + 1e-12) for entry in history)


def test_merging_far_rows_keeps_the_optimum(monkeypatch):
    X, y = noisy(100_000)
    X = np.column_stack([X * [1, 1e3, 1e-2, 1], np.isin(np.arange(len(y)), np.flatnonzero(y)[:5])])
    merged = sx.LinearSVC(loss="hinge", tol=1e-6).fit(X, y)
    monkeypatch.setattr(hinge_fit, "_LEAST_TALL", 10**9)
    whole = sx.LinearSVC(loss="hinge", tol=1e-6).fit(X, y)
    assert objective(merged, X, y) == pytest.approx(objective(whole, X, y), rel=1e-6)
    assert merged.result_.passes < whole.result_.passes / 2


@pytest.mark.parametrize("route", ["kernel", "diagonal", "dual-descent"])
def test_wide_sparse_routes_match_libsvm(route, monkeypatch):
    X, y = words(400, 3500)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    if route == "diagonal":
        monkeypatch.setattr(hinge_systems, "_MOST_FACTORISED", 10)
    if route == "dual-descent":
        monkeypatch.setattr(training, "COMPILE_ABOVE", 0)
    model = sx.LinearSVC(loss="hinge").fit(X, y)
    peer = SVC(kernel="linear", tol=1e-9).fit(X, y)
    peer_value = (
        np.maximum(1 - (2 * y - 1) * peer.decision_function(X), 0).sum()
        + np.square(peer.coef_.toarray()).sum() / 2
    )
    assert objective(model, X, y) == pytest.approx(peer_value, rel=1e-6)
    assert (model.result_.solver == "dual-descent") == (route == "dual-descent")


@pytest.mark.parametrize(
    "options", [{}, {"standardize": True, "C": 0.01}, {"fit_intercept": False, "C": 100}]
)
def test_dual_descent_on_small_text_matches_the_other_routes(options, monkeypatch):
    X, y = words(300, 1200)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    models = [sx.LinearSVC(loss=loss, **options) for loss in ("hinge", "squared_hinge")]
    expected = [model.fit(X, y, weights).result_.objective for model in models]
    monkeypatch.setattr(training, "COMPILE_ABOVE", 0)
    results = [model.fit(X, y, weights).result_ for model in models]
    assert [result.solver for result in results] == ["dual-descent"] * 2
    assert results[0].objective == pytest.approx(expected[0], rel=2e-6)
    assert results[1].objective == pytest.approx(expected[1], rel=1e-9)


def test_dual_descent_gives_way_beside_raw_columns_and_gaps(monkeypatch):
    X, y = words(300, 1200)
    X = sp.hstack([X, 1e6 * (np.random.default_rng(0).random((300, 1)) + y[:, None] / 5)]).tocsr()
    expected = sx.LinearSVC().fit(X, y).result_.objective
    monkeypatch.setattr(training, "COMPILE_ABOVE", 0)
    assert sx.LinearSVC().fit(X, y).result_.objective == pytest.approx(expected, rel=1e-8)
    X.data[3] = np.nan
    with pytest.raises(sx.InputError, match="NaN"):
        sx.LinearSVC().fit(X, y)


def test_raw_columns_beside_text_reach_the_same_optimum_by_each_route(monkeypatch):
    X, y = words(400, 600)
    X = sp.hstack([X, 1e6 * (np.random.default_rng(0).random((400, 2)) + y[:, None] / 5)]).tocsr()
    values = []
    for most in (3000, 10):
        monkeypatch.setattr(hinge_systems, "_MOST_FACTORISED", most)
        values.append(objective(sx.LinearSVC(loss="hinge").fit(X, y), X, y))
    assert values[0] == pytest.approx(values[1], rel=1e-6)


def test_squared_hinge_near_a_hard_margin():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((40, 150)) * 10 ** rng.uniform(-3, 6, 150), rng.random(40) < 0.5
    hard = sx.LinearSVC(C=np.inf).fit(X, y)
    assert sx.LinearSVC().fit(X, y).result_.objective == pytest.approx(hard.result_.objective, rel=1e-5)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_hard_margin_by_hand(loss):
    X, y = [[0, 0], [-5, 1], [3, 4], [9, 9]], ["a", "a", "b", "b"]
    model = sx.LinearSVC(loss=loss, C=np.inf).fit(X, y)
    assert model.margin_ == pytest.approx([2.5])
    assert model.support_rows(X, y).tolist() == [0, 2]


def test_hard_margin_on_a_thin_raw_gap():
    X, y = load_breast_cancer(return_X_y=True)
    model = sx.LinearSVC(C=np.inf).fit(X, y)
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(1)


def test_hard_margin_is_refused_on_overlap():
    with pytest.raises(sx.InputError, match="finite C"):
        sx.LinearSVC(C=np.inf).fit(*noisy())


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_standardize_and_one_vs_rest(loss):
    X, y = load_iris(return_X_y=True)
    model = sx.LinearSVC(loss=loss, standardize=True).fit(X * [1, 1e4, 1e-4, 1], y)
    scaled = sx.LinearSVC(loss=loss).fit(X / X.std(axis=0), y == 2)
    assert model.coef_[2] * [1, 1e4, 1e-4, 1] * X.std(axis=0) == pytest.approx(scaled.coef_[0], abs=1e-4)


def test_no_intercept_matches_liblinear():
    from sklearn.svm import LinearSVC

    X, y = noisy()
    peer = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6, random_state=0).fit(X, y)
    assert sx.LinearSVC(loss="hinge", fit_intercept=False).fit(X, y).coef_ == pytest.approx(
        peer.coef_, abs=1e-5
    )


def test_an_early_stop_warns():
    with pytest.warns(sx.ConvergenceWarning, match="duality gap"):
        assert sx.LinearSVC(loss="hinge", max_iter=2).fit(*noisy()).result_.status == "max_iter"


@pytest.mark.parametrize("options", [{"penalty": "l1"}, {"solver": "sgd"}, {"dual": "yes"}])
def test_options_that_the_hinge_cannot_honour(options):
    with pytest.raises(sx.InputError, match=next(iter(options))):
        sx.LinearSVC(loss="hinge", **options).fit(*noisy())


def test_support_rows_checks_its_labels():
    X, y = noisy()
    with pytest.raises(sx.InputError, match="not in classes_"):
        sx.LinearSVC().fit(X, y).support_rows(X, np.full(len(y), "x"))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_sms_spam(loss, public_data):
    table = pl.read_csv(public_data / "sms_spam.csv")
    train, test = table[:1674], table[1674:]
    model = sx.LinearSVC(loss=loss, text=["text"]).fit(train.select("text"), train["label"])
    assert model.score(test.select("text"), test["label"]) >= 0.975


@pytest.mark.parametrize("options", [{"penalty": "l1"}, {"solver": "gd"}, {"solver": "sgd"}], ids=str)
def test_the_squared_hinge_reaches_liblinears_objective_by_every_route(options):
    from sklearn.svm import LinearSVC as Liblinear

    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 6))
    signs = np.sign(X[:, 0] - X[:, 1] + rng.standard_normal(200))
    shared = {"penalty": options.get("penalty", "l2"), "C": 0.03, "fit_intercept": False, "random_state": 0}
    ours = sx.LinearSVC(**shared | options).fit(X, signs).coef_[0]
    theirs = Liblinear(**shared, dual=False, tol=1e-10).fit(X, signs).coef_[0]

    def objective(w):
        penalty = np.abs(w).sum() if shared["penalty"] == "l1" else w @ w / 2
        return penalty + 0.03 * (np.maximum(1 - signs * (X @ w), 0) ** 2).sum()

    assert objective(ours) == pytest.approx(
        objective(theirs), rel=2e-4 if "sgd" in options.values() else 1e-8
    )
    assert np.array_equal(ours == 0, theirs == 0)


@pytest.mark.parametrize(("C", "is_descended"), [(1, True), (30, False)])
def test_a_rare_class_among_many_texts(C, is_descended, monkeypatch):
    monkeypatch.setattr("separatrix.training.problem.COMPILE_ABOVE", 0)
    for module in ("hinge.fit", "newton.costs"):
        monkeypatch.setattr(f"separatrix.optimize.{module}.SMALL_TEXT", 0)
    X, y = words(3000, 1000)
    y &= np.arange(len(y)) % 10 == 0
    model, exact = sx.LinearSVC(C=C).fit(X, y), sx.LinearSVC(C=C, solver="newton-cg", tol=1e-13).fit(X, y)
    assert model.result_.objective == pytest.approx(exact.result_.objective, rel=1e-7)
    assert (model.result_.solver == "dual-descent") == is_descended
