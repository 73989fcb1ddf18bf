"""Average marginal effects: each column's effect on the probabilities, with errors by the delta method."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from separatrix.blocks import Block, DenseBlock
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.encoding import check_weights
from separatrix.encoding.basis import widen
from separatrix.inference.evidence import Evidence, Part, infinite_signs, scored
from separatrix.inference.revisit import Request, gather
from separatrix.inference.summary_table import Estimates, Summary, critical_value, flattened, standard_errors
from separatrix.model.model import Model
from separatrix.optimize.passes import sum_rows

_STEP = 1e-5  # of a column's spread, to differentiate its basis terms


class _Effect(NamedTuple):
    """A term's effect on each class, its gradient (rows of θ, outputs, classes), and the terms it moves."""

    term: int
    values: Floats
    gradient: Floats | None
    moved: list[int]


def marginal_effects(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    level: float = 0.95,
    cov: str = "model",
    groups: Any = None,
) -> Summary:
    """The arguments are those of ``LogisticRegression.marginal_effects``."""
    critical_value(level)
    is_plain = y is None and cov == "model" and groups is None
    evidence = gather(model, Request() if is_plain else Request(X, y, sample_weight, cov, groups))
    part = evidence.single_part("Marginal effects")
    block, scores = scored(model, X, training=y is not None)
    weights = check_weights(sample_weight, block.shape[0])
    if weights is None:
        weights = np.ones(block.shape[0])
    elif not weights.all():
        kept = np.flatnonzero(weights)
        block, scores, weights = block.take(kept), scores[kept], weights[kept]
    if not len(weights):
        raise InputError(option("X") + " has no rows to average over. Pass one or more.")
    root = part.fit.covariance_root()
    terms, values, errors, notes = [], [], [], []
    for effect in _Averager(model, part, block, scores, weights / weights.sum(), root is not None).effects():
        note = _caveat(part, effect)
        blank = np.full(len(effect.values), np.nan)
        terms.append(model.encoding.terms[effect.term].name)
        values.append(blank if note == "aliased" else effect.values)
        notes.append([note] * len(blank))
        if note or root is None or effect.gradient is None:
            errors.append(blank)
        else:
            errors.append(standard_errors(np.tensordot(effect.gradient, root, ([0, 1], [0, 1]))))
    classes = model.classes[-part.theta.shape[1] :]
    shape, interval = (len(terms), len(classes)), None if root is None else evidence.interval
    estimates = Estimates(
        np.reshape(values, shape), np.reshape(errors, shape), np.array(notes, object).reshape(shape)
    )
    columns = flattened(terms, classes, estimates.wald(level, tested=interval != "laplace"))
    subject = repr(classes.tolist()[0]) if len(classes) == 1 else "each class"
    title = f"{model.estimator}: average marginal effects on the probability of {subject}"
    remarks = tuple(_notes(evidence, interval, columns["note"]))
    return Summary(title, level, interval, None, {"rows": len(weights)}, remarks, columns)


def _notes(evidence: Evidence, interval: str | None, caveats: Array) -> Iterator[str]:
    """The notes under a table of marginal effects."""
    model = evidence.model
    yield (
        "A number's effect is the slope of the probability for each unit. A level's is the change from the "
        "column's first level."
    )
    if model.encoding.basis is not None:
        yield "Slopes include the column's basis terms, and true-or-false columns count as numbers."
    yield from evidence.notes(interval)
    if (caveats == "separated").any():
        yield "An effect marked separated rests on an infinite coefficient, so it has no standard error."
    if evidence.parts[0].fit.aliased is not None and len(evidence.parts[0].fit.aliased):
        yield "The terms that determine an aliased one cannot change alone: read their effects with care."
    if model.prior is not None:
        yield "The probabilities are under the model's new prior, which is treated as known."


def _caveat(part: Part, effect: _Effect) -> str:
    if part.fit.aliased is not None and effect.term in part.fit.aliased:
        return "aliased"
    signs = infinite_signs(part.fit, 0)
    return "separated" if signs is not None and signs[effect.moved].any() else ""


@dataclass(frozen=True, eq=False)
class _Probabilities:
    """The probabilities of the classes shown (the second of two, else all), with shape (N, outputs).

    ``slope`` and ``curvature`` are the derivatives of two classes' log-odds in the score.
    """

    probabilities: Floats
    rest: Floats
    slope: Floats | float = 1.0
    curvature: Floats | float = 0.0

    @classmethod
    def at(cls, model: Model, scores: Floats) -> "_Probabilities":
        """At these scores, under the prior in force."""
        probabilities = model.probabilities(scores)
        if scores.shape[1] > 1:
            return cls(probabilities, 1 - probabilities)
        if model.linear.link == "logit":
            return cls(probabilities[:, 1:], probabilities[:, :1])
        from scipy.special import erfcx

        rising, falling = (math.sqrt(2 / math.pi) / erfcx(sign * scores / math.sqrt(2)) for sign in (-1, 1))
        curvature = falling * (falling - scores) - rising * (rising + scores)
        return cls(probabilities[:, 1:], probabilities[:, :1], rising + falling, curvature)

    def jacobian(self) -> Floats:
        """Each probability's derivative in each score: symmetric, of shape (N, outputs, outputs)."""
        outputs = np.arange(self.probabilities.shape[1])
        jacobian = -self.probabilities[:, :, None] * self.probabilities[:, None, :]
        jacobian[:, outputs, outputs] = self.probabilities * self.rest * self.slope
        return jacobian

    def along(self, changes: Floats) -> tuple[Floats, Floats]:
        """The probabilities' slopes as the scores move by ``changes``, and those slopes' own Jacobian."""
        p = self.probabilities
        if p.shape[1] == 1:
            spread = p * self.rest * changes
            second = (self.rest - p) * self.slope**2 + self.curvature
            return spread * self.slope, (spread * second)[:, :, None]
        relative = changes - (p * changes).sum(axis=1, keepdims=True)
        slopes = p * relative
        return slopes, self.jacobian() * relative[:, None, :] - slopes[:, :, None] * p[:, None, :]


