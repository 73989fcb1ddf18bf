"""R's ``bs``, ``ns`` and ``poly``. Each is kept as polynomials between knots, so all are scored alike."""

from dataclasses import dataclass
from math import factorial
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import row
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.formula.expression import Expression, sources_of, values_of
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.record import Record, require

_ROWS_IN_CACHE = 1 << 12
_NEAR = 0.01  # of the range; so little beyond a boundary knot is not worth a notice


@dataclass(frozen=True, eq=False)
class Curve(Record):
    """Several functions of one number x, with ``coefficients`` of shape (pieces, powers, terms).

    x lies in the piece ``searchsorted(knots, x, "right")``, whose polynomial is in the distance from the
    knot before it. The first piece has none, and measures from the first knot.
    """

    label: str
    expression: Expression
    knots: Floats
    coefficients: Floats

    def __post_init__(self) -> None:
        knots, shape = self.knots, self.coefficients.shape
        require(knots.ndim == 1 and len(knots) and (np.diff(knots) > 0).all(), "a curve lacks knots")
        require(len(shape) == 3 and shape[0] == len(knots) + 1 and all(shape), "a curve lacks pieces")
        require(np.isfinite(knots).all() and np.isfinite(self.coefficients).all(), "a curve is not finite")

    @property
    def names(self) -> list[str]:
        """Of its terms, such as ``bs(age, df=4)[1]``."""
        return [f"{self.label}[{number + 1}]" for number in range(self.coefficients.shape[2])]

    def values(self, rows: LocatedFrame) -> Floats:
        """Shape (rows, terms)."""
        x = values_of(self.expression, rows, self.label)
        terms = np.empty((len(x), self.coefficients.shape[2]))
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(x), _ROWS_IN_CACHE):
                terms[start : start + _ROWS_IN_CACHE] = self.at(x[start : start + _ROWS_IN_CACHE])
        if not max(terms.max(initial=0), -terms.min(initial=0)) <= MAX_MAGNITUDE:
            at = int((np.abs(terms) <= MAX_MAGNITUDE).all(axis=1).argmin())
            raise InputError(
                f"{self.label} overflows in "
                + row(rows.first_row + at)
                + f", at {x[at]:g}. Correct that cell.",
                kind="too-large",
            )
        if not rows.training and self._bends_beyond(x):
            warn(
                f"Some values lie beyond the boundary knots of {self.label}, {self.knots[0]:g} and "
                f"{self.knots[-1]:g}, where its end pieces were continued. ns() stays straight there.",
                kind="beyond-knots",
                column=sources_of(self.expression)[0],
            )
        return terms

    def at(self, x: Floats) -> Floats:
        """The terms at these values, by Horner's rule."""
        pieces = self.knots.searchsorted(x, "right")
        distances = (x - self.knots[np.maximum(pieces - 1, 0)])[:, None]
        terms = self.coefficients[:, -1].take(pieces, axis=0)
        for power in range(self.coefficients.shape[1] - 2, -1, -1):
            terms *= distances
            terms += self.coefficients[:, power].take(pieces, axis=0)
        return terms

    def _bends_beyond(self, x: Floats) -> bool:
        low, high = self.knots[[0, -1]]
        is_curved = low < high and self.coefficients[[0, -1], 2:].any()
        return bool(is_curved and (np.abs(x - (low + high) / 2) > (0.5 + _NEAR) * (high - low)).any())


def polynomial(x: Floats, degree: int, *, raw: bool) -> tuple[Floats, Floats]:
    """The knots and coefficients of powers of x: raw, or orthonormal over these values and a constant.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> Curve("poly", 0.0, *polynomial(x, 2, raw=False)).at(x).round(3).T.tolist()
    [[-0.707, 0.0, 0.707], [0.408, -0.816, 0.408]]
    """
    origin, powers = 0.0 if raw else float(x.mean()), np.eye(degree + 1)
    if not raw:  # Stieltjes' recurrence, on the values and on the coefficients side by side
        x = x - origin
        powers[0] /= np.sqrt(len(x))
        before, values = np.zeros(len(x)), np.full(len(x), powers[0, 0])
        length = 0.0
        for power in range(degree):
            centre = (x * values) @ values
            following = (x - centre) * values - length * before
            powers[power + 1] = (
                np.roll(powers[power], 1) - centre * powers[power] - length * powers[power - 1]
            )
            length = float(np.linalg.norm(following))
            powers[power + 1] /= length
            before, values = values, following / length
    return np.array([origin]), np.array([powers[1:].T] * 2)


def spline(
    inner: Floats, ends: Floats, degree: int, *, natural: bool, intercept: bool
) -> tuple[Floats, Floats]:
    """The knots and coefficients of B-splines, or of the ``natural`` ones, straight beyond the ``ends``."""
    from scipy.interpolate import BSpline

    padded = np.concatenate([[ends[0]] * (degree + 1), inner, [ends[1]] * (degree + 1)])
    splines: Any = BSpline(padded, np.eye(len(inner) + degree + 1)[:, int(not intercept) :], degree)
    knots = np.unique(padded)
    origins = np.concatenate([knots[:1], knots])
    pieces = np.stack([splines(origins, power) / factorial(power) for power in range(degree + 1)], axis=1)
    if natural:
        # Householder's reflections choose the same basis as R's. Adding zero clears the sign of any -0.
        pieces = pieces @ np.linalg.qr(pieces[[0, -1], 2].T + 0.0, mode="complete").Q[:, 2:]
        pieces[[0, -1], 2:] = 0
    return knots, pieces


def quantile_knots(x: Floats, count: int, ends: Floats) -> Floats:
    """So many inner knots at quantiles. As in R, those that fall on an end move an eighth of the way in."""
    ordered = np.sort(x)  # far quicker than selecting several quantiles
    below, share = np.divmod((len(x) - 1) * (np.arange(1, count + 1) / (count + 1)), 1)
    lower, upper = (ordered.take(below.astype(np.intp) + step, mode="clip") for step in (0, 1))
    knots = lower + share * (upper - lower)
    for end in ends:
        if len(others := knots[knots != end]):
            knots[knots == end] += (others[np.abs(others - end).argmin()] - end) / 8
    return np.asarray(knots)
