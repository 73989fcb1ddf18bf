"""What L-BFGS knows of the curvature of sparse rows, where a term has that of its own few rows.

Parameters have a line for each class, as in ``quasi_newton``.
"""

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.datasets import Chunk
from separatrix.optimize.hessian import diagonal_and_border
from separatrix.optimize.newton.certificate import term_squares
from separatrix.optimize.newton.preconditioners import Diagonal
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import curvature_at

_PROBES = 200  # rows
_FALL = 100  # of the intercept's curvature since it was measured, which the bound allows for


class SparseDiagonal:
    """A ``Diagonal`` in single precision. Until it is calibrated, all rows have their mean curvature at θ."""

    def __init__(self, objective: Objective, whole: Chunk, theta: Floats) -> None:
        self._objective, (size, outputs), width = objective, objective.shape, objective.census.width
        weight, shares = float(objective.census.class_weights.sum()), objective.census.prior[-outputs:]
        squares, self._bound = term_squares(objective)

        if whole.weights is None:  # consecutive rows need no copy
            probes = whole.take(slice(len(whole) // 2, len(whole) // 2 + _PROBES))
        else:
            present = np.flatnonzero(whole.weights)
            probes = whole.take(present[:: len(present) // _PROBES + 1])
        found = curvature_at(probes, objective.loss, np.ascontiguousarray(theta.T), None).diagonal().sum()
        expected = shares * (1 - shares)
        level = found / probes.row_weights.sum() / expected.sum()
        self._curvatures = weight * expected * (level if level > 1e-3 else 1e-3)
        one, levels = np.ones(size - width, np.float32), self._curvatures.astype(np.float32)
        self._take([np.outer(levels, np.append(each, one)).T for each in (squares, self._bound.means)])

    def calibrate(self, theta: Floats) -> None:
        """Measure each term's curvature at θ. It costs two passes."""
        del self._diagonal
        sums = [each.astype(np.float32, order="F") for each in diagonal_and_border(self._objective, theta.T)]
        self._curvatures = sums[0][-1].astype(np.float64)
        self._take(sums)

    def _take(self, sums: list[Array]) -> None:
        self._diagonal = Diagonal(self._objective, sums)
        del self._diagonal.raw  # solving does without it

    def solve(self, residual: Array) -> Array:
        """M⁻¹·r."""
        return self._diagonal.solve(residual.T).T

    def bound(self, gradient: Floats) -> float:
        """The most that a gradient is worth."""
        return self._bound(gradient, self._curvatures / _FALL)
