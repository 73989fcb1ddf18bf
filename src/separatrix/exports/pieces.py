"""Terms that are piecewise polynomials, and products of such: levels, bins, curves and interactions.

Weights are multiplied in beforehand, so a row costs one look-up for each power, however many terms there are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Floats, Ints
from separatrix.encoding.inputs import Matrix
from separatrix.exports.values import Value, choose, horner


class Pieces(NamedTuple):
    """Terms that are polynomials in ``x`` on each of several ``pieces``, or constants if there is no x.

    ``piece`` is each row's, unless there is only one. ``coefficients`` has a row for each piece and power,
    and a column for each term.
    """

    piece: Value | None
    pieces: int
    coefficients: Matrix
    x: Value | None = None


def quantity(x: Value) -> Pieces:
    """One term, which is x."""
    return Pieces(None, 1, np.array([[0.0], [1.0]]), x)


def indicators(piece: Value, terms: Ints, width: int) -> Pieces:
    """Each piece switches on one of ``width`` terms."""
    return Pieces(piece, len(terms), sp.eye_array(width, format="csr")[terms])


def curve(x: Value, piece: Value, origins: Floats, coefficients: Floats) -> Pieces:
    """Coefficients of shape (pieces, powers, terms) act on x less each piece's origin."""
    count, powers, width = coefficients.shape
    inside = x - choose(origins[:, None], [piece]) if powers > 1 else None
    return Pieces(piece, count, coefficients.reshape(-1, width), inside)


def between_knots(x: Value, knots: Floats, coefficients: Floats) -> Pieces:
    """A ``curve`` whose pieces are measured from the knot before them, or else from the first."""
    return curve(x, x.bucket(knots), np.pad(knots, (1, 0), "edge"), coefficients)


def product_times(factors: Sequence[Pieces], weights: Floats) -> Value:
    """The terms are all products of one term of each factor, with those of the first varying fastest."""
    table = weights.reshape(*(factor.coefficients.shape[1] for factor in reversed(factors)), -1)
    for factor in factors:  # each turns its axis of terms into two at the front, of pieces and of powers
        table = np.moveaxis(table, -2, 0)
        product = factor.coefficients @ table.reshape(len(table), -1)
        table = product.reshape(factor.pieces, -1, *table.shape[1:])
    return _evaluated(table, factors[::-1], [])


def _evaluated(table: Floats, factors: Sequence[Pieces], pieces: list[Value]) -> Value:
    """``table`` has an axis for each of the ``pieces``, then those of each factor, then one of forms."""
    if not factors:
        return choose(table, pieces)
    first, *others = factors
    if first.piece is None:
        table = table.squeeze(len(pieces))
    else:
        pieces = [*pieces, first.piece]
    by_power = [_evaluated(part, others, pieces) for part in np.moveaxis(table, len(pieces), 0)]
    return by_power[0] if first.x is None else horner(by_power, first.x)
