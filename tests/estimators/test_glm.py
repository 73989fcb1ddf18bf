"""``glm`` against statsmodels and closed forms, on simulated rows."""

import json
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import separatrix as sx
from separatrix.training import patterns
from separatrix.training.study import study_of

LINKS = {
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
}


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(0), 300
    table = pd.DataFrame(
        {
            "x": rng.standard_normal(rows),
            "z": rng.exponential(size=rows) + 0.2,
            "g": rng.choice(list("abc"), rows),
            "w": rng.integers(0, 4, rows),
            "n": rng.integers(1, 9, rows),
            "site": rng.integers(0, 40, rows),
        }
    )
    score = table["x"] * (table["g"] == "b") + 0.5 * np.log(table["z"])
    return table.assign(
        y=(rng.logistic(size=rows) < score).astype(int),
        s=rng.binomial(table["n"], stats.logistic.cdf(score)),
        k=np.array(["p", "q", "r"])[
            (rng.gumbel(size=(rows, 3)) + np.outer(score, [0, 1, -1])).argmax(axis=1)
        ],
    )


def figures(fit, key="estimate", **options):
    return np.array([row[key] for row in fit.summary(**options).to_dicts()], float)


def peer(formula, data, link="logit", how=(), **options):
    model = smf.glm(formula, data, family=sm.families.Binomial(LINKS[link]()), **options)
    return model.fit(start_params=model.fit().params, method="newton", **dict(how))


@pytest.mark.parametrize("link", LINKS)
def test_links_with_weights_and_an_offset(data, link):
    ours = sx.glm("y ~ g * x + offset(log(z) / 2)", data, link=link, weights="w")
    left_out, data = (data["w"] == 0).sum(), data[data["w"] > 0]
    theirs = peer("y ~ g * x", data, link, freq_weights=data["w"], offset=np.log(data["z"]) / 2)
    assert_allclose(figures(ours), theirs.params, atol=1e-7)
    assert_allclose(figures(ours, "std_error"), theirs.bse, rtol=1e-5)
    assert_allclose(ours.predict_proba(data)[:, 1], theirs.fittedvalues, atol=1e-7)
    summary = ours.summary()
    expected = {"log_likelihood": theirs.llf, "null_deviance": theirs.null_deviance, "aic": theirs.aic}
    assert {key: summary.statistics[key] for key in expected} == pytest.approx(expected)
    assert f"Left out {left_out} rows with no weight." in summary.notes


@pytest.mark.parametrize(
    ("outcome", "options"), [("s", {"trials": "n"}), ("cbind(s, n - s)", {}), ("I(s / n)", {"weights": "n"})]
)
def test_successes_out_of_trials(data, outcome, options):
    ours, theirs = sx.glm(f"{outcome} ~ g + x", data, **options), peer("s + I(n - s) ~ g + x", data)
    assert_allclose(figures(ours), theirs.params, atol=1e-8)
    assert_allclose(figures(ours, "std_error"), theirs.bse, rtol=1e-6)
    expected = {
        "log_likelihood": theirs.llf,
        "deviance": theirs.deviance,
        "null_deviance": theirs.null_deviance,
    }
    expected |= {"aic": theirs.aic, "bic": theirs.bic_llf, "rows": 300, "residual_df": theirs.df_resid}
    assert {key: ours.summary().statistics[key] for key in expected} == pytest.approx(expected)


def test_rounded_shares_keep_the_errors_of_their_trials(data):
    rounded = sx.glm("p ~ x", data.assign(p=(data["s"] / data["n"]).round(3)), weights="n")
    assert_allclose(figures(rounded, "std_error"), peer("s + I(n - s) ~ x", data).bse, rtol=1e-3)


@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cluster": "site"}])
def test_sandwich_errors_of_trials_take_a_row_as_one_observation(data, options):
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": data["site"]}}
    theirs = peer("s + I(n - s) ~ g + x", data, how={"cov_type": "HC0"} if "cov" in options else clusters)
    assert_allclose(
        figures(sx.glm("s ~ g + x", data, trials="n", **options), "std_error"), theirs.bse, rtol=1e-6
    )


