"""The losses, compiled. Each fills in every row's value, slope and curvature.

A loss of one score is two or three short loops: a long one leaves the processor waiting on its own results.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix.blocks.jit import as_codes, by_type, inlined, kernel, ordered_kernel, packed
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.losses.series_kernels import (
    exp_of_negative,
    exponentiate,
    log1p_of_fraction,
    scaled_normal_tail,
    split_log,
)
from separatrix.optimize.losses.tails import FAR, LEAST_CURVATURE, far_excess

_far_excess = inlined(far_excess)


class _Logistic(NamedTuple):
    """An empty tag, whose type tells a kernel which loss to compile."""


class _SquaredHinge(NamedTuple):
    """Likewise."""


class _Probit(NamedTuple):
    """Likewise."""


class _Parabola(NamedTuple):
    """Likewise."""


Tag = _Logistic | _SquaredHinge | _Probit | _Parabola
TAGS: dict[str, Tag] = {
    "logistic": _Logistic(),
    "squared_hinge": _SquaredHinge(),
    "probit": _Probit(),
    "parabola": _Parabola(),
}


def _logistic(
    _: Tag, scores: Floats, labels: Ints, values: Floats, slopes: Floats, curvatures: Floats
) -> None:
    for i in range(len(scores)):
        values[i] = exp_of_negative(-abs(scores[i]))
    for i in range(len(scores)):
        sign, odds = 2.0 * labels[i] - 1.0, values[i]
        margin, larger = sign * scores[i], 1.0 / (1.0 + odds)
        wrong = odds * larger if margin > 0 else larger
        right = larger if margin > 0 else odds * larger
        values[i] = log1p_of_fraction(odds) - (0.0 if margin > 0 else margin)
        slopes[i] = -sign * wrong
        curvatures[i] = wrong * (right if right > LEAST_CURVATURE else LEAST_CURVATURE)


def _squared_hinge(
    _: Tag, scores: Floats, labels: Ints, values: Floats, slopes: Floats, curvatures: Floats
) -> None:
    for i in range(len(scores)):
        sign = 2.0 * labels[i] - 1.0
        shortfall = 0.0 if sign * scores[i] > 1 else 1 - sign * scores[i]
        values[i], slopes[i] = shortfall * shortfall, -2 * sign * shortfall
        curvatures[i] = 2.0 if shortfall > 0 else 0.0


def _probit(_: Tag, scores: Floats, labels: Ints, values: Floats, slopes: Floats, curvatures: Floats) -> None:
    for i in range(len(scores)):
        values[i] = exp_of_negative(-scores[i] * scores[i] / 2)
        slopes[i] = scaled_normal_tail(abs(scores[i]))
    for i in range(len(scores)):
        sign, bell, scaled_tail = 2.0 * labels[i] - 1.0, values[i], slopes[i]
        margin = sign * scores[i]
        mills = (bell if margin > 0 else 1.0) / (1 - scaled_tail * bell if margin > 0 else scaled_tail)
        whole, fraction = split_log(scaled_tail)
        rest = log1p_of_fraction(scaled_tail * mills if margin > 0 else fraction)
        values[i] = rest if margin > 0 else margin * margin / 2 - whole - rest
        mills *= 1 / math.sqrt(2 * math.pi)
        slopes[i], curvatures[i] = -sign * mills, mills * (mills + margin)
    for i in range(len(scores)):
        if (2.0 * labels[i] - 1.0) * scores[i] < -FAR:
            curvatures[i] = abs(slopes[i]) * _far_excess(abs(scores[i]))


def _parabola(
    _: Tag, scores: Floats, labels: Ints, values: Floats, slopes: Floats, curvatures: Floats
) -> None:
    """Half the squared score, whatever the label. Its weighted gradient is a Hessian's product."""
    for i in range(len(scores)):
        values[i], slopes[i], curvatures[i] = scores[i] * scores[i] / 2, scores[i], 1.0


_terms = by_type(
    {_Logistic: _logistic, _SquaredHinge: _squared_hinge, _Probit: _probit, _Parabola: _parabola}
)


@inlined
def weighted_terms(loss: Tag, scores: Floats, labels: Ints, weights: Floats, terms: Floats) -> None:
    """Start the three lines of ``terms`` with values, slopes and curvatures. Empty ``weights`` are ones."""
    for i in range(len(weights)):  # whatever a row of no weight holds must not overflow
        scores[i] = scores[i] if weights[i] > 0 else 0.0
    _terms(loss, scores, labels, terms[0], terms[1], terms[2])
    for line in range(3):
        for i in range(len(weights)):
            terms[line, i] *= weights[i]


@inlined
def copy_to(source: Floats, target: Floats) -> None:
    """As many values as ``target`` has room for."""
    for at in range(len(target)):
        target[at] = source[at]


@kernel
def sum_of(values: Floats) -> float:
    """In any order, so that it is vectorised."""
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@ordered_kernel
def _fill(loss: Tag, scores: Floats, labels: Ints, weights: Floats, terms: Floats) -> None:
    weighted_terms(loss, scores, labels, weights, terms)


def margin_terms(loss: str, scores: Floats, labels: Ints) -> tuple[Floats, Floats, Floats]:
    """Each row's value, slope and curvature."""
    terms = np.empty((3, len(scores)))
    _fill(
        TAGS[loss], np.require(scores, np.float64, ["C", "W"]), as_codes(labels), packed(np.zeros(0)), terms
    )
    return terms[0], terms[1], terms[2].copy()  # a Hessian keeps it, and a view would keep all three


@ordered_kernel
def fill_softmax(scores: Floats, labels: Ints, weights: Floats, values: Floats, slopes: Floats) -> None:
    """See ``softmax_terms``."""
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
            scores[i, labels[i]] = max(own * share, LEAST_CURVATURE)
            values[i] = weights[i] * (values[i] + (math.log1p(others) if own == 1.0 else -math.log(share)))


def softmax_terms(scores: Floats, labels: Ints, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's weighted softmax loss and slopes, and its probabilities, which overwrite ``scores``."""
    scores = np.ascontiguousarray(scores)
    values, slopes = np.empty(len(scores)), np.empty(scores.shape)
    fill_softmax(scores, as_codes(labels), packed(weights), values, slopes)
    return values, slopes, scores


@ordered_kernel
def softmax_curvature_times(probabilities: Floats, weights: Floats, likeliest: Ints, changes: Floats) -> bool:
    """``SoftmaxCurvature.times`` in place. It returns True, for ``if_ready``."""
    for i in range(len(changes)):
        for m in range(changes.shape[1]):
            base, mean = changes[i, m, likeliest[i]], 0.0
            for k in range(changes.shape[2]):
                changes[i, m, k] -= base
                mean += probabilities[i, k] * changes[i, m, k]
            for k in range(changes.shape[2]):
                changes[i, m, k] = weights[i] * probabilities[i, k] * (changes[i, m, k] - mean)
    return True
