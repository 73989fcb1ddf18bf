"""Dual coordinate descent with momentum: the quickest way on well-scaled sparse data such as text.

The intercept is the multiplier of ``Σ sign·α = 0``, which an augmented Lagrangian enforces.
"""

import numpy as np

from separatrix.blocks.jit import frozen
from separatrix.blocks.sparse_kernels import buffers_of
from separatrix.optimize.hinge.hinge_kernels import ALPHA, COST, NORM, SIGN, descend
from separatrix.optimize.hinge.problem import Bracket

_TRIAL_ROUNDS = 16
_NEAR, _LAST_PATIENCE = 100, 8  # times the tolerance, and times the rounds
_ENTRIES_A_CALL = 2_000_000  # times rounds, between one proof of the gap and the next


def dual_descent(bracket: Bracket, cut: float = 2.0) -> Bracket:
    """Improve ``bracket`` until it is done, or until a trial's rounds fail to divide the gap by ``cut``."""
    problem, bracket.solver = bracket.problem, "dual-descent"
    width, l2 = problem.X.shape[1], problem.term_l2
    # In these units the penalty is ‖w‖²/2.
    X, scale, units = buffers_of(problem.X.to_sparse()), l2[0], np.ones(len(problem.l2))
    if (l2 != scale).any():
        units[:width] = np.sqrt(scale / l2)
        X = frozen(X[0] * units[X[1]]), X[1], X[2]
    rows, weights = np.zeros((len(problem.signs), NORM + 1)), np.zeros((3, width + 1))
    rows[:, SIGN], rows[:, COST], rows[:, NORM] = problem.signs, problem.costs / scale, 1e-300
    weights[:, -1] = problem.intercept * (problem.signs @ problem.costs) / problem.costs.sum()
    kind = problem.squared, problem.intercept
    rounds = min(_ENTRIES_A_CALL // max(problem.X.entries, 1) + 1, _TRIAL_ROUNDS)
    pressures, sweeps, gaps = np.zeros(len(rows)), 0, [np.inf]
    while not bracket.is_done:
        # So near the end, any other method would have to start again.
        trial = _TRIAL_ROUNDS // rounds * (_LAST_PATIENCE if bracket.gap < _NEAR * bracket.tol else 1)
        if len(gaps) > trial and not gaps[-1] < gaps[-1 - trial] / cut:
            break
        sweeps, reads = descend(X, rows, weights, pressures, kind, sweeps, rounds, bracket.tol / 2)
        problem.meter.charge(reads * problem.X.entries)
        theta = weights[2, : len(units)] * units
        lower = problem.dual(rows[:, ALPHA] * scale, rows[:, NORM].sum() / scale)
        bracket.offer(theta, problem.margins(theta), lower)
        gaps.append(bracket.gap / max(1 - bracket.gap, 1e-300))  # unlike the gap, it has no ceiling
    return bracket
