"""The size and class balance of a dataset: what solvers plan from."""

from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.datasets.base import Chunk


@dataclass(frozen=True, eq=False)
class Census:
    """Counts that add across chunks. Rows of weight zero count for cost but belong to no class."""

    rows: int
    width: int
    entries: int
    gram_cost: float
    class_rows: Ints
    class_weights: Floats
    lightest: float

    @classmethod
    def of(cls, chunk: Chunk, classes: int) -> "Census":
        """Count one chunk."""
        if chunk.weights is None:
            class_rows = _count(chunk.labels, classes)
            class_weights, lightest = class_rows.astype(np.float64), 1.0
        else:
            present = chunk.weights > 0
            class_rows = _count(chunk.labels[present], classes)
            class_weights = np.bincount(chunk.labels, chunk.weights, classes).astype(np.float64)
            lightest = float(chunk.weights.min(where=present, initial=np.inf))
        X = chunk.X
        return cls(len(chunk), X.shape[1], X.entries, X.gram_cost, class_rows, class_weights, lightest)

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.rows + other.rows,
            self.width,
            self.entries + other.entries,
            self.gram_cost + other.gram_cost,
            self.class_rows + other.class_rows,
            self.class_weights + other.class_weights,
            min(self.lightest, other.lightest),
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
