"""Rows in memory, shared among threads."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

from separatrix.blocks import Block
from separatrix.core.threads import even_runs, run_lanes, thread_map
from separatrix.datasets.base import Dataset, Derived, Part, Result
from separatrix.datasets.chunk import Chunk

# A chunk stays in cache between the product that scores it and the one that sums its gradient.
_CHUNK_ENTRIES = 400_000
_CHUNK_ROWS = 32_768
_RESULT_BUDGET = 1 << 29  # bytes of unmerged results, however many threads there are


def cache_sized_runs(X: Block, threads: int = 1) -> list[slice]:
    """Runs of rows that fit in cache, each with enough work to pay for its own D-sized result."""
    rows, width = X.shape
    count = math.ceil(max(X.entries / _CHUNK_ENTRIES, rows / _CHUNK_ROWS))
    if count <= 1:
        return [slice(0, rows)]
    count = max(1, min(count, X.entries // max(8 * width, 1), rows))
    return even_runs(rows, count - count % threads if count > threads else count)


class MemoryDataset(Dataset[Part]):
    """Each thread takes a fixed run of parts, so the same thread count gives the same bits."""

    def __init__(self, parts: Sequence[Part], threads: int = 1) -> None:
        self.parts = parts
        self.threads = threads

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


class RowsInMemory(MemoryDataset[Chunk]):
    """One table of rows, cut into views."""

    def __init__(self, whole: Chunk, threads: int) -> None:
        self.whole, self.threads = whole, threads
        self._runs = cache_sized_runs(whole.X, threads)

    @functools.cached_property
    def parts(self) -> Sequence[Chunk]:  # type: ignore[override]
        """Cut when first wanted, since fused passes never want them."""
        return [self.whole] if len(self._runs) == 1 else [self.whole.take(run) for run in self._runs]

    def coarse(self) -> Dataset[Chunk]:
        return self if len(self._runs) <= self.threads else self._one_part_a_thread

    @functools.cached_property
    def _one_part_a_thread(self) -> Dataset[Chunk]:
        runs = even_runs(len(self.whole), self.threads)
        return MemoryDataset([self.whole.take(run) for run in runs], self.threads)

    def remake(self, function: Callable[[Chunk], Chunk], *, small: bool = False) -> Dataset[Chunk]:
        return RowsInMemory(function(self.whole), self.threads)

    def in_memory(self) -> Chunk:
        return self.whole


class RowsOnDemand(Dataset[Chunk]):
    """Rows that ``make`` builds from each run anew for every pass. Only what is derived from them is kept."""

    def __init__(self, runs: Sequence[slice], make: Callable[[slice], Chunk], threads: int) -> None:
        self._runs, self._make, self.threads = MemoryDataset(runs, threads), make, threads

    def reduce(
        self,
        function: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        *,
        result_bytes: int = 0,
    ) -> Result:
        return self._runs.reduce(lambda run: function(self._make(run)), merge, result_bytes=result_bytes)

    def derive(self, function: Callable[[Chunk], Derived]) -> MemoryDataset[Derived]:
        return self._runs.derive(lambda run: function(self._make(run)))
