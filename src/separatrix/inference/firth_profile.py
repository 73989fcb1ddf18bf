"""Profile-likelihood intervals and likelihood-ratio tests for Firth's fit, which refit it many times."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.result import Status
from separatrix.inference.firth import FirthPoint, FirthProblem, descend
from separatrix.inference.summary_table import critical_value
from separatrix.model.inference import Profile

_GAP = 1e-8
_MOST_STEPS = 200
_MOST_BRANCHES = 8
_PARABOLIC = 0.15  # the relative difference from Wald's height within which one branch is assumed
# Estimated nanoseconds that a fit may spend on every level and reference, and on the default ones alone.
_GENEROUS, _MOST = 5e8, 3e9
_OVERRUN = 1.5


class _OverBudgetError(Exception):
    """A ``_Budgeted`` problem has no evaluation left."""


@dataclass(frozen=True, eq=False)
class _Budgeted(FirthProblem):
    """A problem that allows only so many evaluations: a limit that, unlike time, is reproducible."""

    budget: Iterator[int] = field(kw_only=True)

    @classmethod
    def to(cls, problem: FirthProblem, evaluations: int) -> "_Budgeted":
        parts = {part.name: getattr(problem, part.name) for part in fields(problem)}
        return cls(**parts, budget=iter(range(evaluations)))

    def evaluate(self, phi: Floats) -> FirthPoint:
        if next(self.budget, None) is None:
            raise _OverBudgetError
        return super().evaluate(phi)


def affordable_profile(problem: FirthProblem) -> Profile | None:
    """As much of the profile as a fit can compute without a long wait."""
    rows, width = problem.Z.shape
    every = tuple((second, first) for first, second in combinations(range(problem.classes), 2))
    evaluation = 1e5 + len(every) * (3e4 + rows * width * (10 + width / 6)) + 60 * rows * problem.classes
    evaluation += problem.size**3 / 10
    for pairs, levels, budget in [
        (every, (0.9, 0.95, 0.99), _GENEROUS),
        (every[: problem.classes - 1], (0.95,), _MOST),
    ]:
        if len(pairs) * width * (6 + 14 * len(levels)) * evaluation < budget:
            # Separated classes make branching profiles, which cost many times that estimate.
            with suppress(_OverBudgetError):
                return profile_likelihood(
                    _Budgeted.to(problem, int(_OVERRUN * budget / evaluation)), pairs, levels
                )
    return None


def profile_likelihood(
    problem: FirthProblem, pairs: tuple[tuple[int, int], ...], levels: tuple[float, ...]
) -> Profile:
    """Each term's profile around ``problem.start``, the optimum, at ascending levels. A failure is NaN."""
    size, centre = problem.objective.shape[0], problem.objective.centre
    readings = np.eye(size)  # each row reads one coefficient, in the user's units, from θ
    if problem.objective.intercept:
        readings[-1, :-1] = -centre
    readings = solve_triangular(problem.triangle, readings[:, problem.kept].T, trans="T").T
    p_values, bounds = (
        np.full((len(pairs), size), np.nan),
        np.full((len(pairs), size, len(levels), 2), np.nan),
    )
    heights = [critical_value(level) for level in levels]
    with np.errstate(all="ignore"):
        best = problem.evaluate(problem.start)
        for at, pair in enumerate(pairs):
            contrast = np.zeros(problem.classes)
            contrast[list(pair)] = 1, -1
            for done, term in enumerate(problem.kept, at * len(problem.kept)):
                progress.report(f"profiling coefficient {done + 1:,} of {len(pairs) * len(problem.kept):,}")
                reading = np.outer(contrast[1:], readings[term]).ravel()
                scale = float(np.hypot.reduce(reading, initial=0.0))
                rising, falling = (
                    _Profiler(problem, best, reading / scale),
                    _Profiler(problem, best, -reading / scale),
                )
                p_values[at, term] = rising.p_value()
                bounds[at, term] = scale * np.column_stack(
                    [-falling.crossings(heights), rising.crossings(heights)]
                )
    return Profile(levels, pairs, p_values, bounds)


