"""One Gaussian for each class: its moments, its density, rows drawn from it, and Fisher's directions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Floats, Ints
from separatrix.encoding.record import Record


@dataclass(frozen=True, eq=False)
class ClassMoments(Record):
    """Each class's weight and mean, and a root R of its scatter RᵀR about that mean.

    ``means`` are measured from ``centre``, which keeps the digits of columns with large offsets.
    There is one root for each class, or a single one for the pooled scatter.
    """

    centre: Floats
    weights: Floats
    means: Floats
    roots: tuple[Floats, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "roots", tuple(np.ascontiguousarray(root) for root in self.roots))
        if not (
            self.centre.ndim == self.weights.ndim == 1
            and self.means.shape == self.weights.shape + self.centre.shape
            and len(self.roots) in (1, len(self.weights))
            and all(root.shape[1:] == self.centre.shape for root in self.roots)
        ):
            raise ValueError("the moments have different shapes")
        is_finite = all(np.isfinite(a).all() for a in (self.centre, self.weights, self.means, *self.roots))
        if not (is_finite and (self.weights >= 0).all()):
            raise ValueError("a moment is not a finite number, or a weight is negative")

    @property
    def shares(self) -> Floats:
        """Each class's part of the weight."""
        return np.asarray(self.weights / self.weights.sum())

    @property
    def mean(self) -> Floats:
        """The mean of all rows, measured from ``centre``."""
        heaviest = self.means[self.weights.argmax()]  # so that equal means give exactly themselves
        return np.asarray(heaviest + self.shares @ (self.means - heaviest))

    @property
    def total_root(self) -> Floats:
        """A root of the scatter of all rows about their mean. Its last rows stand for the classes."""
        return np.vstack([*self.roots, np.sqrt(self.weights)[:, None] * (self.means - self.mean)])

    def levels(self, label: int | None = None) -> Floats:
        """How far each term lies from zero, in the units of a root: in one class, or in all."""
        sizes = np.sqrt(self.weights)[:, None] * np.abs(self.centre + self.means)
        return np.asarray(sizes.max(axis=0) if label is None else sizes[label])


_TILE_VALUES = 1 << 16
_NEVER = -1e30  # the log-prior of a class that has had no rows: finite, so that it can be saved and added


@dataclass(frozen=True, eq=False)
class Gaussians(Record):
    """Densities over the ``kept`` terms. ``combinations`` make the others, constant or repeated, from those.

    Each of the ``whiteners`` is an upper triangular W with Σ⁻¹ = W·Wᵀ: one for each class, or one shared.
    ``shrinkage`` is the intensity that went into each.
    """

    moments: ClassMoments
    priors: Floats
    kept: Ints
    combinations: Floats
    whiteners: Floats
    shrinkage: Floats

    def __post_init__(self) -> None:
        for name in ("combinations", "whiteners"):  # one layout, so that a reloaded model gives the same bits
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name)))
        rank, groups, width = len(self.kept), len(self.moments.roots), len(self.moments.centre)
        if not (
            self.priors.shape == self.moments.weights.shape
            and (np.diff(np.concatenate([[-1], self.kept, [width]])) > 0).all()
            and self.combinations.shape == (rank, width - rank)
            and self.whiteners.shape == (groups, rank, rank)
            and self.shrinkage.shape == (groups,)
        ):
            raise ValueError("the parts of the Gaussians have different shapes")
        is_finite = all(np.isfinite(a).all() for a in (self.priors, self.combinations, self.whiteners))
        if not (is_finite and (self.priors > 0).all() and (self.whiteners.diagonal(0, 1, 2) > 0).all()):
            raise ValueError("a prior or a covariance is not positive and finite")

    @property
    def means(self) -> Floats:
        """Shape (K, D), in the units of the terms."""
        return self.moments.centre + self.moments.means

    @property
    def log_priors(self) -> Floats:
        """Shape (K,). A class without rows is never predicted."""
        return np.where(self.moments.weights > 0, np.log(self.priors), _NEVER)

    @property
    def covariances(self) -> Floats:
        """Shape (K or 1, D, D), after any shrinkage."""
        roots = [self._coloured(np.eye(len(self.kept)), group) for group in range(len(self.whiteners))]
        return np.array([root.T @ root for root in roots])

    def fits(self, width: int, classes: int) -> bool:
        """Whether these are so many classes over so many terms."""
        return self.moments.means.shape == (classes, width)

    def log_densities(self, X: Block) -> Floats:
        """ln p(x | k), of shape (N, K)."""
        means, is_shared = self.moments.means[:, self.kept], len(self.whiteners) == 1
        distances = np.empty((X.shape[0], len(means)))
        height = max(_TILE_VALUES // X.shape[1], 256)
        for first in range(0, X.shape[0], height):
            rows = slice(first, first + height)
            values = (X.take(rows).to_dense() - self.moments.centre).take(self.kept, axis=1)
            for label, mean in enumerate(means):
                white = (values - mean) @ self.whiteners[0 if is_shared else label]
                distances[rows, label] = np.einsum("ij,ij->i", white, white)
        volumes = np.log(self.whiteners.diagonal(0, 1, 2)).sum(axis=1)
        return np.asarray(volumes - (distances + len(self.kept) * np.log(2 * np.pi)) / 2)

    def draw(self, labels: Ints, rng: np.random.Generator) -> Floats:
        """One row of terms from each given class."""
        white = rng.standard_normal((len(labels), len(self.kept)))
        values = self.moments.means[labels]
        for group in range(len(self.whiteners)):
            rows = slice(None) if len(self.whiteners) == 1 else labels == group
            values[rows] += self._coloured(white[rows], group)
        return np.asarray(values + self.moments.centre)

    @cached_property
    def fisher(self) -> tuple[Floats, Floats]:
        """For a shared covariance: the directions that best part the classes, and each one's share of that.

        The directions, of shape (D, min(D, K − 1)), give unit variance within classes.
        """
        classes, width = self.moments.means.shape
        count = min(classes - 1, width)
        directions, shares = np.zeros((width, count)), np.zeros(count)
        if found := min(count, len(self.kept)):
            white = (self.moments.means - self.middle)[:, self.kept] @ self.whiteners[0]
            places, sizes, axes = np.linalg.svd(np.sqrt(self.priors)[:, None] * white, full_matrices=False)
            # The first class that is clearly off centre lies on the negative side, whatever the units.
            leading = places[(np.abs(places) > 1e-6).argmax(axis=0), np.arange(len(sizes))]
            directions[self.kept, :found] = self.whiteners[0] @ (axes.T * -np.sign(leading))[:, :found]
            shares[:found] = sizes[:found] ** 2 / (sizes @ sizes or 1.0)
        return directions, shares

    @property
    def middle(self) -> Floats:
        """The prior-weighted mean of the classes, measured from the moments' centre."""
        return np.asarray(self.priors @ self.moments.means)

    def _coloured(self, white: Floats, group: int) -> Floats:
        """Rows of independent unit normals, as deviations of all the terms."""
        from scipy.linalg import solve_triangular

        deviations = np.zeros((len(white), len(self.moments.centre)))
        if white.size:
            own = solve_triangular(self.whiteners[group], white.T, trans="T").T
            deviations[:, self.kept] = own
            deviations[:, np.setdiff1d(np.arange(deviations.shape[1]), self.kept)] = own @ self.combinations
        return deviations
