"""Cutting the user's rows into folds, whatever holds them."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.checks import require_count
from separatrix.core.errors import DataWarning, InputError, warn
from separatrix.core.messages import either, option, row
from separatrix.training.inputs import LabelledRows, by_row

_ISO_SECONDS = len("2020-01-31T23:59:59")
THIN_FOLDS = "thin-folds"
"""The kind of error of rows that are too few, or have too few of a class, to be cut into folds."""


class Fold(NamedTuple):
    """The positions of the rows to fit on, and of those held out."""

    train: Ints
    test: Ints


def make_folds(cv: Any, rows: LabelledRows, *, groups: Any = None, seed: int = 0) -> list[Fold]:
    """Folds from ``cv``: their number, a scikit-learn splitter, or pairs of train and test positions.

    A number gives stratified folds, or folds of whole ``groups``. Rows of no weight are in no fold, and
    every fold trains on every class. None is 5. "time" or "time:3" gives folds in time order, where
    ``groups`` is each row's time.
    """
    cv, groups = 5 if cv is None else cv, rows.groups if groups is None else groups
    if isinstance(cv, str) and (match := re.fullmatch(r"time(?::([2-9]|[1-9][0-9]+))?", cv)):
        return time_folds(rows, int(match[1] or 5), groups)
    if isinstance(cv, Integral) and not isinstance(cv, bool) and int(cv) >= 2:
        if groups is None:
            folds = stratified_folds(rows, int(cv), seed)
        else:
            folds = group_folds(rows, groups, int(cv))
    elif not isinstance(cv, str) and hasattr(cv, "split"):
        folds = _given_folds(cv.split(np.empty((len(rows.labels), 1)), rows.y, groups), len(rows.labels))
    elif not isinstance(cv, str) and isinstance(cv, Iterable):
        if groups is not None:
            raise InputError(
                option("cv")
                + " already lists the folds, so "
                + option("groups")
                + " would go unused. Give one or the other."
            )
        is_kept = np.ones(len(rows.labels), bool) if rows.is_kept is None else rows.is_kept
        places = np.cumsum(is_kept, dtype=np.intp) - 1
        folds = [
            Fold(places[train[is_kept[train]]], places[test[is_kept[test]]])
            for train, test in _given_folds(cv, len(is_kept))
        ]
    else:
        raise InputError(
            option("cv")
            + " must be a number of folds, 2 or more"
            + either(", 'time', 'time:3' or the like, a splitter, or (train, test) pairs", "")
            + f", not {cv!r}."
        )
    return _usable(folds, rows)


def stratified_folds(rows: LabelledRows, count: int, seed: int = 0) -> list[Fold]:
    """Shuffled folds with equal shares of each class. A class's only row is never held out."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(rows.row_weights))
    sizes = np.bincount(rows.labels[shuffled])
    shuffled = shuffled[sizes[rows.labels[shuffled]] > 1]
    dealt = shuffled[np.argsort(rows.labels[shuffled], kind="stable")]
    assigned = np.full(len(rows.labels), -1)
    assigned[dealt] = np.arange(len(dealt)) % count
    return _hold_out_each(assigned, min(count, len(dealt)))


def group_folds(rows: LabelledRows, groups: Any, count: int) -> list[Fold]:
    """Folds that never split a group, with each class spread as evenly as that allows."""
    members = _ranks(groups, "groups", len(rows.labels))
    group_count, classes = int(members.max()) + 1, len(rows.classes)
    if group_count < count:
        raise InputError(
            f"There are {group_count:,} groups, too few for {count} folds. Use fewer folds.", kind=THIN_FOLDS
        )
    cells = members * classes + rows.labels
    shares = np.bincount(cells, rows.weights, group_count * classes).reshape(-1, classes) / rows.totals
    loads, fold_of = np.zeros((count, classes)), np.empty(group_count, np.intp)
    for group in np.argsort(-shares.max(axis=1), kind="stable"):
        # The small constant breaks ties towards the emptiest fold.
        fold_of[group] = (loads @ (shares[group] + 1e-12)).argmin()
        loads[fold_of[group]] += shares[group]
    return _hold_out_each(fold_of[members], count)


