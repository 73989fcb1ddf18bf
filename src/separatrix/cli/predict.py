"""``separatrix predict``."""

import sys
from contextlib import nullcontext
from typing import Annotated

from separatrix.cli.console import complain, counted, working
from separatrix.cli.destinations import require_writable
from separatrix.cli.options import DataFile, ModelFile, ReadingFlags, flag


def predict(
    model_file: ModelFile,
    file: DataFile,
    *,
    output: Annotated[
        str, flag("--output", "-o", metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl. Default: stdout.")
    ] = "-",
    output_format: Annotated[
        str | None,
        flag("--output-format", metavar="NAME", help="csv, tsv, parquet or jsonl, whatever the name."),
    ] = None,
    keep: Annotated[
        list[str] | None, flag("--keep", metavar="A,B", help="Columns to copy to the output, such as an id.")
    ] = None,
    reading: ReadingFlags,
) -> None:
    """Predict each row's class, with its probabilities, in the order of the file."""
    from separatrix.cli.batches import model_tables, scored
    from separatrix.cli.predictions import for_terminal, predictions
    from separatrix.model.file import load_model
    from separatrix.tables import write_batches

    if output != "-":
        require_writable(output, model_file, file)
    model, rows = load_model(model_file), 0
    to_terminal = output == "-" and sys.stdout.isatty()
    tables = model_tables(model, file, reading.options(), keep=keep or ())
    with (
        write_batches(output, format=output_format) as write,
        nullcontext() if output == "-" else working("Predicting"),
    ):
        for batch in scored(model, tables):
            frame = predictions(model, batch)
            write(for_terminal(frame, output_format) if to_terminal else frame)
            rows += len(frame)
    if output != "-":
        complain("done", f"Wrote {counted(rows, 'prediction')} to {output}.")
