"""Least squares on one-hot targets: from moments, or by conjugate gradients where rows are too wide."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.checks import require_positive
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Status
from separatrix.datasets import Chunk
from separatrix.learners.base import (
    Estimate,
    Needs,
    TermLearner,
)
from separatrix.learners.closed_form.class_moments import measure
from separatrix.learners.closed_form.roots import (
    dependencies,
    independent_columns,
    lengths,
    noise_floor,
    regression,
)
from separatrix.model.gaussians import ClassMoments
from separatrix.model.scorers import LinearScorer
from separatrix.training.problem import Training

_ALWAYS_FACTORISED = 2_000  # terms
_MOST_FACTORISED = 6_000  # terms, for rows so many and so full that iterating would cost more
_TOLERANCE = 1e-11  # of the gradient, with every column scaled to one length, relative to the start
_MOST_PLAIN_STEPS = 1_000
_MOST_STEPS = 5_000


@dataclass(frozen=True, kw_only=True)
class LeastSquaresLearner(TermLearner):
    """The options of ``LeastSquaresClassifier``."""

    estimator = "LeastSquaresClassifier"
    has_probabilities = False

    alpha: float = 0.0
    class_weight: Any = None

    def __post_init__(self) -> None:
        try:
            if np.ndim(self.alpha) or self.alpha != 0:
                require_positive("alpha", self.alpha)
        except InputError:
            raise InputError(
                option("alpha") + f" must be a finite number, 0 or more, not {self.alpha!r}."
            ) from None
        super().__post_init__()

    @property
    def reference_levels(self) -> str:
        return "none" if self.alpha else "all"

    @property
    def needs(self) -> Needs:
        return Needs(finite_cells=False, class_weight=self.class_weight)

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        census = training.census
        is_heavy = census.rows > census.width and 8 * census.entries > census.width**2
        if census.width <= (_MOST_FACTORISED if is_heavy else _ALWAYS_FACTORISED):
            moments, passes = measure(training, training.centre, pooled=True)
            weights, objective = solve_moments(moments, float(self.alpha))
            mean, result = moments.mean, FitResult(Status.CONVERGED, objective, 0.0, passes, "moments")
        else:
            weights, mean, result = solve_wide(training, float(self.alpha))
        weights -= weights.mean(axis=1, keepdims=True)  # as they do but for rounding: scores then sum to 1
        coefficients, bias = weights.T, census.prior - mean @ weights
        if census.classes == 2:
            coefficients, bias = np.diff(coefficients, axis=0), np.diff(bias)
        scorer = LinearScorer(coefficients, bias, "none", training.centre)
        return Estimate(scorer, result, term_means=training.centre + mean)


def solve_moments(moments: ClassMoments, alpha: float) -> tuple[Floats, float]:
    """The coefficients, of shape (D, K), and the objective that they reach.

    The root of the total scatter stands in for the centred rows. Only its last K rows have targets.
    """
    root, classes = moments.total_root, len(moments.weights)
    targets = np.zeros((len(root), classes))
    targets[-classes:] = np.sqrt(moments.weights)[:, None] * (np.eye(classes) - moments.shares)
    noise = noise_floor(root, moments.levels())
    weights = np.zeros((root.shape[1], classes))
    if alpha:
        varying = np.flatnonzero(lengths(root) > noise)
        ridge, no_target = np.sqrt(alpha) * np.eye(len(varying)), np.zeros((len(varying), classes))
        weights[varying] = regression(np.vstack([root[:, varying], ridge]), np.vstack([targets, no_target]))
    else:
        kept = independent_columns(root, noise)
        weights[kept], weights[np.delete(np.arange(len(weights)), kept)] = _shortest(
            regression(root[:, kept], targets), dependencies(root, noise, kept)
        )
    return weights, float(np.square(root @ weights - targets).sum() + alpha * np.square(weights).sum())


def _shortest(solution: Floats, made: Floats) -> tuple[Floats, Floats]:
    """Share a solution on the kept columns with those ``made`` from them, for the least total length."""
    left, sizes, right = np.linalg.svd(made, full_matrices=False)
    moved = right.T @ ((sizes / np.hypot(1, sizes) / np.hypot(1, sizes))[:, None] * (left.T @ solution))
    return solution - made @ moved, moved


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
    result = FitResult(Status.CONVERGED, problem.objective(weights), None, problem.passes, "cg")
    if not is_done:
        remedy = (
            f"The columns are too nearly dependent for {_MOST_STEPS:,} steps. Raise "
            + option("alpha")
            + ", say to 1."
        )
        result = replace(result, status=Status.MAX_ITER, message=remedy)
    elif is_underdetermined and not is_shortest:
        warn(
            option("X")
            + " has more columns than rows, so many fits are equally good. It is too badly conditioned to "
            "find the one with the shortest coefficients. Set "
            + option("alpha")
            + " to make the answer unique."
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
            curvature = np.einsum("jk,jk->k", direction, image)
            length = np.divide(current, curvature, out=np.zeros(len(curvature)), where=curvature > 0)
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
