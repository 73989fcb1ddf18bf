"""Which rows matter most to the Hessian, so that a sample does not miss rare terms or heavy tails.

A row's *size* is its squared length with each term divided by its own curvature. Curvature times size is
the row's leverage, as nearly as one read of X can tell.
"""

import operator
from functools import partial

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Floats
from separatrix.datasets import Chunk, RowsInMemory
from separatrix.datasets.sampling import sample_by_importance, uniforms
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import loss_terms


def resample(objective: Objective, theta: Floats, diagonal: Floats, count: int) -> Objective | None:
    """An unbiased estimate of the objective from about ``count`` rows, chosen by their leverage at θ."""
    if (whole := objective.rows.in_memory()) is None:
        return None
    objective.meter.charge(objective.census.entries)
    task = partial(_leverages, loss=objective.loss, theta=theta, scales=_scales(objective, diagonal))
    leverages = np.concatenate(objective.rows.reduce(task, operator.iadd))
    rows, factors = sample_by_importance(leverages, count, uniforms(len(whole), whole.start))
    if not len(rows):
        return None
    kept = whole.take(rows)
    kept = kept.responding(weights=kept.row_weights * factors)
    return objective.on(RowsInMemory(kept, objective.rows.threads))


def _scales(objective: Objective, diagonal: Floats) -> Floats:
    """A term that seems to have no curvature at all must be rare, and makes its rows very large."""
    return np.asarray(1 / np.maximum(diagonal.sum(axis=1) + objective.penalty.l2[:, 0], 1e-100))


def _squared_lengths(X: Block, scales: Floats) -> Floats:
    width = X.shape[1]
    return np.asarray(X.square_times(scales[:width, None])[:, 0] + scales[width:].sum())


def _leverages(chunk: Chunk, loss: Loss, theta: Floats, scales: Floats) -> list[Floats]:
    curvatures = loss_terms(chunk, loss, theta).curvature.diagonal().sum(axis=1)
    return [np.fmin(curvatures * _squared_lengths(chunk.X, scales), 1.0)]  # no leverage exceeds one
