"""Some rows of a dense block, multiplied where they lie: a Newton step is too short to repay a copy."""

from dataclasses import dataclass, replace

import numpy as np

from separatrix.blocks import row_kernels
from separatrix.blocks.base import Block, Csr, Rows
from separatrix.blocks.jit import packed
from separatrix.blocks.line_kernels import ByRows
from separatrix.core.arrays import Array, Floats, Ints

_MOST_OUTPUTS = 20
_LEAST_WIDTH = 16


def has_kernels(width: int, outputs: int) -> bool:
    """Whether kernels beat BLAS at products of this shape."""
    return outputs == 1 or (outputs <= _MOST_OUTPUTS and width >= _LEAST_WIDTH)


@dataclass(frozen=True, eq=False)
class ChosenRows(Block):
    """``source[rows]``, where ``lines`` is the source as kernels take it."""

    source: Block
    lines: ByRows
    rows: Ints

    is_compiled = True
    is_dense = True
    reads_once = True

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.source.shape[1]

    @property
    def entries(self) -> int:
        return self.shape[0] * self.shape[1]

    def times(self, weights: Floats) -> Floats:
        return self._score(weights, squared=False)

    def square_times(self, weights: Floats) -> Floats:
        return self._score(weights, squared=True)

    def transpose_times(self, residuals: Floats) -> Floats:
        return self._sum_rows(residuals, squared=False)

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        if residuals.shape[1] > 1:
            return self._sum_rows(residuals, squared=False), self._sum_rows(residuals, squared=True)
        sums, squares = self._zeros(2)
        row_kernels.power_sums(self.lines, self.rows, packed(residuals[:, 0]), sums, squares)
        return sums[: self.shape[1], None], squares[: self.shape[1], None]

    def gram_times(self, row_weights: Floats, vector: Floats, bias: float) -> tuple[Floats, float]:
        out, bent = self._zeros(1)[0], np.flatnonzero(row_weights != 0)
        rows, weights = self.rows[bent], packed(row_weights[bent])
        total = row_kernels.gram_times(self.lines, rows, weights, packed(vector[:, 0]), bias, out)
        return out[: self.shape[1], None], total

    def rough_gram(self, rows: Ints, row_weights: Floats) -> Floats:
        return self.source.rough_gram(self.rows[rows], row_weights)

    def take(self, rows: Rows) -> Block:
        return replace(self, rows=np.ascontiguousarray(self.rows[rows]))

    def compiled(self) -> Block:
        return self

    def gram(self, row_weights: Floats) -> Floats:
        return self._copy().gram(row_weights)

    def squared(self) -> Block:
        return self._copy().squared()

    def absolute(self) -> Block:
        return self._copy().absolute()

    def take_terms(self, terms: Ints) -> Block:
        return self._copy().take_terms(terms)

    def stored(self) -> Array:
        return self.to_dense()

    def shifted(self, centre: Floats) -> Block:
        return self._copy().shifted(centre)

    def centring(self) -> Floats:
        return self._copy().centring()

    def to_dense(self) -> Floats:
        return self._copy().to_dense()

    def to_sparse(self) -> Csr:
        return self._copy().to_sparse()

    def _copy(self) -> Block:
        return self.source.take(self.rows)

    def _zeros(self, count: int) -> Floats:
        return np.zeros((count, row_kernels.span(self.shape[1])))

    def _score(self, weights: Floats, *, squared: bool) -> Floats:
        lines, out = self._zeros(weights.shape[1]), np.empty((self.shape[0], weights.shape[1]))
        lines[:, : self.shape[1]] = weights.T
        row_kernels.times_matrix(self.lines, self.rows, lines, squared, out)
        return out

    def _sum_rows(self, residuals: Floats, *, squared: bool) -> Floats:
        out = self._zeros(residuals.shape[1])
        row_kernels.transpose_times_matrix(self.lines, self.rows, packed(residuals), squared, out)
        return out[:, : self.shape[1]].T
