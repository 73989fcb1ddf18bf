"""From class moments to covariances that can be inverted, in a way that no column's unit can change."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.learners.closed_form.roots import (
    dependencies,
    independent_columns,
    lengths,
    noise_floor,
    triangular,
)
from separatrix.model.gaussians import ClassMoments, Gaussians

FLAT_SPREAD = 1e-3
"""The spread given to a term that has none within classes, as a share of its spread over all rows."""

_LEAST_SHRINKAGE = 1e-12
_SAME = 1 - 1e-13  # the correlation of a column with its copy


@dataclass(frozen=True, eq=False)
class Degeneracy:
    """What the rows left undetermined.

    ``flat`` holds the terms that vary only between classes. ``singular`` maps each covariance that had
    no inverse to the terms that were constant in it or followed from the others.
    """

    flat: Ints
    singular: dict[int, Ints]


class Covariances:
    """The covariances of some moments, each scatter over its ``divisor``."""

    def __init__(self, moments: ClassMoments, divisors: Floats) -> None:
        self._moments, self._divisors = moments, divisors
        self._total = moments.total_root
        self._noise = noise_floor(self._total, moments.levels())
        self._varying = lengths(self._total) > self._noise
        is_pooled = len(moments.roots) == 1
        self._noises = [
            noise_floor(root, moments.levels(None if is_pooled else group))
            for group, root in enumerate(moments.roots)
        ]
        self._sizes = np.array([lengths(root) for root in moments.roots])
        self._has_spread: Bools = self._sizes > np.array(self._noises)
        self._flat = self._varying & ~self._has_spread.any(axis=0)

    def gaussians(
        self, priors: Floats, shrinkage: float | str | None, ridge: float = 0.0
    ) -> tuple[Gaussians, Degeneracy]:
        """Shrunk towards their diagonals by ``shrinkage``, or towards the identity by ``ridge``.

        Covariances that are singular without either are shrunk as by ``"auto"``.
        """
        singular: dict[int, Ints] = {}
        kept: Ints
        if ridge:
            kept = np.flatnonzero(self._varying)
            made = np.zeros((len(kept), len(self._varying) - len(kept)))
        elif not shrinkage:
            kept = independent_columns(self._total, self._noise)
            singular = self._singular(kept[~self._flat[kept]])
            made = np.zeros(0) if singular else dependencies(self._total, self._noise, kept)
        if singular or shrinkage:
            shrinkage, (kept, made) = shrinkage or "auto", self._without_copies()
        groups = range(len(self._divisors))
        intensities = np.array([ridge or self._intensity(shrinkage, group, kept) for group in groups], float)
        whiteners = [self._whitener(group, kept, intensities[group], bool(ridge)) for group in groups]
        gaussians = Gaussians(self._moments, priors, kept, made, np.array(whiteners), intensities)
        return gaussians, Degeneracy(np.flatnonzero(self._flat & (not ridge)), singular)

    def _singular(self, terms: Ints) -> dict[int, Ints]:
        found = {}
        for group, root in enumerate(self._moments.roots):
            sound = independent_columns(root[:, terms], self._noises[group][terms])
            if len(sound) < len(terms) and not self._is_empty(group):
                found[group] = np.delete(terms, sound)
        return found

    def _is_empty(self, group: int) -> bool:
        return len(self._divisors) > 1 and not self._moments.weights[group]

    def _without_copies(self) -> tuple[Ints, Floats]:
        """Shrinking would count a repeated column twice, so only its first copy is kept."""
        varying, sizes = np.flatnonzero(self._varying), lengths(self._total)
        made = np.zeros((len(varying), len(sizes)))
        if not len(varying):
            return varying, made
        unit = self._total[:, varying] / sizes[varying]
        correlations, own = unit.T @ unit, np.arange(len(varying))
        first = (np.abs(correlations) > _SAME).argmax(axis=0)
        made[first, varying] = np.sign(correlations[first, own]) * sizes[varying] / sizes[varying[first]]
        is_kept = np.isin(own, first)
        return varying[is_kept], np.delete(made[is_kept], varying[is_kept], axis=1)

    def _intensity(self, shrinkage: float | str | None, group: int, kept: Ints) -> float:
        if not shrinkage:
            return 0.0
        if isinstance(shrinkage, str):
            terms, weights = kept[self._has_spread[group, kept]], self._moments.weights
            count = weights.sum() - np.count_nonzero(weights) if len(self._sizes) == 1 else weights[group] - 1
            shrinkage = ledoit_wolf(self._moments.roots[group][:, terms] / self._sizes[group, terms], count)
        return max(float(shrinkage), _LEAST_SHRINKAGE)

    def _whitener(self, group: int, kept: Ints, intensity: float, towards_identity: bool) -> Floats:
        if not len(kept):
            return np.zeros((0, 0))
        scale = 1 / np.sqrt(self._divisors[group])
        root = self._moments.roots[group] * (self._has_spread[group] * scale * np.sqrt(1 - intensity))
        added = np.full(len(self._flat), np.sqrt(intensity))
        if not towards_identity:
            pooled = lengths(self._sizes) / np.sqrt(self._divisors.sum())
            spreads = np.where(self._has_spread[group], self._sizes[group] * scale, pooled)
            floor = FLAT_SPREAD * lengths(self._total) / np.sqrt(self._moments.weights.sum())
            added = np.where(self._flat, floor, spreads * (1.0 if self._is_empty(group) else added))
        upper = triangular(np.vstack([root[:, kept], np.diag(added[kept])[added[kept] > 0]]))
        return np.asarray(lapack.dtrtri(upper * np.sign(upper.diagonal())[:, None])[0])


def ledoit_wolf(root: Floats, count: float) -> float:
    """Ledoit and Wolf's intensity for the correlations ``rootᵀ·root``, from ``count`` degrees of freedom.

    This is its expectation for Gaussian rows given the correlations (the Rao-Blackwell form), which
    needs no fourth moments and so no second pass.
    """
    terms = root.shape[1]
    squares = float(np.square(root @ root.T if len(root) < terms else root.T @ root).sum())
    if count <= 2 or squares <= terms:
        return 1.0
    return min(1.0, ((count - 2) / count * squares + terms**2) / ((count + 2) * (squares - terms)))
