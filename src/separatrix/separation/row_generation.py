"""Deciding separation by row generation: solve a few rows exactly, check all, add those that object."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from separatrix.blocks.base import Csr
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.datasets import Census, Chunk, Dataset
from separatrix.datasets.sampling import uniforms
from separatrix.separation import cones
from separatrix.separation.collinearity import NOISE, Aliasing
from separatrix.separation.pairs import (
    Gathered,
    gather_by_term,
    gather_sample,
    margin_sizes,
    margins,
    present,
    rivals_of,
)

_MOST_ROUNDS = 100
_MOST_ENTRIES = 4e7  # in the gathered constraints
_FIRST_ENTRIES = 5e6
_ROWS_OF_A_TERM = 5  # in each class


@dataclass(frozen=True, eq=False)
class Core:
    """Pairs that balance under ``weights``, so that no separating direction can give any of them a margin."""

    rows: Gathered
    rivals: Ints
    weights: Floats


@dataclass(frozen=True, eq=False)
class Cone:
    """The separating directions, shaped like θ.

    ``direction`` gives a margin to every pair that any can. ``probes`` are in general position among the
    changes that the other pairs do not feel; None stands for all changes. Fixing the parameters ``pivots``
    leaves no such change. ``freedom`` spans those changes, over the free parameters times their ``units``.
    ``rows`` are all that it separates, where they are at hand and have one rival each.
    """

    direction: Floats
    probes: list[Floats] | None = None
    pivots: Bools | None = None
    core: Core | None = None
    freedom: cones.Freedom | None = None
    units: Floats | None = None
    rows: Gathered | None = None

    @property
    def kind(self) -> str:
        """ "complete", "quasi" or "overlap"."""
        return "complete" if self.probes is None else "quasi" if self.direction.any() else "overlap"

    def separated(self, chunk: Chunk) -> Bools:
        """For each pair, whether it is separated."""
        if self.rows is None:
            return self.judge(chunk)[0]
        places, found = self.rows.positions - chunk.start, np.zeros((len(chunk), 1), bool)
        found[places[(places >= 0) & (places < len(chunk))]] = True
        return found

    def judge(self, chunk: Chunk) -> tuple[Bools, Bools, Floats]:
        """For each pair: whether it is separated, whether it contradicts this cone, and its margin."""
        probes, reached = self.probes or [], margins(chunk, self.direction)
        size, *probe_sizes = margin_sizes(chunk, [self.direction, *probes])
        is_loose = np.full(reached.shape, self.probes is None)
        for probe, probe_size in zip(probes, probe_sizes, strict=True):
            is_loose |= np.abs(margins(chunk, probe)) > NOISE * probe_size
        is_strict = reached > cones.rounding(self.direction) * size
        is_tied = ~is_loose & (np.abs(reached) <= cones.TIE * size)
        counts = present(chunk)[:, None]
        return is_strict & ~is_tied & counts, ~(is_strict | is_tied) & counts, reached


@dataclass(frozen=True, eq=False)
class Problem:
    """Centred rows, and the parameters that may move: all but aliased terms and softmax's first class."""

    rows: Dataset[Chunk]
    census: Census
    aliasing: Aliasing

    @property
    def free(self) -> Bools:
        """Shaped like θ."""
        return ~self.aliasing.redundant(1 if self.census.classes == 2 else self.census.classes)

    def constraints(self, rows: Gathered, rivals: Ints, quantile: float = 0.5) -> tuple[Csr, Floats, Floats]:
        """The pairs over the free parameters, rescaled; and each row's and each column's divisor."""
        free = self.free
        units = np.ones(free.shape)
        units[: self.census.width] = rows.typical_sizes(quantile)[:, None]
        return *self.scaled(rows, rivals, units.T[free.T]), units.T[free.T]

    def scaled(self, rows: Gathered, rivals: Ints, units: Floats) -> tuple[Csr, Floats]:
        """The pairs over the free parameters in these units; and each row's divisor."""
        free = self.free
        A = rows.constraints(rivals, (free.shape[0], free.shape[1]))
        if not free.all():
            A = A[:, np.flatnonzero(free.T)]
        return cones.unit_rows(sp.csr_array((A.data / units[A.indices], A.indices, A.indptr), A.shape))

    def as_theta(self, values: Floats) -> Floats:
        """Values of the free parameters, shaped like θ."""
        free = self.free
        theta = np.zeros(free.shape)
        theta.T[free.T] = values
        return theta

    def cone(
        self, direction: Floats, freedom: cones.Freedom, units: Floats, core: Core | None = None
    ) -> Cone:
        """The cone whose tied pairs, which ``core`` spans, leave this ``freedom``."""
        pivots = np.zeros(len(units))
        pivots[freedom.pivots] = 1
        probes = [self.as_theta(probe / units) for probe in freedom.probes()]
        return Cone(direction, probes, self.as_theta(pivots) > 0, core, freedom, units)

    def objections(self, cone: Cone, most: int = 1) -> Gathered:
        """Up to so many of the rows that contradict ``cone``, the worst most likely."""
        task = partial(_objections, cone=cone, most=most)
        with np.errstate(over="ignore", invalid="ignore"):
            found: tuple[Gathered, Floats] = self.rows.reduce(task, partial(_worst, most=most))
        return found[0]


