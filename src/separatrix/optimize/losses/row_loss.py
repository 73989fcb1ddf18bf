"""Losses given as a value, slope and curvature on each row, whose tails need not be logistic."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from separatrix.blocks import Rows
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.losses.base import LEAST_BEND, LossTerms, scalar_terms
from separatrix.optimize.losses.row_curvature import ScalarCurvature

_STEEPEST = 40.0  # a normal tail underflows before it decays faster than this


@dataclass(frozen=True, eq=False)
class TailCurvature(ScalarCurvature):
    """Counts each move in lengths over which the row's slope decays, as a logistic slope does in 1.

    In a normal tail Newton's steps shrink like 1/z, which would otherwise pass for convergence.
    """

    slopes: Floats

    def largest_move(self, changes: Floats) -> float:
        rates = np.divide(self.values, np.abs(self.slopes), out=np.ones(len(changes)), where=self.slopes != 0)
        return super().largest_move(changes * np.clip(rates, 1, _STEEPEST)[:, None])

    def take(self, rows: Rows, factors: Floats | float = 1.0) -> "TailCurvature":
        return TailCurvature(self.values[rows] * factors, self.slopes[rows] * factors)


def tail_terms(values: Floats, slopes: Floats, bends: Floats, weights: Floats | None) -> LossTerms:
    """``scalar_terms``, for a loss whose tail may fall faster than an exponential."""
    value, weighted, curvature = scalar_terms(values, slopes, bends, weights)
    return LossTerms(value, weighted, TailCurvature(curvature.diagonal()[:, 0], weighted[:, 0]))


class Formula(Protocol):
    """A loss of the score z and the target t, which is 0 or 1."""

    def value(self, z: Floats, t: Floats) -> Floats:
        """On each row."""

    def derivative(self, z: Floats, t: Floats) -> Floats:
        """In z."""

    def curvature(self, z: Floats, t: Floats) -> Floats:
        """The second derivative in z."""


@dataclass(frozen=True)
class FormulaLoss:
    """A ``Formula`` as the solvers see it. Negative curvature is dropped, so Newton's step descends."""

    formula: Formula
    outputs = 1

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        z, t = scores[:, 0], labels.astype(np.float64)
        slopes = self.formula.derivative(z, t)
        bends = np.maximum(self.formula.curvature(z, t), LEAST_BEND * np.abs(slopes))
        return tail_terms(self.formula.value(z, t), slopes, bends, weights)

    def null_scores(self, prior: Floats) -> Floats:
        z = np.linspace(-12, 12, 241)
        risks = prior[0] * self.formula.value(z, 0 * z) + prior[1] * self.formula.value(z, 0 * z + 1)
        return np.array([z[risks.argmin()]])
