"""Newton steps by preconditioned conjugate gradients, for problems too wide to factorise."""

import math

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.optimize.hessian import Hessian, Rough
from separatrix.optimize.newton.direct_step import DirectStep
from separatrix.optimize.newton.leverage import relative_sizes
from separatrix.optimize.newton.loop import Step
from separatrix.optimize.newton.preconditioners import ClassBlocks, Diagonal, Preconditioner
from separatrix.optimize.newton.shared_gram import SharedGram
from separatrix.optimize.objective import Objective, Point
from separatrix.optimize.passes import RowValues

_OPENING_STEPS = 7
_OPENING_EFFORT = 0.3
_FAR = 0.02  # a relative decrease above which the quadratic model is too crude to deserve many rows
_FADING = 0.4

_MOST_PRODUCTS = 1000
_LONG_STEP = 5
_CORE = 256


class RoughSchedule:
    """The opening steps use few rows, with damping to keep them out of directions that those rows miss.

    The opening is short whatever the progress. On separable data the objective never stops falling fast,
    and lasting damping would swamp a curvature that falls with it.
    """

    def __init__(self, objective: Objective, share: float) -> None:
        self._objective, self._share = objective, share
        self._steps, self._damping = 0, 0.0
        self._sizes: RowValues | None = None

    def next(self, diagonal: Diagonal | None, progress: float) -> Rough:
        """Given the last step's diagonal, and its decrease relative to the objective."""
        self._steps += 1
        self._damping *= _FADING
        if self._steps == 2 and diagonal is not None:
            self._damping = diagonal.curvature_ratio() / 10
            self._sizes = relative_sizes(self._objective, diagonal.raw)
        if self._steps <= _OPENING_STEPS and progress > _FAR:
            return Rough(self._share, _OPENING_EFFORT, self._damping, self._sizes)
        return Rough(self._share, 1.0, 0.0, self._sizes)


class ConjugateGradientStep:
    """Inexact Newton steps from Hessian-vector products.

    With ``block_cost``, their price in products, it preconditions with a dense block for each class.
    Otherwise it uses ``shared``, or else the diagonal, to which it adds blocks for the commonest terms once
    steps grow long. ``share`` allows a rough Hessian on that share of the rows. A step that needs more than
    ``patience`` products hands the fit to ``DirectStep``.
    """

    wants_hessian = False

    def __init__(
        self,
        objective: Objective,
        *,
        block_cost: float | None = None,
        share: float | None = None,
        patience: int | None = None,
        shared: SharedGram | None = None,
    ) -> None:
        self.name = "newton-cg"
        self.objective = objective
        self._block_cost, self._patience, self._shared = block_cost, patience, shared
        self._schedule = None if share is None else RoughSchedule(objective, share)
        self._direct: DirectStep | None = None
        self._diagonal: Diagonal | None = None
        self._blocks: ClassBlocks | None = None
        self._core: int | None = None
        self._products_since_blocks = 0
        self._decrease = math.inf
        self._setbacks = 0

    def propose(self, point: Point, target: float) -> Step:
        if self._direct is not None:
            return self._direct.propose(point, target)
        if self._diagonal is not None and (proved := self._diagonal.proof(point.gradient)) <= target:
            return Step(None, proved)
        rough = None
        if self._schedule is not None:
            rough = self._schedule.next(self._diagonal, self._decrease / point.value)
        effort = 1.0 if rough is None else rough.effort
        hessian = Hessian(self.objective, point.theta, rough, point.scores)
        if self._shared is not None:
            self._shared.calibrate(point.theta)
        preconditioner, diagonal = self._precondition(hessian, effort)
        if (proved := diagonal.proof(point.gradient)) <= target:
            return Step(None, proved)
        most = self._patience or _MOST_PRODUCTS
        if rough is not None and self._block_cost is not None and self._products_since_blocks:
            most = min(most, math.ceil(effort * self._block_cost))  # beyond this, fresh blocks are cheaper
        direction, residual, products = self._solve(hessian, preconditioner, diagonal, point, target, most)
        decrease = -float(np.vdot(point.gradient, direction)) / 2
        self._products_since_blocks += products
        if hessian.damping:  # the gap is that of the undamped model
            damped = hessian.damping * self.objective.penalty.l2 * direction
            decrease, residual = decrease + float(np.vdot(damped, direction)) / 2, residual + damped
        has_diagonal_only = self._block_cost is None and self._shared is None
        if has_diagonal_only and products >= _LONG_STEP and not self.objective.rows.out_of_core:
            self._block_cost = 2 * _LONG_STEP
            self._core = min(_CORE, int(math.sqrt(4e6 / self.objective.loss.outputs)))
        is_lagging = decrease > self._decrease / (2 if rough is None else 4) and decrease < 1e-4 * point.value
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
        if self._schedule is not None:
            self._schedule = self._blocks = None
        elif self._direct is None and self._patience is not None:
            self._direct, self.name, self.wants_hessian = DirectStep(self.objective), DirectStep.name, True
        else:
            return False
        return True

    def _precondition(self, hessian: Hessian, effort: float) -> tuple[Preconditioner, Diagonal]:
        self._diagonal = Diagonal(self.objective, hessian.diagonal_and_border())
        if self._block_cost is None:
            return self._shared or self._diagonal, self._diagonal
        if self._blocks is None or self._products_since_blocks >= effort * self._block_cost:
            self._blocks, self._products_since_blocks = None, 0  # free the old before the new are built
            self._blocks = ClassBlocks(hessian, self._diagonal, self._core, effort)
        return self._blocks, self._diagonal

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
            residual -= energy / curvature * image
            decrease += energy**2 / curvature / 2
            solved = preconditioner.solve(residual)
            previous, energy = energy, float(np.vdot(residual, solved))
            # Far from the optimum the quadratic model is crude, so a crude solution of it will do.
            forcing = min(0.1, max(math.sqrt(decrease / point.value), 1e-4))
            is_enough = energy <= forcing * first_energy
            if is_enough and decrease > target:
                break
            if decrease < 1e4 * target and diagonal.estimate(residual) <= target / 3:
                break
            search *= energy / previous
            search += solved
        return direction, residual, products
