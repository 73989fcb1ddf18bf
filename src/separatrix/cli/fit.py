"""``separatrix fit``."""

from dataclasses import replace
from typing import Annotated

from separatrix.cli.console import show_json, working
from separatrix.cli.destinations import require_writable, unused_name
from separatrix.cli.notices import notices
from separatrix.cli.options import AsJson, ColumnFlags, DataFile, ModelFlags, ReadingFlags, flag
from separatrix.errors import InputError

DEFAULT_OUTPUT = "model.json"


def fit(
    file: DataFile,
    *,
    output: Annotated[
        str | None,
        flag(
            "--output",
            "-o",
            metavar="FILE",
            help="Where to save the model; .gz compresses it. Default: model.json, or model-2.json and so "
            "on if that exists.",
        ),
    ] = None,
    summary: Annotated[
        bool | None,
        flag(
            "--summary/--no-summary",
            help="List every coefficient with its uncertainty. Default: with --C inf or --firth.",
        ),
    ] = None,
    as_json: AsJson = False,
    columns: ColumnFlags,
    settings: ModelFlags,
    reading: ReadingFlags,
) -> None:
    """Fit a classifier to a file as it is, say what was done, and save the model."""
    from separatrix.cli.fit_facts import fit_facts, summary_of
    from separatrix.cli.fit_text import show_fit
    from separatrix.cli.learner import make_learner
    from separatrix.cli.training import read_training, train
    from separatrix.model.file import save_model

    if output == "-":
        raise InputError("-o names the model's file, which cannot be standard output. Give a file name.")
    require_writable(output or DEFAULT_OUTPUT, *([file] if output else []))
    learner = make_learner(settings, columns)
    with working(f"Reading {file}"):
        data = read_training(file, columns, reading)
    with working("Fitting"):
        model, training = train(data, learner)
        model = replace(model, source=data.source())
        destination = output or unused_name(DEFAULT_OUTPUT)
        save_model(model, destination)
        facts, table = fit_facts(model, data, training) | {"output": destination}, summary_of(model, summary)
    if as_json:
        inference = {"summary": table and table.to_dicts(), "statistics": table and table.statistics}
        show_json(facts | inference | {"notices": notices()})
    else:
        show_fit(facts, table, renamed=output is None and destination != DEFAULT_OUTPUT)
