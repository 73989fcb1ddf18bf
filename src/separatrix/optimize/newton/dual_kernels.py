"""One epoch of dual coordinate descent on sparse rows.

Each row's dual moves towards the row's residual, and θ moves with it. ``inverse_l2`` is the inverse penalty
of each row of θ, the intercept's last. An epoch returns the summed squared distance between the two.
"""

import numpy as np

from separatrix.blocks.jit import inlined, ordered_kernel
from separatrix.blocks.lanes import add_row, prefetch
from separatrix.blocks.sparse_kernels import Buffers, prefetch_line, prefetch_values, stored
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.optimize.losses.series_kernels import exponentiate

_AHEAD = 8  # rows
_STRETCH = 1.3  # of an exact hinge step: neighbours undo part of each


@inlined
def _prefetch_visits(X: Buffers, rows: Array, order: Ints, now: int) -> None:
    """Rows come in random order, so without this most of an epoch is spent waiting for them."""
    far, near = order[min(now + 2 * _AHEAD, len(order) - 1)], order[min(now + _AHEAD, len(order) - 1)]
    prefetch(X[2], far)
    prefetch_line(rows, near)
    prefetch_values(X, near, 0)
    prefetch_values(X, near, 16)


@ordered_kernel
def margin_epoch(X: Buffers, rows: Array, order: Ints, state: Array, is_hinge: bool) -> float:
    """For the logistic loss or the squared hinge.

    Each line of ``rows`` is (sign, weight, leverage, dual), and of ``state`` (θ, inverse_l2): what is read
    together lies together.
    """
    data, indices, _ = X
    intercept, discrepancy = np.float64(state[-1, 0]), 0.0
    for now, i in enumerate(order):
        _prefetch_visits(X, rows, order, now)
        sign, weight, leverage, dual = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
        score = 0.0
        for at in stored(X, i):
            score += data[at] * state[indices[at], 0]
        margin = sign * (score + intercept)
        if is_hinge:
            change = max((2 * weight * (1 - margin) - dual) * (_STRETCH / (1 + 2 * weight * leverage)), -dual)
        else:
            odds = np.exp(np.float32(-abs(margin)))
            lag = weight * (odds if margin > 0 else 1.0) - dual * (1 + odds)
            change = lag / ((1 + odds) * (1 + weight * leverage * min(0.25, 0.03 + odds)))
        if change != 0:
            discrepancy += change * change
            rows[i, 3] += change
            change *= sign
            intercept += change * state[-1, 1]
            for at in stored(X, i):
                state[indices[at], 0] += change * (data[at] * state[indices[at], 1])
    state[-1, 0] = intercept
    return discrepancy


@ordered_kernel
def leverages(X: Buffers, inverse_l2: Floats, out: Floats) -> None:
    """How far a unit of each row's dual moves its own score, the intercept aside."""
    data, indices, _ = X
    for i in range(len(out)):
        total = 0.0
        for at in stored(X, i):
            total += data[at] * data[at] * inverse_l2[indices[at]]
        out[i] = total


@ordered_kernel
def softmax_epoch(
    X: Buffers,
    labels: Ints,
    weights: Floats,
    order: Ints,
    inverse_l2: Floats,
    classes: int,
    duals: Array,
    theta: Array,
) -> float:
    """For softmax. ``duals`` and ``theta`` are padded with zeros beyond ``classes``, to whole vectors."""
    (data, indices, _), last = X, len(theta) - 1
    work, shares = np.zeros((1, theta.shape[1]), theta.dtype), np.empty(theta.shape[1])
    discrepancy = 0.0
    for now, i in enumerate(order):
        _prefetch_visits(X, duals, order, now)
        for at in stored(X, order[min(now + 1, len(order) - 1)]):
            prefetch_line(theta, indices[at])
            prefetch(inverse_l2, indices[at])
        for k in range(len(shares)):
            work[0, k] = 0
        add_row(work, 0, theta, last, 1.0)
        leverage = inverse_l2[last]
        for at in stored(X, i):
            add_row(work, 0, theta, indices[at], data[at])
            leverage += data[at] * data[at] * inverse_l2[indices[at]]
        top = work[0, 0]
        for k in range(classes):
            top = work[0, k] if work[0, k] > top else top
        for k in range(len(shares)):
            shares[k] = work[0, k] - top
        exponentiate(shares)
        total = 0.0
        for k in range(classes):
            total += shares[k]
        curvature = min(0.5, 0.05 + 1.5 * (total - 1) / (total * total))
        rate = 1 / (1 + weights[i] * leverage * curvature)
        shares[labels[i]] -= total
        for k in range(classes):
            lag = weights[i] / total * shares[k] - duals[i, k]
            discrepancy += lag * lag
            work[0, k] = rate * lag
        add_row(duals, i, work, 0, 1.0)
        add_row(theta, last, work, 0, -inverse_l2[last])
        for at in stored(X, i):
            add_row(theta, indices[at], work, 0, -data[at] * inverse_l2[indices[at]])
    return discrepancy
