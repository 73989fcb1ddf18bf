"""What each way of fitting costs. The unit is the read of one stored value, about a nanosecond."""

import math
from typing import NamedTuple

import numpy as np

from separatrix.blocks import Block
from separatrix.blocks.base import Csr
from separatrix.blocks.sparse import stored_csr
from separatrix.core.arrays import Array, Floats
from separatrix.optimize.objective import Objective

NEGLIGIBLE = 2e7
SLIGHT_PASS = 1e6
"""One that costs no more than the Python around a step of Newton's method."""
MOST_FACTORISED = 6000
"""Parameters; the Hessian of so many takes 288 MB."""
MOST_CONTRASTS = 5000
"""Likewise, of a class with another in some row."""
LEAST_WIDE = 300
"""Terms, from which factorising costs more than a try at the hinge's dual descent."""
SMALL_TEXT = 200_000
"""Stored values, of which a pass is mostly the cost of its calls."""
USUAL_STEPS = 25
"""Of L-BFGS, its preparation included. Rows that are few for their width take more."""
FINE_ROWS = 200
"""For each parameter, in a sample whose Hessian is nearly as good as the whole one."""

_MOST_CACHED = 3_000_000  # values
_MOST_COPIED, _MOST_SMALL = 1_100_000, 600  # values and parameters, which then take about 4 MB each
_SPARE = 15_000_000  # bytes that a preconditioner may take, however small X is
_RARE = 0.15  # a class's share of the weight, below which few rows are near the margin
_CALL = 3e4
_STEP = 3e5  # the Python around a step, and waking the other threads
_PRODUCTS = 25  # single-precision multiplications in a unit


def is_dense(objective: Objective) -> bool:
    """Whether most cells are stored."""
    return objective.census.entries > objective.census.rows * objective.census.width / 2


def free_parameters(objective: Objective) -> int:
    """The size of θ without softmax's free direction."""
    size, outputs = objective.shape
    return size * max(outputs - 1, 1)


def _first_rows(X: Block) -> Csr:
    """Those from which a sparse problem is judged."""
    return stored_csr(X.take(slice(0, 200)))


def _leverages(objective: Objective, few: Csr) -> Floats:
    """Such rows' squared lengths over the penalty. Dual methods need more epochs as these grow."""
    shares = np.square(few.data[: few.nnz]) / objective.penalty.l2[:, 0].take(few.indices[: few.nnz])
    return _row_sums(few, shares)


def _row_sums(few: Csr, values: Array) -> Floats:
    sums: Floats = np.append(0.0, values.cumsum(dtype=np.float64))[few.indptr]
    return sums[1:] - sums[:-1]


def pass_cost(objective: Objective) -> float:
    """One gradient or Hessian-vector product."""
    census, outputs = objective.census, objective.loss.outputs
    return census.entries * (1 + outputs / 5) + 5 * outputs * census.rows + 10 * objective.size + _CALL


