"""Logistic regression whose penalty is chosen by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from separatrix.core import progress
from separatrix.core.arrays import Floats, Ints
from separatrix.core.checks import require_count, require_flag, require_fraction, require_positive
from separatrix.core.errors import InputError, warn, warn_unconverged
from separatrix.core.threads import serial_blas
from separatrix.datasets import Chunk, Response
from separatrix.encoding import class_factors
from separatrix.learners.base import Learner
from separatrix.learners.logistic import LogisticLearner
from separatrix.learners.tuning.grid import choose, default_grid, edge_notice
from separatrix.learners.tuning.path_fits import fit_path
from separatrix.model.model import Model
from separatrix.model.path import RegularisationPath
from separatrix.optimize import passes
from separatrix.optimize.objective import Objective
from separatrix.training.folds import (
    Fold,
    LabelledRows,
    make_folds,
    mean_and_error,
    quiet_folds,
    seed_of,
)
from separatrix.training.inputs import comes_in_parts
from separatrix.training.problem import Training

_MOST_KEPT = 100_000  # coefficients, over the whole saved path


@dataclass(frozen=True, kw_only=True)
class LogisticCVLearner(Learner):
    """The options of ``LogisticRegressionCV``. Each fold has its own encoding, so it starts from ``fit``."""

    estimator = "LogisticRegressionCV"

    Cs: Any = None
    l1_ratios: Any = None
    cv: Any = None
    one_standard_error: bool = False
    scoring: str | None = None
    penalty: str | None = "auto"
    tol: float | None = None
    fit_intercept: bool = True
    class_weight: Any = None
    standardize: bool = False
    solver: str = "auto"
    max_iter: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        require_flag("one_standard_error", self.one_standard_error)
        if self.scoring not in (None, "neg_log_loss"):
            raise InputError(
                f"C is chosen by log loss, not by scoring={self.scoring!r}. For another measure, give "
                "LogisticRegression to scikit-learn's GridSearchCV."
            )
        if self.penalty is None:
            raise InputError("With penalty=None there is no C to choose. Use LogisticRegression instead.")
        if self.solver in ("gd", "sgd"):
            raise InputError(f"solver={self.solver!r} is too rough to choose C by. Use solver='auto'.")
        self._given_grid()
        self._learners()

    def unstreamable(self) -> str:
        return "Choosing C by cross-validation needs all rows in memory. Choose it on a sample, then give C."

    def train(self, training: Training, start: Model | None = None) -> Model:
        raise InputError(f"{self.estimator} encodes each fold afresh, so it cannot start from encoded rows.")

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        start: Model | None = None,
        groups: Any = None,
    ) -> Model:
        """Choose C on the folds, then fit all rows with it. ``groups`` is as in ``make_folds``."""
        if comes_in_parts(X):
            self.require_streamable()
        shortfalls: list[str] = []
        with serial_blas():
            training = self.prepare(X, y, sample_weight)  # first, so that errors name the user's rows
            training.require_finite()
            rows = LabelledRows.of(X, y, sample_weight)
            folds = make_folds(self.cv, rows, groups=groups, seed=seed_of(self.random_state))
            model = self._fit_folds(training, rows, folds, shortfalls)
        if not model.result.converged:
            warn_unconverged(f"{self.estimator} did not converge. {model.result.message}")
        elif shortfalls:
            warn_unconverged(
                f"{len(shortfalls):,} of the fits that chose C did not converge, the first {shortfalls[0]}"
            )
        settings = replace(self, cv=self.cv if isinstance(self.cv, str | Integral) else None)._settings()
        return replace(model, estimator=self.estimator, settings=settings)

    def _fit_folds(
        self, training: Training, rows: LabelledRows, folds: list[Fold], shortfalls: list[str]
    ) -> Model:
        learners = self._learners()
        ratios = [learner.strength[1] for learner in learners]
        if (Cs := self._given_grid()) is None:
            Cs = default_grid(training, ratios, self.standardize)
        losses, sizes = np.empty((len(folds), len(learners), len(Cs))), np.empty(len(folds))
        for at, fold in enumerate(folds):
            progress.report(f"choosing C: fold {at + 1} of {len(folds)}")
            part, held_out = self._encode(rows, fold)
            sizes[at] = held_out.row_weights.sum()
            losses[at] = [_held_out_losses(each, part, held_out, Cs, shortfalls) for each in learners]
        means, errors = mean_and_error(losses, sizes)
        mix, best = choose(means, errors, self.one_standard_error)
        if notice := edge_notice(Cs, means[mix]):
            warn(notice)
        learner = learners[mix]
        model = replace(learner, C=float(Cs[best])).train(training)
        terms = _largest_terms(model.linear.coefficients, _MOST_KEPT // len(Cs))
        thetas = _thetas(learner, training, learner.objective(training), Cs, shortfalls)
        coefficients = np.array([theta[terms].T for theta in thetas])
        coefficients[best] = model.linear.coefficients[:, terms]
        chosen = (float(Cs[best]), ratios[mix], np.array(ratios))
        path = RegularisationPath(Cs, coefficients, terms, means[mix], errors[mix], *chosen, losses)
        return replace(model, path=path)

    def _encode(self, rows: LabelledRows, fold: Fold) -> tuple[Training, Chunk]:
        """A fold's two sides, with encoding and class weights that were learned from the first alone."""
        train, test = rows.take(fold.train), rows.take(fold.test)
        with quiet_folds():
            training = self.prepare(train.X, train.y, train.weights)
            block = training.encoding.encode(test.X, check=False)
            factors = class_factors(self.class_weight, rows.classes, train.totals)
        weights = test.weights if self.class_weight is None else test.row_weights * factors[test.labels]
        labels = np.maximum(np.cumsum(factors > 0) - 1, 0)[test.labels]  # a class of no weight is left out
        block = block.compiled() if training.compiled else block
        return training, Chunk(block, Response(labels.astype(np.int32), weights))

    def _learners(self) -> list[LogisticLearner]:
        """One for each mix of L1 and L2, at C = 1."""
        ratios = [0.0] if self.l1_ratios is None else _listed("l1_ratios", self.l1_ratios)
        for ratio in ratios:
            require_fraction("Each of l1_ratios", ratio)
        names = {field.name for field in fields(self)} & {field.name for field in fields(LogisticLearner)}
        shared = {name: getattr(self, name) for name in names}
        return [LogisticLearner(l1_ratio=ratio, **shared) for ratio in ratios]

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


