"""Compiled products for dense blocks. They centre and widen each value as they read it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from separatrix.arrays import Array, Floats, Ints
from separatrix.blocks.base import Block, Rows
from separatrix.blocks.dense import DenseBlock
from separatrix.jit import frozen, kernel, ordered_kernel


@kernel
def rows_times(values: Array, centre: Floats, vector: Floats, out: Floats) -> None:
    """out = (values − centre)·vector, for C-ordered values."""
    last = len(values) - 1
    for a in range(0, last + 1, 4):  # four rows share each load of the vector
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        sum_a = sum_b = sum_c = sum_d = 0.0
        for j in range(len(vector)):
            sum_a += (values[a, j] - centre[j]) * vector[j]
            sum_b += (values[b, j] - centre[j]) * vector[j]
            sum_c += (values[c, j] - centre[j]) * vector[j]
            sum_d += (values[d, j] - centre[j]) * vector[j]
        out[a], out[b], out[c], out[d] = sum_a, sum_b, sum_c, sum_d


@ordered_kernel
def rows_transpose_times(values: Array, centre: Floats, residuals: Floats, out: Floats) -> None:
    """out += (values − centre)ᵀ·residuals, for C-ordered values."""
    whole = len(values) // 4 * 4
    for i in range(0, whole, 4):
        a, b, c, d = residuals[i], residuals[i + 1], residuals[i + 2], residuals[i + 3]
        for j in range(len(out)):
            middle = centre[j]
            half = out[j] + (values[i, j] - middle) * a + (values[i + 1, j] - middle) * b
            out[j] = half + (values[i + 2, j] - middle) * c + (values[i + 3, j] - middle) * d
    for i in range(whole, len(values)):
        for j in range(len(out)):
            out[j] += (values[i, j] - centre[j]) * residuals[i]


@ordered_kernel
def _columns_times(flat: Array, stride: int, centre: Floats, vector: Floats, out: Floats) -> None:
    for j in range(len(vector)):
        column, middle, weight = flat[j * stride :], centre[j], vector[j]
        for i in range(len(out)):
            out[i] += (column[i] - middle) * weight


@kernel
def _columns_transpose_times(
    flat: Array, stride: int, centre: Floats, residuals: Floats, out: Floats
) -> None:
    for j in range(len(out)):
        column, middle, total = flat[j * stride :], centre[j], 0.0
        for i in range(len(residuals)):
            total += (column[i] - middle) * residuals[i]
        out[j] = total


@ordered_kernel
def _gather_rows(values: Array, centre: Floats, rows: Ints, factors: Array, out: Array) -> None:
    for i in range(len(rows)):
        row, factor = values[rows[i]], factors[i]
        for j in range(len(centre)):
            out[i, j] = (row[j] - centre[j]) * factor


@dataclass(frozen=True, eq=False)
class CompiledDenseBlock(DenseBlock):
    """Vector products in kernels; matrix products stay with BLAS."""

    is_compiled = True

    def __getstate__(self) -> dict[str, object]:
        return {"values": self.values, "centre": self.centre}  # a cached view would pickle as a large copy

    def times(self, weights: Floats) -> Floats:
        if weights.shape[1] > 1 or not self._has_kernels:
            return super().times(weights)
        out, vector = np.zeros(self.shape[0]), np.array(weights[:, 0])
        if self.values.flags.c_contiguous:
            rows_times(frozen(self.values), self.origin, vector, out)
        else:
            _columns_times(*self._column_storage, self.origin, vector, out)
        return out[:, None]

    def transpose_times(self, residuals: Floats) -> Floats:
        if residuals.shape[1] > 1 or not self._has_kernels:
            return super().transpose_times(residuals)
        out, vector = np.zeros(self.shape[1]), frozen(np.ascontiguousarray(residuals[:, 0]))
        if self.values.flags.c_contiguous:
            rows_transpose_times(frozen(self.values), self.origin, vector, out)
        else:
            _columns_transpose_times(*self._column_storage, self.origin, vector, out)
        return out[:, None]

    def rough(self, rows: Rows) -> Block:
        chosen = np.arange(self.shape[0])[rows]
        out = np.empty((len(chosen), self.shape[1]), np.float32)
        _gather_rows(frozen(self.values), self.origin, chosen, np.ones(len(chosen)), out)
        return SinglePrecisionBlock(out)

    @cached_property
    def _has_kernels(self) -> bool:
        by_columns = self.values.strides[0] == self.values.itemsize and self.values.strides[1] > 0
        return (
            self.values.size > 0
            and self.values.flags.aligned
            and (self.values.flags.c_contiguous or by_columns)
        )

    @cached_property
    def origin(self) -> Floats:
        """The centre, with zeros written out."""
        return np.zeros(self.shape[1]) if self.centre is None else self.centre

    @cached_property
    def _column_storage(self) -> tuple[Array, int]:
        """Rows cut from a Fortran array are not contiguous, but each of their columns is."""
        stride = self.values.strides[1] // self.values.itemsize
        span = (self.shape[1] - 1) * stride + self.shape[0]
        return as_strided(self.values, (span,), (self.values.itemsize,), writeable=False), stride


@dataclass(frozen=True, eq=False)
class SinglePrecisionBlock(CompiledDenseBlock):
    """A centred float32 copy whose matrix products are also float32: half the traffic and time."""

    def times(self, weights: Floats) -> Floats:
        return np.asarray(self.values @ weights.astype(np.float32), dtype=np.float64)

    def transpose_times(self, residuals: Floats) -> Floats:
        return np.asarray(residuals.astype(np.float32).T @ self.values, dtype=np.float64).T

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        return self.transpose_times(residuals), SinglePrecisionBlock(np.square(self.values)).transpose_times(
            residuals
        )

    def gram(self, row_weights: Floats) -> Floats:
        scaled = self.values * np.sqrt(row_weights[:, None]).astype(np.float32)
        return np.asarray(scaled.T @ scaled, dtype=np.float64)
