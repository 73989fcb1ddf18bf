"""From flags to a learner, refusing before any data is read those that contradict or would do nothing."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from separatrix.cli.decisions import class_weights, require_probabilities
from separatrix.cli.options import (
    ColumnFlags,
    DecisionFlags,
    FoldFlags,
    ImbalanceFlags,
    ModelFlags,
    require_seed,
)
from separatrix.cli.wording import flag_of
from separatrix.core.checks import require_fraction
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing, nearest
from separatrix.learners import LEARNERS, learner_type
from separatrix.learners.base import Learner, Needs
from separatrix.learners.likelihood import LogisticLearner
from separatrix.learners.threshold import ThresholdLearner
from separatrix.learners.tuning.logistic_cv import LogisticCVLearner
from separatrix.learners.wrappers import BalancedLearner, CalibratedLearner

_FOLDS = 5
_DEFAULTS = {"standardize": True, "seed": 0}
_WORDS: dict[str, Any] = {
    "ngrams": 2,
    "char_ngrams": (3, 5),
    "punctuation": True,
    "sublinear_tf": True,
    "max_words": 100_000,
}
# A text's terms have length 1 together, so each is small and a likelihood needs a weak penalty.
_FOR_TEXT = {
    "logistic": _WORDS | {"C": 30.0},
    "probit": _WORDS | {"C": 10.0},
    "svm": _WORDS,
    "perceptron": _WORDS,
}


def make_learner(
    settings: ModelFlags,
    columns: ColumnFlags,
    extras: ImbalanceFlags,
    deciding: DecisionFlags,
    folds: FoldFlags,
    one_se: bool,
) -> Learner:
    """The model's learner, inside those that the flags ask for: tuning, balancing, calibration, a threshold.

    It knows no column or class yet: ``fit_table`` tells it those.
    """
    name, tunes, seed = model_name(settings.model), settings.C == "auto", settings.seed or 0
    cuts_folds = (extras.calibrate, extras.precision, extras.recall) != (None,) * 3
    if cuts_folds and _field(name, "variant"):
        settings = _steadied(settings)
    if tunes and (settings.firth or not issubclass(learner_type(name), LogisticLearner)):
        other = "--firth" if settings.firth else f"--model {name}"
        raise InputError(f"--C auto tunes penalised logistic regression, not {other}. Leave one out.")
    shuffles = any(value is not None for value in vars(extras).values())
    learner = _plain_learner(replace(settings, C=None) if tunes else settings, columns, shuffles=shuffles)
    has_probabilities = learner.gives_probabilities or extras.calibrate is not None
    require_probabilities(deciding, f"--model {name}", has_probabilities)
    _check_rule(extras, deciding, has_probabilities)
    _check_balance(extras, learner.needs, name, has_probabilities)
    if one_se and not tunes:
        raise InputError("--one-se is a rule for --C auto. Add that, or leave it out.")
    if (given := fold_flags_given(folds)) and not (tunes or cuts_folds):
        raise InputError(
            f"{given[0]} is for the folds of --C auto, --calibrate, --precision or --recall. Add one of "
            "those, or leave it out."
        )
    if tunes and isinstance(learner, LogisticLearner):
        learner = LogisticCVLearner.tuning(learner, cv=cv_of(folds), one_standard_error=one_se)
    return _wrapped(learner, extras, cv_of(folds), seed)


def _wrapped(learner: Learner, extras: ImbalanceFlags, cv: int | str, seed: int) -> Learner:
    if extras.balance:
        restores = extras.restore_prior is not False
        learner = BalancedLearner(
            inner=learner, method=extras.balance, restore_prior=restores, random_state=seed
        )
    if extras.calibrate:
        learner = CalibratedLearner(inner=learner, method=extras.calibrate, cv=cv, seed=seed)
    if extras.precision is not None:
        return ThresholdLearner(inner=learner, measure="precision", goal=extras.precision, cv=cv, seed=seed)
    if extras.recall is not None:
        return ThresholdLearner(inner=learner, measure="recall", goal=extras.recall, cv=cv, seed=seed)
    return learner


def _plain_learner(flags: ModelFlags, columns: ColumnFlags, *, shuffles: bool) -> Learner:
    """A flag that the model has no use for is an error. ``shuffles`` says that a wrapper uses the seed."""
    name = model_name(flags.model)
    given = _given(flags)
    for option in given:
        if _field(name, option) is None and not (shuffles and option == "seed"):
            raise _not_for(name, option, given[option])
    _refuse_contradictions(given)
    is_penalised = "firth" not in given and given.get("C") != math.inf
    usual = _DEFAULTS | (_FOR_TEXT.get(name, {}) if columns.text and is_penalised else {})
    given = usual | given | columns.word_options()
    settings = {field: value for option, value in given.items() if (field := _field(name, option))}
    return learner_type(name)(missing=columns.missing, basis=columns.basis, **settings)


def model_name(typed: str) -> str:
    """The key in ``LEARNERS`` that the user means."""
    name = typed.lower().replace("_", "-")
    if name not in LEARNERS:
        hint = "".join(f" Did you mean {close}?" for close in nearest(name, LEARNERS))
        raise InputError(f"--model must be one of {listing(list(LEARNERS), 20)}, not {typed!r}.{hint}")
    return name


def _given(flags: ModelFlags) -> dict[str, Any]:
    parsed = vars(flags) | {
        "model": None,
        "C": _number(flags.C),
        "class_weight": class_weights(flags.class_weight),
        "firth": flags.firth or None,
        "grouped": flags.grouped or None,
        "penalty_factor": _by_name(
            flags.penalty_factor, "--penalty-factor takes pairs such as dose=0,age=2", float
        ),
        "bounds": _by_name(flags.bounds, "--bounds takes pairs such as age=0: or dose=-1:1", _ends),
        "unbiased": flags.unbiased or None,
        "loss": flags.loss and flags.loss.replace("-", "_"),
        "shrinkage": _number(flags.shrinkage),
        "monotone": _directions(flags.monotone) if flags.monotone else None,
    }
    require_seed(flags.seed)
    if isinstance(parsed["C"], str):
        raise InputError(f"--C must be a positive number, inf or auto, not {flags.C!r}.")
    return {option: value for option, value in parsed.items() if value is not None}


def _by_name(given: list[str] | None, usage: str, read: Callable[[str], Any]) -> dict[str, Any] | None:
    """Pairs ``NAME=VALUE``, parted by commas. A name may hold commas and equals signs, as a level's does.

    >>> _by_name(["age=0:,city=Rome, NY=:1"], "", _ends)
    {'age': (0.0, None), 'city=Rome, NY': (None, 1.0)}
    """
    found = {}
    for text in given or ():
        pending = []
        for piece in text.split(","):
            pending.append(piece)
            name, _, value = ",".join(pending).rpartition("=")
            with suppress(ValueError):
                if name.strip():
                    found[name.strip()], pending = read(value), []
        if pending:
            raise InputError(f"{usage}, not {','.join(pending)!r}.")
    return found or None


def _ends(text: str) -> tuple[float | None, float | None]:
    lower, upper = (float(end) if end.strip() else None for end in text.split(":"))
    return lower, upper


def _directions(typed: list[str]) -> dict[str, int]:
    """A column's name may hold commas and colons, so a list is cut only after a direction."""
    directions: dict[str, int] = {}
    for entry in (part for given in typed for part in re.split(r"(?i)(?:(?<=:up)|(?<=:down))\s*,", given)):
        name, _, way = entry.strip().rpartition(":")
        if not name or (direction := {"up": 1, "down": -1}.get(way.lower())) is None:
            raise InputError(f"--monotone takes COLUMN:up or COLUMN:down, not {entry!r}.")
        if directions.setdefault(name, direction) != direction:
            raise InputError(f"--monotone gives both ways for {name!r}. Give one.", column=name)
    return directions


