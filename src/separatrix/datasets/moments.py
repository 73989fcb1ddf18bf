"""Weighted means and spreads of columns, in one mergeable pass."""

from dataclasses import dataclass, replace

import numpy as np

from separatrix.blocks import DenseBlock, StackedBlock
from separatrix.core.arrays import Floats
from separatrix.datasets import Chunk


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    """Each column's mean and its sum of squares about that mean."""

    weight: float
    means: Floats
    squares: Floats

    @classmethod
    def of(cls, chunk: Chunk) -> "ColumnMoments":
        """The moments of one chunk."""
        if chunk.weights is not None and not chunk.weights.all():
            chunk = chunk.take(np.flatnonzero(chunk.weights))
        if not len(chunk):
            return cls(0.0, np.zeros(chunk.X.shape[1]), np.zeros(chunk.X.shape[1]))
        return cls(float(chunk.row_weights.sum()), *_centred_sums(chunk))

    def __add__(self, other: "ColumnMoments") -> "ColumnMoments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, apart = self.weight + other.weight, other.means - self.means
        between = np.square(apart) * (self.weight * other.weight / weight)
        return ColumnMoments(
            weight, self.means + apart * (other.weight / weight), self.squares + other.squares + between
        )

    @property
    def deviations(self) -> Floats:
        """Standard deviations, dividing by the total weight; exactly zero for a constant column."""
        return np.sqrt(self.squares / self.weight)


def _centred_sums(chunk: Chunk) -> tuple[Floats, Floats]:
    X, weights = chunk.X, chunk.row_weights
    if isinstance(X, StackedBlock):
        means, squares = np.empty((2, X.shape[1]))
        for part, terms in X.spans:
            means[terms], squares[terms] = _centred_sums(replace(chunk, X=part))
        return means, squares
    # Measuring from the heaviest row keeps the digits under any offset, and makes a constant exactly zero.
    heaviest = int(weights.argmax())
    origin = X.take(slice(heaviest, heaviest + 1)).to_dense()[0]
    if not isinstance(X, DenseBlock):  # shifting a sparse column fills it in
        origin = np.where(chunk.centring() != 0, origin, 0)
    centred, column = X.shifted(origin), weights[:, None]
    if isinstance(X, DenseBlock):
        sums, raw = (total[:, 0] for total in centred.power_sums(column))
    else:  # a sparse cell may be stored in parts, which must be added before they are squared
        sums, raw = (block.transpose_times(column)[:, 0] for block in (centred, centred.squared()))
    squares = raw - sums**2 / weights.sum()
    return origin + sums / weights.sum(), np.where(squares > 1e-13 * raw, squares, 0 * raw)
