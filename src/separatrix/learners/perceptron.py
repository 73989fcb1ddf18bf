"""The perceptron: plain, averaged and pocket."""

import math
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.checks import (
    require_choice,
    require_count,
    require_flag,
    require_positive,
    require_random_state,
)
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.datasets import Chunk
from separatrix.learners.base import (
    LOGISTIC,
    SEPARABILITY,
    SVM,
    Estimate,
    Needs,
    TermLearner,
    refusal_of_streams,
)
from separatrix.learners.discriminant import recentred_scorer, training_error
from separatrix.model.scorers import LinearScorer
from separatrix.optimize.perceptron import PerceptronRows, PerceptronRun
from separatrix.training.problem import Training

_MOST_TRACED = 64  # weights, for the history to hold their path
_PATIENT_READS = 100_000_000  # stored values that may be read without progress before giving up
_LEAST_PATIENCE = 40
_MOST_FOCUSES = 6
_NEARLY_SEPARATED = 0.02  # the share of rows that the mean weights get wrong
_NO_WEIGHTS = (
    "Perceptron takes no sample weights: it reacts to each mistake in turn, and has no loss to weight. "
    "Leave them out, or use " + SVM + "."
)


@dataclass(frozen=True, kw_only=True)
class PerceptronLearner(TermLearner):
    """The options of ``Perceptron``."""

    estimator = "Perceptron"
    has_probabilities = False

    variant: str = "plain"
    condition: bool = True
    fit_intercept: bool = True
    eta0: float = 1.0
    max_iter: int = 1000
    tol: float | None = 1e-3
    n_iter_no_change: int | None = None
    shuffle: bool = True
    random_state: Any = 0
    verbose: int = 0
    n_jobs: int | None = None
    penalty: str | None = None

    def __post_init__(self) -> None:
        require_choice("variant", self.variant, ("plain", "averaged", "pocket"))
        for flag in ("condition", "fit_intercept", "shuffle"):
            require_flag(flag, getattr(self, flag))
        if self.penalty is not None:
            raise InputError(
                "Perceptron has no objective to add "
                + option("penalty", self.penalty)
                + " to. Leave it out, or use "
                + SVM
                + ", or "
                + option("variant", "averaged")
                + " for steadier weights."
            )
        if self.n_jobs is not None:
            require_count("n_jobs", self.n_jobs, -1024)
        require_positive("eta0", self.eta0)
        require_count("max_iter", self.max_iter, 1)
        if self.tol is not None and self.tol != 0:
            require_positive("tol", self.tol)
        if self.n_iter_no_change is not None:
            require_count("n_iter_no_change", self.n_iter_no_change, 1)
        require_random_state(self.random_state)
        super().__post_init__()

    @property
    def needs(self) -> Needs:
        refusal = refusal_of_streams(self.estimator)
        return Needs(rows_in_memory=refusal, unweighted_rows=_NO_WEIGHTS, n_jobs=self.n_jobs)

    @property
    def unsteadiness(self) -> str:
        if self.variant != "plain":
            return ""
        return (
            "Perceptron did not converge, so its last weights differ from fold to fold and the calibrated "
            "probabilities may be poor. Use " + option("variant", "averaged") + "."
        )

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        whole = training.whole("Perceptron", "LinearSVC")
        rows = PerceptronRows.of(whole.X, intercept=self.fit_intercept, condition=self.condition)
        outputs = 1 if len(training.classes) == 2 else len(training.classes)
        fit = _Fit(self, whole, training.centre, np.random.default_rng(self.random_state))
        run = PerceptronRun(rows, whole.labels, outputs)
        fit.note(run, len(whole))  # zero weights are right about no row
        scorer = fit.run_epochs(run)
        if self.condition and outputs == 1 and training_error(whole, scorer):
            scorer = fit.refocus(run) or scorer
        return Estimate(scorer, fit.result(scorer))


