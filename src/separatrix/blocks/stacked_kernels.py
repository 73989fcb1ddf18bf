"""The commonest stack, a few numbers beside categorical columns, with its Gram matrix in one sweep."""

from dataclasses import dataclass

import numpy as np

from separatrix.blocks.categorical_kernels import CompiledCategoricalBlock
from separatrix.blocks.dense_kernels import CompiledDenseBlock
from separatrix.blocks.jit import ordered_kernel, packed
from separatrix.blocks.lanes import WIDTH, add_at, load, splat
from separatrix.blocks.line_kernels import ByRows
from separatrix.blocks.readiness import with_twins
from separatrix.blocks.sparse_kernels import unsigned
from separatrix.blocks.stacked import StackedBlock
from separatrix.core.arrays import Array, Floats

_MOST_NUMBERS = 15  # beyond this BLAS forms their own part faster
_RUN = 128


@ordered_kernel
def _sum_products(
    numbers: tuple[Array, int, int, Floats], codes: Array, row_weights: Floats, crossed: Floats, pairs: Floats
) -> None:
    """``crossed`` gets (1, numbers) times each code and then each number; ``pairs`` one triangle of codes."""
    flat, row_step, column_step, centre = numbers
    span, levels = crossed.shape[1], len(pairs)
    sums, tile = crossed.reshape(-1), np.zeros(_RUN * span)
    for i in range(_RUN):
        tile[i * span] = 1.0
    for first in range(0, len(codes), _RUN):
        run, weights = codes[first : first + _RUN], row_weights[first : first + _RUN]
        for j in range(len(centre)):
            start = first * row_step + j * column_step
            for i in range(len(run)):
                tile[np.uint64(i * span + j + 1)] = flat[np.uint64(start + i * row_step)] - centre[j]
        for at in range(0, span, WIDTH):
            for i in range(len(run)):
                row = load(tile, i * span + at, WIDTH) * splat(weights[i])
                for j in range(run.shape[1]):
                    add_at(sums, np.intp(run[i, j]) * span + at, row)
                for j in range(max(at - 1, 0), len(centre)):
                    add_at(sums, (levels + j) * span + at, row * splat(tile[np.uint64(i * span + j + 1)]))
        for j in range(1, run.shape[1]):
            for i in range(len(run)):
                code, weight = run[i, j], weights[i]
                for earlier in range(j):
                    pairs[code, run[i, earlier]] += weight


@with_twins
@dataclass(frozen=True, eq=False)
class CompiledStackedBlock(StackedBlock):
    """A stack of compiled parts."""

    def bordered_gram(self, row_weights: Floats) -> Floats:
        numbers, levels = self.parts[0], self.parts[-1]
        if not (
            len(self.parts) == 2
            and isinstance(numbers, CompiledDenseBlock)
            and numbers.lines is not None
            and numbers.shape[1] <= _MOST_NUMBERS
            and isinstance(levels, CompiledCategoricalBlock)
            and levels.blends is None
        ):
            return super().bordered_gram(row_weights)
        count, width = numbers.shape[1], levels.width
        pairs, crossed = np.zeros((width + 1,) * 2), np.zeros((width + 1 + count, (count + WIDTH) & -WIDTH))
        flat, stride, centre, _ = numbers.lines
        steps = (stride, 1) if isinstance(numbers.lines, ByRows) else (1, stride)
        _sum_products((flat, *steps, centre), unsigned(levels.codes), packed(row_weights), crossed, pairs)
        by_level, by_number = crossed[:width, : count + 1], crossed[width + 1 :, : count + 1]
        total, own, coded = np.empty((count + width + 1,) * 2), slice(count), slice(count, -1)
        np.add(pairs[:-1, :-1], pairs[:-1, :-1].T, out=total[coded, coded])
        np.fill_diagonal(total[coded, coded], by_level[:, 0])
        total[own, own] = np.tril(by_number[:, 1:]) + np.tril(by_number[:, 1:], -1).T
        total[coded, own], total[own, coded] = by_level[:, 1:], by_level[:, 1:].T
        total[-1] = total[:, -1] = np.concatenate([by_number[:, 0], by_level[:, 0], [row_weights.sum()]])
        return self._reordered(total)