def _number(text: str | None) -> float | str | None:
    """A word is passed on, for the learner to take or refuse."""
    with suppress(ValueError):
        return None if text is None else float(text)
    return text


def _field(model: str, option: str) -> str | None:
    present = [field.name for field in fields(learner_type(model))]
    if "shrinkage" in present:
        present.remove("solver")  # it is there for scikit-learn's users, and changes nothing
    return next((name for name in present if flag_of(name) == flag_of(option)), None)


def _not_for(model: str, option: str, value: Any) -> InputError:
    typed = flag_of(option, False if value is False else ...)
    takers = [name for name in LEARNERS if _field(name, option)]
    return InputError(
        f"{typed} does not apply to --model {model}. Leave it out, or use --model {' or '.join(takers)}."
    )


def _refuse_contradictions(given: dict[str, Any]) -> None:
    if "firth" in given and (given.get("C", math.inf) != math.inf or given.get("l1_ratio")):
        raise InputError("--firth is a penalty of its own. Leave out --C and --l1-ratio, or --firth.")
    if "grouped" in given and not given.get("l1_ratio"):
        raise InputError("--grouped shapes the lasso. Add --l1-ratio 1, or leave it out.")
    if "penalty_factor" in given and ("firth" in given or given.get("C") == math.inf):
        raise InputError("--penalty-factor scales the penalty of a finite --C. Give one, or leave it out.")
    if given.get("C") == math.inf and given.get("l1_ratio"):
        raise InputError("--l1-ratio shapes a penalty, but --C inf means none. Give a finite --C.")


