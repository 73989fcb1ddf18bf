"""The softmax loss and its curvature, compiled."""

import math

import numpy as np

from separatrix.blocks.jit import as_codes, ordered_kernel, packed
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.losses.series_kernels import exponentiate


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
    _softmax(scores, as_codes(labels), packed(weights), floor, values, slopes)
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
