"""``separatrix predict``."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

from separatrix.cli.console import working
from separatrix.cli.files import require_writable
from separatrix.cli.options import (
    DataFile,
    DecisionFlags,
    ModelFile,
    OutputFormat,
    ReadingFlags,
    TableOutput,
    flag,
)
from separatrix.core.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from polars import DataFrame

    from separatrix.tables import Table

_TOP = 3


def predict(
    model_file: ModelFile,
    file: DataFile,
    *,
    output: TableOutput = "-",
    output_format: OutputFormat = None,
    keep: Annotated[
        list[str] | None, flag("--keep", "Columns to copy to the output, such as an id.", "A,B")
    ] = None,
    explain: Annotated[bool, flag("--explain", "Add the columns that moved each score most.")] = False,
    top: Annotated[int | None, flag("--top", f"How many --explain gives. Default: {_TOP}.", "COUNT")] = None,
    deciding: DecisionFlags,
    reading: ReadingFlags,
) -> None:
    """Predict each row's class, with its probabilities, in the order of the file."""
    from separatrix.cli.batches import model_tables, scored
    from separatrix.cli.decisions import Decisions
    from separatrix.cli.files import paths_of
    from separatrix.cli.formula_rows import with_blanks
    from separatrix.cli.predictions import adapted, predictions, table_output
    from separatrix.model.file import load_model

    _refuse_idle_flags(deciding, explain, top)
    if output != "-":
        require_writable(output, model_file, *paths_of(file))
    model = load_model(model_file)
    decisions = Decisions.for_model(deciding, model)
    model, tables = decisions.apply(model), model_tables(model, file, reading.options(), keep=keep or ())
    if decisions.estimates_prior:
        with working("Estimating the class shares"):
            model, tables = adapted(model, tables, file, reading.options())

    def predicted(tables: "Iterator[Table]") -> "Iterator[DataFrame]":
        return (predictions(model, batch, (top or _TOP) * explain) for batch in scored(model, tables))

    with (
        table_output(output, output_format, "prediction") as write,
        nullcontext() if output == "-" else working("Predicting"),
    ):
        for frame in with_blanks(model, tables, predicted):
            write(frame)


def _refuse_idle_flags(deciding: DecisionFlags, explain: bool, top: int | None) -> None:
    if top is not None and not (explain and top >= 1):
        raise InputError("--top is how many columns --explain gives. Give both, with a count of 1 or more.")
    if deciding.positive is not None and deciding.threshold is None and not (explain or deciding.prior):
        raise InputError("--positive names the class for --threshold or --explain. Add one, or leave it out.")
