"""What one chunk contributes to a pass. These functions run on threads and on remote workers.

Parameters θ have one row for each term and then, if there is an intercept, one more. They have one
column for each score. Hessians index θ column by column.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from separatrix.blocks import Block
from separatrix.blocks.readiness import if_ready
from separatrix.core.arrays import Floats
from separatrix.core.threads import even_runs
from separatrix.datasets import Chunk
from separatrix.datasets.memory import cache_sized_runs
from separatrix.optimize.losses.base import LogisticLoss, Loss, LossTerms, MarginLoss, SoftmaxLoss
from separatrix.optimize.losses.row_curvature import RowCurvature, ScalarCurvature

_SLIGHT_MOVE = 1e-3
_MOST_CURVATURES = 60_000  # rows, for which a thread holds them


class RowValues(NamedTuple):
    """Something for every row, for rows in memory of which the first is at ``start``."""

    values: Floats
    start: int

    def of(self, chunk: Chunk) -> Floats:
        """A view of one chunk's share."""
        return self.values[place_of(chunk, self.start)]


def place_of(chunk: Chunk, start: int) -> slice:
    """Where a chunk lies among rows of which the first is at ``start``."""
    return slice(chunk.start - start, chunk.start - start + len(chunk))


def scores(X: Block, theta: Floats) -> Floats:
    """X̃·θ."""
    width = X.shape[1]
    result = X.times(theta[:width])
    if len(theta) > width:
        result += theta[width]
    return result


def chunk_scores(chunk: Chunk, theta: Floats) -> Floats:
    """The scores that the loss sees: X̃·θ plus each row's offset. Only ``fused_kernels`` also forms them."""
    result = scores(chunk.X, theta)
    if chunk.response.offset is not None:
        result += chunk.response.offset[:, None]
    return result


def sum_rows(X: Block, residuals: Floats, intercept: bool) -> Floats:
    """X̃ᵀ·R."""
    if not intercept:
        return X.transpose_times(residuals)
    total = np.empty((X.shape[1] + 1, residuals.shape[1]))
    total[:-1], total[-1] = X.transpose_times(residuals), _column_sums(residuals)
    return total


def _column_sums(values: Floats) -> Floats:
    """NumPy sums a single column quickly, and several far more slowly than BLAS."""
    return np.asarray(np.add.reduce(values) if values.shape[1] == 1 else np.ones(len(values)) @ values)


def bordered_gram(X: Block, row_weights: Floats, intercept: bool) -> Floats:
    """X̃ᵀ·diag(d)·X̃."""
    return X.bordered_gram(row_weights) if intercept else X.gram(row_weights)


def loss_terms(chunk: Chunk, loss: Loss, theta: Floats, kept: RowValues | None = None) -> LossTerms:
    """The loss on each row at θ. Its scores are written to ``kept``, or if it is logistic its curvatures."""
    current = chunk_scores(chunk, theta)
    if chunk.weights is not None and not chunk.weights.all():
        current[chunk.weights == 0] = 0  # whatever such a row holds must not overflow
    if kept is not None:
        kept.of(chunk)[:] = current
    terms = loss.evaluate(current, chunk.labels, chunk.weights)
    if kept is not None and isinstance(loss, LogisticLoss):
        kept.of(chunk)[:] = terms.curvature.diagonal()
    return terms


def curvature_at(chunk: Chunk, loss: Loss, theta: Floats, kept: RowValues | None) -> RowCurvature:
    """Each row's curvature at θ, without reading X if ``loss_terms`` has ``kept`` enough."""
    if kept is None:
        return loss_terms(chunk, loss, theta).curvature
    if isinstance(loss, LogisticLoss):
        return ScalarCurvature(kept.of(chunk)[:, 0])
    return loss.evaluate(kept.of(chunk).copy(), chunk.labels, chunk.weights).curvature


@dataclass
class Sums:
    """The loss with its gradient and, when asked for, its Hessian."""

    value: float
    gradient: Floats
    hessian: Floats | None

    def __iadd__(self, other: "Sums") -> "Sums":
        self.value += other.value
        self.gradient += other.gradient
        if self.hessian is not None and other.hessian is not None:
            self.hessian += other.hessian
        return self


