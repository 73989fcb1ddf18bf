"""The memory of L-BFGS, as plain functions that a kernel can compile too.

Nocedal's two loops are each a triangular solve with the pairs' products. The inverse of that triangle is
kept, since it loses a pair by losing a row and a column, and so the pairs need no order.
"""

from typing import NamedTuple

import numpy as np

from separatrix.core.arrays import Array


class Pairs(NamedTuple):
    """The last moves, the changes of gradient that they brought, and each move times its change."""

    moves: Array
    changes: Array
    products: Array
    inverse: Array


def no_pairs(most: int, size: int, dtype: type[np.floating]) -> Pairs:
    """Room for so many."""
    steps = np.zeros((2, most, size), dtype)
    return Pairs(steps[0], steps[1], np.zeros(most, dtype), np.zeros((most, most), dtype))


def admit(pairs: Pairs, count: int, old: tuple[Array, Array], new: tuple[Array, Array]) -> float:
    """Add the step between two of (θ, gradient), after ``count`` others. Returns one over its product."""
    slot = count % len(pairs.moves)
    np.subtract(new[0], old[0], pairs.moves[slot])
    np.subtract(new[1], old[1], pairs.changes[slot])
    return link(pairs, count)


def link(pairs: Pairs, count: int) -> float:
    """The same, for a pair that is in its place already."""
    slot, inverse = count % len(pairs.moves), pairs.inverse
    products = np.dot(pairs.moves, pairs.changes[slot])
    inverse[slot if count else 0 : slot + 1 if count else len(inverse)] = 0
    own = pairs.products[slot] = products[slot]
    ease = 1 / own if own > 0 else 0
    products = np.dot(inverse, products)
    for at in range(len(products)):
        inverse[at, slot] = -ease * products[at]
    inverse[slot, slot] = ease
    return float(ease)


def first_loop(pairs: Pairs, descent: Array) -> Array:
    """Leave in ``descent`` what the preconditioner must solve with. Returns the second loop's ``shares``."""
    shares: Array = np.dot(pairs.inverse, np.dot(pairs.moves, descent))
    descent -= np.dot(shares, pairs.changes)
    return shares


def second_loop(pairs: Pairs, shares: Array, solution: Array) -> Array:
    """What the preconditioner's ``solution`` lacks of the step."""
    shares = pairs.products * shares - np.dot(pairs.changes, solution)
    lack: Array = np.dot(np.dot(shares, pairs.inverse), pairs.moves)
    return lack
