"""``separatrix sample``."""

import sys
from typing import Annotated

from separatrix.cli.console import complain, counted
from separatrix.cli.destinations import require_writable
from separatrix.cli.options import ModelFile, OutputFormat, TableOutput, flag, require_seed
from separatrix.core.errors import InputError

_CELLS_A_BATCH = 1 << 21


def sample(
    model_file: ModelFile,
    *,
    rows: Annotated[int, flag("--rows", "-n", metavar="COUNT", help="How many rows. Default: 10.")] = 10,
    label: Annotated[
        str | None, flag("--class", metavar="CLASS", help="Just this class. Default: all, by their shares.")
    ] = None,
    seed: Annotated[int, flag("--seed", metavar="INTEGER", help="Another gives other rows. Default: 0.")] = 0,
    output: TableOutput = "-",
    output_format: OutputFormat = None,
) -> None:
    """Draw new rows, with their classes, from an lda or qda model."""
    import numpy as np
    import polars as pl

    from separatrix.cli.predictions import class_column, for_terminal
    from separatrix.model import generation
    from separatrix.model.by_class import class_position
    from separatrix.model.file import load_model
    from separatrix.tables import write_batches

    if rows < 0:
        raise InputError(f"-n must be 0 or more, not {rows}.")
    require_seed(seed)
    if output != "-":
        require_writable(output, model_file)
    model, generator = load_model(model_file), np.random.default_rng(seed)
    chosen = None if label is None else model.classes[class_position(label, model.classes, "--class")]
    names = [column.name for column in model.encoding.source_columns]
    target = model.source.target if model.source else "class"
    while target in names:
        target += "_"
    step, to_terminal = max(_CELLS_A_BATCH // len(names), 1), output == "-" and sys.stdout.isatty()
    order = np.argsort(model.classes)
    with write_batches(output, format=output_format) as write:
        for start in range(0, max(rows, 1), step):
            values, labels = generation.sample(model, min(step, rows - start), generator, chosen)
            positions = order[np.searchsorted(model.classes, labels, sorter=order)]
            frame = pl.DataFrame([*map(pl.Series, names, values.T), class_column(model, target, positions)])
            write(for_terminal(frame, output_format) if to_terminal else frame)
    if output != "-":
        complain("done", f"Wrote {counted(rows, 'row')} to {output}.")
