"""Giving a model honest probabilities, from scores of rows that it was not fitted on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.checks import require_choice
from separatrix.core.errors import InputError, warn, warn_unconverged
from separatrix.core.spelling import listing
from separatrix.evaluation.calibration import METHODS, fit_calibration
from separatrix.learners.balanced import BalancedLearner
from separatrix.learners.base import Learner
from separatrix.learners.wrapper import WrapperLearner
from separatrix.model.calibration import Temperature
from separatrix.model.model import Model
from separatrix.model.rules import Threshold
from separatrix.model.scorers import LinearScorer
from separatrix.training.folds import Fold, LabelledRows, make_folds, quiet_folds
from separatrix.training.sample import effective_sizes


@dataclass(frozen=True, kw_only=True)
class CalibratedLearner(WrapperLearner):
    """The options of ``Calibrated``."""

    estimator = "Calibrated"

    method: str = "platt"
    cv: Any = 5

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)

    def unstreamable(self) -> str:
        return (
            "Calibration by folds needs all rows in memory. Fit the model first, then calibrate it on "
            "held-out rows that fit in memory."
        )

    def fit_rows(self, rows: LabelledRows) -> Model:
        folds = make_folds(self.cv, rows)
        inner = self.inner
        if isinstance(inner, BalancedLearner):  # calibration restores the prior itself
            inner = replace(inner, restore_prior=False)
        model = inner.fit(rows.X, rows.y, rows.weights)
        if len(model.classes) != len(rows.classes):
            raise InputError("A class has a class_weight of zero, so it cannot be calibrated. Drop its rows.")
        if isinstance(self.inner, BalancedLearner):
            model = replace(
                model, settings=model.settings | {"restore_prior": bool(self.inner.restore_prior)}
            )
        if getattr(inner, "variant", None) == "plain" and not model.result.converged:
            warn_unconverged(
                "Perceptron did not converge, so its last weights differ from fold to fold and the "
                "calibrated probabilities may be poor. Use variant='averaged'."
            )
        with quiet_folds():
            scores = [_held_out_scores(inner, rows, fold) for fold in folds]
        tested = np.concatenate([fold.test for fold in folds])
        if len(lone := np.flatnonzero(np.bincount(rows.labels, rows.row_weights > 0) == 1)):
            warn(
                f"The classes {listing(rows.classes[lone].tolist())} have one row each, which cannot be held "
                "out, so their probabilities are optimistic. Collect more rows, or merge them with others."
            )
            extra = np.setdiff1d(np.flatnonzero(np.isin(rows.labels, lone) & (rows.row_weights > 0)), tested)
            if len(extra):
                tested, scores = np.r_[tested, extra], [*scores, model.scores(rows.take(extra).X)]
        return _calibrated(
            model, self.method, np.vstack(scores), rows.labels[tested], rows.row_weights[tested]
        )


def calibrate(model: Model, X: Any, y: Any, sample_weight: Any = None, *, method: str = "platt") -> Model:
    """An already fitted model, calibrated on rows that it has not seen."""
    require_choice("method", method, METHODS)
    scores, labels, weights = model.labelled_scores(X, y, sample_weight)
    weights = np.ones(len(labels)) if weights is None else weights
    kept = weights > 0
    if isinstance(model.rule, Threshold):
        warn("The model's threshold was chosen before calibration, so it was removed. Set it again.")
        model = replace(model, rule=None)
    return replace(
        _calibrated(model, method, scores[kept], labels[kept], weights[kept]),
        estimator=CalibratedLearner.estimator,
        settings={"estimator": {"name": model.estimator, "settings": model.settings}, "method": method},
    )


def _held_out_scores(learner: Learner, rows: LabelledRows, fold: Fold) -> Floats:
    train = rows.take(fold.train)
    return learner.fit(train.X, train.y, train.weights).scores(rows.take(fold.test).X)


def _calibrated(model: Model, method: str, scores: Floats, labels: Ints, weights: Floats) -> Model:
    totals = np.bincount(labels, weights, len(model.classes))
    if not totals.all():
        raise InputError(
            f"The held-out rows have none of the classes {listing(model.classes[totals == 0].tolist())}. "
            "Calibrate on rows of every class."
        )
    calibration, scorer = fit_calibration(method, scores, labels, weights), model.scorer
    model = replace(
        model,
        calibration=calibration,
        reweighting=None,
        prior=totals / totals.sum(),
        inference=None,
        class_sizes=effective_sizes(labels, weights, len(totals)),
    )
    if not (isinstance(calibration, Temperature) and isinstance(scorer, LinearScorer)):
        return model
    # A softmax of linear scores is a softmax model, which can be explained and exported like any other.
    slope, biases = calibration.slope, calibration.biases
    scorer = LinearScorer(slope * scorer.coefficients, slope * scorer.bias + biases, "logit", scorer.centre)
    return replace(model, scorer=scorer, calibration=None)
