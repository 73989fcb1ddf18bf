"""The quadratic model whose Hessian is known by its products, with whatever cheaper forms can guide them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.lasso.gram import Blocks, GramModel, Solver
from separatrix.optimize.lasso.working_set import Iterate, Model, NormCurvature

if TYPE_CHECKING:
    from separatrix.optimize.lasso.columns import ColumnSweeps

_DAMPING = 1e-4
_MOST_PRODUCTS = 30
_NEARLY = 30  # times the target, from which a step by older blocks will reach it
_CONTRACTION = 0.02  # of the squared residual


@dataclass(frozen=True, eq=False)
class ProductModel(Model):
    """``hessian`` gives the operator over all of θ, in which the working set lies ``where``.

    ``blocks`` resemble it over the first coordinates, or over all. ``sweeps`` see to any others. If the
    blocks curve at most ``excess`` times as much in any direction, they can bound a small decrease alone.
    """

    newton_steps = 2

    hessian: Callable[[], Hessian]
    where: tuple[Ints, Ints]
    blocks: Blocks | None
    sweeps: "ColumnSweeps | None"
    compiled: bool
    excess: float

    @cached_property
    def diagonal(self) -> Floats:
        if self.sweeps is not None:
            return np.asarray(self.sweeps.diagonal)
        if self.blocks is not None and self.solves_closely:
            return self.blocks.diagonal
        return np.asarray(self.hessian().diagonal_and_border()[0][self.where] + self.penalty.l2)

    @property
    def solves_closely(self) -> bool:
        return self.blocks is not None and self.blocks.size == len(self.start)

    def times(self, change: Floats) -> Floats:
        whole = np.zeros(self.hessian().objective.shape)
        whole[self.where] = change
        return np.asarray(self.hessian().times(whole)[self.where])

    def descend(self, current: Iterate, target: float) -> tuple[Iterate, bool]:
        if self.sweeps is not None:
            first = 0 if self.blocks is None else self.blocks.size
            values, gain = self.sweeps.descend(current.values, current.slopes, self.limits, target, first)
            if gain is not None and self.blocks is None:
                return Iterate(values, current.slopes, current.decrease + gain), True
            current = self.at(values)
        if self.blocks is None:
            return current if self.sweeps else self.descend_together(current), False
        return self._follow(self.blocks, current, target)

    def _follow(self, blocks: Blocks, current: Iterate, target: float) -> tuple[Iterate, bool]:
        """Towards the minimum of the blocks' own model: all the way, unless that overshoots by much."""
        own, values = slice(blocks.size), current.values.copy()
        penalty = self.penalty if self.solves_closely else self.penalty.take(np.arange(blocks.size))
        shifts = self.shifts[self.shifts[:, 0] < blocks.size]
        guide = GramModel(
            values[own], current.slopes[own], penalty, shifts, blocks, self.compiled, ample=self.ample
        )
        values[own], _, decrease = guide.minimise(target)
        if current.decrease == 0 and (most := self.excess * max(decrease, 0.0)) < _NEARLY * target:
            return Iterate(values, current.slopes, most), True
        step = values - current.values
        found = self.at(values)
        image = found.slopes - current.slopes
        promised = -float(current.slopes @ step) - self.penalty.l1_change(current.values, step)
        if not (curvature := float(step @ image)) > 1.5 * promised:
            return found, False
        length = max(promised, 0.0) / curvature if curvature > 0 else 0.0
        return self.at(current.values + length * step, current.slopes + length * image), False

    def solve(self, support: Ints, right: Floats, norms: NormCurvature | None, slight: float) -> Floats:
        """Conjugate gradients."""
        covered = 0 if self.blocks is None else int(np.searchsorted(support, self.blocks.size))
        precondition, damping = self._preconditioner(support, covered, norms)
        solution, residual, change = np.zeros_like(right), right, np.zeros(len(self.start))
        direction = precondition(residual)
        size = float(residual @ direction)
        enough = 2 * slight if self.solves_closely else _CONTRACTION * size
        for _ in range(_MOST_PRODUCTS):
            if not size > enough:
                break
            change[support] = direction
            image = self.times(change)[support] + damping * direction
            image += 0.0 if norms is None else norms.times(direction)
            length = size / max(float(direction @ image), 1e-6 * size)
            solution, residual = solution + length * direction, residual - length * image
            enough = max(enough, 1e-3 * float(solution @ right) * self.solves_closely)
            scaled, last = precondition(residual), size
            size = float(residual @ scaled)
            direction = scaled + size / last * direction
        return solution

    def _preconditioner(
        self, support: Ints, covered: int, norms: NormCurvature | None
    ) -> tuple[Solver, Floats | float]:
        """The blocks, and a diagonal for the rest, which is damped in case its columns are dependent."""
        if self.blocks is not None and self.solves_closely:
            return self.blocks.solver(support, norms), 0.0
        diagonal = self.diagonal[support]
        damping = _DAMPING * diagonal * (np.arange(len(support)) >= covered)
        diagonal = diagonal + (0.0 if norms is None else norms.diagonal)
        inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
        if norms is not None:  # Sherman and Morrison's formula, in each group
            left = 1 - np.bincount(norms.groups, inverse * norms.radial**2)[norms.groups]
            radial = inverse * norms.radial / np.sqrt(np.maximum(left, 1e-12))
            return (
                lambda right: (
                    inverse * right + radial * np.bincount(norms.groups, radial * right)[norms.groups]
                ),
                damping,
            )
        if self.blocks is None:
            return lambda right: inverse * right, damping
        head = self.blocks.solver(support[:covered], None)
        return lambda right: np.append(head(right[:covered]), (inverse * right)[covered:]), damping
