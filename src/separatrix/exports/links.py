"""From scores to the logarithms of probabilities, as values: the links and the calibrations."""

from functools import cache

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.exports.values import (
    Value,
    apply,
    choose,
    concat,
    exp,
    horner,
    log,
    where,
)
from separatrix.model.calibration import Calibration, Sigmoids, Steps, Temperature

_TAIL_SCALE = 4.0
_TAIL_DEGREE = 22
_FURTHEST = 1e100  # probit scores are held within this, so that their squares are finite


def both_signs(score: Value) -> Value:
    """The scores of two classes, from that of the second."""
    return concat([-score, score])


def normalised(log_weights: Value) -> Value:
    """Log-probabilities proportional to ``exp(log_weights)`` in each row."""
    shifted = log_weights - log_weights.row_max()
    return shifted - log(exp(shifted).row_sum())


def log_chances(link: str, scores: Value) -> Value:
    """For each score on its own, the log-probability of the event."""
    return {"logit": _log_sigmoid, "probit": _log_normal_cdf, "cloglog": _log_gumbel_cdf}[link](scores)


def log_complements(link: str, scores: Value) -> Value:
    """For each score on its own, the log-probability that there is no event."""
    return -_rates(scores) if link == "cloglog" else log_chances(link, -scores)


def linked(link: str, scores: Value) -> Value:
    """The log-probability of each class."""
    if scores.width == 1:
        return concat([log_complements(link, scores), log_chances(link, scores)])
    return normalised(scores if link == "logit" else log_chances(link, scores))


def between_cuts(link: str, cuts: Floats, score: Value) -> Value:
    """The log-probability of each ordered class. An inner one's probability is within about 1e-16."""
    margins = cuts - score
    below = log_chances(link, margins)
    inner = exp(below) @ np.diff(np.eye(len(cuts)), axis=1)
    last = log_complements(link, margins.take([len(cuts) - 1]))
    return concat([below.take([0]), log(where(inner > 1e-300, inner, 1e-300)), last])


def calibrated(calibration: Calibration, scores: Value) -> Value:
    """The log-probability of each class."""
    if isinstance(calibration, Temperature):
        return linked("logit", scores * float(calibration.slope) + calibration.biases)
    leads = _leads(scores)
    if isinstance(calibration, Sigmoids):
        return normalised(_log_sigmoid(leads * calibration.slopes + calibration.biases))
    chances = concat([_interpolated(curve, leads.take([at])) for at, curve in enumerate(calibration.curves)])
    return log(concat([1.0 - chances, chances])) if chances.width == 1 else normalised(log(chances))


def _leads(scores: Value) -> Value:
    if scores.width == 1:
        return scores
    is_first = apply("equal", scores.argmax(), np.arange(scores.width))
    return scores - where(is_first, where(is_first, -1e307, scores).row_max(), scores.row_max())


def _interpolated(curve: Steps, x: Value) -> Value:
    """Between two points, by the share of the way, which cannot overshoot however near they are."""
    starts, heights = (np.pad(points, (1, 0), "edge") for points in (curve.scores, curve.probabilities))
    spans = np.pad(np.diff(curve.scores), 1, constant_values=1.0)
    rises = np.pad(np.diff(curve.probabilities), 1)
    piece = choose(np.column_stack([starts, spans, heights, rises]), [x.bucket(curve.scores)])
    start, span, height, rise = (piece.take([at]) for at in range(4))
    return height + rise * ((x - start) / span)


def _log_sigmoid(x: Value) -> Value:
    return where(x < 0.0, x, 0.0) - log(exp(-abs(x)) + 1.0)


def _rates(x: Value) -> Value:
    return exp(where(x > 300.0, 300.0, x))


def _log_gumbel_cdf(x: Value) -> Value:
    """``ln(1 − exp(−exp(x)))``, by its series where the difference would lose digits."""
    rates, is_small = _rates(x), x < -12.0
    return where(is_small, x - rates * 0.5, log(1.0 - exp(-where(is_small, 1.0, rates))))


def _log_normal_cdf(x: Value) -> Value:
    distance = where(abs(x) > _FURTHEST, _FURTHEST, abs(x))
    t = _TAIL_SCALE / (distance + _TAIL_SCALE)
    tail = horner(list(_tail_polynomial()), t * 2.0 - 1.0) + log(t) - apply("square", distance) * 0.5
    return where(x < 0.0, tail, log(1.0 - exp(tail)))


@cache
def _tail_polynomial() -> Floats:
    """P, lowest power first, in ``ln Φ(−a) = −a²/2 + ln t + P(2t − 1)`` with ``t = 1/(1 + a/_TAIL_SCALE)``.

    Neither SQL nor onnxruntime has erf in float64. P is smooth for all a ≥ 0, and an error in it is a
    relative error in the tail, however far out.
    """
    from numpy.polynomial import chebyshev
    from scipy.special import erfcx

    u = chebyshev.chebpts1(_TAIL_DEGREE + 1)
    t = (u + 1) / 2
    remainder = np.log(erfcx(_TAIL_SCALE * (1 / t - 1) / np.sqrt(2)) / (2 * t))
    return np.asarray(chebyshev.cheb2poly(chebyshev.chebfit(u, remainder, _TAIL_DEGREE)))
