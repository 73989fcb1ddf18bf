"""The table of a model's coefficients, with their uncertainty and the fit's statistics."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.encoding import UnknownLabelsError, match_labels
from separatrix.inference.evidence import (
    WITHOUT_FIRTH,
    Evidence,
    Part,
    against,
    in_user_units,
    infinite_signs,
)
from separatrix.inference.formula_summary import with_formula
from separatrix.inference.levels import Baselines
from separatrix.inference.revisit import Request, gather
from separatrix.inference.summary_table import (
    Estimates,
    Summary,
    critical_value,
    degrees_notes,
    flattened,
    standard_errors,
)
from separatrix.model.inference import Inference
from separatrix.model.model import Model
from separatrix.model.ordinal import OrdinalScorer, cut_names

__all__ = ["Summary", "summarise"]

_MOST_NAMED = 40
_METHODS = {
    "likelihood": "maximum likelihood",
    "firth": "Firth's penalised likelihood",
    "ridge": "L2 penalty, C={:g}",
    "lasso": "L1 penalty, C={:g}",
}


def summarise(
    model: Model,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    level: float = 0.95,
    reference: Any = None,
    cov: str = "model",
    groups: Any = None,
    strata: Any = None,
) -> Summary:
    """The coefficients of any linear model, with whatever is known of their uncertainty.

    The arguments are those of ``LogisticRegression.summary``.
    """
    critical_value(level)
    request = Request(X, y, sample_weight, cov, groups, strata)
    position = _reference(model, reference)
    if model.inference is None and X is None:
        return _bare_summary(model, level, position)
    evidence = gather(model, request, profile=(position or 0, level))
    baselines = Baselines.of(model)
    tables = [_figures(evidence, part, baselines, level, position) for part in evidence.parts]
    blank = np.full(tables[0][0]["z"].shape, np.inf)
    names = max((table for table, _ in tables), key=len)
    figures = {name: np.hstack([table.get(name, blank) for table, _ in tables]) for name in names}
    interval = next((kind for _, kind in tables if kind), None)
    summary = Summary(
        _title(model, position),
        level,
        interval,
        None if position is None else model.classes.tolist()[position],
        _statistics(model, evidence.inference, evidence.parts),
        (*_level_notes(baselines), *_notes(evidence, interval, figures)),
        _columns(model, figures, baselines, position),
        baselines.levels,
    )
    return with_formula(summary, model)


def _reference(model: Model, label: Any) -> int | None:
    """The reference's position, or None where each class's own coefficients are shown."""
    if isinstance(model.scorer, OrdinalScorer):
        if label is not None:
            raise InputError("Ordered classes have no reference. Reverse " + option("order") + " instead.")
        return 0
    inference, is_binary = model.inference, len(model.classes) == 2
    has_contrasts = is_binary or (
        model.linear.link == "logit" and (inference is None or len(inference.fits) == 1)
    )
    if label is None:
        # Differences would hide the zeros that a lasso is fitted for.
        if is_binary:
            return int(model.named_positive == 0)
        return 0 if has_contrasts and inference and inference.method != "lasso" else None
    if not has_contrasts:
        raise InputError(
            f"This {model.estimator} has no reference class. Leave " + option("reference") + " out."
        )
    try:
        return int(match_labels([label], model.classes)[0])
    except UnknownLabelsError:
        classes = listing(model.classes.tolist())
        raise InputError(
            option("reference") + f" must be one of the classes, {classes}, not {label!r}."
        ) from None


def _bare_summary(model: Model, level: float, reference: int | None) -> Summary:
    scorer, baselines = model.linear, Baselines.of(model)
    estimates = against(baselines.applied(np.vstack([scorer.coefficients.T, scorer.intercepts])), reference)
    figures = Estimates.of(estimates).wald(level, tested=False)
    notes = (
        *_level_notes(baselines),
        *([model.left_out.note] if model.left_out else []),
        "There are no standard errors: these coefficients did not come from a full likelihood fit.",
    )
    label = None if reference is None else model.classes.tolist()[reference]
    title, columns = _title(model, reference), _columns(model, figures, baselines, reference)
    return Summary(title, level, None, label, _row_counts(model), notes, columns, baselines.levels)


def _figures(
    evidence: Evidence, part: Part, baselines: Baselines, level: float, reference: int | None
) -> tuple[dict[str, Array], str | None]:
    """One likelihood's columns, shaped (terms shown, classes shown), and the kind of its intervals."""
    fit, inference = part.fit, evidence.inference
    values = against(baselines.applied(in_user_units(part.theta, part.centre)), reference)
    errors = _errors(part, baselines, reference)
    estimates = Estimates.of(values, errors, None if errors is None else _degrees(part, reference))
    if (signs := infinite_signs(fit, reference)) is not None:
        signs = np.sign(baselines.applied(signs))
        is_infinite = np.abs(signs) == 1
        estimates = estimates.marked(is_infinite, "infinite", signs[is_infinite] * np.inf)
        estimates = estimates.marked(np.isnan(signs), "indeterminate")
    if fit.aliased is not None:
        estimates = estimates.marked(fit.aliased, "aliased")
    has_errors = (~np.isnan(estimates.errors) | (estimates.notes == "untestable")).any()
    interval = evidence.interval if has_errors else None
    figures = estimates.wald(level, **evidence.claims(interval))
    if fit.profile is not None and reference is not None and not evidence.filled:
        others = [k for k in range(values.shape[1] + 1) if k != reference]
        if (profile := fit.profile.against(reference, others, level)) is not None:
            shifts = against(part.theta - part.fitted_theta, reference)
            profile = np.where(np.isfinite(estimates.values), profile, np.nan)
            figures["lower"], figures["upper"] = profile[1:] + shifts
            figures["p_value"] = np.where(shifts == 0, profile[0], np.nan)
            figures["z"], interval = np.full(values.shape, np.nan), "profile"
    if inference.class_weighted and inference.intercept and evidence.model.prior is None:
        for name in figures.keys() & {"z", "df", "p_value"}:  # the class weights set the intercept
            figures[name][-1] = np.nan
    return figures, interval


