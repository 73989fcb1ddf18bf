"""The squared hinge, as a loss for Newton's method."""

from dataclasses import dataclass

import numpy as np

from separatrix.arrays import Floats, Ints
from separatrix.optimize.losses import LossTerms, scalar_terms


@dataclass(frozen=True)
class SquaredHingeLoss:
    """``max(0, 1 − s·z)²``, with s = ±1 for the codes 1 and 0."""

    outputs = 1

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        signs = 2.0 * labels - 1.0
        shortfalls = np.maximum(1 - signs * scores[:, 0], 0)
        slopes = np.asarray(-2 * signs * shortfalls, np.float64)
        return scalar_terms(shortfalls * shortfalls, slopes, np.multiply(shortfalls > 0, 2.0), weights)

    def null_scores(self, prior: Floats) -> Floats:
        return prior[1:] - prior[:1]
