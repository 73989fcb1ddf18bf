"""Mean probabilities, with their gradients, had every row held some value in a column.

The rows are encoded again with that value, which carries it into every interaction, spline and offset.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import Block, CategoricalBlock, DenseBlock, SparseBlock
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import DataWarning, InputError, warn
from separatrix.core.messages import option
from separatrix.encoding import CategoricalColumn, Column, check_weights, match_labels
from separatrix.encoding.alignment import in_row_order
from separatrix.encoding.cells import Cells, Coded, Numbers, Unit, as_numbers, code_array
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.formula import FormulaOffset, FormulaTerm
from separatrix.encoding.formula.expression import sources_within
from separatrix.encoding.inputs import Frame, Matrix
from separatrix.inference.evidence import Evidence, Part, scored
from separatrix.inference.revisit import Request, gather
from separatrix.model.model import Model
from separatrix.model.ordinal import OrdinalScorer, OrdinalSlopes
from separatrix.optimize.passes import sum_rows
from separatrix.training.gaps import find_gaps
from separatrix.training.inputs import indexable, take_rows

_STEP = 1e-5  # of a column's spread, to differentiate the terms made from it
_JUMP = 0.1  # of a term's size, over one such step


class Average(NamedTuple):
    """A figure for each class shown, and its gradient (rows of θ, outputs, classes) if there are errors."""

    values: Floats
    gradient: Floats | None

    def less(self, other: "Average") -> "Average":
        """The difference."""
        gradient = None if self.gradient is None or other.gradient is None else self.gradient - other.gradient
        return Average(self.values - other.values, gradient)

    def mapped(self, values: Floats, slopes: Floats) -> "Average":
        """A function of each figure, given by its ``values`` and ``slopes``."""
        return Average(values, None if self.gradient is None else self.gradient * slopes)


@dataclass(frozen=True, eq=False)
class Population:
    """The rows that are averaged over, each by its share, and the ``remarks`` on how those were found."""

    evidence: Evidence
    part: Part
    X: Any
    block: Block
    scores: Floats
    shares: Floats
    remarks: tuple[str, ...]

    @classmethod
    def of(cls, model: Model, request: Request, what: str) -> "Population":
        """The rows of ``request``, which are taken to be those of the fit only if it has their labels."""
        y, sample_weight = in_row_order(request.X, request.y, request.sample_weight)
        request = replace(request, y=y, sample_weight=sample_weight)
        is_plain = request.y is None and not request.is_robust
        evidence = gather(model, Request() if is_plain else request)
        part = evidence.single_part(what)
        X, count = indexable(request.X)
        given = check_weights(request.sample_weight, count)
        weights = np.ones(count) if given is None else given
        if model.left_out is not None:
            weights = weights * ~find_gaps(X, request.y, model.encoding.needed_columns)[0]
        if not len(kept := np.flatnonzero(weights)):
            raise InputError(option("X") + " has no rows to average over. Pass one or more.")
        X, weights = (X, weights) if len(kept) == count else (take_rows(X, kept), weights[kept])
        if model.prior is not None and request.y is not None:
            labels = match_labels(take_rows(request.y, kept), model.classes)
            weights = weights * model.prior[labels] / np.bincount(labels, weights)[labels]
        remarks = _remarks(evidence, request, len(kept))
        return cls(
            evidence, part, X, *scored(model, X, training=not is_plain), weights / weights.sum(), remarks
        )

    @property
    def model(self) -> Model:
        """The model."""
        return self.evidence.model

    def moved_by(self, names: Sequence[str]) -> Ints:
        """The terms that are made from the values of these columns."""
        return np.array(sorted({term for name in names for term in self._made_from.get(name, ())}), np.intp)

    def numbers(self, column: Column) -> Floats:
        """A numeric column's cells, with NaN in its gaps."""
        if isinstance(source := self._source, LocatedFrame):
            return np.asarray(source.numbers(column.name, cast(Unit, column.holds)), np.float64)
        cells = source[:, [self.model.encoding.term_map.position(column.name)]]
        return np.asarray(cells.toarray() if sp.issparse(cells) else cells, np.float64)[:, 0]

    @cached_property
    def as_observed(self) -> Average:
        """The mean probabilities of the rows as they are."""
        gradient = self._summed(self._jacobian) if self._has_errors else None
        return Average(self.shares @ self._fitted.probabilities, gradient)

    def at(self, settings: Mapping[str, Any]) -> Average:
        """With each named column set to a number, or to a level, where None is that of the gaps."""
        moved = self.moved_by(list(settings))
        return self.with_terms(moved, self._encoded(settings, moved), self._offset_shift(settings))

    def with_terms(self, moved: Ints, terms: Block, offset_shift: Floats | float = 0.0) -> Average:
        """With these values for the terms ``moved``."""
        coefficients, terms = self.part.theta[moved], terms.shifted(self.part.centre[moved])
        shift = terms.times(coefficients) - self._centred.take_terms(moved).times(coefficients)
        changed = _Probabilities.at(self.model, self.scores + shift + offset_shift)
        gradient = None
        if self._has_errors:
            by_score = changed.jacobian() * self.shares[:, None, None]
            gradient = self._summed(by_score)
            gradient[moved] = _summed(terms, by_score[:, : coefficients.shape[1]], intercept=False)
        return Average(self.shares @ changed.probabilities, gradient)

    def slope(self, column: Column) -> Average | None:
        """The mean derivative in a numeric column; None if a term steps with it, as at a cut."""
        moved = self.moved_by([column.name])
        if self._is_plain(column.name) and column.name not in self.model.encoding.offset_sources:
            return self.slope_of_terms(moved, DenseBlock(np.ones((len(self.shares), 1))))
        values, encoding = self.numbers(column), self.model.encoding
        factors = (f for group in encoding.derived if isinstance(group, FormulaTerm) for f in group.factors)
        if any(column.name in sources_within("cut", factor.expression) for factor in factors):
            return None  # a step from the last break would leave the bins
        if (gaps := np.isnan(values)).any():
            own = [term for term in moved if encoding.terms[term].name == column.name]
            filled = self.block.take_terms(np.array(own)).to_dense()[:, 0] if own else np.nanmean(values)
            values = np.where(gaps, filled, values)
        distances = np.abs(values - np.median(values))
        spread = np.median(distances[distances > 0]) if distances.any() else abs(values[0]) or 1.0
        step, least = _STEP * np.maximum(spread, distances), -np.inf
        if encoding.derived and values.min() >= 0:  # a root or a logarithm ends at zero
            step, least = np.where(values > 0, np.minimum(step, _STEP * values), step), 0.0
        step = np.maximum(step, 4 * np.spacing(np.abs(values)))
        above, below = values + step, np.maximum(values - step, least)
        high, low = (self._encoded({column.name: each}, moved).to_sparse() for each in (above, below))
        sizes, rises = (abs(each).max(axis=0).toarray().ravel() for each in (high, high - low))
        if encoding.derived and ((sizes > 0) & ((rises == 0) | (rises > _JUMP * sizes))).any():
            return None
        slopes = sp.csr_array(sp.diags_array(1 / (above - below)) @ (high - low))
        rise = self._offset_shift({column.name: above}) - self._offset_shift({column.name: below})
        return self.slope_of_terms(moved, SparseBlock(slopes), rise / (above - below)[:, None])

    def slope_of_terms(self, moved: Ints, slopes: Block, offset_slope: Floats | float = 0.0) -> Average:
        """The mean derivative in something that moves those terms by ``slopes``."""
        values, by_score = self._fitted.along(slopes.times(self.part.theta[moved]) + offset_slope)
        gradient = None
        if self._has_errors:
            gradient = self._summed(by_score * self.shares[:, None, None])
            gradient[moved] += _summed(slopes, self._jacobian[:, : gradient.shape[1]], intercept=False)
        return Average(self.shares @ values, gradient)

    @property
    def _has_errors(self) -> bool:
        return self.part.fit.root is not None

    @cached_property
    def _made_from(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for position, term in enumerate(self.model.encoding.terms):
            for name in term.columns if term.role != "indicator" else ():
                found.setdefault(name, []).append(position)
        return found

    @cached_property
    def _source(self) -> Matrix | LocatedFrame:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # said when X was scored
            source = self.model.encoding.read(self.X, 0, self.model.estimator, False)
        return sp.csc_array(source) if sp.issparse(source) else source

    @cached_property
    def _centred(self) -> Block:
        return self.block.shifted(self.part.centre)

    @cached_property
    def _fitted(self) -> "_Probabilities | OrdinalSlopes":
        return _Probabilities.at(self.model, self.scores)

    @cached_property
    def _jacobian(self) -> Floats:
        return self._fitted.jacobian() * self.shares[:, None, None]

    def _summed(self, by_score: Floats) -> Floats:
        if isinstance(self.model.scorer, OrdinalScorer):  # the cuts follow the score
            by_term = _summed(self._centred, by_score[:, :1], intercept=False)
            return np.concatenate([by_term, by_score[:, 1:].sum(axis=0)[:, None]])
        return _summed(self._centred, by_score, intercept=len(self.part.theta) > self.block.shape[1])

    def _is_plain(self, name: str) -> bool:
        """Whether the column makes no terms but its own number or levels."""
        encoding = self.model.encoding
        made = [encoding.terms[term].name for term in self._made_from[name]]
        column = encoding.term_map[name].column
        if isinstance(column, CategoricalColumn):
            return made == column.level_names[column.has_reference :]
        return made == [name]

    def _cells_for(self, settings: Mapping[str, Any]) -> dict[str, Cells]:
        term_map, rows = self.model.encoding.term_map, len(self.shares)
        return {name: _cells(term_map[name].column, value, rows) for name, value in settings.items()}

    def _offset_shift(self, settings: Mapping[str, Any]) -> Floats | float:
        """How far the settings move each row's offset, where a formula makes that from the same columns."""
        for group in self.model.encoding.derived:
            if isinstance(group, FormulaOffset) and not settings.keys().isdisjoint(group.sources):
                source = cast(LocatedFrame, self._source)
                changed = _changed(source, self._cells_for(settings))
                return (group.values(changed) - group.values(source))[:, None]
        return 0.0

    def _encoded(self, settings: Mapping[str, Any], moved: Ints) -> Block:
        encoding, rows, cells = self.model.encoding, len(self.shares), self._cells_for(settings)
        (name, first), *others = cells.items()
        if not others and self._is_plain(name):
            if isinstance(first, Numbers):
                return DenseBlock(first.values[:, None])
            column = cast(CategoricalColumn, encoding.term_map[name].column)
            code = [*column.levels, None].index(settings[name]) - column.has_reference
            return CategoricalBlock(np.full((rows, 1), code % (len(moved) + 1), np.int32), len(moved))
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            if isinstance(source := self._source, LocatedFrame):
                return encoding.encode_frame(_changed(source, cells)).take_terms(moved)
            matrix = np.array(source.toarray() if sp.issparse(source) else source, np.float64)
            for name, numbers in cells.items():
                matrix[:, encoding.term_map.position(name)] = numbers.values
            return encoding.encode_numbers(matrix, 0, check=True, training=True).take_terms(moved)


def _remarks(evidence: Evidence, request: Request, rows: int) -> tuple[str, ...]:
    """As many rows as the fit had are most likely its own, so what was left undone is a warning too."""
    model, inference = evidence.model, evidence.inference
    done: list[str] = []
    undone: list[str] = []
    if request.sample_weight is None and (
        inference.sampling or inference.weighted > inference.class_weighted
    ):
        undone.append(
            "The fit had weights, and this average is unweighted. To use them, pass "
            + option("sample_weight")
            + "."
        )
    if model.prior is not None:
        done.append("The probabilities are under the model's new prior, which is treated as known.")
        if request.y is None:
            undone.append(
                "The rows were not reweighted to the class shares of the new prior. If they are the training "
                "rows, pass their labels too."
            )
        else:
            done.append("The rows are reweighted to the class shares of that prior.")
    elif inference.class_weighted:
        done.append("The probabilities are those of the classes as reweighted, not as observed.")
    for message in undone if rows == model.rows else ():
        warn(message, kind="unweighted-average")
    return (*done, *undone)


def _summed(terms: Block, by_score: Floats, *, intercept: bool) -> Floats:
    """The gradient in the coefficients of what has these derivatives in each row's scores."""
    return sum_rows(terms, by_score.reshape(len(by_score), -1), intercept).reshape(-1, *by_score.shape[1:])


def _cells(column: Column, value: Any, rows: int) -> Cells:
    if column.holds != "categorical":
        return Numbers(np.full(rows, value, np.float64), cast(Unit, column.holds))
    return Coded([] if value is None else [value], np.full(rows, -1 if value is None else 0, np.int32))


def _changed(rows: LocatedFrame, cells: Mapping[str, Cells]) -> LocatedFrame:
    changes = {rows.positions[name]: cells[name] for name in cells}
    return rows._replace(frame=_ChangedFrame(rows.frame, changes))


class _ChangedFrame(Frame):
    """A frame with other cells in some columns. The rest are read once, by the original."""

    def __init__(self, original: Frame, changes: dict[int, Cells]) -> None:
        vars(self).update(vars(original))
        self._original, self._changes = original, changes

    def cells(self, position: int) -> Cells:
        return self._changes.get(position) or self._original.cells(position)

    def codes(self, position: int) -> Coded:
        cells = self._changes.get(position) or self._original.codes(position)
        return cells if isinstance(cells, Coded) else code_array(cells.values)

    def numbers(self, columns: Sequence[tuple[int, Unit]], first_row: int) -> Array:
        matrix = np.empty((self.shape[0], len(columns)), order="F")
        for at, (position, unit) in enumerate(columns):
            matrix[:, at] = as_numbers(self.cells(position), unit, self.names[position], first_row)
        return matrix


def _log_odds_derivatives(link: str, scores: Floats) -> tuple[Floats | float, Floats | float]:
    if link == "logit":
        return 1.0, 0.0
    from scipy.special import erfcx, exprel

    if link == "cloglog":
        hazard = np.exp(np.minimum(scores, 50))
        slope = 1 / exprel(-hazard)
        return slope, slope * (1 - slope * np.exp(-hazard))
    rising, falling = (math.sqrt(2 / math.pi) / erfcx(sign * scores / math.sqrt(2)) for sign in (-1, 1))
    return rising + falling, falling * (falling - scores) - rising * (rising + scores)


@dataclass(frozen=True, eq=False)
class _Probabilities:
    """The probabilities of the classes shown (the positive one of two, else all), with shape (N, outputs).

    ``slope`` and ``curvature`` are the derivatives of two classes' log-odds in the score.
    """

    probabilities: Floats
    rest: Floats
    slope: Floats | float = 1.0
    curvature: Floats | float = 0.0

    @classmethod
    def at(cls, model: Model, scores: Floats) -> "_Probabilities | OrdinalSlopes":
        """At these scores, under the prior in force."""
        if isinstance(model.scorer, OrdinalScorer):
            return model.scorer.slopes(scores)
        probabilities = model.probabilities(scores)
        if scores.shape[1] > 1:
            return cls(probabilities, 1 - probabilities)
        slope, curvature = _log_odds_derivatives(model.linear.link, scores)
        if model.named_positive == 0:
            return cls(probabilities[:, :1], probabilities[:, 1:], -slope, -curvature)
        return cls(probabilities[:, 1:], probabilities[:, :1], slope, curvature)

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
