"""The unit that a dataset is cut into, and its size and class balance, which solvers plan from."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from separatrix.blocks import Block, Rows
from separatrix.blocks.moments import Moments
from separatrix.core.arrays import Floats, Ints
from separatrix.datasets.response import Response, Weighting


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows: their features and their response.

    ``start`` is the position of the first row in the whole data. It locates errors and seeds sampling.
    """

    X: Block
    response: Response
    start: int = 0

    def __len__(self) -> int:
        return len(self.response)

    @property
    def labels(self) -> Ints:
        """Each row's class code."""
        return self.response.labels

    @property
    def weights(self) -> Floats | None:
        """Each row's weight; None when all are 1."""
        return self.response.weights

    @property
    def row_weights(self) -> Floats:
        """The weights, with ones written out."""
        return self.response.row_weights

    def responding(self, **changes: Any) -> Self:
        """The same features, with these fields of the response changed."""
        return replace(self, response=replace(self.response, **changes))

    def moments(self) -> Moments:
        """Each term's weighted mean and spread."""
        return Moments.of(self.X, self.row_weights)

    def centring(self) -> Floats:
        """A centre for the columns that lie far from zero, judged from a few rows that have weight."""
        present = None if self.weights is None else np.flatnonzero(self.weights)
        count = len(self) if present is None else len(present)
        if not count:
            return np.zeros(self.X.shape[1])
        probes = np.arange(0, min(count, 63) * count, count) // min(count, 63)
        return self.X.take(probes if present is None else present[probes]).centring()

    def take(self, rows: Rows) -> Self:
        """The given rows."""
        start = self.start + ((rows.start or 0) if isinstance(rows, slice) else 0)
        return replace(self, X=self.X.take(rows), response=self.response.take(rows), start=start)


@dataclass(frozen=True, eq=False)
class Census:
    """Counts that add across chunks. Rows of weight zero count for cost but belong to no class.

    ``typical_offset`` is a rough median, good only for a start. It is None if the rows have no offset.
    """

    rows: int
    width: int
    entries: int
    gram_cost: float
    class_rows: Ints
    class_weights: Floats
    lightest: float
    weighting: Weighting = Weighting.COUNTS
    typical_offset: float | None = None

    @classmethod
    def of(cls, chunk: Chunk, classes: int) -> "Census":
        """Count one chunk."""
        if chunk.weights is None:
            class_rows = _count(chunk.labels, classes)
            class_weights, lightest = class_rows.astype(np.float64), 1.0
        else:
            present = chunk.weights > 0
            class_rows = _count(chunk.labels[present], classes)
            class_weights = chunk.response.totals(classes)
            lightest = float(chunk.weights.min(where=present, initial=np.inf))
        X, response, typical = chunk.X, chunk.response, None
        if response.offset is not None:
            typical = float(np.median(response.offset[:: len(chunk) // 1024 + 1])) if len(chunk) else 0.0
        costs = len(chunk), X.shape[1], X.entries, X.gram_cost
        return cls(*costs, class_rows, class_weights, lightest, response.weighting, typical)

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.rows + other.rows,
            self.width,
            self.entries + other.entries,
            self.gram_cost + other.gram_cost,
            self.class_rows + other.class_rows,
            self.class_weights + other.class_weights,
            min(self.lightest, other.lightest),
            self.weighting,
            (self if self.rows >= other.rows else other).typical_offset,
        )

    @property
    def classes(self) -> int:
        """K."""
        return len(self.class_rows)

    @property
    def prior(self) -> Floats:
        """The weighted share of each class."""
        return np.asarray(self.class_weights / self.class_weights.sum())


def _count(labels: Ints, classes: int) -> Ints:
    if classes == 2:  # ten times quicker than bincount
        ones = np.count_nonzero(labels)
        return np.array([len(labels) - ones, ones])
    return np.bincount(labels, minlength=classes)
