"""Compiled cross-entropies. The C library's exp and log1p do not vectorise, so these are series."""

import math

import numpy as np

from separatrix.arrays import Floats, Ints
from separatrix.jit import frozen, ordered_kernel

_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = np.array([2 / power for power in range(23, 0, -2)])
_LN2 = math.log(2)
_LN2_HEAD = math.floor(_LN2 * 2**32) / 2**32  # its multiples are exact
_LN2_TAIL = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52 + 1023  # adding it rounds to an integer and leaves a biased exponent in the low bits


@ordered_kernel
def exp_of_negative(x: float) -> float:
    """exp(x) for x ≤ 0, to the last digit or so; zero below −708."""
    clipped = x if x > -708.0 else -708.0
    rounded = clipped * (1 / _LN2) + _ROUNDER
    power = rounded - _ROUNDER
    rest = (clipped - power * _LN2_HEAD) - power * _LN2_TAIL
    series = 0.0
    for at in range(14):
        series = series * rest + _EXP_SERIES[at]
    scale = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    return series * scale if x > -708.0 else 0.0


@ordered_kernel
def _log1p_of_fraction(x: float) -> float:
    """log(1 + x) for 0 ≤ x ≤ 1."""
    is_large = x > 0.41421356
    ratio = (x - 1.0 if is_large else x) / (x + 3.0 if is_large else x + 2.0)
    series = 0.0
    for at in range(12):
        series = series * (ratio * ratio) + _ATANH_SERIES[at]
    return series * ratio + (_LN2 if is_large else 0.0)


@ordered_kernel
def logistic(
    scores: Floats, labels: Ints, floor: float, values: Floats, slopes: Floats, bends: Floats
) -> None:
    """Fill in each row's loss and its two derivatives."""
    for i in range(len(scores)):
        sign = 2.0 * labels[i] - 1.0
        margin = sign * scores[i]
        odds = exp_of_negative(-abs(margin))
        larger = 1.0 / (1.0 + odds)
        wrong = odds * larger if margin > 0 else larger
        right = larger if margin > 0 else odds * larger
        values[i] = _log1p_of_fraction(odds) - (0.0 if margin > 0 else margin)
        slopes[i] = -sign * wrong
        bends[i] = wrong * (right if right > floor else floor)


def logistic_terms(scores: Floats, labels: Ints, floor: float) -> tuple[Floats, Floats, Floats]:
    """Each row's logistic loss, slope and curvature."""
    values, slopes, bends = np.empty(len(scores)), np.empty(len(scores)), np.empty(len(scores))
    logistic(np.ascontiguousarray(scores), as_codes(labels), floor, values, slopes, bends)
    return values, slopes, bends


@ordered_kernel
def exponentiate(values: Floats) -> None:
    """Replace non-positive values by their exponentials."""
    for at in range(len(values)):
        values[at] = exp_of_negative(values[at])


@ordered_kernel
def _softmax(
    scores: Floats, labels: Ints, weights: Floats, floor: float, values: Floats, slopes: Floats
) -> None:
    count, classes = scores.shape
    flat = scores.reshape(-1)
    for first in range(0, count, 32):  # a run of rows gives the exponential a long loop, still in cache
        stop = min(first + 32, count)
        for i in range(first, stop):
            top = scores[i, 0]
            for k in range(classes):
                top = scores[i, k] if scores[i, k] > top else top
            for k in range(classes):
                scores[i, k] -= top
            values[i] = -scores[i, labels[i]]
        exponentiate(flat[first * classes : stop * classes])
        for i in range(first, stop):
            own, others = scores[i, labels[i]], 0.0
            scores[i, labels[i]] = 0.0
            for k in range(classes):
                others += scores[i, k]
            share = 1.0 / (own + others)
            for k in range(classes):
                scores[i, k] *= share
                slopes[i, k] = scores[i, k] * weights[i]
            slopes[i, labels[i]] = -weights[i] * others * share
            scores[i, labels[i]] = max(own * share, floor)
            values[i] = weights[i] * (values[i] + (math.log1p(others) if own == 1.0 else -math.log(share)))


def softmax_terms(
    scores: Floats, labels: Ints, weights: Floats, floor: float
) -> tuple[Floats, Floats, Floats]:
    """Each row's weighted softmax loss and slopes, and its probabilities, which overwrite ``scores``."""
    scores = np.ascontiguousarray(scores)
    values, slopes = np.empty(len(scores)), np.empty(scores.shape)
    _softmax(scores, as_codes(labels), frozen(np.ascontiguousarray(weights)), floor, values, slopes)
    return values, slopes, scores


@ordered_kernel
def softmax_curvature_times(probabilities: Floats, weights: Floats, likeliest: Ints, changes: Floats) -> None:
    """``SoftmaxCurvature.times`` in place."""
    for i in range(len(changes)):
        for m in range(changes.shape[1]):
            base, mean = changes[i, m, likeliest[i]], 0.0
            for k in range(changes.shape[2]):
                changes[i, m, k] -= base
                mean += probabilities[i, k] * changes[i, m, k]
            for k in range(changes.shape[2]):
                changes[i, m, k] = weights[i] * probabilities[i, k] * (changes[i, m, k] - mean)


def as_codes(labels: Ints) -> Ints:
    """The one type of labels that kernels are compiled for."""
    return frozen(np.ascontiguousarray(labels, np.int32))
