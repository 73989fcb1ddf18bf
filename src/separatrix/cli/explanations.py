"""The columns that ``predict --explain`` adds."""

from typing import Any

import numpy as np
import polars as pl

from separatrix.model.explanation import Explanation, explain
from separatrix.model.model import Model
from separatrix.training.folds import quiet_folds

_MOST_CONTRIBUTIONS = 1 << 22


def explanations(model: Model, X: Any, label: Any, top: int) -> pl.DataFrame:
    """For each row: ``baseline``, the ``top`` contributions and ``remainder``, which sum to the score."""
    step = max(_MOST_CONTRIBUTIONS // model.encoding.n_columns, 1)
    with quiet_folds():  # scoring has already counted the odd cells
        parts = [
            _columns(model, explain(model, X[start : start + step], label=label), top)
            for start in range(0, max(X.shape[0], 1), step)
        ]
    return pl.concat(parts)


def _columns(model: Model, why: Explanation, top: int) -> pl.DataFrame:
    leading = why._leading(top)
    values = np.take_along_axis(why.contributions, leading, axis=1)
    labels = why.labels.astype(np.int64) if why.labels.dtype.kind == "f" else why.labels
    columns = [
        pl.Series("explained_class", labels.tolist()),
        pl.Series("explained_score", why.scores),
        pl.Series("baseline", why.baseline),
    ]
    names = pl.Series(why.columns) if (first := first_feature(model)) is None else None
    for rank, (positions, sizes) in enumerate(zip(leading.T, values.T, strict=True), 1):
        named = pl.Series(positions + (first or 0)) if names is None else names.gather(positions)
        columns += [named.alias(f"column_{rank}"), pl.Series(f"contribution_{rank}", sizes)]
    np.put_along_axis(why.contributions, leading, 0.0, axis=1)
    return pl.DataFrame([*columns, pl.Series("remainder", why.contributions.sum(axis=1))])


def first_feature(model: Model) -> int | None:
    """The index of the first feature of a model fitted to LIBSVM text; None for any other."""
    formats = model.source.formats if model.source else ()
    return next((form.first_index or 0 for form in formats if form.kind == "sparse"), None)
