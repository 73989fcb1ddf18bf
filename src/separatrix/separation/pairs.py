"""Rows as constraints on the weights: one for each pair of a row and a class that is not its own.

A pair's margin is the score of the row's class less the score of that rival. Weights are shaped like
the solvers' θ: a row for each term, then one for the intercept, and a column for each score.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from separatrix.blocks.base import Csr
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.datasets import Census, Chunk, Dataset
from separatrix.optimize.passes import scores


def rivals_of(labels: Ints, classes: int) -> Ints:
    """Shape (N, K − 1): the other classes, in order."""
    others = np.arange(classes - 1)
    return others + (others >= labels[:, None])


def margins(chunk: Chunk, direction: Floats) -> Floats:
    """Shape (N, K − 1): how each margin grows along a direction, in which an offset has no part."""
    return margins_of(scores(chunk.X, direction), chunk.labels)


def margins_of(values: Floats, labels: Ints) -> Floats:
    """The margins of rows that have these scores."""
    if values.shape[1] == 1:
        return np.asarray(values * (2.0 * labels - 1)[:, None])
    own, rival = _own_and_rival(values, labels)
    return own - rival


def margin_sizes(chunk: Chunk, thetas: list[Floats]) -> list[Floats]:
    """For each θ, the summed sizes of the products in each margin: what its rounding is relative to."""
    X = chunk.X.absolute()
    sizes = [scores(X, np.abs(theta)) for theta in thetas]
    return [size if size.shape[1] == 1 else np.add(*_own_and_rival(size, chunk.labels)) for size in sizes]


def _own_and_rival(values: Floats, labels: Ints) -> tuple[Floats, Floats]:
    rows = np.arange(len(labels))[:, None]
    return values[rows, labels[:, None]], values[rows, rivals_of(labels, values.shape[1])]


@dataclass(frozen=True, eq=False)
class Gathered:
    """A few rows brought to one place, with their positions in the whole data."""

    X: Csr
    labels: Ints
    positions: Ints

    @classmethod
    def of(cls, chunk: Chunk, rows: Ints) -> "Gathered":
        """These rows of a chunk."""
        X = chunk.X.take(rows).to_sparse() if len(rows) else sp.csr_array((0, chunk.X.shape[1]))
        return cls(X, chunk.labels[rows].astype(np.intp), chunk.start + rows)

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Gathered") -> "Gathered":
        if not (len(self) and len(other)):
            return self if len(self) else other
        return Gathered(
            sp.vstack([self.X, other.X], format="csr"),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.positions, other.positions]),
        )

    def take(self, rows: Ints) -> "Gathered":
        """The given rows, which may repeat."""
        return Gathered(self.X[rows], self.labels[rows], self.positions[rows])

    def typical_sizes(self, quantile: float = 0.5) -> Floats:
        """For each term, a quantile of the sizes of its cells that are not zero, as a power of two."""
        stored, width = self.X.data != 0, self.X.shape[1]
        terms = self.X.indices[stored].astype(np.int64)
        ordered = np.sort(terms * 4096 + np.frexp(self.X.data[stored])[1] + 2047)
        counts = np.bincount(terms, minlength=width)
        places = np.cumsum(counts) - counts + (quantile * (counts - 1)).astype(np.intp)
        sizes = np.ones(width)
        sizes[counts > 0] = np.ldexp(1.0, ordered[places[counts > 0]] % 4096 - 2048)
        return sizes

    def constraints(self, rivals: Ints, shape: tuple[int, int]) -> Csr:
        """The matrix that turns θ, taken column by column, into each row's margin over its rival."""
        size, outputs = shape
        values, terms, pointers, ends = self.X.data, self.X.indices, self.X.indptr, self.X.indptr[1:]
        if size > self.X.shape[1]:
            values, terms = np.insert(values, ends, 1.0), np.insert(terms, ends, size - 1)
            pointers = pointers + np.arange(len(pointers), dtype=pointers.dtype)
        lengths = np.diff(pointers)
        if outputs == 1:
            signs = np.repeat(2.0 * self.labels - 1, lengths)
            return sp.csr_array((values * signs, terms.copy(), pointers.copy()), (len(self), size))
        own, rival = (
            sp.csr_array(
                (values, terms + size * np.repeat(k, lengths), pointers), (len(self), size * outputs)
            )
            for k in (self.labels, rivals)
        )
        return own - rival


def present(chunk: Chunk) -> Bools:
    """Which rows have weight."""
    return np.ones(len(chunk), bool) if chunk.weights is None else chunk.weights > 0


def gather_sample(rows: Dataset[Chunk], census: Census, per_class: int) -> Gathered:
    """About so many rows of each class, or all that it has."""
    rates = np.minimum(per_class / np.maximum(census.class_rows, 1), 1.0)
    return rows.coarse().reduce(partial(_sample, rates=rates))


def _sample(chunk: Chunk, rates: Floats) -> Gathered:
    generator, top = np.random.default_rng(chunk.start), rates.max()
    rows = (
        np.arange(len(chunk))
        if top > 0.1
        else np.unique(generator.integers(0, max(len(chunk), 1), generator.binomial(len(chunk), top)))
    )
    chance = rates[chunk.labels[rows]] / (1.0 if top > 0.1 else top)
    rows = rows[generator.random(len(rows)) < chance]
    return Gathered.of(chunk, rows if chunk.weights is None else rows[chunk.weights[rows] > 0])


def gather_by_term(rows: Dataset[Chunk], census: Census, count: int) -> Gathered:
    """For each term, about so many rows of each class in which it is not zero. It takes two passes."""
    masses = rows.reduce(partial(_class_masses, classes=census.classes))
    rates = np.divide(count, masses, out=np.zeros(masses.shape), where=masses > 1e-300)
    return rows.coarse().reduce(partial(_sample_by_term, rates=rates))


def _class_masses(chunk: Chunk, classes: int) -> Floats:
    members = (chunk.labels[:, None] == np.arange(classes)) & present(chunk)[:, None]
    return chunk.X.absolute().transpose_times(members.astype(np.float64))


def _sample_by_term(chunk: Chunk, rates: Floats) -> Gathered:
    chances = chunk.X.absolute().times(rates)[np.arange(len(chunk)), chunk.labels] * present(chunk)
    return Gathered.of(chunk, np.flatnonzero(np.random.default_rng(chunk.start).random(len(chunk)) < chances))


def gather_positions(rows: Dataset[Chunk], positions: Ints) -> Gathered | None:
    """The rows at these positions, in this order; None if one is absent or has no weight."""
    found = rows.coarse().reduce(partial(_at_positions, positions=np.unique(positions)))
    if not np.isin(positions, found.positions).all():
        return None
    order = found.positions.argsort()
    return found.take(order[np.searchsorted(found.positions[order], positions)])


def _at_positions(chunk: Chunk, positions: Ints) -> Gathered:
    rows = positions[(positions >= chunk.start) & (positions < chunk.start + len(chunk))] - chunk.start
    return Gathered.of(chunk, rows[present(chunk)[rows]])
