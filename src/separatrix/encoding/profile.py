"""Learning an encoding, from all the data at once or from parts whose profiles are added up."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import Block
from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing
from separatrix.encoding.basis import learn_basis
from separatrix.encoding.cells import Numbers, Unit
from separatrix.encoding.encoding import Column, Encoding
from separatrix.encoding.inputs import Frame, Matrix, one_entry_a_cell, read_input
from separatrix.encoding.levels import LevelCounts
from separatrix.encoding.matching import chosen_columns, warn_repeated
from separatrix.encoding.moments import Moments, measure
from separatrix.encoding.numeric import Imputation, NumericColumn
from separatrix.encoding.options import EncodingOptions
from separatrix.encoding.text import Tokens, WordCounts

Counts = TypeVar("Counts", LevelCounts, WordCounts)


@dataclass(frozen=True)
class ColumnProfile:
    """What some rows show about the columns. Profiles of the parts add up to that of the whole.

    ``kinds`` is None for a plain matrix. Otherwise it maps each column's name to a numeric unit,
    "categorical", "text", or "empty" while no value has shown what the column holds.

    >>> options = EncodingOptions()
    >>> parts = [profile_columns({"day": [day]}, None, options) for day in ("Tue", "Mon")]
    >>> [term.name for term in (parts[0] + parts[1]).encoding().terms]
    ['day=Mon', 'day=Tue']
    """

    options: EncodingOptions
    rows: int
    n_columns: int
    moments: Moments | None = None
    kinds: dict[str, str] | None = None
    named: bool = False
    levels: dict[str, LevelCounts] = field(default_factory=dict)
    words: dict[str, WordCounts] = field(default_factory=dict)
    # Columns that became categorical because of their type, without the user asking.
    presumed: frozenset[str] = frozenset()
    # The numeric columns and the weights, kept only for a basis that needs all rows at once.
    numbers: tuple[Matrix, Floats | None] | None = None

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        self.options.require_mergeable()
        self._require_same_columns(other)
        moments, kinds = other.moments, None
        if self.kinds is not None and other.kinds is not None:
            kinds = {name: _common_kind(name, kind, other.kinds[name]) for name, kind in self.kinds.items()}
            theirs = {name: position for position, name in enumerate(other.kinds)}
            moments = moments and moments.take(np.array([theirs[name] for name in kinds]))
        return replace(
            self,
            rows=self.rows + other.rows,
            moments=self.moments + moments if self.moments and moments else None,
            kinds=kinds,
            levels=_add_by_name(self.levels, other.levels),
            words=_add_by_name(self.words, other.words),
            presumed=self.presumed | other.presumed,
        )

    def encoding(self) -> Encoding:
        """The encoding of all the rows profiled."""
        if not self.rows:
            raise InputError(
                f"X has 0 sample(s) (shape=(0, {self.n_columns})). A model needs rows to learn from."
            )
        columns, moments = None if self.kinds is None else self._columns(self.kinds), self.moments
        if moments is None:
            return Encoding(self.n_columns, columns, self.named)
        if columns is not None:
            moments = moments.take(np.flatnonzero([isinstance(column, NumericColumn) for column in columns]))
        indicate, basis = self.options.missing == "indicate", self.options.basis
        return Encoding(
            self.n_columns,
            columns,
            self.named,
            Imputation(moments.mean, np.flatnonzero(moments.missing)) if indicate else None,
            None if basis is None else learn_basis(basis, moments, self.numbers),
        )

    def _columns(self, kinds: dict[str, str]) -> tuple[Column, ...]:
        columns: list[Column] = []
        reference = self.options.reference == "all"
        for position, (name, kind) in enumerate(kinds.items()):
            if kind == "text":
                columns.append(self.words[name].column())
            elif kind == "categorical":
                counts = self.levels[name]
                if self.moments is not None:  # parts in which the column was empty counted it as numeric
                    counts = replace(counts, missing=counts.missing + float(self.moments.missing[position]))
                if name in self.presumed:
                    counts.warn_if_numbers()
                columns.append(
                    counts.column(indicate=self.options.missing == "indicate", reference=reference)
                )
                reference = self.options.reference != "none"
            else:
                columns.append(NumericColumn(name, "number" if kind == "empty" else kind))
        return tuple(columns)

    def _require_same_columns(self, other: "ColumnProfile") -> None:
        if self.options != other.options:
            raise ValueError("Profiles made with different options cannot be added.")
        odd = sorted(set(self.kinds or ()) ^ set(other.kinds or ()))
        if odd or self.n_columns != other.n_columns:
            raise InputError(
                f"Parts of the data have different columns: {self.n_columns} and {other.n_columns} of them"
                f"{f', with {listing(odd)} in only one' if odd else ''}. Give every part the same columns."
            )


def _common_kind(name: str, first: str, second: str) -> str:
    kinds = {first, second} - {"empty"}
    if kinds == {"number", "boolean"}:
        return "number"
    if len(kinds) > 1:
        raise InputError(
            f"Column {name!r} is {first} in one part of the data and {second} in another. "
            f"Give it one type in every part, or pass categorical=[{name!r}]."
        )
    return kinds.pop() if kinds else "empty"


def _add_by_name(first: dict[str, Counts], second: dict[str, Counts]) -> dict[str, Counts]:
    return first | {
        name: first[name] + counts if name in first else counts for name, counts in second.items()
    }


def profile_columns(
    X: Any, weights: Floats | None, options: EncodingOptions, first_row: int = 0
) -> ColumnProfile:
    """Profile one part of the data, which may have no rows. ``weights`` come from ``check_weights``."""
    return _profile(_read(X, weights, options), weights, options, first_row)


def learn_encoding(X: Any, weights: Floats | None, options: EncodingOptions) -> tuple[Encoding, Block]:
    """Learn the encoding of X and encode it, reading each column once.

    The values of a plain matrix under ``missing="error"`` are not looked at: see ``require_finite``.

    >>> encoding, block = learn_encoding([[0, 1], [1, 1]], None, EncodingOptions(basis="products"))
    >>> [term.name for term in encoding.terms], block.to_dense().tolist()
    (['x0', 'x1', 'x0*x1'], [[0.0, 1.0, 0.0], [1.0, 1.0, 1.0]])
    """
    source = _read(X, weights, options)
    encoding = _profile(source, weights, options, 0).encoding()
    if isinstance(source, Frame):
        return encoding, encoding.encode_frame(source, list(range(source.shape[1])), 0, training=True)
    return encoding, encoding.encode_numbers(source, 0, check=False, training=True)


def _read(X: Any, weights: Floats | None, options: EncodingOptions) -> Matrix | Frame:
    by_column = bool(options.categorical or options.text)
    source = read_input(X, by_column=by_column)
    rows, width = source.shape
    if not width:
        raise InputError(
            f"X has no columns: found 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required."
        )
    if weights is not None and len(weights) != rows:
        raise InputError(
            f"X has {rows:,} rows but sample_weight has {len(weights):,}. Give one weight a row."
        )
    if by_column and sp.issparse(source):
        raise InputError("A sparse X holds only numbers. For categorical or text columns, pass a data frame.")
    return source if options.missing == "error" and options.basis is None else one_entry_a_cell(source)


def _profile(
    source: Matrix | Frame, weights: Floats | None, options: EncodingOptions, first_row: int
) -> ColumnProfile:
    profile = ColumnProfile(options, *source.shape)
    units: list[tuple[int, Unit]] = []
    if isinstance(source, Frame):
        profile, units = _profile_frame(source, weights, profile, first_row)
    if options.missing == "error" and options.basis is None:
        return profile
    matrix = source.numbers(units, first_row) if isinstance(source, Frame) else source
    moments = measure(matrix, weights)
    if isinstance(source, Frame):
        moments = moments.placed(np.array([position for position, _ in units], np.intp), profile.n_columns)
    return replace(profile, moments=moments, numbers=None if options.mergeable else (matrix, weights))


def _profile_frame(
    frame: Frame, weights: Floats | None, blank: ColumnProfile, first_row: int
) -> tuple[ColumnProfile, list[tuple[int, Unit]]]:
    """The kinds, levels and words of a frame, and the positions and units of its numeric columns."""
    categorical = chosen_columns(frame, blank.options.categorical, "categorical")
    text = chosen_columns(frame, blank.options.text, "text")
    if both := [frame.names[position] for position in sorted(categorical & text)]:
        raise InputError(f"{listing(both)} cannot be both categorical and text. List each column under one.")
    warn_repeated(frame, range(frame.shape[1]))
    kinds, levels, words, units, presumed = {}, {}, {}, [], set()
    for position, name in enumerate(frame.names):
        if position in text:
            kinds[name], words[name] = "text", WordCounts.of(name, Tokens.of(frame, position), weights)
            continue
        cells = frame.codes(position) if position in categorical else frame.infer(position, first_row)
        if isinstance(cells, Numbers):
            empty = np.isnan(cells.values[:1]).all() and np.isnan(cells.values).all()
            kinds[name] = "empty" if empty else cells.unit
            units.append((position, cells.unit))
        else:
            kinds[name], levels[name] = "categorical", LevelCounts.of(name, cells, weights)
            if position not in categorical:
                presumed.add(name)
    found = replace(
        blank, kinds=kinds, named=frame.named, levels=levels, words=words, presumed=frozenset(presumed)
    )
    return found, units
