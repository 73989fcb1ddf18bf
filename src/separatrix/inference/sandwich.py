"""Sandwich covariances of every kind, and the degrees of freedom that keep their tests at the stated level.

All is in coordinates where the bread is the identity, so that no digits cancel.

A sandwich is too small and too variable for an estimate that rests on few clusters, or on few heavy rows.
Both are computed for each estimate under a working model of independent rows, as Bell and McCaffrey do.
Where they would make the usual test reject too often, its degrees of freedom are lowered to make up for it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import partial, reduce
from itertools import zip_longest
from operator import add
from typing import NamedTuple

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.datasets import Chunk
from separatrix.inference.design import Design
from separatrix.inference.evidence import row_tiles
from separatrix.inference.summary_table import standard_errors
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.losses.row_curvature import SoftmaxCurvature
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import loss_terms, scores

_LEVEL, _TOLERATED = 0.05, 0.055
_LEAST_SEEN = 0.5  # the share of an estimate's variance that the residuals must show, for any test
_ROW_NOISE = 1 / 3  # the variance of one row's squared score, against that of a normal one
_LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}


class Robust(NamedTuple):
    """A root of the covariance, and each estimate's degrees of freedom: 0 where no test can hold."""

    root: Floats
    df: Floats


class Influence(NamedTuple):
    """Some rows' ``scores`` (N, M), and roots (N, R, M) of their information, both with their weights.

    Each row stands for ``counts`` observations, and ``weights`` is the weight of one of those.
    """

    scores: Floats
    information: Floats
    counts: Floats
    weights: Floats


def robust_covariance(scores: Floats, root: Floats, design: Design) -> Robust:
    """The covariance of any model's estimates, from its rows' scores (N, P) and its bread, ``root @ root.T``.

    The scores include the design's weights. Their outer products stand in for the rows' information.

    >>> residuals = np.array([[-3.0], [-1.0], [1.0], [3.0]])  # of a mean, whose bread is 1/4
    >>> design = Design.of(rows=4, clusters={"site": [0, 0, 1, 1]})
    >>> found = robust_covariance(residuals, np.array([[0.5]]), design)
    >>> standard_errors(found.root).round(6), found.df
    (array([2.]), array([1.]))
    """
    if design.errors.cov == "model":
        return Robust(root, np.full(len(root), np.inf))
    total = np.ones(len(scores)) if design.weights is None else design.weights
    white = scores @ root
    information = white * np.sqrt(_ratio(1.0, total))[:, None]
    sizes, axes = np.linalg.eigh(information.T @ information)
    information = information @ (axes * np.sqrt(_ratio(1.0, sizes * (sizes > 1e-12 * sizes[-1])))) @ axes.T
    whole = Influence(white, information[:, None], *_observations(total, total, design))
    sandwich = _Sandwich(design, root)
    if design.groupings:
        meat, df = sandwich.of_groups(lambda rows: Influence(*(values[rows] for values in whole)), 1)
    else:
        meat, df = sandwich.of_rows(sandwich.row_sums(whole))
    return Robust(root @ _root_of(meat), df)


def sandwiched(objective: Objective, theta: Floats, root: Floats, readings: Floats, design: Design) -> Robust:
    """A linear model's robust covariance, as a factor to follow its ``root`` (rows of θ, scores, M).

    ``readings`` (P, M) are the estimates that need degrees of freedom. A penalty counts as a prior.
    """
    sandwich = _Sandwich(design, readings)
    influence = partial(_influence, loss=objective.loss, theta=theta, root=root, design=design)
    if design.groupings:
        whole = objective.rows.in_memory()
        assert whole is not None
        meat, df = sandwich.of_groups(lambda rows: influence(whole.take(rows)), root.shape[1])
    else:
        task = partial(_chunk_sums, sandwich=sandwich, influence=influence, width=root[0].size)
        sums = objective.rows.reduce(task, result_bytes=16 * root.shape[2] ** 2)
        meat, df = sandwich.of_rows(sums)
        if not objective.penalty.is_zero:
            meat = meat + np.eye(len(meat)) - sums.information
    return Robust(_root_of(meat), df)


@dataclass(frozen=True)
class _Sums:
    """Over independent rows or clusters. The last three have an entry for each reading.

    ``variance`` is the estimate's own, ``seen`` what the sandwich expects to find of it, and ``noise`` half
    the variance of that.
    """

    meat: Floats
    information: Floats | float
    observations: float
    variance: Floats
    seen: Floats
    noise: Floats

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))


