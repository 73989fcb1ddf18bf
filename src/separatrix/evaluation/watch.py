"""The check for drift that runs beside every command that scores a file."""

from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import silently, warn
from separatrix.datasets.sampling import uniforms
from separatrix.evaluation.shifts import GROSS, column_shifts, described, nearest_mix
from separatrix.evaluation.tally import Tally
from separatrix.model.model import Model

_ROWS_A_BATCH = 4096


class Watch:
    """Looks at some rows of each batch, and then names any grossly moved column. It needs a profile."""

    def __init__(self, model: Model) -> None:
        self._model, self._profile = model, model.training_profile
        self.tally: Tally | None = None

    def add(self, X: Any, weights: Floats | None = None) -> None:
        """Count one batch, whose rows can be taken by position."""
        if self._profile is None or not (count := X.shape[0]):
            return
        if count > _ROWS_A_BATCH:
            stretch = count / _ROWS_A_BATCH
            rows = ((np.arange(_ROWS_A_BATCH) + uniforms(_ROWS_A_BATCH, count)) * stretch).astype(np.intp)
            X, weights = X[rows], stretch * (np.ones(len(rows)) if weights is None else weights[rows])
        with silently():  # scoring has given those notices
            tally = Tally.of(self._model, self._profile, X, weights, scoring=False)
        self.tally = tally if self.tally is None else self.tally + tally

    def warn(self, model: Model) -> None:
        """Give the notice, if there is cause. The ``model`` may have had its prior corrected meanwhile."""
        profile, tally = self._profile, self.tally
        if profile is None or tally is None or not tally.rows:
            return
        shifts = column_shifts(model, profile, tally, nearest_mix(model, profile, tally))
        if gross := [shift for shift in shifts if shift.exceeds(GROSS)]:
            warn(
                f"These rows differ grossly from the training rows in {described(gross)}. Check their units "
                "and source before you trust the results. `separatrix drift` says more.",
                kind="drift",
            )
