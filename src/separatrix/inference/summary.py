"""The table of a model's coefficients, with their uncertainty and the fit's statistics."""

import math
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing
from separatrix.encoding import UnknownLabelsError, match_labels
from separatrix.inference.contrasts import Part, against, in_user_units, infinite_signs, lengths
from separatrix.inference.evidence import Evidence, Request, gather
from separatrix.inference.summary_notes import coefficient_notes, coefficient_title
from separatrix.inference.summary_table import Summary, critical_value, flattened, wald_columns
from separatrix.model.inference import Inference
from separatrix.model.model import Model

__all__ = ["Summary", "summarise"]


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
) -> Summary:
    """The coefficients of any linear model, with whatever is known of their uncertainty.

    The arguments are those of ``LogisticRegression.summary``.
    """
    critical_value(level)
    request = Request(X, y, sample_weight, cov, groups)
    position = _reference(model, reference)
    if model.inference is None and X is None:
        return _bare_summary(model, level, position)
    evidence = gather(model, request, profile=(position or 0, level))
    tables = [_figures(evidence, part, level, position) for part in evidence.parts]
    figures = {name: np.hstack([table[name] for table, _ in tables]) for name in tables[0][0]}
    interval = next((kind for _, kind in tables if kind), None)
    return Summary(
        coefficient_title(model, position),
        level,
        interval,
        None if position is None else model.classes.tolist()[position],
        _statistics(model, evidence.inference, evidence.parts),
        tuple(coefficient_notes(model, evidence, interval, figures)),
        _columns(model, figures, position),
    )


def _reference(model: Model, label: Any) -> int | None:
    """The reference's position, or None where each class's own coefficients are shown."""
    inference, is_binary = model.inference, len(model.classes) == 2
    has_contrasts = is_binary or (
        model.linear.link == "logit" and (inference is None or len(inference.fits) == 1)
    )
    if label is None:
        # Differences would hide the zeros that a lasso is fitted for.
        return 0 if is_binary or (has_contrasts and inference and inference.method != "lasso") else None
    if not has_contrasts:
        raise InputError(f"This {model.estimator} has no reference class. Leave reference out.")
    try:
        return int(match_labels([label], model.classes)[0])
    except UnknownLabelsError:
        classes = listing(model.classes.tolist())
        raise InputError(f"reference must be one of the classes, {classes}, not {label!r}.") from None


def _bare_summary(model: Model, level: float, reference: int | None) -> Summary:
    scorer = model.linear
    estimates = against(np.vstack([scorer.coefficients.T, scorer.intercepts]), reference)
    figures = wald_columns(estimates, np.full(estimates.shape, np.nan), level, tested=False)
    figures["note"] = np.full(estimates.shape, "", object)
    note = "There are no standard errors: these coefficients did not come from a full likelihood fit."
    label = None if reference is None else model.classes.tolist()[reference]
    title, columns = coefficient_title(model, reference), _columns(model, figures, reference)
    return Summary(title, level, None, label, {"rows": model.rows}, (note,), columns)


def _figures(
    evidence: Evidence, part: Part, level: float, reference: int | None
) -> tuple[dict[str, Array], str | None]:
    """One likelihood's columns, shaped (rows of θ, classes shown), and the kind of its intervals."""
    fit = part.fit
    estimates = np.array(against(in_user_units(part.theta, part.centre), reference))
    errors = _errors(part, reference)
    interval = None if errors is None else evidence.interval
    errors = np.full(estimates.shape, np.nan) if errors is None else np.array(errors)
    notes = np.full(estimates.shape, "", object)
    if (signs := infinite_signs(fit, reference)) is not None:
        infinite = signs != 0
        estimates[infinite], errors[infinite], notes[infinite] = signs[infinite] * np.inf, np.nan, "infinite"
    if fit.aliased is not None:
        estimates[fit.aliased], errors[fit.aliased], notes[fit.aliased] = np.nan, np.nan, "aliased"
    interval = None if np.isnan(errors).all() else interval
    figures = wald_columns(estimates, errors, level, tested=interval not in (None, "laplace"))
    if fit.profile is not None and reference is not None:
        others = [k for k in range(estimates.shape[1] + 1) if k != reference]
        if (profile := fit.profile.against(reference, others, level)) is not None:
            shifts = against(part.theta - part.fitted_theta, reference)
            figures["lower"], figures["upper"] = profile[1:] + shifts
            figures["p_value"] = np.where(shifts == 0, profile[0], np.nan)
            figures["z"], interval = np.full(estimates.shape, np.nan), "profile"
    return figures | {"note": notes}, interval


def _errors(part: Part, reference: int | None) -> Floats | None:
    if (root := part.fit.covariance_root()) is not None:
        return lengths(against(in_user_units(root, part.centre), reference))
    return part.fit.errors if part.theta.shape[1] == 1 or reference == 0 else None


def _columns(model: Model, figures: dict[str, Array], reference: int | None) -> dict[str, Array]:
    terms = [term.name for term in model.encoding.terms]
    if len(figures["estimate"]) > len(terms):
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
    return flattened(terms, classes, numbers | odds | {"note": figures["note"]})


def _statistics(model: Model, inference: Inference, parts: list[Part]) -> dict[str, float]:
    statistics: dict[str, float] = {"rows": model.rows}
    if inference.weighted:
        statistics["total_weight"] = inference.weight
    fit = parts[0].fit
    if len(parts) > 1:
        return statistics
    deviance, null_deviance = -2 * fit.log_likelihood, -2 * fit.null_log_likelihood
    statistics |= {"log_likelihood": fit.log_likelihood, "deviance": deviance, "null_deviance": null_deviance}
    if fit.aliased is not None:
        count = (len(parts[0].theta) - len(fit.aliased)) * (len(model.classes) - 1)
        bic = deviance + count * math.log(inference.weight)
        statistics |= {"parameters": count, "aic": deviance + 2 * count, "bic": bic}
    return statistics | {"mcfadden_r2": 1 - deviance / null_deviance}
