"""From a table, or a stream, and a learner to the model that is saved."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.cli.decisions import Decisions
from separatrix.cli.description import innermost
from separatrix.cli.files import paths_of
from separatrix.cli.options import DecisionFlags, FoldFlags, ScaleFlags
from separatrix.cli.training import TrainingTable, fold_keys
from separatrix.core.arrays import Array
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.encoding.options import WORD_OPTIONS
from separatrix.learners import LEARNERS, learner_type
from separatrix.learners.base import Learner, RowLearner
from separatrix.learners.fit import declared_positive, fit, prepare, require_streamable, with_offset_for_first
from separatrix.learners.threshold import Reached, ThresholdLearner
from separatrix.model.by_class import class_position
from separatrix.model.model import Model
from separatrix.training.folds import quiet_folds
from separatrix.training.gaps import complete_cases
from separatrix.training.inputs import LabelledRows
from separatrix.training.problem import Training
from separatrix.training.scanning.sizes import fits_in_memory


def fit_table(
    data: TrainingTable, learner: Learner, deciding: DecisionFlags, folds: FoldFlags, reference: str | None
) -> tuple[Model, Training, dict[str, Any]]:
    """The model, its encoded rows for the report, and the ``tuning`` and ``reached`` that any folds found."""
    learner = learner.with_columns(categorical=data.categorical or None, text=data.text or None)
    if not data.text:  # a text column without values was left out
        learner = learner.with_columns(**WORD_OPTIONS)
    if data.offset is not None:  # as the file spells it
        learner = learner.with_columns(offset=data.offset)
    given: tuple[Any, Any, Any] = (data.scan, None, None) if data.scan else (data.X, data.y, data.weights)
    reached: list[Reached] = []
    with data.in_file_terms():
        rows: LabelledRows | Training
        if isinstance(learner, RowLearner):
            rows = LabelledRows.of(*given, fold_keys(folds, data))
        else:
            rows = prepare(learner, *given)
        decisions = _decisions(deciding, rows.classes, isinstance(learner, ThresholdLearner), reference)
        if decisions.positive is None:
            decisions = replace(decisions, positive=declared_positive(data.y, rows.classes))
        if len(rows.classes) == 2 and decisions.positive == rows.classes.tolist()[0]:
            learner = _towards_first(learner)
            if data.offset is not None and isinstance(rows, Training):
                with quiet_folds():
                    rows = prepare(learner, *given)
        if isinstance(learner, ThresholdLearner):
            told = replace(
                learner, positive=decisions.positive, prior=decisions.prior, observer=reached.append
            )
            model = fit(told, rows)
        else:
            model = decisions.apply(fit(learner, rows))
        if model.additive is not None and isinstance(rows, Training) and not data.scan:
            rows = LabelledRows.of(*given)  # the model has terms of its own
        training = rows if isinstance(rows, Training) else _encoded(model, rows)
    found = {"tuning": _tuning_facts(model), "reached": reached[0]._asdict() if reached else None}
    return replace(model, source=data.source()), training, found


def _towards_first(learner: Learner) -> Learner:
    """Directions, bounds and offsets are the positive class's here, and the second's in the library."""
    inner = learner
    while hasattr(inner, "inner"):
        inner = inner.inner
    directions = getattr(inner, "monotone", None)
    if bounds := getattr(inner, "bounds", None):
        turned = {name: tuple(end and -end for end in ends[::-1]) for name, ends in bounds.items()}
        learner = learner.with_columns(bounds=turned)
    if not directions:
        return with_offset_for_first(learner)
    return learner.with_columns(monotone={column: -way for column, way in directions.items()})


def _decisions(flags: DecisionFlags, classes: Array, has_goal: bool, reference: str | None) -> Decisions:
    """A mistyped class is found before the fit, which it would waste."""
    if reference is not None:
        class_position(reference, classes, "reference")
    if len(classes) > 2 and flags.positive is None and (has_goal or flags.threshold is not None):
        raise InputError(
            f"Say which class the threshold is for with --positive: {listing(classes.tolist())}."
        )
    return Decisions.of(flags, classes)


def _encoded(model: Model, rows: LabelledRows) -> Training:
    """All the user's rows as the model sees them, whichever it was fitted to."""
    rows = complete_cases(rows, columns=model.encoding.needed_columns)[0] if model.left_out else rows
    is_kept = np.isin(rows.classes, model.classes)  # a class of no weight is not in the model
    codes = np.maximum(np.cumsum(is_kept) - 1, 0).astype(np.int32)
    response = replace(rows.response.class_weighted(is_kept.astype(np.float64)), labels=codes[rows.labels])
    with quiet_folds():
        return Training.under(model.encoding, rows.X, model.classes, response, check=False)


