"""Dual coordinate ascent, for sparse rows with a penalty on every term.

An epoch costs about a pass and no arithmetic on θ as a whole, yet cuts the gap several times over. Plain
ascent slows down as rows gain leverage against the penalty. So common terms, and the intercept, are also held
to an anchor that follows them from epoch to epoch (a proximal point method). Rows that lag are visited again.
Only an exact gradient ends the fit.
"""

import math
from collections.abc import Callable

import numpy as np

from separatrix.blocks.jit import as_codes, packed
from separatrix.blocks.row_kernels import SingleRows, single_rows
from separatrix.blocks.tile_kernels import aligned
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import SquaredHingeLoss
from separatrix.optimize.newton.certificate import Progress, largest_change, term_squares
from separatrix.optimize.newton.dual_kernels import RUN, Totals, follow, margin_epoch, softmax_epoch
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective

_MEASURED = (1, 5, 15)  # the epochs that measure the curvature
_HELD = 5  # a term's sum of squares over its penalty, below which softmax would give it next to no pull
_HOLD, _MORE_HOLD = 0.06, 0.3  # of a term's curvature; more where the data outweigh the penalty
_STRAINED_HOLD = 0.5  # and more where rows of high leverage contradict each other
_ENOUGH_HOLD = 10  # times a term's mean square: its part of a row's leverage is then slight
_SLIGHT_LEVERAGE = 0.5  # with which curvature hardly changes
_RAW_UNITS = 1e3  # a term's mean square over its penalty, beyond which a gradient would never prove the gap
_LEAD_EVERY = 7  # epochs, in which the rest settles again
_COMMON = 200  # cells of a term, from which the rounding of its steps adds up
_REVISITED_FROM, _MOST_REVISITED = 3, 0.5  # epochs
_LAGGING, _LAGGING_SHARE = 4, 0.3  # times a run's mean lag; and what all such runs must have of the whole
_CALL = 10_000  # values of one score, that take as long to visit as a call takes to make
_SPELL = 1.3  # how far scores move as errors fall to a third, over the way then left; 2 in theory
_NO_CLASS = -1e30  # the score of a lane of padding

_Visit = Callable[[Ints, bool], Totals]


