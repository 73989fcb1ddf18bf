"""Blocks as kernels take them. Importing this loads Numba."""

from typing import Any

import numpy as np

from separatrix.blocks.base import Block
from separatrix.blocks.categorical import CategoricalBlock
from separatrix.blocks.categorical_kernels import CompiledCategoricalBlock
from separatrix.blocks.dense import DenseBlock
from separatrix.blocks.dense_kernels import CompiledDenseBlock, RoundedBlock
from separatrix.blocks.jit import packed
from separatrix.blocks.lanes import WIDTH
from separatrix.blocks.line_kernels import ByRows, Lines, padded
from separatrix.blocks.mapped import LookupBlock
from separatrix.blocks.mapped_kernels import CompiledLookupBlock
from separatrix.blocks.sparse import SparseBlock
from separatrix.blocks.sparse_kernels import CompiledSparseBlock, unsigned
from separatrix.blocks.stacked import StackedBlock
from separatrix.blocks.stacked_kernels import CompiledStackedBlock
from separatrix.blocks.tile_kernels import Tiles
from separatrix.core.arrays import Array, Floats

_KINDS = (CompiledDenseBlock, CompiledCategoricalBlock, CompiledSparseBlock)


def compiled_form(X: Block) -> Block:
    """See ``with_kernels``."""
    match X:
        case DenseBlock():
            return CompiledDenseBlock(X.values, X.centre)
        case SparseBlock():
            return CompiledSparseBlock(X.matrix)
        case CategoricalBlock():
            return CompiledCategoricalBlock(np.ascontiguousarray(X.codes, np.int32), X.width, X.blends)
        case LookupBlock():
            return CompiledLookupBlock(X.columns)
        case StackedBlock():
            return CompiledStackedBlock(tuple(map(compiled_form, X.parts)), X.places)
    return X


def can_tile(X: Block, exactly: bool) -> bool:
    """Whether X is rounded or, if that will do, can be cut into tiles ``exactly``."""
    return isinstance(X, CompiledDenseBlock if exactly else RoundedBlock) and X.lines is not None


def tiled(X: Block, outputs: int) -> tuple[Lines, Tiles]:
    """Such a block as kernels take it, with room for products with so many columns."""
    assert isinstance(X, CompiledDenseBlock)
    assert X.lines is not None
    return X.lines, X.tiles(outputs)


def strided(X: Block) -> tuple[Array, tuple[int, int], Floats]:
    """Such a block's values, how far apart its rows and its columns lie, and its centre."""
    assert isinstance(X, CompiledDenseBlock)
    lines = X.lines
    assert lines is not None
    return lines.flat, (lines.stride, 1) if isinstance(lines, ByRows) else (1, lines.stride), lines.centre


class Operands:
    """A block that ``can_fuse`` and one column of coefficients, for a kernel that multiplies both ways.

    ``parts`` are its numbers, levels and sparse terms. Each is None, or its storage, its coefficients and
    room for the product with its transpose.
    """

    def __init__(self, X: Block, coefficients: Floats) -> None:
        self._X = X
        self.parts: list[Any] = [None] * len(_KINDS)
        for part, terms in X.spans:
            own = coefficients[terms]
            storage: Any
            if isinstance(part, CompiledCategoricalBlock):
                storage, own = unsigned(part.codes), part.lookup_table(own)
            elif isinstance(part, CompiledDenseBlock):
                storage = part.lines
            else:
                assert isinstance(part, CompiledSparseBlock)
                storage = part.buffers
            self.parts[_KINDS.index(type(part))] = storage, packed(own[:, 0]), padded(len(own))

    def gathered(self, size: int) -> Floats:
        """A column that starts with what the kernel summed for each term, and may have one more row."""
        out = np.empty((size * (len(self._X.spans) > 1), 1))
        for part, terms in self._X.spans:
            sums: Floats = self.parts[_KINDS.index(type(part))][2][:, None]
            if isinstance(part, CompiledCategoricalBlock) and part.blends is not None:
                sums[: part.width] = part.gather_terms(sums[:-WIDTH])
            if not len(out):
                return sums[:size]
            out[terms] = sums[: part.shape[1]]
        return out
