"""The interface of a collection of rows, and the unit that it is cut into."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self, TypeVar

import numpy as np

from separatrix.blocks import Block, Rows
from separatrix.core.arrays import Floats, Ints
from separatrix.datasets.response import Response

Part = TypeVar("Part")
Derived = TypeVar("Derived")
Result = TypeVar("Result")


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

    def centring(self) -> Floats:
        """A centre for the columns that lie far from zero, judged from a few rows that have weight."""
        present = None if self.weights is None else np.flatnonzero(self.weights)
        count = len(self) if present is None else len(present)
        if not count:
            return np.zeros(self.X.shape[1])
        probes = np.arange(min(count, 63)) * count // min(count, 63)
        return self.X.take(probes if present is None else present[probes]).centring()

    def take(self, rows: Rows) -> Self:
        """The given rows."""
        start = self.start + ((rows.start or 0) if isinstance(rows, slice) else 0)
        return replace(self, X=self.X.take(rows), response=self.response.take(rows), start=start)


class Dataset(ABC, Generic[Part]):
    """Parts that a function can be run over. Functions must be pure and picklable."""

    out_of_core = False
    """Whether a pass costs far more than its arithmetic, so that solvers should take few, thorough ones."""

    threads = 1
    """How many local threads may share work that is not a pass."""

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

    def coarse(self) -> "Dataset[Part]":
        """The same rows in as few parts as keep every worker busy, for functions with large results."""
        return self

    def remake(self, function: Callable[[Part], Chunk], *, small: bool = False) -> "Dataset[Chunk]":
        """Like ``derive``, for a function that treats each row alone and so does not mind how rows are cut.

        ``small`` promises that the result fits in memory, so that it may be kept.
        """
        return self.derive(function)

    def sample(self, rates: Floats) -> "Dataset[Chunk]":
        """A few rows: each has the chance ``rates[label] × weight``, and is reweighted to stay unbiased."""
        from separatrix.datasets.sampling import sample_rows

        keep: Callable[..., Chunk] = partial(sample_rows, rates=rates)
        return self.remake(keep, small=True)

    def in_memory(self) -> Chunk | None:
        """All rows at once, for methods that visit them in order; None when they are not in memory."""
        return None
