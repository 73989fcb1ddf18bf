"""A few of the user's own rows, which stand for all of them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import DenseBlock
from separatrix.blocks.sparse import csr_view
from separatrix.core.arrays import Ints
from separatrix.datasets import Census, Chunk, Response
from separatrix.datasets.sampling import class_rates, sample_rows
from separatrix.encoding.series import is_from
from separatrix.training.inputs import LabelledRows

SAMPLED_ROWS = 4096


def sample_of(rows: LabelledRows, count: int) -> LabelledRows:
    """A copy of about ``count`` rows, with no class left thin, weighted to stand for the user's weights."""
    positions, weighted = sampled_positions(rows, count)
    if (
        len(rows.response) <= count
        and rows.groups is None
        and (type(rows.X) is np.ndarray or sp.issparse(rows.X))
    ):
        return LabelledRows(_copied(rows), rows.classes, weighted)
    taken = rows.take(positions)
    # Asked for every row, pandas gives a view, of arrays that may be the user's.
    is_view = len(positions) == len(rows.response) and is_from("pandas", taken.X, "DataFrame", "Series")
    return replace(taken, X=taken.X.copy() if is_view else taken.X, response=weighted)


def sampled_positions(rows: LabelledRows, count: int) -> tuple[Ints, Response]:
    """Where the rows of such a sample are, and their response."""
    given = rows.response.given_weights
    response = Response(rows.labels, rows.weights if given is None else given)
    if len(response) <= count:
        return np.arange(len(response)), response.copy()
    chunk = Chunk(
        DenseBlock(np.arange(len(response), dtype=np.min_scalar_type(len(response)))[:, None]), response
    )
    chunk = sample_rows(chunk, class_rates(Census.of(chunk, len(rows.classes)), count))
    return chunk.X.stored()[:, 0].astype(np.intp), chunk.response


def _copied(rows: LabelledRows) -> Any:
    if type(X := rows.X) is np.ndarray:
        return rows.copy_of(X)
    if getattr(X, "format", None) != "csr":
        return X.copy()
    return csr_view(X.data.copy(), X.indices.copy(), X.indptr.copy(), X.shape[1])


def cells_a_row(rows: LabelledRows) -> float:
    """How many values each row stores."""
    X = rows.X
    if isinstance(X, dict):
        return len(X)
    return X.nnz / X.shape[0] if sp.issparse(X) else math.prod(X.shape[1:])
