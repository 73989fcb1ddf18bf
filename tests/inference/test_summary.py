import json
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import separatrix as sx
from separatrix.inference import covariance
from tests.hard_cases import cases
from tests.inference.helpers import by_term, figures, sample, unpenalised, with_ones

WALD = "estimate", "std_error", "z", "p_value", "lower", "upper"


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs"), [("LogisticRegression", sm.Logit), ("ProbitRegression", sm.Probit)]
)
def test_every_figure_matches_statsmodels(ours, theirs, intercept):
    X, y = sample(0)
    X[:, 0] += 50
    summary = getattr(sx, ours)(C=np.inf, fit_intercept=intercept).fit(X, y).summary(level=0.9)
    peer = theirs(y, with_ones(X) if intercept else X).fit(disp=0)
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues, *peer.conf_int(0.1).T]
    assert_allclose(figures(summary, *WALD), expected, rtol=1e-7)
    null = peer.llnull if intercept else len(y) * np.log(0.5)
    found = [
        summary.statistics[key] for key in ("log_likelihood", "null_deviance", "aic", "bic", "mcfadden_r2")
    ]
    assert_allclose(found, [peer.llf, -2 * null, peer.aic, peer.bic, 1 - peer.llf / null], rtol=1e-7)


@pytest.mark.parametrize("classes", [2, 4])
def test_another_reference_is_the_fit_with_that_class_first(classes):
    X, y = sample(1, classes=classes)
    summary = unpenalised().fit(X, np.array(list("abcd"))[y]).summary(reference="b")
    peer = sm.MNLogit(np.where(y == 1, -1, y), with_ones(X)).fit(disp=0)
    assert_allclose(
        figures(summary, "estimate", "std_error"), [peer.params.ravel("F"), peer.bse.ravel("F")], 1e-7
    )
    assert_allclose(figures(summary, "odds_ratio"), np.exp(peer.params.ravel("F")), 1e-7)
    assert [row["class"] for row in summary.to_dicts()][::4] == ["a", "c", "d"][: classes - 1]


def exact_errors(X, weights, model):
    """The inverse information in 60 digits, from the raw columns."""
    scores = model.decision_function(X)
    X = X.toarray() if sp.issparse(X) else X
    with mpmath.workdps(60):
        design = np.vectorize(mpmath.mpf)(with_ones(X.astype(float)))
        bends = expit(scores) * expit(-scores) * (1 if weights is None else weights)
        inverse = mpmath.matrix(((design.T * bends) @ design).tolist()) ** -1
        return [float(mpmath.sqrt(inverse[j, j])) for j in range(inverse.rows)]


def regular_cases():
    for name, X, y, weights in cases(n=250):
        if not name.startswith(("separated", "duplicate", "constant")):
            yield pytest.param(X, y, weights, id=name)
    X, y = sample(2)
    yield pytest.param(np.column_stack([X[:, 1] + 1e-8 * X[:, 0], X[:, 1:]]), y, None, id="eighth_digit")
    yield pytest.param(X * [1e15, 1, 1e-10] + [1.7e18, 0, 0], y, None, id="nanoseconds")


