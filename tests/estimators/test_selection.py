"""scikit-learn's selectors must keep the columns that a simulation made informative."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE, RFECV, SelectFromModel, SequentialFeatureSelector
from sklearn.inspection import permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import separatrix as sx

ROWS = 400
rng = np.random.default_rng(0)
TABLE = {
    "shop": [f"s{code}" for code in rng.integers(0, 40, ROWS)],
    "remark": [" ".join(rng.choice(["aa", "bb", "cc", "dd", "ee"], 2)) for _ in range(ROWS)],
    "signal": rng.standard_normal(ROWS),
    "city": rng.choice(["a", "b", "c"], ROWS).tolist(),
    "noise": rng.standard_normal(ROWS),
    "review": [f"{word} film" for word in rng.choice(["good", "poor"], ROWS)],
}
IS_B, IS_GOOD = np.array(TABLE["city"]) == "b", np.array(TABLE["review"]) == "good film"
Y = 2 * TABLE["signal"] + 5 * IS_B + 5 * IS_GOOD - 4 + rng.logistic(size=ROWS) > 0
TEXT, INFORMATIVE = ["remark", "review"], ["signal", "city", "review"]
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


@frames
@pytest.mark.parametrize("getter", ["auto", "coef_", "feature_importances_"])
@pytest.mark.parametrize("wrap", [lambda model: model, sx.Balanced], ids=["plain", "balanced"])
def test_select_from_model_keeps_whole_columns(frame, getter, wrap):
    selector = SelectFromModel(wrap(sx.LogisticRegression(text=TEXT)), importance_getter=getter)
    assert selector.fit(frame(TABLE), Y).get_feature_names_out().tolist() == INFORMATIVE


@frames
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_selected_columns_feed_a_model(frame, output):
    selector = SelectFromModel(sx.LogisticRegression(text=TEXT)).set_output(transform=output)
    pipeline = make_pipeline(selector, sx.LogisticRegression(text=[2])).fit(frame(TABLE), Y)
    kept = frame({name: TABLE[name] for name in INFORMATIVE})
    direct = sx.LogisticRegression(text=["review"]).fit(kept, Y)
    assert_allclose(pipeline.predict_proba(frame(TABLE)), direct.predict_proba(kept), atol=1e-9)


@frames
@pytest.mark.filterwarnings("ignore:X does not have valid")  # scikit-learn makes an array of a Polars frame
def test_permutation_importance(frame):
    model = sx.LogisticRegression(text=TEXT).fit(frame(TABLE), Y)
    found = permutation_importance(model, frame(TABLE), Y, n_repeats=2, random_state=0).importances_mean
    assert [list(TABLE)[at] for at in sorted(found.argsort()[-3:])] == INFORMATIVE


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_importance_of_levels_is_the_spread_of_their_contributions(C):
    X = {name: TABLE[name] for name in ("city", "signal")}
    model = sx.LogisticRegression(C=C).fit(X, Y)
    expected = model.explain(X).contributions[:, 0].std(), abs(model.coef_[0, -1])
    assert_allclose(model.feature_importances_, expected)


@pytest.mark.parametrize("options", [{}, {"basis": "poly:2"}])
def test_selectors_of_arrays_count_columns_not_terms(options):
    gappy = np.where(np.arange(ROWS) % 5, TABLE["noise"], np.nan)
    X = np.column_stack([gappy, TABLE["noise"][::-1], TABLE["signal"]])
    model = sx.LogisticRegression(missing="indicate", **options)
    for selector in (
        RFE(model, n_features_to_select=1),
        SequentialFeatureSelector(model, n_features_to_select=1, cv=2),
    ):
        assert selector.fit(X, Y).get_support().tolist() == [False, False, True]
    assert RFECV(model, cv=2).fit(X, Y).support_[2]


def test_rfe_refuses_columns_that_it_would_renumber():
    X = np.column_stack([IS_B, TABLE["noise"], TABLE["signal"]])
    with pytest.raises(sx.InputError, match="renumbers"):
        RFE(sx.LogisticRegression(categorical=[0])).fit(X, Y)


@frames
def test_rfe_takes_levels_after_a_transformer(frame):
    X = frame({name: TABLE[name] for name in ("city", "noise", "signal")})
    encoder = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, RFE(sx.LogisticRegression(), n_features_to_select=2)).fit(X, Y)
    assert pipeline.get_feature_names_out().tolist() == ["onehotencoder__city_b", "remainder__signal"]
