"""Many classes from binary classifiers: one against the rest, or one against one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Bools, Floats
from separatrix.model.gaussian_scorers import LdaScorer, QdaScorer
from separatrix.model.linear_scorer import LinearScorer, normalised

Scheme: TypeAlias = Literal["one-vs-rest", "one-vs-one"]


def contests(scheme: Scheme, classes: int) -> Sequence[tuple[int | None, int]]:
    """Each binary problem's negative class (None for the rest) and positive class. Two classes need one."""
    if scheme == "one-vs-one" or classes == 2:
        return list(combinations(range(classes), 2))
    return [(None, label) for label in range(classes)]


def tally(scheme: Scheme, classes: int, margins: Floats) -> Floats:
    """The classes' scores, from one column of margins for each contest.

    One against one, a score is the class's wins plus its summed margins squeezed into (−⅓, ⅓).
    """
    if scheme == "one-vs-rest" or classes == 2:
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
        return self.scheme == "one-vs-rest" and all(voter.has_probabilities for voter in self.voters)

    def fits(self, width: int, classes: int) -> bool:
        """Whether this scores so many terms and classes."""
        is_complete = classes == self.classes and len(self.voters) == len(contests(self.scheme, classes))
        return is_complete and all(voter.fits(width, 2) for voter in self.voters)

    def scores(self, X: Block) -> Floats:
        """Shape (N, 1) for two classes, positive for the second; else (N, K)."""
        return tally(self.scheme, self.classes, np.hstack([voter.scores(X) for voter in self.voters]))

    def log_probabilities(self, scores: Floats) -> Floats:
        """Each class's probability against the rest, renormalised."""
        each = [voter.log_probabilities(scores[:, [at]]) for at, voter in enumerate(self.voters)]
        return each[0] if len(each) == 1 else normalised(np.column_stack([pair[:, 1] for pair in each]))
