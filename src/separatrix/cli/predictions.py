"""The columns that ``predict`` writes."""

import os
from collections.abc import Iterator
from typing import Any

import polars as pl

from separatrix.cli.batches import Batch, model_tables, scored
from separatrix.cli.console import printable
from separatrix.cli.decisions import with_estimated_prior
from separatrix.cli.paths import paths_of
from separatrix.core.arrays import Ints
from separatrix.core.errors import InputError, warn
from separatrix.encoding.cells import spell
from separatrix.model.model import Model
from separatrix.tables import ReadOptions, Table


def predictions(model: Model, batch: Batch, top: int = 0, explained: Any = None) -> pl.DataFrame:
    """The kept columns, ``prediction``, then ``p_<class>`` for each class, or else the scores.

    ``top`` contributions to the score of the class ``explained`` follow, if any are wanted.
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
    if top:
        from separatrix.cli.explanations import explanations

        columns += explanations(model, batch.X, explained, top).get_columns()
    return pl.DataFrame([*_renamed(batch.table.kept, {column.name for column in columns}), *columns])


def class_column(model: Model, name: str, positions: Ints) -> pl.Series:
    """Labels that are floats are whole numbers, and should read as the training file had them."""
    labels = [int(label) if isinstance(label, float) else label for label in model.classes.tolist()]
    return pl.Series(name, labels).gather(positions)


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


def for_terminal(frame: pl.DataFrame, format: str | None) -> pl.DataFrame:
    """The frame with nothing in its text that a terminal would act on."""
    if format == "parquet":
        raise InputError("Parquet is not text. Write it to a file with -o, or into a pipe.")
    texts = (column for column in frame if column.dtype == pl.String)
    shown = (pl.Series(c.name, [cell and printable(cell) for cell in c], pl.String) for c in texts)
    return frame.with_columns(shown).rename(printable)
