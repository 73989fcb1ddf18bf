"""The truth tables of logic gates, as data sets."""

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing

_OUTPUTS = {"not": (1, 0), "and": (0, 0, 0, 1), "or": (0, 1, 1, 1), "xor": (0, 1, 1, 0)}


def logic_gate(name: str) -> tuple[Floats, Ints]:
    """X and y of "not", "and", "or" or "xor". XOR alone is not linearly separable.

    >>> import separatrix as sx
    >>> X, y = sx.logic_gate("xor")
    >>> X.tolist(), y.tolist()
    ([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], [0, 1, 1, 0])
    """
    outputs = _OUTPUTS.get(name.lower()) if isinstance(name, str) else None
    if outputs is None:
        raise InputError(f"The gate must be one of {listing(list(_OUTPUTS))}, not {name!r}.")
    inputs = [[0], [1]] if len(outputs) == 2 else [[0, 0], [0, 1], [1, 0], [1, 1]]
    return np.array(inputs, np.float64), np.array(outputs)
