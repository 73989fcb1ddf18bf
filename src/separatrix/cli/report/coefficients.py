"""The table of coefficients: all of a few, or of many, those that move the score most."""

from typing import Any

import numpy as np

from separatrix.cli.report.subject import Subject
from separatrix.cli.report.tables import MOST_ROWS, Grid
from separatrix.cli.wording import as_flags
from separatrix.core.arrays import Floats
from separatrix.inference.summary import summarise
from separatrix.model.scorers import LinearScorer


def coefficients(subject: Subject) -> tuple[str, Grid | None]:
    """What the table shows, and the table; or why there is none."""
    model = subject.model
    if not isinstance(model.scorer, LinearScorer):
        return f"This {model.estimator} has no single set of linear coefficients.", None
    summary = summarise(model)
    frame, notes = summary.to_frame(), [as_flags(note) for note in summary.notes]
    if len(frame) > MOST_ROWS:
        notes.insert(
            0,
            f"These are the {MOST_ROWS * 2 // 3} of {len(frame):,} coefficients that move the score most "
            "over one standard deviation of their term in this file. separatrix fit --summary lists all.",
        )
        spreads = np.resize(_spreads(subject, len(frame) // frame["class"].n_unique()), len(frame))
        with np.errstate(invalid="ignore"):
            effects = np.nan_to_num(np.abs(frame["estimate"].to_numpy()) * spreads)
        frame = frame[np.argsort(-effects, kind="stable")[: MOST_ROWS * 2 // 3]]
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
    table = list(zip(*shown.values(), strict=True))
    return summary.title.rstrip(".") + ".", Grid(list(shown), table, 1 + ("Class" in shown), notes)


def _spreads(subject: Subject, rows: int) -> Floats:
    """Each term's standard deviation, after a zero for the intercept if the table has ``rows`` for one."""
    block = subject.model.encoding.encode(subject.X, training=True)
    weights = np.ones(len(subject.y)) if subject.weights is None else subject.weights
    means, squares = block.shifted(block.centring()).power_sums((weights / weights.sum())[:, None])
    spreads = np.sqrt(np.maximum(squares - means**2, 0)).ravel()
    return np.pad(spreads, (rows - len(spreads), 0))


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value + 0.0, form).replace("inf", "∞")


def _interval(row: dict[str, Any]) -> str:
    ends = [_number(row[end], ".4g") for end in ("lower", "upper")]
    return " to ".join(ends) if all(ends) else ""


def _p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else _number(value, ".2g")
