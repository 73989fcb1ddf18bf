"""The perceptron's weights as they move from epoch to epoch."""

from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.perceptron.epoch import epoch
from separatrix.optimize.perceptron.rows import PerceptronRows

_MOST_INTERPRETED = 1e7  # multiplications: about a second of Python, which is what compiling would cost
_EPOCHS_EXPECTED = 20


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
        function, visits = epoch, order if self.compiled else order.tolist()
        if self.compiled:
            from separatrix.optimize.perceptron.perceptron_kernels import compiled_epoch

            function = compiled_epoch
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
