"""Proximal Newton steps over working sets, for lasso and group-lasso penalties and for bounds."""

import math
from collections import Counter
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from separatrix.blocks.readiness import if_ready, is_switched_off
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.datasets import Chunk
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.lasso.class_blocks import ClassBlocks, Coordinates, coordinates, shifts_of
from separatrix.optimize.lasso.gram import Blocks, GramModel
from separatrix.optimize.lasso.levels import Levels
from separatrix.optimize.lasso.products import ProductModel
from separatrix.optimize.lasso.working_set import LAST_GAP, Iterate, Model
from separatrix.optimize.losses.base import LogisticLoss, SoftmaxLoss
from separatrix.optimize.losses.row_curvature import RowCurvature
from separatrix.optimize.newton.costs import SLIGHT_PASS, hessian_budget, hessian_cost, pass_cost
from separatrix.optimize.newton.loop import FINEST_GAP, Step, Stopping
from separatrix.optimize.objective import Objective, Point
from separatrix.optimize.passes import RowValues, curvature_at, scores
from separatrix.optimize.penalty import Penalty

if TYPE_CHECKING:
    from separatrix.optimize.lasso.columns import Columns, ColumnSweeps

_LEAST_ADDED = 500
_NEAR = 0.95  # the pressure from which a term joins blocks that are to last
_COMMONEST = 200  # sparse terms, that get a block where sweeps crawl
_BLOCK_WORK = 300  # the cube of that block's size, in passes
_MOST_COUPLED = 200  # sparse groups, each of which takes a solve with every class's block
_FAR = 1e-3  # a relative gap at which the model is too crude to be worth solving well
_CRUDE_STEPS = 15
_SWEPT_PACE = 0.25  # of the gap, which sweeps may leave along terms that nearly repeat each other


def is_small(objective: Objective) -> bool:
    """Whether every pass may as well form the whole Hessian, or must since the rows are not in memory."""
    is_cheap = hessian_cost(objective) < hessian_budget(objective)
    return objective.size <= 1500 and (is_cheap or objective.rows.in_memory() is None)


