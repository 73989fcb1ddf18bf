"""Fits with an L1 part or bounds, at one strength or along a path, on the few terms that can matter.

Wide dense rows are solved on a copy of the likely terms. One product then checks all the others, at several
strengths at once, and a solution stands only if none of them wants to leave zero.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from separatrix.blocks import DenseBlock
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.result import Iteration, Status
from separatrix.datasets import Chunk, Dataset
from separatrix.optimize.lasso.orthants import OrthantDescent, orthant_patience
from separatrix.optimize.lasso.proximal import ProximalStep, is_small
from separatrix.optimize.line_search import line_search
from separatrix.optimize.newton.certificate import SETTLED
from separatrix.optimize.newton.costs import is_dense
from separatrix.optimize.newton.loop import Solution, Stopping, newton
from separatrix.optimize.newton.plan import NotFiniteError, first_point, sound_start
from separatrix.optimize.newton.quasi_newton import quasi_newton
from separatrix.optimize.newton.subset import Subset, stored_terms
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import RowValues, loss_terms, sum_rows
from separatrix.optimize.penalty import Penalty

_FEWEST_ADDED, _GROWTH = 300, 0.6  # terms that may join the copy at once, and their share of the active ones
_FILLED = 0.8  # the share of the first terms copied that stay, where few will be left out
_LEAST_ROOM = 400  # terms, without which a copy would soon be outgrown
_LIKELY = 0.85  # the pressure from which a term is copied
_SPAN, _MOST_CHECKED = 1.35, 16  # the ratio of C, and the columns of scores, that one product checks
_ROUGH_GAP = 0.1
_LEAST_ROUNDED = 5e6  # values; fewer are read from cache, and a rounded copy would only take room
_LEAST_SHARED = 1e6  # values; a product with fewer is done before another thread would have woken

Trail = list[tuple[float, Floats]]
"""The last two solutions, each with its C."""


def proximal_newton(
    objective: Objective, stopping: Stopping, *, start: Floats | None = None, by_hessian: bool = False
) -> Solution:
    """Minimise an objective with an L1 part or bounds. Zeros and bounds are met exactly."""
    return next(proximal_path([objective], stopping, start=start, by_hessian=by_hessian))


def proximal_path(
    objectives: Iterable[Objective],
    stopping: Stopping,
    *,
    start: Floats | None = None,
    by_hessian: bool = False,
) -> Iterator[Solution]:
    """The same for objectives that differ only in their rising C, which is their ``unit``."""
    rest = iter(objectives)
    path = _Path(list(islice(rest, _MOST_CHECKED)), stopping, start, by_hessian)
    while path.ahead:
        with np.errstate(over="ignore", invalid="ignore", under="ignore", divide="ignore"):
            solutions = path.advance()
        count = len(solutions)
        while solutions:  # each is as long as a row of X, so none is held for longer than need be
            yield solutions.pop(0)
        path.ahead += islice(rest, count)


class _Checked(NamedTuple):
    """The gradient of the loss in every term, at a θ that is meant for this C."""

    C: float
    theta: Floats
    gradient: Floats


class _Copy(Subset):
    """A subset that copies dense columns, over those of the ``earlier`` one."""

    def __init__(self, objective: Objective, is_kept: Bools, earlier: "_Copy | None") -> None:
        whole, census = objective.rows.in_memory(), objective.census
        assert whole is not None
        self._start, self._present = whole.start, (present := np.flatnonzero(whole.row_weights))
        # Gathering a column from rows takes a cache line for each value, so those at hand stay in place.
        wanted = np.flatnonzero(is_kept[: census.width])
        old = wanted[:0] if earlier is None else earlier._terms[: len(wanted)]
        self._room: Floats = np.empty((0, len(present))) if earlier is None else earlier._room
        if len(self._room) < len(wanted):
            smaller, self._room = self._room, np.empty((5 * len(wanted) // 4, len(present)))
            self._room[: len(old)] = smaller[: len(old)]
        terms = np.append(old, wanted[len(old) :])
        places = np.append(np.flatnonzero(~is_kept[old]), np.arange(len(old), len(terms)))
        terms[places] = new = np.setdiff1d(wanted, old[is_kept[old]], assume_unique=True)

        def gather(chunk: Chunk) -> int:
            first, stop = np.searchsorted(present, chunk.start - whole.start + np.array([0, len(chunk)]))
            values = chunk.X.take_terms(new).to_dense().T
            is_whole = stop - first == len(chunk)
            self._room[places, first:stop] = values if is_whole else values[:, chunk.row_weights != 0]
            return 0

        objective.rows.coarse().reduce(gather)
        self._terms: Ints = terms
        chunk = Chunk(DenseBlock(self._room[: len(terms)].T), whole.response.take(present))
        super().__init__(
            objective, terms, chunk, objective.rows.threads if chunk.X.entries > _LEAST_SHARED else 1
        )

    def checked(
        self, objectives: list[Objective], thetas: list[Floats], rows: Dataset[Chunk] | None = None
    ) -> list[_Checked]:
        """The gradients over all terms, in one read of X or of ``rows`` that are nearly the same."""
        front = objectives[0]
        slopes = RowValues(np.zeros((front.census.rows, len(thetas) * front.loss.outputs)), self._start)
        own = [loss_terms(self._chunk, front.loss, theta[self.rows]).slopes for theta in thetas]
        slopes.values[self._present] = np.hstack(own)
        front.meter.charge(front.census.entries)
        gradients = (
            (rows or front.rows)
            .coarse()
            .reduce(lambda chunk: sum_rows(chunk.X, slopes.of(chunk), front.intercept))
        )
        parts = zip(objectives, thetas, np.hsplit(gradients, len(thetas)), strict=True)
        return [_Checked(objective.unit, theta, gradient) for objective, theta, gradient in parts]


class _Path:
    """How far a path has come, and what it knows of the way ahead."""

    def __init__(
        self, ahead: list[Objective], stopping: Stopping, start: Floats | None, by_hessian: bool
    ) -> None:
        self.ahead, self._stopping, first = ahead, stopping, ahead[0]
        census, self._stored = first.census, stored_terms(first)
        solved = first if self._stored is None else self._stored.of(first)
        self._by_hessian = by_hessian or is_small(solved)
        # Along a path of one score, Newton's method needs only a step or two for each C.
        is_carried = len(ahead) > 1 and first.loss.outputs == 1
        is_barred = self._by_hessian or is_carried or not stopping.max_iter
        self._patience = 0 if is_barred else orthant_patience(solved)  # in steps of L-BFGS
        self._history: tuple[Iteration, ...] = ()  # of the next solution, so far
        self._start = None if start is None else first.penalty.clipped(start)
        self._trail: Trail = []
        self._stepper: ProximalStep | None = None
        self._is_rough = False
        self._subset: _Copy | None = None
        self._checked: list[_Checked] = []
        self._rounded: Dataset[Chunk] | None = None  # they only suggest terms
        self._is_missed = np.zeros(first.shape[0], bool)
        self._most_terms = max(census.entries / 4, min(census.entries / 2, 2e6)) / max(census.rows, 1)
        self._screens = (
            self._most_terms > _LEAST_ROOM
            and is_dense(first)
            and first.rows.in_memory() is not None
            and not self._by_hessian
        )

    def advance(self) -> list[Solution]:
        """The next solutions, if any are found this time."""
        front = self.ahead[0]
        if self._screens and not self._checked:
            self._begin(front)
        return (
            self._screened(front)
            if self._screens
            else [self._accept(self._solve(front, self._stored, self._trail))]
        )

    def _begin(self, front: Objective) -> None:
        """Find the gradient at the start, unless that has too many terms."""
        theta = front.null_parameters() if self._start is None else self._start
        if (subset := self._keep(front.penalty.is_active(theta).max(axis=1))) is None:
            return
        if self._start is not None:
            theta = self._start = subset.widened(
                first_point(subset.of(front), theta[subset.rows], False).theta
            )
        self._checked = subset.checked([front], [theta])
        if not np.isfinite(self._checked[0].gradient).all():
            raise NotFiniteError

    def _screened(self, front: Objective) -> list[Solution]:
        last, batch = self._checked[-1], [front]
        is_active = front.penalty.is_active(last.theta).any(axis=1)
        pressure = np.where(is_active, 0, front.penalty.pressure(last.gradient).max(axis=1))
        active = int(np.count_nonzero(is_active))
        wanting, census = int(np.count_nonzero(pressure > 1)), front.census
        # Where nearly all the terms tried stay, and too many more want in, L-BFGS is quicker on them all.
        is_filling = active > _FILLED * _FEWEST_ADDED and active + wanting > self._most_terms
        if self._patience and is_filling and census.rows > census.width:
            self._keep(np.ones_like(is_active))
            return []
        is_far = 4 * wanting > max(active, _FEWEST_ADDED) and self._has_steps_to_spare
        if self._trail and not is_far:
            ahead = self.ahead[1 : max(_MOST_CHECKED // front.loss.outputs, 2)]
            batch += [each for each in ahead if each.unit <= _SPAN * last.C]
        if len(batch) > 1:
            later = batch[-1].penalty.pressure(self._expected(batch[-1].unit)).max(axis=1)
            pressure = np.where(is_active, 0, np.maximum(pressure, later))
        room = max(_FEWEST_ADDED, int(_GROWTH * active))
        least = max(np.partition(pressure, -room)[-room], _LIKELY)
        if (subset := self._keep(is_active | self._is_missed | (pressure >= least))) is None:
            return []
        if is_far:
            self._start = self._approach(front, subset, last.theta)
            # A path's later values are near enough to need few such reads.
            if not self._trail and front.census.entries > _LEAST_ROUNDED:
                self._rounded = self._rounded or front.rounded().rows
            self._checked = subset.checked([front], [self._start], self._rounded)
            return []
        self._rounded = None
        solutions, trail = [], self._trail
        for objective in batch:
            solutions.append(self._solve(objective, subset, trail))
            trail = [*trail[-1:], (objective.unit, solutions[-1].theta)]
        return self._confirmed(batch, subset, solutions)

    @property
    def _has_steps_to_spare(self) -> bool:
        return len(self._history) < self._stopping.max_iter // 2

    def _confirmed(self, batch: list[Objective], subset: _Copy, solutions: list[Solution]) -> list[Solution]:
        """The solutions before the first that left out a term which wants to leave zero."""
        checks, accepted = subset.checked(batch, [each.theta for each in solutions]), []
        is_missed = np.array(
            [o.penalty.pressure(c.gradient).max(axis=1) > 1 for o, c in zip(batch, checks, strict=True)]
        )
        is_missed[:, subset.rows] = False
        for solution, check, missed in zip(solutions, checks, is_missed, strict=True):
            self._checked = [*self._checked, check][-4:] if self._checked[-1].C < check.C else [check]
            if missed.any() and solution.result.status is not Status.MAX_ITER:
                self._start, self._history = solution.theta, solution.result.history
                self._is_missed |= is_missed.any(axis=0)
                break
            accepted.append(self._accept(solution))
            self._is_missed[:] = False
        return accepted

    def _accept(self, solution: Solution) -> Solution:
        objective = self.ahead.pop(0)
        self._trail = [*self._trail[-1:], (objective.unit, solution.theta)]
        if objective.loss.outputs == 1:
            return solution
        # Without a penalty, only differences between classes are determined.
        theta, free = solution.theta.copy(), objective.penalty.unpenalised
        theta[free] -= theta[free].mean(axis=1, keepdims=True)
        if solution.result.converged and objective.loss.outputs % 2 == 0:
            _centre_ties(objective.penalty, theta)
        return solution._replace(theta=theta)

    def _keep(self, is_kept: Bools) -> _Copy | None:
        """Go on with these terms, or with all from now on if they are too many to copy."""
        is_kept[0] |= not is_kept[:-1].any()
        self._screens = bool(is_kept.sum() <= self._most_terms)
        self._is_rough = self._screens and self._stepper is not None and self._stepper.is_rough
        self._stepper = None
        self._subset = _Copy(self.ahead[0], is_kept, self._subset) if self._screens else None
        return self._subset

    def _expected(self, C: float) -> Floats:
        """The gradient there, if it goes on changing in proportion to the penalty."""
        old, new = self._checked[0], self._checked[-1]
        if old is new:
            return new.gradient
        return new.gradient + (new.gradient - old.gradient) * (1 / C - 1 / new.C) / (1 / new.C - 1 / old.C)

    def _stepper_for(self, objective: Objective) -> ProximalStep:
        stepper = self._stepper or ProximalStep(objective, self._by_hessian, self._is_rough, self._stopping)
        self._stepper = stepper
        keeps_rows = not stepper.wants_hessian and objective.loss.outputs == 1
        stepper.objective = replace(objective, keeps_rows=keeps_rows)
        return stepper

    def _approach(self, objective: Objective, subset: Subset, theta: Floats) -> Floats:
        """A few steps, while so many terms are missing that more would be wasted."""
        stepper = self._stepper_for(subset.of(objective))
        stepper.is_rough = True
        part, meter, gap = stepper.objective, objective.meter, math.inf
        point = first_point(part, theta[subset.rows], stepper.wants_hessian, keep_start=True)
        while gap > _ROUGH_GAP and self._has_steps_to_spare:
            step = stepper.propose(point, 1e-3 * point.value)
            gap = step.gap / point.value
            self._history += (Iteration(part.unit * point.value, gap, meter.passes, meter.seconds),)
            if self._stopping.observer is not None:
                self._stopping.observer(self._history[-1], subset.widened(point.theta))
            if step.direction is not None:
                point = line_search(part, point, step.direction, with_hessian=stepper.wants_hessian).point
        return subset.widened(point.theta)

    def _minimise(
        self, stepper: ProximalStep, stopping: Stopping, start: Floats | None, earlier: tuple[Iteration, ...]
    ) -> Solution:
        def by_newton(start: Floats | None, earlier: tuple[Iteration, ...]) -> Solution:
            point = first_point(stepper.objective, start, stepper.wants_hessian)
            return newton(stepper.objective, point, stepper, stopping, earlier)

        if self._screens or not self._patience or stepper.levels is not None:
            return by_newton(start, earlier)
        start = sound_start(stepper.objective, start, False)
        found = quasi_newton(stepper.objective, stopping, start, self._patience, OrthantDescent, earlier)
        if found is not None and found.result.converged:
            return found
        self._patience = 0  # it only gets harder as C rises
        if found is None:
            return by_newton(start, earlier)
        history = found.result.history
        # Far from the optimum they leave many dependent terms off zero, which is worse than no start.
        if len(history) < stopping.max_iter // 2 and (not history or (history[-1].gap or 0) > SETTLED):
            return by_newton(start, history)
        ended = by_newton(found.theta, history)
        # Those steps can leave a wild row so far out that Newton's method no longer sees it.
        return by_newton(start, ended.result.history) if ended.result.status is Status.STALLED else ended

    def _solve(self, objective: Objective, subset: Subset | None, trail: Trail) -> Solution:
        start, earlier, stopping = self._start, self._history, self._stopping
        self._start, self._history = None, ()
        trail = trail if subset is None else [(C, theta[subset.rows]) for C, theta in trail]
        if subset is not None:
            objective, start = subset.of(objective), None if start is None else start[subset.rows]
            stopping = subset.stopping(stopping)
        if start is None and trail:
            start = objective.penalty.clipped(_continued(trail, objective.unit))
        solution = self._minimise(self._stepper_for(objective), stopping, start, earlier)
        theta = objective.penalty.clipped(solution.theta)  # a step to a bound may round past it
        return (
            solution._replace(theta=theta)
            if subset is None
            else Solution(subset.widened(theta), solution.result)
        )


def _centre_ties(penalty: Penalty, theta: Floats) -> None:
    """A lasso lets a term shift freely between its two middle classes. Take the elastic net's limit."""
    if penalty.groups is None and penalty.bounds is None:
        tied, half = (penalty.l2[:, 0] == 0) & ~penalty.unpenalised & theta.any(axis=1), theta.shape[1] // 2
        middle = np.sort(theta[tied], axis=1)[:, half - 1 : half + 1]
        theta[tied] -= np.clip(theta[tied].mean(axis=1), *middle.T)[:, None]


def _continued(trail: Trail, C: float) -> Floats:
    """The last solution, carried on in a straight line against log C if the path is fine. Zeros stop it."""
    (old_C, old), (new_C, new) = trail[0], trail[-1]
    if not (old_C < new_C and 2 * old_C > C):
        return new
    theta = new + (new - old) * math.log(C / new_C) / math.log(new_C / old_C)
    return np.where(theta * new > 0, theta, 0.0)
