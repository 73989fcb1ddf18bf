"""Whether a fit that penalises only some terms, or bounds some, has an optimum."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.messages import option
from separatrix.core.result import Status
from separatrix.core.spelling import listing
from separatrix.datasets import Census, Chunk
from separatrix.encoding import Encoding
from separatrix.optimize.newton.loop import Solution
from separatrix.optimize.objective import Objective
from separatrix.separation.collinearity import find_aliasing
from separatrix.separation.culprits import Culprits, infinite_terms, separated_rows
from separatrix.separation.diagnosis import SUSPICION, CheckedFit, direction_in_user_units
from separatrix.separation.row_generation import Problem, find_cone
from separatrix.separation.signs import unsigned_estimates


def diagnose_unpenalised(
    objective: Objective,
    solution: Solution,
    encoding: Encoding,
    resume: Callable[[Solution], Solution] | None,
) -> CheckedFit:
    """``diagnose`` for the terms that have no penalty and are not at a bound: only they can run away."""
    is_stopped = solution.result.status is Status.SEPARATED
    while True:
        rows, problem = _loose_problem(objective, solution.theta)
        cone = find_cone(problem)
        if cone is None or cone.kind == "overlap":
            break
        direction = _widened(cone.direction, rows, objective)
        if (theta := _at_first_bound(objective, solution.theta, direction)) is None:
            break
        status = Status.CONVERGED if is_stopped else solution.result.status
        solution = Solution(theta, replace(solution.result, status=status, message=""))
    if solution.result.status is Status.SEPARATED and cone and cone.kind == "overlap" and resume:
        solution = resume(solution)
    terms = rows[: problem.census.width]
    theta, result = solution.theta.copy(), solution.result
    aliased, held = np.zeros(objective.census.width, bool), np.zeros(objective.shape, bool)
    theta[rows] = problem.aliasing.space.reduced(theta[rows])
    if np.array_equal(objective.penalty.clipped(theta), theta):
        aliased[terms], solution = problem.aliasing.aliased, solution._replace(theta=theta)
    held[rows] = ~problem.free
    directions, unsigned, warning, notice = np.zeros((0, *objective.shape)), np.zeros(0, np.intp), "", ""
    if aliased.any():
        notice = (
            f"{listing([encoding.terms[j].name for j in np.flatnonzero(aliased)])} add nothing to the other "
            "terms that have no penalty, and were left at zero. Drop or penalise them."
        )
    if cone is None and result.status is Status.SEPARATED:
        result = replace(result, status=Status.STALLED, message=SUSPICION)
    elif cone is not None and cone.kind != "overlap":
        names = [encoding.terms[j].name for j in terms[infinite_terms(cone)[: len(terms)]]]
        warning = _warning(Culprits(cone.kind, names, separated_rows(problem, cone)), objective)
        result = replace(result, status=Status.SEPARATED, message=warning)
        changes = [_widened(each, rows, objective) for each in (cone.direction, *(cone.probes or ()))]
        directions = np.array([direction_in_user_units(each, objective) for each in changes])
        pairs = max(objective.loss.outputs, 2) ** 2
        found = unsigned_estimates(problem, cone, directions[0, rows], objective.centre[terms])
        unsigned = np.asarray(rows[found // pairs] * pairs + found % pairs)
    kind = "undetermined" if cone is None else cone.kind
    return CheckedFit(
        solution._replace(result=result), kind, aliased, (), held, directions, unsigned, warning, notice
    )


def _loose_problem(objective: Objective, theta: Floats) -> tuple[Ints, Problem]:
    """The rows of θ that can run away, and the problem in them alone."""
    penalty = objective.penalty
    loose = np.flatnonzero(penalty.unpenalised & ~penalty.at_bound(theta).any(axis=1))
    rows = objective.rows.remake(partial(_with_terms, terms=loose[loose < objective.census.width]))
    census = rows.coarse().reduce(partial(Census.of, classes=objective.census.classes))
    return loose, Problem(rows, census, find_aliasing(rows, census, objective.intercept))


def _with_terms(chunk: Chunk, terms: Ints) -> Chunk:
    return replace(chunk, X=chunk.X.take_terms(terms))


def _widened(change: Floats, rows: Ints, objective: Objective) -> Floats:
    whole = np.zeros(objective.shape)
    whole[rows] = change
    return whole


def _at_first_bound(objective: Objective, theta: Floats, direction: Floats) -> Floats | None:
    """Where a separating direction, along which the loss only falls, meets a bound; None if it never does."""
    if objective.penalty.bounds is None:
        return None
    ends = np.where(direction < 0, *objective.penalty.bounds)
    reach = np.divide(ends - theta, direction, out=np.full(theta.shape, np.inf), where=direction != 0)
    if np.isinf(first := reach.min()):
        return None
    return objective.penalty.clipped(np.where(reach == first, ends, theta + first * direction))


def _warning(culprits: Culprits, objective: Objective) -> str:
    if objective.penalty.unpenalised.all():
        return (
            f"{culprits.sentence}. Use a finite "
            + option("C")
            + ", or "
            + option("bounds")
            + " on that side."
        )
    return (
        f"{culprits.sentence}. Give {listing(culprits.names, 3)} a " + option("penalty_factor") + " above 0."
    )
