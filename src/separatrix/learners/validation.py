"""How well a formula predicts: its calibration on any rows, and the bootstrap's optimism on its own."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.blocks import DenseBlock
from separatrix.core import progress
from separatrix.core.arrays import Floats, Ints
from separatrix.core.checks import require_count, require_random_state
from separatrix.core.errors import DataWarning, InputError, SeparationWarning
from separatrix.core.messages import option
from separatrix.datasets import Census, Chunk, Response, RowsInMemory
from separatrix.evaluation.ranking import Ranking
from separatrix.inference.checks import require_two_classes
from separatrix.inference.design import Design
from separatrix.inference.result_table import ResultTable
from separatrix.inference.sandwich import robust_covariance
from separatrix.inference.summary_table import Estimates, standard_errors
from separatrix.learners.base import TermLearner
from separatrix.model.model import Model
from separatrix.optimize.factor import Factor
from separatrix.optimize.losses.base import LogisticLoss
from separatrix.optimize.newton.loop import Stopping
from separatrix.optimize.newton.plan import minimise
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import loss_terms
from separatrix.training.folds import seed_of
from separatrix.training.study import Study

_MEASURES = ("auc", "brier", "slope", "intercept")
_MEANING = (
    "The slope is that of the outcome's log-odds on the predicted ones: under 1, predictions are too "
    "extreme. The intercept is fitted with the slope held at 1: above 0, they are too low."
)


def calibration(model: Model, study: Study, design: Design) -> ResultTable:
    """The figures of ``GLM.calibration``, with 95% intervals."""
    require_two_classes(model, "Calibration needs")
    study = study.apart
    odds, response = _log_odds(model, study), study.response
    found = _measures(odds, response)
    ends = np.full((len(_MEASURES), 2), math.nan)
    if design.errors.cov == "model":
        ends[0] = _ranking(odds, response).auc_interval(*response.totals(2)[::-1].tolist()) or math.nan
    for at, name in enumerate(_MEASURES[2:], 2):
        if (fit := _recalibration(odds, response, name == "slope")) is not None:
            objective, theta = fit
            whole, hessian = (
                objective.rows.in_memory(),
                objective.evaluate(theta, with_hessian=True).loss_hessian,
            )
            assert whole is not None
            assert hessian is not None
            scores = whole.X.to_dense() * loss_terms(whole, objective.loss, theta).slopes
            root, df = robust_covariance(scores, Factor(hessian).inverse_root(), design)
            figures = Estimates.of(theta[:, 0], standard_errors(root), df).wald(0.95)
            ends[at] = figures["lower"][0], figures["upper"][0]
    rows = [
        {"measure": name, "estimate": value, "lower": lower, "upper": upper}
        for name, value, (lower, upper) in zip(_MEASURES, found.tolist(), ends.tolist(), strict=True)
    ]
    notes = [
        _MEANING,
        "The intervals are 95% ones. The AUC has DeLong's, if the rows are independent and counted.",
    ]
    if model.sample is not None and study.observed.sample.matches(model.sample):
        notes.append("These are the rows of the fit, which flatter it. Correct for that with optimism.")
    return ResultTable(f"Calibration on {len(study.cases.kept):,} rows", tuple(notes), tuple(rows))


def optimism(
    model: Model, study: Study, learner: TermLearner, design: Design, resamples: int, random_state: Any
) -> ResultTable:
    """Harrell's correction: by how much a refit does better on its own resample than on the data."""
    require_two_classes(model, "The bootstrap's optimism needs")
    require_count("resamples", resamples, 1)
    require_random_state(random_state)
    if len(design.groupings) > 1:
        raise InputError(
            "The bootstrap draws whole clusters, of one kind. Fit with one " + option("cluster") + "."
        )
    gains, separated = [], 0
    draws = _resamples(study.observed.response, design, np.random.default_rng(seed_of(random_state)))
    for count, weights in zip(range(resamples), draws, strict=False):
        progress.report(f"bootstrap: resample {count + 1:,} of {resamples:,}")
        if not (drawn := study.reweighted(weights)).census.class_weights.all():
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            warnings.simplefilter("ignore", SeparationWarning)
            refit = learner.train(drawn)
        odds = _log_odds(replace(model, scorer=refit.scorer), study)
        separated += not refit.result.converged
        gains.append(_measures(odds, drawn.response) - _measures(odds, study.response))
        if not refit.result.converged:  # its scale is wherever the solver stopped
            gains[-1][2:] = math.nan
    known = np.isfinite(table := np.reshape(gains, (-1, len(_MEASURES))))
    with np.errstate(invalid="ignore"):
        means = np.where(known, table, 0).sum(axis=0) / known.sum(axis=0)
    rows = [
        {"measure": name, "apparent": value, "optimism": gain, "corrected": value - gain, "resamples": used}
        for name, value, gain, used in zip(
            _MEASURES,
            _measures(_log_odds(model, study), study.response).tolist(),
            means.tolist(),
            known.sum(axis=0).tolist(),
            strict=True,
        )
    ]
    notes = [
        _MEANING,
        "Each refit keeps the formula and its knots, so a choice of terms from the data is not allowed for.",
    ]
    if separated:
        notes.append(
            f"{separated:,} refits were separated or unfinished. The slope and intercept leave them out, "
            "and so flatter."
        )
    return ResultTable(f"Bootstrap optimism of {study.formula.text}", tuple(notes), tuple(rows))


