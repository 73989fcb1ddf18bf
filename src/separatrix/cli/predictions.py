"""The tables that ``predict`` and ``sample`` write."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from separatrix.cli.batches import Batch, model_tables, scored, usable_weights, weight_column
from separatrix.cli.console import complain, counted
from separatrix.cli.decisions import with_estimated_prior
from separatrix.cli.description import first_feature
from separatrix.cli.files import paths_of
from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import silently, warn
from separatrix.encoding.cells import spell
from separatrix.evaluation.watch import Watch
from separatrix.model.explanation import Explanation, explain, greatest
from separatrix.model.model import Model
from separatrix.model.reasons import cells_at, leading_reasons, reason_words
from separatrix.model.scorecard import SCORECARD, points_at
from separatrix.model.scorers import MatchedScorer
from separatrix.tables import ReadOptions, Table, write_batches

_MOST_CONTRIBUTIONS = 1 << 22


def predictions(model: Model, batch: Batch, top: int = 0, reasons: int = 0, labels: int = 0) -> pl.DataFrame:
    """The kept columns, ``prediction``, then ``p_<class>`` for each class, or else the scores.

    ``top`` contributions to the positive class's score follow, and so many ``reasons``, if any are wanted.
    With ``labels``, only so many of the highest classes are given.
    """
    names = [spell(label) for label in model.classes.tolist()]
    is_matched = isinstance(model.scorer, MatchedScorer)  # its sets may span batches, so it gives only scores
    if is_matched and labels:
        model.require_class_scores("--top")
    if model.has_probabilities and not is_matched:
        values, headers = model.probabilities(batch.scores), [f"p_{name}" for name in names]
    else:
        values = model.final_scores(batch.scores)
        headers = ["score"] if values.shape[1] == 1 else [f"score_{name}" for name in names]
    columns = [] if is_matched else [_predicted(model, batch.scores)]
    columns += _highest(model, values, labels) if labels else map(pl.Series, headers, values.T)
    if model.estimator == SCORECARD:
        columns.append(pl.Series("points", points_at(model, batch.scores)))
    if top or reasons:
        columns += _explanations(model, batch.X, top, reasons).get_columns()
    return pl.DataFrame([*_renamed(batch.table.kept, {column.name for column in columns}), *columns])


def _predicted(model: Model, scores: Floats) -> pl.Series:
    if not model.is_multilabel:
        return class_column(model, "prediction", model.decide(scores))
    names, separator = (
        np.array([spell(label) for label in model.classes.tolist()], object),
        model.label_separator,
    )
    return pl.Series("prediction", [separator.join(names[marks]) for marks in scores > 0], pl.String)


def _highest(model: Model, values: Floats, count: int) -> list[pl.Series]:
    values = values * (-1.0, 1.0) if values.shape[1] == 1 else values
    order, what = (
        np.argsort(-values, axis=1, kind="stable")[:, :count],
        "probability" if model.has_probabilities else "score",
    )
    columns = []
    for rank, (at, value) in enumerate(zip(order.T, np.take_along_axis(values, order, 1).T, strict=True), 1):
        columns += [class_column(model, f"label_{rank}", at), pl.Series(f"{what}_{rank}", value)]
    return columns


def class_column(model: Model, name: str, positions: Ints) -> pl.Series:
    """Labels that are floats are whole numbers, and should read as the training file had them."""
    labels = [int(label) if isinstance(label, float) else label for label in model.classes.tolist()]
    return pl.Series(name, labels).gather(positions)


@contextmanager
def table_output(output: str, format: str | None, noun: str) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that writes batches to a file or stdout. ``noun`` is what each row is."""
    sizes = list[int]()
    with write_batches(output, format=format) as write:

        def add(frame: pl.DataFrame) -> None:
            write(frame)
            sizes.append(len(frame))

        yield add
    if output != "-":
        complain("done", f"Wrote {counted(sum(sizes), noun)} to {output}.")


def adapted(
    model: Model, tables: Iterator[Table], file: str, options: ReadOptions
) -> tuple[Model, Iterator[Table]]:
    """The model for the file's estimated class shares, and its tables, still unread. A pipe is kept whole."""
    if all(map(os.path.isfile, paths_of(file))) and model.encoding.named:
        first_pass = model_tables(model, file, options, optional=weight_column(model))
    else:
        held = list(tables)
        first_pass, tables = iter(held), iter(held)
    watch, scores = Watch(model), []
    for batch in scored(model, first_pass):
        watch.add(batch.X, usable_weights(model, batch.table))
        scores.append(batch.scores)
    return with_estimated_prior(model, scores, None, watch)[0], tables


