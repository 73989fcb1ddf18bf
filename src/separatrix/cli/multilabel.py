"""``fit`` and ``evaluate`` for a target whose cells hold several labels, such as ``canvas;oil``."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.cli.batches import model_tables, scored, words_format
from separatrix.cli.console import counted, heading, say, show_json, show_table, show_words, working
from separatrix.cli.options import LabelFlags, ReadingFlags
from separatrix.cli.wording import FileTerms, flag_of
from separatrix.core.errors import InputError, warn
from separatrix.encoding.cells import spell
from separatrix.encoding.label_sets import LabelSets, from_cells, warn_unknown_labels
from separatrix.encoding.matching import Spellings
from separatrix.encoding.series import read_codes
from separatrix.evaluation.multilabel import LabelTally, label_text
from separatrix.evaluation.watch import Watch
from separatrix.model.model import Model
from separatrix.model.words import shown_words
from separatrix.tables import Fingerprint, Table
from separatrix.training.rows import require_labelled, row_weights, with_labels

if TYPE_CHECKING:
    from separatrix.cli.training import TrainingTable
    from separatrix.learners.base import Learner


def refuse_flags(*groups: Any, **flags: Any) -> None:
    """Refuse any of these that was given, since they need one class a row or rows that are streamed."""
    for group in groups:
        flags |= vars(group)
    if given := [
        name for name, value in flags.items() if value is not None and value is not False and value != []
    ]:
        raise InputError(
            f"{flag_of(given[0])} does not apply to a multi-label model. Leave it out.", kind="multi-label"
        )


def _split(table: Table, separator: str) -> LabelSets:
    cells = read_codes(table.frame[table.target or ""], "the target")
    lists = [list(filter(None, map(str.strip, spell(cell).split(separator)))) for cell in cells.values]
    sets = from_cells([label for labels in lists for label in labels], list(map(len, lists)))
    return sets._replace(marks=sets.marks[cells.codes.astype(np.intp)])


def fit_split(data: "TrainingTable", learner: "Learner", separator: str) -> tuple[Model, dict[str, Any]]:
    """The model, and what is reported of it."""
    from separatrix.learners.base import TermLearner
    from separatrix.learners.multiclass import OneVsRestLearner
    from separatrix.learners.multilabel import fit_labels

    inner = learner.with_columns(categorical=data.categorical or None, text=data.text or None)
    if not isinstance(inner, TermLearner) or inner.chooses_terms:
        raise InputError(
            "--C auto and --model additive need one class a row. Leave out that, or --split-labels."
        )
    sets, tally = _split(data.table, separator), None
    with data.in_file_terms():
        model = fit_labels(OneVsRestLearner(inner=inner), data.X, sets, data.weights)
    if not model.left_out:
        tally = LabelTally(model.classes.tolist())
        tally.add(model.scores(data.X), sets.under(model.classes), data.weights)
    facts = {
        "model": inner.estimator,
        "file": data.name,
        "target": data.target,
        "rows": model.rows,
        "labels": model.classes.tolist(),
        "columns": [
            {"name": name, "kind": kind, "reading": phrase}
            for name, kind, phrase in model.encoding.describe()
        ],
        "converged": model.result.converged,
        "top_words": shown_words(model),
        "training": tally and tally.figures(),
    }
    return replace(model, source=replace(data.source(), label_separator=separator)), facts


def show_split(facts: dict[str, Any]) -> None:
    """Print the report of ``fit_split``."""
    labels, rows = counted(len(facts["labels"]), "label"), counted(facts["rows"], "row")
    say(f"{facts['model']} for each of {labels} in {facts['target']}, from {rows} of {facts['file']}")
    heading("Columns")
    show_table(None, [(column["name"], column["reading"]) for column in facts["columns"][:40]], left=2)
    show_words(facts["top_words"])
    if facts["training"]:
        heading("Training scores (for new rows, run evaluate on another file)")
        print(label_text(facts["training"]))
    say("", f"Saved the model to {facts['output']}.")


def evaluate_labels(model: Model, file: str, flags: LabelFlags, reading: ReadingFlags, as_json: bool) -> None:
    """Read the file in batches, and print the figures."""
    refuse_flags(map_label=flags.map_label)
    if not (target := flags.target or (model.source and model.source.target)):
        raise InputError("The model was fitted in Python, so name the column of true labels with --target.")
    if flags.weight and flags.no_weight:
        raise InputError("--weight and --no-weight contradict each other. Give one.")
    weight = None if flags.no_weight else flags.weight or (model.source.weight if model.source else None)
    known, besides = [spell(label) for label in model.classes.tolist()], [weight] if weight else []
    tables = model_tables(model, file, reading.options(), labels=words_format(target, known), numbers=besides)
    tally, seen, fingerprint, unlabelled = LabelTally(model.classes.tolist()), set(), Fingerprint(), []

    watch = Watch(model)

    def labelled(whole: Table) -> Table:
        table, count = with_labels(whole)
        unlabelled.append(count)
        return table

    with working("Evaluating"):
        for batch in scored(model, filter(len, map(labelled, tables)), besides=besides):
            sets = _split(batch.table, model.label_separator)
            seen.update(sets.labels.tolist())
            with FileTerms(batch.table.place, target, weight).applied():
                weights = row_weights(batch.table, weight, part=True)
            tally.add(batch.scores, sets.under(model.classes, quiet=True), weights)
            watch.add(batch.X, weights)
            if model.source:
                fingerprint.add(batch.table, model.encoding.column_names or ())
    figures, spellings = tally.figures(), Spellings(known)
    require_labelled(file, target, figures["rows"], sum(unlabelled))
    watch.warn(model)
    if unknown := sorted(label for label in seen if spellings.find(label)[0] is None):
        warn_unknown_labels(unknown)
    if is_training_data := model.source and model.source.fingerprint == fingerprint.digest():
        warn("This is the training data, so the scores flatter the model. Evaluate on rows it has not seen.")
    if as_json:
        show_json(figures | {"target": target, "weight": weight, "training_data": is_training_data})
        return
    say(f"{counted(len(known), 'label')} in {target}, on {counted(figures['rows'], 'row')} of {file}", "")
    print(label_text(figures))
