"""The correlations of terms, known only as well as repays the cost: for preconditioning."""

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.datasets import Chunk, Dataset, RowsInMemory
from separatrix.optimize.newton import costs
from separatrix.optimize.newton.certificate import power_sums
from separatrix.optimize.newton.preconditioners import lower_factor, solve_with
from separatrix.optimize.objective import Objective

_FEW = 64  # rows, from whose products with each other the dispersion is judged
_RANK = 24
_STRONG = 3.0  # a factor's variance, over that which chance gives to the directions left
INDEPENDENT = 1.2  # a dispersion under which there is nothing to gain from looking for factors
_STEPS = 16  # that L-BFGS needs for each further unit of dispersion
_CHEAP = 2  # steps


class Correlations:
    """G, the Gram matrix of the terms less their ``means`` and times their ``scales``. Its diagonal is one.

    It is held whole, or as ``factors.T @ factors`` plus the diagonal ``rest``. Vectors are lines of float32.
    ``price`` is that of the whole, in steps, if it is not known and could help.
    FloatingPointError means that the cells are beyond single precision.
    """

    def __init__(self, rough: Objective, whole: Chunk) -> None:
        self._objective, self._width = rough, rough.census.width
        self.weight = float(rough.census.class_weights.sum())
        self._part, self._rows = spaced_rows(rough, whole, max(20 * self._width, 4000))
        weight, (totals, squares) = self._part.row_weights.sum(), self._reduce(power_sums).T
        self._stands_for, self.means = self.weight / weight, totals / weight * rough.intercept
        self.variances = np.maximum(squares / weight - self.means**2, 1e-5 * squares / weight)
        if not np.isfinite(self.variances).all():
            raise FloatingPointError
        self._varies = self.variances > 1e-30
        self.scales = 1 / np.sqrt(np.where(self._varies, self.variances, 1.0) * self.weight)
        self._gram: Array | None = None
        self._all_rows, self.price = whole, math.inf
        self._explore()

    @property
    def is_whole(self) -> bool:
        """Whether every correlation is known."""
        return self._gram is not None

    def times(self, vectors: Array) -> Array:
        """These times G."""
        if self._gram is not None:
            return np.asarray(vectors @ self._gram)
        product: Array = self.rest * vectors
        return product + vectors @ self.factors.T @ self.factors if len(self.factors) else product

    def solver(self, curvature: float, ridge: Array) -> Callable[[Array], Array]:
        """Solves with ``curvature·G + diag(ridge)``."""
        if self._gram is not None:
            scales = 1 / np.sqrt(curvature * self._gram.diagonal() + ridge)
            scaled = self._gram * (curvature * scales)
            scaled *= scales[:, None]
            lower = lower_factor(scaled)
            return lambda right: np.asarray(solve_with(lower, (right * scales).T).T * scales)
        inverse = 1 / (curvature * self.rest + ridge)
        if not len(self.factors):
            return partial(np.multiply, inverse)
        spread = self.factors * inverse  # Woodbury's identity
        core = np.linalg.inv(spread.astype(np.float64) @ self.factors.T + np.eye(len(spread)) / curvature)
        return lambda right: np.asarray(
            inverse * right - (right @ spread.T @ core).astype(np.float32) @ spread
        )

    def _reduce(self, task: Callable[[Chunk], Floats]) -> Floats:
        self._objective.meter.charge(self._part.X.entries)
        return self._rows.reduce(task, operator.iadd)

    def complete(self) -> None:
        """Form the whole matrix."""
        self._complete(self._few())

    def _complete(self, few: Array) -> None:
        rows, threads, _ = costs.gram_plan(self._objective)
        self._gram = self._whole(spaced_rows(self._objective, self._all_rows, rows)[0], threads)
        self.price = math.inf
        self._take(self._strongest(few, self.times))

    def _explore(self) -> None:
        """Find the factors. The whole matrix is formed if it should save more steps than it costs."""
        if (cost := costs.gram_plan(self._objective)[2]) <= _CHEAP:
            return self.complete()
        factors = (few := self._few())[:0]
        if (spread := dispersion(few)) > INDEPENDENT:
            factors = self._strongest(few, self._times_by_rows)
            directions = factors / np.sqrt(np.vecdot(factors, factors))[:, None]
            spread = dispersion(few - few @ directions.T @ directions)
        if cost <= _STEPS * (spread - 1) * min(len(self._all_rows) / self._width / 4, 1):
            return self._complete(few)
        self.price = cost if spread > INDEPENDENT else math.inf
        return self._take(factors.copy())

    def _few(self) -> Array:
        """Some rows, scaled and of unit length."""
        stride = max(len(self._all_rows) // _FEW, 1)
        few = self._all_rows.X.take(slice(0, _FEW * stride, stride)).to_dense() - self.means
        single: Array = np.multiply(few, self.scales, dtype=np.float32)
        single /= np.sqrt(np.vecdot(single, single))[:, None] + 1e-30
        return single

    def _take(self, factors: Array) -> None:
        rest = np.maximum(1 - np.square(factors).sum(axis=0), 1e-4)
        self.factors, self.rest = factors, (rest * self._varies).astype(np.float32)

    def _times_by_rows(self, vectors: Array) -> Array:
        product = self._reduce(partial(_centred_product, terms=vectors * self.scales, means=self.means))
        return np.asarray(product * (self.scales * self._stands_for), np.float32)

    def _whole(self, part: Chunk, threads: int) -> Array:
        self._objective.meter.charge(part.X.entries)
        bordered = RowsInMemory(part, threads).coarse().reduce(_bordered_gram, operator.iadd)
        gram, totals, weight = bordered[:-1, :-1], bordered[-1, :-1], bordered[-1, -1]
        if self._objective.intercept:
            gram -= totals[:, None] / weight * totals
        gram *= self.scales * (self.weight / weight)
        single: Array = np.multiply(gram, self.scales[:, None], dtype=np.float32)
        np.fill_diagonal(single, np.maximum(single.diagonal(), self._varies / 2))  # rare terms may be missed
        return single

    def _strongest(self, few: Array, times: Callable[[Array], Array]) -> Array:
        """What stands above the bulk of G, strongest first, by Nyström's method."""
        probes, count = few[: min(_RANK, self._width)], int(self._varies.sum())
        image = times(probes)
        values, vectors = np.linalg.eigh((image @ probes.T).astype(np.float64))
        kept = values > 1e-5 * values[-1]
        root = (vectors[:, kept] / np.sqrt(values[kept])).T.astype(np.float32) @ image
        values, vectors = (each[..., ::-1] for each in np.linalg.eigh(root @ root.T))
        left = np.maximum(count - values.cumsum(), 0) / np.maximum(count - 1 - np.arange(len(values)), 1)
        is_strong = values > _STRONG * (1 + self._width / len(self._part)) * left
        strong = int(np.flatnonzero(is_strong[: self._width // 2]).max(initial=-1)) + 1
        return np.asarray(vectors[:, :strong].T @ root)


def spaced_rows(rough: Objective, whole: Chunk, count: int) -> tuple[Chunk, Dataset[Chunk]]:
    """About so many rows, as a view and ready for passes; or all, if leaving some out would save little."""
    stride = (len(whole) // count - 1) | 1  # odd, in case rows alternate
    if stride < 3:
        return whole, rough.rows.coarse()
    part = whole.take(slice(0, None, stride))
    return part, RowsInMemory(part, rough.rows.threads).coarse()


def _centred_product(chunk: Chunk, terms: Floats, means: Floats) -> Floats:
    changes = chunk.X.times(terms.T)
    changes -= terms @ means
    changes *= chunk.row_weights[:, None]
    return np.asarray(chunk.X.transpose_times(changes).T - np.outer(np.ones(len(chunk)) @ changes, means))


def _bordered_gram(chunk: Chunk) -> Floats:
    return chunk.X.rough_gram(np.arange(len(chunk)), chunk.row_weights)


def dispersion(rows: Array) -> float:
    """The mean squared eigenvalue of the correlations, from products of rows: 1 for independent columns."""
    products = np.square(rows @ rows.T)
    expected = (np.sqrt(products.diagonal()).sum() ** 2 - products.trace()) / rows.shape[1]
    return float((products.sum() - products.trace()) / (expected or 1.0))
