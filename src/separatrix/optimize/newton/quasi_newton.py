"""Preconditioned L-BFGS, for rows in memory with a penalty on every term.

Most passes over dense rows read a rounded copy. Now and then an exact pass tilts the rounded objective
to agree with the true one, and only an exact gradient can end the fit, by a bound on the gap.
θ is transposed here, with a line for each score: NumPy is slow along a short last axis.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from separatrix.core.arrays import Array, Bools, Floats
from separatrix.core.result import Iteration
from separatrix.datasets import Chunk
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.line_search import Trial, search_along
from separatrix.optimize.newton import costs
from separatrix.optimize.newton.certificate import FINEST, Progress, largest_change
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.newton.pairs import first_loop, link, no_pairs, second_loop
from separatrix.optimize.newton.preconditioners import ClassBlocks, Diagonal
from separatrix.optimize.newton.shared_gram import SharedGram
from separatrix.optimize.newton.sparse_diagonal import SparseDiagonal
from separatrix.optimize.objective import Objective, Point

_FLAT = 0.9  # the method learns more from a new step than from a longer one
_ROUNDING = 1e-6  # of a value from single-precision scores
_NEXT_TILT = 1e-4  # the least fall of the gap between two exact passes
_TYPICAL = 2e-5  # a gap from which steps move the scores in proportion to its root
FREED: Floats = np.zeros(0)


class Metric(Protocol):
    """A cheap stand-in for the Hessian."""

    @property
    def means(self) -> Array:
        """On which it centres the terms: for all classes, or for each."""

    @property
    def stiffness(self) -> Array:
        """How each term's curvature compares between the classes."""

    def solve(self, residual: Array, inner: Callable[[Array], Array] | None = None) -> Array:
        """M⁻¹·r, with the help of a better ``inner`` solve if there is one."""

    def follow(self, theta: Floats, progress: Progress, gets_blocks: bool) -> float:
        """After each step. Returns how far it is still the same, from 0 to 1."""

    def rounding(self, theta: Floats) -> float:
        """About what holding θ in single precision adds to the objective."""

    def bound(self, gradient: Floats) -> float:
        """The most that a gradient is worth under a ridge."""


