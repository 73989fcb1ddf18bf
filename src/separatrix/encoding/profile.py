"""Learning an encoding, from all the data at once or from parts whose profiles are added up."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import Block
from separatrix.blocks.moments import Moments
from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import either, option
from separatrix.core.spelling import listing
from separatrix.encoding.basis import learn_basis
from separatrix.encoding.cells import Numbers, Unit, placeholder_date
from separatrix.encoding.column import Column, Counts
from separatrix.encoding.encoding import Encoding
from separatrix.encoding.inputs import Frame, Matrix, Texts, one_entry_a_cell, read_input
from separatrix.encoding.levels import CategoricalColumn, LevelCounts
from separatrix.encoding.matching import chosen_columns, warn_repeated
from separatrix.encoding.numeric import Imputation, NumericColumn, OffsetColumn, measure
from separatrix.encoding.options import EncodingOptions
from separatrix.encoding.text import WordCounts

# How each kind of column that is neither numeric nor text is learned.
_COUNTS: dict[str, type[Counts]] = {"categorical": LevelCounts, "offset": OffsetColumn}


@dataclass(frozen=True)
class ColumnProfile:
    """What some rows show about the columns. Profiles of the parts add up to that of the whole.

    ``kinds`` is None for a plain matrix. Otherwise it maps each column's name to a numeric unit, to the
    kind of its ``counts``, or to "empty" while no value has shown what the column holds.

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
    counts: dict[str, Counts] = field(default_factory=dict)
    # Columns that became categorical because of their type, without the user asking.
    presumed: frozenset[str] = frozenset()
    placeholders: dict[str, str] = field(default_factory=dict)  # a date far from its column's others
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
            counts=_add_by_name(self.counts, other.counts),
            presumed=self.presumed | other.presumed,
            placeholders=self.placeholders | other.placeholders,
        )

    def encoding(self) -> Encoding:
        """The encoding of all the rows profiled."""
        if not self.rows:
            raise InputError(
                option("X")
                + f" has 0 sample(s) (shape=(0, {self.n_columns})). A model needs rows to learn from."
            )
        columns, moments = None if self.kinds is None else self._columns(self.kinds), self.moments
        plain = Encoding(self.n_columns, columns, self.named, numbers_first=self.options.numbers_first)
        if moments is None:
            return plain
        if columns is not None:
            moments = moments.take(np.flatnonzero([isinstance(column, NumericColumn) for column in columns]))
        indicate, basis = self.options.missing != "error", self.options.basis
        return replace(
            plain,
            imputation=Imputation(moments.means, np.flatnonzero(moments.missing)) if indicate else None,
            basis=None if basis is None else learn_basis(basis, moments, self.numbers),
        )

    def _columns(self, kinds: dict[str, str]) -> tuple[Column, ...]:
        columns: list[Column] = []
        seen: set[str] = set()
        for name, date in self.placeholders.items():
            _warn_of_placeholder(name, date)
        for position, (name, kind) in enumerate(kinds.items()):
            if (counts := self.counts.get(name)) is None:
                columns.append(NumericColumn(name, "number" if kind == "empty" else kind))
                continue
            if isinstance(counts, LevelCounts):
                if self.moments is not None:  # parts in which the column was empty counted it as numeric
                    counts = replace(counts, missing=counts.missing + float(self.moments.missing[position]))
                if name in self.presumed and not counts.deserves_levels(self.rows):
                    columns.append(CategoricalColumn.unused(name))
                    continue
            is_free = name in self.options.unpenalised or position in self.options.unpenalised
            options = replace(self.options, reference="all") if is_free else self.options
            columns.append(counts.column(options, kind not in seen))
            seen.add(kind)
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


def _warn_of_placeholder(name: str, date: str) -> None:
    warn(
        f"Column {name!r} has {date}, so far from its other dates that it will hide their effect. If it "
        "stands for no date, " + either("make it a missing value.", f"use --missing-values {date}."),
        kind="placeholder-date",
        column=name,
    )


