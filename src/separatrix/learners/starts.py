"""Fitting from weights that the user gives."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError, warn_unconverged
from separatrix.core.result import FitResult
from separatrix.core.threads import serial_blas
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer


def fit_from(
    learner: SmoothLearner, X: Any, y: Any, sample_weight: Any, coef_init: Any, intercept_init: Any
) -> Model:
    """Like ``learner.fit``, starting at these weights. One that is None starts at zero."""
    with serial_blas():
        training = learner.prepare(X, y, sample_weight)
        rows = 1 if len(training.classes) == 2 else len(training.classes)
        coefficients = _checked("coef_init", coef_init, (rows, training.census.width))
        intercepts = _checked("intercept_init", intercept_init, (rows,))
        if intercepts.any() and not learner.fit_intercept:
            raise InputError("intercept_init has no use with fit_intercept=False. Leave one of them out.")
        unfitted = FitResult("max_iter", None, None, 0.0, "none")
        start = learner.assemble(training, LinearScorer(coefficients, intercepts, "none"), unfitted)
        model = replace(learner, warm_start=False).fit_prepared(training, start)
    if model.result.status not in ("converged", "separated"):
        warn_unconverged(f"{learner.estimator} did not converge. {model.result.message}")
    return replace(model, settings=start.settings)


def _checked(name: str, given: Any, shape: tuple[int, ...]) -> Floats:
    if given is None:
        return np.zeros(shape)
    try:
        weights = np.array(given, np.float64, ndmin=len(shape))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, in an array of shape {shape}.") from None
    if weights.shape != shape:
        attribute = name.removesuffix("init")
        raise InputError(f"{name} has shape {weights.shape}. Give it the shape of {attribute}, {shape}.")
    if not (np.abs(weights) < 1e100).all():
        raise InputError(f"{name} holds NaN, infinity or a number beyond 1e100. Give finite weights.")
    return weights
