"""A pass over tiles of dense rows in one call: exact for softmax, and rounded for any compiled loss."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from separatrix.blocks.compiled import tiled
from separatrix.blocks.jit import as_codes, by_type, ordered_kernel, packed
from separatrix.blocks.lanes import intrinsic
from separatrix.blocks.line_kernels import Lines
from separatrix.blocks.tile_kernels import Tiles, Work, load_tile, score_tile, sum_tile, work_for
from separatrix.blocks.vectors import Register, Writer
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import Loss, MarginLoss
from separatrix.optimize.losses.loss_kernels import TAGS, Tag, weighted_terms
from separatrix.optimize.losses.series_kernels import LEAST_SINGLE_EXPONENT, exp_of_lanes, log1p_of_lanes

_NONE = packed(np.zeros(0))
_LEAST_SLOPE = math.exp(LEAST_SINGLE_EXPONENT)


@intrinsic
def to_slopes(typing: Any, scores: Any, rows: Any, classes: Any, count: Any) -> Any:
    """Replace each row's scores by its weighted slopes. ``rows`` has labels, weights and room for losses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        write = Writer(context, builder, scores.dtype)
        in_scores, in_rows = map(write.places, signature.args[:2], arguments[:2])
        classes, count = arguments[2:]
        first = classes.type(0)
        with write.loop(count, write.lanes) as at:
            labels, weights = (write.load(in_rows(first, at, line)) for line in (0, 1))

            def is_true(k: Any) -> Any:
                return labels.equals(write.splat(builder.sitofp(k, write.kind.element)))

            top, own, others = map(Register, (write.load(in_scores(first, at)), write.zeros, write.zeros))
            with write.loop(classes) as k:
                score = write.load(in_scores(k, at))
                top.now, own.now = top.now.maximum(score), score.where(is_true(k), own.now)
            with write.loop(classes) as k:
                odds = write.zeros.where(is_true(k), exp_of_lanes(write.load(in_scores(k, at)) - top.now))
                write.store(in_scores(k, at), odds)
                others.now += odds  # summed apart, so that a tiny loss keeps its digits
            rest, counts = exp_of_lanes(own.now - top.now) - 1 + others.now, weights > 0
            losses = weights * (top.now - own.now + log1p_of_lanes(rest))
            write.store(in_rows(first, at, 2), losses.where(counts, 0.0))  # other rows may hold anything
            shares, slope = (weights / (rest + 1)).where(counts, 0.0), write.zeros - others.now
            with write.loop(classes) as k:
                write.store(in_scores(k, at), shares * slope.where(is_true(k), write.load(in_scores(k, at))))

    return types.void(scores, rows, types.intp, types.intp), generate


class _Softmax(NamedTuple):
    """Room for a tile's labels, weights and losses."""

    rows: Array
    classes: int


class _Margin(NamedTuple):
    """A loss of one score, each row's offset if there are any, and room for a tile's scores and terms."""

    loss: Tag
    offset: Floats
    scores: Floats
    terms: Floats


def _softmax_slopes(room: _Softmax, scores: Array, first: int, labels: Ints, weights: Floats) -> float:
    rows, value = room.rows, 0.0
    for i in range(len(labels)):
        rows[0, i], rows[1, i] = labels[i], weights[i] if len(weights) else 1.0
    to_slopes(scores, rows, room.classes, len(labels))
    for i in range(len(labels)):
        value += rows[2, i]
    return value


def _margin_slopes(room: _Margin, scores: Array, first: int, labels: Ints, weights: Floats) -> float:
    value = 0.0
    for i in range(len(labels)):
        room.scores[i] = scores[0, i] + (room.offset[first + i] if len(room.offset) else 0.0)
    weighted_terms(room.loss, room.scores[: len(labels)], labels, weights, room.terms)
    for i in range(len(labels)):
        slope = room.terms[1, i]
        scores[0, i] = slope if abs(slope) > _LEAST_SLOPE else 0 * slope
        value += room.terms[0, i]
    return value


_slopes = by_type({_Softmax: _softmax_slopes, _Margin: _margin_slopes})


@ordered_kernel
def _pass(
    X: Lines,
    tiles: Tiles,
    work: Work,
    room: _Softmax | _Margin,
    labels: Ints,
    weights: Floats,
    gradient: Floats,
) -> float:
    value = 0.0
    squared: Any = np.bool_(False)
    for first in range(0, len(labels), tiles.run):
        tile = score_tile(X, tiles, load_tile(X, tiles, first, len(labels), work.pace), work, squared)
        stop = first + tile.count
        value += _slopes(room, work.scores, first, labels[first:stop], weights[first:stop])
        sum_tile(X, tiles, tile, work, squared, len(labels) - stop, gradient)
    return value


def tiled_sums(chunk: Chunk, loss: Loss, theta: Floats) -> tuple[float, Floats]:
    """The loss and its gradient, for rows that ``can_tile``."""
    lines, tiles = tiled(chunk.X, loss.outputs)
    work = work_for(tiles, loss.outputs, theta, 2)
    is_double = work.sums.itemsize == 8  # its sums then need no other place
    gradient = np.zeros((0 if is_double else loss.outputs, len(theta)))
    weights, offset = (
        _NONE if each is None else packed(each) for each in (chunk.weights, chunk.response.offset)
    )
    room: _Softmax | _Margin
    if isinstance(loss, MarginLoss):
        room = _Margin(TAGS[loss.kernel], offset, np.empty(tiles.run), np.empty((3, tiles.run)))
    else:
        room = _Softmax(np.zeros((3, tiles.run), work.scores.dtype), loss.outputs)
    value = _pass(lines, tiles, work, room, as_codes(chunk.labels), weights, gradient)
    return value, (work.sums[: loss.outputs, : len(theta)] if is_double else gradient).T
