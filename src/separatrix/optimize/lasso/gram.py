"""The working set's Hessian written out, whole or as a block for each class, and the model that it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import blas, lapack

from separatrix.blocks.readiness import if_ready
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.lasso.working_set import Iterate, Model, NormCurvature

Solver = Callable[[Floats], Floats]

_CLEAR_PIVOT = 1e-2
_MOST_BORDERED = 0.1  # of a factor's size
_LEAST_BORDERED = 150  # a smaller matrix is factorised as quickly


class Gram:
    """A symmetric matrix, to solve with within supports. One near the last borders its Cholesky factor.

    ``noise`` is its relative rounding error. It ``is_clear`` if the last support was far from singular.
    """

    def __init__(self, matrix: Floats, noise: float) -> None:
        self._noise, self.is_clear = noise, True
        self.matrix, diagonal = matrix, matrix.diagonal()
        self._scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        self._factorised: Ints = np.zeros(0, np.intp)
        self._lower = np.zeros((0, 0))
        self._edges: dict[int, Floats] = {}

    def solver(self, support: Ints, extra: Floats | None = None) -> Solver:
        """Multiplies columns by the inverse of ``matrix[support, support] + extra``."""
        if extra is None and len(self._factorised) > _LEAST_BORDERED and (near := self._bordered(support)):
            self.is_clear = True
            return near
        block = self.matrix.take(support, axis=0).take(support, axis=1)
        if extra is not None:
            block += extra
        scale = 1 / np.sqrt(np.where(block.diagonal() > 0, block.diagonal(), 1.0))[:, None]
        block *= scale
        block *= scale.T
        lower = _damped_cholesky(block, self._noise)
        self.is_clear = bool(lower.diagonal().min(initial=1) > _CLEAR_PIVOT)
        if extra is None and len(support) > _LEAST_BORDERED and self.is_clear:
            self._factorised, self._lower, self._edges = support, lower, {}
        return lambda right: scale * _divided(lower, _divided(lower, scale * right), transposed=True)

    def _bordered(self, support: Ints) -> Solver | None:
        """A row and a column are added for each new term, and a constraint for each that has left."""
        base, lower = self._factorised, self._lower
        states = np.zeros(len(self.matrix), np.int8)
        states[support] = 1
        states[base] += 2
        added, dropped = np.flatnonzero(states == 1), np.flatnonzero(states == 2)
        if len(changed := [*added.tolist(), *dropped.tolist()]) > _MOST_BORDERED * len(base):
            return None
        if unseen := [each for each in changed if each not in self._edges]:
            columns = self.matrix[unseen].take(base, axis=1) * self._scale[unseen, None] * self._scale[base]
            columns = np.where(states[unseen, None] == 2, base == np.array(unseen)[:, None], columns)
            self._edges.update(zip(unseen, _divided(lower, columns.T).T, strict=True))
        edge = np.array([self._edges[each] for each in changed]).reshape(len(changed), len(base))
        corner, count = -edge @ edge.T, len(added)
        corner[:count, :count] += self.matrix[added][:, added] * self._scale[added] * self._scale[added, None]
        inverse = np.linalg.inv(corner + 1e-13 * np.eye(len(corner)))
        if not np.abs(inverse).max(initial=0) < _CLEAR_PIVOT**-2:
            return None

        def solve(right: Floats) -> Floats:
            whole = np.zeros((len(self.matrix), right.shape[1]))
            whole[support] = right * self._scale[support, None]
            halfway = _divided(lower, whole[base])
            whole[changed] = inverse @ (whole[changed] - edge @ halfway)
            whole[base] = _divided(lower, halfway - edge.T @ whole[changed], transposed=True)
            return np.asarray(whole[support] * self._scale[support, None])

        return solve


def _damped_cholesky(matrix: Floats, least: float) -> Floats:
    """The lower factor of a matrix whose diagonal is 1 at most, and which is changed.

    Damping turns a dependency within the support into a long step, which zeroes one of its terms.
    """
    diagonal = matrix.diagonal().copy()
    for damping in (least, 1e3 * least, 1e7 * least):
        np.fill_diagonal(matrix, np.where(diagonal == 0, 1, diagonal) + damping)
        lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return np.asarray(lower)
    return np.eye(len(matrix))


def _divided(lower: Floats, right: Floats, transposed: bool = False) -> Floats:
    if not right.size:
        return right
    if right.shape[1] == 1:
        return np.asarray(blas.dtrsv(lower, right[:, 0], lower=True, trans=transposed)[:, None])
    return np.asarray(blas.dtrsm(1.0, lower, right, lower=True, trans_a=transposed))


def _inverse(matrix: Floats, diagonal: Floats, damping: float) -> Solver:
    """Of a matrix whose own diagonal is no greater than this one."""
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))[:, None]
    lower = _damped_cholesky(matrix * scale * scale.T, damping)
    return lambda right: scale * _divided(lower, _divided(lower, scale * right), transposed=True)


class Blocks:
    """Matrices along a diagonal, with a ``ridge`` added.

    Softmax's blocks alone would resist a shift of one term in all classes, which the loss does not feel. So
    they measure a change from the nearest of those ``shifts``, which itself pays only the ridge.
    """

    def __init__(self, matrices: Sequence[Floats], ridge: Floats, shifts: Ints, noise: float = 1e-13) -> None:
        self.runs = [slice(*ends) for ends in pairwise(accumulate(map(len, matrices), initial=0))]
        self.size, self._noise, self._shift_ridge = len(ridge), max(noise, 1e-9), ridge[shifts].sum(axis=1)
        self._shifts, self.is_coupled = shifts, len(matrices) > 1 and len(shifts) > 0
        for matrix, run in zip(matrices, self.runs, strict=True):
            np.fill_diagonal(matrix, matrix.diagonal() + ridge[run])
        self.grams = [Gram(matrix, noise) for matrix in matrices]
        self.diagonal = np.concatenate([matrix.diagonal() for matrix in matrices])
        if self.is_coupled:
            shared = np.diag(self._shift_ridge)
            for matrix, places in zip(matrices, (shifts - [run.start for run in self.runs]).T, strict=True):
                shared += matrix[places].take(places, axis=1)
            self._shift_for = _inverse(shared, shared.diagonal(), max(noise, 1e-10))

    @property
    def is_clear(self) -> bool:
        """Whether the last solve met no nearly dependent terms."""
        return all(gram.is_clear for gram in self.grams)

    def times(self, change: Floats) -> Floats:
        """The product with a vector."""
        if not self.is_coupled:
            return self._apart(change)
        image, shift = self._apart(change), np.zeros(self.size)
        shift[self._shifts] = self._shift_for(image[self._shifts].sum(axis=1, keepdims=True))
        return self._apart(change - shift)

    def _apart(self, change: Floats) -> Floats:
        return np.concatenate(
            [gram.matrix @ change[run] for gram, run in zip(self.grams, self.runs, strict=True)]
        )

    def solver(self, support: Ints, norms: NormCurvature | None) -> Solver:
        """Multiplies a vector by the inverse, within ``support``, of this matrix plus ``norms``.

        Shifts, and the groups' radial directions, come in by Woodbury's identity. Where a shifted term is in
        the support and outside any group, its column is the block's own, and takes no solving.
        """
        if len(self.grams) == 1:
            whole = self.grams[0].solver(support, None if norms is None else norms.matrix())
            return lambda right: whole(right[:, None])[:, 0]
        is_plain, radial = np.zeros(self.size, bool), np.zeros((len(support), 0))
        is_plain[support] = norms is None or norms.diagonal == 0
        if norms is not None:
            groups = np.unique(norms.groups[norms.radial != 0])
            radial = norms.radial[:, None] * (norms.groups[:, None] == groups)
        is_own = is_plain[self._shifts]
        own_columns, own_places = np.nonzero(is_own)[0], np.searchsorted(support, self._shifts[is_own])
        is_solved = np.vstack([~is_own, np.ones((radial.shape[1], len(self.grams)), bool)])
        core, parts = np.diag(np.append(self._shift_ridge, ones := np.ones(radial.shape[1]))), []
        for k, (gram, run) in enumerate(zip(self.grams, self.runs, strict=True)):
            at = slice(*np.searchsorted(support, [run.start, run.stop]))
            terms, shifted = support[at] - run.start, self._shifts[~is_own[:, k], k] - run.start
            solve = gram.solver(terms, None if norms is None else np.diag(norms.diagonal[at]))
            lines, columns = gram.matrix[shifted], np.flatnonzero(is_solved[:, k])
            coupling = np.vstack([lines.take(terms, axis=1), radial[at].T])
            images = solve(coupling.T)
            taken = coupling @ images
            taken[: len(shifted), : len(shifted)] -= lines.take(shifted, axis=1)
            core[columns[:, None], columns] -= taken
            parts.append((at, solve, columns, images))
        weights_for = _inverse(core, np.append(self.diagonal[self._shifts].sum(axis=1), ones), self._noise)

        def solve_all(right: Floats) -> Floats:
            sums, found = np.zeros(len(core)), np.empty(len(right))
            np.add.at(sums, own_columns, right[own_places])
            for at, _, columns, images in parts:
                sums[columns] += right[at] @ images
            weights = weights_for(sums[:, None])[:, 0]
            for at, solve, columns, images in parts:
                found[at] = solve(right[at, None])[:, 0] + images @ weights[columns]
            found[own_places] += weights[own_columns]
            return found

        return solve_all


@dataclass(frozen=True, eq=False)
class GramModel(Model):
    """A model whose Hessian is ``blocks``. Its sweeps may be ``compiled``."""

    newton_steps = 100

    blocks: Blocks
    compiled: bool

    @property
    def diagonal(self) -> Floats:
        return self.blocks.diagonal

    def times(self, change: Floats) -> Floats:
        return self.blocks.times(change)

    def descend(self, current: Iterate, target: float) -> tuple[Iterate, bool]:
        if self.penalty.groups is not None:
            return self.descend_together(current), False
        values, slopes = current.values.copy(), current.slopes.copy()
        for gram, run in zip(self.blocks.grams, self.blocks.runs, strict=True):
            state = gram.matrix, np.ascontiguousarray(self.limits[:, run]), values[run], slopes[run]
            if not (self.compiled and if_ready(self._sweep_in_kernel, *state)):
                _sweep(*state)
        # The blocks curve no less without the coupling, so their steps are safe.
        return self.at(values, None if self.blocks.is_coupled else slopes), False

    def _shifted(self, current: Iterate) -> Iterate:
        shifted = super()._shifted(current)  # coupled blocks charge a shift only roughly its ridge
        return self.at(shifted.values) if self.blocks.is_coupled and self.penalty.l2.any() else shifted

    def solve(self, support: Ints, right: Floats, norms: NormCurvature | None, slight: float) -> Floats:
        return self.blocks.solver(support, norms)(right)

    @cached_property
    def _shuffler(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def _sweep_in_kernel(self, matrix: Floats, limits: Floats, values: Floats, slopes: Floats) -> bool:
        """Until the support holds still, or the sweeps have cost about as much as a factorisation."""
        from separatrix.optimize.lasso.lasso_kernels import sweep_gram

        for _ in range(2 + len(values) // 30):
            if not sweep_gram(matrix, limits, self._shuffler.permutation(len(values)), values, slopes):
                break
        return True


def _sweep(matrix: Floats, limits: Floats, values: Floats, slopes: Floats) -> None:
    """Two rounds of coordinate descent, in place."""
    constants = [matrix.diagonal().tolist(), *limits.tolist()]
    coordinates = [row for row in zip(range(len(values)), *constants, strict=True) if row[1] > 0]
    for _ in range(2):
        for j, curvature, strength, lower, upper in coordinates:
            old = values.item(j)
            unshrunk = old * curvature - slopes.item(j)
            new = (unshrunk - strength if unshrunk > strength else min(unshrunk + strength, 0.0)) / curvature
            if not lower <= new <= upper:
                new = lower if new < lower else upper
            if new != old:
                values[j] = new
                slopes += (new - old) * matrix[j]
