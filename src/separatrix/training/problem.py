"""The user's X, y and weights, checked and encoded for a learner."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.threads import thread_count
from separatrix.datasets import Census, Chunk, Dataset, Response, RowsInMemory
from separatrix.datasets.moments import ColumnMoments
from separatrix.datasets.recipe import Reads
from separatrix.encoding import (
    Encoding,
    EncodingOptions,
    check_weights,
    class_factors,
    encode_labels,
    learn_encoding,
    require_finite,
)

COMPILE_ABOVE = 1_000_000
"""Stored values times scores. A smaller fit is over in NumPy before a compiler would have loaded."""
_DENSE_DISCOUNT = 10  # BLAS is nearly as quick as a kernel
_ONE_SHOT_RELUCTANCE = 30

_reluctance = ContextVar("reluctance", default=1)


def is_worth_compiling(entries: float, cells: float, classes: int) -> bool:
    """Whether a fit to so many stored values, out of rows × terms ``cells``, should use kernels."""
    work = entries * (1 if classes == 2 else classes) / (_DENSE_DISCOUNT if entries == cells else 1)
    return work > COMPILE_ABOVE * _reluctance.get()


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
    """

    rows: Dataset[Chunk]
    census: Census
    encoding: Encoding
    classes: Array
    centre: Floats
    compiled: bool
    reads: Reads | None = None
    means: Floats | None = None

    @classmethod
    def of(cls, whole: Chunk, encoding: Encoding, classes: Array, threads: int | None = None) -> "Training":
        """Rows in memory that are already encoded."""
        compiled = is_worth_compiling(whole.X.entries, len(whole) * whole.X.shape[1], len(classes))
        centre = whole.centring()
        if compiled:
            whole = replace(whole, X=whole.X.compiled())
        rows = RowsInMemory(whole, threads or thread_count())
        return cls(rows, Census.of(whole, len(classes)), encoding, classes, centre, compiled)

    def whole(self, method: str, alternative: str) -> Chunk:
        """All rows at once, for a ``method`` that must visit them in order."""
        if (whole := self.rows.in_memory()) is None:
            raise InputError(f"{method} needs all rows in memory. Use {alternative} instead.")
        return whole

    def require_finite(self) -> None:
        """Name the first cell that is NaN, infinite or too large. It costs a pass."""
        if self.reads is None:  # rows outside memory are checked whenever they are read
            self.rows.reduce(partial(_require_finite, encoding=self.encoding))

    @cached_property
    def moments(self) -> ColumnMoments:
        """Each term's weighted mean and spread. It costs a pass."""
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self.rows.reduce(ColumnMoments.of)
        if not np.isfinite(moments.squares).all():
            self.require_finite()
        return moments

    def knowing(self, moments: ColumnMoments) -> "Training":
        """The same rows, whose ``moments`` have been found on the way and so cost no pass."""
        training = replace(self, means=moments.means)
        vars(training)["moments"] = moments
        return training

    def penalty_scales(self) -> Floats:
        """What ``standardize=True`` multiplies each coefficient by before penalising it."""
        deviations = self.moments.deviations
        return np.where(self.encoding.numeric & (deviations > 0), deviations, 1.0)


def _require_finite(chunk: Chunk, encoding: Encoding) -> int:
    require_finite(chunk.X, encoding, chunk.start)
    return 0


def prepare(
    X: Any,
    y: Any,
    sample_weight: Any,
    options: EncodingOptions,
    class_weight: Any = None,
    threads: int | None = None,
) -> Training:
    """Check and encode. A plain matrix's cells are not yet looked at: see ``Training.require_finite``."""
    weights = None
    if sample_weight is not None:
        weights = check_weights(sample_weight, _length(y) or len(encode_labels(y, None)[1]))
    classes, labels = encode_labels(y, weights)
    if (rows := _length(X)) is not None and rows != len(labels):
        raise _mismatch(rows, len(labels))
    if class_weight is not None:
        factors = class_factors(
            class_weight, classes, np.bincount(labels, weights, len(classes)).astype(float)
        )
        weights = factors[labels] if weights is None else weights * factors[labels]
        if not factors.all():
            classes, labels = encode_labels(classes[labels], weights)
    encoding, block = learn_encoding(X, weights, options)
    if block.shape[0] != len(labels):
        raise _mismatch(block.shape[0], len(labels))
    return Training.of(Chunk(block, Response(labels, weights)), encoding, classes, threads)


def _length(values: Any) -> int | None:
    if shape := getattr(values, "shape", None):
        return int(shape[0])
    return len(values) if isinstance(values, list | tuple) else None


def _mismatch(rows: int, labels: int) -> InputError:
    return InputError(
        f"X and y have inconsistent numbers of samples: {rows:,} rows and {labels:,} labels. "
        "Give one label a row."
    )
