"""Rows that are read again on every pass, a few pieces at a time."""

import operator
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.datasets.base import Chunk, Dataset, Derived, Part, Result
from separatrix.datasets.memory import MemoryDataset, RowsInMemory
from separatrix.datasets.recipe import Reads, Recipe, merged
from separatrix.datasets.sampling import sample_rows

_MOST_LANES = 8  # each holds a piece in memory
_RESULT_BUDGET = 1 << 28  # bytes of unmerged results


@dataclass(frozen=True, eq=False)
class StreamDataset(Dataset[Part]):
    """While one thread reads its piece the others compute. Any number of threads gives the same bits.

    ``held`` is a weighted sample of the rows, in memory, from which smaller samples cost no pass.
    """

    pieces: Sequence[Any]
    reads: Reads
    threads: int = 1
    recipe: Recipe = Recipe()  # noqa: RUF009  (it is immutable)
    held: Chunk | None = None

    out_of_core = True

    def reduce(
        self,
        function: Callable[[Part], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        *,
        result_bytes: int = 0,
    ) -> Result:
        self.reads.count()
        lanes = max(1, min(self.threads, _MOST_LANES, _RESULT_BUDGET // max(3 * result_bytes, 1)))
        total: list[Result] = []
        with closing(_in_order(partial(self.recipe.total, function, merge), self.pieces, lanes)) as totals:
            for done, more in enumerate(totals, 1):
                total = merged(merge, total, more)
                progress.report(f"pass {self.reads.passes:.0f}: {done / len(self.pieces):.0%} read")
        return total[0]

    def derive(self, function: Callable[[Part], Derived]) -> "StreamDataset[Derived]":
        return StreamDataset(self.pieces, self.reads, self.threads, self.recipe.derived(function))

    def coarse(self) -> Dataset[Part]:
        return replace(self, recipe=self.recipe.coarse())

    def remake(self, function: Callable[[Any], Chunk], *, small: bool = False) -> Dataset[Chunk]:
        if small:
            return MemoryDataset(self.coarse().derive(function).reduce(_listed, operator.iadd), self.threads)
        held = None if self.held is None else function(self.held)
        return StreamDataset(self.pieces, self.reads, self.threads, self.recipe.remade(function), held)

    def sample(self, rates: Floats) -> Dataset[Chunk]:
        rows = self if self.held is None else RowsInMemory(self.held, self.threads)
        return rows.remake(partial(sample_rows, rates=rates), small=True)


def _listed(part: Any) -> list[Any]:
    return [part]


def _in_order(
    work: Callable[[Any], Result], pieces: Sequence[Any], lanes: int
) -> Generator[Result, None, None]:
    """``map(work, pieces)``, running only a little ahead so that memory stays bounded."""
    if len(pieces) == 1:
        yield work(pieces[0])
        return
    pool, pending = ThreadPoolExecutor(lanes, "separatrix-stream"), deque[Future[Result]]()
    try:
        for piece in pieces:
            pending.append(pool.submit(copy_context().run, work, piece))
            if len(pending) > lanes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
