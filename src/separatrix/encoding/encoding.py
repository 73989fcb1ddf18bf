"""The learned encoding: from a user's X to a block of terms, the same way in training and ever after."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import Block, DenseBlock, SparseBlock, side_by_side
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option, row
from separatrix.core.spelling import listing
from separatrix.encoding.basis import Basis, widen
from separatrix.encoding.column import Column, Levels, LocatedFrame, Storage, TermGroup
from separatrix.encoding.formula.expression import sources_of
from separatrix.encoding.formula.terms import Formula, FormulaOffset, InputColumn, require_complete
from separatrix.encoding.inputs import (
    Frame,
    Matrix,
    Texts,
    one_entry_a_cell,
    position_names,
    read_input,
    require_real_matrix,
)
from separatrix.encoding.levels import CategoricalColumn, blends_of, level_block
from separatrix.encoding.matching import locate_columns
from separatrix.encoding.numeric import (
    Imputation,
    NumericColumn,
    OffsetColumn,
    first_unusable,
    require_usable,
)
from separatrix.encoding.one_row import KnownLevels, OneRow, as_records
from separatrix.encoding.record import Record, Term, require
from separatrix.encoding.term_map import TermMap


class ColumnReading(NamedTuple):
    """How one source column is read: ``kind`` is a numeric unit, "categorical" or "text"."""

    name: str
    kind: str
    phrase: str


@dataclass(frozen=True, eq=False)
class Encoding(Record):
    """How columns become terms. ``term_map`` says which terms are whose.

    ``columns`` is None for a plain matrix of numbers, which may have millions. ``imputation`` is None
    under ``missing="error"``. It and ``basis`` count the numeric columns only, in their order.
    ``derived`` are further terms, each group made from one or more of the columns. ``numbers_first`` is
    the order of terms in a model file of format 1. A ``formula`` has its own order, and may need no column.

    >>> from separatrix.encoding import EncodingOptions, learn_encoding
    >>> encoding, _ = learn_encoding({"sex": ["m", "f"], "age": [30, 40]}, None, EncodingOptions())
    >>> [term.name for term in encoding.terms]
    ['sex=f', 'sex=m', 'age']
    >>> encoding.encode({"age": [25], "sex": ["f"]}).to_dense()
    array([[ 1.,  0., 25.]])
    """

    n_columns: int
    columns: tuple[Column, ...] | None = None
    named: bool = False
    imputation: Imputation | None = None
    basis: Basis | None = None
    derived: tuple[TermGroup, ...] = ()
    numbers_first: bool = False
    formula: Formula | None = None

    def __post_init__(self) -> None:
        require(self.n_columns > 0 or self.formula, "there are no columns")
        if self.formula is not None:
            labels = [group.label for group in (*(self.columns or ()), *self.derived) if group.width]
            is_plain = self.named and not (self.imputation or self.basis or self.numbers_first)
            require(
                is_plain and sorted(labels) == sorted(set(self.formula.labels)), "the formula has other terms"
            )
        if self.columns is None:
            require(not (self.named or self.derived), "the columns' names are absent")
        else:
            names = {column.name for column in self.columns}
            require(len(names) == len(self.columns) == self.n_columns, "columns are absent or repeated")
            require(all(names.issuperset(group.sources) for group in self.derived), "a term lacks its column")
        require(self.imputation is None or len(self.imputation.means) == self.n_numeric, "means are absent")
        require(self.basis is None or self.basis.inputs == self.n_numeric, "the basis has other columns")

    @cached_property
    def source_columns(self) -> tuple[Column, ...]:
        """Every source column, spelled out for a plain matrix too."""
        return self.columns or tuple(NumericColumn(name, "number") for name in position_names(self.n_columns))

    @cached_property
    def numeric_columns(self) -> tuple[NumericColumn, ...]:
        """The columns that ``imputation`` and ``basis`` refer to."""
        return tuple(column for column in self.source_columns if isinstance(column, NumericColumn))

    @cached_property
    def n_numeric(self) -> int:
        """The number of numeric columns."""
        return self.n_columns if self.columns is None else len(self.numeric_columns)

    @cached_property
    def column_names(self) -> tuple[str, ...] | None:
        """The names that columns are matched by, or None if they are matched by position."""
        return self._names if self.named else None

    @cached_property
    def needed_columns(self) -> frozenset[str] | None:
        """Those that a complete row has: not one that is unused, or that a formula allows gaps in."""
        groups = (*self.source_columns, *self.derived) if self.named else None
        return None if groups is None else frozenset(name for group in groups for name in group.needs)

    @cached_property
    def spare_keys(self) -> set[str]:
        """What else a record may hold without a notice. A model adds its target and design."""
        return set(sources_of(self.formula.response, self.formula.trials) if self.formula else ())

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.source_columns)

    @property
    def missing(self) -> str:
        """What becomes of a missing value: "error" or "indicate"."""
        return "error" if self.imputation is None else "indicate"

    @cached_property
    def term_map(self) -> TermMap:
        """The terms of each column."""
        indicated = np.zeros(0, np.intp) if self.imputation is None else self.imputation.indicated
        order = self.numbers_first, self.formula.labels if self.formula else None
        return TermMap(self.n_columns, self.columns, indicated, self.basis, self.derived, *order)

    @property
    def width(self) -> int:
        """The number of terms."""
        return self.term_map.width

    @property
    def terms(self) -> tuple[Term, ...]:
        """What each column of the encoded block is."""
        return self.term_map.terms

    @property
    def numeric(self) -> Bools:
        """Which terms are measurements, to be scaled by ``standardize=True``."""
        return self.term_map.standardized

    @property
    def offset(self) -> str | None:
        """The name of the column that is added to the scores."""
        return self._offset.name if self._offset else None

    @property
    def negates_offset(self) -> bool:
        """Whether the offset is for the first of two classes, and so is taken from the scores."""
        return isinstance(self._offset, OffsetColumn) and self._offset.is_negated

    @property
    def offset_sources(self) -> tuple[str, ...]:
        """The columns that the offset is made from."""
        return self._offset.sources if self._offset else ()

    def without(self, label: str) -> "Encoding":
        """Without one term of its formula. The same columns are read."""
        assert self.formula is not None
        terms = tuple(term for term in self.formula.terms if ":".join(term) != label)
        columns = (
            InputColumn(c.name, c.holds) if c.width and c.name == label else c for c in self.source_columns
        )
        derived = tuple(group for group in self.derived if not group.width or group.label != label)
        return replace(
            self, columns=tuple(columns), derived=derived, formula=replace(self.formula, terms=terms)
        )

    def describe(self) -> list[ColumnReading]:
        """How each source column is read."""
        filled = set(map(self._numeric_name, self.term_map.indicated.tolist()))
        gaps = "; mean and an indicator where missing"
        return [
            ColumnReading(column.name, column.holds, column.describe() + gaps * (column.name in filled))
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
        source = self.read(X, first_row, owner, training)
        if isinstance(source, LocatedFrame):
            return self.encode_frame(source)
        return self.encode_numbers(
            source, first_row, check=check or self.columns is not None, training=training
        )

    def encode_with_offsets(
        self, X: Any, first_row: int = 0, *, check: bool = True, owner: str = "Model", training: bool = False
    ) -> tuple[Block, Floats | None]:
        """``encode`` and ``offsets`` from one reading of X."""
        if self._offset is None:
            return self.encode(X, first_row, check=check, owner=owner, training=training), None
        rows = self.read(X, first_row, owner, training)
        return self.encode_frame(rows), self._offset.values(rows)

    def offsets(self, X: Any, first_row: int = 0) -> Floats | None:
        """The offsets of the rows that the encoding was learned from, if there are any."""
        return self._offset.values(self.read(X, first_row, "Model", True)) if self._offset else None

    def encode_numbers(
        self, matrix: Matrix, first_row: int, *, check: bool, training: bool, others: Iterable[Floats] = ()
    ) -> Block:
        """The terms that come from the numeric columns, given as one matrix, with any other dense ones."""
        beside = None
        if self.imputation is not None or self.basis is not None:
            matrix = one_entry_a_cell(matrix)
        if self.imputation is not None:
            matrix, beside = self.imputation.fill(matrix, self._numeric_name, first_row, training)
        elif check or self.basis is not None:
            require_usable(matrix, self._numeric_name, first_row)
        if others:
            beside = np.hstack([*([] if beside is None else [beside]), *others])
        if beside is not None or self.basis is not None:
            matrix = widen(matrix, beside, self.basis, self.term_map.dense_order)
        if self.basis is not None:
            self._require_bounded_terms(matrix, first_row)
        return DenseBlock(matrix) if isinstance(matrix, np.ndarray) else SparseBlock(matrix)

    def located(self, frame: Frame, positions: Iterable[int], first_row: int, training: bool) -> LocatedFrame:
        """A frame that has the source columns at ``positions``."""
        places = dict(zip(self._names, positions, strict=True))
        return LocatedFrame(frame, places, first_row, self.imputation is None, training)

    def encode_frame(self, rows: LocatedFrame) -> Block:
        """The terms of a frame: one dense block, one of codes and one sparse, interleaved."""
        if self.formula is not None:
            require_complete(rows, self.source_columns, self.needed_columns or ())
        units: list[Any] = [(rows.positions[column.name], column.unit) for column in self.numeric_columns]
        numbers = rows.frame.numbers(units, rows.first_row)
        dense = self.encode_numbers(
            numbers, rows.first_row, check=True, training=rows.training, others=self._encoded(rows, "dense")
        )
        blocks = [dense, self._levels(rows) if self._groups["codes"] else DenseBlock(numbers[:, :0])]
        if sparse := self._encoded(rows, "sparse"):
            blocks.append(SparseBlock(sp.hstack(sparse, format="csr") if len(sparse) > 1 else sparse[0]))
        return side_by_side(blocks, self.term_map.stored)

    def _levels(self, rows: LocatedFrame) -> Block:
        """Codes, unless an interaction has met a level that training lacked and needs mixtures of its own."""
        if known := self._known.block(rows):
            return known
        groups = self._encoded(rows, "codes")
        if all(isinstance(group, Levels) for group in groups):
            return level_block(groups, rows.training, None if rows.training else self.blends)
        parts = [level_block([g], rows.training).to_sparse() if isinstance(g, Levels) else g for g in groups]
        return SparseBlock(sp.hstack(parts, format="csr"))

    @cached_property
    def blends(self) -> Matrix:
        """For each coded group, the mixture of ``coded_terms`` that stands for a level unseen in training."""
        return blends_of(
            [
                g.shares[int(g.has_reference) :] if isinstance(g, CategoricalColumn) else np.zeros(g.width)
                for g in self._groups["codes"]
            ]
        )

    @cached_property
    def coded_terms(self) -> Ints:
        """The terms that are stored as codes."""
        return np.concatenate([terms for group, terms in self.term_map.groups if group.storage == "codes"])

    @cached_property
    def _known(self) -> KnownLevels:
        return KnownLevels(self._groups["codes"])

    def _encoded(self, rows: LocatedFrame, storage: str) -> list[Any]:
        return [group.encode(rows) for group in self._groups[storage]]

    @cached_property
    def _groups(self) -> dict[str, list[TermGroup]]:
        """By storage. A coded group without terms still has its cells checked."""
        groups = [group for group, _ in self.term_map.groups if group.width or group.storage == "codes"]
        return {way: [group for group in groups if group.storage == way] for way in get_args(Storage)}

    def read(
        self, X: Any, first_row: int = 0, owner: str = "Model", training: bool = False
    ) -> Matrix | LocatedFrame:
        """X with its columns found, which can stand for it in any number of calls without a second notice."""
        if isinstance(X, LocatedFrame):
            return X
        if isinstance(X, str) and self.reads_texts:
            X = [X]
        if type(X) is list and self.column_names:
            X = as_records(X, self.column_names)
        record = None if type(X) is np.ndarray else OneRow.of(X, self.column_names)
        source = record or read_input(X, by_column=self.needs_frame)
        if isinstance(source, Texts):
            if not self.reads_texts:  # refused like any other X of one dimension
                require_real_matrix(np.empty(source.shape[0]))
            return self.located(source, [0], first_row, training)
        if isinstance(source, Frame):
            return self.located(source, self._locate(source, owner, training), first_row, training)
        self._require_width(source.shape[1], owner)
        if self.needs_frame:
            raise InputError(
                f"{owner} was fitted on columns that are not all numbers, so it cannot read a sparse matrix. "
                "Pass a data frame with the columns it was fitted on."
            )
        if self.named:
            self._warn_positional("X does not have valid feature names, but", owner, "with")
        return source

    def _require_bounded_terms(self, dense: Matrix, first_row: int) -> None:
        if found := first_unusable(dense):
            term = self.terms[self.term_map.dense[found[1]]]
            raise InputError(
                f"The basis term {term.name!r} is too large to compute with in "
                + row(first_row + found[0])
                + ": "
                "it overflows towards infinity. Rescale its columns, or use a lower degree.",
                kind="too-large",
                column=term.columns[0],
            )

    @cached_property
    def _offset(self) -> OffsetColumn | FormulaOffset | None:
        groups = (*(self.columns or ()), *self.derived)
        return next((group for group in groups if isinstance(group, OffsetColumn | FormulaOffset)), None)

    @cached_property
    def needs_frame(self) -> bool:
        """Whether even an array is read column by column."""
        plain = ("number", "boolean")
        others = (not isinstance(c, NumericColumn) or c.unit not in plain for c in self.columns or ())
        return bool(self.derived or self.formula) or any(others)

    @cached_property
    def reads_texts(self) -> bool:
        """Whether X may be texts without a frame."""
        return self.n_columns == 1 and self.source_columns[0].holds in ("text", "categorical")

    def _numeric_name(self, position: int) -> str:
        return f"x{position}" if self.columns is None else self.numeric_columns[position].name

    def _locate(self, frame: Frame, owner: str, training: bool) -> list[int]:
        in_order = list(range(self.n_columns))
        if self.column_names is not None and frame.named:
            return locate_columns(frame, self.column_names, quiet=training, spare=self.spare_keys)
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
        warn(
            f"{opening} {owner} was fitted {how} feature names. The columns were taken by position{order}.",
            kind="by-position",
        )

    def _require_width(self, width: int, owner: str) -> None:
        if width != self.n_columns:
            names = f": {listing(self.column_names)}" if self.column_names else ""
            raise InputError(
                option("X")
                + f" has {width} features, but {owner} is expecting {self.n_columns} features as input. "
                f"Pass the columns that it was fitted on{names}."
            )


def require_finite(block: Block, encoding: Encoding, first_row: int = 0) -> None:
    """Name the first NaN, infinite or huge cell of a block that was encoded without looking at its values.

    Only a plain matrix is ever left unchecked, and its block is one part that holds numbers.
    """
    if len(block.spans) == 1 and encoding.n_numeric:
        matrix = block.stored()
        require_usable(matrix, lambda j: encoding.terms[j].name if encoding.columns else f"x{j}", first_row)
