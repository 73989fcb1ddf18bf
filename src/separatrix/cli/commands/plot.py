"""``separatrix plot``."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any

import typer

from separatrix.cli.console import say, show_json, working
from separatrix.cli.files import require_writable, unused_name
from separatrix.cli.options import AsJson, LabelFlags, ReadingFlags, flag
from separatrix.core.atomic import atomic_write
from separatrix.core.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Callable

    from separatrix.cli.report.pictures import View

_PAIRED = ("data-space", "weight-space", "hulls", "lifted", "multiclass")
_WITH_COLUMNS = (*_PAIRED, "gaussians")
_OF_ROWS = (*_PAIRED, "roc", "precision-recall", "reliability", "confusion", "cost", "drift")
_OF_MODEL = ("coefficients", "effects", "path", "convergence", "gaussians")
KINDS = (*_OF_ROWS, *_OF_MODEL, "losses")
_KIND_HELP = (
    f"With MODEL and FILE: {', '.join(_OF_ROWS)}. With MODEL: {', '.join(_OF_MODEL)}. With neither: losses. "
    "Default: data-space, or without FILE, coefficients or effects."
)


def plot(
    model_file: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="A model file.")] = None,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="Labelled rows; - for standard input.")
    ] = None,
    *,
    kind: Annotated[str | None, flag("--kind", _KIND_HELP, "NAME")] = None,
    output: Annotated[
        str | None, flag("--output -o", "A .png, .svg or .pdf. Default: KIND.png.", "FILE")
    ] = None,
    columns: Annotated[list[str] | None, flag("--columns", "The two numeric columns to draw.", "A,B")] = None,
    projection: Annotated[
        str | None, flag("--projection", "fisher, to see all columns in data-space.", "NAME")
    ] = None,
    labels: LabelFlags,
    reading: ReadingFlags,
    as_json: AsJson = False,
) -> None:
    """Draw a model: its boundary among the rows, its ROC curve, its coefficients and more."""
    kind = _kind(kind, model_file, file)
    if columns and kind not in _WITH_COLUMNS:
        raise InputError(f"--columns is for {', '.join(_WITH_COLUMNS)}, not {kind}. Leave it out.")
    if projection not in (None, "fisher"):
        raise InputError(f"--projection takes fisher, not {projection!r}.")
    if projection and (kind != "data-space" or columns):
        raise InputError("--projection is for --kind data-space without --columns. Leave one out.")
    output = unused_name(f"{kind}.png") if output is None else output
    require_writable(output, *filter(None, (model_file, file)))
    if (format := PurePath(output).suffix[1:].lower()) not in ("png", "svg", "pdf"):
        raise InputError(f"-o {output!r} must end in .png, .svg or .pdf.")
    from separatrix.cli.report.pictures import View, drawn
    from separatrix.cli.report.svg import figure_bytes

    with working("Drawing"):
        draw = _drawing(kind, model_file, file, labels, reading, View(columns or (), projection))
        with drawn(draw) as figure:
            picture = figure_bytes(figure, format)
    with atomic_write(output) as stream:
        stream.write(picture)
    if as_json:
        show_json({"output": output, "format": format, "bytes": len(picture), "kind": kind})
    else:
        say(f"Wrote the {kind} picture to {output}.")


def _kind(asked: str | None, model_file: str | None, file: str | None) -> str:
    kind = asked.lower().replace("_", "-") if asked else "data-space" if file else "coefficients"
    if kind not in KINDS:
        raise InputError(f"There is no picture called {asked!r}. --kind takes {', '.join(KINDS)}.")
    if kind != "losses" and model_file is None:
        raise InputError("Name the model to draw: separatrix plot MODEL FILE.")
    if kind in _OF_ROWS and file is None:
        rows = "rows" if kind == "drift" else "labelled rows"
        raise InputError(f"--kind {kind} needs {rows}: separatrix plot MODEL FILE --kind {kind}.")
    return kind


def _drawing(
    kind: str,
    model_file: str | None,
    file: str | None,
    labels: LabelFlags,
    reading: ReadingFlags,
    view: "View",
) -> "Callable[[], Any]":
    """Read what the picture needs, and no more."""
    from separatrix.cli.description import with_file_names
    from separatrix.cli.report import pictures
    from separatrix.cli.report.subject import read_subject
    from separatrix.model.file import load_model

    if model_file is None or kind == "losses":
        from separatrix.plot import losses

        return losses
    model = load_model(model_file)
    if file is None or kind in _OF_MODEL:
        return lambda: pictures.OF_MODEL[kind](with_file_names(model), view)
    if kind == "drift":  # it needs no labels, and no more than a batch in memory
        from separatrix.cli.batches import drift_of
        from separatrix.plot.shifts import draw_drift

        return lambda: draw_drift(drift_of(model, file, reading.options()))
    subject = read_subject(model, file, labels, reading)
    return lambda: pictures.OF_ROWS[kind](subject, view)
