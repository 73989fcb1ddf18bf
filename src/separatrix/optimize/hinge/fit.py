"""From an ``Objective``'s rows and penalty to a soft-margin or hard-margin fit with a proved gap."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from separatrix.core.result import FitResult, Iteration
from separatrix.optimize.hinge.plan import minimise_hinge
from separatrix.optimize.hinge.problem import Bracket, HingeProblem
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective

Kind: TypeAlias = Literal["hinge", "squared_hinge", "hard"]

_DEFAULT_GAP = 1e-6
_SMALL_PROBLEM_GAP = 1e-12  # aimed at where it costs nothing, but not required
_SMALL_WORK = 2e6
_HARD_COSTS = (1e3, 1e7, 1e11)  # in units of one over the narrowest column's mean square


def fit_hinge(
    objective: Objective, stopping: Stopping, kind: Kind, *, tol: float | None, compiled: bool
) -> Solution | None:
    """Minimise with this kind of hinge in place of the objective's loss. None if no hard margin is found."""
    problem = replace(_problem(objective), squared=kind == "squared_hinge")
    is_small = problem.X.entries * min(problem.X.shape) <= _SMALL_WORK
    required = tol or _DEFAULT_GAP
    aim = _SMALL_PROBLEM_GAP if tol == 0 or (tol is None and is_small) else required
    history: list[Iteration] = []

    def observe(bracket: Bracket) -> None:
        meter = objective.meter
        history.append(Iteration(objective.unit * bracket.upper, bracket.gap, meter.passes, meter.seconds))
        if stopping.observer is not None:
            stopping.observer(history[-1], bracket.theta[:, None])

    def solve(problem: HingeProblem) -> Bracket:
        bracket = Bracket(problem, aim, stopping.max_iter, observe)
        if not history:
            observe(bracket)
        minimise_hinge(bracket, compiled=compiled)
        return bracket

    bracket = _hard_margin(problem, solve, required) if kind == "hard" else solve(problem)
    if bracket is None:
        return None
    status, message = _verdict(bracket, required)
    summary = (objective.unit * bracket.upper, bracket.gap, objective.meter.passes, bracket.solver, message)
    return Solution(bracket.theta[:, None], FitResult(status, *summary, tuple(history)))


def _problem(objective: Objective) -> HingeProblem:
    rows = objective.rows.in_memory()
    assert rows is not None
    if rows.weights is not None and not rows.weights.all():
        rows = rows.take(np.flatnonzero(rows.weights))
    signs = 2.0 * rows.labels - 1.0
    return HingeProblem(rows.X, signs, rows.row_weights, objective.penalty.l2[:, 0], objective.meter)


def _hard_margin(
    problem: HingeProblem, solve: Callable[[HingeProblem], Bracket], tol: float
) -> Bracket | None:
    """Raise the cost of a shortfall until none is worth paying for.

    Any soft margin's lower bound holds for the hard one, and any θ that separates can be scaled to fit.
    """
    rows, best = len(problem.signs), None
    narrowest = float(problem.masses.min(where=problem.masses > 0, initial=np.inf)) / rows
    for cost in _HARD_COSTS if math.isfinite(narrowest) else ():
        bracket = solve(replace(problem, costs=np.full(rows, cost / narrowest)))
        if (least := float(problem.margins(bracket.theta).min())) > 0:
            bracket.theta = bracket.theta / least
            bracket.upper = problem.penalty(bracket.theta)
            best = bracket if best is None or bracket.gap < best.gap else best
            if best.gap <= tol:
                break
    return best


def _verdict(bracket: Bracket, tol: float) -> tuple[str, str]:
    if bracket.gap <= tol:
        return "converged", ""
    if bracket.iterations >= bracket.max_iter:
        return "max_iter", (
            f"The fit reached max_iter={bracket.max_iter} with a relative duality gap of {bracket.gap:.1e}. "
            "Raise max_iter."
        )
    return "stalled", (
        f"Rounding error stopped the fit with a relative duality gap of {bracket.gap:.1e}. The usual cause "
        "is a cell or weight many orders of magnitude beyond the rest. Remove it, or lower C."
    )
