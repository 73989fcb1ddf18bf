"""A starting point for small dense problems, where a pass is mostly the cost of its calls.

These are Newton's steps with no safeguard, mostly on a private copy of the rows. They stop at a setback.
The start proves nothing. Newton's method checks it on the user's rows, and goes on from it if it must.
θ is flat here, class by class.
"""

import math
from itertools import combinations

import numpy as np
from scipy.linalg import lapack

from separatrix.core.arrays import Array, Floats
from separatrix.core.result import Iteration
from separatrix.datasets import Chunk
from separatrix.optimize import passes
from separatrix.optimize.losses.base import LogisticLoss, Loss, MarginLoss, SoftmaxLoss
from separatrix.optimize.losses.row_curvature import SoftmaxCurvature
from separatrix.optimize.newton.loop import Stopping
from separatrix.optimize.objective import Objective

_MOST_VALUES = 600_000  # once for each pair of classes, and at least twice
_MOST_TERMS, _MOST_PARAMETERS = 64, 140
_MOST_STEPS = 14
_ROWS_A_TERM = 40  # in the sample that gives the curvature far from the optimum
_LEAST_SINGLE = 3e5  # multiplications; fewer are not worth single precision
_FAR = 1e-2  # a gap
_SETTLED = 1e-5  # one from which the curvature hardly changes
_LAST = 1e-9  # one that an exact step takes to rounding


class _Margins:
    """The rows of a loss with one score: a line for each parameter, such that θ times them is the margins."""

    def __init__(self, rows: Chunk, size: int, loss: MarginLoss) -> None:
        self._loss, self._weights = loss, rows.weights
        self._columns = _columns(rows, size, 2.0 * rows.labels - 1.0)
        self._rough = _rough(self._columns, size)

    def evaluate(self, theta: Floats) -> tuple[float, Floats]:
        """The loss, and minus its gradient."""
        values, residuals, self._curvatures = self._loss.of_margins(theta.dot(self._columns))
        if (weights := self._weights) is not None:
            values, residuals, self._curvatures = (
                values * weights,
                residuals * weights,
                self._curvatures * weights,
            )
        return float(np.add.reduce(values)), self._columns.dot(residuals)

    def hessian(self, every: int) -> Array:
        """At the last θ, from one row in so many."""
        scaled = self._rough[:, ::every] * np.sqrt(self._curvatures[::every] * every, dtype=self._rough.dtype)
        return np.asarray(scaled.dot(scaled.T))


class _Classes:
    """The same for softmax. Its free direction is given curvature, which no gradient meets."""

    def __init__(self, rows: Chunk, size: int, loss: SoftmaxLoss) -> None:
        self._loss, self._labels, self._weights = loss, rows.labels, rows.row_weights
        self._columns = _columns(rows, size, 1.0)
        self._first, self._second = np.array([*combinations(range(loss.outputs), 2)]).T
        self._rough = _rough(self._columns, size * len(self._first))
        contrasts = np.eye(loss.outputs)[:, self._first] - np.eye(loss.outputs)[:, self._second]
        self._spread = (contrasts[:, None] * contrasts + 1 / loss.outputs**2).reshape(-1, len(self._first))

    def evaluate(self, theta: Floats) -> tuple[float, Floats]:
        scores = self._columns.T @ theta.reshape(self._loss.outputs, -1).T
        value, slopes, curvature = self._loss.evaluate(scores, self._labels, self._weights)
        assert isinstance(curvature, SoftmaxCurvature)
        self._chances = curvature.probabilities.T
        return value, -(self._columns @ slopes).ravel("F")

    def hessian(self, every: int) -> Array:
        chances, classes, size = self._chances[:, ::every], self._loss.outputs, len(self._columns)
        shares = chances[self._first] * chances[self._second] * (self._weights[::every] * every)
        scaled = self._rough[:, ::every] * np.sqrt(shares, dtype=self._rough.dtype)[:, None]
        blocks = self._spread @ (scaled @ scaled.transpose(0, 2, 1)).reshape(len(shares), -1)
        whole: Array = blocks.reshape(classes, classes, size, size).transpose(0, 2, 1, 3)
        return whole.reshape(classes * size, -1)


