"""The first pass over data in parts. Surveys of the parts add up to that of the whole."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.blocks import with_kernels
from separatrix.blocks.moments import Moments
from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.datasets import Census, Chunk, Dataset, Response
from separatrix.datasets.base import Result
from separatrix.datasets.stream import StreamDataset
from separatrix.encoding import (
    ColumnProfile,
    Encoding,
    EncodingOptions,
    LabelCounts,
    class_factors,
    count_labels,
    profile_columns,
)
from separatrix.encoding.levels import LevelCounts
from separatrix.model.left_out import LeftOut
from separatrix.training.batch import Batch, Encoder, Parts, counting_rows, placing
from separatrix.training.gaps import require_complete_rows
from separatrix.training.inputs import LabelledRows
from separatrix.training.problem import Training, is_worth_compiling, sampled_means
from separatrix.training.reservoir import Reservoir
from separatrix.training.running_sample import RunningSample
from separatrix.training.sample import SAMPLED_ROWS, sample_of


@dataclass(frozen=True)
class Findings:
    """What some rows show. ``present`` counts the rows of each class that have weight."""

    name: str
    profile: ColumnProfile
    labels: LabelCounts
    present: LabelCounts
    lightest: float
    sample: Reservoir | None
    left_out: LeftOut

    def __add__(self, other: "Findings") -> "Findings":
        try:
            profile, labels = self.profile + other.profile, self.labels + other.labels
        except InputError as error:
            raise error.saying(error.message + f" This showed on reaching {other.name}.") from None
        sample = self.sample + other.sample if self.sample and other.sample else None
        lightest = min(self.lightest, other.lightest)
        present, left_out = self.present + other.present, self.left_out + other.left_out
        return Findings(self.name, profile, labels, present, lightest, sample, left_out)


@dataclass(frozen=True)
class Survey:
    """The number of rows that each part has and has left out, and the findings if any part has rows."""

    sizes: list[int]
    unlabelled: list[int]
    findings: Findings | None

    @classmethod
    def of(cls, batch: Batch, options: EncodingOptions, *, sampled: bool) -> "Survey":
        """Survey one part."""
        if not len(batch):
            return cls([0], [batch.unlabelled], None)
        weights = batch.response.weights
        with placing(batch.place, batch.index):
            profile = profile_columns(batch.X, weights, options)
            labels = count_labels(batch.y, weights)
        present = labels if weights is None else count_labels(batch.y, (weights > 0).astype(np.float64))
        lightest = 1.0 if weights is None else float(weights.min(where=weights > 0, initial=np.inf))
        sample = Reservoir.of(batch) if sampled else None
        findings = Findings(batch.name, profile, labels, present, lightest, sample, batch.left_out)
        return cls([len(batch)], [batch.unlabelled], findings)

    def identifiers(self, names: Iterable[str]) -> frozenset[str]:
        """Those of these columns that the complete rows show to be such."""
        if (found := self.findings) is None:
            return frozenset()
        counts, rows = found.profile.counts, found.profile.rows - found.left_out.rows
        return frozenset(
            name
            for name in found.profile.presumed.intersection(names)
            if isinstance(levels := counts[name], LevelCounts) and levels.is_identifier(rows)
        )

    def __add__(self, other: "Survey") -> "Survey":
        first, second = self.findings, other.findings
        findings = first + second if first and second else first or second
        return Survey(self.sizes + other.sizes, self.unlabelled + other.unlabelled, findings)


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


def surveyed(
    parts: Parts, options: EncodingOptions, class_weight: Any, threads: int, *, measure: bool
) -> Training:
    """Survey and encode. ``measure`` finds the terms' moments in the same pass where it can."""
    options, given = parts.options(options), parts.batches(threads)
    is_dropping, is_local = options.missing == "drop", isinstance(given, StreamDataset)
    measuring = replace(options, missing="indicate")  # under which a profile measures the numeric columns
    # No rows are ever sent from a cluster.
    task = partial(Survey.of, options=measuring if measure else options, sampled=is_local)

    def surveying(spared: frozenset[str]) -> tuple[Any, Survey]:
        batches: Any = given.remake(partial(Batch.complete, spared=spared)) if is_dropping else given  # type: ignore[arg-type]
        batches = batches if class_weight is None else _class_weighted(batches, class_weight)
        return batches, _first_pass(batches, task)

    batches, survey = surveying(frozenset())
    # A gap in an identifier, which will be left out, costs no row. More rows may show that it is none.
    spared = survey.identifiers(dict(survey.findings.left_out.columns if survey.findings else ()))
    while spared:
        more = surveying(spared)
        if spared == (spared := more[1].identifiers(spared)):
            batches, survey = more
            break
    parts.surveyed(sum(survey.sizes), sum(survey.unlabelled))
    found = survey.findings
    assert found is not None
    require_complete_rows(found.profile.rows, found.left_out)
    encoding = replace(
        found.profile, options=options, rows=found.profile.rows - found.left_out.rows
    ).encoding()
    encoder = Encoder(encoding, found.labels.classes(), np.cumsum([0, *survey.sizes]), survey.unlabelled)
    rows, sketch, compiled, raw = (_streamed if is_local else _distributed)(batches, encoder, found)
    means = sketch.sums / sketch.census.class_weights.sum()
    census = _census(found, sketch.census)
    training = Training(rows, census, encoding, encoder.classes, sketch.centre, compiled, parts.reads, means)
    training = replace(training, left_out=found.left_out) if is_dropping else training
    training = replace(training, raw=raw)
    moments = term_moments(found.profile, encoding, float(census.class_weights.sum()))
    return training if moments is None else training.knowing(moments)