@dataclass(frozen=True, eq=False)
class _Averager:
    """Effects over the rows of ``block``, each counting by its share."""

    model: Model
    part: Part
    block: Block
    scores: Floats
    shares: Floats
    with_gradients: bool

    def effects(self) -> Iterator[_Effect]:
        """In the order of the terms. Basis terms count towards their columns."""
        encoding = self.model.encoding
        for (role, columns), run in groupby(
            enumerate(encoding.terms), lambda at: (at[1].role, at[1].columns)
        ):
            terms = [term for term, _ in run]
            if role == "level":
                yield from self._changes(terms, encoding.term_map[columns[0]].reference is not None)
            elif role == "indicator" or (role == "boolean" and encoding.basis is None):
                yield from self._changes(terms, from_zero=True)
            elif role != "basis":
                yield from map(self._slope, terms)

    @cached_property
    def _centred(self) -> Block:
        return self.block.shifted(self.part.centre)

    @cached_property
    def _fitted(self) -> _Probabilities:
        return _Probabilities.at(self.model, self.scores)

    @cached_property
    def _jacobian(self) -> Floats:
        return self._fitted.jacobian() * self.shares[:, None, None]

    def _summed(self, by_score: Floats) -> Floats:
        """The gradient in θ of what has these derivatives in each row's scores."""
        total = sum_rows(
            self._centred, by_score.reshape(len(by_score), -1), len(self.part.theta) > self.block.shape[1]
        )
        return total.reshape(-1, *by_score.shape[1:])

    def _slope(self, term: int) -> _Effect:
        coefficients, (others, slopes) = self.model.linear.coefficients.T, self._basis_slopes(term)
        changes = coefficients[term, None] + (0 if slopes is None else slopes.times(coefficients[others]))
        values, by_score = self._fitted.along(changes)
        gradient = None
        if self.with_gradients:
            gradient = self._summed(by_score * self.shares[:, None, None])
            gradient[term] += self._jacobian.sum(axis=0)
            if slopes is not None:
                through = slopes.transpose_times(self._jacobian.reshape(len(values), -1))
                gradient[others] += through.reshape(-1, *gradient.shape[1:])
        return _Effect(term, self.shares @ values, gradient, [term, *others.tolist()])

    @cached_property
    def _numbers(self) -> Floats:
        return self.block.take_terms(self.model.encoding.term_map.numbers).to_dense()

    def _basis_slopes(self, term: int) -> tuple[Ints, Block | None]:
        """The basis terms made from a numeric column's term, and their derivatives in it on each row."""
        encoding = self.model.encoding
        if encoding.basis is None or term not in encoding.term_map.numbers:
            return np.zeros(0, int), None
        column = int(encoding.term_map.numbers.searchsorted(term))
        values = self._numbers[:, column]
        distances = np.abs(values - np.median(values))
        spread = np.median(distances[distances > 0]) if distances.any() else abs(values[0]) or 1.0
        step = np.maximum(_STEP * np.maximum(spread, distances), 4 * np.spacing(np.abs(values)))
        above, below = self._numbers.copy(), self._numbers.copy()
        above[:, column] += step
        below[:, column] -= step
        rises = (widen(above, None, encoding.basis) - widen(below, None, encoding.basis))[
            :, encoding.n_numeric :
        ]
        moved = np.flatnonzero(rises.any(axis=0))
        return encoding.term_map.basis[moved], DenseBlock(rises[:, moved] / (above - below)[:, column, None])

    def _changes(self, terms: list[int], from_zero: bool) -> Iterator[_Effect]:
        """Every row at each level in turn, against every row at the first level."""
        own = np.zeros(self.model.linear.coefficients.T.shape)
        own[terms] = self.model.linear.coefficients.T[terms]
        rest = self.scores - self._centred.times(own)
        baseline = [] if from_zero else terms[:1]
        base_values, base_gradient = self._averages(rest, terms, baseline)
        for term in terms[len(baseline) :]:
            values, gradient = self._averages(rest, terms, [term])
            change = None if gradient is None or base_gradient is None else gradient - base_gradient
            yield _Effect(term, values - base_values, change, [term, *baseline])

    def _averages(self, rest: Floats, terms: list[int], ones: list[int]) -> tuple[Floats, Floats | None]:
        """The mean probabilities and their gradient, with ``terms`` zero on every row except for ``ones``."""
        setting = np.isin(terms, ones) - self.part.centre[terms]
        changed = _Probabilities.at(self.model, rest + self.model.linear.coefficients[:, terms] @ setting)
        if not self.with_gradients:
            return self.shares @ changed.probabilities, None
        by_score = changed.jacobian() * self.shares[:, None, None]
        gradient = self._summed(by_score)
        gradient[terms] = setting[:, None, None] * by_score.sum(axis=0)
        return self.shares @ changed.probabilities, gradient
