"""The tables that ``predict`` and ``sample`` write."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from separatrix.cli.batches import Batch, model_tables, scored
from separatrix.cli.console import complain, counted
from separatrix.cli.decisions import with_estimated_prior
from separatrix.cli.description import first_feature
from separatrix.cli.files import paths_of
from separatrix.core.arrays import Ints
from separatrix.core.errors import warn
from separatrix.encoding.cells import spell
from separatrix.model.explanation import Explanation, explain
from separatrix.model.model import Model
from separatrix.model.scorecard import SCORECARD, points_at
from separatrix.tables import ReadOptions, Table, write_batches

_MOST_CONTRIBUTIONS = 1 << 22


def predictions(model: Model, batch: Batch, top: int = 0) -> pl.DataFrame:
    """The kept columns, ``prediction``, then ``p_<class>`` for each class, or else the scores.

    ``top`` contributions to the positive class's score follow, if any are wanted.
    """
    names = [spell(label) for label in model.classes.tolist()]
    if model.has_probabilities:
        values, headers = model.probabilities(batch.scores), [f"p_{name}" for name in names]
    else:
        values = model.final_scores(batch.scores)
        headers = ["score"] if values.shape[1] == 1 else [f"score_{name}" for name in names]
    columns = [
        class_column(model, "prediction", model.decide(batch.scores)),
        *map(pl.Series, headers, values.T),
    ]
    if model.estimator == SCORECARD:
        columns.append(pl.Series("points", points_at(model, batch.scores)))
    if top:
        columns += _explanations(model, batch.X, top).get_columns()
    return pl.DataFrame([*_renamed(batch.table.kept, {column.name for column in columns}), *columns])


def class_column(model: Model, name: str, positions: Ints) -> pl.Series:
    """Labels that are floats are whole numbers, and should read as the training file had them."""
    labels = [int(label) if isinstance(label, float) else label for label in model.classes.tolist()]
    return pl.Series(name, labels).gather(positions)


@contextmanager
def table_output(output: str, format: str | None, noun: str) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that writes batches to a file or stdout. ``noun`` is what each row is."""
    sizes = list[int]()
    with write_batches(output, format=format) as write:

        def add(frame: pl.DataFrame) -> None:
            write(frame)
            sizes.append(len(frame))

        yield add
    if output != "-":
        complain("done", f"Wrote {counted(sum(sizes), noun)} to {output}.")


def adapted(
    model: Model, tables: Iterator[Table], file: str, options: ReadOptions
) -> tuple[Model, Iterator[Table]]:
    """The model for the file's estimated class shares, and its tables, still unread. A pipe is kept whole."""
    if all(map(os.path.isfile, paths_of(file))) and model.encoding.named:
        first_pass = model_tables(model, file, options)
    else:
        held = list(tables)
        first_pass, tables = iter(held), iter(held)
    return with_estimated_prior(model, [batch.scores for batch in scored(model, first_pass)])[0], tables


def _renamed(kept: pl.DataFrame, ours: set[str]) -> list[pl.Series]:
    """A kept column gives way where its name is that of an output."""
    columns, taken = [], ours | set(kept.columns)
    for column in kept:
        name = column.name
        if name in ours:
            while name in taken:
                name = f"input_{name}"
            warn(f"The kept column {column.name!r} was written as {name!r}, since an output has its name.")
        columns.append(column.alias(name))
    return columns


def _explanations(model: Model, X: Any, top: int) -> pl.DataFrame:
    """For each row: ``baseline``, the ``top`` contributions and ``remainder``, which sum to the score."""
    from separatrix.training.folds import quiet_folds

    step = max(_MOST_CONTRIBUTIONS // model.encoding.n_columns, 1)
    with quiet_folds():  # scoring has already counted the odd cells
        parts = [
            _explanation_columns(model, explain(model, X[start : start + step]), top)
            for start in range(0, max(X.shape[0], 1), step)
        ]
    return pl.concat(parts)


def _explanation_columns(model: Model, why: Explanation, top: int) -> pl.DataFrame:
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
