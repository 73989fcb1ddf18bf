"""Features that are fixed combinations of another block's, and are never written out."""

from dataclasses import dataclass, replace

import numpy as np

from separatrix.blocks.base import Block, Csr, Rows
from separatrix.blocks.sparse import SparseBlock, stored_csr
from separatrix.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class MappedBlock(Block):
    """``inner·mapping``, for a sparse ``mapping``.

    A ridge on these terms is the Gaussian prior of covariance ``mapping·mappingᵀ`` on those of ``inner``.
    """

    inner: Block
    mapping: Csr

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
        # The inner block may be far wider than this one, so its own Gram matrix stays sparse.
        rows = stored_csr(self.inner)
        inner = rows.T.tocsr() @ rows.multiply(row_weights[:, None]).tocsr()
        return np.asarray(self.mapping.T @ (inner @ self.mapping).toarray())

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        # The squares are exact where a term combines the levels of one column, and near it for a curve.
        sums = self.inner.transpose_times(residuals)
        return self.mapping.T @ sums, self.mapping.power(2).T @ sums

    def squared(self) -> Block:
        return self._written.squared()

    def absolute(self) -> Block:
        return self._written.absolute()

    def take_terms(self, terms: Ints) -> Block:
        return replace(self, mapping=self.mapping[:, terms])

    def take(self, rows: Rows) -> Block:
        return replace(self, inner=self.inner.take(rows))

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
        return SparseBlock(stored_csr(self.inner) @ self.mapping)
