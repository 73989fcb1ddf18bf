"""The hinge objective with its dual, and the record of the best bounds that any solver has found."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Floats
from separatrix.datasets.memory import cache_sized_runs
from separatrix.optimize.cell_sizes import typical_sizes
from separatrix.optimize.objective import Meter
from separatrix.optimize.passes import scores, sum_rows

_PROBES = 500
_ROUNDING = 64 * float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class HingeProblem:
    """``Σ cost·max(0, 1 − A·θ) + ½ Σ l2·θ²``, where row i of A is ``sign[i]·(x[i], 1)``.

    θ is a vector. Costs are positive, and so is ``l2`` except in the intercept's last place. The dual is
    ``Σ α − ½ Σ (Aᵀα)² / l2`` over 0 ≤ α ≤ cost; an intercept also requires ``Σ sign·α = 0``.
    With ``squared`` each shortfall is squared, and α pays ``α² / 4·cost`` in place of its upper bound.
    """

    X: Block
    signs: Floats
    costs: Floats
    l2: Floats
    meter: Meter
    squared: bool = False

    @property
    def intercept(self) -> bool:
        """Whether θ ends in one."""
        return len(self.l2) > self.X.shape[1]

    @property
    def term_l2(self) -> Floats:
        """``l2`` without the intercept's zero."""
        return self.l2[: self.X.shape[1]]

    @cached_property
    def masses(self) -> Floats:
        """Each term's sum of squares over its penalty: how much it adds to the dual's curvature."""
        return self._squares(np.ones(len(self.signs))) / self.term_l2

    def remoteness(self) -> Floats:
        """Each row's length, in units of the typical size of each term's non-zero cells."""
        rows = len(self.signs)
        probes = self.X.take(slice(None, None, max(rows // _PROBES, 1))).to_sparse()
        units = 1 / typical_sizes(probes, np.inf)
        parts = [self.X.take(run).square_times(np.square(units)[:, None]) for run in cache_sized_runs(self.X)]
        lengths = np.sqrt(np.concatenate(parts)[:, 0])
        return lengths / max(float(np.median(lengths)), 1.0)

    def margins(self, theta: Floats) -> Floats:
        """A·θ."""
        self.meter.charge(self.X.entries)
        return self.signs * scores(self.X, theta[:, None])[:, 0]

    def transpose_times(self, alpha: Floats) -> Floats:
        """Aᵀ·α."""
        self.meter.charge(self.X.entries)
        return sum_rows(self.X, (self.signs * alpha)[:, None], self.intercept)[:, 0]

    def penalty(self, theta: Floats) -> float:
        """The objective's second part."""
        return float(self.l2 @ np.square(theta)) / 2

    def primal(self, theta: Floats, margins: Floats) -> float:
        """The objective at θ, whose margins are given: an upper bound on the optimum."""
        return float(self.costs @ np.maximum(1 - margins, 0) ** (1 + self.squared)) + self.penalty(theta)

    def dual(self, alpha: Floats, mass: float | None = None) -> float:
        """A lower bound on the optimum: the dual at a feasible point made from ``alpha``.

        ``mass`` is the sum of the ``masses``, which saves a pass if it is known.
        """
        alpha = np.clip(alpha, 0, np.inf if self.squared else self.costs)
        if self.intercept:
            positive = self.signs > 0
            above, below = float(alpha @ positive), float(alpha @ ~positive)
            if not min(above, below) > 0:
                return 0.0
            alpha *= np.where(positive, min(below / above, 1), min(above / below, 1))
        total = float(alpha.sum())
        sums = np.abs(self.transpose_times(alpha)[: self.X.shape[1]])
        if _ROUNDING**2 * total * (mass or self.masses.sum()) > 1e-13:
            # In huge units Aᵀα cancels to less than the rounding of X, which must not count as a gap.
            sums = np.maximum(sums - _ROUNDING * np.sqrt(total * self._squares(alpha)), 0)
        paid = float(alpha @ (alpha / self.costs)) / 4 if self.squared else 0.0
        return total - paid - float(np.square(sums) @ (1 / self.term_l2)) / 2

    def _squares(self, row_weights: Floats) -> Floats:
        self.meter.charge(self.X.entries)
        if self.X.reads_once:
            return self.X.power_sums(row_weights[:, None])[1][:, 0]
        total = np.zeros(self.X.shape[1])
        for run in cache_sized_runs(self.X):
            total += self.X.take(run).squared().transpose_times(row_weights[run, None])[:, 0]
        return total


@dataclass(eq=False)
class Bracket:
    """The best θ so far and the best lower bound. Solvers improve it until it ``is_done``."""

    problem: HingeProblem
    tol: float
    max_iter: int
    observer: Callable[["Bracket"], None] | None = None
    solver: str = "interior-point"
    iterations: int = 0
    lower: float = 0.0
    upper: float = field(init=False)
    theta: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.theta, self.upper = np.zeros(len(self.problem.l2)), float(self.problem.costs.sum())

    @property
    def gap(self) -> float:
        """The duality gap, relative to the objective."""
        return max(1 - self.lower / self.upper, 0.0)

    @property
    def is_done(self) -> bool:
        """Whether the gap is closed or the iterations are spent."""
        return self.gap <= self.tol or self.iterations >= self.max_iter

    def offer(self, theta: Floats, margins: Floats, lower: float) -> None:
        """End an iteration with a candidate and a lower bound. Each is kept only if it is better."""
        upper = self.problem.primal(theta, margins)
        if upper < self.upper:
            self.theta, self.upper = theta, upper
        if math.isfinite(lower):
            self.lower = max(self.lower, lower)
        self.iterations += 1
        if self.observer is not None:
            self.observer(self)
