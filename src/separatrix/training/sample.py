"""A few of the user's own rows, which stand for all of them."""

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import DenseBlock
from separatrix.datasets import Census, Chunk, Response
from separatrix.datasets.sampling import class_rates, sample_rows
from separatrix.training.inputs import LabelledRows

SAMPLED_ROWS = 4096


def sample_of(rows: LabelledRows, count: int) -> LabelledRows:
    """A copy of about ``count`` rows, with no class left thin, weighted to stand for the user's weights."""
    given = rows.response.given_weights
    response = Response(rows.labels, rows.weights if given is None else given)
    if len(response) <= count and rows.groups is None and (type(rows.X) is np.ndarray or sp.issparse(rows.X)):
        weights = None if response.weights is None else response.weights.copy()
        return LabelledRows(rows.X.copy(), rows.classes, Response(rows.labels.copy(), weights))
    chunk = Chunk(DenseBlock(np.arange(len(response))[:, None]), response)
    if len(chunk) > count:
        chunk = sample_rows(chunk, class_rates(Census.of(chunk, len(rows.classes)), count))
    return replace(rows.take(chunk.X.stored()[:, 0]), response=chunk.response)


def cells_a_row(rows: LabelledRows) -> float:
    """How many values each row stores."""
    X = rows.X
    if isinstance(X, dict):
        return len(X)
    return X.nnz / X.shape[0] if sp.issparse(X) else math.prod(X.shape[1:])
