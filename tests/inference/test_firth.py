import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import chi2

import separatrix as sx
from separatrix.inference import profile
from separatrix.learners.likelihood import LogisticLearner
from tests.hard_cases import cases
from tests.inference.helpers import figures, sample, unpenalised, with_ones

PROFILE = "estimate", "std_error", "p_value", "lower", "upper"


def firth(**options):
    return sx.LogisticRegression(firth=True, **options)


def penalised_loss(theta, design, y):
    """The definition, with no derivatives."""
    scores = np.column_stack([np.zeros(len(y)), design @ theta.reshape(-1, design.shape[1]).T])
    logs = log_softmax(scores, axis=1)
    p = np.exp(logs[:, 1:])
    bends = np.einsum("ia,ab->iab", p, np.eye(p.shape[1])) - np.einsum("ia,ib->iab", p, p)
    information = np.einsum("iab,ij,ik->ajbk", bends, design, design).reshape(len(theta), -1)
    return -logs[np.arange(len(y)), y].sum() - np.linalg.slogdet(information)[1] / 2


def direct(X, y, start, held=(), value=()):
    def loss(free):
        return penalised_loss(np.insert(free, held, value) if held else free, with_ones(X), y)

    return minimize(loss, np.delete(start, held or []), method="BFGS", jac="3-point", options={"gtol": 1e-7})


def small(classes, separated):
    X, y = sample(classes, rows=30, width=2, classes=classes)
    return X, np.digitize(X[:, 0], [-0.3, 0.4][: classes - 1]) if separated else y


