"""The interface of a matrix of features."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from separatrix.core.arrays import Floats, Ints

Rows: TypeAlias = slice | Ints
Csr: TypeAlias = Any


class Block(ABC):
    """A read-only matrix X of N rows and D terms. Every product comes back as a new float64 array."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """(N, D)."""

    @property
    @abstractmethod
    def entries(self) -> int:
        """How many values are stored: the cost of one product with a vector."""

    @property
    def is_compiled(self) -> bool:
        """Whether some of this block runs in kernels, so that a solver may load its own at little cost."""
        return False

    @property
    def reads_once(self) -> bool:
        """Whether ``gram_times`` and ``power_sums`` of one column need no cutting to stay in cache."""
        return False

    @property
    def gram_cost(self) -> float:
        """Roughly what ``gram`` costs, in the unit of ``entries``."""
        return 1.5 * self.entries**2 / max(self.shape[0], 1)

    @abstractmethod
    def times(self, weights: Floats) -> Floats:
        """X·W, for W of shape (D, K)."""

    @abstractmethod
    def transpose_times(self, residuals: Floats) -> Floats:
        """Xᵀ·R, for R of shape (N, K)."""

    @abstractmethod
    def gram(self, row_weights: Floats) -> Floats:
        """Xᵀ·diag(d)·X, for d ≥ 0 of shape (N,)."""

    @abstractmethod
    def squared(self) -> "Block":
        """X with every value squared."""

    @abstractmethod
    def take(self, rows: Rows) -> "Block":
        """The given rows; a slice shares memory with this block."""

    @abstractmethod
    def shifted(self, centre: Floats) -> "Block":
        """X − centre, subtracted before any product so that a large offset costs no digits.

        Sparse storage grows by one value a row for each non-zero of ``centre``.
        """

    @abstractmethod
    def centring(self) -> Floats:
        """A centre for ``shifted``: the median of columns that lie far from zero, else zero."""

    @abstractmethod
    def to_dense(self) -> Floats:
        """An (N, D) array, which may be the user's own: do not write to it."""

    @abstractmethod
    def to_sparse(self) -> Csr:
        """A CSR array, which may share the user's memory: do not write to it."""

    @abstractmethod
    def compiled(self) -> "Block":
        """The same matrix, with products that run in compiled kernels."""

    def bordered_gram(self, row_weights: Floats) -> Floats:
        """``gram``, as if X had a last column of ones."""
        total = np.empty((self.shape[1] + 1,) * 2)
        total[:-1, :-1] = self.gram(row_weights)
        total[-1, :-1] = total[:-1, -1] = self.transpose_times(row_weights[:, None])[:, 0]
        total[-1, -1] = row_weights.sum()
        return total

    def rough(self, rows: Ints, outputs: int) -> "Block":
        """The given rows, for products with so many columns that may be single precision: curvature only."""
        return self.take(rows)

    def rough_gram(self, rows: Ints, row_weights: Floats) -> Floats:
        """``bordered_gram`` of the given rows, perhaps in single precision: for preconditioning only."""
        return self.take(rows).bordered_gram(row_weights)

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Xᵀ·R and (X∘X)ᵀ·R, for preconditioning: a cell stored in two parts may be squared in parts."""
        return self.transpose_times(residuals), self.squared().transpose_times(residuals)

    def square_times(self, weights: Floats) -> Floats:
        """(X∘X)·W."""
        return self.squared().times(weights)

    def gram_times(self, row_weights: Floats, vector: Floats, bias: float) -> tuple[Floats, float]:
        """Xᵀ·r and Σr for r = d∘(X·v + bias), with v of shape (D, 1). Kernels do it in one read."""
        residuals = (self.times(vector) + bias) * row_weights[:, None]
        return self.transpose_times(residuals), float(residuals.sum())
