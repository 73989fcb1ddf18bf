"""Rows that are read again on every pass, a few pieces at a time."""

import operator
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.datasets.base import Dataset, Derived, Part, Result
from separatrix.datasets.chunk import Chunk
from separatrix.datasets.memory import MemoryDataset, RowsInMemory, cache_sized_runs
from separatrix.datasets.sampling import sample_rows

_MOST_LANES = 8  # each holds a piece in memory
_RESULT_BUDGET = 1 << 28  # bytes of unmerged results

Step = Callable[[Any], Any]
Merge = Callable[[Any, Any], Any]


@dataclass
class Reads:
    """How many times the whole data has been read, by a dataset and by all that derive from it."""

    passes: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False)

    def count(self, share: float = 1.0) -> None:
        """Add a read of this share of the data."""
        with self._lock:
            self.passes += share


@dataclass(frozen=True)
class Pipeline:
    """A piece goes through ``before``, is cut to cache size if it is then a chunk, and meets ``after``."""

    before: tuple[Step, ...] = ()
    after: tuple[Step, ...] = ()
    cut: bool = True

    def remade(self, function: Step) -> "Pipeline":
        """With one more step, which does not mind how rows are cut."""
        return self.derived(function) if self.after else replace(self, before=(*self.before, function))

    def derived(self, function: Step) -> "Pipeline":
        """With one more step, which must see the same parts on every pass."""
        return replace(self, after=(*self.after, function))

    def coarse(self) -> "Pipeline":
        """With one part for each piece, unless a step relies on the cuts."""
        return self if self.after else replace(self, cut=False)

    def whole(self, piece: Any) -> Any:
        """The piece before it is cut. A step may return None, for a piece without rows."""
        for step in self.before:
            piece = None if piece is None else step(piece)
        return piece

    def parts(self, piece: Any) -> Iterator[Any]:
        """The parts of one piece, in order."""
        if (whole := self.whole(piece)) is None:
            return
        for part in _cut(whole, self.cut) if isinstance(whole, Chunk) else [whole]:
            for step in self.after:
                part = step(part)
            yield part

    def total(self, function: Step, merge: Merge, piece: Any) -> list[Any]:
        """The merged results of one piece, in a list that is empty if the piece has no parts."""
        total: list[Any] = []
        for part in self.parts(piece):
            total = merged(merge, total, [function(part)])
        return total


def merged(merge: Merge, first: list[Any], second: list[Any]) -> list[Any]:
    """Merge two totals, of which either may be empty."""
    return [merge(first[0], second[0])] if first and second else first or second


def _cut(chunk: Chunk, to_cache: bool) -> list[Chunk]:
    runs = cache_sized_runs(chunk.X) if to_cache else []
    return [chunk.take(run) for run in runs] if len(runs) > 1 else [chunk]


@dataclass(frozen=True, eq=False)
class StreamDataset(Dataset[Part]):
    """While one thread reads its piece the others compute. Any number of threads gives the same bits.

    ``held`` is a weighted sample of the rows, in memory, from which smaller samples cost no pass.
    """

    pieces: Sequence[Any]
    reads: Reads
    threads: int = 1
    pipeline: Pipeline = Pipeline()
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
        with closing(_in_order(partial(self.pipeline.total, function, merge), self.pieces, lanes)) as totals:
            for done, more in enumerate(totals, 1):
                total = merged(merge, total, more)
                progress.report(f"pass {self.reads.passes:.0f}: {done / len(self.pieces):.0%} read")
        return total[0]

    def derive(self, function: Callable[[Part], Derived]) -> "StreamDataset[Derived]":
        return StreamDataset(self.pieces, self.reads, self.threads, self.pipeline.derived(function))

    def coarse(self) -> Dataset[Part]:
        return replace(self, pipeline=self.pipeline.coarse())

    def remake(self, function: Callable[[Any], Chunk], *, small: bool = False) -> Dataset[Chunk]:
        if small:
            return MemoryDataset(self.coarse().derive(function).reduce(_listed, operator.iadd), self.threads)
        held = None if self.held is None else function(self.held)
        return StreamDataset(self.pieces, self.reads, self.threads, self.pipeline.remade(function), held)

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
