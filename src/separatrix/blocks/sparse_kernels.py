"""Compiled products for sparse blocks. Indices are viewed as unsigned, which spares a sign test on each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.blocks.base import Csr
from separatrix.blocks.jit import frozen, inlined, kernel, ordered_kernel, packed
from separatrix.blocks.lanes import (
    WIDTH,
    Lanes,
    add_at,
    add_pair,
    add_row,
    lane,
    lane_sum,
    lanes_of,
    load,
    prefetch,
    splat,
)
from separatrix.blocks.readiness import with_twins
from separatrix.blocks.sparse import SparseBlock
from separatrix.core.arrays import Array, Floats

Buffers = tuple[Array, Array, Array]
"""Values, column indices and row pointers."""

_FEW = 8  # columns of a product
_AHEAD = 384  # stored values, for the prefetch of the rows themselves


@inlined
def stored(X: Buffers, row: int) -> range:
    """The positions of a row's values."""
    return range(np.uint64(X[2][np.uint64(row)]), np.uint64(X[2][np.uint64(row) + np.uint64(1)]))


@inlined
def prefetch_values(X: Buffers, row: int, ahead: int) -> None:
    """Start loading a typical row's worth of values, from so far past the start of this one."""
    at = np.intp(X[2][row]) + ahead
    prefetch(X[0], at)
    prefetch(X[0], at + 8)
    prefetch(X[1], at)


@inlined
def prefetch_line(matrix: Array, line: int) -> None:
    """Start loading one row of a C-ordered matrix."""
    at = np.intp(line) * matrix.shape[1]
    last = at + matrix.shape[1] - 1
    while at < last:  # a range would divide by its step, which takes longer than the rest
        prefetch(matrix, at)
        at += 16 if matrix.itemsize == 4 else 8
    prefetch(matrix, last)


@inlined
def _later_column(X: Buffers, at: int) -> Any:
    later = np.intp(at) + 8
    return X[1][later if later < len(X[1]) else len(X[1]) - 1]


@inlined
def span(X: Buffers, row: int) -> tuple[Any, Any]:
    """Where a row's values start and stop."""
    return np.intp(X[2][np.uint64(row)]), np.intp(X[2][np.uint64(row) + np.uint64(1)])


@inlined
def four_terms(indices: Array, at: int, count: int) -> tuple[Any, Any, Any, Any]:
    """The indices from ``at``. Beyond ``count`` the last repeats, where ``load`` gives values of zero.

    Rows are read four values at a time, which hides the wait for each sum and mispredicts fewer branches.
    """
    last = at + count - 1
    second, third = np.uint64(min(at + 1, last)), np.uint64(min(at + 2, last))
    return indices[np.uint64(at)], indices[second], indices[third], indices[np.uint64(last)]


@inlined
def _products(X: Buffers, at: int, count: int, vector: Floats, total: Lanes) -> Lanes:
    a, b, c, d = four_terms(X[1], at, count)
    return total + load(X[0], at, count) * lanes_of(vector[a], vector[b], vector[c], vector[d])


@inlined
def _score(X: Buffers, row: int, vector: Floats) -> float:
    (at, stop), total = span(X, row), splat(0.0)
    while at + WIDTH < stop:
        total = _products(X, at, WIDTH, vector, total)
        at += WIDTH
    return lane_sum(_products(X, at, stop - at, vector, total)) if at < stop else 0.0


@inlined
def scatter(values: Lanes, terms: tuple[Any, Any, Any, Any], out: Floats) -> None:
    """Add each value to its place."""
    out[terms[0]] += lane(values, 0)
    out[terms[1]] += lane(values, 1)
    out[terms[2]] += lane(values, 2)
    out[terms[3]] += lane(values, 3)


@inlined
def _add_row(X: Buffers, row: int, factor: float, out: Floats) -> None:
    at, stop = span(X, row)
    while at + WIDTH < stop:
        scatter(load(X[0], at, WIDTH) * splat(factor), four_terms(X[1], at, WIDTH), out)
        at += WIDTH
    if at < stop:
        scatter(load(X[0], at, stop - at) * splat(factor), four_terms(X[1], at, stop - at), out)


