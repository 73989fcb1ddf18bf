"""Cells that a model never saw, counted over all the batches of a file and reported once."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from separatrix.core.arrays import Floats
from separatrix.core.errors import warn
from separatrix.core.spelling import listing
from separatrix.encoding import CategoricalColumn, Encoding
from separatrix.encoding.cells import Coded

_ABOUT_ONE_BATCH = re.compile(
    r"Column .* has levels not seen |Levels of column |Values are missing in ", re.S
)
_MOST_VALUES, _OTHERS = 100_000, "(other values)"


@dataclass(frozen=True)
class _Counted(Coded):
    """Distinct values whose rows are gone, leaving only their counts."""

    counts: list[int] = field(default_factory=list)

    def totals(self, weights: Floats | None = None) -> Floats:
        return np.array(self.counts, float)


class Tally:
    """Score each batch within ``counting``, then call ``report``."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._levels: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
        self._gaps: Counter[str] = Counter()

    @contextmanager
    def counting(self, X: Any) -> Iterator[None]:
        """Hold back the block's warnings about X's cells, and count those cells instead."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
        others = [warning for warning in caught if not _ABOUT_ONE_BATCH.match(str(warning.message))]
        if len(others) < len(caught):
            self._count(X)
        for warning in others:
            warn(str(warning.message), warning.category)

    def report(self) -> None:
        """Warn with the totals."""
        for column in self._encoding.columns or ():
            if isinstance(column, CategoricalColumn) and (counts := self._levels.pop(column.name, None)):
                gaps = counts.pop(None, 0)
                cells = _Counted(
                    list(counts), np.array([-1] if gaps else [0]), counts=[*counts.values(), gaps]
                )
                column.match(cells, strict=False, first_row=0, training=False)
        if gapped := +self._gaps:
            warn(
                f"Values are missing in {listing(list(gapped))}, where training had no gaps. "
                f"The training mean was used for {gapped.total():,} cell(s)."
            )

    def _count(self, X: pl.DataFrame) -> None:
        imputation = self._encoding.imputation
        indicated = set() if imputation is None else set(imputation.indicated.tolist())
        for position, numeric in enumerate(self._encoding.numeric_columns):
            if position not in indicated:
                self._gaps[numeric.name] += X[numeric.name].null_count()
        for column in self._encoding.columns or ():
            if isinstance(column, CategoricalColumn):
                cells, counts = X[column.name].cast(pl.String).alias("cell"), self._levels[column.name]
                strangers = cells.filter(~cells.is_in(column.levels).fill_null(False))
                for value, count in strangers.value_counts().sort("cell").iter_rows():
                    has_room = value is None or value in counts or len(counts) < _MOST_VALUES
                    counts[value if has_room else _OTHERS] += count
