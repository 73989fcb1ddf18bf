"""A formula's expressions as values. Each function is missing wherever its result would not be finite."""

import math
from collections.abc import Callable

import numpy as np

from separatrix.encoding.formula import Call, Expression, Name
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.exports.values import Value, apply, choose, constant, exp, is_missing, log, refusal, where

_LARGEST_EXPONENT = math.log(MAX_MAGNITUDE)


def computed(expression: Expression | str, read: Callable[[Name | Call], Value], target: str) -> Value:
    """``read`` gives a column, or whether it is among some levels. A refusal names ``target``."""
    if isinstance(expression, Name):
        return read(expression).within(MAX_MAGNITUDE)
    if not isinstance(expression, Call):
        return constant(float(expression))
    function, last = expression.function, expression.arguments[-1]
    if function == "in":
        return read(expression)
    if function == "cut":
        x, edges = computed(expression.arguments[0], read, target), np.array(expression.arguments[1:])
        bins = choose(np.array([np.nan, *range(1, len(edges)), np.nan])[:, None], [x.bucket(edges)])
        return where(is_missing(x), np.nan, bins)
    if function not in _FUNCTIONS:
        raise refusal(target, f"the function {function}", "Compute that term as a column, and fit again.")
    # On which side of a multiple of 0.1 a number falls is decided by bits that floor(a / b) has lost.
    if function in ("%%", "%/%") and not (isinstance(last, float) and (1024 * last).is_integer()):
        feature = f"{function} by anything but a constant such as 7 or 0.25"
        raise refusal(target, feature, "Compute that term as a column, and fit again.")
    operands = [computed(part, read, target) for part in expression.arguments]
    if function == "^" and last == 2:
        return apply("square", operands[0]).within(MAX_MAGNITUDE)
    value = _FUNCTIONS[function](*operands)
    return value.within(MAX_MAGNITUDE) if function in ("+", "-", "*", "/", "^") else value


def _given(condition: Value, value: Value) -> Value:
    return where(condition, value, np.nan)


def _either(condition: Value, chosen: Value | float, otherwise: Value | float, *tested: Value) -> Value:
    """A choice that has no answer where something ``tested`` has none."""
    return where(is_missing(sum(tested[1:], tested[0])), np.nan, where(condition, chosen, otherwise))


def _is_zero(x: Value) -> Value:
    return apply("equal", x, 0.0)


def _floor(x: Value) -> Value:
    return where(abs(x) < 2.0**52, apply("floor", x), x)  # some databases floor to a 64-bit integer


def _quotient(a: Value, b: Value) -> Value:
    return a / _given(abs(b) > 1 / MAX_MAGNITUDE, b)


def _whole_quotient(a: Value, b: Value) -> Value:
    """The quotient may have been rounded up to a whole number, which the exact remainder shows."""
    whole = _floor(_quotient(a.within(2.0**42), b))
    return where((a - whole * b) * b < 0.0, whole - 1.0, whole)


def _log(x: Value) -> Value:
    return log(_given(x > 0.0, x))


def _log_in(base: float, x: Value) -> Value:
    """Whole at the powers of the base, since it may be floored or compared."""
    value = _log(x) / math.log(base)
    nearest = _floor(value + 0.5)
    return where(abs(value - nearest) <= abs(nearest) * 4e-16, nearest, value)


def _power(a: Value, b: Value) -> Value:
    exponent = b * _log(abs(a))
    base = where(a > 0.0, a, _given(apply("equal", b, _floor(b)), a))
    power = apply("power", _given(abs(exponent) <= _LARGEST_EXPONENT, base), b)
    of_zero = where(b > 0.0, 0.0, where(_is_zero(b), 1.0, np.nan))
    return where(_is_zero(a), of_zero, _either(exponent < -_LARGEST_EXPONENT, 0.0, power, base))


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": _quotient,
    "^": _power,
    "%%": lambda a, b: a - _whole_quotient(a, b) * b,
    "%/%": _whole_quotient,
    "neg": lambda x: -x,
    "<": lambda a, b: _either(a < b, 1.0, 0.0, a, b),
    "<=": lambda a, b: _either(a <= b, 1.0, 0.0, a, b),
    ">": lambda a, b: _either(a > b, 1.0, 0.0, a, b),
    ">=": lambda a, b: _either(a >= b, 1.0, 0.0, a, b),
    "==": lambda a, b: _either(apply("equal", a, b), 1.0, 0.0, a, b),
    "!=": lambda a, b: _either(apply("equal", a, b), 0.0, 1.0, a, b),
    "&": lambda a, b: where(_is_zero(a), 0.0, where(_is_zero(b), 0.0, where(is_missing(a + b), np.nan, 1.0))),
    "|": lambda a, b: where(
        abs(a) > 0.0, 1.0, where(abs(b) > 0.0, 1.0, where(is_missing(a + b), np.nan, 0.0))
    ),
    "!": lambda x: _either(_is_zero(x), 1.0, 0.0, x),
    "abs": abs,
    "ceiling": lambda x: -_floor(-x),
    "cos": lambda x: 1.0 - apply("square", apply("sin", x * 0.5)) * 2.0,  # few runtimes have it in float64
    "exp": lambda x: exp(_given(x <= _LARGEST_EXPONENT, x)),
    "floor": _floor,
    "ifelse": lambda test, yes, no: _either(_is_zero(test), no, yes, test),
    "is.na": lambda x: where(is_missing(x), 1.0, 0.0),
    "log": _log,
    "log10": lambda x: _log_in(10, x),
    "log1p": lambda x: where(abs(x) < 1e-6, x - x * x * 0.5, _log(x + 1.0)),
    "log2": lambda x: _log_in(2, x),
    "pmax": lambda a, b: _either(a < b, b, a, a, b),
    "pmin": lambda a, b: _either(a < b, a, b, a, b),
    "sin": lambda x: apply("sin", x),
    "sqrt": lambda x: apply("sqrt", _given(x >= 0.0, x)),
}
