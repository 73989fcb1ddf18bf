"""Going back to the training rows for what a model lacks: large covariances, robust errors, profiles."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.threads import serial_blas
from separatrix.datasets import Chunk, Response
from separatrix.encoding import check_weights, class_factors, match_labels
from separatrix.inference.covariance import with_covariance
from separatrix.inference.evidence import Evidence, Part
from separatrix.inference.firth import FirthProblem
from separatrix.inference.firth_profile import profile_likelihood
from separatrix.inference.sandwich import Clusters, sandwiched
from separatrix.learners.logistic import LogisticLearner
from separatrix.learners.one_vs_rest import against_rest
from separatrix.model.inference import Inference, Likelihood
from separatrix.model.model import Model
from separatrix.model.settings import settings_from_json
from separatrix.optimize.losses.base import Loss, cross_entropy
from separatrix.optimize.objective import Objective
from separatrix.training.inputs import comes_in_parts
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
        frequencies, clusters = None, None
        if comes_in_parts(request.X):
            training = _streamed(model, inference, request)
        else:
            training, frequencies = _training(model, request)
            if request.groups is not None:
                clusters = Clusters.of(request.groups, request.X, frequencies)
        for part in evidence.parts:
            rows = training if part.positive is None else against_rest(training, part.positive)
            objective = _objective(model, inference, part, rows)
            fit = _completed(part, objective)
            if request.cov != "model":
                fit = sandwiched(fit, objective, part.fitted_theta, frequencies, clusters)
            if inference.method == "firth" and profile is not None and model.result.converged:
                fit = _profiled(fit, objective, part.fitted_theta, *profile)
            parts.append(replace(part, fit=fit))
    return Evidence(model, inference, parts, request.cov, 0 if clusters is None else clusters.count)


def _training(model: Model, request: Request) -> tuple[Training, Floats]:
    """The rows as the fit saw them, and their weights before any class weights."""
    if request.y is None:
        raise InputError("y is missing. Pass X and y as they were given to fit.")
    block = model.encoding.encode(request.X, owner=model.estimator, training=True)
    weights = check_weights(request.sample_weight, block.shape[0])
    labels = match_labels(request.y, model.classes, weights)
    if len(labels) != block.shape[0]:
        raise InputError(f"X has {block.shape[0]:,} rows and y has {len(labels):,}. Give one label a row.")
    frequencies = np.ones(len(labels)) if weights is None else weights
    if (class_weight := settings_from_json(model.settings).get("class_weight")) is not None:
        totals = np.bincount(labels, frequencies, len(model.classes)).astype(float)
        weights = frequencies * class_factors(class_weight, model.classes, totals)[labels]
    return Training.of(Chunk(block, Response(labels, weights)), model.encoding, model.classes), frequencies


def _streamed(model: Model, inference: Inference, request: Request) -> Training:
    """Rows outside memory, which must give the model's terms again."""
    settings = settings_from_json(model.settings)
    is_weighted_sandwich = request.cov == "sandwich" and settings.get("class_weight") is not None
    if request.cov == "cluster" or is_weighted_sandwich or inference.method == "firth":
        raise InputError(
            "Cluster-robust errors, sandwich errors with class_weight and Firth's profile need all rows in "
            "memory. Pass X and y as arrays or frames."
        )
    shared = ("missing", "categorical", "text", "basis", "class_weight")
    options = {name: settings[name] for name in shared if name in settings}
    learner = LogisticLearner(
        C=inference.C, fit_intercept=inference.intercept, standardize=inference.standardize, **options
    )
    training = learner.prepare(request.X, request.y, request.sample_weight)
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
            "Pass the same X, y and sample_weight as were given to fit."
        )
    return objective


def _loss(model: Model, training: Training) -> Loss:
    if model.linear.link == "logit":
        return cross_entropy(training.census.classes, training.compiled)
    from separatrix.learners.probit import ProbitLearner

    return ProbitLearner().loss_for(training)


def _completed(part: Part, objective: Objective) -> Likelihood:
    return with_covariance(part.fit, objective, part.fitted_theta) if part.fit.recoverable else part.fit


def _profiled(
    fit: Likelihood, objective: Objective, theta: Floats, reference: int, level: float
) -> Likelihood:
    others = [k for k in range(objective.census.classes) if k != reference]
    if fit.profile is not None and fit.profile.against(reference, others, level) is not None:
        return fit
    pairs = tuple((max(other, reference), min(other, reference)) for other in others)
    problem = FirthProblem.of(objective, fit.aliased, theta)
    return replace(fit, profile=profile_likelihood(problem, pairs, (level,)))
