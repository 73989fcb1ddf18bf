"""The linear classifier with the fewest training errors, for small data."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.checks import require_count, require_flag, require_positive
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.datasets import Chunk
from separatrix.learners.base import (
    SVM,
    Estimate,
    Needs,
    TermLearner,
    refusal_of_streams,
)
from separatrix.learners.discriminant import recentred_scorer, training_error
from separatrix.model.scorers import LinearScorer
from separatrix.optimize.cell_sizes import robust_units
from separatrix.optimize.zero_one import Search, ZeroOneProgramme
from separatrix.training.problem import Training

_SECONDS = 10.0
_LARGEST_PROOF = 10**7  # cases
_DISCOUNTS = 8
_MOST_ROWS = 5000
_MOST_CELLS = 2_000_000
_MOST_BOUND = 1e5  # beyond this, HiGHS's tolerance on a binary variable would excuse a row for nothing


@dataclass(frozen=True, kw_only=True)
class ZeroOneLearner(TermLearner):
    """The options of ``ZeroOneClassifier``."""

    estimator = "ZeroOneClassifier"
    has_probabilities = False

    time_limit: float | None = None
    max_iter: int | None = None
    bound: float = 1000.0
    fit_intercept: bool = True

    def __post_init__(self) -> None:
        if self.time_limit is not None:
            require_positive("time_limit", self.time_limit, infinite=True)
        require_positive("bound", self.bound)
        if not 1 <= self.bound <= _MOST_BOUND:
            raise InputError(option("bound") + f" must be from 1 to {_MOST_BOUND:,.0f}, not {self.bound!r}.")
        if self.max_iter is not None:
            require_count("max_iter", self.max_iter)
        require_flag("fit_intercept", self.fit_intercept)
        super().__post_init__()

    @property
    def needs(self) -> Needs:
        return Needs(rows_in_memory=refusal_of_streams(self.estimator))

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        deadline = time.perf_counter() + (self.time_limit or _SECONDS)
        _require_small(training)
        whole, classes = training.whole("ZeroOneClassifier", "LinearSVC"), len(training.classes)
        whole = whole.take(np.flatnonzero(whole.row_weights))
        programme, centre, units = self._programme(whole, classes)

        def scorer(weights: Floats) -> LinearScorer:
            rows = np.pad(weights.reshape(classes - 1, -1), ((int(classes > 2), 0), (0, 0)))
            coefficients, bias = rows[:, : len(units)] / units, rows[:, len(units) :].sum(axis=1)
            return recentred_scorer(coefficients, bias, centre, training.centre)

        def error(weights: Floats) -> float:
            return training_error(whole, scorer(weights))

        found = [min([self._majority(training), *_guesses(programme, deadline)], key=error)]
        first, search = error(found[0]), Search(None, 0.0, True)
        is_hopeless = (
            self.time_limit is self.max_iter is None and programme.proof_size(found[0]) > _LARGEST_PROOF
        )
        if first > 0 and self.max_iter != 0 and not is_hopeless and time.perf_counter() < deadline:
            search = programme.search(max(deadline - time.perf_counter(), 0.0), self.max_iter)
        if search.weights is not None:
            found += [programme.centred(search.weights), search.weights]
        best = min(found, key=error)
        result = self._result(first, error(best), search, programme.costs, is_hopeless)
        return Estimate(scorer(best), result)

    def _programme(self, whole: Chunk, classes: int) -> tuple[ZeroOneProgramme, Floats, Floats]:
        """Equal rows become one, and the columns are standardised. Returns their centre and units too."""
        table, copies = np.unique(
            np.column_stack([whole.X.to_dense(), whole.labels]), axis=0, return_inverse=True
        )
        centre, units = robust_units(table[:, :-1], centred=self.fit_intercept)
        cells = np.column_stack(
            [(table[:, :-1] - centre) / units, np.ones((len(table), int(self.fit_intercept)))]
        )
        cells /= np.maximum(np.abs(cells).max(axis=1, keepdims=True), 1)
        labels, costs = table[:, -1].astype(np.intp), np.bincount(copies.ravel(), whole.row_weights)
        return ZeroOneProgramme.of(cells, labels, costs.astype(float), classes, self.bound), centre, units

    def _majority(self, training: Training) -> Floats:
        """Weights that always answer with the heaviest class, where an intercept allows it."""
        census = training.census
        weights = np.zeros((census.classes, census.width + self.fit_intercept))
        weights[census.class_weights.argmax(), census.width :] = 1
        return np.ravel(weights[1:] - weights[0])

    def _result(
        self, first: float, error: float, search: Search, costs: Floats, is_hopeless: bool
    ) -> FitResult:
        lower = min(search.lower, error)
        if (costs == np.round(costs)).all():
            lower = float(np.ceil(lower - 1e-6))
        within = f"boundaries with standardised weights within ±{self.bound:g}"
        found = f"The training error is {error:g}, and {within} cannot have less than {max(0.0, lower):g}."
        if not error:
            status, message = Status.CONVERGED, "Proved optimal: no training row is wrong."
        elif error - lower <= 1e-6 * costs.min() + 1e-12 * error:
            status, message, lower = Status.CONVERGED, f"Proved optimal among {within}.", error
        elif is_hopeless:
            status = Status.MAX_ITER
            message = (
                f"Not proved optimal. The training error is {error:g}. A proof looks out of reach, so there "
                "was no exact search. Give a "
                + option("time_limit")
                + " to search all the same, or use fewer rows or columns."
            )
        elif search.was_cut_short:
            limits = option("time_limit") + ("" if self.max_iter is None else " or " + option("max_iter"))
            status, message = (
                Status.MAX_ITER,
                f"Not proved optimal. {found} Raise " + limits + ", or use fewer rows.",
            )
        else:
            status, message = (
                Status.STALLED,
                f"Rounding spoiled the proof. {found} Use a smaller " + option("bound") + ".",
            )
        gap = 1 - lower / error if error else 0.0
        history = (Iteration(first, None, 0.0), Iteration(error, gap, 0.0))
        return FitResult(status, error, gap, 0.0, "branch-and-bound", message, history)


def _guesses(programme: ZeroOneProgramme, deadline: float) -> Iterator[Floats]:
    """Good boundaries from linear programmes alone, each heeding less the rows that the last gave up."""
    weights = None
    for _ in range(_DISCOUNTS):
        earlier, weights = (
            weights,
            programme.least_shortfall(max(deadline - time.perf_counter(), 0.0), weights),
        )
        if weights is None or (earlier is not None and np.allclose(earlier, weights)):
            return
        yield programme.centred(weights)


def _require_small(training: Training) -> None:
    census = training.census
    rows, rivals = int(census.class_rows.sum()), census.classes - 1
    if rows * rivals > _MOST_ROWS or rows * rivals**2 * census.width > _MOST_CELLS:
        raise InputError(
            f"{rows:,} rows of {census.width:,} terms in {census.classes} classes are too many for an exact "
            "search, which is practical up to a few hundred rows. Take a sample, or use " + SVM + "."
        )
