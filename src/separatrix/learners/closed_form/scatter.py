"""Each class's weight, mean and centred cross-products, in one mergeable pass."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from separatrix.blocks import Block, DenseBlock
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.datasets import Chunk

_TILE_VALUES = 1 << 17  # a tile stays in cache from one product to the next
_MOST_CANCELLATION = 256  # subtracting a mean afterwards may cost eight bits, and no more
_FEW_CLASSES = 8  # up to here, summing by class through a product beats gathering the rows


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
    if isinstance(X, DenseBlock):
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
    if not isinstance(X, DenseBlock):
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
