"""Measuring class moments: one pass, and a second only along directions that the first could not resolve."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.datasets import Chunk
from separatrix.learners.closed_form.roots import PartialRoot, triangular
from separatrix.learners.closed_form.scatter import ClassScatter, merged_means, rows_by_class, tiles
from separatrix.model.class_moments import ClassMoments
from separatrix.training.problem import Training


def measure(training: Training, centre: Floats, *, pooled: bool) -> tuple[ClassMoments, float]:
    """The moments of the rows, and how many passes they took."""
    classes, width, rows = len(training.classes), training.census.width, training.rows.coarse()
    size = 8 * width**2 * (1 if pooled else classes)
    sums = rows.reduce(
        partial(ClassScatter.of, centre=centre, classes=classes, pooled=pooled), result_bytes=3 * size
    )
    if not (np.isfinite(sums.scatters).all() and np.isfinite(sums.means).all()):
        training.require_finite()
        raise InputError("The sums of squares overflow. Rescale the largest columns or weights.")
    partials = [PartialRoot(scatter) for scatter in sums.scatters]
    directions = [root.directions for root in partials]
    is_unresolved = any(weak.size for weak in directions)
    again = _Products.none(directions)
    if is_unresolved:
        again = rows.reduce(
            partial(_Products.of, centre=centre, means=sums.means, directions=directions),
            result_bytes=2 * sum(weak.nbytes for weak in directions),
        )
    roots = tuple(map(PartialRoot.completed, partials, again.images, again.squares))
    return ClassMoments(centre, sums.weights, sums.means, roots), 1.0 + is_unresolved


def merged(old: ClassMoments, new: ClassMoments) -> ClassMoments:
    """The moments of two sets of rows together. Both are measured from the same centre."""
    weights, means, gaps = merged_means(old.weights, old.means, new.weights, new.means)
    gains = np.split(gaps, len(old.roots))
    roots = tuple(triangular(np.vstack(parts)) for parts in zip(old.roots, new.roots, gains, strict=True))
    return ClassMoments(old.centre, weights, means, roots)


@dataclass(frozen=True, eq=False)
class _Products:
    """S·V and Vᵀ·S·V for each scatter S and its weak directions V, computed through the rows."""

    images: list[Floats]
    squares: list[Floats]

    @classmethod
    def none(cls, directions: list[Floats]) -> "_Products":
        return cls([0 * weak for weak in directions], [np.zeros(weak.shape[1:] * 2) for weak in directions])

    @classmethod
    def of(cls, chunk: Chunk, centre: Floats, means: Floats, directions: list[Floats]) -> "_Products":
        total = cls.none(directions)
        for label, rows in rows_by_class(chunk.labels, len(means)):
            group = label % len(directions)
            weak = directions[group]
            for run in tiles(len(rows), max(weak.shape[1], 16)) if weak.size else []:
                part = chunk.take(rows[run])
                X, roots = part.X.shifted(centre), np.sqrt(part.row_weights)[:, None]
                along = (X.times(weak) - means[label] @ weak) * roots
                total.squares[group] += along.T @ along
                along *= roots
                total.images[group] += X.transpose_times(along) - np.outer(means[label], along.sum(axis=0))
        return total

    def __add__(self, other: "_Products") -> "_Products":
        return _Products(
            list(map(np.add, self.images, other.images)), list(map(np.add, self.squares, other.squares))
        )
