"""Compiled products for lookup blocks, a column at a time."""

from dataclasses import dataclass

import numpy as np

from separatrix.blocks.jit import frozen, ordered_kernel, packed
from separatrix.blocks.mapped import Lookup, LookupBlock
from separatrix.blocks.readiness import with_twins
from separatrix.core.arrays import Array, Floats

_NO_PLACES = np.zeros(0, np.float32)


@ordered_kernel
def _add_values(codes: Array, places: Array, start: int, weights: Floats, out: Floats) -> None:
    for k in range(len(out)):
        table, line = weights[k, start:], out[k]
        if len(places):
            for i in range(len(codes)):
                lower = table[codes[i]]
                line[i] += lower + places[i] * (table[codes[i] + 1] - lower)
        else:
            for i in range(len(codes)):
                line[i] += table[codes[i]]


@ordered_kernel
def _add_sums(codes: Array, places: Array, start: int, residuals: Floats, out: Floats) -> None:
    for k in range(len(out)):
        sums, line = out[k, start:], residuals[k]
        if len(places):
            for i in range(len(codes)):
                upper = places[i] * line[i]
                sums[codes[i]] += line[i] - upper
                sums[codes[i] + 1] += upper
        else:
            for i in range(len(codes)):
                sums[codes[i]] += line[i]


def _buffers(column: Lookup) -> tuple[Array, Array]:
    places = _NO_PLACES if column.places is None else column.places
    return frozen(np.ascontiguousarray(column.codes)), frozen(np.ascontiguousarray(places))


@with_twins
@dataclass(frozen=True, eq=False)
class CompiledLookupBlock(LookupBlock):
    """A lookup block that reads its narrow codes as they are."""

    def times(self, weights: Floats) -> Floats:
        lines, out = packed(weights.T), np.zeros((weights.shape[1], self.shape[0]))
        for column, start in zip(self.columns, self._starts, strict=False):
            _add_values(*_buffers(column), start, lines, out)
        return np.ascontiguousarray(out.T)

    def transpose_times(self, residuals: Floats) -> Floats:
        lines, out = packed(residuals.T), np.zeros((residuals.shape[1], self.shape[1]))
        for column, start in zip(self.columns, self._starts, strict=False):
            _add_sums(*_buffers(column), start, lines, out)
        return out.T
