"""Coordinate descent through the columns of X, for a working set too large for its Hessian."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from separatrix.blocks import Block
from separatrix.blocks.jit import frozen, packed
from separatrix.blocks.sparse import csr_view, stored_csr
from separatrix.blocks.sparse_kernels import unsigned
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.threads import thread_map
from separatrix.optimize.lasso.lasso_kernels import column_sums, sweep_columns
from separatrix.optimize.lasso.working_set import FARTHEST_MOVE
from separatrix.optimize.losses.row_curvature import RowCurvature, SoftmaxCurvature

_MOST_SWEEPS = 16
_ORDERED_SWEEPS = 4
_REVISITS, _REVISITED_SHARE = 6, 0.12  # the share is of a sweep's cost
_VISIT = 20.0  # what reaching a column costs, in values


class Columns(NamedTuple):
    """Column j is ``data[pointers[j] : pointers[j + 1]]``, in these ``rows``, or in all if there are none.

    They only choose steps, so they are in single precision wherever that has the range.
    """

    data: Array
    rows: Array | None
    pointers: Array

    @classmethod
    def of(cls, X: Block, with_ones: bool) -> "Columns":
        """A copy of X, and one more column for the intercept: of ones, or empty."""
        count, width = X.shape
        if X.is_dense:
            data, rows, pointers = _narrowed(X.stored().T).ravel(), None, np.arange(width + 1) * count
        else:
            matrix = stored_csr(X)
            matrix = csr_view(_narrowed(matrix.data), matrix.indices, matrix.indptr, width).T.tocsr()
            matrix.sum_duplicates()  # transposing has sorted them
            data, rows, pointers = matrix.data, matrix.indices, matrix.indptr
        if with_ones:
            data = np.append(data, np.ones(count, data.dtype))
            rows = None if rows is None else np.append(rows, np.arange(count, dtype=rows.dtype))
        pointers = np.append(pointers, len(data)).astype(np.uint64)
        return cls(frozen(data), None if rows is None else unsigned(rows), pointers)


def _narrowed(values: Array) -> Array:
    with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
        return np.ascontiguousarray(values, np.float32)
    return np.ascontiguousarray(values, np.float64)


class ColumnSweeps:
    """Sweeps at one curvature, over the coordinates ``where``. A gain above ``ample`` ends them.

    Without one they are rough: they go on while they gain quickly, and what they reach then stands.
    A single score's intercept is not swept. It follows every move, as if the columns were centred.
    """

    def __init__(
        self,
        columns: Columns,
        where: tuple[Ints, Ints],
        curvature: RowCurvature,
        l2: Floats,
        ample: float | None,
        threads: int,
    ) -> None:
        terms, classes = where
        spans = np.column_stack([columns.pointers[terms], columns.pointers[terms + 1]])
        self._columns = columns.data, columns.rows, spans, np.ascontiguousarray(classes)
        self._costs, self._ample, self.has_crawled = (spans[:, 1] - spans[:, 0]) + _VISIT, ample, False
        weights = packed(curvature.diagonal().T)
        sums, sizes, squares = self._sums(weights, threads).T
        self.diagonal, self._total = squares + l2, float(weights.sum())
        self._reach = FARTHEST_MOVE * np.divide(sizes, squares, out=sizes + np.inf, where=squares > 0)
        is_intercept, means = terms == len(columns.pointers) - 2, np.zeros(len(terms))
        self._intercept, self._shares, self._unit = None, None, 1.0
        if isinstance(curvature, SoftmaxCurvature):
            self._shares = packed(curvature.probabilities.T)
            self._weights: Array = self._shares * curvature.weights
        else:  # single precision keeps twice the rows in cache, but softmax's differences would cancel in it
            self._unit = float(weights.max()) or 1.0
            self._weights = np.divide(weights, self._unit, out=np.empty(weights.shape, np.float32))
        if self._shares is None and is_intercept.any() and self._total > 0:
            self._intercept, means = int(is_intercept.argmax()), sums / self._total
            self.diagonal[self._intercept] = self._total
            squares = np.maximum(squares - sums * means, 1e-7 * squares)
        self._constants = np.array([np.zeros(len(terms)), squares + l2, l2, sums, means])
        self._shuffler = np.random.default_rng(0)
        movable = self._shuffler.permutation(np.flatnonzero(squares + l2 > 0))
        shortness = (-16 * np.log(self._costs[movable])).astype(np.int16)  # so few values sort in one pass
        self._order = movable[np.argsort(shortness, kind="stable")]
        self._sweep(movable[:0], np.zeros((3, 0)), self._at_rest(np.zeros(0)))  # fail now, if it is not ready

    def descend(
        self, values: Floats, slopes: Floats, limits: Floats, target: float, first: int = 0
    ) -> tuple[Floats, float | None]:
        """New values, and their gain if more sweeps would add little to it, or to ``target`` if larger.

        Coordinates before ``first`` are another method's, so the rest then get a single sweep.
        """
        limits = np.array([limits[0], *(np.clip(values + s * self._reach, *limits[1:]) for s in (-1, 1))])
        state, _, means = progress = self._at_rest(values)
        self._constants[0], total = slopes, 0.0
        if self._intercept is not None:
            means[0] = -slopes[self._intercept] / self._total
            total = self._total * means[0] ** 2 / 2
        order, worth = self._order[self._order >= first], np.zeros(len(values))
        gains: list[float] = []
        while True:
            # Long columns first suits sparse rows, but any fixed order can be slow where all correlate.
            is_shuffled = len(gains) >= _ORDERED_SWEEPS or self._columns[1] is None
            gain = self._sweep(self._shuffler.permutation(order) if is_shuffled else order, limits, progress)
            worth = state[2] / self._costs + worth / 3
            total += gain + self._revisit(order, worth[order], limits, progress, gain / 100)
            gains.append(gain)
            is_ample = self._ample is not None and total > self._ample
            is_settled = is_ample or gain <= (total / 30 if total > 2 * target else target * 1e-3)
            is_slow = len(gains) > _ORDERED_SWEEPS and gain > gains[-4] / 4
            if is_settled or is_slow or first or len(gains) == _MOST_SWEEPS:
                break
        if self._intercept is not None:
            state[0, self._intercept] += means[0]
        self.has_crawled |= not is_settled
        return state[0], total if is_settled or self._ample is None else None

    def _revisit(
        self, order: Ints, worth: Floats, limits: Floats, progress: tuple[Floats, ...], slight: float
    ) -> float:
        """Sweep again those that gained most for their cost: rare terms that mostly occur together."""
        ranks, costs, total = np.argsort(-worth)[: np.count_nonzero(worth)], self._costs[order], 0.0
        chosen = order[np.sort(ranks[costs[ranks].cumsum() <= _REVISITED_SHARE * costs.sum()])]
        for _ in range(_REVISITS):
            total += (gain := self._sweep(chosen, limits, progress))
            if gain <= slight:
                break
        return total

    def _at_rest(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        state, shape = np.zeros((3, len(values))), self._weights.shape
        state[0] = values
        return state, np.zeros(shape, self._weights.dtype), np.zeros(1 if self._shares is None else shape[1])

    def _sweep(self, order: Ints, limits: Floats, progress: tuple[Floats, ...]) -> float:
        curvature = self._weights, self._unit, self._shares, self._constants
        sweep_columns(*self._columns, *curvature, limits, order, *progress)
        return float(progress[0][2, order].sum())

    def _sums(self, weights: Floats, threads: int) -> Floats:
        (data, rows, spans, classes), costs = self._columns, self._costs.cumsum()
        sums, ends = (
            np.empty((len(spans), 3)),
            np.searchsorted(costs, np.linspace(0, costs[-1] + 1, threads + 1)),
        )
        runs = list(map(slice, ends[:-1], ends[1:]))
        thread_map(
            lambda at: column_sums(data, rows, spans[at], classes[at], weights, sums[at]), runs, threads
        )
        return sums
