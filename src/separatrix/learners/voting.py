"""Fitting one of our learners to every contest of a multiclass scheme, on rows that are encoded once."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.arrays import Array, Floats, Ints
from separatrix.datasets import Chunk
from separatrix.datasets.threads import serial_blas
from separatrix.encoding import class_factors
from separatrix.errors import warn_unconverged
from separatrix.learners.base import Learner
from separatrix.learners.one_vs_rest import joined_result
from separatrix.learners.training import Training
from separatrix.model.model import Model
from separatrix.model.scorers import VotingScorer
from separatrix.model.voting import Scheme, contests

BINARY = np.arange(2)
"""The classes of every contest, as in scikit-learn: 1 is the positive side."""


def contest_rows(labels: Ints, negative: int | None, positive: int) -> slice | Ints:
    """The rows that take part."""
    return slice(None) if negative is None else np.flatnonzero((labels == negative) | (labels == positive))


def fit_voters(
    learner: Learner, scheme: Scheme, estimator: str, X: Any, y: Any, sample_weight: Any
) -> tuple[Model, list[Model]]:
    """The model of all the classes, and the binary model of each contest."""
    class_weight = getattr(learner, "class_weight", None)
    unweighted: dict[str, Any] = {} if class_weight is None else {"class_weight": None}
    with serial_blas():
        training = replace(learner, **unweighted).prepare(X, y, sample_weight)
        whole = training.whole(estimator, "the estimator itself, which takes any number of classes,")
        training.require_finite()
        pairs = contests(scheme, len(training.classes))
        models = [learner.train(_contest(training, whole, class_weight, *pair)) for pair in pairs]
    notes = (
        f"{' against '.join(model.classes[::-1])}: {model.result.message}"
        for model in models
        if model.result.message
    )
    result = replace(
        joined_result([m.result for m in models], np.arange(len(models))), message=" ".join(notes)
    )
    if result.status not in ("converged", "separated"):
        warn_unconverged(f"{learner.estimator} did not converge. {result.message}")
    voters: Any = tuple(model.scorer for model in models)
    joined = replace(
        learner.assemble(training, VotingScorer(scheme, len(training.classes), voters), result),
        estimator=estimator,
        settings={"estimator": learner.estimator, "arguments": models[0].settings},
    )
    return joined, [replace(model, classes=BINARY) for model in models]


def voter_models(model: Model) -> list[Model]:
    """The binary models inside a saved one, which hold its result and no standard errors."""
    scorer, prior = model.scorer, model.training_prior
    if not isinstance(scorer, VotingScorer) or set(model.settings) != {"estimator", "arguments"}:
        raise ValueError(f"{model.estimator} has no binary classifiers")
    name, settings = model.settings["estimator"], model.settings["arguments"]
    if not (isinstance(name, str) and isinstance(settings, dict)):
        raise ValueError(f"{model.estimator} does not say what its binary classifiers are")
    models = []
    for (negative, positive), voter in zip(contests(scorer.scheme, len(prior)), scorer.voters, strict=True):
        rest = np.delete(prior, positive).sum() if negative is None else prior[negative]
        shares = np.array([rest, prior[positive]]) / (rest + prior[positive])
        models.append(Model(name, settings, BINARY, shares, model.rows, model.result, model.encoding, voter))
    return models


def _contest(
    training: Training, whole: Chunk, class_weight: Any, negative: int | None, positive: int
) -> Training:
    part = whole if len(training.classes) == 2 else whole.take(contest_rows(whole.labels, negative, positive))
    labels = (part.labels == positive).astype(np.int32)
    weights: Floats | None = part.weights
    if class_weight is not None:
        factors = class_factors(class_weight, BINARY, np.bincount(labels, weights, 2).astype(float))
        weights = part.row_weights * factors[labels]
    names: Array = np.array(
        ["the rest" if side is None else str(training.classes[side]) for side in (negative, positive)]
    )
    return Training.of(Chunk(part.X, labels, weights), training.encoding, names, training.rows.threads)
