"""An objective as a function of some of its terms, with the others at zero."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.datasets import Census, Chunk, RowsInMemory
from separatrix.optimize.newton.loop import Stopping
from separatrix.optimize.objective import Objective


class Subset:
    """Of the ``terms`` that ``chunk`` holds. ``rows`` are their rows of θ, and the intercept's."""

    def __init__(self, objective: Objective, terms: Ints, chunk: Chunk, threads: int) -> None:
        self._shape, self._chunk = objective.shape, chunk
        self.rows = np.append(terms, np.arange(objective.census.width, objective.shape[0]))
        self._fields: dict[str, Any] = {
            "rows": RowsInMemory(chunk, threads),
            "census": Census.of(chunk, objective.census.classes),
            "centre": objective.centre[terms] if objective.centre.any() else objective.centre[: len(terms)],
        }

    def of(self, objective: Objective) -> Objective:
        """That objective, or one with another penalty, over these terms."""
        return replace(objective, penalty=objective.penalty.take(self.rows), **self._fields)

    def widened(self, theta: Floats) -> Floats:
        """θ over all terms."""
        whole = np.zeros(self._shape)
        whole[self.rows] = theta
        return whole

    def stopping(self, stopping: Stopping) -> Stopping:
        """The same rule, whose observer still sees all terms."""
        if (observe := stopping.observer) is None:
            return stopping
        return replace(stopping, observer=lambda step, theta: observe(step, self.widened(theta)))


def stored_terms(objective: Objective) -> Subset | None:
    """Without the terms that no row has, if there are enough to slow each step, as in hashed text."""
    whole, census = objective.rows.in_memory(), objective.census
    if whole is None or whole.X.is_dense or objective.penalty.bounds is not None:
        return None
    if 10 * objective.size < census.entries:
        return None
    X, terms = whole.X.without_empty_terms()
    is_worth = len(terms) < 0.65 * census.width
    return Subset(objective, terms, replace(whole, X=X), objective.rows.threads) if is_worth else None
