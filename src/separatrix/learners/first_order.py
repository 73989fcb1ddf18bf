"""Running gradient descent or SGD for a learner, and saying why it fell short."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.messages import Message, either, option
from separatrix.core.result import FitResult, Status
from separatrix.learners.base import (
    AUTO_SOLVER,
)
from separatrix.optimize.first_order import (
    Batches,
    descend,
    fixed_epochs,
    fixed_steps,
    safe_learning_rate,
    searched_steps,
    tuned_epochs,
)
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

_CHOSEN_RATE = option("learning_rate", None)


def solve_first_order(
    training: Training,
    objective: Objective,
    start: Floats | None,
    stopping: Stopping,
    solver: str,
    rate: float | None,
    batch_size: int | None,
    random_state: Any,
) -> Solution:
    """Descend from ``start``, or from zero."""
    theta = np.zeros(objective.shape) if start is None else start
    if solver == "gd":
        points = searched_steps(objective, theta) if rate is None else fixed_steps(objective, theta, rate)
    else:
        batches = Batches.of(objective, batch_size, generator_of(random_state))
        points = tuned_epochs(batches, theta) if rate is None else fixed_epochs(batches, theta, rate)
    solution = descend(objective, points, stopping, solver, noisy=solver == "sgd")
    result = solution.result
    if result.status is Status.DIVERGED and rate is not None:
        message = divergence(training, objective, solver, rate)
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


def divergence(training: Training, objective: Objective, solver: str, rate: float) -> str:
    """The cause, with a rate that the curvature allows."""
    safe, row = safe_learning_rate(objective)
    if solver == "sgd":  # one batch can be far steeper than the whole
        safe /= 10
    safe = _rounded_down(min(safe, rate / 2))
    terms = training.encoding.terms
    culprit = f"the term {terms[row].name!r}" if row < len(terms) else "the intercept"
    return (
        "The objective rose instead of falling: "
        + _rate(rate)
        + f" overshoots, most of all along {culprit}. Use "
        + _rate(safe)
        + ", or "
        + _CHOSEN_RATE
        + ", which scales the columns and chooses each step."
    )


def _rate(rate: float) -> Message:
    return either(f"learning_rate={rate:g}", f"--learning-rate {rate:g}")


def _rounded_down(number: float) -> float:
    if not number > 0:
        return 0.0
    unit = 10.0 ** math.floor(math.log10(number))
    return math.floor(number / unit) * unit


def _shortfall(result: FitResult, rate: float | None, stopping: Stopping) -> str:
    if result.converged:
        return ""
    left = "" if result.gap is None else f", with the objective {result.gap:.1e} (relative) too high"
    if result.status is Status.STALLED:
        return f"No step along the gradient lowers the objective any more{left}. Use " + AUTO_SOLVER + "."
    if rate is None:
        remedy = (
            "Correlated columns and extreme cells slow it. Raise "
            + option("max_iter")
            + ", or use "
            + AUTO_SOLVER
        )
    elif result.solver == "sgd":
        remedy = "At a constant rate the batches' noise never dies down. Use " + _CHOSEN_RATE
    else:
        remedy = (
            "A fixed rate is slow on unscaled columns. Raise "
            + option("max_iter")
            + ", or use "
            + _CHOSEN_RATE
        )
    return "The fit reached " + option("max_iter", int(stopping.max_iter)) + f"{left}. " + remedy + "."
