"""The objective's curvature at one point, as an operator."""

import operator
from functools import partial

import numpy as np

from separatrix.blocks import SparseBlock, with_kernels
from separatrix.blocks.sparse import stored_csr
from separatrix.core.arrays import Floats, Ints
from separatrix.datasets import Chunk
from separatrix.datasets.sampling import sample_by_importance, uniforms
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import ChunkHessian, RowValues, bordered_gram, curvature_at


class Hessian:
    """Products with the Hessian of the loss and the L2 penalty at θ. ``kept`` scores at θ save a read."""

    def __init__(self, objective: Objective, theta: Floats, kept: RowValues | None = None) -> None:
        self.objective, self.entries = objective, objective.census.entries
        self.rows = objective.rows.coarse().derive(
            partial(_chunk_hessian, loss=objective.loss, theta=theta, kept=kept)
        )
        if not objective.rows.out_of_core and kept is None:
            objective.meter.charge(self.entries)

    def times(self, vector: Floats) -> Floats:
        """H·v, for v shaped like θ."""
        return self.times_many(vector[:, None, :])[:, 0, :]

    def times_many(self, vectors: Floats) -> Floats:
        """H times M vectors in one pass, given and returned with shape (rows of θ, M, outputs)."""
        self.objective.meter.charge(self.entries)
        task = partial(ChunkHessian.times, vectors=vectors)
        product: Floats = self.rows.reduce(task, operator.iadd, result_bytes=vectors.nbytes)
        product += self.objective.penalty.l2[:, :, None] * vectors
        return product

    def diagonal_and_border(self) -> Floats:
        """Of the loss alone: the diagonal, and each class's column for its own intercept."""
        self.objective.meter.charge(self.entries)
        size = 16 * self.objective.size
        return _squares_first(self.rows.reduce(ChunkHessian.power_sums, operator.iadd, result_bytes=size))

    def class_block(self, output: int, rows: int, terms: Ints | None = None) -> Floats:
        """Of the loss alone: one class's diagonal block, from about so many rows chosen by leverage.

        With ``terms``, only their part of it and the intercept's.
        """
        census = self.objective.census
        self.objective.meter.charge(min(self.entries, rows * census.entries / census.rows))
        self.objective.meter.charge(2 * self.entries * (terms is None and not output))  # for the rows' sizes
        task = partial(_class_block, output=output, per_entry=rows / max(self.entries, 1), terms=terms)
        size = self.objective.shape[0] if terms is None else len(terms)
        return self.rows.reduce(task, operator.iadd, result_bytes=8 * size**2)

    def commonest_terms(self, count: int) -> Ints:
        """The terms that the most rows have, in order."""
        return np.sort(np.argsort(-self.rows.reduce(_term_counts), kind="stable")[:count])


def diagonal_and_border(objective: Objective, theta: Floats) -> Floats:
    """That of ``Hessian``, without holding every row's curvature."""
    objective.meter.charge(objective.census.entries)
    task = partial(_curved_power_sums, loss=objective.loss, theta=np.ascontiguousarray(theta))
    return _squares_first(objective.rows.coarse().reduce(task, operator.iadd, result_bytes=16 * theta.size))


def _squares_first(power_sums: Floats) -> Floats:
    return power_sums.transpose(1, 0, 2)[::-1]


def _curved_power_sums(chunk: Chunk, loss: Loss, theta: Floats) -> Floats:
    total = np.zeros((len(theta), 2, loss.outputs))
    for run in chunk.X.runs_for(loss.outputs):
        _chunk_hessian(chunk.take(run), loss, theta, None).power_sums(total)
    return total


def _chunk_hessian(chunk: Chunk, loss: Loss, theta: Floats, kept: RowValues | None) -> ChunkHessian:
    curvature = curvature_at(chunk, loss, theta, kept)
    return ChunkHessian(chunk.X, curvature, len(theta) > chunk.X.shape[1], chunk.start)


def _term_counts(part: ChunkHessian) -> Ints:
    rows, width = part.X.shape
    probes = np.random.Generator(np.random.SFC64(part.start)).integers(rows, size=min(rows, 5000))
    return np.bincount(stored_csr(part.X.take(np.sort(probes))).indices, minlength=width)


def _class_block(part: ChunkHessian, output: int, per_entry: float, terms: Ints | None) -> Floats:
    curvatures = np.ascontiguousarray(part.row_diagonals[:, output])
    draws = uniforms(len(curvatures), part.start + 1 + output)
    importance = curvatures * part.row_sizes if terms is None else curvatures
    rows, factors = sample_by_importance(importance, max(per_entry * part.X.entries, 1.0), draws)
    if terms is None:
        size = part.X.shape[1] + part.intercept
        return part.X.rough_gram(rows, curvatures[rows] * factors)[:size, :size]
    X = SparseBlock(stored_csr(part.X.take(rows))[:, terms])
    return bordered_gram(
        with_kernels(X) if part.X.is_compiled else X, curvatures[rows] * factors, part.intercept
    )
