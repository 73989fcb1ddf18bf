"""Learning from one part of wide, sparse rows, at a cost that goes by its cells and not by the terms.

Earlier parts are remembered as a normal prior about the present weights, with a precision for each: the
penalty's plus the curvature of all rows so far. See Chapelle and Li (2011), algorithm 3.
"""

from typing import NamedTuple

import numpy as np

from separatrix.blocks import Block, SparseBlock, with_kernels
from separatrix.blocks.base import Csr
from separatrix.blocks.readiness import if_ready
from separatrix.blocks.sparse import csr_view
from separatrix.core.arrays import Floats, Ints
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import Loss, LossTerms, MarginLoss, SoftmaxLoss
from separatrix.optimize.passes import chunk_scores

_MOST_STEPS = 30
_SLIGHT = 1e-4  # of the loss: no further step is taken for a gain of about this
_HALVINGS = 30
_FIRST_PASSES = 2.5  # those that are no part of a step


class Update(NamedTuple):
    """θ and its precision after some rows, with their loss ``before`` and ``after``, and the reads of X."""

    theta: Floats
    precision: Floats
    before: float
    after: float
    passes: float


class Narrowed(NamedTuple):
    """Rows in only the ``terms`` that they have, and an empty column for the intercept.

    For each column, ``sums`` has its weighted sum, and the plain sums of its cells to the powers 0, 1 and 2.
    """

    X: Block
    terms: Ints
    sums: Floats


def narrowed(cells: Csr, weights: Floats, places: Ints, compiled: bool) -> Narrowed:
    """For one entry for each cell. ``places`` is room for a number for each term."""
    values, found, count = cells.data[: cells.nnz], cells.indices[: cells.nnz], None
    if compiled:
        from separatrix.blocks.sparse_kernels import buffers_of
        from separatrix.optimize.online_kernels import narrow

        indices, terms = np.empty((2, len(found) + 1), cells.indptr.dtype)
        indices, sums = indices[:-1], np.empty((len(terms), 4))
        count = if_ready(narrow, buffers_of(cells), np.array(weights), places, indices, terms, sums.ravel())
    if count is None:
        order = np.arange(len(found), dtype=places.dtype)
        places[found] = order  # one of each term's cells wins
        terms = found.compress(places.take(found) == order)
        places[terms] = order[: (count := len(terms))]
        indices = places.take(found).astype(cells.indptr.dtype, copy=False)
        each = weights.repeat(np.diff(cells.indptr)) * values, None, values, values * values
        sums = np.column_stack([np.bincount(indices, own, count + 1) for own in each])
    X = SparseBlock(csr_view(values, indices, cells.indptr, count + 1))
    return Narrowed(with_kernels(X) if compiled else X, terms[:count], sums[: count + 1])


def updated(
    chunk: Chunk, loss: Loss, theta: Floats, precision: Floats, means: Floats, intercept: bool
) -> Update:
    """A few conjugate gradient steps on the rows' loss plus the prior.

    X has one entry for each cell, and ends in an empty column that stands for the ``intercept``. The prior is
    for terms less their ``means``: common ones would else be held too firmly.
    """
    if isinstance(loss, MarginLoss | SoftmaxLoss) and loss.compiled:
        from separatrix.optimize.online_kernels import compiled_update

        limits = _MOST_STEPS, _SLIGHT, _HALVINGS
        if done := if_ready(compiled_update, chunk, loss, theta, (precision, means, intercept), limits):
            return Update(*done[:-1], _FIRST_PASSES + done[-1])
    X, labels, weights, centre = chunk.X, chunk.labels, chunk.weights, means[:, None]
    theta, precision = np.ascontiguousarray(theta), np.ascontiguousarray(precision)

    def sums_of(values: Floats) -> Floats:
        sums = X.transpose_times(values)
        sums[-1] = np.ones(len(values)) @ values if intercept else 0
        return sums

    def with_curvature(terms: LossTerms) -> Floats:
        rows = terms.curvature.diagonal()
        sums, squared = map(np.ascontiguousarray, X.power_sums(rows))
        total = np.ones(len(rows)) @ rows * intercept
        sums[-1] = squared[-1] = total
        sums *= 2
        sums -= centre * total
        sums *= centre
        squared -= sums
        return np.asarray(np.add(np.maximum(squared, 0, out=squared), precision, out=squared))

    present = chunk_scores(chunk, theta) + theta[-1]
    terms = loss.evaluate(present.copy(), labels, weights)
    inverse, before, value, prior = 1 / with_curvature(terms), terms.value, terms.value, 0.0
    move, direction, last, step, room = np.zeros((5, *theta.shape))
    last_size, passes = np.inf, _FIRST_PASSES
    for taken in range(_MOST_STEPS):
        gradient = sums_of(terms.slopes)
        gradient -= np.multiply(centre, gradient[-1], out=room)
        gradient += np.multiply(precision, move, out=room)
        size = float(np.vdot(np.multiply(gradient, inverse, out=step), gradient))
        if not size > (_SLIGHT * abs(value) if taken else 0):
            break
        direction *= max((size - float(np.vdot(step, last))) / last_size, 0.0)
        direction -= step
        changes, last, last_size, passes = X.times(direction), gradient, size, passes + 1
        changes += direction[-1] - means @ direction
        # Along the direction, the prior is a parabola.
        slope = float(np.vdot(room, direction))
        curvature = float(np.vdot(np.multiply(precision, direction, out=room), direction))
        curved = terms.curvature.times(changes[:, None].copy())[:, 0]
        length = -np.vdot(gradient, direction) / (np.vdot(changes, curved) + curvature)
        for _ in range(_HALVINGS):
            trial, held = present + length * changes, prior + length * (slope + length * curvature / 2)
            found = loss.evaluate(trial.copy(), labels, weights)
            if found.value + held <= value:
                move += np.multiply(direction, length, out=room)
                present, terms, value, prior = trial, found, found.value + held, held
                break
            length /= 2
    move[-1] -= means @ move
    return Update(theta + move, with_curvature(terms), before, terms.value, passes)
