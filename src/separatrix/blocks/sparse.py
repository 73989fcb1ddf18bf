"""Features held as a compressed sparse row matrix."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from separatrix.blocks.base import Block, Csr, Rows
from separatrix.blocks.dense import far_medians
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.threads import even_runs

_INDICES_AT_ONCE = 50_000


def csr_view(data: Array, indices: Array, pointers: Array, width: int) -> Csr:
    """A CSR array over these very buffers. SciPy's constructor would copy views of larger arrays."""
    return _view("csr", (len(pointers) - 1, width), data, indices, pointers)


def _view(form: str, shape: tuple[int, int], *buffers: Array) -> Csr:
    blank = _blank(form)
    matrix = object.__new__(type(blank))
    vars(matrix).update(vars(blank), _shape=(int(shape[0]), int(shape[1])))
    matrix.data, matrix.indices, matrix.indptr = buffers
    return matrix


@cache
def _blank(form: str) -> Csr:
    """SciPy's constructor takes longer than a product with a few thousand values."""
    from scipy.sparse import csc_array, csr_array

    return (csr_array if form == "csr" else csc_array)((1, 1))


@dataclass(frozen=True, eq=False)
class SparseBlock(Block):
    """A CSR matrix. Products take it as it is; whatever needs one entry for each cell sorts a copy."""

    matrix: Csr

    @cached_property
    def canonical(self) -> "SparseBlock":
        """The same matrix with sorted indices and no duplicates."""
        matrix = self._with_values(self.matrix.data)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return replace(self, matrix=matrix)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    @property
    def entries(self) -> int:
        return int(self.matrix.indptr[-1])

    def times(self, weights: Floats) -> Floats:
        if not weights.flags.c_contiguous and 8 * (stored := self.entries) < self.shape[1]:
            # SciPy would copy all the weights, of which a few rows need few.
            matrix = self.matrix
            places = np.arange(stored, dtype=matrix.indptr.dtype)
            return np.asarray(
                csr_view(matrix.data[:stored], places, matrix.indptr, stored)
                @ weights[matrix.indices[:stored]]
            )
        return np.asarray(self.matrix @ weights)

    def transpose_times(self, residuals: Floats) -> Floats:
        return np.asarray(self._transposed @ residuals)

    @cached_property
    def _transposed(self) -> Csr:
        matrix = self.matrix
        return _view("csc", matrix.shape[::-1], matrix.data, matrix.indices, matrix.indptr)

    def gram(self, row_weights: Floats) -> Floats:
        return self.cross(row_weights, self.matrix)

    def cross(self, row_weights: Floats, other: Csr) -> Floats:
        """Xᵀ·diag(d)·other, as a dense array."""
        per_value = np.repeat(row_weights, np.diff(self.matrix.indptr))
        weighted = self._with_values(self.matrix.data[: self.entries] * per_value)
        return np.asarray((weighted.T @ other).toarray())

    def squared(self) -> Block:
        tidy = self.canonical
        return replace(self, matrix=tidy._with_values(np.square(tidy.matrix.data, dtype=np.float64)))

    def absolute(self) -> Block:
        tidy = self.canonical
        return SparseBlock(tidy._with_values(np.abs(tidy.matrix.data, dtype=np.float64)))

    def take_terms(self, terms: Ints) -> Block:
        return SparseBlock(self.matrix[:, terms])

    def without_empty_terms(self) -> tuple[Block, Ints]:
        matrix, indices = self.matrix, self.matrix.indices[: self.entries]
        is_used, positions = np.zeros(self.shape[1], bool), np.empty(self.shape[1], indices.dtype)
        runs = even_runs(len(indices), len(indices) // _INDICES_AT_ONCE + 1)  # NumPy widens those it is given
        for run in runs:
            is_used[indices[run].astype(np.intp) if len(indices) else 0] = True
        terms = np.flatnonzero(is_used)
        positions[terms] = np.arange(len(terms))
        narrow = csr_view(matrix.data[: self.entries], np.empty_like(indices), matrix.indptr, len(terms))
        for run in runs:
            positions.take(indices[run], out=narrow.indices[run], mode="clip")
        return replace(self, matrix=narrow), terms

    def take(self, rows: Rows) -> Block:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return replace(self, matrix=self.matrix[rows])
        start, stop, _ = rows.indices(self.shape[0])
        pointers = self.matrix.indptr[start : max(start, stop) + 1]
        stored = slice(pointers[0], pointers[-1])
        data, indices = self.matrix.data[stored], self.matrix.indices[stored]
        return replace(self, matrix=csr_view(data, indices, pointers - pointers[0], self.shape[1]))

    def shifted(self, centre: Floats) -> Block:
        from scipy.sparse import csr_array

        if not centre.any():
            return self
        every_row = csr_array(np.ones((self.shape[0], 1))) @ csr_array(centre[None])
        every_row.sort_indices()
        return replace(self, matrix=self.to_sparse() - every_row)

    def centring(self) -> Floats:
        terms, counts = np.unique(self.matrix.indices[: self.entries], return_counts=True)
        mostly_stored = terms[counts > 5 * (self.shape[0] - 1) // 6]  # no other column can be far
        centre = np.zeros(self.shape[1])
        if len(mostly_stored):
            centre[mostly_stored] = far_medians(self.to_sparse()[:, mostly_stored].toarray())
        return centre

    def to_dense(self) -> Floats:
        return np.asarray(self.matrix.toarray(), dtype=np.float64)

    def to_sparse(self) -> Csr:
        tidy = self.canonical
        return tidy._with_values(tidy.matrix.data.astype(np.float64, copy=False))

    def stored(self) -> Csr:
        return self.matrix

    def _with_values(self, data: Array) -> Csr:
        return csr_view(data, self.matrix.indices, self.matrix.indptr, self.shape[1])


def stored_csr(X: Block) -> Csr:
    """Like ``to_sparse``, but without the cost of sorting indices or adding up cells stored in parts."""
    return X.to_sparse() if X.is_dense else X.stored()
