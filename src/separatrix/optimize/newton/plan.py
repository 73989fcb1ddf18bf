"""Choosing, from a problem's shape, where Newton's method starts and how it finds its steps."""

from dataclasses import replace

import numpy as np

from separatrix.blocks.readiness import if_ready
from separatrix.core.arrays import Floats
from separatrix.optimize.losses.base import MarginLoss, SoftmaxLoss
from separatrix.optimize.newton.cg_step import ConjugateGradientStep
from separatrix.optimize.newton.direct_step import DirectStep
from separatrix.optimize.newton.loop import Solution, Stepper, Stopping, newton
from separatrix.optimize.newton.quasi_newton import Start, quasi_newton_start
from separatrix.optimize.newton.shared_gram import SharedGram
from separatrix.optimize.newton.small_start import small_start
from separatrix.optimize.objective import Objective, Point

# Costs are in stored values read, about a nanosecond each.
_NEGLIGIBLE = 2e7
_CALL = 3e4
_ROUGH_SHARE = 0.6
_GRAM_PACE = 80  # single-precision multiplications in the time of one value read
MOST_FACTORISED = 6000
"""Parameters; the Hessian of so many takes 288 MB."""


class NotFiniteError(ArithmeticError):
    """The first pass met NaN or infinity, which can only have come from X."""


def pass_cost(objective: Objective) -> float:
    """The cost of one gradient or Hessian-vector product."""
    census, outputs = objective.census, objective.loss.outputs
    return census.entries * (1 + outputs / 5) + 5 * outputs * census.rows + 10 * objective.size + _CALL


