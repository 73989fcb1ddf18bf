"""A bounded sample of rows that come in parts, once their encoding is known. Samples of the parts add up."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.core.errors import silently
from separatrix.datasets import Response
from separatrix.encoding import Encoding
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.inputs import Matrix, object_array
from separatrix.training.inputs import LabelledRows
from separatrix.training.sample import SAMPLED_ROWS, cells_a_row, sample_of

_CELLS = 1 << 20
_FEWEST_ROWS = 128
_MOST_PIECES = 64


@dataclass(frozen=True, eq=False)
class RunningSample:
    """Copies of rows, weighted to stand for all. The ``pieces`` are joined and thinned only now and then."""

    encoding: Encoding
    pieces: tuple[LabelledRows, ...]
    weight: float

    @classmethod
    def of(cls, encoding: Encoding, rows: LabelledRows, share: float = 1.0) -> "RunningSample":
        """Of one part, which is about this ``share`` of all the rows."""
        count = max(int(_wanted(rows) * min(share, 1)), _FEWEST_ROWS)
        if sp.issparse(rows.X) and rows.X.nnz <= _CELLS // 8:  # copying is quicker than choosing
            count = len(rows.response)
        return cls(encoding, (sample_of(rows, count),), float(rows.response.own_weights.sum()))

    def __add__(self, other: "RunningSample") -> "RunningSample":
        both = RunningSample(self.encoding, self.pieces + other.pieces, self.weight + other.weight)
        wanted = _wanted(self.pieces[0])
        most = 3 * wanted
        if sp.issparse((first := self.pieces[0]).X):
            most = max(most, int(_CELLS / max(cells_a_row(first), cells_a_row(other.pieces[0]), 1)))
        if both._held <= most and len(both.pieces) <= _MOST_PIECES:
            return both
        return replace(both, pieces=(sample_of(both.rows(), wanted),))

    @property
    def _held(self) -> int:
        return sum(len(piece.response) for piece in self.pieces)

    def stands_for(self, rows: int) -> bool:
        """Whether it has enough rows to describe a model of so many."""
        return self._held >= min(rows / 2, _wanted(self.pieces[0]) / 4)

    def rows(self) -> LabelledRows:
        """All the pieces as one."""
        with silently():
            parts = [_as_matrix(self.encoding, piece.X) for piece in self.pieces]
        is_sparse = any(map(sp.issparse, parts))
        X = sp.vstack(list(map(sp.csr_array, parts)), format="csr") if is_sparse else np.vstack(parts)
        responses = [Response(piece.labels, piece.row_weights) for piece in self.pieces]
        return LabelledRows(X, self.pieces[0].classes, Response.joined(responses))


def _wanted(rows: LabelledRows) -> int:
    return int(min(max(_CELLS / max(cells_a_row(rows), 1), _FEWEST_ROWS), SAMPLED_ROWS))


def _as_matrix(encoding: Encoding, X: Any) -> Matrix:
    """The model's columns in its order, whatever held them: as numbers where all are, else as objects."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype == object and encoding.needs_frame:
        return X
    rows = encoding.read(X, training=True)
    if not isinstance(rows, LocatedFrame):
        return rows
    if not encoding.needs_frame:
        return np.column_stack([rows.numbers(column.name) for column in encoding.source_columns])
    columns = (rows.codes(column.name) for column in encoding.source_columns)
    return np.column_stack([object_array([*cells.values, None])[cells.codes] for cells in columns])
