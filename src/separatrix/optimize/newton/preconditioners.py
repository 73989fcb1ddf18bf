"""Cheap stand-ins for the Hessian: to speed conjugate gradients, and to bound what they have left."""

from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from separatrix.core.arrays import Array, Floats
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.objective import Objective

_LEAST_SHARE = 1e-12  # the least curvature, relative to the diagonal, that an unpenalised direction may hide
_ROWS_PER_TERM = 8
_ROWS_PER_SPARSE_TERM = 80
_DAMPING = 1e-6  # above the rounding of a single-precision block


class CentredDiagonal:
    """The Hessian's diagonal once each class's terms are centred on their curvature-weighted ``means``.

    That centring takes the intercept, which is often the worst-conditioned direction, out exactly.
    The sums are those of ``Hessian.diagonal_and_border``, and the ``border`` is overwritten. A term whose
    curvature is infinite is held still.
    """

    def __init__(self, objective: Objective, raw: Array, border: Array) -> None:
        self._project, self.means = objective.without_free_direction, None
        if objective.intercept:
            self._totals = border[-1].copy()
            self.means = np.multiply(border, _invert(self._totals.copy()), out=border)
            self.means[-1] = 0
        entries = self._entries(raw)
        entries += objective.penalty.l2
        if objective.intercept and not objective.may_run_away:
            # The other classes' rounding would steer the intercept of one that has next to no weight.
            np.maximum(entries[-1], _LEAST_SHARE * entries[-1].max(), out=entries[-1])
        self.inverse = _invert(entries)

    def solve(self, residual: Floats) -> Floats:
        """M⁻¹·r."""
        solution = self._centred(residual)
        solution *= self.inverse
        if self.means is not None:
            solution[-1] -= np.einsum("jk,jk->k", self.means, solution)
        return self._project(solution)

    def _entries(self, raw: Array) -> Floats:
        """Those of the loss, once centred."""
        if self.means is None:
            return np.array(raw)
        entries: Floats = self.means * -self._totals
        entries *= self.means
        entries += raw
        least = _LEAST_SHARE if entries.itemsize == 8 else _DAMPING
        np.maximum(entries, least * raw, out=entries)
        return entries

    def _centred(self, residual: Floats) -> Floats:
        if self.means is None:
            return residual.copy("K")
        centred: Floats = self.means * -residual[-1]
        centred += residual
        return centred


class Diagonal(CentredDiagonal):
    """One that keeps the ``raw`` diagonal, and so can also tell what a gradient is worth."""

    def __init__(self, objective: Objective, sums: Iterable[Array]) -> None:
        self.raw, border = sums
        self._l2, self._width = objective.penalty.l2, objective.census.width
        super().__init__(objective, self.raw, border)

    @cached_property
    def _worth(self) -> Floats:
        worth = self._entries(self.raw)
        worth *= _LEAST_SHARE
        worth += self._l2
        _invert(worth)
        worth[self._width :] = self.inverse[self._width :]
        return worth

    def estimate(self, residual: Floats) -> float:
        """The most that a gradient is worth, unless some direction has next to no curvature."""
        centred = self._centred(residual)
        return float(np.einsum("jk,jk,jk->", centred, centred, self._worth)) / 2

    def proof(self, gradient: Floats) -> float:
        """The most that a gradient is worth, from the penalty's curvature alone: a duality gap."""
        strengths = self._l2[: self._width, 0]
        if not strengths.all():
            return np.inf
        terms, intercept = np.split(self._centred(gradient), [self._width])
        own = float((np.square(intercept) * self.inverse[self._width :]).sum())
        return (own + float(np.einsum("jk,jk->j", terms, terms) @ (1 / strengths))) / 2

    def trace(self) -> float:
        """Of M⁻¹ times the loss's Hessian, for one score: about the number of terms."""
        return float(
            (np.where(self.inverse > 0, self._entries(self.raw), 0) * self.inverse).sum(axis=0).max()
        )


def _invert(values: Floats) -> Floats:
    """In place. What has no reciprocal becomes zero."""
    values[~(values > (1e-300 if values.itemsize == 8 else 1e-30))] = np.inf
    return np.reciprocal(values, out=values)


class Preconditioner(Protocol):
    """A positive definite M near the Hessian."""

    def solve(self, residual: Floats) -> Floats:
        """M⁻¹·r, shaped like θ and without softmax's free direction."""


class ClassBlocks:
    """One dense block for each class, from rows sampled by that class's curvature.

    With ``core`` the blocks cover only that many of the commonest terms, which is where sparse data
    holds its correlations. The other terms get their diagonal.
    """

    def __init__(self, hessian: Hessian, diagonal: Diagonal, core: int | None = None) -> None:
        objective = hessian.objective
        self._project = objective.without_free_direction
        (size, outputs), strengths = objective.shape, objective.penalty.l2
        terms = None if core is None else hessian.commonest_terms(core)
        self._core = np.arange(size)
        if terms is not None:
            self._core = np.append(terms, self._core[objective.census.width :])
        rows = len(self._core) * (_ROWS_PER_TERM if core is None else _ROWS_PER_SPARSE_TERM)
        self._outside = _invert(diagonal.raw + strengths)
        self._scales = np.empty((outputs, len(self._core)))
        self._factors: list[Array] = []
        for output in range(outputs):
            block = hessian.class_block(output, rows, terms)
            # The sample may miss a rare term, whose true diagonal is known.
            entries = np.maximum(block.diagonal(), diagonal.raw[self._core, output] / 2)
            self._scales[output] = np.sqrt(_invert(entries + strengths[self._core, 0]))
            block *= self._scales[output]
            block *= self._scales[output][:, None]
            self._factors.append(lower_factor(block))

    def solve(self, residual: Floats) -> Floats:
        scaled = residual[self._core].T * self._scales
        size = np.abs(scaled).max() or 1.0  # keeps a tiny residual within single precision's range
        inside = (scaled / size).astype(np.float32, order="C")
        for lower, line in zip(self._factors, inside, strict=True):
            line[:] = solve_with(lower, line[:, None])[:, 0]
        solution = residual * self._outside
        solution[self._core] = (inside * self._scales * size).T
        return self._project(solution)


def solve_with(lower: Array, right: Array) -> Array:
    """Solve with a single-precision Cholesky factor. LAPACK would repack it even for one column."""
    if right.shape[1] > 1:
        return np.asarray(lapack.spotrs(lower, right, lower=True)[0])
    half = blas.strsv(lower, right[:, 0], lower=True)
    return np.asarray(blas.strsv(lower, half, lower=True, trans=True))[:, None]


def lower_factor(block: Floats) -> Array:
    """The Cholesky factor of a block of unit diagonal, damped until it factorises."""
    for damping in _DAMPING * 100.0 ** np.arange(4):
        damped = block.astype(np.float32)
        np.fill_diagonal(damped, 1 + damping)
        lower, failed = lapack.spotrf(damped.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return np.asarray(lower)
    return np.eye(len(block), dtype=np.float32, order="F")
