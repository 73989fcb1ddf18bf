"""``descent.descend`` as one kernel, for the cross-entropy, over sparse rows or tiles of dense ones."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload, overload_method, register_jitable

from separatrix.blocks.compiled import strided
from separatrix.blocks.jit import as_codes, inlined, ordered_kernel, packed
from separatrix.blocks.lanes import WIDTH, Lanes, lane, lanes_of, load, store_single
from separatrix.blocks.sparse_kernels import Buffers, add_power_sums, buffers_of
from separatrix.blocks.tile_kernels import Tile, Tiles, add_dots, add_sums, aligned, dot_group
from separatrix.blocks.tile_products import DOT_GROUP, GROUP
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.datasets import Chunk
from separatrix.optimize.fused_kernels import RowOutputs, fused_pass
from separatrix.optimize.losses.loss_kernels import TAGS, Tag
from separatrix.optimize.newton.certificate import steps_saved
from separatrix.optimize.newton.copied_rows import LEAST_CHANCE
from separatrix.optimize.newton.descent import (
    End,
    Ridge,
    centred,
    descend,
    direction,
    factorised,
    is_worth_buying,
    pull,
    solved,
    solved_centred,
)
from separatrix.optimize.newton.pairs import admit, first_loop, link, second_loop
from separatrix.optimize.tiled_kernels import to_slopes

_RUN = 288  # rows; lines a power of two apart would share a few sets of the cache
_BAND = 16  # rows or lines that stay in the nearest cache
_NONE, _UNFILLED = packed(np.zeros(0)), np.zeros(0, np.intp)
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Rows(NamedTuple):
    """For each run: a line for each term, for each class's slope, and for labels, weights and losses."""

    tiles: Tiles
    slopes: Array
    known: Array
    size: int


class _SparseRows(NamedTuple):
    """As ``fused_kernels`` takes them. ``kept`` has room for each row's curvature."""

    X: Buffers
    width: int
    loss: Tag
    labels: Ints
    weights: Floats
    offset: Floats
    kept: RowOutputs
    size: int


def _method(name: str, dense: Any, sparse: Any) -> None:
    def choose(rows: Any, argument: Any) -> Any:
        return {_Rows: dense, _SparseRows: sparse}.get(rows.instance_class)

    overload_method(types.NamedTuple, name, jit_options=_OPTIONS, strict=False)(choose)


def _twin_of(plain: Any, whole: Any, flat: Any) -> None:
    options = _OPTIONS | {"fastmath": {"contract", "reassoc", "nsz"}}
    overload(plain, jit_options=options, strict=False)(lambda first, *_: flat if first.ndim == 1 else whole)


@inlined
def _turn(flat: Array, start: int, stride: int, middles: Lanes, cells: Array, place: int) -> None:
    """Four rows of four values, as four values on each of four lines."""
    a, b = load(flat, start, WIDTH) - middles, load(flat, start + stride, WIDTH) - middles
    c, d = load(flat, start + 2 * stride, WIDTH) - middles, load(flat, start + 3 * stride, WIDTH) - middles
    for k in range(WIDTH):
        store_single(cells, place + k * _RUN, lanes_of(lane(a, k), lane(b, k), lane(c, k), lane(d, k)))


@ordered_kernel
def _fill(
    rows: _Rows, flat: Array, strides: tuple[int, int], centre: Floats, labels: Ints, weights: Floats
) -> None:
    """The last run is filled up with rows of no weight."""
    tiles, cells, down = rows.tiles, rows.tiles.lines.reshape(-1), np.uint64(strides[0])
    for at in range(len(rows.known)):
        first, line = at * _RUN, at * tiles.height
        count = min(_RUN, len(labels) - first)
        for j in range(len(centre) if count == _RUN else 0, tiles.height):
            for i in range(_RUN):
                tiles.lines[line + j, i] = len(centre) <= j < rows.size
        whole, turned = count & -_BAND, len(centre) & -WIDTH if strides[1] == 1 else 0
        for band in range(0, whole, _BAND):  # of a constant length, so that it is unrolled
            for j in range(0, turned, WIDTH):
                middles = load(centre, j, WIDTH)
                for i in range(0, _BAND, WIDTH):
                    row = band + i
                    _turn(
                        flat,
                        (first + row) * strides[0] + j,
                        strides[0],
                        middles,
                        cells,
                        (line + j) * _RUN + row,
                    )
            for j in range(turned, len(centre)):
                start, middle = np.uint64((first + band) * strides[0] + j * strides[1]), centre[j]
                place = np.uint64((line + j) * _RUN + band)
                for i in range(np.uint64(_BAND)):
                    cells[place + i] = flat[start + i * down] - middle
        for i in range(whole, count):
            for j in range(len(centre)):
                tiles.lines[line + j, i] = flat[(first + i) * strides[0] + j * strides[1]] - centre[j]
        for i in range(count):
            rows.known[at, 0, i], rows.known[at, 1, i] = (
                labels[first + i],
                weights[first + i] if len(weights) else 1,
            )


