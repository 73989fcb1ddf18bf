"""A scorecard's bins: the few that follow each column's curve most closely."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from separatrix.blocks import DenseBlock
from separatrix.core.arrays import Floats, Ints
from separatrix.datasets import Census, Chunk, MemoryDataset, Response
from separatrix.encoding import CategoricalColumn
from separatrix.encoding.additive import Bins, LevelBins
from separatrix.evaluation.ranking import Ranking
from separatrix.learners.additive.features import Feature, spread
from separatrix.learners.additive.search import Search
from separatrix.model.additive import Binning
from separatrix.optimize.losses.base import LogisticLoss
from separatrix.optimize.newton.loop import Stopping
from separatrix.optimize.newton.plan import minimise
from separatrix.optimize.objective import Objective

LEAST_SHARE, MOST_BINS = 0.01, 10
_USUAL_SHARE, _SMALL_BIN_GAIN = 0.05, 0.01  # a smaller bin must add this much to the score's variance
_LEAST_GAIN = 1e-4  # in the score's variance, for one more bin
_MOST_NAMED_LEVELS = 100


class Binned(NamedTuple):
    """A column in bins. ``bins`` holds that of each of its feature's cells."""

    column: Bins
    bins: Ints
    effects: Floats
    shares: Floats


def binned_columns(search: Search) -> list[Binned]:
    """The columns' effects as they now stand, which should be before any pair takes a part of them."""
    return [
        _binned(feature, term.values[0], search.sums(term)[0][0])
        for feature, term in zip(search.features, search.mains, strict=True)
    ]


def finished(columns: list[Binned], search: Search, rows: Ints) -> Binning:
    """Flatten the columns that the search has since dropped, and scale the others anew on these rows."""
    paired = {axis.feature for *axes, _ in search.pairs for axis in axes}
    columns = [
        binned if term.active or feature in paired else _binned(feature, 0 * feature.shares, feature.shares)
        for binned, feature, term in zip(columns, search.features, search.mains, strict=True)
    ]
    response = Response(search.labels[rows], search.weights[rows])
    parts = np.empty((len(rows), len(columns)), order="F")
    for part, binned, feature in zip(parts.T, columns, search.features, strict=True):
        part[:] = binned.effects[binned.bins][feature.codes[rows]]
    scales, bias = _scales(parts, search.scores[0, rows], response)
    total, labels, weights = parts @ scales, response.labels, response.row_weights
    del parts  # sorting for the AUC would else be the fit's peak of memory
    means = np.bincount(labels, weights * total, 2) / response.totals(2).clip(1e-300)
    return Binning(
        tuple(binned.column for binned in columns),
        np.hstack([binned.effects * scale for binned, scale in zip(columns, scales, strict=True)]),
        np.hstack([binned.shares for binned in columns]),
        bias,
        float(np.sqrt(np.average(np.square(total - means[labels]), weights=weights))),
        *(auc_of(each, response) for each in (search.scores[0, rows], total)),
    )


def _scales(parts: Floats, scores: Floats, response: Response) -> tuple[Floats, float]:
    """The multiples of the parts, and the constant, that best give the probabilities of ``scores``.

    Fitted to the labels, which chose the parts, they would undo the shrinking of rare levels.
    """
    weights = expit(np.outer([-1, 1], scores)) * response.row_weights
    weights *= (response.totals(2) / weights.sum(axis=1))[:, None]
    X, offset = DenseBlock(parts), parts.sum(axis=1)
    chunks = [Chunk(X, Response(np.full(len(parts), k, np.uint8), weights[k], offset=offset)) for k in (0, 1)]
    census = Census.of(chunks[0], 2) + Census.of(chunks[1], 2)
    objective = Objective.over(MemoryDataset(chunks), census, LogisticLoss(), centre=0 * parts[0], C=1.0)
    theta = minimise(objective, Stopping(1e-10)).theta[:, 0]
    return (1 + theta[:-1]).clip(0), float(theta[-1])


def auc_of(scores: Floats, response: Response) -> float:
    """Scores that differ only by rounding count as ties."""
    return Ranking.of(scores.round(10), response.labels.astype(float), response.row_weights).auc or 0.5


def _binned(feature: Feature, values: Floats, curvatures: Floats) -> Binned:
    """Cells count by the loss's curvature, so that no bin is spent on rows whose class is beyond doubt."""
    shares, masses, source = feature.shares, curvatures / curvatures.sum(), feature.column
    values = (values - values @ shares).round(10)
    column: Bins
    if isinstance(source, CategoricalColumn) and feature.knots is None:
        order, bins = np.argsort(values, kind="stable"), np.zeros(feature.size, np.intp)
        runs = np.unique(spread(shares[order], 256)[: 255 if feature.size > 256 else None])
        totals = (np.add.reduceat(each[order], runs) for each in (shares, masses, masses * values))
        bins[order] = runs[_starts(*totals)].searchsorted(np.arange(feature.size), "right") - 1
        other, count = _nearest(bins, masses, values, 0.0), len(source.levels)
        named = np.flatnonzero((bins[:count] != other) | (count <= _MOST_NAMED_LEVELS))
        gap = bins[-1] if source.has_missing_level else other
        column = LevelBins(
            source.name, tuple(source.levels[at] for at in named), np.r_[bins[named], other, gap]
        )
    else:
        starts = _starts(shares[:-1], masses[:-1], (masses * values)[:-1])
        bins = starts.searchsorted(np.arange(feature.size - 1), "right") - 1
        is_apart = LEAST_SHARE <= shares[-1] <= 1 - LEAST_SHARE and abs(values[-1]) > 1e-6
        gap = len(starts) if is_apart else _nearest(bins, masses[:-1], values[:-1], values[-1])
        column, bins = feature.bins(starts[1:], gap), np.r_[bins, gap]
    effects = _means(bins, masses, values)
    if feature.direction:  # a gap may have tipped its bin past a neighbour
        ordered = effects[: bins[-2] + 1]
        ordered[:] = feature.direction * np.maximum.accumulate(feature.direction * ordered)
    return Binned(column, bins, effects, np.bincount(bins, shares).astype(float))


def _means(bins: Ints, masses: Floats, values: Floats) -> Floats:
    return np.asarray(np.bincount(bins, masses * values) / np.bincount(bins, masses).clip(1e-300))


def _nearest(bins: Ints, masses: Floats, values: Floats, value: float) -> int:
    return int(np.abs(_means(bins, masses, values) - value).round(10).argmin())


def _starts(shares: Floats, masses: Floats, sums: Floats) -> Ints:
    """Where runs of cells start, such that their means explain the most: by dynamic programming."""
    share, mass, total = (np.r_[0, np.cumsum(each)] for each in (shares, masses, sums))
    within = share - share[:, None]
    gains = np.square(total - total[:, None]) / (mass - mass[:, None]).clip(1e-9)
    gains[within < _USUAL_SHARE - 1e-12] -= _SMALL_BIN_GAIN
    gains[within < LEAST_SHARE - 1e-12] = -np.inf
    best, choices, found = gains[0], [], (gains[0, -1], [0])
    for count in range(1, MOST_BINS):
        joined = (best[:, None] + gains).round(12)
        choices.append(joined.argmax(axis=0))
        best = joined.max(axis=0)
        if best[-1] - count * _LEAST_GAIN > found[0]:
            starts = [len(masses)]
            for choice in reversed(choices):
                starts.append(int(choice[starts[-1]]))
            found = best[-1] - count * _LEAST_GAIN, [0, *starts[:0:-1]]
    return np.array(found[1])