def _common_kind(name: str, first: str, second: str) -> str:
    kinds = {first, second} - {"empty"}
    if kinds == {"number", "boolean"}:
        return "number"
    if len(kinds) > 1:
        raise InputError(
            f"Column {name!r} is {first} in one part of the data and {second} in another. "
            "Give it one type in every part, or pass " + option("categorical", [name]) + ".",
            kind="mixed-types",
            column=name,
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
    encoding, source = _learned(X, weights, options)
    if isinstance(source, Frame):
        return encoding, encoding.encode_frame(encoding.located(source, range(source.shape[1]), 0, True))
    return encoding, encoding.encode_numbers(source, 0, check=False, training=True)


def learn_encoding_only(X: Any, weights: Floats | None, options: EncodingOptions) -> tuple[Encoding, int]:
    """The encoding and the number of rows, for rows that will be encoded a few at a time."""
    encoding, source = _learned(X, weights, options)
    return encoding, source.shape[0]


def _learned(X: Any, weights: Floats | None, options: EncodingOptions) -> tuple[Encoding, Matrix | Frame]:
    source = _read(X, weights, options)
    return _profile(source, weights, options, 0, is_whole=True).encoding(), source


def _read(X: Any, weights: Floats | None, options: EncodingOptions) -> Matrix | Frame:
    by_column = any(options.chosen.values())
    source = read_input(X, by_column=by_column)
    if isinstance(source, Texts):  # it goes by the name that the options give it
        names = [name for name in (*options.text, *options.categorical) if isinstance(name, str)]
        source = Texts(source.source, names[0]) if names else source
    rows, width = source.shape
    if not width:
        raise InputError(
            option("X")
            + f" has no columns: found 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required."
        )
    if weights is not None and len(weights) != rows:
        raise InputError(
            f"X has {rows:,} rows but "
            + option("sample_weight")
            + f" has {len(weights):,}. Give one weight a row."
        )
    if by_column and sp.issparse(source):
        raise InputError(
            "A sparse X holds only numbers. For categorical or text columns, or an offset, pass a data frame."
        )
    return source if options.missing == "error" and options.basis is None else one_entry_a_cell(source)


def _profile(
    source: Matrix | Frame,
    weights: Floats | None,
    options: EncodingOptions,
    first_row: int,
    *,
    is_whole: bool = False,
) -> ColumnProfile:
    profile = ColumnProfile(options, *source.shape)
    units: list[tuple[int, Unit]] = []
    if isinstance(source, Frame):
        profile, units = _profile_frame(source, weights, profile, first_row, is_whole)
    if (idle := options.word_options) and "text" not in (profile.kinds or {}).values():
        raise InputError(
            option(next(iter(idle))) + " is for text columns. Name those with " + option("text") + "."
        )
    if options.missing == "error" and options.basis is None:
        return profile
    matrix = source.numbers(units, first_row) if isinstance(source, Frame) else source
    moments = measure(matrix, weights)
    if isinstance(source, Frame):
        moments = moments.placed(np.array([position for position, _ in units], np.intp), profile.n_columns)
    return replace(profile, moments=moments, numbers=None if options.mergeable else (matrix, weights))


def _profile_frame(
    frame: Frame, weights: Floats | None, blank: ColumnProfile, first_row: int, is_whole: bool
) -> tuple[ColumnProfile, list[tuple[int, Unit]]]:
    """The kinds and counts of a frame, and the positions and units of its numeric columns."""
    chosen = chosen_kinds(frame, blank.options)
    warn_repeated(frame, range(frame.shape[1]))
    kinds: dict[str, str] = {}
    placeholders = {}
    counts: dict[str, Counts] = {}
    units, presumed = [], set()
    for position, name in enumerate(frame.names):
        if position not in chosen and isinstance(cells := frame.infer(position, first_row), Numbers):
            empty = np.isnan(cells.values[:1]).all() and np.isnan(cells.values).all()
            kinds[name] = "empty" if empty else cells.unit
            units.append((position, cells.unit))
            if cells.unit == "date" and (date := placeholder_date(cells.values)):
                placeholders[name] = date
            continue
        if position not in chosen:
            presumed.add(name)
        kinds[name] = chosen.get(position, "categorical")
        if kinds[name] == "text":
            counts[name] = WordCounts.of(frame, position, weights, blank.options, is_whole=is_whole)
        else:
            counts[name] = _COUNTS[kinds[name]].of(frame, position, weights)
    blank = replace(blank, placeholders=placeholders)
    return replace(blank, kinds=kinds, named=frame.named, counts=counts, presumed=frozenset(presumed)), units


def chosen_kinds(frame: Frame, options: EncodingOptions) -> dict[int, str]:
    """The kind of each column, by position, that the user has named one for."""
    kinds: dict[int, str] = {}
    for kind, columns in options.chosen.items():
        positions = chosen_columns(frame, columns, kind) if columns else set()
        if both := sorted(positions & kinds.keys()):
            names = [frame.names[position] for position in both]
            raise InputError(
                f"{listing(names)} cannot be both {kinds[both[0]]} and {kind}. List each column under one.",
                column=names[0],
            )
        kinds |= dict.fromkeys(positions, kind)
    return kinds or ({0: "text"} if isinstance(frame, Texts) else {})
