"""What ``fit`` reports: first as the values that ``--json`` prints, then laid out for reading."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.cli.console import counted, heading, say, show_table, show_words
from separatrix.cli.description import (
    as_written,
    class_sizes,
    decision_facts,
    decision_lines,
    first_feature,
    innermost,
    layers,
    penalty_phrase,
)
from separatrix.cli.options import SummaryFlags
from separatrix.cli.training import TrainingTable
from separatrix.cli.wording import as_flags
from separatrix.core.errors import InputError, warn
from separatrix.core.result import Status
from separatrix.inference.levels import Baselines
from separatrix.model.effects import effects_of
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.model.words import shown_words
from separatrix.training.problem import Training

if TYPE_CHECKING:
    from separatrix.inference.summary_table import Summary

_LARGEST = 10
_READABLE_ROWS = 40
_MOST_COLUMNS = 40


def fit_facts(model: Model, data: TrainingTable, training: Training) -> dict[str, Any]:
    """Everything but the summary."""
    classes, result = model.classes.tolist(), model.result
    class_rows = training.census.class_rows
    gaps = model.left_out.rows if model.left_out else 0
    (name, settings), around = innermost(model), layers(model)
    return {
        "model": name,
        "file": data.name,
        "target": data.target,
        "weight": data.weight,
        "rows": int(class_rows.sum()),
        "rows_without_label": (data.scan or data).unlabelled,
        "rows_without_weight": max(data.rows - gaps - int(class_rows.sum()), 0),
        "rows_with_gaps": gaps,
        "classes": classes,
        "class_rows": class_rows.astype(int).tolist(),
        "positive": classes[model.positive] if len(classes) == 2 else None,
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
        "reference_levels": Baselines.of(model).levels if isinstance(model.scorer, LinearScorer) else {},
        **_coefficients(model, training),
        "top_words": shown_words(model),
        "training": None if data.scan else _training_scores(model, training),
    }


def summary_of(model: Model, flags: SummaryFlags) -> "Summary | None":
    """Unless the user says, it is shown if it is short and has intervals, or the fit has no penalty."""
    method, classes = model.inference and model.inference.method, model.classes.tolist()
    is_wanted = flags.summary or flags.reference is not None or method in ("likelihood", "firth")
    is_short = method is not None and (model.encoding.width + 1) * (len(classes) - 1) <= _READABLE_ROWS
    if flags.summary is False or not (is_wanted or is_short):
        return None
    from separatrix.inference.summary import summarise

    try:
        table = summarise(
            model, reference=model.negative_class if flags.reference is None else flags.reference
        )
    except InputError as error:
        warn("There is no summary. " + error.message)
        return None
    return table if is_wanted or table.interval else None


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


def _coefficients(model: Model, training: Training) -> dict[str, Any]:
    """Ranked by how far a term moves the score over its own spread, which no choice of unit changes."""
    if model.additive is not None:
        return {"intercepts": None, "nonzero": None, "coefficients": [], "effects": _effects(model)}
    if not isinstance(model.scorer, LinearScorer):
        return {"intercepts": None, "nonzero": None, "coefficients": []}
    classes, sign = model.classes.tolist(), model.positive_sign
    if len(classes) == 2:
        classes = [classes[model.positive]]
    baselines = Baselines.of(model)
    theta = sign * baselines.applied(np.vstack([model.scorer.coefficients.T, model.scorer.intercepts]))
    coefficients, terms = theta[:-1].T, baselines.terms
    effects = coefficients * training.moments.deviations[terms]
    # Among many classes each term appears once, for the class that it moves most.
    strongest = np.abs(effects).argmax(axis=0)
    sizes = np.abs(effects).max(axis=0)
    rows = [
        {
            "term": _term_name(model, int(terms[j])),
            "class": classes[strongest[j]],
            "coefficient": float(coefficients[strongest[j], j]),
            "per_sd": float(effects[strongest[j], j]),
        }
        for j in np.argsort(-sizes, kind="stable")[:_LARGEST].tolist()
        if sizes[j] > 0
    ]
    nonzero = int(model.scorer.coefficients.any(axis=0).sum())
    return {"intercepts": theta[-1].tolist(), "nonzero": nonzero, "coefficients": rows}


def _effects(model: Model) -> list[dict[str, Any]]:
    rows = []
    for term in effects_of(model).terms:
        shown = term.effects[:, term.shown()]
        ends = {"least": float(shown.min()), "greatest": float(shown.max())}
        rows.append({"term": term.name, "importance": term.importance, **ends})
    return rows


def _show_effects(effects: list[dict[str, Any]]) -> None:
    heading("Largest effects on the score, against an average row")
    used = [row for row in effects if row["importance"]]
    rows = [
        (row["term"], f"{row['importance']:.3f}", f"{row['least']:+.2f}", f"{row['greatest']:+.2f}")
        for row in used[:_LARGEST]
    ]
    show_table(["term", "mean size", "least", "greatest"], rows, left=1)
    say(f"  {len(rows)} of {counted(len(used), 'term')} with an effect. To see them: separatrix plot MODEL")


def _term_name(model: Model, position: int) -> str:
    """A LIBSVM feature goes by its index in the file."""
    first, encoding = first_feature(model), model.encoding
    if first is not None and encoding.basis is None:
        column = int(encoding.term_map.owners[position])
        if encoding.term_map.numbers[column] == position:
            return f"feature {column + first}"
    return encoding.terms[position].name


def _training_scores(model: Model, training: Training) -> dict[str, Any]:
    """The user's row weights count here. Class weights steer the fit, and are no part of its score."""
    rows = training.whole("Scoring the training rows", "evaluate")
    weights = None if rows.weights is None else np.where(rows.weights > 0, rows.response.own_weights, 0.0)
    scores = model.encoded_scores(rows.X, rows.response.offset)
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


