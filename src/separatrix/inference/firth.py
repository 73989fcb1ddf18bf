"""Firth's fit: the logistic or softmax likelihood times Jeffreys' prior, √det(information)."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack, solve_triangular

from separatrix.blocks import DenseBlock
from separatrix.core.arrays import Floats, Ints
from separatrix.core.result import Status
from separatrix.datasets import Response
from separatrix.model.scorers import normalised
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import scores

_BEYOND_DOUBT = -700.0  # a log-probability
_IN_CACHE = 1 << 17  # values
_MEMORY = 12
_NEAR = 0.5  # a gap under which curvature is steady enough to learn from past steps
_ROUNDING = 1e-13


class FirthPoint(NamedTuple):
    """The negative penalised log-likelihood at φ, which is infinite where the information is singular.

    ``lower`` is the Cholesky factor of an approximate Hessian, exact for a saturated model.
    """

    phi: Floats
    value: float
    loss: float
    gradient: Floats
    lower: Floats

    def solve(self, right: Floats) -> Floats:
        """The approximate Hessian's inverse times a vector."""
        return np.asarray(lapack.dpotrs(self.lower, right, lower=True)[0])


class Surface(Protocol):
    """A function that ``descend`` can minimise."""

    def evaluate(self, phi: Floats) -> FirthPoint:
        """Value, gradient and approximate curvature."""