def _errors(part: Part, baselines: Baselines, reference: int | None) -> Floats | None:
    if (root := part.fit.covariance_root()) is not None:
        return standard_errors(against(baselines.applied(in_user_units(root, part.centre)), reference))
    return part.fit.errors if part.theta.shape[1] == 1 or reference == 0 else None


def _degrees(part: Part, reference: int | None) -> Floats | None:
    """They are kept against the first class. Between two others, the fewer of theirs."""
    if (df := part.fit.df) is None or not reference or df.shape[1] == 1:
        return df
    df = np.insert(df, 0, np.inf, axis=1)
    return np.asarray(np.minimum(np.delete(df, reference, axis=1), df[:, [reference]]))


def _columns(
    model: Model, figures: dict[str, Array], baselines: Baselines, reference: int | None
) -> dict[str, Array]:
    terms = [model.encoding.terms[term].name for term in baselines.terms.tolist()]
    cuts = cut_names(model.classes) if isinstance(model.scorer, OrdinalScorer) else []
    if len(figures["estimate"]) > len(terms) and not cuts:
        terms = ["intercept", *terms]
        figures = {name: np.roll(values, 1, axis=0) for name, values in figures.items()}
    has_odds = model.linear.link == "logit" and reference is not None
    sources = {"odds_ratio": "estimate", "odds_lower": "lower", "odds_upper": "upper"}
    with np.errstate(over="ignore", under="ignore"):
        odds = {
            name: np.exp(figures[source] if has_odds else figures[source] * np.nan)
            for name, source in sources.items()
        }
    numbers = {name: values for name, values in figures.items() if name != "note"}
    classes = model.classes if reference is None else np.delete(model.classes, reference)
    if cuts:  # one row for each term, which is for no class alone
        for values in odds.values():
            values[len(terms) :] = np.nan
        terms, classes = (terms + cuts)[: len(figures["estimate"])], np.array([None])
    return flattened(terms, classes, numbers | odds | {"note": figures["note"]})


def _row_counts(model: Model) -> dict[str, float]:
    return {"rows": model.rows} | ({"left_out": model.left_out.rows} if model.left_out else {})