def test_multinomial_against_a_baseline_class(data):
    ours = sx.glm("k ~ g + x", data, baseline={"k": "q"})
    coded = data.assign(k=data["k"].map({"q": 0, "p": 1, "r": 2}))
    theirs = smf.mnlogit("k ~ g + x", coded).fit(disp=0)
    assert ours.classes_.tolist() == ["q", "p", "r"]
    assert_allclose(figures(ours), theirs.params.to_numpy().ravel("F"), atol=1e-7)
    assert_allclose(figures(ours, "std_error"), theirs.bse.to_numpy().ravel("F"), rtol=1e-6)
    smaller = smf.mnlogit("k ~ x", coded).fit(disp=0)
    tested = ours.drop1(data).to_dicts()[0]
    assert (tested["df"], tested["statistic"]) == (4, pytest.approx(2 * (theirs.llf - smaller.llf)))
    found, V = ours.contrast({("p", "x"): 1, ("r", "x"): -1}), theirs.cov_params().to_numpy()
    assert found.std_error**2 == pytest.approx(V[3, 3] + V[7, 7] - 2 * V[3, 7])


def test_the_first_declared_class_is_the_reference(data):
    declared = data.assign(y=pd.Categorical.from_codes(data["y"], ["well", "ill"]))
    ours = sx.glm("y ~ x", declared, link="cloglog")
    assert ours.classes_.tolist() == ["well", "ill"]
    assert_allclose(figures(ours), figures(sx.glm("y ~ x", data, link="cloglog")))
    assert_allclose(figures(sx.glm("I(y == 'ill') ~ x", declared, link="cloglog")), figures(ours))


def test_frames_dicts_and_files_give_one_model_of_the_complete_rows(data, tmp_path):
    gapped = data.assign(
        x=data["x"].where(data.index % 10 > 0), g=data["g"].where(data.index % 15 > 0), n=np.nan
    )
    gapped = gapped.assign(old=np.where(data["z"] > 1, "yes", "no"))
    gapped.to_csv(tmp_path / "rows.csv", index=False)
    formula = "y ~ g + x + old"
    expected = sx.glm(formula, gapped.dropna(subset=["x", "g"])).summary().to_frame()
    for given in (gapped, pl.from_pandas(gapped), gapped.to_dict("list"), tmp_path / "rows.csv"):
        fit = sx.glm(formula, given)
        summary = fit.summary()
        assert summary.to_frame()["term"].to_list() == expected["term"].to_list()
        assert_allclose(summary.to_frame()["std_error"], expected["std_error"])
        assert "Left out 40 rows with a gap: 30 in 'x', 20 in 'g'." in summary.notes
        assert summary.statistics["rows"] == fit.marginal_effects(given).statistics["rows"] == 260
        assert fit.drop1(given).to_dicts()[0]["df"] == 2


def test_a_new_row_with_a_gap_has_no_prediction(data):
    fit, new = sx.glm("y ~ g * log(z)", data), {"g": ["a", None, "c"], "z": [None, 1.0, 2.0]}
    with pytest.warns(sx.DataWarning, match="2 rows with a gap"):
        found = fit.predict_proba(new)
    assert_allclose(found, [[np.nan] * 2] * 2 + fit.predict_proba({"g": "c", "z": 2.0}).tolist())
    with pytest.warns(sx.DataWarning, match="2 rows with a gap"):
        logs, (lower, upper) = fit.predict_log_proba(new), fit.predict_proba_interval(new)
    assert_allclose(np.exp(logs), found)
    assert_array_equal((lower < found) & (found < upper), ~np.isnan(lower))
    with pytest.warns(sx.DataWarning, match="1 row with a gap"):
        assert np.isnan(fit.decision_function({"g": "c", "z": None})).all()
    with pytest.raises(sx.InputError, match=r"row 1.* complete rows"):
        fit.predict(new)


def test_drop1_anova_and_contrast(data):
    full, fits = sx.glm("y ~ g * x + ns(z, 2)", data), {}
    for term, formula in {"ns(z, 2)": "y ~ g * x", "g:x": "y ~ g + x + ns(z, 2)"}.items():
        fits[term] = sx.anova(sx.glm(formula, data), full).to_dicts()[0]
    assert full.drop1(data).to_dicts() == [pytest.approx(row) for row in fits.values()]
    ours, theirs = sx.glm("y ~ g * x", data), peer("y ~ g * x", data)
    test, gain = sx.anova(ours, sx.glm("y ~ x", data)), 2 * (theirs.llf - peer("y ~ x", data).llf)
    assert (test.df, test.statistic, test.p_value) == pytest.approx((4, gain, stats.chi2.sf(gain, 4)))
    found, wanted = (
        ours.contrast({"x": 1, "g=b:x": 1, "g=a": 5}, level=0.9),
        theirs.t_test([0, 0, 0, 1, 1, 0]),
    )
    assert_allclose([found.lower, found.upper], wanted.conf_int(0.1)[0], rtol=1e-6)
    assert found.p_value == pytest.approx(float(wanted.pvalue), rel=1e-5)
    alone = sx.glm("y ~ 0 + x", data).drop1(data)
    assert alone.statistic == pytest.approx(2 * (peer("y ~ 0 + x", data).llf + 300 * np.log(2)))


