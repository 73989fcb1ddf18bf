"""Dual coordinate ascent, for sparse rows with a penalty on every term.

An epoch costs about a pass and no arithmetic on θ as a whole, yet cuts the gap several times over. Plain
ascent slows down as rows gain leverage against the penalty. So common terms, and the intercept, are also held
to an anchor that follows them from epoch to epoch (a proximal point method). Only an exact gradient ends the
fit.
"""

import math
from collections.abc import Callable

import numpy as np

from separatrix.blocks.jit import as_codes, packed
from separatrix.blocks.sparse import stored_csr
from separatrix.blocks.sparse_kernels import CompiledSparseBlock
from separatrix.blocks.tile_kernels import aligned
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import SquaredHingeLoss
from separatrix.optimize.newton.certificate import GapBound, Progress
from separatrix.optimize.newton.dual_kernels import Totals, follow, margin_epoch, softmax_epoch
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective

_MEASURED = (1, 5, 15)  # the epochs that measure the curvature
_HOLD, _MORE_HOLD = 0.06, 0.3  # of a term's curvature; more where the data outweigh the penalty
_STRAINED_HOLD = 0.5  # and more where rows of high leverage contradict each other
_ENOUGH_HOLD = 10  # times a term's mean square: its part of a row's leverage is then slight
_SLIGHT_LEVERAGE = 0.5
_RAW_UNITS = 1e3  # a term's mean square over its penalty, beyond which a gradient would never prove the gap
_NO_CLASS = -1e30  # the score of a lane of padding
_RUN = 8


