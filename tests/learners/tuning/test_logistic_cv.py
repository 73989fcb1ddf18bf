import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, StratifiedKFold, TimeSeriesSplit
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator

import separatrix as sx
from separatrix.learners.fit import prepare
from separatrix.learners.likelihood import LogisticLearner
from separatrix.learners.tuning import logistic_cv, path_fits

CS = np.logspace(-3, 3, 7)
off_the_edge = pytest.mark.filterwarnings("ignore:The held-out log loss is least")


def draw(rows=240, columns=5, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    return X, (X[:, :classes] + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def splits(y, count=3):
    return list(StratifiedKFold(count, shuffle=True, random_state=0).split(y, y))


@pytest.mark.parametrize(("classes", "ratios"), [(2, [0.0]), (3, [0.0]), (2, [0.3, 1.0])])
def test_scores_and_choice_match_scikit_learn(classes, ratios):
    X, y = draw(classes=classes)
    # No C here zeroes every coefficient, since saga would then stop before its intercept had converged.
    shared = {"Cs": CS[2:] * 0.8, "l1_ratios": ratios, "cv": splits(y), "scoring": "neg_log_loss"}
    solver = "saga" if any(ratios) else "newton-cholesky"
    peer = linear_model.LogisticRegressionCV(
        solver=solver, tol=1e-11, max_iter=10_000, use_legacy_attributes=False, random_state=0, **shared
    ).fit(X, y)
    model = sx.LogisticRegressionCV(**shared).fit(X, y)
    assert_allclose(model.scores_, peer.scores_, atol=1e-6)
    assert (model.C_, model.l1_ratio_) == (peer.C_, peer.l1_ratio_)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5)


@pytest.mark.filterwarnings("ignore::separatrix.DataWarning")
def test_each_fold_learns_everything_from_its_own_rows():
    """Means, spreads, knots, levels, word frequencies and class weights would each change these losses."""
    X, y = draw(120)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"a": np.where(rng.random(120) < 0.2, np.nan, X[:, 0]), "b": np.exp(2 * X[:, 1])})
    frame["city"] = rng.integers(0, 40, 120).astype(str)
    frame["note"] = [" ".join(rng.choice(["red", "green", "blue", "grey"], 3)) for _ in y]
    weights = rng.uniform(0.5, 2, 120)
    options = {"missing": "indicate", "standardize": True, "basis": "spline:4", "class_weight": "balanced"}
    options |= {"text": ["note"], "categorical": ["city"]}
    model = sx.LogisticRegressionCV(Cs=[0.1, 5], cv=splits(y), **options).fit(frame, y, weights)
    for scores, (train, test) in zip(model.scores_[:, 0], splits(y), strict=True):
        factors = 1 / np.bincount(y[train], weights[train])
        for score, C in zip(scores, model.Cs_, strict=True):
            alone = sx.LogisticRegression(C=C, **options).fit(frame.iloc[train], y[train], weights[train])
            chances = alone.predict_proba(frame.iloc[test])
            expected = log_loss(y[test], chances, sample_weight=weights[test] * factors[y[test]])
            assert -score == pytest.approx(expected, rel=1e-6)


@off_the_edge
def test_groups_keep_repeated_rows_from_vouching_for_each_other():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 5)
    X, y = rng.standard_normal((40, 60))[groups], (np.arange(40) % 2)[groups]
    assert sx.LogisticRegressionCV(Cs=CS).fit(X, y).path_.mean_loss.min() < np.log(2) / 3
    for cv in (5, GroupKFold(4)):
        assert sx.LogisticRegressionCV(Cs=CS, cv=cv).fit(X, y, groups=groups).path_.mean_loss.min() > 0.6


def test_time_folds_train_only_on_the_past():
    X, y = draw()
    expected = sx.LogisticRegressionCV(Cs=CS, cv=TimeSeriesSplit(3)).fit(X, y).scores_
    model, order = sx.LogisticRegressionCV(Cs=CS, cv="time:3"), np.random.default_rng(0).permutation(len(y))
    assert_allclose(model.fit(X, y).scores_, expected)
    assert_allclose(
        model.fit(X[order], y[order], groups=np.datetime64("2020-01-01") + order).scores_, expected
    )


def test_few_distinct_times_give_fewer_folds():
    X, y = draw()
    model = sx.LogisticRegressionCV(Cs=CS, cv="time")
    assert len(model.fit(X, y, groups=np.arange(240) % 3).scores_) == 2
    with pytest.raises(sx.InputError, match="earliest time"):
        model.fit(X, y, groups=np.zeros(240))


