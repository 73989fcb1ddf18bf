"""A column that is added to the score, against statsmodels and against a coefficient held at one."""

import sqlite3

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import separatrix as sx

INF = float("inf")
LINKS = {
    sx.LogisticRegression: sm.families.links.Logit(),
    sx.ProbitRegression: sm.families.links.Probit(),
}


def table(rows=300, level=0.0):
    """The offset sits between other columns, and goes with one of them."""
    rng = np.random.default_rng(0)
    age, arm = rng.normal(50, 5, rows), rng.choice(["a", "b"], rows)
    exposure = rng.normal(size=rows) + (age - 50) / 10
    y = (exposure - (age - 50) / 8 + (arm == "b") + rng.logistic(size=rows) > 0).astype(int)
    return pd.DataFrame({"age": age, "exposure": exposure + level, "arm": arm}), y


def design(X):
    return np.column_stack([np.ones(len(X)), X["age"], X["arm"] == "b"])


def peer(X, y, estimator=sx.LogisticRegression, weights=None, terms=slice(None), **how):
    family = sm.families.Binomial(LINKS[estimator])
    model = sm.GLM(y, design(X)[:, terms], family, offset=X["exposure"].to_numpy(), freq_weights=weights)
    return model.fit(method="newton", tol=1e-10, disp=False, **how)


def weights_of(model):
    return np.r_[model.intercept_, model.coef_[0]]


def column(summary, name):
    return [row[name] for row in summary.to_dicts()]


@pytest.fixture(scope="module")
def fitted():
    X, y = table()
    return sx.LogisticRegression(C=INF, offset="exposure").fit(X, y), X, y


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("estimator", LINKS)
def test_the_fit_and_its_summary_match_statsmodels(estimator, weighted):
    X, y = table()
    weights = 1 + np.arange(len(y)) % 4.0 if weighted else None
    model, theirs = estimator(C=INF, offset="exposure").fit(X, y, weights), peer(X, y, estimator, weights)
    summary, null = model.summary(), peer(X, y, estimator, weights, slice(1))
    assert model.terms_ == ["age", "arm=b"]
    assert_allclose(weights_of(model), theirs.params, rtol=1e-6)
    assert_allclose(model.predict_proba(X)[:, 1], theirs.fittedvalues, atol=1e-6)
    assert_allclose(column(summary, "std_error"), theirs.bse, rtol=1e-6)
    assert_allclose(summary.statistics["log_likelihood"], theirs.llf, rtol=1e-9)
    assert_allclose(summary.statistics["null_deviance"], null.deviance, rtol=1e-9)
    assert "'exposure'" in str(summary)


@pytest.mark.parametrize("level", [-60, 1000])
@pytest.mark.parametrize("estimator", LINKS)
def test_a_far_offset_moves_only_the_intercept(estimator, level):
    near, far = (estimator(C=INF, offset="exposure").fit(*table(level=at)) for at in (0, level))
    assert_allclose(weights_of(far) + np.array([level, 0, 0]), weights_of(near), rtol=1e-6)
    assert_allclose(*(m.summary().statistics["null_deviance"] for m in (near, far)), rtol=1e-9)


@pytest.mark.parametrize("estimator", LINKS)
def test_one_extreme_offset_only_takes_its_row_out(estimator):
    X, y = table()
    X.loc[0, "exposure"] = 1e6 * (2 * y[0] - 1)
    model = estimator(C=INF, offset="exposure").fit(X, y)
    assert_allclose(weights_of(model), peer(X[1:], y[1:], estimator).params, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (sx.LogisticRegression(solver="newton-cg", tol=1e-14), 1e-6),
        (sx.LogisticRegression(solver="gd", tol=1e-14), 1e-5),
        (sx.LogisticRegression(solver="sgd", random_state=0), 0.05),
        (sx.LossClassifier(), 1e-6),
        (
            sx.LossClassifier(
                sx.losses.Loss(lambda z, t: np.logaddexp(0, z) - t * z + 0.1, lambda z, t: expit(z) - t)
            ),
            1e-5,
        ),
    ],
)
def test_every_solver_reaches_the_same_scores(model, tolerance, fitted):
    exact, X, y = fitted
    model.set_params(C=INF, offset="exposure").fit(X, y)
    assert_allclose(model.decision_function(X), exact.decision_function(X), atol=3 * tolerance)