@ordered_kernel
def add_scores(X: Buffers, first: int, vector: Floats, out: Floats) -> None:
    """``out += X[first : first + len(out)] @ vector``."""
    for i in range(len(out)):
        prefetch_values(X, first + i, _AHEAD)
        out[i] += _score(X, first + i, vector)


@ordered_kernel
def add_row_sums(X: Buffers, first: int, residuals: Floats, out: Floats) -> None:
    """``out += X[first : first + len(residuals)].T @ residuals``."""
    for i in range(len(residuals)):
        _add_row(X, first + i, residuals[i], out)


@ordered_kernel
def _times_matrix(X: Buffers, weights: Floats, out: Floats) -> None:
    data, indices, _ = X
    for i in range(len(out)):
        for at in stored(X, i):
            prefetch_line(weights, _later_column(X, at))
            add_row(out, i, weights, indices[at], data[at])


@ordered_kernel
def _transpose_times_matrix(X: Buffers, matrix: Floats, out: Floats) -> None:
    data, indices, _ = X
    for i in range(len(matrix)):
        for at in stored(X, i):
            prefetch_line(out, _later_column(X, at))
            add_row(out, indices[at], matrix, i, data[at])


@ordered_kernel
def _times_few(X: Buffers, weights: Floats, out: Floats) -> None:
    """With the sums in a register. ``weights`` are flat."""
    (data, indices, _), width = X, out.shape[1]
    for i in range(len(out)):
        prefetch_values(X, i, _AHEAD)
        for first in range(0, width, WIDTH):
            total = splat(0.0)
            for at in stored(X, i):
                line = load(weights, np.intp(indices[at]) * width + first, width - first)
                total = total + splat(data[at]) * line
            for k in range(min(WIDTH, width - first)):
                out[i, first + k] = lane(total, k)


@ordered_kernel
def _transpose_times_few(X: Buffers, matrix: Floats, width: int, out: Floats) -> None:
    """Likewise, into a flat ``out`` with a vector's room after it."""
    data, indices, pointers = X
    for i in range(len(pointers) - 1):
        for first in range(0, width, WIDTH):
            own = load(matrix, i * width + first, width - first)
            for at in stored(X, i):
                add_at(out, np.intp(indices[at]) * width + first, splat(data[at]) * own)


@ordered_kernel
def times_columns(X: Buffers, weights: Floats, out: Floats) -> None:
    """Fill ``out``, which holds zeros, with ``X @ weights``."""
    if weights.shape[1] <= _FEW:
        _times_few(X, weights.reshape(-1), out)
    else:
        _times_matrix(X, weights, out)


@ordered_kernel
def add_column_sums(X: Buffers, matrix: Floats, out: Floats) -> None:
    """``out += X.T @ matrix``, where ``out`` is flat, with a vector's room after it."""
    width = matrix.shape[1]
    if width <= _FEW:
        _transpose_times_few(X, matrix.reshape(-1), width, out)
    else:
        _transpose_times_matrix(X, matrix, out[: len(out) - WIDTH].reshape(-1, width))


@ordered_kernel
def add_power_sums(X: Buffers, vector: Floats, out: Floats) -> None:
    """``out += (X.T @ vector, (X * X).T @ vector)``, as two columns."""
    data, indices, _ = X
    for i in range(len(vector)):
        prefetch_values(X, i, _AHEAD)
        if vector[i] == 0:
            continue
        for at in stored(X, i):
            product = data[at] * vector[i]
            add_pair(out, indices[at], product, product * data[at])


@ordered_kernel
def add_column_power_sums(X: Buffers, matrix: Floats, out: Floats) -> None:
    """Likewise, where each term has two lines of ``out``."""
    data, indices, _ = X
    for i in range(len(matrix)):
        for at in stored(X, i):
            line: Any = 2 * np.intp(indices[at])
            later: Any = 2 * np.intp(_later_column(X, at))
            value = np.float64(data[at])
            prefetch_line(out, later)
            add_row(out, line, matrix, i, value)
            add_row(out, line + 1, matrix, i, value * value)


