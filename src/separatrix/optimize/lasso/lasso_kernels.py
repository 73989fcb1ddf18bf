"""Coordinate descent, compiled: on a Hessian that is written out, and on one reached through X's columns."""

import numpy as np

from separatrix.blocks.jit import inlined, kernel, ordered_kernel
from separatrix.blocks.lanes import prefetch
from separatrix.core.arrays import Array, Floats, Ints

_AHEAD = 2  # columns


@inlined
def _best_value(unshrunk: float, curvature: float, limits: Floats, j: int) -> float:
    strength = limits[0, j]
    new = (unshrunk - strength if unshrunk > strength else min(unshrunk + strength, 0.0)) / curvature
    return float(min(max(new, limits[1, j]), limits[2, j]))


@ordered_kernel
def sweep_gram(matrix: Floats, limits: Floats, order: Ints, values: Floats, slopes: Floats) -> int:
    """One sweep, in place. Returns how many values came to zero, left it or passed it."""
    turned = 0
    for j in order:
        old, curvature = values[j], matrix[j, j]
        new = _best_value(old * curvature - slopes[j], curvature, limits, j)
        if curvature > 0 and new != old:
            values[j], distance = new, new - old
            turned += new * old <= 0
            for other in range(len(slopes)):
                slopes[other] += distance * matrix[j, other]
    return turned


@inlined
def _add_column(
    data: Array, rows: Array | None, first: int, stop: int, factor: float, weights: Array, out: Array
) -> None:
    for at in range(first, stop):
        i = at - first if rows is None else rows[at]
        out[i] += factor * data[at] * weights[i]


@kernel
def column_sums(
    data: Array, rows: Array | None, spans: Array, classes: Ints, weights: Floats, out: Floats
) -> None:
    """For each coordinate, the weighted sums of its column's values, their sizes and their squares."""
    for j in range(len(spans)):
        first, own, total, sizes, squares = spans[j, 0], weights[classes[j]], 0.0, 0.0, 0.0
        for at in range(first, spans[j, 1]):
            product = data[at] * own[at - first if rows is None else rows[at]]
            total, sizes, squares = total + product, sizes + abs(product), squares + product * data[at]
        out[j, 0], out[j, 1], out[j, 2] = total, sizes, squares


@kernel
def sweep_columns(
    data: Array,
    rows: Array | None,
    spans: Array,
    classes: Ints,
    weights: Array,
    unit: float,
    shares: Floats | None,
    constants: Floats,
    limits: Floats,
    order: Ints,
    state: Floats,
    changes: Array,
    means: Floats,
) -> None:
    """One sweep, in place. ``spans`` locate each coordinate's column; dense ones have no ``rows``.

    ``constants`` are slopes, curvatures, ridges, and columns' sums and means. ``state`` holds values, their
    moves and last gains. ``changes`` are those of the scores times ``weights``, which are in this ``unit``.
    ``means`` is each row's mean change under softmax's ``shares``, or without those the change of the
    intercept, which follows every move.
    """
    for now in range(len(order)):
        # Most columns are too short for the processor to see them coming.
        soon = np.intp(spans[order[min(now + _AHEAD, len(order) - 1)], 0])
        for line in range(0, 64, 16):
            prefetch(data, soon + line)
            if rows is not None:
                prefetch(rows, soon + line)
        j = order[now]
        first, stop, k, old, curvature = spans[j, 0], spans[j, 1], classes[j], state[0, j], constants[1, j]
        product, own, changed = 0.0, weights[k], changes[k]
        for at in range(first, stop):
            i = at - first if rows is None else rows[at]
            product += np.float64(data[at]) * (
                changed[i] if shares is None else changed[i] - own[i] * means[i]
            )
        slope = constants[0, j] + constants[2, j] * state[1, j] + unit * product
        if shares is None:
            slope += constants[3, j] * means[0]
        new = _best_value(old * curvature - slope, curvature, limits, j)
        distance = new - old
        state[0, j], state[1, j] = new, state[1, j] + distance
        state[2, j] = -distance * (slope + curvature * distance / 2) - limits[0, j] * (abs(new) - abs(old))
        if distance != 0:
            _add_column(data, rows, first, stop, distance, own, changed)
            if shares is None:
                means[0] -= distance * constants[4, j]
            else:
                _add_column(data, rows, first, stop, distance, shares[k], means)
