"""Kinds of standard error against R's figures and against their definitions, and profile intervals."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import separatrix as sx
from separatrix.inference.design import Design
from separatrix.inference.revisit import with_errors, with_profile
from separatrix.inference.sandwich import robust_covariance
from separatrix.inference.summary import summarise
from separatrix.learners.fit import fit, prepare
from separatrix.learners.likelihood import LogisticLearner, ProbitLearner
from separatrix.model.file import load_model, save_model
from tests.inference.helpers import by_term, figures, sample, unpenalised, with_ones

R = Path(__file__).parents[3] / "shared" / "glm"
needs_r = pytest.mark.skipif(not R.exists(), reason="R's figures are not beside the repository")


def r_case(name):
    case = json.loads((R / "figures.json").read_text())[name]
    target, columns = case["formula"].split(" ~ ")
    data = pd.read_csv(R / case["data"])
    return data, columns.split(" + "), data[target], case["options"], case["figures"]


def plain_fit(X, y, weights=None, learner=LogisticLearner):
    training = prepare(learner(C=np.inf), X, y, weights)
    return fit(learner(C=np.inf), training), training


@needs_r
@pytest.mark.parametrize(
    "name", ["HC3", "sampling weights", "strata", "sampling weights in clusters", "two-way clusters"]
)
def test_errors_match_r(name):
    data, columns, y, options, expected = r_case(name)
    weights = data[options["sampling_weights"]] if "sampling_weights" in options else None
    cov = options.get("cov", "cluster" if weights is None else "survey")
    design = {"cov": cov, "groups": options.get("cluster"), "strata": options.get("strata")}
    table = unpenalised().fit(data[columns], y, weights).summary(data, y, sample_weight=weights, **design)
    assert_allclose(figures(table, "std_error"), list(expected["std_error"].values()), rtol=1e-5)


@needs_r
def test_profile_intervals_match_r():
    data, columns, y, _, expected = r_case("main effects")
    found = figures(summarise(with_profile(*plain_fit(data[columns], y))), "lower", "upper", "p_value")
    bounds = [list(expected[f"profile_{end}"].values()) for end in ("lower", "upper")]
    assert_allclose(found[:2], bounds, atol=1e-3)
    assert_allclose(found[2, [1, 2, 5]], [expected["drop1"][name] for name in ("age", "lwt", "smoke")], 1e-5)


@pytest.mark.parametrize(("ours", "theirs"), [(LogisticLearner, sm.Logit), (ProbitLearner, sm.Probit)])
def test_a_profile_bound_costs_the_critical_deviance(ours, theirs):
    X, y = sample(0, rows=60)
    design = with_ones(X := X + np.array([30, 0, 0]))
    table = summarise(with_profile(*plain_fit(X, y, learner=ours)), level=0.9)
    for term, bounds in enumerate(figures(table, "lower", "upper").T):
        for bound in bounds:
            rest, offset = np.delete(design, term, 1), bound * design[:, term]
            held = theirs(y, rest, offset=offset).fit(np.linalg.lstsq(rest, -offset)[0], disp=0)
            assert 2 * (table.statistics["log_likelihood"] - held.llf) == pytest.approx(2.70554, abs=1e-3)


def test_a_profile_of_three_classes_tests_as_a_table_of_counts_does():
    counts = np.array([[20, 9, 5], [8, 15, 12]])
    X, y = np.repeat([[0], [1]], 3, axis=0), np.tile([0, 1, 2], 2)
    found = figures(summarise(with_profile(*plain_fit(X, y, counts.ravel()))), "p_value")[1::2]
    tests = [stats.chi2_contingency(counts[:, [0, k]], False, "log-likelihood").pvalue for k in (1, 2)]
    assert_allclose(found, tests, rtol=1e-5)


def scores_and_bread(model, X, y, weights):
    design, p = with_ones(X), expit(model.decision_function(X))
    information = weights * p * (1 - p)
    bread = np.linalg.inv(design.T @ (design * information[:, None]))
    leverage = information * np.einsum("ij,jk,ik->i", design, bread, design)
    return design * (weights * (y - p))[:, None], bread, leverage


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3"])
def test_each_hc_is_its_definition_and_a_count_is_that_many_rows(cov):
    X, y = sample(1, rows=80)
    counts = np.arange(80) % 4
    rows = np.arange(80).repeat(counts)
    model = unpenalised().fit(X, y, counts)
    scores, bread, h = scores_and_bread(model, X[rows], y[rows], 1)
    factors = {"HC0": 1, "HC1": 120 / 116, "HC2": 1 / (1 - h), "HC3": (1 - h) ** -2}[cov]
    table = model.summary(X, y, sample_weight=counts, cov=cov)
    assert_allclose(
        figures(table, "std_error") ** 2, np.diag(bread @ (scores.T * factors) @ scores @ bread), 1e-6
    )
    repeated = unpenalised().fit(X[rows], y[rows]).summary(X[rows], y[rows], cov=cov)
    assert_allclose(figures(table, "p_value"), figures(repeated, "p_value"), rtol=1e-5)


def test_the_two_rows_of_some_trials_are_one_observation():
    rng = np.random.default_rng(2)
    x, successes = rng.normal(size=30), rng.integers(0, 11, 30)
    counts, units = np.column_stack([10 - successes, successes]).ravel(), np.arange(60) // 2
    model, training = plain_fit(x[units, None], np.arange(60) % 2, counts)
    model = with_errors(model, training, Design.of("HC3", rows=60, weights=counts, units=units))
    peer = sm.GLM(np.column_stack([successes, 10 - successes]), with_ones(x), sm.families.Binomial()).fit()
    scores = peer.model.score_obs(peer.params) / (1 - peer.get_influence().hat_matrix_diag)[:, None]
    expected = np.linalg.norm(scores @ peer.cov_params(), axis=0)
    assert_allclose(figures(summarise(model), "std_error"), expected, rtol=1e-5)


def test_a_survey_is_its_definition_from_any_scores_and_is_saved(tmp_path):
    X, y = sample(3)
    weights, strata, clusters = 1.0 + np.arange(300) % 7, np.arange(300) % 4, np.arange(300) % 5
    design = Design.of(rows=300, weights=weights, clusters={"site": clusters}, strata=strata, sampling=True)
    scores, bread, _ = scores_and_bread(unpenalised().fit(X, y, weights), X, y, weights)
    totals = pd.DataFrame(scores).groupby([strata, clusters]).sum().to_numpy().reshape(4, 5, 4)
    expected = np.sqrt(np.diag(bread @ sum(5 * np.cov(each.T) for each in totals) @ bread))
    found = robust_covariance(scores, np.linalg.cholesky(bread), design)
    assert_allclose(np.linalg.norm(found.root, axis=1), expected, rtol=1e-6)
    assert ((found.df > 4) & (found.df <= 16)).all()
    model = with_errors(*plain_fit(X, y, weights), design)
    save_model(model, tmp_path / "model.json")
    table = summarise(load_model(tmp_path / "model.json"))
    assert str(table) == str(summarise(model))
    assert "over 20 groups in 4 strata" in " ".join(table.notes)
    assert_allclose(figures(table, "std_error"), expected, rtol=1e-6)


def test_a_stratum_with_one_cluster_is_refused():
    X, y = sample(4)
    groups = np.arange(300) % 5
    with pytest.raises(sx.InputError, match=r"'north' has only one cluster.*Merge"):
        unpenalised().fit(X, y).summary(
            X, y, cov="survey", groups=groups, strata=np.where(groups, "south", "north")
        )


def test_like_clusters_get_students_t_and_a_column_of_the_clusters_gets_fewer_degrees():
    X, y = sample(5, rows=1200, width=2)
    groups = np.arange(1200) % 8
    X[:, 1] = groups < 2
    table = unpenalised().fit(X, y).summary(X, y, cov="cluster", groups=groups)
    t, df, p, error, lower, estimate = figures(table, "z", "df", "p_value", "std_error", "lower", "estimate")
    assert df[1] == 7
    assert 1 <= df[2] < 3
    assert_allclose(p, 2 * stats.t.sf(np.abs(t), df))
    assert_allclose(estimate - lower, stats.t.ppf(0.975, df) * error)


def test_a_clusters_own_level_is_not_tested():
    X, y = sample(6, rows=800, width=1)
    frame = {"x": X[:, 0], "clinic": np.array(list("abcdefghij"))[np.arange(800) % 10]}
    model, errors = unpenalised().fit(frame, y), {"cov": "cluster", "groups": "clinic"}
    for table in (model.summary(frame, y, **errors), model.marginal_effects(frame, y, **errors)):
        rows = by_term(table)
        assert rows.pop("x")["p_value"] is not None
        assert {(row["note"], row["p_value"], row["lower"]) for row in rows.values()} == {
            ("untestable", None, None)
        }
