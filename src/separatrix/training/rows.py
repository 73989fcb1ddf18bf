"""A table's labelled rows and their weights, for streams and the command line alike."""

from collections.abc import Collection, Sequence

import polars as pl

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError, warn
from separatrix.encoding import check_weights
from separatrix.tables import Table
from separatrix.tables.table import nameless


def with_labels(table: Table) -> tuple[Table, int]:
    """The rows that have a label, and the number of those that have none."""
    labels = nameless(table.frame[table.target or ""])
    if not labels.has_nulls():
        return table, 0
    return table.filter(labels.is_not_null().to_numpy()), labels.null_count()


def require_labelled(file: str, target: str, rows: int, unlabelled: int) -> None:
    """Refuse a file with no labelled row, and say how many others were left out."""
    if not rows:
        raise InputError(
            f"No row of {file} has a label in column {target!r}. Check the target."
            if unlabelled
            else f"{file} has a header but no rows. Check the step that wrote it.",
            kind="no-rows",
            column=target if unlabelled else None,
        )
    if unlabelled:
        warn(
            f"Left out {unlabelled:,} row{'s' * (unlabelled != 1)} with no label in column {target!r}.",
            kind="unlabelled",
            column=target,
        )


def row_weights(table: Table, column: str | None, *, part: bool) -> Floats | None:
    """A column as weights. Only a ``part`` of a file may have no weight at all."""
    if column is None:
        return None
    cells = table.frame[column]
    if cells.dtype.is_temporal():
        raise InputError(f"The weight {column!r} holds dates. Name a column of numbers.", column=column)
    return check_weights(cells.to_numpy(), len(table), part=part)


def feature_frame(table: Table, features: Sequence[str], categorical: Collection[str]) -> pl.DataFrame:
    """These columns. Levels such as 2 and 10 become integers, so that they sort as they would in a frame."""
    columns = (table.frame[name] for name in features)
    return pl.DataFrame([_in_numeric_order(c) if c.name in categorical else c for c in columns])


def _in_numeric_order(levels: pl.Series) -> pl.Series:
    if isinstance(levels.dtype, pl.Enum):
        return levels
    whole = levels.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(levels) else levels
