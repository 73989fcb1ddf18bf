"""Each class's block of the Hessian over a working set, as cheaply as still guides a step well."""

import operator
from functools import reduce

import numpy as np

from separatrix.blocks import Block, with_kernels
from separatrix.core.arrays import Array, Bools, Floats, Ints
from separatrix.core.threads import even_runs
from separatrix.datasets import Chunk
from separatrix.datasets.sampling import sample_by_importance, uniforms
from separatrix.optimize.lasso.gram import Blocks
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import RowValues, bordered_gram

Coordinates = tuple[Ints, Ints]
"""The term and the class of each parameter in a working set."""

_ROWS_A_TERM, _FEWEST_ROWS = 10, 2000  # in a sample
_TILE_VALUES = 500_000
_LEAST_SINGLE = 2e7  # multiplications; fewer are not worth single precision
_MOST_DRIFT, _MOST_FALL = 0.25, 4.0  # of the rows' curvatures on average, and of any one


def coordinates(is_chosen: Bools) -> Coordinates:
    """Those of the chosen parameters, class by class."""
    classes, terms = np.nonzero(is_chosen.T)
    return terms, classes


def shifts_of(where: Coordinates, classes: int) -> Ints:
    """For each term that is among these coordinates in all of several classes, its places."""
    if classes == 1:
        return np.zeros((0, 1), np.intp)
    own = np.flatnonzero(np.bincount(where[0])[where[0]] == classes)
    return own[np.argsort(where[0][own], kind="stable")].reshape(-1, classes)


class ClassBlocks:
    """``blocks`` over the parameters that are ``is_covered``, for rows in memory with these curvatures.

    Unless ``is_exact``, they may only choose directions. Single precision is used if it is ``allowed``.
    """

    def __init__(self, objective: Objective, is_covered: Bools, weights: Floats, allowed: bool) -> None:
        self.is_covered, self.where = is_covered, coordinates(is_covered)
        self._weights, self._ridge = weights, objective.penalty.l2
        whole, (count, classes) = objective.rows.in_memory(), weights.shape
        assert whole is not None
        terms: list[Ints] = [np.flatnonzero(each) for each in is_covered.T]
        budget = max(_ROWS_A_TERM * max(map(len, terms)), _FEWEST_ROWS)
        if classes == 1 and not whole.X.is_dense:  # a sample would say little of rare terms, and save little
            budget = count
        self.is_exact = classes == 1 and count <= 2 * budget
        typical = np.zeros(len(is_covered))
        if count > 2 * budget:
            totals, sizes = _row_sizes(objective, RowValues(weights, whole.start))
            weights, typical[: len(totals)] = _sampled(weights, sizes, budget), totals / classes
        work = min(count, budget) * sum(len(each) ** 2 for each in terms)
        self.is_single = allowed and whole.X.is_dense and work > _LEAST_SINGLE
        matrices = self._matrices(objective, terms, RowValues(weights, whole.start))
        if self.is_single and not all(
            ((m.diagonal() > 1e-25) & (m.diagonal() < 1e35)).all() for m in matrices
        ):
            self.is_single = False
            matrices = self._matrices(objective, terms, RowValues(weights, whole.start))
        for matrix, own in zip(matrices, terms, strict=True):
            missed = np.flatnonzero(matrix.diagonal() == 0)  # with no curvature, a term would never move
            matrix[missed, missed] = typical[own[missed]]
            if classes > 1:  # of even classes, the coupling takes one's share
                matrix *= classes / (classes - 1)
        ridge, shifts = self._ridge[self.where[0], 0], shifts_of(self.where, classes)
        self.blocks = Blocks(matrices, ridge, shifts, 1e-6 if self.is_single else 1e-13)

    def excess(self, is_wanted: Bools, weights: Floats, ridge: Floats) -> float:
        """The most times that any curvature has fallen since; infinite if they no longer suit the Hessian."""
        if (is_wanted & ~self.is_covered).any() or (self._ridge > 1.5 * ridge).any():
            return np.inf
        pairs = list(zip(self._weights.T, weights.T, strict=True))
        if not sum(np.abs(new - old).sum() for old, new in pairs) <= _MOST_DRIFT * weights.sum():
            return np.inf
        pairs.append((self._ridge[:, 0], ridge[:, 0]))
        with np.errstate(divide="ignore", invalid="ignore"):
            fall = float(max(np.fmax.reduce(old / new, initial=1) for old, new in pairs))
        return fall if fall <= _MOST_FALL else np.inf

    def _matrices(self, objective: Objective, terms: list[Ints], weights: RowValues) -> list[Floats]:
        objective.meter.charge(objective.census.entries)
        dtype = np.float32 if self.is_single else np.float64
        matrices = objective.rows.coarse().reduce(
            lambda chunk: [
                _gram(chunk.X, *own, dtype) for own in zip(terms, weights.of(chunk).T, strict=True)
            ],
            lambda first, second: list(map(operator.iadd, first, second)),
        )
        return [np.asarray(matrix, np.float64) for matrix in matrices]


def _row_sizes(objective: Objective, weights: RowValues) -> tuple[Floats, Floats]:
    """Each term's curvature; and rough leverages, so that a sample misses no wild row and few rare terms."""

    def squares(chunk: Chunk) -> Floats:
        return chunk.X.power_sums(weights.of(chunk).sum(axis=1, keepdims=True))[1]

    objective.meter.charge(2 * objective.census.entries)
    totals = objective.rows.reduce(squares)
    inverse = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
    sizes = objective.rows.reduce(lambda chunk: [chunk.X.square_times(inverse)[:, 0]])
    return totals[:, 0], np.asarray(np.concatenate(sizes) + 1 / weights.values.sum())


def _sampled(weights: Floats, sizes: Floats, budget: int) -> Floats:
    """Weights of which about ``budget`` in each class are not zero, and whose sums are unbiased."""
    sampled = np.zeros(weights.shape[::-1])
    for k, own in enumerate(weights.T):
        rows, factors = sample_by_importance(own * sizes, budget, uniforms(len(own), k))
        sampled[k, rows] = own[rows] * factors
    return sampled.T


def _gram(X: Block, terms: Ints, weights: Floats, dtype: type[np.floating]) -> Array:
    """Of some terms, of which the last may be the intercept. Few dense rows are copied at once."""
    rows, size, terms = np.flatnonzero(weights), len(terms), terms[terms < X.shape[1]]
    if not (len(rows) and size):
        return np.zeros((size, size), dtype)
    if not X.is_dense:
        few = (X if len(rows) == len(weights) else X.take(rows)).take_terms(terms)
        return bordered_gram(with_kernels(few) if X.is_compiled else few, weights[rows], size > len(terms))

    def of_tile(own: Ints | slice) -> Array:
        tile, roots = X.take(own).take_terms(terms).to_dense(), np.sqrt(weights[own, None])
        scaled = np.empty_like(tile, dtype, shape=(len(tile), size))
        np.multiply(tile, roots, out=scaled[:, : len(terms)])
        scaled[:, len(terms) :] = roots
        return np.asarray(scaled.T @ scaled)

    is_few = 2 * len(rows) < len(weights)
    count, width = (len(rows), X.shape[1]) if is_few else (len(weights), size)
    runs = even_runs(count, 1 + count // max(_TILE_VALUES // (width + 1), size, 256))
    return reduce(operator.iadd, (of_tile(rows[run] if is_few else run) for run in runs))
