"""Intervals for predicted probabilities, found on the scale of the scores so as to stay within 0 and 1."""

from typing import Any

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Bools, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.inference.evidence import Part, against, row_tiles, scored
from separatrix.inference.revisit import Request, gather
from separatrix.inference.summary_table import critical_value, critical_values, standard_errors
from separatrix.model.model import Model
from separatrix.model.ordinal import OrdinalScorer
from separatrix.model.scorers import normalised
from separatrix.optimize.passes import scores


def probability_intervals(
    model: Model, X: Any, *, level: float = 0.95, training: Any = None
) -> tuple[Floats, Floats]:
    """The arguments are those of ``LogisticRegression.predict_proba_interval``."""
    critical_value(level)
    if training is not None and not (isinstance(training, tuple) and len(training) in (2, 3)):
        raise InputError(
            "training must be (X, y) or (X, y, " + option("sample_weight") + "), as they were given to fit."
        )
    part = gather(model, Request(*training or ())).single_part("Intervals for probabilities")
    if (root := part.fit.covariance_root()) is None:
        with_rows = either("Pass training=(X, y)", "Pass the training rows")
        remedy = with_rows if part.fit.recoverable else "Fit a smaller or unpenalised model"
        raise InputError("There are no intervals: " + part.fit.absent + ". " + remedy + " to get them.")
    block, middles = scored(model, X)
    if isinstance(model.scorer, OrdinalScorer):
        return _ordinal_bounds(model.scorer, part, root[:, 0], block, middles, level)
    bounds = np.empty((2, block.shape[0], len(model.classes)))
    for rows in row_tiles(block.shape[0], root.shape[1] * root.shape[2]):
        centred = (tile := block.take(rows)).shifted(part.centre)
        roots = scores(centred, root.reshape(len(root), -1)).reshape(tile.shape[0], *root.shape[1:])
        find = _binary_bounds if root.shape[1] == 1 else _softmax_bounds
        heights = critical_values(level, _degrees(part, tile))[:, None]
        bounds[:, rows] = find(model, middles[rows], np.nan_to_num(heights, posinf=0)[:, :, None] * roots)
        unbounded = _unbounded(part, centred, len(model.classes)) | np.isinf(heights)
        bounds[0, rows][unbounded], bounds[1, rows][unbounded] = 0.0, 1.0
    return bounds[0], bounds[1]


def _degrees(part: Part, rows: Block) -> Floats:
    """For each row, the fewest degrees of freedom among the intercept and the terms that it has."""
    count, width = rows.shape
    if part.fit.df is None:
        return np.full(count, np.inf)
    by_term, cells = part.fit.df.min(axis=1), rows.to_sparse().nonzero()
    fewest = np.full(count, by_term[width:].min(initial=np.inf))
    np.minimum.at(fewest, cells[0], by_term[cells[1]])
    return fewest


def _binary_bounds(model: Model, middle: Floats, roots: Floats) -> Floats:
    margins = np.linalg.norm(roots, axis=2)
    return np.sort([model.probabilities(middle - margins), model.probabilities(middle + margins)], axis=0)


def _softmax_bounds(model: Model, middle: Floats, roots: Floats) -> Floats:
    """The delta method on each class's log-odds against all the others."""
    logs, bounds = model.log_probabilities(middle), np.empty((2, *middle.shape))
    for k in range(middle.shape[1]):
        others = np.delete(logs, k, axis=1)
        odds = logs[:, k] - np.logaddexp.reduce(others, axis=1)
        margins = np.linalg.norm(
            np.einsum("ik,ikm->im", np.exp(normalised(others)), against(roots, k)), axis=1
        )
        bounds[:, :, k] = np.exp(-np.logaddexp(0, [margins - odds, -margins - odds]))
    return bounds


def _ordinal_bounds(
    scorer: OrdinalScorer, part: Part, root: Floats, block: Block, middles: Floats, level: float
) -> tuple[Floats, Floats]:
    """The delta method on each class's log-odds. A cut that separation makes infinite bounds nothing."""
    width, classes = block.shape[1], len(scorer.cuts) + 1
    bounds = np.empty((2, len(middles), classes))
    for rows in row_tiles(len(middles), classes * (classes + root.shape[1])):
        tile, slopes = block.take(rows), scorer.slopes(middles[rows])
        jacobian, p = slopes.jacobian(), np.clip(slopes.probabilities, 1e-300, 1 - 1e-16)
        roots = (
            jacobian[:, 0, :, None] * tile.times(root[:width])[:, None]
            + jacobian[:, 1:].transpose(0, 2, 1) @ root[width:]
        )
        heights = critical_values(level, _degrees(part, tile))[:, None]
        margins = np.where(
            np.isinf(heights),
            np.inf,
            np.nan_to_num(heights, posinf=0) * standard_errors(roots) / (p * (1 - p)),
        )
        for direction in () if part.fit.directions is None else part.fit.directions:
            sizes = np.abs(direction[width:, 0]) + tile.absolute().times(np.abs(direction[:width]))
            is_moved = np.abs(direction[width:, 0] - tile.times(direction[:width])) > 1e-9 * sizes
            margins[:, 1:][is_moved] = margins[:, :-1][is_moved] = np.inf
        odds = np.log(p / (1 - p))
        bounds[:, rows] = np.exp(-np.logaddexp(0, [margins - odds, -margins - odds]))
    return bounds[0], bounds[1]


def _unbounded(part: Part, centred: Block, classes: int) -> Bools:
    """Which probabilities rest on an infinite estimate, where a Wald interval says nothing.

    A class that separation rules out in a row leaves the odds among the others finite.
    """
    found, width = np.zeros((centred.shape[0], classes), bool), len(part.centre)
    winner = None
    for direction in () if part.fit.directions is None else part.fit.directions:
        at_centre, sizes = direction.copy(), np.abs(direction).max(axis=1, keepdims=True)
        at_centre[width:] += part.centre @ direction[:width]
        rounding = 1e-14 * np.abs(part.centre) @ sizes[:width] + 1e-9 * np.abs(at_centre[width:]).max(
            initial=0
        )
        rounding = rounding + 1e-9 * np.sqrt(centred.squared().times(sizes[:width] ** 2))
        moves = scores(centred, at_centre)
        moves = np.hstack([np.zeros_like(moves), moves]) if classes == 2 else moves
        winner = moves.argmax(axis=1)[:, None] if winner is None else winner
        found |= np.abs(moves - np.take_along_axis(moves, winner, axis=1)) > rounding
    return np.asarray(found | (found.sum(axis=1, keepdims=True) == classes - 1))