class _Ascent:
    """θ and the duals. Only the ``held`` terms have an anchor, and a pull towards it.

    FloatingPointError means that the terms are in units that do not suit.
    """

    def __init__(self, objective: Objective, whole: Chunk) -> None:
        (size, outputs), width = objective.shape, objective.census.width
        strengths, (squares, self._bound) = objective.penalty.l2[:width, 0], term_squares(objective)
        if not (squares <= _RAW_UNITS * strengths).all():
            raise FloatingPointError
        X, self._rows, self._objective = single_rows(whole.X), len(whole), objective
        weight, self._outputs = float(objective.census.class_weights.sum()), outputs
        self.leverage = self._bound.spread
        self._measured = _MEASURED if self.leverage > _SLIGHT_LEVERAGE else ()
        self._terms, strengths, squares = X.terms, strengths[X.terms], squares[X.terms] * weight
        self._held: Ints = np.zeros(0, np.intp)
        held: Ints | slice
        held, unheld = slice(0, size), 0.0
        self._based: Ints = self._held
        self._base: Array = np.zeros((0, 0), np.float32)
        if outputs > 1:
            self._held, self._based, unheld = _held_terms(objective, squares / strengths)
            held = self._held
        l2 = objective.penalty.l2 if isinstance(X.terms, slice) else np.append(strengths, 0)[:, None]
        self._strengths = l2[held]
        self._squares: Array = np.append(squares, np.float32(weight))[held, None]
        del squares
        self._order = np.arange(-(-len(whole) // RUN))
        self._lags = np.zeros(len(self._order))
        weights = packed(np.zeros(0) if whole.weights is None else whole.weights)
        self._known = self._lags, as_codes(whole.labels), weights
        self._visit, self._state, self._inverses, self._stiffness = (
            self._softmax(X, strengths) if outputs > 1 else self._margin(X, objective)
        )
        self._moving = self._state[:size, :outputs]
        self._moving[width:] = objective.loss.null_scores(objective.census.prior)
        self._anchor = np.array(self._state[held, :outputs], order="C")
        self._pull = np.zeros(self._anchor.shape, np.float32)
        self._weight, self._mass = weight, 0.0
        self._shuffler, self._epochs = np.random.Generator(np.random.SFC64(0)), 0
        self._follow(self._first_stiffness(unheld))

    def _first_stiffness(self, unheld: float) -> Array:
        """A guess, from the curvature of the null model."""
        shares, squares = self._objective.census.prior[-self._outputs :], self._squares
        is_hinge = isinstance(self._objective.loss, SquaredHingeLoss)
        curvatures = np.full(1, 2.0) if is_hinge else shares * (1 - shares)
        leverage = (self._yielded(squares, 0.2 * float(curvatures.mean()) * squares) + unheld) / self._weight
        felt = (curvatures / (1 + leverage * curvatures)).astype(np.float32)
        return np.asarray(np.multiply(squares, felt, out=self._stiffness))

    def theta(self) -> Floats:
        """With its terms in the objective's order, which may not be that of their storage."""
        stored = np.array(self._moving, np.float64)
        if len(self._base):
            stored[self._based] += self._base[1:-1, : self._outputs]
        if not isinstance(self._terms, slice):
            stored[self._terms] = stored[: len(self._terms)].copy()
        return stored

    def _margin(self, X: SingleRows, objective: Objective) -> tuple[_Visit, Array, Array, Array]:
        duals, state = np.zeros(self._rows), np.zeros((objective.census.width + 1, 2))
        stiffness, known = np.zeros((len(state), 1), np.float32), self._known
        is_hinge = isinstance(objective.loss, SquaredHingeLoss)

        def visit(order: Ints, measures: bool) -> Totals:
            measured = stiffness if measures else stiffness[:0]
            return margin_epoch(X.X, order, *known, duals, state, measured, is_hinge)

        return visit, state, state[: objective.size, 1:], stiffness[: objective.size]

    def _softmax(self, X: SingleRows, strengths: Floats) -> tuple[_Visit, Array, Array, Array]:
        outputs, held = self._outputs, len(self._held)
        lanes = (0,) * (4 if outputs <= 4 else 8 if outputs <= 8 else 16)
        padded = -(-outputs // len(lanes)) * len(lanes)
        sizes = len(strengths) + 1, held + 1, held + 1, self._rows, 4, len(self._based) + 2
        theta, inverses, stiffness, duals, room, base = (
            aligned(size, padded, np.float32, is_spaced=False) for size in sizes
        )
        theta[-1, outputs:], inverses[-1] = _NO_CLASS, 1  # the last line serves the terms that are not held
        self._base, known = base, self._known  # its first and last lines serve the terms that have none
        terms = np.column_stack([np.append(1 / strengths, 0), np.full(len(theta), held)]).astype(np.float32)
        terms[self._held, 0], terms[self._held, 1] = 1, np.arange(held)

        def visit(order: Ints, measures: bool) -> Totals:
            tables = theta, inverses, stiffness if measures else stiffness[:0], duals, room, base
            return softmax_epoch(X.X, order, *known, terms, lanes, tables, X.longest)

        return visit, theta, inverses[:held, :outputs], stiffness[:held, :outputs]

    def epoch(self, lead: float) -> tuple[float, float, float]:
        """Move the anchors up, and visit every row. Returns the summed lag, and the kernel's totals."""
        if self._epochs >= _REVISITED_FROM:
            self._revisit()
        if self._epochs:
            self._follow(self._stiffness if self._epochs - 1 in self._measured else None, lead)
        if measures := self._epochs in self._measured:
            self._stiffness[:] = 0
        self._epochs += 1
        self._shuffler.shuffle(self._order)
        self._mass, move = self._visit(self._order, measures)
        self._objective.meter.charge(self._objective.census.entries)
        return float(self._lags.sum()), self._mass, move

    def _revisit(self) -> None:
        """The few rows that lag far behind, such as near copies with other labels, would set the pace."""
        lags, entries, spent = self._lags, self._objective.census.entries, 0.0
        while spent < _MOST_REVISITED * entries:
            runs = np.flatnonzero(lags > _LAGGING * lags.mean())
            if not lags[runs].sum() > _LAGGING_SHARE * lags.sum():
                return
            self._shuffler.shuffle(runs)
            self._visit(runs, False)
            self._objective.meter.charge(read := entries * len(runs) / len(lags))
            spent += read + (_CALL + len(lags)) / self._outputs**0.5

    def proof(self, theta: Floats) -> tuple[float, float]:
        """The exact value, and the duality gap relative to it."""
        point = self._objective.evaluate(theta)
        return point.value, self._bound(point.gradient.T, self._curvatures) / point.value

    def _follow(self, stiffness: Array | None, lead: float = 0.0) -> None:
        """Move the anchors, and suit their pulls to a ``stiffness`` that has been measured."""
        old = self._pull
        if stiffness is not None:
            self._curvatures, self._pull = np.array(stiffness[-1], np.float64), self._pulls(stiffness)
            np.add(self._strengths, self._pull, out=self._inverses, casting="same_kind")
            np.reciprocal(self._inverses, out=self._inverses)
        follow(self._state, self._held, self._anchor, (old, self._pull), self._inverses, self._base, lead)

    def _pulls(self, stiffness: Array) -> Array:
        """A share of each term's curvature, but no more than leverage calls for.

        Where terms repeat each other only the penalty has curvature, and a pull far above it would be slow.
        """
        means = (
            stiffness
            if self._outputs == 1
            else stiffness @ np.full((self._outputs, 1), 1 / self._outputs, "f4")
        )
        strengths = self._strengths.astype(np.float32)
        total = self._yielded(means, freedom := means.copy())
        share = _HOLD + _MORE_HOLD * (float(np.vdot(freedom, freedom)) / (total or 1)) ** 2
        del freedom
        strain = self.leverage * self._mass / self._weight
        share += _STRAINED_HOLD * strain / (strain + 5)

        def limited(wanted: Array, ratio: float, slack: float = 1.0) -> Array:
            most = slack * _ENOUGH_HOLD / self._rows * self._squares
            return np.minimum(wanted, np.maximum(most, slack * ratio * strengths, out=most), out=wanted)  # type: ignore[no-any-return]

        ratio = 1.0
        enough = max(_SLIGHT_LEVERAGE * self._rows / self._outputs, 1.2 * self._yielded(means, share * means))
        while self._yielded(means, limited(share * means, ratio)) > enough and ratio < 1e6:
            ratio *= 4
        pulls = limited(share * stiffness, ratio, 4 if self._outputs > 1 else 1)
        # Or the intercept would be a rare class's whole leverage.
        pulls[strengths[:, 0] == 0] += 2 / max(self.leverage, 1)
        return pulls

    def _yielded(self, curvatures: Array, pulls: Array) -> float:
        """The rows' summed leverage under these pulls, which become each term's share of it."""
        pulls += self._strengths
        pulls += 1e-30
        return float(np.divide(curvatures, pulls, out=pulls).sum())


class _Spells:
    """Knows every score to be near from how little any moves in a spell that cuts errors to a third."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self._objective, self._tol, self.is_content = objective, tol, math.isinf(tol)
        self._reach = 1.5 * min(objective.loss.outputs, 2)  # a spell's move, over the last step before it
        self._before: tuple[Floats, int, float] | None = None

    @property
    def is_closing(self) -> bool:
        """Whether a lead would only unsettle the scores again."""
        return self._before is not None or (self.is_content and math.isfinite(self._tol))

    def see(self, ascent: _Ascent, gaps: list[float], move: float, creep: float) -> None:
        """After each epoch. What needs ``creep`` epochs to fall that far may not show in the ``gaps``."""
        if self._before is not None:
            change, start, first_move = self._before
            if gaps[-1] > gaps[start - 1] / 9 or len(gaps) < start + creep:
                return
            change -= ascent.theta()
            moved, self._before = largest_change(self._objective, change), None
            self.is_content, self._reach = moved <= _SPELL * self._tol, 1.3 * moved / (first_move or 1)
            del change
        if not self.is_content and self._reach * move <= _SPELL * self._tol:
            self._before = ascent.theta(), len(gaps), move


def dual_ascent(objective: Objective, stopping: Stopping) -> Solution | None:
    """Run epochs while they pay. None if the terms are in units that do not suit."""
    whole = objective.rows.in_memory()
    assert whole is not None
    try:
        ascent = _Ascent(objective, whole)
    except FloatingPointError:
        return None
    progress, watch = Progress(objective, stopping, "dual-ascent"), _Spells(objective, stopping.score_tol)
    gaps, led_at, creep = progress.gaps, 0, 0.0
    doubt = 30.0  # it corrects an epoch's guess at the gap
    while True:
        may_lead = len(gaps) >= max(led_at + _LEAD_EVERY, 10) and not watch.is_closing
        if lead := _lead(gaps) if may_lead else 0.0:
            led_at, creep = len(gaps), max(creep, lead + 1)
        discrepancy, mass, move = ascent.epoch(lead)
        if not math.isfinite(discrepancy + mass) or not mass > 0:
            return None
        gaps.append(guess := discrepancy * ascent.leverage / mass / 2)
        if len(gaps) == 1:
            progress.record(objective.null_parameters(), objective.null_value(), 1.0)
        pace, is_settling = progress.pace(), led_at and len(gaps) < led_at + _LEAD_EVERY
        if not is_settling and (progress.is_too_slow(stopping.max_iter) or (len(gaps) > 10 and pace > 0.9)):
            return progress.solution(ascent.theta(), None, None)
        watch.see(ascent, gaps, move, creep)
        if watch.is_content and doubt * guess * pace <= stopping.tol:
            value, gap = ascent.proof(theta := objective.without_free_direction(ascent.theta()))
            if gap <= stopping.tol:
                return progress.solution(theta, value, gap)
            if gap > 1e6 * guess:  # rounding has parted θ from the duals
                return progress.solution(theta, None, None)
            progress.record(theta, value, gap)
            doubt = 3 * gap / (guess * pace or 1)
            del theta


def _held_terms(objective: Objective, leverages: Floats) -> tuple[Ints, Ints, float]:
    """For softmax: the terms to hold; the last of those, which get a base; and the others' leverage."""
    is_common = leverages * objective.census.entries > _COMMON * leverages.sum()
    is_common[leverages.argmax()] = True  # so that there is one
    based, is_free = np.flatnonzero(np.append(is_common, objective.intercept)), leverages <= _HELD
    held = np.append(np.flatnonzero(~(is_free | is_common)), based)
    return held, based, float(leverages.sum(where=is_free & ~is_common))


def _lead(gaps: list[float]) -> float:
    """How many times its last move θ has yet to go, if it creeps at a steady pace (Aitken's rule)."""
    earlier, later = gaps[-2] / (gaps[-3] or 1), gaps[-1] / (gaps[-2] or 1)
    if not (0.5 < later < 0.99 and 0.8 * later < earlier < 1.25 * later):
        return 0.0
    pace = min((earlier * later) ** 0.25, 0.93)
    return float(pace / (1 - pace))
