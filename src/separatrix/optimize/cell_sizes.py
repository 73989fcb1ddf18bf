"""A unit for each column that outliers hardly move."""

import numpy as np

from separatrix.blocks.base import Csr
from separatrix.core.arrays import Floats


def typical_sizes(matrix: Csr, otherwise: float = 1.0) -> Floats:
    """The geometric mean of each column's non-zero magnitudes, or ``otherwise`` where it has none."""
    is_set, width = matrix.data != 0, matrix.shape[1]
    columns = matrix.indices[is_set]
    counts = np.bincount(columns, minlength=width)
    logs = np.bincount(columns, np.log(np.abs(matrix.data[is_set])), width)
    return np.where(counts > 0, np.exp(logs / np.maximum(counts, 1)), otherwise)


def robust_units(cells: Floats, *, centred: bool) -> tuple[Floats, Floats]:
    """Each column's median (zero unless ``centred``), and the median distance of the cells that differ."""
    centre = np.median(cells, axis=0) if centred else np.zeros(cells.shape[1])
    distances = np.sort(np.abs(cells - centre), axis=0)
    middle = (np.count_nonzero(distances == 0, axis=0) + len(cells) - 1) // 2
    units = distances[middle, np.arange(cells.shape[1])]
    return centre, np.where(units > 0, units, 1.0)