class ProximalStep:
    """Minimises the quadratic model over the non-zero coefficients and those that want to leave zero.

    The fit ends only when no coefficient outside that set violates its optimality condition. ``objective``
    may be replaced by one that differs in its penalty's strength. While it ``is_rough``, sweeps
    through the columns take the place of blocks, which the next step would outdate. If ``stopping`` asks
    only for a modest gap, older blocks may choose its last step.
    """

    name = "proximal-newton"

    def __init__(self, objective: Objective, wants_hessian: bool, is_rough: bool, stopping: Stopping) -> None:
        self.objective, self.wants_hessian, self.is_rough = objective, wants_hessian, is_rough
        if objective.rows.in_memory() is None and not wants_hessian:
            raise InputError(
                "An L1 penalty or bounds on so many terms need all rows in memory. Use "
                + option("l1_ratio", 0)
                + " and no bounds instead."
            )
        self._kept: ClassBlocks | None = None
        self._steps = Counter[float]()  # at each C
        self._promised, self._watches_scores = np.inf, math.isfinite(stopping.score_tol)
        self._is_loose = stopping.tol >= LAST_GAP and not self._watches_scores
        self._allows_single, self._sweeps_crawl = True, False
        self._excess = 1.0  # how many times too little older blocks may move a row
        self._last, self._moves = (0.0, 0.0), np.zeros(objective.shape[0])

    def propose(self, point: Point, target: float) -> Step:
        self._steps[self.objective.unit] += 1
        penalty, step = self.objective.penalty, self._by_model(point, target)
        assert penalty.l1 is not None
        # A term whose rows all lie beyond a margin only costs its penalty, but has no curvature for a sweep.
        is_idle = (point.gradient == 0) & (point.theta != 0) & (penalty.l1 > 0)
        if step.direction is None or penalty.groups is not None or not is_idle.any():
            return step
        direction = np.where(
            is_idle, penalty.clipped(np.zeros_like(point.theta)) - point.theta, step.direction
        )
        saved = -penalty.l1_change(point.theta + step.direction, direction - step.direction)
        return Step(direction, step.gap + saved, step.pace)

    def _by_model(self, point: Point, target: float) -> Step:
        penalty, census = self.objective.penalty, self.objective.census
        if not self.wants_hessian and self.levels is not None:
            weights = self._diagonals(point)
            values, _, decrease = self.levels.step(self.objective, point, weights, target)
            return Step(values[:, None] - point.theta, max(decrease, 0.0))
        is_wanted, pressure = penalty.is_active(point.theta), penalty.pressure(point.gradient)
        wanting = pressure[~is_wanted & (pressure > 1)]
        # Sparse terms come cheaply, and rarely stand in for each other.
        sparsity = census.rows * census.width // max(census.entries, 1)
        room = max(_LEAST_ADDED, 4 * int(np.count_nonzero(is_wanted)), min(4 * sparsity, census.rows // 8))
        is_short = len(wanting) > room
        is_wanted |= pressure >= np.partition(wanting, -room)[-room] if is_short else pressure > 1
        if not is_wanted.any():
            return Step(None, 0.0)
        if self.wants_hessian:
            self.is_rough = False
            model, where = self._whole_model(point, is_wanted)
        else:
            model, where = self._model(point, is_wanted, is_wanted | ((pressure > _NEAR) & (not is_short)))
        values, _, decrease = self._minimum(model, point, target)
        if not np.isfinite(model.diagonal).all():  # a cell's square overflows, and would hold its term still
            return Step(None, np.inf)
        if isinstance(model, ProductModel) and model.sweeps is not None:
            C, gap = self._last
            is_slow = self.objective.unit == C and gap < min(4 * decrease, _FAR * point.value)
            self._sweeps_crawl |= model.sweeps.has_crawled or is_slow
            self._last = self.objective.unit, decrease
            moves = np.square(values - model.start) * model.diagonal
            self._moves = self._moves / 2 + np.bincount(
                where[0], moves / (moves.sum() or 1), len(self._moves)
            )
        if self.is_rough:
            self.is_rough = decrease > max(_FAR * point.value, target) and not self._sweeps_crawl
            if not decrease > max(LAST_GAP * point.value, target):  # only a better model may end the fit
                return self._by_model(point, target)
        is_blurred = self._kept is not None and not self._kept.blocks.is_clear
        is_tall = 4 * is_wanted.sum(axis=0).max() < census.rows  # then no smaller support would clear it
        if is_blurred and (is_tall or not decrease > max(_FAR * point.value, target)) and self.escalate():
            return self._by_model(point, target)
        direction = np.zeros_like(point.theta)
        # Cross-entropy's curvature tends to fall as the fit improves, and steps then gain more than promised.
        is_timid, self._promised = point.value <= self._promised, point.value - decrease
        is_timid &= isinstance(self.objective.loss, LogisticLoss | SoftmaxLoss) and not self.is_rough
        if is_timid and decrease > max(_FAR * point.value, target):
            values = model.stretched(values, min(2 * decrease / point.value, 0.8), decrease / 5)
        direction[where] = values - model.start
        gap = max(decrease, 1e-6 * point.value, 2 * target) if is_short else max(decrease, 0.0)
        return Step(direction, gap, 0.0 if model.solves_closely else _SWEPT_PACE)

    def _minimum(self, model: Model, point: Point, target: float) -> Iterate:
        """To show how far the scores have yet to go, a step must be near it, however little it gains."""
        found = model.minimise(target)
        if not self._watches_scores or self.is_rough or not isinstance(model, ProductModel):
            return found
        for _ in range(3):
            if FINEST_GAP * point.value < (aim := found.decrease) < target:
                found = model.minimise(aim)
            if found.decrease <= 2 * aim:
                break
        return found

    def largest_move(self, point: Point, direction: Floats) -> float:
        objective = self.objective
        if point.kept is None:
            return self._excess * float(objective.largest_moves(point.theta, [direction])[0])
        objective.meter.charge(objective.census.entries)
        return self._excess * objective.rows.coarse().reduce(
            lambda chunk: self._curvature(point, chunk).largest_move(scores(chunk.X, direction)), max
        )

    def escalate(self) -> bool:
        if is_single := self._kept is not None and self._kept.is_single:
            self._allows_single, self._kept = False, None
        return is_single

    def _whole_model(self, point: Point, is_wanted: Bools) -> tuple[Model, Coordinates]:
        hessian = point.loss_hessian
        if hessian is None:
            hessian = self.objective.evaluate(point.theta, with_hessian=True).loss_hessian
        assert hessian is not None
        where = coordinates(is_wanted)
        places, parts = where[1] * len(point.theta) + where[0], self._parts(point, where)
        blocks = Blocks([hessian.take(places, axis=0).take(places, axis=1)], parts[2].l2, parts[3])
        return GramModel(*parts, blocks, self._compiled), where

    def _model(self, point: Point, is_wanted: Bools, is_near: Bools) -> tuple[Model, Coordinates]:
        """The cheapest form of the model that memory allows, and where its coordinates lie in θ."""
        objective, blocks, sweeps, excess, self._excess = self.objective, None, None, np.inf, 1.0
        if self.is_rough and self._compiled and objective.penalty.groups is None:
            sweeps = if_ready(self._sweeps, where := coordinates(is_wanted), point, None)
        self.is_rough = sweeps is not None
        if self.is_rough:
            self._kept = None
        elif self._affords_blocks(is_near):
            weights, ridge = self._diagonals(point).values, objective.penalty.l2
            excess = np.inf if self._kept is None else self._kept.excess(is_wanted, weights, ridge)
            if is_new := excess == np.inf:
                self._kept = None  # which frees their memory
                is_near |= 2 * is_near.sum(axis=1, keepdims=True) > is_near.shape[1]  # for the coupling
                self._kept = ClassBlocks(objective, is_near, weights, self._allows_single)
            else:
                self._excess = excess
            assert self._kept is not None
            blocks, where = self._kept.blocks, self._kept.where
            if is_new and self._kept.is_exact:
                return GramModel(*self._parts(point, where), blocks, self._compiled), where
            excess = excess if self._kept.is_exact and self._is_loose else np.inf
        else:
            self._kept, where = None, coordinates(is_wanted)
            if self._sweeps_crawl and not self._whole.X.is_dense:
                is_stiff = self._stiffest(is_wanted)
                head = ClassBlocks(objective, is_stiff, self._diagonals(point).values, False)
                if head.is_exact and (is_stiff == is_wanted).all():
                    return GramModel(*self._parts(point, where), head.blocks, self._compiled), where
                terms, classes = np.hstack([head.where, coordinates(is_wanted & ~is_stiff)])
                blocks, where = head.blocks, (terms, classes)
            if objective.penalty.groups is None and not is_switched_off():
                sweeps = if_ready(self._sweeps, where, point, self._ample(point))
        hessian = cache(partial(Hessian, objective, point.theta, kept=point.kept))
        parts = *self._parts(point, where), hessian, where, blocks, sweeps
        return ProductModel(*parts, self._compiled, excess, ample=self._ample(point)), where

    def _ample(self, point: Point) -> float:
        """A decrease beyond which the model is too crude to solve well, unless many steps gain no more."""
        return _FAR * point.value * max(self._steps[self.objective.unit] - _CRUDE_STEPS, 1) ** 2

    def _stiffest(self, is_wanted: Bools) -> Bools:
        """Those to get a block where sweeps crawl: the commonest terms, and the ones that kept moving."""
        objective, lengths = self.objective, np.diff(self._columns.pointers).astype(np.float64)
        terms = np.flatnonzero(is_wanted.any(axis=1))
        most = int((_BLOCK_WORK * pass_cost(objective) / objective.loss.outputs) ** (1 / 3))
        ranks = self._moves[terms]
        ranks[np.argsort(-lengths[terms], kind="stable")[: min(_COMMONEST, most // 2)]] = np.inf
        ranks[terms == objective.census.width] = np.inf
        is_stiff = np.zeros((len(is_wanted), 1), bool)
        is_stiff[terms[np.argsort(-ranks, kind="stable")[:most]]] = True
        return is_wanted & is_stiff

    def _curvature(self, point: Point, chunk: Chunk) -> RowCurvature:
        return curvature_at(chunk, self.objective.loss, point.theta, point.kept)

    def _diagonals(self, point: Point) -> RowValues:
        """Each row's curvature in each score alone."""
        objective, whole = self.objective, self._whole
        if point.kept is not None:
            return RowValues(self._curvature(point, whole).diagonal(), whole.start)
        found = RowValues(np.empty((len(whole), objective.loss.outputs), order="F"), whole.start)

        def fill(chunk: Chunk) -> int:
            found.of(chunk)[:] = self._curvature(point, chunk).diagonal()
            return 0

        objective.meter.charge(objective.census.entries)
        objective.rows.reduce(fill)
        return found

    def _parts(self, point: Point, where: Coordinates) -> tuple[Floats, Floats, Penalty, Ints]:
        penalty, shifts = self.objective.penalty.of_terms(where[0]), shifts_of(where, point.theta.shape[1])
        return point.theta[where], point.gradient[where], penalty, shifts

    def _affords_blocks(self, is_near: Bools) -> bool:
        """Whether blocks over these parameters fit in memory, and cost less than the products they save."""
        objective, census, groups = self.objective, self.objective.census, self.objective.penalty.groups
        sizes, is_grouped = is_near.sum(axis=0).astype(np.float64), groups is not None
        cells = float(sizes @ sizes)
        if 4 * census.entries < census.rows * census.width:
            coupled = () if groups is None or len(sizes) == 1 else np.unique(groups[is_near[:, 0]])
            if len(coupled) > _MOST_COUPLED:
                return False
            return (
                cells <= 3000**2 and pass_cost(objective) < SLIGHT_PASS and (is_grouped or not self._compiled)
            )
        most = census.rows / 10 if is_grouped and len(sizes) > 1 else 2 * census.rows
        return cells <= max(objective.meter.entries / 12, 2e6) and sizes.max() <= max(most, 100)

    def _sweeps(self, where: Coordinates, point: Point, ample: float | None) -> "ColumnSweeps":
        from separatrix.optimize.lasso.columns import ColumnSweeps

        objective = self.objective
        objective.meter.charge((1 + (point.kept is None)) * objective.census.entries)
        ridge, curvature = objective.penalty.l2[where[0], 0], self._curvature(point, self._whole)
        return ColumnSweeps(self._columns, where, curvature, ridge, ample, objective.rows.threads)

    @property
    def _compiled(self) -> bool:
        return bool(getattr(self.objective.loss, "compiled", False))

    @cached_property
    def _whole(self) -> Chunk:
        whole = self.objective.rows.in_memory()
        assert whole is not None
        return whole

    @cached_property
    def levels(self) -> Levels | None:
        """The method for rows that are mostly the levels of one column, if these are."""
        return Levels.of(self.objective, self._whole, self._compiled)

    @cached_property
    def _columns(self) -> "Columns":
        from separatrix.optimize.lasso.columns import Columns

        return Columns.of(self._whole.X, self.objective.loss.outputs > 1)
