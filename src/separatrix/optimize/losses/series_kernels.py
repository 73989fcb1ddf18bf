"""Elementary functions as series, because the C library's do not vectorise."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from separatrix.blocks.jit import inlined, ordered_kernel
from separatrix.blocks.vectors import Vector
from separatrix.core.arrays import Floats

_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = np.array([2 / power for power in range(23, 0, -2)])
_LN2 = math.log(2)
_LN2_HEAD = math.floor(_LN2 * 2**32) / 2**32  # its multiples are exact
_LN2_TAIL = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52 + 1023  # adding it rounds to an integer and leaves a biased exponent in the low bits
_PIVOT = 5.0
LEAST_SINGLE_EXPONENT = -50.0  # products with less could be denormal in float32, and many times slower


def _tail_series() -> Floats:
    """(1 + x)·Φ(−x)·exp(x²/2) is nearly constant, and a short polynomial in (x − 5)/(x + 5)."""

    def scaled(t: Any) -> Any:
        x = _PIVOT * (1 + t) / (1 - t)
        return np.asarray((1 + x) * erfcx(x / math.sqrt(2)) / 2)

    return np.array(chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, 21))[::-1], np.float64)


_TAIL_SERIES = _tail_series()


@inlined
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
def exponentiate(values: Floats) -> None:
    """Replace non-positive values by their exponentials."""
    for at in range(len(values)):
        values[at] = exp_of_negative(values[at])


@inlined
def log1p_of_fraction(x: float) -> float:
    """log(1 + x) for 0 ≤ x ≤ 1."""
    is_large = x > 0.41421356
    ratio = (x - 1.0 if is_large else x) / (x + 3.0 if is_large else x + 2.0)
    series = 0.0
    for at in range(12):
        series = series * (ratio * ratio) + _ATANH_SERIES[at]
    return series * ratio + (_LN2 if is_large else 0.0)


def exp_of_lanes(x: Vector) -> Vector:
    """``exp_of_negative`` for a vector of either precision."""
    mantissa, bias, terms, least = (
        (23, 127, 7, LEAST_SINGLE_EXPONENT) if x.is_single else (52, 1023, 14, -708)
    )
    rounded: Vector = x * (1 / _LN2) + (rounder := 1.5 * 2**mantissa + bias)
    power = rounded - rounder
    series: Vector = (x - power * _LN2_HEAD - power * _LN2_TAIL).polynomial(_EXP_SERIES[-terms:].tolist())
    return (series * rounded.on_bits("shl", mantissa)).where(x > least, 0.0)


def log1p_of_lanes(x: Vector) -> Vector:
    """log(1 + x) for a vector of x ≥ 0, of either precision."""
    mantissa, bias, terms = (23, 127, 5) if x.is_single else (52, 1023, 12)
    power = ((x + 1) * math.sqrt(2)).on_bits("lshr", mantissa).on_bits("shl", mantissa)  # the nearest, of two
    ratio = (x - (power - 1)) / (x + (power + 1))
    series = (ratio * ratio).polynomial(_ATANH_SERIES[-terms:].tolist())
    return series * ratio + (power.bits() * 2.0**-mantissa - bias) * _LN2


@inlined
def split_log(x: float) -> tuple[float, float]:
    """(a, b) such that log(x) = a + log(1 + b) and 0 ≤ b < 1, for a normal x > 0."""
    bits = np.float64(x).view(np.int64)
    mantissa = np.int64(bits & (2**52 - 1) | 1023 << 52).view(np.float64)
    return float((np.int32(bits >> 52) - 1023.0) * _LN2), float(mantissa - 1.0)


@inlined
def scaled_normal_tail(x: float) -> float:
    """Φ(−x)·exp(x²/2) for x ≥ 0, to about 14 digits."""
    t = (x - _PIVOT) / (x + _PIVOT)
    series = 0.0
    for at in range(0, 22, 2):  # in pairs, which halves the chain of dependent steps
        series = series * (t * t) + (_TAIL_SERIES[at] * t + _TAIL_SERIES[at + 1])
    return series / (1.0 + x)
