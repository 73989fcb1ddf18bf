"""The columns that counted towards a class, as a declined applicant is owed them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Floats, Ints
from separatrix.core.checks import require_count
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.inputs import Matrix
from separatrix.model.explanation import Explanation, explain
from separatrix.model.model import Model

LEADING_WORDS = 3
LEAST_CONTRIBUTION = 1e-9
"""A smaller one is rounding, as from a column that never varied."""


def leading_reasons(why: Explanation, count: int) -> tuple[Ints, Floats]:
    """Each row's greatest positive contributions and their columns, with -1 and NaN where it has too few."""
    positions = np.argsort(-why.contributions, axis=1, kind="stable")[:, :count]
    sizes = np.take_along_axis(why.contributions, positions, axis=1)
    counts = sizes > LEAST_CONTRIBUTION
    return np.where(counts, positions, -1), np.where(counts, sizes, np.nan)


def reason_words(why: Explanation, positions: Ints) -> Iterator[tuple[tuple[Ints, ...], list[str | None]]]:
    """Where a text column is a reason, and its value there: the words that counted most, if any did."""
    for position, each in why.words.items():
        places = np.nonzero(positions == position)
        words = each.leading(LEADING_WORDS, favouring=True)[0][places[0]].tolist()
        yield places, [", ".join(filter(None, row)) or None for row in words]


def reasons(model: Model, X: Any, n: int = 4, *, label: Any = None) -> list[list[dict[str, Any]]]:
    """For each row, at most ``n`` of its columns with their ``value`` and ``contribution``."""
    require_count("n", n, 1)
    rows = model.encoding.read(X, owner=model.estimator)
    why = explain(model, rows, label=label)
    positions, sizes = leading_reasons(why, n)
    values = cells_at(rows, why.columns, positions)
    for places, words in reason_words(why, positions):
        values[places] = words
    return [
        [
            {"column": why.columns[at], "value": value, "contribution": size}
            for at, value, size in zip(*row, strict=True)
            if at >= 0
        ]
        for row in zip(positions.tolist(), values.tolist(), sizes.tolist(), strict=True)
    ]


def cells_at(rows: Matrix | LocatedFrame, names: tuple[str, ...], positions: Ints) -> Any:
    """The user's own values in each row's given columns, as objects. A missing one is None."""
    values = np.full(positions.shape, None, object)
    if isinstance(rows, LocatedFrame):
        for position in np.unique(positions[positions >= 0]).tolist():
            cells, places = rows.codes(names[position]), np.nonzero(positions == position)
            distinct = np.fromiter([*cells.values, None], object)
            values[places] = distinct[cells.codes[places[0]]]
    elif len((places := np.nonzero(positions >= 0))[0]):
        numbers = rows[places[0], positions[places]]
        numbers = np.ravel(numbers.toarray() if sp.issparse(numbers) else numbers)
        values[places] = np.where(np.isnan(numbers), None, numbers)  # type: ignore[call-overload]
    return values
