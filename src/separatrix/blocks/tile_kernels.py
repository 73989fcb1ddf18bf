"""Products of a dense matrix with several columns, a tile of rows at a time.

BLAS repacks the whole of X for each product, and reaches a fifth of its speed on so few columns. Here each
run of rows is read once, centred on the way, and serves both products while it is in cache. Halved tiles
can be kept, after which a pass reads two bytes a value.
X gains a last column of ones. Scores and coefficients are transposed: a line for each output.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.blocks.jit import by_type, inlined, ordered_kernel
from separatrix.blocks.lanes import prefetch
from separatrix.blocks.line_kernels import ByColumns, ByRows, Lines
from separatrix.blocks.tile_products import DOT_GROUP, GROUP, PREFETCHES, copy_line, dots, sums
from separatrix.blocks.vectors import VECTOR_BYTES
from separatrix.core.arrays import Array, Floats, Ints

_TILE_BYTES = 1 << 14  # for each output, up to eight
_CACHE_LINE = 64
_SUMMED = 4096  # rows, after which a sum in single precision would lose more than its terms have

dot_group, _dot_one, _dot_squares = dots(DOT_GROUP), dots(1), dots(1, squared=True)
_sum_group, _sum_one, _sum_squares = sums(GROUP), sums(1), sums(1, squared=True)


class Tiles(NamedTuple):
    """Room for runs of rows, each as ``height`` of the ``lines``, on which ``length`` values are used.

    All tiles but the last keep their rows, once they are among the ``filled``.
    """

    lines: Array
    centre: Array
    filled: Ints
    run: int
    height: int
    length: int


class Work(NamedTuple):
    """For one product: each output's scores on a tile, its coefficients and its sums over rows."""

    scores: Array
    coefficients: Array
    sums: Array
    pace: int


def _up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _spaced(size: int) -> int:
    return (size := _up(size, _CACHE_LINE)) + _CACHE_LINE * (size % 512 == 0)


def aligned(lines: int, length: int, dtype: Any, make: Any = np.zeros, is_spaced: bool = True) -> Array:
    """A matrix that starts on a cache line. So do spaced lines, which also avoid sharing a few sets of it."""
    width = length * np.dtype(dtype).itemsize
    width = _spaced(width) if is_spaced else width
    room = make(lines * width + _CACHE_LINE, np.uint8)
    start = -room.__array_interface__["data"][0] % _CACHE_LINE
    matrix: Array = room[start : start + lines * width].view(dtype).reshape(lines, -1)
    return matrix


