"""An argument that scikit-learn has means what it does there."""

import numpy as np
import pytest
import sklearn
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_validate

import separatrix as sx

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.normal(size=(120, 3)), RANDOM.integers(1, 4, 120)
SCORES = X[:, 0] + RANDOM.logistic(size=120) / 2
Y, THREE = (SCORES > 0.5).astype(int), np.digitize(SCORES, [0, 1.2])


@pytest.mark.parametrize("class_weight", [{0: 1, 1: 5, 2: 2}, "balanced"], ids=str)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_an_svm_weighs_each_class_in_its_own_fit(class_weight, weights):
    options = {"fit_intercept": False, "class_weight": class_weight}
    theirs = svm.LinearSVC(tol=1e-10, **options).fit(X, THREE, weights)
    np.testing.assert_allclose(sx.LinearSVC(**options).fit(X, THREE, weights).coef_, theirs.coef_, atol=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [sx.LogisticRegression("elasticnet", l1_ratio=None), sx.LogisticRegressionCV(penalty="elasticnet")],
)
def test_the_elastic_net_needs_a_ratio(estimator):
    with pytest.raises(sx.InputError, match="l1_ratio"):
        estimator.fit(X, Y)


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", make_scorer(f1_score)], ids=str)
def test_a_scorer_chooses_as_a_grid_search_would(scoring, tmp_path):
    Cs, cv = [0.001, 0.05, 10], StratifiedKFold(3)
    ours = sx.LogisticRegressionCV(Cs=Cs, cv=cv, scoring=scoring).fit(X, Y)
    search = GridSearchCV(linear_model.LogisticRegression(tol=1e-10), {"C": Cs}, cv=cv, scoring=scoring).fit(
        X, Y
    )
    np.testing.assert_allclose(ours.scores_.mean(axis=0)[0], search.cv_results_["mean_test_score"])
    assert (ours.C_, ours.score(X, Y)) == pytest.approx((search.best_params_["C"], search.score(X, Y)))
    ours.save(tmp_path / "m.json")
    assert sx.load(tmp_path / "m.json").scoring == (scoring if isinstance(scoring, str) else None)


def test_groups_are_routed_to_the_splitter():
    model, groups = sx.LogisticRegressionCV(Cs=[1], cv=GroupKFold(2)), np.arange(120) % 6
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            model,
            X,
            Y,
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    rows = found["indices"]["train"][0]
    assert found["estimator"][0].scores_ == pytest.approx(
        model.fit(X[rows], Y[rows], groups=groups[rows]).scores_
    )


@pytest.mark.parametrize(
    "ours",
    [
        sx.LogisticRegression(penalty=None),
        sx.LogisticRegression(penalty="l1", C=0.1),
        sx.LogisticRegression(C=0.1, class_weight={0: 1, 1: 3}),
        sx.LogisticRegressionCV(Cs=[0.03], l1_ratios=[0.5], cv=2),
        sx.LinearSVC(loss="hinge", C=0.1, fit_intercept=False, class_weight="balanced"),
    ],
    ids=repr,
)
def test_a_converted_model_fits_again_to_the_same_answer(ours):
    again = (
        clone(sx.to_sklearn(ours.fit(X, Y))).set_params(tol=1e-9, max_iter=100_000, random_state=0).fit(X, Y)
    )
    np.testing.assert_allclose(again.coef_, ours.coef_, atol=1e-3)


@pytest.mark.parametrize("wrap", [lambda model: model, sx.Balanced], ids=["plain", "wrapped"])
def test_a_selector_may_not_renumber_columns_that_are_given_by_position(wrap):
    selector = SequentialFeatureSelector(wrap(sx.LogisticRegression(categorical=[0])), cv=2)
    with pytest.raises(sx.InputError, match="renumbers"):
        clone(selector).fit(np.c_[THREE, X], Y)


def test_an_elastic_net_without_a_lasso_is_ridge_and_says_so():
    with pytest.warns(sx.DataWarning, match="this is ridge"):
        model = sx.LogisticRegression("elasticnet").fit(X, Y)
    np.testing.assert_allclose(model.coef_, sx.LogisticRegression().fit(X, Y).coef_)