class _ProfilePoint(NamedTuple):
    """The best fit at some distance above the estimate, with its height and that height's slope.

    The height is the root of the likelihood-ratio statistic, or NaN if the fit failed.
    """

    point: FirthPoint
    distance: float
    height: float
    slope: float


@dataclass(frozen=True, eq=False)
class _Profiler:
    """The best fits with ``reading·φ`` held away from its estimate."""

    problem: FirthProblem
    best: FirthPoint
    reading: Floats

    @cached_property
    def _estimate(self) -> float:
        return float(self.reading @ self.best.phi)

    @cached_property
    def _error(self) -> float:
        return math.sqrt(self.reading @ self.best.solve(self.reading))

    def p_value(self) -> float:
        """Of the hypothesis that the coefficient is zero."""
        stop = self._lowest(self._settle(self.best, self.best.phi, -self._estimate))
        return math.erfc(stop.height / math.sqrt(2))

    def crossings(self, heights: list[float]) -> Floats:
        """The values above the estimate at which the profile reaches each height."""
        stop, found = _ProfilePoint(self.best, 0.0, 0.0, 1 / self._error), np.full(len(heights), np.nan)
        for at, wanted in enumerate(heights):
            for _ in range(_MOST_BRANCHES):
                if (reached := self._climb(stop, wanted)) is None:
                    break
                stop = self._lowest(reached)
                if stop is reached:
                    found[at] = self._estimate + stop.distance + (wanted - stop.height) / stop.slope
                    break
        return found

    def _climb(self, stop: _ProfilePoint, wanted: float) -> _ProfilePoint | None:
        """A stop within one tiny step of the height wanted, by bracketed Newton."""
        low, high = stop.distance if stop.height < wanted else 0.0, math.inf
        for _ in range(60):
            if stop.slope > 0 and abs(stop.height - wanted) < 2e-4 * wanted:
                return stop
            goal = stop.distance + (wanted - stop.height) / stop.slope if stop.slope > 0 else math.inf
            if not low < goal < min(high, 3 * stop.distance or math.inf):
                goal = (low + high) / 2 if high < math.inf else 3 * stop.distance
            trial = self._settle(stop.point, stop.point.phi, goal)
            stop = stop if math.isnan(trial.height) else trial
            low, high = (goal, high) if trial.height < wanted else (low, goal)
        return None

    def _lowest(self, stop: _ProfilePoint) -> _ProfilePoint:
        """``stop``, or a better fit from other starts. Far from a parabola, a profile can have branches."""
        if abs(stop.height * self._error - abs(stop.distance)) <= _PARABOLIC * abs(stop.distance):
            return stop
        stretch = 1 + stop.distance / self._estimate if self._estimate else 0.0
        shortest = self.reading * (self._estimate + stop.distance)
        for phi in (shortest, 0 * shortest, np.clip(stretch, 0.5, 10) * self.best.phi, 2 * stop.point.phi):
            trial = self._settle(self.best, phi, stop.distance)
            if trial.height < stop.height - 1e-3 or math.isnan(stop.height):
                stop = trial
        return stop

    def _path(self, point: FirthPoint) -> Floats:
        """How the best fit moves for each unit of the coefficient."""
        along = point.solve(self.reading)
        return np.asarray(along / (self.reading @ along))

    def _settle(self, guide: FirthPoint, phi: Floats, distance: float) -> _ProfilePoint:
        """Refit at this distance, starting from φ moved there along the path at ``guide``."""
        point = self.problem.evaluate(
            phi + self._path(guide) * (self._estimate + distance - self.reading @ phi)
        )
        if math.isfinite(point.value):
            point, gap, status = descend(self.problem, point, _GAP, _MOST_STEPS, self.reading)
            if status == Status.CONVERGED:
                height = math.sqrt(2 * max(point.value - gap - self.best.value, 0.0))
                return _ProfilePoint(
                    point, distance, height, float(point.gradient @ self._path(point)) / (height or math.inf)
                )
        return _ProfilePoint(point, distance, math.nan, math.nan)
