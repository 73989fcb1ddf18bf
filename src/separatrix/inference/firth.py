"""Firth's fit: the logistic or softmax likelihood times Jeffreys' prior, √det(information)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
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
        return cls(Z, whole.response, objective.census.classes, kept, triangle, objective, start)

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
        """Value, gradient and curvature."""
        logs = _log_probabilities(self.Z @ phi.reshape(self.classes - 1, -1).T, self.response)
        probabilities, true = np.exp(logs), (np.arange(len(logs)), self.response.labels)
        weights = self.response.row_weights
        loss = -float(weights @ logs[true])
        lower, failed = lapack.dpotrf(self._information(probabilities, weights), lower=True)
        if failed or not math.isfinite(loss) or not lower.diagonal().min() > 1e-140:
            return FirthPoint(phi, math.inf, loss, phi, lower)
        inverse = lapack.dtrtri(lower, lower=True)[0]
        spreads = self._spreads(probabilities, inverse.T @ inverse)
        twice_leverage = np.einsum("ik,ik->i", probabilities, spreads)
        slopes = probabilities * (1 - (spreads - twice_leverage[:, None]) / 2)
        slopes[true] -= 1
        gradient = ((slopes[:, 1:] * weights[:, None]).T @ self.Z).ravel()
        # The prior acts like half a row of each class added to each cell of a saturated model.
        padded = weights * (1 + twice_leverage * (self.classes / (4 * (self.classes - 1))))
        curvature, failed = lapack.dpotrf(self._information(probabilities, padded), lower=True)
        value = loss - float(np.log(lower.diagonal()).sum()) - self._log_scale
        is_usable = not failed and np.isfinite(gradient).all()
        return FirthPoint(phi, value if is_usable else math.inf, loss, gradient, curvature)

    @cached_property
    def _log_scale(self) -> float:
        """What the change of columns took from half the log-determinant."""
        return (self.classes - 1) * float(np.log(np.abs(self.triangle.diagonal())).sum())

    def _information(self, probabilities: Floats, weights: Floats) -> Floats:
        """Summed over pairs of classes, so that nothing cancels when a probability rounds to 1."""
        rows, width = DenseBlock(self.Z), len(self.kept)
        total = np.zeros((self.classes, width, self.classes, width))
        for first, second in combinations(range(self.classes), 2):
            gram = rows.gram(weights * probabilities[:, first] * probabilities[:, second])
            total[first, :, first] += gram
            total[second, :, second] += gram
            total[first, :, second] = total[second, :, first] = -gram
        return total[1:, :, 1:].reshape(self.size, self.size)

    def _spreads(self, probabilities: Floats, covariance: Floats) -> Floats:
        """For each row and class, the variance of its score less another's, averaged over the others."""
        width = len(self.kept)
        blocks = np.zeros((self.classes, width, self.classes, width))
        blocks[1:, :, 1:] = covariance.reshape(self.classes - 1, width, self.classes - 1, width)
        spreads = np.zeros(probabilities.shape)
        for first, second in combinations(range(self.classes), 2):
            block = blocks[first, :, first] + blocks[second, :, second] - 2 * blocks[first, :, second]
            variances = np.einsum("ij,ij->i", self.Z @ block, self.Z)
            spreads[:, first] += probabilities[:, second] * variances
            spreads[:, second] += probabilities[:, first] * variances
        return spreads


def _log_probabilities(contrasts: Floats, response: Response) -> Floats:
    by_class = np.zeros((len(contrasts), contrasts.shape[1] + 1), order="F")
    by_class[:, 1:] = contrasts if response.offset is None else contrasts + response.offset[:, None]
    return normalised(by_class)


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
    residual, shares = point.gradient, []
    for step, change in reversed(memory):
        shares.append(step @ residual / (step @ change))
        residual = residual - shares[-1] * change
    result = point.solve(residual)
    if fixed is not None:
        along = point.solve(fixed)
        result -= along * (fixed @ result / (fixed @ along))
    for (step, change), share in zip(memory, reversed(shares), strict=True):
        result += step * (share - change @ result / (step @ change))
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
