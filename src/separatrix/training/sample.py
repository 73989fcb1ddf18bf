"""The little that a model remembers of its training rows."""

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.datasets import Chunk, Response
from separatrix.datasets.sampling import uniforms
from separatrix.training.problem import Training

_SAMPLED_ROWS = 8192
_EXACT_ENTRIES = 1_000_000


def term_means(training: Training) -> Floats:
    """Each term's weighted mean. Large data in memory is sampled; other data costs a pass, at most once."""
    whole = training.rows.in_memory()
    if whole is None or "moments" in vars(training):
        return training.moments.means
    return sampled_means(whole)


def sampled_means(chunk: Chunk) -> Floats:
    """The weighted means of a bounded number of rows, one from each equal stretch of the total weight."""
    if len(chunk) > _SAMPLED_ROWS and chunk.X.entries > _EXACT_ENTRIES:
        places = (np.arange(_SAMPLED_ROWS) + uniforms(_SAMPLED_ROWS, 0)) / _SAMPLED_ROWS
        if chunk.weights is None:
            rows = (places * len(chunk)).astype(np.intp)
        else:
            running = np.cumsum(chunk.weights)
            rows = np.searchsorted(running, places * running[-1])
        chunk = Chunk(chunk.X.take(rows), Response(chunk.labels[rows]))
    elif chunk.weights is not None and not chunk.weights.all():
        chunk = chunk.take(np.flatnonzero(chunk.weights))
    weights = chunk.row_weights
    return chunk.X.transpose_times((weights / weights.sum())[:, None])[:, 0]


def class_sizes(training: Training) -> Floats:
    """How many equally weighted rows each class is worth. Outside memory, simply its rows."""
    whole = training.rows.in_memory()
    if whole is None or whole.weights is None:
        return training.census.class_rows.astype(np.float64)
    return effective_sizes(whole.labels, whole.weights, len(training.classes))


def effective_sizes(labels: Ints, weights: Floats, classes: int) -> Floats:
    """Kish's effective number of rows in each class."""
    totals = np.bincount(labels, weights, classes)
    squares = np.bincount(labels, np.square(weights / np.where(totals > 0, totals, 1)[labels]), classes)
    return np.asarray(np.divide(1, squares, out=np.zeros(classes), where=squares > 0))