def tiles_for(X: Lines, outputs: int, size: int = 8, rows: int = 0, room: float = 0) -> Tiles:
    """For products with so many columns, at ``size`` bytes a value. So many ``rows`` are kept, given room."""
    width, rounded = len(X.centre), size < 8
    span = _up(width + 1, VECTOR_BYTES // (2 if rounded else 4))
    centre = np.zeros((1, span), X.flat.dtype if rounded else np.float64)
    centre[0, :width], centre[0, width] = X.centre, -1
    fitting = _TILE_BYTES * min(outputs, 8) // (span * size)
    if isinstance(X, ByColumns):
        run = length = 128 if fitting >= 128 or rounded else 64
        height = _up(width + 1, GROUP)
    else:
        run = height = min(
            _up(max(fitting, (16 if size == 2 else 8) * min(outputs, 4)), 16), 64 if size == 4 else 128
        )
        length = span
    kept = min(-(-rows // run), int(room / (height * _spaced(length * size))))
    stored, dtype = (length // 2, "u4") if size == 2 else (length, f"f{size}")
    lines = aligned((kept + 1) * height, stored, dtype, np.empty)
    return Tiles(lines, centre, np.zeros(1, np.intp), run, height, length)


def work_for(tiles: Tiles, outputs: int, theta: Floats | None, products: int) -> Work:
    """Room for one or both ``products``, with θ as the coefficients."""
    lines = outputs + (outputs % GROUP == GROUP - 1)
    dtype = np.float32 if tiles.lines.itemsize == 4 else np.float64
    coefficients, totals = (aligned(lines, tiles.centre.shape[1], dtype) for _ in range(2))
    if theta is not None:
        coefficients[:outputs, : len(theta)] = theta.T
    prefetches = (lines // GROUP + lines % GROUP) * PREFETCHES * products / 2
    pace = min(int(2 * VECTOR_BYTES / prefetches) + 1, _CACHE_LINE)
    return Work(aligned(lines, tiles.run, dtype), coefficients, totals, pace)


def _copy_rows(X: ByRows, first: int, count: int, tiles: Tiles, line: int) -> int:
    for i in range((count + GROUP - 1) & -GROUP):
        start, stored = (first + i) * X.stride, len(X.centre) * (i < count)
        copy_line(tiles.lines, X.flat, tiles.centre, line + i, start, stored, tiles.length)
    return int(np.intp(X.flat.ctypes.data) + (first + count) * X.stride * X.flat.itemsize)


def _copy_columns(X: ByColumns, first: int, count: int, tiles: Tiles, line: int) -> int:
    for j in range(tiles.height):
        start, stored = j * X.stride + first, count * (j < len(X.centre))
        for at in range(0, count, _CACHE_LINE // 8):
            prefetch(X.flat, start + GROUP * X.stride + at)
        copy_line(tiles.lines, X.flat, tiles.centre[0, j], line + j, start, stored, tiles.length)
    return 0


_copy = by_type({ByRows: _copy_rows, ByColumns: _copy_columns})


class Tile(NamedTuple):
    """``count`` rows, from ``line`` on. The next tile's start at the address ``ahead``."""

    line: int
    count: int  # type: ignore[assignment]
    ahead: int | Any  # NumPy's intp in kernels
    pace: int


@inlined
def load_tile(X: Lines, tiles: Tiles, first: int, rows: int, pace: int) -> Tile:
    """The run that starts at row ``first``. Runs are loaded in order."""
    count, last = min(tiles.run, rows - first), len(tiles.lines) // tiles.height - 1
    slot = min(first // tiles.run, last)
    line = slot * tiles.height
    if slot < tiles.filled[0]:
        ahead = np.intp(tiles.lines.ctypes.data) + (line + tiles.height) * tiles.lines.strides[0]
        return Tile(line, count, ahead, (pace + 1) // 2)
    tiles.filled[0] = min(slot + 1, last)
    ahead = _copy(X, first, count, tiles, line)
    return Tile(line, count, ahead or np.intp(tiles.lines.ctypes.data), pace if ahead else 0)


@inlined
def add_dots(tiles: Tiles, tile: Tile, lines: int, other: Array, out: Array, squared: bool) -> int:
    grouped, ahead = 0 if squared else len(out) & -GROUP, tile.ahead
    for line in range(0, lines, GROUP):
        for k in range(0, grouped, DOT_GROUP):
            ahead = dot_group(tiles.lines, other, out, (tile.line, line, k, tiles.length), ahead, tile.pace)
    for k in range(grouped, len(out)):
        for line in range(0, lines, GROUP):
            where = (tile.line, line, k, tiles.length)
            if squared:
                ahead = _dot_squares(tiles.lines, other, out, where, ahead, tile.pace)
            else:
                ahead = _dot_one(tiles.lines, other, out, where, ahead, tile.pace)
    return ahead


@inlined
def add_sums(tiles: Tiles, tile: Tile, lines: int, other: Array, out: Array, squared: bool) -> int:
    grouped, ahead = 0 if squared else len(out) & -GROUP, tile.ahead
    for at in range(0, tiles.length, 2 * VECTOR_BYTES // out.itemsize):
        for k in range(0, grouped, GROUP):
            ahead = _sum_group(tiles.lines, other, out, (tile.line, at, k, lines), ahead, tile.pace)
        for k in range(grouped, len(out)):
            if squared:
                ahead = _sum_squares(tiles.lines, other, out, (tile.line, at, k, lines), ahead, tile.pace)
            else:
                ahead = _sum_one(tiles.lines, other, out, (tile.line, at, k, lines), ahead, tile.pace)
    return ahead


def _score_rows(X: ByRows, tiles: Tiles, tile: Tile, work: Work, squared: bool) -> int:
    return add_dots(tiles, tile, tile.count, work.coefficients, work.scores, squared)


def _score_columns(X: ByColumns, tiles: Tiles, tile: Tile, work: Work, squared: bool) -> int:
    return add_sums(tiles, tile, tiles.height, work.coefficients, work.scores, squared)


def _sum_rows(X: ByRows, tiles: Tiles, tile: Tile, work: Work, squared: bool) -> int:
    return add_sums(tiles, tile, tile.count, work.scores, work.sums, squared)


def _sum_columns(X: ByColumns, tiles: Tiles, tile: Tile, work: Work, squared: bool) -> int:
    return add_dots(tiles, tile, tiles.height, work.scores, work.sums, squared)


_score = by_type({ByRows: _score_rows, ByColumns: _score_columns})
_sum = by_type({ByRows: _sum_rows, ByColumns: _sum_columns})


@inlined
def _clear(scores: Array, first: int) -> None:
    for k in range(len(scores)):
        for i in range(np.uint64(first), np.uint64(scores.shape[1])):
            scores[k, i] = 0


@inlined
def score_tile(X: Lines, tiles: Tiles, tile: Tile, work: Work, squared: bool) -> Tile:
    """Fill ``work.scores``. Returns the tile, with its prefetching moved on."""
    _clear(work.scores, 0)
    return Tile(tile.line, tile.count, _score(X, tiles, tile, work, squared), tile.pace)


@inlined
def sum_tile(
    X: Lines, tiles: Tiles, tile: Tile, work: Work, squared: bool, rows_left: int, out: Floats
) -> None:
    """Add the tile's rows, each times what ``work.scores`` now holds for it. It is in ``out`` by the end."""
    if tile.count < tiles.run:
        _clear(work.scores, tile.count)
    _sum(X, tiles, tile, work, squared)
    if rows_left % _SUMMED < tiles.run:
        for k in range(len(out)):
            for j in range(out.shape[1]):
                out[k, j] += work.sums[k, j]
                work.sums[k, j] = 0


@ordered_kernel
def _product(
    X: Lines, tiles: Tiles, work: Work, rows: int, by_row: Floats, out: Floats, squared: bool
) -> None:
    """Add to ``out`` from ``by_row`` or, if it is empty, fill ``by_row`` from the coefficients.

    If ``by_row`` has just the lines of one run, it gets the greatest size of all that would go in each place.
    """
    for first in range(0, rows, tiles.run):
        tile = load_tile(X, tiles, first, rows, work.pace)
        if len(out):
            for i in range(tile.count):
                for k in range(by_row.shape[1]):
                    work.scores[k, i] = by_row[np.uint64(first + i), k]
            sum_tile(X, tiles, tile, work, squared, rows - first - tile.count, out)
            continue
        score_tile(X, tiles, tile, work, squared)
        for i in range(tile.count):
            if len(by_row) < rows:
                for k in range(by_row.shape[1]):
                    by_row[i, k] = max(by_row[i, k], abs(work.scores[k, i]))
            else:
                for k in range(by_row.shape[1]):
                    by_row[np.uint64(first + i), k] = work.scores[k, i]


def times(X: Lines, tiles: Tiles, rows: int, weights: Floats, squared: bool = False) -> Floats:
    """X·W, with each value of X ``squared`` if asked."""
    out = np.empty((rows, weights.shape[1]))
    _product(X, tiles, work_for(tiles, weights.shape[1], weights, 1), rows, out, out[:0], squared)
    return out


def largest_score(X: Lines, tiles: Tiles, rows: int, theta: Floats) -> float:
    """``Block.largest_score``."""
    out = np.zeros((min(tiles.run, rows), theta.shape[1]))
    _product(X, tiles, work_for(tiles, theta.shape[1], theta, 1), rows, out, out[:0], False)
    return float(np.abs(out).max())


def transpose_times(X: Lines, tiles: Tiles, residuals: Floats, squared: bool = False) -> Floats:
    """Xᵀ·R, likewise."""
    out, by_row = np.zeros((residuals.shape[1], len(X.centre))), np.require(residuals, np.float64, ["C", "W"])
    _product(X, tiles, work_for(tiles, residuals.shape[1], None, 1), len(by_row), by_row, out, squared)
    return out.T
