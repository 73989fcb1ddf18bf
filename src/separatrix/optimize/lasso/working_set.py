"""The quadratic model plus an L1 penalty or group norms, over a working set, and how to minimise it."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.penalty import Penalty

_MOST_ROUNDS = 60
_GROUP_STEPS = 4


class NormCurvature(NamedTuple):
    """The Hessian of the groups' norms: ``diag(diagonal)`` less ``radial·radialᵀ`` within each group."""

    diagonal: Floats
    radial: Floats
    groups: Ints

    def times(self, change: Floats) -> Floats:
        """Its product with a vector."""
        along = np.bincount(self.groups, self.radial * change)[self.groups]
        return np.asarray(self.diagonal * change - self.radial * along)

    def matrix(self) -> Floats:
        """Written out."""
        within = np.outer(self.radial, self.radial) * (self.groups[:, None] == self.groups)
        return np.asarray(np.diag(self.diagonal) - within)


class Quadratic(Protocol):
    """The smooth part of the model: its Hessian H over the working set, with the slope at the start."""

    slope: Floats
    diagonal: Floats
    newton_steps: int

    def times(self, change: Floats) -> Floats:
        """H·change."""

    def descend(self, values: Floats, change: Floats, penalty: Penalty, target: float) -> float | None:
        """Sweep coordinate descent over ``values`` in place; ``change`` is how far they have come.

        Returns their gain if more sweeps would add little to it, or to ``target`` if that is larger.
        """

    def solve(self, support: Ints, right: Floats, norms: NormCurvature | None) -> Floats:
        """Roughly (H + norms)⁻¹·right, within ``support``."""


def minimise_model(model: Quadratic, start: Floats, penalty: Penalty, target: float) -> tuple[Floats, float]:
    """The minimiser and its decrease, resolved finely only when that decrease is near ``target``.

    Coordinate descent finds the support but crawls on correlated terms; Newton steps within the
    support do the opposite. They take turns. The L2 part of ``penalty`` is in ``model`` already.
    """

    def decrease_at(values: Floats) -> float:
        change = values - start
        smooth = change @ (model.slope + model.times(change) / 2)
        return -float(smooth + penalty.l1_change(start, change))

    def polish(values: Floats, decrease: float) -> tuple[Floats, float]:
        """Newton steps, each on a smaller support, until one is not cut short by a zero or a bound."""
        support = _support(penalty, values)
        for _ in range(model.newton_steps):
            slopes, norms = _derivatives(penalty, values, support)
            slopes += model.slope + model.times(values - start)
            step = np.zeros_like(values)
            step[support] = -model.solve(support, slopes[support], norms)
            for candidate in _orthant_path(values, step, penalty):
                if (gain := decrease_at(candidate)) >= decrease - 1e-9 * abs(decrease):
                    break
            else:
                break
            values, decrease, size = candidate, gain, len(support)
            if len(support := _support(penalty, values)) >= size:
                break
        return values, decrease

    values, decrease = penalty.clipped(start).copy(), 0.0
    for _ in range(_MOST_ROUNDS):
        before = decrease
        if penalty.groups is not None:
            values = _descend_groups(model, values, values - start, penalty)
        elif (gain := model.descend(values, values - start, penalty, target)) is not None:
            return values, max(decrease + gain, 0.0)
        values, decrease = polish(values, decrease_at(values))
        if decrease - before <= max(0.1 * decrease if decrease > target else 0, 0.01 * target):
            break
    return values, max(decrease, 0.0)


def coordinate_terms(penalty: Penalty) -> list[Floats]:
    """What coordinate descent needs of each parameter: its L1 strength, and its lower and upper bound."""
    assert penalty.l1 is not None
    unbounded = np.full(len(penalty.l1), np.inf)
    return [penalty.l1, *(penalty.bounds or (-unbounded, unbounded))]


def _support(penalty: Penalty, values: Floats) -> Ints:
    is_free = penalty.is_active(values)
    return np.flatnonzero(is_free if penalty.bounds is None else is_free & ~penalty.at_bound(values))


def _derivatives(penalty: Penalty, values: Floats, support: Ints) -> tuple[Floats, NormCurvature | None]:
    """The gradient of the L1 part, and the curvature that groups give it within ``support``."""
    l1, groups = penalty.l1, penalty.groups
    assert l1 is not None
    if groups is None:
        return l1 * np.sign(values), None
    sizes = penalty.sizes(l1 * values)
    inverse = np.divide(1, sizes, out=np.zeros(len(l1)), where=sizes > 0)
    slopes = l1 * (l1 * values * inverse)
    inverse[np.bincount(groups, l1 > 0)[groups] < 2] = 0  # the two parts would cancel, but for rounding
    parts = l1 * l1 * inverse, slopes * np.sqrt(inverse), groups
    return slopes, NormCurvature(parts[0][support], parts[1][support], parts[2][support])


