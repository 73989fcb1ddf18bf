import numpy as np
import pandas as pd
import pytest

import separatrix as sx


@pytest.mark.parametrize("scoring", ["f1", "average_precision"])
def test_a_scorer_of_one_class_is_for_the_positive_one(scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2))
    y = (2 * X[:, 0] - 1 > rng.logistic(size=80)) * 1
    folds = [(np.arange(40), np.arange(40, 80)), (np.arange(40, 80), np.arange(40))]
    model = sx.LogisticRegressionCV(Cs=[1.0], cv=folds, scoring=scoring)
    scores, score = model.fit(X, y).scores_, model.score(X, y)
    ordered = pd.Series(pd.Categorical.from_codes(y, ["good", "bad"], ordered=True))
    for labels in (y + 1, np.where(y, "yes", "no"), ordered):
        np.testing.assert_allclose(model.fit(X, labels).scores_, scores)
        assert model.score(X, labels) == pytest.approx(score)
