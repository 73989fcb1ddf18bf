"""From parts of the user's data to a ``Training``, in one pass."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.datasets import Census, Chunk, Dataset
from separatrix.datasets.recipe import Reads
from separatrix.datasets.stream import StreamDataset
from separatrix.encoding import EncodingOptions, LabelCounts, class_factors, count_labels
from separatrix.training.batch import Batch, Encoder, placing
from separatrix.training.problem import Training, is_worth_compiling
from separatrix.training.sample import sampled_means
from separatrix.training.survey import Findings, Survey, measuring, term_moments


class Parts(ABC):
    """Data that holds its own labels and weights, and is only ever seen one batch at a time."""

    reads: Reads

    @abstractmethod
    def batches(self, threads: int) -> Dataset[Batch]:
        """The parts, numbered from 0."""

    def options(self, given: EncodingOptions) -> EncodingOptions:
        """The learner's options, with whatever the data adds to them."""
        return given

    def surveyed(self, rows: int, unlabelled: int) -> None:
        """Hear how many rows the first pass found."""
        if not rows:
            raise InputError("X has no rows: found 0 sample(s) while a minimum of 1 is required.")


@dataclass(frozen=True)
class _Sketch:
    """The cost of some encoded rows, with a centre and sums that need not be exact."""

    census: Census
    centre: Floats
    sums: Floats
    weight: float  # of the chunk that gave the centre

    @classmethod
    def of(cls, chunk: Chunk, classes: int) -> "_Sketch":
        census = Census.of(chunk, classes)
        weight = float(census.class_weights.sum())
        sums = weight * sampled_means(chunk) if weight else np.zeros(census.width)
        return cls(census, chunk.centring(), sums, weight)

    def __add__(self, other: "_Sketch") -> "_Sketch":
        heavier = other if other.weight > self.weight else self
        return replace(heavier, census=self.census + other.census, sums=self.sums + other.sums)


def prepare_parts(
    parts: Parts, options: EncodingOptions, class_weight: Any, threads: int, *, measure: bool
) -> Training:
    """Survey and encode. ``measure`` finds the terms' moments in the same pass where it can."""
    options, batches = parts.options(options), parts.batches(threads)
    if class_weight is not None:
        batches = _class_weighted(batches, class_weight)
    is_local = isinstance(batches, StreamDataset)  # no rows are ever sent from a cluster
    task = partial(Survey.of, options=measuring(options) if measure else options, sampled=is_local)
    survey = batches.reduce(task)
    parts.surveyed(sum(survey.sizes), survey.unlabelled)
    found = survey.findings
    assert found is not None
    encoding = replace(found.profile, options=options).encoding()
    encoder = Encoder(encoding, found.labels.classes(), np.cumsum([0, *survey.sizes]))
    rows, sketch, compiled = (_streamed if is_local else _distributed)(batches, encoder, found)
    means = sketch.sums / sketch.census.class_weights.sum()
    census = _census(found, sketch.census)
    training = Training(rows, census, encoding, encoder.classes, sketch.centre, compiled, parts.reads, means)
    moments = term_moments(found.profile, encoding, float(census.class_weights.sum()))
    return training if moments is None else training.knowing(moments)


def _streamed(batches: Any, encoder: Encoder, found: Findings) -> tuple[Dataset[Chunk], _Sketch, bool]:
    assert found.sample is not None
    try:
        sample = encoder.encode(found.sample.batch())
    except InputError:
        batches.remake(encoder).reduce(len)  # meets the same cell, and knows where it is
        raise
    sketch = _Sketch.of(sample, len(encoder.classes))
    rows, classes = found.profile.rows, len(encoder.classes)
    if compiled := is_worth_compiling(
        sample.X.entries / len(sample) * rows, sample.X.shape[1] * rows, classes
    ):
        sample = replace(sample, X=sample.X.compiled())
    return replace(batches.remake(replace(encoder, compiled=compiled)), held=sample), sketch, compiled


def _distributed(batches: Any, encoder: Encoder, found: Findings) -> tuple[Dataset[Chunk], _Sketch, bool]:
    count, classes = found.profile.rows, len(encoder.classes)
    compiled = is_worth_compiling(count * found.profile.n_columns, count * encoder.encoding.width, classes)
    rows = batches.remake(replace(encoder, compiled=compiled)).kept()
    return rows, rows.coarse().reduce(partial(_Sketch.of, classes=classes)), compiled


def _census(found: Findings, seen: Census) -> Census:
    """Exact counts of rows and classes. Costs are scaled up from the encoded rows that have been ``seen``."""
    rows = found.profile.rows
    return replace(
        seen,
        rows=rows,
        entries=round(seen.entries * rows / seen.rows),
        gram_cost=seen.gram_cost * rows / seen.rows,
        class_rows=np.rint(found.present.totals()).astype(np.int64),
        class_weights=found.labels.totals(),
        lightest=found.lightest,
    )


def _class_weighted(batches: Dataset[Batch], class_weight: Any) -> Dataset[Batch]:
    """The encoding depends on the weights, so the classes take a pass of their own before it."""
    counts = batches.reduce(_label_counts)
    if not counts.rows:
        return batches
    classes = counts.classes()
    factors = class_factors(class_weight, classes, counts.totals())
    return batches.remake(partial(Batch.reweighted, classes=classes, factors=factors))  # type: ignore[arg-type,return-value]


def _label_counts(batch: Batch) -> LabelCounts:
    with placing(batch.place):
        return count_labels(batch.y, batch.weights) if len(batch) else LabelCounts(0, {}, np.dtype(object))