class _Ascent:
    """θ and the duals. Only the ``held`` terms have an anchor, and a pull towards it."""

    def __init__(self, objective: Objective, whole: Chunk, sums: Floats, squares: Floats) -> None:
        (size, outputs), width = objective.shape, objective.census.width
        X, self._rows = CompiledSparseBlock(stored_csr(whole.X)), len(whole)
        weight, self._outputs = float(objective.census.class_weights.sum()), outputs
        strengths = objective.penalty.l2[:width, 0]
        self.leverage = float(squares @ (1 / strengths)) / weight
        self._measured = (
            _MEASURED if self.leverage > _SLIGHT_LEVERAGE else ()
        )  # else curvature hardly changes
        self.bound = GapBound(strengths, sums / weight * objective.intercept, squares / weight)
        is_held = squares > strengths if outputs > 1 else np.ones(width, bool)
        is_held[squares.argmax()] = True  # so that there is one
        self._held = np.flatnonzero(np.append(is_held, objective.intercept))
        kind = np.float32 if outputs > 1 else np.float64
        self._strengths: Array = np.append(strengths, 0)[self._held, None].astype(kind)
        self._squares: Array = np.append(squares, weight)[self._held, None].astype(kind)
        self._visit, self._state, self._inverses, self._stiffness = (
            self._softmax(X, whole, strengths) if outputs > 1 else self._margin(X, whole, objective)
        )
        self.theta = self._state[:size, :outputs]
        self.theta[:] = objective.null_parameters()
        self._anchor = np.ascontiguousarray(self._state[self._held, :outputs])
        self._pull = np.zeros_like(self._anchor)
        self._weight, self._mass = weight, 0.0
        self._shuffler, self._epochs = np.random.Generator(np.random.SFC64(0)), 0
        shares = objective.census.prior[-outputs:]
        curvatures = (
            np.full(1, 2.0) if isinstance(objective.loss, SquaredHingeLoss) else shares * (1 - shares)
        )
        level = float(curvatures.mean())
        held = self._squares / (self._strengths + 0.2 * level * self._squares + 1e-30)
        leverage = (float(held.sum()) + float((squares / strengths)[~is_held].sum())) / weight
        self._follow(self._squares * (curvatures / (1 + leverage * curvatures)).astype(kind))

    def _margin(
        self, X: CompiledSparseBlock, whole: Chunk, objective: Objective
    ) -> tuple[Callable[..., Totals], Array, Array, Array]:
        rows, state = np.zeros((len(whole), 3)), np.zeros((X.shape[1] + 1, 2))
        rows[:, 0], rows[:, 1] = 2 * whole.labels - 1, whole.row_weights
        stiffness, is_hinge = np.zeros((len(state), 1)), isinstance(objective.loss, SquaredHingeLoss)

        def visit(order: Ints, measures: bool) -> Totals:
            return margin_epoch(
                X.buffers, order, rows, state, stiffness if measures else stiffness[:0], is_hinge
            )

        return visit, state, state[: len(self._held), 1:], stiffness[: len(self._held)]

    def _softmax(
        self, X: CompiledSparseBlock, whole: Chunk, strengths: Floats
    ) -> tuple[Callable[..., Totals], Array, Array, Array]:
        outputs, held = self._outputs, len(self._held)
        lanes = (0,) * (4 if outputs <= 4 else 8 if outputs <= 8 else 16)
        padded = -(-outputs // len(lanes)) * len(lanes)
        sizes = X.shape[1] + 1, held + 1, held + 1, len(whole), 4
        theta, inverses, stiffness, duals, room = (
            aligned(size, padded, np.float32, is_spaced=False) for size in sizes
        )
        theta[-1, outputs:], inverses[-1] = _NO_CLASS, 1  # the last line serves the terms that are not held
        terms = np.column_stack([np.append(1 / strengths, 0), np.full(len(theta), held)]).astype(np.float32)
        terms[self._held, 0], terms[self._held, 1] = 1, np.arange(held)
        labels, weights = as_codes(whole.labels), packed(whole.row_weights)
        longest = int(np.diff(X.matrix.indptr).max())

        def visit(order: Ints, measures: bool) -> Totals:
            tables = theta, inverses, stiffness if measures else stiffness[:0], duals, room
            return softmax_epoch(X.buffers, order, labels, weights, terms, lanes, tables, longest)

        return visit, theta, inverses[:held, :outputs], stiffness[:held, :outputs]

    def epoch(self) -> Totals:
        """Move the anchors up, and visit every row."""
        if self._epochs:
            self._follow(self._stiffness if self._epochs - 1 in self._measured else None)
        if measures := self._epochs in self._measured:
            self._stiffness[:] = 0
        self._epochs += 1
        totals = self._visit(_shuffled(self._rows, self._epochs, self._shuffler), measures)
        self._mass = totals[1]
        return totals

    def _follow(self, stiffness: Array | None) -> None:
        """Move the anchors, and suit their pulls to a ``stiffness`` that has been measured."""
        old = self._pull
        if stiffness is not None:
            self.curvatures, self._pull = np.array(stiffness[-1], np.float64), self._pulls(stiffness)
            self._inverses[:] = 1 / (self._strengths + self._pull)
        follow(self._state, self._held, self._anchor, (old, self._pull), self._inverses)

    def _pulls(self, stiffness: Array) -> Array:
        """A share of each term's curvature, but no more than leverage calls for.

        Where terms repeat each other only the penalty has curvature, and a pull far above it would be slow.
        """
        means = (
            stiffness
            if self._outputs == 1
            else stiffness @ np.full((self._outputs, 1), 1 / self._outputs, "f4")
        )
        strengths = self._strengths
        freedom = means / (means + strengths + 1e-30)
        share = _HOLD + _MORE_HOLD * (float(np.vdot(freedom, freedom)) / (float(freedom.sum()) or 1)) ** 2
        strain = self.leverage * self._mass / self._weight
        share += _STRAINED_HOLD * strain / (strain + 5)
        least, wanted = _ENOUGH_HOLD / self._rows * self._squares, share * means

        def leverage(most: Array | float) -> float:
            return (
                self._outputs
                * float((means / (strengths + np.minimum(wanted, most) + 1e-30)).sum())
                / self._rows
            )

        ratio, enough = 1.0, max(_SLIGHT_LEVERAGE, 1.2 * leverage(math.inf))
        while leverage(most := np.maximum(ratio * strengths, least)) > enough and ratio < 1e6:
            ratio *= 4
        pulls: Array = np.minimum(share * stiffness, most * (4 if self._outputs > 1 else 1))
        pulls[strengths[:, 0] == 0] += 2 / max(
            self.leverage, 1
        )  # or it would be a rare class's whole leverage
        return pulls


def dual_ascent(objective: Objective, stopping: Stopping, epochs: float) -> Solution | None:
    """Run up to so many epochs, while they pay. None if the terms are in units that do not suit."""
    whole = objective.rows.in_memory()
    assert whole is not None
    objective.meter.charge(objective.census.entries)
    sums, squares = objective.rows.coarse().reduce(_power_sums)
    if not (
        squares <= _RAW_UNITS * objective.census.class_weights.sum() * objective.penalty.l2[: len(sums), 0]
    ).all():
        return None
    ascent, progress = _Ascent(objective, whole, sums, squares), Progress(objective, stopping, "dual-ascent")
    doubt, reach = 30.0, 5.0 * min(objective.loss.outputs, 2)  # they correct an epoch's gap and its move
    before = None
    while True:
        discrepancy, mass, move = ascent.epoch()
        objective.meter.charge(objective.census.entries)
        if not math.isfinite(discrepancy + mass) or not mass > 0:
            return None
        progress.gaps.append(guess := discrepancy * ascent.leverage / mass / 2)
        if len(progress.gaps) == 1:
            progress.record(objective.null_parameters(), objective.null_value(), 1.0)
        pace = progress.pace()
        is_slow = progress.is_too_slow(stopping.max_iter) or (len(progress.gaps) > 10 and pace > 0.9)
        if is_slow or len(progress.gaps) >= epochs:
            return progress.solution(np.array(ascent.theta, np.float64), None, None)
        is_due = doubt * guess * pace <= stopping.tol and progress.left(reach * move) <= stopping.score_tol
        if is_due and (before is not None or math.isinf(stopping.score_tol)):
            point = objective.evaluate(
                theta := objective.without_free_direction(np.array(ascent.theta, np.float64))
            )
            gap = ascent.bound(point.gradient.T, ascent.curvatures) / point.value
            moved = 0.0 if before is None else progress.largest_change(objective, ascent.theta - before)
            if gap <= stopping.tol and progress.left(moved) <= stopping.score_tol:
                return progress.solution(theta, point.value, gap)
            if gap > max(stopping.tol, 1e6 * guess):  # rounding has parted θ from the duals
                return progress.solution(theta, None, None)
            progress.record(theta, point.value, gap)
            doubt, reach = 3 * gap / (guess * pace or 1), 1.3 * moved / (move or 1)
        is_next = progress.left(reach * move * math.sqrt(pace) / 2) <= stopping.score_tol < math.inf
        before = ascent.theta.copy() if is_next else None


def _power_sums(chunk: Chunk) -> Floats:
    return np.array(chunk.X.power_sums(chunk.row_weights[:, None]))[:, :, 0]


def _shuffled(rows: int, epoch: int, shuffler: np.random.Generator) -> Ints:
    """Short runs of neighbours in random order: nearly as good as single rows, and kinder to the cache."""
    order, extra = np.arange(rows, dtype=np.uint32), rows % _RUN
    split = epoch % (extra + 1)
    shuffler.shuffle(order[split : split + rows - extra].view(f"V{_RUN * order.itemsize}"))
    return order
