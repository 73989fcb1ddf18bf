"""Going back to the training rows for what a model lacks: large covariances, robust errors, profiles."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.threads import serial_blas
from separatrix.encoding import EncodingOptions
from separatrix.inference.covariance import with_covariance
from separatrix.inference.evidence import Evidence, Part
from separatrix.inference.firth import FirthProblem
from separatrix.inference.firth_profile import profile_likelihood
from separatrix.inference.sandwich import Clusters, sandwiched
from separatrix.model.inference import Inference, Likelihood
from separatrix.model.model import Model
from separatrix.model.settings import settings_from_json
from separatrix.optimize.losses.base import Loss, cross_entropy
from separatrix.optimize.objective import Objective
from separatrix.training.inputs import comes_in_parts, length_of, read_response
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

    def __post_init__(self) -> None:
        if not isinstance(self.cov, str) or self.cov not in ("model", "sandwich", "cluster"):
            raise InputError(option("cov") + f" must be 'model', 'sandwich' or 'cluster', not {self.cov!r}.")
        if (self.cov == "cluster") != (self.groups is not None):
            raise InputError(
                option("cov", "cluster")
                + " and "
                + option("groups")
                + " go together. Give both, with one group for each row."
            )
        needs_rows = self.cov != "model" or self.y is not None or self.sample_weight is not None
        if needs_rows and self.X is None:
            raise InputError("The model keeps no training rows. Pass X and y as they were given to fit.")


def gather(model: Model, request: Request, profile: tuple[int, float] | None = None) -> Evidence:
    """What the model kept, completed from the rows in ``request``, which must be those of the fit.

    ``profile`` is the reference and level wanted of a Firth fit.
    """
    evidence = Evidence.of(model)
    if request.X is None:
        return evidence
    inference = evidence.inference
    if request.cov != "model" and inference.method != "likelihood":
        raise InputError(
            option("cov", request.cov) + " is for maximum-likelihood fits, and this one is penalised. "
            "Fit with " + option("C", math.inf) + " and without " + option("firth") + "."
        )
    parts = []
    with serial_blas():
        training = _training(evidence, request)
        clusters = None
        if request.groups is not None:
            response = training.whole("A cluster-robust covariance", "arrays or frames").response
            clusters = Clusters.of(request.groups, request.X, response)
        for part in evidence.parts:
            rows = training if part.positive is None else training.against_rest(part.positive)
            objective = _objective(model, inference, part, rows)
            fit = (
                with_covariance(part.fit, objective, part.fitted_theta) if part.fit.recoverable else part.fit
            )
            if request.cov != "model":
                fit = sandwiched(fit, objective, part.fitted_theta, clusters)
            if inference.method == "firth" and profile is not None and model.result.converged:
                fit = _profiled(fit, objective, part.fitted_theta, *profile)
            parts.append(replace(part, fit=fit))
    return Evidence(model, inference, parts, request.cov, 0 if clusters is None else clusters.count)


def _training(evidence: Evidence, request: Request) -> Training:
    """The rows as the fit saw them. Rows outside memory must give the model's terms again."""
    model, X = evidence.model, request.X
    settings = settings_from_json(model.settings)
    class_weight = settings.get("class_weight")
    if not comes_in_parts(X):
        if request.y is None:
            raise InputError("y is missing. Pass X and y as they were given to fit.")
        _, response = read_response(
            request.y, request.sample_weight, class_weight, classes=model.classes, rows=length_of(X)
        )
        return Training.under(
            model.encoding, X, model.classes, response, owner=model.estimator, training=True
        )
    inference = evidence.inference
    if request.cov == "cluster" or inference.method == "firth":
        raise InputError(
            "Cluster-robust errors and Firth's profile need all rows in memory. Pass X and y as arrays or "
            "frames."
        )
    reference = "none" if math.isfinite(inference.C) else "all" if inference.intercept else "all-but-first"
    chosen = {field.name: settings[field.name] for field in fields(EncodingOptions) if field.name in settings}
    options = EncodingOptions(**chosen, reference=reference, numbers_first=model.encoding.numbers_first)
    training = prepare(
        X, request.y, request.sample_weight, options, class_weight, measure=inference.standardize
    )
    if training.encoding.terms != model.encoding.terms or not np.array_equal(training.classes, model.classes):
        raise InputError(
            "These rows have other columns, levels or classes than the model. Pass what was given to fit."
        )
    return training


def _objective(model: Model, inference: Inference, part: Part, training: Training) -> Objective:
    is_scaled = inference.standardize and math.isfinite(inference.C)
    objective = Objective.over(
        training.rows,
        training.census,
        _loss(model, training),
        centre=part.centre if inference.intercept else None,
        C=inference.C,
        scales=training.penalty_scales() if is_scaled else None,
    )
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
    from separatrix.optimize.losses.probit import ProbitLoss

    return ProbitLoss(training.compiled)


def _profiled(
    fit: Likelihood, objective: Objective, theta: Floats, reference: int, level: float
) -> Likelihood:
    others = [k for k in range(objective.census.classes) if k != reference]
    if fit.profile is not None and fit.profile.against(reference, others, level) is not None:
        return fit
    pairs = tuple((max(other, reference), min(other, reference)) for other in others)
    problem = FirthProblem.of(objective, fit.aliased, theta)
    return replace(fit, profile=profile_likelihood(problem, pairs, (level,)))
