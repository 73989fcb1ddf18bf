"""A predictor-corrector interior-point method for the hinge. Its pace does not depend on the columns' units.

Each row's barrier is weighted by its cost, so a row of weight 2 follows the very path of that row twice.
"""

from typing import NamedTuple

import numpy as np

from separatrix.arrays import Floats
from separatrix.optimize.hinge_problem import Bracket
from separatrix.optimize.hinge_systems import System, system_for

_TO_BOUNDARY = 0.995
_PATIENCE = 4


class _Rows(NamedTuple):
    """Positive variables for each row, or changes of them.

    ``margin + shortfall − surplus = 1`` and ``α = used·cost = (1 − spare)·cost``. At the optimum
    ``used·surplus`` and ``spare·shortfall`` vanish.
    """

    used: Floats
    spare: Floats
    surplus: Floats
    shortfall: Floats

    def moved(self, change: "_Rows", length: float) -> "_Rows":
        return _Rows(*(value + length * step for value, step in zip(self, change, strict=True)))

    def reach(self, change: "_Rows") -> float:
        """How far ``change`` can be followed before a variable reaches zero."""
        steepest = min(float((step / value).min()) for value, step in zip(self, change, strict=True))
        return -1 / min(steepest, -1e-9)

    def complementarity(self, costs: Floats) -> float:
        return float(costs @ (self.used * self.surplus + self.spare * self.shortfall))


def interior_point(bracket: Bracket) -> None:
    """Improve ``bracket`` until it is done or rounding stops all progress."""
    problem, ones = bracket.problem, np.ones(len(bracket.problem.signs))
    system, costs = system_for(problem), problem.costs
    theta, margins = np.zeros(len(problem.l2)), 0 * ones
    rows = _Rows(ones / 2, ones / 2, ones, 2 * ones)
    idle = 0
    while not bracket.is_done and idle < _PATIENCE:
        system.factorise((rows.shortfall / rows.spare + rows.surplus / rows.used) / costs)
        by_term = problem.pull(costs * rows.used) - problem.l2 * theta
        theta_change, change = _step(system, rows, costs, 1 - margins, by_term)
        length = min(1.0, _TO_BOUNDARY * rows.reach(change))
        if not np.isfinite(length + theta_change.sum()):
            return
        theta, rows, before = theta + length * theta_change, rows.moved(change, length), bracket.gap
        margins = problem.margins(theta)
        bracket.offer(theta, margins, problem.dual(costs * rows.used))
        is_spent = rows.complementarity(costs) < 1e-3 * bracket.gap * bracket.upper or length < 1e-6
        idle = idle + 1 if is_spent and bracket.gap > 0.9 * before else 0


def _step(
    system: System, rows: _Rows, costs: Floats, missing: Floats, by_term: Floats
) -> tuple[Floats, _Rows]:
    """Aim at the optimum, see how far that gets, and aim again at a point on the central path."""

    def towards(low: Floats | float, high: Floats | float) -> tuple[Floats, _Rows]:
        """The Newton step that would make used·surplus equal ``low`` and spare·shortfall ``high``."""
        low, high = low / rows.used, high / rows.spare
        theta_change, alpha_change = system.solve(missing + low - high, by_term)
        used = alpha_change / costs
        surplus = low - rows.surplus * (1 + used / rows.used)
        shortfall = high - rows.shortfall * (1 - used / rows.spare)
        return theta_change, _Rows(used, -used, surplus, shortfall)

    _, trial = towards(0.0, 0.0)
    now = rows.complementarity(costs)
    length = min(1.0, rows.reach(trial))
    hoped = rows.moved(trial, length).complementarity(costs)
    target = (hoped / now) ** 3 * now / (2 * float(costs.sum()))
    # The second-order term describes a full step, and misleads when only a short one is possible.
    return towards(
        target - length * trial.used * trial.surplus, target - length * trial.spare * trial.shortfall
    )
