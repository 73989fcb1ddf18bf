"""The interface of a loss, and the two cross-entropies. A loss sees scores and labels, never X."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.losses.row_curvature import RowCurvature, ScalarCurvature, SoftmaxCurvature

LEAST_BEND = 1e-10
"""A badly wrong row has slope but, after rounding, no curvature. This floor keeps Newton's step finite."""
_FEW_ROWS = 2  # as for the null model, which is not worth compiling for


class LossTerms(NamedTuple):
    """The weighted sum of a loss over rows, its (N, K) derivative in the scores, and its curvature."""

    value: float
    slopes: Floats
    curvature: RowCurvature


class Loss(Protocol):
    """A function of each row's scores and class code."""

    @property
    def outputs(self) -> int:
        """Scores for each row: 1, or the number of classes when only their differences matter."""

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        """The terms at ``scores`` of shape (N, outputs), which may be overwritten."""

    def null_scores(self, prior: Floats) -> Floats:
        """Constant scores that suit these class shares, of shape (outputs,): where solvers start."""


def scalar_terms(values: Floats, slopes: Floats, bends: Floats, weights: Floats | None) -> LossTerms:
    """Weight and sum a one-score loss from its value, first and second derivative on each row."""
    if weights is not None:
        values, slopes, bends = values * weights, slopes * weights, bends * weights
    return LossTerms(float(values.sum()), slopes[:, None], ScalarCurvature(bends))


@dataclass(frozen=True)
class MarginLoss(ABC):
    """A loss of one score, in NumPy or, if ``compiled``, in its kernel."""

    kernel: ClassVar[str]
    compiled: bool = False
    outputs = 1

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        return scalar_terms(*self.on_rows(scores[:, 0], labels), weights)

    def on_rows(self, scores: Floats, labels: Ints) -> tuple[Floats, Floats, Floats]:
        """Each row's value, and its first and second derivative in the score."""
        if self.compiled and len(scores) > _FEW_ROWS:
            from separatrix.optimize.losses.margin_kernels import margin_terms

            return margin_terms(self.kernel, scores, labels)
        signs = 2.0 * labels - 1.0
        values, pulls, bends = self.of_margins(signs * scores)
        return values, -signs * pulls, bends

    @abstractmethod
    def of_margins(self, margins: Floats) -> tuple[Floats, Floats, Floats]:
        """The value, minus its slope, and its second derivative."""


class LogisticLoss(MarginLoss):
    """``log(1 + exp(−s·z))``, with s = ±1 for the codes 1 and 0."""

    kernel = "logistic"

    def of_margins(self, margins: Floats) -> tuple[Floats, Floats, Floats]:
        odds = np.exp(-np.abs(margins))
        larger = 1 / (1 + odds)
        smaller = odds * larger
        wrong = np.where(margins > 0, smaller, larger)
        return (
            np.log1p(odds) - np.minimum(margins, 0),
            wrong,
            np.maximum(smaller * larger, LEAST_BEND * wrong),
        )

    def null_scores(self, prior: Floats) -> Floats:
        return np.log(prior[1:]) - np.log(prior[:1])


@dataclass(frozen=True)
class SoftmaxLoss:
    """``logsumexp(z) − z_true``."""

    outputs: int
    compiled: bool = False

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        weights = np.ones(len(labels)) if weights is None else weights
        if self.compiled:
            from separatrix.optimize.losses.softmax_kernels import softmax_terms

            values, slopes, probabilities = softmax_terms(scores, labels, weights, LEAST_BEND)
        else:
            values, slopes, probabilities = _softmax_terms(scores, labels, weights)
        return LossTerms(float(values.sum()), slopes, SoftmaxCurvature(probabilities, weights, self.compiled))

    def null_scores(self, prior: Floats) -> Floats:
        return np.asarray(np.log(prior) - np.log(prior).mean())


def _softmax_terms(scores: Floats, labels: Ints, weights: Floats) -> tuple[Floats, Floats, Floats]:
    true = np.arange(len(labels)), labels
    scores -= scores.max(axis=1, keepdims=True)
    probabilities = np.exp(scores)
    own = probabilities[true]
    probabilities[true] = 0
    others = probabilities.sum(axis=1)  # summed apart, so that a tiny loss keeps its digits
    total = own + others
    probabilities /= total[:, None]
    slopes = probabilities * weights[:, None]
    slopes[true] = -weights * others / total
    probabilities[true] = np.maximum(own / total, LEAST_BEND)
    return weights * (np.log1p((own - 1) + others) - scores[true]), slopes, probabilities


def cross_entropy(classes: int, compiled: bool) -> Loss:
    """The logistic loss for two classes, else softmax."""
    return LogisticLoss(compiled) if classes == 2 else SoftmaxLoss(classes, compiled)
