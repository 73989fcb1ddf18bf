"""Dual coordinate descent for the hinge: the quickest way on large, well-scaled sparse data such as text.

The intercept is the multiplier of ``Σ sign·α = 0``, which an augmented Lagrangian enforces.
"""

import numpy as np

from separatrix.blocks import SparseBlock
from separatrix.blocks.jit import kernel
from separatrix.blocks.sparse_kernels import unsigned
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.hinge.problem import Bracket

_READS_A_ROUND = 5
_MOST_SWEEPS_A_ROUND = 40
_TRIAL_ROUNDS = 16  # so many rounds must halve the gap
_AUGMENTATION = 0.05


def dual_descent(bracket: Bracket) -> None:
    """Improve ``bracket`` until it is done, or until progress shows that the data is ill-conditioned."""
    problem = bracket.problem
    matrix, units = problem.X.to_sparse(), 1 / np.sqrt(problem.term_l2)
    stored = (matrix.data * units[matrix.indices], unsigned(matrix.indices), unsigned(matrix.indptr))
    norms = SparseBlock(matrix).square_times(np.square(units)[:, None])[:, 0] + 1e-300
    by_row = np.column_stack([np.zeros(len(norms)), problem.signs, problem.costs, norms])
    alpha, weights, bias = by_row[:, 0], np.zeros(len(units)), 0.0
    augmentation = _AUGMENTATION * float(norms.mean()) * problem.intercept
    generator, gaps = np.random.default_rng(0), [np.inf] * _TRIAL_ROUNDS
    active: Ints = np.arange(len(norms))
    while not bracket.is_done and bracket.gap < gaps[-_TRIAL_ROUNDS] / 2:
        gaps.append(bracket.gap)
        share = max(len(active), 1) / len(norms)
        for _ in range(min(int(_READS_A_ROUND / share), _MOST_SWEEPS_A_ROUND)):
            bias += augmentation * float(alpha @ problem.signs)
            bias = _sweep(*stored, generator.permutation(active), by_row, weights, bias, augmentation)
            problem.meter.charge(share * problem.X.entries)
        theta = np.append(weights * units, [bias] * problem.intercept)
        margins = problem.margins(theta)
        bracket.offer(theta, margins, problem.dual(alpha))
        active = _unsettled(alpha, problem.costs, 1 - margins)


def _unsettled(alpha: Floats, costs: Floats, slopes: Floats) -> Ints:
    """The rows that are not pressed against a bound harder than any row is out of place."""
    pressure = np.where(alpha == 0, -slopes, np.where(alpha == costs, slopes, -np.abs(slopes)))
    return np.flatnonzero(pressure <= -pressure.min())


@kernel
def _sweep(
    values: Floats,
    columns: Ints,
    pointers: Ints,
    order: Ints,
    by_row: Floats,
    weights: Floats,
    bias: float,
    augmentation: float,
) -> float:
    """Maximise the dual over each row of ``order`` in turn, and return the new bias.

    ``by_row`` holds α, sign, cost and squared norm side by side; α and ``weights`` are updated in place.
    """
    for row in order:
        first, last = pointers[row], pointers[row + 1]
        score = bias
        for at in range(first, last):
            score += values[at] * weights[columns[at]]
        alpha, sign, curvature = by_row[row, 0], by_row[row, 1], by_row[row, 3] + augmentation
        best = min(max(alpha + (1 - sign * score) / curvature, 0.0), by_row[row, 2])
        if best != alpha:
            by_row[row, 0] = best
            step = sign * (best - alpha)
            bias += augmentation * step
            for at in range(first, last):
                weights[columns[at]] += step * values[at]
    return bias
