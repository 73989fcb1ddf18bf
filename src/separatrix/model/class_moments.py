"""All that the closed-form models need to know about their training rows."""

from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Floats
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
