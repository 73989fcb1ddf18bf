"""``separatrix evaluate``."""

from separatrix.cli.console import counted, say, show_json, with_printable_text, working
from separatrix.cli.notices import notices
from separatrix.cli.options import AsJson, DataFile, LabelFlags, ModelFile, ReadingFlags
from separatrix.errors import warn


def evaluate(
    model_file: ModelFile,
    file: DataFile,
    *,
    labels: LabelFlags,
    reading: ReadingFlags,
    as_json: AsJson = False,
) -> None:
    """Measure a model on labelled rows, beside always predicting the commonest class."""
    from separatrix.cli.labelled import LabelledFile
    from separatrix.model.file import load_model
    from separatrix.stats.evaluation import Evaluator
    from separatrix.stats.evaluation_text import evaluation_text

    model = load_model(model_file)
    rows, evaluator = LabelledFile(model, file, labels, reading), Evaluator.for_model(model)
    with working("Evaluating"):
        for batch in rows:
            evaluator.add_scores(model, batch.scores, batch.labels, batch.weights)
        figures = evaluator.result().to_dict()
    if rows.is_training_data:
        warn("This is the training data, so the scores flatter the model. Evaluate on rows it has not seen.")
    if as_json:
        about = {"target": rows.target, "weight": rows.weight, "rows_without_label": rows.unlabelled}
        show_json(figures | about | {"training_data": rows.is_training_data, "notices": notices()})
        return
    which = " (the training data)" if rows.is_training_data else ""
    say(
        f"{model.estimator} predicting {rows.target} on {counted(rows.rows, 'row')} of {rows.name}{which}", ""
    )
    say(*evaluation_text(with_printable_text(figures)).split("\n"))
