"""Reading a model's columns and scores as they are profiled, and putting their values in bins."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import Block, DenseBlock
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.threads import share_rows
from separatrix.encoding import CategoricalColumn, Column, Encoding, Imputation, TextColumn
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.inputs import Matrix
from separatrix.encoding.matching import Spellings
from separatrix.model.model import Model
from separatrix.model.profile import Histogram, levels_of
from separatrix.model.scorers import LinearScorer

LEAST_ROWS = 10
"""No edge, level or class is told of fewer training rows."""
_QUANTILES = 10
_MOST_LEVELS = 12
_COMMON_ROWS = 20  # later rows have a level or a word about as often as training did, once it had so many


def column_of(model: Model, position: int) -> Column:
    """One column, without spelling out those of a wide matrix."""
    columns = model.encoding.columns
    return columns[position] if columns else model.encoding.term_map[position].column


def column_values(model: Model, rows: Matrix | LocatedFrame, positions: Sequence[int]) -> list[Array]:
    """For each of these columns, a number for each row: NaN where its cell is missing.

    That of a level is its position, or one past the last if it is new. That of a text is how many of the
    common words it has, which falls when texts are cut short or change language.
    """
    if isinstance(rows, LocatedFrame):
        return [_values(model, model.encoding.source_columns[at], rows) for at in positions]
    is_by_rows = (
        isinstance(rows, np.ndarray) and rows.flags.c_contiguous
    )  # indexing would go down the columns
    taken = rows.take(np.array(positions, np.intp), axis=1) if is_by_rows else rows[:, list(positions)]
    return list(np.array((taken.toarray() if sp.issparse(taken) else taken).T, np.float64, order="C"))


def _values(model: Model, column: Column, rows: LocatedFrame) -> Array:
    if (levels := levels_of(column)) is not None:
        cells = rows.codes(column.name)
        spellings = column._spellings if isinstance(column, CategoricalColumn) else Spellings(levels)
        found = spellings.find_each(cells.values)[0]
        return np.array([*(len(levels) if level is None else level for level in found), np.nan])[cells.codes]
    if isinstance(column, TextColumn):
        is_common = column.shares >= max(0.005, _COMMON_ROWS / max(model.rows, 1))
        words: Any = column.encode(rows._replace(strict=False))
        return np.where(rows.codes(column.name).codes < 0, np.nan, abs(words.sign()) @ (is_common * 1.0))
    unit: Any = column.holds
    return np.array(rows.numbers(column.name, unit), np.float64)


def scored(model: Model, rows: Matrix | LocatedFrame, *, check: bool = True) -> tuple[Block, Floats]:
    """The terms of rows from ``Encoding.read``, and their scores less that of the average training row.

    Gaps count as the average, even if the model would refuse them. ``check`` is as for ``encode``.
    """
    try:
        block, offset = model.encoding.encode_with_offsets(rows, check=check)
    except InputError as error:
        if error.kind != "missing" or model.encoding.imputation is not None or model.encoding.formula:
            raise
        lenient = rows._replace(strict=False) if isinstance(rows, LocatedFrame) else rows
        block, offset = _filling_gaps(model).encode_with_offsets(lenient)
    scorer, means = model.scorer, model.term_means
    if means is None or not isinstance(scorer, LinearScorer):
        return block, model.encoded_scores(block, offset)
    if offset is None and block.is_dense:
        scores = np.vstack(share_rows(lambda run: _linear_scores(scorer, block.take(run)), *block.shape))
    else:
        scores = model.encoded_scores(block, offset)
    return block, scores - scorer.scores(DenseBlock(means[None]))


def _linear_scores(scorer: LinearScorer, block: Block) -> Floats:
    """A lasso needs few of a wide array's columns."""
    if 16 * len(used := np.flatnonzero(scorer.coefficients.any(axis=0))) > block.shape[1]:
        return scorer.scores(block)
    centre = None if scorer.centre is None else scorer.centre[used]
    return replace(scorer, coefficients=scorer.coefficients[:, used], centre=centre).scores(
        block.take_terms(used)
    )


def _filling_gaps(model: Model) -> Encoding:
    numbers = model.encoding.term_map.numbers
    means = np.zeros(len(numbers)) if model.term_means is None else model.term_means[numbers]
    return replace(model.encoding, imputation=Imputation(means, np.zeros(0, np.intp)))


