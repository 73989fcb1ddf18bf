"""The one way from data to a model: prepare, check, solve, build and warn.

Estimators, commands, pictures and the learners that wrap others all come through ``fit``.

>>> from separatrix.learners.likelihood import LogisticLearner
>>> fit(LogisticLearner(C=10), [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).result.status
'converged'
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.core.arrays import Array
from separatrix.core.errors import InputError, warn, warn_unconverged
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Status
from separatrix.core.spelling import listing
from separatrix.core.threads import serial_blas, sharing, thread_count
from separatrix.encoding.series import ordered_categories
from separatrix.evaluation.profiling import profile_of, with_profile
from separatrix.learners.base import Estimate, Learner, Needs, RowLearner, TermLearner, Totals
from separatrix.learners.multiclass import each_against_rest
from separatrix.learners.rounding import with_short_coefficients
from separatrix.model.model import Model
from separatrix.model.profile import PendingProfile, TrainingProfile
from separatrix.model.scorers import LinearScorer
from separatrix.training import checkpoint, preparation
from separatrix.training.gaps import complete_cases, renumbered
from separatrix.training.inputs import LabelledRows, comes_in_parts
from separatrix.training.problem import Training
from separatrix.training.running_sample import RunningSample

Step = Callable[[Training, LinearScorer | None], Estimate]


def fit(
    learner: Learner,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    start: Model | LinearScorer | None = None,
) -> Model:
    """Fit to whatever the user may pass, to ``LabelledRows``, or to what ``prepare`` gave this learner.

    ``groups`` is each row's group or time, for any folds. ``start`` is used if it suits the terms.
    """
    learner = _with_declared_offset(learner, y)
    needs = learner.needs
    with serial_blas(), sharing(thread_limit(needs)):
        if isinstance(learner, RowLearner):
            _check(learner, needs, X, sample_weight)
            return _in_declared_order(_fit_rows(learner, X, y, sample_weight, groups), y)
        assert isinstance(learner, TermLearner)
        training = X if isinstance(X, Training) else _prepare(learner, needs, X, y, sample_weight)
        if needs.finite_cells:
            training.require_finite()
        estimate = _checkpointed(learner, needs, training, _usable(start, training))
        model = with_short_coefficients(build(learner, training, estimate))
        if isinstance(training.raw, LabelledRows):
            model = with_profile(model, training.raw)
        elif training.raw is not None:
            model = replace(model, profile=PendingProfile(training.raw(partial(profile_of_sample, model))))
    warn_if_short(learner.estimator, model.result)
    return _in_declared_order(model, y)


def _fit_rows(learner: RowLearner, *given: Any) -> Model:
    """Gaps go first, so that folds and balancing see only the rows that are fitted."""
    if learner.encoding_options().missing != "drop":
        rows = LabelledRows.of(*given)
        return with_profile(learner.fit_rows(rows), rows)
    rows, kept, left_out = complete_cases(*given, columns=learner.encoding_options())
    with renumbered(kept):
        return with_profile(replace(learner.fit_rows(rows), left_out=left_out), rows)


def prepare(learner: Learner, X: Any, y: Any = None, sample_weight: Any = None) -> Training:
    """The first step of ``fit`` alone, for callers that want the encoded rows too."""
    needs = learner.needs
    with serial_blas(), sharing(thread_limit(needs)):
        return _prepare(learner, needs, X, y, sample_weight)


def require_streamable(learner: Learner) -> None:
    """Refuse, before any data is read, options that need all rows at once."""
    if reason := learner.needs.rows_in_memory:
        raise InputError(reason, kind="needs-memory")
    learner.encoding_options().require_mergeable()


def solve(step: Step, needs: Needs, training: Training, start: LinearScorer | None) -> Estimate:
    """A learner's step: once, or for each class against the rest."""
    if needs.two_classes and len(training.classes) > 2:
        return each_against_rest(step, training, start, concurrent=needs.concurrent)
    return step(training, start)


def build(learner: Learner, training: Training, estimate: Estimate) -> Model:
    """The model of a finished fit."""
    census, result, means = training.census, estimate.result, estimate.term_means
    totals = estimate.totals or Totals(
        census.class_weights, int(census.class_rows.sum()), training.class_sizes()
    )
    weight = totals.weights.sum()
    return Model(
        estimator=learner.estimator,
        settings=learner.settings(),
        classes=training.classes,
        training_prior=np.maximum(totals.weights / weight, 1e-300),  # a class may be yet to come
        rows=totals.rows,
        mean_weight=float(f"{weight / totals.rows:.12g}"),
        result=result if training.reads is None else replace(result, passes=training.reads.passes),
        encoding=estimate.encoding or training.encoding,
        additive=estimate.additive,
        scorer=estimate.scorer,
        inference=estimate.inference,
        prior=estimate.prior,
        term_means=training.term_means_later() if means is None else means,
        class_sizes=totals.class_sizes,
        left_out=training.left_out,
    )


