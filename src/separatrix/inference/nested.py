"""Tests of whole terms, and of one model within another."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import DataWarning, InputError, SeparationWarning
from separatrix.core.messages import either, option
from separatrix.core.result import FitResult, Status
from separatrix.core.spelling import listing
from separatrix.core.text_table import TextTable
from separatrix.encoding.formula import Expression, Formula, FormulaOffset
from separatrix.inference.evidence import Evidence
from separatrix.inference.firth import FirthPoint, FirthProblem, descend
from separatrix.inference.hypotheses import joint_test
from separatrix.inference.nesting import embedding, made_up_rows, reproduces
from separatrix.inference.result_table import ResultTable
from separatrix.model.inference import Inference, Likelihood
from separatrix.model.model import Model, model_of
from separatrix.optimize.losses.base import cross_entropy
from separatrix.optimize.objective import Objective
from separatrix.training.study import Study, study_of
from separatrix.training.study_source import opened

_FINISHED = (Status.CONVERGED, Status.SEPARATED)
_WALD = (
    "Robust errors leave the likelihood ratio without its usual distribution, so these are Wald tests: "
    "F where the errors have finite degrees of freedom, and else χ²."
)


@dataclass(frozen=True, repr=False)
class Tests(ResultTable):
    """Tests of terms. Each row has term, df, statistic, p_value, and for an F test error_df.

    ``statistic``, ``df`` and ``p_value`` are those of the last, which for two nested models is the only one.
    """

    __test__ = False

    @property
    def statistic(self) -> float:
        """χ², or F."""
        return float(self._rows[-1]["statistic"])

    @property
    def df(self) -> int:
        """How many coefficients are tested."""
        return int(self._rows[-1]["df"])

    @property
    def p_value(self) -> float:
        """The chance of so large a statistic, were they all zero."""
        return float(self._rows[-1]["p_value"])

    def _table(self) -> TextTable:
        forms = {"term": "s", "df": "d", "error_df": ".4g", "statistic": ".3f", "p_value": ".3g"}
        keys = [key for key in forms if key != "error_df" or any(key in row for row in self._rows)]
        rows = [
            ["" if row.get(key) is None else format(row[key], forms[key]) for key in keys]
            for row in self.to_dicts()
        ]
        rows = [[*row[:-1], "<1e-300" if row[-1] == "0" else row[-1]] for row in rows]
        header = ["p" if key == "p_value" else key.replace("_", " ") for key in keys]
        return TextTable(header, rows, 1, self.notes, self.title)


def drop1(model: Model, study: Study, refit: Callable[[Study], tuple[FitResult, Inference | None]]) -> Tests:
    """A test of each term that no interaction contains. ``refit`` fits the model to fewer terms."""
    formula, fit = study.formula, _likelihood(model)
    assert model.inference is not None
    sets = [set(term) for term in formula.terms]
    labels = [
        label
        for label, own in zip(formula.labels, sets, strict=True)
        if not any(own < other for other in sets)
    ]
    held = [label for label in formula.labels if label not in labels]
    notes = [f"Not tested, since an interaction contains each: {listing(held)}."] * bool(held)
    terms = {label: model.encoding.term_map.labelled(label) for label in labels}
    if model.inference.cov != "model":
        rows = [_wald(label, model, own) for label, own in terms.items()]
        return Tests(f"Wald tests of each term of {formula.text}", (*_wald_notes(rows), *notes), tuple(rows))
    if model.inference.method == "firth":
        rows = [chi_squared_row(label, *_firth_ratio(model, study, own)) for label, own in terms.items()]
        return Tests(
            f"Penalised likelihood-ratio tests of each term of {formula.text}", tuple(notes), tuple(rows)
        )
    rows = []
    for label in labels:
        smaller, likelihood, rank = study.without(label), fit.null_log_likelihood, 0
        if width := smaller.encoding.width:
            with warnings.catch_warnings():  # the whole model has had these already
                warnings.simplefilter("ignore", DataWarning)
                warnings.simplefilter("ignore", SeparationWarning)
                result, inference = refit(smaller)
            assert inference is not None
            likelihood = inference.fits[0].log_likelihood if result.status in _FINISHED else math.nan
            rank = _rank(model, width, inference.fits[0])
        rows.append(
            chi_squared_row(
                label, _rank(model, model.encoding.width, fit) - rank, 2 * (fit.log_likelihood - likelihood)
            )
        )
    return Tests(
        f"Likelihood-ratio tests of each term of {formula.text}",
        (*notes, *_separation_note(model)),
        tuple(rows),
    )


def anova(*models: Any, data: Any = None) -> Tests:
    """The likelihood-ratio test of each model from ``glm`` against the next smaller one.

    They must be nested, and fitted to the same rows. Under robust errors the test is Wald's. Models that are
    nested only by the nature of their rows, as regions are in towns, need the ``data`` of the fits.

    >>> import separatrix as sx
    >>> data = {"ill": [0, 0, 0, 1, 0, 1, 1, 1], "dose": [0, 0, 0, 0, 1, 1, 1, 1]}
    >>> test = sx.anova(sx.glm("ill ~ 1", data), sx.glm("ill ~ dose", data))
    >>> test.df, round(test.statistic, 3), round(test.p_value, 3)
    (1, 2.093, 0.148)
    """
    fits = [model_of(model) for model in models]
    if len(fits) < 2 or any(model.sample is None for model in fits):
        raise InputError("anova compares two or more models from glm. For the terms of one, use its drop1.")
    fits.sort(key=_parameters)
    rows, notes = [], [f"Model {number}: {_formula(model).text}" for number, model in enumerate(fits, 1)]
    is_robust = any(model.inference and model.inference.cov != "model" for model in fits)
    for smaller, larger in pairwise(fits):
        gain = _require_nested(smaller, larger, data)
        added, is_subset = _terms_beyond(larger, smaller), not _terms_beyond(smaller, larger)
        count, name = _parameters(larger) - _parameters(smaller), " + ".join(added) or "intercept"
        if is_robust:
            rows.append(_wald_of_added(name, smaller, larger, added if is_subset else [], data))
            continue
        rows.append(chi_squared_row(name, count, 2 * gain))
    notes += _wald_notes(rows) if is_robust else []
    title = "Wald tests" if is_robust else "Likelihood-ratio tests"
    return Tests(f"{title} of nested models", (*notes, *_separation_note(fits[-1])), tuple(rows))


def _formula(model: Model) -> Formula:
    assert model.encoding.formula is not None
    return model.encoding.formula


def _likelihood(model: Model) -> Likelihood:
    if model.inference is None or model.result.status not in _FINISHED:
        raise InputError(
            "A test needs the maximum of the likelihood, which this model does not hold. Fit it again."
        )
    return model.inference.fits[0]


def _rank(model: Model, width: int, fit: Likelihood) -> int:
    """How many coefficients so many terms have, not counting the aliased ones."""
    scores = max(len(model.linear.coefficients) - 1, 1)
    return scores * (width - (0 if fit.aliased is None else len(fit.aliased)))


def _parameters(model: Model) -> int:
    return _rank(model, model.encoding.width + _formula(model).has_intercept, _likelihood(model))


def _separation_note(model: Model) -> list[str]:
    note = "The classes are separated. The statistics are their limits, and the p-values only rough."
    return [note] * (model.result.status is Status.SEPARATED)


def _wald_notes(rows: Sequence[dict[str, Any]]) -> list[str]:
    note = "A term has no test if its estimate is infinite or aliased, or the groups too few."
    return [_WALD] + [note] * any(math.isnan(row["statistic"]) for row in rows)


def chi_squared_row(term: str, df: int, statistic: float) -> dict[str, Any]:
    """A row of ``Tests``."""
    from scipy.special import chdtrc

    statistic = float(np.maximum(statistic, 0.0))
    return {
        "term": term,
        "df": df,
        "statistic": statistic,
        "p_value": float(chdtrc(df, statistic)) if df else math.nan,
    }


def _wald(term: str, model: Model, terms: Ints) -> dict[str, Any]:
    return f_row(term, *joint_test(model, terms))


def f_row(term: str, count: int, statistic: float, df: float) -> dict[str, Any]:
    """A row of ``Tests`` from a χ² whose errors have ``df`` degrees of freedom."""
    from scipy.special import fdtrc

    if math.isinf(df):
        return chi_squared_row(term, count, statistic)
    statistic /= max(count, 1)
    return {
        "term": term,
        "df": count,
        "error_df": df,
        "statistic": statistic,
        "p_value": float(fdtrc(count, df, statistic)),
    }


def _wald_of_added(
    name: str, smaller: Model, larger: Model, added: Sequence[str], data: Any
) -> dict[str, Any]:
    """Of the ``added`` terms if that is all, and else of all that only the larger can fit."""
    if len({model.inference and model.inference.errors for model in (smaller, larger)}) > 1:
        raise InputError(
            "The models have different kinds of standard error. Fit both with the same "
            + option("cov")
            + ", clusters and strata.",
            kind="not-nested",
        )
    count, aliased = _parameters(larger) - _parameters(smaller), _likelihood(larger).aliased
    terms = np.concatenate([np.zeros(0, np.intp), *map(larger.encoding.term_map.labelled, added)])
    row = _wald(name, larger, terms)
    if row["df"] == count and _offsets(smaller) == _offsets(larger):
        return row
    if aliased is None or not len(aliased):
        with _common_rows(smaller, larger, data) as X:
            within = embedding(larger, smaller, X)
        if within is not None:
            row = f_row(name, *joint_test(larger, np.arange(len(within)), within))
            if row["df"] == count:
                return row
    raise InputError(
        "Under robust errors the test is Wald's, and dependent terms leave it unclear what to test. Leave "
        "out the aliased terms, or write the larger model as the smaller's terms plus others.",
        kind="not-nested",
    )


def _offsets(model: Model) -> list[Expression]:
    return [group.expression for group in model.encoding.derived if isinstance(group, FormulaOffset)]


def _terms_beyond(model: Model, other: Model) -> list[str]:
    """Those that the other lacks. A column's name is not one term as a number and as levels."""
    ours, theirs = (
        {column.name: column.holds for column in m.encoding.source_columns} for m in (model, other)
    )
    recoded = {name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]}
    known = {frozenset(term) for term in _formula(other).terms if recoded.isdisjoint(term)}
    return [":".join(term) for term in _formula(model).terms if frozenset(term) not in known]


