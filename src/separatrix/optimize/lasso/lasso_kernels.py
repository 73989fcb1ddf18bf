"""The quadratic model over a working set too large for its Hessian, by compiled loops over columns."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from separatrix.blocks.base import Csr
from separatrix.blocks.jit import inlined, kernel, packed
from separatrix.blocks.lanes import prefetch
from separatrix.blocks.sparse_kernels import Buffers, buffers_of, prefetch_values, stored
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.lasso.working_set import NormCurvature, coordinate_terms
from separatrix.optimize.losses.row_curvature import RowCurvature, SoftmaxCurvature
from separatrix.optimize.penalty import Penalty

_SWEEPS = 16
_AHEAD = 3  # columns
_DAMPING = 1e-4

Coordinates = tuple[Ints, Ints]  # the term and class of each coordinate
Pair = tuple[Floats, Floats]  # curvature: row weights, probabilities; scores: changes, their means


@inlined
def _move(columns: Buffers, term: int, k: int, curvature: Pair, scores: Pair, distance: float) -> None:
    data, rows, _ = columns
    changes, means, shares = scores[0][k], scores[1], curvature[1]
    for at in stored(columns, term):
        changes[rows[at]] += distance * data[at]
    if len(shares):
        for at in stored(columns, term):
            means[rows[at]] += distance * data[at] * shares[k, rows[at]]


@inlined
def _slope_change(columns: Buffers, term: int, k: int, curvature: Pair, scores: Pair) -> float:
    data, rows, _ = columns
    changes, means, weights, total = scores[0][k], scores[1], curvature[0][k], 0.0
    if len(curvature[1]):
        for at in stored(columns, term):
            total += data[at] * weights[rows[at]] * (changes[rows[at]] - means[rows[at]])
    else:
        for at in stored(columns, term):
            total += data[at] * weights[rows[at]] * changes[rows[at]]
    return total


@kernel
def _move_all(columns: Buffers, where: Coordinates, curvature: Pair, scores: Pair, change: Floats) -> None:
    for j in range(len(change)):
        if change[j] != 0:
            _move(columns, where[0][j], where[1][j], curvature, scores, change[j])


@kernel
def _hessian_times(columns: Buffers, where: Coordinates, curvature: Pair, scores: Pair, out: Floats) -> None:
    for j in range(len(out)):
        out[j] += _slope_change(columns, where[0][j], where[1][j], curvature, scores)


@kernel
def _sweep(
    columns: Buffers,
    where: Coordinates,
    curvature: Pair,
    scores: Pair,
    constants: Floats,
    order: Ints,
    values: Floats,
    change: Floats,
) -> float:
    gain = 0.0
    for now, j in enumerate(order):
        # Columns come in random order, and most are too short for the processor to see them coming.
        prefetch(columns[2], where[0][order[min(now + 2 * _AHEAD, len(order) - 1)]])
        soon = where[0][order[min(now + _AHEAD, len(order) - 1)]]
        prefetch_values(columns, soon, 0)
        prefetch_values(columns, soon, 16)
        slope, diagonal, l2, l1 = constants[0, j], constants[1, j], constants[2, j], constants[3, j]
        unshrunk = (
            values[j] * diagonal
            - slope
            - l2 * change[j]
            - _slope_change(columns, where[0][j], where[1][j], curvature, scores)
        )
        new = (unshrunk - l1 if unshrunk > l1 else min(unshrunk + l1, 0.0)) / diagonal
        if len(constants) > 4:
            new = min(max(new, constants[4, j]), constants[5, j])
        if new != values[j]:
            distance = new - values[j]
            _move(columns, where[0][j], where[1][j], curvature, scores, distance)
            gain += distance * (unshrunk - diagonal * (new + values[j]) / 2) - l1 * (
                abs(new) - abs(values[j])
            )
            values[j] = new
            change[j] += distance
    return gain


class ColumnQuadratic:
    """A model that reaches its Hessian through ``transposed``: X̃ᵀ as a CSR matrix."""

    newton_steps = 2

    def __init__(
        self,
        transposed: Csr,
        curvature: RowCurvature,
        where: Coordinates,
        slope: Floats,
        diagonal: Floats,
        l2: Floats,
    ) -> None:
        self._columns = buffers_of(transposed)
        self._where, self.slope, self.diagonal, self._l2 = where, slope, diagonal, l2
        if isinstance(curvature, SoftmaxCurvature):
            shares = packed(curvature.probabilities.T)
            self._curvature = packed(shares * curvature.weights), shares
        else:
            self._curvature = packed(curvature.diagonal().T), packed(np.zeros((0, 0)))
        self._shuffler = np.random.default_rng(0)

    def times(self, change: Floats) -> Floats:
        product = self._l2 * change
        _hessian_times(self._columns, self._where, self._curvature, self._scores(change), product)
        return product

    def descend(self, values: Floats, change: Floats, penalty: Penalty, target: float) -> float | None:
        state = self._columns, self._where, self._curvature, self._scores(change)
        constants = np.array([self.slope, self.diagonal, self._l2, *coordinate_terms(penalty)])
        constants = constants[:4] if penalty.bounds is None else constants
        movable, total = np.flatnonzero(self.diagonal), 0.0
        for _ in range(_SWEEPS):
            gain = _sweep(*state, constants, self._shuffler.permutation(movable), values, change)
            total += gain
            if gain <= (total / 30 if total > 2 * target else target * 1e-3):
                return total
        return None

    def solve(self, support: Ints, right: Floats, norms: NormCurvature | None) -> Floats:
        diagonal = self.diagonal[support] + (0.0 if norms is None else norms.diagonal - norms.radial**2)
        scale = np.divide(1, np.sqrt(diagonal), out=np.zeros_like(diagonal), where=diagonal > 0)

        def scaled_product(vector: Floats) -> Floats:
            change = np.zeros(len(self.slope))
            change[support] = scale * vector
            product = self.times(change)[support] + (0.0 if norms is None else norms.times(change[support]))
            return scale * product + _DAMPING * vector

        operator = LinearOperator((len(support),) * 2, scaled_product, dtype=np.float64)
        return np.asarray(scale * cg(operator, scale * right, rtol=0.2, maxiter=30)[0])

    def _scores(self, change: Floats) -> Pair:
        shape = self._curvature[0].shape
        scores = np.zeros(shape), np.zeros(shape[1] if len(self._curvature[1]) else 0)
        _move_all(self._columns, self._where, self._curvature, scores, change)
        return scores