def test_the_path_holds_the_fits_of_all_rows_and_the_rule_reads_it():
    X, y = draw(classes=3)
    Cs = np.logspace(-2, 1, 13)
    model = sx.LogisticRegressionCV(Cs=Cs[::-1], one_standard_error=True).fit(X, y)
    path, losses = model.path_, -model.scores_[:, 0]
    for C, coefficients in zip(Cs, path.coefficients, strict=True):
        assert_allclose(coefficients, sx.LogisticRegression(C=C).fit(X, y).coef_, atol=1e-6)
    assert_allclose(path.mean_loss, losses.mean(axis=0))
    assert_allclose(path.loss_error, losses.std(axis=0, ddof=1) / np.sqrt(5))
    best = path.mean_loss.argmin()
    assert model.C_ == Cs[path.mean_loss <= path.mean_loss[best] + path.loss_error[best]].min() < Cs[best]
    assert_array_equal(model.coef_, sx.LogisticRegression(C=model.C_).fit(X, y).coef_)


@pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
def test_the_default_grid_follows_the_units(ratio):
    X, y = draw(100, 12)
    models = [sx.LogisticRegressionCV(l1_ratios=[ratio], cv=3).fit(X * unit, y) for unit in (1e-6, 1, 1e6)]
    for model in models:
        assert model.Cs_[0] < model.C_ < model.Cs_[-1]
        assert np.abs(model.path_.coefficients[0]).max() < 0.05 * np.abs(model.path_.coefficients[-1]).max()
    if ratio != 0.5:  # the meaning of a mix depends on the units
        assert_allclose([m.path_.mean_loss.min() for m in models], models[1].path_.mean_loss.min(), rtol=1e-6)


def test_the_lasso_path_starts_from_the_class_shares():
    X, y = draw()
    model = sx.LogisticRegressionCV(l1_ratios=[1], cv=splits(y)).fit(X, y)
    assert not model.path_.coefficients[0].any()
    expected = [log_loss(y[test], np.full(len(test), y[train].mean())) for train, test in splits(y)]
    assert_allclose(-model.scores_[:, 0, 0], expected, rtol=1e-10)


def test_an_edge_is_mentioned_only_if_it_matters():
    X, y = draw()
    with pytest.warns(sx.DataWarning, match="largest C tried.*larger values"):
        sx.LogisticRegressionCV(Cs=[1e-4, 1e-3]).fit(X, y)
    with pytest.warns(sx.DataWarning, match="smallest C tried.*smaller values"):
        sx.LogisticRegressionCV(Cs=[10, 100]).fit(*draw(60, 30))
    assert sx.LogisticRegressionCV(Cs=[1e5, 1e6]).fit(X, y).C_ in (1e5, 1e6)
    apart = sx.LogisticRegressionCV().fit(X[:, :1] + 20 * y[:, None], y)
    assert apart.Cs_[-1] == apart.C_


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("wild", [False, True])
def test_carried_derivatives_reach_each_optimum(classes, wild, monkeypatch):
    X, y = draw(600, 6, classes)
    X = X * np.logspace(-2, 3, 6) + 50
    X[:, 5] += 300 * X[:, 1]
    if wild:
        X[7, 5], X[9, 2] = 1e12, -1e9
    monkeypatch.setattr(path_fits, "_can_carry", lambda objective: True)
    learner, Cs = LogisticLearner(), np.logspace(-8, 4, 15)
    for rows in (slice(None), slice(300), slice(8, None)):
        training = prepare(learner, X[rows], y[rows])
        solutions = path_fits.fit_path(learner, training, learner.objective(training), Cs)
        for C, solution in zip(Cs, solutions, strict=True):
            alone = LogisticLearner(C=C)
            reached = C * alone.objective(training).evaluate(solution.theta).value
            assert reached == pytest.approx(alone.train(training).result.objective, rel=1e-9)


def test_a_large_path_takes_under_two_passes_for_each_c():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30_000, 12))
    y = rng.random(len(X)) < expit(X[:, 0] - X[:, 1])
    learner = LogisticLearner()
    training = prepare(learner, X, y)
    objective, Cs = learner.objective(training), np.logspace(-4, 4, 20)
    solutions = list(path_fits.fit_path(learner, training, objective, Cs))
    assert objective.meter.passes < 40
    for C, solution in list(zip(Cs, solutions, strict=True))[::4]:
        peer = linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12).fit(X, y)
        assert_allclose(solution.theta[:-1].T, peer.coef_, atol=1e-5)


