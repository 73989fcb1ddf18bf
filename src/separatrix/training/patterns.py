"""Rows that agree in every column and in their class are one row with a count, to any likelihood.

A large table of levels has far fewer such patterns than rows, and a fit costs that much less.
"""

from collections.abc import Iterable

import numpy as np

from separatrix.core.arrays import Array
from separatrix.datasets import Weighting
from separatrix.encoding.cells import Cells, Numbers
from separatrix.training.problem import Training

FEWEST_ROWS = 10_000
_MOST_KEPT = 0.6  # of the rows; merging fewer does not repay the copy
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def merged(training: Training, sources: Iterable[Cells]) -> Training:
    """The distinct rows, or all if that saves little. ``sources`` are the columns behind the terms."""
    whole = training.whole("", "")
    response = whole.response
    is_counted = response.weights is None or (response.weights == np.rint(response.weights)).all()
    if len(response) < FEWEST_ROWS or response.weighting is not Weighting.COUNTS or not is_counted:
        return training
    columns = [_whole_numbers(cells) for cells in sources]
    columns = [response.labels, *(columns if response.trials is None else (c.repeat(2) for c in columns))]
    keys = np.zeros(len(response), np.uint64)
    for cells in columns:
        keys = mixed(keys, cells.astype(np.uint64))
    order = keys.argsort()
    is_first = np.diff(keys[order], prepend=~keys[order[:1]]) != 0
    if is_first.mean() > _MOST_KEPT:
        return training
    first, patterns = order[is_first], np.empty(len(order), np.intp)
    patterns[order] = np.cumsum(is_first) - 1
    if not all(np.array_equal(cells[first][patterns], cells) for cells in columns):  # two keys collided
        return training
    weights, whole = response.row_weights, whole.take(first)
    totals, repeats = (np.bincount(patterns, each).astype(np.float64) for each in (weights, weights > 0))
    return Training.of(
        whole.responding(weights=totals, repeats=repeats, trials=None), training.encoding, training.classes
    )


def mixed(first: Array, second: Array) -> Array:
    """One 64-bit key for each pair of keys."""
    keys = (first * _MIXER + second) * _MIXER
    return np.asarray((keys ^ (keys >> np.uint64(29))) * _MIXER)


def _whole_numbers(cells: Cells) -> Array:
    """They are equal only where the cells are."""
    return np.asarray(cells.values, np.float64).view(np.uint64) if isinstance(cells, Numbers) else cells.codes