def hessian_cost(objective: Objective, share: float = 1.0) -> float:
    """Forming the whole Hessian from that share of the rows, and factorising it."""
    outputs = objective.loss.outputs
    grams = max(1, outputs * (outputs - 1) // 2)
    return (
        grams * (share * objective.census.gram_cost + _CALL) + objective.size**3 / 60 + 10 * objective.size**2
    )


def hessian_budget(objective: Objective, products: float = 15) -> float:
    """What a step may spend on a Hessian, if it would otherwise need so many products."""
    return max(NEGLIGIBLE, products * pass_cost(objective))


def step_cost(objective: Objective) -> float:
    """One step of L-BFGS: a pass on all threads, rounded if the rows are dense, and the rest on one."""
    census, outputs = objective.census, objective.loss.outputs
    per_value, per_row, per_parameter = max(0.3, 2 * outputs / _PRODUCTS), 15, 30
    if not is_dense(objective):
        per_value, per_row, per_parameter = (1.2, 15, 14) if outputs == 1 else (2.5 + 0.75 * outputs, 50, 16)
    one_pass = census.entries * per_value + (per_row + 4 * outputs) * census.rows
    lanes = min(objective.rows.threads, max(census.entries // (8 * census.width), 1))  # as rows are cut
    return one_pass / lanes + per_parameter * objective.size + _STEP


def epoch_cost(objective: Objective) -> float:
    """One epoch of dual ascent, which has one thread."""
    census, outputs = objective.census, objective.loss.outputs
    per_value, per_row = (1.7, 45) if outputs == 1 else (5 + outputs / 3, 60)
    return census.entries * per_value + per_row * census.rows + 4 * objective.size + _STEP / 4


class SparseFits(NamedTuple):
    """What a whole fit to sparse rows costs by each method."""

    small: float
    dual: float
    quasi_newton: float
    newton_cg: float = math.inf


def sparse_fits(objective: Objective, X: Block, watches_scores: bool) -> SparseFits:
    """Judged from the first rows. To watch the scores, a small fit must end with Newton's method."""
    census, few = objective.census, _first_rows(X)
    count, lengths = few.shape[0], np.diff(few.indptr)
    found, crowding = np.sort(_leverages(objective, few)), census.width / census.rows
    leverage = float(found[count // 2])
    if _has_levels(few):
        # L-BFGS crawls along their dependent terms, and so do conjugate gradients once those are very many.
        products = 40 * (1 + census.width / 5e4)
        epochs = (22 if objective.loss.outputs == 1 else 60) * max(found[-1] / (2 * leverage), 1)  # wild rows
        return SparseFits(math.inf, epochs * epoch_cost(objective), math.inf, products * step_cost(objective))
    counts = np.bincount(few.indices[: few.nnz]).astype(np.float64)
    overlap = float(counts @ counts - few.nnz) / max(few.nnz * count, 1)  # of one row with another
    # Both grow with leverage: the steps less where rows are many, and the epochs less where terms are.
    steps = 5 + 6.5 * (leverage * min(1.5 * crowding, 1)) ** 0.4
    epochs = 12 + (3 + 30 * overlap) * math.sqrt(leverage) / max(crowding, 1) ** 0.7
    steps *= min(max(_dispersion(lengths), 1) ** 0.6, 3)  # terms that go together, as the words of text do
    small = 1.1 * census.entries + 18 * census.rows + 13 * objective.size
    return SparseFits(
        (steps + 1 + 7 * watches_scores) * small if census.entries <= _MOST_CACHED else math.inf,
        (epochs + 4) * epoch_cost(objective) + 6 * _STEP,  # its tables, and its proofs
        (steps + 2) * step_cost(objective),
    )


def _has_levels(few: Csr) -> bool:
    """Whether each row has one level of each of several categoricals."""
    ones = _row_sums(few, few.data[: few.nnz] == 1)
    return bool(ones.sum() > len(ones) and _dispersion(ones) < 0.25)


def proximal_steps(objective: Objective, X: Block) -> float:
    """A lasso's fit by proximal Newton, in steps of L-BFGS; 0 where it should be the quicker from the start.

    Its sweeps skip the terms at zero, and do not crawl along the ones that nearly repeat each other.
    """
    if pass_cost(objective) < SLIGHT_PASS or X.entries < 5 * X.shape[1]:
        return 0
    if not X.is_dense and (_has_levels(few := _first_rows(X)) or _dispersion(np.diff(few.indptr)) > 10):
        return 0
    return 150 if objective.loss.outputs > 1 else 70 if X.is_dense else 45


def suits_shrinking(objective: Objective, X: Block) -> bool:
    """Whether to try dual descent on a squared hinge: its epochs skip the rows beyond the margin."""
    census = objective.census
    if census.width <= LEAST_WIDE or 4 * census.entries >= census.rows * census.width:
        return False
    if census.entries < SMALL_TEXT:
        return True
    return bool(census.prior.min() <= _RARE and _leverages(objective, _first_rows(X)).mean() <= 3)


def _dispersion(counts: Array) -> float:
    """Variance over mean. For a count of terms that occur independently it is about 1."""
    total = float((counts := counts.astype(np.float64)).sum())
    return float(counts @ counts) / (total or 1) - total / len(counts)


def sampled_share(objective: Objective, is_final: bool) -> float:
    """Of the rows, for a sample that is cheap and yet knows the curvature; 1 if there is no such size."""
    census = objective.census
    rows = max(census.rows // 25, (100 if is_final else 50) * objective.size)  # a start may be cruder
    rows = min(rows, int(2e7 * census.rows / max(census.entries, 1)))
    is_none = pass_cost(objective) < SLIGHT_PASS or not 30 * objective.size <= rows <= census.rows // 6
    return 1.0 if is_none else rows / census.rows


def newton_steps(objective: Objective, share: float = 1.0) -> float:
    """A fit that factorises Hessians from that share of the rows, in steps of L-BFGS."""
    one = hessian_cost(objective, share) + pass_cost(objective)
    return 6 * one / objective.rows.threads / step_cost(objective)


def row_space_steps(objective: Objective) -> float:
    """A fit whose Hessians are inverted through its dense rows, in those steps; infinite if it cannot be."""
    rows, width = objective.census.rows, objective.census.width
    contrasts = rows * min(max(objective.loss.outputs - 1, 1), 2)  # of a separable fit, near its end
    if not is_dense(objective) or contrasts > min(MOST_CONTRASTS, 1.5 * free_parameters(objective)):
        return math.inf
    one = contrasts**3 / 60 + 10 * contrasts**2 + 4 * pass_cost(objective)
    return (rows**2 * width / 80 + 5 * one) / step_cost(objective)


def small_step_cost(objective: Objective, has_kernel: bool) -> float:
    """One step of ``small_fit``, which has one thread."""
    (size, outputs), free = objective.shape, free_parameters(objective)
    scores = max(outputs - 1, 1)
    if has_kernel:
        return (
            objective.census.rows * (size * (0.09 + 0.05 * scores) + 2 + scores) + 0.3 * free**2 + _CALL / 6
        )
    per_row = size * min(0.16 * scores, 0.55 + 0.07 * scores) + (4 if outputs == 1 else 5 + 3 * outputs)
    return objective.census.rows * per_row + 0.6 * free**2 + 3 * _CALL


def small_hessian_steps(objective: Objective, rows: int, has_kernel: bool) -> float:
    """Forming a Hessian there from so many rows, and factorising it, in those steps."""
    (size, outputs), free = objective.shape, free_parameters(objective)
    per_value, call = (0.2 + size / 65, 0.0) if has_kernel else (0.85 + size / 85, _CALL / 2.5)
    grams = max(math.comb(outputs, 2), 1) * (call + rows * size * per_value)
    return (call + grams + free**3 / 150 + 3 * free**2) / small_step_cost(objective, has_kernel)


def can_copy(objective: Objective) -> bool:
    """Whether ``small_fit``'s copy of these dense rows, with what it keeps for each, is slight."""
    return objective.census.rows * (objective.shape[0] + objective.loss.outputs + 4) <= _MOST_COPIED


def is_small(objective: Objective) -> bool:
    """Whether ``small_fit`` is the quickest way with these dense rows."""
    census = objective.census
    is_tall = census.rows > 3 * FINE_ROWS * objective.size  # then a sample serves Newton's method as well
    if free_parameters(objective) > _MOST_SMALL:
        return False
    if not can_copy(objective) and (is_tall or objective.loss.outputs > 1 or census.entries > _MOST_CACHED):
        return False
    rows = min(census.rows, FINE_ROWS * free_parameters(objective))
    cost = (12 + small_hessian_steps(objective, rows, True)) * small_step_cost(objective, True)
    return cost < USUAL_STEPS * (1 + 4 * census.width / census.rows) * step_cost(objective)


def gram_plan(objective: Objective) -> tuple[int, int, float]:
    """Of how many rows and on how many threads to form a whole Gram matrix; and its cost in use, in steps."""
    census, step, width = objective.census, step_cost(objective), objective.census.width
    size = 12 * width**2  # bytes, for each thread
    threads = min(max(max(census.entries, _SPARE // 2) // size, 1), objective.rows.threads)
    per_row = width * (2 + width / (2 * _PRODUCTS)) / threads
    rows = int(min(max(step / per_row / 2, 12 * width), census.rows))
    if size > max(census.entries, _SPARE):  # it would swell the fit
        return rows, threads, math.inf
    solves = 25 * width**2 * max(0.5, 2 * objective.loss.outputs / _PRODUCTS)
    return rows, threads, (rows * per_row + width**3 / (2 * _PRODUCTS) + 30 * width**2 + solves) / step


def probe_rows(objective: Objective, directions: int) -> int:
    """How many rows should measure the Hessian over so many directions for each score."""
    outputs = objective.loss.outputs
    size = outputs * directions
    per_row = objective.census.width * (1 + outputs / 8) + 40 * outputs + 6 * size + size**2 / (2 * _PRODUCTS)
    return int(min(max(step_cost(objective) / per_row / 2, 5 * size, 200), 100 * size + 1000))


def block_cost(objective: Objective) -> float:
    """A dense block of the Hessian for each class; infinite if they would swell the fit."""
    census, (size, outputs) = objective.census, objective.shape
    if 4 * outputs * size**2 > max(2 * census.entries, _SPARE):
        return math.inf
    return outputs * (4 * size * census.gram_cost / census.rows + size**3 / 100)


def block_steps(objective: Objective) -> float:
    """The same in steps of L-BFGS, with the exact passes that measure the curvature for them."""
    around = 3 * pass_cost(objective) + objective.loss.outputs * (50 * objective.census.rows + _STEP)
    return (block_cost(objective) + around) / objective.rows.threads / step_cost(objective)


def pairs_kept(objective: Objective) -> int:
    """How much L-BFGS remembers. Beyond a few pairs it gains little, so they must cost little."""
    census, size = objective.census, objective.size
    # Half of X in doubles, less any rounded copy, and less the other copies of θ. A pair takes one more.
    least, room = (4, census.entries / 10) if is_dense(objective) else (3, census.entries / 3)
    room = max(room - 7 * size, census.rows * objective.loss.outputs / 2, 1e5)
    return int(min(max(min(step_cost(objective) / 12, room) / size, least), 10))
