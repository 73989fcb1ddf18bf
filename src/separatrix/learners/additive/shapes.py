"""The parts that a column's effect, or a pair's, may be made of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from separatrix.core.arrays import Floats, Ints
from separatrix.learners.additive.evidence import Part
from separatrix.learners.additive.features import Feature, spread
from separatrix.learners.additive.terms import EVERYTHING, Sides, Term

_SMOOTH_KNOTS, _SMOOTH_ATOMS, _SMOOTH_WIDTH = 17, 8, 0.12
_PAIR_BINS, _SURFACE_RAMPS, _MOST_SURFACE_ATOMS = 32, 5, 64


def main_term(feature: Feature, outputs: int, rows: float) -> Term:
    """A column's term. Every atom of a curve rises, or falls if the curve must."""
    term, shares = Term(feature.codes, np.zeros((outputs, feature.size)), []), feature.shares
    if (knots := feature.knots) is None:
        if feature.size == 2:
            term.parts.append(Part("slope", _unit(np.eye(2)[:, 1:], shares, least=0.25)))
        elif feature.size > 2:
            term.parts.append(Part("levels", np.ones(feature.size)))
        return term

    def add(kind: str, atoms: Floats, least: float = 0.0) -> None:
        atoms = _with_gap(_unit(atoms, shares[:-1], least))
        term.parts.append(Part(kind, atoms * (feature.direction or 1)))

    count = len(knots)
    if count > 1:
        add("slope", _ramps(knots, knots[[0, -1]]), least=0.25 * (count == 2))
    if 0 < shares[-1] < 1:
        term.parts.append(Part("gap", np.eye(feature.size)[:, -1:]))
    if count > 2:
        coarse = smooth_knots(feature)
        ranks = _ranks(shares[:-1])[coarse]
        joined = _ramps(knots, knots[coarse])
        add("trend", joined @ np.diff(ranks)[:, None])
        bends = ndtr((ranks[:, None] - np.linspace(0.05, 0.95, _SMOOTH_ATOMS)) / _SMOOTH_WIDTH)
        add("smooth", joined @ np.diff(bends, axis=0))
        if feature.is_exact and not feature.direction:
            term.parts.append(Part("spikes", np.r_[np.ones(count), 0]))
        add("rough", _ramps(knots, knots[spread(np.ones(count), int(np.clip(rows / 200, 24, 96)))]))
        above = _centred(np.tri(count, count - 1, -1), shares[:-1])
        signs = np.full(count - 1, feature.direction)
        term.sides = Sides(_with_gap(above).T, np.zeros(count - 1, int), signs), EVERYTHING
    return term


def smooth_knots(feature: Feature) -> Ints:
    """The few knots through which a smooth curve is drawn."""
    if feature.size - 1 <= _SMOOTH_KNOTS:
        return np.arange(feature.size - 1)
    distances = np.abs(_ranks(feature.shares[:-1])[:, None] - np.linspace(0, 1, _SMOOTH_KNOTS))
    return np.unique(distances.round(9).argmin(axis=0))


def _ranks(shares: Floats) -> Floats:
    """From 0 to 1: ranks, which make a skewed column even, mixed with normal scores to open the tails."""
    by_weight = (np.cumsum(shares) - shares / 2) / shares.sum()
    scores = ndtri((by_weight + (np.arange(len(shares)) + 0.5) / len(shares)) / 2)
    scores += 4 * ndtr(scores)
    return np.asarray((scores - scores[0]) / (scores[-1] - scores[0]))


def _ramps(values: Floats, knots: Floats) -> Floats:
    """For each stretch between knots, a function that rises from 0 to 1 across it."""
    return np.asarray((values[:, None].clip(knots[:-1], knots[1:]) - knots[:-1]) / np.diff(knots))


def _centred(atoms: Floats, shares: Floats) -> Floats:
    return np.asarray(atoms - shares @ atoms / shares.sum())


def _unit(atoms: Floats, shares: Floats, least: float = 0.0) -> Floats:
    """Centred, and scaled so that coefficients of variance 1 give an effect of variance 1."""
    atoms = _centred(atoms, shares)
    return np.asarray(atoms / max(np.sqrt((shares @ np.square(atoms)).sum() / shares.sum()), least, 1e-12))


def _with_gap(atoms: Floats) -> Floats:
    """Centred atoms give a missing cell the average effect."""
    return np.vstack([atoms, np.zeros(atoms.shape[1])])


