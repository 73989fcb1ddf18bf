"""A model holds no one's row, and what cannot be held is refused."""

import numpy as np
import pytest
import scipy.sparse as sp

import separatrix as sx
from separatrix.encoding import EncodingOptions, learn_encoding


@pytest.mark.parametrize(("rows", "width", "bumps"), [(4, 2, 20), (30, 1, 100), (300, 3, 40), (100, 8, 500)])
def test_no_bump_is_centred_on_a_row(rows, width, bumps):
    X = np.random.default_rng(rows).lognormal(10, 1.5, (rows, width))
    centres = learn_encoding(X, None, EncodingOptions(basis=f"rbf:{bumps}"))[0].basis.centres
    assert len(centres) >= min(bumps, rows // 10)
    assert not np.isclose(centres[:, None], X, rtol=1e-5).all(axis=2).any()


def test_a_class_for_each_row_is_refused():
    with pytest.raises(sx.InputError, match="9,000 classes in 9,000 rows"):
        sx.LogisticRegression().fit(np.arange(9000.0)[:, None], np.arange(9000))


@pytest.mark.parametrize(
    ("X", "y"),
    [(np.arange(9000.0)[:, None], np.arange(9000) // 3), (sp.eye_array(4, 5_000_000), np.arange(4) % 2)],
    ids=["classes", "terms"],
)
def test_a_fit_that_memory_cannot_hold_is_refused(X, y, monkeypatch):
    monkeypatch.setattr("separatrix.core.cgroups.spare_memory", lambda: 2e8)
    with pytest.raises(sx.InputError, match=r"0\.2 GB is free"):
        sx.LogisticRegression().fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"missing": "indicate"}], ids=str)
def test_identifiers_stay_out_of_the_model(options, tmp_path):
    x, y = np.sin(np.arange(60)), np.arange(60) % 2
    X = {"customer": [f"CUST-{row:05}" for row in range(60)], "x": x}
    with pytest.warns(sx.DataWarning, match="'customer' has 60 different values"):
        sx.LogisticRegression(**options).fit(X, y).save(tmp_path / "m.json")
    assert "CUST" not in (tmp_path / "m.json").read_text()
    model, plain = sx.load(tmp_path / "m.json"), sx.LogisticRegression(**options).fit({"x": x}, y)
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba({"x": x}))
    assert not model.explain(X).contributions[:, 0].any()
    assert [row["term"] for row in model.summary().to_dicts()] == ["intercept", "x"]
    assert len(sx.LogisticRegression(categorical=["customer"]).fit(X, y).terms_) == 61
