"""The one entry, tried with learners that it has never met, and the learners that are composed through it."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.neighbors import NearestCentroid

import separatrix as sx
from separatrix.core.result import FitResult, Status
from separatrix.learners import LEARNERS, learner_type
from separatrix.learners.base import Estimate, Needs, TermLearner
from separatrix.learners.fit import fit
from separatrix.learners.threshold import ThresholdLearner
from separatrix.learners.tuning.logistic_cv import LogisticCVLearner
from separatrix.learners.wrappers import BalancedLearner, CalibratedLearner
from separatrix.model.scorers import LinearScorer


@dataclass(frozen=True, kw_only=True)
class NearerMean(TermLearner):
    """A binary rule that checks nothing itself."""

    estimator = "NearerMean"
    needs = Needs(rows_in_memory="No streams.", unweighted_rows="No weights.", two_classes=True)

    status: Status = Status.CONVERGED

    def train(self, training, start=None):
        rows = training.rows.in_memory()
        low, high = (rows.X.to_dense()[rows.labels == k].mean(axis=0) for k in (0, 1))
        scorer = LinearScorer((high - low)[None], np.array([(low @ low - high @ high) / 2]), "none")
        return Estimate(scorer, FitResult(self.status, None, None, 1.0, "means", "It gave up."))


def blobs(classes, rows=60):
    y = np.arange(rows) % classes
    return np.random.default_rng(0).normal(size=(rows, 3)) + np.eye(3)[y], y


def test_a_binary_learner_meets_each_class_against_the_rest():
    X, y = blobs(3)
    model = fit(NearerMean(), X, y)
    expected = np.column_stack([NearestCentroid().fit(X, y == k).predict(X) for k in range(3)])
    assert ((model.scores(X) > 0) == expected).all()
    assert (model.rows, model.class_sizes.tolist(), model.result.passes) == (60, [20, 20, 20], 3)


def test_what_a_learner_needs_is_enforced_for_it(tmp_path):
    X, y = blobs(2)
    pl.DataFrame({"x": X[:, 0], "y": y}).write_csv(tmp_path / "rows.csv")
    with pytest.raises(sx.InputError, match="No streams"):
        fit(NearerMean(), sx.scan(tmp_path / "rows.csv", target="y"))
    for learner in NearerMean(), CalibratedLearner(inner=NearerMean()):
        with pytest.raises(sx.InputError, match="No weights"):
            fit(learner, X, y, np.full(60, 2.0))
    X[7, 1] = np.inf
    with pytest.raises(sx.InputError, match="row 7"):
        fit(NearerMean(), X, y)


def test_a_shortfall_is_told_once_through_any_wrapper():
    learner = BalancedLearner(inner=NearerMean(status=Status.MAX_ITER), restore_prior=False)
    with pytest.warns(sx.ConvergenceWarning) as caught:
        fit(learner, *blobs(2))
    assert [str(each.message) for each in caught] == ["NearerMean did not converge. It gave up."]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LEARNERS)
def test_learners_give_what_they_declare(name):
    learner = learner_type(name)()
    model = fit(learner, *blobs(3))
    assert model.has_probabilities == learner.gives_probabilities
    assert isinstance(model.scorer, LinearScorer) == (learner.has_coefficients or learner.chooses_terms)


def test_a_class_that_is_named_like_the_rest_is_the_users_own():
    with pytest.warns(sx.SeparationWarning) as caught:
        sx.LogisticRegression(C=np.inf).fit([[0], [1], [2], [3]], ["not paid", "not paid", "paid", "paid"])
    assert "against the rest" not in str(caught[0].message)


@dataclass(frozen=True, kw_only=True)
class Tuner(LogisticCVLearner):
    tuned_on: list = field(default_factory=list)

    def fit_rows(self, rows):
        self.tuned_on.append(frozenset(rows.groups.tolist()))
        return super().fit_rows(rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("outer", "options"), [(CalibratedLearner, {}), (ThresholdLearner, {"measure": "recall", "goal": 0.8})]
)
def test_tuning_never_sees_the_groups_that_judge_it(outer, options):
    """Three folds of three groups leave two groups to tune on."""
    tuner = Tuner(Cs=[0.1, 1], cv=3)
    learner = outer(inner=BalancedLearner(inner=tuner, method="undersample"), cv=3, **options)
    fit(learner, *blobs(2), groups=np.arange(60) // 20)
    assert sorted(map(sorted, tuner.tuned_on)) == [[0, 1], [0, 1, 2], [0, 2], [1, 2]]


def test_a_threshold_reports_what_it_gives_on_held_out_rows():
    (X, y), reached = blobs(2, 200), []
    folds = [(np.arange(100), np.arange(100, 200))]
    inner = learner_type("lda")()
    learner = ThresholdLearner(inner=inner, measure="recall", goal=0.8, cv=folds, observer=reached.append)
    threshold = fit(learner, X, y).rule.value
    flagged = sx.LinearDiscriminantAnalysis().fit(X[:100], y[:100]).predict_proba(X[100:])[:, 1] >= threshold
    assert_allclose(reached[0], (y[100:][flagged].mean(), flagged[y[100:] == 1].mean(), 1))
    assert reached[0].recall >= 0.8
