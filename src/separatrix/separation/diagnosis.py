"""An unpenalised fit that checks itself for separation and dependent columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.messages import option
from separatrix.core.result import Status
from separatrix.core.spelling import listing
from separatrix.datasets.sampling import uniforms
from separatrix.encoding import Encoding
from separatrix.optimize.newton.costs import MOST_FACTORISED, hessian_cost
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective
from separatrix.separation.collinearity import NOISE, Aliasing, cancelled, dependency_phrase, find_aliasing
from separatrix.separation.cones import FEW_PARAMETERS
from separatrix.separation.culprits import class_sums, find_culprits
from separatrix.separation.limit import HeldStep, at_the_limit, cone_of_levels, proved_limit, read_from_fit
from separatrix.separation.row_generation import Cone, Problem, find_cone
from separatrix.separation.signs import unsigned_estimates

_FINITE_C = "finite " + option("C")
_FIRTH = "Firth's logistic regression (" + option("firth", True) + ")"
_SMALL_MOVE = 0.02  # in scores; a Newton step this small leaves every row's multiplier positive, probit's too
SUSPICION = (
    "Scores keep growing while the loss no longer falls, as they do when the classes are separated, "
    "but no proof was found either way."
)


@dataclass(frozen=True, eq=False)
class CheckedFit:
    """A maximum-likelihood fit, and which of its estimates exist.

    Attributes
    ----------
    solution : its status is "separated" only when that is proved, and its θ is always finite.
    kind : "overlap", "quasi", "complete" or "undetermined".
    aliased : for each term, whether earlier terms and the intercept determine it. Its row of θ is zero.
    dependencies : for each group of exactly dependent columns, their names.
    held : shaped like θ. Invert the loss's Hessian at θ over the other parameters, and give these no
        variance: every finite estimate, and every finite contrast, then has its limiting standard error.
        It covers aliased terms, separating directions and softmax's free direction.
    directions : shape (M, *θ.shape), in the user's units (the intercept is the score at x = 0). The first
        separates; a contrast is finite if it is exactly zero in all. M is 0 without separation.
    unsigned : the contrasts that the first moves, yet have no proved sign: see ``Likelihood``.
    warning : the text of the ``SeparationWarning``, or "".
    notice : what to tell the user of aliased terms or an undetermined check (a ``DataWarning``), or "".
    """

    solution: Solution
    kind: str
    aliased: Bools
    dependencies: tuple[tuple[str, ...], ...]
    held: Bools
    directions: Floats
    unsigned: Ints
    warning: str = ""
    notice: str = ""


def diagnose(
    objective: Objective,
    solution: Solution,
    encoding: Encoding,
    *,
    link: str,
    resume: Callable[[Solution], Solution] | None,
) -> CheckedFit:
    """Prove whether an unpenalised logistic, softmax or probit objective has an optimum, given a fit to it.

    ``resume`` goes on with a fit that was wrongly stopped as separated, as one extreme cell can cause.
    Without it no step is added to the solver's own.
    """
    problem = Problem(
        objective.rows, objective.census, Aliasing.none(objective.census.width, objective.intercept)
    )
    solution, is_proved = _newton_certificate(objective, solution, problem.free)
    if is_proved:
        return _report(encoding, objective, problem, solution, Cone(np.zeros(objective.shape), []))
    is_finished = solution.result.status in (Status.CONVERGED, Status.SEPARATED)
    may_separate = not is_finished or (solution.result.objective or 0.0) < objective.census.lightest
    is_complete = may_separate and not len(problem.objections(Cone(solution.theta)))
    if not (is_complete and objective.census.class_rows.sum() <= objective.census.width):
        # With fewer rows than terms the choice of aliased ones is arbitrary, and would spoil predictions.
        aliasing = find_aliasing(objective.rows, objective.census, objective.intercept)
        problem = replace(problem, aliasing=aliasing)
    solution = _without_aliased(solution, problem)
    if len(problem.aliasing.space.pivots) and not is_complete:
        solution, is_proved = _newton_certificate(objective, solution, problem.free)
    cone: Cone | None = Cone(solution.theta) if is_complete else Cone(np.zeros(objective.shape), [])
    if not (is_complete or is_proved):
        if resume is not None and (limit := read_from_fit(objective, solution, problem, link)) is not None:
            return _report(encoding, objective, problem, *limit)
        cone = find_cone(problem)
    if resume is not None and cone is not None and not is_complete:
        if cone.kind != "overlap":
            solution = at_the_limit(objective, solution, problem, cone, link)
        elif solution.result.status == Status.SEPARATED:
            solution = _without_aliased(resume(solution), problem)
    return _report(encoding, objective, problem, solution, cone)


def fit_past_sparse_levels(
    objective: Objective, encoding: Encoding, link: str, stopping: Stopping
) -> CheckedFit | None:
    """The fit and its proof at once, if levels that lack one of two classes, or both, are all that is amiss.

    Otherwise None. Newton's method would take a step for each unit that such a level runs away.
    """
    levels = [terms for group, terms in encoding.term_map.groups if group.storage == "codes"]
    census, terms = objective.census, np.concatenate([np.zeros(0, np.intp), *levels])
    if not len(terms) or census.classes > 2 or objective.size > MOST_FACTORISED:
        return None
    if (has_rows := objective.rows.reduce(partial(class_sums, classes=2))[terms] > 0).all():
        return None
    problem = Problem(objective.rows, census, find_aliasing(objective.rows, census, objective.intercept))
    signs = np.zeros(objective.shape)
    signs[terms] = np.diff(has_rows.astype(np.float64))
    if signs[~problem.free].any():
        return None
    cone = cone_of_levels(problem, signs)
    limit = proved_limit(objective, objective.null_parameters(), problem, cone, link, stopping)
    return None if limit is None else _report(encoding, objective, problem, limit, cone)


def _newton_certificate(objective: Objective, solution: Solution, free: Bools) -> tuple[Solution, bool]:
    """Whether the Hessian has full rank and its step moves no score by much, which proves overlap.

    The step turns the rows' slopes into positive multipliers that balance them. A Hessian that had to be
    computed for this stays with the solution.
    """
    result, stepper = solution.result, HeldStep(objective, free)
    if not result.converged or objective.size > MOST_FACTORISED or not free.any():
        return solution, False
    if solution.loss_hessian is not None and result.solver == stepper.name:  # the solver has checked its step
        return solution, stepper.factor(solution.loss_hessian).is_well_conditioned
    is_dense = objective.census.entries > objective.census.rows * objective.census.width / 2
    if (
        is_dense
        and objective.size <= FEW_PARAMETERS
        and hessian_cost(objective) > 5e6 + 30 * objective.size**3
    ):
        return solution, False  # a few rows will prove it sooner
    point = objective.evaluate(solution.theta, with_hessian=True)
    if point.loss_hessian is None or not np.isfinite(point.loss_hessian).all():
        return solution, False
    factor = stepper.factor(point.loss_hessian)
    direction = stepper.step(point, factor).direction if factor.is_well_conditioned else None
    is_proved = direction is not None and stepper.largest_move(point, direction) <= _SMALL_MOVE
    return solution._replace(loss_hessian=point.loss_hessian), is_proved


def _without_aliased(solution: Solution, problem: Problem) -> Solution:
    """The same scores, with zero for the aliased terms."""
    return solution._replace(theta=problem.aliasing.space.reduced(solution.theta))


def _report(
    encoding: Encoding, objective: Objective, problem: Problem, solution: Solution, cone: Cone | None
) -> CheckedFit:
    aliasing, result, held = problem.aliasing, solution.result, ~problem.free
    groups = aliasing.groups(encoding)
    notice = _aliasing_notice(groups, encoding) if groups else ""
    cure = _FIRTH if encoding.formula else "a " + _FINITE_C  # a formula takes no penalty
    directions, warning = np.zeros((0, *objective.shape)), ""
    unsigned: Ints = np.zeros(0, np.intp)
    if cone is None and result.status == Status.SEPARATED:
        result = replace(result, status=Status.STALLED, message=SUSPICION + " Use " + cure + ".")
    elif cone is None:
        notice += " " * bool(notice) + (
            "Whether the classes are separated could not be determined, so some of these estimates may "
            "stand for infinite ones. Either way, " + cure + " is safe."
        )
    elif cone.kind != "overlap":
        remedy = (
            "Merge or drop those terms, or use " if encoding.formula else "Use a penalty (" + cure + "), or "
        )
        remedy += _FIRTH + "."
        warning = f"{find_culprits(problem, cone, encoding).sentence}. " + remedy
        result = replace(result, status=Status.SEPARATED, message=warning)
        held |= True if cone.pivots is None else cone.pivots
        probes = cone.probes or [problem.as_theta(1 + uniforms(int(problem.free.sum()), 0))]
        directions = np.array(
            [direction_in_user_units(each, objective) for each in (cone.direction, *probes)]
        )
        unsigned = unsigned_estimates(problem, cone, directions[0], objective.centre)
    kind = "undetermined" if cone is None else cone.kind
    solution = solution._replace(result=result)
    return CheckedFit(
        solution, kind, aliasing.aliased, tuple(groups), held, directions, unsigned, warning, notice
    )


def _aliasing_notice(groups: dict[tuple[str, ...], list[str]], encoding: Encoding) -> str:
    shown = [dependency_phrase(*group) for group in list(groups.items())[:5]]
    more = f"; and {len(groups) - 5:,} more groups are dependent" if len(groups) > 5 else ""
    aliased = [term for terms in groups.values() for term in terms]
    remedy: str = "Drop those columns, or use a " + _FINITE_C + "."
    if encoding.formula:
        remedy = "A combination of levels that no row has does this too."
    return (
        f"Some columns add nothing to the others: {'; '.join(shown)}{more}. The fit went on with "
        f"{listing(aliased)} aliased, at zero. " + remedy
    )


def direction_in_user_units(direction: Floats, objective: Objective) -> Floats:
    """With the intercept at x = 0, and with classes that differ only by rounding made equal."""
    direction = direction.copy()
    if objective.intercept:
        slopes, centre = direction[:-1], objective.centre
        direction[-1] = cancelled(direction[-1] - centre @ slopes, np.abs(centre) @ np.abs(slopes), 1e-13)
    for later in range(1, direction.shape[1]):
        for earlier in range(later):
            is_same = np.abs(direction[:, later] - direction[:, earlier]) <= NOISE * np.abs(
                direction[:, later]
            )
            direction[is_same, later] = direction[is_same, earlier]
    return direction