def test_the_kernels_agree_with_numpy(fitted, monkeypatch):
    exact, X, y = fitted
    monkeypatch.setattr("separatrix.training.problem.COMPILE_ABOVE", 0)
    model = sx.LogisticRegression(C=INF, offset="exposure").fit(X, y)
    assert_allclose(weights_of(model), weights_of(exact), rtol=1e-6)


@pytest.mark.parametrize("level", [0, 30])
def test_partial_fit_approaches_the_optimum(level):
    X, y = table(level=level)
    model = sx.LogisticRegression(C=INF, solver="sgd", random_state=0, offset="exposure")
    for _ in range(30):
        model.partial_fit(X, y, classes=[0, 1])
    assert_allclose(model.predict_proba(X)[:, 1], peer(*table()).fittedvalues, atol=0.03)


def test_it_may_be_the_only_column():
    X, y = table()
    model = sx.LogisticRegression(offset="exposure").fit(X[["exposure"]], y)
    assert_allclose(model.intercept_, peer(X, y, terms=slice(1)).params, rtol=1e-6)
    with pytest.raises(sx.InputError, match="no term to fit"):
        model.set_params(fit_intercept=False).fit(X[["exposure"]], y)


def test_the_lasso_meets_its_conditions_on_an_array():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 9))
    y = X[:, 0] + X[:, 4] + rng.logistic(size=200) > 0
    model = sx.LogisticRegression(C=0.1, l1_ratio=1, offset=4, tol=1e-13).fit(X, y)
    terms, [weights] = np.delete(X, 4, axis=1), model.coef_
    slopes = 0.1 * (y - expit(terms @ weights + model.intercept_ + X[:, 4])) @ terms
    assert 0 < np.count_nonzero(weights) < 8
    assert_allclose(slopes[weights != 0], np.sign(weights[weights != 0]), atol=1e-5)
    assert np.abs(slopes[weights == 0]).max() < 1


def test_firth_maximises_the_penalised_likelihood():
    X, y = table(40)
    X["age"] -= 50
    A = design(X)

    def objective(theta):
        z = A @ theta + X["exposure"].to_numpy()
        information = A.T @ (A * (expit(z) * expit(-z))[:, None])
        return -log_expit((2 * y - 1) * z).sum() - np.linalg.slogdet(information)[1] / 2

    model = sx.LogisticRegression(firth=True, offset="exposure").fit(X, y)
    best = minimize(objective, np.zeros(3), jac="3-point", tol=1e-9)
    assert_allclose(weights_of(model), best.x, atol=1e-6)
    upper = column(model.summary(), "upper")[2]
    profiled = minimize(lambda rest: objective(np.r_[rest, upper]), best.x[:2], jac="3-point", tol=1e-9)
    assert_allclose(2 * (profiled.fun - best.fun), 3.841459, atol=1e-4)


def test_separation_is_a_matter_of_the_terms_alone():
    X, y = table(60)
    perfect = X.assign(exposure=X["exposure"] + 8 * (2 * y - 1))
    model = sx.LogisticRegression(C=INF, offset="exposure").fit(perfect, y)
    assert model.result_.status == "converged"
    assert_allclose(weights_of(model), peer(perfect, y).params, rtol=1e-5)
    y[:5], X["rare"] = 1, np.arange(60) < 5
    with pytest.warns(sx.SeparationWarning, match="rare"):
        model.fit(X, y)
    assert_allclose(weights_of(model)[:3], peer(X[5:], y[5:]).params, rtol=1e-6)