def test_anova_sees_an_interaction_or_offset_that_only_the_smaller_has(data):
    with pytest.raises(sx.InputError, match=r"not nested: the larger cannot reproduce .* 'x:z'"):
        sx.anova(sx.glm("y ~ x * z", data), sx.glm("y ~ x + z + g + n", data))
    assert sx.anova(sx.glm("y ~ g * I(x + z)", data), sx.glm("y ~ g * (x + ns(z, 2))", data)).df == 6
    formulas = "y ~ x + offset(z)", "y ~ x + z"
    assert sx.anova(*(sx.glm(formula, data) for formula in formulas)).df == 1
    fits = [sx.glm(formula, data, cov="HC0") for formula in formulas]
    slope = fits[1].contrast({"z": 1})
    assert sx.anova(*fits).statistic == pytest.approx(((slope.estimate - 1) / slope.std_error) ** 2)


@pytest.mark.parametrize(
    ("outcome", "smaller", "larger", "spelled_out", "options"),
    [
        ("y", "z + x", "z + poly(x, 3)", "z + x + I(x^2) + I(x^3)", {}),
        ("k", "w", "C(w)", "w + I(w == 2) + I(w == 3)", {}),
        ("k", "z", "poly(z, 2)", "z + I(z^2)", {"order": ["r", "p", "q"]}),
        ("y", "1", "0 + g", "g", {}),
        ("y", "0 + z", "z", "0 + z + I(z^0)", {}),
    ],
)
def test_a_robust_anova_does_not_hang_on_the_spelling(data, outcome, smaller, larger, spelled_out, options):
    fits = [
        sx.glm(f"{outcome} ~ {terms}", data, cluster="site", **options)
        for terms in (smaller, larger, spelled_out)
    ]
    expected = sx.anova(fits[0], fits[2])
    for given in (None, data):
        found = sx.anova(*fits[:2], data=given)
        assert (found.df, found.statistic) == (expected.df, pytest.approx(expected.statistic, rel=1e-5))


def test_a_robust_anova_needs_one_kind_of_errors(data):
    with pytest.raises(sx.InputError, match="different kinds of standard error"):
        sx.anova(sx.glm("y ~ x", data), sx.glm("y ~ x + z", data, cov="HC0"))


@pytest.mark.parametrize("design", [{}, {"strata": "g"}, {"strata": "g", "cluster": "w"}])
@pytest.mark.parametrize("by_gap", [False, True])
def test_rows_left_out_of_a_survey_stay_in_its_design(data, design, by_gap):
    """As in R's svyglm, they are draws whose scores are zero. Here one stratum keeps only one cluster."""
    is_in = (data["g"] != "a") | (data["w"] == 0)
    rows = data.assign(x=data["x"].where(is_in)) if by_gap else data.assign(n=data["n"] * is_in)
    fit = sx.glm("y ~ x", rows, sampling_weights="n", **design)
    X, p, weights = sm.add_constant(data[["x"]]), fit.predict_proba(data)[:, 1], data["n"] * is_in
    moves = X.mul(weights * (data["y"] - p), axis=0) @ np.linalg.inv(
        X.T @ X.mul(weights * p * (1 - p), axis=0)
    )
    strata, clusters = (
        data["g"] if design else 0 * data["w"],
        data["w"] if "cluster" in design else data.index,
    )
    totals = moves.groupby([strata, clusters]).sum().groupby(level=0)
    assert_allclose(figures(fit, "std_error") ** 2, (totals.var() * totals.count()).sum(), rtol=1e-6)


