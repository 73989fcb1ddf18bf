"""The report's tables, as text that is ready to be escaped."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from separatrix.cli.fit_facts import as_written
from separatrix.cli.fit_text import penalty_phrase
from separatrix.cli.report.subject import Subject
from separatrix.cli.wrapping import innermost
from separatrix.model.model import Model
from separatrix.model.rules import Threshold
from separatrix.model.settings import settings_from_json

MOST_ROWS = 60


class Grid(NamedTuple):
    """A table whose first ``left`` columns are words and whose others are numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    notes: Sequence[str] = ()
    hints: Sequence[str] = ()  # for each row, a line under its first cell


def overall(figures: dict[str, Any]) -> Grid:
    """Each metric that the model has, beside the baseline's, with what it means."""
    baseline, positive = figures["baseline"], figures["positive"]
    present = [entry for entry in figures["per_class"] if entry["support"]]
    shares = [entry["share"] for entry in present if positive is None or entry["class"] == positive]
    flagged = "each class" if positive is None else repr(positive)
    baseline = baseline | {
        "balanced_accuracy": 1 / len(present),
        "auc": 0.5,
        "average_precision": sum(shares) / max(len(shares), 1),
        "calibration_error": 0.0,
    }
    metrics = {
        "accuracy": ("Accuracy", "The share of rows predicted rightly."),
        "balanced_accuracy": ("Balanced accuracy", "The same, with every class counting equally."),
        "auc": ("ROC AUC", f"How often a row of {flagged} ranks above another class's."),
        "average_precision": ("Average precision", f"How pure the top-ranked rows are, for {flagged}."),
        "log_loss": ("Log loss", "Surprise at the true classes. Lower is better."),
        "brier": ("Brier score", "Squared error of the probabilities. Lower is better."),
        "calibration_error": ("Calibration error", "The gap between probability and frequency."),
        "expected_cost": ("Expected cost", "The mean cost of a row. Lower is better."),
    }
    shown = [name for name in metrics if figures[name] is not None]
    rows = [(metrics[name][0], _metric(figures[name]), _metric(baseline[name])) for name in shown]
    return Grid(("Metric", "Model", "Baseline"), rows, hints=[metrics[name][1] for name in shown])


def by_class(figures: dict[str, Any]) -> Grid:
    """The classes in order, or of too many, the commonest."""
    entries = figures["per_class"]
    notes = ["Precision is the share of a class's predictions that are right; recall, of its rows found."]
    if len(entries) > MOST_ROWS:
        notes.append(f"These are the {MOST_ROWS} commonest of {len(entries):,} classes.")
        entries = sorted(entries, key=lambda entry: -entry["support"])[:MOST_ROWS]
    rows = [
        (str(entry["class"]), *(_metric(entry[name]) for name in ("share", "precision", "recall", "auc")))
        for entry in entries
    ]
    return Grid(("Class", "Share", "Precision", "Recall", "AUC"), rows, notes=notes)


def columns(subject: Subject) -> Grid:
    """How each column becomes terms, and how many cells this file lacks."""
    model, X = subject.model, subject.X
    if not hasattr(X, "null_count"):
        reading = f"{model.encoding.n_columns:,} numbers, taken by position"
        return Grid(("Column", "Read as"), [("features", reading)], left=2)
    written = {form.name: as_written(form) for form in (model.source.formats if model.source else ())}
    readings = model.encoding.describe()
    rows = [
        (name, phrase + written.get(name, ""), f"{X[name].null_count():,}")
        for name, _, phrase in readings[: 5 * MOST_ROWS]
    ]
    notes = [f"And {hidden:,} more columns."] if (hidden := len(readings) - len(rows)) else []
    return Grid(("Column", "Read as", "Missing here"), rows, 2, notes)


def penalty(model: Model) -> str | None:
    """The penalty in words: "none" or "hard margin" without one, None for a model that takes none."""
    name, saved = innermost(model)
    settings = settings_from_json(saved)
    if settings.get("C") in (None, float("inf")) and "C" in settings:
        settings["C"] = "inf"
    return penalty_phrase(name, settings)


def about(subject: Subject) -> Grid:
    """The model's make-up."""
    model, result, weight = subject.model, subject.model.result, subject.file.weight
    facts = {
        "Model": model.estimator,
        "Penalty": penalty(model),
        "Basis": innermost(model)[1].get("basis"),
        "Training rows": f"{model.rows:,}",
        "Terms": f"{model.encoding.width:,}",
        "Solver": result.solver + ("" if result.gap is None else f", gap {result.gap:.0e}"),
        "Calibrated": model.calibration and "yes",
        "Predicts": _rule(model),
        "Rows here weighted by": weight,
    }
    return Grid((), [(name, str(value)) for name, value in facts.items() if value], left=2)


def _rule(model: Model) -> str:
    if isinstance(rule := model.rule, Threshold):
        return f"{model.classes.tolist()[rule.positive]!r} from a {rule.on} of {rule.value:.4g} up"
    if rule is not None:
        return "the class of least expected cost"
    return "the likeliest class" if model.has_probabilities else "the class that scores highest"


def _metric(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.2e}" if 0 < abs(value) < 5e-5 or abs(value) >= 1e6 else f"{value:.4f}"
