"""Products of a dense matrix with a vector, four lines at a time, centred and widened as they are read.

A *line* is whichever of a row and a column is contiguous, so one pair of loops serves both orders. Each
loop prefetches two lines that will be wanted later: memory then stays busy while the arithmetic runs.
Outputs need ``WIDTH`` spare values at their end, and every run but the last is a multiple of ``WIDTH``.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from separatrix.blocks.jit import by_type, inlined, ordered_kernel, packed
from separatrix.blocks.lanes import WIDTH, Lanes, add_at, lane, load, prefetch, splat, totals
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.threads import share_rows

Four = tuple[Any, Any, Any, Any]
_GRAM_TILE_VALUES = 150_000  # smaller tiles lose more to handing the GIL over than they gain from the cache
_FEW_TILES = 10  # whose sum in single precision is hardly worse than each of them


class ByRows(NamedTuple):
    """A matrix less ``centre``, in which row i starts at ``flat[i * stride]``.

    A ``run`` of rows can be scored and then summed without reading memory twice.
    """

    flat: Array
    stride: int
    centre: Floats
    run: int


class ByColumns(NamedTuple):
    """The same, where it is column j that starts at ``flat[j * stride]``."""

    flat: Array
    stride: int
    centre: Floats
    run: int


Lines = ByRows | ByColumns


def lines_of(values: Array, centre: Floats) -> Lines | None:
    """A view for kernels; None if neither rows nor columns are contiguous."""
    size, width = values.itemsize, values.shape[1]
    matrix = values if values.strides[1] == size else values.T
    stride, uneven = divmod(matrix.strides[0], size)
    if not (values.size and values.flags.aligned and matrix.strides[1] == size) or stride < 0 or uneven:
        return None
    flat = as_strided(matrix, ((len(matrix) - 1) * stride + matrix.shape[1],), (size,), writeable=False)
    if matrix is values:
        return ByRows(flat, stride, packed(centre), min(max(6400 // width, WIDTH), 256) & -WIDTH)
    # Each column needs a stretch that is long enough to stream.
    return ByColumns(flat, stride, packed(centre), min(max(25_000 // width, 128), 512) & -WIDTH)


def padded(count: int) -> Floats:
    """Zeros for an output of so many values."""
    return np.zeros(count + WIDTH)


def _centres_along(centre: Floats, at: int, count: int) -> Four:
    shared = load(centre, at, count)
    return shared, shared, shared, shared


# What to subtract from each of four lines: a stretch of an array that runs along them, or a number each.
_centres = by_type({np.ndarray: _centres_along, tuple: lambda centre, at, count: centre})


@inlined
def read_lines(flat: Array, starts: Four, centre: Floats | Four, at: int, count: int) -> Four:
    a, b, c, d = _centres(centre, at, count)
    a, b = load(flat, starts[0] + at, count) - a, load(flat, starts[1] + at, count) - b
    return a, b, load(flat, starts[2] + at, count) - c, load(flat, starts[3] + at, count) - d


@inlined
def spread(values: Lanes) -> Four:
    return splat(lane(values, 0)), splat(lane(values, 1)), splat(lane(values, 2)), splat(lane(values, 3))


@inlined
def _four_starts(origin: int, stride: int, line: int, stop: int) -> Four:
    """Lines at or past ``stop`` repeat the last one, and are given no weight."""
    start, last = origin + line * stride, origin + (stop - 1) * stride
    return start, min(start + stride, last), min(start + 2 * stride, last), min(start + 3 * stride, last)


@inlined
def dot_lines(
    flat: Array, starts: Four, length: int, centre: Floats | Four, vector: Floats, later: tuple[int, int]
) -> Lanes:
    """Each line times ``vector``."""
    a = b = c = d = splat(0.0)
    whole = length & -WIDTH
    for at in range(0, whole, WIDTH):
        prefetch(flat, later[0] + at)
        prefetch(flat, later[1] + at)
        x, v = read_lines(flat, starts, centre, at, WIDTH), load(vector, at, WIDTH)
        a, b, c, d = a + x[0] * v, b + x[1] * v, c + x[2] * v, d + x[3] * v
    x, v = read_lines(flat, starts, centre, whole, length - whole), load(vector, whole, length - whole)
    return totals(a + x[0] * v, b + x[1] * v, c + x[2] * v, d + x[3] * v)


@inlined
def add_lines(
    flat: Array,
    starts: Four,
    length: int,
    centre: Floats | Four,
    factors: Lanes,
    out: Floats,
    later: tuple[int, int],
) -> None:
    """Add each line, times its factor, to ``out``. This spoils ``out`` up to the next multiple of four."""
    a, b, c, d = spread(factors)
    whole = length & -WIDTH
    for at in range(0, whole, WIDTH):
        prefetch(flat, later[0] + at)
        prefetch(flat, later[1] + at)
        x = read_lines(flat, starts, centre, at, WIDTH)
        add_at(out, at, x[0] * a + x[1] * b + x[2] * c + x[3] * d)
    if whole < length:
        x = read_lines(flat, starts, centre, whole, length - whole)
        add_at(out, whole, x[0] * a + x[1] * b + x[2] * c + x[3] * d)


def _score_rows(X: ByRows, first: int, stop: int, vector: Floats, out: Floats) -> None:
    flat, stride, centre, _ = X
    for i in range(first, stop, WIDTH):
        row = stop + (i - first) // WIDTH
        starts, later = _four_starts(0, stride, i, stop), (row * stride, (row + X.run // WIDTH) * stride)
        add_at(out, i - first, dot_lines(flat, starts, len(centre), centre, vector, later))


def _sum_rows(X: ByRows, first: int, stop: int, residuals: Floats, out: Floats) -> None:
    flat, stride, centre, _ = X
    for i in range(first, stop, WIDTH):
        row = stop + (2 * X.run + i - first) // WIDTH
        starts, later = _four_starts(0, stride, i, stop), (row * stride, (row + X.run // WIDTH) * stride)
        add_lines(flat, starts, len(centre), centre, load(residuals, i - first, stop - i), out, later)


def _score_columns(X: ByColumns, first: int, stop: int, vector: Floats, out: Floats) -> None:
    flat, stride, centre, run = X
    for j in range(0, len(centre), WIDTH):
        starts, left = _four_starts(first, stride, j, len(centre)), len(centre) - j
        centres, later = spread(load(centre, j, left)), (starts[0] + run, starts[1] + run)
        add_lines(flat, starts, stop - first, centres, load(vector, j, left), out, later)


def _sum_columns(X: ByColumns, first: int, stop: int, residuals: Floats, out: Floats) -> None:
    flat, stride, centre, run = X
    for j in range(0, len(centre), WIDTH):
        starts = _four_starts(first, stride, j, len(centre))
        centres, later = spread(load(centre, j, len(centre) - j)), (starts[2] + run, starts[3] + run)
        add_at(out, j, dot_lines(flat, starts, stop - first, centres, residuals, later))


score_run = by_type({ByRows: _score_rows, ByColumns: _score_columns})
"""``out[: stop - first] += X[first:stop] @ vector``. Prefetches half of the next run."""

sum_run = by_type({ByRows: _sum_rows, ByColumns: _sum_columns})
"""``out += X[first:stop].T @ residuals[: stop - first]``. Prefetches the other half."""


def _gather_rows(X: ByRows, rows: Ints, factors: Floats, first: int, stop: int, out: Array) -> None:
    flat, stride, centre, _ = X
    ahead = max(1, 512 // len(centre))
    for i in range(first, stop):
        later, start = rows[min(i + ahead, len(rows) - 1)] * stride, np.uint64(rows[i] * stride)
        for at in range(0, min(len(centre) + 7, 128), 8):
            prefetch(flat, later + at)
        factor = factors[i]
        for j in range(np.uint64(len(centre))):
            out[i, j] = (flat[start + j] - centre[j]) * factor


def _gather_columns(X: ByColumns, rows: Ints, factors: Floats, first: int, stop: int, out: Array) -> None:
    flat, stride, centre, _ = X
    for j in range(len(centre)):
        for i in range(first, stop):
            prefetch(flat, j * stride + rows[min(i + 32, len(rows) - 1)])
            out[j, i] = (flat[np.uint64(j * stride + rows[i])] - centre[j]) * factors[i]


_gather_lines = by_type({ByRows: _gather_rows, ByColumns: _gather_columns})


@ordered_kernel
def _gather(X: Lines, rows: Ints, factors: Floats, first: int, stop: int, out: Array) -> None:
    _gather_lines(X, rows, factors, first, stop, out)


def gathered(X: Lines, rows: Ints, factors: Floats, room: Array) -> Array:
    """``X[rows] * factors[:, None]``, in X's own order. Any further columns of ``room`` get the factors.

    ``room`` is C-ordered, with at least as many rows, and is overwritten.
    """
    room, is_by_rows = room[: len(rows)], isinstance(X, ByRows)
    lines = room if is_by_rows else room.reshape(room.shape[::-1])
    rows = np.ascontiguousarray(rows)
    share_rows(lambda run: _gather(X, rows, factors, run.start, run.stop, lines), len(rows), len(X.centre))
    matrix = lines if is_by_rows else lines.T
    matrix[:, len(X.centre) :] = factors[:, None]
    return matrix


def gram(X: Lines, rows: Ints, row_weights: Floats, size: int, dtype: type[np.floating]) -> Floats:
    """Of the given rows, with a column of ones if ``size`` leaves room for it."""
    height = max(_GRAM_TILE_VALUES // size, min(size, 2048))
    weighted, room = np.flatnonzero(row_weights != 0), np.empty((min(height, len(rows)), size), dtype)
    total = np.zeros((size, size), dtype if len(weighted) <= _FEW_TILES * height else np.float64)
    for first in range(0, len(weighted), height):
        run = weighted[first : first + height]
        tile = gathered(X, rows[run], np.sqrt(row_weights[run]), room)
        total += tile.T @ tile
    return total
