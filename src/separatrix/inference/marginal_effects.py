"""Average marginal effects and predictions: a column's effect on the probabilities, by the delta method."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from separatrix.blocks import DenseBlock
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.checks import require_choice
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.encoding import Column
from separatrix.encoding.cells import Unit, as_numbers, spell
from separatrix.encoding.inputs import as_array
from separatrix.encoding.matching import Spellings
from separatrix.encoding.record import MISSING
from separatrix.encoding.series import read_cells
from separatrix.inference.counterfactuals import Average, Population
from separatrix.inference.evidence import infinite_signs
from separatrix.inference.revisit import Request
from separatrix.inference.summary_table import (
    Estimates,
    Summary,
    critical_value,
    degrees_notes,
    flattened,
    standard_errors,
)
from separatrix.model.model import Model

_NUMERIC = ("number", "boolean", "date", "duration")
_GRID, _BY_QUANTILES = 25, (0.1, 0.5, 0.9)
_CAVEATS = {
    "separated": "A figure marked separated rests on an infinite coefficient, so it has no standard error.",
    "steps": "A column marked steps enters through cuts, so it has no slope. See its average predictions.",
}


class _Figure(NamedTuple):
    """A row of a table, with the terms that it rests on."""

    name: str
    average: Average
    terms: Ints
    note: str = ""


def marginal_effects(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    level: float = 0.95,
    scale: str = "difference",
    cov: str = "model",
    groups: Any = None,
    strata: Any = None,
) -> Summary:
    """The arguments are those of ``LogisticRegression.marginal_effects``."""
    critical_value(level)
    require_choice("scale", scale, ("difference", "ratio"))
    rows = Population.of(model, Request(X, y, sample_weight, cov, groups, strata), "Marginal effects")
    effects = _Effects(rows, scale == "ratio")
    figures = sorted(effects.of_every_column(), key=lambda figure: int(figure.terms.min()))
    columns, interval = _columns(rows, figures, level, tested=True)
    notes = [
        "A number's effect is the slope of the probability for each unit. A level's is the change from the "
        "column's first level."
    ]
    if scale == "ratio":
        columns |= {name: np.exp(columns[name]) for name in ("estimate", "lower", "upper")}
        columns["std_error"] = columns["std_error"] * columns["estimate"]
        notes = [
            "Each is a ratio of mean probabilities, tested against 1: at a level and at the column's first, "
            "or the factor for each unit of a number."
        ]
    if effects.switches:
        notes.append(f"For {listing(effects.switches)}, the effect is that of a change from 0 to 1.")
    if model.encoding.basis is not None or model.encoding.derived:
        notes.append("A column's effect includes every term that is made from it.")
    what = "average marginal effects on" if scale == "difference" else "risk ratios for"
    return _summary(rows, what, level, interval, notes, columns)


def average_predictions(
    model: Model,
    X: Any,
    column: str | int,
    y: Any = None,
    *,
    at: Any = None,
    by: str | int | None = None,
    sample_weight: Any = None,
    level: float = 0.95,
    cov: str = "model",
    groups: Any = None,
    strata: Any = None,
) -> Summary:
    """The arguments are those of ``LogisticRegression.average_predictions``."""
    critical_value(level)
    rows = Population.of(model, Request(X, y, sample_weight, cov, groups, strata), "Average predictions")
    first, term_map = model.encoding.term_map[column].column, model.encoding.term_map
    grid = {first.name: _values(rows, first, at, np.linspace(0, 1, _GRID))}
    if by is not None:
        if (second := term_map[by].column).name == first.name:
            raise InputError(option("by") + f" must be another column than {first.name!r}.")
        grid = {second.name: _values(rows, second, None, _BY_QUANTILES)} | grid
    settings = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    terms = np.append(rows.moved_by(list(grid)), np.arange(model.encoding.width, len(rows.part.theta)))
    figures = []
    for setting in settings:
        mean = rows.at(setting)
        p = np.clip(mean.values, 1e-300, 1 - 1e-16)
        name = ", ".join(
            f"{key}={shown_value(term_map[key].column, value)}" for key, value in setting.items()
        )
        figures.append(_Figure(name, mean.mapped(np.log(p / (1 - p)), 1 / (p * (1 - p))), terms))
    columns, interval = _columns(rows, figures, level, tested=False)
    with np.errstate(over="ignore"):
        columns |= {name: 1 / (1 + np.exp(-columns[name])) for name in ("estimate", "lower", "upper")}
    columns["std_error"] = columns["std_error"] * columns["estimate"] * (1 - columns["estimate"])
    for key, name in zip(("value", "by"), reversed(grid), strict=False):
        kind = object if term_map[name].column.holds == "categorical" else float
        columns[key] = np.resize(
            np.array([setting[name] for setting in settings], kind), len(columns["term"])
        )
    notes = ["Each is the mean probability had every row held that value, with its other cells as they are."]
    return _summary(rows, "average predictions of", level, interval, notes, columns)


def shown_value(column: Column, value: Any) -> str:
    """A level, or a number in the column's own terms."""
    if column.holds == "categorical":
        return MISSING if value is None else str(value)
    if column.holds == "date":
        return str(np.datetime64(int(np.floor(value)), "D"))
    return str(bool(value)).lower() if column.holds == "boolean" else f"{value:.6g}"


