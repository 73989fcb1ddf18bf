"""The logistic pass in one compiled call, for the two commonest layouts: an array, and numbers with levels.

These give the same sums as composing blocks and a loss. They keep a run of rows in the nearest cache from
scoring to summing, and take the GIL back once a chunk, which on idle cores is worth a third of a pass.
"""

import numpy as np

from separatrix.arrays import Array, Floats, Ints
from separatrix.blocks import StackedBlock
from separatrix.blocks.categorical_kernels import CompiledCategoricalBlock
from separatrix.blocks.dense_kernels import CompiledDenseBlock, rows_times, rows_transpose_times
from separatrix.blocks.sparse_kernels import mirrored, packed, unsigned
from separatrix.datasets import Chunk
from separatrix.jit import frozen, kernel, ordered_kernel
from separatrix.optimize.loss_kernels import as_codes, logistic
from separatrix.optimize.losses import LEAST_BEND

_RUN = 128
_MOST_NUMBERS = 12  # beyond this BLAS forms their part of the Hessian faster

Totals = tuple[float, Floats, Floats | None]


@kernel
def _total(values: Floats) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@ordered_kernel
def _weighted_terms(scores: Floats, labels: Ints, weights: Floats, terms: Floats) -> float:
    """Fill the lines of ``terms`` with values, slopes and bends. Empty ``weights`` are ones."""
    for i in range(len(weights)):
        scores[i] = scores[i] if weights[i] > 0 else 0.0
    logistic(scores, labels, LEAST_BEND, terms[0], terms[1], terms[2])
    for line in range(3):
        for i in range(len(weights)):
            terms[line, i] *= weights[i]
    return _total(terms[0][: len(scores)])


@ordered_kernel
def _dense_pass(
    values: Array, centre: Floats, theta: Floats, labels: Ints, weights: Floats, out: Floats
) -> float:
    width, value = len(centre), 0.0
    room, terms = np.empty(_RUN), np.empty((3, _RUN))
    for first in range(0, len(labels), _RUN):
        stop = min(first + _RUN, len(labels))
        scores = room[: stop - first]
        rows_times(values[first:stop], centre, theta[:width], scores)
        for i in range(len(scores)):
            scores[i] += theta[width]
        value += _weighted_terms(scores, labels[first:stop], weights[first:stop], terms)
        rows_transpose_times(values[first:stop], centre, terms[1], out[:width])
        out[width] += _total(terms[1][: len(scores)])
    return value


@kernel
def _weighted_dot(left: Floats, right: Floats, weights: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i] * weights[i]
    return total


@ordered_kernel
def _add_hessian(numbers: Floats, codes: Array, bends: Floats, hessian: Floats) -> None:
    """One triangle, over the numbers (the last of which is the constant) and then the codes."""
    dense, first = np.uint32(len(numbers)), np.uint32(0)
    for j in range(dense):
        for earlier in range(j + 1):
            hessian[j, earlier] += _weighted_dot(numbers[j], numbers[earlier], bends, len(codes))
    for i in range(len(codes)):
        bend = bends[i]
        for j in range(codes.shape[1]):
            line = dense + codes[i, j]
            for number in range(first, dense):
                hessian[line, number] += bend * numbers[number, i]
            for earlier in range(j + 1):
                hessian[line, dense + codes[i, earlier]] += bend


@ordered_kernel
def _levels_pass(
    values: Array,
    centre: Floats,
    codes: Array,
    theta: Floats,
    labels: Ints,
    weights: Floats,
    out: Floats,
    hessian: Floats,
) -> float:
    dense, value = np.uint32(len(centre) + 1), 0.0
    room, terms, numbers = np.empty(_RUN), np.empty((3, _RUN)), np.ones((dense, _RUN))
    for first in range(0, len(labels), _RUN):
        stop = min(first + _RUN, len(labels))
        scores, run, block = room[: stop - first], codes[first:stop], values[first:stop]
        for i in range(len(run)):
            score = theta[dense - 1]
            for j in range(run.shape[1]):
                score += theta[dense + run[i, j]]
            scores[i] = score
        for j in range(len(centre)):
            for i in range(len(run)):
                numbers[j, i] = block[i, j] - centre[j]
                scores[i] += numbers[j, i] * theta[j]
        value += _weighted_terms(scores, labels[first:stop], weights[first:stop], terms)
        for j in range(dense):
            out[j] += _weighted_dot(numbers[j], numbers[dense - 1], terms[1], len(run))
        for i in range(len(run)):
            for j in range(run.shape[1]):
                out[dense + run[i, j]] += terms[1, i]
        if len(hessian):
            _add_hessian(numbers, run, terms[2], hessian)
    return value


def fused_logistic_sums(chunk: Chunk, theta: Floats, with_hessian: bool) -> Totals | None:
    """The loss, gradient and Hessian, or None for a layout that has no fused kernel."""
    X, width = chunk.X, chunk.X.shape[1]
    whole = np.append(theta[:width, 0], theta[width:, 0].sum())  # a missing intercept is zero
    rows = as_codes(chunk.labels), packed(np.zeros(0) if chunk.weights is None else chunk.weights)
    if type(X) is CompiledDenseBlock and X.values.flags.c_contiguous and not with_hessian:
        gradient = np.zeros(width + 1)
        value = _dense_pass(frozen(X.values), X.origin, whole, *rows, gradient)
        return value, gradient[: len(theta), None], None
    if not isinstance(X, StackedBlock) or len(X.parts) != 2:
        return None
    numbers, levels = X.parts
    if not (type(numbers) is CompiledDenseBlock and isinstance(levels, CompiledCategoricalBlock)):
        return None
    if numbers.shape[1] > _MOST_NUMBERS or levels.blends is not None:
        return None
    # The kernel's order is numbers, constant, levels, and a slot for the reference levels.
    count, size = numbers.shape[1], width + 2
    places = np.concatenate([np.arange(count), np.arange(count + 1, width + 1), [count]])
    table, gradient, hessian = np.zeros(size), np.zeros(size), np.zeros((size * with_hessian,) * 2)
    table[places] = whole
    value = _levels_pass(
        frozen(numbers.values), numbers.origin, unsigned(levels.codes), table, *rows, gradient, hessian
    )
    places = places[: len(theta)]
    return value, gradient[places, None], mirrored(hessian)[places][:, places] if with_hessian else None
