"""Choosing, from a problem's shape, where Newton's method starts and how it finds its steps."""

import math
from dataclasses import replace

import numpy as np

from separatrix.blocks.readiness import if_ready
from separatrix.core.arrays import Floats
from separatrix.datasets import Chunk
from separatrix.optimize.losses.base import LogisticLoss, MarginLoss, SoftmaxLoss, SquaredHingeLoss
from separatrix.optimize.newton.cg_step import ConjugateGradientStep
from separatrix.optimize.newton.costs import (
    FINE_ROWS,
    MOST_FACTORISED,
    SLIGHT_PASS,
    USUAL_STEPS,
    block_cost,
    hessian_budget,
    hessian_cost,
    is_dense,
    newton_steps,
    pass_cost,
    row_space_steps,
    sampled_share,
    sparse_fits,
)
from separatrix.optimize.newton.direct_step import DirectStep
from separatrix.optimize.newton.loop import Solution, Stepper, Stopping, newton
from separatrix.optimize.newton.quasi_newton import quasi_newton
from separatrix.optimize.newton.row_space import RowSpace
from separatrix.optimize.newton.small_fit import small_fit, small_sparse_fit
from separatrix.optimize.newton.subset import stored_terms
from separatrix.optimize.objective import Objective, Point

_LEAST_STEPS, _MOST_STEPS = 80, 2000  # of L-BFGS, for which dense rows are worth waiting
_SPARSE_STEPS = 150  # of L-BFGS, which cost about as much as Newton-CG


class NotFiniteError(ArithmeticError):
    """The first pass met NaN or infinity, which can only have come from X."""


def default_tolerance(objective: Objective) -> float:
    """Small problems are solved to rounding, since it costs nothing."""
    if pass_cost(objective) < SLIGHT_PASS:
        return 1e-11 if objective.size <= 1000 else 1e-10
    return 1e-8 if objective.size <= 4000 else 1e-6


def minimise(
    objective: Objective,
    stopping: Stopping,
    *,
    start: Floats | None = None,
    step: str = "auto",
    keep_start: bool = False,
) -> Solution:
    """Minimise a smooth objective. ``step`` is "auto", "cholesky" or "cg".

    A ``start`` that is worse than ignoring X is dropped, unless ``keep_start``.
    """
    if step != "auto" or objective.may_run_away or (subset := stored_terms(objective)) is None:
        return _minimise(objective, stopping, start, step, keep_start)
    start = None if start is None else start[subset.rows]
    found = _minimise(subset.of(objective), subset.stopping(stopping), start, step, keep_start)
    return Solution(subset.widened(found.theta), found.result)


def _minimise(
    objective: Objective, stopping: Stopping, start: Floats | None, step: str, keep_start: bool
) -> Solution:
    with np.errstate(over="ignore", invalid="ignore", under="ignore", divide="ignore"):
        found = small_fit(objective, stopping, start, keep_start) if step == "auto" else None
        if found is not None and found.result.converged:
            return found
        if found is None and step == "auto":
            found = _by_cheap_steps(objective, stopping, start, keep_start)
        if found is not None and found.result.converged:
            return found
        sample = _sample(objective, stopping) if start is None or not objective.rows.out_of_core else None
        start, earlier = (start, ()) if found is None else (found.theta, found.result.history)
        if start is None and sample is not None:
            start = _start_from(sample, objective, step)
        stepper = _stepper(objective, sample, step)
        if isinstance(stepper, ConjugateGradientStep):
            is_slight = 8 * objective.loss.outputs * objective.census.rows <= objective.census.entries
            objective = replace(objective, keeps_rows=is_slight)
        return newton(
            objective,
            first_point(objective, start, stepper.wants_hessian, keep_start),  # unnamed, so a step frees it
            stepper,
            stopping,
            earlier,
        )


def _sample(objective: Objective, stopping: Stopping) -> Objective | None:
    if (share := sampled_share(objective, stopping.verify)) == 1:
        return None
    sample = objective.sample(round(share * objective.census.rows))
    return sample if sample.census.class_rows.all() else None


def _start_from(sample: Objective, objective: Objective, step: str) -> Floats:
    """The sample's optimum, found only as closely as the sample resembles the whole."""
    # A row that stands for many would otherwise drag a rare term far out.
    damped = replace(
        sample, penalty=sample.penalty.scaled(np.sqrt(objective.census.rows / sample.census.rows))
    )
    stopping = Stopping(tol=objective.size / sample.census.rows, max_iter=20, verify=False)
    return minimise(damped, stopping, step=step).theta


