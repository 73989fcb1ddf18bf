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
    top: Annotated[
        int | None,
        flag(
            "--top", f"Give just the likeliest classes; or so many with --explain (default: {_TOP}).", "COUNT"
        ),
    ] = None,
    reasons: Annotated[
        int | None, flag("--reasons", "Add the columns that most favoured the positive class.", "COUNT")
    ] = None,
    deciding: DecisionFlags,
    reading: ReadingFlags,
) -> None:
    """Predict each row's class, with its probabilities, in the order of the file."""
    from separatrix.cli.batches import model_tables, scored, usable_weights, weight_column
    from separatrix.cli.decisions import Decisions
    from separatrix.cli.files import paths_of
    from separatrix.cli.formula_rows import with_blanks
    from separatrix.cli.predictions import adapted, predictions, table_output
    from separatrix.evaluation.watch import Watch
    from separatrix.model.file import load_model

    _refuse_idle_flags(deciding, explain, top, reasons)
    if output != "-":
        require_writable(output, model_file, *paths_of(file))
    model = load_model(model_file, multilabel=True)
    if model.is_multilabel:
        from separatrix.cli.multilabel import refuse_flags

        refuse_flags(deciding, explain=explain, reasons=reasons)
    decisions = Decisions.for_model(deciding, model)
    tables = model_tables(model, file, reading.options(), optional=weight_column(model), keep=keep or ())
    model, watch = decisions.apply(model), Watch(model)
    if decisions.estimates_prior:
        with working("Estimating the class shares"):
            model, tables = adapted(model, tables, file, reading.options())

    def predicted(tables: "Iterator[Table]") -> "Iterator[DataFrame]":
        for batch in scored(model, tables):
            watch.add(batch.X, usable_weights(model, batch.table))
            yield predictions(model, batch, (top or _TOP) * explain, reasons or 0, 0 if explain else top or 0)

    with (
        table_output(output, output_format, "prediction") as write,
        nullcontext() if output == "-" else working("Predicting"),
    ):
        for frame in with_blanks(model, tables, predicted):
            write(frame)
        watch.warn(model)


def _refuse_idle_flags(deciding: DecisionFlags, explain: bool, top: int | None, reasons: int | None) -> None:
    if reasons is not None and reasons < 1:
        raise InputError("--reasons is how many to give for each row. Give a count of 1 or more.")
    if top is not None and top < 1:
        raise InputError(
            "--top is how many classes to give, or columns with --explain. Give a count of 1 or more."
        )
    if (
        deciding.positive is not None
        and deciding.threshold is None
        and not (explain or reasons or deciding.prior)
    ):
        raise InputError(
            "--positive names the class for --threshold, --explain or --reasons. Add one of those."
        )
