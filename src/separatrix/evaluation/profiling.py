"""Making a model's profile from a sample of its training rows. The fit pays only for copying the sample."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from separatrix.blocks import Block, DenseBlock
from separatrix.blocks.moments import Moments
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError, silently
from separatrix.core.threads import even_runs
from separatrix.datasets import Response
from separatrix.encoding.term_map import SHARED
from separatrix.evaluation.binning import (
    LEAST_ROWS,
    bins_of,
    column_effects,
    column_of,
    column_values,
    common_levels,
    round_edges,
    scored,
    unit_of_scores,
)
from separatrix.model.model import Model
from separatrix.model.profile import Histogram, PendingProfile, TrainingProfile, levels_of
from separatrix.model.scorers import LinearScorer
from separatrix.training.inputs import LabelledRows
from separatrix.training.sample import SAMPLED_ROWS, cells_a_row, sample_of, sampled_positions

MOST_COLUMNS = 200
"""Of more, those that move the score most are profiled. With over ten classes the limit is lower."""
_MOST_SCORES = 10
_MOST_TERMS = 2000
_CELLS_HELD = 1 << 19
_CELLS_OF_A_TEXT = 512
_PROBED_ROWS = 24


class _Measured(NamedTuple):
    response: Response
    positions: list[int]
    values: list[Array]
    effects: Floats
    scores: Floats
    terms: Ints
    spreads: Floats


def with_profile(model: Model, rows: LabelledRows) -> Model:
    """The model with a profile of the ``rows`` that it was fitted to, which the user may change at once."""
    texts = sum(column.holds == "text" for column in model.encoding.columns or ())
    width, count = cells_a_row(rows) + texts * _CELLS_OF_A_TEXT, len(rows.response)
    wanted = int(min(max(_CELLS_HELD / max(width, 1), SAMPLED_ROWS // 4), SAMPLED_ROWS))
    bare = model if model.profile is None else replace(model, profile=None)
    # Copying these costs less than choosing among them.
    is_few = count * width <= _CELLS_HELD // (1 if count <= 2 * wanted and not texts else 4)
    if is_few or id(rows.X) in rows.copies:
        make = partial(profile_of, bare, sample_of(rows, count))
    elif texts or min(count, wanted) * width <= _CELLS_HELD:
        make = partial(profile_of, bare, sample_of(rows, wanted))
    else:  # these rows are too wide to hold
        make = partial(_summarised, bare, _measured_in_parts(bare, rows, wanted))
    return model.with_profile(PendingProfile(make))


def profile_of(model: Model, rows: LabelledRows) -> TrainingProfile | None:
    """The profile of a sample of the rows; None if the model cannot score it."""
    few = rows if len(rows.response) < 1.1 * SAMPLED_ROWS else sample_of(rows, SAMPLED_ROWS)
    return _summarised(model, _measured(model, few, check=True))


def _measured_in_parts(model: Model, rows: LabelledRows, count: int) -> _Measured | None:
    """Of a sample of so many, which a plain array need not copy whole."""
    if len(rows.response) <= count:
        return _measured(model, rows)
    if not (isinstance(rows.X, np.ndarray) and _is_plain(model)):
        return _measured(model, sample_of(rows, count))
    picked, response = sampled_positions(rows, count)
    return _measured(model, replace(rows, response=response), picked)


def _is_plain(model: Model) -> bool:
    encoding = model.encoding
    return encoding.columns is None and encoding.imputation is None and encoding.basis is None


def _measured(
    model: Model, rows: LabelledRows, picked: Ints | None = None, *, check: bool = False
) -> _Measured | None:
    """Where some rows of X are ``picked``, the response is theirs."""
    weights = rows.response.own_weights
    if not weights.all():
        kept, weights = np.flatnonzero(weights), weights[weights > 0]
        if picked is None:
            rows = rows.take(kept)
        else:
            rows, picked = replace(rows, response=rows.response.take(kept)), picked[kept]
    # The fit may have left out a class that had no weight.
    codes = {label: k for k, label in enumerate(model.classes.tolist())}
    labels = np.array([codes.get(label, 0) for label in rows.classes.tolist()])[rows.labels]
    weights = weights / weights.sum()
    try:
        with silently():
            block, scores, positions, values = _read(model, rows.X, picked, check)
    except InputError:
        return None
    terms = _measurements(model, positions) if len(weights) >= 2 * LEAST_ROWS else np.zeros(0, np.intp)
    if _is_plain(model) and (len(terms) or picked is not None):
        chosen: Block = DenseBlock(np.asarray(values).T)  # gathering from wide rows is too slow to repeat
        block = chosen
    else:
        chosen = block.take_terms(terms) if len(terms) else block
    effects = column_effects(model, block, weights, positions)
    spreads = Moments.of(chosen, weights).deviations if len(terms) else np.zeros(0)
    return _Measured(Response(labels, weights), positions, values, effects, scores, terms, spreads)


def _read(model: Model, X: Any, picked: Ints | None, check: bool) -> tuple[Block, Floats, list[int], Any]:
    """The terms (of picked rows, just a few), the scores, the columns to profile and their values."""
    source = model.encoding.read(X if picked is None else X[picked[_spaced(len(picked), _PROBED_ROWS)]])
    block, scores = scored(model, source, check=check)
    positions = _profiled_columns(model, block)
    if picked is None:
        return block, scores, positions, column_values(model, source, positions)
    scores, values = np.empty((len(picked), scores.shape[1])), np.empty((len(positions), len(picked)))
    for run in even_runs(len(picked), min(4 * len(picked) * X.shape[1] // _CELLS_HELD + 1, len(picked))):
        source = model.encoding.read(X[picked[run]])
        scores[run], values[:, run] = (
            scored(model, source, check=check)[1],
            column_values(model, source, positions),
        )
    return block, scores, positions, values


def _spaced(rows: int, count: int) -> Ints:
    return np.unique(np.linspace(0, rows - 1, count).astype(np.intp))


def _measurements(model: Model, positions: list[int]) -> Ints:
    """The terms of these columns that have a unit, which a coefficient is better shown without."""
    term_map = model.encoding.term_map
    return np.flatnonzero(term_map.standardized & np.isin(term_map.owners, [*positions, SHARED]))[
        :_MOST_TERMS
    ]


def _profiled_columns(model: Model, block: Block) -> list[int]:
    encoding = model.encoding
    most = max(min(MOST_COLUMNS, 10 * MOST_COLUMNS // len(model.classes)), 20)
    if encoding.n_columns <= most or not isinstance(model.scorer, LinearScorer):
        positions = range(min(encoding.n_columns, most))
        return [at for at in positions if not encoding.columns or levels_of(encoding.columns[at]) != ()]
    count = _PROBED_ROWS if block.is_dense else SAMPLED_ROWS  # a sparse column needs more to show at all
    probed = block.take(_spaced(block.shape[0], count))
    spreads = np.where(encoding.numeric, Moments.of(probed, np.ones(probed.shape[0])).deviations, 1.0)
    sizes = encoding.term_map.column_sizes(model.scorer.coefficients * spreads).max(axis=0)
    return sorted(np.argpartition(-sizes, most)[:most].tolist())


def _summarised(model: Model, measured: _Measured | None) -> TrainingProfile | None:
    if measured is None:
        return None
    groups = _groups(np.bincount(measured.response.labels, minlength=len(model.classes)))
    response, count = replace(measured.response, labels=groups[measured.response.labels]), groups.max() + 1
    columns = [
        _histogram(model, position, values, response, effect)
        for position, values, effect in zip(
            measured.positions, measured.values, measured.effects, strict=True
        )
    ]
    outputs = measured.scores.shape[1]
    commonest = np.argsort(-model.training_prior, kind="stable") if outputs == len(groups) else range(outputs)
    scores = [_histogram(model, int(k), measured.scores[:, k], response) for k in commonest[:_MOST_SCORES]]
    weights, sizes = _rounded(response.totals(count), 4), _rounded(response.effective_sizes(count), 4)
    parts = tuple(columns), tuple(scores), measured.terms, _rounded(measured.spreads, 3)
    return TrainingProfile(groups, weights, sizes, unit_of_scores(model), *parts)


def _groups(rows: Ints) -> Ints:
    """The rarest classes are pooled until together they have rows enough."""
    rarest = np.argsort(rows, kind="stable")
    thin = int((rows < LEAST_ROWS).sum())
    pooled = max(thin, int(np.searchsorted(np.cumsum(rows[rarest]), LEAST_ROWS)) + 1) if thin else 0
    groups = np.arange(len(rows))
    groups[rarest[:pooled]] = rarest[0]
    return np.unique(groups, return_inverse=True)[1]


def _histogram(
    model: Model, position: int, values: Array, response: Response, effect: Floats | None = None
) -> Histogram:
    """That of a column, or without an ``effect`` that of a score."""
    column, weights = None if effect is None else column_of(model, position), response.row_weights
    edges, levels = np.zeros(0), np.zeros(0, np.intp)
    if column is not None and (known := levels_of(column)) is not None:
        levels = common_levels(values, len(known)).astype(np.intp)
    else:
        edges = round_edges(values, weights)
    blank = Histogram(
        position, edges, levels, np.zeros((0, 0)), _rounded([] if effect is None else effect, 3)
    )
    bins, width = bins_of(values, blank, column, model.rows)
    count = response.labels.max() + 1
    totals = np.bincount(response.labels * width + bins, weights, count * width).reshape(count, width)
    return replace(blank, shares=(totals / totals.sum(axis=1, keepdims=True)).round(4))


def _rounded(values: Floats | list[float], digits: int) -> Floats:
    return np.array([float(f"{value:.{digits}g}") for value in values])