def _listed(name: str, values: Any) -> list[Any]:
    array = np.asarray(values, object)
    if array.ndim != 1 or not len(array):
        raise InputError(f"{name} must be a list of one or more numbers, not {values!r}.")
    return list(array)


def _thetas(
    learner: LogisticLearner, training: Training, objective: Objective, Cs: Floats, shortfalls: list[str]
) -> Iterator[Floats]:
    for C, solution in zip(Cs, fit_path(learner, training, objective, Cs), strict=True):
        if not solution.result.converged:
            shortfalls.append(f"at C={C:.3g}. {solution.result.message}")
        yield solution.theta


def _held_out_losses(
    learner: LogisticLearner, training: Training, held_out: Chunk, Cs: Floats, shortfalls: list[str]
) -> Floats:
    objective = learner.objective(training)
    if objective.centre.any():
        held_out = replace(held_out, X=held_out.X.shifted(objective.centre))
    thetas = _thetas(learner, training, objective, Cs, shortfalls)
    sums = np.array([passes.loss_terms(held_out, objective.loss, theta).value for theta in thetas])
    return np.asarray(sums / (held_out.row_weights.sum() or 1.0))


def _largest_terms(coefficients: Floats, room: int) -> Ints:
    count = max(room // len(coefficients), 1)
    return np.sort(np.argsort(-np.abs(coefficients).max(axis=0), kind="stable")[:count])