def _renamed(kept: pl.DataFrame, ours: set[str]) -> list[pl.Series]:
    """A kept column gives way where its name is that of an output."""
    columns, taken = [], ours | set(kept.columns)
    for column in kept:
        name = column.name
        if name in ours:
            while name in taken:
                name = f"input_{name}"
            warn(f"The kept column {column.name!r} was written as {name!r}, since an output has its name.")
        columns.append(column.alias(name))
    return columns


def _explanations(model: Model, X: Any, top: int, reasons: int) -> pl.DataFrame:
    step, parts = max(_MOST_CONTRIBUTIONS // max(model.encoding.n_columns, 1), 1), []
    for start in range(0, max(X.shape[0], 1), step):
        rows = X[start : start + step]
        with silently():  # scoring has already counted the odd cells
            why = explain(model, rows)
        named = _reason_columns(model, why, rows, reasons) if reasons else []
        parts.append(pl.DataFrame([*(_explanation_columns(model, why, top) if top else []), *named]))
    return pl.concat(parts)


def _column_names(model: Model, why: Explanation, positions: Ints) -> pl.Series:
    """A LIBSVM feature goes by its index in the file. The position -1 is null."""
    known = pl.Series(positions).replace(-1, None)
    return pl.Series(why.columns).gather(known) if (first := first_feature(model)) is None else known + first


def _reason_columns(model: Model, why: Explanation, X: Any, count: int) -> list[pl.Series]:
    """Values are text, since each row's may come from a column of another type."""
    positions, sizes = leading_reasons(why, count)
    if isinstance(X, pl.DataFrame):
        texts = pl.concat([_as_text(column) for column in X])
        places = np.where(positions < 0, -1, positions * len(X) + np.arange(len(X))[:, None])
        for cells, words in reason_words(why, positions):
            places[cells] = len(texts) + np.arange(len(words))
            texts = pl.concat([texts, pl.Series(words, dtype=pl.String)])
        values = [texts.gather(pl.Series(at).replace(-1, None)) for at in places.T]
    else:
        values = [pl.Series(cells.tolist(), dtype=pl.Float64) for cells in cells_at(X, (), positions).T]
    columns = []
    for rank, (at, value, size) in enumerate(zip(positions.T, values, sizes.T, strict=True), 1):
        columns += [
            _column_names(model, why, at).alias(f"reason_{rank}"),
            value.alias(f"reason_{rank}_value"),
            pl.Series(f"reason_{rank}_contribution", size, nan_to_null=True),
        ]
    return columns


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():  # a model reads whole numbers as floats
        return column.cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_temporal():
        return column.dt.to_string().str.strip_suffix(".000000").str.strip_suffix(" 00:00:00")
    return column.cast(pl.String)


def _explanation_columns(model: Model, why: Explanation, top: int) -> list[pl.Series]:
    """For each row: ``baseline``, the ``top`` contributions and ``remainder``, which sum to the score."""
    if why.words:
        words, values = why._named(top)
        names = [pl.Series(each.tolist(), dtype=pl.String) for each in words.T]
    else:
        leading = greatest(np.abs(why.contributions), top)
        values = np.take_along_axis(why.contributions, leading, axis=1)
        names = [_column_names(model, why, positions) for positions in leading.T]
    labels = why.labels.astype(np.int64) if why.labels.dtype.kind == "f" else why.labels
    columns = [
        pl.Series("explained_class", labels.tolist()),
        pl.Series("explained_score", why.scores),
        pl.Series("baseline", why.baseline),
    ]
    for rank, (named, sizes) in enumerate(zip(names, values.T, strict=True), 1):
        columns += [named.alias(f"column_{rank}"), pl.Series(f"contribution_{rank}", sizes)]
    if why.words:
        return [*columns, pl.Series("remainder", why.contributions.sum(axis=1) - values.sum(axis=1))]
    np.put_along_axis(why.contributions, leading, 0.0, axis=1)
    return [*columns, pl.Series("remainder", why.contributions.sum(axis=1))]
