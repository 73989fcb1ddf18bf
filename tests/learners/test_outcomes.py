"""Ordinal outcomes and matched sets, against statsmodels, enumeration and known identities."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import separatrix as sx
from separatrix.cli import main

ORDER = ["none", "mild", "severe", "fatal"]
LINKS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def graded(rows=150, seed=0):
    generator = np.random.default_rng(seed)
    data = pd.DataFrame({"age": generator.normal(50, 5, rows), "arm": generator.choice(list("abc"), rows)})
    data["dose"], data["ward"] = generator.normal(size=rows), generator.integers(40, size=rows)
    latent = (data.age - 50) / 5 + (data.arm == "b") + generator.logistic(size=rows)
    return data.assign(code=(code := np.searchsorted([-1, 0.5, 2], latent)), grade=np.array(ORDER)[code])


def terms(data):
    return np.column_stack([data.age, data.arm == "b", data.arm == "c"]).astype(float)


def column(fit, name, **options):
    return np.array([row[name] for row in fit.summary(**options).to_dicts()], float)


def chances(theta, X, link="logit", offset=0.0):
    below = LINKS[link].cdf(theta[X.shape[1] :] - (X @ theta[: X.shape[1]] + offset)[:, None])
    return np.diff(below, prepend=0, append=1)


def row_logs(data, link="logit", offset=0.0):
    return lambda theta: np.log(chances(theta, terms(data), link, offset)[np.arange(len(data)), data.code])


@pytest.mark.parametrize("link", LINKS)
def test_an_ordinal_fit_is_the_maximum_with_its_curvature(link):
    data = graded()
    fit = sx.glm("grade ~ age + arm + offset(dose)", data, order=ORDER, link=link)
    theta, logs = column(fit, "estimate"), row_logs(data, link, data.dose.to_numpy())
    assert [row["term"] for row in fit.summary().to_dicts()][3:] == [
        "none|mild",
        "mild|severe",
        "severe|fatal",
    ]
    assert fit.summary().statistics["aic"] == pytest.approx(12 - 2 * logs(theta).sum())
    assert approx_fprime(theta, lambda t: logs(t).sum(), 1e-7, centered=True) == pytest.approx(0, abs=1e-3)
    errors = np.sqrt(
        np.diag(np.linalg.inv(-approx_hess(theta, lambda t: logs(t).sum(), 2e-5 + 1e-5 * abs(theta))))
    )
    assert column(fit, "std_error") == pytest.approx(errors, rel=5e-3)
    expected = chances(theta, terms(data), link, data.dose.to_numpy())
    assert fit.predict_proba(data) == pytest.approx(expected, abs=1e-12)
    assert fit.predict(data).tolist() == [ORDER[k] for k in expected.argmax(axis=1)]


def test_an_ordinal_fit_matches_statsmodels_and_weights_are_rows(tmp_path):
    data = graded().assign(n=np.arange(150) % 3)
    long = data.loc[data.index.repeat(data.n)]
    theirs = OrderedModel(long.code.to_numpy(), terms(long) - [50, 0, 0], distr="logit").fit(
        method="newton", disp=0
    )
    fit = sx.glm("grade ~ age + arm", data, order=ORDER, weights="n", interval="profile")
    assert column(fit, "estimate")[:3] == pytest.approx(theirs.params[:3], abs=1e-4)
    assert column(fit, "std_error")[:3] == pytest.approx(theirs.bse[:3], rel=1e-3)
    assert fit.contrast({"arm=b": 1, "arm=c": -1}).std_error == pytest.approx(
        theirs.t_test([0, 1, -1, 0, 0, 0]).sd.item(), rel=1e-3
    )
    end = column(fit, "upper")[0]
    held = sx.glm("grade ~ arm + offset(fixed)", data.assign(fixed=end * data.age), order=ORDER, weights="n")
    assert 2 * (theirs.llf - held.summary().statistics["log_likelihood"]) == pytest.approx(3.84146, abs=1e-3)
    null, smaller = (sx.glm(f"grade ~ {rest}", data, order=ORDER, weights="n") for rest in ("1", "age"))
    assert (sx.anova(null, fit).df, sx.anova(null, fit).statistic) == (3, pytest.approx(theirs.llr, abs=1e-4))
    assert fit.drop1(data).to_dicts()[1] == pytest.approx(sx.anova(smaller, fit).to_dicts()[0])
    fit.save(tmp_path / "m.json")
    loaded = sx.load(tmp_path / "m.json")
    assert repr(loaded.summary()) == repr(fit.summary())
    assert np.array_equal(loaded.predict_proba(data), fit.predict_proba(data))


def test_ordinal_sandwiches_effects_and_intervals_follow_the_delta_method():
    data = graded()
    fit, robust = (sx.glm("grade ~ age + arm", data, order=ORDER, cov=cov) for cov in (None, "HC0"))
    theta, X = column(fit, "estimate"), terms(data)
    bread = np.linalg.inv(-approx_hess(theta, lambda t: row_logs(data)(t).sum(), 2e-5 + 1e-5 * abs(theta)))
    scores = approx_fprime(theta, row_logs(data), centered=True)
    assert column(robust, "std_error") == pytest.approx(np.linalg.norm(scores @ bread, axis=0), rel=5e-3)

    def effects(theta):
        pairs = [
            (X + 1e-3 * np.eye(3)[0], X - 1e-3 * np.eye(3)[0], 2e-3),
            (X * [1, 0, 0] + [0, 1, 0], X * [1, 0, 0], 1),
        ]
        return np.concatenate(
            [(chances(theta, a) - chances(theta, b)).mean(axis=0) / by for a, b, by in pairs]
        )

    found = (
        fit.marginal_effects(data)
        .to_frame("pandas")
        .query("term != 'arm=c'")
        .sort_values("term", kind="stable")
    )
    slopes = approx_fprime(theta, effects, centered=True)
    assert found.estimate.to_numpy() == pytest.approx(effects(theta), abs=1e-8)
    assert found.std_error.to_numpy() == pytest.approx(np.sqrt(np.diag(slopes @ bread @ slopes.T)), rel=5e-3)
    slopes = approx_fprime(theta, lambda t: stats.logistic.ppf(chances(t, X[:1])[0]), centered=True)
    margins = stats.logistic.ppf(fit.predict_proba_interval(data[:1])[1]) - stats.logistic.ppf(
        fit.predict_proba(data[:1])
    )
    assert margins[0] == pytest.approx(1.96 * np.sqrt(np.diag(slopes @ bread @ slopes.T)), rel=5e-3)


def test_the_score_test_of_proportional_odds_is_the_textbook_one():
    data = graded()
    fit = sx.glm("grade ~ age + arm", data, order=ORDER)
    theta, X = column(fit, "estimate"), np.column_stack([terms(data), -np.ones(len(data))])
    start = np.concatenate([[*theta[:3], cut] for cut in theta[3:]])

    def general(theta):
        return np.diff(stats.logistic.cdf(-X @ theta.reshape(3, 4).T), prepend=0, append=1).ravel()

    p, slopes = general(start), approx_fprime(start, general, 1e-7, centered=True)
    score = (slopes / p[:, None])[4 * np.arange(len(data)) + data.code].sum(axis=0)
    test = fit.proportional_odds_test(data)
    assert [(row["term"], row["df"]) for row in test.to_dicts()] == [("age", 2), ("arm", 4), ("all terms", 6)]
    assert test.statistic == pytest.approx(
        score @ np.linalg.solve(slopes.T @ (slopes / p[:, None]), score), rel=1e-4
    )
    data = graded(500)
    data.loc[(data.arm == "c") & (data.index % 4 > 0), "grade"] = "mild"
    for options in ({}, {"cluster": "ward"}):
        assert (
            sx.glm("grade ~ age + arm", data, order=ORDER, **options)
            .proportional_odds_test(data)
            .to_dicts()[1]["p_value"]
            < 0.01
        )


@pytest.mark.parametrize("link", LINKS)
def test_an_ordinal_level_at_one_end_is_infinite_and_the_rest_are_their_limits(link):
    data = graded()
    data.loc[data.arm == "c", "grade"] = "fatal"
    with pytest.warns(
        sx.SeparationWarning, match=f"'arm=c' rules out a class in {(data.arm == 'c').sum()} rows"
    ):
        fit = sx.glm("grade ~ age + arm", data, order=ORDER, link=link)
    rest = sx.glm("grade ~ age + arm", data[data.arm != "c"], order=ORDER, link=link)
    assert (fit.result_.status, column(fit, "estimate")[2]) == ("separated", math.inf)
    for name in ("estimate", "std_error"):
        assert np.delete(column(fit, name), 2) == pytest.approx(column(rest, name), rel=1e-5)
    with pytest.warns(sx.SeparationWarning, match="completely separated"):
        assert sx.glm("grade ~ code", graded(), order=ORDER, link=link).result_.status == "separated"


def test_a_papers_table_keeps_the_cuts_and_offers_no_firths_fit():
    data = {"y": [0, 0, 1, 2, 2], "arm": list("aaaab")}
    with pytest.warns(sx.SeparationWarning):
        fit = sx.glm("y ~ arm", data, order=[0, 1, 2])
    cut = next(line for line in fit.summary().to_markdown().splitlines() if line.startswith(r"| 1\|2"))
    assert cut.replace("|", " ").split()[2:] == ["1.10", "-1.16", "to", "3.36", "0.341", "log-odds"]  # log(3)
    assert "Firth" not in str(fit.summary())
    with pytest.raises(sx.InputError, match="Merge sparse levels"):
        fit.contrast({"arm=b": 1})


def test_an_ordinal_level_in_the_middle_is_finite_and_a_copy_is_aliased():
    data = graded().assign(months=lambda data: 12 * data.age)
    data.loc[data.arm == "c", "grade"] = "mild"
    with pytest.warns(sx.DataWarning, match="'months' aliased"):
        fit = sx.glm("grade ~ age + months + arm", data, order=ORDER)
    assert fit.result_.converged
    assert np.isnan(column(fit, "std_error")).tolist() == [False, True] + [False] * 5


def test_an_ordinal_model_is_explained_and_reported(tmp_path):
    data, paths = graded(60), [str(tmp_path / name) for name in ("m.json", "rows.csv", "report.html")]
    fit = sx.glm("grade ~ age + arm", data, order=ORDER)
    why = fit.explain(data)
    assert why.baseline + why.contributions.sum(axis=1) == pytest.approx(terms(data) @ fit.coef_[0])
    assert set(why.labels) == {"fatal"}
    fit.save(paths[0])
    data.to_csv(paths[1], index=False)
    assert main(["report", *paths[:2], "-o", paths[2]]) == 0
    assert "mild|severe" in (tmp_path / "report.html").read_text()


def sets(sizes, seed=0):
    generator = np.random.default_rng(seed)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    data = pd.DataFrame(
        {
            "set": owner,
            "x": generator.normal(size=len(owner)),
            "arm": generator.choice(list("abc"), len(owner)),
        }
    )
    data["case"] = (data.x + np.sin(owner) + generator.logistic(size=len(owner)) > 0).astype(int)
    return data.assign(z=generator.normal(size=len(owner))).sample(frac=1, random_state=0)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_matched_sets_match_statsmodels_and_count_those_left_out(tmp_path):
    data = sets([2, 3, 5, 8] * 10)
    X = np.column_stack([data.x, data.arm == "b", data.arm == "c"]).astype(float)
    theirs = ConditionalLogit(data.case.to_numpy(), X, groups=data.set.to_numpy()).fit(
        method="newton", disp=0
    )
    fit = sx.glm("case ~ x + arm", data, matched="set")
    assert column(fit, "estimate") == pytest.approx(theirs.params, abs=1e-6)
    assert column(fit, "std_error") == pytest.approx(theirs.bse, rel=1e-5)
    uniform, found = (data.groupby("set").case.transform("nunique") == 1).sum(), fit.summary().statistics
    assert (found["rows"], found["left_out"]) == (len(data) - uniform, uniform)
    assert found["log_likelihood"] == pytest.approx(theirs.llf)
    for rest, term in (("x", 1), ("arm", 0)):
        assert fit.drop1(data).to_dicts()[term] == pytest.approx(
            sx.anova(sx.glm(f"case ~ {rest}", data, matched="set"), fit).to_dicts()[0]
        )
    assert sx.anova(sx.glm("case ~ 1", data, matched="set"), fit).df == 3
    fit.save(tmp_path / "m.json")
    assert repr(sx.load(tmp_path / "m.json").summary()) == repr(fit.summary())
    odds = data.assign(odds=np.exp(X @ theirs.params)).groupby("set").odds
    chances = odds.transform(lambda each: each / each.sum()).to_numpy()
    assert fit.predict_proba(data)[:, 1] == pytest.approx(chances, abs=1e-6)
    assert (fit.predict(data) == odds.transform(lambda each: each == each.max())).all()
    for method in (fit.predict, fit.predict_proba, fit.marginal_effects):
        with pytest.raises(sx.InputError, match="within a set"):
            method(data.drop(columns="set"))


def test_matched_offsets_weights_and_sandwiches_against_enumeration():
    data = sets([4, 6] * 12).assign(n=lambda data: 1 + (data.arm == "a"))
    long = data.loc[data.index.repeat(data.n)]

    def logs(beta):
        parts = [((g.x * beta[0] + g.z).to_numpy(), g.case.to_numpy() == 1) for _, g in long.groupby("set")]
        return np.array(
            [s[y].sum() - logsumexp([sum(c) for c in combinations(s, y.sum())]) for s, y in parts]
        )

    fit = sx.glm("case ~ x + offset(z)", data, matched="set", weights="n", cov="HC0")
    beta = column(fit, "estimate")
    above, middle, below = (logs(beta + step) for step in (1e-4, 0, -1e-4))
    scores, information = (above - below) / 2e-4, -(above + below - 2 * middle).sum() / 1e-8
    assert (scores.sum(), middle.sum()) == pytest.approx(
        (0, fit.summary().statistics["log_likelihood"]), abs=1e-6
    )
    assert column(fit, "std_error") == pytest.approx(np.linalg.norm(scores) / information, rel=1e-4)
    with pytest.raises(sx.InputError, match="within one group of 'arm'"):
        sx.glm("case ~ x", data, matched="set", cluster="arm")


def test_one_large_set_gives_fishers_conditional_odds_ratio():
    data = {
        "case": [1, 1, 0, 0],
        "x": [1e9 + 1, 1e9, 1e9 + 1, 1e9],
        "n": [1500, 700, 900, 1900],
        "set": [1] * 4,
    }
    fit = sx.glm("case ~ x", data, matched="set", weights="n")
    ratio = stats.contingency.odds_ratio([[1500, 700], [900, 1900]]).statistic
    assert column(fit, "odds_ratio") == pytest.approx(ratio, rel=1e-7)
    assert column(fit, "std_error") == pytest.approx(
        stats.nchypergeom_fisher(5000, 2400, 2200, ratio).var() ** -0.5, rel=1e-5
    )


@pytest.mark.parametrize("sizes", [[4] * 30, [200, 4, 4, 150]])
def test_separation_within_sets_is_named(sizes):
    data = sets(sizes).assign(level=lambda data: data.set * 3.0)
    data["flag"] = data.level + data.case * (data.z > 0.5)
    with pytest.warns(sx.SeparationWarning, match="'flag' puts a case above a control"):
        fit = sx.glm("case ~ x + flag", data, matched="set")
    rest = sx.glm("case ~ x", data[data.flag == data.level], matched="set")
    assert column(fit, "estimate") == pytest.approx([*column(rest, "estimate"), math.inf], rel=1e-5)
    assert column(fit, "std_error")[0] == pytest.approx(column(rest, "std_error")[0], rel=1e-5)
    with pytest.warns(sx.SeparationWarning, match="every set"):
        sx.glm("case ~ I(level + case + z / 100)", data, matched="set")
    with pytest.warns(sx.DataWarning, match="'level' is constant within the sets"):
        sx.glm("case ~ x + level", data, matched="set")


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("grade ~ age", {"order": ORDER[1:]}, "misses or repeats 'none'"),
        ("grade ~ age", {"order": ORDER, "firth": True}, "Firth"),
        ("grade ~ age + offset(dose)", {}, "offset"),
        ("grade ~ age", {"matched": "ward"}, "cases and controls"),
        ("I(code > 1) ~ age", {"matched": "code"}, "No set of 'code'"),
        ("I(code > 1) ~ age", {"matched": "ward", "link": "probit"}, "logit"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, options, words):
    with pytest.raises(sx.InputError, match=words):
        sx.glm(formula, graded(), **options)