def test_robust_errors_effects_and_intervals(fitted):
    model, X, y = fitted
    robust, theirs = peer(X, y, cov_type="HC0"), peer(X, y)
    assert_allclose(column(model.summary(X, y, cov="sandwich"), "std_error"), robust.bse, rtol=1e-6)
    bounds = theirs.get_prediction(design(X), offset=X["exposure"].to_numpy()).conf_int()
    assert_allclose([each[:, 1] for each in model.predict_proba_interval(X)], bounds.T, atol=1e-6)

    def mean(**changes):
        return theirs.predict(design(X.assign(**changes)), offset=X["exposure"].to_numpy()).mean()

    slope = (mean(age=X["age"] + 1e-4) - mean(age=X["age"] - 1e-4)) / 2e-4
    effects = column(model.marginal_effects(X), "estimate")
    assert_allclose(effects, [slope, mean(arm="b") - mean(arm="a")], rtol=1e-6)


@pytest.mark.parametrize("label", [0, 1])
def test_an_explanation_credits_the_offset_as_it_is(label, fitted):
    model, X, _ = fitted
    why, sign = model.explain(X, label=label), 2 * label - 1
    assert_allclose(why.contributions[:, 1], sign * X["exposure"])
    assert_allclose(
        [why.baseline + why.contributions.sum(axis=1), why.scores], [sign * model.decision_function(X)] * 2
    )


def test_tuning_judges_held_out_rows_with_their_offsets():
    X, y = table()
    train, test = np.arange(200), np.arange(200, 300)
    model = sx.LogisticRegressionCV(Cs=[0.5], cv=[(train, test)], offset="exposure").fit(X, y)
    one = sx.LogisticRegression(C=0.5, offset="exposure")
    logs = one.fit(X[:200], y[train]).predict_log_proba(X[200:])
    assert_allclose(model.scores_.item(), logs[np.arange(100), y[test]].mean(), rtol=1e-6)
    assert_allclose(model.predict_proba(X), one.fit(X, y).predict_proba(X), atol=1e-6)


def test_wrappers_keep_the_offset(fitted):
    exact, X, y = fitted
    inner = sx.LogisticRegression(C=INF, offset="exposure")
    assert_allclose(sx.OneVsRest(inner).fit(X, y).predict_proba(X), exact.predict_proba(X))
    balanced = sx.Balanced(inner, restore_prior=False).fit(X, y)
    expected = peer(X, y, weights=1 / np.bincount(y)[y]).fittedvalues
    assert_allclose(balanced.predict_proba(X)[:, 1], expected, atol=1e-6)
    # A temperature scales the whole score, offset and all.
    calibrated = sx.Calibrated(inner, method="temperature").fit(X, y).decision_function(X)
    assert_allclose(np.corrcoef(calibrated, exact.decision_function(X))[0, 1], 1, rtol=1e-12)


@pytest.mark.parametrize("source", ["scan", "dask"])
def test_data_in_parts_gives_the_same_model(source, fitted, tmp_path):
    exact, X, y = fitted
    whole = X.assign(y=y)
    whole[:100].to_parquet(tmp_path / "a.parquet", index=False)
    whole[100:].to_parquet(tmp_path / "b.parquet", index=False)
    parts = dd.from_pandas(X, npartitions=3)
    given = (sx.scan(tmp_path, target="y"),) if source == "scan" else (parts, y)
    model = sx.LogisticRegression(C=INF, offset="exposure").fit(*given)
    assert_allclose(weights_of(model), weights_of(exact), rtol=1e-6)
    assert_allclose(*(m.summary().statistics["null_deviance"] for m in (model, exact)), rtol=1e-9)
    assert_allclose(model.predict_proba(parts).compute(), exact.predict_proba(X), atol=1e-6)


def test_it_survives_a_file(fitted, tmp_path):
    model, X, _ = fitted
    model.save(tmp_path / "model.json")
    loaded = sx.load(tmp_path / "model.json")
    assert (loaded.offset, str(loaded.summary())) == ("exposure", str(model.summary()))
    assert_allclose(loaded.predict_proba(X[["arm", "exposure", "age"]]), model.predict_proba(X))


