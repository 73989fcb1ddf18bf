"""``separatrix compare``."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from separatrix.cli.console import counted, say, show_json, working
from separatrix.cli.files import require_model_file
from separatrix.cli.options import (
    AsJson,
    ColumnFlags,
    DataFile,
    FoldFlags,
    ReadingFlags,
    flag,
    fold_flag,
    require_seed,
)

if TYPE_CHECKING:
    from separatrix.cli.training import TrainingTable
    from separatrix.estimators.comparison import Comparison


def compare(
    file: DataFile,
    *,
    output: Annotated[
        str | None, flag("--output -o", "Fit the best to all rows, and save it here.", "FILE")
    ] = None,
    models: Annotated[
        list[str] | None, flag("--models", "Names as in fit --model. Default: all.", "A,B")
    ] = None,
    by: Annotated[
        Literal["accuracy", "balanced-accuracy", "auc", "log-loss"] | None,
        flag(
            "--by",
            "accuracy, balanced-accuracy, auc or log-loss. Default: accuracy, or auc if a class is rare.",
            "MEASURE",
        ),
    ] = None,
    class_weight: Annotated[
        list[str] | None, flag("--class-weight", "balanced, or such as yes=5,no=1.", "WEIGHTS")
    ] = None,
    standardize: Annotated[
        bool, flag("--standardize/--no-standardize", "Penalise per standard deviation (default).")
    ] = True,
    as_json: AsJson = False,
    columns: ColumnFlags,
    folds: FoldFlags,
    seed: Annotated[int, fold_flag("--seed", "For the shuffle. Default: 0.", "INTEGER")] = 0,
    reading: ReadingFlags,
) -> None:
    """Cross-validate every model on the same folds, and rank them."""
    from separatrix.cli.decisions import class_weights
    from separatrix.cli.learner import cv_of, fold_flags_given, model_name
    from separatrix.cli.training import fold_keys, read_training
    from separatrix.estimators import comparison
    from separatrix.model.file import save_model
    from separatrix.training.problem import one_shot

    if output is not None:
        require_model_file(output, file)
    require_seed(seed)
    fold_flags_given(folds)
    names = [model_name(name.strip()) for name in ",".join(models).split(",")] if models else None
    shared = {"models": names, "standardize": standardize, "class_weight": class_weights(class_weight)}
    with working(f"Reading {file}"):
        data = read_training(file, columns, reading, folds.group or folds.time)
    groups, weights, measure = fold_keys(folds, data), data.weights, by and by.replace("-", "_")
    options: dict[str, Any] = shared | {"categorical": data.categorical or None, "text": data.text or None}
    options |= {"cv": cv_of(folds), "groups": groups, "missing": columns.missing, "basis": columns.basis}
    options |= columns.word_options()
    with working("Cross-validating"), data.in_file_terms(), one_shot():
        result = comparison.compare(data.X, data.y, weights, by=measure, random_state=seed, **options)
        if output is not None:
            save_model(replace(result.best_model(), source=data.source()), output)
    facts = {"file": data.name, "target": data.target, "rows": data.rows, "by": result.by, "output": output}
    _show(result, data, facts, as_json)


def _show(result: "Comparison", data: "TrainingTable", facts: dict[str, Any], as_json: bool) -> None:
    reworded = data.terms.word
    if as_json:
        rows = [
            row
            | {
                "failure": row["failure"] and reworded(row["failure"]),
                "warnings": [*map(reworded, row["warnings"])],
            }
            for row in result.to_dicts()
        ]
        show_json(facts | {"best": result.best, "models": rows})
        return
    say(f"Models predicting {data.target} from {counted(data.rows, 'row')} of {data.name}", "")
    table = result._table()
    print(replace(table, notes=[*map(reworded, table.notes)]).text(hanging="  "))
    if facts["output"]:
        say("", f"Saved {result.best}, fitted to all rows, to {facts['output']}.")
