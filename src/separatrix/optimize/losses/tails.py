"""How losses are kept exact in their tails: what the NumPy versions and the kernels share."""

from typing import TypeVar

from separatrix.core.arrays import Floats

LEAST_CURVATURE = 1e-10
"""A badly wrong row has slope but, after rounding, no curvature. This floor keeps Newton's step finite."""
FAR = 8.0  # beyond this, φ/Φ + m has lost two digits, and the continued fraction needs few terms
_DEPTH = 20

Values = TypeVar("Values", float, Floats)


def far_excess(x: Values) -> Values:
    """``φ(x)/Φ(−x) − x`` by Laplace's continued fraction, with no subtraction."""
    denominator = x
    for level in range(_DEPTH, 1, -1):
        denominator = x + level / denominator
    return 1 / denominator
