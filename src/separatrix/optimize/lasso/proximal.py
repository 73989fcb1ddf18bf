"""Proximal Newton steps over working sets, for lasso and group-lasso penalties and for bounds."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from separatrix.blocks import Block, SparseBlock
from separatrix.blocks.base import Csr
from separatrix.blocks.sparse import stored_csr
from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.datasets import Chunk
from separatrix.optimize.lasso.working_set import GramQuadratic, Quadratic, minimise_model
from separatrix.optimize.newton.costs import hessian_cost, pass_cost
from separatrix.optimize.newton.loop import Solution, Step, Stopping, newton
from separatrix.optimize.newton.plan import first_point
from separatrix.optimize.objective import Objective, Point
from separatrix.optimize.passes import ChunkHessian, curvature_at, place_of

_LEAST_ADDED = 500


def proximal_newton(
    objective: Objective, stopping: Stopping, *, start: Floats | None = None, by_hessian: bool = False
) -> Solution:
    """Minimise an objective with an L1 part or bounds. Zeros and bounds are met exactly."""
    start = None if start is None else objective.penalty.clipped(start)
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        stepper = ProximalStep(objective, by_hessian)
        objective = replace(objective, keeps_scores=not stepper.wants_hessian and objective.loss.outputs == 1)
        solution = newton(objective, first_point(objective, start, stepper.wants_hessian), stepper, stopping)
    theta = objective.penalty.clipped(solution.theta).copy()  # a step to a bound may round past it
    if objective.loss.outputs > 1:  # without a penalty, only differences between classes are determined
        free = objective.penalty.unpenalised
        theta[free] -= theta[free].mean(axis=1, keepdims=True)
    return solution._replace(theta=theta)


class ProximalStep:
    """Minimises the quadratic model over the non-zero coefficients and those that want to leave zero.

    The fit ends only when no coefficient outside that set violates its optimality condition.
    """

    name = "proximal-newton"

    def __init__(self, objective: Objective, by_hessian: bool = False) -> None:
        """``by_hessian`` is for terms that are far dearer to read one by one than to multiply."""
        self.objective = objective
        self._whole = objective.rows.in_memory()
        is_cheap = hessian_cost(objective) < max(2e7, 15 * pass_cost(objective))
        self.wants_hessian = by_hessian or (objective.size <= 1500 and (is_cheap or self._whole is None))
        if self._whole is None and not self.wants_hessian:
            raise InputError(
                "An L1 penalty or bounds on so many terms need all rows in memory. Use "
                + option("l1_ratio", 0)
                + " and no bounds instead."
            )

    def propose(self, point: Point, target: float) -> Step:
        penalty = self.objective.penalty
        is_kept, pressure = penalty.is_active(point.theta), penalty.pressure(point.gradient)
        wanting = np.flatnonzero(~is_kept & (pressure > 1))
        room = max(_LEAST_ADDED, 4 * int(is_kept.sum()))
        added = np.zeros(is_kept.shape)
        added.flat[wanting[np.argsort(-pressure.flat[wanting], kind="stable")[:room]]] = 1
        is_kept |= penalty.sizes(added) > 0
        outputs, terms = np.nonzero(is_kept.T)
        start = point.theta[terms, outputs]
        direction = np.zeros_like(point.theta)
        if not len(start):
            return Step(None, 0.0)
        model = self._model(point, terms, outputs)
        values, decrease = minimise_model(model, start, penalty.of_terms(terms), target)
        direction[terms, outputs] = values - start
        return Step(
            direction, decrease if len(wanting) <= room else max(decrease, 1e-6 * point.value, 2 * target)
        )

    def largest_move(self, point: Point, direction: Floats) -> float:
        return float(self.objective.largest_moves(point.theta, [direction])[0])

    def escalate(self) -> bool:
        return False

    def _model(self, point: Point, terms: Ints, outputs: Ints) -> Quadratic:
        objective = self.objective
        slope, l2 = point.gradient[terms, outputs], objective.penalty.l2[terms, 0]
        if self.wants_hessian or self._whole is None:
            hessian = point.loss_hessian
            if hessian is None:
                hessian = objective.evaluate(point.theta, with_hessian=True).loss_hessian
            assert hessian is not None
            return _gram_model(hessian, outputs * len(point.theta) + terms, slope, l2)
        objective.meter.charge((1 + (point.scores is None)) * objective.census.entries)
        curvature = curvature_at(self._whole, objective.loss, point.theta, point.scores)
        used, places = np.unique(terms, return_inverse=True)
        size, is_small = len(used) * objective.loss.outputs, pass_cost(objective) < 1e6
        if size <= (3000 if is_small or self._whole.X.is_dense else 300):
            part = ChunkHessian(
                self._columns(used[used < objective.census.width]), curvature, objective.intercept
            )
            return _gram_model(part.matrix(objective.loss.outputs), outputs * len(used) + places, slope, l2)
        from separatrix.optimize.lasso.lasso_kernels import ColumnQuadratic

        start = self._whole.start

        def diagonal(chunk: Chunk) -> Floats:
            own = curvature.take(place_of(chunk, start))
            return ChunkHessian(chunk.X, own, objective.intercept).diagonal_and_border()

        diagonals = objective.rows.coarse().reduce(diagonal, result_bytes=16 * objective.size)[0]
        where = np.ascontiguousarray(terms), np.ascontiguousarray(outputs)
        return ColumnQuadratic(self._transposed, curvature, where, slope, diagonals[terms, outputs] + l2, l2)

    def _columns(self, terms: Ints) -> Block:
        assert self._whole is not None
        X = self._whole.X
        return X.take_terms(terms) if X.is_dense else SparseBlock(self._transposed[terms].T.tocsr())

    @cached_property
    def _transposed(self) -> Csr:
        """X̃ᵀ, for methods that work column by column."""
        from scipy.sparse import csr_array, vstack

        assert self._whole is not None
        columns = stored_csr(self._whole.X).T.tocsr().astype(np.float64, copy=False)
        columns.sum_duplicates()  # transposing has sorted them
        return vstack([columns, csr_array(np.ones((1, len(self._whole))))], "csr")


def _gram_model(hessian: Floats, places: Ints, slope: Floats, l2: Floats) -> GramQuadratic:
    return GramQuadratic(hessian[np.ix_(places, places)] + np.diag(l2), slope)
