"""Reading rows one at a time and out of order, as values with their terms, whatever their storage."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.blocks.base import Block
from separatrix.blocks.categorical_kernels import CompiledCategoricalBlock
from separatrix.blocks.compiled import strided
from separatrix.blocks.dense_kernels import CompiledDenseBlock
from separatrix.blocks.jit import by_type, frozen, inlined, packed
from separatrix.blocks.lanes import prefetch
from separatrix.blocks.sparse import stored_csr
from separatrix.blocks.sparse_kernels import (
    Buffers,
    CompiledSparseBlock,
    buffers_of,
    prefetch_line,
    prefetch_values,
    span,
    stored,
    unsigned,
)
from separatrix.core.arrays import Array, Floats, Ints

_NONE, _NO_PLACES = packed(np.zeros(0)), frozen(np.zeros(0, np.uint32))


class Mixed(NamedTuple):
    """Levels, numbers and sparse terms, numbered in that order. A row is unpacked into the first two."""

    data: Floats
    indices: Array
    codes: Array
    levels: int
    numbers: Array
    strides: tuple[int, int]
    centre: Floats
    sparse: Buffers


class SingleRows(NamedTuple):
    """``X`` is for kernels, which number the block's ``terms`` in order. No row has more than ``longest``."""

    X: Buffers | Mixed
    terms: Ints | slice
    longest: int


def single_rows(X: Block) -> SingleRows:
    """With no copy of a block that ``can_fuse``."""
    parts: dict[type, tuple[Any, Any]] = {type(part): (part, terms) for part, terms in X.spans}
    levels, numbers, sparse = found = [
        parts.get(kind) for kind in (CompiledCategoricalBlock, CompiledDenseBlock, CompiledSparseBlock)
    ]
    if not (X.can_fuse and (levels or numbers)) or (levels and levels[0].blends is not None):
        matrix = stored_csr(X)
        return SingleRows(buffers_of(matrix), slice(0, X.shape[1]), _longest(matrix.indptr))
    codes, count = (levels[0].codes, levels[0].width) if levels else (np.zeros((0, 0), np.int32), 0)
    flat, strides, centre = strided(numbers[0]) if numbers else (_NONE, (0, 0), _NONE)
    buffers = sparse[0].buffers if sparse else (_NONE, _NO_PLACES, _NO_PLACES)
    longest = codes.shape[1] + len(centre) + _longest(buffers[2])
    room = np.empty(longest), np.empty(longest, np.uint32)
    mixed = Mixed(*room, unsigned(codes), count, flat, strides, centre, buffers)
    if len(parts) == 1:
        return SingleRows(mixed, slice(0, X.shape[1]), longest)
    every = np.arange(X.shape[1])
    return SingleRows(mixed, np.concatenate([every[part[1]] for part in found if part]), longest)


def _longest(pointers: Ints) -> int:
    return int(np.diff(pointers).max(initial=0))


def _unpack(X: Mixed, row: int) -> tuple[Any, Any]:
    data, indices, count = X.data, X.indices, np.uint64(0)
    for j in range(X.codes.shape[1]):
        data[count], indices[count] = 1, X.codes[row, j]
        count += np.uint64(X.codes[row, j] < X.levels)
    for j in range(len(X.centre)):
        data[count] = X.numbers[np.uint64(np.intp(row) * X.strides[0] + j * X.strides[1])] - X.centre[j]
        indices[count] = X.levels + j
        count += np.uint64(1)
    if len(X.sparse[2]):
        for at in stored(X.sparse, row):
            data[count], indices[count] = X.sparse[0][at], X.sparse[1][at] + X.levels + len(X.centre)
            count += np.uint64(1)
    return np.intp(0), np.intp(count)


def _prefetch_sparse(X: Buffers, row: int) -> None:
    start, stop = span(X, row)
    prefetch_values(X, row, 0)
    prefetch_values(X, row, 16)
    ahead = 32
    while ahead < min(stop - start, 128):  # mispredicted, if often run
        prefetch_values(X, row, ahead)
        ahead += 16


def _prefetch_mixed(X: Mixed, row: int) -> None:
    for j in range(len(X.centre)):
        prefetch(X.numbers, np.intp(row) * X.strides[0] + j * X.strides[1])
    if len(X.sparse[2]):
        prefetch_values(X.sparse, row, 0)


def _prefetch_pointers(X: Buffers, first: int, count: int) -> None:
    prefetch(X[2], first)
    prefetch(X[2], first + count)


def _prefetch_codes(X: Mixed, first: int, count: int) -> None:
    prefetch(X.sparse[2], min(first, len(X.sparse[2])))
    for row in range(first, first + count):
        prefetch_line(X.codes, row)


@inlined
def _prefetch_term(term: int, pairs: Array, lines: Array | None) -> None:
    prefetch(pairs, 2 * np.intp(term))
    if lines is not None:
        prefetch_line(lines, term)


def _prefetch_sparse_terms(X: Buffers, row: int, pairs: Array, lines: Array | None) -> None:
    for at in stored(X, row):
        _prefetch_term(X[1][at], pairs, lines)


def _prefetch_levels(X: Mixed, row: int, pairs: Array, lines: Array | None) -> None:
    for j in range(X.codes.shape[1]):
        _prefetch_term(X.codes[row, j], pairs, lines)


read_row = by_type({tuple: lambda X, row: span(X, row), Mixed: _unpack})
"""Where in ``X[0]`` and ``X[1]`` a row's values and terms start and stop, until the next is read."""

prefetch_row = by_type({tuple: _prefetch_sparse, Mixed: _prefetch_mixed})
"""Start loading a row."""

prefetch_run = by_type({tuple: _prefetch_pointers, Mixed: _prefetch_codes})
"""Start loading what that and ``prefetch_terms`` will read of some rows."""

prefetch_terms = by_type({tuple: _prefetch_sparse_terms, Mixed: _prefetch_levels})
"""Start loading the lines that a row's terms have in a matrix of ``pairs``, and perhaps in a wider one."""
