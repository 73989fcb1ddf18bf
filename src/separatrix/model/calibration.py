"""Fitted maps from scores to probabilities."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.model.scorers import normalised


def leads(scores: Floats) -> Floats:
    """How far each class's score is above the best of the others. Two classes have only the second's."""
    if scores.shape[1] == 1:
        return scores
    second, first = np.hsplit(np.partition(scores, -2, axis=1)[:, -2:], 2)
    return np.asarray(scores - np.where(scores == first, second, first))


def _score_count(classes: int) -> int:
    return 1 if classes == 2 else classes


@dataclass(frozen=True, eq=False)
class Temperature:
    """``softmax(slope·scores + biases)``. For two classes it is Platt's sigmoid."""

    slope: float
    biases: Floats

    def fits(self, classes: int) -> bool:
        """Whether this maps so many classes."""
        is_shaped = self.biases.shape == (_score_count(classes),)
        return is_shaped and bool(np.isfinite([self.slope, *self.biases]).all())

    def log_probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K)."""
        logits = self.slope * scores + self.biases
        return -np.logaddexp(0, logits * (1.0, -1.0)) if scores.shape[1] == 1 else normalised(logits)


@dataclass(frozen=True, eq=False)
class Sigmoids:
    """For three or more classes, a sigmoid of each one's lead, renormalised."""

    slopes: Floats
    biases: Floats

    def fits(self, classes: int) -> bool:
        """Whether this maps so many classes."""
        is_shaped = classes > 2 and self.slopes.shape == self.biases.shape == (classes,)
        return is_shaped and bool(np.isfinite([self.slopes, self.biases]).all())

    def log_probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K)."""
        return normalised(-np.logaddexp(0, -(self.slopes * leads(scores) + self.biases)))


@dataclass(frozen=True, eq=False)
class Steps:
    """A rising broken line through these points, level beyond its ends."""

    scores: Floats
    probabilities: Floats

    def __post_init__(self) -> None:
        is_shaped = self.scores.ndim == 1 and self.scores.shape == self.probabilities.shape != (0,)
        is_inside = ((self.probabilities > 0) & (self.probabilities < 1)).all()
        if not (
            is_shaped and is_inside and np.isfinite(self.scores).all() and (np.diff(self.scores) > 0).all()
        ):
            raise ValueError("the calibration curve is malformed")


@dataclass(frozen=True, eq=False)
class Isotonic:
    """A monotone curve of each class's lead, renormalised."""

    curves: tuple[Steps, ...]

    def fits(self, classes: int) -> bool:
        """Whether this maps so many classes."""
        return len(self.curves) == _score_count(classes)

    def log_probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K)."""
        pairs = zip(leads(scores).T, self.curves, strict=True)
        chances = np.column_stack([np.interp(lead, c.scores, c.probabilities) for lead, c in pairs])
        if len(self.curves) == 1:
            return np.hstack([np.log1p(-chances), np.log(chances)])
        return normalised(np.log(chances))


Calibration: TypeAlias = Temperature | Sigmoids | Isotonic
