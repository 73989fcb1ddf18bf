"""The covariance of a fit's parameters, from one pass for the Hessian at the estimate."""

from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.later import Later
from separatrix.core.threads import serial_blas
from separatrix.datasets import Census, Chunk, Weighting
from separatrix.inference.design import MODEL_BASED, Design, are_counts
from separatrix.inference.evidence import in_user_units
from separatrix.inference.sandwich import sandwiched
from separatrix.inference.summary_table import standard_errors
from separatrix.model.inference import ErrorKind, Likelihood
from separatrix.optimize.factor import Factor
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.newton.costs import MOST_FACTORISED, free_parameters, hessian_cost, pass_cost
from separatrix.optimize.newton.direct_step import HessianFactor
from separatrix.optimize.newton.loop import Solution
from separatrix.optimize.objective import Objective

MOST_KEPT = 1000
"""Parameters; the root of so many adds 13 MB to a model file. Beyond it only standard errors are kept."""
MOST_KEPT_PENALISED = 300
_UNNOTICED = 1.2e7  # in the planner's unit of about a nanosecond
_SLIGHT_GAP = 1e-16  # the step that closes it changes a standard error by about 1e-8 of itself
_SMALL_SHARE = 0.1
_SANDWICH_BUDGET = 3e10  # multiplications that a fit may spend on a sandwich, beyond those of its own


def is_cheap(objective: Objective) -> bool:
    """Whether a penalised fit, which has just ended, should spend one more Hessian on its intervals."""
    spent = objective.meter.passes * pass_cost(objective)
    is_quick = hessian_cost(objective) + pass_cost(objective) < max(_UNNOTICED, _SMALL_SHARE * spent)
    return is_quick and free_parameters(objective) <= MOST_KEPT_PENALISED


def too_large(objective: Objective) -> str:
    """Why the covariance cannot be computed at all, or ""."""
    count = free_parameters(objective)
    if count <= MOST_FACTORISED:
        return ""
    return (
        f"the covariance of {count:,} parameters is too large to hold ({8e-9 * count**2:,.1f} GB; "
        f"the limit is {MOST_FACTORISED:,} parameters)"
    )


def is_weighted(census: Census) -> bool:
    """Whether any row has another weight than 0 or 1."""
    return census.lightest != 1 or census.class_weights.tolist() != census.class_rows.tolist()


def design_of_weights(objective: Objective) -> Design:
    """The errors that the rows' weights call for. Only counts of rows leave the inverse information valid."""
    weighting, weighted = objective.census.weighting, is_weighted(objective.census)
    is_counted = weighting is not Weighting.SAMPLING and not (weighted and objective.rows.reduce(_is_sampled))
    # A rare class has few rows, each of high leverage.
    cov = "HC3" if weighting is Weighting.CLASS else "model" if is_counted else "survey"
    return Design(ErrorKind(cov), is_counted)


def _is_sampled(chunk: Chunk) -> int:
    # Rounded shares of trials give fractions, which are counts all the same.
    return chunk.response.trials is None and not are_counts(chunk.response.own_weights)


def is_affordable(objective: Objective, design: Design) -> bool:
    """Whether a fit should wait for its sandwich, which is dense however sparse the rows are."""
    products = objective.census.rows * objective.shape[1] * free_parameters(objective) ** 2
    return design.errors.cov == "model" or products < max(_SANDWICH_BUDGET, 100 * hessian_cost(objective))


def known_hessian(solution: Solution) -> Floats | None:
    """The solver's last Hessian of the loss, if its last step was too slight to change that."""
    gap = solution.result.gap
    return solution.loss_hessian if gap is not None and gap < _SLIGHT_GAP else None


def with_covariance(
    fit: Likelihood, objective: Objective, theta: Floats, design: Design, hessian: Floats | None = None
) -> Likelihood:
    """``fit`` with its exact log-likelihood and the design's covariance at θ, or why there is none.

    Given the loss's ``hessian`` at θ, the log-likelihood is taken to be exact already.
    """
    log_likelihood = fit.log_likelihood
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        if hessian is None:
            point = objective.evaluate(theta, with_hessian=True)
            hessian, log_likelihood = point.loss_hessian, objective.penalty.value(theta) - point.value
        assert hessian is not None
        root = _inverse_root(objective, theta, hessian, fit.held)
    absent = "the information matrix is singular to working precision" if root is None else ""
    if root is not None and root.shape[1] > 1:
        root = root[:, 1:] - root[:, :1]
    fit = replace(
        fit, log_likelihood=log_likelihood, root=root, errors=None, df=None, absent=absent, recoverable=False
    )
    whole = fit.covariance_root()
    if design.errors.cov == "model" or root is None or whole is None or not root.size:
        return fit
    readings = in_user_units(root, objective.centre).reshape(-1, root.shape[2])
    is_tested = objective.penalty.is_zero
    factor, df = sandwiched(objective, theta, whole, readings if is_tested else readings[:1], design)
    return replace(fit, root=root @ factor, df=df.reshape(root.shape[:2]) if is_tested else None)


def covariance_later(fit: Likelihood, objective: Objective, theta: Floats, rows: Chunk) -> Likelihood:
    """``fit`` with a covariance to come from these copied ``rows``: most ridge fits are never summarised."""
    waiting = Later[Likelihood](partial(_from_copy, fit, objective.moved_to(rows), theta))
    return replace(fit, root=Later(lambda: waiting.get().root), absent=Later(lambda: waiting.get().absent))


def _from_copy(fit: Likelihood, objective: Objective, theta: Floats) -> Likelihood:
    with serial_blas():
        return with_covariance(fit, objective, theta, MODEL_BASED)


def trimmed(fit: Likelihood, centre: Floats) -> Likelihood:
    """``fit`` as a model keeps it: with only the standard errors of a large covariance."""
    if fit.root is None or (count := fit.root.shape[0] * fit.root.shape[1]) <= MOST_KEPT:
        return fit
    absent = f"the covariance of {count:,} parameters is too large to keep in the model"
    return replace(
        fit,
        root=None,
        errors=standard_errors(in_user_units(fit.root, centre)),
        absent=absent,
        recoverable=True,
    )


def _inverse_root(objective: Objective, theta: Floats, hessian: Floats, held: Ints | None) -> Floats | None:
    """Shape (*θ.shape, M). An unpenalised fit says which parameters it holds still."""
    if not np.isfinite(hessian.diagonal()).all():
        return None
    if held is None:
        penalised = HessianFactor(objective, theta, hessian)
        free, factor = penalised.free, penalised.factor
    else:
        free = np.delete(np.arange(objective.size), held)
        if not len(free):
            return np.zeros((*objective.shape, 0))
        factor = Factor(hessian[np.ix_(free, free)], partial(_product, objective, theta, free))
    root = factor.inverse_root()
    if root.shape[1] < len(free) or not np.isfinite(root).all():
        return None
    return objective.scattered(free, root).transpose(0, 2, 1)


def _product(objective: Objective, theta: Floats, free: Ints, columns: Floats) -> Floats:
    images = Hessian(objective, theta).times_many(objective.scattered(free, columns))
    return images.transpose(2, 0, 1).reshape(objective.size, -1)[free]
