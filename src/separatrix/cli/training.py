"""From a file to the features, labels and weights that a model is trained on."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from separatrix.cli.console import counted
from separatrix.cli.files import paths_of
from separatrix.cli.options import ColumnFlags, FoldFlags, ReadingFlags, ScaleFlags
from separatrix.cli.wording import FileTerms
from separatrix.core.arrays import Array, Floats
from separatrix.core.column_format import FileFormat
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.model.model import Source
from separatrix.tables import (
    Fingerprint,
    Table,
    file_format,
    find_column,
    find_columns,
    identifier_columns,
    load_table,
)
from separatrix.training.rows import feature_frame, require_labelled, row_weights, with_labels

if TYPE_CHECKING:
    from separatrix.training.scanning.files import OpenScan


@dataclass(frozen=True)
class TrainingTable:
    """A file's labelled rows, and the part that each column plays. ``left_out`` gives the reasons.

    Where the rows are streamed from ``scan``, ``table`` holds only the first of them.
    """

    table: Table
    target: str
    weight: str | None
    features: list[str]
    categorical: list[str]
    text: list[str]
    left_out: dict[str, str]
    unlabelled: int
    fold_column: str | None = None
    offset: str | None = None
    scan: "OpenScan | None" = None
    reading: FileFormat | None = None

    @property
    def name(self) -> str:
        """The file or files, for messages."""
        return self.scan.scan.name if self.scan else self.table.origin.name

    @property
    def rows(self) -> int:
        """How many have a label. A stream knows once a fit has been prepared."""
        return self.scan.rows if self.scan else len(self.table)

    @property
    def X(self) -> Any:
        """A Polars frame, or a sparse matrix for LIBSVM text."""
        if self.table.sparse is not None:
            return self.table.sparse
        return feature_frame(self.table, self.features, self.categorical)

    @property
    def y(self) -> pl.Series:
        """The labels, none of them missing."""
        return self.table.frame[self.target]

    @property
    def weights(self) -> Floats | None:
        """The checked weights of the rows."""
        with self.in_file_terms():
            return row_weights(self.table, self.weight, part=False)

    @property
    def terms(self) -> FileTerms:
        """For messages about X and y. A stream has placed its rows already."""
        return FileTerms(None if self.scan else self.table.place, self.target, self.weight)

    def in_file_terms(self) -> AbstractContextManager[None]:
        """Within the block, messages about X and y name this file's lines and columns."""
        return self.terms.applied()

    def source(self) -> Source:
        """What the model keeps of the file."""
        used = set(self.features)
        formats = tuple(form for form in self.table.formats if form.name in used or form.kind == "sparse")
        labels = next(form for form in self.table.formats if form.name == self.target)
        fingerprint = (
            self.scan.fingerprint() if self.scan else Fingerprint().add(self.table, self.features).digest()
        )
        return Source(self.target, self.weight, formats, labels, fingerprint, reading=self.reading)


def read_training(
    file: str,
    columns: ColumnFlags,
    reading: ReadingFlags,
    fold_column: str | None = None,
    offset: str | None = None,
) -> TrainingTable:
    """Read the file, leaving out rows without a label and columns that identify rows, with notices.

    ``fold_column`` holds groups or times. It is a feature only if the flags make it one.
    """
    path, *others = paths_of(file)
    if others:
        raise InputError(f"{file} is {len(others) + 1:,} files, but this needs one in memory. Name one.")
    options = reading.options(categorical=columns.categorical or (), text=columns.text or ())
    named, aside = (
        [*options.categorical, *options.text],
        [c for c in (columns.weight, fold_column, offset) if c],
    )
    wanted = [*columns.features, *named, *aside] if columns.features else None
    table = load_table(
        path, options, target=columns.target, columns=wanted, ignore=columns.ignore or (), optional=aside
    )
    if table.target is None:
        raise InputError(f"Name the column to predict with --target: {listing(table.frame.columns, 30)}.")
    labelled, unlabelled = with_labels(table)
    require_labelled(table.origin.name, table.target, len(labelled), unlabelled)
    return replace(_with_roles(labelled, columns, unlabelled, fold_column, offset), reading=options.saved())


def _notice_twin_labels(table: Table, target: str) -> None:
    """A stray full stop or a full-width letter makes a class of its own, which is rarely meant."""
    labels = table.frame[target].alias("")
    if labels.dtype != pl.String:
        return
    distinct = labels.drop_nulls().unique().sort()
    plain = distinct.str.normalize("NFKC").str.strip_chars_end(".。").str.to_lowercase()
    if twins := distinct.filter(plain.is_duplicated()).to_list():
        warn(
            f"The labels {listing(twins)} look alike, but were fitted as different classes. "
            "If they mean the same, spell them the same."
        )