def _classes(model: Model) -> Array:
    return model.classes if len(model.classes) > 2 else model.classes[[int(model.named_positive != 0)]]


def _levels(column: Any) -> list[str | None]:
    return [*column.levels, *[None] * getattr(column, "has_missing_level", False)]


def _has_values(column: Column) -> bool:
    """False for levels that a formula only asks for their gaps."""
    return column.holds != "categorical" or bool(_levels(column))


def _values(rows: Population, column: Column, given: Any, quantiles: Sequence[float] | Floats) -> list[Any]:
    """Those ``given``, or else every level, every value of a few, or some over the column's range."""
    if column.holds not in (*_NUMERIC, "categorical") or not (
        len(rows.moved_by([column.name])) and _has_values(column)
    ):
        raise InputError(
            f"Column {column.name!r} has no coefficient as a number or as levels. Choose another column.",
            column=column.name,
        )
    cells = None if given is None else np.atleast_1d(as_array(given, "at"))
    if cells is not None and (cells.ndim != 1 or not len(cells)):
        raise InputError(option("at") + f" must list one or more values of {column.name!r}.")
    if column.holds == "categorical":
        levels = _levels(column)
        if cells is None:
            return levels
        spellings = Spellings([level for level in levels if level is not None])
        found = [spellings.find(cell)[0] for cell in cells.tolist()]
        if None in found:
            raise InputError(
                f"Column {column.name!r} has no level {spell(cells.tolist()[found.index(None)])!r}. "
                f"Its levels are {listing(levels)}.",
                column=column.name,
            )
        return [levels[cast(int, position)] for position in found]
    if cells is not None:
        numbers = as_numbers(read_cells(cells, "at"), cast(Unit, column.holds), column.name, 0)
        if not np.isfinite(numbers).all():
            raise InputError(option("at") + " must hold finite values.")
        return list(numbers.astype(float).tolist())
    numbers = rows.numbers(column)
    distinct = [0.0, 1.0] if column.holds == "boolean" else np.unique(numbers[~np.isnan(numbers)]).tolist()
    if not distinct:
        raise InputError(f"Column {column.name!r} has no values here. Give some with " + option("at") + ".")
    if len(distinct) <= len(quantiles):
        return distinct
    is_curve = len(quantiles) == _GRID
    return list(
        np.unique(np.nanquantile([distinct[0], distinct[-1]] if is_curve else numbers, quantiles)).tolist()
    )


