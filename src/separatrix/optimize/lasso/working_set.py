"""The quadratic model plus an L1 penalty or group norms, over a working set, and how to minimise it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.penalty import Penalty

FARTHEST_MOVE = 4.0
"""Of one term, in scores; the curvature of a rare class changes a fiftyfold over it."""
LAST_GAP = 1e-7
"""A relative gap that may end a fit whatever its tolerance, and so must not be understated."""

_MOST_ROUNDS = 60
_GROUP_STEPS = 4
_SLIGHT = 1e-3  # of the decrease so far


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


class Iterate(NamedTuple):
    """Values of the working set, the slopes of the model's smooth part there, and the fall from the start."""

    values: Floats
    slopes: Floats
    decrease: float


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """``slope·δ + ½ δ·H·δ``, for the change δ from ``start``, plus the L1 part of ``penalty``.

    Its L2 part is in ``slope`` and H already. Each row of ``shifts`` holds one term's place in every class,
    which softmax lets move together at no cost. Beyond an ``ample`` decrease it is too crude to solve well.
    """

    newton_steps: ClassVar[int]

    start: Floats
    slope: Floats
    penalty: Penalty
    shifts: Ints
    ample: float = field(default=np.inf, kw_only=True)

    @property
    @abstractmethod
    def diagonal(self) -> Floats:
        """That of H."""

    @abstractmethod
    def times(self, change: Floats) -> Floats:
        """H·change."""

    @abstractmethod
    def descend(self, current: Iterate, target: float) -> tuple[Iterate, bool]:
        """A step that may change the support, and whether it is so thorough that no other is needed."""

    @abstractmethod
    def solve(self, support: Ints, right: Floats, norms: NormCurvature | None, slight: float) -> Floats:
        """(H + norms)⁻¹·right within ``support``. A ``slight`` fall of the model may be left undone."""

    @property
    def solves_closely(self) -> bool:
        """Whether ``solve`` leaves little undone."""
        return True

    def minimise(self, target: float) -> Iterate:
        """The minimum, resolved finely only when its decrease is near ``target``.

        Coordinate descent finds the support but crawls on correlated terms; Newton steps within the
        support do the opposite. They take turns.
        """
        current = Iterate(self.start, self.slope, 0.0)
        if self.penalty.bounds is not None:
            current = self.at(self.penalty.clipped(self.start))
        for _ in range(_MOST_ROUNDS):
            before = current.decrease
            current, is_done = self.descend(current, target)
            current = self._shifted(current)
            if not is_done:
                current, is_done = self._polish(current, target)
            decrease = current.decrease
            if is_done or decrease > max(self.ample, target):
                break
            if not decrease - before > max(0.1 * decrease * (decrease > target), 0.01 * target):
                break
        return current

    def at(self, values: Floats, slopes: Floats | None = None) -> Iterate:
        """The model at these values, which takes a product unless the ``slopes`` there are known."""
        change = values - self.start
        if slopes is None:
            slopes = self.slope + self.times(change) if change.any() else self.slope
        rise = float(change @ (self.slope + slopes)) / 2 + self.penalty.l1_change(self.start, change)
        return Iterate(values, slopes, -rise)

    def stretched(self, values: Floats, extra: float, harmless: float) -> Floats:
        """An ``extra`` share further on, unless the terms that zeros or bounds hold back matter."""
        if self.penalty.groups is not None:
            return values
        free = values + extra * (values - self.start)
        held = self.penalty.clipped(np.where((free * values > 0) | (self.penalty.l1 == 0), free, 0.0))
        is_downhill = self.slope @ (held - values) + self.penalty.l1_change(values, held - values) < 0
        return (
            held if is_downhill and np.square(free - held) @ self.diagonal <= extra**2 * harmless else values
        )

    @cached_property
    def limits(self) -> Floats:
        """Those of the penalty."""
        return limits_of(self.penalty)

    def descend_together(self, current: Iterate) -> Iterate:
        """Proximal gradient steps on all terms at once: for groups, and while no kernel can sweep."""
        l1, groups, diagonal = self.penalty.l1, self.penalty.groups, self.diagonal
        assert l1 is not None
        groups = np.arange(len(l1)) if groups is None else groups
        stiffest = np.zeros(len(l1))
        np.maximum.at(stiffest, groups, np.divide(diagonal, l1 * l1, out=np.zeros(len(l1)), where=l1 > 0))
        stiffness = np.where(stiffest > 0, stiffest, 1.0)[groups]
        metric = np.where(l1 > 0, stiffness * l1 * l1, np.where(diagonal > 0, diagonal, 1.0))
        values, slopes, caution, steps = current.values, current.slopes, 1.0, 0
        while steps < _GROUP_STEPS:
            moved = self.penalty.shrunk(values - slopes / (caution * metric), caution * stiffness)
            step = moved - values
            image = self.times(step)
            found, assumed = float(step @ image), float(step @ (metric * step))
            if found > 1.5 * caution * assumed > 0:
                caution = found / assumed
            else:
                values, slopes, caution, steps = moved, slopes + image, max(caution / 2, 1.0), steps + 1
        return self.at(values, slopes)

    def _polish(self, current: Iterate, target: float) -> tuple[Iterate, bool]:
        """Newton steps on ever smaller supports, until one is not cut short; and whether that is the end."""
        penalty, support = self.penalty, _support(self.penalty, current.values)
        for _ in range(self.newton_steps):
            slopes, norms = _derivatives(penalty, current.values, support)
            step, slight = np.zeros_like(slopes), _SLIGHT * max(current.decrease, _SLIGHT * target)
            step[support] = -self.solve(support, (slopes + current.slopes)[support], norms, slight)
            if not step.any():
                return current, self._is_settled(current)
            least = current.decrease - 1e-9 * abs(current.decrease)
            trials = map(self.at, _orthant_path(current.values, step, penalty))
            if (found := next((trial for trial in trials if trial.decrease >= least), None)) is None:
                break
            current, size = found, len(support)
            if len(support := _support(penalty, current.values)) >= size:
                return current, self._is_settled(current)
        return current, False

    def _is_settled(self, current: Iterate) -> bool:
        """After a whole Newton step: whether it was exact, and nothing wants to leave a zero or a bound."""
        if self.penalty.groups is not None or not self.solves_closely:
            return False
        (l1, lower, upper), (values, slopes, _) = self.limits, current
        rises = (slopes + np.where(values < 0, -l1, l1) < 0) & (values < upper)
        falls = (slopes - np.where(values > 0, -l1, l1) > 0) & (values > lower)
        is_held = ((values == 0) & (l1 > 0)) | (values == lower) | (values == upper)
        return not (is_held & (rises | falls)).any()

    def _shifted(self, current: Iterate) -> Iterate:
        """With each term's coefficients moved together to their least penalty: a lasso's median is 0."""
        if not len(self.shifts) or self.penalty.groups is not None:
            return current
        (l1, lower, upper), l2 = self.limits[:, self.shifts[:, :1]], self.penalty.l2[self.shifts[:, :1]]
        shift = best_shifts(own := current.values[self.shifts], l1, l2)
        ends = own.max(axis=1, keepdims=True) - upper, own.min(axis=1, keepdims=True) - lower
        shift = np.where(l1 > 0, np.clip(shift, *ends), 0.0)
        values, slopes = current.values.copy(), current.slopes.copy()
        values[self.shifts] -= shift
        slopes[self.shifts] -= l2 * shift
        change = values - current.values
        rise = float(change @ (current.slopes + slopes)) / 2 + self.penalty.l1_change(current.values, change)
        return Iterate(self.penalty.clipped(values), slopes, current.decrease - rise)