def notice_joined_labels(data: TrainingTable) -> None:
    """Point out a target such as ``canvas;oil``, each of whose combinations would be a class."""
    if data.y.dtype != pl.String:
        return
    distinct = data.y.alias("").drop_nulls().unique().sort().head(10_000).to_list()
    for sign in ";|,":
        joined = {label: set(map(str.strip, label.split(sign))) for label in distinct if sign in label}
        counts = Counter(part for parts in joined.values() for part in parts) + Counter(distinct)
        recurs = all if sign == "," else any  # a comma is common within one label
        if example := next(
            (label for label, parts in joined.items() if recurs(counts[p] > 1 for p in parts)), None
        ):
            warn(
                f"The target {data.target!r} has cells such as {example!r}, and each combination was "
                f"taken as a class. If those are several labels, use --split-labels '{sign}'.",
                kind="joined-labels",
                column=data.target,
            )
            return


def _with_roles(
    table: Table,
    flags: ColumnFlags,
    unlabelled: int,
    fold_column: str | None = None,
    offset: str | None = None,
    *,
    empty: Sequence[str] | None = None,
) -> TrainingTable:
    """Give each column its part. For the first rows of a stream, ``empty`` names those with no value."""
    present, target, file = table.frame.columns, table.target or "", table.origin.name
    _notice_twin_labels(table, target)
    if table.sparse is not None:
        if flags.categorical or flags.text or flags.weight or fold_column or offset:
            raise InputError(
                f"{file} is LIBSVM text, with no columns for --weight, --categorical, --text, --group, "
                "--time or --offset."
            )
        return TrainingTable(table, target, None, [], [], [], {}, unlabelled)
    chosen = find_columns(flags.features or (), present, strict=False)
    categorical, text = (
        find_columns(names or (), present, strict=False) for names in (flags.categorical, flags.text)
    )
    weight, keys, offset = (
        name and find_column(name, present, file=file) for name in (flags.weight, fold_column, offset)
    )
    roles: dict[str, Sequence[str | None]] = {
        "--features": chosen,
        "--text": text,
        "--weight": [weight],
        "--group or --time": [keys],
        "--offset": [offset],
    }
    for option, names in roles.items():
        if target in names:
            raise InputError(f"{target!r} is the target, so it cannot also be in {option}. Take it out.")
    chosen += [offset] if offset else []
    candidates = [name for name in present if name != target and (name != weight or name in chosen)]
    declared = {*chosen, *categorical, *text}
    left_out = identifier_columns(table.frame[[name for name in candidates if name not in declared]])
    empty = [name for name in candidates if not table.frame[name].count()] if empty is None else empty
    left_out |= dict.fromkeys(empty, "no values")
    if keys and keys in candidates and keys not in declared:
        left_out[keys] = "it cuts the folds"
    features = [name for name in candidates if name not in left_out]
    reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:20])
    if not features:
        why = f" ({reasons}). Choose some with --features or --text" if left_out else ". Add or keep some"
        raise InputError(f"No column is left to predict {target!r} from{why}.")
    if left_out:
        remedy = "" if set(left_out) <= set(empty) else " To choose columns yourself, use --features."
        warn(f"Left out {counted(len(left_out), 'column')}. {reasons}.{remedy}")
    categorical, text = ([name for name in names if name in features] for names in (categorical, text))
    return TrainingTable(
        table, target, weight, features, categorical, text, left_out, unlabelled, keys, offset
    )


def open_training(
    file: str, columns: ColumnFlags, reading: ReadingFlags, scale: ScaleFlags, offset: str | None
) -> TrainingTable:
    """``read_training`` for a stream. Identifiers are judged by the first rows."""
    from separatrix.training.preparation import open_scan
    from separatrix.training.scanning.scan import Scan, find_files

    options = reading.options(categorical=columns.categorical or (), text=columns.text or ())
    paths = find_files(file)
    features = (*columns.features, *filter(None, [offset])) if columns.features else None
    if not (target := columns.target or ("label" if file_format(paths[0], options) == "libsvm" else None)):
        raise InputError("Name the column to predict with --target.")
    ignored = tuple(columns.ignore or ())
    scan = open_scan(Scan(paths, target, columns.weight, features, ignored, options, bool(scale.cluster)))
    data = _with_roles(scan.head, columns, 0, offset=offset, empty=scan.empty_columns())
    scan.leave_out(list(data.left_out))
    return replace(data, scan=scan, reading=options.saved())


def fold_keys(flags: FoldFlags, data: TrainingTable) -> Array | None:
    """Each row's group or time, if a column holds those."""
    if data.fold_column is None:
        return None
    cells = data.table.frame[data.fold_column]
    if cells.has_nulls():
        place = data.table.place(cells.is_null().arg_true()[0])
        raise InputError(
            f"{place}: {cells.name!r} is missing, so the row has no fold. Fill it in.", column=cells.name
        )
    if flags.time is not None and cells.dtype == pl.String:
        return cells.to_numpy()  # the folds judge whether its order is that of time
    return cells.rank("dense").to_numpy().astype(np.intp)
