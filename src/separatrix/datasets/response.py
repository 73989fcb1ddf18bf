"""All that is known about the outcome of some rows, in one object that is sliced and joined whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np

from separatrix.blocks import Rows
from separatrix.core.arrays import Floats, Ints

_BY_ROW = ("labels", "weights", "trials", "offset", "given_weights", "repeats")


class Weighting(StrEnum):
    """What weights stand for, which decides the standard errors that are valid."""

    COUNTS = "counts"
    """A row of weight 2 is two observations."""
    SAMPLING = "sampling"
    """A row is one observation, whatever it stands for, and whatever class weights it has as well."""
    CLASS = "class"
    """Counts, which class weights or balancing have then changed."""


@dataclass(frozen=True, eq=False)
class Response:
    """Each row's class code, weight (None when all are 1), and ``offset``, which is added to its score.

    An observation of successes out of trials is two rows, one for each class, weighted by their counts.
    Both hold the observation's ``trials``. ``given_weights`` holds the user's own, once ``weights`` differ.
    ``repeats`` is how many of the user's rows each stands for, where equal ones were merged.

    >>> response = Response(np.array([0, 1, 1])).class_weighted(np.array([2.0, 1.0]))
    >>> response.weights, response.own_weights, str(response.weighting)
    (array([2., 1., 1.]), array([1., 1., 1.]), 'class')
    """

    labels: Ints
    weights: Floats | None = None
    weighting: Weighting = Weighting.COUNTS
    trials: Floats | None = None
    offset: Floats | None = None
    given_weights: Floats | None = None
    repeats: Floats | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def row_weights(self) -> Floats:
        """The weights, with ones written out."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def own_weights(self) -> Floats:
        """The user's weights, before any class weights or balancing."""
        return self.row_weights if self.given_weights is None else self.given_weights

    def totals(self, classes: int) -> Floats:
        """The weight of each class."""
        return np.bincount(self.labels, self.weights, classes).astype(np.float64, copy=False)

    def effective_sizes(self, classes: int) -> Floats:
        """Kish's effective number of rows in each class."""
        totals = self.totals(classes)
        shares = self.row_weights / np.where(totals > 0, totals, 1)[self.labels]
        squares = np.bincount(self.labels, np.square(shares), classes)
        return np.asarray(np.divide(1, squares, out=np.zeros(classes), where=squares > 0))

    def class_weighted(self, factors: Floats) -> Self:
        """With each row's weight multiplied by the factor of its class."""
        return self if (factors == 1).all() else self.reweighted(factors[self.labels])

    def reweighted(self, factors: Floats) -> Self:
        """With each row's weight multiplied by its own factor, to change the balance of the classes."""
        return replace(
            self,
            weights=factors if self.weights is None else factors * self.weights,
            weighting=Weighting.CLASS if self.weighting is Weighting.COUNTS else self.weighting,
            given_weights=self.own_weights,
        )

    def take(self, rows: Rows) -> Self:
        """The given rows."""
        return replace(self, **{name: values[rows] for name, values in self._by_row().items()})

    def copy(self) -> Self:
        """One that shares no array with the user."""
        return replace(self, **{name: values.copy() for name, values in self._by_row().items()})

    @staticmethod
    def joined(parts: Sequence["Response"]) -> "Response":
        """The rows of all parts, in order."""
        whole: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._by_row()
        }
        return replace(parts[0], **whole)

    def _by_row(self) -> dict[str, Any]:
        return {name: values for name in _BY_ROW if (values := getattr(self, name)) is not None}
