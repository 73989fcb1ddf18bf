"""A table's labelled rows and their weights, for training and for evaluation alike."""

from separatrix.arrays import Floats
from separatrix.cli.console import counted
from separatrix.encoding import check_weights
from separatrix.errors import InputError, warn
from separatrix.tables import Table


def with_labels(table: Table) -> tuple[Table, int]:
    """The rows that have a label, and the number of those that have none."""
    labels = table.frame[table.target or ""]
    if not labels.has_nulls():
        return table, 0
    return table.filter(labels.is_not_null().to_numpy()), labels.null_count()


def require_labelled(file: str, target: str, rows: int, unlabelled: int) -> None:
    """Refuse a file with no labelled row, and say how many others were left out."""
    if not rows:
        raise InputError(
            f"No row of {file} has a label in column {target!r}. Check --target."
            if unlabelled
            else f"{file} has a header but no rows. Check the step that wrote it."
        )
    if unlabelled:
        warn(f"Left out {counted(unlabelled, 'row')} with no label in column {target!r}.")


def row_weights(table: Table, column: str | None, *, part: bool) -> Floats | None:
    """A column as weights. Only a ``part`` of a file may have no weight at all."""
    if column is None:
        return None
    cells = table.frame[column]
    if cells.dtype.is_temporal():
        raise InputError(f"--weight names {column!r}, which holds dates. Name a column of numbers.")
    return check_weights(cells.to_numpy(), len(table), part=part)
