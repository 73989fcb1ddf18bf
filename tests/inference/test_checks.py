"""Residuals, influence, variance inflation, calibration and optimism, against statsmodels and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

import separatrix as sx

LINKS = sm.families.links


def patients(rows=120, seed=0):
    generator = np.random.default_rng(seed)
    data = pd.DataFrame({"age": generator.normal(60, 3, rows), "arm": generator.choice(list("abc"), rows)})
    data["dose"], data["of"] = (data.arm == "b") + generator.normal(size=rows), generator.integers(1, 9, rows)
    chance = expit((data.age - 60) / 3 + data.dose / 2)
    return data.assign(ill=generator.binomial(1, chance), hits=generator.binomial(data.of, chance))


def design(data):
    return np.column_stack(
        [np.ones(len(data)), data.age, data.arm == "b", data.arm == "c", data.dose]
    ).astype(float)


def by(table, key, figure):
    return {row[key]: row[figure] for row in table.to_dicts()}


@pytest.mark.parametrize(
    ("link", "theirs"), [("logit", LINKS.Logit), ("probit", LINKS.Probit), ("cloglog", LINKS.CLogLog)]
)
def test_residuals_and_influence_of_trials_match_statsmodels(link, theirs):
    data = patients()
    data.loc[7, "age"] = np.nan
    kept, fit = data.dropna(), sx.glm("hits ~ age + arm + dose", data, trials="of", link=link)
    peer = sm.GLM(kept.hits / kept.of, design(kept), sm.families.Binomial(theirs()), var_weights=kept.of).fit(
        tol=1e-13
    )
    hat, ours = peer.get_hat_matrix_diag(observed=False), fit.influence(data)
    pulls = peer.resid_pearson.to_numpy() / (1 - hat)
    dfbeta = (design(kept) * (np.sqrt(peer.model.weights) * pulls)[:, None]) @ peer.cov_params().to_numpy()
    for found, expected in [
        (fit.residuals(data), peer.resid_deviance),
        (fit.residuals(data, "pearson"), peer.resid_pearson),
        (fit.residuals(data, "response"), kept.hits / kept.of - peer.mu),
        (fit.residuals(data, "standardized"), peer.resid_deviance / np.sqrt(1 - hat)),
        (ours.leverage, hat),
        (ours.cooks_distance, pulls**2 * hat / 5),
        (ours.dfbeta, dfbeta),
        (ours.dfbetas, dfbeta / peer.bse.to_numpy()),
    ]:
        assert np.isnan(found[7]).all()
        assert np.delete(found, 7, axis=0) == pytest.approx(np.asarray(expected), abs=1e-5)


def test_dfbeta_is_near_what_leaving_the_row_out_does():
    data = patients(300)
    fit, without = (sx.glm("ill ~ age + dose", rows) for rows in (data, data[1:]))
    found, change = (
        fit.influence(data),
        np.r_[fit.intercept_ - without.intercept_, (fit.coef_ - without.coef_)[0]],
    )
    assert found.terms == ["intercept", "age", "dose"]
    assert found.dfbeta[0] == pytest.approx(change, rel=0.03)


def test_variance_inflation_is_a_ratio_of_determinants_whatever_the_reference():
    data = patients()
    covariance = sm.Logit(data.ill, design(data)).fit(disp=0).cov_params().to_numpy()[1:, 1:]

    def inflation(own):
        parts = (np.linalg.det(covariance[np.ix_(at, at)]) for at in (own, np.delete(np.arange(4), own)))
        return np.prod(list(parts)) / np.linalg.det(covariance)

    expected = {"age": inflation([0]), "arm": inflation([1, 2]), "dose": inflation([3])}
    for options in ({}, {"baseline": {"arm": "c"}, "cov": "HC3"}):
        assert by(
            sx.glm("ill ~ age + arm + dose", data, **options).vif(data), "term", "vif"
        ) == pytest.approx(expected)
    data["grade"] = data.hits.clip(0, 2)
    ordinal = sx.glm("grade ~ age + dose", data, order=[0, 1, 2])
    first, second, both = (
        ordinal.contrast(w).std_error ** 2 for w in ({"age": 1}, {"dose": 1}, {"age": 1, "dose": 1})
    )
    assert ordinal.vif(data).to_dicts()[0]["vif"] == pytest.approx(
        1 / (1 - (both - first - second) ** 2 / (4 * first * second))
    )
    assert ordinal.residuals(data, "response") == pytest.approx(
        np.eye(3)[data.grade] - ordinal.predict_proba(data)
    )
    with pytest.raises(sx.InputError, match="two classes"):
        ordinal.influence(data)


def test_calibration_on_new_rows_is_two_logistic_fits():
    data, new = patients(), patients(seed=1)
    fit = sx.glm("ill ~ age + arm + dose", data)
    odds, found = (
        logit(fit.predict_proba(new)[:, 1]),
        {row["measure"]: row for row in fit.calibration(new).to_dicts()},
    )
    slope = sm.Logit(new.ill.to_numpy(), np.c_[odds, np.ones(120)]).fit(disp=0)
    level = sm.Logit(new.ill.to_numpy(), np.ones(120), offset=odds).fit(disp=0)
    scored = sx.evaluate(fit, new, new.ill)
    expected = {
        "slope": [slope.params[0], *slope.conf_int()[0]],
        "intercept": [level.params[0], *level.conf_int()[0]],
    }
    for name, figures in (expected | {"auc": [scored.auc, scored.auc_lower, scored.auc_upper]}).items():
        assert [found[name][key] for key in ("estimate", "lower", "upper")] == pytest.approx(figures)
    assert found["brier"]["estimate"] == pytest.approx(scored.brier)
    own = by(fit.calibration(data), "measure", "estimate")
    assert (own["slope"], own["intercept"]) == pytest.approx((1, 0), abs=1e-7)


def test_the_bootstrap_finds_the_optimism_of_noise_and_repeats():
    generator = np.random.default_rng(0)
    data = pd.DataFrame(generator.normal(size=(150, 12))).add_prefix("x").assign(y=np.arange(150) % 2)
    fit = sx.glm("y ~ .", data)
    found = fit.optimism(data, resamples=40)
    assert by(found, "measure", "apparent")["auc"] - by(found, "measure", "corrected")["auc"] > 0.07
    assert by(found, "measure", "corrected")["auc"] == pytest.approx(0.53, abs=0.07)
    assert by(found, "measure", "corrected")["slope"] < 0.6
    first, same, other = (fit.optimism(data, resamples=2, random_state=seed).to_dicts() for seed in (1, 1, 2))
    assert first == same != other
    # Four copies of each row are no more evidence, which only drawing whole clusters can see.
    copies = data.loc[data.index.repeat(4)].rename_axis("person").reset_index()
    clustered = sx.glm("y ~ .", copies, cluster="person").optimism(copies, resamples=40)
    assert by(clustered, "measure", "optimism")["auc"] == pytest.approx(
        by(found, "measure", "optimism")["auc"], abs=0.025
    )
