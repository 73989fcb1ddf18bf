"""The limit of a fit that runs away, and a proof of separation that is read from the fit itself."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.datasets import Chunk
from separatrix.optimize.factor import Factor
from separatrix.optimize.newton.costs import MOST_FACTORISED
from separatrix.optimize.newton.loop import Solution, Step, Stopping, newton
from separatrix.optimize.objective import Objective, Point
from separatrix.optimize.passes import chunk_scores
from separatrix.separation import cones
from separatrix.separation.collinearity import null_space
from separatrix.separation.pairs import Gathered, margins, margins_of, present
from separatrix.separation.row_generation import Cone, Problem

_SATURATED = {"logit": 36.0, "probit": 8.5, "cloglog": 36.0}  # margins at which a slope is under 1e-15
_FAR = {"logit": 8.0, "probit": 3.0, "cloglog": 2.0}  # a fit leaves every separated row beyond these
_MOST_ENTRIES = 5e6  # in the rows that are so far
_MOST_STEPS = 12  # more, and some other row is separated too
_EXACT = Stopping(1e-15, stop_on_runaway=False)


class HeldStep:
    """Exact Newton steps in the parameters ``free`` alone."""

    name = "newton-cholesky"
    wants_hessian = True

    def __init__(self, objective: Objective, free: Bools) -> None:
        self.objective, self.free = objective, free
        self._last: tuple[Floats, Factor] | None = None

    def factor(self, hessian: Floats) -> Factor:
        """Of the free part of the Hessian."""
        places = np.flatnonzero(self.free.T)
        if self._last is None or self._last[0] is not hessian:
            part = hessian if self.free.all() else hessian.take(places, axis=0).take(places, axis=1)
            self._last = hessian, Factor(part)
        return self._last[1]

    def is_clear(self, hessian: Floats | None) -> bool:
        """Whether the free part of the Hessian plainly has full rank."""
        return hessian is not None and bool(self.free.any()) and self.factor(hessian).is_well_conditioned

    def step(self, point: Point, factor: Factor) -> Step:
        """Newton's, from that factor."""
        direction = np.zeros(point.theta.shape)
        direction.T[self.free.T] = -factor.solve(point.gradient.T[self.free.T])
        direction = self.objective.without_free_direction(direction)
        return Step(direction, max(-float(np.vdot(point.gradient, direction)) / 2, 0.0))

    def propose(self, point: Point, target: float) -> Step:
        hessian = point.loss_hessian
        if hessian is None:
            hessian = self.objective.evaluate(point.theta, with_hessian=True).loss_hessian
        assert hessian is not None
        return self.step(point, self.factor(hessian))

    def largest_move(self, point: Point, direction: Floats) -> float:
        return float(self.objective.largest_moves(point.theta, [direction])[0])

    def escalate(self) -> bool:
        return False


def at_the_limit(
    objective: Objective, solution: Solution, problem: Problem, cone: Cone, link: str
) -> Solution:
    """Go along the cone until the separated rows have no slope, then settle the finite estimates."""
    task = partial(_distance, cone=cone, theta=solution.theta, margin=_SATURATED[link])
    theta = solution.theta + objective.rows.reduce(task, max) * objective.without_free_direction(
        cone.direction
    )
    free = problem.free & ~cone.pivots if cone.pivots is not None else np.zeros(theta.shape, bool)
    can_settle = bool(free.any()) and objective.size <= MOST_FACTORISED
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        point = objective.evaluate(theta, with_hessian=can_settle)
        value, hessian = point.value, None
        if can_settle:
            theta, settled, hessian = newton(objective, point, HeldStep(objective, free), _EXACT)
            value = settled.objective or 0.0
    return Solution(theta, replace(solution.result, objective=value, passes=objective.meter.passes), hessian)


