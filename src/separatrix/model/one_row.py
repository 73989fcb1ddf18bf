"""The scores of one ordinary record or text, without the blocks that pay only for many rows.

This is a short cut only. A row with any cell that might deserve a notice or an error is left to the encoding.
"""

from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.encoding import CategoricalColumn, Encoding, TextColumn
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.one_row import OneRow, plain_level, plain_number
from separatrix.model.scorers import LinearScorer, Scorer


class RowScorer:
    """For a linear score of named numbers, levels and words."""

    def __init__(self, encoding: Encoding, scorer: LinearScorer) -> None:
        term_map, imputation = encoding.term_map, encoding.imputation
        self._names, self._coefficients = encoding.column_names or (), scorer.coefficients
        self._keys, self._takes_text = set(self._names), encoding.reads_texts
        centre = np.zeros(encoding.width) if scorer.centre is None else scorer.centre.copy()
        origins, centre[term_map.numbers] = centre[term_map.numbers].tolist(), 0
        self._bias = scorer.bias - scorer.coefficients @ centre
        self._number_terms: list[int] = term_map.numbers.tolist()
        gaps: list[tuple[float, int] | None] = [None] * len(origins)  # the mean, and the indicator's term
        if imputation is not None:
            for at, term in zip(imputation.indicated.tolist(), term_map.indicators.tolist(), strict=True):
                gaps[at] = float(imputation.means[at]), term
        self._numbers: list[Any] = [
            (column.name, column.unit, origin, gap)
            for column, origin, gap in zip(encoding.numeric_columns, origins, gaps, strict=True)
        ]
        self._levels = [
            (column.name, column, int(terms[0]) - column.has_reference if len(terms) else 0)
            for column, terms in term_map.levels()
            if not column.is_unused
        ]
        self._texts = [(g, int(terms[0])) for g, terms in term_map.groups if isinstance(g, TextColumn)]

    @classmethod
    def of(cls, encoding: Encoding, scorer: Scorer) -> "RowScorer | None":
        """None for any other model."""
        if not (isinstance(scorer, LinearScorer) and encoding.named) or encoding.basis or encoding.formula:
            return None
        is_plain = all(
            type(group) in (CategoricalColumn, TextColumn) for group, _ in encoding.term_map.groups
        )
        return cls(encoding, scorer) if is_plain and encoding.width else None

    def record(self, X: Any) -> dict[str, Any] | OneRow | None:
        """X, if it is one row in any form."""
        row = X[0] if type(X) is list and len(X) == 1 else X
        if type(row) is str and self._takes_text:
            return {self._names[0]: row}
        return row if type(row) is dict else OneRow.of(X, self._names)

    def _cells(self, row: dict[str, Any] | OneRow) -> dict[str, Any] | None:
        """By name, if every column is plainly there. Only a frame may have others."""
        if isinstance(row, dict):
            return row if row.keys() == self._keys else None
        cells = dict(zip(row.names, row.values, strict=True))
        is_plain = row.named and row.names is row.labels and not row.is_records
        return cells if is_plain and cells.keys() >= self._keys else None

    def scores(self, row: dict[str, Any] | OneRow) -> Floats | None:
        """Shape (1, outputs), or None if the row is not ordinary."""
        if (record := self._cells(row)) is None:
            return None
        terms, values = self._number_terms.copy(), []
        for name, unit, origin, gap in self._numbers:
            cell = record[name]
            number = cell if type(cell) is float and unit == "number" else plain_number(cell, unit)
            if gap and (cell is None or number != number):
                number = gap[0]
                terms.append(gap[1])
            elif number is None or not abs(number) <= MAX_MAGNITUDE:
                return None
            values.append(number - origin)
        for name, column, first in self._levels:
            if (level := plain_level(record[name], column)) is None:
                return None
            if level >= column.has_reference:
                terms.append(first + level)
        values += [1.0] * (len(terms) - len(values))
        scores = self._coefficients.take(terms, axis=1).dot(values) + self._bias if terms else +self._bias
        for text, first in self._texts:
            if type(cell := record[text.name]) is not str:
                return None
            words, sizes = text.one_text(cell)
            scores += self._coefficients.take(words + first, axis=1).dot(sizes)
        return np.asarray(scores[None])
