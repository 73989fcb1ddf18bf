"""A formula and a table as one prepared problem: the complete rows, encoded, with their design."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Bools, Floats, Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import Fact, Option, Row, option
from separatrix.core.spelling import listing
from separatrix.datasets import Response, Weighting
from separatrix.encoding import Encoding, check_weights, match_labels
from separatrix.encoding.cells import Numbers, spell
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.formula import Formula
from separatrix.encoding.formula.expression import sources_of, values_or_nan
from separatrix.encoding.inputs import Frame, read_input
from separatrix.encoding.matching import suggestion, warn_repeated
from separatrix.model.left_out import LeftOut
from separatrix.model.model import Model
from separatrix.model.sample import Sample
from separatrix.model.settings import settings_from_json
from separatrix.training.formula.binding import CONSTANTS
from separatrix.training.formula.learning import FormulaLearning
from separatrix.training.formula.syntax import Syntax
from separatrix.training.gaps import find_gaps, renumbered
from separatrix.training.inputs import LabelledRows, comes_in_parts, indexable, take_rows
from separatrix.training.outcome import are_shares, class_response, count_response, outcome_of
from separatrix.training.patterns import mixed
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
class Cases:
    """The rows of the data that count, as ``X``, and their positions in it, ``kept``.

    ``weightless`` counts the complete rows that have no weight.
    """

    X: Any
    rows: LocatedFrame
    kept: Ints
    left_out: LeftOut
    weightless: int

    @classmethod
    def of(
        cls, X: Any, whole: LocatedFrame, columns: Sequence[str], has_weight: Bools | None = None
    ) -> "Cases":
        """The rows that have all these columns."""
        is_gapped, left_out = find_gaps(whole.frame, columns=set(columns))
        kept = np.flatnonzero(~is_gapped if has_weight is None else ~is_gapped & has_weight)
        if not len(kept):
            why = f" {left_out.note} Leave out the emptiest columns." if left_out else ""
            if not len(is_gapped):
                raise InputError("The data has no rows. Check the step that made it.", kind="no-rows")
            raise InputError(
                f"No row has weight and a value in each of the formula's columns.{why}", kind="no-rows"
            )
        if len(kept) < len(is_gapped):
            X, whole = named_frame(take_rows(X, kept))
        return cls(X, whole, kept, left_out, len(is_gapped) - left_out.rows - len(kept))

    @contextmanager
    def placing(self, nouns: Mapping[str, str] | None = None) -> Iterator[None]:
        """Within the block, errors count rows as the data does, and call arguments by these ``nouns``."""

        def placed(fact: Fact) -> Fact | str:
            if isinstance(fact, Row):
                return Row(int(self.kept[fact.index]))
            return (nouns or {}).get(fact.name, fact) if isinstance(fact, Option) else fact

        try:
            yield
        except InputError as error:
            raise error.saying(error.message.reworded(placed)) from None


@dataclass(frozen=True, eq=False)
class Study(Training):
    """A ``Training`` that knows where its rows came from.

    With trials, the rows 2i and 2i + 1 are the failures and successes of the case i. ``given_weights``
    are the user's own, one for each case.
    """

    cases: Cases = field(kw_only=True)
    roles: Roles = field(kw_only=True)
    sample: Sample = field(kw_only=True)
    given_weights: Floats | None = field(kw_only=True)

    @property
    def formula(self) -> Formula:
        """The terms and the outcome."""
        assert self.encoding.formula is not None
        return self.encoding.formula

    @property
    def response(self) -> Response:
        """Of all rows."""
        return self.whole("", "").response

    @property
    def observations(self) -> Ints:
        """For each row, its case."""
        return np.arange(len(self.cases.kept)).repeat(1 if self.formula.trials is None else 2)

    def groups(self, name: str) -> Array:
        """Each row's cell in a column, such as that of the clusters or the matched sets."""
        cells = self.cases.rows.codes(name)
        return np.asarray(
            np.array([spell(value) for value in cells.values], object)[cells.codes[self.observations]]
        )

    def without(self, label: str) -> "Study":
        """The same rows, without one term of the formula. The others keep their levels and knots."""
        encoding = self.encoding.without(label)
        training = _encoded(encoding, self.cases, self.classes, self.response)
        return replace(self, **{part.name: getattr(training, part.name) for part in fields(Training)})


