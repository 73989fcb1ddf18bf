"""Figures printed in textbooks and papers, and reproduced by statsmodels and firthmodels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import separatrix as sx
from tests.inference.helpers import by_term, figures, unpenalised


def check(summary, expected, tolerance):
    rows = by_term(summary)
    for term, pair in expected.items():
        assert (rows[term]["estimate"], rows[term]["std_error"]) == pytest.approx(pair, abs=tolerance)


def test_saheart(public_data):
    data = pl.read_csv(public_data / "saheart.csv")
    summary = unpenalised().fit(data.drop("chd", "adiposity", "typea"), data["chd"]).summary()
    expected = {
        "intercept": (-4.129600, 0.964187),
        "tobacco": (0.079526, 0.026215),
        "ldl": (0.184779, 0.057412),
        "famhist=Present": (0.939185, 0.224874),
        "age": (0.042541, 0.010175),
    }
    check(summary, expected, 6e-7)
    assert summary.statistics["log_likelihood"] == pytest.approx(-241.587016, abs=6e-7)


def test_default(public_data):
    data = pl.read_csv(public_data / "default.csv")
    summary = unpenalised().fit(data.select("balance"), data["default"]).summary()
    check(summary, {"intercept": (-10.651331, 0.361169), "balance": (0.005499, 0.000220)}, 6e-7)


def test_spector():
    data = sm.datasets.spector.load()
    logit = unpenalised().fit(data.exog, data.endog).summary()
    assert_allclose(figures(logit, "estimate"), [-13.021347, 2.826113, 0.095158, 2.378688], atol=6e-7)
    peer = sm.Logit(data.endog, sm.add_constant(data.exog)).fit(disp=0)
    assert_allclose(figures(logit, "std_error"), peer.bse, rtol=1e-8)
    expected = {
        "intercept": (-7.452320, 2.542472),
        "GPA": (1.625810, 0.693882),
        "TUCE": (0.051729, 0.083890),
        "PSI": (1.426332, 0.595038),
    }
    probit = sx.ProbitRegression(C=np.inf).fit(data.exog, data.endog).summary()
    check(probit, expected, 6e-7)
    assert {row["odds_ratio"] for row in probit.to_dicts()} == {None}


def test_anes():
    data = sm.datasets.anes96.load()
    summary = unpenalised().fit(data.exog, data.endog).summary()
    assert summary.statistics["log_likelihood"] == pytest.approx(-1461.922747, abs=6e-7)
    peer = sm.MNLogit(data.endog.to_numpy(), sm.add_constant(data.exog.to_numpy())).fit(disp=0)
    expected = [peer.params.ravel("F"), peer.bse.ravel("F"), peer.pvalues.ravel("F")]
    assert_allclose(figures(summary, "estimate", "std_error", "p_value"), expected, rtol=1e-6)
    assert (summary.statistics["aic"], summary.statistics["bic"]) == pytest.approx((peer.aic, peer.bic))


def test_endometrial_maximum_likelihood_has_one_infinite_estimate(public_data):
    data = pl.read_csv(public_data / "endometrial.csv")
    with pytest.warns(sx.SeparationWarning, match="NV"):
        rows = by_term(unpenalised().fit(data.drop("HG"), data["HG"]).summary())
    assert (rows["NV"]["estimate"], rows["NV"]["std_error"], rows["NV"]["p_value"]) == (np.inf, None, None)
    finite = [rows[term] for term in ("intercept", "PI", "EH")]
    assert_allclose([row["estimate"] for row in finite], [4.30452, -0.04218, -2.90261], atol=6e-6)
    rest = data.filter(pl.col("NV") == 0)
    peer = sm.Logit(rest["HG"].to_numpy(), sm.add_constant(rest["PI", "EH"].to_numpy())).fit(disp=0)
    assert_allclose([row["std_error"] for row in finite], peer.bse, rtol=1e-6)


def test_endometrial_firth(public_data):
    data = pl.read_csv(public_data / "endometrial.csv")
    summary = sx.LogisticRegression(firth=True).fit(data.drop("HG"), data["HG"]).summary()
    expected = {
        "intercept": (3.77456, 1.48869),
        "NV": (2.92927, 1.55076),
        "PI": (-0.03475, 0.03958),
        "EH": (-2.60416, 0.77602),
    }
    check(summary, expected, 6e-6)
    row = by_term(summary)["NV"]
    assert (row["lower"], row["upper"]) == pytest.approx((0.6097, 7.8546), abs=6e-5)


def test_raw_adult_gives_a_usable_table(public_data):
    data = pl.read_csv(public_data / "adult_train.csv")
    data = data.select(pl.all().cast(pl.String).str.strip_chars())
    numbers = ["age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
    X = data.drop("income").with_columns(pl.col(numbers).cast(pl.Float64))
    with pytest.warns(sx.DataWarning), pytest.warns(sx.SeparationWarning):
        rows = by_term(unpenalised().fit(X, data["income"]).summary())
    assert sum(row["note"] == "aliased" for row in rows.values()) == 2
    assert rows["native_country=Holand-Netherlands"]["estimate"] == -np.inf
    assert all(row["std_error"] > 0 for row in rows.values() if not row["note"])
    assert 0.0015 < rows["age"]["std_error"] < 0.0018
