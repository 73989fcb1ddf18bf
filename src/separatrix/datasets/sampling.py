"""Seeded, unbiased samples of rows."""

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.datasets.chunk import Census, Chunk


def uniforms(count: int, seed: int) -> Floats:
    """The same ``count`` numbers in [0, 1) for the same seed."""
    return np.random.Generator(np.random.SFC64(seed)).random(count)


def class_rates(census: Census, rows: int) -> Floats:
    """Each class's chance of selection for a unit of weight, such that no rare class is left thin."""
    wanted = np.maximum(rows * census.prior, rows / (4 * census.classes))
    return np.divide(
        wanted, census.class_weights, out=np.zeros(len(wanted)), where=census.class_weights > 1e-300
    )


def sample_rows(chunk: Chunk, rates: Floats) -> Chunk:
    """Keep each row with chance ``rate × weight``, reweighted so that every sum keeps its expectation."""
    generator = np.random.Generator(np.random.SFC64([chunk.start, len(chunk)]))
    if chunk.weights is None and rates.max() < 0.5:
        # Jumping between candidates draws a number for each of them rather than for each row.
        top = float(rates.max())
        jumps = generator.standard_exponential(int(1.1 * top * len(chunk)) + 64)
        jumps /= -np.log1p(-top)
        rows = np.minimum(jumps, len(chunk), out=jumps).astype(np.intp)
        rows[1:] += 1
        rows = rows[: np.searchsorted(np.cumsum(rows, out=rows), len(chunk))]
        if rates.min() < top * (1 - 1e-9):
            rows = rows[generator.random(len(rows)) * top < rates[chunk.labels[rows]]]
    else:
        rows = np.flatnonzero(generator.random(len(chunk)) < rates[chunk.labels] * chunk.row_weights)
    kept = chunk.take(rows)
    return kept.responding(weights=np.maximum(kept.row_weights, 1 / rates[kept.labels]))


def sample_by_importance(importance: Floats, budget: float, draws: Floats) -> tuple[Ints, Floats]:
    """About ``budget`` rows, chosen in proportion to importance, and the factor that unbiases each."""
    total = float(importance.sum())
    if not total > 0:
        return np.zeros(0, np.intp), np.zeros(0)
    level = total / budget
    for _ in range(4):  # rows above the level are certain, which frees budget for the others
        certain = importance >= level
        rest = float(importance.sum(where=~certain))
        level = max(rest / max(budget - np.count_nonzero(certain), 1.0), 1e-3 * total / len(importance))
    rows = np.flatnonzero(draws * level < importance)
    return rows, np.maximum(1.0, level / importance[rows])
