"""Labels, weights and groups meet the rows of X by position, unless a pandas index says otherwise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.encoding.series import is_from


def in_row_order(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any]:
    """y and the weights, each ``aligned``. Where X has no index, the weights follow that of y."""
    y = aligned(y, X, "y")
    if sample_weight is None:
        return y, None
    return y, aligned(sample_weight, y if _index_of(X) is None else X, "sample_weight")


def aligned(values: Any, X: Any, name: str) -> Any:
    """The argument ``name`` in the order of X's rows, if both have the same index in different orders.

    An index of 0, 1, 2... may have been made afresh, and a repeated one names no row, so those are refused.
    So are two indices that share only some rows, unless one was made afresh.

    >>> import pandas as pd
    >>> aligned(pd.Series([1, 0]), pd.DataFrame({"x": [5, 7]}, index=[1, 0]), "y")
    Traceback (most recent call last):
    separatrix.core.errors.InputError: y has the same index as the rows, but in another order...
    """
    if not is_from("pandas", values, "Series", "DataFrame") or (wanted := _index_of(X)) is None:
        return values
    given = values.index
    if len(given) != len(wanted) or given.equals(wanted) or given.nlevels != wanted.nlevels:
        return values
    by_position, is_shared = f"pass {name}.to_numpy() to pair them by position.", given.isin(wanted)
    if not (is_shared.all() and wanted.isin(given).all()):
        if not is_shared.any() or _counts_rows(given) or _counts_rows(wanted):
            return values
        odd = given[~is_shared] if not is_shared.all() else wanted[~wanted.isin(given)]
        raise InputError(
            option(name) + " shares only a part of its index with the rows: one of them lacks "
            f"{listing(odd.tolist(), 3)}. Select the same rows of both, or " + by_position,
            kind="index-overlap",
        )
    problem = option(name) + " has the same index as the rows, but in another order"
    if not given.is_unique or _counts_rows(given) or _counts_rows(wanted):
        raise InputError(
            problem
            + f". Take both from one frame, or pass {name}.loc[X.index] to pair them by index, or "
            + by_position,
            kind="index-order",
        )
    warn(problem + ", so they were paired by index. If that is not meant, " + by_position, kind="index-order")
    return values.iloc[given.get_indexer(wanted)]


def _index_of(X: Any) -> Any:
    if isinstance(X, Mapping):
        return next((column.index for column in X.values() if is_from("pandas", column, "Series")), None)
    if is_from("pandas", X, "Series", "DataFrame"):
        return X.index
    return X if is_from("pandas", X, "Index") else None


def _counts_rows(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
