"""The options that shape a penalty term by term: its factors, and bounds on the coefficients."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.encoding import Encoding, EncodingOptions
from separatrix.encoding.by_term import penalty_factors, term_bounds, unpenalised_columns
from separatrix.learners.base import OffsetLearner
from separatrix.model.settings import setting_to_json
from separatrix.optimize.objective import Objective


@dataclass(frozen=True, kw_only=True)
class ShapedLearner(OffsetLearner):
    """One that takes ``penalty_factor`` and ``bounds`` by column or term."""

    fit_intercept: bool = True
    penalty_factor: Any = None
    bounds: Any = None

    def settings(self) -> dict[str, Any]:
        # A Series would be saved without its names.
        named = {name: getattr(self, name) for name in ("penalty_factor", "bounds")}
        return super().settings() | {
            name: setting_to_json(dict(given.items()))
            for name, given in named.items()
            if hasattr(given, "items")
        }

    def encoding_options(self) -> EncodingOptions:
        options = super().encoding_options()
        if self.penalty_factor is None or not self.fit_intercept:
            return options
        return replace(options, unpenalised=unpenalised_columns(self.penalty_factor))

    def shaped(self, objective: Objective, encoding: Encoding) -> Objective:
        """The objective with these factors and bounds."""
        objective = objective.weighted(penalty_factors(self.penalty_factor, encoding))
        if (bounds := term_bounds(self.bounds, encoding)) is None:
            return objective
        is_idle = objective.penalty.unpenalised[: encoding.width] & np.isfinite(bounds).any(axis=0)
        if objective.loss.outputs > 1 and is_idle.any():
            names = listing([encoding.terms[term].name for term in np.flatnonzero(is_idle)])
            raise InputError(
                "Without a penalty, only the differences between classes' coefficients are determined, so "
                f"{names} cannot have " + option("bounds") + ". Give them a penalty, or fit two classes."
            )
        return objective.bounded(*bounds)
