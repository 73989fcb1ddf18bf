"""Compiled products for sparse blocks. Indices are viewed as unsigned, which spares a sign test on each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separatrix.arrays import Array, Floats
from separatrix.blocks.sparse import SparseBlock
from separatrix.jit import frozen, kernel
from separatrix.simd import add_row


@kernel
def _times_vector(data: Array, indices: Array, pointers: Array, vector: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = 0.0
        for at in range(pointers[i], pointers[i + 1]):
            total += data[at] * vector[indices[at]]
        out[i] = total


@kernel
def _times_matrix(data: Array, indices: Array, pointers: Array, weights: Floats, out: Floats) -> None:
    for i in range(len(out)):
        for at in range(pointers[i], pointers[i + 1]):
            add_row(out, i, weights, indices[at], data[at])


@kernel
def _transpose_times_vector(
    data: Array, indices: Array, pointers: Array, vector: Floats, out: Floats
) -> None:
    for i in range(len(vector)):
        residual = vector[i]
        for at in range(pointers[i], pointers[i + 1]):
            out[indices[at]] += data[at] * residual


@kernel
def _transpose_times_matrix(
    data: Array, indices: Array, pointers: Array, matrix: Floats, out: Floats
) -> None:
    for i in range(len(matrix)):
        for at in range(pointers[i], pointers[i + 1]):
            add_row(out, indices[at], matrix, i, data[at])


@kernel
def _power_sums(data: Array, indices: Array, pointers: Array, vector: Floats, out: Floats) -> None:
    for i in range(len(vector)):
        if vector[i] == 0:
            continue
        for at in range(pointers[i], pointers[i + 1]):
            term, product = indices[at], data[at] * vector[i]
            out[term, 0] += product
            out[term, 1] += product * data[at]


@kernel
def _gram_times(
    data: Array,
    indices: Array,
    pointers: Array,
    row_weights: Floats,
    vector: Floats,
    bias: float,
    out: Floats,
) -> float:
    total = 0.0
    for i in range(len(row_weights)):
        if row_weights[i] == 0:  # as for every row beyond an SVM's margin
            continue
        residual = bias
        for at in range(pointers[i], pointers[i + 1]):
            residual += data[at] * vector[indices[at]]
        residual *= row_weights[i]
        total += residual
        for at in range(pointers[i], pointers[i + 1]):
            out[indices[at]] += data[at] * residual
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


def mirrored(triangle: Floats) -> Floats:
    """The symmetric matrix of which each off-diagonal pair was summed into one of its two places."""
    whole = triangle + triangle.T
    np.fill_diagonal(whole, triangle.diagonal())
    return whole


def packed(array: Floats) -> Floats:
    """The one memory layout that kernels are compiled for."""
    return frozen(np.ascontiguousarray(array, np.float64))


@dataclass(frozen=True, eq=False)
class CompiledSparseBlock(SparseBlock):
    """A sparse block whose products release the GIL and allocate nothing for each value."""

    is_compiled = True

    @cached_property
    def buffers(self) -> tuple[Array, Array, Array]:
        """Values, column indices and row pointers, as kernels take them."""
        data = frozen(np.ascontiguousarray(self.matrix.data))
        return data, unsigned(self.matrix.indices), unsigned(self.matrix.indptr)

    def times(self, weights: Floats) -> Floats:
        out = np.zeros((self.shape[0], weights.shape[1]))
        if weights.shape[1] == 1:
            _times_vector(*self.buffers, packed(weights[:, 0]), out[:, 0])
        else:
            _times_matrix(*self.buffers, packed(weights), out)
        return out

    def transpose_times(self, residuals: Floats) -> Floats:
        out = np.zeros((self.shape[1], residuals.shape[1]))
        if residuals.shape[1] == 1:
            _transpose_times_vector(*self.buffers, packed(residuals[:, 0]), out[:, 0])
        else:
            _transpose_times_matrix(*self.buffers, packed(residuals), out)
        return out

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        if residuals.shape[1] > 1:
            return super().power_sums(residuals)
        out = np.zeros((self.shape[1], 2))
        _power_sums(*self.buffers, packed(residuals[:, 0]), out)
        return out[:, :1], out[:, 1:]

    def gram_times(self, row_weights: Floats, vector: Floats, bias: float) -> tuple[Floats, float]:
        out = np.zeros((self.shape[1], 1))
        total = _gram_times(*self.buffers, packed(row_weights), packed(vector[:, 0]), bias, out[:, 0])
        return out, total

    def gram(self, row_weights: Floats) -> Floats:
        out = np.zeros((self.shape[1], self.shape[1]))
        _lower_gram(*self.buffers, packed(row_weights), out)
        return mirrored(out)