def _raw_sample(found: Findings, classes: Array) -> LabelledRows:
    """A few rows, whose classes weigh what they did before any class weights."""
    assert found.sample is not None
    batch = found.sample.batch()
    response = batch.coded(classes)
    weights = response.row_weights
    if response.given_weights is not None:
        weights = weights * (found.present.totals() / found.labels.totals())[response.labels]
    return sample_of(LabelledRows(batch.X, classes, Response(response.labels, weights)), SAMPLED_ROWS)


def _first_pass(batches: Any, function: Callable[[Batch], Result]) -> Result:
    """No part knows yet where it starts, so for an error the rows before its part are counted."""

    def rows_before(part: int) -> int:
        return _first_pass(replace(batches, pieces=batches.pieces[:part]), _rows_read) if part else 0

    with counting_rows(rows_before):
        result: Result = batches.reduce(function)
    return result


def _rows_read(batch: Batch) -> int:
    return len(batch) + batch.unlabelled


def _streamed(batches: Any, encoder: Encoder, found: Findings) -> tuple[Dataset[Chunk], _Sketch, bool, Any]:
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
        sample = replace(sample, X=with_kernels(sample.X))
    chunks = replace(batches.remake(replace(encoder, compiled=compiled)), held=sample)
    return chunks, sketch, compiled, _raw_sample(found, encoder.classes)


def _distributed(
    batches: Any, encoder: Encoder, found: Findings
) -> tuple[Dataset[Chunk], _Sketch, bool, Any]:
    count, classes = found.profile.rows, len(encoder.classes)
    compiled = is_worth_compiling(count * found.profile.n_columns, count * encoder.encoding.width, classes)
    rows, samples = batches.kept_with(replace(encoder, compiled=compiled), partial(_sample_of_batch, encoder))
    return rows, rows.coarse().reduce(partial(_Sketch.of, classes=classes)), compiled, samples.sum_up


def _sample_of_batch(encoder: Encoder, batch: Batch) -> RunningSample | None:
    if not (len(batch) and batch.response.row_weights.any()):
        return None
    rows = LabelledRows(batch.X, encoder.classes, batch.coded(encoder.classes))
    return RunningSample.of(encoder.encoding, rows, 2 * len(batch) / encoder.ends[-1])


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
    counts = _first_pass(batches, _label_counts)
    if not counts.rows:
        return batches
    classes = counts.classes()
    factors = class_factors(class_weight, classes, counts.totals())
    return batches.remake(partial(Batch.class_weighted, classes=classes, factors=factors))  # type: ignore[arg-type,return-value]


def _label_counts(batch: Batch) -> LabelCounts:
    with placing(batch.place, batch.index):
        return (
            count_labels(batch.y, batch.response.weights)
            if len(batch)
            else LabelCounts(0, {}, np.dtype(object))
        )


def term_moments(profile: ColumnProfile, encoding: Encoding, weight: float) -> Moments | None:
    """The moments of the terms, where those of the columns settle them: not for a basis or for words."""
    term_map, moments = encoding.term_map, profile.moments
    if (
        moments is None
        or encoding.basis
        or any(g.width and g.kind != "categorical" for g, _ in term_map.groups)
    ):
        return None
    numbers, means = moments.take(term_map.owners[term_map.numbers]), np.zeros(encoding.width)
    means[term_map.indicators] = numbers.missing[term_map.indicated] / weight
    for column, terms in term_map.levels():
        means[terms] = column.shares[int(column.has_reference) :]
    means[means > 1 - 1e-13] = 1.0  # the share of a term that every row has, but for rounding
    squares = weight * means * (1 - means)
    means[term_map.numbers] = numbers.means
    # The mean of a constant is off by rounding, which would pass for a spread.
    squares[term_map.numbers] = np.where(
        numbers.deviations > 1e-13 * np.abs(numbers.means), numbers.squares, 0.0
    )
    return Moments(weight, means, squares)
