"""The groups of flags for what surrounds a fit: balancing, calibration, folds and large data."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from separatrix.cli.options import decision_flag, flag

fold_flag = partial(flag, panel="Cross-validation")
_large = partial(flag, panel="Large data")


@dataclass(frozen=True, kw_only=True)
class SummaryFlags:
    """The table of every coefficient."""

    summary: Annotated[
        bool | None,
        flag(
            "--summary/--no-summary",
            "List every coefficient with its uncertainty. Default: if few, or with --C inf or --firth.",
        ),
    ] = None
    reference: Annotated[
        str | None, flag("--reference", "The summary's base class. Default: the first.", "CLASS")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ImbalanceFlags:
    """What takes more than one plain fit."""

    precision: Annotated[
        float | None,
        decision_flag("--precision", "Set the threshold to reach this, by folds.", "SHARE"),
    ] = None
    recall: Annotated[
        float | None,
        decision_flag("--recall", "Set the threshold to reach this, by folds.", "SHARE"),
    ] = None
    calibrate: Annotated[
        Literal["platt", "temperature", "isotonic"] | None,
        decision_flag("--calibrate", "platt, temperature or isotonic, by folds.", "HOW"),
    ] = None
    balance: Annotated[
        Literal["weights", "undersample", "oversample"] | None,
        decision_flag("--balance", "Train balanced: weights, undersample or oversample.", "HOW"),
    ] = None
    restore_prior: Annotated[
        bool | None,
        decision_flag(
            "--restore-prior/--no-restore-prior", "Go back to the true shares after --balance (default)."
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class FoldFlags:
    """How rows are held out."""

    folds: Annotated[int | None, fold_flag("--folds", "Default: 5, stratified and shuffled.", "COUNT")] = None
    group: Annotated[str | None, fold_flag("--group", "Keep rows that share this in one fold.", "COLUMN")] = (
        None
    )
    time: Annotated[str | None, fold_flag("--time", "Test only on rows later in this.", "COLUMN")] = None
    time_order: Annotated[bool, fold_flag("--time-order", "Test only on rows later in the file.")] = False


@dataclass(frozen=True, kw_only=True)
class ScaleFlags:
    """Where the rows are held during a fit."""

    stream: Annotated[
        bool | None,
        _large("--stream/--no-stream", "Fit in passes over the disk. Default: if memory is too small."),
    ] = None
    cluster: Annotated[
        str | None, _large("--cluster", "Fit with Dask: local, or a scheduler's address.", "ADDRESS")
    ] = None
    checkpoint: Annotated[
        str | None, _large("--checkpoint", "Save progress here, and resume from it if it exists.", "FILE")
    ] = None