def _steadied(settings: ModelFlags) -> ModelFlags:
    """What folds learn about scores carries over only to a model whose weights are like theirs."""
    reason = "Where classes overlap, the plain perceptron's scores differ from one fold to the next"
    if settings.variant is None:
        warn(f"{reason}, so --variant averaged was used.")
    elif settings.variant == "plain":
        warn(f"{reason}, so its probabilities or threshold may be far off. Use --variant averaged.")
    return replace(settings, variant=settings.variant or "averaged")


def _check_rule(extras: ImbalanceFlags, deciding: DecisionFlags, has_probabilities: bool) -> None:
    goals = {"precision": extras.precision, "recall": extras.recall}
    rules = goals | {"threshold": deciding.threshold, "costs": deciding.costs or None}
    if len(given := [name for name, value in rules.items() if value is not None]) > 1:
        raise InputError(f"--{given[0]} and --{given[1]} are two rules for one choice. Give one.")
    for name in given:
        if name in goals or (name == "threshold" and has_probabilities):
            require_fraction(name, rules[name])
    if deciding.prior == ["estimate"]:
        raise InputError("--prior estimate works on new rows. Give it to predict or evaluate.")


def _check_balance(extras: ImbalanceFlags, needs: Needs, name: str, has_probabilities: bool) -> None:
    if extras.balance is None:
        if extras.restore_prior is not None:
            raise InputError("Only --balance changes the prior, so there is none to restore. Add it.")
    elif needs.class_weight:
        raise InputError("--balance and --class-weight both weigh the classes. Give one.")
    elif needs.unweighted_rows and extras.balance != "undersample":
        raise InputError(f"--model {name} takes no weights or copies. Use --balance undersample.")
    elif extras.calibrate and extras.restore_prior is False:
        raise InputError(
            "--calibrate restores the true prior. For equal shares, add --prior uniform instead."
        )
    elif extras.restore_prior and not has_probabilities:
        raise InputError(f"--model {name} has no probabilities to restore a prior in. Add --calibrate platt.")


def fold_flags_given(flags: FoldFlags) -> list[str]:
    """The flags that were typed, once they are known to agree."""
    given = [flag_of(name) for name, v in vars(flags).items() if v is not None and v is not False]
    if len(kinds := [name for name in given if name != "--folds"]) > 1:
        raise InputError(f"{kinds[0]} and {kinds[1]} are two ways to cut the folds. Give one.")
    if flags.folds is not None and flags.folds < 2:
        raise InputError(f"--folds must be 2 or more, not {flags.folds}.")
    return given


def cv_of(flags: FoldFlags) -> int | str:
    """The folds as the library takes them."""
    count = flags.folds or _FOLDS
    return f"time:{count}" if flags.time is not None or flags.time_order else count