@dataclass(frozen=True, eq=False)
class FirthProblem:
    """The fit in orthonormal columns ``Z = X̃[:, kept]·triangle⁻¹``, which changes nothing but the rounding.

    Its parameters φ are those of each class less the first, class by class in one vector. ``start``
    has the scores of the θ that the problem was made for.
    """

    Z: Floats
    response: Response
    classes: int
    kept: Ints
    triangle: Floats
    objective: Objective
    start: Floats

    @classmethod
    def of(cls, objective: Objective, aliased: Ints | None, theta: Floats) -> "FirthProblem":
        """The problem of an unpenalised objective in memory, scaled for use near θ."""
        whole = objective.rows.in_memory()
        assert whole is not None
        if whole.weights is not None:
            whole = whole.take(np.flatnonzero(whole.weights))
        kept = np.delete(np.arange(objective.shape[0]), [] if aliased is None else aliased)
        design = np.hstack([whole.X.to_dense(), np.ones((len(whole), int(objective.intercept)))])[:, kept]
        contrasts = scores(whole.X, theta if theta.shape[1] == 1 else theta[:, 1:] - theta[:, :1])
        # A row that an extreme cell has put beyond all doubt must not set its column's scale.
        is_open = (_log_probabilities(contrasts, whole.response) > _BEYOND_DOUBT).sum(axis=1) > 1
        scales = whole.row_weights * np.where(is_open, 1, 1e-24)
        triangle = np.asarray(np.linalg.qr(design * np.sqrt(scales)[:, None], mode="r"))
        Z = solve_triangular(triangle, design.T, trans="T", overwrite_b=True, check_finite=False).T
        start = ((contrasts * scales[:, None]).T @ Z).ravel()
        response = deepcopy(whole.response)  # a profile may be made after the user has changed these arrays
        return cls(Z, response, objective.census.classes, kept, triangle, objective, start)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.kept) * (self.classes - 1)

    def theta(self, phi: Floats) -> Floats:
        """The θ that φ stands for, with zeros for aliased terms."""
        theta = np.zeros(self.objective.shape)
        theta[self.kept, 1 - self.classes :] = solve_triangular(
            self.triangle, phi.reshape(self.classes - 1, -1).T
        )
        return self.objective.without_free_direction(theta)

    def evaluate(self, phi: Floats) -> FirthPoint:
        """Value, gradient and curvature. Arrays have a row for each class, or for each pair of them."""
        logs = _log_probabilities((phi.reshape(self.classes - 1, -1) @ self.Z.T).T, self.response).T
        probabilities, weights = np.exp(logs), self._weights
        loss = -float(weights @ logs.take(self._true))
        lower, failed = lapack.dpotrf(self._information(probabilities, weights), lower=True)
        if failed or not math.isfinite(loss) or not lower.diagonal().min() > 1e-140:
            return FirthPoint(phi, math.inf, loss, phi, lower)
        inverse = lapack.dtrtri(lower, lower=True)[0]
        spreads = self._spreads(probabilities, inverse.T @ inverse)
        twice_leverage = (probabilities * spreads).sum(axis=0)
        slopes = probabilities * (1 - (spreads - twice_leverage) / 2)
        slopes.reshape(-1)[self._true] -= 1
        gradient = ((slopes[1:] * weights) @ self.Z).ravel()
        # The prior acts like half a row of each class added to each cell of a saturated model.
        padded = weights * (1 + twice_leverage * (self.classes / (4 * (self.classes - 1))))
        curvature, failed = lapack.dpotrf(self._information(probabilities, padded), lower=True)
        value = loss - float(np.log(lower.diagonal()).sum()) - self._log_scale
        is_usable = not failed and math.isfinite(gradient.sum())
        return FirthPoint(phi, value if is_usable else math.inf, loss, gradient, curvature)

    @cached_property
    def _log_scale(self) -> float:
        """What the change of columns took from half the log-determinant."""
        return (self.classes - 1) * float(np.log(np.abs(self.triangle.diagonal())).sum())

    @cached_property
    def _weights(self) -> Floats:
        return self.response.row_weights

    @cached_property
    def _true(self) -> Ints:
        """The flat position of each row's own class."""
        return self.response.labels.astype(np.intp) * len(self.Z) + np.arange(len(self.Z))

    @cached_property
    def _pairs(self) -> list[tuple[Ints, Ints, Floats]]:
        """Every pair of classes, in batches: the first of each, the second, and both as unit columns."""
        pairs, step = np.array(np.triu_indices(self.classes, 1)), max(_IN_CACHE // len(self.Z), 1)
        batches = np.split(pairs, range(step, pairs.shape[1], step), axis=1)
        return [(first, second, np.eye(self.classes)[:, [*first, *second]]) for first, second in batches]

    @cached_property
    def _squares(self) -> Floats | None:
        """Each row's products of two cells, if they are few. One product then serves all pairs of classes."""
        rows, width = self.Z.shape
        is_small = rows * width**2 <= _IN_CACHE
        return (self.Z[:, :, None] * self.Z[:, None]).reshape(rows, -1) if is_small else None

    def _information(self, probabilities: Floats, weights: Floats) -> Floats:
        """Summed over pairs of classes, so that nothing cancels when a probability rounds to 1."""
        count, width = self.classes, len(self.kept)
        total = np.zeros((count, count, width * width))
        for first, second, _ in self._pairs:
            shares = probabilities.take(first, axis=0) * probabilities.take(second, axis=0) * weights
            if self._squares is None:
                total[first, second] = [DenseBlock(self.Z).gram(each).ravel() for each in shares]
            else:
                total[first, second] = shares @ self._squares
        total = -total - total.transpose(1, 0, 2)
        total.reshape(count * count, -1)[:: count + 1] -= total.sum(axis=1)
        return total[1:, 1:].reshape(count - 1, -1, width, width).transpose(0, 2, 1, 3).reshape(self.size, -1)

    def _spreads(self, probabilities: Floats, covariance: Floats) -> Floats:
        """For each class and row, the variance of its score less another's, averaged over the others."""
        count, width = self.classes, len(self.kept)
        blocks = np.zeros((count, count, width, width))
        blocks[1:, 1:] = covariance.reshape(count - 1, width, -1, width).transpose(0, 2, 1, 3)
        own, spreads = blocks.reshape(-1, width, width)[:: count + 1], np.zeros(probabilities.shape)
        blocks = own + own[:, None] - 2 * blocks
        for first, second, both in self._pairs:
            if self._squares is None:
                variances = np.array(
                    [np.einsum("ij,ij->i", self.Z @ b, self.Z) for b in blocks[first, second]]
                )
            else:
                variances = blocks[first, second].reshape(len(first), -1) @ self._squares.T
            others = probabilities.take((second, first), axis=0) * variances
            spreads += both @ others.reshape(-1, len(self.Z))
        return spreads


def _log_probabilities(contrasts: Floats, response: Response) -> Floats:
    """Column by column in memory."""
    by_class = np.zeros((len(contrasts), contrasts.shape[1] + 1), order="F")
    by_class[:, 1:] = contrasts if response.offset is None else contrasts + response.offset[:, None]
    return np.asfortranarray(normalised(by_class))


class Descent(NamedTuple):
    """Where a minimisation ended, how far above the optimum that may be, and its status."""

    point: FirthPoint
    gap: float
    status: Status


def descend(
    problem: Surface,
    point: FirthPoint,
    target: float,
    max_iter: int,
    fixed: Floats | None = None,
    observe: Callable[[FirthPoint, float], None] | None = None,
) -> Descent:
    """Minimise until the gap is under ``target``, keeping ``fixed·φ`` as it is.

    Scoring steps alone converge slowly on small or separated data, so L-BFGS corrects them near the optimum.
    """
    memory: list[tuple[Floats, Floats]] = []
    for iteration in range(max_iter + 1):
        direction = -_corrected_step(point, memory, fixed)
        gap = max(-float(point.gradient @ direction) / 2, 0.0)
        if observe is not None:
            observe(point, gap)
        if gap <= target:
            return Descent(point, gap, Status.CONVERGED)
        if iteration == max_iter:
            break
        if (trial := _backtrack(problem, point, direction, gap)) is None:
            if not memory:
                return Descent(
                    point, gap, Status.CONVERGED if gap < 1e-10 * (1 + point.loss) else Status.STALLED
                )
            memory = []
            continue
        step, change = trial.phi - point.phi, trial.gradient - point.gradient
        is_informative = gap < _NEAR and step @ change > 0
        memory, point = [*memory[1 - _MEMORY :], (step, change)] if is_informative else [], trial
    return Descent(point, gap, Status.MAX_ITER)


def _corrected_step(point: FirthPoint, memory: list[tuple[Floats, Floats]], fixed: Floats | None) -> Floats:
    """L-BFGS's two loops, each as one triangular solve."""
    if not memory:
        return _scoring_step(point, point.gradient, fixed)
    steps, changes = np.array(memory).transpose(1, 0, 2)
    products = steps @ changes.T
    shares = lapack.dtrtrs(products, steps @ point.gradient)[0]
    result = _scoring_step(point, point.gradient - shares @ changes, fixed)
    lengths = lapack.dtrtrs(products, products.diagonal() * shares - changes @ result, trans=1)[0]
    return np.asarray(result + lengths @ steps)


def _scoring_step(point: FirthPoint, gradient: Floats, fixed: Floats | None) -> Floats:
    result = point.solve(gradient)
    if fixed is not None:
        along = point.solve(fixed)
        result -= along * (fixed @ result / (fixed @ along))
    return result


def _backtrack(problem: Surface, point: FirthPoint, direction: Floats, gap: float) -> FirthPoint | None:
    slack, length = _ROUNDING * (abs(point.value) + point.loss + 1), 1.0
    for _ in range(40):
        trial = problem.evaluate(point.phi + length * direction)
        if trial.value <= point.value - 0.2 * length * gap + slack:
            return _extended(problem, point, trial) if length == 1 and gap > slack else trial
        length *= 0.3
        if length * gap < slack:
            break
    return None


def _extended(problem: Surface, start: FirthPoint, trial: FirthPoint) -> FirthPoint:
    """Go on while the slope has hardly eased, as it does not where the objective is concave."""
    for _ in range(10):
        step = trial.phi - start.phi
        if trial.gradient @ step > 0.8 * (start.gradient @ step):
            break
        if not (further := problem.evaluate(start.phi + 3 * step)).value < trial.value:
            break
        trial = further
    return trial
