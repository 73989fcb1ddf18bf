"""A unit for each column that outliers hardly move and that needs no centring, so sparse stays sparse."""

import numpy as np

from separatrix.arrays import Floats
from separatrix.blocks.base import Csr


def typical_sizes(matrix: Csr, otherwise: float = 1.0) -> Floats:
    """The geometric mean of each column's non-zero magnitudes, or ``otherwise`` where it has none."""
    is_set, width = matrix.data != 0, matrix.shape[1]
    columns = matrix.indices[is_set]
    counts = np.bincount(columns, minlength=width)
    logs = np.bincount(columns, np.log(np.abs(matrix.data[is_set])), width)
    return np.where(counts > 0, np.exp(logs / np.maximum(counts, 1)), otherwise)
