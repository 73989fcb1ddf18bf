"""The quadratic model plus an L1 penalty, over a working set, and how to minimise it."""

from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from separatrix.core.arrays import Bools, Floats, Ints

_MOST_ROUNDS = 60


class Quadratic(Protocol):
    """The smooth part of the model: its Hessian H over the working set, with the slope at the start."""

    slope: Floats
    newton_steps: int

    def times(self, change: Floats) -> Floats:
        """H·change."""

    def descend(self, values: Floats, change: Floats, l1: Floats, target: float) -> float | None:
        """Sweep coordinate descent over ``values`` in place; ``change`` is how far they have come.

        Returns their gain if more sweeps would add little to it, or to ``target`` if that is larger.
        """

    def solve(self, support: Ints, right: Floats) -> Floats:
        """Roughly H⁻¹·right, within ``support``."""


def minimise_model(model: Quadratic, start: Floats, l1: Floats, target: float) -> tuple[Floats, float]:
    """The minimiser and its decrease, resolved finely only when that decrease is near ``target``.

    Coordinate descent finds the support but crawls on correlated terms; Newton steps within the
    support do the opposite. They take turns.
    """

    def decrease_at(values: Floats) -> float:
        change = values - start
        smooth = change @ (model.slope + model.times(change) / 2)
        return -float(smooth + l1 @ (np.abs(values) - np.abs(start)))

    def polish(values: Floats, decrease: float) -> tuple[Floats, float]:
        """Newton steps, each on a smaller support, until one is not cut short by a change of sign."""
        for _ in range(model.newton_steps):
            support = np.flatnonzero((values != 0) | (l1 == 0))
            slopes = model.slope + model.times(values - start) + l1 * np.sign(values)
            step = np.zeros_like(values)
            step[support] = -model.solve(support, slopes[support])
            for candidate in _orthant_path(values, step, l1 > 0):
                if (gain := decrease_at(candidate)) >= decrease - 1e-9 * abs(decrease):
                    break
            else:
                break
            has_shrunk = np.count_nonzero(candidate) < np.count_nonzero(values)
            values, decrease = candidate, gain
            if not has_shrunk:
                break
        return values, decrease

    values, decrease = start.copy(), 0.0
    for _ in range(_MOST_ROUNDS):
        before = decrease
        if (gain := model.descend(values, values - start, l1, target)) is not None:
            return values, max(decrease + gain, 0.0)
        values, decrease = polish(values, decrease_at(values))
        if decrease - before <= max(0.1 * decrease if decrease > target else 0, 0.01 * target):
            break
    return values, max(decrease, 0.0)


def _orthant_path(values: Floats, step: Floats, is_penalised: Bools) -> list[Floats]:
    """Ever shorter steps, with terms that would change sign held at zero, down to the first such change."""
    reach = np.full(len(values), np.inf)
    np.divide(values, -step, out=reach, where=is_penalised & (values * step < 0))
    first = min(float(reach.min()), 1.0)
    lengths = np.geomspace(1, max(first, 1e-300), 6) if first < 1 else [1.0]
    return [np.where(reach <= length * (1 + 1e-12), 0.0, values + length * step) for length in lengths]


class GramQuadratic:
    """A model whose Hessian is at hand."""

    newton_steps = 100

    def __init__(self, hessian: Floats, slope: Floats) -> None:
        self.hessian, self.slope = hessian, slope

    def times(self, change: Floats) -> Floats:
        return self.hessian @ change

    def descend(self, values: Floats, change: Floats, l1: Floats, target: float) -> float | None:
        slopes, diagonal = self.slope + self.times(change), self.hessian.diagonal()
        coordinates = [
            row for row in zip(range(len(l1)), diagonal.tolist(), l1.tolist(), strict=True) if row[1] > 0
        ]
        for _ in range(2):
            for j, curvature, strength in coordinates:
                old = values.item(j)
                unshrunk = old * curvature - slopes.item(j)
                new = (
                    unshrunk - strength if unshrunk > strength else min(unshrunk + strength, 0.0)
                ) / curvature
                if new != old:
                    values[j] = new
                    slopes += (new - old) * self.hessian[j]
        return None  # a Newton step is always worth its cost here

    def solve(self, support: Ints, right: Floats) -> Floats:
        block = self.hessian[np.ix_(support, support)]
        scale = 1 / np.sqrt(np.where(block.diagonal() > 0, block.diagonal(), 1.0))
        block *= scale * scale[:, None]
        # Damping turns a dependency within the support into a long step, which zeroes one of its terms.
        for damping in (1e-13, 1e-10, 1e-6):
            np.fill_diagonal(block, 1 + damping)
            _, solution, failed = lapack.dposv(block, scale * right) if len(support) else (None, right, 0)
            if not failed:
                return np.asarray(scale * solution)
        return np.zeros_like(right)
