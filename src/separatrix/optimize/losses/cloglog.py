"""The complementary log-log loss, where ``p = 1 − exp(−exp(z))``, exact in both tails."""

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.losses.base import LossTerms, tail_terms
from separatrix.optimize.losses.tails import LEAST_CURVATURE

_LEAST, _MOST = -700.0, 300.0  # scores; exp neither vanishes between them, nor overflows when summed


class CloglogLoss:
    """Its curvature is the true second derivative, so the Hessian is the observed information."""

    outputs = 1

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        z, is_event = scores[:, 0], labels == 1
        with np.errstate(under="ignore"):
            rates = np.exp(np.clip(z, _LEAST, _MOST))
            survivals, risks = np.exp(-rates), -np.expm1(-rates)
            logs = np.where(
                z < 0, np.log(risks) + np.minimum(z - _LEAST, 0), np.log1p(-np.minimum(survivals, 0.5))
            )
            pulls = rates * survivals / risks
            excess = np.where(rates < 1e-4, rates / 2 + np.minimum(rates, 1) ** 2 / 12, rates / risks - 1)
            curvatures = np.where(is_event, pulls * np.maximum(excess, LEAST_CURVATURE), rates)
        return tail_terms(
            np.where(is_event, -logs, rates), np.where(is_event, -pulls, rates), curvatures, weights
        )

    def null_scores(self, prior: Floats) -> Floats:
        # The smaller share is the one that keeps its digits.
        return np.asarray(np.log(-np.log1p(-prior[1:]) if prior[1] < prior[0] else -np.log(prior[:1])))
