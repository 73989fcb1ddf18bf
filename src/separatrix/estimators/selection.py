"""One figure for each column of X, which is what scikit-learn's feature selectors need.

They take ``coef_`` to have one entry for each column, prefer it to any other attribute, and give an
estimator no hook. So the only way for their default arguments to be right is to see who is asking.
"""

import sys
from numbers import Integral
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.encoding import Encoding

_SELECTORS = "sklearn.feature_selection."
_RENUMBERING = ("_rfe", "_sequential")


def by_column_for_selectors(encoding: Encoding, coefficients: Floats) -> Floats:
    """What ``coef_`` returns: the coefficients, but to a selector the size of each column's effect."""
    return _sizes(encoding, coefficients, selector) if (selector := _selector()) else coefficients


def importances(encoding: Encoding, coefficients: Floats) -> Floats:
    """What ``feature_importances_`` returns."""
    return np.asarray(np.hypot.reduce(_sizes(encoding, coefficients, _selector()), axis=0))


def refuse_renumbering(estimator: Any) -> None:
    """Refuse columns given by position, if a selector that fits subsets of them is making this copy."""
    given = {name: getattr(estimator, name, None) for name in ("categorical", "text", "offset")}
    placed = [
        name
        for name, value in given.items()
        if any(isinstance(c, Integral) for c in np.ravel(np.array(value, object)))
    ]
    frame = sys._getframe(2) if placed else None
    while frame is not None and (module := frame.f_globals.get("__name__", "")).startswith(
        ("sklearn.", "separatrix.")
    ):
        if module.removeprefix(_SELECTORS) in _RENUMBERING:
            raise _renumbered(placed[0])
        frame = frame.f_back


def _renumbered(name: str) -> InputError:
    return InputError(
        "This selector renumbers the columns as it drops them, so " + option(name) + " would come to mean "
        "other columns. Use SelectFromModel, or encode those columns earlier in a pipeline.",
        kind="selector",
    )


def _selector() -> str | None:
    """The module of the selector that is itself reading the attribute, if one is."""
    frame, selector = sys._getframe(2).f_back, None  # past this module and the property
    while frame is not None and (module := frame.f_globals.get("__name__", "")).startswith(_SELECTORS):
        frame, selector = frame.f_back, module.removeprefix(_SELECTORS)
    return selector


def _sizes(encoding: Encoding, coefficients: Floats, selector: str | None) -> Floats:
    if selector == "_rfe" and not encoding.named and (groups := encoding.term_map.groups):
        raise _renumbered(groups[0][0].kind)
    return encoding.term_map.column_sizes(coefficients)