def _resamples(response: Response, design: Design, generator: np.random.Generator) -> Iterator[Floats]:
    """Weights that draw counted rows one by one, and else whole rows or clusters within their strata."""
    weights = response.row_weights
    if design.is_counted and not design.errors.clusters:
        while True:
            yield generator.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
    units: Ints = design.groupings[0] if design.groupings else np.arange(len(weights))
    strata = np.zeros(units.max() + 1, np.intp)
    strata[units] = 0 if design.strata is None else design.strata
    order, sizes = strata.argsort(kind="stable"), np.bincount(strata)
    starts, own = np.cumsum(sizes) - sizes, strata[order]
    while True:
        chosen = order[starts[own] + generator.integers(sizes[own])]
        yield weights * np.bincount(chosen, minlength=len(strata))[units]


def _log_odds(model: Model, study: Study) -> Floats:
    whole = study.whole("", "")
    logs = model.log_probabilities(model.encoded_scores(whole.X, whole.response.offset))
    return np.asarray(logs[:, 1] - logs[:, 0])


def _ranking(odds: Floats, response: Response) -> Ranking:
    return Ranking.of(odds, response.labels.astype(np.float64), response.row_weights)


def _measures(odds: Floats, response: Response) -> Floats:
    """The ``_MEASURES``, with NaN for one that has no finite value."""
    misses = np.exp(-2 * np.logaddexp(0, np.where(response.labels, odds, -odds)))
    fits = (_recalibration(odds, response, has_slope) for has_slope in (True, False))
    figures = _ranking(odds, response).auc, np.average(misses, weights=response.row_weights)
    return np.array([*figures, *(math.nan if fit is None else fit[1][0, 0] for fit in fits)], np.float64)


def _recalibration(odds: Floats, response: Response, has_slope: bool) -> tuple[Objective, Floats] | None:
    """A logistic fit whose first parameter is the slope, or else the intercept; None if it has no optimum."""
    if has_slope and not np.ptp(odds[response.row_weights > 0]):
        return None
    columns = np.column_stack([odds, np.ones(len(odds))])[:, 1 - has_slope :]
    chunk = Chunk(
        DenseBlock(np.ascontiguousarray(columns)), replace(response, offset=None if has_slope else odds)
    )
    objective = Objective.over(RowsInMemory(chunk, 1), Census.of(chunk, 2), LogisticLoss(), centre=None)
    solution = minimise(objective, Stopping(1e-12), start=np.array([[1.0], [0.0]])[1 - has_slope :])
    return (objective, solution.theta) if solution.result.converged else None
