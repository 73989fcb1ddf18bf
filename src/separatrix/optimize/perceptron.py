"""The perceptron: its epochs, and a change of variables that widens its margin.

The number of mistakes grows with the square of the longest row over the margin. Neither an invertible
map of the columns nor a positive factor on a row changes which boundaries separate, so both are free.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from separatrix.blocks import Block
from separatrix.blocks.base import Csr
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.cell_sizes import robust_units, typical_sizes

_PROBES = 20_000
_ROWS_PER_WHITENED_TERM = 5  # with fewer, whitening would mostly magnify noise
_MOST_WHITENED = 1000
_WHITENING_ROUNDS = 4
_EMPTY = 1e-13
_MOST_RESHAPED = 200  # weights
_THINNEST = 1e-4  # as a share of the mean spread; it limits one stretch to about a hundredfold

_MOST_INTERPRETED = 1e7  # multiplications: about a second of Python, which is what compiling would cost
_EPOCHS_EXPECTED = 20


@dataclass(frozen=True, eq=False)
class PerceptronRows:
    """Each row is a positive multiple of ``((x[full] − centre, 1)·mixing, x[thin] / thin_units)``.

    ``stretches`` are later changes of variables, latest first: each maps weights back to those before it.
    """

    cells: Floats
    sparse: Csr
    full: Ints
    thin: Ints
    centre: Floats
    mixing: Floats
    thin_units: Floats
    stretches: tuple[Floats | Csr, ...] = ()

    @classmethod
    def of(cls, X: Block, *, intercept: bool, condition: bool) -> "PerceptronRows":
        """Terms that are mostly non-zero are held densely, and the others stay sparse."""
        full, thin, cells, sparse = _split(X)
        centre, units, thin_units = np.zeros(len(full)), np.ones(len(full)), np.ones(len(thin))
        probes = slice(None, None, max(len(cells) // _PROBES, 1))
        if condition:
            centre, units = robust_units(cells[probes], centred=intercept)
            thin_units = typical_sizes(sparse)
            sparse.data = sparse.data / thin_units[sparse.indices]
        bordered = np.ones((len(cells), len(full) + intercept))
        np.subtract(cells, centre, out=bordered[:, : len(full)])
        mixing = np.append(1 / units, [1.0] * intercept)
        if condition:
            bordered *= mixing
            if 0 < bordered.shape[1] <= min(len(cells) / _ROWS_PER_WHITENED_TERM, _MOST_WHITENED):
                whitening = _whitening(bordered[probes])
                bordered, mixing = bordered @ whitening, mixing[:, None] * whitening
            _normalise(bordered, sparse)
        return cls(bordered, sparse, full, thin, centre, mixing, thin_units)

    @property
    def size(self) -> int:
        """The number of weights for each score."""
        return int(self.cells.shape[1] + self.sparse.shape[1])

    def focused(self, weights: Floats, labels: Ints) -> "PerceptronRows":
        """The rows in variables that widen a thin margin near the boundary of ``weights``."""
        width = self.cells.shape[1]
        scores = self.cells @ weights[:width] + self.sparse @ weights[width:]
        if self.size <= min(len(scores) / _ROWS_PER_WHITENED_TERM, _MOST_RESHAPED):
            return self._spread(np.argsort(scores * (2 * labels - 1), kind="stable")[: self.size])
        return self._stretched(weights, scores)

    def _spread(self, worst: Ints) -> "PerceptronRows":
        """Whiten the ``worst`` rows. They nearly cancel, and the way between them is where they are thin."""
        from scipy.sparse import csr_array

        cells = np.hstack([self.cells, self.sparse.toarray()])
        spreads, axes = np.linalg.eigh(cells[worst].T @ cells[worst])
        stretch = (axes / np.sqrt(spreads / max(spreads.mean(), _EMPTY) + _THINNEST)) @ axes.T
        cells, sparse = cells @ stretch, csr_array((len(cells), 0))
        _normalise(cells, sparse)
        return replace(self, cells=cells, sparse=sparse, stretches=(stretch, *self.stretches))

    def _stretched(self, weights: Floats, scores: Floats) -> "PerceptronRows":
        """Add the score as a cell, so that all but a few rows stand well off the boundary."""
        from scipy.sparse import csr_array, eye_array, vstack

        nearest = min(self.size, len(scores) // 4)
        reach = max(
            float(np.partition(np.abs(scores), nearest)[nearest]), 1e-12 * float(np.abs(scores).max()), 1e-100
        )
        cells, sparse = np.column_stack([scores / reach, self.cells]), self.sparse.copy()
        _normalise(cells, sparse)
        stretch = csr_array(vstack([csr_array(weights[None] / reach), eye_array(self.size)]))
        return replace(self, cells=cells, sparse=sparse, stretches=(stretch, *self.stretches))

    def in_user_units(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The coefficients, bias and centre of a ``LinearScorer``, for weights of shape (outputs, size)."""
        for stretch in self.stretches:
            weights = weights @ stretch
        mixed, thin = np.split(weights, [len(self.mixing)], axis=1)
        bordered = mixed * self.mixing if self.mixing.ndim == 1 else mixed @ self.mixing.T
        coefficients = np.zeros((len(weights), len(self.full) + len(self.thin)))
        coefficients[:, self.full] = bordered[:, : len(self.full)]
        coefficients[:, self.thin] = thin / self.thin_units
        centre = np.zeros(coefficients.shape[1])
        centre[self.full] = self.centre
        return coefficients, bordered[:, len(self.full) :].sum(axis=1), centre