def time_folds(rows: LabelledRows, count: int, times: Any = None) -> list[Fold]:
    """Each fold trains on all that came before its test rows. Without ``times``, rows are in time order.

    Early folds that have yet to see some class are left out.
    """
    total = len(rows.labels)
    ranks = np.arange(total) if times is None else _ranks(times, "groups", total, in_time=True)
    if total <= count:
        raise InputError(
            f"There are {total:,} rows, too few for {count} folds in time. Use fewer folds.", kind=THIN_FOLDS
        )
    starts = np.sort(ranks)[total - np.arange(count, 0, -1) * (total // (count + 1))]
    periods = np.searchsorted(starts, ranks, side="right")  # rows of one time share a period
    folds = [Fold(np.flatnonzero(periods < at), np.flatnonzero(periods == at)) for at in range(1, count + 1)]
    if not (folds := [fold for fold in folds if len(fold.train) and len(fold.test)]):
        raise InputError(
            "Nearly all rows have the earliest time. Give finer times, or use other folds.", kind=THIN_FOLDS
        )
    firsts = np.full(len(rows.classes), count)
    np.minimum.at(firsts, rows.labels[rows.row_weights > 0], periods[rows.row_weights > 0])
    late = rows.classes.tolist()[firsts.argmax()]
    if not (ready := [fold for fold in folds if periods[fold.test[0]] > firsts.max()]):
        raise InputError(
            f"The class {late!r} occurs only in the last period, so no fold in time can learn it. Use more "
            "folds, or merge that class with another.",
            kind=THIN_FOLDS,
        )
    if len(ready) < len(folds):
        warn(f"{len(ready)} of the {len(folds)} folds in time were used. The others train on no {late!r}.")
    return _usable(ready, rows)


def seed_of(random_state: Any) -> int:
    """The seed of the shuffle. None is a fixed one, so that results can be repeated."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    if random_state is not None:
        require_count("random_state", random_state)
    return int(random_state or 0)


def mean_and_error(values: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The mean over the first axis, of folds with these weights, and its standard error: NaN for one fold."""
    if not sizes.any():
        raise InputError("No held-out row has any weight. Use other folds, or other class weights.")
    count, mean = np.count_nonzero(sizes), np.average(values, axis=0, weights=sizes)
    variance = np.average(np.square(values - mean), axis=0, weights=sizes)
    return mean, np.sqrt(variance / (count - 1 if count > 1 else np.nan))


@contextmanager
def quiet_folds() -> Iterator[None]:
    """Silence notices that only splitting causes, such as a level that one fold never saw."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        yield


def _hold_out_each(assigned: Ints, count: int) -> list[Fold]:
    return [Fold(np.flatnonzero(assigned != at), np.flatnonzero(assigned == at)) for at in range(count)]


def _ranks(values: Any, name: str, count: int, *, in_time: bool = False) -> Ints:
    array = by_row(values, name, count)
    try:
        distinct, ranks = np.unique(array, return_inverse=True)
        if (distinct == distinct).all():
            if in_time and isinstance(distinct[0], str):
                _require_sortable(distinct.tolist())
            return ranks
    except TypeError:
        pass
    raise InputError(option(name) + " has missing values or mixes types. Give every row a value of one type.")


def _require_sortable(times: list[str]) -> None:
    """Text sorts in time order only if it has one layout, with the year first or just one number."""
    layouts = {re.sub(r"\d", "0", time[:_ISO_SECONDS]) for time in times}
    longest = max(layouts, key=len)
    starts_with_year = re.match(r"0000\D", longest) and all(map(longest.startswith, layouts))
    if not (starts_with_year or (len(layouts) == 1 and len(re.findall("0+", longest)) == 1)):
        raise InputError(
            f"The times are text, such as {times[0]!r}, whose alphabetical order need not be their order in "
            "time. Give dates or numbers" + either(", or an ordered categorical.", "."),
            kind="text-times",
        )


def _given_folds(pairs: Iterable[Any], count: int) -> list[Fold]:
    everything = np.arange(count)
    try:
        folds = [Fold(everything[np.asarray(train)], everything[np.asarray(test)]) for train, test in pairs]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            option("cv") + f" did not give pairs of train and test positions among the rows: {error}"
        ) from error
    for number, fold in enumerate(folds, 1):
        if len(shared := np.sort(fold.test[np.isin(fold.test, fold.train)])):
            raise InputError(
                f"Fold {number} both trains and tests on " + row(shared[0]) + ". Keep the two apart."
            )
    return folds


def _usable(folds: list[Fold], rows: LabelledRows) -> list[Fold]:
    counts = rows.row_weights > 0
    folds = [Fold(train[counts[train]], test[counts[test]]) for train, test in folds]
    folds = [fold for fold in folds if len(fold.test)]
    if not folds:
        raise InputError(
            "No row can be held out. Cross-validation needs at least 2 samples of a class.", kind=THIN_FOLDS
        )
    for number, fold in enumerate(folds, 1):
        sizes = np.bincount(rows.labels[fold.train], minlength=len(rows.classes))
        if not sizes.all():
            raise InputError(
                f"Fold {number} trains on no row of the class {rows.classes.tolist()[sizes.argmin()]!r}. "
                "Use fewer or stratified folds, or merge that class with another.",
                kind=THIN_FOLDS,
            )
    return folds
