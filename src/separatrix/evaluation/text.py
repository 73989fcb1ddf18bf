"""An evaluation in plain text."""

from typing import Any

import numpy as np

from separatrix.core.arrays import Array
from separatrix.core.text_table import TextTable

_WIDEST_CONFUSION = 20
_LEAST_FOR_DECILES = 50
_PAIRS = 10


def evaluation_text(figures: dict[str, Any]) -> str:
    """The report for ``Evaluation.to_dict()``."""
    parts = [_overall(figures), _by_class(figures), _confusion(figures), "\n".join(evaluation_notes(figures))]
    if lift := lift_table(figures):
        parts.insert(-1, lift.text())
    return "\n\n".join(parts)


def lift_table(figures: dict[str, Any]) -> TextTable | None:
    """The deciles, if there are two classes and rows enough for each to hold a few."""
    if figures["lift"] is None or figures["rows"] < _LEAST_FOR_DECILES:
        return None
    lowest = "from score" if figures["calibration_error"] is None else "from p"
    rows = [
        (
            row["decile"],
            f"{row['lowest']:.3g}",
            f"{row['rate']:.1%}",
            f"{row['lift']:.2f}",
            f"{row['captured']:.1%}",
        )
        for row in figures["lift"]
    ]
    return TextTable(("decile", lowest, f"rate of {figures['positive']}", "lift", "captured"), rows, 0)


def evaluation_notes(figures: dict[str, Any]) -> list[str]:
    """The verdict against the baseline, and whatever else the reader must know."""
    baseline = figures["baseline"]
    verb = "beats" if figures["beats_baseline"] else "does not beat"
    if figures["has_worse_probabilities"]:
        loss = "infinite" if figures["log_loss"] is None else f"{figures['log_loss']:.4g}"
        notes = [
            f"The model {verb} the baseline.",
            f"Its probabilities are worse than the class shares alone: their log loss is {loss}, against "
            f"{baseline['log_loss']:.4g}. Correct its prior, or calibrate it.",
        ]
    elif figures["expected_cost"] is None:
        notes = [
            f"The model {verb} the baseline of always predicting {baseline['prediction']!r}: accuracy "
            f"{figures['accuracy']:.4f} against {baseline['accuracy']:.4f}."
        ]
        if not figures["beats_baseline"] and (figures["auc"] or 0) > 0.7:
            notes.append("It does rank the rows, so a threshold or costs may still make it useful.")
    else:
        notes = [
            f"The model {verb} the baseline of always predicting {baseline['cheapest_prediction']!r}: a cost "
            f"of {figures['expected_cost']:.4g} a row against {baseline['expected_cost']:.4g}."
        ]
    if not figures["ranking_exact"]:
        notes.append("There were too many distinct scores to keep: AUC and average precision use fine bins.")
    return notes


def _overall(figures: dict[str, Any]) -> str:
    baseline, positive = figures["baseline"], figures["positive"]
    present = [entry for entry in figures["per_class"] if entry["support"]]
    shares = [entry["share"] for entry in present if positive is None or entry["class"] == positive]
    lines = [
        ("accuracy", figures["accuracy"], baseline["accuracy"]),
        ("balanced accuracy", figures["balanced_accuracy"], 1 / len(present)),
        ("ROC AUC", figures["auc"], 0.5),
        ("Gini", None if positive is None else figures["gini"], 0.0),
        ("KS", None if positive is None else figures["ks"], 0.0),
        (
            "average precision" + ("" if positive is None else f" ({positive})"),
            figures["average_precision"],
            sum(shares) / max(len(shares), 1),
        ),
        ("log loss", figures["log_loss"], baseline["log_loss"]),
        ("Brier score", figures["brier"], baseline["brier"]),
        ("calibration error", figures["calibration_error"], 0.0),
        ("expected cost", figures["expected_cost"], baseline["expected_cost"]),
    ]
    heading = (f"{figures['rows']:,} row{'s' * (figures['rows'] != 1)}", "model", "baseline")
    table = TextTable(heading, [line for line in lines if line[1] is not None]).text()
    if (lower := figures["auc_lower"]) == (upper := figures["auc_upper"]):
        return table
    return f"{table}\nThe AUC's 95% interval is {lower:.4f} to {upper:.4f} (DeLong)."


def _by_class(figures: dict[str, Any]) -> str:
    titles = {"share": "share", "mean_probability": "mean p", "precision": "precision", "recall": "recall"}
    titles |= {"auc": "AUC", "average_precision": "avg precision"}
    entries = figures["per_class"]
    shown = [key for key in titles if any(entry[key] is not None for entry in entries)]
    lines = [[str(entry["class"]), *(entry[key] for key in shown)] for entry in entries]
    return TextTable(["class", *(titles[key] for key in shown)], lines).text()


def _confusion(figures: dict[str, Any]) -> str:
    names = [str(label) for label in figures["classes"]]
    if len(names) > _WIDEST_CONFUSION:
        return _most_confused(names, np.array(figures["confusion"]))
    lines = [
        [name, *(count if isinstance(count, int) else f"{count:,.6g}" for count in row)]
        for name, row in zip(names, figures["confusion"], strict=True)
    ]
    return TextTable(["true \\ predicted", *names], lines).text()


def _most_confused(names: list[str], confusion: Array) -> str:
    mistakes = confusion - np.diag(np.diag(confusion))
    cells = np.argwhere(mistakes)
    lines = [
        [
            names[true],
            names[taken],
            mistakes[true, taken].item(),
            mistakes[true, taken] / confusion[true].sum(),
        ]
        for true, taken in cells[np.argsort(-mistakes[tuple(cells.T)], kind="stable")[:_PAIRS]]
    ]
    opening = f"The confusion matrix of {len(names):,} classes is too wide to print."
    table = TextTable(["true", "predicted", "rows", "share of true"], lines, left=2)
    return (
        f"{opening} The most confused pairs:\n{table.text()}" if lines else f"{opening} No row was mistaken."
    )
