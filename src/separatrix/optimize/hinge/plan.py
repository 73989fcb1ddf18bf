"""Choosing, from a problem's shape, how the hinge is minimised."""

from dataclasses import replace

import numpy as np

from separatrix.blocks import Block, DenseBlock, SparseBlock
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.datasets.sampling import sample_by_importance, uniforms
from separatrix.optimize.hinge.descent import dual_descent
from separatrix.optimize.hinge.interior_point import interior_point
from separatrix.optimize.hinge.problem import Bracket, HingeProblem
from separatrix.optimize.hinge.systems import is_narrow

_LEAST_TALL = 20_000
_MOST_BAND_ROUNDS = 12
_INNER_ITERATIONS = 200


def minimise_hinge(bracket: Bracket, *, compiled: bool) -> None:
    """Try the shortcut that suits the shape, and finish by interior point if it does not close the gap."""
    problem = bracket.problem
    rows, width = problem.X.shape
    with np.errstate(all="ignore"):
        is_plain, is_sparse = not problem.squared, problem.X.entries < rows * width / 4
        if is_plain and is_narrow(problem):
            if rows > max(_LEAST_TALL, 100 * width * rows * width / max(problem.X.entries, 1)):
                _solve_near_margin(bracket)
        elif is_plain and is_sparse and compiled:
            bracket.solver = "dual-descent"
            dual_descent(bracket)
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
    minimise_hinge(bracket, compiled=False)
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
