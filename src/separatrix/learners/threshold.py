"""Choosing a threshold from each row's probability, or score, under a model that never saw that row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from separatrix.core.checks import require_fraction
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option
from separatrix.evaluation.operating_point import threshold_reaching
from separatrix.learners.fit import fit
from separatrix.learners.wrappers import WrapperLearner, fit_folds
from separatrix.model.model import Model
from separatrix.training.folds import make_folds, quiet_folds
from separatrix.training.inputs import LabelledRows

_FEW_FLAGGED = 20


class Reached(NamedTuple):
    """What a threshold gave on the held-out rows of so many folds."""

    precision: float
    recall: float
    folds: int


@dataclass(frozen=True, kw_only=True)
class ThresholdLearner(WrapperLearner):
    """The model of ``inner``, with the threshold for the class ``positive`` at which ``measure`` is ``goal``.

    ``prior`` is the class shares that the model will meet, if those are not the rows' own. A model does not
    keep what its threshold reached, so ``observer`` is told.
    """

    measure: Literal["precision", "recall"]
    goal: float
    positive: Any = None
    prior: Any = None
    cv: Any = 5
    seed: int = 0
    observer: Callable[[Reached], object] | None = None

    def __post_init__(self) -> None:
        require_fraction(self.measure, self.goal)

    def _refusal_of_streams(self) -> str:
        remedy = "Find the threshold on a sample, then give " + option("threshold") + "."
        return option(self.measure) + " needs all rows in memory. " + remedy

    def fit_rows(self, rows: LabelledRows) -> Model:
        model = self._at_prior(fit(self.inner, rows))
        if len(model.classes) != len(rows.classes):
            raise InputError(
                option(self.measure)
                + " needs every class, but one has no "
                + option("class_weight")
                + ". Give it one."
            )
        k = model.position_of_positive(self.positive)
        cuts, parts = make_folds(self.cv, rows, seed=self.seed), []
        folds, models = zip(*fit_folds(self.inner, rows, cuts, "choosing the threshold"), strict=True)
        for fold, fitted in zip(folds, map(self._at_prior, models), strict=True):
            with quiet_folds():
                parts.append(fitted.evidence(fitted.scores(rows.take(fold.test).X))[:, k])
        held_out, evidence = (
            rows.response.take(np.concatenate([fold.test for fold in folds])),
            np.hstack(parts),
        )
        if self.prior is not None:  # precision depends on the shares that the model will meet
            totals = held_out.totals(len(rows.classes))
            held_out = held_out.class_weighted(model.assumed_prior / np.where(totals > 0, totals, 1))
        label, weights, wanted = model.classes.tolist()[k], held_out.row_weights, held_out.labels == k
        value = threshold_reaching(self.measure, self.goal, evidence, held_out, k, label)
        flagged = weights * (evidence >= value)
        if (count := np.count_nonzero(flagged)) < _FEW_FLAGGED:
            warn(f"The threshold flags only {count} held-out row(s), so new rows may fall well short of it.")
        if self.observer is not None:
            hits = float(flagged[wanted].sum())
            self.observer(Reached(hits / flagged.sum(), hits / weights[wanted].sum(), len(folds)))
        return model.with_threshold(value, positive=label)

    def _at_prior(self, model: Model) -> Model:
        return model if self.prior is None else model.with_prior(self.prior)