@pytest.mark.parametrize("separated", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_estimates_bounds_and_tests_match_direct_maximisation(classes, separated):
    X, y = small(classes, separated)
    model = firth().fit(X, y)
    estimates, _, p_values, lower, upper = figures(model.summary(), *PROFILE)
    best = direct(X, y, np.zeros(len(estimates)))
    assert_allclose(estimates, best.x, atol=2e-5)
    assert model.result_.objective == pytest.approx(best.fun, abs=1e-9)
    starts = [best.x]
    if separated and classes == 2:  # this profile has two branches
        starts += list(10 * np.random.default_rng(0).standard_normal((4, 3)))
    for term in (0, 1) if classes == 2 else (4,):
        rises = [
            2 * (min(direct(X, y, start, [term], at).fun for start in starts) - best.fun)
            for at in (lower[term], upper[term], 0.0)
        ]
        assert_allclose(rises[:2], chi2.ppf(0.95, 1), rtol=1e-5)
        assert chi2.sf(rises[2], 1) == pytest.approx(p_values[term], rel=1e-4)


@pytest.mark.parametrize(
    "counts", [[[5, 0], [0, 7]], [[4, 0, 1], [0, 0, 6], [2, 3, 0]], [[1e6, 0], [3, 1e9]]]
)
def test_a_saturated_model_adds_a_half_to_each_cell(counts):
    counts = np.array(counts)
    groups, y = np.indices(counts.shape).reshape(2, -1)
    model = firth(categorical=["g"]).fit({"g": groups}, y, counts.ravel())
    expected = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    assert_allclose(
        model.predict_proba({"g": np.arange(len(counts))}),
        expected,
        rtol=1e-4 if counts.max() > 100 else 1e-7,
    )


def test_weights_sparse_storage_and_c_change_nothing():
    X, y = small(3, True)
    weights = np.arange(30) % 3
    expected = figures(firth().fit(X.repeat(weights, axis=0), y.repeat(weights)).summary(), *PROFILE)
    found = figures(firth(C=1e-3).fit(sp.csr_array(X), y, weights).summary(), *PROFILE)
    assert_allclose(found, expected, rtol=1e-4)


def test_units_offsets_and_aliased_columns_change_nothing():
    X, y = small(2, True)
    expected = figures(firth().fit(X, y).summary(), *PROFILE)[:, 1:]
    with pytest.warns(sx.DataWarning, match="'x2'"):
        model = firth().fit(np.column_stack([1.7e9 + 1e3 * X[:, 0], 1e-9 * X[:, 1], 2 * X[:, 1]]), y)
    found = figures(model.summary(), *PROFILE)
    assert np.isnan(found[:, 3]).all()
    assert_allclose(found[[0, 1, 3, 4], 1:3] * [1e3, 1e-9], expected[[0, 1, 3, 4]], rtol=1e-5)
    assert_allclose(found[2, 1:3], expected[2], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Other terms determine")
@pytest.mark.parametrize(
    ("name", "X", "y", "weights"), [pytest.param(*case, id=case[0]) for case in cases(n=600)]
)
def test_hard_cases_converge(name, X, y, weights):
    model = firth().fit(X, y, weights)
    assert model.result_.converged
    if not name.startswith(("separated", "duplicate", "constant", "one_huge")):
        assert_allclose(model.coef_, unpenalised().fit(X, y, weights).coef_, rtol=0.06)


@pytest.mark.parametrize("seed", range(8))
def test_small_separated_problems_have_complete_profiles(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rng.integers(8, 40), rng.integers(1, 4)))
    y = np.argsort(np.argsort(X.sum(axis=1))) * (2 + seed % 3 // 2) // len(X)
    estimates, _, p_values, lower, upper = figures(firth().fit(X, y).summary(), *PROFILE)
    assert ((lower < estimates) & (estimates < upper)).all()
    assert ((p_values < 0.05) == (lower * upper > 0)).all()


def test_a_bound_is_on_the_best_branch_of_its_profile():
    rng = np.random.default_rng(6)
    X = rng.standard_normal((rng.integers(12, 60), 2))
    y = (X[:, 0] > 0.2).astype(int)
    model = firth().fit(X, y)
    estimates, upper = figures(model.summary(), "estimate", "upper")
    lowest = min(direct(X, y, stretch * estimates, [1], upper[1]).fun for stretch in (0, 1, 4))
    assert 2 * (lowest - model.result_.objective) == pytest.approx(chi2.ppf(0.95, 1), rel=1e-5)


def test_other_levels_and_references():
    X, y = small(3, False)
    model, relabelled = firth().fit(X, y), firth().fit(X, np.where(y == 1, -1, y))
    expected = figures(relabelled.summary(level=0.9), *PROFILE)
    assert_allclose(figures(model.summary(level=0.9, reference=1), *PROFILE), expected, rtol=1e-4)
    fallback = model.summary(level=0.8)
    assert fallback.interval == "wald"
    assert "summary(X, y)" in " ".join(fallback.notes)
    narrow = model.summary(X, y, level=0.8, reference=1)
    assert narrow.interval == "profile"
    assert (figures(narrow, "upper") < expected[-1]).all()


def test_a_large_fit_leaves_its_profile_until_asked(monkeypatch):
    X, y = small(2, True)
    expected = figures(firth().fit(X, y).summary(), *PROFILE)
    monkeypatch.setattr(profile, "_MOST", 0)
    model = firth().fit(X, y)
    assert model.summary().interval == "wald"
    assert_allclose(figures(model.summary(X, y), *PROFILE), expected, rtol=1e-5)


def test_limits_are_stated():
    assert "Firth" in LogisticLearner(firth=True).needs.rows_in_memory
    assert "L1" in LogisticLearner(l1_ratio=0.5).needs.rows_in_memory
    assert LogisticLearner(l1_ratio=0.5, C=np.inf).needs.rows_in_memory == ""
    with pytest.raises(sx.InputError, match="limit of 2,000"):
        firth().fit(sp.eye_array(4, 2500, format="csr"), [0, 1, 0, 1])
    with pytest.warns(sx.ConvergenceWarning, match="max_iter"):
        firth(max_iter=1).fit(*small(2, True))


def test_a_profile_that_overruns_its_budget_waits_for_the_summary(monkeypatch):
    X, y = sx.logic_gate("and")
    expected = figures(sx.LogisticRegression(firth=True).fit(X, y).summary(), *PROFILE)
    monkeypatch.setattr(profile, "_OVERRUN", 1e-3)
    model = sx.LogisticRegression(firth=True).fit(X, y)
    assert "keeps no profile" in str(model.summary())
    assert_allclose(figures(model.summary(X, y), *PROFILE), expected, rtol=1e-4)


def test_the_profile_waits_until_it_is_wanted_and_the_rows_are_never_pickled(monkeypatch):
    X, y = small(2, False)
    with monkeypatch.context() as patch:
        patch.delattr(profile, "firth_profile")
        model = firth().fit(X, y)
    expected, X[:] = figures(firth().fit(X, y).summary(), *PROFILE), 0
    pickled = pickle.dumps(model)
    assert b"FirthProblem" not in pickled
    assert_allclose(figures(pickle.loads(pickled).summary(), *PROFILE), expected)


def test_a_waiting_profile_ignores_later_changes_to_the_arrays():
    X, y = sample(0, rows=30, width=2)
    columns = {"x": X[:, 0].copy(), "exposure": X[:, 1].copy()}
    expected = str(firth(offset="exposure").fit(columns, y).summary())
    model = firth(offset="exposure").fit(columns, y)
    for values in (*columns.values(), y):
        values[:] = values[::-1]
    assert str(model.summary()) == expected


def test_many_rows_give_the_same_steps_pair_by_pair(monkeypatch):
    X, y = small(3, True)
    expected = firth().fit(X, y).coef_
    monkeypatch.setattr("separatrix.inference.firth._IN_CACHE", 60)
    assert_allclose(firth().fit(X, y).coef_, expected, rtol=1e-6)
