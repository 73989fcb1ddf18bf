"""Choosing how far to go along a descent direction."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.optimize.losses.base import LogisticLoss, SoftmaxLoss
from separatrix.optimize.objective import Objective, Point

_SUFFICIENT = 1e-4
_FLAT = 1 / 3  # just under 1/e, so that steps lengthen along an exponential tail
_ROUNDING = 1e-9
_MOST_TRIALS = 40


class Trial(NamedTuple):
    """A point so far along the direction, and the slope there."""

    length: float
    point: Point
    slope: float


def line_search(
    objective: Objective, start: Point, direction: Floats, *, with_hessian: bool = False
) -> Trial:
    """Along a Newton direction. The Hessian comes only with the first trial."""
    chord = objective.penalty.l1_change(start.theta, direction)
    slope, length = float(np.vdot(start.gradient, direction)) + chord, 1.0
    is_smooth = objective.penalty.l1 is None
    if is_smooth and start.value > 0 and isinstance(objective.loss, LogisticLoss | SoftmaxLoss):
        # Their curvature falls as the fit improves, so a step that promises much is too short.
        length += min(-slope / start.value, 0.8)

    def reach(length: float, is_first: bool) -> Trial:
        theta = start.theta + (direction if length == 1 else length * direction)
        point = objective.evaluate(theta, with_hessian=with_hessian and is_first)
        return Trial(length, point, float(np.vdot(point.gradient, direction)) + chord)

    # With an L1 penalty, a longer step would overshoot the exact zeros.
    return search_along(reach, Trial(0.0, start, slope), length, _FLAT, _ROUNDING, is_smooth)


def search_along(
    reach: Callable[[float, bool], Trial],
    origin: Trial,
    length: float,
    flat: float,
    rounding: float,
    may_lengthen: bool = True,
) -> Trial:
    """A step that lowers the objective and leaves at most ``flat`` of its slope; of length zero if none does.

    Near the optimum, values differ by less than their ``rounding``, so a flat slope also counts as progress.
    Unless it ``may_lengthen``, the first trial stands if it descends.
    """
    short, long = origin, None
    for attempt in range(_MOST_TRIALS if origin.slope < 0 else 0):
        trial = reach(length, not attempt)
        if not _descends(origin, trial, rounding):
            long = trial
        elif trial.slope >= flat * origin.slope or not (attempt or may_lengthen):
            return trial
        else:
            short = trial
        length = 2 * short.length if long is None else _between(short, long, rounding)
        if long is not None and not short.length < length < long.length:
            break
    return short


def _descends(origin: Trial, trial: Trial, rounding: float) -> bool:
    if not math.isfinite(trial.point.value + trial.slope):
        return False
    change, noise = trial.point.value - origin.point.value, rounding * abs(origin.point.value)
    if -origin.slope * trial.length < noise:
        return change <= noise and trial.slope <= -0.8 * origin.slope
    return change <= _SUFFICIENT * trial.length * origin.slope


def _between(short: Trial, long: Trial, rounding: float) -> float:
    """Where the two tangents meet: the middle for a parabola, the corner when one wild row makes a kink."""
    width = long.length - short.length
    if not math.isfinite(long.point.value + long.slope):
        return short.length + width / 1000
    rise = long.point.value - short.point.value
    if long.slope > short.slope and abs(rise) > rounding * abs(short.point.value):
        meeting = (long.slope * width - rise) / (long.slope - short.slope)
        if not -1e-3 * width < meeting < 1.001 * width:  # only a loss that is not convex does this
            return short.length + width / 4
        return short.length + float(np.clip(meeting, 1e-6 * width, 0.999 * width))
    if long.slope > 0:  # values are too close to tell apart, so aim at the zero of the slope
        return short.length + width * max(short.slope / (short.slope - long.slope), 0.01)
    return short.length + width / 2