def named_frame(data: Any) -> tuple[Any, LocatedFrame]:
    """The data in a form that rows can be taken from, and its columns by name."""
    X = None if data is None or comes_in_parts(data) else indexable(data)[0]
    if X is None or not isinstance(frame := read_input(X), Frame) or not frame.named:
        raise InputError(
            f"A formula needs named columns in memory, not a {type(data).__name__}. Pass a data frame, "
            "a dict of columns, or the path of a file."
        )
    return X, LocatedFrame(frame, {name: at for at, name in enumerate(frame.names)}, 0, True, True)


def read_study(syntax: Syntax, data: Any, roles: Roles) -> Study:
    """Learn the formula's encoding from the complete rows, and encode them."""
    X, whole = named_frame(data)
    _require_columns(whole, [name for name in syntax.columns if name not in CONSTANTS], roles)
    parts = syntax.expanded([name for name in whole.positions if name not in roles.columns])
    formula = outcome_of(parts, whole, roles.trials, roles.weights)
    if roles.order is not None or roles.matched is not None:  # cuts and sets stand in for an intercept
        formula = replace(formula, has_intercept=True)
    variables = (variable.tree for term in (*parts.terms, parts.offsets) for variable in term)
    columns = [name for name in sources_of(*variables) if name in whole.positions]
    cases, classes, response, weights = _respond(formula, X, whole, columns, roles)
    sample = _sample(cases, columns, classes, response, weights)
    learning = FormulaLearning(parts, whole, cases.rows, roles.baseline or {}, roles.named("categorical"))
    with cases.placing():
        training = _encoded(learning.encoding(formula), cases, classes, response)
    raw = cases.X if formula.trials is None else take_rows(cases.X, np.arange(len(cases.kept)).repeat(2))
    training = replace(training, raw=LabelledRows(raw, classes, response))
    return Study(**vars(training), cases=cases, roles=roles, sample=sample, given_weights=weights)


def study_of(model: Model, data: Any, *, is_new: bool = False) -> Study:
    """The rows of a model's fit, from the data that it was given; or if ``is_new``, any with its classes."""
    formula, roles, columns = model.encoding.formula, Roles.of(model), model.encoding.column_names or ()
    assert formula is not None
    X, whole = named_frame(data)
    _require_columns(whole, [*sources_of(formula.response, formula.trials), *columns], roles)
    cases, classes, response, weights = _respond(formula, X, whole, columns, roles)
    sample = _sample(cases, columns, classes, response, weights)
    if is_new:
        response = replace(response, labels=match_labels(classes, model.classes)[response.labels])
        with cases.placing():
            training = _encoded(model.encoding, cases, model.classes, response, is_new=True)
        return Study(**vars(training), cases=cases, roles=roles, sample=sample, given_weights=weights)
    if model.sample is None or not sample.matches(model.sample) or classes.tolist() != model.classes.tolist():
        raise InputError(
            f"These are not the rows that the model was fitted on: {len(cases.kept):,} are complete, against "
            f"{model.rows:,}{', but cells differ' * (len(cases.kept) == model.rows)}. "
            "Pass the data that it was given.",
            kind="different-rows",
        )
    training = _encoded(model.encoding, cases, classes, response)
    return Study(**vars(training), cases=cases, roles=roles, sample=sample, given_weights=weights)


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
        for name in (*sources_of(formula.response, formula.trials), *roles.columns)
        if name in whole.positions
    ]
    cases = Cases.of(X, whole, [*(model.encoding.column_names or ()), *others])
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
    is_gapped, left_out = find_gaps(whole.frame, columns=model.encoding.column_names)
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


