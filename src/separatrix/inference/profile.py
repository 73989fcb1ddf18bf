"""Profile-likelihood intervals and likelihood-ratio tests for any likelihood, by refitting it."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.later import Later
from separatrix.core.result import Status
from separatrix.core.threads import serial_blas
from separatrix.inference.evidence import in_user_units, infinite_signs
from separatrix.inference.firth import FirthPoint, FirthProblem, Surface, descend
from separatrix.inference.summary_table import critical_value, standard_errors
from separatrix.model.inference import Likelihood, Profile
from separatrix.optimize.objective import Objective

Pairs = tuple[tuple[int, int], ...]
LEVELS = (0.9, 0.95, 0.99)
_GAP = 1e-8
_MOST_STEPS = 200
_MOST_BRANCHES = 8
_PARABOLIC = 0.15  # the relative difference from Wald's height within which one branch is assumed
# Estimated nanoseconds that may be spent on every level and reference, and on the default ones alone.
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


def affordable_profile(problem: FirthProblem) -> Later[Profile | None] | None:
    """As much of the profile as needs no long wait, to be computed when it is first shown or saved."""
    rows, width = problem.Z.shape
    pairs = problem.classes * (problem.classes - 1) // 2
    evaluation = 1e5 + pairs * (3e3 + rows * width * (10 + width / 6)) + 60 * rows * problem.classes
    evaluation += problem.size**3 / 10
    return (
        Later(partial(_affordable, problem, evaluation)) if 20 * problem.size * evaluation < _MOST else None
    )


def _affordable(problem: FirthProblem, cost: float) -> Profile | None:
    """The usual level against the first class, and the others if that shows them to be cheap."""
    every = tuple((second, first) for first, second in combinations(range(problem.classes), 2))
    budgeted, found = _Budgeted.to(problem, allowed := int(_OVERRUN * _MOST / cost)), None
    # Separated classes make branching profiles, which cost many times the usual.
    with suppress(_OverBudgetError), serial_blas():
        found = firth_profile(budgeted, every[: problem.classes - 1], (0.95,))
        if next(budgeted.budget, allowed) * cost * problem.classes < _GENEROUS:
            found = firth_profile(budgeted, every, LEVELS)
    return found


def firth_profile(problem: FirthProblem, pairs: Pairs, levels: tuple[float, ...]) -> Profile:
    """Each term's profile around ``problem.start``, the optimum, at ascending levels. A failure is NaN."""
    size = problem.objective.shape[0]
    readings = in_user_units(np.eye(size), problem.objective.centre)
    readings = solve_triangular(problem.triangle, readings[:, problem.kept].T, trans="T").T
    contrasts = np.array(
        [np.eye(problem.classes)[first] - np.eye(problem.classes)[second] for first, second in pairs]
    )
    readings = np.kron(contrasts[:, 1:], readings)
    p_values, bounds = _profiles(problem, problem.start, readings, readings @ problem.start, levels, False)
    return Profile(levels, pairs, p_values.reshape(-1, size), bounds.reshape(-1, size, len(levels), 2))


def likelihood_profile(
    objective: Objective, theta: Floats, fit: Likelihood, pairs: Pairs, levels: tuple[float, ...]
) -> Profile | None:
    """The same for the maximum-likelihood ``fit`` at θ, if it has a covariance."""
    if (root := fit.covariance_root()) is None:
        return None
    flat = root.reshape(theta.size, -1)

    def function(step: Floats) -> tuple[float, Floats]:
        point = objective.evaluate(theta + step.reshape(theta.shape))
        return point.value, point.gradient.ravel()

    def contrasts(values: Floats) -> Floats:
        values = in_user_units(values, objective.centre)
        if values.shape[1] == 1:
            return values[:, 0]
        return np.concatenate([values[:, first] - values[:, second] for first, second in pairs])

    readings, size = contrasts(root).copy(), len(theta)
    for at, (first, second) in enumerate(pairs):
        if (signs := infinite_signs(fit, second)) is not None:
            readings[at * size + np.flatnonzero(signs[:, first - 1])] = 0
    surface = _Whitened(function, np.zeros(theta.size), flat)
    p_values, bounds = _profiles(surface, np.zeros(flat.shape[1]), readings, contrasts(theta), levels, True)
    return Profile(levels, pairs, p_values.reshape(-1, size), bounds.reshape(-1, size, len(levels), 2))