@dataclass
class _Fit:
    """One fit's epochs and their history."""

    options: PerceptronLearner
    whole: Chunk
    centre: Floats
    generator: np.random.Generator
    history: list[Iteration] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)

    def run_epochs(self, run: PerceptronRun) -> LinearScorer:
        """Go on until an epoch is clean or progress ends, and return the variant's weights."""
        options, rows = self.options, len(self.whole)
        mistakes: list[int] = []
        pocket, pocket_errors = run.last, math.inf
        while len(self.history) <= options.max_iter and not self._has_ended(mistakes, run):
            mistakes.append(
                run.epoch(self.generator.permutation(rows) if options.shuffle else np.arange(rows))
            )
            self.note(run, mistakes[-1])
            for candidate in (run.last, run.steadiest) if options.variant == "pocket" else ():
                if (errors := self._errors(run, candidate)) < pocket_errors:
                    pocket, pocket_errors = candidate, errors
        if options.variant == "averaged":
            # After a clean epoch the weights rest, so the epochs that the mean needs to catch up are free.
            means = (run.mean(2.0**power) for power in range(0 if mistakes[-1] else 60))
            return self._scorer(
                run, next((mean for mean in means if not self._errors(run, mean)), run.mean())
            )
        return self._scorer(run, pocket if options.variant == "pocket" else run.last)

    def refocus(self, run: PerceptronRun) -> LinearScorer | None:
        """A thin margin looks like overlap. Widen it where the boundary seems to be, and start again.

        Only a run that ends with no error is used, since on overlapping classes the stretch magnifies noise.
        """
        for _ in range(_MOST_FOCUSES):
            is_close = self._errors(run, run.mean()) <= _NEARLY_SEPARATED * len(self.whole)
            if not is_close or len(self.history) > self.options.max_iter:
                break
            rows = run.rows.focused(run.mean()[0], self.whole.labels)
            run = PerceptronRun(rows, self.whole.labels, 1, compiled=run.compiled)
            if not training_error(self.whole, scorer := self.run_epochs(run)):
                return scorer
        return None

    def note(self, run: PerceptronRun, mistakes: int) -> None:
        """Add an epoch to the history."""
        epochs, weights = len(self.history), None
        if run.shape[0] * (self.whole.X.shape[1] + 1) <= _MOST_TRACED:
            scorer = self._scorer(run, run.last)
            weights = np.column_stack([scorer.intercepts, scorer.coefficients])
        seconds = time.perf_counter() - self.started
        self.history.append(Iteration(float(mistakes), None, float(epochs), seconds, weights))
        progress.report(text := f"epoch {epochs}: {mistakes:,} mistakes")
        if self.options.verbose:
            print(text, file=sys.stderr)

    def result(self, scorer: LinearScorer) -> FitResult:
        """The verdict on the very model that is returned."""
        errors, epochs = training_error(self.whole, scorer), len(self.history) - 1
        status, message = Status.CONVERGED, ""
        if errors:
            status = Status.MAX_ITER if epochs >= self.options.max_iter else Status.STALLED
            message = (
                f"After {epochs:,} epochs, {errors:,.0f} of {len(self.whole):,} training rows are wrong. "
                "A perceptron ends only on separable classes, which "
                + SEPARABILITY
                + " tests. If they are, raise "
                + option("max_iter")
                + either(" and n_iter_no_change", "")
                + "; if not, use "
                + SVM
                + " or "
                + LOGISTIC
                + "."
            )
        return FitResult(status, errors, None, float(epochs), "perceptron", message, tuple(self.history))

    def _has_ended(self, mistakes: list[int], run: PerceptronRun) -> bool:
        if mistakes and not mistakes[-1]:
            return True
        (outputs, size), rows, tol = run.shape, len(self.whole), self.options.tol
        affordable = _PATIENT_READS // (outputs * (self.whole.X.entries + 10 * rows))
        patience = self.options.n_iter_no_change or max(5, min(affordable, _LEAST_PATIENCE + outputs * size))
        if tol is None or len(mistakes) <= patience:
            return False
        return min(mistakes[-patience:]) >= min(mistakes[:-patience]) - tol * rows

    def _scorer(self, run: PerceptronRun, weights: Floats) -> LinearScorer:
        return recentred_scorer(*run.rows.in_user_units(self.options.eta0 * weights), self.centre)

    def _errors(self, run: PerceptronRun, weights: Floats) -> float:
        return training_error(self.whole, self._scorer(run, weights))
