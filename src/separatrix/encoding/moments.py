"""Weighted means and spreads of columns with missing cells, mergeable across parts of the data."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.encoding.inputs import Matrix
from separatrix.encoding.limits import MAX_MAGNITUDE

_CELLS_IN_CACHE = 1 << 16


@dataclass(frozen=True)
class Moments:
    """For each column: the weight of its usable and other cells, their mean, and their squared deviations."""

    present: Floats
    missing: Floats
    mean: Floats
    squares: Floats

    @staticmethod
    def empty(width: int) -> "Moments":
        """The moments of no rows."""
        return Moments(*np.zeros((4, width)))

    @property
    def spread(self) -> Floats:
        """Standard deviations."""
        return np.sqrt(_ratio(self.squares, self.present))

    def __add__(self, other: "Moments") -> "Moments":
        present, step = self.present + other.present, other.mean - self.mean
        share = _ratio(other.present, present)
        with np.errstate(over="ignore"):
            squares = self.squares + other.squares + step**2 * (share * self.present)
        return Moments(present, self.missing + other.missing, self.mean + step * share, squares)

    def take(self, columns: Ints) -> "Moments":
        """The moments of some columns."""
        return Moments(
            self.present[columns], self.missing[columns], self.mean[columns], self.squares[columns]
        )

    def placed(self, columns: Ints, width: int) -> "Moments":
        """These moments at the given positions among ``width`` columns."""
        table = np.zeros((4, width))
        table[:, columns] = self.present, self.missing, self.mean, self.squares
        return Moments(*table)


def measure(matrix: Matrix, weights: Floats | None) -> Moments:
    """The moments of a matrix. Infinite cells count as missing here: encoding refuses them by name."""
    rows, width = matrix.shape
    weights = np.ones(rows) if weights is None else weights
    if sp.issparse(matrix):
        return _sparse_moments(matrix, weights)
    step = max(64, _CELLS_IN_CACHE // max(width, 1))
    parts = (_dense_moments(matrix[i : i + step], weights[i : i + step]) for i in range(0, rows, step))
    return reduce(add, parts, Moments.empty(width))


def _dense_moments(rows: Array, weights: Floats) -> Moments:
    values = rows.astype(np.float64)
    unusable = ~(np.abs(values) <= MAX_MAGNITUDE)
    present, missing = np.full(values.shape[1], weights.sum()), np.zeros(values.shape[1])
    if unusable.any():
        values[unusable] = 0
        present, missing = (np.einsum("i,ij->j", weights, cells) for cells in (~unusable, unusable))
    mean = _ratio(np.einsum("i,ij->j", weights, values), present)
    values -= mean
    values[unusable] = 0
    return Moments(present, missing, mean, np.einsum("i,ij->j", weights, np.square(values, out=values)))


def _sparse_moments(matrix: Matrix, weights: Floats) -> Moments:
    def column_sums(cells: Array) -> Floats:
        return np.bincount(matrix.indices, cells, matrix.shape[1]).astype(np.float64)

    values = matrix.data.astype(np.float64)
    usable = np.abs(values) <= MAX_MAGNITUDE
    values[~usable] = 0
    cell_weights = np.repeat(weights, np.diff(matrix.indptr))
    missing = column_sums(cell_weights * ~usable)
    cell_weights *= usable
    present = np.maximum(weights.sum() - missing, 0)
    mean = _ratio(column_sums(cell_weights * values), present)
    zeros = np.maximum(present - column_sums(cell_weights), 0)
    squares = column_sums(cell_weights * (values - mean[matrix.indices]) ** 2) + zeros * mean**2
    return Moments(present, missing, mean, squares)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    ratio: Floats = np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
    return ratio