def _by_cheap_steps(
    objective: Objective, stopping: Stopping, start: Floats | None, keep_start: bool
) -> Solution | None:
    """Only for rows in memory and a penalty on every term, and where Hessians would cost more."""
    rows = objective.rows.in_memory()
    if rows is None or not (_is_ridge(objective) and stopping.max_iter):
        return None
    if not is_dense(objective):
        return _by_sparse_steps(objective, rows, stopping, start, keep_start) if rows.X.is_compiled else None
    if (patience := newton_steps(objective, sampled_share(objective, stopping.verify))) < USUAL_STEPS:
        return None
    patience = min(patience, max(row_space_steps(objective), _LEAST_STEPS), _MOST_STEPS)
    return quasi_newton(objective, stopping, sound_start(objective, start, keep_start), patience)


def _by_sparse_steps(
    objective: Objective, rows: Chunk, stopping: Stopping, start: Floats | None, keep_start: bool
) -> Solution | None:
    fits, loss = sparse_fits(objective, rows.X, math.isfinite(stopping.score_tol)), objective.loss
    is_plain = rows.response.offset is None
    has_dual = is_plain and start is None and isinstance(loss, LogisticLoss | SoftmaxLoss | SquaredHingeLoss)
    if is_plain and isinstance(loss, LogisticLoss) and rows.X.reads_once:
        others = min(fits.dual if has_dual else math.inf, fits.quasi_newton, 3 * hessian_cost(objective))
        if fits.small < others and (found := small_sparse_fit(objective, rows, stopping, start, keep_start)):
            return found
    if _prefers_direct(objective, None) or fits.newton_cg < min(fits.dual, fits.quasi_newton):
        return None
    if not fits.dual < fits.quasi_newton:
        return quasi_newton(objective, stopping, sound_start(objective, start, keep_start), _SPARSE_STEPS)
    if not has_dual:
        return None
    from separatrix.optimize.newton.dual_ascent import dual_ascent

    return if_ready(dual_ascent, objective, stopping)


def sound_start(objective: Objective, start: Floats | None, keep_start: bool) -> Floats | None:
    """None if it is worse than ignoring X, unless ``keep_start``."""
    is_kept = start is None or keep_start or objective.evaluate(start).value <= objective.null_value()
    return start if is_kept else None


def _is_ridge(objective: Objective) -> bool:
    width, is_convex = objective.census.width, isinstance(objective.loss, MarginLoss | SoftmaxLoss)
    return bool(width and is_convex and objective.penalty.l2[:width].all())


def first_point(
    objective: Objective, start: Floats | None, with_hessian: bool, keep_start: bool = False
) -> Point:
    """The objective at ``start`` if that is any good, else at the best constant model."""
    if start is not None:
        if objective.penalty.l1 is None:
            start = objective.without_free_direction(start)
        point = objective.evaluate(start, with_hessian=with_hessian)
        if point.is_finite and (keep_start or point.value <= objective.null_value()):
            return point
    point = objective.evaluate(objective.null_parameters(), with_hessian=with_hessian)
    if not point.is_finite:
        raise NotFiniteError
    return point


def _stepper(objective: Objective, sample: Objective | None, step: str) -> Stepper:
    one_pass, whole = pass_cost(objective), hessian_cost(objective)
    fits = objective.size <= MOST_FACTORISED
    # A sample of sparse rows says little about rare terms, and their whole Hessian is cheap anyway.
    is_thin = (
        sample is not None and sample.census.rows < FINE_ROWS * objective.size and objective.may_run_away
    )
    if not is_dense(objective) or whole < (5 if is_thin else 2) * one_pass:
        sample = None
    if objective.rows.out_of_core and sample is not None:
        # Only a large sample needs no more passes than whole Hessians, which standard errors need anyway.
        is_enough = sample.census.rows >= 1000 * objective.size and not objective.penalty.is_zero
        sample = sample if is_enough else None
    space = _row_space(objective) if step == "auto" else None
    if step == "cholesky" or (step == "auto" and fits and not space and _prefers_direct(objective, sample)):
        lagged = sample is not None if objective.rows.out_of_core else whole > 1e6
        return DirectStep(objective, sample if lagged else None, lagged=lagged)
    patience = int(np.clip(whole / one_pass, 50, 1000)) if step == "auto" and fits and not space else None
    blocks = block_cost(objective) / one_pass
    is_blocked = blocks < 200 and not objective.rows.out_of_core
    return ConjugateGradientStep(
        objective, block_cost=blocks if is_blocked else None, patience=patience, rows=space
    )


def _row_space(objective: Objective) -> RowSpace | None:
    if (rows := objective.rows.in_memory()) is None or not _is_ridge(objective):
        return None
    is_cheaper = max(row_space_steps(objective), USUAL_STEPS) < newton_steps(objective)
    return RowSpace(objective, rows) if is_cheaper else None


def _prefers_direct(objective: Objective, sample: Objective | None) -> bool:
    # Without a penalty only a factor can tell dependent columns from nearly dependent ones quickly.
    is_worth_more = objective.rows.out_of_core or (
        objective.penalty.is_zero and objective.census.rows > objective.size
    )
    return hessian_cost(sample or objective) < hessian_budget(objective, 300 if is_worth_more else 15)
