"""Features held as a two-dimensional array."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from separatrix.blocks.base import Block, Csr, Rows
from separatrix.core.arrays import Array, Floats, Ints

_TILE_VALUES = 15_000  # a converted or scaled tile stays in cache, and malloc need not map it afresh
_COPIED_VALUES = 120_000  # a copy of so few is quicker to multiply, and too small to matter
_FAR = 4.0  # an offset under this many spreads costs about one digit of curvature


def far_medians(values: Floats) -> Floats:
    """Each column's median where it dwarfs the column's spread, else zero. Outliers move neither."""
    last, medians = len(values) - 1, np.zeros(values.shape[1])
    # Only a column that keeps its sign from the first sixth to the last can be far, and sorting is dear.
    signs = np.add.reduce((values > 0).view(np.int8) - (values < 0).view(np.int8), dtype=np.int32)
    [possible] = (np.abs(signs) > last - 2 * (last // 6)).nonzero()
    if len(possible):
        ordered = values.T[possible]
        ordered.sort()
        middle, spread = ordered[:, last // 2], ordered[:, last - last // 6] - ordered[:, last // 6]
        is_flag = (middle == 1) & (ordered[:, 0] == 0)
        is_far = (np.abs(middle) > _FAR * spread) & np.isfinite(middle) & ~is_flag
        medians[possible] = np.where(is_far, middle, 0.0)
    return medians


@dataclass(frozen=True, eq=False)
class DenseBlock(Block):
    """``values − centre``, where ``values`` is float64 or float32 in any order and is never copied whole."""

    values: Array
    centre: Floats | None = None

    is_dense = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def entries(self) -> int:
        return self.values.size

    @property
    def gram_cost(self) -> float:
        return self.entries * (2 + self.shape[1] / 16)

    def times(self, weights: Floats) -> Floats:
        if self._is_plain:
            return np.asarray(self.values @ weights)
        scores = np.empty((self.shape[0], weights.shape[1]))
        for rows in self._tiles():
            np.matmul(self._tile(rows), weights, out=scores[rows])
        return scores

    def transpose_times(self, residuals: Floats) -> Floats:
        if self._is_plain:
            return np.asarray(residuals.T @ self.values).T
        total = np.zeros((residuals.shape[1], self.shape[1]))
        for rows in self._tiles():
            total += residuals[rows].T @ self._tile(rows)
        return total.T

    def gram(self, row_weights: Floats) -> Floats:
        total = np.zeros((self.shape[1], self.shape[1]))
        roots = np.sqrt(row_weights[:, None])
        for rows in self._tiles(at_least=min(4 * self.shape[1], 2048)):
            scaled = self._tile(rows) * roots[rows]
            total += scaled.T @ scaled
        return total

    def bordered_gram(self, row_weights: Floats) -> Floats:
        rows, width = self.values.shape
        if rows * (width + 1) > _COPIED_VALUES:
            return super().bordered_gram(row_weights)
        scaled = self._bordered_columns * np.sqrt(row_weights)
        return np.asarray(scaled.dot(scaled.T))

    @cached_property
    def _bordered_columns(self) -> Floats:
        """NumPy scales long columns several times faster than short rows."""
        columns = np.empty((self.shape[1] + 1, self.shape[0]))
        columns[:-1], columns[-1] = self.to_dense().T, 1.0
        return columns

    def squared(self) -> Block:
        return replace(self, values=np.square(self.to_dense()), centre=None)

    def absolute(self) -> Block:
        return DenseBlock(np.abs(self.to_dense()))

    def take_terms(self, terms: Ints) -> Block:
        return DenseBlock(self.values[:, terms], None if self.centre is None else self.centre[terms])

    def take(self, rows: Rows) -> Block:
        if isinstance(rows, slice) or rows.dtype == bool or not self.values.flags.c_contiguous:
            return replace(self, values=self.values[rows])
        return replace(self, values=self.values.take(rows, axis=0))  # a third quicker than indexing

    def shifted(self, centre: Floats) -> Block:
        if not centre.any():
            return self
        return replace(self, centre=centre if self.centre is None else self.centre + centre)

    def centring(self) -> Floats:
        return far_medians(self.to_dense())

    def to_dense(self) -> Floats:
        return self._tile(slice(None))

    def to_sparse(self) -> Csr:
        from scipy.sparse import csr_array

        values = self.to_dense()  # SciPy would go by way of coordinates, which is slow beside a small solve
        is_set, index_type = values != 0, np.int32 if values.size < 2**31 else np.int64
        terms = np.broadcast_to(np.arange(values.shape[1], dtype=index_type), values.shape)[is_set]
        pointers = np.append(0, is_set.sum(axis=1).cumsum()).astype(index_type)
        return csr_array((values[is_set], terms, pointers), values.shape)

    def stored(self) -> Array:
        return self.values if self.centre is None else self.to_dense()

    @property
    def _is_plain(self) -> bool:
        return self.centre is None and self.values.dtype == np.float64

    def _tiles(self, at_least: int = 64) -> list[slice]:
        height = max(at_least, _TILE_VALUES // max(self.shape[1], 1))
        return [slice(start, start + height) for start in range(0, self.shape[0], height)]

    def _tile(self, rows: slice) -> Floats:
        if self.centre is None:
            return self.values[rows].astype(np.float64, copy=False)
        return np.asarray(self.values[rows] - self.centre)
