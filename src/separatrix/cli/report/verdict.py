"""The sentences that open a report."""

import math
from typing import Any, Literal, NamedTuple

from separatrix.cli.console import counted
from separatrix.cli.wording import as_flags
from separatrix.core.result import Status
from separatrix.evaluation.drift import Drift
from separatrix.evaluation.shifts import GROSS
from separatrix.evaluation.text import evaluation_notes
from separatrix.model.model import Model
from separatrix.separation.findings import Finding

_CURED_BY_A_PENALTY = ("separation", "collinear", "rare")
_MOST_FINDINGS = 12


class Point(NamedTuple):
    """One part of the verdict: a short claim, then its grounds."""

    tone: Literal["good", "caution", "bad", "plain"]
    claim: str
    grounds: str = ""
    details: tuple[str, ...] = ()


def against_baseline(figures: dict[str, Any]) -> Point:
    """Whether the model is worth more than ignoring the columns."""
    baseline, beats = figures["baseline"], figures["beats_baseline"]
    if figures["expected_cost"] is None:
        grounds = (
            f"It is right on {percent(figures['accuracy'])} of {counted(figures['rows'], 'row')}. Always "
            f"predicting {baseline['prediction']!r} is right on {percent(baseline['accuracy'])}."
        )
    else:
        grounds = (
            f"Its predictions cost {figures['expected_cost']:.4g} a row. Always predicting "
            f"{baseline['cheapest_prediction']!r} costs {baseline['expected_cost']:.4g}."
        )
    notes = evaluation_notes(figures)[1:]
    if not beats:
        return Point("bad", "The model does not beat the baseline.", " ".join([grounds, *notes]))
    if figures["expected_cost"] is None and _could_be_luck(figures):
        notes.insert(0, "On so few rows, a lead of this size could be luck.")
        return Point("caution", "The model is just ahead of the baseline.", " ".join([grounds, *notes]))
    return Point("good", "The model beats the baseline.", " ".join([grounds, *notes]))


def within_sets(concordance: float, pairs: float) -> Point:
    """For matched sets, which have no baseline to beat but chance."""
    if not pairs:
        return Point("plain", "No set of this file has both a case and a control.")
    grounds = f"That is over {pairs:,.0f} such pairs, with ties as half. Chance gives 50%."
    claim = f"A case scores above a control of its own set {percent(concordance)} of the time."
    return Point("plain" if concordance > 0.5 else "bad", claim, grounds)


def _could_be_luck(figures: dict[str, Any]) -> bool:
    """McNemar's exact test on the rows that only one of the two gets right. Weights are not counts."""
    from scipy.special import bdtr

    confusion, k = figures["confusion"], figures["classes"].index(figures["baseline"]["prediction"])
    if not isinstance(confusion[0][0], int):
        return False
    wins = sum(row[j] for j, row in enumerate(confusion) if j != k)
    losses = sum(confusion[k]) - confusion[k][k]
    return bool(bdtr(losses, wins + losses, 0.5) > 0.05)


def on_the_rows(is_training_data: bool | None) -> Point:
    """Whether the figures are a fair test."""
    if is_training_data:
        grounds = "The figures flatter the model. Report on rows that it has not seen for a fair test."
        return Point("caution", "This file is the training data.", grounds)
    if is_training_data is None:
        grounds = "The model keeps no record of them. If it learned from these rows, the figures flatter it."
        return Point("plain", "Whether these are the training rows is not known.", grounds)
    return Point("good", "This is not the training file.", "It is a fair test if the two share no rows.")


def on_drift(drift: Drift | None) -> list[Point]:
    """Nothing, unless a column has moved: that then explains much of the rest."""
    if drift is None or not drift.moved:
        return []
    entries = drift.to_dicts()[: min(len(drift.moved), _MOST_FINDINGS)]
    details = tuple(f"{entry['column']}: {entry['change']}." for entry in entries)
    grounds = "Check their units and source before you calibrate or refit the model."
    tone: Literal["bad", "caution"] = "bad" if entries[0]["psi"] > GROSS else "caution"
    return [Point(tone, "These rows differ from the training rows.", grounds, details)]


def on_the_fit(model: Model) -> Point:
    """How the fit ended."""
    result = model.result
    if result.status is Status.SEPARATED:
        return Point("bad", "The fit has no finite answer.", as_flags(result.message))
    if not result.converged:
        return Point("bad", "The fit did not converge.", as_flags(result.message or f"It {result.status}."))
    steps = f" in {counted(result.iterations, 'iteration')}" * bool(result.iterations)
    return Point("good", "The fit converged.", f"It learned from {counted(model.rows, 'row')}{steps}.")


def on_the_data(findings: list[Finding], *, is_penalised: bool) -> Point:
    """What ``check`` found. What a penalty cures comes last, and is no alarm for a model that has one."""
    if not findings:
        grounds = "No separation, leak, extreme cell, collinear or constant column, rare level or rare class."
        return Point("good", "Checking the file found nothing wrong.", grounds)
    cured = [f for f in findings if is_penalised and f.kind in _CURED_BY_A_PENALTY]
    ordered = [f for f in findings if f not in cured] + cured
    details = [finding.message for finding in ordered[:_MOST_FINDINGS]]
    if hidden := len(ordered[_MOST_FINDINGS:]):
        details.append(f"And {hidden:,} more, which separatrix check lists.")
    grounds = "This model has a penalty, so separation, collinear columns and rare levels do not break it."
    is_calm = all(f in cured or f.kind == "unchecked" for f in findings)
    claim = f"Checking the file found {counted(len(findings), 'thing')} to know."
    return Point("plain" if is_calm else "caution", claim, grounds * bool(cured), tuple(details))


def percent(share: float) -> str:
    """With enough digits that nothing is rounded to none or all.

    >>> percent(0.8531), percent(0.99996), percent(1.0)
    ('85.3%', '99.996%', '100%')
    """
    if not 0 < share < 1:
        return f"{share:.0%}"
    return f"{share:.{max(1, math.ceil(-math.log10(min(share, 1 - share)) - 2))}%}"
