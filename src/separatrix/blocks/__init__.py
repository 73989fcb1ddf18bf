"""Matrices of features in the storage that suits them. Only this package knows that storage."""

from separatrix.blocks.base import Block, Rows
from separatrix.blocks.categorical import CategoricalBlock
from separatrix.blocks.dense import DenseBlock
from separatrix.blocks.sparse import SparseBlock
from separatrix.blocks.stacked import StackedBlock, one_above_another, side_by_side

__all__ = [
    "Block",
    "CategoricalBlock",
    "DenseBlock",
    "Rows",
    "SparseBlock",
    "StackedBlock",
    "one_above_another",
    "side_by_side",
    "with_kernels",
]


def with_kernels(X: Block) -> Block:
    """The same matrix, with products that run in compiled kernels. This is what loads Numba."""
    from separatrix.blocks.compiled import compiled_form

    return compiled_form(X)
