"""Going back to the training rows for what a model lacks: large covariances, robust errors, profiles."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.threads import serial_blas
from separatrix.encoding import EncodingOptions
from separatrix.encoding.alignment import aligned, in_row_order
from separatrix.encoding.by_term import penalty_factors, unpenalised_columns
from separatrix.encoding.inputs import as_array
from separatrix.inference.covariance import design_of_weights, trimmed, with_covariance
from separatrix.inference.design import MODEL_BASED, Design, covariance_name
from separatrix.inference.evidence import Evidence, Part
from separatrix.inference.firth import FirthProblem
from separatrix.inference.profile import LEVELS, firth_profile, likelihood_profile
from separatrix.model.inference import Inference, Profile
from separatrix.model.model import Model
from separatrix.model.settings import setting_from_json, settings_from_json
from separatrix.optimize.losses.base import Loss, cross_entropy
from separatrix.optimize.losses.cloglog import CloglogLoss
from separatrix.optimize.objective import Objective
from separatrix.training.gaps import without_gaps
from separatrix.training.inputs import comes_in_parts, indexable, length_of, read_response
from separatrix.training.preparation import prepare
from separatrix.training.problem import Training

_SAME_DATA = 1e-6  # relative difference in the log-likelihood


@dataclass(frozen=True, eq=False)
class Request:
    """The training rows, if they were given, and the covariance asked for."""

    X: Any = None
    y: Any = None
    sample_weight: Any = None
    cov: str = "model"
    groups: Any = None
    strata: Any = None

    def __post_init__(self) -> None:
        if covariance_name(self.cov) != "survey" and (self.cov == "cluster") != (self.groups is not None):
            raise InputError(
                option("cov", "cluster")
                + " and "
                + option("groups")
                + " go together. Give both, with one group for each row."
            )
        if self.strata is not None and self.cov != "survey":
            raise InputError(option("strata") + " belong to a survey. Use " + option("cov", "survey") + ".")
        if (self.is_robust or self.y is not None or self.sample_weight is not None) and self.X is None:
            raise InputError("The model keeps no training rows. Pass X and y as they were given to fit.")

    @property
    def is_robust(self) -> bool:
        """Whether it asks for other errors than the model's own."""
        return self.cov != "model"


def gather(model: Model, request: Request, profile: tuple[int, float] | None = None) -> Evidence:
    """What the model kept, completed from the rows in ``request``, which must be those of the fit.

    ``profile`` is the reference and level wanted of a fit that has profile intervals.
    """
    evidence = Evidence.of(model)
    if request.X is None:
        return evidence
    if request.is_robust:
        _require_likelihood(evidence.inference, option("cov", request.cov))
    with serial_blas():
        training, kept = _training(evidence, request)
        objectives = _objectives(evidence, training)
        design = _design(request, objectives[0], kept)
        kind = evidence.inference.errors
        is_recoverable = any(part.fit.recoverable for part in evidence.parts)
        if request.is_robust or (is_recoverable and not (kind.clusters or kind.strata)):
            evidence = _under(evidence, objectives, design)
        if profile is not None and (evidence.inference.method == "firth" or evidence.parts[0].fit.profile):
            evidence = _profiled(evidence, objectives, profile[0], (profile[1],))
    return evidence


def with_errors(model: Model, training: Training, design: Design) -> Model:
    """The model with the standard errors of ``design``, which it then keeps. ``training`` is its own rows."""
    evidence = Evidence.of(model)
    if design.errors == evidence.inference.errors and design.errors.cov == "model":
        return model
    _require_likelihood(evidence.inference, "A robust covariance")
    with serial_blas():
        return _keeping(_under(evidence, _objectives(evidence, training), design))


def with_profile(model: Model, training: Training, levels: tuple[float, ...] = LEVELS) -> Model:
    """The model with profile-likelihood intervals at these ascending levels, against its first class."""
    evidence = Evidence.of(model)
    if evidence.inference.cov != "model" or evidence.inference.method not in ("likelihood", "firth"):
        raise InputError(
            "Profile intervals need a true likelihood, with no penalty, robust errors, or sampling or class "
            "weights. Use " + option("interval", "wald") + "."
        )
    with serial_blas():
        return _keeping(_profiled(evidence, _objectives(evidence, training), 0, levels))


