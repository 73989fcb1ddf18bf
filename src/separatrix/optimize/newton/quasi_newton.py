"""Preconditioned L-BFGS, for rows in memory with a penalty on every term.

Most passes over dense rows read a rounded copy. Now and then an exact pass tilts the rounded objective
to agree with the true one, and only an exact gradient can end the fit, by a duality gap.
θ is transposed here, with a line for each score: NumPy is slow along a short last axis.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.datasets import Chunk
from separatrix.optimize.hessian import Hessian, diagonal_and_border
from separatrix.optimize.line_search import search_along
from separatrix.optimize.newton import costs
from separatrix.optimize.newton.certificate import FINEST, Progress, largest_change
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.newton.pairs import admit, first_loop, no_pairs, second_loop
from separatrix.optimize.newton.preconditioners import ClassBlocks, Diagonal, Preconditioner
from separatrix.optimize.newton.shared_gram import SharedGram
from separatrix.optimize.objective import Objective, Point

_FLAT = 0.9  # the method learns more from a new step than from a longer one
_ROUNDING = 1e-6  # of a value from single-precision scores
_NEXT_TILT = 1e-4  # the least fall of the gap between two exact passes
_TYPICAL = 2e-5  # a gap from which steps move the scores in proportion to its root
_SETTLED = 1e-3  # a gap from which the curvature hardly changes
_DIAGONAL_STEPS = 4  # about the price of measuring each term's curvature


@dataclass(frozen=True, eq=False)
class _Tilted:
    """An objective plus the plane ``level + slope·θ``."""

    objective: Objective
    level: float = 0.0
    slope: Floats | None = None

    def evaluate(self, theta: Floats) -> Point:
        sums = self.objective.loss_sums(theta.T)
        gradient = self.objective.penalty.l2.T * theta
        value = sums.value + float(np.vdot(gradient, theta)) / 2
        gradient += sums.gradient.T
        if self.slope is not None:
            value += self.level + float(np.vdot(self.slope, theta))
            gradient += self.slope
        return Point(theta, value, gradient)

    def raised(self, value: float, gradient: Floats, theta: Floats) -> "_Tilted":
        """With so much more value and gradient at θ."""
        level = self.level + value - float(np.vdot(gradient, theta))
        return _Tilted(self.objective, level, gradient if self.slope is None else self.slope + gradient)


class _Memory:
    """Pairs in single precision, and the ``scale`` of the preconditioner that they correct."""

    def __init__(self, size: int, most: int) -> None:
        self._pairs, self._count, self.scale = no_pairs(most, size, np.float32), 0, 1.0

    def add(self, old: Point, new: Point) -> None:
        """Keep a pair in place of the oldest."""
        admit(self._pairs, self._count, *((at.theta.ravel(), at.gradient.ravel()) for at in (old, new)))
        self._count += 1

    def direction(self, gradient: Floats, solve: Callable[[Array], Array]) -> Floats:
        """The step, around the preconditioner."""
        descent = np.negative(gradient, dtype=np.float32, order="C")
        if not self._count:
            return solve(descent).astype(np.float64)
        shares = first_loop(self._pairs, descent.ravel())
        step = solve(descent).ravel()
        step *= self.scale
        return np.add(step, second_loop(self._pairs, shares, step), dtype=np.float64).reshape(descent.shape)


class _Descent:
    """The state of one fit."""

    def __init__(self, objective: Objective, whole: Chunk, stopping: Stopping) -> None:
        rough = objective.rounded()
        self.objective, self.stopping, self.gram = objective, stopping, SharedGram(rough, whole)
        self.exact = _Tilted(objective)
        self.function = self.exact if rough is objective else _Tilted(rough)
        self.memory = _Memory(objective.size, costs.pairs_kept(objective))
        self.blocks: Preconditioner | None = None
        self.progress = Progress(objective, stopping, "l-bfgs")
        self._tilt_at, self._enough, self._calibrate_at = max(rough.rounding**2 / 8, 1e-13), math.inf, 2.0
        self._tilted_from = 1.0
        self._blocks_at = self._block_steps = costs.block_steps(objective)

    def run(self, start: Floats, patience: float) -> tuple[Point, float | None]:
        """The last point, and its gap if that was proved."""
        stopping, point = self.stopping, self.function.evaluate(start)
        is_exact = self.function is self.exact
        self.gram.calibrate(start)
        while point.value > 0:
            direction = self.memory.direction(point.gradient, self._solve)
            gap = -float(np.vdot(point.gradient, direction)) / 2 / point.value
            is_near = gap <= min(stopping.tol, self._enough)
            proved = self.gram.bound(point.gradient) / point.value if is_near else math.inf
            if not is_exact and (proved <= stopping.tol or gap < self._tilt_at):
                point, is_exact = self._tilt(point, gap), True
                continue
            if not gap >= 0:
                break
            self.progress.gaps.append(gap)
            if self.progress.ends_iteration():
                self.progress.record(point.theta.T, point.value, gap)
            if proved <= stopping.tol and math.isinf(stopping.score_tol):
                return point, proved
            if proved <= stopping.tol and self._leaves_scores_near(direction, gap):
                return replace(point, theta=point.theta + direction, value=point.value * (1 - gap)), proved
            if math.isinf(self._enough) and gap < _TYPICAL / (1 if is_exact else 100):
                self._leaves_scores_near(direction, gap)  # to learn what gap to aim for
            if (
                gap < FINEST
                or self.progress.is_too_slow(patience)
                or not (moved := self._step(point, direction))
            ):
                break
            point, is_exact = moved, self.function is self.exact
            self._refresh(point.theta, gap)
        return point, None

    def _solve(self, residual: Array) -> Array:
        if self.blocks is None:
            solution = self.gram.solve(residual)
        else:
            solution = (
                self._by_blocks(residual)
                if len(residual) == 1
                else self.gram.solve(residual, self._by_blocks)
            )
        if len(solution) > 1:
            solution -= np.full(len(solution), 1 / len(solution), np.float32) @ solution
        return solution

    def _by_blocks(self, residual: Array) -> Array:
        assert self.blocks is not None
        return self.blocks.solve(residual.T).T.astype(np.float32, order="C")

    def _step(self, point: Point, direction: Floats) -> Point | None:
        slope = -2 * self.progress.gaps[-1] * point.value
        first = min(1.0, 1 / self.progress.gaps[-1])  # the objective cannot fall below zero
        trial = search_along(
            lambda theta, _: self.function.evaluate(theta), point, direction, slope, first, _FLAT, _ROUNDING
        )
        if not (trial.length and trial.slope > slope):
            return None
        self.memory.add(point, trial.point)
        self.memory.scale *= math.sqrt(min(max(trial.length * slope / (slope - trial.slope), 0.1), 4))
        return trial.point

    def _tilt(self, point: Point, gap: float) -> Point:
        """The point with its exact gradient. Rounding ends once it hides more than it lets the steps gain."""
        exact = self.exact.evaluate(point.theta)
        error = exact.gradient - point.gradient
        hidden = -float(np.vdot(error, self.memory.direction(error, self._solve))) / 2 / point.value
        floor, last = 10 * self.gram.rounding(point.theta) / point.value, self._tilted_from
        self._tilted_from = max(gap, hidden)
        # Rounding will hide about the same share of the way that is left as it did of the way so far.
        self._tilt_at = max(min(max(3 * hidden / last, 1e-6), _NEXT_TILT) * self._tilted_from, floor)
        if hidden < min(last / 20, 1e-3) and self._tilted_from > 3 * floor:
            self.function = self.function.raised(exact.value - point.value, error, point.theta)
        else:
            self.function = self.exact
        return exact

    def _leaves_scores_near(self, direction: Floats, gap: float) -> bool:
        """Whether the steps after this one would move no score by more than the tolerance, at this pace."""
        if math.isinf(tol := self.stopping.score_tol):
            return True
        left = self.progress.left(largest_change(self.function.objective, direction.T))
        self._enough = gap * (0.4 * tol / left) ** 2 if left > 0 else gap
        return left <= tol

    def _refresh(self, theta: Floats, gap: float) -> None:
        """Measure the curvature while it changes, and buy blocks whenever the steps have cost as much.

        A sparse term's curvature is that of its own few rows, so no common level stands for it.
        """
        steps = len(self.progress.gaps)
        if steps >= self._blocks_at and self.progress.steps_left() > 2 * self._block_steps:
            hessian, self.blocks = Hessian(self.objective, theta.T), None
            self.blocks = ClassBlocks(hessian, Diagonal(self.objective, hessian.diagonal_and_border()))
            self._blocks_at, self.memory.scale = steps + self._block_steps, 1.0
        elif steps < self._calibrate_at:
            return
        elif self._wants_diagonal():
            self.blocks = None
            self.blocks = Diagonal(self.objective, diagonal_and_border(self.objective, theta.T))
            self.memory.scale = 1.0
        self._calibrate_at = 2.5 * steps if gap > _SETTLED else math.inf
        self.gram.calibrate(theta)
        self.memory.scale = math.sqrt(self.memory.scale)

    def _wants_diagonal(self) -> bool:
        if costs.is_dense(self.objective) or isinstance(self.blocks, ClassBlocks):
            return False
        return len(self.progress.gaps) >= _DIAGONAL_STEPS and self.progress.steps_left() > 3 * _DIAGONAL_STEPS


def quasi_newton(objective: Objective, stopping: Stopping, start: Floats, patience: float) -> Solution | None:
    """Descend from ``start``, for about ``patience`` steps at most. None if the cells are out of range."""
    whole = objective.rows.in_memory()
    assert whole is not None
    try:
        descent = _Descent(objective, whole, stopping)
        point, gap = descent.run(np.ascontiguousarray(objective.without_free_direction(start).T), patience)
    except (FloatingPointError, np.linalg.LinAlgError):
        return None
    theta = objective.without_free_direction(np.ascontiguousarray(point.theta.T))
    return descent.progress.solution(theta, point.value, gap) if point.is_finite else None
