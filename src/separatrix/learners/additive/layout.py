"""From what the search found to a model's terms, and to the coefficients that the solver sees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import DenseBlock
from separatrix.blocks.base import Block, Csr
from separatrix.blocks.mapped import Lookup, LookupBlock
from separatrix.core.arrays import Array, Bools, Floats, Ints
from separatrix.encoding import CategoricalColumn, Column, Encoding, Imputation, TermGroup
from separatrix.encoding.additive import Bins, CurveColumn, LevelBins, NumberBins, Pair
from separatrix.learners.additive.features import Feature, column_cells, positions_in
from separatrix.learners.additive.search import Search
from separatrix.learners.additive.shapes import Axis, smooth_knots
from separatrix.learners.additive.terms import Posterior, Term

_LEAST_SIGNAL = 1e-3  # a direction with less curvature than this, beside the prior's, is left out


class _Piece(NamedTuple):
    """One group of terms: their coefficients are ``mapping`` times the solver's, which begin at ``start``."""

    mapping: Csr
    start: Floats
    is_bounded: Bools
    errors: Floats
    constant: Floats


@dataclass(frozen=True, eq=False)
class Layout:
    """The model's ``encoding``, and how its terms are made from those of the ``plain`` one."""

    plain: Encoding
    encoding: Encoding

    def block(self, X: Block) -> Block:
        """What ``encoding`` would make of rows that the plain one has encoded."""
        groups = [group for group in (*self.encoding.source_columns, *self.encoding.derived) if group.width]
        lookups = tuple(self._lookup(X, group) for group in groups)
        return LookupBlock(lookups) if lookups else DenseBlock(np.empty((X.shape[0], 0)))

    def _lookup(self, X: Block, group: TermGroup) -> Lookup:
        if isinstance(group, CurveColumn):
            lower, places = group.located(self._cells(X, group.name))
            return Lookup.of(lower, group.width, places)
        return Lookup.of(self._codes(X, group), group.width)

    def _cells(self, X: Block, name: str) -> Array:
        return column_cells(X, self.plain, self.plain.term_map.position(name))

    def _codes(self, X: Block, group: TermGroup) -> Ints:
        if isinstance(group, Pair):
            return self._codes(X, group.first) * group.second.width + self._codes(X, group.second)
        cells = self._cells(X, group.sources[0])
        if isinstance(group, NumberBins):
            return group.bins_of(cells)
        if (table := self._tables.get(id(group))) is None:
            known = self.plain.term_map[group.sources[0]].column
            assert isinstance(known, CategoricalColumn)
            assert isinstance(group, CategoricalColumn | LevelBins)
            table = (
                group.lookup(known.levels)
                if isinstance(group, LevelBins)
                else positions_in(group.levels, known)
            )
            self._tables[id(group)] = table
        return np.asarray(table[cells])

    @cached_property
    def _tables(self) -> dict[int, Ints]:
        """For each group made of levels, its term for each plain one."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {"plain": self.plain, "encoding": self.encoding}


class Prior(NamedTuple):
    """The model's coefficients are ``mapping`` times ones that are standard normal before any data.

    ``start`` is θ near the optimum. ``errors`` (scores, terms) are those of the centred coefficients.
    """

    mapping: Csr
    start: Floats
    is_bounded: Bools
    errors: Floats


def laid_out(search: Search, plain: Encoding, scale: float) -> tuple[Encoding, Prior]:
    """The terms that the search chose. The whole data says ``scale`` times as much as its rows."""
    columns, pairs, pieces = [], [], []
    for feature, term in zip(search.features, search.mains, strict=True):
        column, cells = _column(feature, term)
        columns.append(column)
        pieces.append(_piece(search, term, cells, bool(feature.direction), scale))
    for first, second, term in search.pairs:
        numbered = np.arange(1, first.size * second.size + 1)  # cells with effects of their own all differ
        table = np.column_stack([p.atoms * numbered if p.atoms.ndim == 1 else p.atoms for p in term.active])
        table = table.reshape(first.size, second.size, -1)
        (one, rows), (other, across) = _merged(first, table), _merged(second, table.swapaxes(0, 1))
        pairs.append(Pair(one, other))
        is_monotone = bool(first.feature.direction or second.feature.direction)
        pieces.append(
            _piece(search, term, (rows[:, None] * second.size + across).ravel(), is_monotone, scale)
        )
    mappings, starts, bounded, errors, constants = zip(*pieces, strict=True)
    start = np.vstack([*starts, search.base + sum(constants)])
    prior = Prior(sp.block_diag(mappings, format="csr"), start, np.hstack(bounded), np.hstack(errors))
    return with_columns(plain, tuple(columns), tuple(pairs)), prior


def with_columns(plain: Encoding, columns: tuple[Column, ...], pairs: tuple[Pair, ...] = ()) -> Encoding:
    """An encoding that reads the same X. None of its columns is a plain number, so it fills no gap."""
    imputation = plain.imputation and Imputation(np.zeros(0), np.zeros(0, np.intp))
    return replace(plain, columns=columns, imputation=imputation, derived=pairs)


def _column(feature: Feature, term: Term) -> tuple[Column, Ints]:
    """The column, and the cells that are its terms. A curve keeps only the knots that it needs."""
    if (knots := feature.knots) is None:
        return feature.column, np.arange(feature.column.width)
    if isinstance(feature.column, CategoricalColumn):
        return feature.column, np.r_[feature.level_cells, feature.size - 1][: feature.column.width]
    is_kept = np.zeros(feature.size, bool)
    is_kept[[0, -2, -1]] = True
    for part in term.active:
        if part.kind == "spikes":
            is_kept[:] = True
        elif part.kind != "gap" and len(knots) > 2:
            atoms, places = part.atoms[:-1], (knots[1:-1] - knots[:-2]) / (knots[2:] - knots[:-2])
            bends = atoms[1:-1] - atoms[:-2] - places[:, None] * (atoms[2:] - atoms[:-2])
            is_kept[1:-2] |= np.abs(bends).max(axis=1) > 1e-9
            is_kept[smooth_knots(feature)] = True  # even a straight line's band bends
    column = feature.column
    curve = CurveColumn(column.name, column.holds, knots[is_kept[:-1]], bool(feature.shares[-1]))
    return curve, np.flatnonzero(is_kept)


def _merged(axis: Axis, table: Floats) -> tuple[Bins, Ints]:
    """One side of a pair without the cuts that its atoms ignore, and an old bin for each new one."""
    feature, lines = axis.feature, table.reshape(axis.size, -1).round(12) + 0.0
    if isinstance(column := feature.column, CategoricalColumn) and feature.knots is None:
        firsts: dict[bytes, int] = {}
        alike = np.array([firsts.setdefault(line.tobytes(), at) for at, line in enumerate(lines)])
        kept, bins = np.unique(alike, return_inverse=True)
        named = np.flatnonzero(axis.bins[: len(column.levels)] < axis.size - 2)
        return LevelBins(column.name, tuple(column.levels[at] for at in named), bins), kept
    starts = 1 + np.flatnonzero(np.diff(lines[:-1], axis=0).any(axis=1))
    return feature.bins(axis.bins[:-1].searchsorted(starts), len(starts) + 1), np.r_[0, starts, axis.size - 1]


def _piece(search: Search, term: Term, cells: Ints, is_monotone: bool, scale: float) -> _Piece:
    curvatures, pulls = search.sums(term)
    posterior = Posterior(curvatures, pulls, term.active)
    atoms, start = posterior.atoms[:, 1:], posterior.coefficients[:, 1:].T
    is_bounded = [is_monotone and part.kind != "gap" for part in posterior.shared for _ in part.atoms.T]
    if not is_monotone:
        # Turning the atoms changes no prior, and lets the solver precondition by the diagonal.
        signals, axes = np.linalg.eigh((atoms.T * curvatures.mean(axis=0)) @ atoms)
        axes = axes[:, signals * scale > _LEAST_SIGNAL]
        atoms, start, is_bounded = atoms @ axes, axes.T @ start, [False] * axes.shape[1]
    own = np.flatnonzero(posterior.own)
    spreads = np.sqrt(posterior.own[own])
    singles = sp.csr_array((spreads, (own, np.arange(len(own)))), (len(atoms), len(own)))
    shares = np.bincount(term.codes, search.weights, len(atoms)) / search.weights.sum()
    variances = Posterior(curvatures * scale, pulls, term.active).variances(shares)
    if term in search.slope_doubts and term.parts[0].variance:
        variances += search.slope_doubts[term][:, None] * np.square(term.parts[0].atoms.T) / scale
    return _Piece(
        sp.hstack([sp.csr_array(atoms[cells]), singles[cells]], format="csr"),
        np.vstack([start, (posterior.residuals[:, own] * spreads).T]),
        np.array(is_bounded + [False] * len(own), bool),
        np.sqrt(variances[:, cells]),
        posterior.coefficients[:, 0] * posterior.atoms[0, 0],
    )
