"""Compiled products for categorical blocks, straight from the codes."""

from dataclasses import dataclass

import numpy as np

from separatrix.blocks.categorical import CategoricalBlock
from separatrix.blocks.jit import kernel, ordered_kernel, packed
from separatrix.blocks.lanes import add_row
from separatrix.blocks.readiness import with_twins
from separatrix.blocks.sparse_kernels import mirrored, unsigned
from separatrix.core.arrays import Array, Floats


@ordered_kernel
def add_looked_up(codes: Array, table: Floats, out: Floats) -> None:
    """Add to each row's score the entries of ``table`` at its codes."""
    for j in range(codes.shape[1]):
        for i in range(len(codes)):
            out[i] += table[codes[i, j]]


@ordered_kernel
def add_by_code(codes: Array, residuals: Floats, out: Floats) -> None:
    """Add each row's residual to ``out`` at its codes."""
    for i in range(len(codes)):
        residual = residuals[i]
        for j in range(codes.shape[1]):
            out[codes[i, j]] += residual


@ordered_kernel
def _times_vector(codes: Array, table: Floats, out: Floats) -> None:
    for first in range(0, len(codes), 512):  # the codes stay in cache from one column to the next
        add_looked_up(codes[first : first + 512], table, out[first:])


@kernel
def _times_matrix(codes: Array, table: Floats, out: Floats) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            add_row(out, i, table, codes[i, j], 1.0)


@kernel
def _transpose_times_matrix(codes: Array, residuals: Floats, out: Floats) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            add_row(out, codes[i, j], residuals, i, 1.0)


@kernel
def _sum_by_pair(codes: Array, row_weights: Floats, out: Floats) -> None:
    for i in range(len(codes)):
        weight = row_weights[i]
        for j in range(codes.shape[1]):
            line = out[codes[i, j]]
            for earlier in range(j + 1):
                line[codes[i, earlier]] += weight


@with_twins
@dataclass(frozen=True, eq=False)
class CompiledCategoricalBlock(CategoricalBlock):
    """A categorical block that never builds its one-hot form."""

    is_compiled = can_fuse = True

    def times(self, weights: Floats) -> Floats:
        out = np.zeros((len(self.codes), weights.shape[1]))
        if weights.shape[1] == 1:
            _times_vector(unsigned(self.codes), packed(self.lookup_table(weights)[:, 0]), out[:, 0])
        else:
            _times_matrix(unsigned(self.codes), self.lookup_table(weights), out)
        return out

    def transpose_times(self, residuals: Floats) -> Floats:
        out = np.zeros((self._code_count, residuals.shape[1]))
        if residuals.shape[1] == 1:
            add_by_code(unsigned(self.codes), packed(residuals[:, 0]), out[:, 0])
        else:
            _transpose_times_matrix(unsigned(self.codes), packed(residuals), out)
        return self.gather_terms(out)

    def gram(self, row_weights: Floats) -> Floats:
        out = np.zeros((self._code_count, self._code_count))
        _sum_by_pair(unsigned(self.codes), packed(row_weights), out)
        return self.gather_terms(self.gather_terms(mirrored(out)).T)