def hessian_cost(objective: Objective) -> float:
    """The cost of forming and factorising the whole Hessian."""
    outputs = objective.loss.outputs
    grams = max(1, outputs * (outputs - 1) // 2)
    return grams * (objective.census.gram_cost + _CALL) + objective.size**3 / 60 + 10 * objective.size**2


def default_tolerance(objective: Objective) -> float:
    """Small problems are solved to rounding, since it costs nothing."""
    if pass_cost(objective) < 1e6:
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
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        if start is None and step == "auto" and (small := small_start(objective, stopping)):
            point = first_point(objective, small[0], with_hessian=True, keep_start=True)
            return newton(objective, point, DirectStep(objective), stopping, small[1])
        sample = _sample(objective, stopping) if start is None or not objective.rows.out_of_core else None
        found = _quasi_newton_start(objective, sample, stopping) if start is None and step == "auto" else None
        start = start if found is None else found.theta
        if start is None and sample is not None:
            start = _start_from(sample, objective, step)
        if start is None and not _is_dense(objective) and not _prefers_direct(objective, None):
            start = _dual_start(objective, stopping.tol)
        stepper = _stepper(objective, sample, step, found)
        if isinstance(stepper, ConjugateGradientStep):
            is_slight = 8 * objective.loss.outputs * objective.census.rows <= objective.census.entries
            objective = replace(objective, keeps_scores=is_slight)
        point = first_point(objective, start, stepper.wants_hessian, keep_start)
        if found is None:
            return newton(objective, point, stepper, stopping)
        return newton(objective, point, stepper, stopping, found.history)


def _sample(objective: Objective, stopping: Stopping) -> Objective | None:
    """A sample small enough to be cheap and large enough to know the curvature, if there is such a size."""
    census = objective.census
    rows = max(census.rows // 25, (100 if stopping.verify else 50) * objective.size)  # a start may be cruder
    rows = min(rows, int(2e7 * census.rows / max(census.entries, 1)))
    if pass_cost(objective) < 1e6 or rows > census.rows // 6 or rows < 30 * objective.size:
        return None
    sample = objective.sample(rows)
    return sample if sample.census.class_rows.all() else None


def _start_from(sample: Objective, objective: Objective, step: str) -> Floats:
    """The sample's optimum, found only as closely as the sample resembles the whole."""
    # A row that stands for many would otherwise drag a rare term far out.
    damped = replace(
        sample, penalty=sample.penalty.scaled(np.sqrt(objective.census.rows / sample.census.rows))
    )
    stopping = Stopping(tol=objective.size / sample.census.rows, max_iter=20, verify=False)
    return minimise(damped, stopping, step=step).theta


def _quasi_newton_start(objective: Objective, sample: Objective | None, stopping: Stopping) -> Start | None:
    """Only for dense rows in memory, a penalty on every term, and a Hessian that costs many passes."""
    census, one_pass, whole = objective.census, pass_cost(objective), hessian_cost(sample or objective)
    if whole < max(8 * one_pass, _NEGLIGIBLE / 4) or not isinstance(objective.loss, MarginLoss | SoftmaxLoss):
        return None
    rows = objective.rows.in_memory()
    if rows is None or not (rows.X.is_dense and objective.penalty.l2[: census.width].all()):
        return None
    if _takes_rough_steps(objective):  # blocks follow each class's own rows, as on images they must
        return None
    is_direct = objective.size <= MOST_FACTORISED and _prefers_direct(objective, sample)
    return quasi_newton_start(
        objective,
        rows,
        replace(stopping, tol=max(stopping.tol, 1e-9)) if is_direct else stopping,
        gram_cost=SharedGram.whole_cost(census) / _GRAM_PACE / one_pass,
        patience=min(4 * whole / one_pass, 40 + 4 * _block_cost(objective), 400),
        proved=not is_direct,
    )


def _takes_rough_steps(objective: Objective) -> bool:
    """Whether there are rows enough for Hessians and blocks from a share of them."""
    is_tall = pass_cost(objective) > _NEGLIGIBLE / 2 and objective.census.rows > 20 * objective.shape[0]
    is_provable = not objective.penalty.is_zero  # only a penalty makes the last gradient a proof
    return _is_dense(objective) and is_tall and is_provable and _block_cost(objective) < np.inf


def _block_cost(objective: Objective) -> float:
    """The price in passes of a dense block for each class; infinite if they are out of the question."""
    census, (size, outputs) = objective.census, objective.shape
    cost = outputs * (4 * size * census.gram_cost / census.rows + size**3 / 100) / pass_cost(objective)
    return cost if cost < 200 and outputs * size**2 <= max(census.entries / 2, 4e6) else np.inf


def _dual_start(objective: Objective, tol: float) -> Floats | None:
    """Only for rows that have loaded the compiler already."""
    if (whole := objective.rows.in_memory()) is None or not whole.X.is_compiled:
        return None
    from separatrix.optimize.newton.dual_start import dual_start

    return if_ready(dual_start, objective, tol)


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


def _is_dense(objective: Objective) -> bool:
    return objective.census.entries > objective.census.rows * objective.census.width / 2


def _stepper(objective: Objective, sample: Objective | None, step: str, found: Start | None) -> Stepper:
    one_pass, whole = pass_cost(objective), hessian_cost(objective)
    fits = objective.size <= MOST_FACTORISED
    # A sample of sparse rows says little about rare terms, and their whole Hessian is cheap anyway.
    is_dense = _is_dense(objective)
    if not is_dense or whole < 2 * one_pass:
        sample = None
    if objective.rows.out_of_core and sample is not None:
        # Only a large sample needs no more passes than whole Hessians, which standard errors need anyway.
        is_enough = sample.census.rows >= 1000 * objective.size and not objective.penalty.is_zero
        sample = sample if is_enough else None
    if step == "cholesky" or (step == "auto" and fits and _prefers_direct(objective, sample)):
        lagged = sample is not None if objective.rows.out_of_core else whole > 1e6
        return DirectStep(objective, sample if lagged else None, lagged=lagged)
    patience = int(np.clip(whole / one_pass, 50, 1000)) if step == "auto" and fits else None
    block_cost = _block_cost(objective)
    if objective.rows.out_of_core or block_cost == np.inf or (found is not None and found.is_near):
        return ConjugateGradientStep(objective, patience=patience, shared=found.gram if found else None)
    if not _takes_rough_steps(objective):
        return ConjugateGradientStep(objective, block_cost=block_cost, patience=patience)
    # Rough products cost about a quarter of the estimate for a pass.
    return ConjugateGradientStep(objective, block_cost=4 * block_cost, share=_ROUGH_SHARE, patience=patience)


def _prefers_direct(objective: Objective, sample: Objective | None) -> bool:
    whole = hessian_cost(sample or objective)
    # Without a penalty only a factor can tell dependent columns from nearly dependent ones quickly.
    is_worth_more = objective.rows.out_of_core or (
        objective.penalty.is_zero and objective.census.rows > objective.size
    )
    return whole < _NEGLIGIBLE or whole < (300 if is_worth_more else 15) * pass_cost(objective)