def _is_within(smaller: Model, larger: Model, data: Any) -> bool:
    """Whether the larger can give all the scores of the smaller: on the ``data``, or without it on any."""
    first, second = _formula(smaller), _formula(larger)
    is_alike = first.has_intercept == second.has_intercept and _offsets(smaller) == _offsets(larger)
    if is_alike and not _terms_beyond(smaller, larger):
        return True
    if data is None and not {*(smaller.encoding.column_names or ())} <= {
        *(larger.encoding.column_names or ())
    }:
        return False
    rank = _parameters(smaller) // max(len(smaller.linear.coefficients) - 1, 1)
    with _common_rows(smaller, larger, data) as X:
        return reproduces(larger, smaller, X, rank if data is None else 0)


@contextmanager
def _common_rows(smaller: Model, larger: Model, data: Any) -> Iterator[Any]:
    """Those of the fits, or without the ``data``, rows that stand for any."""
    if data is None:
        yield made_up_rows(smaller, larger)
        return
    with opened(data, larger, smaller.encoding.column_names or ()) as rows:
        study_of(smaller, rows)
        yield study_of(larger, rows).cases.X


def _require_nested(smaller: Model, larger: Model, data: Any) -> float:
    """How much likelier the larger model makes the rows."""
    assert smaller.sample is not None
    assert larger.sample is not None
    if not smaller.sample.matches(larger.sample):
        gapped = {name for m in (smaller, larger) if m.left_out for name, _ in m.left_out.columns}
        remedy = (
            f"Leave out the rows with a gap in {listing(sorted(gapped))}, and fit both again."
            if gapped
            else ("Fit both to the same data, with the same outcome and weights.")
        )
        raise InputError(
            f"The models were fitted on different rows ({smaller.rows:,} and {larger.rows:,}), so their "
            f"likelihoods cannot be compared. {remedy}",
            kind="different-rows",
        )
    if any(model.settings.get("firth") for model in (smaller, larger)):
        raise InputError(
            "Firth's penalty depends on the terms, so two fits' likelihoods cannot be compared. Use "
            + either("drop1", "--drop1")
            + " on the larger, which keeps its penalty throughout."
        )
    for name in ("link", "order", "matched"):
        if smaller.settings.get(name) != larger.settings.get(name):
            raise InputError(
                "The models differ in "
                + option(name)
                + ", so neither is within the other. Compare their AIC.",
                kind="not-nested",
            )
    first, second = (_likelihood(model).log_likelihood for model in (smaller, larger))
    reason = ""
    if _parameters(smaller) == _parameters(larger):
        reason = "both have as many coefficients."
    elif second < first - 1e-6 * (1 - first):
        reason = "the larger fits worse."
    elif not _is_within(smaller, larger, data):
        lacking = _terms_beyond(smaller, larger)
        what = listing(lacking) if lacking else "intercept or offset"
        reason = f"the larger cannot reproduce the smaller's {what}."
        reason += " If it can on these rows, as towns give regions, pass them as data=." * (data is None)
    if reason:
        raise InputError(f"The models are not nested: {reason} Compare their AIC instead.", kind="not-nested")
    return second - first