def test_the_exports_add_it_and_answer_nothing_without_it():
    runtime = pytest.importorskip("onnxruntime")
    X, y = table()
    model = sx.ProbitRegression(offset="exposure", missing="indicate", basis="poly:2").fit(X, y)
    expected = np.r_[np.nan, model.predict_proba(X)[1:, 1]]
    X.loc[0, "exposure"] = np.nan
    session = runtime.InferenceSession(sx.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {name: X[name].to_numpy() for name in X})[1][:, 1], expected)
    database = sqlite3.connect(":memory:")
    X.to_sql("data", database)
    answers = pd.read_sql(sx.to_sql(model, dialect="sqlite"), database)
    database.close()
    assert_allclose(answers["p_1"], expected)


def test_the_onnx_graph_of_an_array_takes_the_array():
    runtime = pytest.importorskip("onnxruntime")
    X, y = table()
    X = X[["exposure", "age"]].to_numpy()
    model = sx.LogisticRegression(offset=0).fit(X, y)
    session = runtime.InferenceSession(sx.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[1], model.predict_proba(X))


@pytest.mark.parametrize("missing", ["error", "indicate"])
@pytest.mark.parametrize("cell", [np.nan, INF, "long"])
def test_an_unusable_offset_is_named(cell, missing, fitted):
    model, X, y = fitted
    bad = X.assign(exposure=[*X["exposure"][:7], cell, *X["exposure"][8:]])
    for use in (model.predict, lambda X: sx.LogisticRegression(offset="exposure", missing=missing).fit(X, y)):
        with pytest.raises(sx.InputError, match="'exposure'") as caught:
            use(bad)
        assert caught.value.row == 7


@pytest.mark.parametrize(
    "use",
    [
        lambda model, X, y: sx.LogisticRegression(offset="exposure").fit(X, np.arange(len(y)) % 3),
        lambda model, X, y: sx.OneVsOne(sx.ProbitRegression(offset=1)).fit(X, np.arange(len(y)) % 3),
        lambda model, X, y: sx.LogisticRegression(offset=X["exposure"]).fit(X, y),
        lambda model, X, y: sx.LogisticRegression(offset="absent").fit(X, y),
        lambda model, X, y: sx.LogisticRegression(offset="exposure", categorical="exposure").fit(X, y),
        lambda model, X, y: sx.ProbitRegression(offset=1).fit(X.assign(exposure=pd.Timestamp(0)), y),
        lambda model, X, y: sx.to_sklearn(sx.LogisticRegression(offset=1).fit(X[["age", "exposure"]], y)),
        lambda model, X, y: model.boundary(),
        lambda model, X, y: model.signed_distance(X),
        lambda model, X, y: sx.plot.data_space(model, X, y),
    ],
)
def test_what_cannot_be_right_is_refused(use, fitted):
    with pytest.raises(sx.InputError, match="offset"):
        use(*fitted)


@pytest.mark.parametrize("wrap", [lambda inner: inner, sx.Balanced, sx.OneVsRest])
def test_an_offset_follows_the_declared_order_of_the_classes(wrap, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["x", "base"])
    is_bad = (X.sum(axis=1) > rng.logistic(size=80)).to_numpy()
    y = pd.Series(pd.Categorical.from_codes(is_bad * 1, ["good", "bad"], ordered=True))
    estimator = wrap(sx.LogisticRegression(offset="base"))
    right = estimator.fit(X, is_bad).predict_proba(X)[:, 1]
    estimator.fit(X, y).save(tmp_path / "model.json")
    loaded = sx.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(X)[:, 0], right, atol=1e-6)
    np.testing.assert_allclose(loaded.fit(X, y).predict_proba(X)[:, 0], right, atol=1e-6)
    database = sqlite3.connect(":memory:")
    X.to_sql("data", database)
    scored = pd.read_sql(sx.to_sql(loaded, dialect="sqlite"), database)
    database.close()
    np.testing.assert_allclose(scored["p_bad"], right, atol=1e-6)
