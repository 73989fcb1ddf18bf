"""From a model and a file to scored batches, read as the training file was and in bounded memory."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from separatrix.cli.console import counted
from separatrix.cli.description import with_file_names
from separatrix.cli.files import paths_of
from separatrix.cli.wording import FileTerms
from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.column_format import ColumnFormat, Kind
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.encoding import CategoricalColumn, Column
from separatrix.encoding.formula import InputColumn
from separatrix.encoding.notices import CellCounts
from separatrix.model.model import Model
from separatrix.tables import ReadOptions, Table, file_format, read_batches
from separatrix.tables.words import USUAL_MISSING

if TYPE_CHECKING:
    from separatrix.evaluation.drift import Drift

_KINDS: dict[str, Kind] = {
    "number": "number",
    "boolean": "boolean",
    "date": "datetime",
    "duration": "duration",
    "text": "text",
}
_MOST_SCORES = 1 << 22
_Totals = dict[tuple[str, str | None], CellCounts]  # by kind and column


@dataclass(frozen=True)
class Batch:
    """Rows of a file: X as the model takes it, and its scores."""

    table: Table
    X: Any
    scores: Floats


def model_tables(
    model: Model,
    file: str,
    options: ReadOptions,
    *,
    labels: ColumnFormat | str | None = None,
    numbers: Sequence[str] = (),
    optional: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Iterator[Table]:
    """The file's batches with the model's columns, ``labels``, and the columns ``numbers`` and ``optional``.

    Each is small enough to hold a score for every class.
    """
    options = options.after(model.source.reading if model.source else None)
    formats = _formats(model, paths_of(file)[0], options)
    if isinstance(labels, ColumnFormat) and formats is not None:
        formats = [*formats, labels]
    target = labels.name if isinstance(labels, ColumnFormat) else labels
    columns = None if formats is None else numbers
    most = max(_MOST_SCORES // len(model.classes), 1)
    for path in paths_of(file):
        for table in read_batches(
            path, options, formats, target=target, columns=columns, optional=optional, keep=keep
        ):
            yield from (table.slice(start, most) for start in range(0, max(len(table), 1), most))
        if formats and table.sparse is not None:  # the first file settles the base for all
            formats = [table.formats[-1] if form.kind == "sparse" else form for form in formats]


def scored(model: Model, tables: Iterator[Table], *, besides: Sequence[str] = ()) -> Iterator[Batch]:
    """Score each table. Notices about cells are totalled, and errors give the file's line.

    ``besides`` names columns that are no features, for a model that knows its own only by position.
    """
    totals: _Totals = {}
    rows = 0
    for table in tables:
        X = _features(model, table, besides)
        with FileTerms(table.place, table.target, None).applied(), _adding_cell_counts(totals):
            scores = model.scores(X)
        rows += len(table)
        progress.report(counted(rows, "row"))
        yield Batch(table, X, scores)
    for counts in totals.values():
        counts.warn()


def weight_column(model: Model) -> list[str]:
    """That of the training weights, if any. Rows are compared with training under it, where they have it."""
    return [model.source.weight] if model.source and model.source.weight else []


def usable_weights(model: Model, table: Table) -> Floats | None:
    """That column of unlabelled rows, which may well lack it or leave it blank."""
    for name in weight_column(model):
        if name in table.frame.columns and table.frame[name].dtype.is_numeric():
            weights = table.frame[name].cast(pl.Float64).to_numpy()
            return weights if ((weights >= 0) & (weights < 1e100)).all() else None
    return None


def drift_of(model: Model, file: str, options: ReadOptions) -> "Drift":
    """Compare a file with the training rows, a batch at a time."""
    from separatrix.evaluation.drift import Drift, saved_profile
    from separatrix.evaluation.tally import Tally

    profile, total = saved_profile(model), None
    for table in model_tables(model, file, options, optional=weight_column(model)):
        X = _features(model, table, ())
        with FileTerms(table.place, table.target, None).applied():
            tally = Tally.of(model, profile, X, usable_weights(model, table))
        total = tally if total is None else total + tally
        progress.report(counted(total.rows, "row"))
    return Drift.of(with_file_names(model), profile, total)


@contextmanager
def _adding_cell_counts(totals: _Totals) -> Iterator[None]:
    """Add the block's notices about cells to ``totals``, and let its other warnings through."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        if (counts := getattr(warning.message, "counts", None)) is None:
            warnings.warn(warning.message, stacklevel=1)
        else:
            key = counts.kind, counts.column
            totals[key] = totals[key] + counts if key in totals else counts


def words_format(name: str, known: Sequence[str]) -> ColumnFormat:
    """A column of levels in which a known one, such as "NA", does not count as missing."""
    levels = {level.strip() for level in known}
    missing = tuple(word for word in USUAL_MISSING if word not in levels)
    return ColumnFormat(name, "category", missing_values=None if missing == USUAL_MISSING else missing)


def _formats(model: Model, file: str, options: ReadOptions) -> list[ColumnFormat] | None:
    """The formats saved by fit, or for a model from Python what its encoding implies; None by position."""
    encoding = model.encoding
    if model.source and model.source.formats:
        # A column that was empty in the first of several files took its type from the later ones.
        columns = {column.name: column for column in encoding.source_columns}
        return [
            _implied_format(columns[form.name]) if form.kind == "empty" and form.name in columns else form
            for form in model.source.formats
        ]
    if encoding.named:
        return [_implied_format(column) for column in encoding.source_columns]
    if encoding.columns is None and file_format(file, options) == "libsvm":
        return [ColumnFormat("features", "sparse", width=encoding.n_columns)]
    return None


def _implied_format(column: Column) -> ColumnFormat:
    if isinstance(column, CategoricalColumn | InputColumn) and column.holds == "categorical":
        return words_format(column.name, column.levels)
    return ColumnFormat(column.name, _KINDS[column.holds])


def _features(model: Model, table: Table, besides: Sequence[str]) -> Any:
    encoding = model.encoding
    if table.sparse is not None:
        if table.sparse.shape[1] != encoding.n_columns:  # standard input cannot be looked at beforehand
            raise InputError(f"{table.origin.name} is LIBSVM text. Say so with --format libsvm.")
        return table.sparse
    names = [column.name for column in encoding.source_columns]
    taken = names if encoding.named else _by_position(table, names, besides)
    columns = [table.frame[column].alias(name) for column, name in zip(taken, names, strict=True)]
    return pl.DataFrame(columns or {"line": table.lines})  # an intercept alone still needs its rows


def _by_position(table: Table, names: list[str], besides: Sequence[str]) -> list[str]:
    others = [name for name in table.frame.columns if name != table.target and name not in besides]
    if set(names) <= set(others):
        return names
    if len(others) > len(names):
        others = [name for name in others if name not in table.kept.columns]
    if len(others) != len(names):
        raise InputError(
            f"The model was fitted on an array of {counted(len(names), 'unnamed column')}, but "
            f"{table.origin.name} has {len(others):,}: {listing(others)}. Give it the same columns in the "
            "same order; those in --target, --weight or --keep are set aside."
        )
    warn(f"The model was fitted on an array, so columns were taken by position: {listing(others)}.")
    return others