def is_fused(X: Block, loss: Loss) -> bool:
    """Whether one kernel does the whole of ``loss_sums``, and so needs no help to stay in cache."""
    return isinstance(loss, MarginLoss) and loss.compiled and X.can_fuse


def is_tiled(chunk: Chunk, loss: Loss, rounded: bool = False) -> bool:
    """Likewise, for a pass without curvature: of these rows, or of these once ``rounded``."""
    has_kernel = isinstance(loss, MarginLoss) or (
        isinstance(loss, SoftmaxLoss) and chunk.response.offset is None
    )
    if not (has_kernel and chunk.X.is_compiled and chunk.X.is_dense):
        return False
    from separatrix.blocks.compiled import can_tile

    return can_tile(chunk.X, rounded or loss.outputs > 1)


def is_sparse_softmax(chunk: Chunk, loss: Loss) -> bool:
    """Likewise."""
    return isinstance(loss, SoftmaxLoss) and chunk.X.reads_once and chunk.response.offset is None


def loss_sums(
    chunk: Chunk, loss: Loss, theta: Floats, with_hessian: bool, kept: RowValues | None = None
) -> Sums:
    """Scores, loss and derivatives while the chunk is in cache."""
    intercept = len(theta) > chunk.X.shape[1]
    if not with_hessian and kept is None and is_tiled(chunk, loss):
        from separatrix.optimize.tiled_kernels import tiled_sums

        if (sums := if_ready(tiled_sums, chunk, loss, theta)) is not None:
            return Sums(*sums, None)
    elif not with_hessian and kept is None and is_sparse_softmax(chunk, loss):
        from separatrix.optimize.fused_kernels import sparse_softmax_sums

        if (sums := if_ready(sparse_softmax_sums, chunk, theta)) is not None:
            return Sums(*sums, None)
    elif isinstance(loss, MarginLoss) and is_fused(chunk.X, loss):
        from separatrix.optimize.fused_kernels import RowOutputs, fused_sums

        if with_hessian and (count := len(chunk) // max(_MOST_CURVATURES, 2 * theta.size**2)) > 1:
            parts = map(chunk.take, even_runs(len(chunk), count))
            return reduce(iadd, (loss_sums(part, loss, theta, True, kept) for part in parts))
        curvatures = np.empty(len(chunk) * with_hessian)
        outputs = RowOutputs(np.empty(0) if kept is None else kept.of(chunk)[:, 0], curvatures)
        if kept is not None and isinstance(loss, LogisticLoss):
            outputs = RowOutputs(np.empty(0), curvatures := outputs.scores)
        if (sums := if_ready(fused_sums, chunk, loss.kernel, theta, outputs)) is not None:
            return Sums(*sums, bordered_gram(chunk.X, curvatures, intercept) if with_hessian else None)
    else:
        return _composed_sums(chunk, loss, theta, with_hessian, kept)
    parts = map(chunk.take, cache_sized_runs(chunk.X))
    return reduce(iadd, (_composed_sums(part, loss, theta, with_hessian, kept) for part in parts))


def _composed_sums(
    chunk: Chunk, loss: Loss, theta: Floats, with_hessian: bool, kept: RowValues | None
) -> Sums:
    intercept = len(theta) > chunk.X.shape[1]
    value, slopes, curvature = loss_terms(chunk, loss, theta, kept)
    hessian = ChunkHessian(chunk.X, curvature, intercept).matrix(loss.outputs) if with_hessian else None
    return Sums(value, sum_rows(chunk.X, slopes, intercept), hessian)


def largest_change(chunk: Chunk, step: Floats) -> float:
    """A bound on the most that a step changes any score. Softmax feels differences between scores."""
    return chunk.X.largest_score(step) * min(step.shape[1], 2)


def largest_moves(chunk: Chunk, loss: Loss, theta: Floats, steps: list[Floats]) -> Floats:
    """For each step, the most that it changes a score in which the loss has curvature at θ."""
    changes = [scores(chunk.X, step) for step in steps]
    bounds = np.array([max(change.max(initial=0), -change.min(initial=0)) for change in changes])
    bounds *= min(loss.outputs, 2)  # softmax feels differences between scores
    if bounds[0] < _SLIGHT_MOVE and bounds.max() < 1:  # too small for it to matter which rows have curvature
        return bounds
    curvature = loss_terms(chunk, loss, theta).curvature
    return np.array([curvature.largest_move(change) for change in changes])


@dataclass(frozen=True, eq=False)
class ChunkHessian:
    """The Hessian of some rows' loss at one point, unformed."""

    X: Block
    curvature: RowCurvature
    intercept: bool
    start: int = 0

    @cached_property
    def row_diagonals(self) -> Floats:
        """Each row's curvature in each score alone."""
        return self.curvature.diagonal()

    @cached_property
    def row_sizes(self) -> Floats:
        """Each row's squared length, with each term over its own curvature: large where tails are heavy."""
        curvatures = self.row_diagonals.sum(axis=1, keepdims=True)
        scales = 1 / np.maximum(self.X.power_sums(curvatures)[1], 1e-100)
        return np.fmin(self.X.square_times(scales)[:, 0] + 1 / max(curvatures.sum(), 1e-100), 1e100)

    @cached_property
    def _tiles(self) -> list[tuple[Block, RowCurvature]]:
        if len(self._runs) == 1:
            return [(self.X, self.curvature)]
        return [(self.X.take(run), self.curvature.take(run)) for run in self._runs]

    @cached_property
    def _runs(self) -> list[slice]:
        is_one_read = self.X.reads_once and isinstance(self.curvature, ScalarCurvature)
        return [slice(None)] if is_one_read else cache_sized_runs(self.X)

    @cached_property
    def _fuses_products(self) -> bool:
        return not self.X.reads_once and self.X.can_fuse

    def matrix(self, outputs: int) -> Floats:
        """The whole matrix."""
        if outputs == 1:
            return bordered_gram(self.X, self.row_diagonals[:, 0], self.intercept)
        size = self.X.shape[1] + self.intercept
        total = np.zeros((outputs, size, outputs, size))
        for row_weights, direction in self.curvature.terms():
            gram = bordered_gram(self.X, row_weights, self.intercept)
            involved = np.flatnonzero(direction)
            for first in involved:
                for second in involved:
                    total[first, :, second] += direction[first] * direction[second] * gram
        return total.reshape(outputs * size, -1)

    def times(self, vectors: Floats) -> Floats:
        """The Hessian times M vectors, given and returned with shape (rows of θ, M, outputs)."""
        if isinstance(self.curvature, ScalarCurvature) and vectors.shape[1] == 1 and self._fuses_products:
            from separatrix.optimize.fused_kernels import fused_product

            if (product := if_ready(fused_product, self.X, self.curvature.values, vectors[:, 0])) is not None:
                return product[:, None]
        total = self._tile_times(*self._tiles[0], vectors)
        for X, curvature in self._tiles[1:]:
            total += self._tile_times(X, curvature, vectors)
        return total.reshape(vectors.shape)

    def _tile_times(self, X: Block, curvature: RowCurvature, vectors: Floats) -> Floats:
        flat = vectors.reshape(len(vectors), -1)
        if flat.shape[1] == 1 and isinstance(curvature, ScalarCurvature):
            bias = float(flat[-1, 0]) if self.intercept else 0.0
            product, total = X.gram_times(curvature.values, flat[: X.shape[1]], bias)
            return np.vstack([product, [[total]]]) if self.intercept else product
        changes = scores(X, flat).reshape(X.shape[0], *vectors.shape[1:])
        return sum_rows(X, curvature.times(changes).reshape(X.shape[0], flat.shape[1]), self.intercept)

    def power_sums(self, total: Floats | None = None) -> Floats:
        """``Block.add_power_sums`` of the rows' curvatures, with a line for the intercept too."""
        width, curvatures = self.X.shape[1], self.row_diagonals
        total = np.zeros((width + self.intercept, 2, curvatures.shape[1])) if total is None else total
        for run, (X, _) in zip(self._runs, self._tiles, strict=True):
            X.add_power_sums(curvatures[run], total[:width])
        total[width:] += _column_sums(curvatures)
        return total
