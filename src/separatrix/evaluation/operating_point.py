"""The threshold that reaches a precision or a recall on labelled rows."""

from typing import Any, Literal

import numpy as np

from separatrix.core.checks import require_fraction
from separatrix.core.errors import InputError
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
    weights = np.ones(len(truth)) if weights is None else weights
    kept = weights > 0
    if not (truth[kept] == k).any():
        raise InputError(
            f"These rows have none of the class {label!r}. Choose the threshold on rows that do."
        )
    ranking = Ranking.of(model.evidence(scores[kept])[:, k], (truth[kept] == k) * 1.0, weights[kept])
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
    return model.with_threshold(middle if middle > first_out else last_in, positive=label)
