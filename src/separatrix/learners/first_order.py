"""Running gradient descent or SGD for a learner, and saying why it fell short."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.result import FitResult
from separatrix.optimize.first_order.descent import descend
from separatrix.optimize.first_order.gradient_descent import fixed_steps, searched_steps
from separatrix.optimize.first_order.sgd import Batches, fixed_epochs, tuned_epochs
from separatrix.optimize.first_order.step_sizes import safe_learning_rate
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

if TYPE_CHECKING:
    from separatrix.learners.smooth import SmoothLearner


def solve_first_order(
    learner: "SmoothLearner",
    training: Training,
    objective: Objective,
    start: Floats | None,
    stopping: Stopping,
) -> Solution:
    """Descend from ``start``, or from zero."""
    theta, rate = np.zeros(objective.shape) if start is None else start, learner.learning_rate
    if learner.solver == "gd":
        points = searched_steps(objective, theta) if rate is None else fixed_steps(objective, theta, rate)
    else:
        training.whole("solver='sgd'", "solver='auto', or partial_fit on each part,")
        batches = Batches.of(objective, learner.batch_size, generator_of(learner.random_state))
        points = tuned_epochs(batches, theta) if rate is None else fixed_epochs(batches, theta, rate)
    solution = descend(objective, points, stopping, learner.solver, noisy=learner.solver == "sgd")
    result = solution.result
    if result.status == "diverged" and rate is not None:
        message = divergence(learner, training, objective)
    else:
        message = result.message or _shortfall(result, rate, stopping)
    return solution._replace(result=replace(result, message=message))


def generator_of(random_state: Any, *stream: int) -> np.random.Generator:
    """Random numbers from a seed or a NumPy generator of either kind. ``stream`` varies a seed's numbers."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    return np.random.default_rng(None if random_state is None else [random_state, *stream])


def divergence(learner: "SmoothLearner", training: Training, objective: Objective) -> str:
    """The cause, with a rate that the curvature allows."""
    rate = learner.learning_rate or 0.0
    safe, row = safe_learning_rate(objective)
    if learner.solver == "sgd":  # one batch can be far steeper than the whole
        safe /= 10
    safe = _rounded_down(min(safe, rate / 2))
    terms = training.encoding.terms
    culprit = f"the term {terms[row].name!r}" if row < len(terms) else "the intercept"
    return (
        f"The objective rose instead of falling: learning_rate={rate:g} overshoots, most of all along "
        f"{culprit}. Use learning_rate={safe:g}, or learning_rate=None, which scales the columns and "
        "chooses each step."
    )


def _rounded_down(number: float) -> float:
    if not number > 0:
        return 0.0
    unit = 10.0 ** math.floor(math.log10(number))
    return math.floor(number / unit) * unit


def _shortfall(result: FitResult, rate: float | None, stopping: Stopping) -> str:
    if result.converged:
        return ""
    left = "" if result.gap is None else f", with the objective {result.gap:.1e} (relative) too high"
    if result.status == "stalled":
        return f"No step along the gradient lowers the objective any more{left}. Use solver='auto'."
    if rate is None:
        remedy = "Correlated columns and extreme cells slow it. Raise max_iter, or use solver='auto'."
    elif result.solver == "sgd":
        remedy = "At a constant rate the batches' noise never dies down. Use learning_rate=None."
    else:
        remedy = "A fixed rate is slow on unscaled columns. Raise max_iter, or use learning_rate=None."
    return f"The fit reached max_iter={stopping.max_iter}{left}. {remedy}"
