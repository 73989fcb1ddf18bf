"""``partial_fit``: one epoch of SGD over each part of the data as it arrives."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError, warn_unconverged
from separatrix.core.result import FitResult, Iteration
from separatrix.core.threads import serial_blas
from separatrix.datasets import Chunk, Response
from separatrix.datasets.moments import ColumnMoments
from separatrix.encoding import class_factors
from separatrix.learners.batches import batch, with_decisions_of
from separatrix.learners.first_order import divergence, generator_of
from separatrix.learners.one_vs_rest import against_rest, fit_each_class, joined
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.model import Model
from separatrix.optimize.first_order.sgd import Batches
from separatrix.optimize.first_order.step_sizes import ScaledMetric, column_curvature
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

_STEADY = 5  # the automatic rate holds until its steps add up to about this length, and then decays
_DECAY = 0.75  # between 1/2 and 1, so that the noise dies down while the steps still add up to any distance
_ENOUGH_ROWS = 20
_WILD = 10
_UNJUDGED = "partial_fit sees only a part of the data, so it cannot tell how far the optimum is."


@dataclass(frozen=True, eq=False)
class Experience:
    """What earlier calls have seen. ``curvature`` is summed over the rows that ``moments`` describes."""

    class_weights: Floats
    steps: int
    moments: ColumnMoments | None = None
    curvature: Floats | float = 0.0

    @classmethod
    def of(cls, model: Model, batch_size: int | None) -> "Experience":
        """What can be told from a model that was loaded, or fitted all at once."""
        epochs = max(model.result.iterations, 1)
        return cls(model.training_prior * model.rows, epochs * model.rows // (batch_size or 32))


def partial_fit(
    learner: SmoothLearner,
    model: Model | None,
    past: Experience | None,
    part: tuple[Any, Any, Any],
    classes: Any,
) -> tuple[Model, Experience]:
    """Go on from ``model`` with ``part``, which is X, y and sample_weight."""
    training = _prepare(learner, model, *part, classes)
    if not training.census.class_rows.any():
        if model is None:
            raise InputError("No row of the first call to partial_fit has any weight. Give it one that has.")
        return model, past or Experience.of(model, learner.batch_size)
    if model is None:
        past = Experience(np.zeros(len(training.classes)), 0)
    else:
        past = past or Experience.of(model, learner.batch_size)
        centre = model.linear.centre
        training = replace(training, centre=np.zeros(training.census.width) if centre is None else centre)
    # The rows come at the training prior, so the steps start from the weights before any correction.
    start = model if model is None or model.prior is None else model.with_prior(model.training_prior)
    is_split = len(training.classes) > 2 and learner.loss_for(training).outputs == 1
    with serial_blas(), np.errstate(over="ignore", invalid="ignore", under="ignore"):
        training.require_finite()
        seen = _absorb(learner, past, against_rest(training, 0) if is_split else training)
        seen = replace(seen, class_weights=past.class_weights + training.census.class_weights)
        train = partial(_epoch, learner, seen)
        fitted = (
            joined(fit_each_class(train, training, start), _one_row_each(training))
            if is_split
            else train(training, start)
        )
    if fitted.result.status == "diverged":
        warn_unconverged(f"{learner.estimator} diverged. {fitted.result.message}")
    steps = Batches.count_for(int(training.census.class_rows.sum()), learner.batch_size)
    return _with_totals(fitted, model, training, seen), replace(seen, steps=seen.steps + steps)


def _with_totals(fitted: Model, earlier: Model | None, training: Training, seen: Experience) -> Model:
    """The model, describing every row so far."""
    rows = int(training.census.class_rows.sum()) + (0 if earlier is None else earlier.rows)
    total, means = seen.class_weights.sum(), training.moments.means
    if earlier is not None and earlier.term_means is not None:
        means = earlier.term_means + (means - earlier.term_means) * (training.moments.weight / total)
    are_counts = np.isclose(total, rows) and seen.class_weights.all()
    updated = replace(
        fitted,
        training_prior=np.maximum(seen.class_weights / total, 1e-300),  # a class may be yet to come
        rows=rows,
        result=replace(fitted.result, message=fitted.result.message or _UNJUDGED),
        term_means=means,
        class_sizes=seen.class_weights if are_counts else None,
    )
    return updated if earlier is None else with_decisions_of(earlier, updated)


def _one_row_each(training: Training) -> Training:
    """A stand-in with every class, which a model must have although a part of the data need not."""
    labels = np.arange(len(training.classes), dtype=np.int32)
    X = training.whole("partial_fit", "fit").X.take(0 * labels)
    return Training.of(Chunk(X, Response(labels)), training.encoding, training.classes)


def _prepare(
    learner: SmoothLearner, model: Model | None, X: Any, y: Any, sample_weight: Any, classes: Any
) -> Training:
    if model is None and classes is None:
        raise InputError("classes must be passed on the first call to partial_fit: list every label.")
    if isinstance(learner.class_weight, str):
        raise InputError(
            f"class_weight={learner.class_weight!r} is not supported for partial_fit, which never sees all "
            "the labels. Give a dict from class to weight."
        )
    training = batch(model, X, y, classes, sample_weight, learner)
    if learner.class_weight is None:
        return training
    rows = training.whole("partial_fit", "fit")
    factors = class_factors(learner.class_weight, training.classes, np.ones(len(training.classes)))
    weighted = rows.responding(weights=rows.row_weights * factors[rows.labels])
    return Training.of(weighted, training.encoding, training.classes)


def _absorb(learner: SmoothLearner, past: Experience, training: Training) -> Experience:
    curvature = column_curvature(learner.objective(training))
    moments = training.moments if past.moments is None else past.moments + training.moments
    return replace(past, moments=moments, curvature=past.curvature + curvature)


def _epoch(learner: SmoothLearner, seen: Experience, training: Training, start: Model | None) -> Model:
    objective = _share_of_objective(learner, seen, training)
    theta = learner.start_from(start, training, objective)
    theta = np.zeros(objective.shape) if theta is None else theta
    batches = Batches.of(objective, learner.batch_size, generator_of(learner.random_state, seen.steps))
    values = [objective.evaluate(theta).value]
    if learner.learning_rate is None:
        metric = _scaling(objective, seen)
        rate, steps = batches.bearable_rate(metric), seen.steps + np.arange(batches.count)
        rates = _trust(seen, training) * rate / (1 + rate * steps / _STEADY) ** _DECAY
        theta = batches.epoch(theta, metric, rates, even=True)
    else:
        theta = batches.textbook_epoch(theta, learner.learning_rate)
    values.append(objective.evaluate(theta).value)
    if not np.isfinite(values[1]):
        raise InputError(
            f"partial_fit diverged, and changed nothing. {divergence(learner, training, objective)}"
        )
    history = tuple(
        Iteration(objective.unit * value, None, float(epoch)) for epoch, value in enumerate(values)
    )
    result = FitResult("max_iter", history[-1].objective, None, objective.meter.passes, "sgd", "", history)
    # One noisy epoch may rise a little, but not to many times the loss of a guess.
    if learner.learning_rate is not None and values[1] > _WILD * max(
        values[0], objective.evaluate(0 * theta).value
    ):
        result = replace(result, status="diverged", message=divergence(learner, training, objective))
    return learner.assemble(_one_row_each(training), learner.scorer(objective, theta), result)


def _share_of_objective(learner: SmoothLearner, seen: Experience, training: Training) -> Objective:
    """These rows' loss, and their share of the one penalty that all rows seen so far bear."""
    objective = replace(learner, standardize=False).objective(training)
    l2 = objective.penalty.l2 * (training.census.class_weights.sum() / seen.class_weights.sum())
    if learner.standardize and seen.moments is not None:
        deviations = seen.moments.deviations
        l2[: len(deviations), 0] *= np.where(training.encoding.numeric & (deviations > 0), deviations, 1) ** 2
    return replace(objective, penalty=replace(objective.penalty, l2=l2))


def _trust(seen: Experience, training: Training) -> float:
    """A few rows can understate a column's spread many times over, so the first steps are shortened."""
    assert seen.moments is not None
    rows = seen.moments.weight / training.moments.weight * int(training.census.class_rows.sum())
    return min(rows / _ENOUGH_ROWS, 1.0) ** 2


def _scaling(objective: Objective, seen: Experience) -> ScaledMetric:
    assert seen.moments is not None
    curvature = np.asarray(seen.curvature) * (objective.census.class_weights.sum() / seen.moments.weight)
    # A column's unit is unknown until it has varied, so its weight waits.
    is_idle = (seen.moments.squares == 0) & (objective.intercept | (seen.moments.means == 0))
    curvature[0, : len(is_idle)][is_idle] = np.inf
    return ScaledMetric(objective, curvature)
