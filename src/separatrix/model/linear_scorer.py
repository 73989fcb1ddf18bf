"""Scores that are linear in the terms, and the probabilities that they stand for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Floats

Link: TypeAlias = Literal["logit", "probit", "none"]


def normalised(log_weights: Floats) -> Floats:
    """Log-probabilities proportional to ``exp(log_weights)`` in each row, exact in the tails."""
    if log_weights.shape[1] == 2:
        odds = log_weights[:, ::-1] - log_weights
        return -np.logaddexp(0, odds)
    shifted = log_weights - log_weights.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def logit_log_probabilities(scores: Floats) -> Floats:
    """Shape (N, K), from one column of log-odds or from K logarithms of unnormalised probabilities."""
    return -np.logaddexp(0, scores * (1.0, -1.0)) if scores.shape[1] == 1 else normalised(scores)


@dataclass(frozen=True, eq=False)
class LinearScorer:
    """``(x − centre)·coefficientsᵀ + bias``: one row for two classes, else one for each class.

    Subtracting the centre first keeps the digits of a column with a large offset.
    """

    coefficients: Floats
    bias: Floats
    link: Link
    centre: Floats | None = None

    def __post_init__(self) -> None:
        # One layout, so that a reloaded model adds in the same order and gives the same bits.
        object.__setattr__(self, "coefficients", np.ascontiguousarray(self.coefficients, np.float64))
        if self.centre is not None and not self.centre.any():
            object.__setattr__(self, "centre", None)
        shape = self.coefficients.shape
        if len(shape) != 2 or self.bias.shape != shape[:1]:
            raise ValueError("the coefficients and the bias have different shapes")
        if self.centre is not None and self.centre.shape != shape[1:]:
            raise ValueError("the coefficients and the centre have different shapes")
        numbers = [self.coefficients, self.bias, *([] if self.centre is None else [self.centre])]
        if not all(np.isfinite(array).all() for array in numbers):
            raise ValueError("a coefficient is not a finite number")

    @property
    def has_probabilities(self) -> bool:
        """Whether scores stand for probabilities."""
        return self.link != "none"

    @cached_property
    def intercepts(self) -> Floats:
        """The scores at x = 0."""
        return self.bias if self.centre is None else self.bias - self.coefficients @ self.centre

    def fits(self, width: int, classes: int) -> bool:
        """Whether this scores so many terms and classes."""
        return self.coefficients.shape == (1 if classes == 2 else classes, width)

    def scores(self, X: Block) -> Floats:
        """Shape (N, 1) for two classes, positive for the second; else (N, K)."""
        centred = X if self.centre is None else X.shifted(self.centre)
        scores = centred.times(self.coefficients.T)
        scores += self.bias
        return scores

    def log_probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K). More than two probit classes are one-vs-rest probabilities, renormalised."""
        is_binary = scores.shape[1] == 1
        if self.link == "logit":
            return logit_log_probabilities(scores)
        from scipy.special import log_ndtr

        return np.asarray(log_ndtr(scores * (-1.0, 1.0))) if is_binary else normalised(log_ndtr(scores))
