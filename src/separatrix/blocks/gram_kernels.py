"""The Gram matrix of narrow dense rows. BLAS wants a scaled copy of them, and then repacks that."""

from typing import Any

import numpy as np
from numba import types

from separatrix.blocks.jit import ordered_kernel, packed
from separatrix.blocks.lanes import intrinsic, prefetch
from separatrix.blocks.line_kernels import ByRows
from separatrix.blocks.tile_kernels import aligned
from separatrix.blocks.tile_products import copy_line
from separatrix.blocks.vectors import VECTOR_BYTES, Register, Writer
from separatrix.core.arrays import Floats

MOST_TERMS = 160
"""Beyond so many BLAS is as quick."""
_SIDE = 8  # lines of the result that are summed at once, which keeps both multipliers busy
_RUN = 64


@intrinsic
def _add_block(typing: Any, tile: Any, weights: Any, out: Any, count: Any, line: Any, at: Any) -> Any:
    """Add the weighted products of ``count`` rows to eight lines of ``out``, for one vector's worth."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        write, (count, line, at) = Writer(context, builder, tile.dtype), arguments[3:]
        in_tile, in_weights, in_out = map(write.places, signature.args[:3], arguments[:3])
        sums = [Register(write.zeros) for _ in range(_SIDE)]
        with write.loop(count) as row:
            values = write.load(in_tile(row, at)) * write.splat(builder.load(in_weights(row.type(0), row)))
            for down, total in enumerate(sums):
                total.now += values * write.splat(builder.load(in_tile(row, line, 0, down)))
        for down, total in enumerate(sums):
            write.add_to(in_out(line, at, down), total.now)

    return types.void(tile, weights, out, *[types.intp] * 3), generate


@ordered_kernel
def _add_lower(X: ByRows, row_weights: Floats, centre: Floats, tile: Floats, out: Floats) -> None:
    weights, count, span = np.empty((1, len(tile))), 0, len(out)
    for row in range(len(row_weights)):
        if row_weights[row] != 0:  # whatever another row holds must not overflow
            for at in range(0, span, _SIDE):
                prefetch(X.flat, (row + 8) * X.stride + at)
            copy_line(tile, X.flat, centre, count, row * X.stride, len(X.centre), centre.shape[1])
            weights[0, count] = row_weights[row]
            count += 1
        if count == len(tile) or row == len(row_weights) - 1:
            for line in range(0, span, _SIDE):
                for at in range(0, line + _SIDE, VECTOR_BYTES // 8):
                    _add_block(tile, weights, out, count, line, at)
            count = 0


def narrow_gram(X: ByRows, row_weights: Floats) -> Floats:
    """``Block.bordered_gram``."""
    width = len(X.centre)
    span, length = (width + _SIDE) & -_SIDE, (width + 2 * _SIDE) & -2 * _SIDE  # a copy takes two vectors
    centre, room = np.zeros((1, length)), aligned(_RUN + span, length, np.float64)
    centre[0, :width], centre[0, width] = X.centre, -1
    _add_lower(X, packed(row_weights), centre, room[:_RUN], room[_RUN:])
    lower, terms = room[_RUN : _RUN + width + 1, : width + 1], np.arange(width + 1)
    return np.where(terms <= terms[:, None], lower, lower.T)