@pytest.mark.parametrize(("X", "y", "weights"), list(regular_cases()))
def test_standard_errors_on_hard_cases(X, y, weights):
    model = unpenalised().fit(X, y, weights)
    assert_allclose(figures(model.summary(), "std_error"), exact_errors(X, weights, model), rtol=2e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_aliased_terms_are_marked_and_the_rest_are_as_without_them(classes):
    X, y = sample(3, classes=classes)
    with pytest.warns(sx.DataWarning):
        summary = (
            unpenalised().fit(np.column_stack([X, X[:, 0] - X[:, 1], np.full(len(X), 0.1)]), y).summary()
        )
    plain = unpenalised().fit(X, y).summary()
    is_aliased = np.array([row["note"] == "aliased" for row in summary.to_dicts()])
    assert is_aliased.tolist() == ([False] * 4 + [True] * 2) * (classes - 1)
    assert np.isnan(figures(summary, *WALD)[:, is_aliased]).all()
    assert_allclose(figures(summary, *WALD)[:, ~is_aliased], figures(plain, *WALD), rtol=1e-6)
    assert summary.statistics == pytest.approx(plain.statistics)


def test_a_separated_class_leaves_the_contrast_of_the_others_finite():
    X, y = sample(4)
    X, y = np.vstack([X, X[:40] + np.array([20, 0, 0])]), np.r_[y + 1, np.zeros(40, int)]
    with pytest.warns(sx.SeparationWarning):
        model = unpenalised().fit(X, y)
    rows = figures(model.summary(reference=1), "estimate", "std_error")
    peer = sm.Logit(y[:-40] - 1, with_ones(X[:-40])).fit(disp=0)
    assert rows[0, :2].tolist() == [-np.inf, np.inf]
    assert_allclose(rows[:, 4:], [peer.params, peer.bse], rtol=1e-5)


def test_complete_separation_has_no_finite_claims():
    with pytest.warns(sx.SeparationWarning):
        model = unpenalised().fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
    assert figures(model.summary(), "estimate").tolist() == [-np.inf, np.inf]
    assert np.isnan(figures(model.summary(), "std_error", "p_value", "lower")).all()
    assert "separated" in str(model.summary())


def test_weights_are_frequencies_and_it_says_so():
    X, y = sample(5, classes=3)
    weights = np.arange(len(y)) % 3
    weighted = unpenalised().fit(X, y, weights).summary()
    repeated = unpenalised().fit(X.repeat(weights, axis=0), y.repeat(weights)).summary()
    assert_allclose(figures(weighted, *WALD), figures(repeated, *WALD), rtol=1e-7)
    assert weighted.statistics["bic"] == pytest.approx(repeated.statistics["bic"])
    assert "frequencies" in str(weighted)
    assert "frequencies" not in str(repeated)


@pytest.mark.parametrize("standardize", [False, True])
def test_laplace_intervals_invert_the_penalised_hessian(standardize):
    X, y = sample(6, classes=3)
    X = X * [1, 10, 0.1] + [30, 0, 0]
    model = sx.LogisticRegression(C=0.05, standardize=standardize).fit(X, y)
    design, p = with_ones(X), softmax(model.decision_function(X), axis=1)
    hessian = sum(
        np.kron(np.diag(q) - np.outer(q, q), np.outer(x, x)) for q, x in zip(p, design, strict=True)
    )
    hessian += np.diag(np.tile(np.r_[0, X.var(axis=0) if standardize else np.ones(3)], 3)) / 0.05
    contrast = np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(4))
    expected = np.sqrt(np.diag(contrast @ np.linalg.pinv(hessian, 1e-13) @ contrast.T))
    summary = model.summary()
    assert_allclose(figures(summary, "std_error"), expected, rtol=1e-6)
    assert np.isnan(figures(summary, "z", "p_value")).all()
    assert "Laplace" in str(summary)
    assert "aic" not in summary.statistics


def test_a_costly_penalised_fit_leaves_its_intervals_until_asked(monkeypatch):
    X, y = sample(7, classes=3)
    options = {"C": 0.1, "standardize": True, "class_weight": "balanced"}
    expected = sx.LogisticRegression(**options).fit(X * 5, y).summary()
    monkeypatch.setattr(covariance, "MOST_KEPT_PENALISED", 2)
    model = sx.LogisticRegression(**options).fit(X * 5, y)
    assert np.isnan(figures(model.summary(), "std_error")).all()
    assert "training rows" in str(model.summary())
    assert model.summary().statistics == pytest.approx(expected.statistics)
    assert_allclose(figures(model.summary(X * 5, y), *WALD), figures(expected, *WALD), rtol=1e-9)
    with pytest.raises(sx.InputError, match="training="):
        model.predict_proba_interval(X)
    assert (np.diff(model.predict_proba_interval(X, training=(X * 5, y)), axis=0) > 0).all()


def test_a_large_covariance_is_kept_as_standard_errors(monkeypatch):
    X, y = sample(8, classes=3)
    X += 100
    whole = unpenalised().fit(X, y)
    monkeypatch.setattr(covariance, "MOST_KEPT", 2)
    model = unpenalised().fit(X, y)
    assert_allclose(figures(model.summary(), *WALD), figures(whole.summary(), *WALD))
    assert "too large to keep" in " ".join(model.summary(reference=1).notes)
    assert_allclose(
        figures(model.summary(X, y, reference=1), *WALD), figures(whole.summary(reference=1), *WALD)
    )


