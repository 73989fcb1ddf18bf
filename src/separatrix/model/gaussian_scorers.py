"""Bayes' rule over Gaussian classes."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.model.gaussians import Gaussians
from separatrix.model.linear_scorer import LinearScorer, logit_log_probabilities


@dataclass(frozen=True, eq=False)
class LdaScorer(LinearScorer):
    """The linear scores of classes that share a covariance, with the Gaussians that they came from."""

    gaussians: Gaussians = field(kw_only=True)

    @classmethod
    def of(cls, gaussians: Gaussians) -> "LdaScorer":
        """Scores measured from the training mean, so that the priors enter the bias alone."""
        moments, whitener = gaussians.moments, gaussians.whiteners[0]
        white = (moments.means - moments.mean)[:, gaussians.kept] @ whitener
        coefficients = np.zeros(moments.means.shape)
        coefficients[:, gaussians.kept] = white @ whitener.T
        bias = gaussians.log_priors - np.square(white).sum(axis=1) / 2 - coefficients @ moments.mean
        if len(bias) == 2:
            coefficients, bias = np.diff(coefficients, axis=0), np.diff(bias)
        return cls(coefficients, bias, "logit", moments.centre, gaussians=gaussians)

    def fits(self, width: int, classes: int) -> bool:
        is_shared = len(self.gaussians.whiteners) == 1
        return is_shared and super().fits(width, classes) and self.gaussians.fits(width, classes)


@dataclass(frozen=True, eq=False)
class QdaScorer:
    """``ln p(x | k) + ln π_k``, with a covariance for each class."""

    has_probabilities: ClassVar[bool] = True

    gaussians: Gaussians

    def fits(self, width: int, classes: int) -> bool:
        """Whether this scores so many terms and classes."""
        return len(self.gaussians.whiteners) == classes and self.gaussians.fits(width, classes)

    def scores(self, X: Block) -> Floats:
        """Shape (N, 1) for two classes, the log-odds of the second; else (N, K)."""
        with np.errstate(over="ignore", invalid="ignore"):
            joint = self.gaussians.log_densities(X) + self.gaussians.log_priors
        if not np.isfinite(joint).all():
            raise InputError(
                f"Row {np.isfinite(joint).all(axis=1).argmin()} of this batch lies so far from a class that "
                "its squared distance overflows. Correct its largest cell, or check the columns' units."
            )
        return np.diff(joint) if joint.shape[1] == 2 else joint

    def log_probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K)."""
        return logit_log_probabilities(scores)
