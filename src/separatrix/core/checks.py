"""Checks of the options that users give."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not among ``choices``."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise InputError(option(name) + f" must be one of {listing(list(choices), 20)}, not {value!r}.")


def require_flag(name: str, value: Any) -> None:
    """Refuse anything but True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(option(name) + f" must be True or False, not {value!r}.")


def require_positive(name: str, value: Any, *, infinite: bool = False) -> None:
    """Refuse anything but a number above zero."""
    if not (_is_number(value) and value > 0 and (infinite or np.isfinite(value))):
        raise InputError(option(name) + f" must be a positive number{' or inf' * infinite}, not {value!r}.")


def require_fraction(name: str, value: Any) -> None:
    """Refuse anything but a number from 0 to 1."""
    if not (_is_number(value) and 0 <= value <= 1):
        raise InputError(option(name) + f" must be a number from 0 to 1, not {value!r}.")


def require_count(name: str, value: Any, least: int = 0) -> None:
    """Refuse anything but a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(option(name) + f" must be a whole number, {least} or more, not {value!r}.")


def require_random_state(value: Any) -> None:
    """Refuse anything but a seed, a NumPy generator of either kind, or None."""
    if not isinstance(value, np.random.RandomState | np.random.Generator | None):
        require_count("random_state", value)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