def _descend_groups(model: Quadratic, values: Floats, change: Floats, penalty: Penalty) -> Floats:
    """Proximal gradient steps on all groups at once, in place of coordinate descent."""
    l1, groups = penalty.l1, penalty.groups
    assert l1 is not None
    assert groups is not None
    stiffest = np.zeros(len(l1))
    np.maximum.at(stiffest, groups, np.divide(model.diagonal, l1 * l1, out=np.zeros(len(l1)), where=l1 > 0))
    stiffness = np.where(stiffest > 0, stiffest, 1.0)[groups]
    metric = np.where(l1 > 0, stiffness * l1 * l1, np.where(model.diagonal > 0, model.diagonal, 1.0))
    slopes, caution, steps = model.slope + model.times(change), 1.0, 0
    while steps < _GROUP_STEPS:
        moved = penalty.shrunk(values - slopes / (caution * metric), caution * stiffness)
        step = moved - values
        image = model.times(step)
        found, assumed = float(step @ image), float(step @ (metric * step))
        if found > 1.5 * caution * assumed > 0:
            caution = found / assumed
        else:
            values, slopes, caution, steps = moved, slopes + image, max(caution / 2, 1.0), steps + 1
    return values


def _orthant_path(values: Floats, step: Floats, penalty: Penalty) -> Iterator[Floats]:
    """Ever shorter steps, with terms held at the zero or bound that they would pass, down to the first such.

    A group passes zero when it would point against where it was. Its norm is curved, so steps go on halving.
    """
    l1, groups, to_zero = penalty.l1, penalty.groups, np.full(len(values), np.inf)
    assert l1 is not None
    if groups is None:
        np.divide(values, -step, out=to_zero, where=(l1 > 0) & (values * step < 0))
    else:
        squares, turns = (np.bincount(groups, l1 * l1 * values * each)[groups] for each in (values, step))
        np.divide(squares, -turns, out=to_zero, where=(l1 > 0) & (turns < 0))
    first = min(float(to_zero.min()), 1.0)
    if penalty.bounds is not None:
        ends = np.where(step < 0, *penalty.bounds)
        to_end = np.divide(ends - values, step, out=np.full(len(values), np.inf), where=step != 0)
        first = min(first, float(to_end.min()))
    lengths = np.geomspace(1, max(first, 1e-300), 6).tolist() if first < 1 else [1.0]
    for length in lengths if groups is None else lengths + [first / 2**k for k in range(1, 20)]:
        moved, reached = values + length * step, length * (1 + 1e-12)
        if penalty.bounds is not None:
            moved = np.where(to_end <= reached, ends, moved)
        yield penalty.clipped(np.where(to_zero <= reached, 0.0, moved))


class GramQuadratic:
    """A model whose Hessian is at hand."""

    newton_steps = 100

    def __init__(self, hessian: Floats, slope: Floats) -> None:
        self.hessian, self.slope, self.diagonal = hessian, slope, hessian.diagonal()

    def times(self, change: Floats) -> Floats:
        return self.hessian @ change

    def descend(self, values: Floats, change: Floats, penalty: Penalty, target: float) -> float | None:
        slopes = self.slope + self.times(change)
        constants = [each.tolist() for each in (self.diagonal, *coordinate_terms(penalty))]
        coordinates = [row for row in zip(range(len(values)), *constants, strict=True) if row[1] > 0]
        for _ in range(2):
            for j, curvature, strength, lower, upper in coordinates:
                old = values.item(j)
                unshrunk = old * curvature - slopes.item(j)
                new = (
                    unshrunk - strength if unshrunk > strength else min(unshrunk + strength, 0.0)
                ) / curvature
                if not lower <= new <= upper:
                    new = lower if new < lower else upper
                if new != old:
                    values[j] = new
                    slopes += (new - old) * self.hessian[j]
        return None  # a Newton step is always worth its cost here

    def solve(self, support: Ints, right: Floats, norms: NormCurvature | None) -> Floats:
        block = self.hessian[np.ix_(support, support)]
        if norms is not None:
            block += norms.matrix()
        scale = 1 / np.sqrt(np.where(block.diagonal() > 0, block.diagonal(), 1.0))
        block *= scale * scale[:, None]
        # Damping turns a dependency within the support into a long step, which zeroes one of its terms.
        for damping in (1e-13, 1e-10, 1e-6):
            np.fill_diagonal(block, 1 + damping)
            _, solution, failed = lapack.dposv(block, scale * right) if len(support) else (None, right, 0)
            if not failed:
                return np.asarray(scale * solution)
        return np.zeros_like(right)
