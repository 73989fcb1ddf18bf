"""The whole fit of rows that lie in cache, where a pass would be mostly the cost of its calls.

It descends on a copy of few dense rows, in single precision unless they are very few. Only an exact gradient
ends the fit, by a duality gap. Where that fails, it has found a start for Newton's method.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from separatrix.blocks.readiness import if_ready
from separatrix.core.arrays import Array, Floats
from separatrix.datasets import Chunk
from separatrix.optimize import passes
from separatrix.optimize.losses.base import LogisticLoss, MarginLoss, SoftmaxLoss
from separatrix.optimize.newton import costs
from separatrix.optimize.newton.certificate import GapBound, Progress
from separatrix.optimize.newton.copied_rows import CopiedRows, MarginRows, SoftmaxRows
from separatrix.optimize.newton.correlations import INDEPENDENT, dispersion
from separatrix.optimize.newton.descent import End, Plan, Ridge, Sample, descend, direction, pull
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.newton.pairs import Pairs, admit, no_pairs
from separatrix.optimize.objective import Meter, Objective

_ROUGH_ROWS, _GRAM_ROWS = 30, 10  # for each parameter in a rough Hessian, and for each term in a guess
_FEW, _PROBES = 200, 48  # rows, for the terms' moments and for their dispersion
_PAIRS, _SPARSE_PAIRS, _MOST_ITERATIONS, _MOST_CHECKS = 12, 3, 50, 8
_SINGLE, _DOUBLE = 1e-6, 1e-13  # the rounding of a value
_LOOSEST = 1e-6  # a gap to aim for whatever the tolerance, since the steps cost next to nothing
_NEAR_SCORES = 1e-9  # one from which a single step of Newton's method brings every score near
_FINEST = 1e-28  # a gap beyond which exact steps find only noise
_NO_GUESS = np.zeros((0, 0), np.float32)
_EVERY_ROW, _DIAGONAL = Sample(1, 0.0, 0.0), Sample(1, 1.0, 0.3)

_Ended = tuple[End, CopiedRows | Chunk]  # with the quickest rows that are exact


class _Method(NamedTuple):
    """``descend`` on some rows, what it is given, and how many pairs it keeps."""

    descended: Callable[..., _Ended | None]
    plan: Plan
    guess: Array
    pairs: int


class _RowsInPlace:
    """As ``CopiedRows``, for one score on rows that are too many to copy. It charges for no pass."""

    def __init__(self, objective: Objective, whole: Chunk) -> None:
        self._objective, self._whole = replace(objective, meter=Meter(1)), whole
        self._kept = passes.RowValues(np.empty((len(whole), 1)), whole.start)

    def evaluate(self, theta: Floats) -> tuple[float, Array]:
        self._theta = theta[:, None]
        sums = self._objective.loss_sums(self._theta, kept=self._kept)
        return sums.value, sums.gradient[:, 0]

    def hessian(self, every: int) -> Array:
        every |= 1  # in case rows alternate

        def gram(chunk: Chunk) -> Floats:
            curvatures = passes.curvature_at(chunk, self._objective.loss, self._theta, self._kept).diagonal()
            return chunk.X.rough_gram(np.arange(0, len(chunk), every), every * curvatures[::every, 0])

        return self._objective.rows.coarse().reduce(gram)[: len(self._theta), : len(self._theta)]


def small_fit(
    objective: Objective, stopping: Stopping, start: Floats | None, keep_start: bool
) -> Solution | None:
    """As ``minimise``, for dense rows. None if the problem is not such, or its cells are out of range."""
    whole, loss = objective.rows.in_memory(), objective.loss
    if whole is None or not whole.X.is_dense or whole.response.offset is not None or objective.may_run_away:
        return None
    if not (isinstance(loss, MarginLoss | SoftmaxLoss) and stopping.max_iter and costs.is_small(objective)):
        return None
    is_entropy, is_copied = isinstance(loss, LogisticLoss | SoftmaxLoss), costs.can_copy(objective)
    has_kernel = is_entropy and is_copied and passes.is_tiled(whole, loss, rounded=True)
    is_exact = is_copied and not has_kernel and costs.small_hessian_steps(objective, len(whole), False) < 1
    rough = _EVERY_ROW if is_exact else _sample(objective, _ROUGH_ROWS, has_kernel)
    fine = _EVERY_ROW if is_exact else _sample(objective, costs.FINE_ROWS, has_kernel)
    stretch = (start is None) / sum(objective.census.class_weights.tolist()) / max(loss.outputs - 1, 1) ** 0.7
    rounding = _DOUBLE if is_exact else _SINGLE
    aim = min(float(stopping.tol), _LOOSEST if stopping.verify else math.inf)
    plan = Plan(rough, fine, aim, stopping.verify, rounding, is_entropy, stretch)
    guess = _NO_GUESS if rough.price < 1 else _null_hessian(objective, whole.X.stored())
    size, dtype = objective.shape[0], np.float64 if is_exact else np.float32

    def descended(*arguments: Any) -> _Ended:
        if has_kernel and (ended := _by_kernel(objective, whole, *arguments)):
            return ended
        if not is_copied:
            return descend(_RowsInPlace(objective, whole), *arguments), whole
        rows: CopiedRows
        if isinstance(loss, MarginLoss):
            rows = MarginRows(whole, size, dtype, loss)
        else:
            rows = SoftmaxRows(whole, size, dtype, loss.outputs)
        return descend(rows, *arguments), rows if is_exact else whole

    return _fit(objective, stopping, start, keep_start, _Method(descended, plan, guess, _PAIRS))


def small_sparse_fit(
    objective: Objective, whole: Chunk, stopping: Stopping, start: Floats | None, keep_start: bool
) -> Solution | None:
    """The same for the logistic loss of sparse rows, where they lie. None until its kernel is ready."""
    aim = min(float(stopping.tol), _LOOSEST if math.isinf(stopping.score_tol) else _NEAR_SCORES)
    plan = Plan(_DIAGONAL, _DIAGONAL._replace(price=math.inf), aim, stopping.verify, _DOUBLE, False, 0.0)
    method = _Method(partial(_by_kernel, objective, whole), plan, np.zeros(0), _SPARSE_PAIRS)
    return _fit(objective, stopping, start, keep_start, method)


def _by_kernel(objective: Objective, whole: Chunk, *arguments: Any) -> _Ended | None:
    from separatrix.optimize.newton.descent_kernels import compiled_descent

    end = if_ready(compiled_descent, whole, objective.shape[0], objective.census.classes, arguments)
    return None if end is None else (end, whole)


def _fit(
    objective: Objective, stopping: Stopping, start: Floats | None, keep_start: bool, method: _Method
) -> Solution | None:
    lines = (objective.null_parameters() if start is None else start).T
    theta, ridge = (lines if len(lines) == 1 else lines[1:] - lines[0]).flatten(), _ridge(objective)
    pairs, traced = no_pairs(method.pairs, len(theta), np.float64), len(theta) * bool(stopping.observer)
    path = np.empty((min(stopping.max_iter, _MOST_ITERATIONS), 3 + traced))
    try:
        ended = method.descended(theta, ridge, method.guess, method.plan, pairs, path)
    except (np.linalg.LinAlgError, ZeroDivisionError):
        return None
    if ended is None or not ended[0].iterations:
        return None
    if start is not None and not keep_start and path[0, 0] > objective.null_value():
        return _fit(objective, stopping, None, True, method)

    end, rows = ended
    progress = Progress(objective, stopping, "l-bfgs" if isinstance(rows, Chunk) else "newton-cholesky")
    _record(objective, progress, path[: end.iterations], end.passes)
    if math.isinf(end.gap) or math.isfinite(stopping.score_tol):
        return progress.solution(_whole(objective, end.theta), None, None)
    if not stopping.verify:
        return progress.solution(_whole(objective, end.theta), end.value, end.gap)
    return progress.solution(*_checked(objective, rows, end, ridge, pairs, stopping.tol))


def _record(objective: Objective, progress: Progress, path: Floats, made: int) -> None:
    """Tell of the iterations, which are over too soon for anyone to watch, and of the passes ``made``."""
    meter = objective.meter
    before, share = meter.passes, objective.census.entries / max(meter.entries, 1)
    thetas = _whole(objective, path[:, 3:]) if path.shape[1] > 3 else path  # only an observer reads them
    for (value, gap, so_far), theta in zip(path[:, :3].tolist(), thetas, strict=True):
        meter.passes = before + share * so_far
        progress.record(theta, value, gap)
    meter.passes = before + share * made


def _sample(objective: Objective, rows_each: int, has_kernel: bool) -> Sample:
    rows, free = objective.census.rows, costs.free_parameters(objective)
    every = max(rows // (rows_each * free), 1)
    price = costs.small_hessian_steps(objective, rows // every, has_kernel)
    return Sample(every, price, 3 * free * (every - 1) / rows)


def _ridge(objective: Objective) -> Ridge:
    strengths, outputs = objective.penalty.l2.ravel(), objective.loss.outputs
    ease = 1 / strengths
    ease[objective.census.width :] = 0
    if outputs == 1:
        return Ridge(np.ones((1, 1)), strengths, ease)
    return Ridge(np.eye(outputs - 1) - 1 / outputs, strengths, np.tile(ease, outputs - 1))


def _whole(objective: Objective, flat: Floats) -> Floats:
    """θ as the objective has it, or several."""
    size, outputs = objective.shape
    if outputs == 1:
        return flat[..., None]
    return flat.reshape(*flat.shape[:-1], -1, size).swapaxes(-1, -2) @ (np.eye(outputs)[1:] - 1 / outputs)


def _null_hessian(objective: Objective, X: Array) -> Array:
    """From the terms' moments, and their covariances if those matter. Empty if it had best be measured."""
    (size, outputs), (rows, width) = objective.shape, X.shape
    few = X[:: rows // _FEW | 1]
    means = np.full(len(few), objective.intercept / len(few)).dot(few)
    few = few - means
    variances = np.einsum("ij,ij->j", few, few) / len(few)
    bordered = np.append(means, 1)[:size].astype(np.float32)
    gram = bordered * bordered[:, None]
    if not dispersion(few[:_PROBES] / np.sqrt(variances + 1e-30)) > INDEPENDENT:
        gram.ravel()[: width * (size + 1) : size + 1] += variances
    elif outputs == 1:
        return _NO_GUESS
    else:
        few = np.subtract(X[:: max(rows // (_GRAM_ROWS * size), 1)], means, dtype=np.float32)
        gram[:width, :width] += few.T.dot(few) / len(few)
    census, loss = objective.census, objective.loss
    if isinstance(loss, LogisticLoss | SoftmaxLoss):
        shares = census.prior[1:] if objective.intercept else np.full(census.classes - 1, 1 / census.classes)
        classes = np.diag(shares) - shares * shares[:, None]
    else:
        assert isinstance(loss, MarginLoss)
        classes = loss.of_margins(np.zeros(1))[2][:, None]
    classes = np.multiply(classes, census.class_weights.sum(), dtype=np.float32)
    return np.asarray(classes[:, None, :, None] * gram[:, None]).reshape(len(classes) * size, -1)


def _checked(
    objective: Objective, rows: CopiedRows | Chunk, end: End, ridge: Ridge, pairs: Pairs, tol: float
) -> tuple[Floats, float | None, float | None]:
    """θ after steps by exact gradients, with its value and its gap if those prove it."""
    (size, outputs), width, theta = objective.shape, objective.census.width, end.theta
    if (hessian := end.hessian).ndim == 1:
        moments = hessian.reshape(size, 2).T
    else:
        moments = np.array([hessian[size - 1, :size], hessian.diagonal()[:size]], np.float64)
    curvature = moments[0, -1] if objective.intercept else math.inf
    bound = GapBound(ridge.strengths[:width], *moments[:, :width] / curvature)
    curvatures, least, last = np.full(outputs, curvature / 100), math.inf, (theta, theta)
    for steps in range(end.steps, end.steps + _MOST_CHECKS):
        objective.meter.charge(objective.census.entries)
        if isinstance(rows, Chunk):
            sums = passes.loss_sums(rows, objective.loss, _whole(objective, theta), False)  # on one thread
            value, slopes = sums.value, sums.gradient.T[outputs > 1 :].ravel()
        else:
            value, slopes = rows.evaluate(theta)
        gradient = pull(ridge, theta)
        value += float(gradient.dot(theta)) / 2
        gradient += slopes
        if not value <= least * (1 + _DOUBLE):
            break
        if steps > end.steps:
            admit(pairs, steps - 1, last, (theta, gradient))
        lines, step = gradient.reshape(-1, size), direction(pairs, steps, end.lower, end.scale, gradient)
        gain = -float(gradient.dot(step)) / 2
        proved = bound(lines if outputs == 1 else np.vstack([-lines.sum(axis=0), lines]), curvatures)
        least, last, theta = value, (theta, gradient), theta + step
        if proved <= tol * value > 0:
            return _whole(objective, theta), value - gain, proved / value
        if gain < _FINEST * value:
            break
    return _whole(objective, last[0]), None, None
