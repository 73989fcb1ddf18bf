import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import separatrix as sx

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "debt": RNG.normal(size=200).round(2),
        "city": RNG.choice(["a", "b", "c"], 200),
        "same": 0.1,
        "years": np.where(RNG.random(200) < 0.2, np.nan, RNG.integers(0, 9, 200)),
    }
)
Y = np.where(
    X["debt"] + (X["city"] == "a") + 2 * X["years"].isna() + RNG.logistic(size=200) > 1, "bad", "good"
)


def test_reasons_are_the_columns_whose_average_would_have_lowered_the_risk():
    model = sx.LogisticRegression(missing="indicate").fit(X, Y).with_positive("bad")
    risks = {}
    for name in X:  # by brute force: give each row every other row's value in that column
        crossed = X.iloc[np.arange(20).repeat(200)].assign(**{name: np.tile(X[name], 20)})
        risks[name] = model.decision_function(crossed).reshape(20, 200).mean(1) - model.decision_function(
            X[:20]
        )
    found = model.reasons(X[:20], n=2)
    for row, reasons in enumerate(found):
        expected = sorted((name for name in X if risks[name][row] > 1e-6), key=lambda name: -risks[name][row])
        assert [reason["column"] for reason in reasons] == expected[:2]
        for reason in reasons:
            cell = X[reason["column"]][row]
            assert reason["value"] == (None if pd.isna(cell) else cell)
            assert reason["contribution"] == pytest.approx(risks[reason["column"]][row])
    assert {len(reasons) for reasons in found} == {0, 1, 2}
    assert model.reasons(X.iloc[3].to_dict(), 2)[0] == [pytest.approx(reason) for reason in found[3]]
    with pytest.raises(sx.InputError, match="n must"):
        model.reasons(X, 0)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_matrix_gives_its_cells_for_the_predicted_class(container):
    rows = np.array([[3.0, 0, 0], [0, 4, 0], [0, 0, 5]])
    model = sx.LogisticRegression().fit(rows, list("abc"))
    leading = [(reasons[0]["column"], reasons[0]["value"]) for reasons in model.reasons(container(rows))]
    assert leading == [("x0", 3), ("x1", 4), ("x2", 5)]
    assert model.reasons(container(rows[:0])) == []


def test_an_additive_model_gives_reasons_by_column():
    model = sx.AdditiveClassifier().fit(X, Y).with_positive("bad")
    why = model.explain(X)
    for contributions, reasons in zip(why.contributions, model.reasons(X), strict=True):
        assert [reason["contribution"] for reason in reasons] == sorted(contributions[contributions > 1e-9])[
            ::-1
        ]
    assert model.reasons({"debt": 3.0, "city": "b", "same": 0.1, "years": 4})[0][0]["column"] == "debt"
