"""What the learners that count mistakes share."""

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.datasets import Chunk
from separatrix.model.scorers import LinearScorer


def recentred_scorer(coefficients: Floats, bias: Floats, centre: Floats, offsets: Floats) -> LinearScorer:
    """``(x − centre)·coefficientsᵀ + bias``, centring only the terms that have ``offsets``, so that sparse
    rows stay sparse when they are scored."""
    kept = np.where(offsets != 0, centre, 0)
    return LinearScorer(coefficients, bias - coefficients @ (centre - kept), "none", kept)


def training_error(rows: Chunk, scorer: LinearScorer) -> float:
    """The weight of the rows that ``predict`` would get wrong."""
    scores = scorer.scores(rows.X)
    predicted = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
    return float(rows.row_weights @ (predicted != rows.labels))
