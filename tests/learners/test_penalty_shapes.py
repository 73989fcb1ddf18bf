"""Penalty factors, bounds and the group lasso, held to their optimality conditions."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit, softmax

import separatrix as sx
from separatrix.optimize.lasso import proximal


def table(seed=0, classes=2, rows=200):
    generator = np.random.default_rng(seed)
    a, noise = generator.normal(size=(2, rows))
    X = {
        "a": a,
        "twin": 50 + 10 * (a + 0.1 * generator.normal(size=rows)),
        "site": generator.choice(list("pqrs"), rows, p=[0.6, 0.25, 0.1, 0.05]),
        "idle": generator.choice(list("uvw"), rows),
        "noise": noise,
    }
    score = a + 1.5 * (X["site"] == "q") - 0.3 * noise
    return X, (np.outer(score, np.arange(classes)) + generator.gumbel(size=(rows, classes))).argmax(axis=1)


def terms_of(model, X):
    columns = [name.partition("=") for name in model.terms_]
    return np.column_stack([X[name] == level if level else X[name] for name, _, level in columns]).astype(
        float
    )


def assert_optimal(model, A, y, factors, lower, upper, groups, scales):
    """The gradient is a subgradient of the penalty plus an outward push at each bound."""
    W, scores = model.coef_.T, A @ model.coef_.T + model.intercept_
    errors = (
        expit(scores) - y[:, None] if W.shape[1] == 1 else softmax(scores, axis=1) - np.eye(W.shape[1])[y]
    )
    ratio, lower, upper = model.l1_ratio, lower[:, None], upper[:, None]
    slopes = model.C * A.T @ errors + ((1 - ratio) * factors * scales**2)[:, None] * W
    assert ((lower <= W) & (upper >= W)).all()
    assert np.abs(errors.sum(axis=0)).max() < 1e-5
    cells = np.broadcast_to(groups[:, None], W.shape) if model.grouped else np.arange(W.size).reshape(W.shape)
    for cell in np.unique(cells):
        own = cells == cell
        size = np.count_nonzero(own.any(axis=1) * factors)
        weights = np.broadcast_to((ratio * factors * scales)[:, None] * math.sqrt(size), W.shape)[own]
        left, norm = slopes[own], np.linalg.norm(weights * W[own])
        left = left + weights**2 * W[own] / (norm or 1)
        left[((lower == W)[own] & (left > 0)) | ((upper == W)[own] & (left < 0))] = 0
        is_held = (weights > 0) & (norm == 0)
        assert np.linalg.norm(left[is_held] / weights[is_held]) < 1 + 1e-5
        assert np.abs(left[~is_held]).max(initial=0) < 2e-4


@pytest.mark.parametrize("seed", range(24))
def test_any_mix_of_options_is_optimal(seed):
    generator = np.random.default_rng(seed)
    X, y = table(seed, classes=2 + seed % 2)
    ratio = [1.0, 0.5, 1.0, 0.0][seed // 2 % 4]
    factors = {"noise": 0, "a": 2.5, "site": generator.choice([0.3, 1.0]), "idle=v": 3}
    bounds = [
        {"a": (None, 0.2), "site": (-0.1, 0.3), "idle": (0, None)},
        {"idle=u": (0.2, 1), "twin": (0, 0)},
        {},
    ][seed % 3]
    options = {"C": 10 ** generator.uniform(-1.5, 0.5), "standardize": bool(generator.integers(2))}
    model = sx.LogisticRegression(
        l1_ratio=ratio, penalty_factor=factors, bounds=bounds, grouped=bool(ratio and seed % 5), **options
    ).fit(X, y)
    A, columns = terms_of(model, X), [name.partition("=")[0] for name in model.terms_]

    def by_term(given, default):
        return np.array(
            [given.get(t, given.get(c, default)) for t, c in zip(model.terms_, columns, strict=True)], float
        )

    lower, upper = by_term(bounds, (None, None)).T
    scales = np.where([options["standardize"] and "=" not in name for name in model.terms_], A.std(axis=0), 1)
    ends = np.nan_to_num(lower, nan=-np.inf), np.nan_to_num(upper, nan=np.inf)
    assert model.result_.converged
    assert_optimal(
        model, A, y, by_term(factors, 1), *ends, np.unique(columns, return_inverse=True)[1], scales
    )


@pytest.mark.parametrize("grouped", [False, True])
def test_a_working_set_too_large_for_its_hessian(grouped, monkeypatch):
    generator = np.random.default_rng(0)
    A = sp.random_array((300, 400), density=0.03, rng=generator, format="csr")
    y = generator.integers(3, size=300)
    monkeypatch.setattr(proximal, "hessian_cost", lambda _: math.inf)
    monkeypatch.setattr(proximal, "pass_cost", lambda _: 1e7)
    model = sx.LogisticRegression(C=3, l1_ratio=0.9, bounds=(-0.2, 1), grouped=grouped, tol=1e-13).fit(A, y)
    ones = np.ones(400)
    assert (model.coef_ == -0.2).any()
    assert_optimal(model, A.toarray(), y, ones, -0.2 * ones, ones, np.arange(400), ones)


def test_the_group_lasso_keeps_or_drops_a_column_whole():
    X, y = table(rows=400)
    model = sx.LogisticRegression(C=0.1, l1_ratio=1, grouped=True, standardize=True).fit(X, y)
    kept = dict(zip(model.terms_, model.coef_[0] != 0, strict=True))
    assert [kept[f"site={level}"] for level in "pqrs"] == [True] * 4
    assert [kept[f"idle={level}"] for level in "uvw"] == [False] * 3
    with pytest.warns(sx.DataWarning, match="l1_ratio"):
        sx.LogisticRegression(grouped=True).fit(X, y)


def test_bounded_maximum_likelihood_matches_scipy_and_claims_no_interval_at_a_bound():
    X, y = table()
    X = {"a": X["a"], "noise": X["noise"]}
    A = np.column_stack([*X.values(), np.ones(len(y))])
    best = minimize(
        lambda w: np.logaddexp(0, (1 - 2 * y) * (A @ w)).sum(),
        np.zeros(3),
        bounds=[(None, 0.3), (None, None), (None, None)],
        tol=1e-12,
    )
    model = sx.LogisticRegression(C=math.inf, bounds={"a": (None, 0.3)}).fit(X, y)
    assert model.coef_[0, 0] == 0.3
    assert [*model.coef_[0], *model.intercept_] == pytest.approx(best.x, abs=1e-5)
    row = model.summary().to_dicts()[1]
    assert (row["std_error"], row["lower"], row["p_value"]) == (None, None, None)
    loose, plain = (
        sx.LogisticRegression(C=math.inf, bounds=each).fit(X, y).summary() for each in ((-9, 9), None)
    )
    assert loose.to_dicts()[1] == pytest.approx(plain.to_dicts()[1])
    assert loose.statistics == pytest.approx(plain.statistics)


@pytest.mark.parametrize("ratio", [0.0, 1.0])
def test_an_unpenalised_term_that_separates_is_named_unless_a_bound_stops_it(ratio):
    X, y = table()
    X["flag"] = (y == 1) * (X["noise"] > 1.0) * 1.0
    options = {"l1_ratio": ratio, "penalty_factor": {"flag": 0, "a": 0}}
    with pytest.warns(sx.SeparationWarning, match=r"'flag' rules out a class.*penalty_factor"):
        model = sx.LogisticRegression(**options).fit(X, y)
    assert model.result_.status == "separated"
    assert [row["term"] for row in model.summary().to_dicts() if row["estimate"] == math.inf] == ["flag"]
    for most in (3, 500):
        bounded = sx.LogisticRegression(**options, bounds={"flag": (None, most)}).fit(X, y)
        assert (bounded.coef_[0, -1], bounded.result_.converged) == (most, True)


def test_a_lasso_of_three_classes_gives_no_number_for_a_term_that_separates():
    X, y = table(classes=3)
    X["flag"] = (y == 2) * (X["noise"] > 0.5) * 1.0
    with pytest.warns(sx.SeparationWarning, match="'flag'"):
        model = sx.LogisticRegression(l1_ratio=1, penalty_factor={"flag": 0}).fit(X, y)
    assert [row["term"] for row in model.summary().to_dicts() if row["estimate"] is None] == ["flag"] * 3


def test_a_column_with_no_penalty_has_a_reference_level_and_its_own_errors():
    X, y = table(rows=600)
    X = {"site": X["site"], "a": X["a"]}
    free, plain = sx.LogisticRegression(penalty_factor={"site": 0, "a": 0}), sx.LogisticRegression(C=math.inf)
    ours, theirs = (
        each.fit(X, y).summary().to_frame()["estimate", "std_error"].to_numpy() for each in (free, plain)
    )
    assert ours == pytest.approx(theirs, abs=1e-6)


def test_cross_validation_probit_and_the_model_file_keep_the_options(tmp_path):
    X, y = table()
    options = {"penalty_factor": {"noise": 0}, "bounds": {"a": (None, 0.1)}}
    tuned = sx.LogisticRegressionCV(Cs=[1e-4, 0.1, 10], l1_ratios=[1], grouped=True, cv=3, **options).fit(
        X, y
    )
    again = sx.LogisticRegression(C=tuned.C_, l1_ratio=1, grouped=True, **options).fit(X, y)
    assert tuned.coef_ == pytest.approx(again.coef_)
    assert np.flatnonzero(tuned.path_.coefficients[0, 0]).tolist() == [len(tuned.terms_) - 1]
    probit = sx.ProbitRegression(**options).fit({"a": X["a"], "noise": X["noise"]}, y)
    probit.save(tmp_path / "m.json")
    loaded = sx.load(tmp_path / "m.json")
    assert loaded.fit({"a": X["a"], "noise": X["noise"]}, y).coef_[0, 0] == probit.coef_[0, 0] == 0.1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"penalty_factor": {"nois": 0}}, "nearest name to 'nois' is 'noise'"),
        ({"penalty_factor": {"a": -1}}, "0 or more"),
        ({"penalty_factor": [1, 2]}, "each of the 5 columns"),
        ({"bounds": {"a": (1, 0)}}, "lower bound and then an upper"),
        ({"bounds": {"a": (math.nan, 0)}}, "lower bound and then an upper"),
        ({"bounds": {"a": 0}}, "lower bound and then an upper"),
        ({"bounds": (0, None), "solver": "sgd"}, "cannot keep"),
        ({"bounds": (0, None), "firth": True}, "Firth"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(sx.InputError, match=words):
        sx.LogisticRegression(**options).fit(*table())
