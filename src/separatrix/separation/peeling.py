"""The constraints ``A·w ≥ 0`` that one coordinate alone makes strict, as a rare word or level does.

A column that has one sign separates its rows at no cost to the others. Without those rows more columns have
one sign, and a few such rounds leave little of a text for any solver.
"""

from dataclasses import dataclass

import numpy as np

from separatrix.blocks.base import Csr
from separatrix.core.arrays import Floats, Ints

_MOST_ROUNDS = 30
_CLEAR = 1e-6  # of the sizes of a margin's terms, which keeps it far above their rounding


@dataclass(frozen=True, eq=False)
class Peeling:
    """For each round, the rows that it took and each column's sign, or 0; and the rows that are ``left``.

    >>> import scipy.sparse as sp
    >>> A = sp.csr_array([[1.0, -9, 0], [0, 1, 1], [0, 0, 1], [0, 0, -1]])
    >>> peeling = Peeling.of(A)
    >>> peeling.left.tolist(), (A @ peeling.completed(np.zeros(3))).round(3).tolist()
    ([2, 3], [1.0, 1.0, 0.0, 0.0])
    """

    rounds: list[tuple[Csr, Floats]]
    left: Ints

    @classmethod
    def of(cls, A: Csr) -> "Peeling":
        """As many rounds as find anything."""
        rounds: list[tuple[Csr, Floats]] = []
        left = np.arange(A.shape[0])
        while len(left) and len(rounds) < _MOST_ROUNDS:
            signs = np.zeros((2, A.shape[1]))
            signs[0, A.indices[A.data > 0]] = signs[1, A.indices[A.data < 0]] = 1
            if not (is_taken := A @ (signs := signs[0] - signs[1]) > 0).any():
                break
            rounds.append((A[is_taken], signs))
            A, left = A[~is_taken], left[~is_taken]
        return cls(rounds, left)

    def completed(self, direction: Floats) -> Floats:
        """``direction``, made strict on the rows that were taken. The margins of those left stay the same."""
        direction = direction.copy()
        for rows, signs in reversed(self.rounds):  # a round's columns are zero in all later rows
            lacks = 1 + _CLEAR * (abs(rows) @ np.abs(direction)) - rows @ direction
            steps = np.zeros(len(signs))
            np.maximum.at(steps, rows.indices, (lacks / (rows @ signs)).repeat(np.diff(rows.indptr)))
            direction += steps * signs
        return direction
