"""The facts of a fit, laid out for reading."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from separatrix.cli.console import counted, heading, say, show_table
from separatrix.cli.decisions import decision_lines
from separatrix.cli.wording import as_flags

if TYPE_CHECKING:
    from separatrix.inference.summary_table import Summary

_MOST_COLUMNS, _MOST_CLASSES = 40, 12


def show_fit(facts: dict[str, Any], summary: "Summary | None", *, renamed: bool) -> None:
    """Print the report. ``renamed`` says that the default file name was taken."""
    say(f"{facts['model']} predicting {facts['target']} from {facts['file']}")
    show_table(None, _overview(facts), left=2)
    _show_columns(facts)
    if facts["coefficients"] and (summary is None or summary.interval == "laplace"):
        _show_coefficients(facts, is_all=summary is not None)
    if summary is not None:
        text = str(replace(summary, notes=tuple(map(as_flags, summary.notes))))
        say("", *text.replace("to_dicts() and to_frame() have", "--json has").split("\n"))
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


def class_sizes(facts: dict[str, Any]) -> str:
    """The first few classes, each with its rows."""
    sizes = [f"{label} ({size:,})" for label, size in zip(facts["classes"], facts["class_rows"], strict=True)]
    more = f" and {len(sizes) - _MOST_CLASSES:,} more" * (len(sizes) > _MOST_CLASSES)
    return ", ".join(sizes[:_MOST_CLASSES]) + more


def _overview(facts: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [f"{facts['rows']:,} used" + (f", weighted by {facts['weight']}" if facts["weight"] else "")]
    rows += [
        f"{n:,} without a {what} left out"
        for what in ("label", "weight")
        if (n := facts[f"rows_without_{what}"])
    ]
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


def penalty_phrase(model: str, settings: dict[str, Any]) -> str | None:
    """The penalty of an estimator with these settings, in words; None if it has no such thing."""
    if settings.get("alpha"):
        return f"ridge with alpha={settings['alpha']:g}"
    if settings.get("firth"):
        return "Firth's"
    if "C" not in settings:
        return None
    if settings["C"] == "inf":
        return "hard margin" if model == "LinearSVC" else "none"
    ratio = settings.get("l1_ratio") or next(iter(settings.get("l1_ratios") or ()), 0)
    kind = "L2" if ratio == 0 else "L1" if ratio == 1 else f"elastic net (L1 ratio {ratio:g})"
    units = (
        "standardised numeric columns" if settings.get("standardize") else "the columns in their own units"
    )
    return f"{kind} with C={settings['C']:g}, on {units}"


def _ending(facts: dict[str, Any]) -> str:
    steps = counted(facts["iterations"], "iteration")
    detail = facts["solver"] + ("" if facts["gap"] is None else f", gap {facts['gap']:.0e}")
    if facts["converged"]:
        return f"converged in {steps} ({detail})" if facts["iterations"] else f"solved ({facts['solver']})"
    if facts["status"] == "separated":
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
    say(f"  {len(rows)} of {counted(facts['terms'], 'term')}{zeros}{more}.")
