"""The Hessian's inverse by way of the rows (Woodbury's identity), for dense rows that are few.

Wide data in large units is separable, with next to no penalty. All the curvature then comes from the rows at
the margin, and no matrix over the terms that ignores which rows those are resembles it.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from separatrix.core.arrays import Floats
from separatrix.core.threads import even_runs, thread_map
from separatrix.datasets import Chunk
from separatrix.optimize.losses.row_curvature import SoftmaxCurvature
from separatrix.optimize.newton.costs import MOST_CONTRASTS
from separatrix.optimize.objective import Objective, Point
from separatrix.optimize.passes import curvature_at, place_of, scores, sum_rows

_TILE_VALUES = 500_000
_SLIGHT = 0.1  # a contrast's curvature, over the penalty's in its direction


class RowSpace:
    """For an objective whose rows are ``whole``, with a penalty on every term. It solves once ``fitted``."""

    def __init__(self, objective: Objective, whole: Chunk) -> None:
        self._objective, self._whole = objective, whole
        self._ease = np.zeros((objective.shape[0], 1))
        self._ease[: whole.X.shape[1]] = 1 / objective.penalty.l2[: whole.X.shape[1]]

    @cached_property
    def _products(self) -> Floats:
        """Of each two rows. The intercept is given a slight penalty."""
        X, threads = self._whole.X, self._objective.rows.threads

        def of_terms(run: slice) -> Floats:
            total = np.zeros((X.shape[0],) * 2, order="F")
            terms = np.arange(run.start, run.stop)
            for some in np.array_split(terms, len(terms) // max(_TILE_VALUES // X.shape[0], 256) + 1):
                tile = X.take_terms(some).to_dense() * np.sqrt(self._ease[some, 0])
                total = blas.dsyrk(1.0, tile.T, 1.0, total, trans=True, overwrite_c=True)
            return total

        self._objective.meter.charge(X.entries)
        total, *others = thread_map(of_terms, even_runs(X.shape[1], min(threads, 2, X.shape[1])), threads)
        while others:
            total += others.pop()
        total += np.triu(total, 1).T
        self._ease[X.shape[1] :] = total.diagonal().mean() or 1.0
        total += self._ease[X.shape[1] :].sum()
        return total

    def fitted(self, point: Point) -> bool:
        """Take the curvature there. False if too much of it lies in contrasts that there is no room for."""
        self._factor = np.zeros(0)  # the old is freed first
        curvature = curvature_at(self._whole, self._objective.loss, point.theta, point.kept)
        self._objective.meter.charge(self._whole.X.entries)
        weights, classes = np.array(curvature.diagonal()), np.eye(self._objective.loss.outputs)
        against = np.zeros(weights.shape)
        if isinstance(
            curvature, SoftmaxCurvature
        ):  # nearly all of it is in contrasts with the likeliest class
            against = classes[curvature.probabilities.argmax(axis=1)]
            weights[against > 0] = 0
        self._rows, which = np.nonzero(weights * self._products.diagonal()[:, None] > _SLIGHT)
        if not 0 < len(which) <= MOST_CONTRASTS:
            return False
        self._contrasts = (classes[which] - against[self._rows]) * np.sqrt(weights[self._rows, which, None])
        matrix = self._contrasts @ self._contrasts.T
        for run in even_runs(len(matrix), matrix.size // _TILE_VALUES + 1):
            matrix[run] *= self._products.T[self._rows[run]].take(self._rows, axis=1)
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-13) + 1)
        self._factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)
        return not failed

    def solve(self, residual: Floats) -> Floats:
        """See ``Preconditioner``."""
        objective, start, plain = self._objective, self._whole.start, self._ease * residual
        objective.meter.charge(objective.census.entries)
        found = np.concatenate(objective.rows.coarse().reduce(lambda chunk: [scores(chunk.X, plain)]))
        shares = lapack.dpotrs(self._factor, np.vecdot(found[self._rows], self._contrasts))[0]
        found[:] = 0
        np.add.at(found, self._rows, shares[:, None] * self._contrasts)
        plain -= self._ease * objective.rows.coarse().reduce(
            lambda chunk: sum_rows(chunk.X, found[place_of(chunk, start)], objective.intercept)
        )
        return objective.without_free_direction(plain)
