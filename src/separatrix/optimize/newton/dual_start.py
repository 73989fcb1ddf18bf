"""A starting point for wide sparse problems, by dual coordinate descent.

When no row has much leverage against the penalty, as with tf-idf at moderate C, each epoch cuts the gap
several times over, whereas Newton's method spends most of its passes approaching the optimum. The start
proves nothing: Newton's method still finishes the fit.
"""

import math
from collections.abc import Callable

import numpy as np

from separatrix.blocks.sparse import stored_csr
from separatrix.blocks.sparse_kernels import Buffers, buffers_of
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import LogisticLoss, SoftmaxLoss, SquaredHingeLoss
from separatrix.optimize.newton.dual_kernels import leverages, margin_epoch, softmax_epoch
from separatrix.optimize.objective import Objective

_MOST_LEVERAGE = 30.0
_SOFTMAX_EPOCHS = 100
_SNAPSHOTS = 8
_RUN = 8

Descent = tuple[Callable[[Ints], float], Array]
"""A function that visits some rows and returns their discrepancy, and the θ that it changes."""


def dual_start(objective: Objective, tol: float) -> Floats | None:
    """θ near the optimum, or None where the method does not suit the problem."""
    whole, strengths = objective.rows.in_memory(), objective.penalty.l2[: objective.census.width, 0]
    has_kernel = isinstance(objective.loss, LogisticLoss | SoftmaxLoss | SquaredHingeLoss)
    if whole is None or whole.response.offset is not None or not (has_kernel and strengths.all()):
        return None
    X = buffers_of(stored_csr(whole.X))
    norms = np.zeros(len(whole))
    leverages(X, 1 / strengths, norms)
    if not (whole.row_weights @ norms <= _MOST_LEVERAGE * len(whole) and norms.max() < 1e4 * norms.mean()):
        return None
    # A heavily penalised intercept disturbs the other rows less, and many rows can still move it.
    # A rare class has little curvature to move it with.
    ease = (
        0.2 if objective.loss.outputs > 1 else np.clip(200 / objective.census.class_rows.min(), 0.005, 0.05)
    )
    inverse_l2 = np.append(1 / strengths, objective.intercept * norms.mean() * ease)
    if isinstance(objective.loss, SoftmaxLoss):
        visit, theta = _softmax_descent(objective.loss.outputs, whole, X, inverse_l2)
    else:
        is_hinge = isinstance(objective.loss, SquaredHingeLoss)
        visit, theta = _margin_descent(is_hinge, whole, X, inverse_l2, norms)
    size, outputs = objective.shape
    theta[:size, :outputs] = objective.null_parameters()
    if outputs > 1:
        mean, epochs = _descend(visit, theta, len(whole), 10 * tol, _SOFTMAX_EPOCHS)
    else:  # with one score, Newton's steps overtake near the end, and sooner the more threads they have
        mean, epochs = _descend(visit, theta, len(whole), 1000 * tol, max(2, 16 // objective.rows.threads))
    objective.meter.charge((1 + epochs) * objective.census.entries)
    return np.ascontiguousarray(mean[:size, :outputs])


def _descend(
    visit: Callable[[Ints], float], theta: Array, rows: int, enough: float, most: int
) -> tuple[Floats, int]:
    """Run epochs for as long as they pay. Returns the average θ of the last, and how many there were."""
    shuffler, anchor = np.random.Generator(np.random.SFC64(0)), theta[-1].copy()
    discrepancies = [math.inf] * 3
    for _ in range(most):
        discrepancies.append(visit(_shuffled(rows, shuffler)))
        if not enough * discrepancies[3] < discrepancies[-1] < 0.7 * discrepancies[-4]:
            break
        # The free intercept is a penalised one whose anchor follows it (an augmented Lagrangian).
        theta[-1], anchor = 2 * theta[-1] - anchor, theta[-1].copy()
    # Common terms jitter from row to row; averaging over one more epoch calms them.
    total = np.zeros(theta.shape)
    for part in np.array_split(_shuffled(rows, shuffler), _SNAPSHOTS):
        visit(part)
        total += theta
    return total / _SNAPSHOTS, len(discrepancies) - 2


def _shuffled(rows: int, shuffler: np.random.Generator) -> Ints:
    """Short runs of neighbours in random order: nearly as good as single rows, and kinder to the cache."""
    runs, extra = divmod(rows, _RUN)
    split = int(shuffler.integers(extra + 1))
    in_runs = np.arange(split, split + runs * _RUN, dtype=np.uint32).reshape(runs, _RUN)
    shuffled = in_runs.take(shuffler.permutation(runs), axis=0).ravel()
    return np.concatenate([shuffled, np.r_[:split, split + runs * _RUN : rows].astype(np.uint32)])


def _softmax_descent(classes: int, whole: Chunk, X: Buffers, inverse_l2: Floats) -> Descent:
    theta = np.zeros((len(inverse_l2), -(-classes // 8) * 8), np.float32)
    duals = np.zeros((len(whole), theta.shape[1]), np.float32)
    labels, weights = np.array(whole.labels, np.int32), np.array(whole.row_weights)
    return lambda order: softmax_epoch(X, labels, weights, order, inverse_l2, classes, duals, theta), theta


def _margin_descent(is_hinge: bool, whole: Chunk, X: Buffers, inverse_l2: Floats, norms: Floats) -> Descent:
    rows = np.column_stack(
        [2.0 * whole.labels - 1, whole.row_weights, norms + inverse_l2[-1], 0 * norms]
    ).astype(np.float32)
    state = np.column_stack([np.zeros(len(inverse_l2)), inverse_l2]).astype(np.float32)
    return lambda order: margin_epoch(X, rows, order, state, is_hinge), state[:, :1]
