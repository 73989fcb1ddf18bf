"""A predictor-corrector interior-point method for the hinge. Its pace does not depend on the columns' units.

Each row has ``margin + shortfall − surplus = 1`` and ``α = used·cost``. Its barrier is weighted by its
cost, so a row of weight 2 follows the very path of that row twice.
"""

from typing import NamedTuple

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.optimize.hinge.problem import Bracket, HingeProblem
from separatrix.optimize.hinge.systems import System, system_for

_TO_BOUNDARY = 0.995
_PATIENCE = 4
_FAR_OUT = 30.0
_HEAVY = 100.0
_ROOM = 100.0  # slacks that start small grow slowly, and on separable data they end large


class _Pairs(NamedTuple):
    """Positive variables whose products vanish at the optimum, or changes of them. Columns are rows of X.

    The first pair is used and surplus. The plain hinge has a second: ``1 − used`` and shortfall.
    Under the squared hinge, the shortfall is simply ``used / 2``.
    """

    duals: Floats
    slacks: Floats

    def moved(self, change: "_Pairs", length: float) -> "_Pairs":
        return _Pairs(self.duals + length * change.duals, self.slacks + length * change.slacks)

    def reach(self, change: "_Pairs") -> float:
        """How far ``change`` can be followed before a variable reaches zero."""
        return -1 / min((change.duals / self.duals).min(), (change.slacks / self.slacks).min(), -1e-9)

    def complementarity(self, costs: Floats) -> float:
        return float(((self.duals * self.slacks) @ costs).sum())


def interior_point(bracket: Bracket) -> None:
    """Improve ``bracket`` until it is done or rounding stops all progress."""
    problem, costs = bracket.problem, bracket.problem.costs
    shares = _barrier_shares(problem)
    system, pairs = system_for(problem), _start(problem, shares)
    theta, margins, idle = np.zeros(len(problem.l2)), np.zeros(len(costs)), 0
    while not bracket.is_done and idle < (_PATIENCE if bracket.gap < 1e-6 else 5 * _PATIENCE):
        theta_change, change = _step(bracket, system, pairs, shares, theta, margins)
        length = min(1.0, _TO_BOUNDARY * pairs.reach(change))
        if not np.isfinite(length + theta_change.sum()):
            return
        theta, pairs, before = theta + length * theta_change, pairs.moved(change, length), bracket.gap
        margins = problem.margins(theta)
        bracket.offer(theta, margins, problem.dual(costs * pairs.duals[0]))
        is_spent = pairs.complementarity(costs) < 0.01 * bracket.gap * bracket.upper or length < 1e-6
        idle = idle + 1 if is_spent and bracket.gap > 0.9 * before else 0


def _barrier_shares(problem: HingeProblem) -> Floats:
    """The share of each row's cost that weights its barrier: all of it, unless it dwarfs the others'."""
    return np.minimum(_HEAVY * float(np.median(problem.costs)) / problem.costs, 1)


def _start(problem: HingeProblem, shares: Floats) -> _Pairs:
    """A point that is centred, and where a row with a wild cell may already be as far out as that cell."""
    surplus = np.maximum(problem.remoteness() / _FAR_OUT, 1)
    used = 0.5 * shares / surplus
    if problem.squared:
        return _Pairs(used[None], _ROOM * surplus[None])
    return _Pairs(np.array([used, 1 - used]), _ROOM * np.array([surplus, shares]))


def _step(
    bracket: Bracket, system: System, pairs: _Pairs, shares: Floats, theta: Floats, margins: Floats
) -> tuple[Floats, _Pairs]:
    """Aim at the optimum, see how far that gets, and aim again at a point on the central path."""
    problem, gap = bracket.problem, bracket.upper - bracket.lower
    costs, (duals, slacks) = problem.costs, pairs
    sides, give = np.array([1.0, -1.0])[: len(duals)], 0.5 * problem.squared
    system.factorise(((slacks / duals).sum(axis=0) + give) / costs)
    by_row, by_term = (
        1 - margins - give * duals[0],
        problem.transpose_times(costs * duals[0]) - problem.l2 * theta,
    )

    def towards(products: Floats | float) -> tuple[Floats, _Pairs]:
        wanted = products / duals
        theta_change, alpha_change = system.solve(by_row + sides @ wanted, by_term)
        change = np.outer(sides, alpha_change / costs)
        return theta_change, _Pairs(change, wanted - slacks * (1 + change / duals))

    _, trial = towards(0.0)
    now, length = pairs.complementarity(costs), min(1.0, pairs.reach(trial))
    hoped = pairs.moved(trial, length).complementarity(costs)
    # A barrier that falls far below the proved gap would trap the iterates against the wrong bounds.
    target = max((hoped / now) ** 3 * now, min(now / 2, 1e-4 * gap)) / (len(duals) * float(costs @ shares))
    return towards(target * shares - trial.duals * trial.slacks)