def column_effects(model: Model, block: Block | None, weights: Floats, positions: Sequence[int]) -> Floats:
    """The weighted sum of what each of these columns adds to each linear score: shape (columns, outputs).

    Of plain numbers, ``block`` may hold just these columns.
    """
    encoding, means, chosen = model.encoding, model.term_means, np.array(positions, np.intp)
    if block is None or means is None or not isinstance(model.scorer, LinearScorer):
        return np.zeros((len(positions), 0))
    is_plain = encoding.width == encoding.n_columns == encoding.n_numeric
    terms: Any = chosen if is_plain and len(chosen) < encoding.width else slice(None)
    is_wider = terms is chosen and block.shape[1] > len(chosen)
    sums = (block.take_terms(chosen) if is_wider else block).transpose_times(weights[:, None])[:, 0]
    effects = model.scorer.coefficients[:, terms] * (sums - weights.sum() * means[terms])
    return np.asarray((effects if is_plain else (effects @ encoding.term_map.shares)[:, chosen]).T)


def unit_of_scores(model: Model) -> float:
    """The largest coefficient, which a calibration scales as it does the scores."""
    if not isinstance(model.scorer, LinearScorer) or not model.scorer.coefficients.any():
        return 1.0
    return float(model.scorer.coefficients.flat[np.abs(model.scorer.coefficients).argmax()])


def bins_of(
    values: Array, histogram: Histogram, column: Column | None, training_rows: int
) -> tuple[Ints, int]:
    """Each value's bin, and the number of bins. A score has no ``column``."""
    is_missing = np.isnan(values)
    if column is None or (levels := levels_of(column)) is None:
        total = len(histogram.edges) + 2
        return np.where(is_missing, total - 1, np.searchsorted(histogram.edges, values, "right")), total
    own = len(histogram.levels)
    lookup = np.full(len(levels) + 2, own + 1)
    if isinstance(column, CategoricalColumn):
        lookup[:-2] -= column.shares[: len(levels)] * training_rows >= _COMMON_ROWS
    lookup[histogram.levels], lookup[-1] = np.arange(own), own + 2
    return lookup[np.where(is_missing, -1, values).astype(np.intp)], own + 3


def common_levels(values: Array, levels: int) -> Ints:
    """The levels that get a bin of their own. Among many, a few rows more may be mere luck."""
    counts = np.bincount(values[values < levels].astype(np.intp), minlength=levels)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    return commonest[counts[commonest] >= LEAST_ROWS * (1 if levels <= _MOST_LEVELS else 3)]


def round_edges(values: Array, weights: Floats) -> Floats:
    """Round numbers near the deciles, and a fence beyond each end.

    An edge is the roundest number within a span of several rows, and never one that only a few rows hold.
    The fences are set from well inside the extremes. Too few rows get no edges.

    >>> round_edges(np.arange(50) * 7.3, np.ones(50)).tolist()
    [-100.0, 100.0, 150.0, 250.0, 500.0]
    """
    present = np.flatnonzero(np.isfinite(values))
    if (rows := len(present)) < 2 * LEAST_ROWS:
        return np.zeros(0)
    present = present[np.argsort(values[present])]
    ordered, slack = values[present], max(3, rows // 100)
    spans = []
    for cut in _cuts(ordered, np.cumsum(weights[present])):
        spans.append((ordered[max(cut - 1 - slack, 1)], ordered[min(cut + slack, rows - 2)]))
    inside = max(LEAST_ROWS // 2, rows // 500)
    low, high = ordered[inside], ordered[-1 - inside]
    reach = (high - low or abs(high) or 1.0) / 4
    spans += [(low - 3 * reach, low - reach), (high + reach, high + 3 * reach)]
    edges = (_roundest(float(low), float(high), ordered) for low, high in spans)
    return np.unique([edge for edge in edges if edge is not None])


def _cuts(ordered: Floats, running: Floats) -> list[int]:
    """Positions between unequal values. A value that fills a decile is cut off on both sides."""
    deciles = np.searchsorted(running, running[-1] * np.arange(1, _QUANTILES) / _QUANTILES)
    starts, ends = (np.searchsorted(ordered, ordered[deciles], side) for side in ("left", "right"))
    is_heavy = (ends - starts) * _QUANTILES >= len(ordered)
    nearer = np.where(deciles - starts < ends - deciles, starts, ends)
    cuts = [0]
    for cut in np.unique(np.r_[nearer, starts[is_heavy], ends[is_heavy]]).tolist():
        if cuts[-1] + LEAST_ROWS <= cut <= len(ordered) - LEAST_ROWS:
            cuts.append(cut)
    return cuts[1:]


def _roundest(low: float, high: float, ordered: Floats) -> float | None:
    """The number of fewest digits above ``low`` and up to ``high``, unless just a few rows hold it."""
    if not 0 < high - low < math.inf:
        return None
    top = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    for power in count(top, -1):
        if power < max(top - 15, -300):
            break
        for step in (5, 2, 1):
            multiple = math.floor(high / (step * 10.0**power) + 1e-9)
            edge = float(f"{multiple * step}e{power}")
            holders = (
                np.searchsorted(ordered, edge, "right") - np.searchsorted(ordered, edge) if low < edge else 1
            )
            if edge <= high and not 0 < holders < LEAST_ROWS:
                return edge
    return None
