"""``separatrix export``."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from separatrix.cli.console import complain
from separatrix.cli.files import require_writable
from separatrix.cli.options import ModelFile, flag
from separatrix.core.errors import InputError, warn

_sql = partial(flag, panel="SQL")


def export(
    model_file: ModelFile,
    *,
    format: Annotated[
        str | None, flag("--format", "onnx or sql. Default: from the output's name.", "NAME")
    ] = None,
    output: Annotated[str, flag("--output -o", "A .onnx or .sql. Default: stdout.", "FILE")] = "-",
    dialect: Annotated[
        str | None,
        _sql(
            "--dialect",
            "duckdb (default), postgresql, sqlite, mysql, spark, bigquery, snowflake or sqlserver.",
            "NAME",
        ),
    ] = None,
    table: Annotated[str | None, _sql("--table", "The table to score. Default: data.", "NAME")] = None,
    schema: Annotated[
        list[str] | None,
        _sql("--schema", "The table's schema. Give it twice for a catalog and a schema.", "NAME"),
    ] = None,
    keep: Annotated[
        list[str] | None,
        _sql("--keep", "Columns to copy to the result, such as an id.", "A,B"),
    ] = None,
    reasons: Annotated[int, _sql("--reasons", "Add the N columns that most raised each score.", "N")] = 0,
    numbered: Annotated[bool, _sql("--numbered", "Name the classes' columns by position.")] = False,
) -> None:
    """Write a model, with its encoding, as an ONNX file or a SQL query."""
    from separatrix.core.atomic import atomic_write
    from separatrix.exports.onnx_export import to_onnx
    from separatrix.exports.sql_export import to_sql
    from separatrix.exports.tokens import tokens_name
    from separatrix.model.file import load_model

    chosen = _chosen_format(format, output)
    if output != "-":
        require_writable(output, model_file)
    model = load_model(model_file, multilabel=True)
    if chosen == "sql":
        dialect, table = dialect or "duckdb", "data" if table is None else table
        kept = [name.strip() for names in keep or () for name in names.split(",")]
        content = to_sql(
            model,
            dialect=dialect,
            table=table,
            schema=schema,
            keep=kept,
            reasons=reasons,
            numbered=numbered,
        ).encode()
        written = f"a {dialect} query of the table {table!r}"
    else:
        given = {"dialect": dialect, "table": table, "schema": schema, "keep": keep}
        for name, value in (given | {"reasons": reasons, "numbered": numbered}).items():
            if value:
                raise InputError(f"--{name} is for SQL, not ONNX. Leave it out, or use --format sql.")
        if output == "-" and sys.stdout.isatty():
            raise InputError("ONNX is not text. Name a file for it, such as -o model.onnx.")
        content, written = to_onnx(model).SerializeToString(), "an ONNX model"
    for column in model.encoding.columns or ():
        if column.holds == "text":
            warn(
                f"The export reads the text {column.name!r} as tokens, from {tokens_name(column.name)!r}. "
                "Make those with separatrix.to_tokens in Python.",
                column=column.name,
            )
    if output == "-":
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    with atomic_write(output) as stream:
        stream.write(content)
    complain("done", f"Wrote {written} to {output}.")


def _chosen_format(given: str | None, output: str) -> str:
    chosen = (given or Path(output).suffix[1:]).lower()
    if chosen not in ("onnx", "sql"):
        problem = f"There is no export format {given!r}" if given else "The format is not clear"
        raise InputError(f"{problem}. Give --format onnx or --format sql.")
    return chosen
