import ctypes
import os
from itertools import combinations, product

import numpy as np
import pytest

import separatrix as sx
from separatrix.optimize.zero_one import without_debug_lines


def least_error(X, y, weights):
    """In general position a best line passes through two points, and a nudge gets both of them right."""
    best = np.inf
    for first, second in combinations(range(len(y)), 2):
        along = X[second] - X[first]
        wrong = ((X - X[first]) @ [-along[1], along[0]] > 0) != y
        others = np.delete(np.arange(len(y)), [first, second])
        best = min(best, weights[others] @ wrong[others], weights[others] @ ~wrong[others])
    return best


def plane(seed, rows=22):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 2))
    return X, X[:, 0] + rng.standard_normal(rows) > 0, rng.uniform(0.5, 3, rows)


@pytest.mark.parametrize("seed", range(6))
def test_against_brute_force_in_any_units(seed):
    X, y, weights = plane(seed)
    weights = weights if seed % 2 else np.ones(len(y))
    raw = X * [1e7, 1e-4] + [1.7e9, 0]
    model = sx.ZeroOneClassifier(time_limit=np.inf).fit(raw, y, weights)
    assert model.result_.objective == pytest.approx(least_error(X, y, weights))
    assert model.result_.objective == pytest.approx(weights @ (model.predict(raw) != y))
    assert (model.result_.converged, model.result_.gap) == (True, 0)
    assert "±1000" in model.result_.message


def test_three_classes_on_a_line_against_brute_force():
    x, y = np.arange(12.0), np.array([0, 0, 1, 0, 1, 1, 2, 1, 0, 2, 2, 1])
    best = min(
        (np.array(order)[np.digitize(x, cuts)] != y).sum()
        for cuts in combinations(np.arange(-0.5, 12), 2)
        for order in product(range(3), repeat=3)
        if order[0] != order[2]
    )
    assert sx.ZeroOneClassifier(time_limit=np.inf).fit(x[:, None], y).result_.objective == best


def test_xor_needs_a_product():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert sx.ZeroOneClassifier().fit(X, y).score(X, y) == 0.75
    assert sx.ZeroOneClassifier(basis="products").fit(X, y).score(X, y) == 1


def test_equal_rows_with_different_labels():
    model = sx.ZeroOneClassifier().fit([[1.0]] * 5, list("abbab"))
    assert (model.predict([[1.0]]).tolist(), model.result_.objective) == (["b"], 2)


@pytest.mark.parametrize("limit", [{"time_limit": 1e-6}, {"max_iter": 1}])
def test_a_search_cut_short_says_so(limit):
    X, y, _ = plane(0, 90)
    with pytest.warns(sx.ConvergenceWarning, match="Not proved optimal"):
        result = (model := sx.ZeroOneClassifier(**limit).fit(X, y)).result_
    assert result.objective == (model.predict(X) != y).sum()
    assert result.objective * (1 - result.gap) <= least_error(X, y, np.ones(len(y))) <= result.objective


def test_large_data_is_refused():
    with pytest.raises(sx.InputError, match="Take a sample"):
        sx.ZeroOneClassifier().fit(*plane(0, 6000)[:2])


def test_by_default_a_hopeless_search_is_skipped_and_said():
    rng = np.random.default_rng(0)
    X, y = rng.random((50, 8)), rng.integers(4, size=50)
    with pytest.warns(sx.ConvergenceWarning, match="no exact search"):
        model = sx.ZeroOneClassifier().fit(X, y)
    assert model.result_.objective == (model.predict(X) != y).sum()
    assert model.score(X, y) > sx.LogisticRegression(C=1e4).fit(X, y).score(X, y)


@pytest.mark.skipif(os.name != "posix", reason="stdout is filtered only there")
def test_only_the_solvers_debugging_line_is_kept_from_stdout(capfd):
    with without_debug_lines():
        os.write(1, b"before\n")
        ctypes.CDLL(None).puts(b"HighsMipSolverData::transformNewIntegerFeasibleSolution tmpSolver.run();")
    os.write(1, b"after\n")
    assert capfd.readouterr().out == "before\nafter\n"


@pytest.mark.parametrize("weight", [1e-10, 1e-25])
def test_a_negligible_weight_does_not_hide_the_best_boundary(weight):
    X, y = np.arange(12.0)[:, None], np.array([0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1])
    model = sx.ZeroOneClassifier().fit(X, y, np.r_[weight, np.ones(11)])
    assert (model.predict(X) != y)[1:].sum() == 2