class _InPlace:
    """The same where one kernel makes a pass, and a copy would cost more than it saves."""

    def __init__(self, rows: Chunk, loss: Loss) -> None:
        self._rows, self._loss = rows, loss

    def evaluate(self, theta: Floats) -> tuple[float, Floats]:
        self._theta = theta[:, None]
        sums = passes.loss_sums(self._rows, self._loss, self._theta, False)
        return sums.value, -sums.gradient[:, 0]

    def hessian(self, every: int) -> Array:
        rows = self._rows if every == 1 else self._rows.take(slice(0, None, every))
        hessian = passes.loss_sums(rows, self._loss, self._theta, True).hessian
        assert hessian is not None
        return hessian * every


def small_start(objective: Objective, stopping: Stopping) -> tuple[Floats, tuple[Iteration, ...]] | None:
    """θ, no worse than ignoring X, and the iterations that led to it. None if the problem is not such."""
    if (rows := _quick_rows(objective)) is None:
        return None
    (size, outputs), meter, history = objective.shape, objective.meter, list[Iteration]()
    stride, l2 = (
        objective.census.rows // (_ROWS_A_TERM * size),
        objective.penalty.l2.T.repeat(outputs, 0).ravel(),
    )
    theta = best = objective.null_parameters().ravel("F")
    least, gap, ridge_matrix = math.inf, math.inf, np.diag(l2)
    is_saturating = isinstance(objective.loss, LogisticLoss | SoftmaxLoss)
    while True:
        meter.passes += 1
        (value, descent), ridge = rows.evaluate(theta), l2 * theta
        value += float(ridge.dot(theta)) / 2
        if not 0 < value <= least * (1 + 1e-13):
            return (best.reshape(outputs, size).T, tuple(history[:-1])) if len(history) > 1 else None
        best, least, descent = theta, value, descent - ridge
        if is_fresh := gap > _SETTLED:
            every = stride if gap > _FAR and stride > 1 else 1
            lower, failed = lapack.dpotrf(rows.hessian(every) + ridge_matrix, 1)
        if failed or len(history) == min(stopping.max_iter, _MOST_STEPS):
            break
        step = lapack.dpotrs(lower, descent, 1)[0]
        gap = float(descent.dot(step)) / 2 / value
        history.append(Iteration(objective.unit * value, gap, meter.passes, meter.seconds))
        if stopping.observer is not None:
            stopping.observer(history[-1], theta.reshape(outputs, size).T)
        # As in the line search, a step that promises much is too short.
        theta = theta + (step * (1 + min(2 * gap, 0.8)) if is_saturating else step)
        if gap <= max(min(stopping.tol, _SETTLED), _LAST * is_fresh):
            break
    return theta.reshape(outputs, size).T, tuple(history)


def _quick_rows(objective: Objective) -> _Margins | _Classes | _InPlace | None:
    rows, loss, (size, outputs) = objective.rows.in_memory(), objective.loss, objective.shape
    if rows is None or objective.may_run_away or not rows.X.is_dense or rows.response.offset is not None:
        return None
    is_wide = size > _MOST_TERMS or objective.size > _MOST_PARAMETERS
    if is_wide or size * len(rows) * max(math.comb(outputs, 2), 2) > _MOST_VALUES:
        return None
    if isinstance(loss, MarginLoss):
        return _InPlace(rows, loss) if passes.is_fused(rows.X, loss) else _Margins(rows, size, loss)
    return _Classes(rows, size, loss) if isinstance(loss, SoftmaxLoss) else None


def _columns(rows: Chunk, size: int, signs: Floats | float) -> Floats:
    columns = np.empty((size, len(rows)))
    columns[-1] = signs
    np.multiply(rows.X.stored().T, signs, out=columns[: rows.X.shape[1]], order="C")
    return columns


def _rough(columns: Floats, reuse: int) -> Array:
    return columns.astype(np.float32) if reuse * columns.size > _LEAST_SINGLE else columns
