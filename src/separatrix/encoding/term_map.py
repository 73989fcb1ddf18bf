"""Which terms, and so which coefficients, belong to each column of X."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing
from separatrix.encoding.basis import Basis
from separatrix.encoding.column import Column, TermGroup
from separatrix.encoding.inputs import Matrix, position_names
from separatrix.encoding.levels import CategoricalColumn
from separatrix.encoding.matching import suggestion
from separatrix.encoding.numeric import NumericColumn
from separatrix.encoding.record import MISSING, Term

SHARED = -1
"""The owner of a term that is made from several columns."""

_STORAGES = ("dense", "codes", "sparse")


class ColumnTerms(NamedTuple):
    """One column of X in the term map. ``terms`` are the positions of those that it alone makes."""

    name: str
    kind: str
    terms: Ints
    reference: str | None
    standardized: bool
    column: Column


@dataclass(frozen=True, eq=False)
class TermMap:
    """The terms of each column, looked up by its name or position.

    Terms follow the order of the columns, and those over several columns come after all. They are made in
    another order, which ``numbers_first`` keeps: numbers, indicators, dense groups, basis, levels, words.
    A formula gives its own ``sequence``, of the groups' labels.

    >>> from separatrix.encoding import EncodingOptions, learn_encoding
    >>> X = {"sex": ["m", "f", "x"], "age": [30, None, 50]}
    >>> encoding, _ = learn_encoding(X, None, EncodingOptions(missing="indicate", reference="all"))
    >>> [(entry.name, entry.terms.tolist(), entry.reference) for entry in encoding.term_map]
    [('sex', [0, 1], 'f'), ('age', [2, 3], None)]
    """

    n_columns: int
    columns: tuple[Column, ...] | None
    indicated: Ints
    expansion: Basis | None
    derived: tuple[TermGroup, ...]
    numbers_first: bool
    sequence: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return self.n_columns

    def __iter__(self) -> Iterator[ColumnTerms]:
        return map(self.__getitem__, range(self.n_columns))

    def __getitem__(self, key: str | int) -> ColumnTerms:
        at = self.position(key)
        column = NumericColumn(f"x{at}", "number") if self.columns is None else self.columns[at]
        terms, owners = self._by_owner
        own = terms[slice(*owners.searchsorted([at, at + 1]))]
        return ColumnTerms(column.name, column.kind, own, column.reference, column.standardized, column)

    def position(self, key: str | int) -> int:
        """Where a column, given by its name or position, is in X."""
        if not isinstance(key, str) and -self.n_columns <= key < self.n_columns:
            return int(key) % self.n_columns
        if not isinstance(key, str) or key not in self._positions:
            names = list(self._positions)
            raise InputError(
                f"{key!r} is not a column. {suggestion(str(key), names)}The columns are {listing(names)}.",
                kind="unknown-column",
                column=str(key),
            )
        return self._positions[key]

    @cached_property
    def width(self) -> int:
        """The number of terms."""
        return self._edges[-1]

    @property
    def numbers(self) -> Ints:
        """The term of each numeric column."""
        return self._placed(0, 1)

    @property
    def indicators(self) -> Ints:
        """The missing indicator of each numeric column that has one."""
        return self._placed(1, 2)

    @property
    def basis(self) -> Ints:
        """The basis terms, in the order in which the basis makes them."""
        return self._placed(self._basis_run, self._basis_run + 1)

    @property
    def dense(self) -> Ints:
        """The terms that are stored as numbers, in order."""
        return np.sort(self._placed(0, self._basis_run + 1))

    @cached_property
    def groups(self) -> list[tuple[TermGroup, Ints]]:
        """The columns that are not numeric and the derived groups, each with its terms."""
        runs = enumerate(self._runs, 2)
        return [(run, self._placed(at, at + 1)) for at, run in runs if run is not None]

    def labelled(self, label: str) -> Ints:
        """The terms that one term of a formula, such as ``age:race``, stands for."""
        found = (terms for group, terms in self.groups if group.width and group.label == label)
        terms = next(found, None)
        return self.numbers[self._numeric == self.position(label)] if terms is None else terms

    def levels(self) -> list[tuple[CategoricalColumn, Ints]]:
        """Each categorical column with the terms of its levels."""
        return [(group, terms) for group, terms in self.groups if isinstance(group, CategoricalColumn)]

    @cached_property
    def owners(self) -> Ints:
        """For each term, the position of its column, or ``SHARED``."""
        return self._made_owners if self._order is None else self._made_owners[self._order]

    @cached_property
    def standardized(self) -> Bools:
        """Which terms are measurements, to be scaled by ``standardize=True``."""
        flags = np.ones(self.width, bool)
        flags[self.indicators] = False
        for group, terms in self.groups:
            flags[terms] = group.standardized
        return flags

    @cached_property
    def shares(self) -> Matrix:
        """Each column's share of each term, sparse (terms, columns). A term's columns share it equally."""
        owned = np.flatnonzero(self.owners != SHARED)
        pairs = [
            (term, self._positions[name])
            for term in np.flatnonzero(self.owners == SHARED).tolist()
            for name in self.terms[term].columns
        ]
        terms, columns = np.vstack([np.c_[owned, self.owners[owned]], np.array(pairs, int).reshape(-1, 2)]).T
        return sp.csr_array((1 / np.bincount(terms)[terms], (terms, columns)), (self.width, self.n_columns))

    def column_sizes(self, coefficients: Floats) -> Floats:
        """The size of each column's effect, (outputs, columns), from coefficients (outputs, terms).

        That of a column which is one number is its coefficient without the sign. Levels and words count by
        how often they occur, so that they compare with standardised numbers however many there are.
        """
        if self.width == self.n_columns == self._edges[1]:
            return np.abs(coefficients)
        squares = np.square(coefficients)
        for group, terms in self.groups:
            squares[:, terms] = group.squared_sizes(coefficients[:, terms])
        return np.asarray(np.sqrt(squares @ self.shares))

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """What each term is. This spells out every name, which the arrays above do not."""
        columns = self.columns or [NumericColumn(name, "number") for name in position_names(self.n_columns)]
        numeric = [columns[at] for at in self._numeric.tolist()]
        names = [column.name for column in numeric]
        made = [term for column in numeric for term in column.terms()]
        made += [Term(f"{names[j]}={MISSING}", (names[j],), "indicator") for j in self.indicated.tolist()]
        for run in self._runs:
            made += run.terms() if run else self.expansion.terms(names) if self.expansion else []
        return tuple(made if self._order is None else map(made.__getitem__, self._order.tolist()))

    @cached_property
    def dense_order(self) -> Ints | None:
        """The dense terms in term order, counted as they are made; None if those are the same."""
        if self._order is None:
            return None
        order = self._placed(0, self._basis_run + 1).argsort()
        return None if _is_increasing(order) else order

    @cached_property
    def stored(self) -> tuple[Ints | slice, ...] | None:
        """The terms that are stored dense, as codes and sparse; None if they simply follow each other."""
        if self._order is None:
            return None
        first_sparse = (
            self._basis_run + 1 + sum(run is not None and run.storage == "codes" for run in self._runs)
        )
        ends = 0, self._basis_run + 1, first_sparse, len(self._edges) - 1
        return tuple(_compact(np.sort(self._placed(*ends[at : at + 2]))) for at in range(3))

    @cached_property
    def _positions(self) -> dict[str, int]:
        names = position_names(self.n_columns) if self.columns is None else [c.name for c in self.columns]
        return {name: position for position, name in enumerate(names)}

    @cached_property
    def _numeric(self) -> Ints:
        if self.columns is None:
            return np.arange(self.n_columns)
        return np.flatnonzero([isinstance(column, NumericColumn) for column in self.columns])

    def _owner(self, group: TermGroup) -> int:
        return self._positions[group.sources[0]] if len(group.sources) == 1 else SHARED

    def _rank(self, group: TermGroup) -> int:
        if self.sequence is None:
            return self._owner(group) % (len(self) + 1)
        return self.sequence.index(group.label) if group.width else 0

    @cached_property
    def _runs(self) -> list[TermGroup | None]:
        """What makes terms after the numbers and their indicators. None stands for the basis."""
        groups: list[TermGroup] = [c for c in self.columns or () if not isinstance(c, NumericColumn)]
        groups = sorted([*groups, *self.derived], key=self._rank)
        dense, codes, sparse = ([group for group in groups if group.storage == way] for way in _STORAGES)
        return [*dense, None, *codes, *sparse]

    @cached_property
    def _basis_run(self) -> int:
        return 2 + self._runs.index(None)

    @cached_property
    def _edges(self) -> list[int]:
        edges = [0, self.n_columns if self.columns is None else len(self._numeric)]
        edges.append(edges[-1] + len(self.indicated))
        for run in self._runs:
            edges.append(edges[-1] + (run.width if run else self.expansion.width if self.expansion else 0))
        return edges

    @cached_property
    def _made_owners(self) -> Ints:
        owners = [self._numeric, self._numeric[self.indicated]]
        for run in self._runs:
            if run is not None:
                owners.append(np.full(run.width, self._owner(run)))
            elif self.expansion is not None:
                owners.append(np.append(self._numeric, SHARED)[self.expansion.owners()])
        return np.concatenate(owners)

    @cached_property
    def _order(self) -> Ints | None:
        """For each term, when it is made; None if that is its position."""
        if self.numbers_first or self.width == self._edges[1]:
            return None
        ranks = self._made_owners % (len(self) + 1)
        if self.sequence is not None and self.columns is not None:
            made = [*(self.columns[at] for at in self._numeric.tolist()), *filter(None, self._runs)]
            ranks = np.repeat([self._rank(group) for group in made], [group.width for group in made])
        order = ranks.argsort(kind="stable")
        return None if _is_increasing(order) else order

    @cached_property
    def _places(self) -> Ints:
        return np.arange(self.width) if self._order is None else self._order.argsort(kind="stable")

    def _placed(self, first_run: int, last_run: int) -> Ints:
        return self._places[self._edges[first_run] : self._edges[last_run]]

    @cached_property
    def _by_owner(self) -> tuple[Ints, Ints]:
        terms = self.owners.argsort(kind="stable")
        return terms, self.owners[terms]


def _is_increasing(values: Ints) -> bool:
    return bool((values[1:] > values[:-1]).all())


def _compact(terms: Ints) -> Ints | slice:
    """Sorted terms, as a slice if they are neighbours, since that indexes without a copy."""
    is_run = len(terms) and terms[-1] - terms[0] == len(terms) - 1
    return slice(int(terms[0]), int(terms[-1]) + 1) if is_run else terms
