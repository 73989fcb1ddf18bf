"""The chosen terms fitted together to all the rows, as a ridge on coefficients whitened by the prior."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from separatrix.blocks import with_kernels
from separatrix.blocks.base import Csr
from separatrix.blocks.mapped import MappedBlock
from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.result import Iteration
from separatrix.datasets import Census, Chunk, MemoryDataset
from separatrix.datasets.sampling import uniforms
from separatrix.learners.additive.layout import Layout, Prior
from separatrix.learners.additive.sample import listed
from separatrix.optimize.lasso.screening import proximal_newton
from separatrix.optimize.losses.base import cross_entropy
from separatrix.optimize.newton.costs import MOST_FACTORISED, hessian_cost
from separatrix.optimize.newton.loop import Solution, Stopping, newton
from separatrix.optimize.newton.plan import default_tolerance, first_point, minimise
from separatrix.optimize.newton.truncated_step import TruncatedStep
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

_SMALL_HESSIAN = 5e7  # in stored values read
_FELT = 0.04  # of the objective: a smaller penalty holds nothing back
_ROUGH = 1e-4
_FEWEST_CHECKED, _MOST_CHECKED, _FOLDS, _CLEAR_GAIN = 500, 20_000, 3, 0.995


def fitted(training: Training, layout: Layout, prior: Prior, doubt: float) -> tuple[Solution, Floats]:
    """The optimum under the prior, and the mean of each of the model's terms."""
    census, width = training.census, prior.mapping.shape[1]
    rows = training.rows.remake(
        partial(_expanded, layout=layout, mapping=prior.mapping, compiled=training.compiled)
    )
    rows = rows.coarse()  # a product takes a call for each column of each part
    is_checked = (
        census.class_weights.sum() >= _FEWEST_CHECKED * doubt and census.class_rows.sum() <= _MOST_CHECKED
    )
    if is_checked and rows.out_of_core:
        rows = MemoryDataset(rows.reduce(listed))
    sums, seen = rows.reduce(partial(_counted, classes=census.classes), _added)
    census = replace(census, width=width, entries=seen.entries, gram_cost=seen.gram_cost)
    loss = cross_entropy(census.classes, training.compiled)
    objective = Objective.over(rows, census, loss, centre=np.zeros(width), C=1 / doubt)
    solution = _minimised(objective, prior)
    is_felt = (
        objective.penalty.value(solution.theta) > _FELT * (solution.result.objective or 0.0) / objective.unit
    )
    if is_felt and is_checked:
        factor = _loosening(objective, prior)
        if factor > 1:
            loose = replace(objective, penalty=objective.penalty.scaled(1 / factor))
            solution = _minimised(loose, prior._replace(start=solution.theta))
    return solution, sums / census.class_weights.sum()


def _loosening(objective: Objective, prior: Prior) -> float:
    """How many times larger all the variances should be, judged on held-out rows.

    Where many rows' class is beyond doubt, the Gaussian form of the evidence makes them too small.
    """
    folds = [
        [
            objective.on(objective.rows.derive(partial(_fold, fold=fold, is_held=is_held)))
            for is_held in (False, True)
        ]
        for fold in range(_FOLDS)
    ]
    if not all(kept.census.class_rows.all() for kept, _ in folds):
        return 1.0
    starts, best, least = [prior.start] * _FOLDS, 1.0, np.inf
    for factor in (1.0, 4.0, 16.0):
        loss = 0.0
        for at, (kept, held) in enumerate(folds):
            loose = replace(kept, penalty=kept.penalty.scaled(1 / factor))
            starts[at] = _minimised(loose, prior._replace(start=starts[at]), rough=True).theta
            loss += held.evaluate(starts[at]).value - held.penalty.value(starts[at])
        if loss > _CLEAR_GAIN * least:  # the terms were chosen on all rows, which flatters a loose prior
            break
        best, least = factor, loss
    return best


def _fold(chunk: Chunk, fold: int, *, is_held: bool) -> Chunk:
    """A row's cells decide its fold, so that neither the order of rows nor copies of them matter."""
    inner = cast(MappedBlock, chunk.X).inner
    folds = (inner.times(1e4 * uniforms(inner.shape[1], 1)[:, None])[:, 0] % _FOLDS).astype(int)
    return chunk.take(np.flatnonzero((folds == fold) == is_held))


def _minimised(objective: Objective, prior: Prior, *, rough: bool = False) -> Solution:
    """A large fit stops early: its last digits are far below what the choice of terms leaves in doubt."""

    def observe(step: Iteration, theta: Floats) -> None:
        progress.report(f"fitting all rows: pass {step.passes:.0f}")

    is_small = hessian_cost(objective) < _SMALL_HESSIAN
    stopping = Stopping(
        default_tolerance(objective) if is_small and not rough else _ROUGH, verify=False, observer=observe
    )
    # A pass outside memory is dear enough to pay for a Hessian.
    by_hessian = is_small or (objective.rows.out_of_core and objective.size <= MOST_FACTORISED)
    if prior.is_bounded.any():
        unbounded = np.full(len(prior.is_bounded), np.inf)
        objective = objective.bounded(np.where(prior.is_bounded, 0, -unbounded), unbounded)
        if by_hessian:
            return proximal_newton(objective, stopping, start=prior.start, by_hessian=True)
    elif by_hessian:
        return minimise(objective, stopping, start=prior.start, step="cholesky" if is_small else "auto")
    start = first_point(objective, objective.penalty.clipped(prior.start), False)
    solution = newton(objective, start, TruncatedStep(objective), stopping)
    return solution._replace(theta=objective.penalty.clipped(solution.theta))  # a step may round past a bound


def _expanded(chunk: Chunk, layout: Layout, mapping: Csr, compiled: bool) -> Chunk:
    X = layout.block(chunk.X)
    return replace(chunk, X=MappedBlock(with_kernels(X) if compiled else X, mapping))


def _counted(chunk: Chunk, classes: int) -> tuple[Floats, Census]:
    inner = cast(MappedBlock, chunk.X).inner
    return inner.transpose_times(chunk.row_weights[:, None])[:, 0], Census.of(chunk, classes)


def _added(first: tuple[Floats, Census], second: tuple[Floats, Census]) -> tuple[Floats, Census]:
    return first[0] + second[0], first[1] + second[1]
