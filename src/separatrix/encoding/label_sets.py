"""Targets in which a row may have any number of labels."""

from collections.abc import Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Array, Bools
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option, row
from separatrix.core.spelling import listing
from separatrix.encoding.cells import spell
from separatrix.encoding.inputs import Matrix, as_array, object_array
from separatrix.encoding.labels import count_labels
from separatrix.encoding.matching import Spellings
from separatrix.encoding.series import is_from

_COLLECTIONS = (list, tuple, Set, np.ndarray)


class LabelSets(NamedTuple):
    """The ``labels``, and a sparse matrix of the rows that have each. Without names they are positions."""

    labels: Array
    marks: Matrix
    is_named: bool = True

    @staticmethod
    def of(y: Any) -> "LabelSets | None":
        """From a matrix of 0 and 1 or each row's list of labels. None if y has one label a row.

        >>> sets = LabelSets.of([["oil", "canvas"], [], ["oil"]])
        >>> sets.labels.tolist(), sets.marks.toarray().tolist()
        (['canvas', 'oil'], [[True, True], [False, False], [False, True]])
        """
        if isinstance(y, LabelSets):
            return y
        shape: tuple[int, ...] = tuple(getattr(y, "shape", None) or [])
        if len(shape) == 2:
            return _from_matrix(y) if shape[1] > 1 else None
        if not (isinstance(y, list | tuple) or len(shape) == 1) or hasattr(y, "__dask_graph__"):
            return None
        if is_from("polars", y, "Series"):
            return _from_lists(y.to_list()) if y.dtype.is_nested() else None
        present = (
            cell for cell in y if cell is not None and not (isinstance(cell, float) and np.isnan(cell))
        )
        if not isinstance(next(present, None), _COLLECTIONS):
            return None
        return _from_lists(list(y))

    def under(self, known: Array, *, quiet: bool = False) -> Bools:
        """Shape (rows, known). Labels that are not among those are left out, with a notice."""
        if not self.is_named:
            if len(self.labels) != len(known):
                raise InputError(
                    option("y") + f" has {len(self.labels):,} columns, but the model has {len(known):,} "
                    "labels. Give a column for each, in the order of classes_."
                )
            return np.asarray(self.marks.toarray())
        spellings = Spellings([spell(label) for label in known.tolist()])
        places = [spellings.find(label)[0] for label in self.labels.tolist()]
        if None in places and not quiet:
            warn_unknown_labels(self.labels[[place is None for place in places]].tolist())
        rows, labels = self.marks.nonzero()
        marks = np.zeros((self.marks.shape[0], len(known) + 1), bool)
        marks[rows, np.array([-1 if place is None else place for place in places], np.intp)[labels]] = True
        return marks[:, :-1]


def warn_unknown_labels(unknown: list[Any]) -> None:
    """Say that some true labels count for nothing."""
    warn(
        f"The model has never seen {listing(unknown)}, so those labels were left out.", kind="unknown-labels"
    )


def _from_matrix(y: Any) -> LabelSets:
    values = y if sp.issparse(y) else as_array(y, "y")
    cells = sp.csr_array(y).data if sp.issparse(y) else values.ravel()
    if odd := [
        cell for cell in set(cells.tolist()) if not (isinstance(cell, int | float) and cell in (0, 1))
    ]:
        raise InputError(
            option("y") + f" has a column for each label, so its cells must be 0 or 1, not {odd[0]!r}. Give "
            "those, or a list of labels for each row."
        )
    marks, positions = sp.csr_array(values.astype(bool)), list(range(y.shape[1]))
    if (names := list(getattr(y, "columns", positions))) == positions:
        return LabelSets(np.array(positions), marks, is_named=False)
    if len(set(map(str, names))) < len(names):
        raise InputError(option("y") + " has two columns of one name. Name each after its own label.")
    return LabelSets(np.array(list(map(str, names))), marks)


def _from_lists(lists: list[Any]) -> LabelSets | None:
    for at, labels in enumerate(lists):
        if not isinstance(labels, _COLLECTIONS):
            raise InputError(
                option("y") + " holds lists of labels, but " + row(at) + f" is {labels!r}. Give it a list, "
                "which may be empty."
            )
    cells, lengths = list(chain.from_iterable(lists)), list(map(len, lists))
    if len(set(lengths)) == 1 and not isinstance(lists[0], Set):
        if lengths[0] == 1 and not isinstance(cells[0], str):  # a column vector
            return None
        if lengths[0] > 1 and all(cell in (0, 1) for cell in cells):
            return _from_matrix(np.array(lists))
    return from_cells(cells, lengths)


def from_cells(cells: list[Any], lengths: Any) -> LabelSets:
    """From all rows' labels in one list, and how many each row has."""
    counts = count_labels(object_array(cells), None) if cells else None
    labels = sorted(counts.weights) if counts else []
    places = {label: at for at, label in enumerate(labels)}
    rows, columns = (
        np.repeat(np.arange(len(lengths)), lengths),
        np.array([places[cell] for cell in cells], int),
    )
    marks = sp.csr_array((np.ones(len(cells), bool), (rows, columns)), (len(lengths), len(labels)))
    return LabelSets(np.array(labels), marks)
