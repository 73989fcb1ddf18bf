"""More than two classes for a binary learner: one linear model of each against the rest, or a vote."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from separatrix.core.arrays import Array, Ints
from separatrix.core.errors import warn
from separatrix.core.messages import Message, option
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.core.threads import run_lanes, spare_lanes
from separatrix.datasets import RowsInMemory
from separatrix.encoding import EncodingOptions
from separatrix.learners.base import Estimate, Needs, TermLearner, refusal_of_streams
from separatrix.model.inference import Inference
from separatrix.model.model import Model
from separatrix.model.scorers import LdaScorer, LinearScorer, QdaScorer, Scheme, VotingScorer, contests
from separatrix.training import checkpoint
from separatrix.training.inputs import class_weighted
from separatrix.training.problem import Training

# A class that was separated has been warned of already, so it must not hide one that fell short.
_SEVERITY: dict[str, int] = {Status.CONVERGED: 0, Status.SEPARATED: 1, Status.MAX_ITER: 2}
_LEAST_APART = 10_000  # stored values; a fit to fewer is mostly Python
BINARY = np.arange(2)
"""The classes of every contest, as in scikit-learn: 1 is the positive side."""


def binary_fits(
    fit: Callable[[Training, int], Estimate], training: Training, count: int, concurrent: bool
) -> list[Estimate]:
    """``fit(training, k)`` for each k. Of sparse rows, each thread takes whole fits where it may.

    Much of such a fit is work on its weights or on one row at a time, which threads cannot share.
    """
    whole, lanes = training.rows.in_memory(), 1
    if whole is not None and concurrent and not whole.X.is_dense:
        # Rows too few to share may yet be worth a thread for each fit, if kernels release the GIL.
        is_worth_threads = training.compiled and whole.X.entries >= _LEAST_APART
        lanes = max(training.rows.threads, spare_lanes() if is_worth_threads else 1)
    if whole is None or lanes == 1 or count < 2 * lanes or checkpoint.is_wanted():
        return [fit(training, k) for k in range(count)]
    serial, ends, found = replace(training, rows=RowsInMemory(whole, 1)), [-1] * lanes, {}
    waiting = [*ends, *reversed(range(count))]

    def work(_: object) -> None:
        try:
            for k in iter(waiting.pop, -1):
                found[k] = fit(serial, k)
        finally:
            waiting[:] = ends  # an error or an interrupt stops the other threads too

    run_lanes(work, range(lanes), lanes)
    return [found[k] for k in range(count)]


def each_against_rest(
    step: Callable[[Training, LinearScorer | None], Estimate],
    training: Training,
    start: LinearScorer | None,
    *,
    concurrent: bool = False,
) -> Estimate:
    """One binary fit for each class on the same encoded rows, joined into one row of coefficients each."""

    def fit(rows: Training, k: int) -> Estimate:
        return step(rows.against_rest(k), start and _row_of(start, k))

    parts = binary_fits(fit, training, len(training.classes), concurrent)
    scorers = [cast(LinearScorer, part.scorer) for part in parts]
    centre = next((scorer.centre for scorer in scorers if scorer.centre is not None), None)
    coefficients = np.vstack([scorer.coefficients for scorer in scorers])
    bias = np.concatenate([_bias_at(scorer, centre) for scorer in scorers])
    inferences = [part.inference for part in parts if part.inference is not None]
    return Estimate(
        LinearScorer(coefficients, bias, scorers[0].link, centre),
        joined_result([part.result for part in parts], map(_against_rest, training.classes.tolist())),
        Inference.joined(inferences) if inferences else None,
    )


def subject(training: Training) -> str:
    """The words that begin a warning about one class's fit; empty if these are the user's own classes."""
    return "" if training.positive is None else f"{_against_rest(training.positive)}: "


def _against_rest(label: Any) -> str:
    return f"Class {label!r} against the rest"


def _row_of(scorer: LinearScorer, k: int) -> LinearScorer:
    return replace(scorer, coefficients=scorer.coefficients[k : k + 1], bias=scorer.bias[k : k + 1])


def joined_result(results: Sequence[FitResult], names: Iterable[str]) -> FitResult:
    """The worst status and gap of the fits, with their objectives and passes added."""
    objectives = [result.objective for result in results if result.objective is not None]
    notes = (f"{name}: " + each.message for name, each in zip(names, results, strict=True) if each.message)
    return FitResult(
        status=max((result.status for result in results), key=lambda status: _SEVERITY.get(status, 3)),
        objective=sum(objectives) if len(objectives) == len(results) else None,
        gap=_worst([result.gap for result in results]),
        passes=sum(result.passes for result in results),
        solver="+".join(dict.fromkeys(result.solver for result in results)),
        message=Message(" ").join(notes),
        history=_joined_history([result.history for result in results]),
    )


def _joined_history(histories: Sequence[tuple[Iteration, ...]]) -> tuple[Iteration, ...]:
    """The fits side by side. One that has ended stays where it ended."""
    if not all(histories):
        return ()
    entries = []
    for step in range(max(map(len, histories))):
        now = [history[min(step, len(history) - 1)] for history in histories]
        rows = [entry.weights for entry in now if entry.weights is not None]
        entries.append(
            Iteration(
                sum(entry.objective for entry in now),
                _worst([entry.gap for entry in now]),
                sum(entry.passes for entry in now),
                sum(entry.seconds for entry in now),
                np.vstack(rows) if len(rows) == len(now) else None,
            )
        )
    return tuple(entries)


def _worst(gaps: Sequence[float | None]) -> float | None:
    known = [gap for gap in gaps if gap is not None]
    return max(known) if len(known) == len(gaps) else None


def _bias_at(scorer: LinearScorer, centre: Array | None) -> Array:
    if centre is None:
        return scorer.intercepts
    return scorer.bias + scorer.coefficients @ (centre if scorer.centre is None else centre - scorer.centre)


def contest_rows(labels: Ints, negative: int | None, positive: int) -> slice | Ints:
    """The rows that take part."""
    return slice(None) if negative is None else np.flatnonzero((labels == negative) | (labels == positive))


@dataclass(frozen=True, kw_only=True)
class VotingLearner(TermLearner):
    """``inner`` in every contest of a scheme, on rows that are encoded once, by its options."""

    scheme: ClassVar[Scheme]
    has_coefficients = False

    inner: TermLearner

    @property
    def needs(self) -> Needs:
        inner = self.inner.needs
        return replace(
            inner,
            rows_in_memory=refusal_of_streams(self.estimator),
            two_classes=False,
            finite_cells=True,
            class_weight=inner.class_weight if self._side_weight is None else None,
        )

    @property
    def gives_probabilities(self) -> bool:
        return self.scheme == "one-vs-rest" and self.inner.gives_probabilities

    @property
    def _side_weight(self) -> Any:
        """The class weights, if they are for the sides 0 and 1 of each contest and not the user's classes."""
        given = self.inner.needs.class_weight
        return None if isinstance(given, Mapping) and not set(given) <= {0, 1} else given

    def encoding_options(self) -> EncodingOptions:
        return self.inner.encoding_options()

    def with_columns(self, **options: Any) -> Self:
        return replace(self, inner=self.inner.with_columns(**options))

    def settings(self) -> dict[str, Any]:
        return {"estimator": {"name": self.inner.estimator, "settings": self.inner.settings()}}

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        class_weight, classes = self._side_weight, training.classes.tolist()
        if len(classes) > 2 and isinstance(class_weight, Mapping) and set(class_weight) & set(classes):
            warn(
                f"Inside {self.estimator}, " + option("class_weight", class_weight) + " was applied to the "
                "sides 0 and 1 of each contest, as in scikit-learn. To weight your own classes, "
                "name all of them."
            )
        pairs = contests(self.scheme, len(classes))

        def fit(rows: Training, k: int) -> Estimate:
            return self.inner.train(_contest(rows, class_weight, *pairs[k]))

        parts = binary_fits(fit, training, len(pairs), self.inner.needs.concurrent)
        names = (" against ".join(_sides(training, *pair)[::-1]) for pair in pairs)
        voters: Any = tuple(part.scorer for part in parts)
        result = joined_result([part.result for part in parts], names)
        return Estimate(VotingScorer(self.scheme, len(classes), voters), result)


