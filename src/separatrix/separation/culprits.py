"""Naming the columns and levels that separate the classes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.spelling import listing
from separatrix.datasets import Chunk
from separatrix.encoding import CategoricalColumn, Encoding
from separatrix.optimize.passes import sum_rows
from separatrix.separation.collinearity import NOISE, NullSpace
from separatrix.separation.pairs import present
from separatrix.separation.row_generation import Cone, Problem


@dataclass(frozen=True, eq=False)
class Culprits:
    """The terms whose estimates are infinite, and how many rows they separate.

    ``suffice`` says that each column among them separates all the classes alone.
    """

    kind: str
    names: list[str]
    rows: int
    suffice: bool = False

    @property
    def sentence(self) -> str:
        """What is wrong, without a remedy or a full stop."""
        names, is_one = listing(self.names), len(self.names) == 1
        if self.kind == "quasi":
            return (
                f"The classes are quasi-separated: {names} rule{'s' * is_one} out a class in {self.rows:,} "
                f"row{'s' * (self.rows != 1)}, so {'its estimate is' if is_one else 'their estimates are'} "
                "infinite without a penalty"
            )
        how = " alone" if self.suffice else "" if is_one else " together"
        return (
            f"The classes are completely separated by {names}{how}, so no estimate is finite "
            "without a penalty"
        )


def find_culprits(problem: Problem, cone: Cone, encoding: Encoding) -> Culprits:
    """Name the terms that the separating directions involve. A reference level is named as itself."""
    census = problem.census
    names, has_intercept = [term.name for term in encoding.terms], len(cone.direction) > census.width
    if cone.probes is None:
        alone = lone_separators(problem, encoding) if has_intercept else []
        every = [names[j] for j in np.flatnonzero(~problem.aliasing.aliased)]
        return Culprits("complete", alone or every, int(census.class_rows.sum()), bool(alone))
    masses, affected = problem.rows.reduce(partial(_masses, cone=cone), _add_pairs)
    references = _reference_levels(encoding) if has_intercept else []
    # Every level is a candidate: a reference level is the intercept less its column's other levels.
    size, extra = len(cone.direction), len(references)
    known = problem.aliasing.space
    basis = np.pad(known.basis, ((0, extra), (0, extra)))
    masses = np.vstack(
        [masses[:size], *(masses[-1] - masses[levels].sum(axis=0) for _, levels in references)]
    )
    for at, (_, levels) in enumerate(references):
        basis[[*levels, size + at], len(known.pivots) + at] = 1
        basis[size - 1, len(known.pivots) + at] = -1
    tied_share = np.divide(masses[:, 0], masses[:, 1], out=np.ones(len(masses)), where=masses[:, 1] > 0)
    candidates = np.r_[: census.width, size : size + extra]
    # Terms that lie most in separated rows are kept, so that the directions are written in them.
    order = candidates[tied_share[candidates].argsort(kind="stable")]
    space = NullSpace(basis, np.concatenate([known.pivots, size + np.arange(extra)])).pivoted_on_last(order)
    involved = space.reduced(np.pad(np.hstack(cone.probes), ((0, extra), (0, 0))), NOISE).any(axis=1)
    involved |= tied_share == 0
    names += [name for name, _ in references]
    return Culprits(
        "quasi", [name for name, at in zip(names, candidates, strict=True) if involved[at]], affected
    )


def infinite_terms(cone: Cone) -> Bools:
    """For each row of θ, whether some separating direction moves it."""
    return np.asarray(np.hstack([cone.direction, *(cone.probes or ())]).any(axis=1))


def separated_rows(problem: Problem, cone: Cone) -> int:
    """In how many rows a class is ruled out."""
    return problem.rows.reduce(partial(_masses, cone=cone), _add_pairs)[1]


def _masses(chunk: Chunk, cone: Cone) -> tuple[Floats, int]:
    """Each term's sum of squares over the tied pairs and over all; and the rows with a separated pair."""
    separated, counts = cone.separated(chunk), present(chunk)
    shares = np.column_stack([counts * (~separated).sum(axis=1), counts * separated.shape[1]])
    rows = separated.any(axis=1) * (1 if chunk.response.repeats is None else chunk.response.repeats)
    return sum_rows(chunk.X.squared(), shares.astype(np.float64), True), int(rows.sum())


def _add_pairs(first: tuple[Floats, int], second: tuple[Floats, int]) -> tuple[Floats, int]:
    return first[0] + second[0], first[1] + second[1]


def level_counts(by_class: Floats, column: CategoricalColumn, terms: Ints) -> Floats:
    """Rows of each level and class, the reference too, from ``class_sums``."""
    counts = by_class[terms]
    return np.vstack([by_class[-1] - counts.sum(axis=0), counts]) if column.has_reference else counts


def class_sums(chunk: Chunk, classes: int) -> Floats:
    """Each term's sum over each class's rows, then the count of those rows."""
    members = (chunk.labels[:, None] == np.arange(classes)) & present(chunk)[:, None]
    return sum_rows(chunk.X, members.astype(np.float64), True)


def _reference_levels(encoding: Encoding) -> list[tuple[str, Ints]]:
    return [
        (column.level_names[0], terms) for column, terms in encoding.term_map.levels() if column.has_reference
    ]


def lone_separators(problem: Problem, encoding: Encoding) -> list[str]:
    """The numeric terms, and the levels of the categorical columns, that separate the classes alone."""
    classes = problem.census.classes
    for most in (200, None):  # the first rows usually rule out every term
        bounds: Floats = problem.rows.reduce(partial(_class_bounds, classes=classes, most=most), np.maximum)
        if not (apart := _are_apart(-bounds[0], bounds[1])).any():
            break
    names = [encoding.terms[j].name for j in np.flatnonzero(apart) if encoding.terms[j].role != "level"]
    if columns := encoding.term_map.levels():
        by_class = problem.rows.reduce(partial(class_sums, classes=classes))
        for column, terms in columns:
            if ((level_counts(by_class, column, terms) > 0).sum(axis=1) <= 1).all():
                names += column.level_names
    return names


def _are_apart(lowest: Floats, highest: Floats) -> Bools:
    order = lowest.argsort(axis=0)
    ends, starts = np.take_along_axis(highest, order, 0)[:-1], np.take_along_axis(lowest, order, 0)[1:]
    return np.asarray((ends < starts).all(axis=0))


def _class_bounds(chunk: Chunk, classes: int, most: int | None) -> Floats:
    """Shape (2, K, D): minus the least, and the greatest, of each term in each class."""
    bounds, counts = np.full((2, classes, chunk.X.shape[1]), -np.inf), present(chunk)
    for label in np.flatnonzero(np.bincount(chunk.labels[counts])):
        least, greatest = chunk.X.take(np.flatnonzero(counts & (chunk.labels == label))[:most]).extremes()
        bounds[:, label] = -least, greatest
    return bounds
