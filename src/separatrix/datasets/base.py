"""The interface of a collection of rows."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from separatrix.core.arrays import Floats
from separatrix.datasets.chunk import Chunk
from separatrix.datasets.sampling import sample_rows

Part = TypeVar("Part")
Derived = TypeVar("Derived")
Result = TypeVar("Result")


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
        keep: Callable[..., Chunk] = partial(sample_rows, rates=rates)
        return self.remake(keep, small=True)

    def in_memory(self) -> Chunk | None:
        """All rows at once, for methods that visit them in order; None when they are not in memory."""
        return None
