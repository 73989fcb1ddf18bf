"""Fitting one set of rows at many values of C, each fit starting from the last."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from separatrix.arrays import Floats
from separatrix.learners.smooth import SmoothLearner
from separatrix.learners.training import Training
from separatrix.optimize.direct_step import HessianFactor
from separatrix.optimize.newton import Solution, Step, Stopping, newton
from separatrix.optimize.objective import Objective, Point
from separatrix.optimize.plan import default_tolerance, hessian_cost, pass_cost

_FINEST = 1e-10  # held-out losses need no more
_GOOD_CONTRACTION = 0.003  # the Hessian is kept while each step cuts the gap at least this much
_FAR = 1e-3  # a relative gap over which a step changes the curvature


def fit_path(
    learner: SmoothLearner, training: Training, objective: Objective, Cs: Floats
) -> Iterator[Solution]:
    """The solution at each of the rising ``Cs``. ``objective`` is the learner's at C = 1."""
    tol = max(default_tolerance(objective), _FINEST) if learner.tol is None else learner.tol
    stopping = Stopping(tol, 100 if learner.max_iter is None else learner.max_iter)
    objectives = (replace(objective, penalty=objective.penalty.scaled(1 / C), unit=C) for C in Cs.tolist())
    if learner.solver != "newton-cg" and len(Cs) > 2 and _can_carry(objective):
        listed = list(objectives)
        if carried := _carried_path(learner, training, listed, stopping):
            yield from carried
            return
        objectives = (each for each in listed)
    theta = None
    for each in objectives:
        solution = learner.solve(training, each, theta, stopping)
        theta = solution.theta
        yield solution


def _can_carry(objective: Objective) -> bool:
    """Whether passes are worth saving, and a factor is cheap enough to make at every C."""
    one_pass = pass_cost(objective)
    return (
        objective.penalty.l1 is None
        and one_pass > 3e5
        and hessian_cost(objective) < 60 * one_pass
        and objective.size**3 / 60 + 10 * objective.size**2 < 5 * one_pass
    )


def _carried_path(
    learner: SmoothLearner, training: Training, objectives: list[Objective], stopping: Stopping
) -> list[Solution] | None:
    """The path at a pass or so for each C; None if it cannot be vouched for.

    Only the two ends are checked against every row. A gap that a wild row made look small on the way
    shows at the far end, as an objective that the checked solver can still lower.
    """
    solutions = [learner.solve(training, objectives[0], None, stopping)]
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        stepper = CarriedStep(objectives[0], objectives[0].evaluate(solutions[0].theta, with_hessian=True))
        for objective in objectives[1:]:
            point = stepper.move_to(objective)
            solutions.append(newton(objective, point, stepper, replace(stopping, verify=False)))
            if not solutions[-1].result.converged:
                return None
    checked = learner.solve(training, objectives[-1], solutions[-1].theta, stopping)
    claimed, found = solutions[-1].result.objective or 0.0, checked.result.objective or 0.0
    if not abs(claimed - found) <= 10 * max(stopping.tol, _FINEST) * found:
        return None
    return [*solutions[:-1], checked]


class CarriedStep:
    """Newton steps that outlive one C. Only the penalty changes, so the loss's derivatives still hold."""

    name = "newton-cholesky"

    def __init__(self, objective: Objective, point: Point) -> None:
        self._objective, self._point, self._anchor = objective, point, point
        self._factor: HessianFactor | None = None
        self._gap, self.wants_hessian = math.inf, False

    def move_to(self, objective: Objective) -> Point:
        """The last point that was evaluated, under this objective's penalty. It costs no pass."""
        old, new, point = self._objective.penalty, objective.penalty, self._point
        self._objective, self._factor, self._gap = objective, None, math.inf
        return Point(
            point.theta,
            point.value - old.value(point.theta) + new.value(point.theta),
            point.gradient + (new.l2 - old.l2) * point.theta,
        )

    def propose(self, point: Point, target: float) -> Step:
        self._point = point
        if point.loss_hessian is not None:
            self._anchor, self._factor = point, None
        step = self._step(point)
        is_stale = self._anchor.theta is not point.theta
        if is_stale and step.gap > max(_GOOD_CONTRACTION * self._gap, target):
            self.escalate()
            step = self._step(point)
        self._gap, self.wants_hessian = step.gap, step.gap > _FAR * point.value
        return step

    def largest_move(self, point: Point, direction: Floats) -> float:
        return float(self._objective.largest_moves(point.theta, [direction])[0])

    def escalate(self) -> bool:
        if self._anchor.theta is self._point.theta:
            return False
        self._anchor, self._factor = self._objective.evaluate(self._point.theta, with_hessian=True), None
        return True

    def _step(self, point: Point) -> Step:
        if self._factor is None:
            hessian = self._anchor.loss_hessian
            if hessian is None or not np.isfinite(hessian.diagonal()).all():
                return Step(np.zeros_like(point.theta), math.inf)
            self._factor = HessianFactor(self._objective, self._anchor.theta, hessian)
        direction = -self._factor.solve(point.gradient)
        return Step(direction, max(-float(np.vdot(point.gradient, direction)) / 2, 0.0))
