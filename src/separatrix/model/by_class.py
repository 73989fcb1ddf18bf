"""Reading what users say about classes: labels, one class, a share for each, or the cost of each mistake."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.encoding.cells import spell
from separatrix.encoding.inputs import as_array, refuse_lazy
from separatrix.encoding.matching import Spellings, warn_respelled


def class_position(label: Any, classes: Array, argument: str) -> int:
    """Where ``label`` is among ``classes``. Text such as "1" finds the number."""
    known = classes.tolist()
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, str | int | float):
        if label in known:
            return int(known.index(label))
        position, same = Spellings([spell(name) for name in known]).find(label)
        if position is not None:
            warn_respelled("Classes in " + option(argument), [] if same else [(label, known[position])])
            return position
    raise InputError(
        option(argument) + f" names {label!r}, but the classes are {listing(known)}. Use one of those.",
        kind="unknown-class",
    )


def require_one_label_a_row(y: Any, rows: int) -> None:
    """Refuse labels of another length. Whatever else is wrong with y is left to those who read it."""
    refuse_lazy(y, "y")
    shape = getattr(y, "shape", None) or (
        (len(y),) if isinstance(y, list | tuple) else as_array(y, "y").shape
    )
    if shape and shape[0] != rows:
        raise InputError(
            option("X")
            + " and "
            + option("y")
            + f" have inconsistent numbers of samples: {rows:,} rows and {shape[0]:,} labels. "
            "Give one label a row."
        )


def read_prior(prior: Any, classes: Array, current: Floats, argument: str = "prior") -> Floats:
    """Positive shares that sum to 1, from a dict, a sequence in the order of ``classes``, or "uniform".

    Classes that a dict leaves out divide what remains in their ``current`` proportions.

    >>> read_prior({"fraud": 0.25}, np.array(["fraud", "ok"]), np.array([0.5, 0.5]))
    array([0.25, 0.75])
    """
    known = classes.tolist()
    if isinstance(prior, str) and prior == "uniform":
        return np.full(len(known), 1 / len(known))
    if hasattr(prior, "items"):  # a dict, or a pandas series such as value_counts(normalize=True)
        shares = _named_shares(dict(prior.items()), classes, current, argument)
    else:
        shares = _numbers(prior, argument)
    if shares.shape != classes.shape:
        raise InputError(
            option(argument)
            + f" must hold one share for each of the classes {listing(known)}, not {prior!r}. "
            f"Give them in that order, or as a dict such as {{{known[-1]!r}: 0.1}}."
        )
    if not (shares > 0).all():
        raise InputError(
            option(argument)
            + f" gives the class {known[int(shares.argmin())]!r} a share of {shares.min():g}, but "
            "every share must be above zero. To all but rule a class out, give it a share such as 1e-12."
        )
    if abs(shares.sum() - 1) > 1e-3:
        warn(
            "The shares in "
            + option(argument)
            + f" sum to {shares.sum():g}, so they were rescaled to sum to 1."
        )
    return np.asarray(shares / shares.sum())


def _named_shares(prior: Mapping[Any, Any], classes: Array, current: Floats, argument: str) -> Floats:
    positions = [class_position(label, classes, argument) for label in prior]
    given = _numbers(list(prior.values()), argument)
    if not positions or len(set(positions)) < len(positions) or given.ndim != 1:
        raise InputError(
            option(argument) + f" must name each class once, with one number as its share, not {prior!r}."
        )
    shares = np.array(current)
    shares[positions] = 0
    if shares.any():
        if given.sum() >= 1:
            raise InputError(
                "The shares in " + option(argument) + f" sum to {given.sum():g}, which leaves nothing for "
                f"{listing(classes[shares > 0].tolist())}. Give fractions below 1, or name every class."
            )
        shares *= (1 - given.sum()) / shares.sum()
    shares[positions] = given
    return shares


def read_costs(costs: Any, classes: Array) -> Floats:
    """A K×K matrix whose rows are true classes and whose columns are predictions.

    A dict maps ``(true, predicted)`` to a cost, or a class to the cost of missing a row of it. What it leaves
    out costs 1 for a mistake and 0 for a right answer.

    >>> read_costs({"fraud": 50}, np.array(["fraud", "ok"]))
    array([[ 0., 50.],
           [ 1.,  0.]])
    """
    count = len(classes)
    if isinstance(costs, Mapping):
        return _named_costs(costs, classes)
    matrix = _numbers(costs, "costs")
    if matrix.shape != (count, count):
        raise InputError(
            option("costs")
            + f" has shape {matrix.shape}, but must be {count} by {count}: a row for each true class and "
            f"a column for each prediction, in the order {listing(classes.tolist())}. A dict also works."
        )
    if hasattr(costs, "index") and hasattr(costs, "columns"):  # a pandas frame's labels give its order
        axes = list(costs.index), list(costs.columns)
        if axes != (list(range(count)),) * 2:
            pairs = [(true, predicted) for true in axes[0] for predicted in axes[1]]
            return _named_costs(dict(zip(pairs, matrix.ravel(), strict=True)), classes)
    return matrix


def _named_costs(costs: Mapping[Any, Any], classes: Array) -> Floats:
    matrix = 1 - np.eye(len(classes))
    for key, value in sorted(costs.items(), key=lambda item: isinstance(item[0], tuple)):
        if (cost := _numbers(value, "costs")).ndim:
            raise InputError(option("costs") + f" must give one number for {key!r}, not {value!r}.")
        if isinstance(key, tuple) and len(key) == 2:
            matrix[tuple(class_position(label, classes, "costs") for label in key)] = cost
        else:
            row = class_position(key, classes, "costs")
            matrix[row, np.arange(len(classes)) != row] = cost
    return matrix


def _numbers(values: Any, argument: str) -> Floats:
    try:
        numbers = np.array(values, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        raise InputError(option(argument) + f" must hold finite numbers, not {values!r}.")
    return numbers
