"""The report's tables."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.cli.description import as_written, innermost, penalty_phrase
from separatrix.cli.report.subject import Subject
from separatrix.cli.wording import as_flags
from separatrix.core.arrays import Floats
from separatrix.core.text_table import TextTable
from separatrix.inference.levels import Baselines
from separatrix.inference.summary import summarise
from separatrix.model.effects import effects_of
from separatrix.model.model import Model
from separatrix.model.rules import Threshold
from separatrix.model.scorecard import SCORECARD, card_table
from separatrix.model.scorers import LinearScorer

_MOST_ROWS = 60


def overall(figures: dict[str, Any]) -> TextTable:
    """Each metric that the model has, beside the baseline's, with what it means."""
    baseline, positive = figures["baseline"], figures["positive"]
    present = [entry for entry in figures["per_class"] if entry["support"]]
    shares = [entry["share"] for entry in present if positive is None or entry["class"] == positive]
    flagged = "each class" if positive is None else repr(positive)
    baseline = baseline | {
        "balanced_accuracy": 1 / len(present),
        "auc": 0.5,
        "gini": 0.0,
        "ks": 0.0,
        "average_precision": sum(shares) / max(len(shares), 1),
        "calibration_error": 0.0,
    }
    metrics = {
        "accuracy": ("Accuracy", "The share of rows predicted rightly."),
        "balanced_accuracy": ("Balanced accuracy", "The same, with every class counting equally."),
        "auc": ("ROC AUC", f"How often a row of {flagged} ranks above another class's."),
        "gini": ("Gini", "The same, stretched so that chance is 0."),
        "ks": ("KS", "The widest gap between rows caught and false alarms."),
        "average_precision": ("Average precision", f"How pure the top-ranked rows are, for {flagged}."),
        "log_loss": ("Log loss", "Surprise at the true classes. Lower is better."),
        "brier": ("Brier score", "Squared error of the probabilities. Lower is better."),
        "calibration_error": ("Calibration error", "The gap between probability and frequency."),
        "expected_cost": ("Expected cost", "The mean cost of a row. Lower is better."),
    }
    rows = [
        (title, figures[name], baseline[name], meaning)
        for name, (title, meaning) in metrics.items()
        if figures[name] is not None
    ]
    return TextTable(("Metric", "Model", "Baseline", "Meaning"), rows, left=(0, 3))


def by_class(figures: dict[str, Any]) -> TextTable:
    """The classes in order, or of too many, the commonest."""
    entries = figures["per_class"]
    notes = ["Precision is the share of a class's predictions that are right; recall, of its rows found."]
    if len(entries) > _MOST_ROWS:
        notes.append(f"These are the {_MOST_ROWS} commonest of {len(entries):,} classes.")
        entries = sorted(entries, key=lambda entry: -entry["support"])[:_MOST_ROWS]
    rows = [
        (str(entry["class"]), *(entry[name] for name in ("share", "precision", "recall", "auc")))
        for entry in entries
    ]
    return TextTable(("Class", "Share", "Precision", "Recall", "AUC"), rows, notes=notes)


def columns(subject: Subject) -> TextTable:
    """How each column becomes terms, and how many cells this file lacks."""
    model, X = subject.model, subject.X
    if not hasattr(X, "null_count"):
        reading = f"{model.encoding.n_columns:,} numbers, taken by position"
        return TextTable(("Column", "Read as"), [("features", reading)], left=2)
    written = {form.name: as_written(form) for form in (model.source.formats if model.source else ())}
    readings = model.encoding.describe()
    rows = [
        (name, phrase + written.get(name, ""), f"{X[name].null_count():,}")
        for name, _, phrase in readings[: 5 * _MOST_ROWS]
    ]
    notes = [f"And {hidden:,} more columns."] if (hidden := len(readings) - len(rows)) else []
    return TextTable(("Column", "Read as", "Missing here"), rows, 2, notes)


