"""What L-BFGS knows of the curvature of sparse rows, where a term has that of its own few rows.

Parameters have a line for each class, as in ``quasi_newton``.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.datasets import Chunk
from separatrix.optimize.hessian import diagonal_and_border
from separatrix.optimize.newton.certificate import SETTLED, Progress, term_squares
from separatrix.optimize.newton.preconditioners import CentredDiagonal
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import curvature_at

_PROBES = 200  # rows
_FIRST_MEASURED, _PAYS = 4, 10  # steps taken and steps left
_FALL = 100  # of the intercept's curvature since it was measured, which the bound allows for


class SparseDiagonal:
    """A ``Metric``: a diagonal in single precision. At first all rows have their mean curvature at θ."""

    def __init__(self, objective: Objective, whole: Chunk, theta: Floats) -> None:
        (size, outputs), width = objective.shape, objective.census.width
        weight, shares = float(objective.census.class_weights.sum()), objective.census.prior[-outputs:]
        squares, self._bound = term_squares(objective)
        self._due: float = _FIRST_MEASURED
        self._objective = replace(
            objective, penalty=objective.penalty.as_ridge(len(whole), self._bound.means, squares)
        )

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
        sums = (np.outer(levels, np.append(each, one)).T for each in (squares, self._bound.means))
        self._diagonal = CentredDiagonal(self._objective, *sums)

    def follow(self, theta: Floats, progress: Progress, gets_blocks: bool) -> float:
        """See ``Metric``. To measure each term's curvature costs two passes."""
        steps, self._due = len(progress.gaps), math.inf if gets_blocks else self._due
        if steps < self._due or progress.steps_left() <= _PAYS:
            return 1.0
        self._due = 3 * steps if progress.gaps[-1] > 3 * SETTLED else math.inf
        del self._diagonal
        sums = [each.astype(np.float32, order="F") for each in diagonal_and_border(self._objective, theta.T)]
        self._curvatures = sums[0][-1].astype(np.float64)
        self._diagonal = CentredDiagonal(self._objective, *sums)
        return 0.0

    @property
    def means(self) -> Array:
        """See ``Metric``."""
        means, width = self._diagonal.means, self._objective.census.width
        return np.zeros(width, np.float32) if means is None else means[:width].T

    @property
    def stiffness(self) -> Array:
        """See ``Metric``."""
        return np.asarray(1 / (self._diagonal.inverse.T + 1e-30))

    def solve(self, residual: Array, inner: Callable[[Array], Array] | None = None) -> Array:
        """M⁻¹·r, unless there is a better ``inner`` solve."""
        return self._diagonal.solve(residual.T).T if inner is None else inner(residual)

    def rounding(self, theta: Floats) -> float:
        """Sparse rows are never rounded."""
        return 0.0

    def bound(self, gradient: Floats) -> float:
        """The most that a gradient is worth."""
        return self._bound(gradient, self._curvatures / _FALL)
