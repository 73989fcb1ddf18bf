"""Least squares on one-hot targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.checks import require_positive
from separatrix.core.errors import InputError
from separatrix.core.result import FitResult
from separatrix.learners.base import Learner
from separatrix.learners.closed_form.class_moments import measure
from separatrix.learners.closed_form.roots import (
    independent_columns,
    lengths,
    noise_floor,
    recipes,
    regression,
)
from separatrix.learners.closed_form.wide_least_squares import solve_wide
from separatrix.model.class_moments import ClassMoments
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.training.problem import Training

_ALWAYS_FACTORISED = 2_000  # terms
_MOST_FACTORISED = 6_000  # terms, for rows so many and so full that iterating would cost more


@dataclass(frozen=True, kw_only=True)
class LeastSquaresLearner(Learner):
    """The options of ``LeastSquaresClassifier``."""

    estimator = "LeastSquaresClassifier"
    finds_bad_cells = True

    alpha: float = 0.0
    class_weight: Any = None

    def __post_init__(self) -> None:
        try:
            if np.ndim(self.alpha) or self.alpha != 0:
                require_positive("alpha", self.alpha)
        except InputError:
            raise InputError(f"alpha must be a finite number, 0 or more, not {self.alpha!r}.") from None
        super().__post_init__()

    @property
    def reference_levels(self) -> str:
        return "none" if self.alpha else "all"

    def unstreamable(self) -> str | None:
        return None

    def train(self, training: Training, start: Model | None = None) -> Model:
        census = training.census
        is_heavy = census.rows > census.width and 8 * census.entries > census.width**2
        if census.width <= (_MOST_FACTORISED if is_heavy else _ALWAYS_FACTORISED):
            moments, passes = measure(training, training.centre, pooled=True)
            weights, objective = solve_moments(moments, float(self.alpha))
            mean, result = moments.mean, FitResult("converged", objective, 0.0, passes, "moments")
        else:
            weights, mean, result = solve_wide(training, float(self.alpha))
        weights -= weights.mean(axis=1, keepdims=True)  # as they do but for rounding: scores then sum to 1
        coefficients, bias = weights.T, census.prior - mean @ weights
        if census.classes == 2:
            coefficients, bias = np.diff(coefficients, axis=0), np.diff(bias)
        scorer = LinearScorer(coefficients, bias, "none", training.centre)
        return self.assemble(replace(training, means=training.centre + mean), scorer, result)


def solve_moments(moments: ClassMoments, alpha: float) -> tuple[Floats, float]:
    """The coefficients, of shape (D, K), and the objective that they reach.

    The root of the total scatter stands in for the centred rows. Only its last K rows have targets.
    """
    root, classes = moments.total_root, len(moments.weights)
    targets = np.zeros((len(root), classes))
    targets[-classes:] = np.sqrt(moments.weights)[:, None] * (np.eye(classes) - moments.shares)
    noise = noise_floor(root, moments.levels())
    weights = np.zeros((root.shape[1], classes))
    if alpha:
        varying = np.flatnonzero(lengths(root) > noise)
        ridge, no_target = np.sqrt(alpha) * np.eye(len(varying)), np.zeros((len(varying), classes))
        weights[varying] = regression(np.vstack([root[:, varying], ridge]), np.vstack([targets, no_target]))
    else:
        kept = independent_columns(root, noise)
        weights[kept], weights[np.delete(np.arange(len(weights)), kept)] = _shortest(
            regression(root[:, kept], targets), recipes(root, noise, kept)
        )
    return weights, float(np.square(root @ weights - targets).sum() + alpha * np.square(weights).sum())


def _shortest(solution: Floats, made: Floats) -> tuple[Floats, Floats]:
    """Share a solution on the kept columns with those ``made`` from them, for the least total length."""
    left, sizes, right = np.linalg.svd(made, full_matrices=False)
    moved = right.T @ ((sizes / np.hypot(1, sizes) / np.hypot(1, sizes))[:, None] * (left.T @ solution))
    return solution - made @ moved, moved
