"""Newton steps by factorising the Hessian (IRLS)."""

import math

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.optimize.factor import Factor
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.newton.certificate import steps_saved
from separatrix.optimize.newton.costs import SLIGHT_PASS, hessian_cost, is_dense, pass_cost
from separatrix.optimize.newton.leverage import resample
from separatrix.optimize.newton.loop import Step
from separatrix.optimize.objective import Objective, Point

_GOOD_CONTRACTION = 0.01  # a borrowed factor is kept while each step cuts the gap at least this much
_POOR_CONTRACTION = 0.2  # and up to this, if a better one would cost more than the steps that it saves
_MOST_DRIFT = 1.5  # in scores, between where a factor was made and where it vouches for convergence
_NEAR = 1e-5  # a relative gap from which curvature seldom changes much
_RESAMPLING = 3  # passes
_REFRESHES = 3  # with a sample by leverage, poor progress is more often a rare term's changing curvature
_BATCH = 32


class HessianFactor:
    """Solves with the penalised Hessian at θ, leaving out softmax's free direction and aliased terms."""

    def __init__(
        self, objective: Objective, theta: Floats, loss_hessian: Floats, *, refine: bool = True
    ) -> None:
        self.objective, self.theta = objective, theta
        size, outputs = objective.shape
        matrix = loss_hessian.copy()
        self.free = np.arange(objective.size)
        if outputs == 1:
            matrix.ravel()[:: size + 1] += objective.penalty.l2[:, 0]
        else:
            # Each term holds still its most curved class: the others are then well scaled against it.
            held = loss_hessian.diagonal().reshape(outputs, size).argmax(axis=0)
            terms = np.arange(size)
            spread = objective.penalty.l2[:, :, None] * (np.eye(outputs) - 1 / outputs)
            matrix.reshape(outputs, size, outputs, size)[:, terms, :, terms] += spread
            self.free = np.delete(self.free, held * size + terms)
            matrix = matrix[np.ix_(self.free, self.free)]
        self.factor = Factor(matrix, self._product if refine else None)

    def solve(self, gradient: Floats) -> Floats:
        """H⁻¹·g, shaped like θ."""
        if gradient.shape[1] == 1:
            return self.factor.solve(gradient)
        solution = self.factor.solve(gradient.ravel("F")[self.free])
        return self.as_parameters(solution[:, None])[:, 0, :]

    def as_parameters(self, columns: Floats) -> Floats:
        """M columns over the free parameters, as M changes of θ: shape (rows of θ, M, outputs)."""
        return self.objective.without_free_direction(self.objective.scattered(self.free, columns))

    def _product(self, columns: Floats) -> Floats:
        hessian = Hessian(self.objective, self.theta)
        images = np.empty_like(columns)
        for first in range(0, columns.shape[1], _BATCH):
            batch = slice(first, first + _BATCH)
            product = hessian.times_many(self.as_parameters(columns[:, batch]))
            images[:, batch] = product.transpose(2, 0, 1).reshape(self.objective.size, -1)[self.free]
        return images


