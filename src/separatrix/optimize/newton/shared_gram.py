"""A preconditioner for dense rows that serves all classes from one Gram matrix.

Each class gets ``a·G + penalty``, where G is the centred Gram matrix of a sample and a is the class's mean
curvature. That is poor along strong factors common to the columns, where the classes' curvatures differ
and interact. So in those few directions and the intercept's, the Hessian itself is used.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from separatrix.blocks.dense import flushed
from separatrix.core.arrays import Array, Floats
from separatrix.core.threads import share_rows
from separatrix.datasets import Census, Chunk
from separatrix.optimize.losses.row_curvature import RowCurvature, SoftmaxCurvature
from separatrix.optimize.newton.preconditioners import lower_factor
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import loss_terms

_ROWS_PER_TERM = 16
_RANK, _RANK_ROWS = 48, 1000
_STRONG = 4.0  # a direction's variance over a column's, and over that of the median direction found
_MOST_COARSE = 400  # parameters
_ROWS_PER_COARSE, _LEAST_PROBES = 12, 256
_FREE_GRAM = 3  # passes
_STEPS = 30  # about what L-BFGS takes on independent columns
_STRIDE = 2.0  # between the curvatures for which G is factorised


class _CoarseSpace(NamedTuple):
    """A basis V over the scaled terms. With the intercept last: Vᵀ·G·V, the penalty, and the probes' X·V."""

    basis: Floats
    gram: Floats
    ridge: Floats
    places: Floats


