"""Null spaces with exact zeros, so that a vector's support says which columns it involves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.factor import Factor

NOISE = 1e-9
"""A share of a sum's parts, or of a vector's largest entry, below which only rounding is left."""


def cancelled(total: Floats, parts: Floats, noise: float = NOISE) -> Floats:
    """``total``, with zero where it is nothing beside ``parts``, the sum of its terms' sizes."""
    return np.where(np.abs(total) > noise * parts, total, 0.0)


@dataclass(frozen=True, eq=False)
class NullSpace:
    """Columns of ``basis`` span it. Each is 1 at its own pivot and 0 at the other pivots."""

    basis: Floats
    pivots: Ints

    @classmethod
    def of(cls, gram: Floats, product: Callable[[Floats], Floats]) -> "NullSpace":
        """Of a matrix A, from AᵀA and a function that multiplies by AᵀA through A itself."""
        sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))[:, None]
        vectors = Factor(gram, product).null_space * sizes
        if not vectors.shape[1]:
            return cls(vectors, np.zeros(0, np.intp))
        pivots = linalg.lu(vectors, p_indices=True)[0].argsort()[: vectors.shape[1]]
        basis = np.linalg.solve(vectors[pivots].T, vectors.T).T
        basis[pivots] = np.eye(len(pivots))
        return cls(cancelled(basis, np.abs(basis).max(axis=0)) / sizes * sizes[pivots].T, pivots)

    def pivoted_on_last(self, order: Ints) -> "NullSpace":
        """The same space, with pivots as late in ``order`` as they can be."""
        vectors, pivots = self.basis.T.copy(), np.full(len(self.pivots), -1)
        involved = np.count_nonzero(vectors, axis=0) > 0
        for place in order[involved[order]][::-1]:
            holders = np.flatnonzero(vectors[:, place])
            if not len(unused := holders[pivots[holders] < 0]):
                continue
            chosen = unused[np.count_nonzero(vectors[unused], axis=1).argmin()]
            vectors[chosen] /= vectors[chosen, place]
            pivots[chosen], others = place, holders[holders != chosen]
            removed = np.outer(vectors[others, place], vectors[chosen])
            vectors[others] = cancelled(vectors[others] - removed, np.abs(removed))
        kept = np.flatnonzero(pivots >= 0)
        kept = kept[pivots[kept].argsort()]
        return NullSpace(vectors[kept].T, pivots[kept])

    def reduced(self, columns: Floats, noise: float = 0.0) -> Floats:
        """``columns``, moved along this space until they are zero at the pivots."""
        at_pivots = columns[self.pivots]
        return cancelled(columns - self.basis @ at_pivots, np.abs(self.basis) @ np.abs(at_pivots), noise)
