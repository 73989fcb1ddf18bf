"""Matched sets: the exact likelihood of which rows are the cases, given how many each set has.

Give each row the chance p = σ(score + t) of being a case, independently. The likelihood is that of the
observed cases over the chance of so many, whatever t is. With t such that so many are expected, the second
chance is not small, and a discrete Fourier sum gives it and its derivatives to rounding. That takes as many
terms as the count has plausible values, so a large set costs rows × √cases and cannot overflow.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import DenseBlock, SparseBlock
from separatrix.blocks.base import Csr
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.datasets import Chunk, Response, Weighting
from separatrix.inference.design import Design, are_counts
from separatrix.learners.outcomes.joint import JointLearner, JointObjective
from separatrix.model.sample import MatchedSets
from separatrix.model.scorers import MatchedScorer
from separatrix.optimize.losses.base import LogisticLoss
from separatrix.optimize.objective import Point
from separatrix.optimize.passes import chunk_scores
from separatrix.separation.collinearity import Aliasing, find_aliasing
from separatrix.separation.culprits import Culprits
from separatrix.training.study import Study

_MOST_SUBJECTS = 20_000_000
_MOST_PAIRS = 20  # for each row; a set with more has an intercept of its own in the proof of separation


@dataclass(frozen=True, eq=False)
class Sets:
    """The sets that have both cases and controls, largest Fourier sum first.

    ``rows`` are positions in the study, set by set and cases first; one of weight 2 comes twice. Each set has
    a size, a count of ``cases``, a weight, and an odd number of ``frequencies``.
    """

    rows: Ints
    sizes: Ints
    cases: Ints
    weights: Floats
    frequencies: Ints
    summary: MatchedSets

    @classmethod
    def of(cls, study: Study) -> "Sets":
        """The sets of the column ``matched``."""
        name, response = study.roles.matched or "", study.response
        codes, weights = study.cases.rows.codes(name).codes, response.row_weights
        is_counted = response.weighting is Weighting.COUNTS and are_counts(response.weights)
        if is_counted and weights.sum() > _MOST_SUBJECTS:
            raise InputError(
                f"Matched sets may hold {_MOST_SUBJECTS:,} subjects, not {weights.sum():,.0f}. "
                "Fit a sample of the sets."
            )
        times = np.rint(weights).astype(np.intp) if is_counted else np.ones(len(codes), np.intp)
        sizes, cases = (np.bincount(codes, each).astype(np.intp) for each in (times, times * response.labels))
        is_mixed = (cases > 0) & (cases < sizes)
        if not is_mixed.any():
            raise InputError(
                f"No set of {name!r} has both a case and a control, so there is nothing to compare. Give "
                + option("matched")
                + " the column whose value a case shares with its controls.",
                kind="matched",
                column=name,
            )
        # Bernstein's inequality puts a count that far from its mean below rounding.
        reach = np.minimum(
            np.maximum(cases, sizes - cases) + 1, 28 + 9 * np.sqrt(cases * (1 - cases / np.maximum(sizes, 1)))
        )
        frequencies = reach.astype(np.intp) | 1
        order = np.flatnonzero(is_mixed)[np.argsort(-frequencies[is_mixed], kind="stable")]
        ranks = np.zeros(len(sizes), np.intp)
        ranks[order] = np.arange(len(order))
        kept = np.flatnonzero(is_mixed[codes])
        kept = kept[np.lexsort((-response.labels[kept], ranks[codes[kept]]))]
        summary = MatchedSets(len(order), int(np.count_nonzero(sizes)) - len(order), len(codes) - len(kept))
        sets = cls(
            kept.repeat(times[kept]),
            sizes[order],
            cases[order],
            np.ones(len(order)),
            frequencies[order],
            summary,
        )
        return (
            sets
            if is_counted
            else replace(sets, weights=sets.shared(weights, "Sampling weights weigh whole sets"))
        )

    @cached_property
    def starts(self) -> Ints:
        """Where each set begins among ``rows``."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> Ints:
        """The set of each of ``rows``."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def totals(self, values: Array) -> Array:
        """Each set's sum, from the values of the first so many sets' rows."""
        return np.add.reduceat(values, self.starts[: self.owners[len(values) - 1] + 1])

    def shared(self, values: Array, reason: str) -> Array:
        """Each set's one value, from a value for each row of the study."""
        first = values[self.rows[self.starts]]
        if (values[self.rows] != first[self.owners]).any():
            raise InputError(
                f"{reason}, but the rows of some set differ. Give each set one value.", kind="matched"
            )
        return first


