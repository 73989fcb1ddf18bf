"""Newton's method. How each step is found is the business of a ``Stepper``."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from separatrix.core.arrays import Floats
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.optimize.line_search import line_search
from separatrix.optimize.objective import Objective, Point

_ROUNDING_FLOOR = 1e-8  # a relative gap at which it is no fault to stop improving
_RUNAWAY_GAP = 1e-10
_RUNAWAY_MOVE = 0.5
_LEAST_MISS = 0.1  # of a step, which a sampled or older Hessian leaves undone
_TIGHTNESS = 0.6  # what a step leaves undone, in scores, against the bound on it
FINEST_GAP = 1e-15


class Step(NamedTuple):
    """A direction, and how far the current point is above the optimum.

    With no direction the gap is proved. Otherwise it is the quadratic model's estimate, which can be
    trusted only if the direction moves no row's score by much. ``pace`` is the share of the gap that the
    last step left, where this one is made with the same inexact Hessian; it is 1 for an untried sample.
    """

    direction: Floats | None
    gap: float
    pace: float = 0.0


class Stepper(Protocol):
    """Finds Newton directions, exactly or nearly."""

    name: str

    @property
    def wants_hessian(self) -> bool:
        """Whether to form the Hessian in the pass that evaluates the next point."""

    def propose(self, point: Point, target: float) -> Step:
        """The step from ``point``; a gap under ``target`` need not be resolved further."""

    def largest_move(self, point: Point, direction: Floats) -> float:
        """The most that ``direction`` changes a score on which the gap's estimate relied."""

    def escalate(self) -> bool:
        """Turn to a more exact method after a setback. False if there is none."""


@dataclass(frozen=True)
class Stopping:
    """When to stop, and whom to tell of each iteration.

    ``verify=False`` accepts an unchecked gap, for fits that are only a start. ``stop_on_runaway`` ends an
    unpenalised fit whose scores keep growing for no gain, as they do under separation.
    ``score_tol`` is how far any row's score may be from the optimum's. The gap is a sum over the rows, and
    hardly feels one that is light or has rare terms.
    """

    tol: float
    max_iter: int = 100
    verify: bool = True
    stop_on_runaway: bool = True
    observer: Callable[[Iteration, Floats], None] | None = None
    score_tol: float = math.inf


class Solution(NamedTuple):
    """The parameters and how they were reached. ``loss_hessian`` is there if one was computed beside θ."""

    theta: Floats
    result: FitResult
    loss_hessian: Floats | None = None


def newton(
    objective: Objective,
    point: Point,
    stepper: Stepper,
    stopping: Stopping,
    earlier: tuple[Iteration, ...] = (),
) -> Solution:
    """Minimise from an evaluated point, to which the ``earlier`` iterations led."""
    history = list(earlier)
    previous_gap, watch = math.inf, _ScoreWatch(stopping.score_tol)
    while True:
        step = watch.propose(stepper, point, stopping.tol * point.value)
        gap = step.gap / point.value if point.value > 0 else 0.0
        meter = objective.meter
        history.append(Iteration(objective.unit * point.value, gap, meter.passes, meter.seconds))
        if stopping.observer is not None:
            stopping.observer(history[-1], point.theta)
        status = _verdict(objective, point, step, stepper, stopping, gap > previous_gap / 4, watch)
        if status is None and len(history) > stopping.max_iter:
            status = Status.MAX_ITER
        if status is not None or step.direction is None:
            break
        trial = line_search(objective, point, step.direction, with_hessian=stepper.wants_hessian)
        if trial.length == 0 and not stepper.escalate():
            status = _verdict(objective, point, step, stepper, stopping, has_slowed=True) or Status.STALLED
            break
        point, previous_gap = trial.point, gap
        del step  # before the next is found
    status = status or Status.STALLED
    theta, value = point.theta, point.value
    if status == Status.CONVERGED and step.direction is not None:
        is_doubted = stopping.verify and gap > _ROUNDING_FLOOR and math.isinf(stopping.score_tol)
        is_doubted |= stopping.verify and step.pace == 1  # rows that a sample missed can make it overshoot
        theta, value = _last_step(objective, point, step.direction, is_doubted)
    message = _explain(status, gap, stopping)
    summary = (status, objective.unit * value, gap, objective.meter.passes, stepper.name, message)
    return Solution(theta, FitResult(*summary, tuple(history)), point.loss_hessian)


