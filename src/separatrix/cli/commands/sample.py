"""``separatrix sample``."""

from typing import Annotated

from separatrix.cli.files import require_writable
from separatrix.cli.options import ModelFile, OutputFormat, TableOutput, flag, require_seed
from separatrix.core.errors import InputError

_CELLS_A_BATCH = 1 << 21


def sample(
    model_file: ModelFile,
    *,
    rows: Annotated[int, flag("--rows -n", "How many rows. Default: 10.", "COUNT")] = 10,
    label: Annotated[
        str | None, flag("--class", "Just this class. Default: all, by their shares.", "CLASS")
    ] = None,
    seed: Annotated[int, flag("--seed", "Another gives other rows. Default: 0.", "INTEGER")] = 0,
    output: TableOutput = "-",
    output_format: OutputFormat = None,
) -> None:
    """Draw new rows, with their classes, from an lda or qda model."""
    import numpy as np
    import polars as pl

    from separatrix.cli.predictions import class_column, table_output
    from separatrix.model import generation
    from separatrix.model.by_class import class_position
    from separatrix.model.file import load_model

    if rows < 0:
        raise InputError(f"-n must be 0 or more, not {rows}.")
    require_seed(seed)
    if output != "-":
        require_writable(output, model_file)
    model, generator = load_model(model_file), np.random.default_rng(seed)
    chosen = None if label is None else model.classes[class_position(label, model.classes, "class")]
    names = [column.name for column in model.encoding.source_columns]
    target = model.source.target if model.source else "class"
    while target in names:
        target += "_"
    step = max(_CELLS_A_BATCH // len(names), 1)
    order = np.argsort(model.classes)
    with table_output(output, output_format, "row") as write:
        for start in range(0, max(rows, 1), step):
            values, labels = generation.sample(model, min(step, rows - start), generator, chosen)
            positions = order[np.searchsorted(model.classes, labels, sorter=order)]
            write(pl.DataFrame([*map(pl.Series, names, values.T), class_column(model, target, positions)]))