def read_from_fit(
    objective: Objective, solution: Solution, problem: Problem, link: str
) -> tuple[Solution, Cone] | None:
    """The limit and the cone of two classes in memory, if the fit has left the separated rows far behind.

    Those that lie outside the span of the near rows get a direction of their own. A vanishing Newton step on
    all the others then proves that no more can be separated. None if any of that fails.
    """
    whole = objective.rows.in_memory()
    if whole is None or objective.loss.outputs > 1 or objective.size > MOST_FACTORISED:
        return None
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        reached = margins_of(chunk_scores(whole, solution.theta), whole.labels)[:, 0]
        cone = _cone_of_far_rows(objective, problem, whole, (reached > _FAR[link]) & present(whole))
    if cone is None or len(problem.objections(cone)):
        return None
    if (limit := proved_limit(objective, solution.theta, problem, cone, link, _EXACT)) is None:
        return None
    result = replace(solution.result, objective=limit.result.objective, passes=limit.result.passes)
    return limit._replace(result=result), cone


def proved_limit(
    objective: Objective, start: Floats, problem: Problem, cone: Cone, link: str, stopping: Stopping
) -> Solution | None:
    """The fit without the cone's ``rows``, moved out along it. None unless that fit proves the rest tied."""
    whole = objective.rows.in_memory()
    assert whole is not None and cone.rows is not None and cone.pivots is not None  # noqa: PT018
    separated = cone.rows.positions - whole.start
    tied = _without(objective, separated)
    stepper = HeldStep(tied, problem.free & ~cone.pivots)
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        point = tied.evaluate(start, with_hessian=True)
        if not (point.is_finite and stepper.is_clear(point.loss_hessian)):
            return None
        fit = newton(tied, point, stepper, replace(stopping, max_iter=min(stopping.max_iter, _MOST_STEPS)))
    if not (fit.result.converged and stepper.is_clear(fit.loss_hessian)):
        return None
    distance = _distance(whole.take(separated), cone, fit.theta, _SATURATED[link]) if len(separated) else 0.0
    return fit._replace(theta=fit.theta + distance * cone.direction)


def cone_of_levels(problem: Problem, signs: Floats) -> Cone:
    """That of the levels that only one of two classes has, whose ``signs`` are shaped like θ."""
    whole, free = problem.rows.in_memory(), problem.free
    assert whole is not None
    pivots, count = np.flatnonzero(signs[free]), int(free.sum())
    freedom = cones.Freedom(sp.eye_array(count, format="csr")[:, pivots], pivots)
    rows = Gathered.of(whole, np.flatnonzero((margins(whole, signs)[:, 0] > 0) & present(whole)))
    return replace(problem.cone(signs, freedom, np.ones(count)), rows=rows)


def _cone_of_far_rows(objective: Objective, problem: Problem, whole: Chunk, is_far: Bools) -> Cone | None:
    """The cone in which every other row is tied, if it separates any."""
    census, places = problem.census, np.flatnonzero(is_far)
    if not 0 < len(places) * census.entries / census.rows <= _MOST_ENTRIES or problem.aliasing.sizes is None:
        return None
    free, far = np.flatnonzero(problem.free), Gathered.of(whole, places)
    space = null_space(_without(objective, places).rows, problem.aliasing.sizes, objective.intercept, free)
    if not len(space.pivots):
        return None
    units = np.append(problem.aliasing.sizes, 1.0)[free]
    basis = sp.csr_array(space.basis * units[:, None] / units[space.pivots])
    freedom, A = cones.Freedom(basis, space.pivots), problem.scaled(far, 1 - far.labels, units)[0]
    loose = np.flatnonzero(freedom.moves(A))
    if not len(loose) or (direction := freedom.strict_on(A[loose])) is None:
        return None
    return replace(problem.cone(problem.as_theta(direction / units), freedom, units), rows=far.take(loose))


def _without(objective: Objective, rows: Ints) -> Objective:
    """With no weight on these of its rows in memory."""

    def lightened(chunk: Chunk) -> Chunk:
        weights = chunk.row_weights.copy()
        weights[rows] = 0
        return chunk.responding(weights=weights)

    return replace(objective, rows=objective.rows.remake(lightened))


def _distance(chunk: Chunk, cone: Cone, theta: Floats, margin: float) -> float:
    is_separated, _, gains = cone.judge(chunk)
    reached = margins_of(chunk_scores(chunk, theta), chunk.labels)
    return float(((margin - reached[is_separated]) / gains[is_separated]).max(initial=0.0))