def best_shifts(own: Floats, l1: Floats, l2: Floats) -> Floats:
    """What to take from each line of coefficients, one for each class, to leave their least penalty."""
    # Between two coefficients the penalty is a parabola. The best shift is the median of those and tips.
    balance = np.linspace(1, -1, own.shape[1] + 1) * l1
    tips = np.where(balance == 0, 0.0, np.copysign(np.inf, balance))
    np.divide(balance + l2 * own.mean(axis=1, keepdims=True), l2, out=tips, where=l2 > 0)
    return np.sort(np.hstack([own, tips]), axis=1)[:, own.shape[1], None]


def limits_of(penalty: Penalty) -> Floats:
    """What coordinate descent needs of each parameter: its L1 strength, and its lower and upper bound."""
    assert penalty.l1 is not None
    unbounded = np.full(len(penalty.l1), np.inf)
    return np.array([penalty.l1, *(penalty.bounds or (-unbounded, unbounded))])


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
    lengths = [max(first, 1e-300) ** (k / 5) for k in range(6)] if first < 1 else [1.0]
    for length in lengths if groups is None else lengths + [first / 2**k for k in range(1, 20)]:
        moved, reached = values + length * step, length * (1 + 1e-12)
        if penalty.bounds is not None:
            moved = np.where(to_end <= reached, ends, moved)
        yield penalty.clipped(np.where(to_zero <= reached, 0.0, moved))
