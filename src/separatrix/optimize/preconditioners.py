"""Cheap stand-ins for the Hessian: to speed conjugate gradients, and to bound what they have left."""

from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from separatrix.arrays import Floats
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.objective import Objective

_ROWS_PER_TERM = 4
_DAMPING = 1e-6  # above the rounding of a single-precision block


class Diagonal:
    """The Hessian's diagonal once each class's terms are centred on their curvature-weighted means.

    That centring takes the intercept, which is often the worst-conditioned direction, out exactly.
    """

    def __init__(self, objective: Objective, diagonal: Floats, border: Floats) -> None:
        self._l2, self._intercept = objective.penalty.l2, objective.intercept
        self._means = np.zeros_like(border)
        if objective.intercept:
            np.divide(border[:-1], border[-1], out=self._means[:-1], where=border[-1] > 0)
        self.bends = np.maximum(diagonal - self._means * border, 1e-12 * diagonal)
        self._inverse = _reciprocal(self.bends + self._l2)

    def solve(self, residual: Floats) -> Floats:
        """M⁻¹·r."""
        solution = self._centred(residual) * self._inverse
        if self._intercept:
            solution[-1] -= np.einsum("jk,jk->k", self._means, solution)
        return solution

    def bound(self, residual: Floats, least_share: float) -> float:
        """The most that a gradient r can be worth, if curvature is at least the penalty's plus this
        share of the diagonal. With a share of zero and one score this is the duality gap."""
        squares = np.square(self._centred(residual))
        own = 0.0
        if self._intercept:
            own, squares[-1] = float(squares[-1] @ self._inverse[-1]), 0
        if least_share == 0:
            by_term = squares.sum(axis=1, keepdims=True)
            if (by_term[self._l2 == 0] > 0).any():
                return np.inf
            return (own + float(np.vdot(by_term, _reciprocal(self._l2)))) / 2
        return (own + float(np.vdot(squares, _reciprocal(self._l2 + least_share * self.bends)))) / 2

    def _centred(self, residual: Floats) -> Floats:
        return residual - self._means * residual[-1] if self._intercept else residual


def _reciprocal(values: Floats) -> Floats:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 1e-300)


class Preconditioner(Protocol):
    """A positive definite M near the Hessian."""

    def solve(self, residual: Floats) -> Floats:
        """M⁻¹·r, shaped like θ."""


class ClassBlocks:
    """One dense block for each class, from rows sampled by that class's curvature."""

    def __init__(self, hessian: Hessian) -> None:
        objective = hessian.objective
        size, outputs = objective.shape
        self._scales = np.empty((outputs, size))
        self._inverses = np.empty((outputs, size, size), np.float32)
        diagonal, border = np.empty(objective.shape), np.empty(objective.shape)

        def build(output: int) -> None:
            block = hessian.class_block(output, _ROWS_PER_TERM * size * (1 if outputs > 1 else 2))
            diagonal[:, output], border[:, output] = block.diagonal(), block[-1]
            block.flat[:: size + 1] += objective.penalty.l2[:, 0]
            self._scales[output] = np.sqrt(_reciprocal(block.diagonal()))
            block *= self._scales[output]
            block *= self._scales[output][:, None]
            self._inverses[output] = _inverse_root(block)

        for output in range(outputs):
            build(output)
        self.diagonal = Diagonal(objective, diagonal, border)

    def solve(self, residual: Floats) -> Floats:
        scaled = residual.T * self._scales
        size = np.abs(scaled).max() or 1.0  # keeps a tiny residual within single precision's range
        halfway = self._inverses @ (scaled / size).astype(np.float32)[:, :, None]
        solution = (halfway.transpose(0, 2, 1) @ self._inverses)[:, 0, :]
        return np.ascontiguousarray((solution * self._scales * size).T)


def _inverse_root(block: Floats) -> Floats:
    """L⁻¹ for a block of unit diagonal, damped until it factorises."""
    for damping in _DAMPING * 100.0 ** np.arange(4):
        damped = block.astype(np.float32)
        np.fill_diagonal(damped, 1 + damping)
        lower, failed = lapack.spotrf(damped.T, lower=True, overwrite_a=True)
        if not failed:
            return np.asarray(lapack.strtri(lower, lower=True, overwrite_c=True)[0])
    return np.eye(len(block))
