"""Going on from weights: those that the user gives, or those of the last call to ``partial_fit``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.blocks.moments import Moments
from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.learners.base import Estimate, Totals
from separatrix.learners.first_order import divergence, generator_of
from separatrix.learners.fit import fit, prepare, solve
from separatrix.learners.online import Posterior, first_precision, suits_online
from separatrix.learners.parts import Unbuilt, built, partial_fit
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.optimize.first_order import Batches, column_curvature
from separatrix.optimize.newton.preconditioners import Diagonal
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

_STEADY = 5  # the automatic rate holds until its steps add up to about this length, and then decays
_DECAY = 0.75  # between 1/2 and 1, so that the noise dies down while the steps still add up to any distance
_ENOUGH_ROWS = 20
_WILD = 10
_UNJUDGED = "partial_fit sees only a part of the data, so it cannot tell how far the optimum is."


def fit_from(
    learner: SmoothLearner, data: tuple[Any, Any, Any], coef_init: Any, intercept_init: Any
) -> Model:
    """Fit to X, y and sample_weight, starting at these weights. One that is None starts at zero."""
    training = prepare(learner, *data)
    rows = 1 if len(training.classes) == 2 else len(training.classes)
    coefficients = _checked("coef_init", coef_init, (rows, training.census.width))
    intercepts = _checked("intercept_init", intercept_init, (rows,))
    if intercepts.any() and not learner.fit_intercept:
        raise InputError(
            option("intercept_init")
            + " has no use with "
            + option("fit_intercept", False)
            + ". Leave one of them out."
        )
    # A warm start may be dropped for a better one, but this one is kept.
    model = fit(
        replace(learner, warm_start=False), training, start=LinearScorer(coefficients, intercepts, "none")
    )
    return replace(model, settings=learner.settings())


def _checked(name: str, given: Any, shape: tuple[int, ...]) -> Floats:
    if given is None:
        return np.zeros(shape)
    try:
        weights = np.array(given, np.float64, ndmin=len(shape))
    except (TypeError, ValueError):
        raise InputError(option(name) + f" must be numbers, in an array of shape {shape}.") from None
    if weights.shape != shape:
        attribute = name.removesuffix("init")
        raise InputError(
            option(name) + f" has shape {weights.shape}. Give it the shape of {attribute}, {shape}."
        )
    if not (np.abs(weights) < 1e100).all():
        raise InputError(option(name) + " holds NaN, infinity or a number beyond 1e100. Give finite weights.")
    return weights


@dataclass(frozen=True, eq=False)
class Experience:
    """What earlier calls have seen. ``curvature`` is summed over the rows that ``moments`` describes.

    Wide, sparse rows leave a ``posterior`` instead, which the next part changes in place. Once ``detached``,
    they leave only the ``precision`` that they gave each weight.
    """

    class_weights: Floats
    steps: int
    rows: int = 0
    moments: Moments | None = None
    curvature: Floats | float = 0.0
    precision: Floats | None = None
    posterior: Posterior | None = None

    @classmethod
    def of(cls, model: Model, batch_size: int | None) -> "Experience":
        """What can be told from a model that was loaded, or fitted all at once."""
        epochs = max(model.result.iterations, 1)
        weights = model.training_prior * model.rows * model.mean_weight
        return cls(weights, epochs * model.rows // (batch_size or 32), model.rows)

    def detached(self) -> "Experience":
        """The same, to go with a model that is built."""
        if self.posterior is None:
            return self
        return replace(self, precision=self.posterior.precision(), posterior=None)


def one_more_epoch(
    learner: SmoothLearner,
    earlier: Model | Unbuilt | None,
    past: Experience | None,
    part: tuple[Any, Any, Any],
    classes: Any,
) -> tuple[Model | Unbuilt, Experience | None]:
    """Go on from ``earlier`` with ``part``, which is X, y and sample_weight."""
    if earlier is None and classes is None:
        raise InputError(
            option("classes") + " must be passed on the first call to partial_fit: list every label."
        )
    seen = None if earlier is None else past or Experience.of(built(earlier), learner.batch_size)

    def step(training: Training) -> Estimate | Callable[[], Estimate] | None:
        nonlocal seen
        if not training.census.class_rows.any():
            return None
        estimate, seen = _learn(
            learner, earlier, seen or Experience(np.zeros(len(training.classes)), 0), training
        )
        return estimate

    return partial_fit(learner, step, earlier, part, classes), seen


def _learn(
    learner: SmoothLearner, earlier: Model | Unbuilt | None, past: Experience, training: Training
) -> tuple[Estimate | Callable[[], Estimate], Experience]:
    census, rows = training.census, int(training.census.class_rows.sum())
    weights, steps = past.class_weights + census.class_weights, Batches.count_for(rows, learner.batch_size)
    if earlier is None:  # later parts were checked as they were encoded
        training.require_finite()
    if suits_online(learner, training):
        posterior = _posterior(learner, earlier, past, training)
        result = posterior.learn(learner, training)
        seen = Experience(
            weights, past.steps + steps, past.rows + rows, past.moments, past.curvature, None, posterior
        )
        return lambda: _with_totals(posterior.estimate(learner, result), seen), seen
    start, means, share = None, np.zeros(census.width), 1.0
    if earlier is not None:
        start = _uncorrected(model := built(earlier)).linear
        training = replace(training, centre=0 * means if start.centre is None else start.centre)
        if model.term_means is not None:
            share = float(census.class_weights.sum() / weights.sum())
            means = model.term_means * (1 - share)
    estimate, seen = _epochs(learner, replace(past, class_weights=weights), training, start)
    seen = replace(seen, steps=past.steps + steps, rows=past.rows + rows)
    return _with_totals(replace(estimate, term_means=means + share * training.moments.means), seen), seen


def _uncorrected(earlier: Model) -> Model:
    """The rows come at the training prior, so the steps start from the weights before any correction."""
    return earlier if earlier.prior is None else earlier.with_prior(earlier.training_prior)


def _posterior(
    learner: SmoothLearner, earlier: Model | Unbuilt | None, past: Experience, training: Training
) -> Posterior:
    if earlier is None:
        return Posterior.at_origin(learner, training)
    if isinstance(earlier, Unbuilt) and past.posterior is not None:
        return past.posterior
    model, precision = built(earlier), past.detached().precision
    precision = first_precision(model, training) if precision is None else precision
    return Posterior.about(learner, _uncorrected(model), precision, training)


def _epochs(
    learner: SmoothLearner, past: Experience, training: Training, start: LinearScorer | None
) -> tuple[Estimate, Experience]:
    """One, or one for each class against the rest."""
    is_split = learner.needs.two_classes and len(training.classes) > 2
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        seen = _absorb(learner, past, training.against_rest(0) if is_split else training)
        estimate = solve(partial(_epoch, learner, seen), learner.needs, training, start)
    return estimate, replace(seen, precision=None, posterior=None)


def _with_totals(estimate: Estimate, seen: Experience) -> Estimate:
    """The estimate, describing every row so far."""
    are_counts = np.isclose(seen.class_weights.sum(), seen.rows) and seen.class_weights.all()
    return replace(
        estimate,
        result=replace(estimate.result, message=estimate.result.message or _UNJUDGED),
        totals=Totals(seen.class_weights, seen.rows, seen.class_weights if are_counts else None),
    )


def _absorb(learner: SmoothLearner, past: Experience, training: Training) -> Experience:
    curvature = column_curvature(learner.objective(training))
    moments = training.moments if past.moments is None else past.moments + training.moments
    return replace(past, moments=moments, curvature=past.curvature + curvature)


def _epoch(
    learner: SmoothLearner, seen: Experience, training: Training, start: LinearScorer | None
) -> Estimate:
    objective = _share_of_objective(learner, seen, training)
    theta = learner.start_from(start, objective)
    theta = objective.origin() if theta is None else theta
    batches = Batches.of(objective, learner.batch_size, generator_of(learner.random_state, seen.steps))
    values = [objective.evaluate(theta).value]
    if learner.learning_rate is None:
        diagonal = _scaling(objective, seen)
        rate, steps = batches.stable_rate(diagonal), seen.steps + np.arange(batches.count)
        rates = _trust(seen, training) * rate / (1 + rate * steps / _STEADY) ** _DECAY
        theta = batches.epoch(theta, diagonal.solve, rates, even=True)
    else:
        theta = batches.textbook_epoch(theta, learner.learning_rate)
    values.append(objective.evaluate(theta).value)
    cause = partial(divergence, training, objective, learner.solver, learner.learning_rate or 0.0)
    if not np.isfinite(values[1]):
        raise InputError("partial_fit diverged, and changed nothing. " + cause())
    history = tuple(
        Iteration(objective.unit * value, None, float(epoch)) for epoch, value in enumerate(values)
    )
    result = FitResult(
        Status.MAX_ITER, history[-1].objective, None, objective.meter.passes, "sgd", "", history
    )
    # One noisy epoch may rise a little, but not to many times the loss of a guess.
    if learner.learning_rate is not None and values[1] > _WILD * max(
        values[0], objective.evaluate(0 * theta).value
    ):
        result = replace(result, status=Status.DIVERGED, message=cause())
    return Estimate(learner.scorer(objective, theta), result)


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


def _scaling(objective: Objective, seen: Experience) -> Diagonal:
    assert seen.moments is not None
    curvature = np.asarray(seen.curvature) * (objective.census.class_weights.sum() / seen.moments.weight)
    # A column's unit is unknown until it has varied, so its weight waits.
    is_idle = (seen.moments.squares == 0) & (objective.intercept | (seen.moments.means == 0))
    curvature[0, : len(is_idle)][is_idle] = np.inf
    return Diagonal(objective, curvature)
