"""Products with chosen rows of a matrix that is stored by rows, read where they lie.

For a few columns of scores these take little over half the time of BLAS, which first repacks the rows.
Matrices of coefficients are transposed, and padded with zeros to ``span(width)``.
"""

import numpy as np

from separatrix.blocks.jit import inlined, ordered_kernel
from separatrix.blocks.lanes import WIDTH, Lanes, add_at, lane, load, prefetch, splat, totals
from separatrix.blocks.line_kernels import ByRows, Four, add_lines, dot_lines, read_lines, spread
from separatrix.core.arrays import Floats, Ints

_STEP = 2 * WIDTH  # four rows of so many values fill half of the registers


def span(width: int) -> int:
    """The padded length of a line of coefficients."""
    return (width // _STEP + 1) * _STEP


@inlined
def _starts(X: ByRows, rows: Ints, at: int) -> Four:
    """Rows past the end repeat the last one, and are given no weight."""
    last = len(rows) - 1
    a, b, c, d = min(at, last), min(at + 1, last), min(at + 2, last), min(at + 3, last)
    return rows[a] * X.stride, rows[b] * X.stride, rows[c] * X.stride, rows[d] * X.stride


@inlined
def _later_starts(X: ByRows, rows: Ints, at: int) -> Four:
    return _starts(X, rows, at + WIDTH * max(1, 256 // len(X.centre)))


@inlined
def _read_step(X: ByRows, starts: Four, later: Four, j: int) -> tuple[Four, Four]:
    flat, centre, left, half = X.flat, X.centre, len(X.centre) - j, j + WIDTH
    for start in later:
        prefetch(flat, start + j)
    if left >= _STEP:  # a constant count compiles to plain loads
        return read_lines(flat, starts, centre, j, WIDTH), read_lines(flat, starts, centre, half, WIDTH)
    return read_lines(flat, starts, centre, j, left), read_lines(flat, starts, centre, half, left - WIDTH)


@inlined
def _squares(x: Four) -> Four:
    return x[0] * x[0], x[1] * x[1], x[2] * x[2], x[3] * x[3]


@ordered_kernel
def times_matrix(X: ByRows, rows: Ints, weights: Floats, squared: bool, out: Floats) -> None:
    """``out = X[rows] @ weights.T``, with each value of X ``squared`` if asked."""
    (outputs, length), flat_weights = weights.shape, weights.reshape(-1)
    sums = np.empty(outputs * 16)  # for each output, four lanes for each of four rows
    for at in range(0, len(rows), WIDTH):
        starts, later = _starts(X, rows, at), _later_starts(X, rows, at)
        for place in range(len(sums)):
            sums[place] = 0.0
        for j in range(0, len(X.centre), _STEP):
            x, y = _read_step(X, starts, later, j)
            if squared:
                x, y = _squares(x), _squares(y)
            for k in range(outputs):
                u = load(flat_weights, k * length + j, WIDTH)
                v = load(flat_weights, k * length + j + WIDTH, WIDTH)
                add_at(sums, 16 * k, x[0] * u + y[0] * v)
                add_at(sums, 16 * k + 4, x[1] * u + y[1] * v)
                add_at(sums, 16 * k + 8, x[2] * u + y[2] * v)
                add_at(sums, 16 * k + 12, x[3] * u + y[3] * v)
        for k in range(outputs):
            a, b = load(sums, 16 * k, WIDTH), load(sums, 16 * k + 4, WIDTH)
            scores = totals(a, b, load(sums, 16 * k + 8, WIDTH), load(sums, 16 * k + 12, WIDTH))
            for row in range(min(WIDTH, len(rows) - at)):
                out[at + row, k] = lane(scores, row)


@ordered_kernel
def transpose_times_matrix(X: ByRows, rows: Ints, residuals: Floats, squared: bool, out: Floats) -> None:
    """``out += residuals.T @ X[rows]``, with each value of X ``squared`` if asked."""
    (outputs, length), flat_out = out.shape, out.reshape(-1)
    factors = np.empty((outputs, WIDTH))
    for at in range(0, len(rows), WIDTH):
        starts, later = _starts(X, rows, at), _later_starts(X, rows, at)
        for row in range(WIDTH):
            for k in range(outputs):
                factors[k, row] = residuals[at + row, k] if at + row < len(rows) else 0.0
        for j in range(0, len(X.centre), _STEP):
            x, y = _read_step(X, starts, later, j)
            if squared:
                x, y = _squares(x), _squares(y)
            for k in range(outputs):
                a, b = splat(factors[k, 0]), splat(factors[k, 1])
                c, d = splat(factors[k, 2]), splat(factors[k, 3])
                add_at(flat_out, k * length + j, x[0] * a + x[1] * b + x[2] * c + x[3] * d)
                add_at(flat_out, k * length + j + WIDTH, y[0] * a + y[1] * b + y[2] * c + y[3] * d)


@inlined
def _there_and_back(
    X: ByRows, rows: Ints, at: int, weights: Floats, vector: Floats, bias: float, out: Floats
) -> Lanes:
    flat, _, centre, _ = X
    starts, later = _starts(X, rows, at), _later_starts(X, rows, at)
    scores = dot_lines(flat, starts, len(centre), centre, vector, later[:2]) + splat(bias)
    residuals = scores * load(weights, at, len(rows) - at)
    add_lines(flat, starts, len(centre), centre, residuals, out, later[2:])
    return residuals


@ordered_kernel
def gram_times(X: ByRows, rows: Ints, weights: Floats, vector: Floats, bias: float, out: Floats) -> float:
    """``Block.gram_times`` of ``X[rows]``."""
    total = splat(0.0)
    for at in range(0, len(rows), WIDTH):
        total = total + _there_and_back(X, rows, at, weights, vector, bias, out)
    return float(lane(totals(total, total, total, total), 0))


@ordered_kernel
def power_sums(X: ByRows, rows: Ints, weights: Floats, sums: Floats, squares: Floats) -> None:
    """``Block.power_sums`` of ``X[rows]``, for one column of weights."""
    for at in range(0, len(rows), WIDTH):
        starts, later = _starts(X, rows, at), _later_starts(X, rows, at)
        a, b, c, d = spread(load(weights, at, len(rows) - at))
        for j in range(0, len(X.centre), _STEP):
            for half, x in enumerate(_read_step(X, starts, later, j)):
                p, q, r, s = x[0] * a, x[1] * b, x[2] * c, x[3] * d
                add_at(sums, j + half * WIDTH, p + q + r + s)
                add_at(squares, j + half * WIDTH, p * x[0] + q * x[1] + r * x[2] + s * x[3])
