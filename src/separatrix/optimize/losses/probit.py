"""The probit loss, ``−log Φ(s·z)``, to full precision in both tails."""

import math

import numpy as np
from scipy.special import erfcx, ndtri

from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.losses.base import LossTerms, MarginLoss, tail_terms
from separatrix.optimize.losses.tails import FAR, far_excess


def probit_terms(margins: Floats) -> tuple[Floats, Floats, Floats]:
    """``−log Φ(m)``, minus its slope (φ/Φ, the inverse Mills ratio), and its second derivative."""
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        half_squares = margins * margins / 2
        scaled_tail = erfcx(np.abs(margins) / math.sqrt(2)) / 2  # Φ(−|m|)·exp(m²/2), which cannot underflow
        bell, is_right = np.exp(-half_squares), margins > 0
        tail = scaled_tail * bell
        values = np.where(is_right, -np.log1p(-tail), half_squares - np.log(scaled_tail))
        mills = np.where(is_right, bell / (1 - tail), 1 / scaled_tail) / math.sqrt(2 * math.pi)
    excess = mills + margins
    if (far := margins < -FAR).any():
        excess[far] = far_excess(-margins[far])
    return values, mills, mills * excess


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