class _Sandwich:
    """The meat and the degrees of freedom of one design."""

    def __init__(self, design: Design, readings: Floats) -> None:
        self.design, self.cov, self.size = design, design.errors.cov, readings.shape[1]
        self.readings = _ratio(readings, standard_errors(readings)[:, None]).T

    def row_sums(self, rows: Influence) -> _Sums:
        """Each observation alone."""
        leverage = self._row_leverage(rows)
        factors = self._inflation(leverage)
        scaled = rows.scores * np.sqrt(_ratio(factors, rows.counts))[:, None]
        flat = rows.information.reshape(-1, self.size)
        variance = self._row_variances(rows)
        seen = variance * (factors * (1 - leverage))[:, None]
        noise = _ROW_NOISE * _ratio(factors, rows.counts) @ (variance * seen)
        sums = variance.sum(axis=0), seen.sum(axis=0), noise
        return _Sums(scaled.T @ scaled, flat.T @ flat, float(rows.counts.sum()), *sums)

    def of_rows(self, sums: _Sums) -> tuple[Floats, Floats]:
        """From the total of ``row_sums``."""
        count, is_survey = sums.observations, self.cov == "survey"
        drawn = int(self.design.drawn[0][0]) if self.design.drawn else count
        factor = drawn / max(drawn - 1, 1) if is_survey else self._small_sample_factor(count)
        return factor * sums.meat, _degrees(sums, factor, count - 1 if is_survey else np.inf)

    def of_groups(self, influence: Callable[[Ints], Influence], rank: int) -> tuple[Floats, Floats]:
        """From rows in memory, whose information has that ``rank``."""
        meat, df = np.zeros((self.size, self.size)), np.full(self.readings.shape[1], np.inf)
        is_clustered = self.cov in ("cluster", "survey")
        for (sign, codes), drawn in zip_longest(self.design.ways(), self.design.drawn):
            sums, count = self._group_sums(influence, rank, codes, drawn), int(codes.max()) + 1
            observations = self.design.observations or sums.observations
            factor = self._small_sample_factor(observations if is_clustered else count)
            meat += sign * factor * sums.meat
            if sign > 0:
                usual = count - max(self.design.errors.strata, 1) if is_clustered else np.inf
                df = np.minimum(df, _degrees(sums, factor, usual))
        return meat, df

    def _small_sample_factor(self, count: float) -> float:
        """Stata's, for the parameters fitted."""
        numerator = {"HC1": count, "cluster": count - 1}.get(self.cov)
        return 1.0 if numerator is None else numerator / max(count - self.size, 1)

    def _inflation(self, leverage: Floats) -> Floats:
        """A row that its own parameter fits exactly has no residual to inflate."""
        rest = np.where(leverage < 1 - 1e-8, 1 - leverage, 1.0)
        return np.asarray(rest ** -_LEVERAGE_POWERS.get(self.cov, 0))

    def _row_leverage(self, rows: Influence) -> Floats:
        """With several scores, in the direction of the row's own residual."""
        if rows.information.shape[1] == 1:
            return _ratio(np.einsum("irm,irm->i", rows.information, rows.information), rows.counts)
        along = np.einsum("irm,im->ir", rows.information, rows.scores)
        return _ratio(np.square(along).sum(axis=1), np.square(rows.scores).sum(axis=1) * rows.counts)

    def _read(self, information: Floats) -> Floats:
        return (information.reshape(-1, self.size) @ self.readings).reshape(*information.shape[:-1], -1)

    def _row_variances(self, rows: Influence) -> Floats:
        return np.asarray(np.square(self._read(rows.information)).sum(axis=1) * rows.weights[:, None])

    def _group_sums(
        self, influence: Callable[[Ints], Influence], rank: int, codes: Ints, drawn: Ints | None
    ) -> _Sums:
        """Clusters vary about the mean of their stratum, which takes one of them up."""
        present = codes >= 0
        strata = np.zeros(int(codes.max()) + 1, np.intp)
        if self.design.strata is not None:
            strata[codes[present]] = self.design.strata[present]
        sizes = np.bincount(strata) if drawn is None else drawn
        stratum_totals, total = np.zeros((len(sizes), self.size)), None
        powers = np.zeros((len(sizes), 2, self.readings.shape[1]))
        for members in _equal_groups(codes, rank * self.size, self.readings.size):
            totals, variance, leverage, counts = self._groups(influence, members, rank)
            own = strata[codes[members[:, 0]]]
            np.add.at(stratum_totals, own, totals)
            np.add.at(powers, own, np.stack([variance, np.square(variance)], axis=1))
            if self.cov in ("cluster", "survey"):
                factors, leverage = sizes[own] / (sizes[own] - 1), np.maximum(leverage, 1 / sizes[own, None])
            else:
                factors = self._inflation(leverage.max(axis=1))
            seen = variance * factors[:, None] * (1 - leverage)
            noise = (factors * (1 - (1 - _ROW_NOISE) / counts)) @ (variance * seen)
            meat = totals.T @ (totals * factors[:, None])
            sums = _Sums(meat, 0.0, float(counts.sum()), variance.sum(axis=0), seen.sum(axis=0), noise)
            total = sums if total is None else total + sums
        assert total is not None
        if len(sizes) > 1:
            total.meat[:] -= stratum_totals.T @ (stratum_totals / (sizes - 1)[:, None])
            total.noise[:] *= _pooling(sizes[:, None], powers[:, 0], powers[:, 1])
        return total

    def _groups(
        self, influence: Callable[[Ints], Influence], members: Ints, rank: int
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Each group's total score, its variance and leverage in each reading, and its observations."""
        count, length = members.shape
        if length == 1:
            rows = influence(members[:, 0])
            leverage = self._row_leverage(rows) * rows.counts
            return rows.scores, self._row_variances(rows), leverage[:, None], rows.counts
        totals, counts = np.zeros((count, self.size)), np.zeros(count)
        variance, felt = np.zeros((2, count, self.readings.shape[1]))
        pulled = np.zeros((count, *self.readings.shape))
        for tile in row_tiles(length, count * rank * self.size):
            rows = influence(members[:, tile].ravel())
            information = rows.information.reshape(count, -1, self.size)
            read = self._read(information)
            squares = np.square(read)
            totals += rows.scores.reshape(count, -1, self.size).sum(axis=1)
            counts += rows.counts.reshape(count, -1).sum(axis=1)
            variance += np.einsum("gi,gip->gp", rows.weights.repeat(rank).reshape(count, -1), squares)
            felt += squares.sum(axis=1)
            pulled += information.transpose(0, 2, 1) @ read
        return totals, variance, _ratio(np.einsum("gmp,gmp->gp", pulled, pulled), felt), counts


def _pooling(sizes: Ints, sums: Floats, squares: Floats) -> Floats:
    """The share of the noise that is left, since centring a stratum evens out its clusters' variances."""
    pooled = (sizes * (sizes - 2) * squares + np.square(sums)) / np.square(sizes - 1)
    return _ratio(pooled.sum(axis=0), (squares * sizes / (sizes - 1)).sum(axis=0))


def _equal_groups(codes: Ints, row_width: int, group_width: int) -> Iterator[Ints]:
    """The rows of every group, in batches (groups, rows) of one size that take little memory."""
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    sizes = np.bincount(codes[order])
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes).tolist():
        firsts = starts[sizes == size]
        step = max(1_000_000 // max(size * row_width, group_width * (size > 1)), 1)
        for at in range(0, len(firsts), step):
            yield order[firsts[at : at + step, None] + np.arange(size)]


def _degrees(sums: _Sums, factor: float, usual: float) -> Floats:
    """The ``usual`` degrees of freedom where their test holds, else those whose test does, else 0."""
    from scipy.special import stdtr, stdtridf, stdtrit

    with np.errstate(divide="ignore", invalid="ignore"):
        share = factor * sums.seen / sums.variance
        effective = np.minimum(np.square(sums.seen) / sums.noise, usual)
        size = 2 * stdtr(effective, stdtrit(usual, _LEVEL / 2) * np.sqrt(share))
        lowered = stdtridf(_LEVEL / 2, stdtrit(effective, _LEVEL / 2) / np.sqrt(share))
    df = np.where(size > _TOLERATED, np.minimum(lowered, usual), usual)
    return np.where((share < _LEAST_SEEN) | (df < 1), 0.0, df)


def _chunk_sums(
    chunk: Chunk, sandwich: _Sandwich, influence: Callable[[Chunk], Influence], width: int
) -> _Sums:
    tiles: Iterable[slice] = row_tiles(len(chunk), width) or [slice(0)]
    return reduce(add, (sandwich.row_sums(influence(chunk.take(rows))) for rows in tiles))


def _influence(chunk: Chunk, loss: Loss, theta: Floats, root: Floats, design: Design) -> Influence:
    _, slopes, curvature = loss_terms(chunk, loss, theta)
    moves = scores(chunk.X, root.reshape(len(root), -1)).reshape(len(chunk), *root.shape[1:])
    moves[chunk.row_weights == 0] = 0  # whatever such a row holds must not overflow
    white = np.einsum("ik,ikm->im", slopes, moves)
    if isinstance(curvature, SoftmaxCurvature):
        moves -= np.einsum("ik,ikm->im", curvature.probabilities, moves)[:, None]
        moves *= np.sqrt(curvature.probabilities * curvature.weights[:, None])[:, :, None]
    else:
        moves *= np.sqrt(curvature.diagonal())[:, :, None]
    return Influence(white, moves, *_observations(chunk.row_weights, chunk.response.own_weights, design))


def _observations(weights: Floats, own_weights: Floats, design: Design) -> tuple[Floats, Floats]:
    """How many observations each row stands for, and the weight of one."""
    counts = np.where(weights > 0, own_weights if design.is_counted else 1.0, 0.0)
    return counts, _ratio(weights, counts)


def _ratio(above: Floats | float, below: Floats) -> Floats:
    """Zero where ``below`` is."""
    shape = np.broadcast_shapes(np.shape(above), below.shape)
    return np.asarray(np.divide(above, below, out=np.zeros(shape), where=below > 0))


def _root_of(meat: Floats) -> Floats:
    """Two ways of clustering can leave negative variances, which become zero."""
    sizes, axes = np.linalg.eigh(meat)
    return np.asarray(axes * np.sqrt(np.maximum(sizes, 0)))
