"""The groups of flags for what surrounds a fit: balancing, calibration, folds and large data."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from separatrix.cli.options import decision_flag, flag


@dataclass(frozen=True, kw_only=True)
class SummaryFlags:
    """The table of every coefficient."""

    summary: Annotated[
        bool | None,
        flag(
            "--summary/--no-summary",
            help="List every coefficient with its uncertainty. Default: if few, or with --C inf or --firth.",
        ),
    ] = None
    reference: Annotated[
        str | None, flag("--reference", metavar="CLASS", help="The summary's base class. Default: the first.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ImbalanceFlags:
    """What takes more than one plain fit."""

    precision: Annotated[
        float | None,
        decision_flag("--precision", metavar="SHARE", help="Set the threshold to reach this, by folds."),
    ] = None
    recall: Annotated[
        float | None,
        decision_flag("--recall", metavar="SHARE", help="Set the threshold to reach this, by folds."),
    ] = None
    calibrate: Annotated[
        Literal["platt", "temperature", "isotonic"] | None,
        decision_flag("--calibrate", metavar="HOW", help="platt, temperature or isotonic, by folds."),
    ] = None
    balance: Annotated[
        Literal["weights", "undersample", "oversample"] | None,
        decision_flag("--balance", metavar="HOW", help="Train balanced: weights, undersample or oversample."),
    ] = None
    restore_prior: Annotated[
        bool | None,
        decision_flag(
            "--restore-prior/--no-restore-prior", help="Go back to the true shares after --balance (default)."
        ),
    ] = None


def fold_flag(name: str, help: str, metavar: str | None = None) -> Any:
    """An option in the panel on cross-validation."""
    return flag(name, help=help, metavar=metavar, panel="Cross-validation")


@dataclass(frozen=True, kw_only=True)
class FoldFlags:
    """How rows are held out."""

    folds: Annotated[int | None, fold_flag("--folds", "Default: 5, stratified and shuffled.", "COUNT")] = None
    group: Annotated[str | None, fold_flag("--group", "Keep rows that share this in one fold.", "COLUMN")] = (
        None
    )
    time: Annotated[str | None, fold_flag("--time", "Test only on rows later in this.", "COLUMN")] = None
    time_order: Annotated[bool, fold_flag("--time-order", "Test only on rows later in the file.")] = False


def _large(name: str, help: str, metavar: str | None = None) -> Any:
    return flag(name, help=help, metavar=metavar, panel="Large data")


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
