"""Encoded rows, and what a learner needs to know about them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from separatrix.blocks import Block, DenseBlock, with_kernels
from separatrix.blocks.moments import Moments
from separatrix.blocks.readiness import always_waits, is_switched_off
from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.later import Later
from separatrix.core.messages import option
from separatrix.core.threads import even_runs, share_rows, thread_count
from separatrix.datasets import Census, Chunk, Dataset, Response, RowsInMemory, Weighting
from separatrix.datasets.memory import RowsOnDemand
from separatrix.datasets.sampling import uniforms
from separatrix.datasets.stream import Reads
from separatrix.encoding import (
    Encoding,
    require_finite,
)
from separatrix.model.by_class import require_one_label_a_row
from separatrix.model.left_out import LeftOut
from separatrix.training.inputs import LabelledRows

COMPILE_ABOVE = 1_000_000
"""Stored values times scores. A smaller fit is over in NumPy before a compiler would have loaded."""
LEAST_COMPILED: float = 20_000
"""The same, for fits that gain from kernels once those are loaded."""
ROWS_HELD = 60_000
"""From so many, rows may be encoded on demand."""
_DENSE_DISCOUNT = 10  # BLAS is nearly as quick as a kernel
_SPARSE_GAIN = 2  # from dual ascent, which has no NumPy twin
_ONE_SHOT_RELUCTANCE = 30
_SAMPLED_ROWS = 8192
_GATHERING = 6  # times dearer than reading rows where they lie
_EXACT_ENTRIES, _MOST_HELD = 1_000_000, 1 << 19

_reluctance = ContextVar("reluctance", default=1)
_work_in_numpy = 0.0


def is_worth_compiling(entries: float, cells: float, classes: int) -> bool:
    """Whether a fit to so many stored values, out of rows × terms ``cells``, should use kernels.

    Smaller fits do from the time that together they have cost as much as loading the compiler.
    """
    global _work_in_numpy
    values = entries * (1 if classes == 2 else classes)
    work, price = values / (_DENSE_DISCOUNT if entries == cells else 1), COMPILE_ABOVE * _reluctance.get()
    is_slight = work <= price and values * (1 if entries == cells else _SPARSE_GAIN) < LEAST_COMPILED
    if is_slight or is_switched_off():
        return False
    if always_waits():  # earlier fits must then make no difference
        return work > price or _reluctance.get() == 1
    _work_in_numpy += work
    return _work_in_numpy > price or "separatrix.blocks.jit" in sys.modules


@contextmanager
def one_shot() -> Iterator[None]:
    """Within the block only far larger fits compile: a process that fits once pays for loading Numba."""
    token = _reluctance.set(_ONE_SHOT_RELUCTANCE)
    try:
        yield
    finally:
        _reluctance.reset(token)


@dataclass(frozen=True, eq=False)
class Training:
    """Encoded rows. Their weights include the class weights, and every class has some.

    ``centre`` is a centre for the terms that lie far from zero, and is zero for the others.
    ``compiled`` says whether the rows' blocks use kernels, so that a loss may as well.
    Rows outside memory count their ``reads``, and come with an estimate of each term's mean.
    ``positive`` is the user's label, where these rows set one class against the rest.
    ``left_out`` counts the rows with a gap, where those are dropped.
    ``raw`` holds the rows as the user gave them, or a sample of a stream's, for the model's profile.
    A cluster keeps its sample, and ``raw`` then applies a function to it there.
    """

    rows: Dataset[Chunk]
    census: Census
    encoding: Encoding
    classes: Array
    centre: Floats
    compiled: bool
    reads: Reads | None = None
    means: Floats | None = None
    positive: Any = None
    left_out: LeftOut | None = None
    raw: LabelledRows | Callable[[Callable[[Any], Any]], Any] | None = None

    def __post_init__(self) -> None:
        if self.encoding.offset is not None and len(self.classes) > 2 and self.encoding.formula is None:
            raise InputError(
                f"The offset {self.encoding.offset!r} is added to the score of two classes, and there are "
                f"{len(self.classes):,}. Fit one class against the others, or leave out "
                + option("offset")
                + ".",
                kind="offset",
                column=self.encoding.offset,
            )

    @classmethod
    def of(
        cls,
        whole: Chunk,
        encoding: Encoding,
        classes: Array,
        threads: int | None = None,
        raw: LabelledRows | None = None,
    ) -> "Training":
        """Rows in memory that are already encoded."""
        compiled = is_worth_compiling(whole.X.entries, len(whole) * whole.X.shape[1], len(classes))
        centre = whole.centring()
        if len(centre) > 1000 and not centre.any():
            centre = np.broadcast_to(0.0, len(centre))  # zeros that take no memory
        if compiled:
            whole = replace(whole, X=with_kernels(whole.X))
        rows = RowsInMemory(whole, threads or thread_count(whole.X.entries))
        return cls(rows, Census.of(whole, len(classes)), encoding, classes, centre, compiled, raw=raw)

    @classmethod
    def under(cls, encoding: Encoding, X: Any, classes: Array, response: Response, **how: Any) -> "Training":
        """Rows in memory, under an encoding that is known. ``how`` is passed to ``Encoding.encode``."""
        return cls.of(encoded(encoding, X, response, **how), encoding, classes)

    @classmethod
    def on_demand(cls, encoding: Encoding, raw: LabelledRows, threads: int | None) -> "Training":
        """Many rows, encoded anew for each pass and not centred: for a step that makes few passes."""
        count, classes = len(raw.response), len(raw.classes)
        runs = even_runs(count, 2 * -(-count // ROWS_HELD))
        rows = RowsOnDemand(runs, partial(_encoded_run, encoding, raw), threads or thread_count())
        census = rows.reduce(partial(Census.of, classes=classes))
        compiled = is_worth_compiling(census.entries, count * census.width, classes)
        return cls(rows, census, encoding, raw.classes, np.zeros(census.width), compiled, raw=raw)

    @property
    def weighting(self) -> Weighting:
        """What the rows' weights stand for."""
        return self.census.weighting

    def against_rest(self, position: int) -> "Training":
        """The same rows, where the class at ``position`` has code 1 and every other has code 0."""
        census, label = self.census, self.classes.tolist()[position]

        def split(counts: Array) -> Array:
            return np.array([np.delete(counts, position).sum(), counts[position]])

        return replace(
            self,
            rows=self.rows.remake(partial(_against_rest, position=position)),
            census=replace(
                census, class_rows=split(census.class_rows), class_weights=split(census.class_weights)
            ),
            classes=np.array([f"not {label}", str(label)]),
            positive=label,
        )

    def whole(self, method: str, alternative: str) -> Chunk:
        """All rows at once, for a ``method`` that must visit them in order."""
        if (whole := self.rows.in_memory()) is None:
            raise InputError(method + " needs all rows in memory. Use " + alternative + " instead.")
        return whole

    def require_finite(self) -> None:
        """Name the first cell that is NaN, infinite or too large. It costs a pass."""
        if self.reads is None:  # rows outside memory are checked whenever they are read
            self.rows.reduce(partial(_require_finite, encoding=self.encoding))

    @cached_property
    def moments(self) -> Moments:
        """Each term's weighted mean and spread. It costs a pass."""
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self.rows.reduce(Chunk.moments)
        if not np.isfinite(moments.squares).all():
            self.require_finite()
        return moments

    def knowing(self, moments: Moments) -> "Training":
        """The same rows, whose ``moments`` have been found on the way and so cost no pass."""
        training = replace(self, means=moments.means)
        vars(training)["moments"] = moments
        return training

    def penalty_scales(self) -> Floats:
        """What ``standardize=True`` multiplies each coefficient by before penalising it."""
        deviations, is_scaled = self.moments.deviations, self.encoding.numeric.copy()
        for column, terms in self.encoding.term_map.levels():
            is_scaled[terms[:1]] = column.has_reference and len(column.levels) == 2  # a column of 0 and 1
        return np.where(is_scaled & (deviations > 0), deviations, 1.0)

    @cached_property
    def held(self) -> Chunk | None:
        """A copy of few dense rows, for what is quicker to leave until it is wanted; else None."""
        whole, raw = self.rows.in_memory(), self.raw
        if not (whole and isinstance(raw, LabelledRows) and whole.X.is_dense) or whole.X.entries > _MOST_HELD:
            return None
        return Chunk(DenseBlock(raw.copy_of(whole.X.stored())), whole.response.copy())

    def term_means_later(self) -> Floats | Later[Floats | None]:
        """``term_means``, which can wait if the rows are ``held`` already."""
        held = vars(self).get("held")
        return Later(partial(sampled_means, held)) if held and self.means is None else self.term_means()

    def term_means(self) -> Floats:
        """Each term's weighted mean. Large data is sampled, unless its moments are known already."""
        if self.means is not None:
            return self.means
        whole = self.rows.in_memory()
        return self.moments.means if whole is None or "moments" in vars(self) else sampled_means(whole)

    def class_sizes(self) -> Floats:
        """How many equally weighted rows each class is worth. Outside memory, simply its rows."""
        whole = self.raw if isinstance(self.rows, RowsOnDemand) else self.rows.in_memory()
        if not isinstance(whole, LabelledRows | Chunk) or whole.weights is None:
            return self.census.class_rows.astype(np.float64)
        return whole.response.effective_sizes(len(self.classes))


