"""Second derivatives of a loss with respect to each row's scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Protocol, Self

import numpy as np

from separatrix.blocks import Rows
from separatrix.blocks.readiness import if_ready
from separatrix.core.arrays import Floats, Ints

_STEEPEST = 40.0  # a normal tail underflows before it decays faster than this


class RowCurvature(Protocol):
    """One weighted, positive semi-definite K × K matrix for each row."""

    def times(self, changes: Floats) -> Floats:
        """Apply each row's matrix to changes of score, of shape (N, M, K), which it may overwrite."""

    def diagonal(self) -> Floats:
        """Shape (N, K)."""

    def terms(self) -> Iterator[tuple[Floats, Floats]]:
        """Pairs (d, u), d ≥ 0 of shape (N,), such that row i's matrix is Σ d[i]·u uᵀ."""

    def largest_move(self, changes: Floats) -> float:
        """The largest of these (N, K) changes of score, among scores in which the loss has curvature."""

    def take(self, rows: Rows, factors: Floats | float = 1.0) -> Self:
        """The given rows, each multiplied by its factor."""


@dataclass(frozen=True, eq=False)
class ScalarCurvature:
    """For losses of one score: ``values`` has shape (N,)."""

    values: Floats

    def times(self, changes: Floats) -> Floats:
        changes *= self.values[:, None, None]
        return changes

    def diagonal(self) -> Floats:
        return self.values[:, None]

    def terms(self) -> Iterator[tuple[Floats, Floats]]:
        yield self.values, np.ones(1)

    def largest_move(self, changes: Floats) -> float:
        return float(np.abs(changes[:, 0]).max(where=self.values > 0, initial=0.0))

    def take(self, rows: Rows, factors: Floats | float = 1.0) -> "ScalarCurvature":
        return ScalarCurvature(self.values[rows] * factors)


@dataclass(frozen=True, eq=False)
class TailCurvature(ScalarCurvature):
    """Counts each move in lengths over which the row's slope decays, as a logistic slope does in 1.

    In a normal tail Newton's steps shrink like 1/z, which would otherwise pass for convergence.
    """

    slopes: Floats

    def largest_move(self, changes: Floats) -> float:
        rates = np.divide(self.values, np.abs(self.slopes), out=np.ones(len(changes)), where=self.slopes != 0)
        return super().largest_move(changes * np.clip(rates, 1, _STEEPEST)[:, None])

    def take(self, rows: Rows, factors: Floats | float = 1.0) -> "TailCurvature":
        return TailCurvature(self.values[rows] * factors, self.slopes[rows] * factors)


@dataclass(frozen=True, eq=False)
class SoftmaxCurvature:
    """``weight·(diag(p) − p pᵀ)``, arranged so that nothing cancels when one probability rounds to 1."""

    probabilities: Floats
    weights: Floats
    compiled: bool = False

    @cached_property
    def _likeliest(self) -> tuple[Ints, Ints]:
        return np.arange(len(self.weights)), self.probabilities.argmax(axis=1)

    def times(self, changes: Floats) -> Floats:
        rows, likeliest = self._likeliest
        if self.compiled:
            from separatrix.optimize.losses.loss_kernels import softmax_curvature_times

            changes = np.ascontiguousarray(changes)
            if if_ready(softmax_curvature_times, self.probabilities, self.weights, likeliest, changes):
                return changes
        changes -= changes[rows, :, likeliest][:, :, None]
        changes -= np.einsum("ik,imk->im", self.probabilities, changes)[:, :, None]
        changes *= (self.probabilities * self.weights[:, None])[:, None, :]
        return changes

    def diagonal(self) -> Floats:
        others = self.probabilities.copy()
        others[self._likeliest] = 0
        rest = others.sum(axis=1)
        np.subtract(1, self.probabilities, out=others)
        others[self._likeliest] = rest
        others *= self.probabilities
        others *= self.weights[:, None]
        return others

    def terms(self) -> Iterator[tuple[Floats, Floats]]:
        by_class = np.ascontiguousarray(self.probabilities.T)
        for first, second in combinations(range(len(by_class)), 2):
            contrast = np.zeros(len(by_class))
            contrast[first], contrast[second] = 1, -1
            yield self.weights * by_class[first] * by_class[second], contrast

    def largest_move(self, changes: Floats) -> float:
        relative = np.abs(changes - changes[self._likeliest][:, None])
        return float(relative.max(where=self.probabilities * self.weights[:, None] > 0, initial=0.0))

    def take(self, rows: Rows, factors: Floats | float = 1.0) -> "SoftmaxCurvature":
        return SoftmaxCurvature(self.probabilities[rows], self.weights[rows] * factors, self.compiled)
