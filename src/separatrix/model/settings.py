"""An estimator's arguments as JSON values, and back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

_PLAIN = frozenset([type(None), bool, int, str])


def settings_to_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments that JSON cannot hold, such as a random generator, are recorded by their type's name."""
    return {
        name: value if type(value) in _PLAIN else setting_to_json(value) for name, value in settings.items()
    }


def setting_to_json(value: Any) -> Any:
    """One argument as a JSON value."""
    if isinstance(value, np.generic) or (not isinstance(value, type) and hasattr(value, "__array__")):
        value = np.asarray(value).tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):  # JSON keys are text, but class labels need not be
        return {"pairs": [[setting_to_json(key), setting_to_json(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [setting_to_json(item) for item in value]
    return {"object": type(value).__name__}


def settings_from_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that can be restored. The others fall back to their defaults."""
    return {
        name: setting_from_json(value)
        for name, value in settings.items()
        if not (isinstance(value, dict) and "object" in value)
    }


def setting_from_json(value: Any) -> Any:
    """The inverse of ``setting_to_json``."""
    if isinstance(value, list):
        return [setting_from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "pairs" in value:
        return {setting_from_json(key): setting_from_json(item) for key, item in value["pairs"]}
    return float(value["number"]) if "number" in value else None
