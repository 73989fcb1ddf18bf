"""Applying the flags on decisions to a model, and saying which are in force."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.cli import pairs
from separatrix.cli.options import DecisionFlags
from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError, warn
from separatrix.model.by_class import class_position, read_costs, read_prior
from separatrix.model.model import Model
from separatrix.model.rules import Threshold
from separatrix.model.scorers import LinearScorer


@dataclass(frozen=True)
class Decisions:
    """The flags, read against the classes. ``positive`` is a class that the user has named."""

    positive: Any = None
    prior: Any = None
    estimates_prior: bool = False
    threshold: float | None = None
    costs: Floats | None = None

    @classmethod
    def of(cls, flags: DecisionFlags, classes: Array, positive: Any = None) -> "Decisions":
        """Check all that can be checked without a model. ``positive`` holds unless a flag names another."""
        known = classes.tolist()
        if flags.threshold is not None and flags.costs:
            raise InputError("--threshold and --costs are two rules for one choice. Give one.")
        if flags.positive is not None:
            positive = known[class_position(flags.positive, classes, "positive")]
        estimates = flags.prior == ["estimate"]
        prior = _prior(flags.prior, classes, positive) if flags.prior and not estimates else None
        costs = read_costs(pairs.costs(flags.costs, known), classes) if flags.costs else None
        return cls(positive, prior, estimates, flags.threshold, costs)

    @classmethod
    def for_model(cls, flags: DecisionFlags, model: Model) -> "Decisions":
        """The flags of a command that uses a saved model."""
        require_probabilities(flags, model.estimator, model.has_probabilities)
        return cls.of(flags, model.classes, named_positive(model))

    def apply(self, model: Model) -> Model:
        """The model with the given prior and rule, which replace its own."""
        if self.prior is not None:
            model = model.with_prior(self.prior)
        if self.threshold is not None:
            model = model.with_threshold(self.threshold, positive=self.positive)
        return model if self.costs is None else model.with_costs(self.costs)


def require_probabilities(flags: DecisionFlags, name: str, has_probabilities: bool) -> None:
    """Refuse the flags that a model with only scores cannot honour."""
    if not has_probabilities and (flags.prior or flags.costs):
        raise InputError(
            f"{'--prior' if flags.prior else '--costs'} needs probabilities, but {name} gives only scores. "
            "Fit it with --calibrate platt."
        )


def _prior(given: list[str], classes: Array, positive: Any) -> Any:
    known = classes.tolist()
    prior: Any = pairs.shares(given, known)
    if isinstance(prior, list) and len(prior) != len(known):
        if len(prior) > 1 or (positive is None and len(known) > 2):
            raise InputError(f"There are {len(known)} classes, so name them. {pairs.PRIOR}.")
        if positive is None:
            positive = known[1]
            warn(f"--prior was taken as the share of {positive!r}. To name a class, give CLASS=SHARE.")
        prior = {positive: prior[0]}
    read_prior(prior, classes, np.full(len(known), 1 / len(known)))
    return prior


def named_positive(model: Model) -> Any:
    """The class that the model's threshold flags, or that ``fit --positive`` named; else None."""
    position = model.source and model.source.positive
    if isinstance(model.rule, Threshold):
        position = model.rule.positive
    return model.classes.tolist()[position] if position in range(len(model.classes)) else None


def with_estimated_prior(
    model: Model, scores: list[Floats], weights: Floats | None = None
) -> tuple[Model, list[dict[str, Any]]]:
    """The model for the class shares that its ``scores`` imply, and those shares with their intervals."""
    from separatrix.evaluation.priors import prior_from_scores

    estimate = prior_from_scores(model, np.vstack(scores), weights)
    shares = estimate.to_dicts()
    told = (
        f"{row['class']!r} {row['prior']:.4g} ({row['lower']:.4g} to {row['upper']:.4g})" for row in shares
    )
    warn(
        f"Corrected to the estimated class shares, here with 95% intervals: {', '.join(told)}. This assumes "
        "that each class looks as it did in training."
    )
    return model.with_prior(estimate.prior), shares


def score_shift(before: Model, after: Model) -> Floats | float:
    """What a change of prior adds to every row's scores."""
    return after.linear.bias - before.linear.bias if isinstance(after.scorer, LinearScorer) else 0.0


def with_positive(model: Model, positive: Any) -> Model:
    """The model, remembering which class later commands should flag and explain."""
    if positive is None or model.source is None:
        return model
    return replace(model, source=replace(model.source, positive=model.classes.tolist().index(positive)))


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
