"""Solving with a positive semi-definite matrix whose columns may be dependent, or nearly so."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from separatrix.core.arrays import Floats, Ints

# Both are eigenvalues after scaling to a unit diagonal, so squares of relative differences in X.
_WEAK = 1e-11  # below this, rounding in the matrix itself could be all that there is
_ALIASED = 1e-20  # below this, rounding in X could be


class Factor:
    """A Cholesky factorisation that is indifferent to units and skips exact dependencies.

    Forming XᵀX squares the condition number, so it cannot tell a duplicate column from one that
    differs in its eighth digit. Given ``product``, which multiplies columns by the same matrix but
    through X, such weak directions are measured again and only the truly empty ones are skipped.
    """

    def __init__(self, matrix: Floats, product: Callable[[Floats], Floats] | None = None) -> None:
        diagonal = matrix.diagonal()
        if not min(diagonal.tolist(), default=0) > 0:
            diagonal = np.where(diagonal > 0, diagonal, 1.0)
        self._scale = diagonal**-0.5
        scaled = matrix * self._scale
        scaled *= self._scale[:, None]
        self._strong: Ints = np.arange(len(matrix))
        self._recovered = self._null = matrix[:, :0].copy()
        self._lower, failed = lapack.dpotrf(scaled, 1)
        self._is_in_order = not failed and self._is_clear()
        if not self._is_in_order:
            self._pivot(scaled, product)

    @property
    def is_well_conditioned(self) -> bool:
        """Whether every direction was clear from the matrix alone."""
        return len(self._strong) == len(self._scale)

    @property
    def weak(self) -> int:
        """How many directions were not."""
        return len(self._scale) - len(self._strong)

    @property
    def null_space(self) -> Floats:
        """Columns that span the skipped directions."""
        return self._null * self._scale[:, None]

    def solve(self, right: Floats) -> Floats:
        """A solution x of ``matrix @ x = right``, for a vector or for columns, with no skipped component."""
        scale = self._scale[:, None]
        scaled = right.reshape(len(right), -1) * scale
        solution = self._solve_strong(scaled)
        if self._recovered.size:
            solution += self._recovered @ (self._recovered.T @ scaled)
        return (solution * scale).reshape(right.shape)

    def inverse_root(self) -> Floats:
        """R such that ``R @ R.T`` is what ``solve`` multiplies by."""
        if self._is_in_order and len(self._scale):
            return np.ascontiguousarray(lapack.dtrtri(self._lower, 1)[0].T * self._scale[:, None])
        root = np.zeros((len(self._scale), len(self._strong)))
        if root.size:
            root[self._strong] = lapack.dtrtri(self._lower, lower=True)[0].T
        return np.asarray(np.hstack([root, self._recovered]) * self._scale[:, None])

    def _is_clear(self) -> bool:
        """Whether the least eigenvalue is above ``_WEAK``. With a unit diagonal it exceeds det/e."""
        if math.prod(self._lower.diagonal().tolist()) ** 2 > 1e3 * _WEAK:
            return True
        return bool(lapack.dpocon(self._lower, 1.0, uplo="L")[0] > _WEAK)

    def _solve_strong(self, right: Floats) -> Floats:
        if self._is_in_order and right.size:
            return np.asarray(lapack.dpotrs(self._lower, right, 1)[0])
        solution = np.zeros(right.shape)
        if len(self._strong):
            solution[self._strong] = lapack.dpotrs(self._lower, right[self._strong], lower=True)[0]
        return solution

    def _pivot(self, scaled: Floats, product: Callable[[Floats], Floats] | None) -> None:
        lower, order, rank, _ = lapack.dpstrf(scaled, tol=_WEAK, lower=True)
        self._strong, weak = order[:rank] - 1, order[rank:] - 1
        self._lower = np.asfortranarray(np.tril(lower[:rank, :rank]))
        directions = -self._solve_strong(scaled[:, weak])
        directions[weak, np.arange(len(weak))] = 1
        is_empty = scaled.diagonal()[weak] <= 0
        if product is None or is_empty.all():
            self._null = directions
            return
        empty, directions = directions[:, is_empty], directions[:, ~is_empty]
        images = product(directions * self._scale[:, None]) * self._scale[:, None]
        directions -= self._solve_strong(images)
        remainder = directions.T @ images
        sizes, axes = np.linalg.eigh((remainder + remainder.T) / 2)
        is_real = sizes > _ALIASED
        self._recovered = directions @ (axes[:, is_real] / np.sqrt(sizes[is_real]))
        self._null = np.hstack([empty, directions @ axes[:, ~is_real]])
