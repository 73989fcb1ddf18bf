"""Rows in memory, shared among threads."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from separatrix.datasets.base import Chunk, Dataset, Derived, Part, Result
from separatrix.datasets.threads import run_lanes, thread_map

# A chunk stays in cache between the product that scores it and the one that sums its gradient.
_CHUNK_ENTRIES = 400_000
_CHUNK_ROWS = 32_768
_RESULT_BUDGET = 1 << 29  # bytes of unmerged results, however many threads there are


def split_rows(whole: Chunk, threads: int) -> list[Chunk]:
    """Cut rows into cache-sized views, each with enough work to pay for its own D-sized result."""
    rows, width = whole.X.shape
    count = math.ceil(max(whole.X.entries / _CHUNK_ENTRIES, rows / _CHUNK_ROWS))
    count = min(count, whole.X.entries // max(8 * width, 1), rows)
    if count <= 1:
        return [whole]
    if count > threads:
        count -= count % threads
    return [whole.take(slice(*ends)) for ends in pairwise(rows * at // count for at in range(count + 1))]


@dataclass(frozen=True, eq=False)
class MemoryDataset(Dataset[Part]):
    """Each thread takes a fixed run of parts, so the same thread count gives the same bits."""

    parts: Sequence[Part]
    threads: int = 1

    def reduce(
        self,
        function: Callable[[Part], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        *,
        result_bytes: int = 0,
    ) -> Result:
        if len(self.parts) == 1:
            return function(self.parts[0])
        lanes = min(self.threads, max(2, _RESULT_BUDGET // max(2 * result_bytes, 1)))
        totals = run_lanes(lambda run: functools.reduce(merge, map(function, run)), self.parts, lanes)
        return functools.reduce(merge, totals)

    def derive(self, function: Callable[[Part], Derived]) -> "MemoryDataset[Derived]":
        return MemoryDataset(thread_map(function, self.parts, self.threads), self.threads)
