import numpy as np
import pytest
from scipy.stats import ks_2samp, somersd

import separatrix as sx
from tests.evaluation.populations import gaussian_rows


@pytest.mark.parametrize("positive", [0, 1])
def test_gini_ks_and_deciles_agree_with_scipy_and_with_sorting(positive):
    X, y = gaussian_rows(np.random.default_rng(0), 200, [0.7, 0.3])
    model = sx.LogisticRegression().fit(X, y).with_positive(positive)
    found, chances, hits = sx.evaluate(model, X, y), model.predict_proba(X)[:, positive], y == positive
    assert found.gini == pytest.approx(somersd(hits, chances).statistic)
    assert found.ks == pytest.approx(ks_2samp(chances[hits], chances[~hits]).statistic)
    deciles = np.argsort(-chances).reshape(10, 20)
    rates = hits[deciles].mean(axis=1)
    expected = {
        "lowest": chances[deciles].min(axis=1),
        "rate": rates,
        "lift": rates / hits.mean(),
        "captured": rates.cumsum() / rates.sum(),
        "cumulative_lift": rates.cumsum() / np.arange(1, 11) / hits.mean(),
    }
    for name, values in expected.items():
        assert [row[name] for row in found.to_dict()["lift"]] == pytest.approx(values)
    assert "captured" in repr(found)


def test_ties_are_shared_out_and_weights_are_repeats():
    X, y, weights = [[0], [0], [1], [1]], [0, 1, 0, 1], [63, 12, 5, 20]
    model = sx.LogisticRegression().fit(X, y, weights)
    lift = sx.evaluate(model, X, y, weights).lift
    assert [row["rate"] for row in lift] == pytest.approx([0.8, 0.8, 0.48] + [0.16] * 7)
    assert sx.evaluate(model, X[:1], y[:1]).lift is None
