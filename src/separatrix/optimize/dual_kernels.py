"""One epoch of dual coordinate descent on sparse rows.

Each row's dual moves towards the row's residual, and θ moves with it. ``compliance`` is the inverse penalty
of each row of θ, the intercept's last. An epoch returns the summed squared distance between the two.
"""

import numpy as np

from separatrix.arrays import Array, Floats, Ints
from separatrix.jit import ordered_kernel
from separatrix.optimize.loss_kernels import exp_of_negative, exponentiate
from separatrix.simd import add_row


@ordered_kernel
def margin_epoch(
    data: Array, indices: Array, pointers: Array, rows: Floats, order: Ints, state: Floats, is_hinge: bool
) -> float:
    """For the logistic loss or the squared hinge.

    Each line of ``rows`` is (sign, weight, leverage, dual), and of ``state`` (θ, compliance): what is read
    together lies together.
    """
    last, discrepancy = len(state) - 1, 0.0
    for i in order:
        sign, weight, leverage, dual = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
        score = state[last, 0]
        for at in range(pointers[i], pointers[i + 1]):
            score += data[at] * state[indices[at], 0]
        margin = sign * score
        if is_hinge:
            change = max((2 * weight * (1 - margin) - dual) / (1 + 2 * weight * leverage), -dual)
        else:
            odds = exp_of_negative(-abs(margin))
            wrong = (odds if margin > 0 else 1.0) / (1 + odds)
            change = (weight * wrong - dual) / (1 + weight * leverage * min(0.25, 0.03 + odds))
        if change != 0:
            discrepancy += change * change
            rows[i, 3] += change
            change *= sign
            state[last, 0] += change * state[last, 1]
            for at in range(pointers[i], pointers[i + 1]):
                state[indices[at], 0] += change * data[at] * state[indices[at], 1]
    return discrepancy


@ordered_kernel
def leverages(data: Array, indices: Array, pointers: Array, compliance: Floats, out: Floats) -> None:
    """How far a unit of each row's dual moves its own score, the intercept aside."""
    for i in range(len(out)):
        for at in range(pointers[i], pointers[i + 1]):
            out[i] += data[at] * data[at] * compliance[indices[at]]


@ordered_kernel
def softmax_epoch(
    data: Array,
    indices: Array,
    pointers: Array,
    labels: Ints,
    weights: Floats,
    order: Ints,
    compliance: Floats,
    classes: int,
    duals: Array,
    theta: Array,
) -> float:
    """For softmax. ``duals`` and ``theta`` are padded beyond ``classes`` to whole vectors."""
    last = len(theta) - 1
    work, shares = np.zeros((1, theta.shape[1]), theta.dtype), np.empty(theta.shape[1])
    discrepancy = 0.0
    for i in order:
        work[0] = 0
        add_row(work, 0, theta, last, 1.0)
        leverage = compliance[last]
        for at in range(pointers[i], pointers[i + 1]):
            add_row(work, 0, theta, indices[at], data[at])
            leverage += data[at] * data[at] * compliance[indices[at]]
        top = work[0, 0]
        for k in range(classes):
            top = work[0, k] if work[0, k] > top else top
        for k in range(len(shares)):
            shares[k] = work[0, k] - top
        exponentiate(shares)
        total = 0.0
        for k in range(classes):
            total += shares[k]
        bend = min(0.5, 0.05 + 1.5 * (total - 1) / (total * total))
        rate = 1 / (1 + weights[i] * leverage * bend)
        shares[labels[i]] -= total
        for k in range(classes):
            lag = weights[i] / total * shares[k] - duals[i, k]
            discrepancy += lag * lag
            work[0, k] = rate * lag
        work[0, classes:] = 0
        add_row(duals, i, work, 0, 1.0)
        add_row(theta, last, work, 0, -compliance[last])
        for at in range(pointers[i], pointers[i + 1]):
            add_row(theta, indices[at], work, 0, -data[at] * compliance[indices[at]])
    return discrepancy
