"""Weighted means and spreads of columns, in one mergeable pass."""

from dataclasses import dataclass, field

import numpy as np

from separatrix.blocks.base import Block
from separatrix.core.arrays import Floats, Ints

_PROBES = 63


@dataclass(frozen=True, eq=False)
class Moments:
    """Each column's mean and its sum of squares about that mean, over rows of this total ``weight``.

    ``missing`` is the weight of each column's cells that were left out; a single zero if none were.

    >>> from separatrix.blocks import DenseBlock
    >>> halves = [Moments.of(DenseBlock(np.array([[value]])), np.ones(1)) for value in (1.0, 5.0)]
    >>> (halves[0] + halves[1]).deviations
    array([2.])
    """

    weight: float
    means: Floats
    squares: Floats
    missing: Floats = field(default_factory=lambda: np.zeros(()))

    @classmethod
    def of(cls, X: Block, weights: Floats) -> "Moments":
        """The moments of some rows. Those of no weight may hold anything."""
        if not weights.all():
            X, weights = X.take(np.flatnonzero(weights)), weights[weights != 0]
        means, squares = np.zeros((2, X.shape[1]))
        for part, terms in X.spans if len(weights) else ():
            means[terms], squares[terms] = _centred_sums(part, weights)
        return cls(float(weights.sum()), means, squares)

    def __add__(self, other: "Moments") -> "Moments":
        ours, theirs, apart = self._present, other._present, other.means - self.means
        share = _ratio(theirs, ours + theirs)
        with np.errstate(over="ignore"):
            squares = self.squares + other.squares + (share * ours * apart) * apart
        return Moments(
            self.weight + other.weight, self.means + apart * share, squares, self.missing + other.missing
        )

    @property
    def deviations(self) -> Floats:
        """Standard deviations, dividing by the weight; exactly zero for a constant column without gaps."""
        return np.sqrt(_ratio(self.squares, self._present))

    def take(self, columns: Ints) -> "Moments":
        """The moments of some columns."""
        return Moments(self.weight, *self._table[:, columns])

    def placed(self, columns: Ints, width: int) -> "Moments":
        """These moments at the given positions among ``width`` columns, of which the others are zero."""
        table = np.zeros((3, width))
        table[:, columns] = self._table
        return Moments(self.weight, *table)

    @property
    def _present(self) -> Floats:
        return np.maximum(self.weight - self.missing, 0)

    @property
    def _table(self) -> Floats:
        return np.array(np.broadcast_arrays(self.means, self.squares, self.missing))


def _centred_sums(X: Block, weights: Floats) -> tuple[Floats, Floats]:
    # Measuring from the heaviest row keeps the digits under any offset, and makes a constant exactly zero.
    heaviest, column = int(weights.argmax()), weights[:, None]
    origin = X.take(slice(heaviest, heaviest + 1)).to_dense()[0]
    if X.is_dense and X.is_compiled:
        sums, raw = (total[:, 0] for total in X.shifted(origin).power_sums(column))
    elif X.is_dense:
        deviations = X.to_dense() - origin
        sums, raw = weights @ deviations, weights @ np.square(deviations, out=deviations)
    else:
        count = min(len(weights), _PROBES)
        is_far = X.take(np.arange(count) * len(weights) // count).centring() != 0
        origin = np.where(is_far, origin, 0)  # shifting a sparse column fills it in
        centred = X.shifted(origin)
        # A sparse cell may be stored in parts, which must be added before they are squared.
        sums, raw = (block.transpose_times(column)[:, 0] for block in (centred, centred.squared()))
    shift = sums / weights.sum()
    squares = raw - sums * shift
    return origin + shift, np.where(squares > 1e-13 * raw, squares, 0 * raw)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    ratio: Floats = np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)
    return ratio
