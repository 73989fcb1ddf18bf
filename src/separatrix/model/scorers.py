"""Every way from encoded rows to a score for each class, and from scores to probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Bools, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import either, row
from separatrix.model.gaussians import Gaussians

Link: TypeAlias = Literal["logit", "probit", "cloglog", "none"]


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


def cloglog_log_probabilities(scores: Floats) -> Floats:
    """Shape (N, 2), where the second class has the probability ``1 − exp(−exp(score))``."""
    with np.errstate(under="ignore"):
        rates = np.exp(np.clip(scores, -700, 700))
        rare = np.log(-np.expm1(-rates)) + np.minimum(scores + 700, 0)
        return np.hstack([-rates, np.where(scores < 0, rare, np.log1p(-np.minimum(np.exp(-rates), 0.5)))])


def binary_log_probabilities(link: Link, scores: Floats) -> Floats:
    """Shape (N, 2), from one column of scores."""
    if link != "probit":
        return cloglog_log_probabilities(scores) if link == "cloglog" else logit_log_probabilities(scores)
    from scipy.special import log_ndtr

    return np.asarray(log_ndtr(scores * (-1.0, 1.0)))


@dataclass(frozen=True, eq=False)
class LinearScorer:
    """``(x − centre)·coefficientsᵀ + bias``: one row for two classes, else one for each class.

    Subtracting the centre first keeps the digits of a column with a large offset.
    """

    has_class_scores: ClassVar[bool] = True
    """Whether the scores are the classes' own, so that the greatest wins."""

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
        is_linked = classes == 2 or self.link != "cloglog"
        return is_linked and self.coefficients.shape == (1 if classes == 2 else classes, width)

    def scores(self, X: Block) -> Floats:
        """Shape (N, 1) for two classes, positive for the second; else (N, K)."""
        centred = X if self.centre is None else X.shifted(self.centre)
        scores = centred.times(self.coefficients.T)
        scores += self.bias
        return scores

    def log_probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K). More than two probit classes are one-vs-rest probabilities, renormalised."""
        if self.link == "logit":
            return logit_log_probabilities(scores)
        if scores.shape[1] == 1:
            return binary_log_probabilities(self.link, scores)
        from scipy.special import log_ndtr

        return normalised(log_ndtr(scores))


@dataclass(frozen=True, eq=False)
class MatchedScorer(LinearScorer):
    """Scores whose differences within a matched set are logarithms of odds ratios."""

    has_class_scores = False

    def log_probabilities(self, scores: Floats) -> Floats:
        raise InputError(
            "A model of matched sets only compares rows within a set, so a row alone has no probability. "
            + either(
                "Use its summary, predict or predict_proba.", "Use the command summary, predict or report."
            ),
            kind="matched",
        )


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
            first = int(np.isfinite(joint).all(axis=1).argmin())
            raise InputError(
                "In " + row(first) + ", the squared distance from a class "
                "overflows. Correct its largest cell, or check the columns' units."
            )
        return np.diff(joint) if joint.shape[1] == 2 else joint

    def log_probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K)."""
        return logit_log_probabilities(scores)


Scheme: TypeAlias = Literal["one-vs-rest", "one-vs-one", "multi-label"]


def contests(scheme: Scheme, classes: int) -> Sequence[tuple[int | None, int]]:
    """Each binary problem's negative class (None for the rest) and positive class. Two classes need one."""
    if scheme == "one-vs-one" or (classes == 2 and scheme != "multi-label"):
        return list(combinations(range(classes), 2))
    return [(None, label) for label in range(classes)]


def tally(scheme: Scheme, classes: int, margins: Floats) -> Floats:
    """The classes' scores, from one column of margins for each contest.

    One against one, a score is the class's wins plus its summed margins squeezed into (−⅓, ⅓).
    """
    if scheme != "one-vs-one" or classes == 2:
        return margins
    wins, sums = np.zeros((2, classes, len(margins)))
    for (negative, positive), margin in zip(contests(scheme, classes), margins.T, strict=True):
        wins[positive] += margin > 0
        wins[negative] += margin <= 0
        sums[positive] += margin
        sums[negative] -= margin
    return np.ascontiguousarray((wins + sums / (np.abs(sums) + 1) / 3).T)


def ambiguous(scheme: Scheme, scores: Floats) -> Bools:
    """Which rows need the tie-break: claimed by no class or several, or with equal wins at the top."""
    if scores.shape[1] == 1:
        return np.zeros(len(scores), bool)
    wins = np.rint(scores)
    claims = scores > 0 if scheme == "one-vs-rest" else wins == wins.max(axis=1, keepdims=True)
    return np.asarray(claims.sum(axis=1) != 1)


@dataclass(frozen=True, eq=False)
class VotingScorer:
    """One binary scorer for each of the ``contests``."""

    scheme: Scheme
    classes: int
    voters: tuple[LinearScorer | LdaScorer | QdaScorer, ...]

    @property
    def has_probabilities(self) -> bool:
        """Wins are not probabilities, so one against one has none."""
        return self.scheme != "one-vs-one" and all(voter.has_probabilities for voter in self.voters)

    def fits(self, width: int, classes: int) -> bool:
        """Whether this scores so many terms and classes."""
        is_complete = classes == self.classes and len(self.voters) == len(contests(self.scheme, classes))
        return is_complete and all(voter.fits(width, 2) for voter in self.voters)

    def scores(self, X: Block) -> Floats:
        """Shape (N, 1) for two classes, positive for the second; else (N, K)."""
        return tally(self.scheme, self.classes, np.hstack([voter.scores(X) for voter in self.voters]))

    def log_probabilities(self, scores: Floats) -> Floats:
        """Each class's probability against the rest, renormalised unless a row may have many labels."""
        each = [voter.log_probabilities(scores[:, [at]]) for at, voter in enumerate(self.voters)]
        if len(each) == 1:
            return each[0]
        logs = np.column_stack([pair[:, 1] for pair in each])
        return logs if self.scheme == "multi-label" else normalised(logs)


Scorer: TypeAlias = LinearScorer | LdaScorer | QdaScorer | VotingScorer
"""What a model file may hold. Each has ``has_probabilities``, ``fits``, ``scores``, ``log_probabilities``."""
