"""The learned encoding: from a user's X to a block of terms, the same way in training and ever after."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import Block, DenseBlock, SparseBlock, side_by_side
from separatrix.core.arrays import Bools
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.encoding.basis import Basis, widen
from separatrix.encoding.cells import Unit
from separatrix.encoding.inputs import Frame, Matrix, one_entry_a_cell, position_names, read_input
from separatrix.encoding.levels import CategoricalColumn, level_block
from separatrix.encoding.matching import locate_columns
from separatrix.encoding.numeric import Imputation, NumericColumn, missing_error, require_usable
from separatrix.encoding.record import MISSING, Record, Role, Term, require
from separatrix.encoding.text import TextColumn, Tokens

Column: TypeAlias = NumericColumn | CategoricalColumn | TextColumn


class ColumnReading(NamedTuple):
    """How one source column is read: ``kind`` is a numeric unit, "categorical" or "text"."""

    name: str
    kind: str
    phrase: str


@dataclass(frozen=True, eq=False)
class Encoding(Record):
    """How columns become terms: numeric columns, missing indicators, basis terms, levels, then words.

    ``columns`` is None for a plain matrix of numbers, which may have millions. ``imputation`` is None
    under ``missing="error"``. It and ``basis`` count the numeric columns only, in their order.

    >>> from separatrix.encoding import EncodingOptions, learn_encoding
    >>> encoding, _ = learn_encoding({"sex": ["m", "f"], "age": [30, 40]}, None, EncodingOptions())
    >>> [term.name for term in encoding.terms]
    ['age', 'sex=f', 'sex=m']
    >>> encoding.encode({"age": [25], "sex": ["f"]}).to_dense()
    array([[25.,  1.,  0.]])
    """

    n_columns: int
    columns: tuple[Column, ...] | None = None
    named: bool = False
    imputation: Imputation | None = None
    basis: Basis | None = None

    def __post_init__(self) -> None:
        require(self.n_columns > 0, "there are no columns")
        if self.columns is None:
            require(not self.named, "the columns' names are absent")
        else:
            names = {column.name for column in self.columns}
            require(len(names) == len(self.columns) == self.n_columns, "columns are absent or repeated")
        require(self.imputation is None or len(self.imputation.means) == self.n_numeric, "means are absent")
        require(self.basis is None or self.basis.inputs == self.n_numeric, "the basis has other columns")

    @cached_property
    def source_columns(self) -> tuple[Column, ...]:
        """Every source column, spelled out for a plain matrix too."""
        return self.columns or tuple(NumericColumn(name, "number") for name in position_names(self.n_columns))

    @cached_property
    def numeric_columns(self) -> tuple[NumericColumn, ...]:
        """The columns that ``imputation`` and ``basis`` refer to. They are the first terms."""
        return tuple(column for column in self.source_columns if isinstance(column, NumericColumn))

    @cached_property
    def n_numeric(self) -> int:
        """The number of numeric columns."""
        return self.n_columns if self.columns is None else len(self.numeric_columns)

    @cached_property
    def column_names(self) -> tuple[str, ...] | None:
        """The names that columns are matched by, or None if they are matched by position."""
        return tuple(column.name for column in self.source_columns) if self.named else None

    @property
    def missing(self) -> str:
        """What becomes of a missing value: "error" or "indicate"."""
        return "error" if self.imputation is None else "indicate"

    @cached_property
    def width(self) -> int:
        """The number of terms."""
        dense = self.n_numeric + len(self._indicated) + (self.basis.width if self.basis else 0)
        return dense + sum(column.width for column in self._wide_columns)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """What each column of the encoded block is."""
        names = [column.name for column in self.numeric_columns]
        terms = [
            Term(column.name, (column.name,), cast(Role, column.unit)) for column in self.numeric_columns
        ]
        terms += [Term(f"{names[j]}={MISSING}", (names[j],), "indicator") for j in self._indicated]
        terms += self.basis.terms(names) if self.basis else []
        return (*terms, *(term for column in self._wide_columns for term in column.terms()))

    @property
    def numeric(self) -> Bools:
        """Which terms are measurements, to be scaled by ``standardize=True``."""
        numeric = np.zeros(self.width, bool)
        numeric[: self.n_numeric] = True
        if self.basis:
            numeric[self.n_numeric + len(self._indicated) :][: self.basis.width] = True
        return numeric

    def describe(self) -> list[ColumnReading]:
        """How each source column is read."""
        filled = {self._numeric_name(j) for j in self._indicated}
        return [
            ColumnReading(
                column.name,
                column.unit if isinstance(column, NumericColumn) else column.kind,
                column.describe() + "; mean and an indicator where missing" * (column.name in filled),
            )
            for column in self.source_columns
        ]

    def encode(
        self, X: Any, first_row: int = 0, *, check: bool = True, owner: str = "Model", training: bool = False
    ) -> Block:
        """The terms of X. Messages count rows from ``first_row`` and call the model ``owner``.

        ``check=False`` skips the search for NaN and infinity in a plain matrix, leaving it to a later
        ``require_finite``. ``training=True`` is for the rows that the encoding was learned from: whatever
        is unknown there has no weight, so nothing is said about it.
        """
        source = read_input(X, by_column=self._needs_frame)
        if isinstance(source, Frame):
            return self.encode_frame(source, self._locate(source, owner, training), first_row, training)
        self._require_width(source.shape[1], owner)
        if self._needs_frame:
            raise InputError(
                f"{owner} was fitted on columns that are not all numbers, so it cannot read a sparse matrix. "
                "Pass a data frame with the columns it was fitted on."
            )
        if self.named:
            self._warn_positional("X does not have valid feature names, but", owner, "with")
        return self.encode_numbers(
            source, first_row, check=check or self.columns is not None, training=training
        )

    def encode_numbers(self, matrix: Matrix, first_row: int, *, check: bool, training: bool) -> Block:
        """The terms that come from the numeric columns, given as one matrix."""
        indicators = None
        if self.imputation is not None or self.basis is not None:
            matrix = one_entry_a_cell(matrix)
        if self.imputation is not None:
            matrix, indicators = self.imputation.fill(matrix, self._numeric_name, first_row, training)
        elif check or self.basis is not None:
            require_usable(matrix, self._numeric_name, first_row)
        matrix = widen(matrix, indicators, self.basis)
        if self.basis is not None:
            _require_bounded_terms(matrix, self, first_row)
        return DenseBlock(matrix) if isinstance(matrix, np.ndarray) else SparseBlock(matrix)

    def encode_frame(self, frame: Frame, positions: list[int], first_row: int, training: bool) -> Block:
        """The terms of a frame that has the source columns at ``positions``."""
        placed = list(zip(self.source_columns, positions, strict=True))
        strict = self.imputation is None
        numbers = frame.numbers(
            [(j, cast(Unit, column.unit)) for column, j in placed if isinstance(column, NumericColumn)],
            first_row,
        )
        blocks = [self.encode_numbers(numbers, first_row, check=True, training=training)]
        if levels := [(column, j) for column, j in placed if isinstance(column, CategoricalColumn)]:
            columns, cells = [column for column, _ in levels], [frame.codes(j) for _, j in levels]
            blocks.append(level_block(columns, cells, strict=strict, first_row=first_row, training=training))
        texts = []
        for column, j in placed:
            if isinstance(column, TextColumn):
                if strict and (gaps := int((frame.codes(j).codes < 0).sum())):
                    raise missing_error(column.name, first_row + frame.codes(j).first_row(-1), gaps)
                texts.append(column.tfidf(Tokens.of(frame, j)))
        if texts:
            blocks.append(SparseBlock(sp.hstack(texts, format="csr") if len(texts) > 1 else texts[0]))
        return side_by_side(blocks)

    @cached_property
    def _indicated(self) -> list[int]:
        return [] if self.imputation is None else list(self.imputation.indicated.tolist())

    @cached_property
    def _wide_columns(self) -> list[CategoricalColumn | TextColumn]:
        wide = [column for column in self.columns or () if not isinstance(column, NumericColumn)]
        return sorted(wide, key=lambda column: isinstance(column, TextColumn))

    @cached_property
    def _needs_frame(self) -> bool:
        plain = ("number", "boolean")
        return any(not isinstance(c, NumericColumn) or c.unit not in plain for c in self.columns or ())

    def _numeric_name(self, position: int) -> str:
        return f"x{position}" if self.columns is None else self.numeric_columns[position].name

    def _locate(self, frame: Frame, owner: str, training: bool) -> list[int]:
        in_order = list(range(self.n_columns))
        if self.column_names is not None and frame.named:
            return locate_columns(frame, self.column_names, quiet=training)
        if frame.named:
            for names in (position_names(self.n_columns), list(map(str, in_order))):
                if set(names) <= set(frame.names):
                    return locate_columns(frame, names, quiet=training)
        self._require_width(frame.shape[1], owner)
        if self.column_names is not None:
            if frame.numbered and set(self.column_names) == set(map(str, in_order)):
                return [int(name) for name in self.column_names]
            self._warn_positional("X does not have valid feature names, but", owner, "with")
        elif frame.named:
            self._warn_positional("X has feature names, but", owner, "without")
        return in_order

    def _warn_positional(self, opening: str, owner: str, how: str) -> None:
        order = f", as {listing(self.column_names)}" if self.column_names else ""
        warn(f"{opening} {owner} was fitted {how} feature names. The columns were taken by position{order}.")

    def _require_width(self, width: int, owner: str) -> None:
        if width != self.n_columns:
            names = f": {listing(self.column_names)}" if self.column_names else ""
            raise InputError(
                f"X has {width} features, but {owner} is expecting {self.n_columns} features as input. "
                f"Pass the columns that it was fitted on{names}."
            )


def require_finite(block: Block, encoding: Encoding, first_row: int = 0) -> None:
    """Name the first NaN, infinite or huge cell of a block that was encoded without looking at its values.

    Only a plain matrix is ever left unchecked, and its block is dense or sparse.
    """
    if isinstance(block, DenseBlock | SparseBlock):
        matrix = block.values if isinstance(block, DenseBlock) else block.matrix
        require_usable(matrix, lambda j: encoding.terms[j].name if encoding.columns else f"x{j}", first_row)


def _require_bounded_terms(matrix: Matrix, encoding: Encoding, first_row: int) -> None:
    try:
        require_usable(matrix, lambda j: encoding.terms[j].name, first_row)
    except InputError as error:
        place = str(error).partition(" has ")[0].removeprefix("Column ")
        raise InputError(
            f"The basis term {place} is too large to compute with: it overflows towards infinity. "
            "Rescale its columns, or use a lower degree."
        ) from None
