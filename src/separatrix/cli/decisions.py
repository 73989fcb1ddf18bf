"""The flags that weigh, price and choose classes, read against a model's own.

A label may contain commas, colons and equals signs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.cli.options import DecisionFlags
from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError, warn
from separatrix.encoding.cells import spell
from separatrix.evaluation.watch import Watch
from separatrix.model.by_class import class_position, read_costs, read_prior
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer

_COSTS = "--costs takes pairs such as 'fraud=20' or 'fraud:ok=20', or a matrix such as '0,20;1,0'"
_PRIOR = "--prior takes pairs such as 'fraud=0.01', or 'uniform'"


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
        costs = read_costs(_costs(flags.costs, known), classes) if flags.costs else None
        return cls(positive, prior, estimates, flags.threshold, costs)

    @classmethod
    def for_model(cls, flags: DecisionFlags, model: Model) -> "Decisions":
        """The flags of a command that uses a saved model."""
        require_probabilities(flags, model.estimator, model.has_probabilities)
        chosen = model.chosen_positive
        return cls.of(flags, model.classes, None if chosen is None else model.classes.tolist()[chosen])

    def apply(self, model: Model) -> Model:
        """The model with the given positive class, prior and rule, which replace its own."""
        model = model.with_positive(self.positive)
        if self.prior is not None:
            model = model.with_prior(self.prior)
        if self.threshold is not None:
            model = model.with_threshold(self.threshold)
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
    prior: Any = _shares(given, known)
    if isinstance(prior, list) and len(prior) != len(known):
        if len(prior) > 1 or (positive is None and len(known) > 2):
            raise InputError(f"There are {len(known)} classes, so name them. {_PRIOR}.")
        if positive is None:
            positive = known[1]
            warn(f"--prior was taken as the share of {positive!r}. To name a class, give CLASS=SHARE.")
        prior = {positive: prior[0]}
    read_prior(prior, classes, np.full(len(known), 1 / len(known)))
    return prior


def with_estimated_prior(
    model: Model, scores: list[Floats], weights: Floats | None, watch: Watch
) -> tuple[Model, list[dict[str, Any]]]:
    """The model for the class shares that its ``scores`` imply, and those shares with their intervals."""
    from separatrix.evaluation.priors import prior_from_scores

    estimate = prior_from_scores(model, np.vstack(scores), weights, watch.tally)
    shares = estimate.to_dicts()
    if estimate.moved:
        warn("The prior was left as it was.")
        return model, shares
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


def class_weights(given: Sequence[str] | None) -> str | dict[str, float] | None:
    """``--class-weight balanced``, or pairs ``CLASS=WEIGHT`` separated by commas or given one by one.

    >>> class_weights(["<=50K=1,>50K=3", "no, never=2"])
    {'<=50K': 1.0, '>50K': 3.0, 'no, never': 2.0}
    """
    if not given or list(given) == ["balanced"]:
        return "balanced" if given else None
    return _pairs(given, "--class-weight takes 'balanced' or pairs such as 'yes=5,no=1'", lambda _: False)


def _shares(given: Sequence[str], classes: Sequence[Any]) -> str | list[float] | dict[str, float]:
    """``--prior``: uniform, plain numbers, or pairs ``CLASS=SHARE``.

    >>> _shares(["a=1,b=0.2"], ["a=1,b", "c"]), _shares(["0.9,0.1"], [0, 1])
    ({'a=1,b': 0.2}, [0.9, 0.1])
    """
    if list(given) == ["uniform"]:
        return "uniform"
    return _numbers(",".join(given)) or _pairs(given, _PRIOR, set(map(spell, classes)).__contains__)


def _costs(given: Sequence[str], classes: Sequence[Any]) -> list[list[float]] | dict[Any, float]:
    """``--costs``: a matrix, or pairs ``TRUE=COST`` and ``TRUE:PREDICTED=COST``.

    >>> _costs(["9:30=5,9:30:late=7"], ["9:30", "late"]), _costs(["0,5;1,0"], [0, 1])
    ({'9:30': 5.0, ('9:30', 'late'): 7.0}, [[0.0, 5.0], [1.0, 0.0]])
    """
    matrix = [_numbers(row) for row in ";".join(given).split(";")]
    if all(matrix):
        if {len(matrix), *map(len, matrix)} != {len(classes)}:
            raise InputError(f"A matrix in --costs needs {len(classes)} rows of {len(classes)}. {_COSTS}.")
        return matrix
    known = set(map(spell, classes))

    def key(text: str) -> str | tuple[str, str]:
        cuts = [(text[:at].strip(), text[at + 1 :].strip()) for at, sign in enumerate(text) if sign == ":"]
        if text in known or not cuts:
            return text
        return max(cuts, key=lambda cut: sum(side in known for side in cut))

    def is_known(text: str) -> bool:
        return text in known or (isinstance(cut := key(text), tuple) and known.issuperset(cut))

    return {key(text): cost for text, cost in _pairs(given, _COSTS, is_known).items()}


def _pairs(given: Sequence[str], usage: str, is_known: Callable[[str], bool]) -> dict[str, float]:
    """A value is cut after every number, unless it is one pair with a known label."""
    found: dict[str, float] = {}
    for value in given:
        pending: list[str] = []
        for piece in [value] if is_known(value.rpartition("=")[0].strip()) else value.split(","):
            pending.append(piece)
            label, sign, number = ",".join(pending).rpartition("=")
            if sign and len(_numbers(number)) == 1:
                if label.strip() in found:
                    raise InputError(f"{usage}, each class once, but {label.strip()!r} comes twice.")
                found[label.strip()], pending = float(number), []
        if pending:
            raise InputError(f"{usage}, not {','.join(pending)!r}.")
    return found


def _numbers(text: str) -> list[float]:
    try:
        return [float(piece) for piece in text.split(",")]
    except ValueError:
        return []
