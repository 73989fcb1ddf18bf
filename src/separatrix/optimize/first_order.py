"""Gradient descent, on all rows or on mini-batches, and an honest judgement of where it ends.

A small gradient or a small gain proves nothing: both also happen on a plateau and in a narrow valley. So
once progress is slow, Newton's method measures how low the objective can go. It never moves the weights.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.datasets import Chunk
from separatrix.optimize.hessian import Hessian, diagonal_and_border
from separatrix.optimize.line_search import line_search
from separatrix.optimize.newton.costs import pass_cost
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.newton.plan import NotFiniteError, default_tolerance, minimise
from separatrix.optimize.newton.preconditioners import Diagonal
from separatrix.optimize.objective import Objective, Point
from separatrix.optimize.passes import loss_sums

_BLOWN_UP = 1e15  # times the first value; further on, squares of the weights would overflow
_RISE = 1e-9  # relative, and above the rounding of a sum over rows
_CHEAP_PASS = 1e7

Metric = Callable[[Floats], Floats]
"""Turns a gradient into the change of θ that a step of length one subtracts."""

_RESCALE_EVERY = 20

_LEAST_BATCH = 32
_MOST_BATCHES = 500  # in an epoch, when the size is ours to choose: each costs a few calls into NumPy
_MOST_SETBACKS = 60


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
    """Σ d·x² and Σ d·x for each entry of θ, where d is each row's curvature at θ, or at a score of zero."""
    if theta is None:
        objective, theta = objective.without_offset(), np.zeros(objective.shape)
    return diagonal_and_border(objective, theta)


def largest_curvature(objective: Objective, metric: Metric, rounds: int) -> tuple[float, Floats]:
    """The largest curvature in this metric and its direction, by power iteration.

    It is taken where every score is zero, which is about where the usual losses curve most.
    """
    hessian = Hessian(objective.without_offset(), np.zeros(objective.shape))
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


def fixed_steps(objective: Objective, theta: Floats, learning_rate: float) -> Iterator[Point]:
    """``w −= (α/N)·∇`` in the user's coordinates, where N is the rows' total weight."""
    metric, rate = user_metric(objective), learning_rate / objective.census.class_weights.sum()
    while True:
        point = objective.evaluate(theta)
        yield point
        theta = theta - rate * metric(point.gradient)


def searched_steps(objective: Objective, theta: Floats) -> Iterator[Point]:
    """Steepest descent after centring and scaling each column by its curvature, so units do not matter.

    Each search first tries the length that suited the last step's curvature (Barzilai and Borwein's).
    """
    point = objective.evaluate(theta)
    yield point
    length, scaled_at = 1.0, np.zeros_like(theta)  # at a badly wrong start there is no curvature to go by
    while True:
        scaling = Diagonal(objective, column_curvature(objective, scaled_at)).solve
        for taken in range(_RESCALE_EVERY):
            direction = -length * scaling(point.gradient)
            trial = line_search(objective, point, direction)
            if trial.length == 0:
                if not taken and scaled_at is point.theta:
                    return
                length = 1.0
                break
            change = trial.point.gradient - point.gradient
            curvature = trial.length * float(np.vdot(direction, change))
            size = float(np.vdot(change, scaling(change)))
            point, length = trial.point, curvature / size if curvature > 0 and size > 0 else 1.0
            yield point
        scaled_at = point.theta


@dataclass(frozen=True, eq=False)
class Batches:
    """The objective's rows of positive weight, dealt out in a new order on each epoch."""

    objective: Objective
    rows: Chunk
    size: int
    generator: np.random.Generator

    @classmethod
    def of(cls, objective: Objective, size: int | None, generator: np.random.Generator) -> "Batches":
        """For an objective whose rows are in memory."""
        rows = objective.rows.in_memory()
        assert rows is not None
        if rows.weights is not None and not rows.weights.all():
            rows = rows.take(np.flatnonzero(rows.weights))
        return cls(objective, rows, _batch_size(len(rows), size), generator)

    @staticmethod
    def count_for(rows: int, size: int | None) -> int:
        """How many batches an epoch over so many rows has."""
        return -(-rows // _batch_size(rows, size))

    @property
    def count(self) -> int:
        """How many batches an epoch has."""
        return self.count_for(len(self.rows), self.size)

    def epoch(self, theta: Floats, metric: Metric, rates: Floats | float, *, even: bool) -> Floats:
        """One step for each batch, along its estimate of the whole gradient.

        With ``even``, a short last batch takes a short step, so that every row counts the same.
        """
        objective, rows = self.objective, len(self.rows)
        order = self.generator.permutation(rows)
        objective.meter.charge(objective.census.entries)
        for first, rate in zip(range(0, rows, self.size), np.broadcast_to(rates, self.count), strict=True):
            batch = self.rows.take(order[first : first + self.size])
            gradient = loss_sums(batch, objective.loss, theta, False).gradient * (rows / len(batch))
            step = metric(gradient + objective.penalty.l2 * theta)
            theta = theta - rate * (len(batch) / self.size if even else 1.0) * step
        return theta

    def textbook_epoch(self, theta: Floats, learning_rate: float) -> Floats:
        """``w −= (α/B)·Σ`` over each batch of B rows, in the user's coordinates."""
        rate = learning_rate / self.objective.census.class_weights.sum()
        return self.epoch(theta, user_metric(self.objective), rate, even=False)

    def stable_rate(self, diagonal: Diagonal) -> float:
        """A batch has the whole data's curvature, plus its rows' own, which falls as 1/size."""
        curvature, _ = largest_curvature(self.objective, diagonal.solve, 6)
        return 1 / max(curvature + diagonal.trace() / self.size, 1.0)


def _batch_size(rows: int, wanted: int | None) -> int:
    return min(wanted or max(_LEAST_BATCH, rows // _MOST_BATCHES), rows)


def fixed_epochs(batches: Batches, theta: Floats, learning_rate: float) -> Iterator[Point]:
    """The point after each epoch at a constant rate."""
    while True:
        yield batches.objective.evaluate(theta)
        theta = batches.textbook_epoch(theta, learning_rate)


def tuned_epochs(batches: Batches, theta: Floats) -> Iterator[Point]:
    """An epoch that raises the objective is undone and halves the rate; one that lowers it adds a tenth."""
    objective = batches.objective
    point = objective.evaluate(theta)
    yield point
    diagonal = Diagonal(objective, column_curvature(objective))
    rate, setbacks = batches.stable_rate(diagonal), 0
    while setbacks < _MOST_SETBACKS:
        trial = objective.evaluate(batches.epoch(point.theta, diagonal.solve, rate, even=True))
        if trial.is_finite and trial.value < point.value:
            point, rate, setbacks = trial, 1.1 * rate, 0
        else:
            rate, setbacks = rate / 2, setbacks + 1
        yield point
