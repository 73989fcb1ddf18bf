"""The normal distribution's tail from arithmetic alone: neither SQL nor onnxruntime has erf in float64.

For a ≥ 0 and t = 1 / (1 + a / SCALE), ``ln Φ(−a) = −a²/2 + ln t + P(2t − 1)``, where P is smooth over the
whole half-line. An error in the logarithm is a relative error in the tail, however far out.
"""

from functools import cache

import numpy as np

SCALE = 4.0
FURTHEST = 1e100
"""Scores are held within this, so that their squares are finite."""

_DEGREE = 22


@cache
def tail_polynomial() -> tuple[float, ...]:
    """The coefficients of P, highest power first."""
    from numpy.polynomial import chebyshev
    from scipy.special import erfcx

    u = chebyshev.chebpts1(_DEGREE + 1)
    t = (u + 1) / 2
    remainder = np.log(erfcx(SCALE * (1 / t - 1) / np.sqrt(2)) / (2 * t))
    return tuple(chebyshev.cheb2poly(chebyshev.chebfit(u, remainder, _DEGREE))[::-1].tolist())
