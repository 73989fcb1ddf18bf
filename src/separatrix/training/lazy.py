"""Prediction on Dask collections, which computes nothing until it is asked to."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from separatrix.core.arrays import Array
from separatrix.model.model import Model
from separatrix.training.dask_parts import by_whole_rows


def lazily(model: Model, method: str, X: Any) -> Any:
    """A Dask array of what ``method`` gives, with one chunk for each of X's.

    ``method`` is "decision_function", "predict", "predict_proba" or "predict_log_proba".
    """
    X = by_whole_rows(X)
    is_array = hasattr(X, "chunks")
    if is_array and X.shape[1] != model.encoding.n_columns and not np.isnan(X.shape[1]):
        model.encoding.encode(np.empty((0, X.shape[1])), owner=model.estimator)  # raises the usual error
    classes = len(model.classes)
    is_flat = method == "predict" or (method == "decision_function" and classes == 2)
    empty = np.empty((0,) if is_flat else (0, classes), model.classes.dtype if method == "predict" else float)
    work = partial(_on_block, partial(_apply, model, method), empty)
    if is_array:
        shape = {"drop_axis": 1, "chunks": X.chunks[:1]} if is_flat else {"chunks": (X.chunks[0], (classes,))}
        return da.map_blocks(work, X, meta=empty, **shape)
    return X.map_partitions(work, meta=empty, enforce_metadata=False)


def _on_block(apply: Callable[[Any], Array], empty: Array, block: Any) -> Array:
    return apply(block) if block.shape[0] else empty


def _apply(model: Model, method: str, block: Any) -> Array:
    scores = model.scores(block)
    if method == "predict":
        return np.asarray(model.classes[model.decide(scores)])
    if method == "decision_function":
        scores = model.final_scores(scores)
        return scores[:, 0] if scores.shape[1] == 1 else scores
    return model.probabilities(scores) if method == "predict_proba" else model.log_probabilities(scores)