def show_fit(facts: dict[str, Any], summary: "Summary | None", *, renamed: bool) -> None:
    """Print the report. ``renamed`` says that the default file name was taken."""
    say(f"{facts['model']} predicting {facts['target']} from {facts['file']}")
    show_table(None, _overview(facts), left=2)
    _show_columns(facts)
    if facts["coefficients"] and (summary is None or summary.interval == "laplace"):
        _show_coefficients(facts, is_all=summary is not None)
    show_words(facts["top_words"])
    if "effects" in facts:
        _show_effects(facts["effects"])
    if summary is not None:
        table = summary._table()
        print("\n" + replace(table, notes=[*map(as_flags, table.notes)]).text())
    if facts["training"]:
        _show_scores(facts["training"])
    why = ", since the default name is taken. Choose a name with -o" if renamed else ""
    say("", f"Saved the model to {facts['output']}{why}.")


def _show_scores(scores: dict[str, Any]) -> None:
    heading("Training scores (for new rows, run evaluate on another file)")
    baseline = f"always predicting the commonest class gives {scores['baseline_accuracy']:.4f}"
    rows = [("accuracy", f"{scores['accuracy']:.4f}", baseline)]
    if scores["log_loss"] is not None:
        rows.append(("log loss", f"{scores['log_loss']:.4f}", ""))
    show_table(None, rows, left=3)


def _overview(facts: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [f"{facts['rows']:,} used" + (f", weighted by {facts['weight']}" if facts["weight"] else "")]
    rows += [
        f"{n:,} without a {what} left out"
        for what in ("label", "weight")
        if (n := facts[f"rows_without_{what}"])
    ]
    if facts["rows_with_gaps"]:
        rows.append(f"{facts['rows_with_gaps']:,} with a gap left out")
    if facts["streamed"]:
        rows.append(f"streamed in {counted(round(facts['passes']), 'pass')}")
    lines = [("rows", "; ".join(rows)), ("classes", class_sizes(facts))]
    if facts["positive"] is not None:
        lines.append(("positive class", str(facts["positive"])))
    if penalty := penalty_phrase(facts["model"], facts["settings"] | (facts["tuning"] or {})):
        lines.append(("penalty", penalty))
    if facts["tuning"]:
        lines.append(("choice of C", _choice(facts["tuning"])))
    if weights := facts["settings"].get("class_weight"):
        pairs = [weights] if isinstance(weights, str) else [f"{label}={w:g}" for label, w in weights.items()]
        lines.append(("class weights", ", ".join(pairs)))
    lines.append(("fit", _ending(facts)))
    if facts["balance"]:
        lines.append(
            ("balance", facts["balance"] + ("" if facts["prior"] else "; the prior was not restored"))
        )
    if facts["calibration"]:
        lines.append(("calibration", f"{facts['calibration']}, on held-out folds"))
    lines += decision_lines(facts)
    if reached := facts["reached"]:
        figures = f"precision {reached['precision']:.4f} and recall {reached['recall']:.4f}"
        lines.append(("held out", f"{figures}, over {reached['folds']} folds"))
    return lines


def _choice(tuning: dict[str, Any]) -> str:
    point = next(point for point in tuning["path"] if point["C"] == tuning["C"])
    rule = "the least within one standard error of the best" if tuning["one_se"] else "the best"
    loss = f"held-out log loss {point['log_loss']:.4f}"
    return f"{rule} of {len(tuning['path'])} over {tuning['folds']} folds, with {loss}"


def _ending(facts: dict[str, Any]) -> str:
    steps = counted(facts["iterations"], "iteration")
    detail = facts["solver"] + ("" if facts["gap"] is None else f", gap {facts['gap']:.0e}")
    if facts["converged"]:
        return f"converged in {steps} ({detail})" if facts["iterations"] else f"solved ({facts['solver']})"
    if facts["status"] == Status.SEPARATED:
        return "NO FINITE ANSWER: the classes are separated"
    return f"DID NOT CONVERGE: {facts['status']} after {steps} ({detail})"


def _show_columns(facts: dict[str, Any]) -> None:
    rows = [
        (column["name"], column["reading"] + (f" ({gaps:,} missing)" if (gaps := column["missing"]) else ""))
        for column in facts["columns"]
    ]
    left_out = [(name, f"left out: {reason}") for name, reason in facts["left_out"].items()]
    heading("Columns")
    show_table(None, rows[:_MOST_COLUMNS] + left_out[:_MOST_COLUMNS], left=2)
    if hidden := len(rows[_MOST_COLUMNS:] + left_out[_MOST_COLUMNS:]):
        say(f"  and {hidden:,} more, which --json lists")


def _show_coefficients(facts: dict[str, Any], *, is_all: bool) -> None:
    names = ["term"] if facts["positive"] is not None else ["term", "class"]
    towards = "" if facts["positive"] is None else f"; positive means {facts['positive']}"
    heading(f"Largest coefficients, by effect per standard deviation{towards}")
    rows = [
        [*(row[name] for name in names), f"{row['coefficient']:+.4g}", f"{row['per_sd']:+.3f}"]
        for row in facts["coefficients"]
    ]
    show_table([*names, "coefficient", "per sd"], rows, left=len(names))
    zeros = f" ({count:,} zero)" if (count := facts["terms"] - facts["nonzero"]) else ""
    more = "" if is_all else "; --summary lists all"
    if facts["reference_levels"] and not is_all:
        more += ". Levels are against the first of their column"
    say(f"  {len(rows)} of {counted(facts['terms'], 'term')}{zeros}{more}.")
