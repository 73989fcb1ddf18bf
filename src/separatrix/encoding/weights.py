"""Weights of rows and of classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option, row
from separatrix.core.spelling import listing
from separatrix.encoding.cells import spell
from separatrix.encoding.inputs import as_array, refuse_lazy
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.matching import Spellings, warn_respelled

_WEIGHT, _CLASS_WEIGHT = option("sample_weight"), option("class_weight")
EVERY_WEIGHT = either("Every ", "Every value of ") + _WEIGHT


def check_weights(sample_weight: Any, rows: int, first_row: int = 0, *, part: bool = False) -> Floats | None:
    """One finite, non-negative float for each row. Only a ``part`` of the data may have no weight at all.

    The result may be the user's own array, so it must not be written to.

    >>> check_weights([1, 2], 2)
    array([1., 2.])
    """
    if sample_weight is None:
        return None
    refuse_lazy(sample_weight, "sample_weight")
    weights = _floats(as_array(sample_weight, "sample_weight"), first_row)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InputError(
            _WEIGHT + f" has shape {weights.shape}, but there are {rows:,} rows. Give one weight a row."
        )
    if not rows:
        return weights
    largest = weights.max()
    if not (weights.min() >= 0 and largest <= MAX_MAGNITUDE):
        at = int(np.argmin((weights >= 0) & (weights <= MAX_MAGNITUDE)))
        value = weights[at]
        fault = (
            "missing (NaN)" if np.isnan(value) else f"{'negative' if value < 0 else 'too large'} ({value:g})"
        )
        raise InputError(
            _WEIGHT + f" is {fault} in " + row(first_row + at) + ". Negative values, NaN and infinity "
            "cannot be weights: correct it, or use 0 to leave the row out."
        )
    if largest == 0 and not part:
        raise InputError(EVERY_WEIGHT + " is zero, so no row counts. Give some rows a positive weight.")
    return np.ascontiguousarray(weights)


def _floats(array: Array, first_row: int) -> Floats:
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    floats = np.empty(array.shape)
    for at, cell in enumerate(array.ravel().tolist()):
        try:
            floats.flat[at] = np.nan if cell is None else float(cell)
        except (TypeError, ValueError):
            raise InputError(
                _WEIGHT
                + " must be numbers, but "
                + row(first_row + at)
                + f" has {cell!r}. Correct that cell."
            ) from None
    return floats


def class_factors(class_weight: Any, classes: Array, class_totals: Floats) -> Floats:
    """What each class's weights are multiplied by, with scikit-learn's meaning of ``class_weight``.

    >>> class_factors("balanced", np.array(["a", "b"]), np.array([30.0, 10.0]))
    array([0.66666667, 2.        ])
    """
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.asarray(class_totals, np.float64)
        return np.asarray(np.divide(totals.mean(), totals, out=np.ones(len(totals)), where=totals > 0))
    if not isinstance(class_weight, Mapping):
        raise InputError(
            _CLASS_WEIGHT + f" must be None, 'balanced' or a dict from class to weight, not {class_weight!r}."
        )
    known = classes.tolist()
    spellings, factors = Spellings([spell(label) for label in known]), np.full(len(known), np.nan)
    strangers, respelled = [], []
    for label, factor in class_weight.items():
        position, same = (known.index(label), True) if label in known else spellings.find(label)
        if position is None:
            strangers.append(label)
            continue
        factors[position] = _factor(label, factor)
        if not same:
            respelled.append((label, known[position]))
    # A class absent from one fold is no mistake. It is one when a class present was left without a weight.
    if strangers and np.isnan(factors).any():
        raise InputError(
            _CLASS_WEIGHT + f" names {listing(strangers)}, but the classes are {listing(known)}. Use those."
        )
    warn_respelled("Keys of " + _CLASS_WEIGHT, respelled)
    if not factors.any():
        raise InputError(
            "Every " + _CLASS_WEIGHT + " is zero, so no row counts. Give the classes positive weights."
        )
    return np.where(np.isnan(factors), 1.0, factors)


def _factor(label: object, factor: Any) -> float:
    if not (
        isinstance(factor, int | float | np.integer | np.floating) and 0 <= float(factor) <= MAX_MAGNITUDE
    ):
        raise InputError(
            _CLASS_WEIGHT + f" for {label!r} must be a finite number, zero or more, not {factor!r}."
        )
    return float(factor)
