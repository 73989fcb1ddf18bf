"""A bounded sample of a stream's rows, gathered during its first pass."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from separatrix.core.arrays import Floats, Ints
from separatrix.core.messages import Row
from separatrix.datasets import Response
from separatrix.datasets.sampling import uniforms
from separatrix.encoding.series import read_codes
from separatrix.training.batch import Batch

SAMPLE_CELLS = 4_000_000
_MOST_ROWS = 200_000


@dataclass(frozen=True)
class _Stratum:
    """Rows of one class. Each has a random key, divided by its weight; all under ``bar`` are here."""

    features: list[Any]
    keys: list[Floats]
    responses: list[Response]
    bar: float = np.inf

    def __len__(self) -> int:
        return sum(map(len, self.keys))

    def __add__(self, other: "_Stratum") -> "_Stratum":
        other = other.under(self.bar)
        bar = min(self.bar, other.bar)
        return _Stratum(
            self.features + other.features, self.keys + other.keys, self.responses + other.responses, bar
        )

    def under(self, bar: float) -> "_Stratum":
        chosen = [np.flatnonzero(keys < bar) for keys in self.keys]
        return _Stratum(
            [_stacked([_take(X, rows) for X, rows in zip(self.features, chosen, strict=True)])],
            [np.concatenate([keys[rows] for keys, rows in zip(self.keys, chosen, strict=True)])],
            [Response.joined([each.take(rows) for each, rows in zip(self.responses, chosen, strict=True)])],
            min(bar, self.bar),
        )

    def trimmed(self, rows: int) -> "_Stratum":
        keys = np.concatenate(self.keys)
        return self.under(min(self.bar, np.partition(keys, rows)[rows]) if len(keys) > rows else self.bar)


@dataclass(frozen=True)
class Reservoir:
    """Priority sampling within each class, so that neither sorted files nor rare classes mislead it."""

    rows: int
    strata: dict[Any, _Stratum]

    @classmethod
    def of(cls, batch: Batch) -> "Reservoir":
        """All rows of the batch, as candidates. None is copied until a merge has seen its key."""
        labels = read_codes(batch.y, "y")
        response = replace(batch.response, labels=labels.codes, weights=batch.response.row_weights)
        with np.errstate(divide="ignore", over="ignore"):
            keys = (1 - uniforms(len(batch), batch.index)) / response.row_weights
        order = np.argsort(labels.codes, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(labels.codes, minlength=len(labels.values)))[:-1])
        strata = {
            label: _Stratum([_Rows(batch.X, rows)], [keys[rows]], [response.take(rows)])
            for label, rows in zip(labels.values, groups, strict=True)
        }
        width = batch.X.nnz / len(batch) if sp.issparse(batch.X) else batch.X.shape[1]
        return cls(int(min(_MOST_ROWS, SAMPLE_CELLS / max(width, 1))), strata)

    def __add__(self, other: "Reservoir") -> "Reservoir":
        strata = dict(self.strata)
        for label, more in other.strata.items():
            strata[label] = strata[label] + more if label in strata else more.under(np.inf)
        share = self._share(len(strata))
        for label, stratum in strata.items():
            if len(stratum) > 1.5 * share or len(stratum.keys) > 64:
                strata[label] = stratum.trimmed(share)
        return replace(self, strata=strata)

    def batch(self) -> Batch:
        """The sample, weighted so that every sum over it estimates that over all rows without bias."""
        strata = {label: each.trimmed(self._share(len(self.strata))) for label, each in self.strata.items()}
        sizes = [len(stratum) for stratum in strata.values()]
        labels: Any = pl.Series(list(strata), strict=False).gather(np.repeat(np.arange(len(sizes)), sizes))
        response = Response.joined([stratum.responses[0] for stratum in strata.values()])
        weights = np.maximum(
            response.row_weights, np.repeat([1 / each.bar for each in strata.values()], sizes)
        )
        X = _stacked([stratum.features[0] for stratum in strata.values()])
        return Batch(X, replace(response, labels=labels, weights=weights), 0, "the sample", Row)

    def _share(self, classes: int) -> int:
        return max(self.rows // max(classes, 2), 8)


@dataclass(frozen=True)
class _Rows:
    X: Any
    rows: Ints


def _take(X: Any, rows: Ints) -> Any:
    return X.X[X.rows[rows]] if isinstance(X, _Rows) else X[rows]


def _stacked(parts: list[Any]) -> Any:
    if sp.issparse(parts[0]):
        return sp.vstack(parts, format="csr")
    if any(part.schema != parts[0].schema for part in parts):
        parts = [pl.DataFrame([_untyped_if_empty(column) for column in part]) for part in parts]
    return pl.concat(parts, how="vertical_relaxed", rechunk=True)


def _untyped_if_empty(column: pl.Series) -> pl.Series:
    """The type of a column with no values in one file must not outvote its type in the others."""
    return column if column.count() else pl.Series(column.name, dtype=pl.Null).clear(len(column))