def _keeping(evidence: Evidence) -> Model:
    fits = tuple(trimmed(part.fit, part.centre) for part in evidence.parts)
    return replace(evidence.model, inference=replace(evidence.inference, fits=fits))


def _require_likelihood(inference: Inference, subject: str) -> None:
    if inference.method != "likelihood":
        raise InputError(
            subject + " is for maximum-likelihood fits, and this one is penalised. "
            "Fit with " + option("C", math.inf) + " and without " + option("firth") + "."
        )


def _under(evidence: Evidence, objectives: list[Objective], design: Design) -> Evidence:
    """With the covariance of this design, for each fit that can have one."""
    parts = []
    for part, objective in zip(evidence.parts, objectives, strict=True):
        if part.fit.root is not None or part.fit.recoverable:
            fit = part.fit if design.errors.cov == "model" else replace(part.fit, profiled=None)
            part = replace(part, fit=with_covariance(fit, objective, part.fitted_theta, design))
        parts.append(part)
    sampling = evidence.inference.weighted and not design.is_counted
    return Evidence(
        evidence.model, replace(evidence.inference, errors=design.errors, sampling=sampling), parts
    )


def _design(request: Request, objective: Objective, kept: Ints | slice) -> Design:
    """That asked for, or else the one that the weights call for."""
    if request.groups is None and request.strata is None:
        design = design_of_weights(objective)
        if not request.is_robust:
            return design
        asked = Design.of(request.cov, rows=0)
        return replace(asked, is_counted=asked.is_counted and design.is_counted)
    whole, groups, X = objective.rows.in_memory(), request.groups, request.X
    assert whole is not None
    is_named = (
        isinstance(groups, list | tuple) and len(groups) in (1, 2) and {type(g) for g in groups} == {str}
    )
    names = [groups] if isinstance(groups, str) else list(groups) if is_named else []
    clusters = {name: _column(X, name, "groups") for name in names}
    if not names and groups is not None:
        array = as_array(aligned(groups, X, "groups"), "groups")
        is_two_way = array.shape[1:] == (2,)
        clusters = {"groups": array[:, 0], "groups[:, 1]": array[:, 1]} if is_two_way else {"groups": array}
    strata = request.strata
    strata = _column(X, strata, "strata") if isinstance(strata, str) else aligned(strata, X, "strata")
    weights = np.zeros(len(whole) if isinstance(kept, slice) else indexable(X)[1])
    weights[kept] = whole.response.own_weights * (whole.row_weights > 0)
    return Design.of(request.cov, rows=len(weights), weights=weights, clusters=clusters, strata=strata).take(
        kept
    )


def _column(X: Any, name: str, argument: str) -> Any:
    try:
        return X[name]
    except Exception:  # each frame library has its own
        raise InputError(
            option(argument, name) + " is not a column of " + option("X") + ". Pass one value for each row.",
            column=name,
        ) from None


def _training(evidence: Evidence, request: Request) -> tuple[Training, Ints | slice]:
    """The rows as the fit saw them, and which of the user's they are."""
    model, X, y, weights = evidence.model, request.X, request.y, request.sample_weight
    settings = settings_from_json(model.settings)
    if comes_in_parts(X):
        return _training_in_parts(evidence, request, settings), slice(None)
    if y is None:
        raise InputError("y is missing. Pass X and y as they were given to fit.")
    kept: Ints | slice = slice(None)
    if model.left_out is None:
        y, weights = in_row_order(X, y, weights)
    else:
        (X, y, weights), is_gapped, _ = without_gaps(X, y, weights, model.encoding.needed_columns)
        kept = np.flatnonzero(~is_gapped)
    _, response = read_response(
        y, weights, settings.get("class_weight"), classes=model.classes, rows=length_of(X)
    )
    return Training.under(
        model.encoding, X, model.classes, response, owner=model.estimator, training=True
    ), kept