class SharedGram:
    """G is its strongest directions plus a diagonal, or whole where that repays ``gram_cost`` passes.

    It works on terms that are centred and scaled to give G a unit diagonal.
    """

    def __init__(self, objective: Objective, rows: Chunk, gram_cost: float) -> None:
        census, outputs = objective.census, objective.loss.outputs
        self._objective, self._width = objective, census.width
        self._weight = float(census.class_weights.sum())
        self.is_whole = gram_cost <= _FREE_GRAM
        if not self.is_whole:
            dispersion = _dispersion(self._measure(_some_rows(rows, _RANK_ROWS)), self._factors)
            self.is_whole = gram_cost < _STEPS * (math.sqrt(dispersion) - 1.1)  # the steps that it would save
        if self.is_whole:
            sample = self._measure(_some_rows(rows, max(_ROWS_PER_TERM * census.width, _RANK_ROWS)))
            self._gram = reduce(iadd, share_rows(lambda at: sample[at].T @ sample[at], *sample.shape))
        self._ridge = objective.penalty.l2[: census.width] * self._scales**2
        shares = census.prior[-outputs:]
        self._curvatures = shares * (1 - shares)
        self._solvers: dict[float, Callable[[Array], Array]] = {}
        strengths = np.square(self._factors).sum(axis=0)
        strong = int((strengths > _STRONG * max(1.0, float(np.median(strengths)))).sum())
        count = min(strong, _MOST_COARSE // outputs - 1) if outputs > 1 else 0
        self._probes = _some_rows(rows, max(_ROWS_PER_COARSE * outputs * count, _LEAST_PROBES))
        self._space = (
            self._coarse_space(self._factors[:, :count] / np.sqrt(strengths[:count])) if count > 0 else None
        )
        self._correction: tuple[Array, Array] | None = None

    @staticmethod
    def whole_cost(census: Census) -> float:
        """The multiplications that a whole G and its factors take; infinite if it would swell the fit."""
        if census.width**2 > max(census.entries / 2, 4e6):
            return math.inf
        return census.width**2 * (min(census.rows, _ROWS_PER_TERM * census.width) + 2.0 * census.width)

    def _measure(self, rows: Chunk) -> Array:
        """Take the means, scales and factors from these rows, and give the rows so standardised."""
        weights = rows.row_weights / (rows.row_weights.sum() or 1.0)
        self._means = rows.X.transpose_times(weights[:, None]) * self._objective.intercept
        centred = rows.X.shifted(self._means[:, 0]).in_single_precision().stored()
        sample: Array = centred * np.sqrt(weights, dtype=np.float32)[:, None]
        squares = np.einsum("ij,ij->j", sample, sample).astype(np.float64)[:, None]
        if not np.isfinite(squares).all():
            raise FloatingPointError
        self._varies = squares > 1e-30
        self._scales = 1 / np.sqrt(np.where(self._varies, squares, 1.0) * self._weight)
        sample *= (self._scales[:, 0] * math.sqrt(self._weight)).astype(np.float32)
        self._factors = _strongest_directions(sample[:: max(len(sample) // _RANK_ROWS, 1)])
        self._rest = np.maximum(1 - np.square(self._factors).sum(axis=1, keepdims=True), 1e-4) * self._varies
        return sample

    def _coarse_space(self, basis: Floats) -> _CoarseSpace:
        factors, count = self._factors, basis.shape[1]
        image = self._gram @ basis if self.is_whole else factors @ (factors.T @ basis) + self._rest * basis
        size, directions = count + self._objective.intercept, basis * self._scales
        gram, ridge = np.eye(size), np.zeros((size, size))
        gram[:count, :count], ridge[:count, :count] = basis.T @ image, basis.T @ (self._ridge * basis)
        places = np.full((len(self._probes), size), 1 / math.sqrt(self._weight))
        places[:, :count] = self._probes.X.times(directions) - self._means.T @ directions
        return _CoarseSpace(basis.astype(np.float64), gram, ridge, places)

    def calibrate(self, theta: Floats) -> None:
        """Measure the curvature at θ, on a few rows."""
        curvature = loss_terms(self._probes, self._objective.loss, theta).curvature
        total, weight = float(curvature.diagonal().sum()), float(self._probes.row_weights.sum())
        if not 0 < total < math.inf:
            return
        change = total / weight / self._curvatures.sum()
        self._curvatures *= _STRIDE ** int(math.log(change, _STRIDE))  # small changes keep the factors
        if (space := self._space) is not None:
            modelled = self._stepped[:, None, None] * space.gram + space.ridge
            hessian = _coarse_hessian(curvature, space.places * math.sqrt(self._weight / weight))
            classes = np.arange(len(modelled))
            # A little of the model keeps it invertible along softmax's free direction.
            hessian[classes, :, classes] += space.ridge + modelled / 50
            factor, failed = lapack.dpotrf(hessian.reshape(len(classes) * modelled.shape[1], -1))
            self._correction = None if failed else (factor, np.linalg.inv(modelled))

    def solve(self, residual: Floats) -> Floats:
        """M⁻¹·r, without softmax's free direction."""
        scaled = self._centred(residual) * self._scales
        bias = residual[self._width :] / math.sqrt(self._weight)
        size = np.abs(scaled).max() or 1.0  # keeps a tiny residual within single precision's range
        inside, levels = (scaled / size).astype(np.float32), self._stepped
        self._solvers = {at: self._solvers.get(at) or self._solver(at) for at in set(levels.tolist())}
        for level, solver in self._solvers.items():
            classes = slice(None) if len(self._solvers) == 1 else levels == level
            inside[:, classes] = solver(inside[:, classes])
        terms, intercepts = inside * size, bias / levels
        if self._correction is not None and self._space is not None:
            basis = self._space.basis
            (factor, inverses), coarse = self._correction, np.vstack([basis.T @ scaled, bias]).T
            exact = lapack.dpotrs(factor, coarse.ravel())[0].reshape(coarse.shape)
            change = (exact - np.einsum("kij,kj->ki", inverses, coarse)).T
            terms += basis @ change[: basis.shape[1]]
            intercepts += change[basis.shape[1] :]
        terms *= self._scales
        intercepts = intercepts / math.sqrt(self._weight) - self._means.T @ terms
        return self._objective.without_free_direction(np.vstack([terms, intercepts]))

    def bound(self, gradient: Floats) -> float:
        """About what ``Diagonal.proof`` will say of this gradient."""
        own = np.square(gradient[self._width :]) / (self._weight * self._curvatures)
        terms = np.square(self._centred(gradient)) / self._objective.penalty.l2[: self._width]
        return float(terms.sum() + own.sum()) / 2

    @property
    def _stepped(self) -> Floats:
        """The curvatures, rounded so that classes and steps can share factors."""
        return np.asarray(_STRIDE ** np.round(np.log(self._curvatures) / math.log(_STRIDE)))

    def _centred(self, residual: Floats) -> Floats:
        return residual[:-1] - self._means * residual[-1] if self._objective.intercept else residual

    def _solver(self, curvature: float) -> Callable[[Array], Array]:
        """Solves with ``curvature·G + penalty``."""
        if self.is_whole:
            scales = (1 / np.sqrt(curvature * self._varies + self._ridge)).astype(np.float32)
            lower = lower_factor(np.float32(curvature) * self._gram * scales * scales.T)
            return lambda right: scales * lapack.spotrs(lower, scales * right, lower=True)[0]
        inverse = (1 / (curvature * self._rest + self._ridge)).astype(np.float32)  # Woodbury's identity
        spread = self._factors * inverse
        core = np.linalg.inv(self._factors.T @ spread + np.eye(spread.shape[1]) / curvature)
        return lambda right: inverse * right - spread @ (core @ (spread.T @ right)).astype(np.float32)


def _some_rows(whole: Chunk, count: int) -> Chunk:
    if count >= len(whole):
        return whole
    return whole.take(np.sort(np.random.default_rng(0).choice(len(whole), count, replace=False)))


def _strongest_directions(sample: Array) -> Array:
    """F, strongest first, such that F·Fᵀ is what stands above the bulk of the rows' correlations."""
    rank = min(_RANK, *sample.shape)
    basis = np.linalg.qr(sample @ sample[:: len(sample) // rank][:rank].T)[0]  # a randomised SVD
    image = basis.T @ sample
    values, vectors = np.linalg.eigh((image @ image.T).astype(np.float64))
    above = 1 - max(values[0], 0) / np.maximum(values, 1e-30)
    above *= np.count_nonzero(sample.any(axis=0)) / (np.vdot(sample, sample) or 1.0)
    return np.asarray(image.T @ (vectors * np.sqrt(np.maximum(above, 0)))[:, ::-1].astype(np.float32))


def _dispersion(sample: Array, factors: Array) -> float:
    """The mean squared eigenvalue of the correlations that the factors leave: 1 for independent columns."""
    rows, directions = (
        sample[1 :: max(len(sample) // 200, 1)],
        factors / (np.linalg.norm(factors, axis=0) + 1e-30),
    )
    rows = rows - rows @ directions @ directions.T
    rows /= np.linalg.norm(rows, axis=0) + 1e-30
    products = np.square(rows @ rows.T)
    return float((products.sum() - products.trace()) / rows.shape[1])


def _coarse_hessian(curvature: RowCurvature, places: Floats) -> Floats:
    """Softmax's Hessian for rows at these places, of shape (K, R, K, R)."""
    assert isinstance(curvature, SoftmaxCurvature)
    (rows, size), classes = places.shape, np.arange(curvature.probabilities.shape[1])
    weighted = (places * np.sqrt(curvature.weights)[:, None]).astype(np.float32)
    spread = (flushed(curvature.probabilities, 1e-4)[:, :, None] * weighted[:, None]).reshape(rows, -1)
    hessian = -(spread.T @ spread).astype(np.float64).reshape(len(classes), size, len(classes), size)
    hessian[classes, :, classes] = 0
    # Rows of the matrix sum to zero over the classes, which gives the diagonal blocks without cancelling.
    hessian[classes, :, classes] = -hessian.sum(axis=2)
    return hessian
