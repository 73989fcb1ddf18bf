"""``separatrix evaluate``."""

from collections.abc import Iterator
from typing import Annotated, Any

from separatrix.cli.console import counted, say, show_json, working
from separatrix.cli.options import AsJson, DataFile, DecisionFlags, LabelFlags, ModelFile, ReadingFlags, flag
from separatrix.core.errors import InputError, warn


def evaluate(
    model_file: ModelFile,
    file: DataFile,
    *,
    labels: LabelFlags,
    deciding: DecisionFlags,
    reading: ReadingFlags,
    as_json: AsJson = False,
    stream: Annotated[bool, flag("--stream", "Read in batches, which evaluate always does.")] = True,
) -> None:
    """Measure a model on labelled rows, beside always predicting the commonest class."""
    from separatrix.cli.decisions import Decisions
    from separatrix.cli.description import decision_facts, innermost
    from separatrix.cli.labelled import LabelledFile, Outcomes, adapted
    from separatrix.evaluation.evaluator import Evaluator
    from separatrix.model.file import load_model

    model, estimate = load_model(model_file, multilabel=True), None
    if model.is_multilabel:
        from separatrix.cli.multilabel import evaluate_labels, refuse_flags

        refuse_flags(deciding)
        evaluate_labels(model, file, labels, reading, as_json)
        return
    decisions = Decisions.for_model(deciding, model)
    if (
        deciding.positive is not None
        and len(model.classes) > 2
        and deciding.threshold is None
        and not deciding.prior
    ):
        raise InputError(
            "With over two classes, --positive is only for --threshold. Add it, or leave this out."
        )
    model = decisions.apply(model)
    rows = LabelledFile(model, file, labels, reading)
    evaluator = Evaluator.for_model(model)
    with working("Evaluating"):
        batches: Iterator[Outcomes] = ((batch.scores, batch.labels, batch.weights) for batch in rows)
        if decisions.estimates_prior:
            model, estimate, batches = adapted(model, batches, rows.watch)
        for batch in batches:
            evaluator.add_scores(model, *batch)
        figures = rows.recounted(evaluator.result()).to_dict()
    rows.watch.warn(model)
    if rows.is_training_data:
        warn("This is the training data, so the scores flatter the model. Evaluate on rows it has not seen.")
    figures = decision_facts(model) | figures | {"estimated_prior": estimate}
    figures |= {"target": rows.target, "weight": rows.weight, "rows_without_label": rows.unlabelled}
    if as_json:
        show_json(figures | {"training_data": rows.is_training_data})
        return

    which = " (the training data)" if rows.is_training_data else ""
    say(
        f"{innermost(model)[0]} predicting {rows.target} on {counted(rows.rows, 'row')} of {rows.name}{which}"
    )
    _show(figures)


def _show(figures: dict[str, Any]) -> None:
    from separatrix.cli.description import decision_lines
    from separatrix.evaluation.text import evaluation_text

    say(*(f"  {name}: {text}" for name, text in decision_lines(figures)), "")
    print(evaluation_text(figures))
