"""``online.updated`` in one compiled call. On a small part calls take most time, and on a large one copies.

Arrays are flat, with each term's or row's scores together. For a loss of one score ``classes`` is None.
"""

import numpy as np

from separatrix.blocks.jit import as_codes, inlined, kernel, ordered_kernel, packed
from separatrix.blocks.lanes import WIDTH, add_at, add_row, lanes_of
from separatrix.blocks.sparse import stored_csr
from separatrix.blocks.sparse_kernels import (
    Buffers,
    add_column_power_sums,
    add_column_sums,
    add_power_sums,
    add_row_sums,
    add_scores,
    buffers_of,
    stored,
    times_columns,
)
from separatrix.core.arrays import Floats, Ints
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import Loss, MarginLoss
from separatrix.optimize.losses.loss_kernels import TAGS, Tag, copy_to, fill_softmax, sum_of, weighted_terms

Classes = int | None
Known = tuple[Ints, Floats]  # labels and weights
Prior = tuple[Floats, Floats, bool]  # precision, means, and whether there is an intercept


@ordered_kernel
def narrow(X: Buffers, weights: Floats, places: Ints, indices: Ints, terms: Ints, sums: Floats) -> int:
    """``online.narrowed``, which returns how many ``terms`` there are. ``sums`` are flat."""
    found, count = X[1], np.uint64(0)
    for at in range(len(indices)):
        places[found[at]] = at
    for at in range(len(indices)):  # with no branch, as nothing could predict it
        terms[count] = found[at]
        count += np.uint64(places[found[at]] == at)
    for at in range(count):
        places[np.uint64(terms[at])] = at
    for at in range(4 * np.intp(count) + 4):
        sums[at] = 0
    for i in range(len(weights)):
        for at in stored(X, i):
            value, indices[at] = X[0][at], places[found[at]]
            add_at(sums, 4 * np.intp(indices[at]), lanes_of(weights[i] * value, 1.0, value, value * value))
    return int(count)


@kernel
def _dot(first: Floats, second: Floats, third: Floats | None) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at] * (1.0 if third is None else third[at])
    return total


@inlined
def _add(target: Floats, base: Floats, factor: float, change: Floats) -> None:
    for at in range(len(target)):
        target[at] = base[at] + factor * change[at]


@ordered_kernel
def _column_sums(classes: Classes, factors: Floats, values: Floats) -> Floats:
    """Of each line of ``values`` times its factor."""
    sums = np.zeros(1 if classes is None else classes)
    if classes is None:
        sums[0] = _dot(values, factors, None)
    else:
        lines, out = values.reshape(-1, classes), sums.reshape(1, classes)
        for at in range(len(lines)):
            add_row(out, 0, lines, at, factors[at])
    return sums


@ordered_kernel
def _score(X: Buffers, classes: Classes, theta: Floats, bias: Floats, out: Floats) -> None:
    if classes is None:
        out[:] = bias[0]
        add_scores(X, 0, theta, out)
    else:
        out[:] = 0
        lines = out.reshape(-1, classes)
        times_columns(X, theta.reshape(-1, classes), lines)
        for i in range(len(lines)):
            _add(lines[i], lines[i], 1.0, bias)


@ordered_kernel
def _evaluate(loss: Tag, classes: Classes, scores: Floats, known: Known, terms: Floats) -> float:
    """The lines of ``terms`` get values, slopes and curvatures, or for softmax probabilities."""
    labels, weights = known
    if classes is None:
        weighted_terms(loss, scores, labels, weights, terms)
    else:
        copy_to(scores, terms[2])
        fill_softmax(terms[2].reshape(-1, classes), labels, weights, terms[0], terms[1].reshape(-1, classes))
    return sum_of(terms[0, : len(labels)])


@kernel
def _curvature_along(classes: Classes, weights: Floats, terms: Floats, changes: Floats) -> float:
    if classes is None:
        return _dot(changes, changes, terms[2])
    chances, lines, total = terms[2].reshape(-1, classes), changes.reshape(-1, classes), 0.0
    for i in range(len(lines)):
        mean = _dot(chances[i], lines[i], None)
        for k in range(classes):
            total += weights[i] * chances[i, k] * (lines[i, k] - mean) ** 2
    return total


