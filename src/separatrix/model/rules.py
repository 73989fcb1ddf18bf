"""Rules that choose a class, when the likeliest is not the best choice."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from separatrix.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Threshold:
    """The class at ``positive`` once its probability or score reaches ``value``, else the best other."""

    value: float
    positive: int
    on: Literal["probability", "score"]

    def fits(self, classes: int, has_probabilities: bool) -> bool:
        """Whether this applies to such a model."""
        is_right_scale = has_probabilities == (self.on == "probability")
        return 0 <= self.positive < classes and is_right_scale and not math.isnan(self.value)

    def decide(self, evidence: Floats) -> Ints:
        """From each class's probability or score, shape (N, K)."""
        others = np.delete(evidence, self.positive, axis=1).argmax(axis=1)
        others += others >= self.positive
        return np.where(evidence[:, self.positive] >= self.value, self.positive, others)


@dataclass(frozen=True, eq=False)
class LeastCost:
    """The class of least expected cost. ``costs`` has a row for each true class."""

    costs: Floats

    def fits(self, classes: int, has_probabilities: bool) -> bool:
        """Whether this applies to such a model."""
        is_shaped = self.costs.shape == (classes, classes)
        return has_probabilities and is_shaped and bool(np.isfinite(self.costs).all())

    def decide(self, evidence: Floats) -> Ints:
        """From each class's probability, shape (N, K)."""
        return np.asarray((evidence @ self.costs).argmin(axis=1))


Rule: TypeAlias = Threshold | LeastCost
