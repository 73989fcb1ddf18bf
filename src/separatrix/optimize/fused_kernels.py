"""A pass in one compiled call: of one score over numbers, levels and sparse terms, or of sparse softmax.

It gives the same sums as composing blocks and a loss. It keeps a run of rows in cache from scoring to
summing, and takes the GIL back only once, which on idle cores is worth a third of a pass.
"""

from typing import NamedTuple

import numpy as np

from separatrix.blocks import Block
from separatrix.blocks.categorical_kernels import add_by_code, add_looked_up
from separatrix.blocks.compiled import Operands
from separatrix.blocks.jit import as_codes, ordered_kernel, packed
from separatrix.blocks.lanes import WIDTH
from separatrix.blocks.line_kernels import Lines, padded, score_run, sum_run
from separatrix.blocks.sparse_kernels import (
    Buffers,
    add_column_sums,
    add_row_sums,
    add_scores,
    buffers_of,
    times_columns,
)
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.datasets import Chunk, Response
from separatrix.optimize.losses.loss_kernels import TAGS, Tag, copy_to, fill_softmax, sum_of, weighted_terms

_RUN = 256
_NONE = packed(np.zeros(0))


class RowOutputs(NamedTuple):
    """Arrays for each row's score and weighted curvature. One that is not wanted is empty."""

    scores: Floats
    curvatures: Floats


@ordered_kernel
def fused_pass(
    numbers: tuple[Lines, Floats, Floats] | None,
    levels: tuple[Array, Floats, Floats] | None,
    sparse: tuple[Buffers, Floats, Floats] | None,
    bias: float,
    offset: Floats,
    loss: Tag,
    labels: Ints,
    weights: Floats,
    kept: RowOutputs,
) -> tuple[float, float]:
    """Each part is its storage, its coefficients and room for their gradient.

    Empty ``weights`` are ones, and an empty ``offset`` is zeros.
    """
    run, value, bias_slope = _RUN, 0.0, 0.0
    if numbers is not None:
        run = numbers[0].run
    room, terms = np.zeros(run + WIDTH), np.empty((3, run))
    for first in range(0, len(labels), run):
        stop = min(first + run, len(labels))
        scores, slopes = room[: stop - first], terms[1][: stop - first]
        for i in range(len(scores)):
            scores[i] = bias
        for i in range(len(offset[first:stop])):
            scores[i] += offset[first + i]
        if numbers is not None:
            score_run(numbers[0], first, stop, numbers[1], room)
        if levels is not None:
            add_looked_up(levels[0][first:stop], levels[1], scores)
        if sparse is not None:
            add_scores(sparse[0], first, sparse[1], scores)
        weighted_terms(loss, scores, labels[first:stop], weights[first:stop], terms)
        value, bias_slope = value + sum_of(terms[0][: len(scores)]), bias_slope + sum_of(slopes)
        if numbers is not None:
            sum_run(numbers[0], first, stop, slopes, numbers[2])
        if levels is not None:
            add_by_code(levels[0][first:stop], slopes, levels[2])
        if sparse is not None:
            add_row_sums(sparse[0], first, slopes, sparse[2])
        copy_to(scores, kept.scores[first:stop])
        copy_to(terms[2], kept.curvatures[first:stop])
    return value, bias_slope


def fused_sums(chunk: Chunk, loss: str, theta: Floats, kept: RowOutputs) -> tuple[float, Floats]:
    """The loss and its gradient, for rows that ``can_fuse``."""
    operands, width = Operands(chunk.X, theta), chunk.X.shape[1]
    numbers, levels, sparse = operands.parts
    weights, offset = (
        _NONE if given is None else packed(given) for given in (chunk.weights, chunk.response.offset)
    )
    bias, labels = float(theta[width:].sum()), as_codes(chunk.labels)
    value, bias_slope = fused_pass(numbers, levels, sparse, bias, offset, TAGS[loss], labels, weights, kept)
    gradient = operands.gathered(len(theta))
    gradient[width:] = bias_slope
    return value, gradient


@ordered_kernel
def _softmax_pass(X: Buffers, width: int, theta: Floats, labels: Ints, weights: Floats, out: Floats) -> float:
    classes, value, start = theta.shape[1], 0.0, width * theta.shape[1]
    room, values, shares = np.empty((2, _RUN, classes)), np.empty(_RUN), np.ones(_RUN)
    for first in range(0, len(labels), _RUN):
        stop = min(first + _RUN, len(labels))
        rows, scores, slopes = (
            (X[0], X[1], X[2][first : stop + 1]),
            room[0][: stop - first],
            room[1][: stop - first],
        )
        copy_to(weights[first:stop], shares[: len(weights[first:stop])])
        scores[:] = 0
        times_columns(rows, theta, scores)
        for i in range(len(scores)):
            for k in range(classes):
                score = scores[i, k] + (theta[width, k] if len(theta) > width else 0.0)
                scores[i, k] = score if shares[i] > 0 else 0.0  # whatever such a row holds must not overflow
        fill_softmax(scores, labels[first:stop], shares, values, slopes)
        value += sum_of(values[: len(scores)])
        add_column_sums(rows, slopes, out)
        for i in range(len(scores) * (len(theta) - width)):
            for k in range(classes):
                out[start + k] += slopes[i, k]
    return value


def sparse_softmax_sums(chunk: Chunk, theta: Floats) -> tuple[float, Floats]:
    """The loss and its gradient, for sparse rows with no offset. It holds the scores of few at a time."""
    flat, weights = padded(theta.size), _NONE if chunk.weights is None else packed(chunk.weights)
    X, labels = buffers_of(chunk.X.stored()), as_codes(chunk.labels)
    value = _softmax_pass(X, chunk.X.shape[1], packed(theta), labels, weights, flat)
    return value, flat[:-WIDTH].reshape(theta.shape)


def fused_product(X: Block, curvatures: Floats, vector: Floats) -> Floats:
    """X̃ᵀ·diag(curvatures)·X̃·vector, for rows that ``can_fuse``."""
    rows = Chunk(X, Response(np.zeros(len(curvatures), np.int32), curvatures))
    return fused_sums(rows, "parabola", vector, RowOutputs(np.empty(0), np.empty(0)))[1]