@pytest.mark.parametrize(
    ("smaller", "larger", "df"),
    [
        ("x + I(x^2)", "bs(x, df=5)", 3),
        ("ns(z, 2)", "ns(z, 4)", 2),
        ("w + I(w > 1)", "C(w)", 1),
        ("I(g == 'a')", "0 + g + x", 2),
        ("I(x > 0)", "cut(x, c(-Inf, 0, 1, Inf))", 1),
        ("log(z)", "log(2 * z) + x", 1),
        ("I(x^2)", "x + g * z", None),
        ("log(z)", "poly(z, 6) + x * g", None),
        ("ns(z, 2)", "ns(z, 3) + x * g", None),
        ("I(x > 0)", "cut(x, c(-Inf, 0.1, 1, Inf)) * g", None),
        ("z", "0 + z + x + I(x * (g == 'b'))", None),
    ],
)
def test_anova_decides_whether_models_are_nested(data, smaller, larger, df):
    fits = [sx.glm(f"y ~ {terms}", data) for terms in (smaller, larger)]
    for given in (None, data):
        if df is None:
            with pytest.raises(sx.InputError, match="not nested: the larger cannot"):
                sx.anova(*fits, data=given)
        else:
            assert sx.anova(*fits, data=given).df == df


def test_the_data_shows_that_one_column_is_nested_in_another(data, tmp_path):
    data.assign(region=data["n"] > 4).to_csv(path := tmp_path / "rows.csv")
    fits = sx.glm("y ~ region", path), sx.glm("y ~ C(n)", path)
    with pytest.raises(sx.InputError, match="data="):
        sx.anova(*fits)
    assert sx.anova(*fits, data=path).df == 6


def test_any_reference_level_counts_as_zero_in_a_contrast(data):
    fit = sx.glm("y ~ g * x + I(z > 1)", data)
    assert fit.contrast({"x:g=b": 1, "g=a:x": -1, "I(z > 1)=False": 2}) == fit.contrast({"g=b:x": 1})
    with pytest.raises(sx.InputError, match="not a term"):
        fit.contrast({"g=b:x": 1, "g=d:x": -1})


def test_weights_repeat_rows_of_trials_in_every_statistic(data):
    weighted = sx.glm("s ~ x", data, trials="n", weights="w").summary().statistics
    repeated = sx.glm("s ~ x", data.loc[data.index.repeat(data["w"])], trials="n").summary().statistics
    for name in ("aic", "bic", "deviance"):
        assert weighted[name] == pytest.approx(repeated[name])


def test_overdispersed_trials_are_remarked_on():
    rng = np.random.default_rng(0)
    rows = {
        "even": rng.binomial(30, 0.4, 40),
        "clumped": rng.binomial(30, rng.beta(2, 3, 40)),
        "n": [30] * 40,
    }
    notes = [
        sx.glm(f"{outcome} ~ 1", rows, trials="n", cov=cov).summary().notes[-1]
        for outcome, cov in (("clumped", None), ("even", None), ("clumped", "HC1"))
    ]
    assert ["times its 39 degrees" in note for note in notes] == [True, False, False]


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(day >= '2024-01-04')", lambda rows: rows["n"] >= 4),
        ("I(day < as.Date('2024-01-04'))", lambda rows: rows["n"] < 4),
        ("I(n %in% c(1:3, 7))", lambda rows: rows["n"].isin([1, 2, 3, 7])),
        ("scale(z, scale=FALSE)", lambda rows: rows["z"] - rows["z"].mean()),
        (
            "I(z / IQR(z) - quantile(z, 0.9))",
            lambda rows: rows["z"] / stats.iqr(rows["z"]) - rows["z"].quantile(0.9),
        ),
    ],
)
def test_idioms_of_r_are_the_columns_that_they_stand_for(data, term, values):
    rows = data.assign(day=pd.Timestamp("2023-12-31") + pd.to_timedelta(data["n"], "D"), made=values)
    assert_allclose(figures(sx.glm(f"y ~ {term}", rows)), figures(sx.glm("y ~ made", rows)))


def test_a_record_may_hold_the_outcome_and_the_design(data):
    fit = sx.glm("s ~ x", data, trials="n", cluster="site")
    with warnings.catch_warnings(action="error"):
        fit.predict_proba({"x": 1.0, "s": 1, "n": 2, "site": 7})
    with pytest.warns(sx.DataWarning, match=r"key\(s\) 'xx',"):
        fit.predict_proba({"x": 1.0, "s": 1, "xx": 2})