class _Effects:
    """Differences of mean probabilities, or of their logarithms. ``switches`` collects the 0/1 columns."""

    def __init__(self, rows: Population, is_ratio: bool) -> None:
        self.rows, self.is_ratio = rows, is_ratio
        self.switches: list[str] = []

    def of_every_column(self) -> Iterator[_Figure]:
        rows, encoding = self.rows, self.rows.model.encoding
        for column in encoding.source_columns:
            if not len(moved := rows.moved_by([column.name])) or not _has_values(column):
                continue
            if column.holds == "categorical":
                yield from self._of_levels(column, moved)
            elif column.holds in _NUMERIC:
                yield self._of_number(column, moved)
            else:
                for term in moved[:, None]:
                    slope = rows.slope_of_terms(term, self._constant(1))
                    yield _Figure(encoding.terms[term[0]].name, self._per_unit(slope), term)
        for term in encoding.term_map.indicators[:, None]:
            off, on = (self._scaled(rows.with_terms(term, self._constant(value))) for value in (0, 1))
            yield _Figure(encoding.terms[term[0]].name, on.less(off), term)

    def _of_levels(self, column: Column, moved: Ints) -> Iterator[_Figure]:
        first, *others = _levels(column)
        base = self._scaled(self.rows.at({column.name: first}))
        names = np.array([self.rows.model.encoding.terms[term].name for term in moved.tolist()], object)
        level_names = [f"{column.name}={shown_value(column, level)}" for level in others]
        is_shared = ~np.isin(names, level_names)
        for level, name in zip(others, level_names, strict=True):
            change = self._scaled(self.rows.at({column.name: level})).less(base)
            yield _Figure(name, change, moved[is_shared | (names == name)])

    def _of_number(self, column: Column, moved: Ints) -> _Figure:
        rows, name = self.rows, column.name
        if column.holds == "boolean" or self._is_switch(column, moved):
            off, on = (self._scaled(rows.at({name: value})) for value in (0, 1))
            return _Figure(name, on.less(off), moved)
        if (slope := rows.slope(column)) is None:
            return _Figure(name, Average(rows.as_observed.values * np.nan, None), moved, "steps")
        return _Figure(name, self._per_unit(slope), moved)

    def _is_switch(self, column: Column, moved: Ints) -> bool:
        """Rows that show only one of 0 and 1 count if the training rows' mean lay between them."""
        values, means = self.rows.numbers(column), self.rows.model.term_means
        zeros, ones, gaps = (np.count_nonzero(each) for each in (values == 0, values == 1, np.isnan(values)))
        is_between = bool(zeros and ones) or (means is not None and 0 < means[moved[0]] < 1)
        if is_switch := column.holds == "number" and 0 < zeros + ones == len(values) - gaps and is_between:
            self.switches.append(column.name)
        return bool(is_switch)

    def _constant(self, value: float) -> DenseBlock:
        return DenseBlock(np.full((len(self.rows.shares), 1), float(value)))

    def _scaled(self, mean: Average) -> Average:
        p = np.maximum(mean.values, 1e-300)
        return mean.mapped(np.log(p), 1 / p) if self.is_ratio else mean

    def _per_unit(self, slope: Average) -> Average:
        if not self.is_ratio:
            return slope
        p = self.rows.as_observed.values
        through_mean = self.rows.as_observed.mapped(0 * p, slope.values / p**2)
        return slope.mapped(slope.values / p, 1 / p).less(through_mean)


def _columns(
    rows: Population, figures: list[_Figure], level: float, *, tested: bool
) -> tuple[dict[str, Array], str | None]:
    """A table's columns, on the scale of the figures, and the kind of its intervals."""
    part, classes = rows.part, _classes(rows.model)
    root, signs = part.fit.covariance_root(), infinite_signs(part.fit, 0)
    aliased = np.zeros(0, int) if part.fit.aliased is None else part.fit.aliased
    values, errors, df = np.full((3, len(figures), len(classes)), np.nan)
    notes = np.full(values.shape, "", object)
    for at, (_, (mean, gradient), terms, note) in enumerate(figures):
        values[at], df[at], notes[at] = mean, part.degrees(terms), note
        if tested and np.isin(terms[0], aliased):
            values[at], notes[at] = np.nan, "aliased"
        elif signs is not None and signs[terms].any():
            notes[at] = "separated"
        elif root is not None and gradient is not None:
            errors[at] = standard_errors(np.tensordot(gradient, root, ([0, 1], [0, 1])))
    estimates = Estimates.of(values, errors, df)
    estimates = replace(estimates, notes=np.where(notes == "", estimates.notes, notes))
    interval = None if root is None else rows.evidence.interval
    claims = rows.evidence.claims(interval)
    found = estimates.wald(level, tested=tested and claims["tested"], bounded=claims["bounded"])
    return flattened([figure.name for figure in figures], classes, found), interval


def _summary(
    rows: Population,
    what: str,
    level: float,
    interval: str | None,
    notes: list[str],
    columns: dict[str, Array],
) -> Summary:
    model, fit = rows.model, rows.part.fit
    subject = repr(_classes(model).tolist()[0]) if len(model.classes) == 2 else "each class"
    notes = [*notes, *rows.evidence.notes(interval), *rows.remarks]
    notes += degrees_notes(columns, rows.evidence.inference.errors.degrees(model.rows))
    notes += [caveat for word, caveat in _CAVEATS.items() if (columns["note"] == word).any()]
    if fit.aliased is not None and len(fit.aliased):
        notes.append(
            "The terms that determine an aliased one cannot change alone: read their effects with care."
        )
    title = f"{model.estimator}: {what} the probability of {subject}"
    return Summary(title, level, interval, None, {"rows": len(rows.shares)}, tuple(notes), columns)
