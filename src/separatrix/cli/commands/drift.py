"""``separatrix drift``."""

from typing import Annotated

import typer

from separatrix.cli.console import show_json, working
from separatrix.cli.options import AsJson, DataFile, ModelFile, ReadingFlags, flag

_MOVED = 3


def drift(
    model_file: ModelFile,
    file: DataFile,
    *,
    fail: Annotated[bool, flag("--fail", f"Exit with status {_MOVED} if a column has moved.")] = False,
    reading: ReadingFlags,
    as_json: AsJson = False,
) -> None:
    """Rank the columns of a file by how far they have moved since training. It needs no labels."""
    from separatrix.cli.batches import drift_of
    from separatrix.model.file import load_model

    with working("Comparing"):
        found = drift_of(load_model(model_file, multilabel=True), file, reading.options())
    if as_json:
        show_json(found.to_dict())
    else:
        print(found)
    if fail and found.moved:
        raise typer.Exit(_MOVED)