def test_a_covariance_too_large_to_hold_is_said():
    X = sp.random_array((60, 7000), density=0.01, rng=0, format="csr")
    summary = sx.LogisticRegression().fit(X, np.arange(60) % 2).summary()
    assert "too large to hold" in " ".join(summary.notes)
    assert len(summary.to_dicts()) == 7001
    assert "6,601 more rows" in str(summary)


def test_lasso_and_unconverged_fits_have_estimates_only():
    X, y = sample(9, classes=3)
    lasso = sx.LogisticRegression(C=0.05, l1_ratio=1).fit(X, y)
    assert_allclose(figures(lasso.summary(), "estimate").reshape(3, 4)[:, 1:], lasso.coef_)
    with pytest.warns(sx.ConvergenceWarning):
        early = sx.LogisticRegression(max_iter=1).fit(X, y)
    for model, reason in [(lasso, "L1"), (early, "did not converge")]:
        assert np.isnan(figures(model.summary(), "std_error", "lower")).all()
        assert reason in " ".join(model.summary().notes)


def test_one_vs_rest_probit_joins_its_binary_tables():
    X, y = sample(10, classes=3)
    X[:, 0] += 100
    model = sx.ProbitRegression(C=np.inf).fit(X, y)
    for options in ({}, {"X": X, "y": y, "cov": "sandwich"}):
        peers = [
            sm.Probit(y == k, with_ones(X)).fit(disp=0, cov_type="HC0" if options else "nonrobust")
            for k in range(3)
        ]
        assert_allclose(
            figures(model.summary(**options), "std_error"), np.ravel([peer.bse for peer in peers]), 1e-6
        )
    with pytest.raises(sx.InputError, match="one-vs-rest"):
        model.marginal_effects(X)


def test_a_new_prior_moves_the_intercept_and_says_so():
    X, y = sample(11)
    model = unpenalised().fit(X, y)
    moved = model.with_prior([0.9, 0.1])
    assert by_term(moved.summary())["intercept"]["estimate"] == pytest.approx(moved.intercept_[0])
    assert "new prior" in " ".join(moved.summary().notes)
    robust = [figures(each.summary(X, y, cov="sandwich"), "std_error") for each in (model, moved)]
    assert_allclose(*robust)


def test_coefficients_set_by_hand_lose_their_errors():
    model = unpenalised().fit(*sample(12))
    model.coef_ = [[1.0, 2.0, 3.0]]
    assert figures(model.summary(), "estimate")[1:].tolist() == [1, 2, 3]
    assert np.isnan(figures(model.summary(), "std_error")).all()


@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"firth": True}])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_summary_survives_saving_and_the_rows_do_not(options, classes, tmp_path):
    X, y = sample(13, rows=2000, width=1, classes=classes)
    model = sx.LogisticRegression(**options).fit(X + 1e6, y)
    model.save(tmp_path / "model.json")
    assert sx.load(tmp_path / "model.json").summary().to_dicts() == model.summary().to_dicts()
    assert len(pickle.dumps(model)) < X.nbytes / 2


def test_a_damaged_covariance_is_refused(tmp_path):
    unpenalised().fit(*sample(17)).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["inference"]["fits"][0]["root"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(sx.InputError, match="do not match"):
        sx.load(path).summary()


def test_text_frames_and_html_keep_names_as_text():
    X, y = sample(14, width=2)
    summary = unpenalised().fit({"<b>&": X[:, 0], "a\nb": X[:, 1]}, np.where(y, "<i>", "no")).summary()
    page = summary._repr_html_()
    assert "&lt;b&gt;&amp;" in page
    assert "<i>" not in page
    assert "a\\nb" in str(summary)
    assert summary.to_frame().to_dicts() == summary.to_dicts()
    frame = summary.to_frame("pandas")
    assert isinstance(frame, pd.DataFrame)
    assert_allclose(frame["p_value"], figures(summary, "p_value"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"level": 95}, "between 0 and 1"),
        ({"reference": 7}, "one of the classes"),
        ({"cov": "HC9"}, "cov must be"),
        ({"cov": "sandwich"}, "keeps no training rows"),
        ({"X": sample(15)[0]}, "y is missing"),
        ({"X": sample(16)[0], "y": sample(15)[1]}, "not the rows"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(sx.InputError, match=message):
        unpenalised().fit(*sample(15)).summary(**arguments)
