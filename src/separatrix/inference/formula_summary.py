"""What a formula adds to a model's table: its title, its outcome, and the statistics of trials."""

import math
from collections.abc import Iterator
from dataclasses import replace

from separatrix.core.messages import option
from separatrix.encoding.formula import Formula
from separatrix.inference.summary_table import Summary
from separatrix.model.model import Model
from separatrix.model.ordinal import OrdinalScorer
from separatrix.model.sample import Sample

_FEWEST_TRIALS = 5
_NAMES = {"logit": "Logistic", "probit": "Probit", "cloglog": "Complementary log-log"}


def with_formula(summary: Summary, model: Model) -> Summary:
    """``summary``, in the words of the model's formula if it has one."""
    if (formula := model.encoding.formula) is None or (sample := model.sample) is None:
        return summary
    name = "Multinomial logistic" if len(model.classes) > 2 else _NAMES[model.linear.link]
    if is_ordinal := isinstance(model.scorer, OrdinalScorer):
        name = f"Ordinal {_NAMES[model.linear.link].lower()}"
    elif sample.sets is not None:
        name = "Conditional logistic"
    method = " with Firth's penalty" * bool(model.settings.get("firth"))
    statistics = _statistics(summary.statistics, sample, 1 if is_ordinal else len(model.classes) - 1)
    notes = (
        *_notes(summary, model, formula, sample),
        *summary.notes,
        *_dispersion_notes(summary, statistics),
    )
    title = f"{name} regression{method}: {' '.join(formula.text.split())}"
    reference = None if is_ordinal else summary.reference
    return replace(summary, reference=reference, title=title, statistics=statistics, notes=notes)


def _statistics(statistics: dict[str, float], sample: Sample, scores: int) -> dict[str, float]:
    """As in R, the deviance of trials is against each row's own share, and a row is one observation."""
    statistics = dict(statistics)
    if sample.trials is not None and "deviance" in statistics:
        statistics["trials"] = sample.trials
        statistics["log_likelihood"] += sample.constant
        for name in ("deviance", "null_deviance"):
            statistics[name] = max(statistics[name] + 2 * sample.saturated, 0.0)
        if "aic" in statistics:
            statistics["aic"] -= 2 * sample.constant
            count = sample.observations or statistics["rows"]
            statistics["bic"] = statistics["aic"] + statistics["parameters"] * (math.log(count) - 2)
    if sample.sets is not None:
        statistics["rows"] -= sample.sets.uniform_rows
        statistics["sets"] = sample.sets.used
        if count := statistics.get("left_out", 0) + sample.sets.uniform_rows:
            statistics["left_out"] = count
    elif "parameters" in statistics:
        statistics["residual_df"] = (
            scores * (sample.observations or statistics["rows"]) - statistics["parameters"]
        )
    return statistics


def _dispersion_notes(summary: Summary, statistics: dict[str, float]) -> Iterator[str]:
    """The deviance is near its degrees of freedom only if each row has several trials."""
    df, deviance = statistics.get("residual_df", 0), statistics.get("deviance", 0)
    if summary.interval not in ("wald", "profile") or not 0 < _FEWEST_TRIALS * df <= statistics.get(
        "trials", 0
    ):
        return
    if deviance > max(1.5 * df, df + 4 * math.sqrt(2 * df)):
        yield (
            f"The deviance is {deviance / df:,.1f} times its {df:,.0f} degrees of freedom: a term is "
            "lacking, or the trials of a row are not independent and these errors are too small. "
            + option("cov", "HC1")
            + " allows for that."
        )


def _notes(summary: Summary, model: Model, formula: Formula, sample: Sample) -> Iterator[str]:
    others = [label for label in model.classes.tolist() if label != summary.reference]
    if formula.trials is not None:
        kind = "failures" if summary.reference else "successes"
        yield f"Outcome: the {kind} in {formula.outcome}, out of {sample.trials:,.12g} trials."
    elif isinstance(model.scorer, OrdinalScorer):
        yield (
            f"Outcome: {formula.outcome}, in the order {' < '.join(map(str, model.classes.tolist()))}. The "
            f"{model.linear.link} of P(class ≤ k) is cut k less the score, so a positive estimate "
            "favours higher classes."
        )
    else:
        event = repr(others[0]) if len(others) == 1 else "each class"
        yield f"Outcome: {formula.outcome} is {event}, against {summary.reference!r}."
    if (sets := sample.sets) is not None:
        count, name = sets.used, model.settings.get("matched")
        yield f"Exact conditional likelihood within {count:,} matched set{'s' * (count != 1)} of {name}."
        if sets.uniform:
            yield (
                f"Left out {sets.uniform_rows:,} row{'s' * (sets.uniform_rows != 1)} in {sets.uniform:,} "
                f"set{'s' * (sets.uniform != 1)} with no case or no control."
            )
    if count := sample.weightless:
        lacking = "weight" if formula.trials is None else "trials or weight"
        yield f"Left out {count:,} row{'s' * (count != 1)} with no {lacking}."
