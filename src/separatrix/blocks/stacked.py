"""Blocks of different storage, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, combinations, pairwise

import numpy as np

from separatrix.blocks.base import Block, Csr, Rows
from separatrix.blocks.dense import DenseBlock
from separatrix.blocks.sparse import SparseBlock
from separatrix.core.arrays import Floats, Ints


def side_by_side(blocks: Sequence[Block]) -> Block:
    """One block whose terms are those of ``blocks`` in order."""
    parts = [block for block in blocks if block.shape[1]] or [blocks[0]]
    return parts[0] if len(parts) == 1 else StackedBlock(tuple(parts))


@dataclass(frozen=True, eq=False)
class StackedBlock(Block):
    """The horizontal concatenation of ``parts``."""

    parts: tuple[Block, ...]

    @cached_property
    def spans(self) -> list[tuple[Block, slice]]:
        """Each part with the terms that it holds."""
        edges = accumulate((part.shape[1] for part in self.parts), initial=0)
        return [(part, slice(*ends)) for part, ends in zip(self.parts, pairwise(edges), strict=True)]

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], self.spans[-1][1].stop

    @property
    def entries(self) -> int:
        return sum(part.entries for part in self.parts)

    @property
    def is_compiled(self) -> bool:
        return any(part.is_compiled for part in self.parts)

    @property
    def gram_cost(self) -> float:
        crossed = sum(left.entries * right.entries for left, right in combinations(self.parts, 2))
        return sum(part.gram_cost for part in self.parts) + crossed / max(self.shape[0], 1)

    def times(self, weights: Floats) -> Floats:
        scores, *others = (part.times(weights[terms]) for part, terms in self.spans)
        for other in others:
            scores += other
        return scores

    def transpose_times(self, residuals: Floats) -> Floats:
        return np.vstack([part.transpose_times(residuals) for part in self.parts])

    def square_times(self, weights: Floats) -> Floats:
        return reduce(np.add, (part.square_times(weights[terms]) for part, terms in self.spans))

    def gram(self, row_weights: Floats) -> Floats:
        total = np.empty((self.shape[1], self.shape[1]))
        for part, terms in self.spans:
            total[terms, terms] = part.gram(row_weights)
        for (left, left_terms), (right, right_terms) in combinations(self.spans, 2):
            total[left_terms, right_terms] = _cross(left, row_weights, right)
            total[right_terms, left_terms] = total[left_terms, right_terms].T
        return total

    def squared(self) -> Block:
        return replace(self, parts=tuple(part.squared() for part in self.parts))

    def take(self, rows: Rows) -> Block:
        return replace(self, parts=tuple(part.take(rows) for part in self.parts))

    def rough(self, rows: Ints, outputs: int) -> Block:
        return replace(self, parts=tuple(part.rough(rows, outputs) for part in self.parts))

    def shifted(self, centre: Floats) -> Block:
        return replace(self, parts=tuple(part.shifted(centre[terms]) for part, terms in self.spans))

    def centring(self) -> Floats:
        return np.concatenate([part.centring() for part in self.parts])

    def to_dense(self) -> Floats:
        return np.hstack([part.to_dense() for part in self.parts])

    def to_sparse(self) -> Csr:
        from scipy.sparse import hstack

        return hstack([part.to_sparse() for part in self.parts], format="csr")

    def compiled(self) -> Block:
        from separatrix.blocks.stacked_kernels import CompiledStackedBlock

        return CompiledStackedBlock(tuple(part.compiled() for part in self.parts))


def _cross(left: Block, row_weights: Floats, right: Block) -> Floats:
    """leftᵀ·diag(d)·right."""
    if isinstance(left, DenseBlock):
        return right.transpose_times(np.multiply(left.to_dense(), row_weights[:, None], order="C")).T
    if isinstance(right, DenseBlock):
        return _cross(right, row_weights, left).T
    return SparseBlock(left.to_sparse()).cross(row_weights, right.to_sparse())
