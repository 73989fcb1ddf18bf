"""Least squares by conjugate gradients, for rows too wide for a matrix of cross-products."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.errors import warn
from separatrix.core.result import FitResult
from separatrix.datasets import Chunk
from separatrix.training.problem import Training

_TOLERANCE = 1e-11  # of the gradient, with every column scaled to one length, relative to the start
_MOST_PLAIN_STEPS = 1_000
_MOST_STEPS = 5_000


def solve_wide(training: Training, alpha: float) -> tuple[Floats, Floats, FitResult]:
    """The coefficients (D, K), the mean row measured from the training offsets, and how the fit ended.

    Steps from zero in the user's units stay in the span of the rows, and so find the shortest solution.
    Where those units make them crawl, steps in scaled columns finish the job.
    """
    problem = _Problem(training, alpha)
    weights: Floats = np.zeros(problem.start.shape)
    is_done, is_underdetermined = False, np.count_nonzero(problem.scales) >= training.census.rows
    if not alpha:
        most_steps = _MOST_STEPS if is_underdetermined else _MOST_PLAIN_STEPS
        weights, is_done = problem.descend(weights, np.sign(problem.scales), most_steps)
    is_shortest = is_done or alpha > 0
    if not is_done:
        weights, is_done = problem.descend(weights, problem.scales, _MOST_STEPS)
    result = FitResult("converged", problem.objective(weights), None, problem.passes, "cg")
    if not is_done:
        remedy = f"The columns are too nearly dependent for {_MOST_STEPS:,} steps. Raise alpha, say to 1."
        result = replace(result, status="max_iter", message=remedy)
    elif is_underdetermined and not is_shortest:
        warn(
            "X has more columns than rows, so many fits are equally good. It is too badly conditioned to "
            "find the one with the shortest coefficients. Set alpha to make the answer unique."
        )
    return np.hstack([-weights, weights]) if weights.shape[1] == 1 else weights, problem.mean, result


@dataclass(frozen=True, eq=False)
class _Sums:
    """Xᵀr, Σr and Σr² for the weighted residuals r of some rows."""

    products: Floats
    totals: Floats
    squares: float

    @classmethod
    def of(cls, chunk: Chunk, weights: Floats, bias: Floats, targets: Floats | None) -> "_Sums":
        residuals = chunk.X.times(weights) + bias
        if targets is not None:
            residuals -= targets[chunk.labels]
        weighted = residuals if chunk.weights is None else residuals * chunk.weights[:, None]
        squares = float(np.vdot(weighted, residuals))
        return cls(chunk.X.transpose_times(weighted), weighted.sum(axis=0), squares)

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.products + other.products, self.totals + other.totals, self.squares + other.squares)


def _shifted(chunk: Chunk, centre: Floats) -> Chunk:
    return replace(chunk, X=chunk.X.shifted(centre))


class _Problem:
    """The centred problem. Two classes need only the second's target."""

    def __init__(self, training: Training, alpha: float) -> None:
        census, squares = training.census, training.moments.squares
        self._alpha, self.passes = alpha, 1.0
        self._rows = training.rows.coarse().derive(partial(_shifted, centre=training.centre))
        self._targets = (np.eye(census.classes) - census.prior)[:, int(census.classes == 2) :]
        self.scales = np.divide(1, squares + alpha, out=np.zeros(census.width), where=squares > 0)
        self.mean = np.zeros(census.width)
        ones = self._sums(np.zeros((census.width, 1)), -np.ones((census.classes, 1)))
        self.mean = ones.products[:, 0] / ones.totals
        self.start = self._gradient(np.zeros((census.width, self._targets.shape[1])), self._targets)
        # A class that no column tells apart starts with a gradient of mere rounding.
        self._goal = _TOLERANCE**2 * np.maximum(self._sizes(self.start), 1e-6 * census.class_weights.min())

    def objective(self, weights: Floats) -> float:
        """The squared error of all K scores, plus the penalty."""
        value = self._sums(weights, self._targets).squares + self._alpha * float(np.square(weights).sum())
        return value * (2 if weights.shape[1] == 1 else 1)

    def descend(self, weights: Floats, scales: Floats, most_steps: int) -> tuple[Floats, bool]:
        """Conjugate gradients for each target at once, preconditioned by ``scales``."""
        residual = -self._gradient(weights, self._targets)
        direction, previous = np.zeros(weights.shape), np.ones(weights.shape[1])
        for _ in range(most_steps):
            if not (is_active := self._sizes(residual) > self._goal).any():
                return weights, True
            scaled = residual * scales[:, None]
            current = np.einsum("jk,jk->k", residual, scaled)
            direction = (scaled + direction * (current / previous)) * is_active
            image = self._gradient(direction, None)
            bend = np.einsum("jk,jk->k", direction, image)
            length = np.divide(current, bend, out=np.zeros(len(bend)), where=bend > 0)
            weights, residual = weights + length * direction, residual - length * image
            previous = np.where(is_active, current, 1.0)
            progress.report(f"pass {self.passes:.0f}")
        return weights, False

    def _sizes(self, gradient: Floats) -> Floats:
        return np.asarray(self.scales @ np.square(gradient))

    def _gradient(self, weights: Floats, targets: Floats | None) -> Floats:
        sums = self._sums(weights, targets)
        return np.asarray(sums.products - np.outer(self.mean, sums.totals) + self._alpha * weights)

    def _sums(self, weights: Floats, targets: Floats | None) -> _Sums:
        self.passes += 1
        function = partial(_Sums.of, weights=weights, bias=-self.mean @ weights, targets=targets)
        return self._rows.reduce(function, result_bytes=weights.nbytes)