def _split(X: Block) -> tuple[Ints, Ints, Floats, Csr]:
    """By what the columns hold and not by how they are stored, so that storage never changes the fit."""
    from scipy.sparse import csr_array

    rows, width = X.shape
    if X.is_dense:
        matrix = X.to_dense()
        is_full = 2 * np.count_nonzero(matrix, axis=0) > rows
    else:
        matrix = X.to_sparse()
        is_full = 2 * np.bincount(matrix.indices[matrix.data != 0], minlength=width) > rows
    full, thin = np.flatnonzero(is_full), np.flatnonzero(~is_full)
    cells: Any = matrix[:, full] if len(thin) else matrix
    return full, thin, cells if X.is_dense else cells.toarray(), csr_array(matrix[:, thin])


def _whitening(rows: Floats) -> Floats:
    """A map after which the rows' directions are spread evenly. A far-out row counts no more than another."""
    whitening = np.eye(rows.shape[1])
    for _ in range(_WHITENING_ROUNDS):
        directions = rows @ whitening
        directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)
        spreads, axes = np.linalg.eigh(directions.T @ directions)
        is_real = spreads > _EMPTY * spreads[-1]
        # An axis that is empty here keeps its length, in case rows beyond the probes use it.
        factors = np.sqrt(spreads[is_real].mean() / np.where(is_real, spreads, spreads[-1]))
        whitening = whitening @ (axes * factors) @ axes.T
    return whitening


def _normalise(cells: Floats, sparse: Csr) -> None:
    """Give every row length one, in place."""
    lengths = np.sqrt(np.einsum("ij,ij->i", cells, cells) + sparse.power(2).sum(axis=1))
    lengths[lengths == 0] = 1
    cells /= lengths[:, None]
    sparse.data = sparse.data / np.repeat(lengths, np.diff(sparse.indptr))


