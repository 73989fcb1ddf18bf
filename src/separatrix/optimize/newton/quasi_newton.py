"""Preconditioned L-BFGS, for rows in memory with a penalty on every term.

Most passes over dense rows read a rounded copy. Now and then an exact pass tilts the rounded objective
to agree with the true one, and only an exact gradient can end the fit, by a duality gap.
θ is transposed here, with a line for each score: NumPy is slow along a short last axis.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Array, Floats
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
_SETTLED = 1e-3  # a gap from which the curvature hardly changes
_DIAGONAL_FROM, _DIAGONAL_PAYS = 4, 10  # steps taken and steps left, for measuring each term's curvature
_FREED = np.zeros(0)


@dataclass(frozen=True, eq=False)
class _Tilted:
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

    def raised(self, value: float, gradient: Floats, theta: Floats) -> "_Tilted":
        """With so much more value and gradient at θ. That ``gradient`` is used up."""
        level = self.level + value - float(np.vdot(gradient, theta))
        if self.slope is not None:
            gradient += self.slope
        return _Tilted(self.objective, level, gradient)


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

    def end(self, length: float, gradient: Floats) -> None:
        """Make them the pair of a step so long, which ended at this gradient."""
        slot = self._count % len(self._moves)
        if length != 1:
            self._moves[slot] *= length
        np.subtract(gradient, self._changes[slot], self._changes[slot])
        link(self._pairs, self._count)
        self._count += 1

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


class _Descent:
    """The state of one fit. θ moves in place, as copies of it may be most of a fit's memory."""

    def __init__(self, objective: Objective, whole: Chunk, stopping: Stopping, theta: Floats) -> None:
        rough = objective.rounded()
        self.objective, self.stopping, self.theta = objective, stopping, theta
        self.metric = (SharedGram if costs.is_dense(objective) else SparseDiagonal)(rough, whole, theta)
        self.exact = _Tilted(objective)
        self.function = self.exact if rough is objective else _Tilted(rough)
        self.memory = _Memory(theta.shape, costs.pairs_kept(objective))
        self.blocks: ClassBlocks | None = None
        self.progress = Progress(objective, stopping, "l-bfgs")
        self._tilt_at, self._enough, self._calibrate_at = max(rough.rounding**2 / 8, 1e-13), math.inf, 2.0
        self._tilted_from = 1.0
        self._blocks_at = self._block_steps = costs.block_steps(objective)
        self.value, self.gradient = self.function.evaluate(theta)

    def run(self, patience: float) -> float | None:
        """The gap at the end, if it was proved."""
        stopping, is_exact = self.stopping, self.function is self.exact
        while self.value > 0:
            direction = self.memory.direction(self.gradient, self._solve)
            gap = -_dot(self.gradient, direction) / 2 / self.value
            is_near = gap <= min(stopping.tol, self._enough)
            proved = self.metric.bound(self.gradient) / self.value if is_near else math.inf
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
            direction, self.gradient = self.memory.begin(direction, self.gradient), _FREED
            if proved <= stopping.tol and self._leaves_scores_near(direction, gap):
                self.theta += direction
                return proved
            if math.isinf(self._enough) and gap < _TYPICAL / (1 if is_exact else 100):
                self._leaves_scores_near(direction, gap)  # to learn what gap to aim for
            if gap < FINEST or self.progress.is_too_slow(patience) or not self._step(direction, gap):
                break
            is_exact = self.function is self.exact
            self._refresh(gap)
        return None

    def _solve(self, residual: Array) -> Array:
        if not isinstance(self.metric, SharedGram):
            return self.metric.solve(residual) if self.blocks is None else self._by_blocks(residual)
        if self.blocks is not None and len(residual) == 1:
            return self._by_blocks(residual)
        return self.metric.solve(residual, None if self.blocks is None else self._by_blocks)

    def _by_blocks(self, residual: Array) -> Array:
        assert self.blocks is not None
        return self.blocks.solve(residual.T).T.astype(np.float32, order="C")

    def _step(self, direction: Array, gap: float) -> bool:
        """False if none was found."""
        slope, gone = -2 * gap * self.value, 0.0

        def reach(length: float, _: bool) -> Trial:
            nonlocal gone
            self.theta += direction if length - gone == 1 else (length - gone) * direction
            gone, self.gradient = length, _FREED
            self.value, self.gradient = self.function.evaluate(self.theta)
            return Trial(length, Point(self.theta, self.value, _FREED), _dot(self.gradient, direction))

        origin = Trial(0.0, Point(self.theta, self.value, _FREED), slope)
        trial = search_along(reach, origin, min(1.0, 1 / gap), _FLAT, _ROUNDING)  # no value is below zero
        if trial.length != gone:
            trial = reach(trial.length, False)
        if not (trial.length and trial.slope > slope):
            return False
        self.memory.end(trial.length, self.gradient)
        self.memory.scale *= math.sqrt(min(max(trial.length * slope / (slope - trial.slope), 0.1), 4))
        return True

    def _tilt(self, gap: float) -> None:
        """Take the exact gradient. Rounding ends once it hides more than it lets the steps gain."""
        assert isinstance(self.metric, SharedGram)
        value, error, last = self.value, self.gradient, self._tilted_from
        self.value, self.gradient = self.exact.evaluate(self.theta)
        np.subtract(self.gradient, error, out=error)
        hidden = -_dot(error, self.memory.direction(error, self._solve)) / 2 / value
        floor, self._tilted_from = 10 * self.metric.rounding(self.theta) / value, max(gap, hidden)
        # Rounding will hide about the same share of the way that is left as it did of the way so far.
        self._tilt_at = max(min(max(3 * hidden / last, 1e-6), _NEXT_TILT) * self._tilted_from, floor)
        if hidden < min(last / 20, 1e-3) and self._tilted_from > 3 * floor:
            self.function = self.function.raised(self.value - value, error, self.theta)
        else:
            self.function = self.exact

    def _leaves_scores_near(self, direction: Array, gap: float) -> bool:
        """Whether the steps after this one would move no score by more than the tolerance, at this pace."""
        if math.isinf(tol := self.stopping.score_tol):
            return True
        left = self.progress.left(largest_change(self.function.objective, direction.T))
        self._enough = gap * (0.4 * tol / left) ** 2 if left > 0 else gap
        return left <= tol

    def _repays(self, price: float) -> bool:
        return len(self.progress.gaps) >= max(price / 4, 8) and self.progress.steps_left() > 2 * price + 20

    def _refresh(self, gap: float) -> None:
        """Measure the curvature while it changes, and buy blocks whenever the steps have cost as much."""
        steps, is_sparse = len(self.progress.gaps), isinstance(self.metric, SparseDiagonal)
        if isinstance(self.metric, SharedGram) and self._repays(self.metric.price):
            self.metric.complete(self.theta)
            self._blocks_at, self.memory.scale = steps + self._block_steps, 1.0
            return
        if steps >= self._blocks_at and self.progress.steps_left() > 2 * self._block_steps:
            hessian, self.blocks = Hessian(self.objective, self.theta.T), None
            self.blocks = ClassBlocks(hessian, Diagonal(self.objective, hessian.diagonal_and_border()))
            self._blocks_at, self.memory.scale = steps + self._block_steps, 1.0
        elif steps < self._calibrate_at:
            return
        if not is_sparse:
            self.metric.calibrate(self.theta)
            self._calibrate_at = 2.5 * steps if gap > _SETTLED else math.inf
            self.memory.scale = math.sqrt(self.memory.scale)
        elif steps >= _DIAGONAL_FROM and not self.blocks and self.progress.steps_left() > _DIAGONAL_PAYS:
            self.metric.calibrate(self.theta)
            self._calibrate_at, self.memory.scale = 3 * steps if gap > 3 * _SETTLED else math.inf, 1.0


def _dot(gradient: Floats, direction: Array) -> float:
    return float(np.vdot(gradient, direction))


def quasi_newton(
    objective: Objective, stopping: Stopping, start: Floats | None, patience: float
) -> Solution | None:
    """Descend for about ``patience`` steps at most. None if the cells are out of range."""
    whole = objective.rows.in_memory()
    assert whole is not None
    theta = np.array(
        objective.without_free_direction(objective.null_parameters() if start is None else start).T, order="C"
    )
    try:
        descent = _Descent(objective, whole, stopping, theta)
        gap = descent.run(patience)
    except (FloatingPointError, np.linalg.LinAlgError):
        return None
    progress, value = descent.progress, descent.value
    del descent
    theta = objective.without_free_direction(np.ascontiguousarray(theta.T))
    return progress.solution(theta, value, gap) if math.isfinite(value + theta.sum()) else None
