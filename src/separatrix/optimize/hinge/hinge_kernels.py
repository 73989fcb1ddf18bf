"""Rounds of dual coordinate descent for the hinge or its square: sweeps of the unsettled rows, then a check.

Each line of ``rows`` holds a row's α, its α a sweep ago, and its sign, cost and squared norm. The lines of
``weights`` hold θ, θ a sweep ago and θ's recent mean, with the intercept last. The penalty is ``‖w‖²/2``.
"""

from typing import NamedTuple

import numpy as np

from separatrix.blocks.jit import inlined, kernel
from separatrix.blocks.lanes import prefetch
from separatrix.blocks.sparse_kernels import Buffers, prefetch_line, prefetch_values, stored
from separatrix.core.arrays import Array, Floats

ALPHA, EARLIER, SIGN, COST, NORM = range(5)
_AHEAD = 8  # rows
# Sweeps over which momentum builds up. The square is better conditioned, and is over before it can hinder.
_LAG, _SQUARED_LAG = 8, 30
_MOST_MOMENTUM = 0.98  # more would cross flat valleys sooner, but amplifies the noise of shuffling
_DOUBT = 3.0  # times the typical misplacement: a row held less hard than this may yet move
_AUGMENTATION = 0.05  # of a mean squared norm


class _Settings(NamedTuple):
    """``give`` is ½ for the squared hinge, else 0. ``augmentation`` is 0 without an intercept."""

    give: float
    augmentation: float


@inlined
def _dot(X: Buffers, row: int, weights: Floats) -> float:
    score = 0.0
    for at in stored(X, row):
        score += X[0][at] * weights[X[1][at]]
    return float(score)


@inlined
def _shuffle(order: Array, seed: int) -> None:
    state = np.uint64(seed)
    for at in range(len(order)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(at + 1)) >> np.uint64(32)
        order[at], order[other] = order[other], order[at]


@inlined
def _sweep(X: Buffers, order: Array, rows: Floats, weights: Floats, settings: _Settings) -> float:
    """Maximise the dual over each row in turn. Returns the change in ``Σ sign·α``."""
    last, change, bias = len(order) - 1, 0.0, weights[-1]
    for now in range(len(order)):
        row, near = order[now], order[min(now + _AHEAD, last)]
        prefetch(X[2], order[min(now + 2 * _AHEAD, last)])
        prefetch_line(rows, near)
        prefetch_values(X, near, 0)
        alpha, sign, cost = rows[row, ALPHA], rows[row, SIGN], rows[row, COST]
        give = settings.give / cost
        pace = 1 / (rows[row, NORM] + settings.augmentation + give)
        best = max(alpha + (1 - give * alpha - sign * (bias + _dot(X, row, weights))) * pace, 0.0)
        best = best if give else min(best, cost)
        if best != alpha:
            rows[row, ALPHA], step = best, sign * (best - alpha)
            change += step
            bias += settings.augmentation * step
            for at in stored(X, row):
                weights[X[1][at]] += step * X[0][at]
    weights[-1] = bias
    return change


@inlined
def _coast(order: Array, rows: Floats, weights: Floats, momentum: float, share: float) -> float:
    """Go on along the last sweep's change, and add θ to its mean. Returns the change in ``Σ sign·α``.

    α may leave its bounds, to which the next sweep returns it.
    """
    change = 0.0
    for row in order:
        step = momentum * (rows[row, ALPHA] - rows[row, EARLIER])
        rows[row, EARLIER] = rows[row, ALPHA]
        rows[row, ALPHA] += step
        change += step * rows[row, SIGN]
    now, earlier, mean = weights[0], weights[1], weights[2]
    earlier[-1] = now[-1]
    for term in range(len(now)):
        value = now[term]
        now[term] = value + momentum * (value - earlier[term])
        earlier[term], mean[term] = value, mean[term] + share * (value - mean[term])
    return change


