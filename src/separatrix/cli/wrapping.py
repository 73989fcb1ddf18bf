"""Looking inside a model that was balanced or calibrated."""

from typing import Any

from separatrix.model.model import Model


def layers(model: Model) -> dict[str, dict[str, Any]]:
    """The settings of each estimator by its name, outermost first."""
    found = {model.estimator: (settings := model.settings)}
    while list(found)[-1] in ("Balanced", "Calibrated") and isinstance(settings.get("estimator"), dict):
        name, settings = settings["estimator"]["name"], settings["estimator"]["settings"]
        found[name] = settings
    return found


def innermost(model: Model) -> tuple[str, dict[str, Any]]:
    """The name and settings of the estimator that found the coefficients."""
    return list(layers(model).items())[-1]