class _ScoreWatch:
    """Learns from the last steps what gap leaves every score within ``tol``, and asks for no less."""

    def __init__(self, tol: float) -> None:
        self._tol, self._enough = tol, math.inf

    def propose(self, stepper: Stepper, point: Point, target: float) -> Step:
        """The stepper's step. A proof of the gap says nothing of the scores until a step has shown them."""
        step = stepper.propose(point, min(target, self._enough))
        is_unseen = step.direction is None and math.isfinite(self._tol) and math.isinf(self._enough)
        if is_unseen and step.gap > FINEST_GAP * point.value:
            return stepper.propose(point, step.gap / 4)
        return step

    def is_content(self, point: Point, slope: float, step: Step, move: float) -> bool:
        """Whether a step of this ``slope`` that changes scores by up to ``move`` leaves them near enough."""
        gap, least = step.gap, max(_LEAST_MISS, math.sqrt(step.pace))
        if math.isinf(self._tol) or gap <= FINEST_GAP * point.value:
            return True
        # Errors in scores go as the root of the gap, of which the step removes only its own gain.
        gain = min(-slope / 2, gap) or gap
        miss = min(max(_TIGHTNESS * math.sqrt(gap / gain - 1), least), 1.0) if gain > 0 else 1.0
        if move * (miss + move) <= self._tol:
            return True
        self._enough = min(self._enough, gap * (2 * self._tol / move) ** 2, gap / 4)
        return False


def _slope(objective: Objective, point: Point, direction: Floats) -> float:
    return float((point.gradient * direction).sum()) + objective.penalty.l1_change(point.theta, direction)


def _last_step(objective: Objective, point: Point, direction: Floats, check: bool) -> tuple[Floats, float]:
    """A step so small that the quadratic model gives its value, unless asked to ``check``."""
    theta = point.theta + direction
    if not check:
        return theta, point.value + _slope(objective, point, direction) / 2
    value = objective.evaluate(theta).value
    return (theta, value) if value <= point.value else (point.theta, point.value)


def _verdict(
    objective: Objective,
    point: Point,
    step: Step,
    stepper: Stepper,
    stopping: Stopping,
    has_slowed: bool,
    watch: _ScoreWatch | None = None,
) -> Status | None:
    """The status to stop with, or None to go on."""
    if not math.isfinite(step.gap):
        return Status.STALLED
    is_close = step.gap <= max(stopping.tol, _ROUNDING_FLOOR * has_slowed) * point.value
    if step.direction is None or (is_close and not stopping.verify):
        return Status.CONVERGED
    may_run_away = stopping.stop_on_runaway and objective.may_run_away
    is_spent = may_run_away and step.gap <= _RUNAWAY_GAP * (point.value + objective.census.lightest)
    if not (is_close or is_spent):
        return None
    # Curvature changes by a factor of up to exp(move), so one extreme row can fake a small gap.
    move = stepper.largest_move(point, step.direction)
    if is_close and move <= min(max(3e5 * stopping.tol, 2e-3), 0.4):
        is_near = watch is None or watch.is_content(
            point, _slope(objective, point, step.direction), step, move
        )
        return Status.CONVERGED if is_near else None
    return Status.SEPARATED if is_spent and _RUNAWAY_MOVE <= move < math.inf else None


def _explain(status: Status, gap: float, stopping: Stopping) -> str:
    if status == Status.MAX_ITER:
        reached = "The fit reached " + option("max_iter", stopping.max_iter) + " before it converged: "
        doubt = f"the objective may still be {gap:.1e} (relative) above the optimum, or more. "
        return reached + doubt + "Raise " + option("max_iter") + "."
    if status == Status.STALLED:
        return (
            f"Rounding error stopped the fit with a relative gap of {gap:.1e}. The usual causes are cells "
            "many orders of magnitude beyond the rest of their column, and nearly dependent columns. "
            "Remove them, or lower " + option("C") + "."
        )
    if status == Status.SEPARATED:
        return "Scores keep growing while the loss no longer falls, so some coefficients are infinite."
    return ""