@dataclass(frozen=True, eq=False)
class _Restricted:
    """Firth's problem, penalty and all, over the parameters ``basis @ φ``."""

    problem: FirthProblem
    basis: Floats

    def evaluate(self, phi: Floats) -> FirthPoint:
        point = self.problem.evaluate(self.basis @ phi)
        if not math.isfinite(point.value):
            return point._replace(phi=phi)
        lower = np.linalg.qr(np.tril(point.lower).T @ self.basis).R.T
        return point._replace(phi=phi, gradient=self.basis.T @ point.gradient, lower=lower)


def _firth_ratio(model: Model, study: Study, terms: Ints) -> tuple[int, float]:
    """The degrees of freedom and the penalised likelihood ratio of holding these terms at zero."""
    part = Evidence.of(model).parts[0]
    centre = part.centre if study.formula.has_intercept else None
    objective = Objective.over(
        study.rows, study.census, cross_entropy(len(model.classes), False), centre=centre
    )
    problem = FirthProblem.of(objective, part.fit.aliased, part.fitted_theta)
    others = np.linalg.qr(problem.triangle[:, ~np.isin(problem.kept, terms)]).Q
    restricted: Any = _Restricted(problem, np.kron(np.eye(problem.classes - 1), others))
    with np.errstate(all="ignore"):
        values = []
        for start in (
            restricted.basis.T @ problem.start,
            np.zeros(restricted.basis.shape[1]),
        ):  # it is not concave
            point, status = restricted.evaluate(start), Status.CONVERGED
            if len(start) and math.isfinite(point.value):
                point, _, status = descend(restricted, point, 1e-12, 200)
            values += [point.value] * (status == Status.CONVERGED and math.isfinite(point.value))
        gain = min(values, default=math.nan) - problem.evaluate(problem.start).value
    return problem.size - restricted.basis.shape[1], 2 * gain