def _respond(
    formula: Formula, X: Any, whole: LocatedFrame, columns: Sequence[str], roles: Roles
) -> tuple[Cases, Array, Response, Floats | None]:
    """The cases, their classes and response, and the user's weights."""
    weight = roles.weights or roles.sampling_weights
    has_weight = None if weight is None else whole.numbers(weight) != 0
    if formula.trials is not None:  # successes in no trials stay, to be refused
        has_trials = np.any(
            [values_or_nan(part, whole) != 0 for part in (formula.response, formula.trials)], axis=0
        )
        has_weight = has_trials if has_weight is None else has_weight & has_trials
    cases = Cases.of(
        X, whole, [*sources_of(formula.response, formula.trials), *columns, *roles.columns], has_weight
    )
    weights = None if are_shares(formula, weight) else _weights(cases, weight)
    with cases.placing({"y": f"The outcome {formula.outcome!r}"}):
        if formula.trials is not None:
            classes, response = count_response(formula, cases.rows, weights)
        else:
            baseline = (roles.baseline or {}).get(formula.outcome)
            classes, response = class_response(formula, cases.rows, weights, roles.order, baseline)
    if roles.sampling_weights is not None:
        response = replace(response, weighting=Weighting.SAMPLING)
    return cases, classes, response, weights


def _weights(cases: Cases, name: str | None) -> Floats | None:
    with cases.placing({"sample_weight": f"The weight {name!r}"}):
        return None if name is None else check_weights(cases.rows.numbers(name), len(cases.kept), part=True)


def _encoded(
    encoding: Encoding, cases: Cases, classes: Array, response: Response, *, is_new: bool = False
) -> Training:
    block, offsets = encoding.encode_with_offsets(cases.rows.frame, training=not is_new)
    if response.trials is not None:
        twice = np.arange(len(cases.kept)).repeat(2)
        block, offsets = block.take(twice), None if offsets is None else offsets[twice]
    return Training.of(chunk_of(block, offsets, response), encoding, classes)


def _sample(
    cases: Cases, columns: Sequence[str], classes: Array, response: Response, weights: Floats | None
) -> Sample:
    keys = mixed(_word_keys(classes.tolist())[response.labels], _number_keys(response.row_weights))
    keys = keys.reshape(len(cases.kept), -1).sum(axis=1)
    digests = {"": keys}
    for name in columns:
        cells = cases.rows.frame.cells(cases.rows.positions[name])
        own = (
            _number_keys(cells.values)
            if isinstance(cells, Numbers)
            else _word_keys(cells.values)[cells.codes]
        )
        digests[name] = mixed(keys, own).sum(keepdims=True)
    sample = Sample(
        tuple((name, f"{int(keys.sum()):016x}") for name, keys in digests.items()), cases.weightless
    )
    if response.trials is None:
        return sample
    from scipy.special import gammaln, xlogy

    trials, times = response.trials[::2], np.ones(len(cases.kept)) if weights is None else weights
    counts = response.row_weights.reshape(-1, 2) / times[:, None]
    saturated = float(times @ xlogy(counts, counts / trials[:, None]).sum(axis=1))
    constant = float(times @ (gammaln(trials + 1) - gammaln(counts + 1).sum(axis=1)))
    return replace(sample, trials=float(times @ trials), saturated=saturated, constant=constant)


def _number_keys(values: Array) -> Array:
    """In single precision, since readers of a file may differ in the last bit."""
    with np.errstate(over="ignore"):
        return np.asarray(values.astype(np.float32).view(np.uint32).astype(np.uint64))


def _word_keys(values: Sequence[Any]) -> Array:
    """A number has the same key whether it was read as one or as a level."""
    keys = [
        _number_keys(np.array([float(value)]))[0]
        if isinstance(value, int | float)
        else zlib.crc32(ascii(spell(value)).encode())
        for value in values
    ]
    return np.array(keys, np.uint64)
