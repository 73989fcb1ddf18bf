"""The probit loss, ``−log Φ(s·z)``, to full precision in both tails."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, ndtri

from separatrix.arrays import Floats, Ints
from separatrix.optimize.losses import LossTerms
from separatrix.optimize.row_loss import tail_terms

_FAR = 8.0  # beyond this, φ/Φ + m has lost two digits, and the continued fraction needs few terms
_DEPTH = 20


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
    if (far := margins < -_FAR).any():
        excess[far] = _far_excess(-margins[far])
    return values, pulls, pulls * excess


def _far_excess(x: Floats) -> Floats:
    """``φ(x)/Φ(−x) − x`` by Laplace's continued fraction, with no subtraction."""
    denominator = x
    for level in range(_DEPTH, 1, -1):
        denominator = x + level / denominator
    return 1 / denominator


@dataclass(frozen=True)
class ProbitLoss:
    """Its curvature is the true second derivative, so the Hessian is the observed information."""

    outputs = 1

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        signs = 2.0 * labels - 1.0
        values, pulls, bends = probit_terms(signs * scores[:, 0])
        return tail_terms(values, -signs * pulls, bends, weights)

    def null_scores(self, prior: Floats) -> Floats:
        # The smaller share is the one that keeps its digits.
        return np.asarray(ndtri(prior[1:]) if prior[1] < prior[0] else -ndtri(prior[:1]))
