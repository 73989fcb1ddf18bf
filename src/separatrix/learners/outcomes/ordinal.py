"""Ordered classes: ``P(y ≤ k) = F(cut_k − x·β − offset)``, which for the logit is proportional odds."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.blocks.base import Csr
from separatrix.core.arrays import Floats, Ints
from separatrix.learners.outcomes.joint import JointLearner, JointObjective
from separatrix.model.ordinal import OrdinalScorer, cut_names, density, log_between, with_ends
from separatrix.model.scorers import Link
from separatrix.optimize.losses.base import LogisticLoss
from separatrix.optimize.losses.tails import LEAST_CURVATURE
from separatrix.optimize.objective import Point
from separatrix.optimize.passes import chunk_scores
from separatrix.separation.collinearity import Aliasing, find_aliasing
from separatrix.training.study import Study

_STEEPEST = 40.0


class _Ends(NamedTuple):
    """Each row's log-probability, and at its lower and upper cut, shape (2, N): the density over that
    probability, and the slope of the density's logarithm."""

    logs: Floats
    ratios: Floats
    decays: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class OrdinalObjective(JointObjective):
    """θ is β and then the cuts, for centred rows. It is infinite where the cuts do not rise."""

    link: Link

    def null_parameters(self) -> Floats:
        from scipy.special import ndtri

        weights = self.census.class_weights
        below, above = np.cumsum(weights)[:-1], np.cumsum(weights[::-1])[::-1][1:]
        if self.link == "probit":
            cuts = np.sign(above - below) * ndtri(np.minimum(below, above) / weights.sum())
        else:
            cuts = np.log(below / above if self.link == "logit" else np.log1p(below / above))
        return np.append(np.zeros(self.census.width), cuts + (self.census.typical_offset or 0.0))[:, None]

    def margins(self, theta: Floats) -> Floats:
        """Each cut less each row's score, shape (N, K + 1), with two outer cuts that no row reaches."""
        return with_ends(theta[self.census.width :, 0]) - chunk_scores(self.whole, theta[: self.census.width])

    def evaluate(self, theta: Floats, *, with_hessian: bool = False) -> Point:
        self.meter.charge(self.census.entries)
        if not (np.diff(theta[self.census.width :, 0]) > 0).all():
            return Point(theta, np.inf, np.zeros(self.shape))
        X, weights, ends = self.whole.X, self.whole.row_weights, self._ends(theta)
        lower, upper = weights * ends.ratios
        by_cut = self._totals(lower, -upper)
        gradient = np.vstack([X.transpose_times((upper - lower)[:, None]), by_cut[:, None]])
        return Point(
            theta, -float(weights @ ends.logs), gradient, self._hessian(ends) if with_hessian else None
        )

    def _hessian(self, ends: _Ends) -> Floats:
        X, labels, weights, width = self.whole.X, self.whole.labels, self.whole.row_weights, self.census.width
        (lower, upper), (lower_decay, upper_decay) = ends.ratios, ends.decays
        # Each cut's curvature with the score, to which the two cuts add ``between`` with each other.
        with_lower = weights * lower * (lower - upper + lower_decay)
        with_upper = weights * upper * (upper - lower - upper_decay)
        between = np.bincount(labels, weights * lower * upper, self.census.classes)[1:-1]
        hessian = np.empty((self.size, self.size))
        least = LEAST_CURVATURE * weights * np.abs(upper - lower)
        hessian[:width, :width] = X.gram(np.maximum(with_lower + with_upper, least))
        hessian[:width, width:] = -X.transpose_times(self.by_cut(with_lower, with_upper))
        hessian[width:, :width] = hessian[:width, width:].T
        own = self._totals(with_lower, with_upper) + np.append(between, 0) + np.append(0, between)
        hessian[width:, width:] = np.diag(own) - np.diag(between, 1) - np.diag(between, -1)
        return hessian

    def largest_moves(self, theta: Floats, steps: list[Floats]) -> Floats:
        """In lengths over which a row's slope decays, as ``TailCurvature`` counts them."""
        ends, width, moves = self._ends(theta), self.census.width, []
        rates = np.where(ends.ratios > 0, np.clip(np.abs(ends.decays), 1, _STEEPEST), 0.0)
        for step in steps:
            cuts = np.pad(step[width:, 0], 1)[self.whole.labels + np.array([[0], [1]])]
            moves.append((rates * np.abs(cuts - self.whole.X.times(step[:width])[:, 0])).max())
        return np.array(moves)

    def aliasing(self) -> Aliasing:
        return find_aliasing(self.rows, self.census, True)

    def constraints(self) -> tuple[Csr, Ints]:
        labels, last = self.whole.labels, self.census.classes - 1
        above, below = np.flatnonzero(labels > 0), np.flatnonzero(labels < last)
        X, cuts = self.whole.X.to_sparse(), sp.eye_array(last, format="csr")
        blocks = [[X[above], -cuts[labels[above] - 1]], [-X[below], cuts[labels[below]]]]
        return sp.block_array(blocks, format="csr", dtype=np.float64), np.concatenate([above, below])

    def cut_slopes(self, theta: Floats) -> Floats:
        """Each row's derivative in each cut, with its weight: shape (N, K − 1)."""
        lower, upper = self.whole.row_weights * self._ends(theta).ratios
        return self.by_cut(lower, -upper)

    def unit_scores(self, theta: Floats) -> Floats:
        slopes = self.cut_slopes(theta)
        return np.hstack([self.whole.X.to_dense() * -slopes.sum(axis=1, keepdims=True), slopes])

    def by_cut(self, lower: Floats, upper: Floats) -> Floats:
        """Shape (N, K − 1), with each row's two values at its own cuts."""
        rows, labels = np.arange(len(self.whole)), self.whole.labels
        spread = np.zeros((len(rows), self.census.classes + 1))
        spread[rows, labels], spread[rows, labels + 1] = lower, upper
        return np.ascontiguousarray(spread[:, 1:-1])

    def _totals(self, lower: Floats, upper: Floats) -> Floats:
        labels, classes = self.whole.labels, self.census.classes
        return np.asarray(np.bincount(labels, lower, classes)[1:] + np.bincount(labels, upper, classes)[:-1])

    def _ends(self, theta: Floats) -> _Ends:
        width = self.census.width
        cuts = with_ends(theta[width:, 0])[self.whole.labels + np.array([[0], [1]])]
        margins = cuts - chunk_scores(self.whole, theta[:width])[:, 0]
        logs, (densities, decays) = log_between(self.link, *margins), density(self.link, margins)
        with np.errstate(under="ignore"):
            return _Ends(logs, np.exp(densities - logs), decays)


@dataclass(frozen=True, kw_only=True)
class OrdinalLearner(JointLearner):
    """For three or more classes, which the study has in their order."""

    link: Link = "logit"

    def objective(self, study: Study) -> OrdinalObjective:
        whole = study.whole("", "")
        names = (*(term.name for term in study.encoding.terms), *cut_names(study.classes))
        parts = JointObjective.parts(study, replace(whole, X=whole.X.shifted(study.centre)), names)
        return OrdinalObjective(
            **parts, loss=LogisticLoss(), intercept=False, centre=study.centre, link=self.link
        )

    def scorer(self, theta: Floats, width: int) -> OrdinalScorer:
        return OrdinalScorer(theta[None, :width], np.zeros(1), self.link, cuts=theta[width:])
