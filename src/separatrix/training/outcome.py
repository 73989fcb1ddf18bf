"""The left side of a formula as a response: classes in the user's order, or successes out of trials."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Bools, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option, row
from separatrix.core.spelling import listing
from separatrix.datasets import Response
from separatrix.encoding.cells import Numbers, spell
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.formula import Call, Expression, Formula, Name
from separatrix.encoding.formula.expression import is_test, values_of, values_or_nan
from separatrix.encoding.matching import Spellings, suggestion
from separatrix.training.formula.binding import Binder
from separatrix.training.formula.syntax import Expanded
from separatrix.training.inputs import read_response

_ROUNDING = 1e-6


def outcome_of(parts: Expanded, whole: LocatedFrame, trials: str | None, weights: str | None) -> Formula:
    """The formula without its terms. As in R, shares are of as many trials as their ``weights`` say."""
    binder, tree = Binder(parts.text, parts.response, whole), parts.response.tree
    total: Expression | None = None if trials is None else Name(trials)
    if isinstance(tree, Call) and tree.function == "cbind":
        if len(tree.arguments) != 2 or trials is not None:
            binder.refuse("cbind() takes the successes and the failures, which make the trials.")
        response, failures = map(binder.bound, tree.arguments)
        total = Call("+", (response, failures))
    else:
        if isinstance(tree, Call) and tree.function == "C":
            if len(tree.arguments) > 1:
                binder.refuse(
                    "write the outcome alone. Its reference class goes in "
                    + option("baseline")
                    + ", and ordered classes in "
                    + option("order")
                    + "."
                )
            tree = binder.arguments(tree, "x")["x"]
        response = binder.bound(tree)
        if total is None and weights is not None and _holds_shares(response, whole):
            response, total = Call("*", (response, Name(weights))), Name(weights)
    label = response.column if isinstance(response, Name) and total is None else parts.response.label
    return Formula(parts.text, label, response, (), parts.has_intercept, total)


def _holds_shares(response: Expression, whole: LocatedFrame) -> bool:
    if isinstance(response, Name) and not isinstance(
        whole.frame.cells(whole.positions[response.column]), Numbers
    ):
        return False
    values = values_or_nan(response, whole)
    return bool(((values > 0) & (values < 1)).any() and not ((values < 0) | (values > 1)).any())


def are_shares(formula: Formula, weights: str | None) -> bool:
    """Whether the weights are the trials, and so do not count again."""
    return weights is not None and formula.trials == Name(weights)


def labels_of(formula: Formula, rows: LocatedFrame) -> Any:
    """Each row's class, where there are no trials."""
    if isinstance(formula.response, Name):
        return rows.frame.series(rows.positions[formula.response.column])
    values = values_of(formula.response, rows, formula.outcome)
    return values.astype(bool) if is_test(formula.response) else values


def class_response(
    formula: Formula, rows: LocatedFrame, weights: Floats | None, order: Sequence[Any] | None, baseline: Any
) -> tuple[Array, Response]:
    """The classes in ``order``, else as the column declares them, else sorted. A ``baseline`` goes first."""
    classes, response = read_response(labels_of(formula, rows), weights)
    known = [spell(label) for label in classes.tolist()]
    first = [] if baseline is None else [_position(baseline, known, "baseline", formula)]
    if order is not None:
        chosen, first = first, _ordered(order, known, formula)
        if chosen not in ([], first[:1]):
            raise InputError(
                f"Ordered classes have no reference but the lowest, {known[first[0]]!r}. Take "
                f"{formula.outcome!r} out of " + option("baseline") + ", or change " + option("order") + "."
            )
    elif isinstance(name := formula.response, Name):
        cells = rows.frame.cells(rows.positions[name.column])
        if not isinstance(cells, Numbers) and cells.declared:
            first += [known.index(level) for level in map(spell, cells.values) if level in known]
    places = np.array(list(dict.fromkeys([*first, *range(len(known))])))
    if (np.diff(places) > 0).all():
        return classes, response
    return classes[places], replace(response, labels=places.argsort().astype(np.int32)[response.labels])


def _position(label: Any, known: list[str], argument: str, formula: Formula) -> int:
    if (position := Spellings(known).find(label)[0]) is None:
        raise InputError(
            option(argument) + f" has {label!r}, but no complete row of {formula.outcome!r} does. "
            f"{suggestion(spell(label), known)}Use its classes, {listing(known, 20)}.",
            kind="unknown-labels",
        )
    return position


def _ordered(order: Sequence[Any], known: list[str], formula: Formula) -> list[int]:
    places = [_position(label, known, "order", formula) for label in order]
    if missed := [label for at, label in enumerate(known) if places.count(at) != 1]:
        raise InputError(
            option("order")
            + f" misses or repeats {listing(missed)}. List each class of {formula.outcome!r} once, "
            f"from lowest to highest: they are {listing(known, 20)}.",
            kind="order",
        )
    return places


def counts_of(formula: Formula, rows: LocatedFrame) -> Floats:
    """Each row's failures and successes, of shape (rows, 2)."""
    assert formula.trials is not None
    successes, trials = (
        values_of(part, rows, formula.outcome) for part in (formula.response, formula.trials)
    )

    def refuse_any(is_bad: Bools, fault: str, remedy: str) -> None:
        if is_bad.any():
            at = int(is_bad.argmax())
            raise InputError(
                f"The outcome {formula.outcome!r} has {fault} in "
                + row(rows.first_row + at)
                + f": {successes[at]:g} successes out of {trials[at]:g} trials. "
                + remedy,
                kind="trials",
            )

    refuse_any((successes < 0) | (trials < 0), "a negative count", "Correct that row, or leave it out.")
    remedy = "Correct that row, or check that " + option("trials") + " counts the failures too."
    refuse_any(successes > trials, "more successes than trials", remedy)
    if isinstance(formula.response, Name):
        remedy = "For shares, give the trials as " + option("weights") + " instead."
        refuse_any(np.abs(successes - np.rint(successes)) > _ROUNDING, "a count that is not whole", remedy)
    return np.column_stack([trials - successes, successes])


def count_response(
    formula: Formula, rows: LocatedFrame, weights: Floats | None, baseline: Any
) -> tuple[Array, Response]:
    """Two rows for each observation: its failures, of class 0, and its successes."""
    if baseline is not None:
        raise InputError(
            f"The outcome {formula.outcome!r} counts successes, so it has no level for "
            + option("baseline")
            + ". To turn it round, count the failures, as in cbind(failures, successes)."
        )
    counts = counts_of(formula, rows)
    if not counts.any(axis=0).all():
        absent = "successes" if counts[:, 0].any() else "failures"
        raise InputError(
            f"The outcome {formula.outcome!r} has no {absent}. A model needs both.", kind="one-class"
        )
    weighted = counts if weights is None else counts * weights[:, None]
    labels = np.tile(np.arange(2, dtype=np.int32), len(counts))
    return np.arange(2), Response(labels, weighted.ravel(), trials=counts.sum(axis=1).repeat(2))
