"""Profile-likelihood intervals and likelihood-ratio tests for Firth's fit, which refit it many times."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular

from separatrix import progress
from separatrix.arrays import Floats
from separatrix.model.inference import Profile
from separatrix.stats.firth import FirthPoint, FirthProblem, descend
from separatrix.stats.summary_table import critical_value

_GAP = 1e-8
_MOST_STEPS = 200
# Estimated nanoseconds that a fit may spend on every level and reference, and on the default ones alone.
_GENEROUS, _MOST = 5e8, 3e9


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
            return profile_likelihood(problem, pairs, levels)
    return None


def profile_likelihood(
    problem: FirthProblem, pairs: tuple[tuple[int, int], ...], levels: tuple[float, ...]
) -> Profile:
    """The profile of each term at ascending levels, or NaN where not found. ``problem.start`` is the optimum."""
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
                    _Walk(problem, best, reading / scale),
                    _Walk(problem, best, -reading / scale),
                )
                p_values[at, term] = rising.p_value()
                bounds[at, term] = scale * np.column_stack(
                    [-falling.crossings(heights), rising.crossings(heights)]
                )
    return Profile(levels, pairs, p_values, bounds)


@dataclass(frozen=True, eq=False)
class _Walk:
    """The best fits with ``reading·φ`` held at values above its estimate."""

    problem: FirthProblem
    best: FirthPoint
    reading: Floats

    def p_value(self) -> float:
        """Of the hypothesis that the coefficient is zero."""
        starts = [self._moved(self.best, 0.0), self.problem.evaluate(np.zeros(self.problem.size))]
        return math.erfc(self._settle(min(starts, key=lambda start: start.value))[1] / math.sqrt(2))

    def crossings(self, heights: list[float]) -> Floats:
        """Where the root of the likelihood-ratio statistic reaches each height, by bracketed Newton."""
        estimate = float(self.reading @ self.best.phi)
        point, place, height = self.best, 0.0, 0.0
        slope = 1 / math.sqrt(self.reading @ self.best.solve(self.reading))
        found = np.full(len(heights), np.nan)
        for at, wanted in enumerate(heights):
            low, high = place if height < wanted else 0.0, math.inf
            for _ in range(60):
                goal = place + (wanted - height) / slope if slope > 0 else math.inf
                if slope > 0 and abs(height - wanted) < 2e-4 * wanted:
                    found[at] = estimate + goal
                    break
                if not low < goal < min(high, 3 * place or math.inf):
                    goal = (low + high) / 2 if high < math.inf else 3 * place
                trial, reached = self._settle(self._moved(point, estimate + goal))
                if math.isnan(reached):
                    high = goal  # too far a leap to settle from
                    continue
                point, place, height = trial, goal, reached
                slope = float(point.gradient @ self._path(point)) / height if height else 0.0
                low, high = (place, high) if height < wanted else (low, place)
        return found

    def _path(self, point: FirthPoint) -> Floats:
        """How the best fit moves for each unit of the coefficient."""
        along = point.solve(self.reading)
        return np.asarray(along / (self.reading @ along))

    def _moved(self, point: FirthPoint, value: float) -> FirthPoint:
        return self.problem.evaluate(point.phi + self._path(point) * (value - self.reading @ point.phi))

    def _settle(self, start: FirthPoint) -> tuple[FirthPoint, float]:
        """The best fit with the same reading, and the root of its statistic, which is NaN after a failure."""
        if not math.isfinite(start.value):
            return start, math.nan
        point, gap, status = descend(self.problem, start, _GAP, _MOST_STEPS, self.reading)
        rise = max(point.value - gap - self.best.value, 0.0)
        return point, math.sqrt(2 * rise) if status == "converged" else math.nan
