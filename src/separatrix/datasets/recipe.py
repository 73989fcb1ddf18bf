"""What the datasets outside memory share: how a piece becomes parts, and the count of reads."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from separatrix.datasets.base import Chunk
from separatrix.datasets.memory import cache_sized_runs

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
class Recipe:
    """A piece goes through ``before``, is cut to cache size if it is then a chunk, and meets ``after``."""

    before: tuple[Step, ...] = ()
    after: tuple[Step, ...] = ()
    cut: bool = True

    def remade(self, function: Step) -> "Recipe":
        """With one more step, which does not mind how rows are cut."""
        return self.derived(function) if self.after else replace(self, before=(*self.before, function))

    def derived(self, function: Step) -> "Recipe":
        """With one more step, which must see the same parts on every pass."""
        return replace(self, after=(*self.after, function))

    def coarse(self) -> "Recipe":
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