def _statistics(model: Model, inference: Inference, parts: list[Part]) -> dict[str, float]:
    statistics = _row_counts(model)
    if inference.weighted:
        statistics["total_weight"] = inference.weight
    fit = parts[0].fit
    if len(parts) > 1:
        return statistics
    deviance, null_deviance = -2 * fit.log_likelihood, -2 * fit.null_log_likelihood
    statistics |= {"log_likelihood": fit.log_likelihood, "deviance": deviance, "null_deviance": null_deviance}
    if fit.aliased is not None:
        count = (len(parts[0].theta) - len(fit.aliased)) * max(parts[0].theta.shape[1] - 1, 1)
        statistics["parameters"] = count
        if not (inference.sampling or inference.class_weighted):  # or the deviance has no scale of its own
            statistics |= {"aic": deviance + 2 * count, "bic": deviance + count * math.log(inference.weight)}
    return statistics | {"mcfadden_r2": 1 - deviance / null_deviance}


def _title(model: Model, reference: int | None) -> str:
    """The model, its method, and which classes are compared."""
    inference, classes = model.inference, model.classes.tolist()
    method = "" if inference is None else f" ({_METHODS[inference.method].format(inference.C)})"
    if reference is not None:
        compared = repr(classes[1 - reference]) if len(classes) == 2 else "each class"
        return f"{model.estimator}{method}: {compared} against {classes[reference]!r}"
    is_one_vs_rest = inference is not None and len(inference.fits) > 1
    return f"{model.estimator}{method}: each class{' against the rest' if is_one_vs_rest else ''}"


def _level_notes(baselines: Baselines) -> Iterator[str]:
    if levels := [f"{column}={level}" for column, level in baselines.levels.items()]:
        more = f", and the first level of {len(levels) - _MOST_NAMED:,} more" * (len(levels) > _MOST_NAMED)
        yield f"Reference level{'s' * (len(levels) > 1)}: {', '.join(levels[:_MOST_NAMED])}{more}."


def _notes(evidence: Evidence, interval: str | None, figures: dict[str, Array]) -> Iterator[str]:
    """The notes under a table of coefficients."""
    model = evidence.model
    yield from evidence.notes(interval)
    yield from degrees_notes(figures, evidence.inference.errors.degrees(model.rows))
    if evidence.inference.method == "firth" and interval == "wald" and not evidence.filled:
        yield (
            "The model keeps no profile likelihood for this size of problem, level or reference class, and "
            "Wald figures are poor near separation. summary(X, y) computes the profile."
        )
    if infinite := int((figures["note"] == "infinite").sum()):
        count = "1 estimate is" if infinite == 1 else f"{infinite:,} estimates are"
        others = "The others, and their errors, are the limiting values. " if interval else ""
        penalty = "" if model.encoding.formula else "A penalty (finite " + option("C") + ") or "
        remedy = penalty + "Firth's logistic fit gives finite estimates."
        yield f"The classes are separated, so {count} infinite. {others}" + (
            remedy if model.has_class_scores else WITHOUT_FIRTH
        )
    if (figures["note"] == "indeterminate").any():
        yield (
            "Separation leaves an estimate marked indeterminate with no finite value, and with no sign that "
            "all the best fits were proved to share."
        )
    if (figures["note"] == "aliased").any():
        yield (
            "An aliased term is an exact combination of other terms, so it has no estimate of its own. "
            "Those terms absorb its effect."
        )
    yield from _prior_notes(model, evidence)
    if any(term.role in ("date", "duration") for term in model.encoding.terms):
        yield "Dates and durations are in days."


def _prior_notes(model: Model, evidence: Evidence) -> Iterator[str]:
    if model.is_remapped:
        yield "This table is of the fit, before a new prior or calibration adjusted its probabilities."
    if np.array_equal(np.concatenate([part.fit.bias for part in evidence.parts]), model.linear.bias):
        return
    if evidence.inference.intercept:
        yield (
            "The intercept includes the shift to a new prior. Its error treats that shift as known, and the "
            "statistics describe the fit before it."
        )
    else:
        yield "The fit had no intercept. The shift to a new prior, in intercept_, is not in this table."
