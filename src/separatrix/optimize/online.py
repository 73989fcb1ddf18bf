"""Learning from one part of wide, sparse rows, at a cost that goes by its cells and not by the terms.

Earlier parts are remembered as a normal prior about the present weights, with a precision for each: the
penalty's plus the curvature of all rows so far. See Chapelle and Li (2011), algorithm 3.
"""

from typing import NamedTuple

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Floats
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import Loss, LossTerms
from separatrix.optimize.passes import chunk_scores, scores, sum_rows

_MOST_STEPS = 30
_SLIGHT = 1e-4  # of the loss: no further step is taken for a gain of about this
_HALVINGS = 30


class Update(NamedTuple):
    """θ and its precision after some rows, with their loss ``before`` and ``after``, and the reads of X."""

    theta: Floats
    precision: Floats
    before: float
    after: float
    passes: float


def updated(
    chunk: Chunk, squares: Block, loss: Loss, theta: Floats, precision: Floats, means: Floats
) -> Update:
    """A few conjugate gradient steps on the rows' loss plus the prior. ``squares`` holds X∘X.

    With an intercept, the prior is for terms less their ``means``: common ones would else be held too firmly.
    """
    X, width = chunk.X, chunk.X.shape[1]
    intercept = len(theta) > width
    centre = np.append(means, 0.0)[:, None] if intercept else np.zeros((width, 1))

    def uncentred(change: Floats) -> Floats:
        return np.vstack([change[:width], change[width:] - centre.T @ change]) if intercept else change

    def with_curvature(terms: LossTerms) -> Floats:
        rows = terms.curvature.diagonal()
        sums, squared = sum_rows(X, rows, intercept), sum_rows(squares, rows, intercept)
        return np.asarray(precision + np.maximum(squared - centre * (2 * sums - centre * sums[-1]), 0))

    present = chunk_scores(chunk, theta)
    terms = loss.evaluate(present.copy(), chunk.labels, chunk.weights)
    diagonal, move = with_curvature(terms), np.zeros(theta.shape)
    before, value, direction, last, last_size, passes = terms.value, terms.value, move, move, np.inf, 2.5
    for taken in range(_MOST_STEPS):
        gradient = sum_rows(X, terms.slopes, intercept)
        gradient += precision * move - centre * gradient[-1]
        step = gradient / diagonal
        if not (size := float(np.vdot(step, gradient))) > (_SLIGHT * abs(value) if taken else 0):
            break
        direction = max((size - float(np.vdot(step, last))) / last_size, 0.0) * direction - step
        changes, last, last_size, passes = scores(X, uncentred(direction)), gradient, size, passes + 1
        curved = terms.curvature.times(changes[:, None].copy())[:, 0]
        length = -np.vdot(gradient, direction) / (
            np.vdot(changes, curved) + np.vdot(direction, precision * direction)
        )
        for _ in range(_HALVINGS):
            trial, moved = present + length * changes, move + length * direction
            found = loss.evaluate(trial.copy(), chunk.labels, chunk.weights)
            if (total := found.value + float(np.vdot(moved, precision * moved)) / 2) <= value:
                present, move, terms, value = trial, moved, found, total
                break
            length /= 2
    return Update(theta + uncentred(move), with_curvature(terms), before, terms.value, passes)
