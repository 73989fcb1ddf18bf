"""The score test of an ordinal model's assumption that each term has one coefficient at every cut."""

import math
from itertools import product

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.inference.design import Design
from separatrix.inference.evidence import Evidence
from separatrix.inference.nested import Tests, chi_squared_row, f_row
from separatrix.inference.sandwich import robust_covariance
from separatrix.learners.outcomes.ordinal import OrdinalLearner, OrdinalObjective
from separatrix.model.model import Model
from separatrix.model.ordinal import OrdinalScorer, density, log_between
from separatrix.optimize.factor import Factor
from separatrix.optimize.newton.costs import MOST_FACTORISED
from separatrix.training.study import Study

_NOTE = "A small p says that the effect differs from cut to cut, which a multinomial model would allow."


def proportional_odds_test(model: Model, study: Study, design: Design) -> Tests:
    """For each term of the formula and then for all, against a coefficient for each cut.

    It uses the expected information, or under robust errors the scores' own covariance.
    """
    if not isinstance(model.scorer, OrdinalScorer):
        raise InputError(
            "Only an outcome of three or more classes, fitted with " + option("order") + ", has odds to test."
        )
    study = study if design.errors.cov == "model" else study.apart
    part, objective = Evidence.of(model).parts[0], OrdinalLearner(link=model.linear.link).objective(study)
    width, cuts = study.census.width, len(model.classes) - 1
    if not model.result.converged:
        raise InputError(
            "The test needs finite estimates, which this fit does not have. " + model.result.message
        )
    if not width or (width + 1) * cuts > MOST_FACTORISED:
        raise InputError(
            f"The test takes from 1 to {MOST_FACTORISED // cuts - 1:,} terms here, not {width:,}."
        )
    theta = objective.from_user(part.theta)
    information, slopes = _information(objective, theta), objective.cut_slopes(theta)
    X = np.column_stack([objective.whole.X.to_dense(), np.ones(len(slopes))])
    score, kept = (
        (slopes.T @ X).ravel(),
        np.setdiff1d(np.arange(width), [] if part.fit.aliased is None else part.fit.aliased),
    )
    unit = np.eye(width + 1)
    fitted = np.hstack([np.kron(np.ones((cuts, 1)), unit[:, kept]), np.kron(np.eye(cuts), unit[:, -1:])])
    factor = Factor(fitted.T @ information @ fitted)

    def row(label: str, terms: Ints) -> dict[str, object]:
        freed = np.kron(np.eye(cuts)[:, 1:], unit[:, np.intersect1d(terms, kept)])
        if not freed.size:
            return chi_squared_row(label, 0, math.nan)
        freed -= fitted @ factor.solve(fitted.T @ information @ freed)
        white = freed @ Factor(freed.T @ information @ freed).inverse_root()
        found, count = score @ white, white.shape[1]
        if design.errors.cov == "model":
            return chi_squared_row(label, count, float(found @ found))
        by_cut = white.reshape(cuts, width + 1, count)
        scores = np.sum([slopes[:, [j]] * (X @ by_cut[j]) for j in range(cuts)], axis=0)
        root, df = robust_covariance(scores, np.eye(count), design)
        draws, _, rank, _ = np.linalg.lstsq(root, found, rcond=1e-7)
        return f_row(
            label, count, float(draws @ draws) if rank == count and df.all() else math.nan, float(df.min())
        )

    rows = [row(label, model.encoding.term_map.labelled(label)) for label in study.formula.labels]
    what = "proportional odds" if model.linear.link == "logit" else "equal slopes"
    return Tests(f"Score tests of {what} in {study.formula.text}", (_NOTE,), (*rows, row("all terms", kept)))


def _information(objective: OrdinalObjective, theta: Floats) -> Floats:
    """Of a model in which each cut has its own coefficients and intercept. Only neighbours are linked."""
    margins, whole = objective.margins(theta), objective.whole
    logs = log_between(objective.link, margins[:, :-1], margins[:, 1:])
    densities = density(objective.link, margins[:, 1:-1])[0]
    cuts, size = densities.shape[1], whole.X.shape[1] + 1
    information = np.zeros((cuts, size, cuts, size))
    for k in range(cuts + 1):  # the class between the cuts k − 1 and k
        for first, second in product([cut for cut in (k - 1, k) if 0 <= cut < cuts], repeat=2):
            with np.errstate(under="ignore"):
                weights = whole.row_weights * np.exp(densities[:, first] + densities[:, second] - logs[:, k])
            information[first, :, second] += (1 if first == second else -1) * whole.X.bordered_gram(weights)
    return information.reshape(cuts * size, -1)
