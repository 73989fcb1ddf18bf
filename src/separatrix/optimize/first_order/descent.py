"""Following a first-order method, and judging honestly where it ends.

A small gradient or a small gain proves nothing: both also happen on a plateau and in a narrow valley. So
once progress is slow, Newton's method measures how low the objective can go. It never moves the weights.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from separatrix.core.result import FitResult, Iteration, Status
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.newton.plan import NotFiniteError, default_tolerance, minimise, pass_cost
from separatrix.optimize.objective import Objective, Point

_BLOWN_UP = 1e15  # times the first value; further on, squares of the weights would overflow
_RISE = 1e-9  # relative, and above the rounding of a sum over rows
_CHEAP_PASS = 1e7


class Optimum:
    """The lowest value that the objective can reach, once it has been measured."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self._objective, self._tol = objective, tol
        self._least_weight = objective.census.lightest if objective.penalty.is_zero else 0.0
        self.is_measured = False
        self.floor: float | None = None
        self.separation = ""

    def measure(self, point: Point) -> None:
        """Run Newton's method from ``point``. The floor stays unknown if that fails."""
        objective = self._objective
        tol = max(min(self._tol / 100, default_tolerance(objective)), 1e-13)
        may_have_underflowed = point.value < 1e-8 * self._least_weight
        start = None if may_have_underflowed else point.theta
        result = minimise(objective, Stopping(tol), start=start).result
        self.is_measured, self.floor = True, None
        self.separation = result.message if result.status == Status.SEPARATED else ""
        if result.objective is not None and (result.converged or self.separation):
            lowest = result.objective * max(1 - (result.gap or 0.0), 0.0) / objective.unit
            self.floor = min(lowest, point.value)

    def gap(self, value: float) -> float | None:
        """How far ``value`` is above the floor, relative to itself."""
        if self.floor is None:
            return None
        return max(1 - self.floor / value, 0.0) if value > 0 else 0.0

    def accepts(self, point: Point, gain: float) -> bool:
        """Whether ``point``, reached by a step that gained so much, is within the tolerance."""
        if self._tol == 0:
            return False
        is_slow = abs(gain) <= self._tol * (point.value + self._least_weight)
        if self._is_near(point) if self.is_measured else is_slow:
            self.measure(point)  # afresh, since a loss that is not convex has other minima
        return self._is_near(point)

    def _is_near(self, point: Point) -> bool:
        scale = point.value + (self._least_weight if self.separation else 0.0)
        return self._tol > 0 and self.floor is not None and point.value - self.floor <= self._tol * scale

    def final_status(self, point: Point) -> Status | None:
        """What the last measurement says of ``point``, if that settles the status."""
        return Status.SEPARATED if self.separation else Status.CONVERGED if self._is_near(point) else None


def descend(
    objective: Objective, points: Iterator[Point], stopping: Stopping, name: str, *, noisy: bool = False
) -> Solution:
    """Take ``points``, the first being the start. A ``noisy`` method may rise without having diverged."""
    optimum, meter = Optimum(objective, stopping.tol), objective.meter
    history: list[Iteration] = []
    values: list[float] = []
    status = Status.STALLED
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        point = next(points)
        if not point.is_finite:
            raise NotFiniteError
        while True:
            is_done = optimum.accepts(point, values[-1] - point.value if values else math.inf)
            values.append(point.value)
            entry = objective.unit * point.value, optimum.gap(point.value), meter.passes, meter.seconds
            history.append(Iteration(*entry))
            if stopping.observer is not None:
                stopping.observer(history[-1], point.theta)
            if is_done or len(history) > stopping.max_iter:
                status = Status.DIVERGED if not is_done and _is_rising(values, noisy) else Status.MAX_ITER
                break
            if (following := next(points, None)) is None:
                break
            if not (following.is_finite and following.value <= _BLOWN_UP * max(values[0], 1.0)):
                status = Status.DIVERGED
                break
            point = following
        if not optimum.is_measured and (status == Status.STALLED or pass_cost(objective) < _CHEAP_PASS):
            optimum.measure(point)
    if status != Status.DIVERGED:
        status = optimum.final_status(point) or status
    gaps = [optimum.gap(value) for value in values]
    entries = tuple(replace(entry, gap=gap) for entry, gap in zip(history, gaps, strict=True))
    message = optimum.separation if status == Status.SEPARATED else ""
    result = FitResult(status, objective.unit * point.value, gaps[-1], meter.passes, name, message, entries)
    return Solution(point.theta, result)


def _is_rising(values: list[float], noisy: bool) -> bool:
    """Whether the fit ends above its start or, for a method that should fall at each step, lately rose."""
    recent = [] if noisy else values[-max(3, len(values) // 10) :]
    return any(
        later > earlier * (1 + _RISE) for earlier, later in [(values[0], values[-1]), *pairwise(recent)]
    )
