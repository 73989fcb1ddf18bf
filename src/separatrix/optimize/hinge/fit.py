"""Soft-margin and hard-margin fits with a proved gap, by the method that suits the problem's shape."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from separatrix.blocks import Block, DenseBlock, SparseBlock
from separatrix.blocks.readiness import if_ready
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.datasets.sampling import sample_by_importance, uniforms
from separatrix.optimize.hinge.interior_point import interior_point
from separatrix.optimize.hinge.problem import Bracket, HingeProblem
from separatrix.optimize.hinge.systems import is_narrow
from separatrix.optimize.newton.costs import LEAST_WIDE, SMALL_TEXT, suits_shrinking
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective

Kind: TypeAlias = Literal["hinge", "squared_hinge", "hard"]

_DEFAULT_GAP = 1e-6
_SMALL_PROBLEM_GAP = 1e-12  # aimed at where it costs nothing, but not required
_SMALL_WORK = 2e6
_HARD_COSTS = (1e3, 1e7, 1e11)  # in units of one over the narrowest column's mean square

_BRISK = 100.0

_LEAST_TALL = 20_000
_MOST_BAND_ROUNDS = 12
_INNER_ITERATIONS = 200


def fit_hinge(
    objective: Objective, stopping: Stopping, kind: Kind, *, tol: float | None, compiled: bool
) -> Solution | None:
    """Minimise with this kind of hinge in place of the objective's loss. None if no hard margin is found."""
    problem = _problem(objective, squared=kind == "squared_hinge")
    is_small = problem.X.entries * min(problem.X.shape) <= _SMALL_WORK
    required = tol or _DEFAULT_GAP
    aim = _SMALL_PROBLEM_GAP if tol == 0 or (tol is None and is_small) else required
    history = _History(objective, stopping)

    def solve(problem: HingeProblem) -> Bracket:
        bracket = history.bracket(problem, aim)
        _minimise(bracket, compiled=compiled)
        return bracket

    bracket = _hard_margin(problem, solve, required) if kind == "hard" else solve(problem)
    return None if bracket is None else history.solution(bracket, required)


def fit_by_descent(objective: Objective, stopping: Stopping) -> Solution | None:
    """The squared hinge on wide sparse rows, if they are few or a rare class leaves few near the margin.

    None if the rows are not such, or prove ill-conditioned.
    """
    rows = objective.rows.in_memory()
    if rows is None or not (rows.X.is_compiled and stopping.tol and suits_shrinking(objective, rows.X)):
        return None
    from separatrix.optimize.hinge.dual_descent import dual_descent

    history = _History(objective, stopping)
    bracket = history.bracket(_problem(objective, squared=True), stopping.tol)
    with np.errstate(all="ignore"):
        if_ready(dual_descent, bracket, _BRISK)
    return history.solution(bracket, stopping.tol) if bracket.gap <= stopping.tol else None


class _History:
    """The iterations of one fit, which may take several brackets."""

    def __init__(self, objective: Objective, stopping: Stopping) -> None:
        self._objective, self._stopping, self._entries = objective, stopping, list[Iteration]()

    def bracket(self, problem: HingeProblem, tol: float) -> Bracket:
        bracket = Bracket(problem, tol, self._stopping.max_iter, self._observe)
        if not self._entries:
            self._observe(bracket)
        return bracket

    def solution(self, bracket: Bracket, tol: float) -> Solution:
        (status, message), objective = _verdict(bracket, tol), self._objective
        summary = (
            objective.unit * bracket.upper,
            bracket.gap,
            objective.meter.passes,
            bracket.solver,
            message,
        )
        return Solution(bracket.theta[:, None], FitResult(status, *summary, tuple(self._entries)))

    def _observe(self, bracket: Bracket) -> None:
        meter, value = self._objective.meter, self._objective.unit * bracket.upper
        self._entries.append(Iteration(value, bracket.gap, meter.passes, meter.seconds))
        if self._stopping.observer is not None:
            self._stopping.observer(self._entries[-1], bracket.theta[:, None])


def _problem(objective: Objective, *, squared: bool) -> HingeProblem:
    rows = objective.rows.in_memory()
    assert rows is not None
    if rows.weights is not None and not rows.weights.all():
        rows = rows.take(np.flatnonzero(rows.weights))
    signs = 2.0 * rows.labels - 1.0
    return HingeProblem(rows.X, signs, rows.row_weights, objective.penalty.l2[:, 0], objective.meter, squared)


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