def encoded(encoding: Encoding, X: Any, response: Response, **how: Any) -> Chunk:
    """The user's rows as a chunk. ``how`` is passed to ``Encoding.encode``."""
    return chunk_of(*encoding.encode_with_offsets(X, **how), response)


def _encoded_run(encoding: Encoding, raw: LabelledRows, run: slice) -> Chunk:
    rows = raw.take(np.arange(run.start, run.stop))
    chunk = encoded(encoding, rows.X, rows.response, first_row=run.start, training=True)
    return replace(chunk, start=run.start)


def chunk_of(block: Block, offset: Floats | None, response: Response) -> Chunk:
    """What the encoding read from X, joined to the response."""
    require_one_label_a_row(response.labels, block.shape[0])
    return Chunk(block, response if offset is None else replace(response, offset=offset))


def _require_finite(chunk: Chunk, encoding: Encoding) -> int:
    require_finite(chunk.X, encoding, chunk.start)
    return 0


def sampled_means(chunk: Chunk) -> Floats:
    """The weighted means of a bounded number of rows, one from each equal stretch of the total weight."""
    if len(chunk) > _GATHERING * _SAMPLED_ROWS and chunk.X.entries > _EXACT_ENTRIES:
        places = (np.arange(_SAMPLED_ROWS) + uniforms(_SAMPLED_ROWS, 0)) / _SAMPLED_ROWS
        if chunk.weights is None:
            rows = (places * len(chunk)).astype(np.intp)
        else:
            running = np.cumsum(chunk.weights)
            rows = np.searchsorted(running, places * running[-1])
        chunk = Chunk(chunk.X.take(rows), Response(chunk.labels[rows]))
    elif chunk.weights is not None and not chunk.weights.all():
        chunk = chunk.take(np.flatnonzero(chunk.weights))
    X, count, weights = chunk.X, len(chunk), chunk.weights
    shares = np.full((count, 1), 1 / count) if weights is None else (weights / weights.sum())[:, None]
    if X.entries <= _EXACT_ENTRIES:
        return X.transpose_times(shares)[:, 0]
    return np.asarray(sum(share_rows(lambda run: X.take(run).transpose_times(shares[run])[:, 0], *X.shape)))


def _against_rest(chunk: Chunk, position: int) -> Chunk:
    return chunk.responding(labels=(chunk.labels == position).astype(chunk.labels.dtype))
