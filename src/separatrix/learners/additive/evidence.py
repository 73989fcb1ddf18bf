"""How large each part of an effect is likely to be, by marginal likelihood.

Around the present fit the likelihood of a term's values is Gaussian in each cell. Its parts have Gaussian
priors, so the evidence for each variance on a grid has a closed form. That evidence is weighed by how often
each variance suits the other parts of the same kind, which is what keeps a small table from being overfitted.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from separatrix.core.arrays import Floats

VARIANCES = np.r_[0, np.geomspace(0.02, 20, 21) ** 2]

# For each kind of part, the chance before any data that it is absent.
_ABSENT = {"slope": 0.2, "levels": 0.2, "gap": 0.2, "trend": 0.6, "smooth": 0.6, "rough": 0.7, "spikes": 0.9}
_PRIOR_PARTS = 1.5  # the prior on variances counts as much as so many parts
_DROPPED = 0.7  # a part that is this likely to be absent is left out


@dataclass(eq=False)
class Part:
    """A sum of ``atoms`` (cells, count), whose coefficients share a ``variance``; 0 leaves it out.

    With one dimension, ``atoms`` marks the cells that have each an effect of their own.
    """

    kind: str
    atoms: Floats
    variance: float = 0.0
    evidence: Floats | None = None


def log_evidence(curvatures: Floats, slopes: Floats, variances: Floats = VARIANCES) -> Floats:
    """The log Bayes factor of each of ``variances``, in a new first axis, for independent coefficients."""
    variances = variances.reshape(-1, *[1] * curvatures.ndim)
    signal = variances * curvatures
    return np.asarray(variances * np.square(slopes) / (1 + signal) - np.log1p(signal)) / 2


def log_mean(logs: Floats, weights: Floats | None = None) -> Floats:
    """The logarithm of the mean of ``exp(logs)`` along the first axis."""
    top = logs.max(axis=0)
    factors = np.exp(np.maximum(logs - top, -100))  # underflow is slow
    return np.asarray(
        top
        + np.log(factors.sum(axis=0) / len(logs) if weights is None else weights @ factors / weights.sum())
    )


@cache
def first_prior(kind: str) -> Floats:
    """The chance of each variance before any data: even in the logarithm, and fading above 1."""
    present, absent = 1 / np.sqrt(1 + VARIANCES[1:]), _ABSENT.get(kind, 0.7)
    return np.asarray(np.r_[absent, (1 - absent) * present / present.sum()])


@dataclass
class Priors:
    """For each kind of part, the chance of each variance."""

    learned: dict[str, Floats] = field(default_factory=dict)

    def learn(self, parts: Iterable[Part]) -> None:
        """Fit each kind's chances to the evidence of its parts, by expectation and maximisation."""
        by_kind = defaultdict(list)
        for part in parts:
            if part.evidence is not None and part.kind in _ABSENT:
                by_kind[part.kind].append(np.exp(part.evidence - part.evidence.max()))
        for kind, factors in by_kind.items():
            chances = first = first_prior(kind)
            for _ in range(10):
                joint = factors * chances
                counts = (joint / joint.sum(axis=1, keepdims=True)).sum(axis=0) + _PRIOR_PARTS * first
                chances = counts / counts.sum()
            self.learned[kind] = chances

    def variance(self, part: Part, curvatures: Floats) -> float:
        """The one variance that shrinks the part as much as all of them do on average, given its evidence."""
        assert part.evidence is not None
        prior = self.learned[part.kind] if part.kind in self.learned else first_prior(part.kind)
        chances = prior * np.exp(part.evidence - part.evidence.max())
        chances /= chances.sum()
        if (part.kind != "slope" and chances[0] > _DROPPED) or curvatures.sum() < 1e-9:
            return 0.0
        signal = VARIANCES[:, None] * curvatures.ravel()
        freedom = (signal / (1 + signal)).sum(axis=1)
        return float(np.interp(chances @ freedom, freedom, VARIANCES))
