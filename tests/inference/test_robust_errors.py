import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import separatrix as sx
from separatrix.inference import sandwich
from tests.inference.helpers import figures, sample, unpenalised, with_ones

GROUPS = np.arange(300) % 37


def errors(model, *data, **options):
    return figures(model.summary(*data, **options), "std_error")


@pytest.mark.parametrize(
    ("ours", "theirs"), [("LogisticRegression", sm.Logit), ("ProbitRegression", sm.Probit)]
)
def test_two_classes_match_statsmodels(ours, theirs, monkeypatch):
    monkeypatch.setattr(sandwich, "row_tiles", lambda rows, width: [slice(0, 3), slice(3, rows)])
    X, y = sample(0)
    X[:, 1] += 40
    model, peer = getattr(sx, ours)(C=np.inf).fit(X, y), theirs(y, with_ones(X))
    assert_allclose(errors(model, X, y, cov="sandwich"), peer.fit(disp=0, cov_type="HC0").bse, rtol=1e-7)
    clustered = peer.fit(disp=0, cov_type="cluster", cov_kwds={"groups": GROUPS})
    assert_allclose(errors(model, X, y, cov="cluster", groups=GROUPS.astype(str)), clustered.bse, rtol=1e-7)


def test_softmax_matches_statsmodels():
    X, y = sample(1, classes=3)
    model, peer = unpenalised().fit(X, y), sm.MNLogit(y, with_ones(X))
    assert_allclose(
        errors(model, X, y, cov="sandwich"), peer.fit(disp=0, cov_type="HC0").bse.ravel("F"), 1e-7
    )
    clustered = peer.fit(disp=0, cov_type="cluster", cov_kwds={"groups": GROUPS})
    assert_allclose(errors(model, X, y, cov="cluster", groups=GROUPS), clustered.bse.ravel("F"), 1e-7)


@pytest.mark.parametrize("cov", ["sandwich", "cluster"])
def test_a_weight_is_that_many_rows(cov):
    X, y = sample(2)
    weights = np.arange(300) % 4
    rows = np.arange(300).repeat(weights)
    groups = (GROUPS, GROUPS[rows]) if cov == "cluster" else (None, None)
    weighted = errors(
        unpenalised().fit(X, y, weights), X, y, sample_weight=weights, cov=cov, groups=groups[0]
    )
    repeated = errors(unpenalised().fit(X[rows], y[rows]), X[rows], y[rows], cov=cov, groups=groups[1])
    assert_allclose(weighted, repeated, rtol=1e-7)


def test_the_scale_of_class_weights_does_not_reach_the_sandwich():
    X, y = sample(3)
    found = [
        errors(unpenalised(class_weight={0: k, 1: 3 * k}).fit(X, y), X, y, cov="sandwich") for k in (1, 50)
    ]
    assert_allclose(*found, rtol=1e-7)


def test_nearly_equal_columns_keep_their_digits():
    X, y = sample(4)
    close = np.column_stack([X[:, 1] + 1e-7 * X[:, 0], X[:, 1:]])
    found, plain = (errors(unpenalised().fit(data, y), data, y, cov="sandwich") for data in (close, X))
    assert_allclose(found[[0, 1, 3]], plain[[0, 1, 3]] * [1, 1e7, 1], rtol=1e-5)


def test_groups_may_name_a_column_that_was_not_fitted():
    X, y = sample(5)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = unpenalised().fit(frame, y)
    named = errors(model, frame.assign(site=GROUPS), y, cov="cluster", groups="site")
    assert_allclose(named, errors(model, frame, y, cov="cluster", groups=GROUPS))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (None, "go together"),
        (GROUPS[:5], "one group a row"),
        (np.zeros(300), "only one group"),
        (np.where(GROUPS == 3, np.nan, GROUPS), "missing in row 3"),
        (pd.Series(["a", pd.NA, "b"] * 100, dtype="string"), "missing in row 1"),
        ("site", "not a column"),
    ],
)
def test_bad_groups(groups, message):
    X, y = sample(6)
    with pytest.raises(sx.InputError, match=message):
        unpenalised().fit(X, y).summary(X, y, cov="cluster", groups=groups)


def test_penalised_fits_are_refused():
    X, y = sample(7)
    with pytest.raises(sx.InputError, match="C=inf"):
        sx.LogisticRegression().fit(X, y).summary(X, y, cov="sandwich")