class PerceptronRun:
    """Starts in Python, and turns to the compiled loop once that is worth its wait."""

    def __init__(self, rows: PerceptronRows, labels: Ints, outputs: int, *, compiled: bool = False) -> None:
        self.shape = outputs, rows.size
        self._clock, self._record = 0, 0
        self._work = outputs * (rows.cells.size + rows.sparse.nnz + 10 * len(labels))
        self.rows, self._labels = rows, labels.astype(np.int64)
        self._state: Any = (*np.zeros((3, outputs * rows.size)), np.zeros(outputs))
        self._prepare(compiled=compiled or _EPOCHS_EXPECTED * self._work > _MOST_INTERPRETED)

    def epoch(self, order: Ints) -> int:
        """Visit the rows in ``order``, and count the mistakes."""
        if not self.compiled and self._work * self._clock / len(order) > _MOST_INTERPRETED:
            self._prepare(compiled=True)
        function, visits = (_compiled_epoch(), order) if self.compiled else (_epoch, order.tolist())
        mistakes, self._record = function(
            self._data, visits, self._codes, self._state, self._clock, self._record
        )
        self._clock += len(order)
        return mistakes

    @property
    def last(self) -> Floats:
        """The present weights."""
        return np.array(self._state[0]).reshape(self.shape)

    @property
    def steadiest(self) -> Floats:
        """The weights that had the longest run of right answers."""
        return np.array(self._state[2]).reshape(self.shape)

    def mean(self, stretch: float = 1.0) -> Floats:
        """The mean of the weights after each row, if clean rows made the run ``stretch`` times as long."""
        lag = np.array(self._state[1]).reshape(self.shape) / (max(self._clock, 1) * stretch)
        return np.asarray(self.last - lag)

    def _prepare(self, *, compiled: bool) -> None:
        def held(array: Any) -> Any:
            return np.asarray(array) if compiled else array.tolist()

        sparse, width = self.rows.sparse, self.rows.cells.shape[1]
        terms, pointers = sparse.indices.astype(np.int64) + width, sparse.indptr.astype(np.int64)
        self._data = held(self.rows.cells.ravel()), width, held(sparse.data), held(terms), held(pointers)
        self._codes, self._state = held(self._labels), tuple(map(held, self._state))
        self.compiled = compiled


@cache
def _compiled_epoch() -> Any:
    from separatrix.blocks.jit import ordered_kernel

    return ordered_kernel(_epoch)


def _epoch(rows: Any, order: Any, labels: Any, state: Any, clock: int, record: int) -> tuple[int, int]:
    """Visit the rows in ``order``. Return the mistakes made and the longest run of right answers so far.

    This runs on lists in Python, or on arrays once compiled.
    ``rows`` is (dense cells row by row, their width, and the values, terms and pointers of the others).
    ``state`` is (weights, lag, pocket, scores), each flat with one stretch for each score, and is updated
    in place. ``weights − lag / clock`` is the mean of all weights so far. ``pocket`` takes the weights
    that end a run longer than ``record``.
    """
    cells, width, values, terms, pointers = rows
    weights, lag, pocket, scores = state
    outputs, size = len(scores), len(weights) // len(scores)
    mistakes = run = 0
    for row in order:
        first, own = row * width, labels[row]
        for output in range(outputs):
            base, score = output * size, 0.0
            for at in range(width):
                score += cells[first + at] * weights[base + at]
            for at in range(pointers[row], pointers[row + 1]):
                score += values[at] * weights[base + terms[at]]
            scores[output] = score
        rival = 1 if own == 0 else 0
        for output in range(rival + 1, outputs):
            if output != own and scores[output] > scores[rival]:
                rival = output
        clock += 1
        if (scores[0] * (2 * own - 1) if outputs == 1 else scores[own] - scores[rival]) > 0:
            run += 1
            continue
        if run > record:
            record, pocket[:] = run, weights
        mistakes, run = mistakes + 1, 0
        for side in range(min(outputs, 2)):
            base = 0 if outputs == 1 else size * (rival if side else own)
            sign = 2.0 * own - 1 if outputs == 1 else 1.0 - 2 * side
            for at in range(width):
                weights[base + at] += sign * cells[first + at]
                lag[base + at] += (clock - 1) * sign * cells[first + at]
            for at in range(pointers[row], pointers[row + 1]):
                weights[base + terms[at]] += sign * values[at]
                lag[base + terms[at]] += (clock - 1) * sign * values[at]
    return mistakes, record
