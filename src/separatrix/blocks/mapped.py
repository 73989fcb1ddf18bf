"""Features that are never written out: cells between knots, and fixed combinations of another block's."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from separatrix.blocks.base import Block, Csr, Rows
from separatrix.blocks.dense import DenseBlock
from separatrix.blocks.sparse import SparseBlock, csr_view, stored_csr
from separatrix.core.arrays import Array, Floats, Ints

_MOST_WRITTEN = 4_000_000  # cells


class _ImplicitBlock(Block):
    """One that has products of its own, and writes itself out for the rest."""

    def gram(self, row_weights: Floats) -> Floats:
        return self._written.gram(row_weights)

    def squared(self) -> Block:
        return self._written.squared()

    def absolute(self) -> Block:
        return self._written.absolute()

    def take_terms(self, terms: Ints) -> Block:
        return self._written.take_terms(terms)

    def shifted(self, centre: Floats) -> Block:
        return self._written.shifted(centre) if centre.any() else self

    def centring(self) -> Floats:
        return np.zeros(self.shape[1])

    def to_dense(self) -> Floats:
        return self._written.to_dense()

    def to_sparse(self) -> Csr:
        return self._written.to_sparse()

    @property
    def _written(self) -> SparseBlock:
        return SparseBlock(self.stored())


class Lookup(NamedTuple):
    """Each row's term among ``width``. With ``places``, that share of it goes to the next term."""

    codes: Ints
    width: int
    places: Array | None = None

    @classmethod
    def of(cls, codes: Ints, width: int, places: Floats | None = None) -> "Lookup":
        """In the fewest bytes."""
        if places is not None and ((places == 0) | (places == 1)).all():
            codes, places = codes + (places == 1), None
        narrow = codes.astype(np.min_scalar_type(width))
        return cls(narrow, width, None if places is None else places.astype(np.float32))


@dataclass(frozen=True, eq=False)
class LookupBlock(_ImplicitBlock):
    """The terms of each of ``columns`` in turn. A cell takes from one to six bytes, and in CSR up to 24.

    >>> LookupBlock((Lookup.of(np.array([0, 1]), 3, np.array([0.25, 1.0])),)).to_dense()
    array([[0.75, 0.25, 0.  ],
           [0.  , 0.  , 1.  ]])
    """

    columns: tuple[Lookup, ...]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(column.width for column in self.columns)]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0].codes), self._starts[-1]

    @cached_property
    def entries(self) -> int:
        return sum(len(codes) * (1 if places is None else 2) for codes, _, places in self.columns)

    def times(self, weights: Floats) -> Floats:
        scores, rises = np.zeros((self.shape[0], weights.shape[1])), np.diff(weights, axis=0)
        for (narrow, _, places), start in zip(self.columns, self._starts, strict=False):
            codes = narrow.astype(np.intp)
            scores += weights[start:].take(codes, axis=0)
            if places is not None:
                scores += places[:, None] * rises[start:].take(codes, axis=0)
        return scores

    def transpose_times(self, residuals: Floats) -> Floats:
        sums, lines = np.zeros((residuals.shape[1], self.shape[1])), np.ascontiguousarray(residuals.T)
        for (narrow, width, places), start in zip(self.columns, self._starts, strict=False):
            codes = narrow.astype(np.intp)
            for line, own in zip(lines, sums[:, start : start + width], strict=True):
                own += np.bincount(codes, line, width)
                if places is not None:
                    own -= np.diff(np.bincount(codes, line * places, width), prepend=0)
        return sums.T

    def take(self, rows: Rows) -> Block:
        taken = (
            Lookup(c.codes[rows], c.width, c.places if c.places is None else c.places[rows])
            for c in self.columns
        )
        return replace(self, columns=tuple(taken))

    def stored(self) -> Csr:
        count, index_type = self.shape[0], np.int32 if self.entries < 2**31 else np.int64
        indices: list[Array] = []
        data: list[Array] = []
        for (codes, _, places), start in zip(self.columns, self._starts, strict=False):
            terms = codes.astype(index_type) + start
            indices += [terms] if places is None else [terms, terms + 1]
            data += [np.ones(count)] if places is None else [1 - places.astype(np.float64), places]
        pointers = np.arange(count + 1, dtype=index_type) * len(indices)
        return csr_view(
            np.column_stack(data).ravel(), np.column_stack(indices).ravel(), pointers, self.shape[1]
        )


@dataclass(frozen=True, eq=False)
class MappedBlock(_ImplicitBlock):
    """``inner·mapping``, for a sparse ``mapping``.

    A ridge on these terms is the Gaussian prior of covariance ``mapping·mappingᵀ`` on those of ``inner``.
    """

    inner: Block
    mapping: Csr

    reads_once = True  # each piece would pay for the mapping anew

    @property
    def shape(self) -> tuple[int, int]:
        return self.inner.shape[0], self.mapping.shape[1]

    @property
    def entries(self) -> int:
        return self.inner.entries

    @property
    def gram_cost(self) -> float:
        return 4 * super().gram_cost

    def times(self, weights: Floats) -> Floats:
        return self.inner.times(self.mapping @ weights)

    def transpose_times(self, residuals: Floats) -> Floats:
        return np.asarray(self.mapping.T @ self.inner.transpose_times(residuals))

    def gram(self, row_weights: Floats) -> Floats:
        rows, (count, width) = stored_csr(self.inner), self.shape
        if count * width <= 20 * self.entries and max(rows.shape) * width <= _MOST_WRITTEN:
            return DenseBlock(rows @ self.mapping.toarray()).gram(row_weights)
        # The inner block may be far wider than this one, so its own Gram matrix stays sparse.
        inner = rows.T.tocsr() @ rows.multiply(row_weights[:, None]).tocsr()
        return np.asarray(self.mapping.T @ (inner @ self.mapping).toarray())

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        # The squares are exact where a term combines the levels of one column, and near it for a curve.
        sums = self.inner.transpose_times(residuals)
        return self.mapping.T @ sums, self.mapping.power(2).T @ sums

    def take_terms(self, terms: Ints) -> Block:
        return replace(self, mapping=self.mapping[:, terms])

    def take(self, rows: Rows) -> Block:
        return replace(self, inner=self.inner.take(rows))

    def stored(self) -> Csr:
        return stored_csr(self.inner) @ self.mapping
