"""Exact dependencies among terms: null spaces with exact zeros, whose supports name the columns."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from separatrix.blocks import DenseBlock, SparseBlock
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.spelling import listing
from separatrix.datasets import Census, Chunk, Dataset
from separatrix.encoding import Encoding
from separatrix.optimize.factor import Factor
from separatrix.optimize.newton.costs import MOST_FACTORISED
from separatrix.optimize.passes import bordered_gram, scores, sum_rows
from separatrix.separation.pairs import Gathered, gather_sample, present

_BATCH = 64
NOISE = 1e-9
"""A share of a sum's parts, or of a vector's largest entry, below which only rounding is left."""


def cancelled(total: Floats, parts: Floats, noise: float = NOISE) -> Floats:
    """``total``, with zero where it is nothing beside ``parts``, the sum of its terms' sizes."""
    return np.where(np.abs(total) > noise * parts, total, 0.0)


@dataclass(frozen=True, eq=False)
class NullSpace:
    """Columns of ``basis`` span it. Each is 1 at its own pivot and 0 at the other pivots."""

    basis: Floats
    pivots: Ints

    @classmethod
    def of(cls, gram: Floats, product: Callable[[Floats], Floats]) -> "NullSpace":
        """Of a matrix A, from AᵀA and a function that multiplies by AᵀA through A itself."""
        sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))[:, None]
        vectors = Factor(gram, product).null_space * sizes
        if not vectors.shape[1]:
            return cls(vectors, np.zeros(0, np.intp))
        pivots = linalg.lu(vectors, p_indices=True)[0].argsort()[: vectors.shape[1]]
        basis = np.linalg.solve(vectors[pivots].T, vectors.T).T
        basis[pivots] = np.eye(len(pivots))
        return cls(cancelled(basis, np.abs(basis).max(axis=0)) / sizes * sizes[pivots].T, pivots)

    def pivoted_on_last(self, order: Ints) -> "NullSpace":
        """The same space, with pivots as late in ``order`` as they can be."""
        vectors, pivots = self.basis.T.copy(), np.full(len(self.pivots), -1)
        involved = np.count_nonzero(vectors, axis=0) > 0
        for place in order[involved[order]][::-1]:
            holders = np.flatnonzero(vectors[:, place])
            if not len(unused := holders[pivots[holders] < 0]):
                continue
            chosen = unused[np.count_nonzero(vectors[unused], axis=1).argmin()]
            vectors[chosen] /= vectors[chosen, place]
            pivots[chosen], others = place, holders[holders != chosen]
            removed = np.outer(vectors[others, place], vectors[chosen])
            vectors[others] = cancelled(vectors[others] - removed, np.abs(removed))
        kept = np.flatnonzero(pivots >= 0)
        kept = kept[pivots[kept].argsort()]
        return NullSpace(vectors[kept].T, pivots[kept])

    def reduced(self, columns: Floats, noise: float = 0.0) -> Floats:
        """``columns``, moved along this space until they are zero at the pivots."""
        at_pivots = columns[self.pivots]
        return cancelled(columns - self.basis @ at_pivots, np.abs(self.basis) @ np.abs(at_pivots), noise)


@dataclass(frozen=True, eq=False)
class Aliasing:
    """The changes of θ that change no row's score. The pivots of ``space`` are the aliased terms.

    ``is_known`` is False when there were too many terms to look. ``sizes`` are the terms' typical cells.
    """

    space: NullSpace
    width: int
    is_known: bool = True
    sizes: Floats | None = None

    @classmethod
    def none(cls, width: int, intercept: bool, *, is_known: bool = True) -> "Aliasing":
        """No dependency."""
        return cls(NullSpace(np.zeros((width + intercept, 0)), np.zeros(0, np.intp)), width, is_known)

    @classmethod
    def fixing(cls, terms: Ints, width: int) -> "Aliasing":
        """These terms held at zero, where there is no intercept."""
        return cls(NullSpace((np.arange(width)[:, None] == terms).astype(np.float64), terms), width)

    @property
    def aliased(self) -> Bools:
        """For each term, whether the intercept and earlier terms determine it."""
        aliased = np.zeros(self.width, bool)
        aliased[self.space.pivots] = True
        return aliased

    def redundant(self, outputs: int) -> Bools:
        """Shaped like θ: parameters that can be fixed at no loss. Softmax can fix its first class."""
        fixed = np.zeros((len(self.space.basis), outputs), bool)
        fixed[self.space.pivots] = True
        fixed[:, 0] |= outputs > 1
        return fixed

    def groups(self, encoding: Encoding) -> dict[tuple[str, ...], list[str]]:
        """Each group of dependent columns, with its aliased terms. A constant column is a group of one."""
        groups: dict[tuple[str, ...], list[str]] = {}
        if not len(self.space.pivots):
            return groups
        terms = encoding.terms
        for vector, pivot in zip(self.space.basis.T, self.space.pivots, strict=True):
            members = [terms[j] for j in np.flatnonzero(vector[: self.width])]
            names = (term.column if term.role in ("level", "word") else term.name for term in members)
            groups.setdefault(tuple(dict.fromkeys(names)), []).append(terms[pivot].name)
        return groups


