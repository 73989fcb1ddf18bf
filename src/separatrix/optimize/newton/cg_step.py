"""Newton steps by preconditioned conjugate gradients, for problems too wide to factorise."""

import math

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.newton.direct_step import DirectStep
from separatrix.optimize.newton.loop import Step
from separatrix.optimize.newton.preconditioners import ClassBlocks, Diagonal, Preconditioner
from separatrix.optimize.newton.row_space import RowSpace
from separatrix.optimize.objective import Objective, Point

_MOST_PRODUCTS = 1000
_LONG_STEP = 5
_CORE = 256


class ConjugateGradientStep:
    """Inexact Newton steps from Hessian-vector products.

    With ``block_cost``, their price in products, it preconditions with a dense block for each class, once
    the products have cost as much.
    Otherwise it uses the diagonal, to which it adds blocks for the commonest terms once steps grow long.
    The ``rows``, wherever they can, take the place of both.
    A step that needs more than ``patience`` products hands the fit to ``DirectStep``.
    """

    wants_hessian = False

    def __init__(
        self,
        objective: Objective,
        *,
        block_cost: float | None = None,
        patience: int | None = None,
        rows: RowSpace | None = None,
    ) -> None:
        self.name = "newton-cg"
        self.objective = objective
        self._block_cost, self._patience, self._rows = block_cost, patience, rows
        self._direct: DirectStep | None = None
        self._diagonal: Diagonal | None = None
        self._blocks: ClassBlocks | None = None
        self._core: int | None = None
        self._products_since_blocks = math.inf if objective.may_run_away else 0.0
        self._decrease = math.inf
        self._setbacks = 0

    def propose(self, point: Point, target: float) -> Step:
        if self._direct is not None:
            return self._direct.propose(point, target)
        # Through the rows a step is nearly exact, and in large units worth taking whatever the gap.
        enough = target if self._rows is None else 0.0
        if self._diagonal is not None and (proved := self._diagonal.proof(point.gradient)) <= enough:
            return Step(None, proved)
        hessian = Hessian(self.objective, point.theta, point.kept)
        preconditioner, diagonal = self._precondition(point, hessian)
        if (proved := diagonal.proof(point.gradient)) <= enough:
            return Step(None, proved)
        most = self._patience or _MOST_PRODUCTS
        if preconditioner is diagonal and self._block_cost is not None:
            most = min(most, max(math.ceil(self._block_cost - self._products_since_blocks), _LONG_STEP))
        direction, residual, products = self._solve(hessian, preconditioner, diagonal, point, target, most)
        decrease = -float(np.vdot(point.gradient, direction)) / 2
        self._products_since_blocks += products
        if self._block_cost is None and products >= _LONG_STEP and not self.objective.rows.out_of_core:
            self._block_cost = self._products_since_blocks = 2 * _LONG_STEP
            self._core = min(_CORE, int(math.sqrt(4e6 / self.objective.loss.outputs)))
        is_lagging = decrease > self._decrease / 2 and decrease < 1e-4 * point.value
        self._setbacks += is_lagging
        self._decrease = decrease
        if not math.isfinite(decrease) or products == self._patience or self._setbacks >= 2:
            self._setbacks = 0
            if self.escalate() and not math.isfinite(decrease):
                return self.propose(point, target)
        return Step(direction, decrease + diagonal.estimate(residual))

    def largest_move(self, point: Point, direction: Floats) -> float:
        if self._direct is not None:
            return self._direct.largest_move(point, direction)
        return float(self.objective.largest_moves(point.theta, [direction])[0])

    def escalate(self) -> bool:
        if self._direct is not None or self._patience is None:
            return False
        self._direct, self.name, self.wants_hessian = DirectStep(self.objective), DirectStep.name, True
        return True

    def _precondition(self, point: Point, hessian: Hessian) -> tuple[Preconditioner, Diagonal]:
        self._diagonal = None  # free the old before the new is built
        self._diagonal = Diagonal(self.objective, hessian.diagonal_and_border())
        if self._rows is not None and self._rows.fitted(point):
            return self._rows, self._diagonal
        if self._block_cost is not None and self._products_since_blocks >= self._block_cost:
            self._blocks, self._products_since_blocks = None, 0  # free the old before the new are built
            self._blocks = ClassBlocks(hessian, self._diagonal, self._core)
        return self._blocks or self._diagonal, self._diagonal

    def _solve(
        self,
        hessian: Hessian,
        preconditioner: Preconditioner,
        diagonal: Diagonal,
        point: Point,
        target: float,
        most: int,
    ) -> tuple[Floats, Floats, int]:
        """The direction, the residual that it leaves, and the products spent."""
        direction, residual = (
            np.zeros_like(point.gradient),
            -self.objective.without_free_direction(point.gradient),
        )
        search = preconditioner.solve(residual)
        energy = first_energy = float(np.vdot(residual, search))
        decrease, products = 0.0, 0
        while products < most and energy > 0:
            image = hessian.times(search)
            curvature = float(np.vdot(search, image))
            products += 1
            if not curvature > 0:  # flat, so the line search must find the length
                return direction if products > 1 else search, residual, products
            direction += energy / curvature * search
            image *= energy / curvature
            residual -= image
            del image  # copies of θ may be most of a fit's memory
            decrease += energy**2 / curvature / 2
            solved = preconditioner.solve(residual)
            previous, energy = energy, float(np.vdot(residual, solved))
            # Far from the optimum the quadratic model is crude, so a crude solution of it will do.
            forcing = min(0.1, max(math.sqrt(decrease / point.value), 1e-4))
            is_enough = energy <= forcing * first_energy
            if is_enough and decrease > target:
                break
            search *= energy / previous
            search += solved
            del solved
            if decrease < 1e4 * target and diagonal.estimate(residual) <= target / 3:
                break
        return direction, residual, products
