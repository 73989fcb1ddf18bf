"""Gradient descent on shuffled mini-batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.datasets import Chunk
from separatrix.optimize.first_order.step_sizes import (
    Metric,
    ScaledMetric,
    column_curvature,
    largest_curvature,
    user_metric,
)
from separatrix.optimize.objective import Objective, Point
from separatrix.optimize.passes import loss_sums

_LEAST_BATCH = 32
_MOST_BATCHES = 500  # in an epoch, when the size is ours to choose: each costs a few calls into NumPy
_MOST_SETBACKS = 60


@dataclass(frozen=True, eq=False)
class Batches:
    """The objective's rows of positive weight, dealt out in a new order on each epoch."""

    objective: Objective
    rows: Chunk
    size: int
    generator: np.random.Generator

    @classmethod
    def of(cls, objective: Objective, size: int | None, generator: np.random.Generator) -> "Batches":
        """For an objective whose rows are in memory."""
        rows = objective.rows.in_memory()
        assert rows is not None
        if rows.weights is not None and not rows.weights.all():
            rows = rows.take(np.flatnonzero(rows.weights))
        return cls(objective, rows, _batch_size(len(rows), size), generator)

    @staticmethod
    def count_for(rows: int, size: int | None) -> int:
        """How many batches an epoch over so many rows has."""
        return -(-rows // _batch_size(rows, size))

    @property
    def count(self) -> int:
        """How many batches an epoch has."""
        return self.count_for(len(self.rows), self.size)

    def epoch(self, theta: Floats, metric: Metric, rates: Floats | float, *, even: bool) -> Floats:
        """One step for each batch, along its estimate of the whole gradient.

        With ``even``, a short last batch takes a short step, so that every row counts the same.
        """
        objective, rows = self.objective, len(self.rows)
        order = self.generator.permutation(rows)
        objective.meter.charge(objective.census.entries)
        for first, rate in zip(range(0, rows, self.size), np.broadcast_to(rates, self.count), strict=True):
            batch = self.rows.take(order[first : first + self.size])
            gradient = loss_sums(batch, objective.loss, theta, False).gradient * (rows / len(batch))
            step = metric(gradient + objective.penalty.l2 * theta)
            theta = theta - rate * (len(batch) / self.size if even else 1.0) * step
        return theta

    def textbook_epoch(self, theta: Floats, learning_rate: float) -> Floats:
        """``w −= (α/B)·Σ`` over each batch of B rows, in the user's coordinates."""
        rate = learning_rate / self.objective.census.class_weights.sum()
        return self.epoch(theta, user_metric(self.objective), rate, even=False)

    def bearable_rate(self, metric: ScaledMetric) -> float:
        """A batch has the whole data's curvature, plus its rows' own, which falls as 1/size."""
        curvature, _ = largest_curvature(self.objective, metric, 6)
        return 1 / max(curvature + metric.trace / self.size, 1.0)


def _batch_size(rows: int, wanted: int | None) -> int:
    return min(wanted or max(_LEAST_BATCH, rows // _MOST_BATCHES), rows)


def fixed_epochs(batches: Batches, theta: Floats, learning_rate: float) -> Iterator[Point]:
    """The point after each epoch at a constant rate."""
    while True:
        yield batches.objective.evaluate(theta)
        theta = batches.textbook_epoch(theta, learning_rate)


def tuned_epochs(batches: Batches, theta: Floats) -> Iterator[Point]:
    """An epoch that raises the objective is undone and halves the rate; one that lowers it adds a tenth."""
    objective = batches.objective
    point = objective.evaluate(theta)
    yield point
    metric = ScaledMetric(objective, column_curvature(objective))
    rate, setbacks = batches.bearable_rate(metric), 0
    while setbacks < _MOST_SETBACKS:
        trial = objective.evaluate(batches.epoch(point.theta, metric, rate, even=True))
        if trial.is_finite and trial.value < point.value:
            point, rate, setbacks = trial, 1.1 * rate, 0
        else:
            rate, setbacks = rate / 2, setbacks + 1
        yield point
