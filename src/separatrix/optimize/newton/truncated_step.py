"""Newton steps of bounded cost, for a start that is near the optimum already."""

import numpy as np
from scipy.optimize import Bounds, minimize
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
        hessian = Hessian(self.objective, point.theta, kept=point.kept)
        if self.objective.penalty.bounds is not None:
            return self._within_bounds(point, hessian, self.objective.penalty.bounds)
        diagonal = Diagonal(self.objective, hessian.diagonal_and_border())
        times = LinearOperator(square, lambda v: hessian.times(v.reshape(shape)).ravel(), dtype=float)
        solve = LinearOperator(square, lambda v: diagonal.solve(v.reshape(shape)).ravel(), dtype=float)
        right = -self.objective.without_free_direction(point.gradient).ravel()
        direction, _ = cg(times, right, rtol=0.01, maxiter=_PRODUCTS, M=solve)
        return Step(direction.reshape(shape), max(float(np.vdot(right, direction)) / 2, 0.0))

    def _within_bounds(self, point: Point, hessian: Hessian, bounds: tuple[Floats, Floats]) -> Step:
        """The same model, scaled to a unit diagonal, by a few steps of L-BFGS-B."""
        units = 1 / np.sqrt(hessian.diagonal_and_border()[0] + self.objective.penalty.l2)

        def model(scaled: Floats) -> tuple[float, Floats]:
            step = scaled.reshape(units.shape) * units
            slope = point.gradient + hessian.times(step) if scaled.any() else point.gradient
            return float(np.vdot(step, point.gradient + slope)) / 2, (slope * units).ravel()

        room = Bounds(*(((end - point.theta) / units).ravel() for end in bounds))
        limits = {"maxiter": 2 * _PRODUCTS, "ftol": 1e-4}
        found = minimize(
            model, np.zeros(units.size), jac=True, method="L-BFGS-B", bounds=room, options=limits
        )
        return Step(found.x.reshape(units.shape) * units, max(-float(found.fun), 0.0))

    def largest_move(self, point: Point, direction: Floats) -> float:
        return float(self.objective.largest_moves(point.theta, [direction])[0])

    def escalate(self) -> bool:
        return False
