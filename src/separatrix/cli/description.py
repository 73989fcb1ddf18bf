"""What several commands say about a fitted model: its estimator, penalty, columns, classes and rule."""

import math
from dataclasses import replace
from typing import Any

from separatrix.core.column_format import ColumnFormat
from separatrix.encoding import NumericColumn
from separatrix.model.model import Model
from separatrix.model.rules import Threshold
from separatrix.model.settings import settings_from_json

_MOST_CLASSES = 12
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def layers(model: Model) -> dict[str, dict[str, Any]]:
    """The settings of each estimator by its name, outermost first."""
    found = {model.estimator: (settings := model.settings)}
    while list(found)[-1] in ("Balanced", "Calibrated") and isinstance(settings.get("estimator"), dict):
        name, settings = settings["estimator"]["name"], settings["estimator"]["settings"]
        found[name] = settings
    return found


def innermost(model: Model) -> tuple[str, dict[str, Any]]:
    """The name and settings of the estimator that found the coefficients."""
    name, saved = list(layers(model).items())[-1]
    return name, settings_from_json(saved)


def is_penalised(settings: dict[str, Any]) -> bool:
    """Whether an estimator with these settings shrinks its coefficients."""
    has_finite_C = "Cs" in settings or settings.get("C") not in (None, "inf", math.inf)
    return bool(settings.get("alpha")) or (has_finite_C and not settings.get("firth"))


def penalty_phrase(model: str, settings: dict[str, Any]) -> str | None:
    """The penalty of an estimator with these settings, in words; None if it has no such thing."""
    if settings.get("alpha"):
        return f"ridge with alpha={settings['alpha']:g}"
    if settings.get("firth"):
        return "Firth's"
    if "C" not in settings:
        return None
    if not is_penalised(settings):
        return "hard margin" if model == "LinearSVC" else "none"
    ratio = settings.get("l1_ratio") or next(iter(settings.get("l1_ratios") or ()), 0)
    kind = "L2" if ratio == 0 else "L1" if ratio == 1 else f"elastic net (L1 ratio {ratio:g})"
    units = (
        "standardised numeric columns" if settings.get("standardize") else "the columns in their own units"
    )
    return f"{kind} with C={settings['C']:g}, on {units}"


def as_written(form: ColumnFormat) -> str:
    """How the file wrote a column, where that is worth a remark."""
    unit = "50% is 0.5" if form.unit == "%" else form.unit and f"in {form.unit}"
    remarks = ["decimal comma" * (form.decimal == ","), unit, _ORDERS.get(form.date_order or "")]
    return f" ({', '.join(filter(None, remarks))})" if any(remarks) else ""


def first_feature(model: Model) -> int | None:
    """The index of the first feature of a model fitted to LIBSVM text; None for any other."""
    formats = model.source.formats if model.source else ()
    return next((form.first_index or 0 for form in formats if form.kind == "sparse"), None)


def class_sizes(facts: dict[str, Any]) -> str:
    """The first few classes, each with its rows."""
    sizes = [f"{label} ({size:,})" for label, size in zip(facts["classes"], facts["class_rows"], strict=True)]
    more = f" and {len(sizes) - _MOST_CLASSES:,} more" * (len(sizes) > _MOST_CLASSES)
    return ", ".join(sizes[:_MOST_CLASSES]) + more


def decision_facts(model: Model) -> dict[str, Any]:
    """The corrected prior and the rule, as JSON values."""
    rule, threshold = model.rule, None
    if isinstance(rule, Threshold):
        threshold = {"value": rule.value, "class": model.classes.tolist()[rule.positive], "on": rule.on}
    return {
        "prior": None if model.prior is None else model.prior.tolist(),
        "threshold": threshold,
        "costs": None if model.costs is None else model.costs.tolist(),
    }


def decision_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """``decision_facts``, with the classes, as labelled lines."""
    classes, lines = facts["classes"], []
    if facts["prior"]:
        shares = [f"{label} {share:.4g}" for label, share in zip(classes, facts["prior"], strict=True)]
        lines.append(("prior", ", ".join(shares)))
    if rule := facts["threshold"]:
        lines.append(("rule", f"{rule['class']} where its {rule['on']} is at least {rule['value']:.4g}"))
    if facts["costs"]:
        prices = [
            f"{cost:g} for {true} taken as {predicted}"
            for true, row in zip(classes, facts["costs"], strict=True)
            for predicted, cost in zip(classes, row, strict=True)
            if cost != (true != predicted) or (len(classes) == 2 and cost)
        ]
        lines.append(("rule", "; ".join(["least expected cost", *prices])))
    return lines


def with_file_names(model: Model) -> Model:
    """The same model, in which a LIBSVM feature goes by its index in the file."""
    if (first := first_feature(model)) is None or model.encoding.columns is not None:
        return model
    indices = range(first, first + model.encoding.n_columns)
    columns = tuple(NumericColumn(f"feature {index}", "number") for index in indices)
    return replace(model, encoding=replace(model.encoding, columns=columns))
