"""L-BFGS for a lasso, within one orthant at a time (Andrew and Gao, 2007).

Where the rows pin the free coefficients down, it takes about twice the steps of a ridge fit, and needs
neither a Hessian nor X by columns. θ has a line for each score, as in ``quasi_newton``.
"""

import math

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.memory import bands
from separatrix.datasets import Chunk
from separatrix.optimize.lasso.working_set import best_shifts
from separatrix.optimize.losses.base import MarginLoss, SoftmaxLoss
from separatrix.optimize.newton.certificate import Progress
from separatrix.optimize.newton.costs import proximal_steps
from separatrix.optimize.newton.quasi_newton import FREED, Descent, Tilted, dot
from separatrix.optimize.objective import Objective

_HIDDEN_ROWS = 10


def orthant_patience(objective: Objective) -> float:
    """The steps worth taking. None are unless the rows are in memory, and each term has a plain L1 part."""
    penalty, whole = objective.penalty, objective.rows.in_memory()
    if whole is None or penalty.l1 is None or penalty.groups is not None or penalty.bounds is not None:
        return 0
    is_convex = isinstance(objective.loss, MarginLoss | SoftmaxLoss)
    return proximal_steps(objective, whole.X) if is_convex and penalty.l1[: whole.X.shape[1]].all() else 0


class OrthantDescent(Descent):
    """For ``quasi_newton``. Its ``gradient`` is that of the smooth part."""

    _stopped: tuple[Ints, Ints]
    _beyond: Floats

    def __init__(self, objective: Objective, whole: Chunk, progress: Progress, theta: Floats) -> None:
        assert objective.penalty.l1 is not None
        self._l1, self._width = objective.penalty.l1[:, 0], objective.census.width
        self._shares: Array = FREED
        self._shifted, self._shifts = np.zeros(0, np.intp), FREED
        super().__init__(objective, whole, progress, theta)
        self._blocks_at = self._block_steps = math.inf  # blocks over all terms do not suit a few of them

    def _evaluate(self, function: Tilted) -> None:
        """Also find the least subgradient: the L1 part pulls fully off zero, and at zero as far as it can."""
        self._slopes = FREED
        super()._evaluate(function)
        self._slopes = np.empty(self.theta.shape, np.float32)
        for run in bands(*self.theta.shape[::-1]):
            theta, gradient, l1 = self.theta[:, run], self.gradient[:, run], self._l1[run]
            self.value += float((np.abs(theta) @ l1).sum())
            pulls = np.minimum(np.maximum(1e300 * theta - gradient, -l1), l1)  # off zero, θ's sign decides
            np.add(gradient, pulls, out=self._slopes[:, run])

    def _direction(self) -> Array:
        """Choose the orthant, and the coefficients that are free to move in it."""
        is_zero = self.theta == 0
        self._is_positive = (self.theta > 0) | (is_zero & (self._slopes < 0))
        self._is_free = ~(is_zero & (self._slopes == 0))
        self._is_free[:, self._width :] = True
        if len(self.theta) > 1:
            self._anchor(is_zero)
        direction = self.memory.direction(self._slopes, self._solve)
        direction *= self._is_free
        return direction

    def _anchor(self, is_zero: Array) -> None:
        """Softmax cannot feel a term move in all classes at once, so one of its zeros must stay."""
        loose = np.flatnonzero((self._is_free.all(axis=0) & is_zero.any(axis=0))[: self._width])
        gentlest = np.where(is_zero[:, loose], np.abs(self._slopes[:, loose]), np.inf).argmin(axis=0)
        self._is_free[gentlest, loose] = False
        self._shares = self.metric.stiffness * (~self._is_free | self._is_free.all(axis=0))
        self._shares /= self._shares.sum(axis=0)

    def _solve(self, residual: Array) -> Array:
        """The held classes take up what the free ones push for, and then mark where zero is.

        It is the centred terms that are held, or the intercept would allow for moves that they never make.
        """
        means, width = self.metric.means, self._width
        offsets = means * residual[:, width:].sum(axis=1, keepdims=True)
        terms = residual[:, :width]
        terms -= offsets
        residual *= self._is_free
        if len(residual) > 1:
            residual -= self._shares * residual.sum(axis=0)
        terms += offsets
        del offsets
        solution = self.metric.solve(residual)
        before = np.vecdot(solution[:, :width], means)
        if len(residual) > 1:
            solution -= np.einsum("kj,kj->j", self._shares, solution)
        solution *= self._is_free
        solution[:, width:] += (before - np.vecdot(solution[:, :width], means))[:, None]
        return solution

    def _slope(self, direction: Array) -> float:
        return dot(self._slopes, direction)

    def _bound(self) -> float:
        """By convexity, if no coefficient is out by more than its own size.

        A wild cell hides how far its term has yet to go, so one may also lack a penalty of some rows' loss.
        """
        slopes, width = np.abs(self._slopes), self._width
        excess = float((slopes[:, :width].max(axis=0) / self._l1[:width]).max())
        hidden = excess * _HIDDEN_ROWS * self.value / self.objective.census.rows
        return dot(slopes, np.abs(self.theta, dtype=np.float32)) + float(slopes[:, width:].sum()) + hidden

    def _move(self, direction: Array, length: float, gone: float) -> None:
        """Coefficients stop at zero. What that takes from them is kept, as a trial may be undone."""
        terms, self._shares = self.theta[:, : self._width], FREED
        if gone:
            terms[:, self._shifted] += self._shifts
            terms[self._stopped] = self._beyond
        super()._move(direction, length, gone)
        is_beyond = ((terms > 0) != self._is_positive[:, : self._width]) & (terms != 0)
        self._stopped = np.divmod(np.flatnonzero(is_beyond), self._width)
        self._beyond, terms[self._stopped] = terms[self._stopped], 0
        if len(terms) > 1:
            self._shift(terms)

    def _shift(self, terms: Floats) -> None:
        """Move a term in all classes at once, wherever that lowers its penalty."""
        l1, l2 = self._l1[: self._width, None], self.objective.penalty.l2[: self._width]
        signs = np.sign(terms, dtype=np.float32)
        push = signs.sum(axis=0) + terms.sum(axis=0) * (l2 / l1)[:, 0]
        at = self._shifted = np.flatnonzero(np.abs(push) > len(terms) - np.einsum("kj,kj->j", signs, signs))
        self._shifts = best_shifts(terms[:, at].T, l1[at], l2[at]).T
        terms[:, at] -= self._shifts

    def _remember(self, direction: Array, length: float) -> float:
        direction[self._stopped] -= self._beyond / length
        return self.memory.end(length, self.gradient, self._is_free)
