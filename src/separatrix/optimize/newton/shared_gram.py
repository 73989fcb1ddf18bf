"""A preconditioner that serves all classes from one Gram matrix.

Each class gets a multiple of M = ``a·G + penalty``, where G is the centred Gram matrix and a the mean
curvature. That is poor along the intercept, along the class's own coefficients, where its probability
saturates, and along strong factors common to the columns. In those few directions the Hessian itself is used.
Parameters have a line for each class, as in ``quasi_newton``.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from separatrix.core.arrays import Array, Floats
from separatrix.core.threads import even_runs
from separatrix.datasets import Chunk
from separatrix.optimize.losses.row_curvature import RowCurvature, SoftmaxCurvature
from separatrix.optimize.newton import costs
from separatrix.optimize.newton.certificate import SETTLED, GapBound, Progress
from separatrix.optimize.newton.correlations import Correlations, spaced_rows
from separatrix.optimize.newton.preconditioners import solve_with
from separatrix.optimize.objective import Objective

_MOST_COARSE = 500  # parameters
_MOST_HELD = 100_000  # values, for those at once
_STALE = 2.5  # how far out a factor of M may be, between its strong and weak directions


class _Coarse(NamedTuple):
    """Each class's own direction and multiple of M, and the Hessian's factor over all the few directions."""

    own: Array
    multiples: Array
    factor: Array | None


class SharedGram:
    """The ``Metric`` of a ``rounded`` objective, whose rows are ``whole``, calibrated at θ."""

    def __init__(self, rough: Objective, whole: Chunk, theta: Floats) -> None:
        self._objective, self._whole, self._width = rough, whole, rough.census.width
        self._terms = terms = Correlations(rough, whole)
        self._weight = terms.weight
        strengths = rough.penalty.as_ridge(len(whole), terms.means, terms.variances).l2[: self._width, 0]
        self._scales, self.means = terms.scales.astype(np.float32), terms.means.astype(np.float32)
        self._ridge = (strengths * terms.scales**2).astype(np.float32)
        self._bound = GapBound(rough.penalty.l2[: self._width, 0], terms.means, terms.variances)
        self._due = 2.0
        self._begin(theta)

    def follow(self, theta: Floats, progress: Progress, gets_blocks: bool) -> float:
        """See ``Metric``. It learns every correlation once that would repay the price."""
        steps, price = len(progress.gaps), self._terms.price
        if steps >= max(price / 4, 8) and progress.steps_left() > 2 * price + 20:
            self._terms.complete()
            self._begin(theta)
            return 0.0
        if steps < self._due and not gets_blocks:
            return 1.0
        self._calibrate(theta)
        self._due = 2.5 * steps if progress.gaps[-1] > SETTLED else math.inf
        return 0.5

    @property
    def stiffness(self) -> Array:
        """See ``Metric``."""
        return self._coarse.multiples

    def _begin(self, theta: Floats) -> None:
        rough, whole, terms = self._objective, self._whole, self._terms
        self._typical_ridge = float(np.median(self._ridge / (terms.rest + 1e-6)))
        self._curvature = math.nan
        self._count = max(min(len(terms.factors), _MOST_COARSE // rough.loss.outputs - 2), 0)
        self._probes, self._probe_rows = spaced_rows(rough, whole, costs.probe_rows(rough, self._count + 2))
        self._calibrate(theta)

    def _calibrate(self, theta: Floats) -> None:
        """Measure the curvature at θ, on a few rows."""
        probes, terms = self._probes, theta[:, : self._width]
        own = self._at_probes(terms)
        scores = own + (theta[:, self._width :].sum(axis=1) + terms @ self._terms.means)
        if probes.response.offset is not None:
            scores += probes.response.offset[:, None]
        curvature = self._objective.loss.evaluate(scores, probes.labels, probes.weights).curvature
        weight = float(probes.row_weights.sum()) or 1.0
        if not self._take_level(curvature.diagonal() / weight):
            return
        multiples = (self._curvatures + self._typical_ridge) / (self._curvature + self._typical_ridge)

        # Each class's coefficients, less what the factors span, and of unit length under M.
        direction = (terms / self._terms.scales).astype(np.float32)
        before, along = np.vecdot(direction, image := self._times(direction)), image @ self._basis.T
        left = before - np.square(along).sum(axis=1)
        unit = np.divide(1, np.sqrt(np.abs(left)), out=np.zeros_like(left), where=left > 1e-3 * before)
        if self._count:
            direction -= along @ self._basis
            own -= self._places[:, : self._count] @ along.T
        direction *= unit[:, None]
        scale = math.sqrt(self._weight / weight)
        own *= unit
        hessian = np.zeros((len(theta), self._places.shape[1] + 1) * 2, np.float32)
        for at in even_runs(len(own), 1 + own.size * (self._count + 2) // _MOST_HELD):
            hessian += _coarse_hessian(curvature.take(at), self._places[at] * scale, own[at] * scale)
        self._coarse = _Coarse(direction, multiples.astype(np.float32)[:, None], None)  # the old is freed

        # A little of the model keeps it invertible: few rows measured it, and softmax has a free direction.
        size, classes, ridged = hessian.shape[1], np.arange(len(theta)), self._ridge * direction
        blocks = np.eye(size) * multiples[:, None, None] / 200
        blocks[:, : self._count, : self._count] += (self._ridge * self._basis) @ self._basis.T
        blocks[:, : self._count, -1] = blocks[:, -1, : self._count] = ridged @ self._basis.T
        blocks[:, -1, -1] += np.vecdot(ridged, direction) + (unit == 0)
        hessian[classes, :, classes] += blocks
        factor, failed = lapack.spotrf(
            hessian.reshape(len(theta) * size, -1).T, lower=True, overwrite_a=True, clean=False
        )
        if not failed and np.isfinite(factor.diagonal()).all():
            self._coarse = self._coarse._replace(factor=factor)

    def _at_probes(self, terms: Floats) -> Floats:
        parts = self._probe_rows.reduce(partial(_scores, terms=terms.T), operator.iadd)
        return np.asarray(np.concatenate(parts) - terms @ self._terms.means)

    def _take_level(self, diagonal: Floats) -> bool:
        """Set each class's curvature from the probes' shares of it. False if they show none."""
        shares = self._objective.census.prior[-diagonal.shape[1] :]
        found, expected = np.ones(len(diagonal)) @ diagonal, shares * (1 - shares)
        if not 1e-30 < found.sum() < math.inf:
            if math.isnan(self._curvature):
                raise FloatingPointError
            return False
        self._curvatures = 0.8 * found + 0.2 * expected * found.sum() / expected.sum()  # a class may be rare
        # Gradients lie among the rows that have curvature. The fewer those are, the stiffer that space is.
        unevenness = len(diagonal) * float(np.vdot(diagonal, diagonal) / (found @ found))
        crowding = max(unevenness - self._terms.is_whole, 0) * self._width / self._objective.census.rows
        self._least_curvatures, self._curvatures = self._curvatures, self._curvatures * (1 + crowding)
        level, weak = float(self._curvatures.mean()), 10 * self._typical_ridge
        if not 1 / _STALE < level / self._curvature * (self._curvature + weak) / (level + weak) < _STALE:
            self._factorise(level)
        return True

    def _factorise(self, curvature: float) -> None:
        """Make M for this curvature, and a basis of the factors that is orthonormal under it."""
        self._curvature, self._inverse = curvature, self._terms.solver(curvature, self._ridge)
        self._bias_scale = 1 / math.sqrt(curvature * self._weight)
        self._places = np.full((len(self._probes), self._count + self._objective.intercept), self._bias_scale)
        self._basis = self._terms.factors[: self._count] / (
            curvature * (self._terms.rest + 0.01) + self._ridge
        )
        if self._count:
            values, vectors = np.linalg.eigh(self._times(self._basis).astype(np.float64) @ self._basis.T)
            self._basis = (vectors / np.sqrt(np.abs(values))).T.astype(np.float32) @ self._basis
            self._places[:, : self._count] = self._at_probes(self._basis * self._terms.scales)

    def _times(self, vectors: Array) -> Array:
        return np.asarray(self._curvature * self._terms.times(vectors) + self._ridge * vectors)

    def solve(self, residual: Array, inner: Callable[[Array], Array] | None = None) -> Array:
        """M⁻¹·r in single precision. A better ``inner`` solve only has the few directions' added to it."""
        if inner is not None and len(residual) == 1:
            return inner(residual)
        (own, multiples, factor), count, width = self._coarse, self._count, self._width
        bias = residual[:, width:]
        scaled = residual[:, :width] - bias * self.means if bias.size else residual.copy()
        scaled *= self._scales
        coarse = np.empty((len(residual), count + bias.shape[1] + 1), np.float32)
        coarse[:, count:-1], coarse[:, -1] = bias * self._bias_scale, np.vecdot(own, scaled)
        if count:
            coarse[:, :count] = scaled @ self._basis.T
        change = modelled = coarse / multiples
        if factor is not None:
            change = solve_with(factor, coarse.reshape(-1, 1)).reshape(coarse.shape)
        solution = np.empty_like(residual)
        solution[:, width:] = change[:, count:-1] * self._bias_scale
        if inner is None:
            terms, change = self._inverse(scaled), change - modelled
            terms /= multiples
            terms += own * change[:, -1:]
        else:
            terms = own * change[:, -1:]
        if count:
            terms += change[:, :count] @ self._basis
        np.multiply(terms, self._scales, out=solution[:, :width])
        solution[:, width:] -= solution[:, :width] @ self.means[:, None]
        if inner is not None:
            solution += inner(residual)
        if len(solution) > 1:
            solution -= np.full(len(solution), 1 / len(solution), np.float32) @ solution
        return solution

    def rounding(self, theta: Floats) -> float:
        """About what holding θ in single precision adds to the objective."""
        terms, bias = theta[:, : self._width] / self._terms.scales, theta[:, self._width :].sum(axis=1)
        return 1e-15 * float((np.vecdot(terms, terms) + self._weight * bias**2) @ self._least_curvatures)

    def bound(self, gradient: Floats) -> float:
        """The most that a gradient is worth."""
        # The probes say nothing of a heavy row that is not among them.
        seen = float(self._probes.row_weights.mean()) * len(self._whole)
        return self._bound(gradient, min(self._weight, seen or self._weight) * self._least_curvatures)


def _scores(chunk: Chunk, terms: Floats) -> list[Floats]:
    return [chunk.X.times(terms)]


def _coarse_hessian(curvature: RowCurvature, shared: Floats, own: Floats) -> Array:
    """The loss's Hessian, of shape (K, R, K, R), over places that classes share and one of each's own."""
    (rows, outputs), size = own.shape, shared.shape[1] + 1
    if not isinstance(curvature, SoftmaxCurvature):
        places = np.hstack([shared, own])
        return np.asarray((places * curvature.diagonal()).T @ places).reshape(1, size, 1, size)
    roots, classes = np.sqrt(curvature.weights), np.arange(outputs)
    places = np.empty((outputs, size, rows), np.float32)
    places[:, :-1], places[:, -1] = shared.T * roots, own.T * roots
    chances = curvature.probabilities.T.astype(np.float32, order="C")[:, None]
    chances *= chances > 1e-10  # denormal products are many times slower
    spread = places * chances
    flat = spread.reshape(-1, rows)
    hessian = (flat @ flat.T).reshape(outputs, size, outputs, size)
    np.negative(hessian, out=hessian)
    spread *= 1 - chances
    hessian[classes, :, classes] = spread @ places.transpose(0, 2, 1)
    return hessian
