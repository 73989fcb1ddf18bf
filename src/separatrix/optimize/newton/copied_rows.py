"""A private copy of dense rows that fit in cache, on which a pass is a few calls of BLAS.

θ is flat here, score by score. Softmax holds its first class at zero, and so has one score fewer.
Nothing guards against overflow: a row that is wrong by that much makes the value infinite.
"""

from abc import ABC, abstractmethod
from itertools import combinations

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import LogisticLoss, MarginLoss

_NARROW = 30  # terms, up to which BLAS and NumPy are quicker along columns
_SLENDER = 20  # terms, up to which a general product is quicker than a symmetric one
_FEW_SCORES = 4  # for which BLAS takes longer to pack the rows than to read them again
_TILE_VALUES = 100_000
LEAST_CHANCE = 1e-10  # products of less could be denormal in float32, and many times slower


class CopiedRows(ABC):
    """``descent_kernels`` has the same two methods in kernels."""

    def __init__(self, rows: Chunk, size: int, dtype: type[np.floating]) -> None:
        self._dtype = dtype
        self._columns = np.empty((size, len(rows)), dtype, "C" if size <= _NARROW else "F")
        self._columns[-1] = 1
        self._columns[: rows.X.shape[1]] = rows.X.stored().T
        self._weights = None if rows.weights is None else rows.weights.astype(dtype)

    @abstractmethod
    def evaluate(self, theta: Floats) -> tuple[float, Array]:
        """The loss and its gradient."""

    @abstractmethod
    def hessian(self, every: int) -> Array:
        """At the last θ, from one row in so many."""

    def _gram(self, curvatures: Array, every: int) -> Array:
        columns, height = self._columns, _TILE_VALUES // len(self._columns)
        if self._weights is not None:
            curvatures = curvatures * self._weights[::every]
        if every > 1:
            columns, curvatures = columns[:, ::every], curvatures * every
        if len(columns) <= _SLENDER and len(curvatures) <= height:
            return (columns * curvatures).dot(columns.T)  # type: ignore[no-any-return]
        roots = np.sqrt(curvatures)
        scaled = columns[:, :height] * roots[:height]
        total: Array = scaled.dot(scaled.T)
        for first in range(height, len(roots), height):
            scaled = columns[:, first : first + height] * roots[first : first + height]
            total += scaled.dot(scaled.T)
        return total

    def _cross_entropy(self, others: Array) -> tuple[float, Array]:
        """The loss, from the odds against each row's class; and the row's total odds."""
        total = others + 1
        return self._sum(np.log(total) if self._dtype is np.float32 else np.log1p(others)), total

    def _sum(self, values: Array) -> float:
        return float(np.add.reduce(values if self._weights is None else values * self._weights))


class MarginRows(CopiedRows):
    """For a loss of one score."""

    def __init__(self, rows: Chunk, size: int, dtype: type[np.floating], loss: MarginLoss) -> None:
        super().__init__(rows, size, dtype)
        self._loss, self._against = loss, np.array([1, -1], dtype).take(rows.labels)
        self._factors = self._against if self._weights is None else self._against * self._weights
        self._is_logistic = isinstance(loss, LogisticLoss)

    def evaluate(self, theta: Floats) -> tuple[float, Array]:
        errors = theta.astype(self._dtype, copy=False).dot(self._columns)
        errors *= self._against
        if self._is_logistic:
            value, self._total = self._cross_entropy(np.exp(errors, errors))
            errors /= self._total
            self._wrong = errors
        else:
            values, errors, curvatures = self._loss.of_margins(-errors)
            value, self._curvatures = self._sum(values), curvatures.astype(self._dtype)
        return value, self._columns.dot(errors * self._factors)

    def hessian(self, every: int) -> Array:
        return self._gram(
            (self._wrong / self._total if self._is_logistic else self._curvatures)[::every], every
        )


class SoftmaxRows(CopiedRows):
    """For softmax."""

    def __init__(self, rows: Chunk, size: int, dtype: type[np.floating], classes: int) -> None:
        super().__init__(rows, size, dtype)
        self._true = rows.labels.astype(np.intp) * len(rows) + np.arange(len(rows))
        self._odds = np.empty((classes, len(rows)), dtype)

    def evaluate(self, theta: Floats) -> tuple[float, Array]:
        odds, flat, columns = self._odds, self._odds.reshape(-1), self._columns
        shape = (len(odds) - 1, 1, -1) if len(odds) - 1 <= _FEW_SCORES else (len(odds) - 1, -1)
        np.matmul(theta.astype(self._dtype, copy=False).reshape(shape), columns, odds[1:].reshape(shape))
        odds[0] = 0
        odds -= flat.take(self._true)
        np.exp(odds, odds)
        flat[self._true] = 0
        value, self._total = self._cross_entropy(others := np.add.reduce(odds))
        flat[self._true] = -others
        slopes = odds[1:] * ((1 if self._weights is None else self._weights) / self._total)
        return value, (slopes.reshape(shape) @ columns.T).ravel()

    def hessian(self, every: int) -> Array:
        self._odds.reshape(-1)[self._true] = 1
        chances = np.maximum(self._odds[:, ::every] / self._total[::every], LEAST_CHANCE)
        classes, size = len(chances), len(self._columns)
        total = np.zeros((classes, size, classes, size))
        for first, second in combinations(range(classes), 2):
            gram = self._gram(chances[first] * chances[second], every)
            total[first, :, second] = total[second, :, first] = -gram
        each = np.arange(classes)
        total[each, :, each] = -np.add.reduce(total, 2)
        return total[1:, :, 1:].reshape((classes - 1) * size, -1)