@pytest.mark.parametrize(
    ("term", "bins", "levels"),
    [
        ("cut(n, c(0, 2, 5, Inf))", lambda n: pd.cut(n, [0, 2, 5, 99]), ["(0,2]", "(2,5]", "(5,Inf]"]),
        ("cut(n, 3)", lambda n: pd.cut(n, 3), ["(0.993,3.33]", "(3.33,5.67]", "(5.67,8.01]"]),
        ("cut(n, seq(1, 9, 4), right=F)", lambda n: n >= 5, ["[1,5)", "[5,9)"]),
        ("cut(n, c(1, 4, 8), right=F, include.lowest=T)", lambda n: n >= 4, ["[1,4)", "[4,8]"]),
        ("cut(n, quantile(n), c('a', 'b', 'c', 'd'), TRUE)", lambda n: pd.qcut(n, 4), list("abcd")),
        ("factor(n %% 2, levels=c(1, 0), labels=c('odd', 'even'))", lambda n: n % 2 == 0, ["odd", "even"]),
    ],
)
def test_bins_and_labels_are_those_of_r(data, term, bins, levels, tmp_path):
    sx.glm(f"y ~ {term}", data).save(tmp_path / "m.json")
    fit = sx.load(tmp_path / "m.json")
    assert [*fit.summary().reference_levels.values(), *fit.terms_] == [
        levels[0],
        *(f"{term}={level}" for level in levels[1:]),
    ]
    assert_allclose(fit.predict_proba(data)[:, 1], data["y"].groupby(bins(data["n"])).transform("mean"))
    assert sx.glm(f"y ~ {term}", data, baseline={"n": levels[1]}).terms_[0] == f"{term}={levels[0]}"


@pytest.mark.parametrize("fewest", [0, 10**9])
def test_is_na_keeps_the_rows_with_a_gap(data, fewest, monkeypatch, tmp_path):
    monkeypatch.setattr(patterns, "FEWEST_ROWS", fewest)
    rows = data.assign(n=data["n"].mask(data["x"] > 0.5), g=data["g"].mask(data["z"] > 2))
    rows["w"] = rows["w"].mask(rows.index < 9)
    made = rows.assign(a=rows["n"].isna(), b=rows["n"].fillna(0), c=rows["g"].isna() | (rows["w"] > 2))
    fit = sx.glm("y ~ is.na(n) + ifelse(is.na(n), 0, n) + I(is.na(g) | w > 2)", rows)
    plain = sx.glm("y ~ a + b + c", made[9:])
    assert_allclose(figures(fit, "std_error"), figures(plain, "std_error"))
    assert_allclose(fit.predict_proba(rows[9:]), plain.predict_proba(made[9:]))
    assert [row["term"] for row in fit.marginal_effects(rows).to_dicts()] == ["n", "w"]
    assert fit.drop1(rows).statistic == pytest.approx(plain.drop1(made[9:]).statistic)
    assert_allclose(sx.glm("is.na(n) ~ z", rows).coef_, sx.glm("a ~ z", made).coef_)


def test_a_contrast_refuses_a_name_that_two_coefficients_have(data):
    with pytest.raises(sx.InputError, match="Rename the column"):
        sx.glm("y ~ intercept", data.assign(intercept=data["x"])).contrast({"intercept": 1})


@pytest.mark.parametrize(("outcome", "order"), [("y", None), ("k", ["p", "q", "r"])])
def test_effects_follow_a_column_into_the_offset(data, outcome, order):
    fit = sx.glm(f"{outcome} ~ x + z + g + offset(log(z) + (g == 'b'))", data, order=order)
    found = {row["term"]: row["estimate"] for row in fit.marginal_effects(data).to_dicts()}

    def mean(**cells):
        return fit.predict_proba(data.assign(**cells))[:, -1].mean()

    assert found["z"] == pytest.approx((mean(z=data["z"] + 1e-5) - mean(z=data["z"] - 1e-5)) / 2e-5, abs=1e-7)
    assert found["g=b"] == pytest.approx(mean(g="b") - mean(g="a"))
    assert fit.average_predictions(data, "z", at=[2]).to_dicts()[-1]["estimate"] == pytest.approx(mean(z=2))


