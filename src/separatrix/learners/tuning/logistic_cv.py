"""Logistic regression whose penalty is chosen by cross-validation."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from itertools import chain, islice
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array

from separatrix.blocks import with_kernels
from separatrix.core import progress
from separatrix.core.arrays import Floats, Ints
from separatrix.core.checks import require_count, require_flag, require_fraction, require_positive
from separatrix.core.errors import InputError, warn, warn_unconverged
from separatrix.core.messages import either, option
from separatrix.core.result import FitResult
from separatrix.core.threads import thread_map
from separatrix.datasets import Chunk
from separatrix.encoding import class_factors
from separatrix.encoding.by_term import penalty_factors
from separatrix.learners.base import AUTO_SOLVER, LOGISTIC, Estimate, Needs, RowLearner, at_most
from separatrix.learners.fit import build, prepare, warn_if_short
from separatrix.learners.likelihood import LogisticLearner
from separatrix.learners.shaped import ShapedLearner
from separatrix.learners.tuning.grid import choose, default_grid, downhill, edge_notice
from separatrix.learners.tuning.path_fits import fit_path
from separatrix.model.model import Model, RegularisationPath
from separatrix.model.settings import settings_to_json
from separatrix.optimize import passes
from separatrix.optimize.objective import Objective
from separatrix.training.folds import Fold, make_folds, mean_and_error, quiet_folds, seed_of
from separatrix.training.inputs import LabelledRows
from separatrix.training.problem import Training, encoded

_MOST_KEPT = 100_000  # coefficients, over the whole saved path
_NO_STREAMS = either(
    "Choosing C by cross-validation needs all rows in memory. Choose it on a sample, then give C.",
    "--C auto needs all rows in memory. Choose C on a sample, then give it as a number.",
)
_MOST_SWEPT = 4000  # coefficients; with more, only the values near the best are tried
_LEVERAGE = 10  # C times a row's squared length, where that search starts
_SEARCH_TOL = 1e-2  # a proved gap, so the true one is far smaller
_SCORED_AT_ONCE = 16  # columns of scores, in one read of the held-out rows


class Scoring(NamedTuple):
    """A measure other than log loss: as the user gave it, and as a function for which more is better."""

    given: Any
    score: Callable[[Model, LabelledRows], float]


@dataclass(frozen=True, kw_only=True)
class LogisticCVLearner(RowLearner, ShapedLearner):
    """The options of ``LogisticRegressionCV``. Each fold has its own encoding."""

    estimator = "LogisticRegressionCV"

    Cs: Any = None
    l1_ratios: Any = None
    grouped: bool = False
    cv: Any = None
    one_standard_error: bool = False
    scoring: Any = None
    penalty: str | None = "auto"
    tol: float | None = None
    class_weight: Any = None
    standardize: bool = False
    solver: str = "auto"
    max_iter: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        require_flag("one_standard_error", self.one_standard_error)
        if self.penalty == "elasticnet" and self.l1_ratios is None:
            raise InputError(
                option("penalty", "elasticnet") + " needs " + option("l1_ratios") + ". List some."
            )
        if self.penalty is None:
            raise InputError(
                "With " + option("penalty", None) + " there is no C to choose. Use " + LOGISTIC + " instead."
            )
        if self.solver in ("gd", "sgd"):
            raise InputError(
                option("solver", self.solver) + " is too rough to choose C by. Use " + AUTO_SOLVER + "."
            )
        self._given_grid()
        self._learners()

    @classmethod
    def tuning(cls, learner: LogisticLearner, **options: Any) -> Self:
        """The learner that chooses C for ``learner``. ``options`` say how."""
        shared = {name: getattr(learner, name) for name in _shared_options()}
        return cls(l1_ratios=[learner.l1_ratio] if learner.l1_ratio else None, **shared | options)

    @property
    def needs(self) -> Needs:
        return Needs(rows_in_memory=_NO_STREAMS, class_weight=self.class_weight, n_jobs=self.n_jobs)

    @property
    def reference_levels(self) -> str:
        return max(self._learners(), key=lambda learner: learner.strength[1]).reference_levels

    def settings(self) -> dict[str, Any]:
        # Listed folds would be as long as the data.
        cv = self.cv if isinstance(self.cv, str | Integral) else None
        scoring = self.scoring.given if isinstance(self.scoring, Scoring) else self.scoring
        return super().settings() | settings_to_json({"cv": cv, "scoring": scoring})

    def for_fold(self, groups: int | None) -> Self:
        return replace(self, cv=at_most(self.cv, groups))

    def fit_rows(self, rows: LabelledRows) -> Model:
        """Choose C on the folds, then fit all rows with it."""
        training = prepare(self, rows)  # first, so that errors name the user's rows
        training.require_finite()
        shortfalls: list[str] = []
        folds = make_folds(self.cv, rows, seed=seed_of(self.random_state))
        model = self._fit_folds(training, rows, folds, shortfalls)
        warn_if_short(self.estimator, model.result)
        if shortfalls and model.result.converged:
            warn_unconverged(
                f"{len(shortfalls):,} of the fits that chose C did not converge, the first " + shortfalls[0]
            )
        return model

    def _fit_folds(
        self, training: Training, rows: LabelledRows, folds: list[Fold], shortfalls: list[str]
    ) -> Model:
        learners = self._learners()
        ratios = [learner.strength[1] for learner in learners]
        if (Cs := self._given_grid()) is None:
            Cs = default_grid(
                training, ratios, self.standardize, penalty_factors(self.penalty_factor, training.encoding)
            )
        early: list[Any] = []

        def fit_early(Cs: Floats) -> None:
            """The path on all rows, which for a pure lasso is sparse and waits for no choice."""
            fits = _path(learners[0], training, learners[0].objective(training), Cs, shortfalls)
            early.extend(coo_array(theta) for theta, _ in fits)

        is_dear = training.census.width * (len(training.classes) - 1) > _MOST_SWEPT
        if self.Cs is None and is_dear and ratios == [0] and not isinstance(self.scoring, Scoring):
            rough = replace(learners[0], tol=_SEARCH_TOL if self.tol is None else self.tol)
            Cs, losses, sizes = self._search(rough, training, rows, folds, Cs, shortfalls)
        else:
            rough, spare = None, partial(fit_early, Cs) if ratios == [1] else None
            losses, sizes = self._losses(learners, rows, folds, Cs, shortfalls, training.rows.threads, spare)
        if not (is_scored := ~np.isnan(losses).any(axis=(1, 2))).any():  # a fold of one class has no AUC
            raise InputError(
                option("scoring") + " is undefined on every fold. Use stratified or fewer folds."
            )
        means, errors = mean_and_error(losses[is_scored], sizes[is_scored])
        mix, best = choose(means, errors, self.one_standard_error)
        if not isinstance(self.scoring, Scoring) and (notice := edge_notice(Cs, means[mix])):
            warn(notice)
        learner = learners[mix]
        start = learner.scorer(learner.objective(training), early[best].toarray()) if early else None
        model = build(self, training, replace(learner, C=float(Cs[best])).train(training, start))
        terms = _largest_terms(model.linear.coefficients, _MOST_KEPT // len(Cs))
        coefficients = np.repeat(model.linear.coefficients[None, :, terms], len(Cs), axis=0)
        others = np.delete(np.arange(len(Cs)), best)
        fits = _path(rough or learner, training, learner.objective(training), Cs[others], shortfalls)
        for at in others:
            theta = early[at].toarray() if early else next(fits)[0]
            coefficients[at] = theta[terms].T
        chosen = (float(Cs[best]), ratios[mix], np.array(ratios))
        path = RegularisationPath(Cs, coefficients, terms, means[mix], errors[mix], *chosen, losses)
        return replace(model, path=path)

    def _losses(
        self,
        learners: list[LogisticLearner],
        rows: LabelledRows,
        folds: list[Fold],
        Cs: Floats,
        shortfalls: list[str],
        threads: int = 1,
        spare: Callable[[], object] | None = None,
    ) -> tuple[Floats, Floats]:
        """By fold, learner and C; and each fold's held-out weight. An idle thread may run ``spare``."""
        losses, sizes = np.empty((len(folds), len(learners), len(Cs))), np.empty(len(folds))
        in_place, notes = _is_in_place(rows, learners), [list[str]() for _ in folds]
        is_paired = in_place and threads > 1 and not isinstance(self.scoring, Scoring)

        def run(at: int, part: Training, held_out: Chunk) -> None:
            sizes[at] = held_out.row_weights.sum()
            if isinstance(self.scoring, Scoring):
                score = partial(self._negated_score, rows.take(folds[at].test))
                losses[at] = [[*map(score, _models(each, part, Cs, notes[at]))] for each in learners]
            else:
                losses[at] = [_held_out_losses(each, part, held_out, Cs, notes[at]) for each in learners]

        # Such paths are mostly small steps on one thread. More than two would wait for Python's lock.
        lanes, own = (2, replace(self, n_jobs=threads // 2)) if is_paired else (1, self)
        for first in range(0, len(folds), lanes):
            progress.report(f"choosing C: fold {first + 1} of {len(folds)}")
            places = range(len(folds))[first : first + lanes]
            tasks: list[Callable[[], object]] = [
                partial(run, at, *own._encode(rows, folds[at], in_place)) for at in places
            ]
            tasks += [spare] if spare and len(tasks) < lanes else []
            thread_map(operator.call, tasks, lanes) if is_paired else tasks[0]()
            del tasks  # before the next fold's rows are made
        shortfalls += chain.from_iterable(notes)
        return losses, sizes

    def _search(
        self,
        learner: LogisticLearner,
        training: Training,
        rows: LabelledRows,
        folds: list[Fold],
        Cs: Floats,
        shortfalls: list[str],
    ) -> tuple[Floats, Floats, Floats]:
        """The few Cs around the best, with their ``_losses``. One fold finds where that is."""
        part, held_out = self._encode(rows, folds[0], False)

        @cache
        def first(at: int) -> float:
            progress.report(f"choosing C: trying {Cs[at]:.3g}")
            return float(_held_out_losses(learner, part, held_out, Cs[at : at + 1], shortfalls)[0])

        def columns(places: range) -> tuple[Floats, Floats]:
            losses, sizes = self._losses([learner], rows, folds[1:], Cs[places], shortfalls)
            own = np.array([[[first(at) for at in places]]])
            return np.concatenate([own, losses]), np.append(held_out.row_weights.sum(), sizes)

        spreads = training.moments.deviations / (training.penalty_scales() if self.standardize else 1.0)
        best = downhill(
            first, int(np.abs(np.log(Cs * (spreads @ spreads or 1.0) / _LEVERAGE)).argmin()), len(Cs)
        )
        low, high = max(best - 1, 0), min(best + 2, len(Cs))
        losses, sizes = columns(range(low, high))
        while True:
            means, errors = mean_and_error(losses, sizes)
            if low > 0 and choose(means, errors, self.one_standard_error)[1] == 0:
                low, losses = low - 1, np.concatenate([columns(range(low - 1, low))[0], losses], axis=2)
            elif high < len(Cs) and means.argmin() == high - low - 1:
                high, losses = high + 1, np.concatenate([losses, columns(range(high, high + 1))[0]], axis=2)
            else:
                return Cs[low:high], losses, sizes

    def _negated_score(self, rows: LabelledRows, model: Model) -> float:
        with quiet_folds():
            return -float(self.scoring.score(model, rows))

    def _encode(self, rows: LabelledRows, fold: Fold, in_place: bool) -> tuple[Training, Chunk]:
        """A fold's two sides, with encoding and class weights that were learned from the first alone."""
        train, test = (
            rows.reweighted(np.bincount(side, minlength=len(rows.labels)).astype(np.float64))
            if in_place
            else rows.take(side)
            for side in (fold.train, fold.test)
        )
        factors = class_factors(self.class_weight, rows.classes, train.totals)
        codes = np.maximum(np.cumsum(factors > 0) - 1, 0).astype(np.int32)  # a class of no weight is left out
        response = replace(test.response.class_weighted(factors), labels=codes[test.labels])
        with quiet_folds():
            training = prepare(self, train)
            held_out = encoded(training.encoding, test.X, response, check=False)
        return training, replace(held_out, X=with_kernels(held_out.X)) if training.compiled else held_out

    def _learners(self) -> list[LogisticLearner]:
        """One for each mix of L1 and L2, at C = 1."""
        ratios = [0.0] if self.l1_ratios is None else _listed("l1_ratios", self.l1_ratios)
        for ratio in ratios:
            require_fraction("l1_ratios", ratio)
        shared = {name: getattr(self, name) for name in _shared_options()}
        learners = [LogisticLearner(l1_ratio=ratio, **shared) for ratio in ratios]
        has_lasso = any(each.strength[1] for each in learners)  # then a ridge among them needs no notice
        return [
            replace(each, grouped=False) if has_lasso and not each.strength[1] else each for each in learners
        ]

    def _given_grid(self) -> Floats | None:
        if self.Cs is None:
            return None
        if isinstance(self.Cs, Integral):
            require_count("Cs", self.Cs, 1)
            return np.logspace(-4, 4, int(self.Cs))
        values = _listed("Cs", self.Cs)
        for C in values:
            require_positive("Each of Cs", C)
        return np.unique(np.array(values, np.float64))


def _is_in_place(rows: LabelledRows, learners: list[LogisticLearner]) -> bool:
    """A lasso copies the few columns of a wide array that it needs, so folds are weights, not copies."""
    is_wide = isinstance(rows.X, np.ndarray) and rows.X.size > len(rows.X) ** 2
    return is_wide and all(each.strength[1] for each in learners)


def _shared_options() -> set[str]:
    return {each.name for each in fields(LogisticCVLearner)} & {each.name for each in fields(LogisticLearner)}


def _listed(name: str, values: Any) -> list[Any]:
    array = np.asarray(values, object)
    if array.ndim != 1 or not len(array):
        raise InputError(option(name) + f" must be a list of one or more numbers, not {values!r}.")
    return list(array)


def _path(
    learner: LogisticLearner, training: Training, objective: Objective, Cs: Floats, shortfalls: list[str]
) -> Iterator[tuple[Floats, FitResult]]:
    for C, solution in zip(Cs, fit_path(learner, training, objective, Cs), strict=True):
        if not solution.result.converged:
            shortfalls.append("at " + option("C", float(f"{C:.3g}")) + ". " + solution.result.message)
        yield solution.theta, solution.result


def _models(
    learner: LogisticLearner, training: Training, Cs: Floats, shortfalls: list[str]
) -> Iterator[Model]:
    objective, model = learner.objective(training), None
    for theta, result in _path(learner, training, objective, Cs, shortfalls):
        scorer = learner.scorer(objective, theta)
        model = replace(model, scorer=scorer) if model else build(learner, training, Estimate(scorer, result))
        yield model


def _held_out_losses(
    learner: LogisticLearner, training: Training, held_out: Chunk, Cs: Floats, shortfalls: list[str]
) -> Floats:
    objective = learner.objective(training)
    if objective.centre.any():
        held_out = replace(held_out, X=held_out.X.shifted(objective.centre))
    fits, sums = _path(learner, training, objective, Cs, shortfalls), []
    is_weighted = held_out.row_weights[:, None] > 0  # whatever another row holds must not overflow
    while thetas := [theta for theta, _ in islice(fits, max(_SCORED_AT_ONCE // objective.loss.outputs, 1))]:
        for scores in np.hsplit(_scores(held_out, np.hstack(thetas)), len(thetas)):
            scores = np.where(is_weighted, scores, 0.0)
            sums.append(objective.loss.evaluate(scores, held_out.labels, held_out.weights).value)
        del thetas  # before the next are found
    return np.asarray(np.array(sums) / (held_out.row_weights.sum() or 1.0))


def _scores(chunk: Chunk, theta: Floats) -> Floats:
    """A lasso needs few of a wide array's columns."""
    width = chunk.X.shape[1]
    if chunk.X.is_dense and 8 * len(used := np.flatnonzero(theta[:width].any(axis=1))) < width:
        chunk, theta = replace(chunk, X=chunk.X.take_terms(used)), np.vstack([theta[used], theta[width:]])
    return passes.chunk_scores(chunk, theta)


def _largest_terms(coefficients: Floats, room: int) -> Ints:
    count = max(room // len(coefficients), 1)
    return np.sort(np.argsort(-np.abs(coefficients).max(axis=0), kind="stable")[:count])
