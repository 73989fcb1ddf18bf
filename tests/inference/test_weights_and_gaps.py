"""What the default table claims under each kind of weight and gap, and of levels under a penalty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import separatrix as sx
from benchmarks.suites import p_values
from separatrix.inference.summary import summarise
from separatrix.model.model import model_of
from tests.inference.helpers import by_term, figures, sample, unpenalised, with_ones


def rare(seed, rows=2000):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, (rng.logistic(size=rows) < 0.5 * X[:, 0] - 3).astype(int)


def sandwich_errors(X, y, weights, scores):
    design, p = with_ones(X), expit(scores)
    bread = np.linalg.inv(design.T @ (design * (weights * p * (1 - p))[:, None]))
    return np.linalg.norm(design * (weights * (y - p))[:, None] @ bread, axis=0)


@pytest.mark.parametrize("C", [np.inf, 10.0])
def test_class_weights_get_sandwich_errors(C, tmp_path):
    X, y = rare(0)
    model = sx.LogisticRegression(C=C, class_weight="balanced").fit(X, y)
    expected = sandwich_errors(X, y, 1 / np.bincount(y)[y], model.decision_function(X))
    model.save(tmp_path / "model.json")
    table = sx.load(tmp_path / "model.json").summary()
    assert_allclose(figures(table, "std_error"), expected, rtol=0.04)
    assert by_term(table)["intercept"]["p_value"] is None
    assert "aic" not in table.statistics
    balanced = sx.Balanced(sx.LogisticRegression(C=C)).fit(X, y)
    assert_allclose(figures(summarise(model_of(balanced)), "std_error"), figures(table, "std_error"), 1e-6)


def test_fractional_weights_are_sampling_weights_of_any_scale():
    X, y = sample(1)
    weights = np.random.default_rng(1).uniform(0.5, 3, 300)
    expected = sandwich_errors(X, y, weights, unpenalised().fit(X, y, weights).decision_function(X))
    for scaled in (weights / 1000, weights * 1000):
        model = unpenalised().fit(X, y, scaled)
        assert_allclose(figures(model.summary(), "std_error"), expected * np.sqrt(300 / 299), rtol=1e-6)
        robust = model.summary(X, y, sample_weight=scaled, cov="sandwich")
        assert_allclose(figures(robust, "std_error"), expected, rtol=1e-6)


def test_firth_claims_nothing_under_class_weights():
    table = sx.LogisticRegression(firth=True, class_weight="balanced").fit(*rare(2, 300)).summary()
    assert np.isnan(figures(table, "std_error", "p_value", "lower")).all()
    assert "as evidence" in " ".join(table.notes)


@pytest.mark.parametrize("options", [{"C": np.inf}, {"firth": True}])
@pytest.mark.parametrize("kind", [float, str])
def test_filled_gaps_get_no_tests(options, kind):
    X, y = sample(3, width=2)
    frame = {"a": X[:, 0], "b": [None if at % 5 == 0 else kind(x > 0) for at, x in enumerate(X[:, 1])]}
    model = sx.LogisticRegression(missing="indicate", **options).fit(frame, y)
    for table in (model.summary(), model.marginal_effects(frame)):
        assert np.isnan(figures(table, "p_value", "lower", "upper")).all()
        assert "missing='drop'" in " ".join(table.notes)


@pytest.mark.parametrize(
    "name", ["class weights, three classes", "4 clusters", "very unequal sampling weights"]
)
def test_noise_is_seldom_significant(name):
    rejected, withheld = p_values.rejections(name, 60)
    assert rejected < 0.12
    assert withheld < 0.1


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_weak_penalty_gives_the_table_of_no_penalty(classes, intercept):
    X, y = sample(4, classes=classes)
    frame = {"g": np.array(list("abc"))[np.digitize(X[:, 0], [-0.5, 0.5])], "x": X[:, 1] + 50}
    frame["h"] = np.where(X[:, 2] > 0, "yes", "no")
    weak, none = (
        sx.LogisticRegression(C=C, fit_intercept=intercept).fit(frame, y).summary() for C in (1e9, np.inf)
    )
    assert list(by_term(weak)) == list(by_term(none))
    assert weak.reference_levels == none.reference_levels == ({"g": "a"} if intercept else {}) | {"h": "no"}
    assert_allclose(figures(weak, "estimate", "std_error"), figures(none, "estimate", "std_error"), rtol=1e-3)


def test_the_default_table_has_the_odds_ratio_of_two_arms_in_every_form():
    arm, y = np.repeat(["con_trol", "<drug>"], 900), np.repeat([1, 0, 1, 0], [600, 300, 300, 600])
    table = sx.LogisticRegression().fit({"arm": arm}, y).summary()
    found = figures(table, "odds_lower", "odds_ratio", "odds_upper")[:, 1]
    assert_allclose(found, 4 * np.exp(np.array([-0.196, 0, 0.196])), rtol=0.01)
    forms = {
        "arm=<drug>": str(table),
        r"arm=\<drug\>": table.to_markdown(),
        "arm=&lt;drug&gt;": table.to_html(),
    }
    for reference, text in (forms | {r"arm=\textless{}drug": table.to_latex()}).items():
        assert f"Reference level: {reference}" in text
        assert f"{found[0]:.2f} to {found[2]:.2f}" in text
    assert "odds" not in table.to_markdown(odds=False)


@pytest.mark.parametrize(
    "options", [{"l1_ratio": 1}, {"l1_ratio": 0.5}, {"l1_ratio": 1, "standardize": True}]
)
def test_the_lasso_treats_two_levels_as_0_and_1(options):
    X, y = sample(5, width=2)
    flag = X[:, 1] > 1
    frames = [{"x": X[:, 0], "flag": coded} for coded in (flag * 1, np.where(flag, "yes", "no"))]
    numbers, words = (sx.LogisticRegression(C=0.5, **options).fit(frame, y).coef_ for frame in frames)
    assert numbers.all()
    assert_allclose(words, numbers, rtol=1e-6)
