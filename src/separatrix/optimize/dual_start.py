"""A starting point for many-class sparse problems, by dual coordinate descent.

When no row has much leverage against the penalty, as with tf-idf at moderate C, each epoch cuts the gap
several times over, whereas Newton's method spends most of its passes approaching the optimum. The start
proves nothing: Newton's method still finishes the fit.
"""

import math

import numpy as np

from separatrix.arrays import Floats, Ints
from separatrix.optimize.losses import SoftmaxLoss
from separatrix.optimize.objective import Objective

_MOST_LEVERAGE = 30.0
_MOST_EPOCHS = 100
_SNAPSHOTS = 4


def dual_start(objective: Objective, tol: float) -> Floats | None:
    """θ near the optimum, or None where the method does not suit the problem."""
    whole, loss, width = objective.rows.in_memory(), objective.loss, objective.census.width
    strengths = objective.penalty.l2[:width, 0]
    if whole is None or not (isinstance(loss, SoftmaxLoss) and loss.compiled and strengths.all()):
        return None
    from separatrix.blocks.sparse_kernels import CompiledSparseBlock, packed
    from separatrix.optimize.dual_kernels import softmax_epoch

    X, weights = CompiledSparseBlock(whole.X.to_sparse()), packed(whole.row_weights)
    norms = X.squared().times(1 / strengths[:, None])[:, 0]
    if not (weights @ norms <= _MOST_LEVERAGE * len(whole) and norms.max() < 1e4 * norms.mean()):
        return None
    # The free intercept is a penalised one whose anchor moves after each epoch (an augmented Lagrangian).
    compliance: Floats = np.append(1 / strengths, objective.intercept * norms.mean() / 5)
    classes = loss.outputs
    theta = np.zeros((width + 1, -(-classes // 8) * 8), np.float32)
    theta[: objective.shape[0], :classes] = objective.null_parameters()
    duals, anchor = np.zeros((len(whole), theta.shape[1]), np.float32), theta[-1].copy()
    labels, shuffler = np.array(whole.labels, np.int32), np.random.default_rng(0)

    def run(rows: Ints) -> float:
        objective.meter.charge(objective.census.entries * len(rows) / len(whole))
        return softmax_epoch(*X.buffers, labels, weights, rows, compliance, classes, duals, theta)

    discrepancies = [math.inf] * 3
    while len(discrepancies) < _MOST_EPOCHS:
        discrepancies.append(run(shuffler.permutation(len(whole))))
        if not 10 * tol * discrepancies[3] < discrepancies[-1] < 0.7 * discrepancies[-4]:
            break
        theta[-1], anchor = 2 * theta[-1] - anchor, theta[-1].copy()
    # Common terms jitter from row to row; averaging over one more epoch calms them.
    mean = np.zeros(theta.shape)
    for rows in np.array_split(shuffler.permutation(len(whole)), _SNAPSHOTS):
        run(rows)
        mean += theta
    return np.asarray(mean[: objective.shape[0], :classes] / _SNAPSHOTS)
