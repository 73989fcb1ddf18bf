"""One term of the search: its values in the cells of a column or a pair, and the parts that make them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.learners.additive.evidence import VARIANCES, Part, Priors, first_prior, log_evidence, log_mean

_FLAT = 100.0  # the prior spread of a term's constant
_STEP_VARIANCES = np.array([0.3, 1.0, 3.0]) ** 2
_MOST_STEPS, _NEW_STEPS = 12, 3
_CORNERS_AT_ONCE = 1 << 16
_FAINT = 0.03  # a step's place with less than this of the best one's chance is left out


class Sides(NamedTuple):
    """Sets of a column's cells on which a step may stand, as the rows of ``members``.

    Those of one ``family`` differ only in where they are cut. ``signs`` is the sign that a step on each must
    have for the effect to be monotone, or 0.
    """

    members: Floats
    family: Ints
    signs: Ints


EVERYTHING = Sides(np.ones((1, 1)), np.zeros(1, int), np.zeros(1, int))


class Posterior:
    """A term's values given some of its parts, from the quadratic likelihood of its cells.

    That is ``pulls·v − curvatures·v²/2``, where both have shape (scores, cells).
    """

    def __init__(self, curvatures: Floats, pulls: Floats, parts: list[Part]) -> None:
        size = curvatures.shape[1]
        self.own = sum((part.variance * part.atoms for part in parts if part.atoms.ndim == 1), np.zeros(size))
        self.shared = [part for part in parts if part.atoms.ndim == 2 and part.variance]
        self.atoms = np.hstack(
            [np.full((size, 1), _FLAT), *(part.atoms * np.sqrt(part.variance) for part in self.shared)]
        )
        # Integrating out each cell's own effect only discounts what the cell says about the others.
        self.discount = 1 / (1 + self.own * curvatures)
        self.curvatures, pulls = curvatures * self.discount, pulls * self.discount
        weighted = self.atoms.T * self.curvatures[:, None]
        self.root = np.linalg.inv(np.linalg.cholesky(weighted @ self.atoms + np.eye(self.atoms.shape[1])))
        self.explained = self.root @ weighted
        self.coefficients = (self.root.mT @ (self.root @ (pulls @ self.atoms)[..., None]))[..., 0]
        self.residuals = pulls - self.curvatures * (self.coefficients @ self.atoms.T)

    @property
    def values(self) -> Floats:
        """The mean, with its constant."""
        return np.asarray(self.coefficients @ self.atoms.T + self.own * self.residuals)

    def variances(self, shares: Floats) -> Floats:
        """Of each value less their mean by ``shares``."""
        root = self.discount[..., None] * (self.atoms @ self.root.mT)
        own = self.own * self.discount
        shared = np.square(root - (shares @ root)[:, None]).sum(axis=2)
        return np.asarray(shared + own * (1 - 2 * shares) + (own @ np.square(shares))[:, None]).clip(0)

    def spectrum(self, atoms: Floats) -> tuple[Floats, Floats]:
        """The curvatures and pulls that are left for further atoms, in directions that are independent."""
        overlap = self.explained @ atoms
        curvatures, axes = np.linalg.eigh((atoms.T * self.curvatures[:, None]) @ atoms - overlap.mT @ overlap)
        return curvatures.clip(0), ((self.residuals @ atoms)[:, None] @ axes)[:, 0]

    def corners(self, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """The same for each product of a row of ``first`` and a row of ``second``, taken alone."""
        alone = _corner_sums(self.curvatures, np.square(first), np.square(second))
        overlap, run = np.zeros_like(alone), max(_CORNERS_AT_ONCE // alone.size, 1)
        for start in range(0, self.explained.shape[1], run):
            sums = _corner_sums(self.explained[:, start : start + run], first, second)
            overlap += np.einsum("kaij,kaij->kij", sums, sums)
        return np.maximum(alone - overlap, 0), _corner_sums(self.residuals, first, second)


def _corner_sums(by_cell: Floats, first: Floats, second: Floats) -> Floats:
    tables = by_cell.reshape(-1, first.shape[1], second.shape[1])
    sums = (tables[..., 0] @ first.T) if second.size == 1 else first @ tables @ second.T
    return np.asarray(sums.reshape(*by_cell.shape[:-1], len(first), len(second)))


@dataclass(eq=False)
class Term:
    """``codes`` is each row's cell, and ``values`` (scores, cells) what the term now adds to the scores.

    A step stands on one of the first ``sides`` and one of the second, at the log odds ``step_odds`` before
    any data. The atoms of a monotone term all go its way, so their coefficients must not be negative.
    """

    codes: Ints
    values: Floats
    parts: list[Part]
    sides: tuple[Sides, Sides] | None = None
    step_odds: float = -1.5
    steps: list[Part] = field(default_factory=list)

    @property
    def active(self) -> list[Part]:
        """The parts that are in the model."""
        return [part for part in (*self.parts, *self.steps) if part.variance]

    def choose(self, curvatures: Floats, pulls: Floats, priors: Priors) -> Posterior:
        """Choose each part's variance in turn, given the others. Slopes are chosen elsewhere, all at once."""

        known: dict[tuple[tuple[int, float], ...], Posterior] = {}  # most parts are out, and stay out

        def without(left_out: Part | None) -> Posterior:
            parts = [part for part in self.active if part is not left_out]
            if (key := tuple((id(part.atoms), part.variance) for part in parts)) not in known:
                known[key] = Posterior(curvatures, pulls, parts)
            return known[key]

        def weigh(parts: list[Part]) -> None:
            for part in parts:
                given = without(part if part.atoms.ndim == 2 else None)
                part.variance = priors.variance(part, _weighed(part, given))

        weigh([part for part in self.parts if part.kind in ("gap", "trend", "smooth", "product")])
        if self.sides is not None:
            for step in self.steps:
                step.atoms, step.variance, _ = self._step(without(step))
                known.clear()
            self.steps = [step for step in self.steps if step.variance]
            for _ in range(min(_NEW_STEPS, _MOST_STEPS - len(self.steps))):
                atoms, variance, _ = self._step(without(None))
                if not variance:
                    break
                self.steps.append(Part("step", atoms, variance))
        weigh([part for part in self.parts if part.kind in ("levels", "spikes", "rough", "surface", "cells")])
        return without(None)

    def promise(self, curvatures: Floats, pulls: Floats) -> float:
        """The log Bayes factor of the best single part or step, for a term that has none yet."""
        given = Posterior(curvatures, pulls, [])
        factors = [self._step(given)[2]] if self.sides else []
        for part in self.parts:
            _weighed(part, given)
            assert part.evidence is not None
            factors.append(float(log_mean(part.evidence[1:], first_prior(part.kind)[1:])))
        return max(factors)

    def _step(self, given: Posterior) -> tuple[Floats, float, float]:
        """One more step: its atom, its variance or 0, and its log Bayes factor.

        The atom is the mean over the places where the step may be, so it is as sharp as the data is sure.
        """
        assert self.sides is not None
        first, second = self.sides
        curvatures, pulls = given.corners(first.members, second.members)
        factors = log_mean(log_evidence(curvatures, pulls, _STEP_VARIANCES).sum(axis=1))
        signs = np.sign(pulls[0])
        factors[(signs * first.signs[:, None] < 0) | (signs * second.signs < 0) | (signs == 0)] = -1e3
        factor = float(log_mean(factors.ravel()))
        if factor + self.step_odds <= 0:
            return np.zeros((self.values.shape[1], 1)), 0.0, factor
        i, j = np.unravel_index((factors > factors.max() - 1e-7).argmax(), factors.shape)
        chances = np.exp(factors - factors[i, j]) * (signs == signs[i, j])
        chances *= (first.family == first.family[i])[:, None] & (second.family == second.family[j])
        chances[chances < _FAINT] = 0
        atom = signs[i, j] * first.members.T @ (chances / chances.sum()) @ second.members
        best = curvatures[:, i, j].sum()
        size = (np.square(pulls[:, i, j]).sum() - best) / max(np.square(curvatures[:, i, j]).sum(), 1e-12)
        sureness = 1 / (1 + np.exp(-factor - self.step_odds))
        return atom.reshape(-1, 1), float(np.clip(size * sureness**3, 1e-4, 25)), factor


def _weighed(part: Part, given: Posterior) -> Floats:
    """Set the part's evidence, and return the curvatures of its coefficients."""
    if part.atoms.ndim == 2:
        curvatures, pulls = given.spectrum(part.atoms)
        part.evidence = log_evidence(curvatures, pulls).sum(axis=(1, 2))
        return curvatures
    # The shared atoms are held still, and only the constant is integrated out.
    seen = np.flatnonzero(given.curvatures.any(axis=0))
    curvatures, pulls = ((each / given.discount)[:, seen] for each in (given.curvatures, given.residuals))
    own = part.atoms[seen]
    discount = 1 / (1 + VARIANCES[:, None, None] * own * curvatures)
    level, total = (discount * pulls).sum(axis=2), (discount * curvatures).sum(axis=2) + _FLAT**-2
    evidence = (
        log_evidence(curvatures * own, pulls * own).sum(axis=2) + (level**2 / total - np.log(total)) / 2
    )
    part.evidence = (evidence - evidence[0]).sum(axis=1)
    return np.asarray(curvatures * own)
