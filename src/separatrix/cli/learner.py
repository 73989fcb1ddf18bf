"""From flags to a learner."""

import math
from contextlib import suppress
from dataclasses import fields
from typing import Any

from separatrix.cli.options import ColumnFlags, ModelFlags, require_seed
from separatrix.cli.pairs import class_weights
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing, nearest
from separatrix.learners import LEARNERS, learner_type
from separatrix.learners.base import Learner

# What a flag's field may be called in a learner, where that is not simply the flag's name.
_FIELDS = {
    "intercept": ("fit_intercept",),
    "learning_rate": ("learning_rate", "eta0"),
    "seed": ("random_state",),
    "shrinkage": ("shrinkage", "reg_param"),
}
_DEFAULTS = {"standardize": True, "seed": 0}


def make_learner(flags: ModelFlags, columns: ColumnFlags, *, shuffles: bool = False) -> Learner:
    """The learner that the flags describe. A flag that the model has no use for is an error.

    It knows no column yet: ``TrainingTable.adapt`` tells it which are categorical and which are text.
    ``shuffles`` says that something around the learner has a use for the seed.
    """
    name = model_name(flags.model)
    given = _given(flags)
    for option in given:
        if _field(name, option) is None and not (shuffles and option == "seed"):
            raise _not_for(name, option, given[option])
    _refuse_contradictions(given)
    settings = {
        field: value for option, value in (_DEFAULTS | given).items() if (field := _field(name, option))
    }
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
        "unbiased": flags.unbiased or None,
        "loss": flags.loss and flags.loss.replace("-", "_"),
        "shrinkage": _number(flags.shrinkage),
    }
    require_seed(flags.seed)
    if isinstance(parsed["C"], str):
        raise InputError(f"--C must be a positive number, inf or auto, not {flags.C!r}.")
    return {option: value for option, value in parsed.items() if value is not None}


def _number(text: str | None) -> float | str | None:
    """A word is passed on, for the learner to take or refuse."""
    with suppress(ValueError):
        return None if text is None else float(text)
    return text


def _field(model: str, option: str) -> str | None:
    present = {field.name for field in fields(learner_type(model))}
    if "shrinkage" in present:
        present.remove("solver")  # it is there for scikit-learn's users, and changes nothing
    return next((name for name in _FIELDS.get(option, (option,)) if name in present), None)


def _not_for(model: str, option: str, value: Any) -> InputError:
    typed = f"--{'no-' * (value is False)}{option.replace('_', '-')}"
    takers = [name for name in LEARNERS if _field(name, option)]
    return InputError(
        f"{typed} does not apply to --model {model}. Leave it out, or use --model {' or '.join(takers)}."
    )


def _refuse_contradictions(given: dict[str, Any]) -> None:
    if "firth" in given and (given.get("C", math.inf) != math.inf or given.get("l1_ratio")):
        raise InputError("--firth is a penalty of its own. Leave out --C and --l1-ratio, or --firth.")
    if given.get("C") == math.inf and given.get("l1_ratio"):
        raise InputError("--l1-ratio shapes a penalty, but --C inf means none. Give a finite --C.")