@dataclass(frozen=True, eq=False)
class Tilted:
    """An objective plus the plane ``level + slope·θ``."""

    objective: Objective
    level: float = 0.0
    slope: Floats | None = None

    def evaluate(self, theta: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""
        sums = self.objective.loss_sums(theta.T)
        gradient = self.objective.penalty.l2.T * theta
        value = sums.value + float(np.vdot(gradient, theta)) / 2
        gradient += sums.gradient.T
        if self.slope is not None:
            value += self.level + float(np.vdot(self.slope, theta))
            gradient += self.slope
        return value, gradient

    def raised(self, value: float, gradient: Floats, theta: Floats) -> "Tilted":
        """With so much more value and gradient at θ. That ``gradient`` is used up."""
        level = self.level + value - float(np.vdot(gradient, theta))
        if self.slope is not None:
            gradient += self.slope
        return Tilted(self.objective, level, gradient)


class _Memory:
    """Pairs in single precision, and the ``scale`` of the preconditioner that they correct."""

    def __init__(self, shape: tuple[int, ...], most: int) -> None:
        self._pairs, self._count, self.scale = no_pairs(most, math.prod(shape), np.float32), 0, 1.0
        self._moves, self._changes = (each.reshape(most, *shape) for each in self._pairs[:2])

    def begin(self, direction: Array, gradient: Floats) -> Array:
        """Hold both in place of the oldest pair, so that a step needs no room for them."""
        slot = self._count % len(self._moves)
        self._moves[slot], self._changes[slot] = direction, gradient
        return np.asarray(self._moves[slot])

    def end(self, length: float, gradient: Floats, is_free: Bools | None = None) -> float:
        """Make them the pair of a step so long, which ended at this gradient. Returns its product."""
        slot = self._count % len(self._moves)
        if length != 1:
            self._moves[slot] *= length
        np.subtract(gradient, self._changes[slot], self._changes[slot])
        if is_free is not None:
            self._changes[slot] *= is_free
        link(self._pairs, self._count)
        self._count += 1
        return float(self._pairs.products[slot])

    def direction(self, gradient: Floats, solve: Callable[[Array], Array]) -> Array:
        """The step, around the preconditioner."""
        step = np.negative(gradient, dtype=np.float32, order="C")
        if not self._count:
            return solve(step)
        shares = first_loop(self._pairs, step.ravel())
        step = solve(step)
        step *= self.scale
        step += second_loop(self._pairs, shares, step.ravel()).reshape(step.shape)
        return step


class Descent:
    """The state of one fit. θ moves in place, as copies of it may be most of a fit's memory."""

    value: float
    gradient: Floats

    def __init__(self, objective: Objective, whole: Chunk, progress: Progress, theta: Floats) -> None:
        rough = objective.rounded()
        self.objective, self.progress, self.theta = objective, progress, theta
        kind = SharedGram if costs.is_dense(objective) else SparseDiagonal
        self.metric: Metric = kind(rough, whole, theta)
        self.exact = Tilted(objective)
        self.function = self.exact if rough is objective else Tilted(rough)
        self.memory = _Memory(theta.shape, costs.pairs_kept(objective))
        self.blocks: ClassBlocks | None = None
        self._tilt_at, self._enough = max(rough.rounding**2 / 8, 1e-13), math.inf
        self._tilted_from = 1.0
        self._blocks_at = self._block_steps = costs.block_steps(objective)
        self._evaluate(self.function)

    def run(self, patience: float) -> float | None:
        """The gap at the end, if it was proved."""
        stopping, is_exact = self.progress.stopping, self.function is self.exact
        while self.value > 0:
            gap = -self._slope(direction := self._direction()) / 2 / self.value
            is_near = gap <= min(stopping.tol, self._enough)
            proved = self._bound() / self.value if is_near else math.inf
            if not is_exact and (proved <= stopping.tol or gap < self._tilt_at):
                self._tilt(gap)
                is_exact = True
                continue
            if not 0 <= gap < math.inf:
                break
            self.progress.gaps.append(gap)
            if self.progress.ends_iteration():
                self.progress.record(self.theta.T, self.value, gap)
            if proved <= stopping.tol and math.isinf(stopping.score_tol):
                return proved
            direction, self.gradient = self.memory.begin(direction, self.gradient), FREED
            if proved <= stopping.tol and self._leaves_scores_near(direction, gap):
                self._move(direction, 1.0, 0.0)
                return proved
            if math.isinf(self._enough) and gap < _TYPICAL / (1 if is_exact else 100):
                self._leaves_scores_near(direction, gap)  # to learn what gap to aim for
            if gap < FINEST or self.progress.is_too_slow(patience) or not self._step(direction, gap):
                break
            is_exact = self.function is self.exact
            self._refresh()
        return None

    def _evaluate(self, function: Tilted) -> None:
        self.value, self.gradient = function.evaluate(self.theta)

    def _direction(self) -> Array:
        return self.memory.direction(self.gradient, self._solve)

    def _slope(self, direction: Array) -> float:
        return dot(self.gradient, direction)

    def _bound(self) -> float:
        return self.metric.bound(self.gradient)

    def _move(self, direction: Array, length: float, gone: float) -> None:
        """To that length of the step, from the length already ``gone``."""
        self.theta += direction if length - gone == 1 else (length - gone) * direction

    def _remember(self, direction: Array, length: float) -> float:
        """The step just made. Returns the curvature along it."""
        return self.memory.end(length, self.gradient)

    def _solve(self, residual: Array) -> Array:
        return self.metric.solve(residual, None if self.blocks is None else self._by_blocks)

    def _by_blocks(self, residual: Array) -> Array:
        assert self.blocks is not None
        return self.blocks.solve(residual.T).T.astype(np.float32, order="C")

    def _step(self, direction: Array, gap: float) -> bool:
        """False if none was found."""
        slope, gone = -2 * gap * self.value, 0.0

        def reach(length: float, _: bool) -> Trial:
            nonlocal gone
            self.gradient = FREED
            self._move(direction, length, gone)
            self._evaluate(self.function)
            gone = length
            return Trial(length, Point(self.theta, self.value, FREED), self._slope(direction))

        origin = Trial(0.0, Point(self.theta, self.value, FREED), slope)
        first = min(1.0, 1 / gap)  # no value is below zero
        trial = search_along(reach, origin, first, _FLAT, _ROUNDING, self.objective.penalty.l1 is None)
        if trial.length != gone:
            trial = reach(trial.length, False)
        if not (trial.length and (curvature := self._remember(direction, trial.length)) > 0):
            return False
        self.memory.scale *= math.sqrt(min(max(-slope * trial.length**2 / curvature, 0.1), 4))
        return True

    def _tilt(self, gap: float) -> None:
        """Take the exact gradient. Rounding ends once it hides more than it lets the steps gain."""
        value, error, last = self.value, self.gradient, self._tilted_from
        self._evaluate(self.exact)
        np.subtract(self.gradient, error, out=error)
        hidden = -dot(error, self.memory.direction(error, self._solve)) / 2 / value
        floor, self._tilted_from = 10 * self.metric.rounding(self.theta) / value, max(gap, hidden)
        # Rounding will hide about the same share of the way that is left as it did of the way so far.
        self._tilt_at = max(min(max(3 * hidden / last, 1e-6), _NEXT_TILT) * self._tilted_from, floor)
        if hidden < min(last / 20, 1e-3) and self._tilted_from > 3 * floor:
            self.function = self.function.raised(self.value - value, error, self.theta)
        else:
            self.function = self.exact

    def _leaves_scores_near(self, direction: Array, gap: float) -> bool:
        """Whether the steps after this one would move no score by more than the tolerance, at this pace."""
        if math.isinf(tol := self.progress.stopping.score_tol):
            return True
        left = self.progress.left(largest_change(self.function.objective, direction.T))
        self._enough = gap * (0.4 * tol / left) ** 2 if left > 0 else gap
        return left <= tol

    def _refresh(self) -> None:
        """Let the metric follow the curvature, and buy blocks whenever the steps have cost as much."""
        steps = len(self.progress.gaps)
        is_due = steps >= self._blocks_at and self.progress.steps_left() > 2 * self._block_steps
        if (kept := self.metric.follow(self.theta, self.progress, is_due)) and is_due:
            hessian, self.blocks, kept = Hessian(self.objective, self.theta.T), None, 0.0
            self.blocks = ClassBlocks(hessian, Diagonal(self.objective, hessian.diagonal_and_border()))
        self.memory.scale **= kept
        if not kept:
            self._blocks_at = steps + self._block_steps


def dot(gradient: Array, direction: Array) -> float:
    """Of two arrays shaped like θ."""
    return float(np.vdot(gradient, direction))


def quasi_newton(
    objective: Objective,
    stopping: Stopping,
    start: Floats | None,
    patience: float,
    kind: type[Descent] = Descent,
    earlier: tuple[Iteration, ...] = (),
) -> Solution | None:
    """Descend for about ``patience`` steps at most. None if the cells are out of range."""
    whole = objective.rows.in_memory()
    assert whole is not None
    # A shift common to all classes is free only under a ridge.
    centred = objective.without_free_direction if objective.penalty.l1 is None else np.asarray
    theta = np.array(centred(objective.null_parameters() if start is None else start).T, order="C")
    progress = Progress(objective, stopping, "l-bfgs", earlier)
    try:
        descent = kind(objective, whole, progress, theta)
        gap = descent.run(patience)
    except (FloatingPointError, np.linalg.LinAlgError):
        return None
    value = descent.value
    del descent
    theta = centred(np.ascontiguousarray(theta.T))
    return progress.solution(theta, value, gap) if math.isfinite(value + theta.sum()) else None
