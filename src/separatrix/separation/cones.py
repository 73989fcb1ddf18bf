"""Splitting constraints ``A·w ≥ 0`` into those that some w makes strict and those that every w ties.

The tied rows have weights λ > 0 with ``Aᵀλ = 0``. Both this and w come from non-negative least squares,
which is exact to rounding where the simplex method stops at 1e-7, or from Newton's method when A is large.
Nothing here is trusted: the callers check the result against the data.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy import linalg

from separatrix.blocks import Block, DenseBlock, SparseBlock
from separatrix.blocks.base import Csr
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.result import Iteration
from separatrix.core.threads import thread_count
from separatrix.datasets import Census, Chunk, Response, RowsInMemory
from separatrix.optimize.factor import Factor
from separatrix.optimize.losses.base import LogisticLoss
from separatrix.optimize.newton.costs import MOST_FACTORISED
from separatrix.optimize.newton.loop import Stopping
from separatrix.optimize.newton.plan import minimise
from separatrix.optimize.objective import Objective
from separatrix.separation.collinearity import NOISE, NullSpace, cancelled
from separatrix.separation.peeling import Peeling

TIE = 1e-12
"""A sum counts as zero when it is under this share of the summed sizes of its terms."""

FEW_PARAMETERS = 250
_MOST_PEELS = 5
_SPARSE = 8  # cells for each one that is stored
_SATURATED = 8.0  # Newton's method leaves every separated row with a wider margin than this


@dataclass(frozen=True, eq=False)
class Split:
    """``weights`` balance the rows ``core``; ``direction`` is strict on every row outside their span."""

    direction: Floats
    core: Ints
    weights: Floats
    freedom: "Freedom | None"


@dataclass(frozen=True, eq=False)
class Freedom:
    """The null space of some rows, as a sparse ``basis`` that is the identity at ``pivots``."""

    basis: Csr
    pivots: Ints

    @classmethod
    def of(cls, A: Csr) -> "Freedom | None":
        """None when the rows involve too many columns."""
        is_used = _used_columns(A)
        used, empty = np.flatnonzero(is_used), np.flatnonzero(~is_used)
        if len(used) > MOST_FACTORISED:
            return None
        space = NullSpace(np.zeros((0, 0)), used)
        if len(used):
            X = _block(A[:, used])
            space = NullSpace.of(X.gram(np.ones(A.shape[0])), lambda v: X.transpose_times(X.times(v)))
        places, vectors = np.nonzero(space.basis)
        values = np.concatenate([np.ones(len(empty)), space.basis[places, vectors]])
        at = (
            np.concatenate([empty, used[places]]),
            np.concatenate([np.arange(len(empty)), len(empty) + vectors]),
        )
        pivots = np.concatenate([empty, used[space.pivots]])
        return cls(sp.csr_array((values, at), (A.shape[1], len(pivots))), pivots)

    def probes(self) -> list[Floats]:
        """Two members in general position. A row that is zero on both is in the span of the rows."""
        draws = np.random.default_rng(0).uniform(-1, 1, (2 * bool(len(self.pivots)), len(self.pivots)))
        return [self.basis @ (draw + np.sign(draw)) for draw in draws]

    def moves(self, A: Csr) -> Bools:
        """Which rows of A lie outside the span of the rows."""
        is_loose, sizes = np.zeros(A.shape[0], bool), abs(A)
        for probe in self.probes():
            is_loose |= cancelled(A @ probe, sizes @ np.abs(probe)) != 0
        return is_loose

    def reduced(self, A: Csr) -> Csr:
        """The rows of A in the coordinates of ``basis``, with zeros where only rounding is left."""
        reduced = A @ self.basis
        reduced = sp.csr_array(reduced.multiply(abs(reduced) > NOISE * (abs(A) @ abs(self.basis))))
        reduced.eliminate_zeros()
        return reduced

    def strict_on(self, A: Csr) -> Floats | None:
        """A member that makes every row of A positive; None if none was found."""
        rest = unit_rows(A @ self.basis)[0]
        mix = _widest_direction(rest.toarray()) if suits_least_squares(rest) else _newton_direction(rest)
        mix = cancelled(mix, np.abs(mix).max(keepdims=True), TIE)
        if not _is_strict(rest, mix):
            return None
        return cancelled(self.basis @ mix, abs(self.basis) @ np.abs(mix), TIE)


def rounding(direction: Floats) -> float:
    """Twice the worst relative rounding of a margin, each of whose cells centring has already rounded."""
    return float((np.count_nonzero(direction) + 3) * np.finfo(float).eps)


def suits_least_squares(A: Csr, most: int = FEW_PARAMETERS) -> bool:
    """Whether a dense active-set method will be quick."""
    return bool(min(A.shape) <= most and A.shape[0] * A.shape[1] <= 5e6)


def suits_newton(A: Csr) -> bool:
    """Whether Newton's method will be the quicker, as it also is on the sparse rows of many levels."""
    is_sparse = _SPARSE * A.nnz < A.shape[0] * A.shape[1]
    return not suits_least_squares(A) or (is_sparse and not suits_least_squares(A, FEW_PARAMETERS // 3))


def split(A: Csr, *, by_newton: bool) -> Split | None:
    """Split rows of about unit length. None if rounding or size defeats the method."""
    if by_newton and (peeling := Peeling.of(A)).rounds and (found := _split_peeled(A, peeling)):
        return found
    return _split(A, by_newton)


def _split_peeled(A: Csr, peeling: Peeling) -> Split | None:
    direction, rest = np.zeros(A.shape[1]), A[peeling.left]
    if not len(peeling.left):
        return Split(peeling.completed(direction), peeling.left, np.zeros(0), None)
    if not len(used := np.flatnonzero(_used_columns(rest))):
        return None
    if (found := _split(rest := rest[:, used], suits_newton(rest))) is None:
        return None
    direction[used], core = found.direction, peeling.left[found.core]
    if (freedom := found.freedom and Freedom.of(A[core])) is None and len(core):
        return None
    return Split(peeling.completed(direction), core, found.weights, freedom)


def _split(A: Csr, by_newton: bool) -> Split | None:
    direction = _newton_direction(A) if by_newton else _widest_direction(A.toarray())
    if _is_strict(A, direction):
        return Split(direction, np.zeros(0, np.intp), np.zeros(0), None)
    if by_newton:
        reached = A @ direction
        weights, is_tied = np.exp(-np.logaddexp(0, np.minimum(reached, 200))), reached < _SATURATED
    else:
        weights = _balancing_weights(A.toarray())
        is_tied = weights > 0
    if (found := _settled_core(A, is_tied, weights)) is None:
        return None
    core, weights, freedom, is_loose = found
    within = freedom.strict_on(A[is_loose]) if is_loose.any() else np.zeros(A.shape[1])
    if within is None:
        return _with_far_ties(A, core, weights, freedom, np.flatnonzero(is_loose)) if by_newton else None
    return Split(within, core, weights, freedom)


def _with_far_ties(A: Csr, core: Ints, weights: Floats, freedom: Freedom, loose: Ints) -> Split | None:
    """The split, where some rows that a fit left far behind balance each other outside the core's span.

    They join it with weights so small that the core can take up what they leave within its span.
    """
    rest, divisors = unit_rows(freedom.reduced(A[loose]))
    if (inner := split(rest, by_newton=suits_newton(rest))) is None or not len(inner.core):
        return None
    added, theirs = loose[inner.core], inner.weights / divisors[inner.core]
    changes = rebalanced(A[core], weights, A[added].T @ theirs) - weights
    share = 0.5 / max(float(np.abs(changes / weights).max()), 1.0)
    core = np.append(core, added)
    weights = rebalanced(A[core], np.append(weights + share * changes, share * theirs))
    if (less := Freedom.of(A[core])) is None or not is_balanced(A[core], weights):
        return None
    within = less.strict_on(A[is_loose]) if (is_loose := less.moves(A)).any() else np.zeros(A.shape[1])
    return None if within is None else Split(within, core, weights, less)


def _settled_core(A: Csr, is_tied: Bools, weights: Floats) -> tuple[Ints, Floats, Freedom, Bools] | None:
    """The rows that do balance, their weights, what they leave free, and which rows are outside their span.

    A row with one extreme cell can look tied because its other cells vanish beside that one. Balancing
    each column in its own units takes that row's weight away, and the others are tried again.
    """
    weights = weights.copy()
    for _ in range(_MOST_PEELS):
        if (freedom := Freedom.of(A[is_tied & (weights > 0)])) is None:
            return None
        is_loose = freedom.moves(A)
        core = np.flatnonzero(~is_loose & (weights > 0))
        balanced = rebalanced(A[core], weights[core])
        is_kept = balanced > 1e-6 * weights[core]
        if not is_kept.any():
            return None
        if is_kept.all():
            return (core, balanced, freedom, is_loose) if is_balanced(A[core], balanced) else None
        weights[core[~is_kept]] = 0
    return None


def unit_rows(A: Csr) -> tuple[Csr, Floats]:
    """A with each row divided by its largest entry's power of two, and those divisors."""
    lengths, largest = np.diff(A.indptr), np.ones(A.shape[0])
    if A.nnz:
        largest[lengths > 0] = np.maximum.reduceat(np.abs(A.data), A.indptr[:-1][lengths > 0])
    divisors = np.ldexp(1.0, np.frexp(largest)[1])
    return sp.csr_array((A.data / np.repeat(divisors, lengths), A.indices, A.indptr), A.shape), divisors


def is_balanced(A: Csr, weights: Floats) -> bool:
    """Whether the weights are positive and cancel the rows in every column, whatever its units."""
    if not (np.isfinite(weights).all() and (weights > 0).all()):
        return False
    return bool((np.abs(A.T @ weights) <= TIE * (abs(A).T @ weights)).all())


def rebalanced(A: Csr, weights: Floats, besides: Floats | None = None) -> Floats:
    """The nearest weights, in relative terms, that cancel the rows and ``besides``. Some may be negative."""
    used = np.flatnonzero(_used_columns(A))
    if not 0 < len(used) <= MOST_FACTORISED:
        return weights
    X, column = _block(A[:, used]), weights[:, None]
    factor = Factor(X.gram(weights), lambda v: X.transpose_times(column * X.times(v)))
    result, others = column, 0.0 if besides is None else besides[used, None]
    for _ in range(3):
        result = result - column * X.times(factor.solve(X.transpose_times(result) + others))
    return result[:, 0]


def fewest_balanced(A: Csr) -> tuple[Ints, Floats] | None:
    """At most one row more than the rank, and weights that balance them; None if none were found."""
    A = A[:, np.flatnonzero(_used_columns(A))]
    keys = A @ np.random.default_rng(0).random(A.shape[1])
    _, ours, theirs = np.intersect1d(keys, -keys, return_indices=True)
    if len(ours) and is_balanced(A[twins := np.array([ours[0], theirs[0]])], np.ones(2)):
        return twins, np.ones(2)  # the same cells under two labels
    if not suits_least_squares(A, 2 * FEW_PARAMETERS):
        return None
    weights = _nearest_to_origin(A.toarray())
    rows = np.flatnonzero(weights > TIE * weights.max())
    weights = weights[rows]
    if not is_balanced(A[rows], weights):
        weights = rebalanced(A[rows], weights)
    return (rows, weights) if len(rows) and is_balanced(A[rows], weights) else None


def left_over(A: Floats, target: Floats) -> Floats:
    """``target`` less the nearest non-negative mix of the rows: all zero if that is within rounding."""
    weights = _non_negative_fit(A.T, target) if len(A) else np.zeros(0)
    left, sizes = target - weights @ A, np.abs(target) + weights @ np.abs(A)
    is_left = (np.abs(left) > 1e3 * TIE * sizes + TIE * np.abs(target).max() / 10).any()
    return np.asarray(left * is_left)


def _used_columns(A: Csr) -> Bools:
    return np.asarray(np.bincount(A.indices[A.data != 0], minlength=A.shape[1]) > 0)


def _block(A: Csr) -> Block:
    return DenseBlock(A.toarray()) if 16 * A.nnz > A.shape[0] * A.shape[1] else SparseBlock(A)


def _is_strict(A: Csr, direction: Floats) -> bool:
    return bool((A @ direction > rounding(direction) * (abs(A) @ np.abs(direction))).all())


def _non_negative_fit(matrix: Floats, target: Floats) -> Floats:
    from scipy.optimize import nnls

    try:
        return np.asarray(nnls(matrix, target, maxiter=20 * max(matrix.shape))[0])
    except RuntimeError:  # it cycled; what is built on this fails its check
        return np.zeros(matrix.shape[1])


def _nearest_to_origin(A: Floats) -> Floats:
    """Weights in proportion to those of the point of the rows' convex hull that is nearest the origin."""
    target = np.zeros(A.shape[1] + 1)
    target[-1] = 1
    return _non_negative_fit(np.vstack([A.T, np.ones(len(A))]), target)


def _widest_direction(A: Floats) -> Floats:
    """The shortest w with ``A·w ≥ 1``, if any. Solving on the active rows keeps a thin margin's digits."""
    active = A[_nearest_to_origin(A) > 0]
    if not active.size:
        return np.zeros(A.shape[1])
    return np.asarray(linalg.lstsq(active, np.ones(len(active)), lapack_driver="gelsy")[0])


def _balancing_weights(A: Floats) -> Floats:
    """Weights of at least 1 on the tied rows, and 0 on the others.

    The shortest ``w = Aᵀλ`` over λ ≥ 1 has ``A·w ≥ 0``. Rows that it makes strict leave, until w is zero.
    """
    live, weights = np.arange(len(A)), np.zeros(len(A))
    while len(live):
        rows = A[live]
        found = 1 + _non_negative_fit(rows.T, -rows.sum(axis=0))
        remainder, noise = found @ rows, 1e-13 * float((found @ np.abs(rows)).max())
        reached = rows @ remainder
        if np.abs(remainder).max() <= noise or not reached.max() > 0:
            weights[live] = found
            break
        live = live[reached < min(max(1e-3 * reached.max(), noise), reached.max())]
    return weights


def _newton_direction(A: Csr) -> Floats:
    """Where a logistic fit that wants every row positive ends."""
    chunk = Chunk(_block(A), Response(np.ones(A.shape[0], np.int32)))
    rows = RowsInMemory(chunk, thread_count(chunk.X.entries))
    objective = Objective.over(rows, Census.of(chunk, 2), LogisticLoss(), centre=None)
    try:
        return minimise(objective, Stopping(1e-12, observer=_stop_when_all_positive)).theta[:, 0]
    except _AllPositiveError as early:
        return np.asarray(early.args[0])


class _AllPositiveError(Exception):
    """Carries a direction out of the solver."""


def _stop_when_all_positive(iteration: Iteration, theta: Floats) -> None:
    if iteration.objective < 0.5:  # one row on the boundary would cost log 2
        raise _AllPositiveError(theta[:, 0])