@inlined
def _check(X: Buffers, rows: Floats, weights: Floats, give: float, pressures: Floats) -> tuple[float, float]:
    """The objective at the mean θ and about how far the dual is below it. Also fills in ``pressures``."""
    value, gap, now, mean = 0.0, 0.0, weights[0], weights[2]
    for row in range(len(rows)):
        alpha, cost = rows[row, ALPHA], rows[row, COST]
        shortfall = 1 - rows[row, SIGN] * (mean[-1] + _dot(X, row, mean))
        loss = cost * max(shortfall, 0.0) * (shortfall if give else 1.0)
        slope = shortfall - give * alpha / cost
        value, gap = value + loss, gap + loss - alpha * (shortfall + slope) / 2
        is_capped = alpha == cost and not give
        pressures[row] = -slope if alpha == 0 else slope if is_capped else -abs(slope)
    for term in range(weights.shape[1] - 1):
        value += mean[term] * mean[term] / 2
        gap += (mean[term] - now[term]) * (mean[term] - now[term]) / 2
    return value, gap


@inlined
def _mean_norm(X: Buffers, rows: Floats, is_new: bool) -> float:
    """That of the rows' squared norms, which are first filled in for a new descent."""
    total = 0.0
    for row in range(len(rows)):
        if is_new:
            for at in stored(X, row):
                rows[row, NORM] += X[0][at] * X[0][at]
        total += rows[row, NORM]
    return total / len(rows)


@kernel
def descend(
    X: Buffers,
    rows: Floats,
    weights: Floats,
    pressures: Floats,
    kind: tuple[bool, bool],
    sweeps: int,
    rounds: int,
    tol: float,
) -> tuple[int, float]:
    """Go on after so many ``sweeps`` for so many ``rounds``, or until the gap seems under ``tol``.

    ``pressures`` say how hard each α is held at a bound or, if negative, how far it is out of place.
    ``kind`` says whether the hinge is squared, and whether there is an intercept.
    Returns the sweeps so far, and the reads of X that these rounds took.
    """
    settings = _Settings(0.5 * kind[0], _AUGMENTATION * _mean_norm(X, rows, sweeps == 0) * kind[1])
    room, reads = np.empty((2, len(rows)), np.uint32), 0.0
    for _ in range(rounds):
        count, imbalance, misplaced, squares = 0, 0.0, 1e-300, 0.0
        for row in range(len(rows)):
            imbalance += rows[row, SIGN] * rows[row, ALPHA]
            misplaced += pressures[row] < 0
            squares += min(pressures[row], 0.0) * min(pressures[row], 0.0)
        doubt = _DOUBT * np.sqrt(squares / misplaced)
        for row in range(len(rows)):
            room[0, count] = room[1, count] = row
            count += (pressures[row] <= doubt) | (rows[row, ALPHA] != rows[row, EARLIER])
        # Rounds lengthen, since a slow descent gains from a longer mean and seldom changes its rows.
        order, allowed = room[1, :count], min(3 + sweeps // 60, 8) * len(rows)
        length = min(allowed // max(count, 1), 8 + sweeps // 4)
        for at in range(length):
            weights[0, -1] += settings.augmentation * imbalance
            momentum = min(sweeps / (sweeps + (_SQUARED_LAG if kind[0] else _LAG)), _MOST_MOMENTUM)
            change = _coast(room[0, :count], rows, weights, momentum, 1 / max(at - length // 2, 1))
            weights[0, -1] += settings.augmentation * change
            _shuffle(order, sweeps)
            imbalance += change + _sweep(X, order, rows, weights[0], settings)
            sweeps += 1
        share = 1.0 if settings.give else 1 / (length - length // 2)
        for term in range(weights.shape[1]):
            weights[2, term] += share * (weights[0, term] - weights[2, term])
        value, gap = _check(X, rows, weights, settings.give, pressures)
        reads += 1 + length * count / len(rows)
        if gap + abs(imbalance) * (settings.augmentation > 0 and not settings.give) <= tol * value:
            break
    return sweeps, reads
