"""A pass with a one-score loss in one compiled call, over any mixture of numbers, levels and sparse terms.

It gives the same sums as composing blocks and a loss. It keeps a run of rows in cache from scoring to
summing, and takes the GIL back only once, which on idle cores is worth a third of a pass.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.blocks import Block, StackedBlock
from separatrix.blocks.categorical_kernels import CompiledCategoricalBlock, add_by_code, add_looked_up
from separatrix.blocks.dense_kernels import CompiledDenseBlock
from separatrix.blocks.jit import as_codes, inlined, kernel, ordered_kernel, packed
from separatrix.blocks.lanes import WIDTH
from separatrix.blocks.line_kernels import Lines, padded, score_run, sum_run
from separatrix.blocks.sparse_kernels import Buffers, CompiledSparseBlock, add_row_sums, add_scores, unsigned
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.datasets import Chunk, Response
from separatrix.optimize.losses.margin_kernels import TAGS, Tag, weighted_terms

_RUN = 256
_KINDS = (CompiledDenseBlock, CompiledCategoricalBlock, CompiledSparseBlock)


class RowOutputs(NamedTuple):
    """Arrays for each row's score and weighted curvature. One that is not wanted is empty."""

    scores: Floats
    bends: Floats


@kernel
def _total(values: Floats) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@inlined
def _copy(source: Floats, target: Floats) -> None:
    for at in range(len(target)):
        target[at] = source[at]


@ordered_kernel
def _pass(
    numbers: tuple[Lines, Floats, Floats] | None,
    levels: tuple[Array, Floats, Floats] | None,
    sparse: tuple[Buffers, Floats, Floats] | None,
    bias: float,
    loss: Tag,
    labels: Ints,
    weights: Floats,
    kept: RowOutputs,
) -> tuple[float, float]:
    """Each part is its storage, its coefficients and room for their gradient. Empty ``weights`` are ones."""
    run, value, bias_slope = _RUN, 0.0, 0.0
    if numbers is not None:
        run = numbers[0].run
    room, terms = np.zeros(run + WIDTH), np.empty((3, run))
    for first in range(0, len(labels), run):
        stop = min(first + run, len(labels))
        scores, slopes = room[: stop - first], terms[1][: stop - first]
        for i in range(len(scores)):
            scores[i] = bias
        if numbers is not None:
            score_run(numbers[0], first, stop, numbers[1], room)
        if levels is not None:
            add_looked_up(levels[0][first:stop], levels[1], scores)
        if sparse is not None:
            add_scores(sparse[0], first, sparse[1], scores)
        weighted_terms(loss, scores, labels[first:stop], weights[first:stop], terms)
        value, bias_slope = value + _total(terms[0][: len(scores)]), bias_slope + _total(slopes)
        if numbers is not None:
            sum_run(numbers[0], first, stop, slopes, numbers[2])
        if levels is not None:
            add_by_code(levels[0][first:stop], slopes, levels[2])
        if sparse is not None:
            add_row_sums(sparse[0], first, slopes, sparse[2])
        _copy(scores, kept.scores[first:stop])
        _copy(terms[2], kept.bends[first:stop])
    return value, bias_slope


def _spans(X: Block) -> list[tuple[Block, slice]]:
    return X.spans if isinstance(X, StackedBlock) else [(X, slice(0, X.shape[1]))]


def can_fuse(X: Block) -> bool:
    """Whether X has at most one part of each kind, all of them compiled."""
    parts = [part for part, _ in _spans(X)]
    kinds = {type(part) for part in parts}
    is_strided = any(isinstance(part, CompiledDenseBlock) and part.lines is None for part in parts)
    return len(kinds) == len(parts) and kinds <= set(_KINDS) and not is_strided


def fused_sums(chunk: Chunk, loss: str, theta: Floats, kept: RowOutputs) -> tuple[float, Floats]:
    """The loss and its gradient, for rows that ``can_fuse``."""
    arguments: dict[type, Any] = dict.fromkeys(_KINDS)
    spans, width = _spans(chunk.X), chunk.X.shape[1]
    for part, terms in spans:
        coefficients = theta[terms]
        storage: Any
        if isinstance(part, CompiledCategoricalBlock):
            storage, coefficients = unsigned(part.codes), part.lookup_table(coefficients)
        else:
            storage = part.lines if isinstance(part, CompiledDenseBlock) else part.buffers  # type: ignore[attr-defined]
        arguments[type(part)] = storage, packed(coefficients[:, 0]), padded(len(coefficients))
    weights = packed(np.zeros(0) if chunk.weights is None else chunk.weights)
    numbers, levels, sparse = arguments.values()
    value, bias_slope = _pass(
        numbers, levels, sparse, float(theta[width:].sum()), TAGS[loss], as_codes(chunk.labels), weights, kept
    )
    gradient = np.empty(theta.shape)
    for part, terms in spans:
        sums = arguments[type(part)][2][:-WIDTH, None]
        gradient[terms] = part.gather_terms(sums) if isinstance(part, CompiledCategoricalBlock) else sums
    gradient[width:] = bias_slope
    return value, gradient


def fused_product(X: Block, bends: Floats, vector: Floats) -> Floats:
    """X̃ᵀ·diag(bends)·X̃·vector, for rows that ``can_fuse``."""
    rows = Chunk(X, Response(np.zeros(len(bends), np.int32), bends))
    return fused_sums(rows, "parabola", vector, RowOutputs(np.empty(0), np.empty(0)))[1]
