"""Dense blocks whose products run in kernels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from separatrix.blocks import line_kernels, tile_kernels
from separatrix.blocks.base import Block, Rows
from separatrix.blocks.dense import DenseBlock
from separatrix.blocks.gram_kernels import MOST_TERMS, narrow_gram
from separatrix.blocks.jit import packed
from separatrix.blocks.line_kernels import ByRows, Lines, gram, lines_of
from separatrix.blocks.readiness import with_twins
from separatrix.blocks.tile_kernels import Tiles, tiles_for
from separatrix.core.arrays import Floats, Ints

_LONG_ROW = 128  # values; NumPy copies such rows as fast as a kernel that prefetches
_MOST_OUTPUTS, _MOST_TERMS = 48, 3000  # beyond which BLAS is quicker
_MANY_OUTPUTS = 16  # with which arithmetic outweighs reading, so that a halved copy would gain nothing
_KEPT_SHARE = 0.27  # of the bytes of X, for its rounded copy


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
    def can_fuse(self) -> bool:
        return self.lines is not None

    def tiles(self, outputs: int) -> Tiles:
        """Room for products with so many columns."""
        assert self.lines is not None
        return tiles_for(self.lines, outputs)

    def times(self, weights: Floats) -> Floats:
        if self.lines is None or self._suits_blas(outputs := weights.shape[1]):
            return super().times(weights)
        return tile_kernels.times(self.lines, self.tiles(outputs), self.shape[0], weights)

    def transpose_times(self, residuals: Floats) -> Floats:
        if self.lines is None or self._suits_blas(outputs := residuals.shape[1]):
            return super().transpose_times(residuals)
        return tile_kernels.transpose_times(self.lines, self.tiles(outputs), residuals)

    def largest_score(self, theta: Floats) -> float:
        if self.lines is None or (theta.shape[1] == 1 and self._suits_blas(1)):
            return super().largest_score(theta)
        return tile_kernels.largest_score(self.lines, self.tiles(theta.shape[1]), self.shape[0], theta)

    def square_times(self, weights: Floats) -> Floats:
        if self.lines is None:
            return super().square_times(weights)
        return tile_kernels.times(self.lines, self.tiles(weights.shape[1]), self.shape[0], weights, True)

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        if self.lines is None:
            return super().power_sums(residuals)
        squares = tile_kernels.transpose_times(self.lines, self.tiles(residuals.shape[1]), residuals, True)
        return self.transpose_times(residuals), squares

    def gram(self, row_weights: Floats) -> Floats:
        if self.lines is None:
            return super().gram(row_weights)
        if isinstance(self.lines, ByRows) and self.shape[1] <= MOST_TERMS:
            return narrow_gram(self.lines, row_weights)[:-1, :-1].copy()
        return gram(self.lines, np.arange(self.shape[0]), row_weights, self.shape[1], np.float64)

    def bordered_gram(self, row_weights: Floats) -> Floats:
        if self.lines is None:
            return super().bordered_gram(row_weights)
        if isinstance(self.lines, ByRows) and self.shape[1] <= MOST_TERMS:
            return narrow_gram(self.lines, row_weights)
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
        room = np.empty((len(rows), self.shape[1]), self.values.dtype)
        return replace(self, values=line_kernels.gathered(uncentred, rows, np.ones(len(rows)), room))

    def rounded(self, outputs: int) -> Block:
        if self.lines is None or (outputs == 1 and self.values.itemsize == 4):  # it would save too little
            return self
        if outputs >= _MANY_OUTPUTS:
            return RoundedBlock(self.values, self.centre, tiles_for(self.lines, outputs, 4))
        room = _KEPT_SHARE * self.values.nbytes
        return RoundedBlock(self.values, self.centre, tiles_for(self.lines, outputs, 2, self.shape[0], room))

    def _suits_blas(self, outputs: int) -> bool:
        """With one column it is as quick, and needs no compiling. With very long rows it is quicker."""
        is_long = self.shape[1] > _MOST_TERMS
        return not 0 < outputs <= _MOST_OUTPUTS or (self._is_plain and (outputs == 1 or is_long))


@dataclass(frozen=True, eq=False)
class RoundedBlock(CompiledDenseBlock):
    """Its products round each centred value, as its tiles do. One thread may use it at a time."""

    kept: Tiles | None = None

    can_fuse = False

    @property
    def rounding(self) -> float:
        return 2**-8 if self.tiles(1).lines.dtype == np.uint32 else 2**-24

    def tiles(self, outputs: int) -> Tiles:
        assert self.kept is not None
        return self.kept

    def take(self, rows: Rows) -> Block:
        return CompiledDenseBlock(self.values, self.centre).take(rows)

    def shifted(self, centre: Floats) -> Block:
        return CompiledDenseBlock(self.values, self.centre).shifted(centre)

    def _suits_blas(self, outputs: int) -> bool:
        return False


def _are_positions(rows: Ints, count: int) -> bool:
    """Kernels check no bounds."""
    return bool(rows.dtype == np.intp and len(rows) and rows.min() >= 0 and rows.max() < count)
