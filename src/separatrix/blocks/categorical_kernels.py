"""Compiled products for categorical blocks, straight from the codes."""

from dataclasses import dataclass

import numpy as np

from separatrix.arrays import Array, Floats
from separatrix.blocks.categorical import CategoricalBlock
from separatrix.blocks.sparse_kernels import mirrored, packed, unsigned
from separatrix.jit import kernel
from separatrix.simd import add_row


@kernel
def _sum_looked_up(codes: Array, table: Floats, out: Floats) -> None:
    if out.shape[1] == 1:
        for i in range(len(codes)):
            total = 0.0
            for j in range(codes.shape[1]):
                total += table[codes[i, j], 0]
            out[i, 0] = total
        return
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            add_row(out, i, table, codes[i, j], 1.0)


@kernel
def _sum_by_code(codes: Array, residuals: Floats, out: Floats) -> None:
    if out.shape[1] == 1:
        for i in range(len(codes)):
            residual = residuals[i, 0]
            for j in range(codes.shape[1]):
                out[codes[i, j], 0] += residual
        return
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


@dataclass(frozen=True, eq=False)
class CompiledCategoricalBlock(CategoricalBlock):
    """A categorical block that never builds its one-hot form."""

    is_compiled = True

    def times(self, weights: Floats) -> Floats:
        out = np.zeros((len(self.codes), weights.shape[1]))
        _sum_looked_up(unsigned(self.codes), self._lookup_table(weights), out)
        return out

    def transpose_times(self, residuals: Floats) -> Floats:
        out = np.zeros((self._code_count, residuals.shape[1]))
        _sum_by_code(unsigned(self.codes), packed(residuals), out)
        return self._gather_terms(out)

    def gram(self, row_weights: Floats) -> Floats:
        out = np.zeros((self._code_count, self._code_count))
        _sum_by_pair(unsigned(self.codes), packed(row_weights), out)
        return self._gather_terms(self._gather_terms(mirrored(out)).T)
