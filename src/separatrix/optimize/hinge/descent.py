"""Dual coordinate descent for the hinge: the quickest way on large, well-scaled sparse data such as text.

The intercept is the multiplier of ``Σ sign·α = 0``, which an augmented Lagrangian enforces.
"""

import numpy as np

from separatrix.blocks import SparseBlock
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.hinge.problem import Bracket

_READS_A_ROUND = 5
_MOST_SWEEPS_A_ROUND = 40
_TRIAL_ROUNDS = 16  # so many rounds must halve the gap
_STIFFNESS = 0.05


def dual_descent(bracket: Bracket) -> None:
    """Improve ``bracket`` until it is done, or until progress shows that the data is ill-conditioned."""
    from separatrix.optimize.hinge.hinge_kernels import sweep

    problem = bracket.problem
    matrix, units = problem.X.to_sparse(), 1 / np.sqrt(problem.term_l2)
    stored = (matrix.data * units[matrix.indices], _unsigned(matrix.indices), _unsigned(matrix.indptr))
    norms = SparseBlock(matrix).squared().times(np.square(units)[:, None])[:, 0] + 1e-300
    by_row = np.column_stack([np.zeros(len(norms)), problem.signs, problem.costs, norms])
    alpha, weights, bias = by_row[:, 0], np.zeros(len(units)), 0.0
    stiffness = _STIFFNESS * float(norms.mean()) * problem.intercept
    generator, gaps = np.random.default_rng(0), [np.inf] * _TRIAL_ROUNDS
    active: Ints = np.arange(len(norms))
    while not bracket.is_done and bracket.gap < gaps[-_TRIAL_ROUNDS] / 2:
        gaps.append(bracket.gap)
        share = max(len(active), 1) / len(norms)
        for _ in range(min(int(_READS_A_ROUND / share), _MOST_SWEEPS_A_ROUND)):
            bias += stiffness * float(alpha @ problem.signs)
            bias = sweep(*stored, generator.permutation(active), by_row, weights, bias, stiffness)
            problem.meter.charge(share * problem.X.entries)
        theta = np.append(weights * units, [bias] * problem.intercept)
        margins = problem.margins(theta)
        bracket.offer(theta, margins, problem.dual(alpha))
        active = _unsettled(alpha, problem.costs, 1 - margins)


def _unsettled(alpha: Floats, costs: Floats, slopes: Floats) -> Ints:
    """The rows that are not pressed against a bound harder than any row is out of place."""
    pressure = np.where(alpha == 0, -slopes, np.where(alpha == costs, slopes, -np.abs(slopes)))
    return np.flatnonzero(pressure <= -pressure.min())


def _unsigned(indices: Ints) -> Ints:
    """A view that spares the kernel its check for negative indices."""
    return indices.view(f"u{indices.itemsize}")
