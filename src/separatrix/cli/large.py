"""Fits that do not hold their rows: streams, clusters and checkpoints."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from separatrix.cli.fit_options import ScaleFlags
from separatrix.cli.options import ColumnFlags, ReadingFlags
from separatrix.cli.paths import paths_of
from separatrix.cli.recipe import Recipe
from separatrix.cli.training import TrainingTable, with_roles
from separatrix.core.errors import InputError, warn
from separatrix.tables import file_format
from separatrix.training.scanning.sizes import fits_in_memory


def must_stream(file: str, scale: ScaleFlags, recipe: Recipe) -> bool:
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
        _require_passes(recipe)
    except InputError as error:
        if is_asked:
            raise
        remedy = "Or join them into one" if len(paths) > 1 else "Or try it in memory, with --no-stream"
        raise InputError(f"{why}, so it would be streamed. {error} {remedy}.") from None
    if not is_asked and len(paths) == 1:
        warn(f"{why}, so it is streamed, to the same answer. --no-stream would load it.")
    return True


def _require_passes(recipe: Recipe) -> None:
    if recipe.steps:
        remedy = {
            "--balance": "Use --class-weight balanced, with the true shares in --prior",
            "--C auto": "Choose C on a sample, then give it as a number",
            "--calibrate": "Fit a sample, or use --model logistic as it is",
        }.get(recipe.steps[0], "Find the threshold on a sample, then give --threshold")
        raise InputError(f"{recipe.steps[0]} needs all rows in memory. {remedy}.")
    recipe.learner.require_streamable()


def require_resumable(scale: ScaleFlags, recipe: Recipe, output: str) -> None:
    """Refuse a ``--checkpoint`` that would never be written."""
    if scale.checkpoint is None:
        return
    from separatrix.learners.smooth import SmoothLearner

    if os.path.realpath(scale.checkpoint) == os.path.realpath(output):
        raise InputError("--checkpoint and -o name the same file. Give each its own.")
    if recipe.steps:
        raise InputError(f"--checkpoint keeps one plain fit, so it cannot go with {recipe.steps[0]}.")
    if not isinstance(recipe.learner, SmoothLearner) or recipe.learner.unstreamable():
        raise InputError(
            "--checkpoint is for logistic, probit and svm, without --firth, --l1-ratio, --loss hinge or "
            "--solver sgd. Leave it out."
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


def open_training(file: str, columns: ColumnFlags, reading: ReadingFlags, scale: ScaleFlags) -> TrainingTable:
    """``read_training`` for a stream. Identifiers are judged by the first rows."""
    from separatrix.training.inputs import open_scan
    from separatrix.training.scanning.scan import Scan, find_files

    options = reading.options(categorical=columns.categorical or (), text=columns.text or ())
    paths, features = find_files(file), tuple(columns.features) if columns.features else None
    if not (target := columns.target or ("label" if file_format(paths[0], options) == "libsvm" else None)):
        raise InputError("Name the column to predict with --target.")
    ignored = tuple(columns.ignore or ())
    scan = open_scan(Scan(paths, target, columns.weight, features, ignored, options, bool(scale.cluster)))
    data = with_roles(scan.head, columns, 0, empty=scan.empty_columns())
    scan.leave_out(list(data.left_out))
    return replace(data, scan=scan)
