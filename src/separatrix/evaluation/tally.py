"""Counting later rows in the bins of a model's profile, a batch at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import silently
from separatrix.encoding import check_weights
from separatrix.encoding.column import LocatedFrame
from separatrix.evaluation.binning import (
    bins_of,
    column_effects,
    column_of,
    column_values,
    scored,
    unit_of_scores,
)
from separatrix.model.model import Model
from separatrix.model.profile import TrainingProfile, levels_of

_COLUMNS_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Tally:
    """Weighted sums over some rows. Those of the batches add up to that of the whole.

    ``columns`` and ``scores`` hold the weight in each bin, ``new`` each column's weight of unknown levels,
    and ``effects`` what each column adds to each score. Rows that were not scored have neither of those.
    """

    rows: int
    weight: float
    squared_weights: float
    columns: list[Floats]
    new: Floats
    scores: list[Floats]
    effects: Floats

    @classmethod
    def of(
        cls,
        model: Model,
        profile: TrainingProfile,
        X: Any,
        sample_weight: Any = None,
        *,
        scoring: bool = True,
    ) -> "Tally":
        """Count one batch. Its new levels and gaps are findings here, so they give no warning."""
        if scoring and (model.encoding.formula or model.left_out):  # it knows complete rows alone
            X, sample_weight = _complete(model, X, sample_weight)
        rows = model.encoding.read(X, owner=model.estimator)
        count = (rows.frame if isinstance(rows, LocatedFrame) else rows).shape[0]
        weights = check_weights(sample_weight, count, part=True)
        weights = np.ones(count) if weights is None else weights
        positions = [histogram.position for histogram in profile.columns]
        columns, new = [], np.zeros(len(positions))
        for start in range(0, len(positions), _COLUMNS_AT_ONCE):
            some = column_values(model, rows, positions[start : start + _COLUMNS_AT_ONCE])
            for at, values in enumerate(some, start):
                column = column_of(model, positions[at])
                bins, width = bins_of(values, profile.columns[at], column, model.rows)
                columns.append(np.bincount(bins, weights, width).astype(float))
                if (levels := levels_of(column)) is not None:
                    new[at] = weights @ (values == len(levels))
        scores, block = [], None
        if scoring:
            with silently():
                block, relative = scored(model, rows)
            relative *= profile.unit / unit_of_scores(model)
            for histogram in profile.scores:
                bins, width = bins_of(relative[:, histogram.position], histogram, None, model.rows)
                scores.append(np.bincount(bins, weights, width).astype(float))
        sums = int(np.count_nonzero(weights)), float(weights.sum()), float(weights @ weights)
        return cls(*sums, columns, new, scores, column_effects(model, block, weights, positions))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.weight + other.weight,
            self.squared_weights + other.squared_weights,
            list(map(np.add, self.columns, other.columns)),
            self.new + other.new,
            list(map(np.add, self.scores, other.scores)),
            self.effects + other.effects,
        )

    @property
    def size(self) -> float:
        """How many equally weighted rows these are worth."""
        return self.weight / self.squared_weights * self.weight


def _complete(model: Model, X: Any, sample_weight: Any) -> tuple[Any, Floats | None]:
    from separatrix.training.gaps import find_gaps
    from separatrix.training.inputs import indexable, take_rows

    X, count = indexable(X)
    kept = np.flatnonzero(~find_gaps(X, None, model.encoding.needed_columns)[0])
    weights = check_weights(sample_weight, count, part=True)
    return take_rows(X, kept), None if weights is None else weights[kept]
