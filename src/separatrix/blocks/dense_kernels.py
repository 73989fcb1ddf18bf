"""Dense blocks whose products run in kernels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from separatrix.blocks import line_kernels
from separatrix.blocks.base import Block, Rows
from separatrix.blocks.dense import DenseBlock, SinglePrecisionBlock
from separatrix.blocks.jit import packed
from separatrix.blocks.line_kernels import ByRows, Lines, gram, lines_of, padded
from separatrix.blocks.readiness import with_twins
from separatrix.blocks.row_kernels import ChosenRows, has_kernels
from separatrix.core.arrays import Array, Floats, Ints

_LONG_ROW = 128  # values; NumPy copies such rows as fast as a kernel that prefetches


@with_twins
@dataclass(frozen=True, eq=False)
class CompiledDenseBlock(DenseBlock):
    """Products with a few columns run in kernels; wider ones stay with BLAS."""

    is_compiled = True

    def __getstate__(self) -> dict[str, object]:
        return {"values": self.values, "centre": self.centre}  # a cached view would pickle as a large copy

    @cached_property
    def lines(self) -> Lines | None:
        """The values as kernels take them; None if neither their rows nor their columns are contiguous."""
        return lines_of(self.values, np.zeros(self.shape[1]) if self.centre is None else self.centre)

    @property
    def reads_once(self) -> bool:
        return isinstance(self.lines, ByRows)

    def times(self, weights: Floats) -> Floats:
        if weights.shape[1] > 1:
            return self._best_for(weights.shape[1]).times(weights)
        if self.lines is None or self._is_plain:  # BLAS is then as quick, and needs no compiling
            return super().times(weights)
        out = padded(self.shape[0])
        line_kernels.times(self.lines, self.shape[0], packed(weights[:, 0]), out)
        return out[: self.shape[0], None]

    def transpose_times(self, residuals: Floats) -> Floats:
        if residuals.shape[1] > 1:
            return self._best_for(residuals.shape[1]).transpose_times(residuals)
        if self.lines is None or self._is_plain:
            return super().transpose_times(residuals)
        out = padded(self.shape[1])
        line_kernels.transpose_times(self.lines, packed(residuals[:, 0]), out)
        return out[: self.shape[1], None]

    def square_times(self, weights: Floats) -> Floats:
        return self._best_for(weights.shape[1]).square_times(weights)

    def gram_times(self, row_weights: Floats, vector: Floats, bias: float) -> tuple[Floats, float]:
        if (every_row := self._in_place(1)) is None:
            return super().gram_times(row_weights, vector, bias)
        return every_row.gram_times(row_weights, vector, bias)

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        if (every_row := self._in_place(residuals.shape[1])) is None:
            return super().power_sums(residuals)
        return every_row.power_sums(residuals)

    def gram(self, row_weights: Floats) -> Floats:
        if self.lines is None:
            return super().gram(row_weights)
        return gram(self.lines, np.arange(self.shape[0]), row_weights, self.shape[1], np.float64)

    def bordered_gram(self, row_weights: Floats) -> Floats:
        if self.lines is None:
            return super().bordered_gram(row_weights)
        return gram(self.lines, np.arange(self.shape[0]), row_weights, self.shape[1] + 1, np.float64)

    def rough_gram(self, rows: Ints, row_weights: Floats) -> Floats:
        if self.lines is None:
            return super().rough_gram(rows, row_weights)
        return gram(self.lines, rows, row_weights, self.shape[1] + 1, np.float32)

    def take(self, rows: Rows) -> Block:
        if isinstance(rows, slice) or self.lines is None or not _are_positions(rows, self.shape[0]):
            return super().take(rows)
        if self.values.flags.c_contiguous and self.shape[1] > _LONG_ROW:
            return super().take(rows)
        uncentred = self.lines._replace(centre=packed(np.zeros(self.shape[1])))
        return replace(self, values=_copy(uncentred, rows, self.values.dtype))

    def rough(self, rows: Ints, outputs: int) -> Block:
        if (every_row := self._in_place(outputs)) is not None:
            none = every_row.take(slice(0))  # chosen rows have no twins, so their kernels are tried first
            none.power_sums(np.zeros((0, outputs)))
            if outputs == 1:
                none.gram_times(np.zeros(0), np.zeros((self.shape[1], 1)), 0.0)
            else:
                none.times(np.zeros((self.shape[1], outputs)))
            return every_row.take(rows)
        if self.lines is None:
            return CompiledSinglePrecisionBlock(self.take(rows).to_dense().astype(np.float32))
        return CompiledSinglePrecisionBlock(_copy(self.lines, rows, np.dtype(np.float32)))

    def _best_for(self, outputs: int) -> Block:
        """The same matrix, in the form that is quickest at products with so many columns."""
        return self._in_place(outputs) or DenseBlock(self.values, self.centre)

    def _in_place(self, outputs: int) -> ChosenRows | None:
        if isinstance(self.lines, ByRows) and has_kernels(self.shape[1], outputs):
            return ChosenRows(self, self.lines, np.arange(self.shape[0]))
        return None


@dataclass(frozen=True, eq=False)
class CompiledSinglePrecisionBlock(SinglePrecisionBlock, CompiledDenseBlock):
    """Its Gram matrices come from kernels."""


def _are_positions(rows: Ints, count: int) -> bool:
    """Kernels check no bounds."""
    return bool(rows.dtype == np.intp and len(rows) and rows.min() >= 0 and rows.max() < count)


def _copy(X: Lines, rows: Ints, dtype: np.dtype[np.floating]) -> Array:
    return line_kernels.gathered(X, rows, np.ones(len(rows)), np.empty((len(rows), len(X.centre)), dtype))
