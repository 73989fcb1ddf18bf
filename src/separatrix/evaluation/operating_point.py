"""The threshold that reaches a precision or a recall on labelled rows."""

from typing import Any, Literal

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.checks import require_fraction
from separatrix.core.errors import InputError
from separatrix.datasets import Response
from separatrix.evaluation.ranking import Ranking
from separatrix.model.model import Model

_ROUNDING = 1e-12


def reaching(
    model: Model,
    measure: Literal["precision", "recall"],
    goal: float,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    positive: Any = None,
) -> Model:
    """The model with the threshold that reaches ``goal`` and gives up least of the other measure."""
    require_fraction(measure, goal)
    k = model.position_of_positive(positive)
    label = model.classes.tolist()[k]
    scores, truth, weights = model.labelled_scores(X, y, sample_weight)
    value = threshold_reaching(
        measure, goal, model.evidence(scores)[:, k], Response(truth, weights), k, label
    )
    return model.with_threshold(value, positive=label)


def threshold_reaching(
    measure: Literal["precision", "recall"],
    goal: float,
    evidence: Floats,
    response: Response,
    k: int,
    label: Any,
) -> float:
    """That threshold, from each row's probability or score for the class ``label``, whose code is ``k``.

    >>> evidence, response = np.array([0.125, 0.25, 0.5, 0.75]), Response(np.array([0, 1, 0, 1]))
    >>> threshold_reaching("precision", 0.9, evidence, response, 1, "yes")
    0.625
    """
    kept = response.row_weights > 0
    is_hit = response.labels[kept] == k
    if not is_hit.any():
        raise InputError(
            f"These rows have none of the class {label!r}. Choose the threshold on rows that do."
        )
    ranking = Ranking.of(evidence[kept], is_hit * 1.0, response.row_weights[kept])
    precisions, recalls = ranking.precisions, ranking.recalls
    reached, other = (precisions, recalls) if measure == "precision" else (recalls, precisions)
    is_enough = reached >= goal - _ROUNDING
    if not is_enough.any():
        raise InputError(
            f"No threshold reaches a precision of {goal:g} for {label!r} on these rows. The best is "
            f"{precisions.max():.4g}, at a recall of {recalls[precisions.argmax()]:.4g}. "
            "Ask for less, or improve the model."
        )
    at = int(np.where(is_enough, other, -1).argmax())
    last_in, first_out = ranking.scores[at], ranking.scores[min(at + 1, len(ranking.scores) - 1)]
    middle = last_in / 2 + first_out / 2  # so that rounding in another batch moves no row across
    return float(middle if middle > first_out else last_in)
