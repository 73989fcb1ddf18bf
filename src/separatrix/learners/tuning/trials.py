"""Cross-validating one model, and the baseline that it must beat."""

import math
import time
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from separatrix.core.errors import InputError
from separatrix.evaluation.evaluator import Evaluator, evaluate
from separatrix.evaluation.metrics import Evaluation
from separatrix.learners.base import (
    Learner,
    TermLearner,
)
from separatrix.learners.fit import fit, prepare
from separatrix.model.model import Model
from separatrix.training.folds import Fold, mean_and_error, quiet_folds
from separatrix.training.inputs import LabelledRows

MEASURES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "log_loss": "log loss",
}
"""Attributes of an ``Evaluation``, with their titles."""

FAILURES = (InputError, MemoryError, np.linalg.LinAlgError)


@dataclass(frozen=True)
class Trial:
    """One model's mean and standard error in each measure that it has, or its ``failure``."""

    name: str
    measures: dict[str, tuple[float, float]] = field(default_factory=dict)
    seconds: float | None = None
    warnings: tuple[str, ...] = ()
    failure: str | None = None

    @classmethod
    def failed(cls, name: str, error: Exception) -> "Trial":
        """A model that could not be fitted."""
        return cls(name, failure=str(error) or "It ran out of memory.")

    def to_dict(self) -> dict[str, Any]:
        """JSON values, with None for what is undefined or infinite."""
        figures = {
            measure + suffix: value if math.isfinite(value) else None
            for measure in MEASURES
            for suffix, value in zip(("", "_error"), self.measures.get(measure, (math.nan,) * 2), strict=True)
        }
        notes = {"seconds": self.seconds, "warnings": list(self.warnings), "failure": self.failure}
        return {"model": self.name, **figures, **notes}


def cross_validate(name: str, learner: Learner, rows: LabelledRows, folds: list[Fold]) -> Trial:
    """Fit on each fold's training rows, from the encoding on, and judge on its others."""
    evaluations, seconds, said = [], [], []
    try:
        for fold in folds:
            train, test = rows.take(fold.train), rows.take(fold.test)
            started = time.perf_counter()
            model, messages = _fit_and_listen(learner, train)
            seconds.append(time.perf_counter() - started)
            said.append(messages)
            with quiet_folds():
                evaluations.append(evaluate(model, test.X, test.y, test.weights))
    except FAILURES as error:
        return Trial.failed(name, error)
    # Folds word one complaint with different figures, so one fold speaks for all.
    count, wordiest = sum(map(bool, said)), max(said, key=len)
    notes = tuple(f"In {count} of {len(folds)} folds: " + message for message in wordiest)
    # The median leaves out what only the first fit pays for, such as loading code.
    return Trial(name, _pooled(evaluations), float(np.median(seconds)), notes)


def baseline(name: str, rows: LabelledRows, folds: list[Fold]) -> Trial:
    """Predicting the training rows' commonest class, with their class shares as probabilities."""
    evaluations, weights = [], rows.row_weights
    for train, test in folds:
        totals = np.bincount(rows.labels[train], weights[train], len(rows.classes))
        logs = np.tile(np.log(totals / totals.sum()), (len(test), 1))
        evaluator, guesses = Evaluator(rows.classes), np.full(len(test), totals.argmax())
        evaluator.add(rows.labels[test], guesses, log_probabilities=logs, weights=weights[test])
        evaluations.append(evaluator.result())
    return Trial(name, _pooled(evaluations))


def _fit_and_listen(learner: Learner, rows: LabelledRows) -> tuple[Model, list[str]]:
    """The model, and what it warned of. Notices on the encoding are not the model's."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with quiet_folds():
            data = prepare(learner, rows) if isinstance(learner, TermLearner) else rows
        model = fit(learner, data)
    return model, [str(each.message) for each in caught]


def _pooled(evaluations: list[Evaluation]) -> dict[str, tuple[float, float]]:
    """Each measure over the folds that have it: one that holds a single class has no AUC."""
    pooled = {}
    for measure in MEASURES:
        pairs = [(getattr(each, measure), each.confusion.sum()) for each in evaluations]
        if defined := [pair for pair in pairs if pair[0] is not None]:
            with np.errstate(invalid="ignore", over="ignore"):  # a log loss may be infinite
                mean, error = mean_and_error(*np.array(defined, np.float64).T)
            pooled[measure] = float(mean), float(error)
    return pooled