def profile_of(
    function: Callable[[Floats], tuple[float, Floats]], theta: Floats, root: Floats, levels: tuple[float, ...]
) -> tuple[Floats, Floats]:
    """Each parameter's p-value, and its bounds (levels, 2), for any convex negative log-likelihood.

    ``function`` gives the value and the gradient. Its minimum is at θ, with the covariance ``root @ root.T``.

    >>> normal = lambda theta: (float((theta - 3) @ (theta - 3)) / 2, theta - 3)
    >>> profile_of(normal, np.array([3.0]), np.eye(1), (0.95,))[1].round(2)
    array([[[1.04, 4.96]]])
    """
    return _profiles(_Whitened(function, theta, root), np.zeros(root.shape[1]), root, theta, levels, True)


@dataclass(frozen=True, eq=False)
class _Whitened:
    """A function of ``theta + root·φ``, whose curvature at φ = 0 is the identity. No step needs a Hessian."""

    function: Callable[[Floats], tuple[float, Floats]]
    theta: Floats
    root: Floats

    def evaluate(self, phi: Floats) -> FirthPoint:
        value, gradient = self.function(self.theta + self.root @ phi)
        value = value if math.isfinite(value) else math.inf
        return FirthPoint(phi, value, abs(value), gradient @ self.root, np.eye(len(phi), order="F"))


def _profiles(
    surface: Surface,
    start: Floats,
    readings: Floats,
    estimates: Floats,
    levels: tuple[float, ...],
    is_convex: bool,
) -> tuple[Floats, Floats]:
    """For each estimate, which changes by its row of ``readings`` times any change of φ from ``start``."""
    p_values, bounds = np.full(len(readings), np.nan), np.full((len(readings), len(levels), 2), np.nan)
    heights, scales = [critical_value(level) for level in levels], standard_errors(readings)
    with np.errstate(all="ignore"):
        best = surface.evaluate(start)
        for at in np.flatnonzero(scales).tolist():
            progress.report(f"profiling coefficient {at + 1:,} of {len(readings):,}")
            unit = readings[at] / scales[at]
            rising, falling = (_Profiler(surface, best, sign * unit, is_convex) for sign in (1, -1))
            p_values[at] = rising.p_value(-estimates[at] / scales[at])
            distances = np.column_stack([-falling.crossings(heights), rising.crossings(heights)])
            bounds[at] = estimates[at] + scales[at] * distances
    return p_values, bounds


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

    problem: Surface
    best: FirthPoint
    reading: Floats
    is_convex: bool

    @cached_property
    def _estimate(self) -> float:
        return float(self.reading @ self.best.phi)

    @cached_property
    def _error(self) -> float:
        return math.sqrt(self.reading @ self.best.solve(self.reading))

    def p_value(self, distance: float) -> float:
        """Of the hypothesis that the coefficient is so far above its estimate."""
        stop = self._lowest(self._settle(self.best, self.best.phi, distance))
        return math.erfc(stop.height / math.sqrt(2))

    def crossings(self, heights: list[float]) -> Floats:
        """The distances above the estimate at which the profile reaches each height."""
        stop, found = _ProfilePoint(self.best, 0.0, 0.0, 1 / self._error), np.full(len(heights), np.nan)
        for at, wanted in enumerate(heights):
            for _ in range(_MOST_BRANCHES):
                if (reached := self._climb(stop, wanted)) is None:
                    break
                stop = self._lowest(reached)
                if stop is reached:
                    found[at] = stop.distance + (wanted - stop.height) / stop.slope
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
        if self.is_convex or abs(stop.height * self._error - abs(stop.distance)) <= _PARABOLIC * abs(
            stop.distance
        ):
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