def _tuning_facts(model: Model) -> dict[str, Any] | None:
    if (path := model.path) is None:
        return None
    curve = zip(path.Cs.tolist(), path.mean_loss.tolist(), path.loss_error.tolist(), strict=True)
    return {
        "C": path.chosen,
        "folds": len(path.fold_losses),
        "one_se": innermost(model)[1]["one_standard_error"],
        "path": [{"C": C, "log_loss": loss, "std_error": error} for C, loss, error in curve],
    }


def must_stream(file: str, scale: ScaleFlags, learner: Learner) -> bool:
    """Whether to stream. Options that cannot are refused here, before any row is read."""
    paths = paths_of(file)
    if scale.stream is False and (scale.cluster or len(paths) > 1):
        what = "--cluster" if scale.cluster else f"{file}, which is {len(paths):,} files,"
        raise InputError(f"{what} is always streamed. Leave out --no-stream.")
    is_asked = bool(scale.stream or scale.cluster)
    if not is_asked and len(paths) == 1 and (scale.stream is False or fits_in_memory(paths)):
        return False
    why = f"{file} is {len(paths):,} files" if len(paths) > 1 else f"{file} may not fit in memory"
    try:
        require_streamable(learner)
    except InputError as error:
        if is_asked:
            raise
        remedy = "Or join them into one" if len(paths) > 1 else "Or try it in memory, with --no-stream"
        raise InputError(f"{why}, so it would be streamed. " + error.message + f" {remedy}.") from None
    if not is_asked and len(paths) == 1:
        warn(f"{why}, so it is streamed, to the same answer. --no-stream would load it.")
    return True


def require_resumable(scale: ScaleFlags, learner: Learner, output: str) -> None:
    """Refuse a ``--checkpoint`` that would never be written."""
    if scale.checkpoint is None:
        return
    if os.path.realpath(scale.checkpoint) == os.path.realpath(output):
        raise InputError("--checkpoint and -o name the same file. Give each its own.")
    if isinstance(learner, RowLearner):
        raise InputError(
            "--checkpoint keeps one plain fit, so it cannot go with --C auto, --balance, --calibrate, "
            "--precision or --recall."
        )
    if not learner.is_resumable:
        takers = [name for name in LEARNERS if learner_type(name)().is_resumable]
        raise InputError(
            f"--checkpoint is for --model {' or '.join(takers)}, without --firth, --l1-ratio, "
            "--loss hinge or --solver sgd. Leave it out."
        )


@contextmanager
def at_scale(scale: ScaleFlags) -> Iterator[None]:
    """Within the block, fits keep the checkpoint and use the cluster, where the flags name any."""
    with ExitStack() as stack:
        if scale.checkpoint is not None:
            from separatrix.training.checkpoint import checkpoint

            stack.enter_context(checkpoint(scale.checkpoint))
            if os.path.exists(scale.checkpoint):
                warn(f"Resuming from {scale.checkpoint}. Delete it to start afresh.")
        if scale.cluster:
            from separatrix.training.cluster import cluster

            stack.enter_context(cluster(scale.cluster))
        yield
