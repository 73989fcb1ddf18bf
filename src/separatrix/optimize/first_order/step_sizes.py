"""How far a first-order method can step, in the user's coordinates and in scaled ones."""

from collections.abc import Callable
from functools import partial

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.datasets import Chunk
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.newton.preconditioners import Diagonal
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import ChunkHessian, loss_terms

Metric = Callable[[Floats], Floats]
"""Turns a gradient into the change of θ that a step of length one subtracts."""


def user_metric(objective: Objective) -> Metric:
    """The plain gradient in the uncentred weights and intercept, carried over to the centred θ."""
    centre = objective.centre

    def step(gradient: Floats) -> Floats:
        if not centre.any():
            return gradient
        weights = gradient[:-1] + centre[:, None] * gradient[-1]
        return np.vstack([weights, gradient[-1] + centre @ weights])

    return step


def column_curvature(objective: Objective, theta: Floats | None = None) -> Floats:
    """Σ d·x² and Σ d·x for each entry of θ, where d is each row's curvature at θ, or at zero."""
    objective.meter.charge(objective.census.entries)
    theta = np.zeros(objective.shape) if theta is None else theta
    return objective.rows.reduce(partial(_column_curvature, loss=objective.loss, theta=theta))


def _column_curvature(chunk: Chunk, loss: Loss, theta: Floats) -> Floats:
    curvature = loss_terms(chunk, loss, theta).curvature
    return ChunkHessian(chunk.X, curvature, len(theta) > chunk.X.shape[1]).diagonal_and_border()


class ScaledMetric:
    """The gradient as it would be if each column were centred and scaled, given ``column_curvature``."""

    def __init__(self, objective: Objective, curvature: Floats) -> None:
        self._objective, self._diagonal = objective, Diagonal(objective, curvature)
        self.trace = self._diagonal.trace()

    def __call__(self, gradient: Floats) -> Floats:
        return self._diagonal.solve(gradient)


def largest_curvature(objective: Objective, metric: Metric, rounds: int) -> tuple[float, Floats]:
    """The largest curvature in this metric and its direction, by power iteration.

    It is taken where every score is zero, which is about where the usual losses curve most.
    """
    hessian = Hessian(objective, np.zeros(objective.shape))
    gradient = np.random.default_rng(0).standard_normal(objective.shape)
    curvature, direction = 0.0, gradient
    for _ in range(rounds):
        direction = metric(gradient)
        length = float(np.sqrt(np.vdot(gradient, direction)))
        if not 0 < length < np.inf:
            break
        direction = direction / length
        gradient = hessian.times(direction)
        curvature = float(np.vdot(direction, gradient))
    return curvature, direction


def safe_learning_rate(objective: Objective) -> tuple[float, int]:
    """A rate at which the textbook update descends, and the row of θ that limits it."""
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        curvature, direction = largest_curvature(objective, user_metric(objective), 20)
    if objective.intercept:
        direction[-1] -= objective.centre @ direction[:-1]
    curvature *= max(
        objective.loss.outputs / 2, 1
    )  # softmax's curvature is 1/K at zero, and up to 1/2 elsewhere
    total = float(objective.census.class_weights.sum())
    return total / curvature if curvature > 0 else np.inf, int(np.abs(direction).max(axis=1).argmax())