def _verdict(bracket: Bracket, tol: float) -> tuple[Status, str]:
    if bracket.gap <= tol:
        return Status.CONVERGED, ""
    if bracket.iterations >= bracket.max_iter:
        reached = "The fit reached " + option("max_iter", bracket.max_iter)
        advice = "Raise " + option("max_iter") + "."
        return Status.MAX_ITER, reached + f" with a relative duality gap of {bracket.gap:.1e}. " + advice
    return Status.STALLED, (
        f"Rounding error stopped the fit with a relative duality gap of {bracket.gap:.1e}. The usual cause "
        "is a cell or weight many orders of magnitude beyond the rest. Remove it, or lower "
        + option("C")
        + "."
    )


def _minimise(bracket: Bracket, *, compiled: bool) -> None:
    """Try the shortcut that suits the shape, and finish by interior point if it does not close the gap."""
    problem = bracket.problem
    rows, width = problem.X.shape
    with np.errstate(all="ignore"):
        is_plain, is_sparse = not problem.squared, problem.X.entries < rows * width / 4
        if is_plain and is_sparse and compiled and (width > LEAST_WIDE or not is_narrow(problem)):
            from separatrix.optimize.hinge.dual_descent import dual_descent

            if problem.X.entries > SMALL_TEXT:  # interior point would take longer than the compiler
                dual_descent(bracket)
            else:
                if_ready(dual_descent, bracket)
        is_tall = rows > max(_LEAST_TALL, 100 * width * rows * width / max(problem.X.entries, 1))
        if not bracket.is_done and is_plain and is_tall and is_narrow(problem):
            bracket.solver = "interior-point"
            _solve_near_margin(bracket)
        if not bracket.is_done:
            bracket.solver = "interior-point"
            interior_point(bracket)


def _solve_near_margin(bracket: Bracket) -> None:
    """Only rows near the margin need to be told apart: the others are merged, by class and side.

    Merging can only lower the loss, so the small problem's lower bound holds for the whole. Once no
    merged row has changed sides, the two problems have the same optimum.
    """
    problem = bracket.problem
    rows, width = problem.X.shape
    size = min(int((rows * np.sqrt(width + 1)) ** (2 / 3)), rows // 6)
    margins = problem.margins(_solved(_sample(problem, size), 1e-3).theta)
    apart = np.zeros(rows, bool)
    for _ in range(_MOST_BAND_ROUNDS):
        apart[np.argpartition(np.abs(margins - 1), size)[:size]] = True
        inside = margins < 1
        for _ in range(_MOST_BAND_ROUNDS):
            if bracket.is_done or np.count_nonzero(apart) > rows / 2:
                return
            small = _solved(_merged(problem, apart, inside), bracket.tol / 2)
            reached = problem.margins(small.theta)
            bracket.offer(small.theta, reached, small.lower)
            crossed = ~apart & ((reached < 1) != inside)
            if not crossed.any():
                return
            if np.count_nonzero(crossed) > size:
                break
            apart |= crossed
        if 2 * size > rows / 2:
            return
        size *= 2


def _solved(problem: HingeProblem, tol: float) -> Bracket:
    bracket = Bracket(problem, tol, _INNER_ITERATIONS)
    _minimise(bracket, compiled=False)
    return bracket


def _sample(problem: HingeProblem, size: int) -> HingeProblem:
    """About ``size`` rows that stand for all, half of them from each class where there are enough."""
    positive = problem.signs > 0
    totals = np.where(positive, problem.costs @ positive, problem.costs @ ~positive)
    rows, factors = sample_by_importance(problem.costs / totals, size, uniforms(len(totals), 0))
    return replace(
        problem, X=problem.X.take(rows), signs=problem.signs[rows], costs=problem.costs[rows] * factors
    )


def _merged(problem: HingeProblem, apart: Bools, inside: Bools) -> HingeProblem:
    """The rows marked ``apart``, then the weighted mean of the others in each class and on each side."""
    groups = np.where(apart, -1, 2 * inside + (problem.signs > 0))
    shares = (groups[:, None] == np.arange(4)) * problem.costs[:, None]
    costs = np.ones(len(shares)) @ shares
    present, kept = costs > 0, np.flatnonzero(apart)
    problem.meter.charge(problem.X.entries)
    means = problem.X.transpose_times(shares).T[present] / costs[present, None]
    return replace(
        problem,
        X=_with_rows(problem.X, kept, means),
        signs=np.append(problem.signs[kept], np.array([-1.0, 1.0, -1.0, 1.0])[present]),
        costs=np.append(problem.costs[kept], costs[present]),
    )


def _with_rows(X: Block, kept: Ints, more: Floats) -> Block:
    if X.entries > X.shape[0] * X.shape[1] / 8:
        return DenseBlock(np.vstack([X.take(kept).to_dense(), more]))
    from scipy.sparse import csr_array, vstack

    return SparseBlock(vstack([X.take(kept).to_sparse(), csr_array(more)], format="csr"))
