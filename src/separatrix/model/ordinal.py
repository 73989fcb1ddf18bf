"""Ordered classes: one score, and a cut between each class and the next."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.model.scorers import LinearScorer, Link, binary_log_probabilities

_BEYOND = 1e100  # an outer cut, whose square is still finite


@dataclass(frozen=True, eq=False)
class OrdinalScorer(LinearScorer):
    """``P(class ≤ k) = F(cuts[k] − score)``, where F is the inverse of the link."""

    has_class_scores = False

    cuts: Floats = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        is_rising = self.cuts.ndim == 1 and (np.diff(with_ends(self.cuts)) > 0).all()
        if not is_rising or self.link == "none":
            raise ValueError("the cuts do not rise, or have no link")

    def fits(self, width: int, classes: int) -> bool:
        return self.coefficients.shape == (1, width) and len(self.cuts) == classes - 1 > 1

    def log_probabilities(self, scores: Floats) -> Floats:
        margins = with_ends(self.cuts) - scores
        return log_between(self.link, margins[:, :-1], margins[:, 1:])

    def slopes(self, scores: Floats) -> "OrdinalSlopes":
        """The probabilities at these scores, with their derivatives."""
        logs, decays = density(self.link, self.cuts - scores)
        return OrdinalSlopes(np.exp(self.log_probabilities(scores)), np.exp(logs), decays)


@dataclass(frozen=True, eq=False)
class OrdinalSlopes:
    """Each class's probability, and at each cut the density and the slope of its logarithm."""

    probabilities: Floats
    densities: Floats
    decays: Floats

    def jacobian(self) -> Floats:
        """Each probability's derivative in the score and then in each cut: shape (N, K, classes)."""
        return _across_cuts(self.densities)

    def along(self, changes: Floats) -> tuple[Floats, Floats]:
        """The probabilities' slopes as the score moves by ``changes``, and those slopes' own Jacobian."""
        return self.jacobian()[:, 0] * changes, _across_cuts(-self.densities * self.decays * changes)


def _across_cuts(flows: Floats) -> Floats:
    """What a rising cut gives to the class below, it takes from that above. The score moves all cuts."""
    by_cut = flows[:, :, None] * -np.diff(np.eye(flows.shape[1] + 1), axis=0)
    return np.concatenate([-by_cut.sum(axis=1, keepdims=True), by_cut], axis=1)


def cut_names(classes: Array) -> list[str]:
    """As R writes them.

    >>> cut_names(np.array(["low", "middle", "high"]))
    ['low|middle', 'middle|high']
    """
    return [f"{lower}|{upper}" for lower, upper in pairwise(classes.tolist())]


def with_ends(cuts: Floats) -> Floats:
    """With a cut below the first class and one above the last."""
    return np.concatenate([[-_BEYOND], cuts, [_BEYOND]])


def log_between(link: Link, lower: Floats, upper: Floats) -> Floats:
    """``log(F(upper) − F(lower))``, from whichever tail keeps its digits."""
    low, high = (binary_log_probabilities(link, ends.reshape(-1, 1)) for ends in (lower, upper))
    is_left = high[:, 1] < low[:, 0]
    larger, smaller = np.where(is_left, high[:, 1], low[:, 0]), np.where(is_left, low[:, 1], high[:, 0])
    with np.errstate(divide="ignore", under="ignore"):
        share = np.exp(gap := smaller - larger)
        rest = np.where(share < 0.5, np.log1p(-share), np.log(-np.expm1(gap)))
    return np.asarray(larger + rest).reshape(lower.shape)


def density(link: Link, z: Floats) -> tuple[Floats, Floats]:
    """The logarithm of F's derivative, and the slope of that logarithm."""
    if link == "probit":
        return -(z * z + math.log(2 * math.pi)) / 2, -z
    with np.errstate(under="ignore"):
        if link == "logit":
            return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z))), -np.tanh(z / 2)
        rates = np.exp(z := np.minimum(z, 700))
    return z - rates, 1 - rates
