"""From a file to the features, labels and weights that a model is trained on."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import polars as pl

from separatrix.arrays import Floats
from separatrix.cli.console import counted
from separatrix.cli.notices import rewording
from separatrix.cli.options import ColumnFlags, ReadingFlags
from separatrix.cli.rows import require_labelled, row_weights, with_labels
from separatrix.cli.wording import in_file
from separatrix.datasets.threads import serial_blas
from separatrix.errors import InputError, warn
from separatrix.learners.base import Learner
from separatrix.learners.training import Training
from separatrix.model.model import Model
from separatrix.model.source import Source
from separatrix.spelling import listing
from separatrix.tables import Fingerprint, Table, find_column, find_columns, identifier_columns, load_table

AnyLearner = TypeVar("AnyLearner", bound=Learner)


@dataclass(frozen=True)
class TrainingTable:
    """A file's labelled rows, and the part that each column plays. ``left_out`` gives the reasons."""

    table: Table
    target: str
    weight: str | None
    features: list[str]
    categorical: list[str]
    text: list[str]
    left_out: dict[str, str]
    unlabelled: int

    @property
    def X(self) -> Any:
        """A Polars frame, or a sparse matrix for LIBSVM text."""
        if self.table.sparse is not None:
            return self.table.sparse
        columns = (self.table.frame[name] for name in self.features)
        return pl.DataFrame([_in_numeric_order(c) if c.name in self.categorical else c for c in columns])

    @property
    def y(self) -> pl.Series:
        """The labels, none of them missing."""
        return self.table.frame[self.target]

    @property
    def weights(self) -> Floats | None:
        """The checked weights of the rows."""
        with self.in_file_terms():
            return row_weights(self.table, self.weight, part=False)

    def adapt(self, learner: AnyLearner) -> AnyLearner:
        """The learner, told which columns are categorical and which are text."""
        return replace(learner, categorical=self.categorical or None, text=self.text or None)

    def in_file_terms(self) -> AbstractContextManager[None]:
        """Within the block, messages about X and y name this file's lines and columns."""
        return rewording(lambda message: in_file(message, self.table.place, self.target, self.weight))

    def source(self) -> Source:
        """What the model keeps of the file."""
        used = set(self.features)
        formats = tuple(form for form in self.table.formats if form.name in used or form.kind == "sparse")
        labels = next(form for form in self.table.formats if form.name == self.target)
        fingerprint = Fingerprint().add(self.table, self.features).digest()
        return Source(self.target, self.weight, formats, labels, fingerprint)


def read_training(file: str, columns: ColumnFlags, reading: ReadingFlags) -> TrainingTable:
    """Read the file, leaving out rows without a label and columns that identify rows, with notices."""
    options = reading.options(categorical=columns.categorical or (), text=columns.text or ())
    named, weight = [*options.categorical, *options.text], [columns.weight] if columns.weight else []
    wanted = [*columns.features, *named, *weight] if columns.features else None
    table = load_table(
        file, options, target=columns.target, columns=wanted, ignore=columns.ignore or (), optional=weight
    )
    if table.target is None:
        raise InputError(f"Name the column to predict with --target: {listing(table.frame.columns, 30)}.")
    labelled, unlabelled = with_labels(table)
    require_labelled(table.origin.name, table.target, len(labelled), unlabelled)
    _notice_twin_labels(labelled, table.target)
    if table.sparse is not None:
        if named or weight:
            raise InputError(f"{file} is LIBSVM text, with no columns for --weight, --categorical or --text.")
        return TrainingTable(labelled, table.target, None, [], [], [], {}, unlabelled)
    return _with_roles(labelled, table.target, columns, unlabelled)


def train(data: TrainingTable, learner: Learner) -> tuple[Model, Training]:
    """Fit as ``Learner.fit`` does, keeping the encoded rows for the report."""
    learner, weights = data.adapt(learner), data.weights
    with data.in_file_terms(), serial_blas():
        training = learner.prepare(data.X, data.y, weights)
        model = learner.fit_prepared(training)
    if model.result.status not in ("converged", "separated"):
        warn(f"{model.estimator} did not converge. {model.result.message}")  # without loading scikit-learn
    return model, training


def _notice_twin_labels(table: Table, target: str) -> None:
    """A stray full stop or a full-width letter makes a class of its own, which is rarely meant."""
    labels = table.frame[target]
    if labels.dtype != pl.String:
        return
    distinct = labels.unique().sort()
    plain = distinct.str.normalize("NFKC").str.strip_chars_end(".。").str.to_lowercase()
    if twins := distinct.filter(plain.is_duplicated()).to_list():
        warn(
            f"The labels {listing(twins)} look alike, but were fitted as different classes. "
            "If they mean the same, spell them the same."
        )


def _with_roles(table: Table, target: str, flags: ColumnFlags, unlabelled: int) -> TrainingTable:
    present = table.frame.columns
    chosen = find_columns(flags.features or (), present, strict=False)
    categorical, text = (
        find_columns(names or (), present, strict=False) for names in (flags.categorical, flags.text)
    )
    weight = None if flags.weight is None else find_column(flags.weight, present, file=table.origin.name)
    for option, names in {
        "--features": chosen,
        "--text": text,
        "--weight": [weight] if weight else [],
    }.items():
        if target in names:
            raise InputError(f"{target!r} is the target, so it cannot also be in {option}. Take it out.")
    candidates = [name for name in present if name != target and (name != weight or name in chosen)]
    declared = {*chosen, *categorical, *text}
    left_out = identifier_columns(table.frame[[name for name in candidates if name not in declared]])
    left_out |= {name: "no values" for name in candidates if not table.frame[name].count()}
    features = [name for name in candidates if name not in left_out]
    reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:20])
    if not features:
        why = f" ({reasons}). Choose some with --features or --text" if left_out else ". Add or keep some"
        raise InputError(f"No column is left to predict {target!r} from{why}.")
    if left_out:
        remedy = (
            "" if set(left_out.values()) == {"no values"} else " To choose columns yourself, use --features."
        )
        warn(f"Left out {counted(len(left_out), 'column')}. {reasons}.{remedy}")
    categorical, text = ([name for name in names if name in features] for names in (categorical, text))
    return TrainingTable(table, target, weight, features, categorical, text, left_out, unlabelled)


def _in_numeric_order(levels: pl.Series) -> pl.Series:
    """Levels 2 and 10 as integers, so that they sort, and choose their reference, as in the library."""
    whole = levels.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(levels) else levels
