"""``online.updated`` for a loss of one score, in one compiled call: on a small part, calls take most time."""

import numpy as np

from separatrix.blocks.jit import as_codes, inlined, kernel, ordered_kernel, packed
from separatrix.blocks.lanes import add_at, lanes_of
from separatrix.blocks.sparse import stored_csr
from separatrix.blocks.sparse_kernels import (
    Buffers,
    add_power_sums,
    add_row_sums,
    add_scores,
    buffers_of,
    stored,
)
from separatrix.core.arrays import Floats, Ints
from separatrix.datasets import Chunk
from separatrix.optimize.losses.loss_kernels import TAGS, Tag, weighted_terms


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
def _dot(first: Floats, second: Floats, third: Floats) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at] * third[at]
    return total


@inlined
def _fill(values: Floats, value: float) -> None:
    for at in range(len(values)):
        values[at] = value


@inlined
def _add(target: Floats, base: Floats, factor: float, change: Floats) -> None:
    for at in range(len(target)):
        target[at] = base[at] + factor * change[at]


@ordered_kernel
def _with_curvature(X: Buffers, rows: Floats, total: float, means: Floats, precision: Floats) -> Floats:
    """The precision plus each term's curvature about its mean. ``total`` is the intercept's."""
    sums, out = np.zeros((len(means), 2)), np.empty(len(means))
    add_power_sums(X, rows, sums)
    sums[-1, 1] = total
    for j in range(len(out)):
        out[j] = precision[j] + max(sums[j, 1] - means[j] * (2 * sums[j, 0] - means[j] * total), 0.0)
    return out


@ordered_kernel
def _update(
    X: Buffers,
    loss: Tag,
    response: tuple[Ints, Floats],
    present: Floats,
    theta: Floats,
    prior: tuple[Floats, Floats, bool],
    limits: tuple[int, float, int],
) -> tuple[Floats, float, float, int]:
    """``present`` comes as the offsets, and θ is changed in place. Returns also the number of steps."""
    (labels, weights), (precision, means, intercept), (most_steps, slight, halvings) = response, prior, limits
    count, size = len(labels), len(theta)
    by_row, by_term, ones = np.zeros((2, count)), np.zeros((4, size)), np.empty(max(count, size))
    trial, changes, terms, found = by_row[0], by_row[1], np.empty((3, count)), np.empty((3, count))
    move, direction, gradient, last = by_term[0], by_term[1], by_term[2], by_term[3]
    _fill(ones, 1.0)
    _add(present, present, theta[-1], ones)
    add_scores(X, 0, theta, present)
    weighted_terms(loss, present, labels, weights, terms)
    inverse = _with_curvature(X, terms[2], intercept * _dot(terms[2], ones, ones), means, precision)
    for j in range(size):
        inverse[j] = 1 / inverse[j]
    before = after = _dot(terms[0], ones, ones)
    held, last_norm, steps = 0.0, np.inf, 0
    while steps < most_steps:
        total = intercept * _dot(terms[1], ones, ones)
        for j in range(size):
            gradient[j] = precision[j] * move[j] - means[j] * total
        gradient[-1] += total
        add_row_sums(X, 0, terms[1], gradient)
        norm = _dot(gradient, inverse, gradient)
        if not norm > (slight * abs(after + held) if steps else 0.0):
            break
        carried = max((norm - _dot(gradient, inverse, last)) / last_norm, 0.0)
        for j in range(size):
            direction[j], last[j] = carried * direction[j] - inverse[j] * gradient[j], gradient[j]
        last_norm, steps = norm, steps + 1
        _fill(changes, direction[-1] - _dot(direction, means, ones))
        add_scores(X, 0, direction, changes)
        slope, curvature = _dot(direction, precision, move), _dot(direction, precision, direction)
        length = -_dot(gradient, direction, ones) / (_dot(changes, terms[2], changes) + curvature)
        for _ in range(halvings):
            _add(trial, present, length, changes)
            weighted_terms(loss, trial, labels, weights, found)
            value, penalty = _dot(found[0], ones, ones), held + length * (slope + length * curvature / 2)
            if value + penalty <= after + held:
                _add(move, move, length, direction)
                present, trial, terms, found, after, held = trial, present, found, terms, value, penalty
                break
            length /= 2
    move[-1] -= _dot(move, means, ones)
    _add(theta, theta, 1.0, move)
    total = intercept * _dot(terms[2], ones, ones)
    return _with_curvature(X, terms[2], total, means, precision), before, after, steps


def compiled_update(
    chunk: Chunk, loss: str, theta: Floats, prior: tuple[Floats, Floats, bool], limits: tuple[int, float, int]
) -> tuple[Floats, Floats, float, float, int]:
    """θ, its precision, the loss before and after, and the steps. The rest is as for ``updated``."""
    X, offset, moved = buffers_of(stored_csr(chunk.X)), chunk.response.offset, theta[:, 0].copy()
    response = as_codes(chunk.labels), packed(np.zeros(0) if chunk.weights is None else chunk.weights)
    present = np.zeros(len(chunk)) if offset is None else np.array(offset, np.float64)
    prior = packed(prior[0][:, 0]), packed(prior[1]), bool(prior[2])
    precision, before, after, steps = _update(X, TAGS[loss], response, present, moved, prior, limits)
    return moved[:, None], precision[:, None], before, after, steps
