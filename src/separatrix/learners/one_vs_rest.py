"""More than two classes for a binary learner: each class against the rest, joined into one linear model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from separatrix.core.arrays import Array
from separatrix.core.result import FitResult, Iteration
from separatrix.datasets import Chunk
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.training.problem import Training

# A class that was separated has been warned of already, so it must not hide one that fell short.
_SEVERITY = {"converged": 0, "separated": 1, "max_iter": 2}


def fit_each_class(
    train: Callable[[Training, Model | None], Model], training: Training, start: Model | None = None
) -> list[Model]:
    """One binary model for each class, on the same encoded rows. ``start`` is an earlier joined model."""
    count = len(training.classes)
    if start is not None and not start.scorer.fits(training.census.width, count):
        start = None
    models = []
    for position in range(count):
        binary = against_rest(training, position)
        models.append(train(binary, None if start is None else _row_of(start, position, binary)))
    return models


def against_rest(training: Training, position: int) -> Training:
    """The same rows, where the class at ``position`` has code 1 and every other has code 0."""
    census, label = training.census, training.classes[position]

    def split(counts: Array) -> Array:
        return np.array([np.delete(counts, position).sum(), counts[position]])

    return replace(
        training,
        rows=training.rows.remake(partial(_relabelled, position=position)),
        census=replace(
            census, class_rows=split(census.class_rows), class_weights=split(census.class_weights)
        ),
        classes=np.array([f"not {label}", str(label)]),
    )


def subject(training: Training) -> str:
    """The words that begin a warning about one class's fit; empty if these are the user's own classes."""
    rest, own = training.classes.tolist()[:2]
    return f"Class {own!r} against the rest: " if rest == f"not {own}" else ""


def joined(models: Sequence[Model], training: Training) -> Model:
    """The model with one row of coefficients for each class. Inference is left for the caller to join."""
    scorers = [model.linear for model in models]
    centre = next((scorer.centre for scorer in scorers if scorer.centre is not None), None)
    coefficients = np.vstack([scorer.coefficients for scorer in scorers])
    bias = np.concatenate([_bias_at(scorer, centre) for scorer in scorers])
    sizes = [model.class_sizes[1] for model in models if model.class_sizes is not None]
    return replace(
        models[0],
        classes=training.classes,
        training_prior=training.census.prior,
        scorer=LinearScorer(coefficients, bias, scorers[0].link, centre),
        result=joined_result([model.result for model in models], training.classes),
        inference=None,
        class_sizes=np.array(sizes) if len(sizes) == len(models) else None,
    )


def joined_result(results: Sequence[FitResult], classes: Array) -> FitResult:
    """The worst status and gap of the fits, with their objectives and passes added."""
    objectives = [result.objective for result in results if result.objective is not None]
    notes = (
        f"Class {label!r} against the rest: {result.message}"
        for label, result in zip(classes.tolist(), results, strict=True)
        if result.message
    )
    return FitResult(
        status=max((result.status for result in results), key=lambda status: _SEVERITY.get(status, 3)),
        objective=sum(objectives) if len(objectives) == len(results) else None,
        gap=_worst([result.gap for result in results]),
        passes=sum(result.passes for result in results),
        solver="+".join(dict.fromkeys(result.solver for result in results)),
        message=" ".join(notes),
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


def _relabelled(chunk: Chunk, position: int) -> Chunk:
    return chunk.responding(labels=(chunk.labels == position).astype(chunk.labels.dtype))


def _row_of(model: Model, position: int, binary: Training) -> Model:
    whole, row = model.linear, slice(position, position + 1)
    return Model(
        estimator=model.estimator,
        settings=model.settings,
        classes=binary.classes,
        training_prior=np.full(2, 0.5),
        rows=model.rows,
        result=model.result,
        encoding=model.encoding,
        scorer=replace(whole, coefficients=whole.coefficients[row], bias=whole.bias[row]),
    )
