"""How a method of many cheap steps knows that it has arrived, or that it should give way to Newton's."""

import math
import operator
from functools import partial

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.core.memory import bands
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.datasets import Chunk
from separatrix.optimize import passes
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective

ITERATION = 4
"""Steps that count as one iteration, being about the work of a Newton step."""
FINEST = 1e-20
"""A gap beyond which steps find only noise."""
SETTLED = 1e-3
"""A gap from which the curvature hardly changes."""
_WINDOW = 5  # steps over which the pace is judged


def steps_saved(fall: float, pace: float, better: float) -> float:
    """In multiplying the gap by ``fall``, if each step multiplies it by ``better`` and not by ``pace``."""
    way = math.log(min(max(fall, 1e-300), 1.0))
    return way / math.log(pace) - way / math.log(better)


class GapBound:
    """The most that a gradient is worth, from the penalty's curvature alone: a duality gap.

    The intercept has no penalty. Solving for it moves each term's gradient by that term's mean under the
    class's curvature, which is allowed to lie a standard deviation from the plain mean.
    """

    def __init__(self, strengths: Floats, means: Floats, variances: Floats) -> None:
        self._strengths, self.means = strengths, means
        self.spread = float(np.add.reduce(variances / strengths))

    def __call__(self, gradient: Floats, curvatures: Floats) -> float:
        """For a line of ``gradient`` for each score, and the curvature of each score's intercept."""
        width, total = len(self.means), 0.0
        bias = gradient[:, width:]
        for run in bands(width, len(gradient)):
            centred = gradient[:, run] - bias * self.means[run] if bias.size else gradient[:, run]
            total += float(np.vdot(centred, centred / self._strengths[run]))
        for slope, curvature in zip(bias.ravel().tolist(), curvatures.tolist(), strict=False):
            total += slope * slope * (self.spread + 1 / max(curvature, 1e-300))
        return total / 2


def term_squares(objective: Objective) -> tuple[Array, GapBound]:
    """Each term's weighted mean square, in single precision; and a bound that takes it for the variance."""
    census = objective.census
    objective.meter.charge(census.entries)
    moments = objective.rows.coarse().reduce(power_sums, operator.iadd)
    moments /= census.class_weights.sum()
    means, squares = (each.astype(np.float32) for each in moments.T)
    return squares, GapBound(objective.penalty.l2[: census.width, 0], means, moments[:, 1])


def power_sums(chunk: Chunk) -> Floats:
    """For each term, the weighted sums of its cells and of their squares."""
    return chunk.X.add_power_sums(chunk.row_weights[:, None], np.zeros((chunk.X.shape[1], 2, 1)))[:, :, 0]


class Progress:
    """A fit's history, and the pace of ``gaps``: each step's own estimate, relative to the objective."""

    def __init__(
        self, objective: Objective, stopping: Stopping, method: str, earlier: tuple[Iteration, ...] = ()
    ) -> None:
        self._objective, self.stopping, self._method = objective, stopping, method
        self._history = list(earlier)
        self.gaps: list[float] = []
        self._due = 1

    def record(self, theta: Floats, value: float, gap: float) -> None:
        """Add an iteration to the history."""
        meter = self._objective.meter
        self._history.append(Iteration(self._objective.unit * value, gap, meter.passes, meter.seconds))
        if self.stopping.observer is not None:
            self.stopping.observer(self._history[-1], theta)

    def solution(self, theta: Floats, value: float | None, gap: float | None) -> Solution:
        """Converged if there is a proved ``gap``, and otherwise only a start."""
        if value is not None and gap is not None:
            self.record(theta, value, gap)
        status, unit = Status.STALLED if gap is None else Status.CONVERGED, self._objective.unit
        summary = status, None if value is None else unit * value, gap, self._objective.meter.passes
        return Solution(theta, FitResult(*summary, self._method, "", tuple(self._history)))

    def pace(self) -> float:
        """What a step multiplies the gap by. Its estimate jumps about, so each window counts by its least."""
        if not (window := min(_WINDOW, len(self.gaps) // 2)):
            return 0.5
        fall = min(self.gaps[-window:]) / (min(self.gaps[:-window]) or 1)
        return float(min(max(fall, 1e-10), 0.9) ** (1 / window))

    def steps_left(self) -> float:
        """At this pace. A proof needs a far smaller gap than it shows."""
        wanted = max(self.stopping.tol / 1000, FINEST)
        return math.log(wanted / max(min(self.gaps), wanted)) / math.log(self.pace())

    def is_too_slow(self, patience: float) -> bool:
        """Whether to give way to a method that costs so many steps."""
        steps = len(self.gaps)
        is_slow = steps > max(patience / 2, 2 * _WINDOW) and self.steps_left() > patience
        is_spent = len(self._history) >= 0.6 * self.stopping.max_iter and steps + 1 >= self._due
        return is_slow or is_spent or steps > 2 * patience

    def ends_iteration(self) -> bool:
        """After each step. Iterations lengthen as a fit proves hard, as Newton's do."""
        if is_due := (steps := len(self.gaps)) >= self._due:
            self._due = steps + max(ITERATION, steps // 6)
        return is_due

    def left(self, move: float) -> float:
        """How far the scores have yet to go after a step that moved them so far, at this pace."""
        pace = min(self.pace(), 0.9)
        return move * max(0.7 * pace / (1 - pace), 0.45)


def largest_change(objective: Objective, step: Array) -> float:
    """The most that a step moves a score. It costs a pass."""
    objective.meter.charge(objective.census.entries)
    task = partial(passes.largest_change, step=np.ascontiguousarray(step, np.float64))
    return objective.rows.coarse().reduce(task, max)
