"""A starting point for small dense problems with one score, where a pass is mostly the cost of its calls.

These are Newton's steps on one private copy of the rows, with no safeguard: they stop at the first setback.
The start proves nothing. Newton's method checks it on the user's rows, and goes on from it if it must.
"""

import math

import numpy as np
from scipy.linalg import lapack

from separatrix.core.arrays import Floats
from separatrix.core.result import Iteration
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import LogisticLoss, MarginLoss
from separatrix.optimize.newton.loop import Stopping
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import bordered_gram

_MOST_VALUES = 250_000
_MOST_TERMS = 64
_MOST_STEPS = 12
_ROWS_A_TERM = 40  # in the sample that gives the curvature far from the optimum
_FAR = 1e-2  # a gap
_SETTLED = 1e-5  # one from which the curvature hardly changes
_LAST = 1e-9  # one that an exact step takes to rounding


def small_start(objective: Objective, stopping: Stopping) -> tuple[Floats, tuple[Iteration, ...]] | None:
    """θ, no worse than ignoring X, and the iterations that led to it. None if the problem is not such."""
    rows, loss, size = objective.rows.in_memory(), objective.loss, objective.size
    if rows is None or not isinstance(loss, MarginLoss) or objective.may_run_away:
        return None
    is_small = size <= _MOST_TERMS and size * len(rows) <= _MOST_VALUES
    if not (is_small and rows.X.is_dense and rows.response.offset is None):
        return None
    columns, weights, meter = _signed_columns(rows, size), rows.row_weights, objective.meter
    stride = len(rows) // (_ROWS_A_TERM * size)
    l2, history = objective.penalty.l2[:, 0], list[Iteration]()
    theta = best = objective.null_parameters()[:, 0]
    least, gap, ridge_matrix = math.inf, math.inf, np.diag(l2)
    while True:
        meter.passes += 1
        values, residuals, curvatures = loss.of_margins(theta.dot(columns))
        if rows.weights is not None:
            residuals, curvatures = residuals * weights, curvatures * weights
        ridge = l2 * theta
        value = float(values.dot(weights) + ridge.dot(theta) / 2)
        if not 0 < value <= least * (1 + 1e-13):
            return (best[:, None], tuple(history[:-1])) if len(history) > 1 else None
        best, least, descent = theta, value, columns.dot(residuals) - ridge
        every = stride if gap > _FAR and stride > 2 else 1
        if is_fresh := gap > _SETTLED:
            if every == 1 and rows.X.is_compiled:
                hessian = bordered_gram(rows.X, curvatures, objective.intercept)
            else:
                scaled = columns[:, ::every] * np.sqrt(curvatures[::every] * every)
                hessian = scaled.dot(scaled.T)
            lower, failed = lapack.dpotrf(hessian + ridge_matrix, 1)
        if failed or len(history) == min(stopping.max_iter, _MOST_STEPS):
            break
        step = lapack.dpotrs(lower, descent, 1)[0]
        gap = float(descent.dot(step)) / 2 / value
        history.append(Iteration(objective.unit * value, gap, meter.passes, meter.seconds))
        if stopping.observer is not None:
            stopping.observer(history[-1], theta[:, None])
        # As in the line search, a logistic step that promises much is too short.
        theta = theta + (step * (1 + min(2 * gap, 0.8)) if isinstance(loss, LogisticLoss) else step)
        if gap <= max(min(stopping.tol, _SETTLED), _LAST * is_fresh):
            break
    return theta[:, None], tuple(history)


def _signed_columns(rows: Chunk, size: int) -> Floats:
    """A line for each parameter, such that θ times them is each row's margin."""
    columns, signs = np.empty((size, len(rows))), 2.0 * rows.labels - 1.0
    columns[-1] = signs
    np.multiply(rows.X.to_dense().T, signs, out=columns[: rows.X.shape[1]], order="C")
    return columns
