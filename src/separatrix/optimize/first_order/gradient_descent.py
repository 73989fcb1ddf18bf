"""Gradient descent on all rows: the textbook's fixed rate, or a line search."""

from collections.abc import Iterator

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.optimize.first_order.step_sizes import ScaledMetric, column_curvature, user_metric
from separatrix.optimize.line_search import line_search
from separatrix.optimize.objective import Objective, Point

_RESCALE_EVERY = 20


def fixed_steps(objective: Objective, theta: Floats, learning_rate: float) -> Iterator[Point]:
    """``w −= (α/N)·∇`` in the user's coordinates, where N is the rows' total weight."""
    metric, rate = user_metric(objective), learning_rate / objective.census.class_weights.sum()
    while True:
        point = objective.evaluate(theta)
        yield point
        theta = theta - rate * metric(point.gradient)


def searched_steps(objective: Objective, theta: Floats) -> Iterator[Point]:
    """Steepest descent after centring and scaling each column by its curvature, so units do not matter.

    Each search first tries the length that suited the last step's curvature (Barzilai and Borwein's).
    """
    point = objective.evaluate(theta)
    yield point
    length, scaled_at = 1.0, np.zeros_like(theta)  # at a badly wrong start there is no curvature to go by
    while True:
        scaling = ScaledMetric(objective, column_curvature(objective, scaled_at))
        for taken in range(_RESCALE_EVERY):
            direction = -length * scaling(point.gradient)
            trial = line_search(objective, point, direction)
            if trial.length == 0:
                if not taken and scaled_at is point.theta:
                    return
                length = 1.0
                break
            change = trial.point.gradient - point.gradient
            curvature = trial.length * float(np.vdot(direction, change))
            size = float(np.vdot(change, scaling(change)))
            point, length = trial.point, curvature / size if curvature > 0 and size > 0 else 1.0
            yield point
        scaled_at = point.theta
