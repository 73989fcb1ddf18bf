"""Rows on Dask workers. Only a pass's function goes out, and only its merged result comes back."""

import copy
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import delayed

from separatrix.datasets.base import Dataset, Derived, Part, Result
from separatrix.datasets.chunk import Chunk
from separatrix.datasets.stream import Merge, Pipeline, Reads, merged

FAN_IN = 8
"""Results merged by one task, unless they are large."""
_MERGE_BUDGET = 1 << 27  # bytes that one merge may gather


def has_client() -> bool:
    """Whether work goes to a ``distributed`` scheduler."""
    scheduler = dask.base.get_scheduler()
    return type(getattr(scheduler, "__self__", None)).__module__.startswith("distributed")


def opaque(value: Any) -> Any:
    """A value that Dask neither hashes nor searches for collections."""
    return delayed(_Box(value, 0), traverse=False, pure=False)


@dataclass(frozen=True, eq=False)
class _Box:
    """A value with its size, so that the scheduler knows what is costly to move and what to spill."""

    value: Any
    size: int

    def __sizeof__(self) -> int:
        return 64 + self.size


@dataclass(frozen=True, eq=False)
class DaskDataset(Dataset[Part]):
    """Each of ``pieces`` is a delayed value. The tree of merges is fixed, whichever worker does what.

    ``share`` is the part of the whole data that a pass reads.
    """

    pieces: Sequence[Any]
    reads: Reads
    pipeline: Pipeline = Pipeline()  # noqa: RUF009  (it is immutable)
    share: float = 1.0

    out_of_core = True

    def reduce(
        self,
        function: Callable[[Part], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        *,
        result_bytes: int = 0,
    ) -> Result:
        total: list[Result] = self._merged(function, merge, result_bytes).compute(optimize_graph=False)
        return total[0]

    def sum_up(self, function: Callable[[Part], Result]) -> Result:
        """``function`` of the sum of the parts, which itself stays on a worker."""
        total = self._merged(_itself, operator.add, 0)[0]
        result: Result = delayed(_total, pure=False)(opaque(function), total).compute(optimize_graph=False)
        return result

    def _merged(self, function: Callable[[Part], Any], merge: Merge, result_bytes: int) -> Any:
        self.reads.count(self.share)
        # One task holds the function, so that its weights reach each worker once.
        work = opaque(partial(self.pipeline.total, function, merge))
        totals = [delayed(_total, pure=False)(work, piece) for piece in self.pieces]
        fan_in = min(FAN_IN, max(2, _MERGE_BUDGET // max(result_bytes, 1)))
        join = delayed(partial(_join, merge), name="merge", pure=False)
        while len(totals) > 1:
            totals = [join(*totals[at : at + fan_in]) for at in range(0, len(totals), fan_in)]
        return totals[0]

    def derive(self, function: Callable[[Part], Derived]) -> "DaskDataset[Derived]":
        return DaskDataset(self.pieces, self.reads, self.pipeline.derived(function), self.share)

    def coarse(self) -> "DaskDataset[Part]":
        return replace(self, pipeline=self.pipeline.coarse())

    def remake(self, function: Callable[[Part], Chunk], *, small: bool = False) -> "DaskDataset[Chunk]":
        remade = DaskDataset[Chunk](self.pieces, self.reads, self.pipeline.remade(function), self.share)
        if not small or remade.pipeline.after:
            return remade
        kept = replace(remade, pipeline=self.pipeline.remade(partial(_counted, function))).kept(small=True)
        before, after = kept.reduce(operator.itemgetter(1)).tolist()
        return replace(kept, pipeline=Pipeline((operator.itemgetter(0),)), share=self.share * after / before)

    def kept_with(
        self, rows: Callable[[Part], Chunk | None], extract: Callable[[Part], Any]
    ) -> tuple["DaskDataset[Chunk]", "DaskDataset[Any]"]:
        """The ``rows`` of each part, ``kept``, and a small ``extract`` of it. A cluster reads once."""
        if not has_client():
            return self._remade(rows), self._remade(extract)
        both = self._remade(partial(_both, rows, extract)).kept()
        first, second = (replace(both, pipeline=Pipeline((operator.itemgetter(at),))) for at in range(2))
        return first, replace(second, share=0.0)

    def _remade(self, function: Callable[[Part], Any]) -> "DaskDataset[Any]":
        return replace(self, pipeline=self.pipeline.remade(function))

    def kept(self, *, small: bool = False) -> "DaskDataset[Any]":
        """The same parts, made once and left on the workers, which can make them again if one is lost.

        Without a cluster that would fill this process's memory, so only ``small`` parts are then kept.
        """
        if not (small or has_client()):
            return self
        steps = opaque(self.pipeline.before)
        made = [delayed(_made, pure=False)(steps, piece) for piece in self.pieces]
        pieces = dask.persist(*made, optimize_graph=False)  # type: ignore[attr-defined,no-untyped-call]
        return replace(self, pieces=pieces, pipeline=replace(self.pipeline, before=()))


def _itself(part: Any) -> Any:
    return part


def _both(first: Callable[[Any], Any], second: Callable[[Any], Any], part: Any) -> tuple[Any, Any]:
    return first(part), second(part)


def _opened(piece: Any) -> Any:
    return piece.value if isinstance(piece, _Box) else piece


def _total(work: _Box, piece: Any) -> Any:
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):  # solvers look for these themselves
        return work.value(_opened(piece))


def _join(merge: Merge, *totals: list[Any]) -> list[Any]:
    """A merge may overwrite its first argument, which Dask would need again if this worker were lost."""
    filled = [total for total in totals if total]
    result = copy.deepcopy(filled[0]) if filled else []
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        for total in filled[1:]:
            result = merged(merge, result, total)
    return result


def _made(steps: _Box, piece: Any) -> _Box:
    value = Pipeline(steps.value).whole(_opened(piece))
    rows = value[0] if isinstance(value, tuple) else value
    if isinstance(rows, Chunk):
        return _Box(value, 8 * rows.X.entries + 12 * len(rows))
    return _Box(value, 0 if rows is None else 8 * int(np.prod(rows.X.shape)))


def _counted(function: Callable[[Any], Chunk], part: Any) -> tuple[Chunk, Any]:
    chunk = function(part)
    return chunk, np.array([len(part), len(chunk)])