class DirectStep:
    """Exact Newton steps, or with ``lagged`` steps from an older or a sampled Hessian.

    A lagged stepper takes the Hessian from ``sample`` if there is one, and keeps a factor for as long as
    measured progress is good. Poor progress brings a fresh factor, a better sample, and then all the rows.
    """

    name = "newton-cholesky"

    def __init__(
        self, objective: Objective, sample: Objective | None = None, *, lagged: bool = False
    ) -> None:
        self.objective = objective
        self._lagged, self._source = lagged, sample or objective
        self._factor: HessianFactor | None = None
        self._diagonal: Floats | None = None
        self._even_sample, self._aliased = sample, 0
        self._gap, self._is_near, self._setbacks = math.inf, False, 0
        # A small problem is solved to rounding, and one without a penalty needs its last Hessian anyway.
        self._may_save = is_dense(objective) and pass_cost(objective) > SLIGHT_PASS
        self._may_save &= not (objective.may_run_away or objective.rows.out_of_core)
        self._may_last = False

    @property
    def wants_hessian(self) -> bool:
        """Whether the next point is sure to need its own Hessian, which then comes in the same pass."""
        return not self._lagged or (self._source is self.objective and not (self._is_near or self._may_last))

    def propose(self, point: Point, target: float) -> Step:
        step = None if self._factor is None or self.wants_hessian else self._step(self._factor, point)
        pace = step.gap / (self._gap or 1) if step else 0.0
        if step is not None and not (pace <= _GOOD_CONTRACTION or self._is_cheaper(step.gap, pace, target)):
            self._setbacks += 1
            if self._setbacks > 1 or (self._is_near and self._setbacks > 0):
                self._improve_source(point.theta)
            step = None
        if step is None:
            self._factor = self._factorise(point)
            if self._factor is None:
                return Step(np.zeros_like(point.theta), math.inf)
            step, pace = self._step(self._factor, point), 0.0
        self._gap, self._is_near = step.gap, step.gap < _NEAR * point.value
        expected = pace or 8 * step.gap / (point.value or 1)  # the curvature has yet to change by its root
        self._may_last = self._is_cheaper(step.gap * expected, expected, target)
        return step._replace(pace=pace or float(self._source is not self.objective))

    def _is_cheaper(self, gap: float, pace: float, target: float) -> bool:
        """Whether to go on at this pace rather than get a better factor."""
        if not (self._may_save and 0 < pace <= _POOR_CONTRACTION and gap > 0):
            return False
        price = hessian_cost(self._source) / pass_cost(self.objective)
        price += _RESAMPLING * (self._is_even and (self._setbacks > 0 or self._is_near))
        return steps_saved(target / gap, pace, _GOOD_CONTRACTION) < price

    def largest_move(self, point: Point, direction: Floats) -> float:
        checked = self.objective if self._is_even and self._misses_a_term() else self._source
        if self._factor is None or self._factor.theta is point.theta:
            move = float(checked.largest_moves(point.theta, [direction])[0])
        else:
            anchor = self._factor.theta
            move, drift = checked.largest_moves(anchor, [direction, point.theta - anchor]).tolist()
            if drift > _MOST_DRIFT:
                self._factor = None
                return math.inf
        # Rows outside the sample only add curvature, so they cannot make the gap look too small.
        # A row inside it stands for many, and so moves that many times too little.
        stands_for = self.objective.census.rows / checked.census.rows
        return move if stands_for == 1 or move * stands_for < 0.4 else math.inf

    def escalate(self) -> bool:
        was_lagged, self._lagged, self._source = self._lagged, False, self.objective
        return was_lagged

    def _factorise(self, point: Point) -> HessianFactor | None:
        is_exact = self._source is self.objective
        matrix = point.loss_hessian if is_exact else None
        if matrix is None:
            matrix = self._source.evaluate(point.theta, with_hessian=True).loss_hessian
        if matrix is None or not np.isfinite(matrix.diagonal()).all():
            return None
        if self._is_even:
            self._diagonal = matrix.diagonal().reshape(self.objective.shape, order="F").copy()
        factor = HessianFactor(self._source, point.theta, matrix, refine=is_exact and not self._aliased)
        if is_exact and self._aliased not in (0, factor.factor.weak):
            factor = HessianFactor(self._source, point.theta, matrix)
        if is_exact:  # directions found empty through X are so at any θ, and need not be measured again
            self._aliased = factor.factor.weak * (factor.factor.weak == factor.factor.null_space.shape[1])
        if is_exact or factor.factor.is_well_conditioned:
            return factor
        self._improve_source(point.theta)  # the sample may have missed a rare term altogether
        return self._factorise(point)

    @property
    def _is_even(self) -> bool:
        return self._source is self._even_sample

    def _misses_a_term(self) -> bool:
        """Whether some term is absent from the sample, so that it cannot tell how that term's rows move."""
        return self._diagonal is not None and not self._diagonal.all()

    def _improve_source(self, theta: Floats) -> None:
        """From an even sample to one chosen by leverage, and from that to all the rows."""
        better = None
        if self._is_even and self._diagonal is not None:
            better = resample(self.objective, theta, self._diagonal, self._source.census.rows)
        self._source = better or self.objective
        if better is not None:
            self._setbacks = -_REFRESHES

    @staticmethod
    def _step(factor: HessianFactor, point: Point) -> Step:
        direction = -factor.solve(point.gradient)
        return Step(direction, max(-float(np.vdot(point.gradient, direction)) / 2, 0.0))
