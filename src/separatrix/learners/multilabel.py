"""Any number of labels a row: one binary fit for each label, on rows that are encoded once."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.core.threads import serial_blas, sharing
from separatrix.encoding.alignment import aligned
from separatrix.encoding.label_sets import LabelSets
from separatrix.evaluation.profiling import with_profile
from separatrix.learners.base import Estimate, refusal_of_streams
from separatrix.learners.fit import thread_limit, warn_if_short
from separatrix.learners.multiclass import BINARY, OneVsRestLearner, binary_fits, joined_result
from separatrix.learners.rounding import with_short_coefficients
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer, VotingScorer
from separatrix.training import preparation
from separatrix.training.gaps import find_gaps
from separatrix.training.inputs import LabelledRows, class_weighted, comes_in_parts
from separatrix.training.problem import Training


def fit_labels(learner: OneVsRestLearner, X: Any, sets: LabelSets, sample_weight: Any = None) -> Model:
    """The multi-label model. Its ``training_prior`` is the share of the rows that have each label."""
    inner, options = learner.inner, learner.encoding_options()
    _check(learner, X, sets, sample_weight)
    blank, weights = np.zeros(sets.marks.shape[0], int), aligned(sample_weight, X, "sample_weight")
    with serial_blas(), sharing(threads := thread_limit(inner.needs)):
        training = preparation.prepare(X, blank, weights, options, None, threads, classes=BINARY)
        training.require_finite()
        whole = training.whole("A multi-label fit", "a sample")
        marks = (
            sets.marks[~find_gaps(X, None, training.encoding.needed_columns)[0]]
            if training.left_out
            else sets.marks
        ).tocsc()
        counts = whole.response.row_weights
        having, total = counts @ marks, counts.sum()
        varies = (having > 0) & ((counts > 0) @ marks.astype(np.int32) < np.count_nonzero(counts))
        _require_variety(sets, varies)
        fitted = np.flatnonzero(varies).tolist()

        def fit(rows: Training, k: int) -> Estimate:
            at = fitted[k]
            part = whole.responding(labels=marks[:, [at]].toarray().ravel().astype(np.int32))
            part = replace(part, response=class_weighted(BINARY, part.response, inner.needs.class_weight))
            names = np.array(["the rest", str(sets.labels[at])])
            return inner.train(Training.of(part, rows.encoding, names, rows.rows.threads))

        found = binary_fits(fit, training, len(fitted), inner.needs.concurrent)
        estimates = dict(zip(fitted, found, strict=True))
    # A label that never varied gets half a row of the other kind.
    least = 0.5 / (np.count_nonzero(counts) + 1)
    shares = np.where(varies, having / total, np.where(having > 0, 1 - least, least))
    zeros, odds = np.zeros((1, training.encoding.width)), np.log(shares) - np.log1p(-shares)
    voters: Any = tuple(
        estimates[at].scorer
        if at in estimates
        else LinearScorer(zeros, odds[[at]], "logit" if inner.gives_probabilities else "none")
        for at in range(len(shares))
    )
    results = [estimate.result for estimate in estimates.values()]
    result = joined_result(results, (f"Label {label!r}" for label in sets.labels[varies].tolist()))
    warn_if_short(learner.estimator, result)
    scorer, rows = VotingScorer("multi-label", len(shares), voters), int(np.count_nonzero(counts))
    parts = sets.labels, shares, rows, result, training.encoding, scorer
    model = Model(
        learner.estimator,
        learner.settings(),
        *parts,
        term_means=training.term_means(),
        left_out=training.left_out,
    )
    assert isinstance(training.raw, LabelledRows)
    return with_profile(with_short_coefficients(model), replace(training.raw, classes=sets.labels[:1]))


def _check(learner: OneVsRestLearner, X: Any, sets: LabelSets, sample_weight: Any) -> None:
    if comes_in_parts(X):
        raise InputError(refusal_of_streams("A multi-label fit"), kind="needs-memory")
    if sample_weight is not None and (reason := learner.needs.unweighted_rows):
        raise InputError(reason, kind="weights")
    if learner.encoding_options().offset is not None:
        raise InputError(
            "A multi-label model has a score for each label. Leave out " + option("offset") + "."
        )
    if len(sets.labels) < 2:
        raise InputError(
            f"A multi-label model needs two or more labels, and there are {len(sets.labels)}. Fit an "
            "ordinary target of two classes."
        )


def _require_variety(sets: LabelSets, varies: Any) -> None:
    if not varies.any():
        raise InputError("Every row has the same labels, so there is nothing to learn. Add other rows.")
    if not varies.all():
        warn(
            f"Every row, or none, has the label(s) {listing(sets.labels[~varies].tolist())}, and so will "
            "every prediction.",
            kind="constant-labels",
        )