@ordered_kernel
def _add_curvature(
    X: Buffers, classes: Classes, weights: Floats, terms: Floats, prior: Prior, room: Floats, out: Floats
) -> None:
    """``out`` gets the precision plus each term's curvature about its mean. ``room`` is twice as long."""
    (precision, means, intercept), outputs, rows = prior, 1 if classes is None else classes, terms[2]
    room[:] = 0
    if classes is None:
        add_power_sums(X, rows, room.reshape(-1, 2))
    else:
        rows = terms[0]
        for i in range(len(weights)):
            for at in range(np.uint64(i * classes), np.uint64((i + 1) * classes)):
                rows[at] = weights[i] * terms[2, at] * (1 - terms[2, at])
        add_column_power_sums(X, rows.reshape(-1, classes), room.reshape(-1, classes))
    totals = _column_sums(classes, np.full(len(rows) // outputs, 1.0 * intercept), rows)
    copy_to(totals, room[-outputs:])
    for j in range(np.uint64(len(means))):
        first, mean = j * np.uint64(outputs), means[j]
        for k in range(np.uint64(outputs)):
            plain, squared = room[first + first + k], room[first + first + np.uint64(outputs) + k]
            out[first + k] = precision[first + k] + max(squared - mean * (2 * plain - mean * totals[k]), 0.0)


@ordered_kernel
def _update(
    X: Buffers,
    loss: Tag,
    classes: Classes,
    known: Known,
    offset: Floats,
    theta: Floats,
    prior: Prior,
    limits: tuple[int, float, int],
    out: Floats,
) -> tuple[float, float, int]:
    """θ changes in place, and ``out`` gets its precision. Returns the losses before and after, and steps."""
    (labels, weights), (precision, means, intercept), (most_steps, slight, halvings) = known, prior, limits
    outputs, size = 1 if classes is None else classes, len(theta)
    count, inverse = len(labels) * outputs, out
    # The system clears each page of a new array, and is less often asked for one large one.
    room = np.empty(4 * size + WIDTH + 9 * count)
    move, direction, last, gradient = room[:size], room[size:], room[2 * size :], room[3 * size :]
    direction, last, gradient, padded = (
        direction[:size],
        last[:size],
        gradient[:size],
        gradient[: size + WIDTH],
    )
    spare, by_row = room[2 * size : 4 * size], room[4 * size + WIDTH :].reshape(9, count)
    present, trial, changes, terms, found = by_row[0], by_row[1], by_row[2], by_row[3:6], by_row[6:]
    ones = np.full(len(labels), 1.0 * intercept)
    _score(X, classes, theta, theta[-outputs:], present)
    _add(present[: len(offset)], present, 1.0, offset)
    before = after = _evaluate(loss, classes, present, known, terms)
    _add_curvature(X, classes, weights, terms, prior, spare, inverse)
    for j in range(size):
        inverse[j], move[j], direction[j], last[j] = 1 / inverse[j], 0, 0, 0
    held, last_norm, steps = 0.0, np.inf, 0
    while steps < most_steps:
        totals = _column_sums(classes, ones, terms[1])
        for j in range(np.uint64(len(means))):
            for k in range(np.uint64(outputs)):
                at = j * np.uint64(outputs) + k
                gradient[at] = precision[at] * move[at] - means[j] * totals[k]
        _add(gradient[-outputs:], gradient[-outputs:], 1.0, totals)
        if classes is None:
            add_row_sums(X, 0, terms[1], gradient)
        else:
            add_column_sums(X, terms[1].reshape(-1, classes), padded)
        norm = _dot(gradient, gradient, inverse)
        if not norm > (slight * abs(after + held) if steps else 0.0):
            break
        carried = max((norm - _dot(gradient, last, inverse)) / last_norm, 0.0)
        for j in range(size):
            direction[j], last[j] = carried * direction[j] - inverse[j] * gradient[j], gradient[j]
        last_norm, steps, bias = norm, steps + 1, _column_sums(classes, means, direction)
        _add(bias, direction[-outputs:], -1.0, bias)
        _score(X, classes, direction, bias, changes)
        slope, curvature = _dot(direction, move, precision), _dot(direction, direction, precision)
        length = -_dot(gradient, direction, None) / (
            _curvature_along(classes, weights, terms, changes) + curvature
        )
        for _ in range(halvings):
            _add(trial, present, length, changes)
            value = _evaluate(loss, classes, trial, known, found)
            penalty = held + length * (slope + length * curvature / 2)
            if value + penalty <= after + held:
                _add(move, move, length, direction)
                present, trial, terms, found, after, held = trial, present, found, terms, value, penalty
                break
            length /= 2
    _add(move[-outputs:], move[-outputs:], -1.0, _column_sums(classes, means, move))
    _add(theta, theta, 1.0, move)
    _add_curvature(X, classes, weights, terms, prior, spare, out)
    return before, after, steps


def compiled_update(
    chunk: Chunk, loss: Loss, theta: Floats, prior: Prior, limits: tuple[int, float, int]
) -> tuple[Floats, Floats, float, float, int]:
    """θ, its precision, the loss before and after, and the steps. The rest is as for ``updated``."""
    X, offset, (moved, precision) = stored_csr(chunk.X), chunk.response.offset, np.empty((2, *theta.shape))
    tag, classes = (
        (TAGS[loss.kernel], None) if isinstance(loss, MarginLoss) else (TAGS["logistic"], loss.outputs)
    )
    moved[:], none = theta, np.zeros(0)
    known = (
        as_codes(chunk.labels),
        packed(none if chunk.weights is None and not classes else chunk.row_weights),
    )
    given = packed(none if offset is None else offset), moved.reshape(-1)
    prior = packed(prior[0]).reshape(-1), packed(prior[1]), bool(prior[2])
    return (
        moved,
        precision,
        *_update(buffers_of(X), tag, classes, known, *given, prior, limits, precision.reshape(-1)),
    )
