"""A starting point for dense penalised problems with many parameters, by preconditioned L-BFGS.

Each step costs one pass, in single precision where that pays. Newton's method then checks the result on
the exact rows, and goes on from it if it must.
"""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.result import Iteration
from separatrix.datasets import Chunk
from separatrix.optimize.line_search import line_search
from separatrix.optimize.newton.loop import Stopping
from separatrix.optimize.newton.shared_gram import SharedGram
from separatrix.optimize.objective import Objective

_MEMORY = 8
_ITERATION = 4  # steps that count as one iteration, being about the work of a Newton step
_SETTLED = 1e-3  # a gap from which the curvature hardly changes
_WINDOW = 6  # steps over which the pace is judged
_ROUNDING = 1e-6  # of a value from single-precision scores
_FINEST = 1e-4  # of the tolerance: a gap this small is not worth more steps, proved or not
_LEAST_OUTPUTS_FOR_SINGLE = 3  # fewer are bound by the read of X, which a copy would not repay

_Pair = tuple[Floats, Floats, float]


class Start(NamedTuple):
    """θ, the preconditioner as it was left, and whether θ seems to meet the tolerance."""

    theta: Floats
    gram: SharedGram
    is_near: bool
    history: tuple[Iteration, ...]


def quasi_newton_start(
    objective: Objective, rows: Chunk, stopping: Stopping, *, gram_cost: float, patience: float, proved: bool
) -> Start | None:
    """Step until the gap seems within the tolerance and, if it is to be ``proved``, the gradient shows that.

    ``gram_cost`` is the price of a whole Gram matrix, in passes, and ``patience`` that of Newton's method.
    It gives up once the steps so far have cost a third of that and promise to cost more. None if the cells
    are beyond single precision.
    """
    rough, tol, history = objective, stopping.tol, list[Iteration]()
    if objective.loss.outputs >= _LEAST_OUTPUTS_FOR_SINGLE:
        rough = replace(objective, rows=objective.rows.remake(_in_single_precision))
    point, pairs = rough.evaluate(objective.null_parameters()), deque[_Pair](maxlen=_MEMORY)
    gaps: list[float] = []
    try:
        gram = SharedGram(objective, rows, gram_cost)
        while point.is_finite:
            gradient = objective.without_free_direction(point.gradient)
            direction = -_inverse_times(gradient, pairs, gram)
            gaps.append(gap := -float(np.vdot(gradient, direction)) / 2 / point.value)
            if gap <= tol and (
                not proved or gap <= _FINEST * tol or 2 * gram.bound(gradient) <= tol * point.value
            ):
                return Start(point.theta, gram, True, tuple(history))
            is_slow = len(gaps) > patience / 3 and _steps_left(gaps, tol / 100) > patience
            if is_slow or len(gaps) > min(patience, (_ITERATION - 1) * stopping.max_iter):
                break
            if len(gaps) % _ITERATION == 1:
                meter = objective.meter
                history.append(Iteration(objective.unit * point.value, gap, meter.passes, meter.seconds))
                if stopping.observer is not None:
                    stopping.observer(history[-1], point.theta)
            trial = line_search(rough, point, direction, rounding=_ROUNDING, is_newton=False)
            move, change = trial.length * direction, trial.point.gradient - point.gradient
            if not (curvature := float(np.vdot(move, change))) > 0:
                break
            pairs.append((move, change, curvature))
            point = trial.point
            if gap > _SETTLED:
                gram.calibrate(point.theta)
    except (FloatingPointError, np.linalg.LinAlgError):
        return None
    return (
        Start(point.theta, gram, bool(gaps) and gaps[-1] <= tol, tuple(history)) if point.is_finite else None
    )


def _in_single_precision(chunk: Chunk) -> Chunk:
    return replace(chunk, X=chunk.X.in_single_precision())


def _inverse_times(gradient: Floats, pairs: deque[_Pair], gram: SharedGram) -> Floats:
    """Nocedal's two loops, around the preconditioner."""
    result, shares = gradient.copy(), []
    for move, change, curvature in reversed(pairs):
        shares.append(float(np.vdot(move, result)) / curvature)
        result -= shares[-1] * change
    result = gram.solve(result)
    if pairs:  # the usual scaling, by the last step
        _, change, curvature = pairs[-1]
        result *= curvature / (float(np.vdot(change, gram.solve(change))) or curvature)
    for (move, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        result += (share - float(np.vdot(change, result)) / curvature) * move
    return result


def _steps_left(gaps: list[float], tol: float) -> float:
    """At the recent pace. The gap's estimate jumps about, so each window counts by its least."""
    if len(gaps) < 2 * _WINDOW:
        return 0.0
    now, before = min(gaps[-_WINDOW:]), min(gaps[:-_WINDOW])
    if not 0 < now < before:
        return math.inf
    return _WINDOW * math.log(max(now / tol, 2)) / math.log(before / now)
