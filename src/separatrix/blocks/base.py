"""The interface of a matrix of features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from separatrix.core.arrays import Array, Bools, Floats, Ints
from separatrix.core.threads import even_runs

Rows: TypeAlias = slice | Ints
Csr: TypeAlias = Any

_MOST_SCORES = 20_000  # held at once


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
    def is_dense(self) -> bool:
        """Whether every cell is stored, so that ``to_dense`` and ``shifted`` fill nothing in."""
        return False

    @property
    def spans(self) -> Sequence[tuple["Block", Rows]]:
        """Each part that has one kind of storage, with the terms that it holds."""
        return [(self, slice(0, self.shape[1]))]

    @property
    def is_compiled(self) -> bool:
        """Whether some of this block runs in kernels, so that a solver may load its own at little cost."""
        return False

    @property
    def can_fuse(self) -> bool:
        """Whether one kernel can make a whole pass: its parts are compiled, and of different kinds."""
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
    def absolute(self) -> "Block":
        """X without its signs."""

    @abstractmethod
    def take_terms(self, terms: Ints) -> "Block":
        """The given columns, which may share memory with this block."""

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

    def stored(self) -> Array | Csr:
        """The matrix at the least cost, not to be written to: an array if ``is_dense``, else CSR.

        It may be float32, and CSR may have unsorted indices and cells stored in parts.
        """
        return self.to_sparse()

    def without_empty_terms(self) -> tuple["Block", Ints]:
        """X without the terms of which it stores no value, though one always stays; and the terms left."""
        return self, np.arange(self.shape[1])

    def without_unseen(self) -> tuple["Block", Bools | None]:
        """X without the blends that stand for unseen levels, and by row and coded column where any were."""
        return self, None

    def extremes(self) -> tuple[Floats, Floats]:
        """Each term's least and greatest value."""
        least, greatest = np.empty((2, self.shape[1]))
        for part, terms in self.spans:
            if part.is_dense:
                values = part.to_dense()
                least[terms], greatest[terms] = values.min(axis=0), values.max(axis=0)
            else:
                matrix = part.to_sparse().tocsc()
                least[terms], greatest[terms] = (m.toarray().ravel() for m in (matrix.min(0), matrix.max(0)))
        return least, greatest

    def bordered_gram(self, row_weights: Floats) -> Floats:
        """``gram``, as if X had a last column of ones."""
        total = np.empty((self.shape[1] + 1,) * 2)
        total[:-1, :-1] = self.gram(row_weights)
        total[-1, :-1] = total[:-1, -1] = self.transpose_times(row_weights[:, None])[:, 0]
        total[-1, -1] = row_weights.sum()
        return total

    def rounded(self, outputs: int) -> "Block":
        """The same rows, if need be with only three digits, for many quick products with so many columns."""
        return self

    @property
    def rounding(self) -> float:
        """How far out its products may take each value to be, relative to that value."""
        return 0.0

    def runs_for(self, outputs: int) -> list[slice]:
        """Runs of rows whose scores take little room, alone or beside the coefficients."""
        return even_runs(self.shape[0], self.shape[0] // max(_MOST_SCORES // outputs, self._least_run) + 1)

    @property
    def _least_run(self) -> int:
        """Rows enough to repay what a product does for each term."""
        return max(self.shape[1] // 4, 200)

    def largest_score(self, theta: Floats) -> float:
        """The greatest size in X·W, where a further row of θ = (W; b) is added to each."""
        width, sizes = self.shape[1], [0.0]
        for run in (runs := self.runs_for(theta.shape[1])):
            scores = (self if len(runs) == 1 else self.take(run)).times(theta[:width])
            scores += theta[width:].sum(axis=0)
            sizes += [scores.max(initial=0), -scores.min(initial=0)]
        return float(np.max(sizes))

    def rough_gram(self, rows: Ints, row_weights: Floats) -> Floats:
        """``bordered_gram`` of the given rows, perhaps as float32: for preconditioning only."""
        return self.take(rows).bordered_gram(row_weights)

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Xᵀ·R and (X∘X)ᵀ·R, for preconditioning: a cell stored in two parts may be squared in parts."""
        return self.transpose_times(residuals), self.squared().transpose_times(residuals)

    def add_power_sums(self, residuals: Floats, total: Floats) -> Floats:
        """``total``, which is C-ordered and of shape (D, 2, K), with those two added to it."""
        for at, sums in enumerate(self.power_sums(residuals)):
            total[:, at] += sums
        return total

    def square_times(self, weights: Floats) -> Floats:
        """(X∘X)·W."""
        return self.squared().times(weights)

    def gram_times(self, row_weights: Floats, vector: Floats, bias: float) -> tuple[Floats, float]:
        """Xᵀ·r and Σr for r = d∘(X·v + bias), with v of shape (D, 1). Kernels do it in one read."""
        residuals = (self.times(vector) + bias) * row_weights[:, None]
        return self.transpose_times(residuals), float(residuals.sum())
