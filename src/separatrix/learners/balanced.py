"""Training as if the classes were equally common."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.checks import require_choice, require_count, require_flag
from separatrix.core.errors import InputError, warn
from separatrix.learners.wrapper import WrapperLearner
from separatrix.model.model import Model
from separatrix.training.folds import LabelledRows

METHODS = ("weights", "undersample", "oversample")


@dataclass(frozen=True, kw_only=True)
class BalancedLearner(WrapperLearner):
    """The options of ``Balanced``."""

    estimator = "Balanced"

    method: str = "weights"
    restore_prior: bool = True
    random_state: Any = 0

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        require_flag("restore_prior", self.restore_prior)
        if not isinstance(self.random_state, np.random.Generator | np.random.RandomState | None):
            require_count("random_state", self.random_state)

    def unstreamable(self) -> str:
        return (
            "Balancing needs all rows in memory. On a stream or a cluster, fit with class_weight='balanced' "
            "and then set the true prior."
        )

    def fit_rows(self, rows: LabelledRows) -> Model:
        balanced = self.balance(rows)
        try:
            model = self.inner.fit(balanced.X, balanced.y, balanced.weights)
        except InputError:
            if self.method == "undersample":  # name a bad cell by its row in the user's data
                self.prepare(rows.X, rows.y, rows.weights).require_finite()
            raise
        if self.method != "undersample":  # standard errors would count the copies as evidence
            model = replace(model, inference=None)
        if not self.restore_prior:
            return model
        if model.has_probabilities:
            return model.with_prior(rows.totals / rows.totals.sum())
        warn(
            f"{model.estimator} gives no probabilities, so the true prior was not restored: it predicts as "
            "if the classes were equally common. Calibrate it, or say restore_prior=False."
        )
        return model

    def balance(self, rows: LabelledRows) -> LabelledRows:
        """Rows in which every class has the same weight.

        Copies of a row become its weight, so that no later split can put them on both sides.
        """
        totals = rows.totals
        target = {"undersample": totals.min(), "oversample": totals.max()}.get(self.method, totals.mean())
        if self.method != "weights":
            copies = self._copies(rows, target / totals)
            rows = replace(rows, weights=rows.row_weights * copies)
            if self.method == "undersample":
                rows = rows.take(np.flatnonzero(copies))
        weights = rows.row_weights * (target / rows.totals)[rows.labels]
        return replace(rows, weights=None if (weights == 1).all() else weights)

    def _copies(self, rows: LabelledRows, growth: Floats) -> Floats:
        seed = self.random_state
        generator = np.random.default_rng(int(seed) if isinstance(seed, Integral) else seed)
        copies, counts = np.zeros(len(rows.labels)), rows.row_weights > 0
        for k, factor in enumerate(growth):
            members = np.flatnonzero((rows.labels == k) & counts)
            size, wanted = len(members), int(np.clip(np.round(len(members) * factor), 1, 2.0**53))
            if wanted < size:
                copies[generator.choice(members, wanted, replace=False)] = 1
            else:
                copies[members] = 1 + generator.multinomial(wanted - size, np.full(size, 1 / size))
        return copies
