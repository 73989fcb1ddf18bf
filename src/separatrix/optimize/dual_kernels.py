"""One epoch of dual coordinate descent for softmax regression on sparse rows."""

import numpy as np

from separatrix.arrays import Array, Floats, Ints
from separatrix.jit import ordered_kernel
from separatrix.optimize.loss_kernels import exponentiate
from separatrix.simd import add_row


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
    """Move each row's dual towards its residual, and θ with it. Returns the summed squared discrepancy.

    ``compliance`` is the inverse penalty of each row of θ, the intercept's last.
    """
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
