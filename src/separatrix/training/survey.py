"""What the first pass learns from each part. Surveys of the parts add up to that of the whole."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.datasets.moments import ColumnMoments
from separatrix.encoding import (
    CategoricalColumn,
    ColumnProfile,
    Encoding,
    EncodingOptions,
    LabelCounts,
    NumericColumn,
    TextColumn,
    count_labels,
    profile_columns,
)
from separatrix.training.batch import Batch, placing

if TYPE_CHECKING:
    from separatrix.training.reservoir import Reservoir


@dataclass(frozen=True)
class Findings:
    """What some rows show. ``present`` counts the rows of each class that have weight."""

    name: str
    profile: ColumnProfile
    labels: LabelCounts
    present: LabelCounts
    lightest: float
    sample: "Reservoir | None"

    def __add__(self, other: "Findings") -> "Findings":
        try:
            profile, labels = self.profile + other.profile, self.labels + other.labels
        except InputError as error:
            raise InputError(f"{error} This showed on reaching {other.name}.") from None
        sample = self.sample + other.sample if self.sample and other.sample else None
        lightest = min(self.lightest, other.lightest)
        return Findings(self.name, profile, labels, self.present + other.present, lightest, sample)


@dataclass(frozen=True)
class Survey:
    """The number of rows in each part, and the findings if any part has rows."""

    sizes: list[int]
    unlabelled: int
    findings: Findings | None

    @classmethod
    def of(cls, batch: Batch, options: EncodingOptions, *, sampled: bool) -> "Survey":
        """Survey one part."""
        if not len(batch):
            return cls([0], batch.unlabelled, None)
        weights, sample = batch.weights, None
        with placing(batch.place):
            profile = profile_columns(batch.X, weights, options)
            labels = count_labels(batch.y, weights)
        present = labels if weights is None else count_labels(batch.y, (weights > 0).astype(np.float64))
        lightest = 1.0 if weights is None else float(weights.min(where=weights > 0, initial=np.inf))
        if sampled:
            from separatrix.training.reservoir import Reservoir

            sample = Reservoir.of(batch)
        findings = Findings(batch.name, profile, labels, present, lightest, sample)
        return cls([len(batch)], batch.unlabelled, findings)

    def __add__(self, other: "Survey") -> "Survey":
        first, second = self.findings, other.findings
        findings = first + second if first and second else first or second
        return Survey(self.sizes + other.sizes, self.unlabelled + other.unlabelled, findings)


def measuring(options: EncodingOptions) -> EncodingOptions:
    """Options under which a profile measures the numeric columns."""
    return replace(options, missing="indicate")


def term_moments(profile: ColumnProfile, encoding: Encoding, weight: float) -> ColumnMoments | None:
    """The moments of the terms, where those of the columns settle them: not for a basis or for words."""
    columns, moments = encoding.source_columns, profile.moments
    if moments is None or encoding.basis or any(isinstance(column, TextColumn) for column in columns):
        return None
    numbers = moments.take(np.flatnonzero([isinstance(column, NumericColumn) for column in columns]))
    shares: list[Floats] = [numbers.missing[numbers.missing > 0] / weight] if encoding.imputation else []
    shares += [c.shares[int(c.has_reference) :] for c in columns if isinstance(c, CategoricalColumn)]
    flags = np.concatenate([np.zeros(0), *shares])
    flags[flags > 1 - 1e-13] = 1.0  # the share of a term that every row has, but for rounding
    # The mean of a constant is off by rounding, which would pass for a spread.
    squares = np.where(numbers.spread > 1e-13 * np.abs(numbers.mean), numbers.squares, 0.0)
    return ColumnMoments(
        weight, np.concatenate([numbers.mean, flags]), np.concatenate([squares, weight * flags * (1 - flags)])
    )
