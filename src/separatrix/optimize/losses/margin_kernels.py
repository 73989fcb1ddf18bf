"""Compiled losses of one score. Each fills in every row's value, slope and curvature.

Each is two or three short loops, because a long one leaves the processor waiting on its own results.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix.blocks.jit import as_codes, by_type, inlined, ordered_kernel, packed
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.losses.base import LEAST_BEND
from separatrix.optimize.losses.probit import FAR, far_excess
from separatrix.optimize.losses.series_kernels import (
    exp_of_negative,
    log1p_of_fraction,
    scaled_normal_tail,
    split_log,
)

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


def _logistic(_: Tag, scores: Floats, labels: Ints, values: Floats, slopes: Floats, bends: Floats) -> None:
    for i in range(len(scores)):
        values[i] = exp_of_negative(-abs(scores[i]))
    for i in range(len(scores)):
        sign, odds = 2.0 * labels[i] - 1.0, values[i]
        margin, larger = sign * scores[i], 1.0 / (1.0 + odds)
        wrong = odds * larger if margin > 0 else larger
        right = larger if margin > 0 else odds * larger
        values[i] = log1p_of_fraction(odds) - (0.0 if margin > 0 else margin)
        slopes[i] = -sign * wrong
        bends[i] = wrong * (right if right > LEAST_BEND else LEAST_BEND)


def _squared_hinge(
    _: Tag, scores: Floats, labels: Ints, values: Floats, slopes: Floats, bends: Floats
) -> None:
    for i in range(len(scores)):
        sign = 2.0 * labels[i] - 1.0
        shortfall = 0.0 if sign * scores[i] > 1 else 1 - sign * scores[i]
        values[i], slopes[i] = shortfall * shortfall, -2 * sign * shortfall
        bends[i] = 2.0 if shortfall > 0 else 0.0


def _probit(_: Tag, scores: Floats, labels: Ints, values: Floats, slopes: Floats, bends: Floats) -> None:
    for i in range(len(scores)):
        values[i] = exp_of_negative(-scores[i] * scores[i] / 2)
        slopes[i] = scaled_normal_tail(abs(scores[i]))
    for i in range(len(scores)):
        sign, bell, scaled_tail = 2.0 * labels[i] - 1.0, values[i], slopes[i]
        margin = sign * scores[i]
        pull = (bell if margin > 0 else 1.0) / (1 - scaled_tail * bell if margin > 0 else scaled_tail)
        whole, fraction = split_log(scaled_tail)
        rest = log1p_of_fraction(scaled_tail * pull if margin > 0 else fraction)
        values[i] = rest if margin > 0 else margin * margin / 2 - whole - rest
        pull *= 1 / math.sqrt(2 * math.pi)
        slopes[i], bends[i] = -sign * pull, pull * (pull + margin)
    for i in range(len(scores)):
        if (2.0 * labels[i] - 1.0) * scores[i] < -FAR:
            bends[i] = abs(slopes[i]) * _far_excess(abs(scores[i]))


def _parabola(_: Tag, scores: Floats, labels: Ints, values: Floats, slopes: Floats, bends: Floats) -> None:
    """Half the squared score, whatever the label. Its weighted gradient is a Hessian's product."""
    for i in range(len(scores)):
        values[i], slopes[i], bends[i] = scores[i] * scores[i] / 2, scores[i], 1.0


_terms = by_type(
    {_Logistic: _logistic, _SquaredHinge: _squared_hinge, _Probit: _probit, _Parabola: _parabola}
)


@inlined
def weighted_terms(loss: Tag, scores: Floats, labels: Ints, weights: Floats, terms: Floats) -> None:
    """Start the three lines of ``terms`` with values, slopes and bends. Empty ``weights`` are ones."""
    for i in range(len(weights)):  # whatever a row of no weight holds must not overflow
        scores[i] = scores[i] if weights[i] > 0 else 0.0
    _terms(loss, scores, labels, terms[0], terms[1], terms[2])
    for line in range(3):
        for i in range(len(weights)):
            terms[line, i] *= weights[i]


@ordered_kernel
def _fill(loss: Tag, scores: Floats, labels: Ints, weights: Floats, terms: Floats) -> None:
    weighted_terms(loss, scores, labels, weights, terms)


def margin_terms(loss: str, scores: Floats, labels: Ints) -> tuple[Floats, Floats, Floats]:
    """Each row's value, slope and curvature."""
    terms = np.empty((3, len(scores)))
    _fill(
        TAGS[loss], np.require(scores, np.float64, ["C", "W"]), as_codes(labels), packed(np.zeros(0)), terms
    )
    return terms[0], terms[1], terms[2]
