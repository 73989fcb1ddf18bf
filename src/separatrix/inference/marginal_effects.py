"""Average marginal effects: each column's pull on the probabilities, with errors by the delta method."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from separatrix.blocks import Block, DenseBlock
from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.encoding import CategoricalColumn, check_weights
from separatrix.encoding.basis import widen
from separatrix.inference.contrasts import Part, infinite_signs, lengths
from separatrix.inference.derivatives import Response, single_part
from separatrix.inference.evidence import Request, gather
from separatrix.inference.summary_notes import effect_notes
from separatrix.inference.summary_table import Summary, critical_value, flattened, wald_columns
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
    part = single_part(model, evidence, "Marginal effects")
    block = model.encoding.encode(X, owner=model.estimator, training=y is not None)
    weights = check_weights(sample_weight, block.shape[0])
    if weights is None:
        weights = np.ones(block.shape[0])
    elif not weights.all():
        block, weights = block.take(np.flatnonzero(weights)), weights[weights > 0]
    if not len(weights):
        raise InputError("X has no rows to average over. Pass one or more.")
    root = part.fit.covariance_root()
    terms, values, errors, notes = [], [], [], []
    for effect in _Averager(model, part, block, weights / weights.sum(), root is not None).effects():
        note = _caveat(part, effect)
        blank = np.full(len(effect.values), np.nan)
        terms.append(model.encoding.terms[effect.term].name)
        values.append(blank if note == "aliased" else effect.values)
        notes.append([note] * len(blank))
        if note or root is None or effect.gradient is None:
            errors.append(blank)
        else:
            errors.append(lengths(np.tensordot(effect.gradient, root, ([0, 1], [0, 1]))))
    classes = model.classes[-part.theta.shape[1] :]
    shape, interval = (len(terms), len(classes)), None if root is None else evidence.interval
    figures = wald_columns(
        np.reshape(values, shape), np.reshape(errors, shape), level, tested=interval != "laplace"
    )
    columns = flattened(terms, classes, figures | {"note": np.array(notes, object).reshape(shape)})
    subject = repr(classes.tolist()[0]) if len(classes) == 1 else "each class"
    title = f"{model.estimator}: average marginal effects on the probability of {subject}"
    remarks = tuple(effect_notes(model, evidence, interval, columns["note"]))
    return Summary(title, level, interval, None, {"rows": len(weights)}, remarks, columns)


def _caveat(part: Part, effect: _Effect) -> str:
    if part.fit.aliased is not None and effect.term in part.fit.aliased:
        return "aliased"
    signs = infinite_signs(part.fit, 0)
    return "separated" if signs is not None and signs[effect.moved].any() else ""


@dataclass(frozen=True, eq=False)
class _Averager:
    """Effects over the rows of ``block``, each counting by its share."""

    model: Model
    part: Part
    block: Block
    shares: Floats
    with_gradients: bool

    def effects(self) -> Iterator[_Effect]:
        """In the order of the terms. Basis terms count towards their columns."""
        encoding = self.model.encoding
        levelled = {c.name: c for c in encoding.source_columns if isinstance(c, CategoricalColumn)}
        for (role, columns), run in groupby(
            enumerate(encoding.terms), lambda at: (at[1].role, at[1].columns)
        ):
            terms = [term for term, _ in run]
            if role == "level":
                yield from self._changes(terms, levelled[columns[0]].has_reference)
            elif role == "indicator" or (role == "boolean" and encoding.basis is None):
                yield from self._changes(terms, from_zero=True)
            elif role != "basis":
                yield from map(self._slope, terms)

    @cached_property
    def _centred(self) -> Block:
        return self.block.shifted(self.part.centre)

    @cached_property
    def _response(self) -> Response:
        return Response.at(self.model, self.model.linear.scores(self.block))

    @cached_property
    def _jacobian(self) -> Floats:
        return self._response.jacobian() * self.shares[:, None, None]

    def _summed(self, by_score: Floats) -> Floats:
        """The gradient in θ of what has these derivatives in each row's scores."""
        total = sum_rows(
            self._centred, by_score.reshape(len(by_score), -1), len(self.part.theta) > self.block.shape[1]
        )
        return total.reshape(-1, *by_score.shape[1:])

    def _slope(self, term: int) -> _Effect:
        coefficients, (others, slopes) = self.model.linear.coefficients.T, self._basis_slopes(term)
        changes = coefficients[term, None] + (0 if slopes is None else slopes.times(coefficients[others]))
        values, by_score = self._response.along(changes)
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
        return np.asarray(self.block.to_sparse()[:, : self.model.encoding.n_numeric].toarray())

    def _basis_slopes(self, column: int) -> tuple[Ints, Block | None]:
        """The basis terms made from a numeric column, and their derivatives in it on each row."""
        encoding = self.model.encoding
        if encoding.basis is None or column >= encoding.n_numeric:
            return np.zeros(0, int), None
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
        positions = np.flatnonzero(encoding.numeric)[encoding.n_numeric :]
        return positions[moved], DenseBlock(rises[:, moved] / (above - below)[:, column, None])

    def _changes(self, terms: list[int], from_zero: bool) -> Iterator[_Effect]:
        """Every row at each level in turn, against every row at the first level."""
        scorer = self.model.linear
        others = scorer.coefficients.copy()
        others[:, terms] = 0
        rest = replace(scorer, coefficients=others).scores(self.block)
        baseline = [] if from_zero else terms[:1]
        base_values, base_gradient = self._averages(rest, terms, baseline)
        for term in terms[len(baseline) :]:
            values, gradient = self._averages(rest, terms, [term])
            change = None if gradient is None or base_gradient is None else gradient - base_gradient
            yield _Effect(term, values - base_values, change, [term, *baseline])

    def _averages(self, rest: Floats, terms: list[int], ones: list[int]) -> tuple[Floats, Floats | None]:
        """The mean probabilities and their gradient, with ``terms`` zero on every row except for ``ones``."""
        setting = np.isin(terms, ones) - self.part.centre[terms]
        response = Response.at(self.model, rest + self.model.linear.coefficients[:, terms] @ setting)
        if not self.with_gradients:
            return self.shares @ response.probabilities, None
        by_score = response.jacobian() * self.shares[:, None, None]
        gradient = self._summed(by_score)
        gradient[terms] = setting[:, None, None] * by_score.sum(axis=0)
        return self.shares @ response.probabilities, gradient
