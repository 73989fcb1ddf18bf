"""Columns that look wrong one at a time: extreme cells, and columns that give the target away."""

from collections.abc import Iterator

import numpy as np

from separatrix.blocks import Block, DenseBlock, StackedBlock
from separatrix.core.arrays import Floats, Ints

_FAR = 100.0  # in spreads of the other cells; heavy tails reach it, but not across an empty gap
_GAP = 50.0
_CODE_GAP = 2.0
_LEAST_ROWS = 30
_LEAK = 0.02  # of the errors made without the column


def numeric_values(X: Block, count: int) -> Iterator[Floats]:
    """The first ``count`` terms, which are the numeric columns, one at a time."""
    first = X.parts[0] if isinstance(X, StackedBlock) else X
    if isinstance(first, DenseBlock):
        yield from (first.values[:, j].astype(np.float64) for j in range(count))
    elif count:
        matrix = first.to_sparse().tocsc()
        yield from (matrix[:, [j]].toarray()[:, 0] for j in range(count))


def extreme_rows(values: Floats) -> Ints:
    """The rows whose cell lies beyond an empty gap far wider than the rest of the column.

    A run of nines, the usual code for "unknown", needs a narrower gap.
    """
    distinct = np.unique(values)
    is_extreme = np.zeros(len(values), bool)
    if len(distinct) < 3:
        return np.flatnonzero(is_extreme)
    distances = np.abs(distinct - distinct[(len(distinct) - 1) // 2])
    order = distances.argsort()
    distinct, distances = distinct[order], distances[order]
    for at in range(len(distinct) - min(3, len(distinct) // 3), len(distinct)):
        ordinary = distinct[:at]
        gap, spread = np.abs(ordinary - distinct[at]).min(), np.ptp(ordinary)
        if _is_code(distinct[at]):
            is_far = gap > _CODE_GAP * spread or (gap > spread and (values == distinct[at]).sum() > 2)
        else:
            is_far = at >= 8 and gap > _GAP * spread and gap > _FAR * distances[at // 2]
        if is_far:
            is_extreme = np.isin(values, distinct[at:])
            break
    return np.flatnonzero(is_extreme if 2 * is_extreme.sum() < len(values) else [])


def _is_code(value: float) -> bool:
    digits = f"{abs(value):.15g}".replace(".", "")
    return len(digits) >= 2 and set(digits) == {"9"}


def leaks(errors: float, class_rows: Ints) -> bool:
    """Whether a rule with so many errors is too good to be true."""
    baseline = class_rows.sum() - class_rows.max()
    return bool(class_rows.sum() >= _LEAST_ROWS and baseline >= 8 and errors <= _LEAK * baseline)


def level_errors(counts: Floats) -> float:
    """Errors of giving each row the commonest class among its level's other rows, so identifiers do badly."""
    ordered = np.sort(counts, axis=1)
    return float(counts.sum() - ordered[ordered[:, -1] - 1 > ordered[:, -2], -1].sum())


def threshold_errors(values: Floats, labels: Ints, classes: int) -> float:
    """Errors of the best rule that gives each class one interval, in the order of the classes' medians."""
    order = values.argsort()
    values, labels = values[order], labels[order]
    ends = np.append(np.flatnonzero(np.diff(values)), len(values) - 1)
    middles = [np.median(np.flatnonzero(labels == label)) for label in range(classes)]
    best = np.zeros(len(ends) + 1)  # the most right answers up to each cut, with the classes so far
    for label in np.argsort(middles):
        seen = np.append(0, np.cumsum(labels == label)[ends])
        best = seen + np.maximum.accumulate(best - seen)
    return float(len(values) - best[-1])
