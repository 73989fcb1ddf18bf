import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose


@pytest.fixture
def peer(run):
    """Writes t.csv, whose offset counts up like a row number, and gives statsmodels' fit to it."""
    rng = np.random.default_rng(0)
    x, base = rng.normal(size=120), np.arange(120) - 60
    x -= base / 2
    y = 2 * x + base + rng.logistic(size=120) > 0
    pl.DataFrame({"x": x, "Base": base, "noise": x[::-1], "y": y * 1}).write_csv("t.csv")
    model = sm.GLM(y, sm.add_constant(x), sm.families.Binomial(), offset=base)
    return model.fit(start_params=[0, 2], tol=1e-10)


@pytest.mark.parametrize("how", ["--no-stream", "--stream"])
@pytest.mark.parametrize("columns", [("--features", "x"), ("--ignore", "noise")])
def test_an_offset_is_fitted_saved_and_added(run, peer, how, columns):
    facts = run(
        "fit", "t.csv", "--target", "y", *columns, "--offset", "base", "--C", "inf", how, "--json"
    ).json
    assert_allclose([row["estimate"] for row in facts["summary"]], peer.params, rtol=1e-6)
    assert_allclose(run("predict", "model.json", "t.csv").frame["p_1"], peer.fittedvalues, atol=1e-5)
    if facts["training"]:
        assert_allclose(facts["training"]["log_loss"], -peer.llf / 120, rtol=1e-6)


def test_an_offset_goes_through_folds_and_a_report(run, peer):
    fit = "fit", "t.csv", "--target", "y", "--offset", "base"
    assert "offset" in run(*fit, "--C", "auto", "--calibrate", "temperature", "--recall", "0.9").out
    run("report", "model.json", "t.csv", "-o", "report.html")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--offset", "base", "--model", "svm"), "--offset does not apply to --model svm"),
        (("--offset", "y"), "cannot also be in --offset"),
        (("--offset", "bse"), "'Base'"),
    ],
)
def test_a_wrong_offset_is_refused(run, peer, flags, words):
    assert words in run("fit", "t.csv", "--target", "y", *flags, status=2).err


def test_a_stream_drops_the_rows_that_lack_their_offset(run, peer):
    table = pl.read_csv("t.csv")
    pl.concat([table, table.head(9).with_columns(Base=None)], how="vertical_relaxed").write_csv("t.csv")
    fit = "fit", "t.csv", "--target", "y", "--features", "x", "--offset", "Base", "--C", "inf", "--stream"
    facts = run(*fit, "--missing", "drop", "--json").json
    assert_allclose([row["estimate"] for row in facts["summary"]], peer.params, rtol=1e-6)


def test_bounds_are_for_the_positive_class(run, peer):
    fit = "fit", "t.csv", "--target", "y", "--features", "x", "--positive", "0", "--json"
    [free], [held] = (run(*fit, *bounds).json["coefficients"] for bounds in ((), ("--bounds", "x=-0.001:")))
    assert free["coefficient"] < -0.002
    assert held["coefficient"] == pytest.approx(-0.001)


@pytest.mark.parametrize("how", ["--no-stream", "--stream"])
def test_an_offset_is_for_the_positive_class(run, peer, how):
    pl.read_csv("t.csv").with_columns(pl.col("y").replace_strict({1: "bad", 0: "good"})).write_csv("t.csv")
    fit = "fit", "t.csv", "--target", "y", "--features", "x", "--offset", "Base", "--positive", "bad"
    facts = run(*fit, "--C", "inf", how, "--json").json
    assert_allclose([row["estimate"] for row in facts["summary"]], peer.params, rtol=1e-6)
    assert_allclose(run("predict", "model.json", "t.csv").frame["p_bad"], peer.fittedvalues, atol=1e-5)


def test_a_checkpoint_resumes_with_an_offset_for_the_first_class(run, peer):
    pl.read_csv("t.csv").with_columns(z=1 - pl.col("y")).drop("y").write_csv("t.csv")
    fit = "fit", "t.csv", "--target", "z", "--features", "x", "--offset", "Base", "--positive", "0"
    how = "--C", "inf", "--stream", "--checkpoint", "kept.json", "--json"
    assert not run(*fit, *how, "--max-iter", "1", "--solver", "newton-cg").json["converged"]
    facts = run(*fit, *how, "--solver", "newton-cg").json
    assert_allclose([row["estimate"] for row in facts["summary"]], peer.params, rtol=1e-4)
