"""From a table and a recipe to the model that is saved."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.cli.decisions import Decisions, with_positive
from separatrix.cli.fit_options import FoldFlags
from separatrix.cli.folding import Folding
from separatrix.cli.options import DecisionFlags
from separatrix.cli.recipe import Recipe
from separatrix.cli.training import TrainingTable
from separatrix.core.arrays import Array
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.core.threads import serial_blas
from separatrix.datasets import Chunk, Response
from separatrix.encoding import match_labels
from separatrix.model.by_class import class_position
from separatrix.model.model import Model
from separatrix.training.folds import LabelledRows, quiet_folds
from separatrix.training.problem import Training


def fit_table(
    data: TrainingTable, recipe: Recipe, deciding: DecisionFlags, folds: FoldFlags, reference: str | None
) -> tuple[Model, Training, dict[str, Any]]:
    """The model, its encoded rows for the report, and what any folds found."""
    learner, found = data.adapt(recipe.learner), {"tuning": None, "reached": None}
    given = (data.scan, None, None) if data.scan else (data.X, data.y, data.weights)
    with data.in_file_terms(), serial_blas():
        if recipe.steps:
            rows = LabelledRows.of(*given)
            decisions = _decisions(deciding, rows.classes, recipe, reference)
            model, more = replace(recipe, learner=learner).fit(
                rows, Folding.of(folds, data, recipe.seed), decisions
            )
            training, found = _encoded(model, rows), found | more
        else:
            training = learner.prepare(*given)
            decisions = _decisions(deciding, training.classes, recipe, reference)
            model = decisions.apply(learner.fit_prepared(training))
            if model.result.status not in ("converged", "separated"):  # said without loading scikit-learn
                warn(f"{model.estimator} did not converge. {model.result.message}")
    return with_positive(replace(model, source=data.source()), decisions.positive), training, found


def _decisions(flags: DecisionFlags, classes: Array, recipe: Recipe, reference: str | None) -> Decisions:
    """A mistyped class is found before the fit, which it would waste."""
    if reference is not None:
        class_position(reference, classes, "--reference")
    if len(classes) > 2 and flags.positive is None and (recipe.goal or flags.threshold is not None):
        raise InputError(
            f"Say which class the threshold is for with --positive: {listing(classes.tolist())}."
        )
    return Decisions.of(flags, classes)


def _encoded(model: Model, rows: LabelledRows) -> Training:
    """All the user's rows as the model sees them, whichever it was fitted to."""
    weights = rows.weights
    if len(model.classes) < len(rows.classes):
        weights = rows.row_weights * np.isin(rows.classes, model.classes)[rows.labels]
    totals = np.bincount(rows.labels, weights).astype(np.float64)
    labels = match_labels(rows.classes, model.classes, totals)[rows.labels]
    with quiet_folds():
        block = model.encoding.encode(rows.X, check=False)
    return Training.of(Chunk(block, Response(labels, weights)), model.encoding, model.classes)
