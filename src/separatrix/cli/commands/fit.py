"""``separatrix fit``."""

from dataclasses import replace
from typing import Annotated

from separatrix.cli.console import show_json, working
from separatrix.cli.files import DEFAULT_OUTPUT, require_model_file, unused_name
from separatrix.cli.options import (
    AsJson,
    ColumnFlags,
    DataFile,
    DecisionFlags,
    FoldFlags,
    ImbalanceFlags,
    ModelFlags,
    ReadingFlags,
    ScaleFlags,
    SummaryFlags,
    flag,
    fold_flag,
)
from separatrix.core.errors import InputError


def fit(
    file: DataFile,
    *,
    output: Annotated[
        str | None,
        flag(
            "--output -o",
            "Where to save the model; .gz compresses it. Default: model.json, or model-2.json and so "
            "on if that exists.",
            "FILE",
        ),
    ] = None,
    split_labels: Annotated[
        str | None,
        flag(
            "--split-labels",
            "The target holds several labels, parted by this: ';'. The sign alone is no label.",
            "SIGN",
        ),
    ] = None,
    showing: SummaryFlags,
    as_json: AsJson = False,
    columns: ColumnFlags,
    settings: ModelFlags,
    deciding: DecisionFlags,
    extras: ImbalanceFlags,
    folds: FoldFlags,
    one_se: Annotated[
        bool, fold_flag("--one-se", "With --C auto: the strongest penalty within an error of the best.")
    ] = False,
    scale: ScaleFlags,
    reading: ReadingFlags,
) -> None:
    """Fit a classifier to a file as it is, say what was done, and save the model."""
    from separatrix.cli.fit_report import fit_facts, show_fit, summary_of
    from separatrix.cli.fitting import at_scale, fit_table, must_stream, require_resumable
    from separatrix.cli.learner import make_learner, model_name
    from separatrix.cli.training import notice_joined_labels, open_training, read_training
    from separatrix.learners import learner_type
    from separatrix.model.file import save_model
    from separatrix.training.problem import one_shot

    require_model_file(output, file)
    if showing.reference is not None and showing.summary is False:
        raise InputError("--reference is for the summary, which --no-summary hides. Give one.")
    learner = make_learner(settings, columns, extras, deciding, folds, one_se)
    if showing.reference is not None and not learner_type(model_name(settings.model)).has_coefficients:
        raise InputError(
            f"--reference is for coefficients, and --model {settings.model} has none. Leave it out."
        )
    if split_labels is not None:
        from separatrix.cli.multilabel import fit_split, refuse_flags, show_split

        refuse_flags(showing, deciding, extras, scale, offset=settings.offset)
        if not split_labels:
            raise InputError("--split-labels needs the sign between the labels, such as ';'.")
        with one_shot(), working("Fitting"):
            as_words = replace(
                columns, categorical=[*(columns.categorical or ()), *filter(None, [columns.target])]
            )
            model, facts = fit_split(read_training(file, as_words, reading), learner, split_labels)
            save_model(model, destination := output or unused_name(DEFAULT_OUTPUT))
        (show_json if as_json else show_split)(facts | {"output": destination})
        return
    require_resumable(scale, learner, output or DEFAULT_OUTPUT)
    streams = must_stream(file, scale, learner)
    with one_shot(), at_scale(scale):
        with working(f"Reading {file}"):
            if streams:
                data = open_training(file, columns, reading, scale, settings.offset)
            else:
                data = read_training(file, columns, reading, folds.group or folds.time, settings.offset)
        notice_joined_labels(data)
        with working("Fitting"):
            model, training, found = fit_table(data, learner, deciding, folds, showing.reference)
            destination = output or unused_name(DEFAULT_OUTPUT)
            save_model(model, destination)
            facts = fit_facts(model, data, training) | found | {"output": destination}
            table = summary_of(model, showing)
    if as_json:
        inference = {"summary": table and table.to_dicts(), "statistics": table and table.statistics}
        show_json(facts | inference)
    else:
        show_fit(facts, table, renamed=output is None and destination != DEFAULT_OUTPUT)