def find_cone(problem: Problem) -> Cone | None:
    """The separating directions, proved on every row. None when no proof was found."""
    census, parameters = problem.census, int(problem.free.sum())
    if not parameters:
        return Cone(np.zeros(problem.free.shape), [])
    per_row = (census.entries / census.rows + 1) * (1 if census.classes == 2 else 2 * census.classes - 2)
    per_class = 3 * census.width + 30
    if parameters > cones.FEW_PARAMETERS:  # rounds are dear, so start with many rows
        many = _FIRST_ENTRIES / per_row / census.classes
        per_class = max(per_class, int(many if problem.rows.in_memory() else min(many, 20 * census.width)))
    if np.minimum(census.class_rows, per_class).sum() * per_row > _MOST_ENTRIES:
        return None
    working = gather_sample(problem.rows, census, per_class)
    is_sparse = census.entries < census.rows * census.width / 4
    if is_sparse and 2 * len(working) < census.rows:  # an even sample misses rare levels, round after round
        rare = gather_by_term(problem.rows, census, _ROWS_OF_A_TERM)
        working += rare.take(np.flatnonzero(~np.isin(rare.positions, working.positions)))
    for _ in range(_MOST_ROUNDS):
        if len(working) * per_row > _MOST_ENTRIES:
            return None
        for cone in _candidates(problem, working):
            if cone.probes == []:  # the core has full rank, so it spans whatever the other rows hold
                return cone
            objections = problem.objections(cone, max(6 * census.width + 60, len(working) // 2))
            if not len(objections):
                return cone
            if len(new := np.flatnonzero(~np.isin(objections.positions, working.positions))):
                working += objections.take(new)
                break
        else:
            return None
    return None


def _candidates(problem: Problem, working: Gathered) -> Iterator[Cone]:
    """The cone of these rows alone, by one method after another."""
    classes = problem.census.classes
    pairs = working if classes == 2 else working.take(np.repeat(np.arange(len(working)), classes - 1))
    rivals = rivals_of(working.labels, classes).ravel()
    # Typical cells set the units first. The largest do next, in case the boundary lies among the outliers.
    for quantile, is_second_method in ((0.5, False), (1.0, False), (0.5, True), (1.0, True)):
        A, lengths, units = problem.constraints(pairs, rivals, quantile)
        by_newton = cones.suits_newton(A) != is_second_method
        if not (by_newton or cones.suits_least_squares(A, 4 * cones.FEW_PARAMETERS)):
            continue
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            found = cones.split(A, by_newton=by_newton)
        if found is None:
            continue
        direction = problem.as_theta(found.direction / units)
        if found.freedom is None:
            yield Cone(direction)
        else:
            core = Core(pairs.take(found.core), rivals[found.core], found.weights / lengths[found.core])
            yield problem.cone(direction, found.freedom, units, core)


def _objections(chunk: Chunk, cone: Cone, most: int) -> tuple[Gathered, Floats]:
    if cone.probes:  # most rows have none of the few terms that the cone moves, and so are tied
        sizes = margin_sizes(chunk, [np.abs([cone.direction, *cone.probes]).sum(axis=0)])[0]
        if 2 * len(touched := np.flatnonzero(sizes.any(axis=1))) < len(chunk):
            found, urgency = _objecting(chunk.take(touched), cone, most)
            return replace(found, positions=chunk.start + touched[found.positions - chunk.start]), urgency
    return _objecting(chunk, cone, most)


def _objecting(chunk: Chunk, cone: Cone, most: int) -> tuple[Gathered, Floats]:
    reached = margins(chunk, cone.direction) if cone.probes is None else None
    if reached is None or not (is_wrong := (reached <= 0) & present(chunk)[:, None]).any():
        _, is_wrong, reached = cone.judge(chunk)
    rows = np.flatnonzero(is_wrong.any(axis=1))
    # Chance spreads the choice over rare levels, whose rows all object equally.
    urgency = (1e-6 - reached[rows].min(axis=1)) * (1 + uniforms(len(rows), chunk.start))
    chosen = np.argsort(-urgency)[:most]
    return Gathered.of(chunk, rows[chosen]), urgency[chosen]


def _worst(
    first: tuple[Gathered, Floats], second: tuple[Gathered, Floats], most: int
) -> tuple[Gathered, Floats]:
    rows, urgency = first[0] + second[0], np.concatenate([first[1], second[1]])
    if len(rows) <= most:
        return rows, urgency
    chosen = np.argsort(-urgency)[:most]
    return rows.take(chosen), urgency[chosen]
