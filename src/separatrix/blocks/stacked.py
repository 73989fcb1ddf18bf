"""Blocks of different storage, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, combinations, pairwise

import numpy as np

from separatrix.blocks.base import Block, Csr, Rows
from separatrix.blocks.categorical import CategoricalBlock
from separatrix.blocks.dense import DenseBlock
from separatrix.blocks.sparse import SparseBlock
from separatrix.core.arrays import Array, Bools, Floats, Ints


def side_by_side(blocks: Sequence[Block], places: Sequence[Ints | slice] | None = None) -> Block:
    """One block with the terms of ``blocks``: in order, or each block's at its increasing ``places``."""
    kept = [at for at, block in enumerate(blocks) if block.shape[1]] or [0]
    if len(kept) == 1:
        return blocks[kept[0]]
    return StackedBlock(
        tuple(blocks[at] for at in kept), tuple(places[at] for at in kept) if places else None
    )


def one_above_another(blocks: Sequence[Block]) -> Block:
    """One block with the rows of ``blocks``, which hold the same numbers and known levels."""
    parts: list[Block] = []
    for alike in zip(*([part for part, _ in block.spans] for block in blocks), strict=True):
        if coded := [part.codes for part in alike if isinstance(part, CategoricalBlock)]:
            parts.append(CategoricalBlock(np.vstack(coded), alike[0].shape[1]))
        else:
            parts.append(DenseBlock(np.vstack([part.to_dense() for part in alike])))
    return side_by_side(parts, blocks[0].places if isinstance(blocks[0], StackedBlock) else None)


@dataclass(frozen=True, eq=False)
class StackedBlock(Block):
    """``parts`` side by side, or interleaved: ``places`` holds the terms of each."""

    parts: tuple[Block, ...]
    places: tuple[Ints | slice, ...] | None = None

    @cached_property
    def spans(self) -> list[tuple[Block, Ints | slice]]:
        """Each part with the terms that it holds."""
        return list(zip(self.parts, self.places or self._stored, strict=True))

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], sum(part.shape[1] for part in self.parts)

    @property
    def entries(self) -> int:
        return sum(part.entries for part in self.parts)

    @cached_property
    def can_fuse(self) -> bool:
        return all(part.can_fuse for part in self.parts) and len({*map(type, self.parts)}) == len(self.parts)

    @property
    def is_compiled(self) -> bool:
        return any(part.is_compiled for part in self.parts)

    @property
    def gram_cost(self) -> float:
        crossed = sum(left.entries * right.entries for left, right in combinations(self.parts, 2))
        return sum(part.gram_cost for part in self.parts) + crossed / max(self.shape[0], 1)

    def times(self, weights: Floats) -> Floats:
        scores, *others = (_times(part, weights, terms) for part, terms in self.spans)
        for other in others:
            scores += other
        return scores

    def transpose_times(self, residuals: Floats) -> Floats:
        return self._joined([part.transpose_times(residuals) for part in self.parts])

    def square_times(self, weights: Floats) -> Floats:
        return reduce(np.add, (part.square_times(weights[terms]) for part, terms in self.spans))

    def gram(self, row_weights: Floats) -> Floats:
        total = np.empty((self.shape[1], self.shape[1]))
        stored = list(zip(self.parts, self._stored, strict=True))
        for part, terms in stored:
            total[terms, terms] = part.gram(row_weights)
        for (left, left_terms), (right, right_terms) in combinations(stored, 2):
            total[left_terms, right_terms] = _cross(left, row_weights, right)
            total[right_terms, left_terms] = total[left_terms, right_terms].T
        return self._reordered(total)

    def squared(self) -> Block:
        return replace(self, parts=tuple(part.squared() for part in self.parts))

    def absolute(self) -> Block:
        return replace(self, parts=tuple(part.absolute() for part in self.parts))

    def take_terms(self, terms: Ints) -> Block:
        wanted, parts, places = self._order()[terms], [], []
        for part, ends in zip(self.parts, self._stored, strict=True):
            own = np.flatnonzero((ends.start <= wanted) & (wanted < ends.stop))
            if len(own) or not len(terms):
                is_all = np.array_equal(chosen := wanted[own] - ends.start, np.arange(part.shape[1]))
                parts.append(part if is_all else part.take_terms(chosen))
                places.append(own)
        return side_by_side(parts, places)

    def take(self, rows: Rows) -> Block:
        return replace(self, parts=tuple(part.take(rows) for part in self.parts))

    def shifted(self, centre: Floats) -> Block:
        return replace(self, parts=tuple(part.shifted(centre[terms]) for part, terms in self.spans))

    def without_unseen(self) -> tuple[Block, Bools | None]:
        for at, part in enumerate(self.parts):
            known, unseen = part.without_unseen()
            if unseen is not None:
                return replace(self, parts=(*self.parts[:at], known, *self.parts[at + 1 :])), unseen
        return self, None

    def centring(self) -> Floats:
        return self._joined([part.centring() for part in self.parts])

    def to_dense(self) -> Floats:
        values = np.hstack([part.to_dense() for part in self.parts])
        return values if self.places is None else values.take(self._order(), axis=1)

    def to_sparse(self) -> Csr:
        from scipy.sparse import hstack

        matrix = hstack([part.to_sparse() for part in self.parts], format="csr")
        return matrix if self.places is None else matrix[:, self._order()].sorted_indices()

    @property
    def _stored(self) -> list[slice]:
        """Where each part's terms would be if the parts followed each other."""
        edges = accumulate((part.shape[1] for part in self.parts), initial=0)
        return [slice(*ends) for ends in pairwise(edges)]

    def _joined(self, by_part: Sequence[Array]) -> Array:
        """An array with a row for each term, from one for each part."""
        joined = np.empty((self.shape[1], *by_part[0].shape[1:]), by_part[0].dtype)
        for (_, terms), rows in zip(self.spans, by_part, strict=True):
            joined[terms] = rows
        return joined

    def _order(self) -> Ints:
        """Where each term is stored."""
        return self._joined([np.arange(ends.start, ends.stop) for ends in self._stored])

    def _reordered(self, square: Floats) -> Floats:
        """A matrix over the terms as they are stored, and perhaps a border, in the order of the terms."""
        if self.places is None:
            return square
        order = np.r_[self._order(), self.shape[1] : len(square)]
        return square.take(order, axis=0).take(order, axis=1, out=square, mode="clip")


def _times(part: Block, weights: Floats, terms: Ints | slice) -> Floats:
    """``part.times(weights[terms])``, without gathering the weights of many levels for a few rows."""
    if isinstance(terms, slice):
        return part.times(weights[terms])
    if isinstance(part, CategoricalBlock) and part.has_few_rows:
        return part.added_up(weights[terms.take(part.codes, mode="clip")])
    return part.times(weights.take(terms, axis=0))


def _cross(left: Block, row_weights: Floats, right: Block) -> Floats:
    """leftᵀ·diag(d)·right."""
    if isinstance(left, DenseBlock):
        return right.transpose_times(np.multiply(left.to_dense(), row_weights[:, None], order="C")).T
    if isinstance(right, DenseBlock):
        return _cross(right, row_weights, left).T
    return SparseBlock(left.to_sparse()).cross(row_weights, right.to_sparse())
