"""Fitting one set of rows at many values of C, each fit starting from the last."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.learners.smooth import SmoothLearner
from separatrix.optimize.lasso.screening import proximal_path
from separatrix.optimize.newton.costs import hessian_cost, pass_cost
from separatrix.optimize.newton.direct_step import HessianFactor
from separatrix.optimize.newton.loop import Solution, Step, Stopping, newton
from separatrix.optimize.newton.plan import default_tolerance
from separatrix.optimize.objective import Objective, Point
from separatrix.training.problem import Training

_FINEST = 1e-10  # held-out losses need no more
_GOOD_CONTRACTION = 0.1  # the Hessian is kept while each step cuts the gap at least this much


def fit_path(
    learner: SmoothLearner, training: Training, objective: Objective, Cs: Floats
) -> Iterator[Solution]:
    """The solution at each of the rising ``Cs``. ``objective`` is the learner's at C = 1."""
    tol = max(default_tolerance(objective), _FINEST) if learner.tol is None else learner.tol
    stopping = Stopping(tol, 100 if learner.max_iter is None else learner.max_iter)
    objectives = (replace(objective, penalty=objective.penalty.scaled(1 / C), unit=C) for C in Cs.tolist())
    if objective.penalty.l1 is not None:
        if not (zeros := objective.penalty.l2).any():  # many objectives are held at once, and can share them
            objectives = (replace(each, penalty=replace(each.penalty, l2=zeros)) for each in objectives)
        yield from proximal_path(objectives, stopping)
        return
    if learner.solver != "newton-cg" and len(Cs) > 2 and _can_carry(objective) and _is_tame(training):
        listed = list(objectives)
        # A patched Hessian can understate the gap, so the default asks for a digit more.
        finer = replace(stopping, tol=max(tol / 10, _FINEST)) if learner.tol is None else stopping
        if carried := _carried_path(learner, training, listed, finer):
            yield from carried
            return
        objectives = (each for each in listed)
    theta = None
    for each in objectives:
        solution = learner.solve(training, each, theta, stopping)
        theta = None if solution.result.solver == "dual-ascent" else solution.theta  # it is quicker afresh
        yield solution


def _can_carry(objective: Objective) -> bool:
    """Whether passes are worth saving, and a factor is cheap enough to make at every C."""
    one_pass = pass_cost(objective)
    return (
        one_pass > 3e5
        and hessian_cost(objective) < 60 * one_pass
        and objective.size**3 / 60 + 10 * objective.size**2 < 5 * one_pass
    )


def _is_tame(training: Training) -> bool:
    """Whether each column's spread is near that of a few rows. A wild cell can make a gap look small."""
    whole = training.whole("A path of penalties", "one C")
    probes = np.arange(0, len(whole), max(len(whole) // 500, 1))
    spreads = [whole.take(probes[half::2]).moments().deviations for half in (0, 1)]
    typical = np.minimum(*spreads)  # one half may hold the wild cell
    return not ((typical > 0) & (training.moments.deviations > 100 * typical)).any()


def _carried_path(
    learner: SmoothLearner, training: Training, objectives: list[Objective], stopping: Stopping
) -> list[Solution] | None:
    """The path at two or three gradient passes for each C; None if it cannot be vouched for.

    Only the two ends are checked against every row. A gap that looked too small on the way shows at the
    far end, as an objective that the checked solver can still lower.
    """
    first = learner.solve(training, objectives[0], None, stopping)
    solutions = [first]
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        stepper = CarriedStep(objectives[0], objectives[0].evaluate(first.theta), first.loss_hessian)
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
    """Newton steps that outlive one C. Only the penalty changes, so the loss's derivatives still hold.

    Between the passes that renew the Hessian, each step's change of gradient corrects it, as in BFGS.
    That follows the few rare terms whose curvature keeps falling as the penalty lets go of them.
    """

    name = "newton-cholesky"
    wants_hessian = False

    def __init__(self, objective: Objective, point: Point, loss_hessian: Floats | None) -> None:
        self._objective, self._point, self._hessian = objective, point, loss_hessian
        self._gap, self._is_fresh = math.inf, False

    def move_to(self, objective: Objective) -> Point:
        """The last point that was evaluated, under this objective's penalty. It costs no pass."""
        old, new, point = self._objective.penalty, objective.penalty, self._point
        value = point.value - old.value(point.theta) + new.value(point.theta)
        self._point = Point(point.theta, value, point.gradient + (new.l2 - old.l2) * point.theta)
        self._objective, self._gap = objective, math.inf
        return self._point

    def propose(self, point: Point, target: float) -> Step:
        if point is not self._point:
            self._correct(point)
            self._point, self._is_fresh = point, False
        step = self._step()
        is_slow = step.gap > max(_GOOD_CONTRACTION * self._gap, target)
        if (is_slow or not math.isfinite(step.gap)) and self.escalate():
            step = self._step()
        self._gap = step.gap
        return step

    def largest_move(self, point: Point, direction: Floats) -> float:
        return float(self._objective.largest_moves(point.theta, [direction])[0])

    def escalate(self) -> bool:
        if self._is_fresh:
            return False
        self._hessian = self._objective.evaluate(self._point.theta, with_hessian=True).loss_hessian
        self._is_fresh = True
        return True

    def _correct(self, point: Point) -> None:
        if self._hessian is None:
            return
        move = point.theta - self._point.theta
        found = (point.gradient - self._point.gradient - self._objective.penalty.l2 * move).ravel("F")
        expected = self._hessian @ move.ravel("F")
        curvature, predicted = float(found @ move.ravel("F")), float(expected @ move.ravel("F"))
        if predicted / 20 < curvature < 20 * predicted:
            gain, loss = np.outer(found, found / curvature), np.outer(expected, expected / predicted)
            self._hessian = self._hessian + gain - loss
        else:  # rounding, or a change too large to patch
            self._hessian = None

    def _step(self) -> Step:
        point = self._point
        if self._hessian is None or not np.isfinite(self._hessian.diagonal()).all():
            return Step(np.zeros_like(point.theta), math.inf)
        direction = -HessianFactor(self._objective, point.theta, self._hessian).solve(point.gradient)
        return Step(direction, max(-float(np.vdot(point.gradient, direction)) / 2, 0.0))
