"""All that is known about the outcome of some rows, in one object that is sliced and joined whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np

from separatrix.blocks import Rows
from separatrix.core.arrays import Floats, Ints

_BY_ROW = ("labels", "weights", "trials", "offset")


class Weighting(StrEnum):
    """What weights stand for, which decides the standard errors that are valid."""

    COUNTS = "counts"
    SAMPLING = "sampling"
    CLASS = "class"


@dataclass(frozen=True, eq=False)
class Response:
    """Each row's class code, weight (None when all are 1), and ``offset``, which is added to its score.

    An observation of successes out of trials is two rows, one for each class, weighted by their counts.
    Both hold the observation's ``trials``.
    """

    labels: Ints
    weights: Floats | None = None
    weighting: Weighting = Weighting.COUNTS
    trials: Floats | None = None
    offset: Floats | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def row_weights(self) -> Floats:
        """The weights, with ones written out."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, rows: Rows) -> Self:
        """The given rows."""
        return replace(self, **{name: values[rows] for name, values in self._by_row().items()})

    @staticmethod
    def joined(parts: Sequence["Response"]) -> "Response":
        """The rows of all parts, in order."""
        whole: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._by_row()
        }
        return replace(parts[0], **whole)

    def _by_row(self) -> dict[str, Any]:
        return {name: values for name in _BY_ROW if (values := getattr(self, name)) is not None}