def test_robust_errors_get_wald_tests(data):
    theirs = peer("y ~ g + x", data, how={"cov_type": "cluster", "cov_kwds": {"groups": data["site"]}})
    ours, wanted = (
        sx.glm("y ~ g + x", data, cluster="site"),
        theirs.wald_test(np.eye(4)[1:3], scalar=True).statistic,
    )
    for row in (
        ours.drop1(data).to_dicts()[0],
        sx.anova(sx.glm("y ~ x", data, cluster="site"), ours).to_dicts()[0],
    ):
        assert (row["term"], row["df"], row["statistic"]) == ("g", 2, pytest.approx(wanted / 2))
        assert row["p_value"] == pytest.approx(stats.f.sf(wanted / 2, 2, row["error_df"]))
        assert row["error_df"] <= 39


def test_firth_tests_keep_the_penalty_of_the_whole_model(data):
    few = data[:40]
    X, y = pd.get_dummies(few[["x", "g"]], drop_first=True, dtype=float).assign(one=1.0).to_numpy(), few["y"]

    def best(free):
        def loss(values):
            p = stats.logistic.cdf(X[:, free] @ values)
            return -np.log(np.where(y, p, 1 - p)).sum() - np.linalg.slogdet((X.T * p * (1 - p)) @ X)[1] / 2

        return optimize.minimize(loss, np.zeros(len(free))).fun

    fit = sx.glm("y ~ x + g", few, firth=True)
    of_x, of_g = fit.drop1(few).to_dicts()
    assert of_g["statistic"] == pytest.approx(2 * (best([0, 3]) - best([0, 1, 2, 3])), abs=1e-6)
    assert of_x["p_value"] == pytest.approx(figures(fit, "p_value")[1], rel=1e-4)
    assert sx.glm("y ~ x + g", few, firth=True, interval="wald").summary().interval == "wald"


@pytest.mark.parametrize("link", LINKS)
def test_effects_follow_a_column_through_its_terms(data, link):
    fit = sx.glm("y ~ ns(x, 3) + log(z) + g:log(z) + I(site > 20)", data, link=link)
    effects = {row["term"]: row["estimate"] for row in fit.marginal_effects(data).to_dicts()}

    def mean(**cells):
        return fit.predict_proba(data.assign(**cells))[:, 1].mean()

    assert effects["g=b"] == pytest.approx(mean(g="b") - mean(g="a"))
    for name in "xz":
        rise = mean(**{name: data[name] + 1e-6}) - mean(**{name: data[name] - 1e-6})
        assert effects[name] == pytest.approx(rise / 2e-6, rel=1e-4)


@pytest.mark.parametrize(
    ("outcome", "options"),
    [*(("y", {"link": link}) for link in LINKS), ("s", {"trials": "n"}), ("k", {}), ("y", {"weights": "n"})],
)
def test_separation_is_proved_and_named(data, outcome, options):
    is_cell = (data["g"] == "c") & (data["x"] > 0)
    rows = data.assign(
        y=data["y"].mask(is_cell, 1), s=data["s"].mask(is_cell, data["n"]), k=data["k"].mask(is_cell, "r")
    )
    with pytest.warns(sx.SeparationWarning, match=r"'g=c:I\(x > 0\)=True'") as caught:
        fit = sx.glm(f"{outcome} ~ g * I(x > 0)", rows, **options)
    assert caught[0].message.option != "C"
    assert figures(fit)[-1] == np.inf
    assert np.isfinite(figures(fit, "std_error")[:5]).all()
    with pytest.raises(sx.InputError, match="infinite"):
        fit.contrast({(fit.classes_[-1], "g=c:I(x > 0)=True"): 1})


@pytest.mark.parametrize(
    ("outcome", "options"),
    [("y", {"weights": "w", "cluster": "site"}), ("s", {"trials": "n"}), ("k", {"interval": "profile"})],
)
def test_merging_equal_rows_changes_nothing(data, outcome, options, monkeypatch):
    rows = data.assign(
        rare=data.index < 7, y=data["y"].mask(data.index < 7, 0), s=data["s"].mask(data.index < 7, 0)
    )
    formula, found = (
        f"{outcome} ~ g + floor(w / 2) + " + ("rare + offset(w / 9)" if outcome != "k" else "w"),
        [],
    )
    for fewest in (10**9, 0):
        monkeypatch.setattr(patterns, "FEWEST_ROWS", fewest)
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = sx.glm(formula, rows, **options)
        found.append(
            (fit, [str(warning.message) for warning in caught], study_of(fit._fitted, rows).census.rows)
        )
    (plain, said, whole), (merged, said_again, fewer) = found
    assert (said_again, merged.summary().notes) == (said, plain.summary().notes)
    assert fewer < whole / 3
    assert merged.summary().statistics == pytest.approx(plain.summary().statistics)
    for key in ("estimate", "std_error", "lower"):
        assert_allclose(figures(merged, key), figures(plain, key), rtol=1e-5)