def about(subject: Subject) -> TextTable:
    """The model's make-up."""
    model, result, weight = subject.model, subject.model.result, subject.file.weight
    name, settings = innermost(model)
    facts = {
        "Model": model.estimator,
        "Penalty": penalty_phrase(name, settings | ({"C": model.path.chosen} if model.path else {})),
        "Basis": settings.get("basis"),
        "Training rows": f"{model.rows:,}",
        "Terms": f"{model.encoding.width:,}",
        "Solver": result.solver + ("" if result.gap is None else f", gap {result.gap:.0e}"),
        "Calibrated": model.calibration and "yes",
        "Predicts": _rule(model),
        "Rows here weighted by": weight,
    }
    return TextTable(None, [(fact, str(value)) for fact, value in facts.items() if value], left=2)


def _rule(model: Model) -> str:
    if name := model.settings.get("matched"):
        return f"which row of a set of {name} is the case"
    if isinstance(rule := model.rule, Threshold):
        return f"{model.classes.tolist()[rule.positive]!r} from a {rule.on} of {rule.value:.4g} up"
    if rule is not None:
        return "the class of least expected cost"
    return "the likeliest class" if model.has_probabilities else "the class that scores highest"


def coefficients(subject: Subject) -> tuple[str, TextTable | None]:
    """What the table shows, and the table: of many, those that move the score most. Or why there is none."""
    model = subject.model
    if model.additive is not None:
        table = card_table(model) if model.estimator == SCORECARD else effects_of(model).table()
        return f"{table.title}. Grey bars show where the training rows lie.", replace(table, title="")
    if not isinstance(model.scorer, LinearScorer):
        return f"This {model.estimator} has no single set of linear coefficients.", None
    summary = summarise(model, reference=model.negative_class)
    frame, notes = summary.to_frame(), [as_flags(note) for note in summary.notes]
    if len(frame) > _MOST_ROWS:
        notes.insert(
            0,
            f"These are the {_MOST_ROWS * 2 // 3} of {len(frame):,} coefficients that move the score most "
            "over one standard deviation of their term in this file. separatrix fit --summary lists all.",
        )
        spreads = np.resize(_spreads(subject, len(frame) // frame["class"].n_unique()), len(frame))
        with np.errstate(invalid="ignore"):
            effects = np.nan_to_num(np.abs(frame["estimate"].to_numpy()) * spreads)
        frame = frame[np.argsort(-effects, kind="stable")[: _MOST_ROWS * 2 // 3]]
    if model.is_remapped:
        notes.append("The model's probabilities were adjusted afterwards, which these figures leave out.")
    rows = frame.to_dicts()
    cells = {
        "Class": [str(row["class"]) * (len(model.classes) > 2) for row in rows],
        "Term": [row["term"] for row in rows],
        "Estimate": [_number(row["estimate"], ".4g") or row["note"] for row in rows],
        f"{summary.level:.0%} interval": [_interval(row) for row in rows],
        "p": [_p_value(row["p_value"]) for row in rows],
        "Odds ratio": [_number(row["odds_ratio"], ".5g") for row in rows],
    }
    shown = {heading: column for heading, column in cells.items() if any(column)}
    lines = list(zip(*shown.values(), strict=True))
    return summary.title.rstrip(".") + ".", TextTable(list(shown), lines, 1 + ("Class" in shown), notes)


def _spreads(subject: Subject, rows: int) -> Floats:
    """Each term's standard deviation, after a zero for the intercept if the table has ``rows`` for one."""
    block = subject.model.encoding.encode(subject.X, training=True)
    weights = np.ones(len(subject.y)) if subject.weights is None else subject.weights
    means, squares = block.shifted(block.centring()).power_sums((weights / weights.sum())[:, None])
    spreads = np.sqrt(np.maximum(squares - means**2, 0)).ravel()[Baselines.of(subject.model).terms]
    return np.pad(spreads, (rows - len(spreads), 0))


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value + 0.0, form).replace("inf", "∞")


def _interval(row: dict[str, Any]) -> str:
    ends = [_number(row[end], ".4g") for end in ("lower", "upper")]
    return " to ".join(ends) if all(ends) else ""


def _p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else _number(value, ".2g")
