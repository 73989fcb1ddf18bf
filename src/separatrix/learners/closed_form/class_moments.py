"""Measuring class moments: one pass, and a second only along directions that the first could not resolve."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.datasets import Chunk
from separatrix.learners.closed_form.roots import PartialRoot, triangular
from separatrix.model.gaussians import ClassMoments
from separatrix.training.problem import Training

_TILE_VALUES = 1 << 17  # a tile stays in cache from one product to the next
_MOST_CANCELLATION = 256  # subtracting a mean afterwards may cost eight bits, and no more
_FEW_CLASSES = 8  # up to here, summing by class through a product beats gathering the rows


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


@dataclass(frozen=True, eq=False)
class ClassScatter:
    """``scatters`` has one matrix for each class, or only their sum. A class may have no weight."""

    weights: Floats
    means: Floats
    scatters: Floats

    @classmethod
    def of(cls, chunk: Chunk, centre: Floats, classes: int, pooled: bool) -> "ClassScatter":
        """The sums of one chunk, with means measured from ``centre``. NaN cells give NaN sums."""
        width = chunk.X.shape[1]
        with np.errstate(over="ignore", invalid="ignore"):
            if pooled and len(chunk) and (sums := _pooled_at_once(chunk, centre, classes)):
                return cls(*sums)
            weights, means = np.zeros(classes), np.zeros((classes, width))
            scatters = np.zeros((1 if pooled else classes, width, width))
            for label, rows in rows_by_class(chunk.labels, classes):
                weights[label], means[label], scatter = _one_class(chunk, rows, centre)
                scatters[0 if pooled else label] += scatter
        return cls(weights, means, scatters)

    def __add__(self, other: "ClassScatter") -> "ClassScatter":
        with np.errstate(over="ignore", invalid="ignore"):
            weights, means, gaps = merged_means(self.weights, self.means, other.weights, other.means)
            between = gaps.T @ gaps if len(self.scatters) == 1 else gaps[:, :, None] * gaps[:, None, :]
            return ClassScatter(weights, means, self.scatters + other.scatters + between)


def merged_means(
    weights: Floats, means: Floats, more_weights: Floats, more_means: Floats
) -> tuple[Floats, Floats, Floats]:
    """The weights and means of two sets of rows together, and the row that each class's scatter gains."""
    total, apart = weights + more_weights, more_means - means
    share = _ratio(more_weights, total)
    return total, means + apart * share[:, None], apart * np.sqrt(weights * share)[:, None]


def rows_by_class(labels: Ints, classes: int) -> Iterator[tuple[int, Ints]]:
    """Each class that is present, with the positions of its rows."""
    if classes <= _FEW_CLASSES:
        groups = (np.flatnonzero(labels == label) for label in range(classes))
    else:
        ends = np.cumsum(np.bincount(labels, minlength=classes))
        groups = (rows for rows in np.split(np.argsort(labels, kind="stable"), ends[:-1]))
    return ((label, rows) for label, rows in enumerate(groups) if len(rows))


def tiles(count: int, width: int) -> list[slice]:
    """Runs of dense rows that stay in cache, yet are long enough to pay for a square result."""
    height = max(_TILE_VALUES // max(width, 1), min(4 * width, 2048))
    return [slice(start, start + height) for start in range(0, count, height)]


def _pooled_at_once(chunk: Chunk, centre: Floats, classes: int) -> tuple[Floats, Floats, Floats] | None:
    """One product over the rows as they lie; None where taking out the class means would lose digits."""
    X = chunk.X.shifted(centre)
    if X.is_dense:
        if classes > _FEW_CLASSES:
            return None
        weights, sums, raw = _dense_sums(chunk, X, classes)
    else:
        from scipy.sparse import csr_array

        row_weights = chunk.row_weights
        members = csr_array((row_weights, (chunk.labels, np.arange(len(chunk)))), (classes, len(chunk)))
        weights, sums, raw = members.sum(axis=1), (members @ X.to_sparse()).toarray(), X.gram(row_weights)
    means = _ratio(sums, weights[:, None])
    scaled = means * np.sqrt(weights)[:, None]
    scatter = raw - scaled.T @ scaled
    return None if _cancelled(raw, scatter).any() else (weights, means, scatter[None])


def _dense_sums(chunk: Chunk, X: Block, classes: int) -> tuple[Floats, Floats, Floats]:
    width, labels = X.shape[1], np.arange(classes, dtype=chunk.labels.dtype)[:, None]
    weights, sums, raw = np.zeros(classes), np.zeros((classes, width)), np.zeros((width, width))
    for rows in tiles(len(chunk), width):
        values, members = X.take(rows).to_dense(), (chunk.labels[rows] == labels).astype(np.float64)
        if chunk.weights is not None:
            members *= chunk.weights[rows]
        weights += members.sum(axis=1)
        sums += members @ values
        if chunk.weights is not None:
            values = values * np.sqrt(chunk.weights[rows, None])
        raw += values.T @ values
    return weights, sums, raw


def _one_class(chunk: Chunk, rows: Ints, centre: Floats) -> tuple[float, Floats, Floats]:
    weights = None if chunk.weights is None else chunk.weights[rows]
    weight = float(len(rows) if weights is None else weights.sum())

    def about(origin: Floats) -> tuple[Floats, Floats, Floats]:
        sums, raw = _raw_sums(chunk.X, rows, weights, origin)
        mean = sums / weight if weight else sums
        return mean, raw, raw - np.outer(mean, sums)

    mean, raw, scatter = about(centre)
    if (far := _cancelled(raw, scatter)).any():
        origin = np.where(far, centre + mean, centre)  # only these columns, so that sparse ones stay so
        mean, raw, scatter = about(origin)
        mean += origin - centre
        constant = scatter.diagonal() < 1e-10 * raw.diagonal()
        scatter[constant] = scatter[:, constant] = 0
    return weight, mean, scatter


def _raw_sums(X: Block, rows: Ints, weights: Floats | None, origin: Floats) -> tuple[Floats, Floats]:
    if not X.is_dense:
        part, row_weights = X.take(rows).shifted(origin), np.ones(len(rows)) if weights is None else weights
        return part.transpose_times(row_weights[:, None])[:, 0], part.gram(row_weights)
    width = X.shape[1]
    sums, raw = np.zeros(width), np.zeros((width, width))
    for run in tiles(len(rows), width):
        values = X.take(rows[run]).shifted(origin).to_dense()
        roots = np.ones(len(values)) if weights is None else np.sqrt(weights[run])
        if weights is not None:
            values *= roots[:, None]  # gathering made a copy
        sums += roots @ values
        raw += values.T @ values
    return sums, raw


def _cancelled(raw: Floats, scatter: Floats) -> Bools:
    return np.asarray(raw.diagonal() > _MOST_CANCELLATION * scatter.diagonal())


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(top / np.where(bottom > 0, bottom, 1.0))