def test_an_empty_cell_of_an_interaction_is_aliased(data):
    rows = data[(data["g"] != "c") | (data["x"] < 0)]
    with pytest.warns(sx.DataWarning, match=r"g=c:I\(x > 0\)=True"):
        fit = sx.glm("y ~ g * I(x > 0)", rows)
    assert (fit.summary().to_dicts()[-1]["note"], fit.drop1(rows).df) == ("aliased", 1)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("n ~ x", {"trials": "s"}, r"more successes than trials in row \d+"),
        ("z ~ x", {"trials": "site"}, "more successes than trials|not whole"),
        ("I(s / n) ~ x", {}, "shares .*trials"),
        ("k ~ x", {"order": ["p", "q"]}, "misses or repeats 'r'"),
        ("k ~ x", {"order": ["p", "q", "rr"]}, "nearest name to 'rr' is 'r'"),
        ("k ~ x", {"link": "probit"}, "is for two"),
        ("k ~ x + offset(z)", {}, "added to one score"),
        ("y ~ x", {"strata": "site", "cluster": "site"}, "only one cluster.*Merge"),
        ("y ~ x", {"cluster": "sight"}, "nearest name to 'sight' is 'site'"),
        ("y ~ x", {"weights": "x"}, r"The weight 'x' is negative .* in row \d"),
        ("y ~ x", {"weights": np.ones(300)}, "name of a column"),
        ("y ~ x", {"weights": "w", "sampling_weights": "w"}, "not both"),
        ("y ~ x", {"firth": True, "cov": "HC3"}, "not both"),
        ("y ~ x", {"cov": "HC3", "interval": "profile"}, "Profile intervals need"),
        ("y ~ g", {"baseline": {"g": "d"}}, "no level 'd'"),
        ("y ~ w", {"baseline": {"w": 1}}, r"Write C\(w\)"),
        ("k ~ x", {"order": ["p", "q", "r"], "baseline": {"k": "q"}}, "no reference but the lowest"),
        ("s ~ x", {"trials": "n", "baseline": {"s": 1}}, "count the failures"),
        ("y ~ x", {"family": "binomial"}, "link='probit'"),
        ("y ~ x", {"clusters": "site"}, "nearest name to 'clusters' is 'cluster'"),
        ("y ~ cut(n, c(1, 4, 8))", {}, r"row \d+ and \d+ more: 1 lies in no bin"),
        ("y ~ cut(n, c(1, 1, 8))", {}, "different numbers"),
        ("y ~ factor(w, levels=c(0, 1), labels=c('a', 'b'))", {}, "also has '2' and '3'|also has '2', '3'"),
        ("y ~ factor(w, levels=0:2)", {}, "also has '3'. List every level"),
        ("relevel(factor(k), 'q') ~ x", {}, "reference class goes in baseline"),
        ("y ~ x", {"firth": True, "weights": "z"}, "'z' is not all whole numbers"),
        ("y ~ x + strata(site)", {}, "Name the column in matched"),
        ("y ~ I(x > '2021-01-01')", {}, "only a column of dates"),
        ("cut(n, 2, c('a', 'b')) ~ x", {}, "counts its bins"),
        ("y ~ x", {"link": "log"}, "risk ratios"),
        ("y ~ x + is.na(x)", {}, r"ifelse\(is.na"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(data, formula, options, words):
    with pytest.raises(sx.InputError, match=words):
        sx.glm(formula, data, **options)


def test_only_nested_models_of_the_same_rows_are_compared(data):
    rows = data.sort_values("y").reset_index(drop=True)
    gapped = rows.assign(z=rows["z"].where(rows.index > 0))
    larger = sx.glm("y ~ x + z", gapped)
    assert sx.anova(sx.glm("y ~ x", gapped.dropna()[::-1]), larger).df == 1
    for smaller, words in [
        (sx.glm("y ~ x", gapped), r"different rows \(300 and 299\).*gap in 'z'"),
        (sx.glm("y ~ x", rows.drop(index=1)), "different rows"),
        (sx.glm("y ~ site", rows[1:]), "not nested: the larger cannot reproduce .* 'site'"),
        (sx.glm("y ~ x", rows[1:], link="probit"), "differ in link"),
        (sx.glm("y ~ x", rows[1:], firth=True), "Firth's penalty"),
    ]:
        with pytest.raises(sx.InputError, match=words):
            sx.anova(smaller, larger)
    with pytest.raises(sx.InputError, match="not the rows"):
        larger.drop1(rows)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ g * bs(x, df=4) + C(w) + offset(log(z))"])
def test_a_model_survives_saving(data, formula, tmp_path):
    fit = sx.glm(formula, data, link="cloglog", cluster=["site"], baseline={"y": 1})
    fit.save(tmp_path / "m.json")
    for twin in (sx.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(fit))):
        assert repr(twin.summary()) == repr(fit.summary())
        assert twin.drop1(data).to_dicts() == fit.drop1(data).to_dicts()
        assert_array_equal(twin.predict_proba(data), fit.predict_proba(data))
        assert_allclose(twin.predict_proba(data[5:6]), fit.predict_proba(data)[5:6], rtol=1e-13)
    parts = fit.explain(data)
    assert_allclose(parts.baseline + parts.contributions.sum(axis=1), fit.decision_function(data))