def test_storage_does_not_matter_and_a_row_of_no_weight_is_no_row():
    X, y = draw()
    estimator = sx.LogisticRegressionCV(Cs=CS)
    expected = estimator.fit(X, y).scores_
    for container in (sp.csr_matrix, sp.coo_array, pd.DataFrame, pl.DataFrame, np.ndarray.tolist):
        assert_allclose(estimator.fit(container(X), y).scores_, expected, atol=1e-7)
    padded = np.vstack([X, np.full((9, 5), 1e6)]), np.r_[y, [7] * 9], np.r_[np.ones(len(y)), np.zeros(9)]
    assert_allclose(estimator.fit(*padded).scores_, expected, atol=1e-7)


def test_a_class_of_no_weight_is_left_out():
    X, y = draw(classes=3)
    model = sx.LogisticRegressionCV(Cs=CS, cv=splits(y), class_weight={0: 0}).fit(X, y)
    weights = compute_sample_weight({0: 0, 1: 1, 2: 1}, y)
    assert_allclose(model.scores_, sx.LogisticRegressionCV(Cs=CS, cv=splits(y)).fit(X, y, weights).scores_)
    assert model.classes_.tolist() == [1, 2]


def test_the_saved_path_is_bounded_and_holds_no_folds(tmp_path, monkeypatch):
    monkeypatch.setattr(logistic_cv, "_MOST_KEPT", 2 * len(CS))
    X, y = draw()
    model, file = sx.LogisticRegressionCV(Cs=CS, cv=splits(y)).fit(X[:, ::-1], y), tmp_path / "model.json"
    model.save(file)
    loaded = sx.load(file)
    assert (type(loaded), loaded.cv, loaded.C_) == (type(model), None, model.C_)
    assert loaded.path_.terms.tolist() == [3, 4]
    assert_array_equal(loaded.path_.coefficients, model.path_.coefficients)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert str(loaded.summary()) == str(model.summary())
    file.write_text(json.dumps(json.loads(file.read_text())).replace('"terms": [3, 4]', '"terms": [3, 9]'))
    with pytest.raises(sx.InputError, match="path"):
        sx.load(file)


@off_the_edge
def test_fits_that_fall_short_are_reported():
    with pytest.warns(sx.ConvergenceWarning, match="max_iter=1"):
        sx.LogisticRegressionCV(Cs=CS, max_iter=1).fit(*draw())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": 0}, "Cs must be"),
        ({"Cs": 0.5}, "Cs must be a list"),
        ({"Cs": [1, np.inf]}, "Each of Cs"),
        ({"l1_ratios": [2]}, "l1_ratios must be"),
        ({"cv": "time:1"}, "cv must be"),
        ({"scoring": "auc"}, "get_scorer_names"),
        ({"penalty": None}, "no C to choose"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sx.InputError, match=message):
        sx.LogisticRegressionCV(**options).fit(*draw())


def test_a_bad_cell_is_named_by_the_users_row():
    X, y = draw()
    X[233, 2] = np.nan
    with pytest.raises(sx.InputError, match="row 233"):
        sx.LogisticRegressionCV().fit(X, y)


@off_the_edge
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_accepts_it():
    check_estimator(sx.LogisticRegressionCV(Cs=[0.1, 10], cv=2))


def test_tuning_and_comparing_load_no_scikit_learn():
    code = """
import sys, separatrix as sx
from separatrix.learners.fit import fit
from separatrix.learners.tuning.logistic_cv import LogisticCVLearner
X, y = [[x] for x in range(30)], [0] * 10 + [0, 1] * 5 + [1] * 10
fit(LogisticCVLearner(), X, y)
sx.compare(X, y, models=["logistic", "lda"]).best_model()
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("one_standard_error", [False, True])
@pytest.mark.parametrize("unit", [0.01, 1, 100])
def test_the_search_of_a_wide_problem_ends_where_the_whole_grid_does(unit, one_standard_error, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 20)) * np.r_[unit, np.ones(19)]
    y = X[:, 1:].sum(axis=1) / 3 + rng.logistic(size=150) > 0
    whole = sx.LogisticRegressionCV(one_standard_error=one_standard_error).fit(X, y)
    monkeypatch.setattr("separatrix.learners.tuning.logistic_cv._MOST_SWEPT", 0)
    searched = sx.LogisticRegressionCV(one_standard_error=one_standard_error).fit(X, y)
    assert searched.C_ == whole.C_
    assert len(searched.Cs_) <= 5 < len(whole.Cs_)
    tried = np.isin(whole.Cs_, searched.Cs_)
    np.testing.assert_allclose(searched.scores_, whole.scores_[..., tried], atol=1e-3)
    np.testing.assert_allclose(searched.path_.coefficients, whole.path_.coefficients[tried], atol=1e-2)
