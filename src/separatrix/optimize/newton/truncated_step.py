"""Newton steps of bounded cost, for a start that is near the optimum already."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from separatrix.core.arrays import Floats
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.newton.loop import Step
from separatrix.optimize.newton.preconditioners import Diagonal
from separatrix.optimize.objective import Objective, Point

_PRODUCTS = 12


class TruncatedStep:
    """A few conjugate gradients under the diagonal, and never a matrix.

    Its gap is what they would gain. That proves nothing, but what it leaves out lies along directions in
    which terms repeat each other, and those barely move a score.
    """

    name = "truncated-newton"
    wants_hessian = False

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def propose(self, point: Point, target: float) -> Step:
        shape, square = self.objective.shape, (self.objective.size,) * 2
        hessian = Hessian(self.objective, point.theta, kept=point.scores)
        diagonal = Diagonal(self.objective, hessian.diagonal_and_border())
        times = LinearOperator(square, lambda v: hessian.times(v.reshape(shape)).ravel(), dtype=float)
        solve = LinearOperator(square, lambda v: diagonal.solve(v.reshape(shape)).ravel(), dtype=float)
        right = -self.objective.without_free_direction(point.gradient).ravel()
        direction, _ = cg(times, right, rtol=0.01, maxiter=_PRODUCTS, M=solve)
        return Step(direction.reshape(shape), max(float(np.vdot(right, direction)) / 2, 0.0))

    def largest_move(self, point: Point, direction: Floats) -> float:
        return float(self.objective.largest_moves(point.theta, [direction])[0])

    def escalate(self) -> bool:
        return False
