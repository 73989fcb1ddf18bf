"""How a model's probabilities respond to its scores, to the second derivative."""

import math
from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.inference.contrasts import Part
from separatrix.inference.evidence import Evidence
from separatrix.model.model import Model


def single_part(model: Model, evidence: Evidence, what: str) -> Part:
    """The one likelihood behind the probabilities, which ``what`` needs."""
    if len(evidence.parts) > 1 or model.calibration is not None:
        raise InputError(
            f"{what} need probabilities from one likelihood, and this {model.estimator} has calibrated "
            "or one-vs-rest ones. Use LogisticRegression, or two classes."
        )
    return evidence.parts[0]


@dataclass(frozen=True, eq=False)
class Response:
    """The probabilities of the classes shown (the second of two, else all), with shape (N, outputs).

    ``steepness`` and ``bend`` are the derivatives of two classes' log-odds in the score.
    """

    probabilities: Floats
    rest: Floats
    steepness: Floats | float = 1.0
    bend: Floats | float = 0.0

    @classmethod
    def at(cls, model: Model, scores: Floats) -> "Response":
        """At these scores, under the prior in force."""
        probabilities = model.probabilities(scores)
        if scores.shape[1] > 1:
            return cls(probabilities, 1 - probabilities)
        if model.linear.link == "logit":
            return cls(probabilities[:, 1:], probabilities[:, :1])
        from scipy.special import erfcx

        rising, falling = (math.sqrt(2 / math.pi) / erfcx(sign * scores / math.sqrt(2)) for sign in (-1, 1))
        bend = falling * (falling - scores) - rising * (rising + scores)
        return cls(probabilities[:, 1:], probabilities[:, :1], rising + falling, bend)

    def jacobian(self) -> Floats:
        """Each probability's derivative in each score: symmetric, of shape (N, outputs, outputs)."""
        outputs = np.arange(self.probabilities.shape[1])
        jacobian = -self.probabilities[:, :, None] * self.probabilities[:, None, :]
        jacobian[:, outputs, outputs] = self.probabilities * self.rest * self.steepness
        return jacobian

    def along(self, changes: Floats) -> tuple[Floats, Floats]:
        """The probabilities' slopes as the scores move by ``changes``, and those slopes' own Jacobian."""
        p = self.probabilities
        if p.shape[1] == 1:
            spread = p * self.rest * changes
            curve = (self.rest - p) * self.steepness**2 + self.bend
            return spread * self.steepness, (spread * curve)[:, :, None]
        relative = changes - (p * changes).sum(axis=1, keepdims=True)
        slopes = p * relative
        return slopes, self.jacobian() * relative[:, None, :] - slopes[:, :, None] * p[:, None, :]