@inlined
def _tile(tiles: Tiles, at: int, pace: int) -> Tile:
    ahead = np.intp(tiles.lines.ctypes.data) + (at + 1) * tiles.height * tiles.lines.strides[0]
    return Tile(at * tiles.height, _RUN, ahead, pace)


def _evaluate(rows: _Rows, theta: Floats) -> tuple[float, Floats]:
    tiles, scores, size = rows.tiles, rows.slopes.shape[1] - 1, rows.size
    both = np.zeros((2, scores, tiles.height), np.float32)
    coefficients, sums, losses = both[0], both[1], np.zeros(_RUN)
    squared: Any = np.bool_(False)
    for k in range(scores):
        for j in range(size):
            coefficients[k, j] = theta[k * size + j]
    for at in range(len(rows.known)):
        slopes, known = rows.slopes[at], rows.known[at]
        for k in range(scores + 1):
            for i in range(_RUN):
                slopes[k, i] = 0
        add_sums(tiles, _tile(tiles, at, 0), tiles.height, coefficients, slopes[1:], squared)
        to_slopes(slopes, known, scores + 1, _RUN)
        add_dots(tiles, _tile(tiles, at, 64 // scores), tiles.height, slopes[1:], sums, squared)
        for i in range(_RUN):
            losses[i] += known[2, i]
    gradient = np.empty(len(theta))
    for k in range(scores):
        for j in range(size):
            gradient[k * size + j] = sums[k, j]
    return losses.sum(), gradient


@inlined
def _add_gram(tiles: Tiles, at: int, first: Array, second: Array, scaled: Array, gram: Array) -> None:
    """To the lower triangle, with the rows weighted by ``first * second``, a band of lines at a time."""
    origin = at * tiles.height
    for band in range(0, tiles.height, _BAND):
        count = min(_BAND, tiles.height - band)
        for j in range(count):
            cells = tiles.lines[origin + band + j]
            for i in range(_RUN):
                scaled[j, i] = first[i] * second[i] * cells[i]
        for line in range(0, band + count, GROUP):
            for k in range(max(line - band, 0), count, DOT_GROUP):
                dot_group(
                    tiles.lines, scaled, gram[band:], (origin, line, k, _RUN), np.intp(gram.ctypes.data), 0
                )


@inlined
def _spread(grams: Array, stands_for: float, classes: int, matrix: Array) -> None:
    """Put the Gram matrix of each pair of classes into the lower blocks that it belongs to."""
    pair, size = 0, len(matrix) // (classes - 1)
    for first in range(classes):
        for second in range(first):
            a, b = (first - 1) * size, (second - 1) * size
            for j in range(size):
                for i in range(j + 1):
                    entry = grams[pair, j, i] * stands_for
                    matrix[a + j, a + i] += entry
                    if second:
                        matrix[b + j, b + i] += entry
                        matrix[a + j, b + i] = matrix[a + i, b + j] = -entry
            pair += 1


def _hessian(rows: _Rows, every: int) -> Array:
    tiles, classes, size = rows.tiles, rows.slopes.shape[1], rows.size
    grams = np.zeros((classes * (classes - 1) // 2, tiles.height, tiles.height), np.float32)
    chances, scaled = np.empty((classes, _RUN), np.float32), np.empty((_BAND, _RUN), np.float32)
    totals = np.zeros((2, _RUN))
    for at in range(len(rows.known)):
        labels, weights, is_taken = rows.known[at, 0], rows.known[at, 1], at % every == 0
        for i in range(_RUN):
            totals[int(is_taken), i] += weights[i]
        if not is_taken:
            continue
        for k in range(classes):  # each times the root of the weight
            for i in range(_RUN):
                chance = rows.slopes[at, k, i] / (weights[i] + np.float32(1e-30)) + np.float32(labels[i] == k)
                chances[k, i] = max(chance, np.float32(LEAST_CHANCE)) * np.sqrt(weights[i])
        pair = 0
        for first in range(classes):
            for second in range(first):
                _add_gram(tiles, at, chances[first], chances[second], scaled, grams[pair])
                pair += 1
    matrix = np.zeros(((classes - 1) * size, (classes - 1) * size), np.float32)
    _spread(grams, 1 + totals[0].sum() / totals[1].sum(), classes, matrix)
    return matrix


def _factorised(hessian: Array, ridge: Ridge, damping: float) -> Array:
    matrix, size = hessian.copy(), len(ridge.strengths)
    for at in range(len(matrix)):
        first, term = divmod(at, size)
        for second in range(first + 1):
            matrix[at, second * size + term] += ridge.mix[first, second] * ridge.strengths[term]
        matrix[at, at] *= 1 + damping
    return np.linalg.cholesky(matrix)


def _solved(lower: Array, right: Floats) -> Floats:
    solution = right.astype(np.float32)
    for i in range(len(right)):
        total = solution[i]
        for j in range(i):
            total -= lower[i, j] * solution[j]
        solution[i] = total / lower[i, i]
    for i in range(len(right) - 1, -1, -1):
        own, line = solution[i] / lower[i, i], lower[i]
        for j in range(np.uint64(i)):
            solution[j] -= line[j] * own
        solution[i] = own
    return solution.astype(np.float64)


def _evaluate_sparse(rows: _SparseRows, theta: Floats) -> tuple[float, Floats]:
    X, width, loss, labels, weights, offset, kept, _ = rows
    gradient, bias = np.zeros(len(theta)), theta[width:].sum()
    sparse = X, theta, gradient
    value, gradient[width:] = fused_pass(None, None, sparse, bias, offset, loss, labels, weights, kept)
    return value, gradient


def _flat_hessian(rows: _SparseRows, every: int) -> Array:
    sums = np.zeros((rows.size, 2))
    add_power_sums(rows.X, rows.kept.curvatures, sums)
    sums[rows.width :] = rows.kept.curvatures.sum()
    return sums.ravel()


_method("evaluate", _evaluate, _evaluate_sparse)
_method("hessian", _hessian, _flat_hessian)
_twin_of(factorised, _factorised, lambda hessian, ridge, damping: centred(hessian, ridge))
_twin_of(solved, _solved, solved_centred)
_PLAIN: list[Any] = [link, admit, first_loop, second_loop, pull, centred, direction, steps_saved]
for _plain in [*_PLAIN, is_worth_buying, descend]:
    register_jitable(**_OPTIONS)(_plain)


@ordered_kernel
def _descend(rows: Any, arguments: tuple[Any, ...]) -> End:
    return descend(rows, *arguments)


def compiled_descent(whole: Chunk, size: int, classes: int, arguments: tuple[Any, ...]) -> End:
    """For rows that ``can_tile``, or sparse ones of two classes, and the rest of ``descent.descend``."""
    labels, weights = as_codes(whole.labels), _NONE if whole.weights is None else packed(whole.weights)
    if not (X := whole.X).is_dense:
        kept = RowOutputs(np.empty(0), np.empty(len(whole)))
        sparse = _SparseRows(
            buffers_of(X.stored()), X.shape[1], TAGS["logistic"], labels, weights, _NONE, kept, size
        )
        return _descend(sparse, arguments)
    count, height = -(-len(whole) // _RUN), -(-size // GROUP) * GROUP
    lines = aligned(count * height, _RUN, np.float32, np.empty, is_spaced=False)
    tiles = Tiles(lines, lines, _UNFILLED, _RUN, height, _RUN)
    rows = _Rows(
        tiles, np.empty((count, classes, _RUN), np.float32), np.zeros((count, 3, _RUN), np.float32), size
    )
    _fill(rows, *strided(X), labels, weights)
    return _descend(rows, arguments)
