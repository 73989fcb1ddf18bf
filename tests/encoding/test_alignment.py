"""Rows meet their own labels, weights and groups, in everything that takes them."""

import warnings

import numpy as np
import pandas as pd
import pytest

import separatrix as sx

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RANDOM.normal(size=60), "w": RANDOM.uniform(1, 9, 60)}, index=3 * np.arange(60))
ROWS["y"], ROWS["g"] = 2 * ROWS["x"] > RANDOM.logistic(size=60), np.arange(60) // 10
X, SHUFFLED = ROWS[["x"]], ROWS.sample(frac=1, random_state=0)


def fitted(estimator=None):
    return (estimator or sx.LogisticRegression()).fit(X, ROWS["y"])


def drawn(rows):
    from matplotlib.figure import Figure

    ax = sx.plot.data_space(fitted(), X, rows["y"], ax=Figure().subplots())
    return np.vstack([line.get_xydata() for line in ax.lines])


USES = {
    "fit": lambda d: sx.LogisticRegression().fit(X, d["y"], d["w"]).coef_,
    "dict": lambda d: sx.LogisticRegression().fit({"x": X["x"]}, d["y"]).coef_,
    "array": lambda d: sx.LogisticRegression().fit(X.to_numpy(), ROWS["y"], d["w"]).coef_,
    "groups": lambda d: sx.LogisticRegressionCV(Cs=[1], cv=2).fit(X, d["y"], groups=d["g"]).scores_,
    "partial_fit": lambda d: fitted(sx.LinearDiscriminantAnalysis()).partial_fit(X, d["y"]).coef_,
    "score": lambda d: fitted().score(X, d["y"], d["w"]),
    "evaluate": lambda d: sx.evaluate(fitted(), X, d["y"], d["w"]).log_loss,
    "with_recall": lambda d: fitted().with_recall(0.8, X, d["y"], d["w"]).threshold_,
    "prefit": lambda d: sx.Calibrated(fitted(), cv="prefit").fit(X, d["y"], d["w"]).coef_,
    "compare": lambda d: sx.compare(X, d["y"], models="lda", cv=2, groups=d["g"]).to_dicts()[0]["auc"],
    "support_rows": lambda d: fitted(sx.LinearSVC()).support_rows(X, d["y"]),
    "data_space": drawn,
}


@pytest.mark.parametrize("use", USES)
def test_a_reordered_index_gives_the_same_result(use):
    with pytest.warns(sx.DataWarning, match="paired by index"):
        found = USES[use](SHUFFLED)
    np.testing.assert_allclose(found, USES[use](ROWS), rtol=1e-9)


@pytest.mark.parametrize("index", [np.arange(60), np.arange(60) // 2], ids=["may be reset", "repeated"])
def test_an_index_that_may_name_no_row_is_refused(index):
    rows = ROWS.set_axis(index)
    with pytest.raises(sx.InputError, match=r"y\.to_numpy\(\)"):
        sx.LogisticRegression().fit(rows.sort_values("x")[["x"]], rows["y"])


def test_unrelated_indices_meet_by_position():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = sx.LogisticRegression().fit(SHUFFLED[["x"]], SHUFFLED["y"].reset_index(drop=True))
    np.testing.assert_allclose(model.coef_, fitted().coef_)


@pytest.mark.parametrize("index", [3 * np.arange(60), np.arange(60), np.arange(60) // 2])
def test_labels_follow_the_rows_that_dask_sorts(index):
    import dask.dataframe as dd

    rows = ROWS.set_axis(index).sample(frac=1, random_state=0)
    parts, right = dd.from_pandas(rows, npartitions=2)[["x"]], USES["fit"](ROWS)
    model = sx.LogisticRegression().fit(parts, rows["y"], rows["w"])
    np.testing.assert_allclose(model.coef_, right, rtol=1e-6)
    assert model.score(parts, rows["y"], rows["w"]) == pytest.approx(model.score(X, ROWS["y"], ROWS["w"]))
    with pytest.raises(sx.InputError, match="sort=False"):
        model.fit(parts, rows["y"].to_numpy())


def test_values_given_with_columns_are_refused():
    with pytest.raises(sx.InputError, match=r"categorical=\['g'\]"):
        sx.LogisticRegression(categorical={"g": 3}).fit(ROWS[["g"]], ROWS["y"])


def test_the_series_of_a_dict_are_paired_by_their_index():
    with pytest.warns(sx.DataWarning, match="index"):
        model = sx.LogisticRegression().fit({"x": ROWS["x"], "w": SHUFFLED["w"]}, ROWS["y"])
    np.testing.assert_allclose(model.coef_, sx.LogisticRegression().fit(ROWS[["x", "w"]], ROWS["y"]).coef_)


def test_indices_that_share_only_some_rows_are_refused():
    with pytest.raises(sx.InputError, match=r"only a part .* lacks 177\. .*y\.to_numpy\(\)"):
        sx.LogisticRegression().fit(X.iloc[:-1], ROWS["y"].iloc[1:])
