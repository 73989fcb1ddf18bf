"""Running Firth's fit for a learner."""

import math
from dataclasses import replace

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.memory import has_room
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.core.spelling import listing
from separatrix.inference.covariance import design_of_weights
from separatrix.inference.firth import FirthPoint, FirthProblem, descend
from separatrix.inference.profile import affordable_profile
from separatrix.learners.base import (
    FINITE_C,
)
from separatrix.optimize.newton.costs import free_parameters
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.newton.plan import minimise
from separatrix.optimize.objective import Objective
from separatrix.separation.collinearity import find_aliasing
from separatrix.training.problem import Training

MOST_PARAMETERS = 2000
DEFAULT_TOLERANCE = 1e-18
_COPIES = 4  # of the dense terms, while they are made orthonormal
_MESSAGES: dict[str, str] = {
    Status.CONVERGED: "",
    Status.MAX_ITER: "Firth's fit reached "
    + option("max_iter")
    + " before it converged. Raise "
    + option("max_iter")
    + ".",
    Status.STALLED: "Rounding error stopped Firth's fit. Remove extreme cells and nearly dependent columns.",
}


def fit_firth(
    training: Training, objective: Objective, stopping: Stopping, tol: float | None
) -> tuple[Solution, dict[str, object]]:
    """The solution, and what was found on the way as fields of a ``Likelihood``."""
    _require_room(objective)
    aliased = np.flatnonzero(find_aliasing(objective.rows, training.census, objective.intercept).aliased)
    if len(aliased):
        names = listing([training.encoding.terms[term].name for term in aliased])
        warn(
            f"Other terms determine {names} exactly, so they were left out of Firth's fit as aliased.",
            kind="aliased",
        )
    solution = _solve(objective, aliased, replace(stopping, tol=tol or DEFAULT_TOLERANCE))
    held = np.zeros(objective.shape, bool)
    held[aliased] = True
    held[:, 0] |= held.shape[1] > 1
    profile = None
    if solution.result.converged and design_of_weights(objective).errors.cov == "model":
        profile = affordable_profile(FirthProblem.of(objective, aliased, solution.theta))
    return solution, {"aliased": aliased, "held": np.flatnonzero(held.ravel("F")), "profiled": profile}


def _require_room(objective: Objective) -> None:
    """Refuse a problem whose dense terms or information matrix would be too large."""
    remedy = "Use fewer columns, or " + FINITE_C + " in place of " + option("firth") + "."
    if (count := free_parameters(objective)) > MOST_PARAMETERS:
        raise InputError(
            f"Firth's fit has {count:,} parameters, over its limit of {MOST_PARAMETERS:,}. " + remedy
        )
    needed = 8 * _COPIES * objective.census.rows * objective.shape[0]
    if not has_room(needed):
        raise InputError(f"Firth's fit would need {needed / 1e9:,.1f} GB for these rows and terms. " + remedy)


def _solve(objective: Objective, aliased: Ints, stopping: Stopping) -> Solution:
    """The better of the optima reached from the null model and from maximum likelihood.

    The prior is not log-concave: one extreme cell makes a false optimum that ignores its whole column.
    """
    if len(aliased) == objective.shape[0]:
        raise InputError(
            "Every column is zero, so there is nothing to fit. Use " + option("fit_intercept", True) + "."
        )
    with np.errstate(all="ignore"):
        first = _solve_from(objective, aliased, objective.null_parameters(), stopping)
        likeliest = minimise(objective, Stopping(1e-6, stopping.max_iter)).theta
        second = _solve_from(objective, aliased, likeliest, Stopping(stopping.tol, stopping.max_iter))
    if first is None:
        raise InputError("The objective overflows. Rescale the largest columns or weights.")
    if second is None or not second.result.converged:
        return first
    gain = (first.result.objective or 0.0) - (second.result.objective or 0.0)
    return second if gain > (1e-6 if first.result.converged else -1e-6) else first


def _solve_from(objective: Objective, aliased: Ints, theta: Floats, stopping: Stopping) -> Solution | None:
    problem, meter = FirthProblem.of(objective, aliased, theta), objective.meter
    start = problem.evaluate(problem.start)
    if not math.isfinite(start.value):
        return None
    history: list[Iteration] = []

    def observe(point: FirthPoint, gap: float) -> None:
        meter.charge(objective.census.entries)
        history.append(Iteration(point.value, gap / (point.loss + problem.size), meter.passes, meter.seconds))
        if stopping.observer is not None:
            stopping.observer(history[-1], problem.theta(point.phi))

    target = max(stopping.tol, DEFAULT_TOLERANCE) * (start.loss + problem.size)
    point, _, status = descend(problem, start, target, stopping.max_iter, observe=observe)
    ending = status, point.value, history[-1].gap, meter.passes, "firth-scoring", _MESSAGES[status]
    return Solution(problem.theta(point.phi), FitResult(*ending, tuple(history)))
