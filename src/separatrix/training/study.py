"""A formula and a table as one prepared problem: the complete rows, encoded, with their design."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.datasets import Response, Weighting
from separatrix.encoding import Encoding, check_weights, match_labels
from separatrix.encoding.cells import spell_each
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.formula import Formula
from separatrix.encoding.formula.expression import needs_of, sources_of, values_or_nan
from separatrix.encoding.matching import suggestion, warn_repeated
from separatrix.model.model import Model
from separatrix.model.settings import settings_from_json
from separatrix.training.cases import Cases, Observed, named_frame
from separatrix.training.formula.binding import CONSTANTS
from separatrix.training.formula.learning import FormulaLearning
from separatrix.training.formula.syntax import Syntax
from separatrix.training.gaps import find_gaps, renumbered
from separatrix.training.inputs import LabelledRows, take_rows
from separatrix.training.outcome import are_shares, class_response, count_response, outcome_of
from separatrix.training.problem import Training, chunk_of


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The arguments of ``glm`` that name columns, levels and classes."""

    baseline: Mapping[str, Any] | None = None
    categorical: Any = None
    weights: str | None = None
    trials: str | None = None
    sampling_weights: str | None = None
    strata: str | None = None
    cluster: str | Sequence[str] | None = None
    matched: str | None = None
    order: Sequence[Any] | None = None

    @classmethod
    def of(cls, model: Model) -> "Roles":
        """Those that a model was fitted with."""
        settings = settings_from_json(model.settings)
        return cls(**{role.name: settings.get(role.name) for role in fields(Roles)})

    def named(self, role: str) -> tuple[str, ...]:
        """The columns that one argument names."""
        given = getattr(self, role)
        names = () if given is None else given if isinstance(given, list | tuple) else (given,)
        if not all(isinstance(name, str) for name in names) or (len(names) > 1 and role in _SINGLE):
            raise InputError(
                option(role) + " takes the name of a column. Put the values in the data, and name them."
            )
        return tuple(names)

    @property
    def columns(self) -> dict[str, str]:
        """Each column that describes the rows instead of predicting them, with its argument."""
        return {name: role for role in (*_SINGLE, "cluster") for name in self.named(role)}


_SINGLE = ("weights", "trials", "sampling_weights", "strata", "matched")


@dataclass(frozen=True, eq=False)
class Study(Training):
    """A ``Training`` that knows where its rows came from. Equal rows may be merged: see ``apart``."""

    observed: Observed = field(kw_only=True)
    roles: Roles = field(kw_only=True)

    @property
    def cases(self) -> Cases:
        """The complete rows of the data."""
        return self.observed.cases

    @property
    def formula(self) -> Formula:
        """The terms and the outcome."""
        assert self.encoding.formula is not None
        return self.encoding.formula

    @property
    def response(self) -> Response:
        """Of the encoded rows."""
        return self.whole("", "").response

    @cached_property
    def apart(self) -> "Study":
        """With no rows merged, for whatever looks at single rows or at their clusters."""
        if self.observed.patterns is None:
            return self
        return _study(self.encoding, replace(self.observed, patterns=None), self.roles)

    def class_sizes(self) -> Floats:
        if self.observed.response.weights is None:
            return self.census.class_weights
        return self.observed.response.effective_sizes(len(self.classes))

    def groups(self, name: str, rows: Ints | None = None) -> Array:
        """The clusters, strata or sets of the unmerged rows, or of these ``rows`` of the data."""
        cells = self.cases.whole.codes(name)
        names = np.array(spell_each(cells.values), object)
        rows = self.cases.kept[self.observed.observations] if rows is None else rows
        return np.asarray(names[cells.codes[rows]])

    def without(self, label: str) -> "Study":
        """The same rows, without one term of the formula. The others keep their levels and knots."""
        return _study(self.encoding.without(label), self.observed, self.roles)

    def reweighted(self, weights: Floats) -> "Study":
        """With these weights, one for each unmerged row, in place of its own."""
        patterns = self.observed.patterns
        whole = self.whole("", "").responding(
            weights=weights if patterns is None else patterns.totals(weights)
        )
        return replace(self, **vars(Training.of(whole, self.encoding, self.classes)))


def read_study(syntax: Syntax, data: Any, roles: Roles) -> Study:
    """Learn the formula's encoding from the complete rows, and encode them."""
    X, whole = named_frame(data)
    _require_columns(whole, [name for name in syntax.columns if name not in CONSTANTS], roles)
    parts = syntax.expanded([name for name in whole.positions if name not in roles.columns])
    formula = outcome_of(parts, whole, roles.trials, roles.weights)
    if roles.order is not None or roles.matched is not None:  # cuts and sets stand in for an intercept
        formula = replace(formula, has_intercept=True)
    variables = [variable.tree for term in (*parts.terms, parts.offsets) for variable in term]
    columns = [name for name in sources_of(*variables) if name in whole.positions]
    observed = _observe(formula, X, whole, columns, needs_of(*variables), roles)
    cases, response = observed.cases, observed.response
    raw = cases.X if formula.trials is None else take_rows(cases.X, observed.observations)

    def learned(observed: Observed) -> Study:
        observed.sample  # noqa: B018  learning converts cells, and the digests are of those given
        counts = None if observed.patterns is None else observed.patterns.sizes
        choices = roles.baseline or {}, roles.named("categorical")
        encoding = FormulaLearning(parts, whole, observed.distinct[0], *choices, counts).encoding(formula)
        return replace(_study(encoding, observed, roles), raw=LabelledRows(raw, observed.classes, response))

    if roles.matched is None and (merged := observed.merged()).patterns is not None:
        with suppress(InputError):  # it comes again below, where it can name and count the user's rows
            return learned(merged)
    with cases.placing():
        return learned(observed)


