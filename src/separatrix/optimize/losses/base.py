"""The interface of a loss, and the losses that need no special function."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from separatrix.blocks.readiness import if_ready
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.losses.row_curvature import (
    RowCurvature,
    ScalarCurvature,
    SoftmaxCurvature,
    TailCurvature,
)
from separatrix.optimize.losses.tails import LEAST_CURVATURE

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


def scalar_terms(values: Floats, slopes: Floats, curvatures: Floats, weights: Floats | None) -> LossTerms:
    """Weight and sum a one-score loss from its value, first and second derivative on each row."""
    if weights is not None:
        values, slopes, curvatures = values * weights, slopes * weights, curvatures * weights
    return LossTerms(float(values.sum()), slopes[:, None], ScalarCurvature(curvatures))


def tail_terms(values: Floats, slopes: Floats, curvatures: Floats, weights: Floats | None) -> LossTerms:
    """``scalar_terms``, for a loss whose tail may fall faster than an exponential."""
    value, weighted, curvature = scalar_terms(values, slopes, curvatures, weights)
    return LossTerms(value, weighted, TailCurvature(curvature.diagonal()[:, 0], weighted[:, 0]))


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
            from separatrix.optimize.losses.loss_kernels import margin_terms

            if terms := if_ready(margin_terms, self.kernel, scores, labels):
                return terms
        signs = 2.0 * labels - 1.0
        values, residuals, curvatures = self.of_margins(signs * scores)
        return values, -signs * residuals, curvatures

    @abstractmethod
    def of_margins(self, margins: Floats) -> tuple[Floats, Floats, Floats]:
        """The value, minus its slope, and its second derivative."""


class LogisticLoss(MarginLoss):
    """``log(1 + exp(−s·z))``, with s = ±1 for the codes 1 and 0."""

    kernel = "logistic"

    def of_margins(self, margins: Floats) -> tuple[Floats, Floats, Floats]:
        # Each outcome's chance over the likelier one's. Choosing with np.where takes longer than this.
        below = np.minimum(margins, 0.0)
        right, wrong = np.exp(below), np.exp(np.minimum(-margins, 0.0))
        values, total = np.log1p(right * wrong), right + wrong
        values -= below
        wrong /= total
        right /= total
        return values, wrong, np.maximum(right, LEAST_CURVATURE, out=right) * wrong

    def null_scores(self, prior: Floats) -> Floats:
        return np.log(prior[1:]) - np.log(prior[:1])


class SquaredHingeLoss(MarginLoss):
    """``max(0, 1 − s·z)²``, with s = ±1 for the codes 1 and 0."""

    kernel = "squared_hinge"

    def of_margins(self, margins: Floats) -> tuple[Floats, Floats, Floats]:
        shortfalls = np.maximum(1 - margins, 0)
        return shortfalls * shortfalls, 2 * shortfalls, np.multiply(shortfalls > 0, 2.0)

    def null_scores(self, prior: Floats) -> Floats:
        return prior[1:] - prior[:1]


@dataclass(frozen=True)
class SoftmaxLoss:
    """``logsumexp(z) − z_true``."""

    outputs: int
    compiled: bool = False

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        weights = np.ones(len(labels)) if weights is None else weights
        terms = None
        if self.compiled:
            from separatrix.optimize.losses.loss_kernels import softmax_terms

            terms = if_ready(softmax_terms, scores, labels, weights)
        values, slopes, probabilities = terms or _softmax_terms(scores, labels, weights)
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
    probabilities[true] = np.maximum(own / total, LEAST_CURVATURE)
    return weights * (np.log1p((own - 1) + others) - scores[true]), slopes, probabilities


def cross_entropy(classes: int, compiled: bool) -> Loss:
    """The logistic loss for two classes, else softmax."""
    return LogisticLoss(compiled) if classes == 2 else SoftmaxLoss(classes, compiled)


class Formula(Protocol):
    """A loss of the score z and the target t, which is 0 or 1."""

    def value(self, z: Floats, t: Floats) -> Floats:
        """On each row."""

    def derivative(self, z: Floats, t: Floats) -> Floats:
        """In z."""

    def curvature(self, z: Floats, t: Floats) -> Floats:
        """The second derivative in z."""


@dataclass(frozen=True)
class FormulaLoss:
    """A ``Formula`` as the solvers see it. Negative curvature is dropped, so Newton's step descends."""

    formula: Formula
    outputs = 1

    def evaluate(self, scores: Floats, labels: Ints, weights: Floats | None) -> LossTerms:
        z, t = scores[:, 0], labels.astype(np.float64)
        slopes = self.formula.derivative(z, t)
        curvatures = np.maximum(self.formula.curvature(z, t), LEAST_CURVATURE * np.abs(slopes))
        return tail_terms(self.formula.value(z, t), slopes, curvatures, weights)

    def null_scores(self, prior: Floats) -> Floats:
        z = np.linspace(-12, 12, 241)
        risks = prior[0] * self.formula.value(z, 0 * z) + prior[1] * self.formula.value(z, 0 * z + 1)
        return np.array([z[risks.argmin()]])
