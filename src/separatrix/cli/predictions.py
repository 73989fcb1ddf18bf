"""The columns that ``predict`` writes."""

import polars as pl

from separatrix.cli.batches import Batch
from separatrix.cli.console import printable
from separatrix.encoding.cells import spell
from separatrix.errors import InputError, warn
from separatrix.model.model import Model


def predictions(model: Model, batch: Batch) -> pl.DataFrame:
    """The kept columns, ``prediction``, then ``p_<class>`` for each class, or else the scores."""
    classes = model.classes.tolist()
    names = [spell(label) for label in classes]
    # Class labels that are floats are whole numbers, and should read as the training file had them.
    labels = pl.Series("prediction", [int(c) if isinstance(c, float) else c for c in classes])
    if model.has_probabilities:
        values, headers = model.probabilities(batch.scores), [f"p_{name}" for name in names]
    else:
        values = model.final_scores(batch.scores)
        headers = ["score"] if values.shape[1] == 1 else [f"score_{name}" for name in names]
    columns = [labels.gather(model.decide(batch.scores)), *map(pl.Series, headers, values.T)]
    return pl.DataFrame([*_renamed(batch.table.kept, {"prediction", *headers}), *columns])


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