@ordered_kernel
def _gram_times(X: Buffers, row_weights: Floats, vector: Floats, bias: float, out: Floats) -> float:
    total = 0.0
    for i in range(len(row_weights)):
        prefetch_values(X, i, _AHEAD)
        if row_weights[i] != 0:  # it is zero for every row beyond an SVM's margin
            residual = (_score(X, i, vector) + bias) * row_weights[i]
            total += residual
            _add_row(X, i, residual, out)
    return total


@kernel
def _lower_gram(data: Array, indices: Array, pointers: Array, row_weights: Floats, out: Floats) -> None:
    for i in range(len(row_weights)):
        for at in range(pointers[i], pointers[i + 1]):
            line, value = out[indices[at]], data[at] * row_weights[i]
            line[indices[at]] += value * data[at]
            for earlier in range(pointers[i], at):
                twice = 2.0 if indices[earlier] == indices[at] else 1.0  # a cell stored in two parts
                line[indices[earlier]] += twice * value * data[earlier]


def unsigned(indices: Array) -> Array:
    """The same non-negative integers, read-only, under an unsigned type."""
    return frozen(np.ascontiguousarray(indices).view(f"u{indices.itemsize}"))


def buffers_of(matrix: Csr) -> Buffers:
    """A CSR matrix as kernels take it."""
    return frozen(np.ascontiguousarray(matrix.data)), unsigned(matrix.indices), unsigned(matrix.indptr)


def mirrored(triangle: Floats) -> Floats:
    """The symmetric matrix of which each off-diagonal pair was summed into one of its two places."""
    whole = triangle + triangle.T
    np.fill_diagonal(whole, triangle.diagonal())
    return whole


@with_twins
@dataclass(frozen=True, eq=False)
class CompiledSparseBlock(SparseBlock):
    """A sparse block whose products release the GIL and allocate nothing for each value."""

    is_compiled = can_fuse = reads_once = True
    _least_run = 200

    @cached_property
    def buffers(self) -> Buffers:
        """The matrix as kernels take it."""
        return buffers_of(self.matrix)

    def times(self, weights: Floats) -> Floats:
        out = np.zeros((self.shape[0], weights.shape[1]))
        if weights.shape[1] == 1:
            add_scores(self.buffers, 0, packed(weights[:, 0]), out[:, 0])
        else:
            times_columns(self.buffers, packed(weights), out)
        return out

    def transpose_times(self, residuals: Floats) -> Floats:
        flat = np.zeros(self.shape[1] * (width := residuals.shape[1]) + WIDTH)
        out = flat[:-WIDTH].reshape(self.shape[1], width)
        if width == 1:
            add_row_sums(self.buffers, 0, packed(residuals[:, 0]), out[:, 0])
        elif width:
            add_column_sums(self.buffers, packed(residuals), flat)
        return out

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        total = self._add_powers(residuals, np.zeros((self.shape[1], 2, residuals.shape[1])))
        return total[:, 0], total[:, 1]

    def add_power_sums(self, residuals: Floats, total: Floats) -> Floats:
        return self._add_powers(residuals, total)

    def _add_powers(self, residuals: Floats, total: Floats) -> Floats:
        if (width := residuals.shape[1]) == 1:
            add_power_sums(self.buffers, packed(residuals[:, 0]), total[:, :, 0])
        else:
            add_column_power_sums(self.buffers, packed(residuals), total.reshape(-1, width))
        return total

    def gram_times(self, row_weights: Floats, vector: Floats, bias: float) -> tuple[Floats, float]:
        out = np.zeros((self.shape[1], 1))
        total = _gram_times(self.buffers, packed(row_weights), packed(vector[:, 0]), bias, out[:, 0])
        return out, total

    def gram(self, row_weights: Floats) -> Floats:
        out = np.zeros((self.shape[1], self.shape[1]))
        _lower_gram(*self.buffers, packed(row_weights), out)
        return mirrored(out)
