"""The interface of a collection of rows, and the unit that it is cut into."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np

from separatrix.arrays import Floats, Ints
from separatrix.blocks import Block, Rows

Part = TypeVar("Part")
Derived = TypeVar("Derived")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows: features, class codes, and weights (None when all are 1).

    ``start`` is the position of the first row in the whole data. It locates errors and seeds sampling.
    """

    X: Block
    labels: Ints
    weights: Floats | None = None
    start: int = 0

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def row_weights(self) -> Floats:
        """The weights, with ones written out."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, rows: Rows) -> Self:
        """The given rows."""
        weights = None if self.weights is None else self.weights[rows]
        start = self.start + ((rows.start or 0) if isinstance(rows, slice) else 0)
        return replace(self, X=self.X.take(rows), labels=self.labels[rows], weights=weights, start=start)


class Dataset(ABC, Generic[Part]):
    """Parts that a function can be run over. Functions must be pure and picklable."""

    dear_passes = False
    """Whether a pass costs far more than its arithmetic, so that solvers should take few, thorough ones."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Part], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        *,
        result_bytes: int = 0,
    ) -> Result:
        """Apply ``function`` to every part and merge the results in a fixed order.

        ``merge`` may overwrite its first argument. ``result_bytes``, the rough size of one result,
        lets the dataset bound how many exist at once.
        """

    @abstractmethod
    def derive(self, function: Callable[[Part], Derived]) -> "Dataset[Derived]":
        """The dataset of ``function(part)``. It may be computed now and kept, or again on each pass."""

    def shrink(self, function: Callable[[Part], Chunk]) -> "Dataset[Chunk]":
        """Like ``derive``, for a function that keeps so few rows that they fit in memory."""
        return self.derive(function)
