"""The chosen terms fitted together to all the rows, as a ridge on coefficients whitened by the prior."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from separatrix.blocks.base import Csr
from separatrix.blocks.mapped import MappedBlock
from separatrix.core import progress
from separatrix.core.arrays import Bools, Floats
from separatrix.core.result import Iteration
from separatrix.datasets import Census, Chunk, RowsInMemory
from separatrix.datasets.sampling import uniforms
from separatrix.learners.additive.layout import Layout, Prior
from separatrix.optimize.lasso.proximal import proximal_newton
from separatrix.optimize.losses.base import cross_entropy
from separatrix.optimize.newton.loop import Solution, Stopping, newton
from separatrix.optimize.newton.plan import (
    MOST_FACTORISED,
    default_tolerance,
    first_point,
    hessian_cost,
    minimise,
)
from separatrix.optimize.newton.truncated_step import TruncatedStep
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

_SMALL_HESSIAN = 5e7  # in stored values read
_SHARP = 0.25  # of the loss without any term
_FEWEST_CHECKED, _MOST_CHECKED, _FOLDS, _CLEAR_GAIN = 500, 20_000, 3, 0.92


def fitted(training: Training, layout: Layout, prior: Prior, doubt: float) -> tuple[Solution, Floats]:
    """The optimum under the prior, and the mean of each of the model's terms."""
    rows = training.rows.remake(partial(_expanded, layout=layout, mapping=prior.mapping))
    census = training.census
    width, (sums, seen) = (
        prior.mapping.shape[1],
        rows.coarse().reduce(partial(_counted, classes=census.classes), _added),
    )
    census = replace(census, width=width, entries=seen.entries, gram_cost=seen.gram_cost)
    loss = cross_entropy(census.classes, training.compiled)
    objective = Objective.over(rows, census, loss, centre=np.zeros(width), C=1 / doubt)
    solution = _minimised(objective, prior)
    is_sharp = (solution.result.objective or 0.0) / objective.unit < _SHARP * objective.null_value()
    if is_sharp and _FEWEST_CHECKED <= census.class_rows.sum() <= _MOST_CHECKED and rows.in_memory():
        loose = replace(objective, penalty=objective.penalty.scaled(1 / _loosening(objective, prior)))
        solution = _minimised(loose, prior._replace(start=solution.theta))
    return solution, sums / census.class_weights.sum()


def _loosening(objective: Objective, prior: Prior) -> float:
    """How many times larger all the variances should be, judged on held-out rows.

    Where the classes barely overlap, the Gaussian form of the evidence makes them too small.
    """
    whole = objective.rows.in_memory()
    assert whole is not None
    folds = (uniforms(len(whole), 1) * _FOLDS).astype(int)

    def part(is_kept: Bools, factor: float) -> Objective:
        rows = RowsInMemory(whole.take(np.flatnonzero(is_kept)), 1)
        return replace(objective.on(rows), penalty=objective.penalty.scaled(1 / factor))

    starts, best, least = [prior.start] * _FOLDS, 1.0, np.inf
    for factor in (1.0, 4.0, 16.0):
        parts = [part(folds != fold, factor) for fold in range(_FOLDS)]
        if not all(each.census.class_rows.all() for each in parts):
            break
        starts = [_minimised(p, prior._replace(start=at)).theta for p, at in zip(parts, starts, strict=True)]
        loss = sum(part(folds == fold, np.inf).evaluate(starts[fold]).value for fold in range(_FOLDS))
        if loss > _CLEAR_GAIN * least:  # the terms were chosen on all rows, which flatters a loose prior
            break
        best, least = factor, loss
    return best


def _minimised(objective: Objective, prior: Prior) -> Solution:
    """A large fit stops early: its last digits are far below what the choice of terms leaves in doubt."""

    def observe(step: Iteration, theta: Floats) -> None:
        progress.report(f"fitting all rows: pass {step.passes:.0f}")

    is_small = hessian_cost(objective) < _SMALL_HESSIAN
    stopping = Stopping(default_tolerance(objective) if is_small else 1e-4, verify=False, observer=observe)
    if prior.is_bounded.any():
        unbounded = np.full(len(prior.is_bounded), np.inf)
        objective = objective.bounded(np.where(prior.is_bounded, 0, -unbounded), unbounded)
        return proximal_newton(
            objective, stopping, start=prior.start, by_hessian=objective.size <= MOST_FACTORISED
        )
    if is_small or objective.rows.out_of_core:
        return minimise(objective, stopping, start=prior.start, step="cholesky" if is_small else "auto")
    return newton(objective, first_point(objective, prior.start, False), TruncatedStep(objective), stopping)


def _expanded(chunk: Chunk, layout: Layout, mapping: Csr) -> Chunk:
    return replace(chunk, X=MappedBlock(layout.block(chunk.X), mapping))


def _counted(chunk: Chunk, classes: int) -> tuple[Floats, Census]:
    inner = cast(MappedBlock, chunk.X).inner
    return inner.transpose_times(chunk.row_weights[:, None])[:, 0], Census.of(chunk, classes)


def _added(first: tuple[Floats, Census], second: tuple[Floats, Census]) -> tuple[Floats, Census]:
    return first[0] + second[0], first[1] + second[1]
