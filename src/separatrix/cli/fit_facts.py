"""What ``fit`` reports, as the values that ``--json`` prints."""

from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.cli.decisions import decision_facts, named_positive
from separatrix.cli.explanations import first_feature
from separatrix.cli.fit_options import SummaryFlags
from separatrix.cli.training import TrainingTable
from separatrix.cli.wrapping import innermost, layers
from separatrix.core.column_format import ColumnFormat
from separatrix.core.errors import InputError, warn
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.model.settings import settings_from_json
from separatrix.training.problem import Training

if TYPE_CHECKING:
    from separatrix.inference.summary_table import Summary

LARGEST = 10
_READABLE_ROWS = 40
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def fit_facts(model: Model, data: TrainingTable, training: Training) -> dict[str, Any]:
    """Everything but the summary."""
    classes, result = model.classes.tolist(), model.result
    class_rows = training.census.class_rows
    name, saved = innermost(model)
    settings, around = settings_from_json(saved), layers(model)
    return {
        "model": name,
        "file": data.name,
        "target": data.target,
        "weight": data.weight,
        "rows": int(class_rows.sum()),
        "rows_without_label": (data.scan or data).unlabelled,
        "rows_without_weight": data.rows - int(class_rows.sum()),
        "classes": classes,
        "class_rows": class_rows.astype(int).tolist(),
        "positive": classes[_positive(model)] if len(classes) == 2 else None,
        "balance": around.get("Balanced", {}).get("method"),
        "calibration": around.get("Calibrated", {}).get("method"),
        **decision_facts(model),
        "streamed": data.scan is not None,
        "columns": _columns(model, data),
        "left_out": data.left_out,
        "settings": {name: "inf" if value == np.inf else value for name, value in settings.items()},
        "converged": result.converged,
        **{
            name: getattr(result, name)
            for name in ("status", "solver", "iterations", "passes", "objective", "gap")
        },
        "terms": model.encoding.width,
        **_coefficients(model, training),
        "training": None if data.scan else _training_scores(model, data, training),
    }


def summary_of(model: Model, flags: SummaryFlags) -> "Summary | None":
    """Unless the user says, it is shown if it is short and has intervals, or the fit has no penalty."""
    method, classes = model.inference and model.inference.method, model.classes.tolist()
    is_wanted = flags.summary or flags.reference is not None or method in ("likelihood", "firth")
    is_short = method is not None and (model.encoding.width + 1) * (len(classes) - 1) <= _READABLE_ROWS
    if flags.summary is False or not (is_wanted or is_short):
        return None
    from separatrix.inference.summary import summarise

    reference = classes[1 - _positive(model)] if len(classes) == 2 else None
    try:
        table = summarise(model, reference=reference if flags.reference is None else flags.reference)
    except InputError as error:
        warn(f"There is no summary. {error}")
        return None
    return table if is_wanted or table.interval else None


def _positive(model: Model) -> int:
    """Which of two classes the coefficients are shown for."""
    return 1 if (named := named_positive(model)) is None else int(model.classes.tolist().index(named))


def _columns(model: Model, data: TrainingTable) -> list[dict[str, Any]]:
    if data.table.sparse is not None:
        reading = f"{model.encoding.n_columns:,} sparse numbers"
        return [{"name": "features", "kind": "sparse", "reading": reading, "missing": 0}]
    formats = {form.name: form for form in data.table.formats}
    return [
        {
            "name": name,
            "kind": kind,
            "reading": phrase + as_written(formats[name]),
            "missing": None if data.scan else data.table.frame[name].null_count(),
        }
        for name, kind, phrase in model.encoding.describe()
    ]


def as_written(form: ColumnFormat) -> str:
    unit = "50% is 0.5" if form.unit == "%" else form.unit and f"in {form.unit}"
    remarks = ["decimal comma" * (form.decimal == ","), unit, _ORDERS.get(form.date_order or "")]
    return f" ({', '.join(filter(None, remarks))})" if any(remarks) else ""


def _coefficients(model: Model, training: Training) -> dict[str, Any]:
    """Ranked by how far a term moves the score over its own spread, which no choice of unit changes."""
    if not isinstance(model.scorer, LinearScorer):
        return {"intercepts": None, "nonzero": None, "coefficients": []}
    classes, sign = model.classes.tolist(), 1
    if len(classes) == 2:
        classes, sign = [classes[_positive(model)]], 2 * _positive(model) - 1
    coefficients = sign * model.scorer.coefficients
    effects = coefficients * training.moments.deviations
    # Among many classes each term appears once, for the class that it moves most.
    strongest = np.abs(effects).argmax(axis=0)
    sizes = np.abs(effects).max(axis=0)
    rows = [
        {
            "term": _term_name(model, j),
            "class": classes[strongest[j]],
            "coefficient": float(coefficients[strongest[j], j]),
            "per_sd": float(effects[strongest[j], j]),
        }
        for j in np.argsort(-sizes, kind="stable")[:LARGEST].tolist()
        if sizes[j] > 0
    ]
    nonzero = int(coefficients.any(axis=0).sum())
    return {"intercepts": (sign * model.scorer.intercepts).tolist(), "nonzero": nonzero, "coefficients": rows}


def _term_name(model: Model, position: int) -> str:
    """A LIBSVM feature goes by its index in the file."""
    first = first_feature(model)
    if first is not None and position < model.encoding.n_columns and model.encoding.basis is None:
        return f"feature {position + first}"
    return model.encoding.terms[position].name


def _training_scores(model: Model, data: TrainingTable, training: Training) -> dict[str, Any]:
    """The user's row weights count here. Class weights steer the fit, and are no part of its score."""
    rows = training.whole("Scoring the training rows", "evaluate")
    weights = data.weights
    if rows.weights is not None:
        weights = np.where(rows.weights > 0, 1.0 if weights is None else weights, 0.0)
    scores = model.scorer.scores(rows.X)
    totals = np.bincount(rows.labels, weights)
    loss = None
    if model.has_probabilities:
        logs = model.log_probabilities(scores)[np.arange(len(rows)), rows.labels]
        loss = float(
            -np.average(logs if weights is None else np.where(weights > 0, logs, 0), weights=weights)
        )
    return {
        "accuracy": float(np.average(model.decide(scores) == rows.labels, weights=weights)),
        "log_loss": loss,
        "baseline_accuracy": float(totals.max() / totals.sum()),
    }
