"""One-hot features held as integer codes."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from separatrix.blocks.base import Block, Csr, Rows
from separatrix.blocks.sparse import SparseBlock, csr_view
from separatrix.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class CategoricalBlock(Block):
    """Several categorical columns, whose levels make ``width`` terms in all.

    ``codes[i, j]`` is the term that column j switches on in row i. The code ``width`` switches on
    nothing (a reference level), and ``width + 1 + j`` stands for row j of ``blends``: the mixture
    of levels that scores a level unseen in training.
    """

    codes: Ints
    width: int
    blends: Csr | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.width

    @property
    def entries(self) -> int:
        return self.codes.size

    @property
    def has_few_rows(self) -> bool:
        """Whether looking up each cell's own weight costs less than a table of all levels."""
        return (
            self.blends is None and self.width > 0 and (len(self.codes) == 1 or 8 * self.entries < self.width)
        )

    def added_up(self, looked_up: Floats) -> Floats:
        """The scores from each cell's weights, shape (N, columns, K), of which a reference has none."""
        return np.asarray(np.add.reduce(looked_up, 1, where=(self.codes < self.width)[:, :, None]))

    def times(self, weights: Floats) -> Floats:
        if self.has_few_rows:
            return self.added_up(weights.take(self.codes, axis=0, mode="clip"))
        table = self.lookup_table(weights)
        scores = np.zeros((len(self.codes), weights.shape[1]))
        for column in self.codes.T:
            scores += table.take(column, axis=0)
        return scores

    def transpose_times(self, residuals: Floats) -> Floats:
        if residuals.shape[1] > 1:
            return self.gather_terms(self._one_hot_codes().T @ residuals)
        weights, by_code = np.ascontiguousarray(residuals[:, 0]), np.zeros(self._code_count)
        for column in self.codes.T:
            by_code += np.bincount(column, weights, self._code_count)
        return self.gather_terms(by_code[:, None])

    def gram(self, row_weights: Floats) -> Floats:
        count = self._code_count
        if count**2 > len(self.codes):  # a table for each pair of columns would cost more than the rows
            by_code = SparseBlock(self._one_hot_codes()).gram(row_weights)
        else:
            columns, pairs = np.array(self.codes.T, np.intp, order="C"), np.zeros(count**2)
            for first, second in combinations(columns, 2):
                pairs += np.bincount(first * count + second, row_weights, count**2)
            by_code = pairs.reshape(count, count) + pairs.reshape(count, count).T
            for column in columns:
                by_code.flat[:: count + 1] += np.bincount(column, row_weights, count)
        return self.gather_terms(self.gather_terms(by_code).T)

    def squared(self) -> Block:
        return self if self.blends is None else replace(self, blends=self.blends.power(2))

    def absolute(self) -> Block:
        return self

    def take_terms(self, terms: Ints) -> Block:
        if self.blends is None and (np.diff(terms, prepend=-1) > 0).all():
            places = np.full(self.width + 1, len(terms), self.codes.dtype)
            places[terms] = np.arange(len(terms))
            shares = ((codes := places[self.codes]) < len(terms)).sum(axis=0) / max(len(codes), 1)
            if 2 * shares.sum() > np.count_nonzero(shares):  # codes are then the smaller form
                return CategoricalBlock(np.ascontiguousarray(codes[:, shares > 0]), len(terms))
        return SparseBlock(self.to_sparse()[:, terms])

    def take(self, rows: Rows) -> Block:
        codes = self.codes[rows] if isinstance(rows, slice) else self.codes.take(rows, axis=0)
        return replace(self, codes=codes)

    def shifted(self, centre: Floats) -> Block:
        return SparseBlock(self.to_sparse()).shifted(centre) if centre.any() else self

    def without_unseen(self) -> tuple[Block, Bools | None]:
        if self.blends is None:
            return self, None
        return replace(self, codes=np.minimum(self.codes, self.width), blends=None), self.codes > self.width

    def centring(self) -> Floats:
        return np.zeros(self.width)

    def to_dense(self) -> Floats:
        return np.asarray(self.to_sparse().toarray())

    def to_sparse(self) -> Csr:
        one_hot = self._one_hot_codes()
        matrix = one_hot[:, : self.width]
        if self.blends is not None:
            matrix = matrix + one_hot[:, self.width + 1 :] @ self.blends
        matrix.sort_indices()
        return matrix

    def stored(self) -> Csr:
        if self.blends is not None or self.codes.max(initial=0) >= self.width:
            return self.to_sparse()
        one_hot = self._one_hot_codes(np.float32)
        return csr_view(one_hot.data, one_hot.indices, one_hot.indptr, self.width)

    @property
    def _code_count(self) -> int:
        return self.width + 1 + (0 if self.blends is None else int(self.blends.shape[0]))

    def _one_hot_codes(self, dtype: type[np.floating] = np.float64) -> Csr:
        index_type = np.int32 if self.codes.size < 2**31 else np.int64
        pointers = np.arange(len(self.codes) + 1, dtype=index_type) * self.codes.shape[1]
        indices = self.codes.ravel().astype(index_type, copy=False)
        return csr_view(np.ones(self.codes.size, dtype), indices, pointers, self._code_count)

    def lookup_table(self, weights: Floats) -> Floats:
        """One row of weights for each code."""
        blended = [] if self.blends is None else [self.blends @ weights]
        return np.ascontiguousarray(np.vstack([weights, np.zeros((1, weights.shape[1])), *blended]))

    def gather_terms(self, by_code: Floats) -> Floats:
        """The transpose of ``lookup_table``: sums for each code become sums for each term."""
        if self.blends is None:
            return by_code[: self.width]
        return np.asarray(by_code[: self.width] + self.blends.T @ by_code[self.width + 1 :])