class _Wave(NamedTuple):
    """One frequency, for the sets that have it: each row's ``1/(q + p·ω)``, ω, and each set's term."""

    inverses: Array
    turns: Array
    terms: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class MatchedObjective(JointObjective):
    """θ is β. The rows are those of ``sets``, each less the first of its set."""

    sets: Sets

    def null_parameters(self) -> Floats:
        return np.zeros(self.shape)

    def evaluate(self, theta: Floats, *, with_hessian: bool = False) -> Point:
        self.meter.charge(self.census.entries)
        value, slopes, hessian = self._derivatives(theta, with_hessian)
        return Point(theta, value, self.whole.X.transpose_times(slopes[:, None]), hessian)

    def _derivatives(self, theta: Floats, with_hessian: bool) -> tuple[float, Floats, Floats | None]:
        """The value, each row's derivative in its score, and the Hessian."""
        from scipy.special import expit

        sets, weights, is_case = self.sets, self.whole.row_weights, self.whole.labels == 1
        scores = self._tilted(chunk_scores(self.whole, theta)[:, 0])
        p, q = expit(scores), expit(-scores)
        chances = np.ones(len(sets.sizes))
        for wave in self._waves(p, q):
            chances[: len(wave.terms)] += wave.terms.real
        value = weights @ np.logaddexp(0, np.where(is_case, -scores, scores))
        value += sets.weights @ np.log(chances / sets.frequencies)
        shifts, variances = np.zeros(len(p)), p * q / chances[sets.owners]
        hessian = np.zeros((self.size, self.size))
        for inverses, turns, terms in self._waves(p, q):
            rows, shares = slice(len(inverses)), terms / chances[: len(terms)]
            spread, each = p[rows] * q[rows] * inverses, shares[sets.owners[rows]]
            shifts[rows] += (each * spread * (turns - 1)).real
            if with_hessian:
                variances[rows] += (each * spread * turns * inverses).real
                hessian += _gram(self._set_sums(spread * (turns - 1)), shares * sets.weights[: len(terms)])
        if with_hessian:
            hessian += _gram(self._matrix, variances * weights) - _gram(self._set_sums(shifts), sets.weights)
        slopes = weights * (np.where(is_case, -q, p) + shifts)
        return max(float(value), 0.0), slopes, hessian if with_hessian else None

    def _tilted(self, scores: Floats) -> Floats:
        """The scores, each set's shifted so that it expects as many cases as it has."""
        from scipy.special import expit

        sets = self.sets
        ranked = scores[np.lexsort((-scores, sets.owners))]
        is_top, edge = self.whole.labels == 1, sets.starts + sets.cases  # the cases come first too
        tilts, signs = -(ranked[edge - 1] + ranked[edge]) / 2, np.where(is_top, -1.0, 1.0)
        for _ in range(50):
            # What the top rows lack of being cases must equal what the others have. Logarithms keep both.
            strays = expit(signs * (ranked + tilts[sets.owners])) + 1e-300
            lack, excess = sets.totals(strays * is_top), sets.totals(strays * ~is_top)
            if not np.abs(errors := np.log(excess / lack)).max() > 1e-4:
                break
            slopes = sets.totals(
                strays * (1 - strays) / np.where(is_top, lack[sets.owners], excess[sets.owners])
            )
            tilts -= np.clip(errors / np.maximum(slopes, 0.5), -2, 2)
        return np.asarray(scores + tilts[sets.owners])

    def _waves(self, p: Floats, q: Floats) -> Iterator[_Wave]:
        """Half of the frequencies but zero. Each term is doubled, to stand for its conjugate too."""
        sets = self.sets
        for frequency in range(1, int(sets.frequencies[0]) // 2 + 1):
            count = int(np.count_nonzero(sets.frequencies > 2 * frequency))
            rows = slice(int(sets.starts[count - 1] + sets.sizes[count - 1]))
            unit = 2j * np.pi / sets.frequencies[:count]
            turns = np.exp(unit * frequency)[sets.owners[rows]]
            factors = q[rows] + p[rows] * turns
            back = np.exp(-unit * (frequency * sets.cases[:count] % sets.frequencies[:count]))
            yield _Wave(1 / factors, turns, 2 * back * np.multiply.reduceat(factors, sets.starts[:count]))

    @cached_property
    def _matrix(self) -> Any:
        return self.whole.X.stored()

    def _set_sums(self, values: Array) -> Any:
        """Σ value·x over each of the first sets, whose rows these values are for."""
        count = self.sets.owners[len(values) - 1] + 1
        pointers = np.append(self.sets.starts[:count], len(values))
        return (
            sp.csr_array((values, np.arange(len(values)), pointers), (count, len(self.whole))) @ self._matrix
        )

    def largest_moves(self, theta: Floats, steps: list[Floats]) -> Floats:
        """Within a set, since only differences there count."""
        changes, starts = self.whole.X.times(np.hstack(steps)), self.sets.starts
        return np.asarray(
            (np.maximum.reduceat(changes, starts) - np.minimum.reduceat(changes, starts)).max(axis=0)
        )

    def aliasing(self) -> Aliasing:
        if not self.size:
            return Aliasing.none(0, False)
        return find_aliasing(self.rows, self.census, False)

    def constraints(self) -> tuple[Csr, Ints]:
        """Each case less each control of its set; or, in a large set, each row against the set's own cut."""
        sets, X = self.sets, self.whole.X.to_sparse()
        controls = sets.sizes - sets.cases
        is_large = sets.cases * controls > _MOST_PAIRS * sets.sizes
        counts = np.where(is_large, 0, sets.cases * controls)
        owners = np.arange(len(counts)).repeat(counts)
        case, control = np.divmod(
            np.arange(counts.sum()) - (np.cumsum(counts) - counts)[owners], controls[owners]
        )
        pairs = X[sets.starts[owners] + case] - X[(sets.starts + sets.cases)[owners] + control]
        if not is_large.any():
            return pairs, owners
        rows = np.flatnonzero(is_large[sets.owners])
        signs = sp.diags_array(2.0 * self.whole.labels[rows] - 1)
        cuts = sp.eye_array(int(is_large.sum()), format="csr")[(np.cumsum(is_large) - 1)[sets.owners[rows]]]
        A = sp.block_array([[pairs, None], [signs @ X[rows], signs @ cuts]], format="csr")
        return A, np.concatenate([owners, sets.owners[rows]])

    def unit_scores(self, theta: Floats) -> Floats:
        sums = self._set_sums(self._derivatives(theta, False)[1])
        return np.asarray(sums.toarray() if sp.issparse(sums) else sums)


def _gram(matrix: Any, weights: Array) -> Floats:
    """The real part of ``matrixᵀ·diag(weights)·matrix``, for weights of any sign."""
    product = matrix.T @ (sp.diags_array(weights) @ matrix)
    return np.asarray((product.toarray() if sp.issparse(product) else product).real)


@dataclass(frozen=True, kw_only=True)
class MatchedLearner(JointLearner):
    """Conditional logistic regression. The second class is the case."""

    def objective(self, study: Study) -> MatchedObjective:
        sets, whole = Sets.of(study), study.whole("", "")
        X, response = whole.X.stored().astype(np.float64, copy=False), whole.response.take(sets.rows)
        # A column that no set varies in is then exactly zero, and a large one loses no digits.
        differences = X[sets.rows] - X[sets.rows[sets.starts][sets.owners]]
        block = SparseBlock(differences) if sp.issparse(differences) else DenseBlock(differences)
        rows = Chunk(block, Response(response.labels, sets.weights[sets.owners], offset=response.offset))
        parts = JointObjective.parts(study, rows, tuple(term.name for term in study.encoding.terms))
        return MatchedObjective(
            **parts, loss=LogisticLoss(), intercept=False, centre=np.zeros(X.shape[1]), sets=sets
        )

    def scorer(self, theta: Floats, width: int) -> MatchedScorer:
        return MatchedScorer(theta[None], np.zeros(1), "logit")

    def separation(self, culprits: Culprits) -> str:
        names, is_one = listing(culprits.names), len(culprits.names) == 1
        where = (
            "every set"
            if culprits.kind == "complete"
            else f"{culprits.rows:,} set{'s' * (culprits.rows != 1)}"
        )
        return (
            f"The matched sets are separated: {names} put{'s' * is_one} a case above a control in "
            f"{where}, and never below one, so "
            f"{'its estimate is' if is_one else 'their estimates are'} infinite"
        )

    def dependency(self, group: tuple[str, ...], aliased: list[str]) -> str:
        return super().dependency(group, aliased) + " within the sets"

    def design(self, study: Study, by_row: Design) -> Design:
        """A set is one observation, so it lies within one cluster and one stratum."""
        sets, roles = Sets.of(study), study.roles

        def of_sets(name: str) -> Array:
            return sets.shared(study.groups(name), f"A set must lie within one group of {name!r}")

        return Design.of(
            by_row.errors.cov,
            rows=len(sets.sizes),
            weights=sets.weights,
            clusters={name: of_sets(name) for name in roles.named("cluster")},
            strata=None if roles.strata is None else of_sets(roles.strata),
            sampling=roles.sampling_weights is not None,
        )