def dependency_phrase(group: tuple[str, ...], aliased: list[str]) -> str:
    """One of ``Aliasing.groups`` in words."""
    if len(group) > 1:
        return f"{listing(group)} are exactly collinear"
    return (
        f"{group[0]!r} is constant"
        if aliased == [group[0]]
        else f"terms of {group[0]!r} are exactly collinear"
    )


def find_aliasing(rows: Dataset[Chunk], census: Census, intercept: bool) -> Aliasing:
    """The dependencies, to ten digits, among the terms of centred rows.

    As in R, the last term of each is the aliased one.
    """
    width = census.width
    if width > MOST_FACTORISED:
        return Aliasing.none(width, intercept, is_known=False)
    sample = gather_sample(rows, census, 2 * width + 30)
    sizes = sample.typical_sizes()
    if _has_full_rank(sample, intercept):
        return replace(Aliasing.none(width, intercept), sizes=sizes)
    space = null_space(rows, sizes, intercept, np.arange(width + intercept))
    return Aliasing(space.pivoted_on_last(np.arange(width)), width, sizes=sizes)


def null_space(rows: Dataset[Chunk], sizes: Floats, intercept: bool, free: Ints) -> NullSpace:
    """The changes of the ``free`` rows of θ that change no score. ``sizes`` are the terms' typical cells."""
    size, inverse_squares = len(sizes) + intercept, sizes[:, None] ** -2.0
    evened = rows.remake(partial(_evened, inverse_squares=inverse_squares))
    gram = evened.reduce(partial(_gram, intercept=intercept), operator.iadd, result_bytes=8 * size**2)

    def product(columns: Floats) -> Floats:
        whole = np.zeros((size, columns.shape[1]))
        whole[free] = columns
        batches = map(np.ascontiguousarray, np.split(whole, range(_BATCH, whole.shape[1], _BATCH), axis=1))
        return np.hstack([evened.reduce(partial(_gram_times, columns=batch)) for batch in batches])[free]

    return NullSpace.of(gram if len(free) == size else gram[np.ix_(free, free)], product)


def _has_full_rank(sample: Gathered, intercept: bool) -> bool:
    rows, width = sample.X.shape
    if not np.bincount(sample.X.indices, minlength=width).all():
        return False
    X = DenseBlock(sample.X.toarray()) if 4 * sample.X.nnz > rows * width else SparseBlock(sample.X)
    return rows > width and Factor(bordered_gram(X, np.ones(rows), intercept)).is_well_conditioned


def _evened(chunk: Chunk, inverse_squares: Floats) -> Chunk:
    """With weights that give every row the same length, so that one extreme row cannot fake a dependency."""
    return chunk.responding(weights=present(chunk) / (1 + chunk.X.square_times(inverse_squares)[:, 0]))


def _gram(chunk: Chunk, intercept: bool) -> Floats:
    return bordered_gram(chunk.X, chunk.row_weights, intercept)


def _gram_times(chunk: Chunk, columns: Floats) -> Floats:
    weighted = scores(chunk.X, columns)
    weighted *= chunk.row_weights[:, None]
    return sum_rows(chunk.X, weighted, len(columns) > chunk.X.shape[1])
