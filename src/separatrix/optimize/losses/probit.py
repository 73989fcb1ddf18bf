"""The probit loss, ``−log Φ(s·z)``, to full precision in both tails."""

import math
from typing import TypeVar

import numpy as np
from scipy.special import erfcx, ndtri

from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.losses.base import LossTerms, MarginLoss
from separatrix.optimize.losses.row_loss import tail_terms

FAR = 8.0  # beyond this, φ/Φ + m has lost two digits, and the continued fraction needs few terms
_DEPTH = 20

Values = TypeVar("Values", float, Floats)


def probit_terms(margins: Floats) -> tuple[Floats, Floats, Floats]:
    """``−log Φ(m)``, minus its slope (which is φ/Φ), and its second derivative."""
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        half_squares = margins * margins / 2
        scaled_tail = erfcx(np.abs(margins) / math.sqrt(2)) / 2  # Φ(−|m|)·exp(m²/2), which cannot underflow
        bell, is_right = np.exp(-half_squares), margins > 0
        tail = scaled_tail * bell
        values = np.where(is_right, -np.log1p(-tail), half_squares - np.log(scaled_tail))
        pulls = np.where(is_right, bell / (1 - tail), 1 / scaled_tail) / math.sqrt(2 * math.pi)
    excess = pulls + margins
    if (far := margins < -FAR).any():
        excess[far] = far_excess(-margins[far])
    return values, pulls, pulls * excess


def far_excess(x: Values) -> Values:
    """``φ(x)/Φ(−x) − x`` by Laplace's continued fraction, with no subtraction."""
    denominator = x
    for level in range(_DEPTH, 1, -1):
        denominator = x + level / denominator
    return 1 / denominator


class ProbitLoss(MarginLoss):
    """Its curvature is the true second derivative, so the Hessian is the observed information."""

    kernel = "probit"

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        return tail_terms(*self.on_rows(scores[:, 0], labels), weights)

    def of_margins(self, margins: Floats) -> tuple[Floats, Floats, Floats]:
        return probit_terms(margins)

    def null_scores(self, prior: Floats) -> Floats:
        # The smaller share is the one that keeps its digits.
        return np.asarray(ndtri(prior[1:]) if prior[1] < prior[0] else -ndtri(prior[:1]))
