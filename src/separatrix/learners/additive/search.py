"""Choosing an additive model's terms and their priors, by backfitting on binned rows.

Each term in turn takes a Newton step on the sums of its cells, with the variances that those sums favour.
That would crawl where columns are correlated, so each sweep starts with a step on all the slopes at once.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, softmax

from separatrix.core import progress
from separatrix.core.arrays import Floats, Ints
from separatrix.learners.additive.evidence import Priors, log_evidence
from separatrix.learners.additive.features import Feature
from separatrix.learners.additive.shapes import Axis, main_term, pair_term, rough_promise
from separatrix.learners.additive.terms import Posterior, Term

_LONGEST_STEP = 2.0  # in a score, beyond which the quadratic model is not trusted
_FURTHEST_PULL = 30.0  # in a score: the most that one row asks for, however wrongly it is now placed
_LEAST_VARIANCE = 1e-6
_PAIR_ROUNDS, _SPARE_PAIRS = 2, 10
_MOST_PAIRED = 50  # columns, of those with the largest effects
_LEAST_GAIN = 4e-4  # of the log loss: a pair that saves less is not worth reading
_FAINT, _FAINT_TERM = 1.5e-3, 1.5  # of the log loss for all dropped columns, and in nats for each
_CELLS_AT_ONCE = 1 << 16


class Search:
    """The terms so far. ``weights`` are positive, and count as observations."""

    def __init__(self, features: list[Feature], labels: Ints, weights: Floats, classes: int) -> None:
        self.features, self.labels, self.weights = features, labels, weights
        self.outputs = 1 if classes == 2 else classes
        shares = np.log(np.bincount(labels, weights, classes).clip(1e-9 * weights.sum()))
        self.base = np.diff(shares) if classes == 2 else shares - shares.mean()
        self.scores = np.repeat(self.base[:, None], len(labels), axis=1)
        self.mains = [main_term(feature, self.outputs, weights.sum()) for feature in features]
        self.pairs: list[tuple[Axis, Axis, Term]] = []
        self.priors = Priors()
        self._targets = labels == np.arange(classes - self.outputs, classes)[:, None]
        # Each class moves as if the others stood still, so together they would go up to twice too far.
        self._pace = 1.0 if classes == 2 else 0.7
        sloped = (term for term in self.mains if term.parts and term.parts[0].kind == "slope")
        self._slopes = {term: np.zeros(self.outputs) for term in sloped}
        self.slope_doubts: dict[Term, Floats] = {}
        for term in self._sloped:
            term.parts[0].variance = 0.1

    def settle(self, sweeps: int) -> None:
        """Update every term so many times."""
        for sweep in range(sweeps):
            progress.report(f"choosing curves and {len(self.pairs)} pairs: sweep {sweep + 1} of {sweeps}")
            for _ in range(1 if self.slope_doubts else 3):
                self._update_slopes()
            for feature, term in zip(self.features, self.mains, strict=True):
                self._update(term, feature.direction)
            for *_, term in self.pairs:
                self._update(term)
            self.priors.learn(part for term in self.mains for part in term.parts)
        self.pairs = [pair for pair in self.pairs if pair[2].active]

    def add_pairs(self, most: int, named: Sequence[tuple[int, int]] | None) -> None:
        """Add the pairs that pay, best first: among those ``named``, or among all."""
        wanted = combinations(self._strongest(), 2) if named is None else named
        axes: dict[int, Axis] = {}
        candidates = []
        for pair in wanted:
            axes |= {at: Axis.of(self.features[at], self.mains[at]) for at in pair if at not in axes}
            if all(np.count_nonzero(axes[at].shares) > 1 for at in pair):
                candidates.append((axes[pair[0]], axes[pair[1]]))
        # The best of many pairs of noise has a Bayes factor of about their number.
        bar = -np.inf if named else max(np.log(max(len(candidates), 8)), _LEAST_GAIN * self._loss())
        for _ in range(_PAIR_ROUNDS):  # some show only once the strongest are in
            progress.report(f"ranking {len(candidates):,} pairs")
            guesses = np.array([rough_promise(*pair, *self._pair_sums(*pair)) for pair in candidates]).round(
                7
            )
            leading = [candidates[at] for at in np.argsort(-guesses, kind="stable")[: most + _SPARE_PAIRS]]
            promises = {pair: round(self._promise(*pair)[1], 7) for pair in leading}
            before = len(self.pairs)
            for pair in sorted(
                (pair for pair in leading if promises[pair] > bar), key=lambda p: -promises[p]
            ):
                term, promise = self._promise(*pair)
                if promise > bar and len(self.pairs) < most:
                    self._update(term)
                    self._update(term)
                    self.pairs.append((pair[0], pair[1], term))
                    candidates.remove(pair)
            if len(self.pairs) == before:
                return
            self.settle(2)

    def drop_faint(self) -> None:
        """Leave out the columns that do least, for as long as the loss barely notices."""
        curvatures, room = self._derivatives[1], _FAINT * self._loss()
        centred = {
            term: term.values - (term.values @ feature.shares)[:, None]
            for feature, term in zip(self.features, self.mains, strict=True)
        }
        costs = {
            term: float((self.sums(term)[0] * np.square(centred[term])).sum()) / 2 for term in self.mains
        }
        removed = np.zeros_like(self.scores)
        for term in sorted(self.mains, key=lambda term: round(costs[term], 9)):
            removed += centred[term].take(term.codes, axis=1)
            if costs[term] > _FAINT_TERM * self.outputs or (curvatures * np.square(removed)).sum() / 2 > room:
                return
            self._move(term, -centred[term])
            term.parts, term.steps, term.sides = [], [], None
            self._slopes.pop(term, None)
            self.slope_doubts.pop(term, None)

    @property
    def _sloped(self) -> list[Term]:
        return list(self._slopes)

    def sums(self, term: Term) -> tuple[Floats, Floats]:
        """The curvature of the loss in each of the term's values, and the pull on it from zero."""
        curvatures, residuals = self._by_cell(term.codes, term.values.shape[1])
        return curvatures, residuals + curvatures * term.values

    def _pair_sums(self, first: Axis, second: Axis) -> tuple[Floats, Floats]:
        return self._by_cell(first.cells_with(second), first.size * second.size)

    def _by_cell(self, codes: Ints, size: int) -> tuple[Floats, Floats]:
        codes = codes.astype(np.intp)
        residuals, curvatures = (
            [np.bincount(codes, line, size) for line in each] for each in self._derivatives
        )
        return np.array(curvatures), np.array(residuals)

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats]:
        chances = self._chances()
        residuals = self._targets - chances
        # A row far on the wrong side has no curvature, and would pass for boundless evidence of every part.
        curvatures = np.maximum(chances * (1 - chances), np.square(residuals) / _FURTHEST_PULL) + 1e-9
        return residuals * self.weights, curvatures * self.weights

    def _chances(self) -> Floats:
        return np.asarray(expit(self.scores) if self.outputs == 1 else softmax(self.scores, axis=0))

    def _loss(self) -> float:
        chances = self._chances()
        own = (
            np.abs(~self._targets[0] - chances[0]) if self.outputs == 1 else (chances * self._targets).sum(0)
        )
        return float(-self.weights @ np.log(own.clip(1e-15)))

    def _strongest(self) -> list[int]:
        sizes = []
        for feature, term in zip(self.features, self.mains, strict=True):
            centred = term.values - (term.values @ feature.shares)[:, None]
            sizes.append(round(float((np.square(centred) @ feature.shares).sum()), 9))
        return sorted(np.argsort(-np.array(sizes), kind="stable")[:_MOST_PAIRED].tolist())

    def _promise(self, first: Axis, second: Axis) -> tuple[Term, float]:
        term = pair_term(first, second, self.outputs)
        return term, term.promise(*self.sums(term))

    def _update(self, term: Term, direction: int = 0) -> None:
        if not (term.parts or term.sides):
            return
        curvatures, pulls = self.sums(term)
        posterior: Posterior = term.choose(curvatures, pulls, self.priors)
        values = posterior.values
        if direction:
            rising = isotonic_regression(direction * values[0, :-1], weights=curvatures[0, :-1] + 1e-12)
            values[0, :-1] = direction * rising.x
        if term in self._slopes:
            slope = posterior.coefficients[:, 1] * np.sqrt(term.parts[0].variance)
            self._slopes[term] += self._pace * (slope - self._slopes[term])
        # The way back to zero is always open: a slope may have thrown a long tail far out.
        least, most = np.minimum(-_LONGEST_STEP, -term.values), np.maximum(_LONGEST_STEP, -term.values)
        self._move(term, (self._pace * (values - term.values)).clip(least, most))

    def _move(self, term: Term, change: Floats) -> None:
        term.values += change
        self.scores += change.take(term.codes, axis=1)
        vars(self).pop("_derivatives", None)

    def _update_slopes(self) -> None:
        if not self._sloped:
            return
        parts = [term.parts[0] for term in self._sloped]
        hessians, residuals = self._slope_sums()
        present = np.c_[np.array(list(self._slopes.values())).T, np.zeros(self.outputs)]
        pulls = residuals + (hessians @ present[..., None])[..., 0]
        variances = np.array([part.variance for part in parts]).clip(_LEAST_VARIANCE)
        for round_ in range(4):
            covariances = np.linalg.inv(hessians + np.diag(np.r_[1 / variances, 1e-4]))
            means, doubts = (covariances @ pulls[..., None])[..., 0], covariances.diagonal(0, 1, 2)[:, :-1]
            if round_ == 3:
                break
            # What the data says of each slope once the others are integrated out.
            curvatures = (1 / doubts - 1 / variances).clip(0)
            for part, evidence in zip(
                parts, log_evidence(curvatures, means[:, :-1] / doubts).sum(1).T, strict=True
            ):
                part.evidence = evidence
            self.priors.learn(parts)
            found = [self.priors.variance(*each) for each in zip(parts, curvatures.T, strict=True)]
            variances = np.sqrt(variances * np.clip(found, _LEAST_VARIANCE, None))
        changes = self._pace * (means - present)
        alone = 1 / (hessians.diagonal(0, 1, 2)[:, :-1] + 1 / variances)
        self._step_slopes(changes)
        for j, (term, part) in enumerate(zip(self._sloped, parts, strict=True)):
            part.variance = float(variances[j])
            self.slope_doubts[term] = (doubts[:, j] - alone[:, j]).clip(0)

    def _step_slopes(self, changes: Floats) -> None:
        """Move the slopes and the constant, less far if that would raise the loss by much."""
        moves = [changes[:, j, None] * term.parts[0].atoms.T for j, term in enumerate(self._sloped)]
        step = changes[:, -1:] + sum(
            move.take(t.codes, axis=1) for move, t in zip(moves, self._sloped, strict=True)
        )
        before, start, length = self._loss(), self.scores, 1.0
        for length in 0.5 ** np.arange(8):
            self.scores = start + length * step
            if self._loss() < before + len(moves) * self.outputs:
                break
        self.base = self.base + length * changes[:, -1]
        for j, (term, move) in enumerate(zip(self._sloped, moves, strict=True)):
            term.values += length * move
            self._slopes[term] += length * changes[:, j]
        vars(self).pop("_derivatives", None)

    def _slope_sums(self) -> tuple[Floats, Floats]:
        """For each score, the Hessian and the residuals' sums over the slopes and a constant."""
        residuals, curvatures = self._derivatives
        count = len(self._sloped) + 1
        hessians, sums = np.zeros((self.outputs, count, count)), np.zeros((self.outputs, count))
        run = max(_CELLS_AT_ONCE // count, 512)
        for start in range(0, len(self.labels), run):
            rows = slice(start, start + run)
            columns = np.ones((count, len(self.labels[rows])))
            for column, term in zip(columns, self._sloped, strict=False):
                term.parts[0].atoms[:, 0].take(term.codes[rows], out=column)
            sums += residuals[:, rows] @ columns.T
            for hessian, curvature in zip(hessians, curvatures[:, rows], strict=True):
                scaled = columns * np.sqrt(curvature)
                hessian += scaled @ scaled.T
        return hessians, sums