@dataclass(frozen=True, eq=False)
class Axis:
    """A column as one side of a pair. ``bins`` holds the bin of each of the feature's cells.

    The last bin is for gaps. Of levels, the one before it is for the rare and the unseen.
    """

    feature: Feature
    bins: Ints
    size: int

    @classmethod
    def of(cls, feature: Feature, main: Term) -> "Axis":
        """Even bins that are also cut at the column's own steps, or its commonest levels."""
        if feature.knots is not None:
            is_cut = np.zeros(len(feature.knots), bool)
            is_cut[spread(feature.shares[:-1], _PAIR_BINS)[1:]] = True
            is_cut[1:2] |= feature.shares[0] > 1 / _PAIR_BINS
            for step in main.steps:
                is_cut[1 + np.abs(np.diff(step.atoms[:-1, 0])).round(9).argmax()] = True
            size = int(is_cut.sum()) + 2
            return cls(feature, np.r_[np.cumsum(is_cut), size - 1], size)
        count = len(getattr(feature.column, "levels", ()))
        common = np.sort(np.argsort(-feature.shares[:count].round(12), kind="stable")[:_PAIR_BINS])
        bins = np.full(feature.size, len(common))
        bins[common], bins[count:] = np.arange(len(common)), len(common) + 1
        return cls(feature, bins, len(common) + 2)

    @cached_property
    def codes(self) -> Ints:
        """Each row's bin."""
        return np.asarray(self.bins.astype(np.uint8)[self.feature.codes])

    def cells_with(self, other: "Axis") -> Ints:
        """Each row's cell in the table of both sides."""
        return np.asarray(self.codes * np.uint16(other.size) + other.codes)

    @cached_property
    def shares(self) -> Floats:
        """Each bin's part of the weight."""
        return np.bincount(self.bins, self.feature.shares, self.size).astype(np.float64)

    @cached_property
    def sides(self) -> Sides:
        """Each level; or the numbers above each cut, those below it, and the gaps."""
        seen = np.flatnonzero(self.shares)
        if self.feature.knots is None:
            members = np.eye(self.size)[seen]
            members[:, self.shares == 0] = self.shares[seen, None]
            return Sides(members, seen, 0 * seen)
        above = np.tri(self.size - 1, self.size - 2, -1).T
        halves = np.vstack([above, 1 - above])
        members = np.c_[halves, halves @ self.shares[:-1] / max(self.shares[:-1].sum(), 1e-300)]
        members = np.vstack([members, np.eye(self.size)[seen[seen == self.size - 1]]])
        family = np.minimum(np.arange(len(members)) // max(len(above), 1), 2) + 2 * (not len(above))
        return Sides(members, family, np.array([1, -1, 0])[family] * self.feature.direction)

    @cached_property
    def contrasts(self) -> Sides:
        """The sides, and the same centred: a step on two of those leaves both columns' own effects be."""
        members, family, _ = self.sides
        is_new = family == 0 if self.feature.knots is not None else np.ones(len(family), bool)
        centred = _centred(members[is_new].T, self.shares).T
        family = np.r_[family, -1 - family[is_new]]
        return Sides(np.vstack([members, centred]), family, 0 * family)

    @cached_property
    def atoms(self) -> tuple[Floats, Floats]:
        """The plainest shapes along this side, and finer ones."""
        if self.feature.knots is None or self.size < 3:
            seen = np.flatnonzero(self.shares)
            levels = _unit(np.eye(self.size)[:, seen[1:] if len(seen) == 2 else seen], self.shares)
            return (levels * (self.shares > 0)[:, None],) * 2
        shares = self.shares[:-1]
        ranks = _ranks(shares)
        ramps = _ramps(ranks, np.linspace(0, 1, min(_SURFACE_RAMPS, len(ranks) - 1) + 1))
        return _with_gap(_unit(ranks[:, None], shares)), _with_gap(_unit(ramps, shares))


def pair_term(first: Axis, second: Axis, outputs: int) -> Term:
    """A pair's term. With a monotone column it has only steps, which are monotone each."""
    size = first.size * second.size
    codes = first.cells_with(second)
    term = Term(codes, np.zeros((outputs, size)), [], (first.sides, second.sides), step_odds=-2.5)
    if first.feature.direction or second.feature.direction:
        return term
    term.sides, counts = (first.contrasts, second.contrasts), 0
    for kind, one, other in zip(("product", "surface"), first.atoms, second.atoms, strict=True):
        if counts < one.shape[1] * other.shape[1] <= _MOST_SURFACE_ATOMS:
            term.parts.append(Part(kind, np.kron(one, other).astype(np.float64, copy=False)))
            counts = one.shape[1] * other.shape[1]
    if np.count_nonzero(seen := np.outer(first.shares, second.shares).ravel()) > counts + 8:
        term.parts.append(Part("cells", (seen > 0).astype(np.float64)))
    return term


def rough_promise(first: Axis, second: Axis, curvatures: Floats, residuals: Floats) -> float:
    """A quick stand-in for a pair's log Bayes factor: the Newton gain of its parts, less that of noise."""
    curvatures, residuals = (each.reshape(-1, first.size, second.size) for each in (curvatures, residuals))

    def squares(one: Floats, other: Floats) -> tuple[Floats, Floats]:
        sizes = np.square(one).T @ curvatures @ np.square(other)
        return np.square(one.T @ residuals @ other) / (sizes + 1), sizes / (sizes + 1)

    found, expected = squares(first.sides.members.T, second.sides.members.T)
    gains = [float((found - expected).sum(axis=0).max()) / 2 - np.log(found[0].size) / 2]
    cells = np.square(residuals) / (curvatures + 1), curvatures / (curvatures + 1)
    for found, expected in (*map(squares, first.atoms, second.atoms), cells):
        freedom = float(expected.sum()) + 1e-9
        ratio = max(float(found.sum()) / freedom, 1.0)
        gains.append(freedom * (ratio - 1 - np.log(ratio)) / 2)
    return float(max(gains))
