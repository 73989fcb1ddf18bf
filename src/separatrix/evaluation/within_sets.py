"""Predictions for matched sets, whose scores only compare the rows of one set."""

from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import either, row
from separatrix.model.model import Model
from separatrix.training.cases import named_frame


def sets_in(model: Model, X: Any) -> Ints:
    """A code for each row's set, from the column that the model was matched by."""
    name, rows = model.settings["matched"], named_frame(X)[1]
    advice = either(", or use decision_function for each row's score.", ".")
    if name not in rows.positions:
        problem = f"A model of matched sets compares rows within a set, and the data lacks {name!r}. Add it"
        raise InputError(problem + advice, kind="matched", column=name)
    if (cells := rows.codes(name)).codes.min(initial=0) < 0:
        problem = f"Column {name!r} has a gap in " + row(cells.first_row(-1)) + ". Give each row its set"
        raise InputError(problem + advice, kind="matched", column=name)
    return cells.codes


def highest_within(scores: Floats, sets: Ints) -> Floats:
    """For each row, the highest score in its set."""
    highest = np.full(int(sets.max(initial=0)) + 1, -np.inf)
    np.fmax.at(highest, sets, scores)
    return highest[sets]


def chances_within(scores: Floats, sets: Ints) -> Floats:
    """Each row's chances of being a control and the one case of its set. Rows without a score take no part.

    >>> chances_within(np.log([1, 3, 5.0]), np.array([0, 0, 1]))[:, 1].round(6).tolist()
    [0.25, 0.75, 1.0]
    """
    odds = np.exp(scores - highest_within(scores, sets))
    chances = odds / np.maximum(np.bincount(sets, np.nan_to_num(odds)), 1)[sets]
    return np.column_stack([1 - chances, chances])


def concordance(scores: Floats, labels: Ints, weights: Floats, sets: Ints) -> tuple[float, float]:
    """How often a case scores above a control of its own set, with ties as half; and how many such pairs.

    >>> labels, sets = np.array([1, 0, 0, 0, 1]), np.array([0, 0, 0, 1, 1])
    >>> concordance(np.array([2, 1, 2, 9, 8.0]), labels, np.ones(5), sets)
    (0.5, 3.0)
    """
    distinct, ranks = np.unique(scores, return_inverse=True)
    keys, places = np.unique(sets.astype(np.int64) * len(distinct) + ranks, return_inverse=True)
    cases, controls = (np.bincount(places, weights * (labels == label)) for label in (1, 0))
    owners, totals = keys // len(distinct), np.bincount(sets, weights * (labels == 0))
    below = np.cumsum(controls) - controls / 2 - (np.cumsum(totals) - totals)[owners]
    pairs = float(cases @ totals[owners])
    return float(cases @ below) / pairs if pairs else np.nan, pairs
