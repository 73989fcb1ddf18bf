"""Printing the table of a model's coefficients, as ``glm`` and ``summary`` both do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from separatrix.cli.console import show_json
from separatrix.cli.options import AsJson, flag
from separatrix.cli.wording import as_flags
from separatrix.core.errors import InputError

if TYPE_CHECKING:
    from separatrix.inference.result_table import ResultTable
    from separatrix.model.model import Model


@dataclass(frozen=True, kw_only=True)
class TableFlags:
    """Which table, in which form."""

    level: Annotated[float, flag("--level", "The coverage of the intervals. Default: 0.95.", "SHARE")] = 0.95
    reference: Annotated[
        str | None, flag("--reference", "The class that the others are set against.", "CLASS")
    ] = None
    table: Annotated[
        Literal["text", "markdown", "latex", "html"],
        flag("--table", "text (default), or for a paper markdown, latex or html.", "FORM"),
    ] = "text"
    as_json: AsJson = False

    def __post_init__(self) -> None:
        if self.as_json and self.table != "text":
            raise InputError("--json and --table each choose the form of the result. Give one.")
        if not 0 < self.level < 1:
            raise InputError(f"--level must be between 0 and 1, such as 0.95, not {self.level:g}.")


def show_coefficients(
    model: "Model", flags: TableFlags, tables: "Mapping[str, ResultTable | None] | None" = None, **facts: Any
) -> None:
    """Print the summary, and any further ``tables``, by their keys in JSON. That has the ``facts`` too."""
    from separatrix.inference.summary import summarise

    summary = summarise(model, level=flags.level, reference=flags.reference)
    summary = replace(summary, notes=tuple(map(as_flags, summary.notes)))
    tables = {"drop1": None, **(tables or {})}
    further = [replace(each, notes=tuple(map(as_flags, each.notes))) for each in tables.values() if each]
    if flags.as_json:
        formula = model.encoding.formula
        about = {name: getattr(summary, name) for name in ("title", "level", "interval", "reference")}
        about |= {
            "formula": formula and formula.text,
            "classes": model.classes,
            "status": model.result.status,
        }
        figures = {name: getattr(summary, name) for name in ("statistics", "reference_levels", "notes")}
        figures["gaps"] = dict(model.left_out.columns if model.left_out else ())
        figures |= {key: table and table.to_dicts() for key, table in tables.items()}
        show_json(about | {"summary": summary.to_dicts()} | figures | facts)
    elif flags.table == "text":
        table = summary._table()
        print(replace(table, notes=[*map(as_flags, table.notes)]).text(), *further, sep="\n\n")
    else:
        print(*(getattr(each, f"to_{flags.table}")() for each in (summary, *further)), sep="\n\n")