def warn_if_short(estimator: str, result: FitResult) -> None:
    """Say why a fit did not converge. Separation has a warning of its own."""
    if not _is_finished(result):
        warn_unconverged(f"{estimator} did not converge. " + result.message)


def _check(learner: Learner, needs: Needs, X: Any, sample_weight: Any) -> None:
    weights = X.weights if isinstance(X, LabelledRows) else sample_weight
    if needs.unweighted_rows and weights is not None:
        raise InputError(needs.unweighted_rows, kind="weights")
    if comes_in_parts(X):
        require_streamable(learner)
        if checkpoint.is_wanted():
            # A command turns these two to its positive class once it knows the classes.
            checkpoint.require_same_settings(_identity(learner), unsettled=("offset", "bounds"))


def _prepare(learner: Learner, needs: Needs, X: Any, y: Any, sample_weight: Any) -> Training:
    _check(learner, needs, X, sample_weight)
    options, threads = learner.column_options, thread_limit(needs)
    return preparation.prepare(
        X,
        y,
        sample_weight,
        options,
        needs.class_weight,
        threads,
        measure=needs.moments,
        on_demand=learner.chooses_terms,
    )


def with_offset_for_first(learner: Learner) -> Learner:
    """The learner whose offset, if it has one, raises the odds of the first of two classes."""
    options = learner.encoding_options()
    if options.offset is None or options.negates_offset:
        return learner
    return learner.with_columns(offset={options.offset: -1})


def _with_declared_offset(learner: Learner, y: Any) -> Learner:
    """An offset is for the positive class, which an ordered y may make the first."""
    if (declared := ordered_categories(y)) is None or learner.encoding_options().offset is None:
        return learner
    order = [label for label in declared if (y == label).any()]
    return learner if len(order) != 2 or order[0] < order[1] else with_offset_for_first(learner)


def _in_declared_order(model: Model, y: Any) -> Model:
    return model.with_positive(declared_positive(y, model.classes))


def declared_positive(y: Any, labels: Array) -> Any:
    """Classes are always sorted, but the last of two that y puts in another order is the positive one."""
    if (declared := ordered_categories(y)) is None:
        return None
    classes = labels.tolist()
    if (order := [label for label in declared if label in classes]) == classes or len(order) < len(classes):
        return None
    if len(order) == 2:
        return order[1]
    warn(
        option("y") + f" has the order {listing(order)}, which this model does not use: its classes and "
        f"probabilities are sorted, as {listing(classes)}. For a summary against the first, give "
        + option("reference", order[0])
        + ".",
        kind="declared-order",
    )
    return None


def _usable(start: Model | LinearScorer | None, training: Training) -> LinearScorer | None:
    if isinstance(start, Model):
        is_reordered = start.encoding.numbers_first and start.encoding.terms != training.encoding.terms
        start = None if is_reordered else start.linear
    return start if start and start.fits(training.census.width, training.census.classes) else None


def _checkpointed(
    learner: TermLearner, needs: Needs, training: Training, start: LinearScorer | None
) -> Estimate:
    if not checkpoint.is_wanted():
        return solve(learner.train, needs, training, start)
    with checkpoint.keeping(_identity(learner), training) as path:
        estimate = solve(learner.train, needs, training, start)
    if _is_finished(estimate.result):
        path.unlink(missing_ok=True)
    return estimate


def _is_finished(result: FitResult) -> bool:
    return result.status in (Status.CONVERGED, Status.SEPARATED)


def _identity(learner: Learner) -> dict[str, Any]:
    return {"estimator": learner.estimator} | learner.settings()


def thread_limit(needs: Needs) -> int | None:
    """None leaves the count to each step, which knows how large its work is."""
    return min(thread_count(), needs.n_jobs) if needs.n_jobs and needs.n_jobs > 0 else None


def profile_of_sample(model: Model, sample: RunningSample) -> TrainingProfile | None:
    """For rows that came in parts."""
    return profile_of(model, sample.rows())