def _training_in_parts(evidence: Evidence, request: Request, settings: dict[str, Any]) -> Training:
    """Rows outside memory must give the model's terms again."""
    model, X, class_weight = evidence.model, request.X, settings.get("class_weight")
    inference = evidence.inference
    if request.groups is not None or request.strata is not None or inference.method == "firth":
        raise InputError(
            "Cluster-robust errors and Firth's profile need all rows in memory. Pass X and y as arrays or "
            "frames."
        )
    reference = "none" if math.isfinite(inference.C) else "all" if inference.intercept else "all-but-first"
    chosen = {field.name: settings[field.name] for field in fields(EncodingOptions) if field.name in settings}
    unpenalised = unpenalised_columns(settings.get("penalty_factor")) if inference.intercept else ()
    options = EncodingOptions(
        **chosen, reference=reference, numbers_first=model.encoding.numbers_first, unpenalised=unpenalised
    )
    training = prepare(
        X, request.y, request.sample_weight, options, class_weight, measure=inference.standardize
    )
    if training.encoding.terms != model.encoding.terms or not np.array_equal(training.classes, model.classes):
        raise InputError(
            "These rows have other columns, levels or classes than the model. Pass what was given to fit."
        )
    return training


def _objectives(evidence: Evidence, training: Training) -> list[Objective]:
    return [
        _objective(
            evidence.model,
            evidence.inference,
            part,
            training if part.positive is None else training.against_rest(part.positive),
        )
        for part in evidence.parts
    ]


def _objective(model: Model, inference: Inference, part: Part, training: Training) -> Objective:
    is_scaled = inference.standardize and math.isfinite(inference.C)
    objective = Objective.over(
        training.rows,
        training.census,
        _loss(model, training),
        centre=part.centre if inference.intercept else None,
        C=inference.C,
        scales=training.penalty_scales() if is_scaled else None,
    ).weighted(penalty_factors(setting_from_json(model.settings.get("penalty_factor")), model.encoding))
    theta, expected = part.fitted_theta, part.fit.log_likelihood
    found = objective.penalty.value(theta) - objective.evaluate(theta).value
    weight = float(training.census.class_weights.sum())
    is_same = math.isclose(found, expected, rel_tol=_SAME_DATA, abs_tol=1e-9 * weight)
    if not (is_same and math.isclose(weight, inference.weight)):
        raise InputError(
            f"These are not the rows that the model was fitted on: their log-likelihood is {found:,.8g} and "
            f"their weight {weight:,.8g}, against {expected:,.8g} and {inference.weight:,.8g}. "
            "Pass the same X, y and " + option("sample_weight") + " as were given to fit."
        )
    return objective


def _loss(model: Model, training: Training) -> Loss:
    if model.linear.link == "logit":
        return cross_entropy(training.census.classes, training.compiled)
    if model.linear.link == "cloglog":
        return CloglogLoss()
    from separatrix.optimize.losses.probit import ProbitLoss

    return ProbitLoss(training.compiled)


def _profiled(
    evidence: Evidence, objectives: list[Objective], reference: int, levels: tuple[float, ...]
) -> Evidence:
    parts = []
    for part, objective in zip(evidence.parts, objectives, strict=True):
        fit, theta = part.fit, part.fitted_theta
        others = [k for k in range(objective.census.classes) if k != reference]
        is_kept = all(
            fit.profile and fit.profile.against(reference, others, each) is not None for each in levels
        )
        if not is_kept and (fit.root is not None or fit.recoverable):
            pairs = tuple((max(other, reference), min(other, reference)) for other in others)
            found: Profile | None
            if evidence.inference.method == "firth":
                found = firth_profile(FirthProblem.of(objective, fit.aliased, theta), pairs, levels)
            else:
                whole = with_covariance(fit, objective, theta, MODEL_BASED) if fit.root is None else fit
                found = likelihood_profile(objective, theta, whole, pairs, levels)
            part = replace(part, fit=replace(fit, profiled=found))
        parts.append(part)
    return replace(evidence, parts=parts)
