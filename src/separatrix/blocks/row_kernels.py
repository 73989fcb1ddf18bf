"""Products with chosen rows of a matrix that is stored by rows, read where they lie.

A Newton step is too short to repay a copy. For a few columns of scores these take little over half the
time of BLAS, which first repacks the rows.
Matrices of coefficients are transposed, and padded with zeros to ``_span(width)``.
"""

from dataclasses import dataclass, replace

import numpy as np

from separatrix.blocks.base import Block, Csr, Rows
from separatrix.blocks.jit import inlined, ordered_kernel, packed
from separatrix.blocks.lanes import WIDTH, Lanes, add_at, lane, load, prefetch, splat, totals
from separatrix.blocks.line_kernels import ByRows, Four, add_lines, dot_lines, read_lines, spread
from separatrix.core.arrays import Array, Floats, Ints

_STEP = 2 * WIDTH  # four rows of so many values fill half of the registers

_MOST_OUTPUTS = 20
_LEAST_WIDTH = 16


def _span(width: int) -> int:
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
def _times_matrix(X: ByRows, rows: Ints, weights: Floats, squared: bool, out: Floats) -> None:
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
def _transpose_times_matrix(X: ByRows, rows: Ints, residuals: Floats, squared: bool, out: Floats) -> None:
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
def _gram_times(X: ByRows, rows: Ints, weights: Floats, vector: Floats, bias: float, out: Floats) -> float:
    """``Block.gram_times`` of ``X[rows]``."""
    total = splat(0.0)
    for at in range(0, len(rows), WIDTH):
        total = total + _there_and_back(X, rows, at, weights, vector, bias, out)
    return float(lane(totals(total, total, total, total), 0))


@ordered_kernel
def _power_sums(X: ByRows, rows: Ints, weights: Floats, sums: Floats, squares: Floats) -> None:
    """``Block.power_sums`` of ``X[rows]``, for one column of weights."""
    for at in range(0, len(rows), WIDTH):
        starts, later = _starts(X, rows, at), _later_starts(X, rows, at)
        a, b, c, d = spread(load(weights, at, len(rows) - at))
        for j in range(0, len(X.centre), _STEP):
            for half, x in enumerate(_read_step(X, starts, later, j)):
                p, q, r, s = x[0] * a, x[1] * b, x[2] * c, x[3] * d
                add_at(sums, j + half * WIDTH, p + q + r + s)
                add_at(squares, j + half * WIDTH, p * x[0] + q * x[1] + r * x[2] + s * x[3])


def has_kernels(width: int, outputs: int) -> bool:
    """Whether kernels beat BLAS at products of this shape."""
    return outputs == 1 or (outputs <= _MOST_OUTPUTS and width >= _LEAST_WIDTH)


@dataclass(frozen=True, eq=False)
class ChosenRows(Block):
    """``source[rows]``, where ``lines`` is the source as kernels take it."""

    source: Block
    lines: ByRows
    rows: Ints

    is_compiled = True
    is_dense = True
    reads_once = True

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.source.shape[1]

    @property
    def entries(self) -> int:
        return self.shape[0] * self.shape[1]

    def times(self, weights: Floats) -> Floats:
        return self._score(weights, squared=False)

    def square_times(self, weights: Floats) -> Floats:
        return self._score(weights, squared=True)

    def transpose_times(self, residuals: Floats) -> Floats:
        return self._sum_rows(residuals, squared=False)

    def power_sums(self, residuals: Floats) -> tuple[Floats, Floats]:
        if residuals.shape[1] > 1:
            return self._sum_rows(residuals, squared=False), self._sum_rows(residuals, squared=True)
        sums, squares = self._zeros(2)
        _power_sums(self.lines, self.rows, packed(residuals[:, 0]), sums, squares)
        return sums[: self.shape[1], None], squares[: self.shape[1], None]

    def gram_times(self, row_weights: Floats, vector: Floats, bias: float) -> tuple[Floats, float]:
        out, weighted = self._zeros(1)[0], np.flatnonzero(row_weights != 0)
        rows, weights = self.rows[weighted], packed(row_weights[weighted])
        total = _gram_times(self.lines, rows, weights, packed(vector[:, 0]), bias, out)
        return out[: self.shape[1], None], total

    def rough_gram(self, rows: Ints, row_weights: Floats) -> Floats:
        return self.source.rough_gram(self.rows[rows], row_weights)

    def take(self, rows: Rows) -> Block:
        return replace(self, rows=np.ascontiguousarray(self.rows[rows]))

    def gram(self, row_weights: Floats) -> Floats:
        return self._copy().gram(row_weights)

    def squared(self) -> Block:
        return self._copy().squared()

    def absolute(self) -> Block:
        return self._copy().absolute()

    def take_terms(self, terms: Ints) -> Block:
        return self._copy().take_terms(terms)

    def stored(self) -> Array:
        return self.to_dense()

    def shifted(self, centre: Floats) -> Block:
        return self._copy().shifted(centre)

    def centring(self) -> Floats:
        return self._copy().centring()

    def to_dense(self) -> Floats:
        return self._copy().to_dense()

    def to_sparse(self) -> Csr:
        return self._copy().to_sparse()

    def _copy(self) -> Block:
        return self.source.take(self.rows)

    def _zeros(self, count: int) -> Floats:
        return np.zeros((count, _span(self.shape[1])))

    def _score(self, weights: Floats, *, squared: bool) -> Floats:
        lines, out = self._zeros(weights.shape[1]), np.empty((self.shape[0], weights.shape[1]))
        lines[:, : self.shape[1]] = weights.T
        _times_matrix(self.lines, self.rows, lines, squared, out)
        return out

    def _sum_rows(self, residuals: Floats, *, squared: bool) -> Floats:
        out = self._zeros(residuals.shape[1])
        _transpose_times_matrix(self.lines, self.rows, packed(residuals), squared, out)
        return out[:, : self.shape[1]].T