class OneVsRestLearner(VotingLearner):
    """The learner of ``OneVsRest``."""

    estimator = "OneVsRest"
    scheme = "one-vs-rest"


class OneVsOneLearner(VotingLearner):
    """The learner of ``OneVsOne``."""

    estimator = "OneVsOne"
    scheme = "one-vs-one"


def voter_models(model: Model) -> list[Model]:
    """The binary models inside one of all the classes. They share its result, and have no standard errors."""
    scorer, prior, inner = model.scorer, model.training_prior, model.settings.get("estimator")
    is_described = isinstance(inner, dict) and "name" in inner and isinstance(inner.get("settings"), dict)
    if not (isinstance(scorer, VotingScorer) and inner and is_described):
        raise ValueError(f"the binary classifiers of {model.estimator} are not described")
    models = []
    for (negative, positive), voter in zip(contests(scorer.scheme, len(prior)), scorer.voters, strict=True):
        rest = np.delete(prior, positive).sum() if negative is None else prior[negative]
        rest = 1 - prior[positive] if model.is_multilabel else rest
        shares = np.array([rest, prior[positive]]) / (rest + prior[positive])
        assumed = voter.gaussians.priors if isinstance(voter, LdaScorer | QdaScorer) else None
        parts = BINARY, shares, model.rows, model.result, model.encoding, voter
        models.append(
            Model(inner["name"], inner["settings"], *parts, prior=assumed, term_means=model.term_means)
        )
    return models


def _contest(training: Training, class_weight: Any, negative: int | None, positive: int) -> Training:
    part = training.rows.in_memory()
    assert part is not None
    if len(training.classes) > 2:
        part = part.take(contest_rows(part.labels, negative, positive))
    part = part.responding(labels=(part.labels == positive).astype(np.int32))
    part = replace(part, response=class_weighted(BINARY, part.response, class_weight))
    names = np.array(_sides(training, negative, positive))
    return Training.of(part, training.encoding, names, training.rows.threads)


def _sides(training: Training, *sides: int | None) -> list[str]:
    return ["the rest" if side is None else str(training.classes[side]) for side in sides]
