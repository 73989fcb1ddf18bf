"""The squared hinge, as a loss for Newton's method."""

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.optimize.losses.base import MarginLoss


class SquaredHingeLoss(MarginLoss):
    """``max(0, 1 − s·z)²``, with s = ±1 for the codes 1 and 0."""

    kernel = "squared_hinge"

    def of_margins(self, margins: Floats) -> tuple[Floats, Floats, Floats]:
        shortfalls = np.maximum(1 - margins, 0)
        return shortfalls * shortfalls, 2 * shortfalls, np.multiply(shortfalls > 0, 2.0)

    def null_scores(self, prior: Floats) -> Floats:
        return prior[1:] - prior[:1]