def study_of(model: Model, data: Any, *, is_new: bool = False) -> Study:
    """The rows of a model's fit, from the data that it was given; or if ``is_new``, any with its classes."""
    formula, roles, columns = model.encoding.formula, Roles.of(model), model.encoding.column_names or ()
    assert formula is not None
    X, whole = named_frame(data)
    _require_columns(whole, [*sources_of(formula.response, formula.trials), *columns], roles)
    observed = _observe(formula, X, whole, columns, model.encoding.needed_columns or (), roles)
    classes, response, count = observed.classes, observed.response, len(observed.cases.kept)
    if is_new:
        response = replace(response, labels=match_labels(classes, model.classes)[response.labels])
        with observed.cases.placing():
            observed = replace(observed, classes=model.classes, response=response)
            return _study(model.encoding, observed, roles, is_new=True)
    observed = observed.merged() if roles.matched is None else observed
    is_same = model.sample is not None and observed.sample.matches(model.sample)
    if not is_same or classes.tolist() != model.classes.tolist():
        raise InputError(
            f"These are not the rows that the model was fitted on: {count:,} are complete, against "
            f"{model.rows:,}{', but cells differ' * (count == model.rows)}. Pass the data that it was given.",
            kind="different-rows",
        )
    return _study(model.encoding, observed, roles)


def complete_rows(model: Model, data: Any) -> tuple[Any, Floats | None]:
    """The rows of any data that a model can score, and what each stands for, by its weight and trials.

    Rows that lack the outcome or a cell of the design are left out too, if the data has those columns.
    """
    formula, roles = model.encoding.formula, Roles.of(model)
    assert formula is not None
    X, whole = named_frame(data)
    _require_columns(whole, model.encoding.column_names or (), Roles())
    others = [
        name
        for name in (*needs_of(formula.response, formula.trials), *roles.columns)
        if name in whole.positions
    ]
    cases = Cases.of(X, whole, [*(model.encoding.needed_columns or ()), *others])
    weight = roles.weights or roles.sampling_weights
    weights = _weights(cases, weight) if weight in others and not are_shares(formula, weight) else None
    if formula.trials is not None and set(sources_of(formula.trials)) <= set(others):
        weights = values_or_nan(formula.trials, cases.rows) * (1.0 if weights is None else weights)
    return cases.X, weights


def blank_at_gaps(model: Model, data: Any, predict: Callable[[Any], Floats]) -> Floats:
    """``predict(data)``, with NaN for each row that has a gap, as in R."""
    try:
        return predict(data)
    except InputError as error:
        if error.kind != "missing":
            raise
    X, whole = named_frame(data)
    is_gapped, left_out = find_gaps(whole.frame, columns=model.encoding.needed_columns)
    with renumbered(kept := np.flatnonzero(~is_gapped)):
        found = predict(take_rows(X, kept))
    warn(f"{left_out.note} Their predictions are NaN.", kind="missing")
    values = np.full((len(is_gapped), *found.shape[1:]), np.nan)
    values[kept] = found
    return values


def _require_columns(whole: LocatedFrame, names: Sequence[str], roles: Roles) -> None:
    known = list(whole.positions)
    wanted = (
        dict.fromkeys(names, "") | dict.fromkeys(roles.named("categorical"), "categorical") | roles.columns
    )
    for name, role in wanted.items():
        if name not in whole.positions:
            raise InputError(
                (option(role) if role else "The formula")
                + f" names {name!r}, which is not a column. {suggestion(name, known)}"
                f"The columns are {listing(known, 20)}.",
                kind="unknown-column",
                column=name,
            )
    warn_repeated(whole.frame, [whole.positions[name] for name in wanted])


def _observe(
    formula: Formula,
    X: Any,
    whole: LocatedFrame,
    columns: Sequence[str],
    needed: Collection[str],
    roles: Roles,
) -> Observed:
    weight = roles.weights or roles.sampling_weights
    has_weight = None if weight is None else whole.numbers(weight) != 0
    if formula.trials is not None:  # successes in no trials stay, to be refused
        has_trials = np.any(
            [values_or_nan(part, whole) != 0 for part in (formula.response, formula.trials)], axis=0
        )
        has_weight = has_trials if has_weight is None else has_weight & has_trials
    cases = Cases.of(
        X, whole, [*needs_of(formula.response, formula.trials), *needed, *roles.columns], has_weight
    )
    weights = None if are_shares(formula, weight) else _weights(cases, weight)
    with cases.placing({"y": f"The outcome {formula.outcome!r}"}):
        baseline = (roles.baseline or {}).get(formula.outcome)
        if formula.trials is not None:
            classes, response = count_response(formula, cases.rows, weights, baseline)
        else:
            classes, response = class_response(formula, cases.rows, weights, roles.order, baseline)
    if roles.sampling_weights is not None:
        response = replace(response, weighting=Weighting.SAMPLING)
    return Observed(cases, columns, classes, response, weights)


def _weights(cases: Cases, name: str | None) -> Floats | None:
    with cases.placing({"sample_weight": f"The weight {name!r}"}):
        return None if name is None else check_weights(cases.rows.numbers(name), len(cases.kept), part=True)


def _study(encoding: Encoding, observed: Observed, roles: Roles, *, is_new: bool = False) -> Study:
    rows, response = observed.distinct
    block, offsets = encoding.encode_with_offsets(rows.frame, training=not is_new)
    if response.trials is not None:
        twice = observed.observations
        block, offsets = block.take(twice), None if offsets is None else offsets[twice]
    training = Training.of(chunk_of(block, offsets, response), encoding, observed.classes)
    return Study(**vars(training), observed=observed, roles=roles)
