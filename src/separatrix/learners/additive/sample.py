"""The rows that the search sees, and how many observations their weights stand for."""

from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix.blocks import one_above_another
from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import either
from separatrix.datasets import Chunk, Response, Weighting
from separatrix.datasets.sampling import class_rates, uniforms
from separatrix.training.problem import Training

_SEARCHED_ROWS, _SEARCHED_CELLS = 60_000, 4_000_000
_MOST_COPIES = 10  # of a row on average, beyond which whole weights may be a survey's


class Sample(NamedTuple):
    """``rows`` that have weight, few enough to search, each of which stands for ``scale`` of all the rows.

    ``doubt`` is how many times more all the rows' weights claim than the observations behind them can tell.
    ``weights`` are the sample's without any such overstatement.
    """

    rows: Chunk
    weights: Floats
    scale: float
    doubt: float


def sample_of(training: Training) -> Sample:
    """Class weights and sampling make one observation stand for several, which must not pass for evidence."""
    rows, census = _rows(training), training.census
    scale, doubt = int(census.class_rows.sum()) / len(rows), 1.0
    claims = partial(_claims, prior=census.prior)
    if census.lightest != 1 or (census.class_weights != census.class_rows).any():
        claimed, as_counts, as_rows, own, fractions = (
            training.rows.reduce(claims) if scale > 1 else claims(rows)
        )
        is_whole = not fractions and census.weighting is not Weighting.SAMPLING
        are_counts = is_whole and (own <= _MOST_COPIES * census.class_rows.sum() or _is_tabulated(rows))
        doubt = float(max(as_counts / claimed, 1.0) if are_counts else as_rows / claimed)
    if scale == 1:
        return Sample(rows, rows.row_weights / doubt, scale, doubt)
    claimed, _, as_rows, *_ = claims(rows)
    return Sample(rows, rows.row_weights * (claimed / as_rows), scale, doubt)


def _claims(chunk: Chunk, prior: Floats) -> Floats:
    """What the weights claim for a score's variance, and what it is if they are counts, or single rows.

    Then the total of the user's own weights, and how many of them are fractions.
    """
    weights, own = chunk.row_weights, chunk.response.own_weights
    claimed = weights * np.square(1 - prior)[chunk.labels]
    factors = np.divide(weights, own, out=np.zeros(len(own)), where=own > 0)
    return np.array([claimed.sum(), claimed @ factors, claimed @ weights, own.sum(), (own % 1 > 0).sum()])


def _is_tabulated(rows: Chunk) -> bool:
    """Whether, as in a table of counts, the same cells mostly come once with each of several classes."""
    keys = rows.X.times(uniforms(rows.X.shape[1], 0)[:, None])[:, 0]
    _, patterns, counts = np.unique(keys, return_inverse=True, return_counts=True)
    distinct = len(np.unique(patterns * (rows.labels.max() + 1) + rows.labels))
    return bool(distinct > 0.9 * len(rows) and np.average(counts[patterns] > 1, weights=rows.weights) > 0.5)


def _rows(training: Training) -> Chunk:
    census, rows = training.census, training.rows
    present = int(census.class_rows.sum())
    # How far rare levels should shrink shows only where levels come more than once.
    levels = max((column.width for column, _ in training.encoding.term_map.levels()), default=0)
    most = min(
        max(_SEARCHED_ROWS, 5 * levels), _SEARCHED_CELLS // max(training.encoding.n_columns, census.classes)
    )
    if present > most or rows.in_memory() is None:
        rates = class_rates(census, most) if present > most else np.full(census.classes, 2 / census.lightest)
        rows = rows.sample(rates)
    parts = [whole] if (whole := rows.in_memory()) is not None else rows.coarse().reduce(listed)
    if training.encoding.n_numeric and not parts[0].X.spans[0][0].is_dense:
        raise InputError(
            "An additive model draws a curve for each column, so it takes no sparse X. Use "
            + either("X.toarray(), or LogisticRegression.", "--model logistic."),
            kind="sparse",
        )
    sample = parts[0] if len(parts) == 1 else _joined(parts)
    if sample.weights is not None and not sample.weights.all():
        sample = sample.take(np.flatnonzero(sample.weights))
    return sample


def listed(chunk: Chunk) -> list[Chunk]:
    """Reduced with this, a dataset gives its parts."""
    return [chunk]


def _joined(parts: list[Chunk]) -> Chunk:
    return Chunk(
        one_above_another([part.X for part in parts]), Response.joined([part.response for part in parts])
    )