def test_a_model_file_names_no_code_and_needs_no_parser(data, tmp_path):
    sx.glm("y ~ log(z) + ns(x, 2)", data).save(path := tmp_path / "m.json")
    script = (
        "import sys; from separatrix.model.file import load_model;"
        "load_model(sys.argv[1]).scores({'x': [0], 'z': [1]});"
        "assert not {'formulaic', 'pandas', 'scipy.interpolate'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
    document = json.loads(path.read_text())
    document["encoding"]["derived"][0]["factors"][0]["expression"][0] = "eval"
    path.write_text(json.dumps(document))
    with pytest.raises(sx.InputError, match="'eval' is not a function"):
        sx.load(path)


def test_the_cloglog_is_exact_in_its_tails():
    import mpmath

    from separatrix.model.scorers import cloglog_log_probabilities
    from separatrix.optimize.losses.cloglog import CloglogLoss

    def loss(z):
        return -mpmath.log(-mpmath.expm1(-mpmath.exp(z)))

    for z in (-800.0, -20.0, -9.0, -0.1, 0.1, 3.0, 4.5):
        with mpmath.workdps(80):
            exact = [float(mpmath.diff(loss, z, order)) for order in range(3)]
        terms = CloglogLoss().evaluate(np.array([[z]]), np.array([1]), None)
        assert_allclose([terms.value, terms.slopes.item()], exact[:2], rtol=1e-12)
        assert_allclose(terms.curvature.diagonal().item(), exact[2], rtol=1e-9, atol=2e-10 * (z < -30))
        assert_allclose(cloglog_log_probabilities(np.array([[z]]))[0, 1], -exact[0], rtol=1e-12)


def test_a_column_as_levels_is_not_the_term_that_it_is_as_a_number(data):
    line, levels = (sx.glm(formula, data) for formula in ("y ~ w", "y ~ C(w)"))
    assert [(row["term"], row["df"]) for row in sx.anova(line, levels).to_dicts()] == [("w", 2)]
    with pytest.raises(sx.InputError, match="cannot reproduce the smaller's 'w'"):
        sx.anova(levels, sx.glm("y ~ w + x * g + z", data))


def test_a_column_that_is_cut_up_to_its_ends_has_steps_for_an_effect(data):
    fit = sx.glm("y ~ x + cut(z, quantile(z), include.lowest=TRUE)", data)
    assert {row["term"]: row["note"] for row in fit.marginal_effects(data).to_dicts()} == {
        "x": "",
        "z": "steps",
    }


def test_an_unpickled_model_lets_a_record_hold_its_design(data):
    fit = pickle.loads(pickle.dumps(sx.glm("y ~ x", data, cluster="site")))
    with warnings.catch_warnings(action="error"):
        assert fit.predict_proba({"x": 0.0, "y": 1, "site": 3}).shape == (1, 2)
