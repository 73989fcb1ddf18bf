"""The user's X, y and weights before any encoding: rows in memory, or a source that comes in parts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Array, Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.threads import is_forked
from separatrix.datasets import Response
from separatrix.encoding import check_weights, class_factors, count_labels, encode_labels, match_labels
from separatrix.encoding.alignment import aligned, in_row_order
from separatrix.encoding.inputs import Frame, as_array, read_input
from separatrix.encoding.series import category_codes, is_from, ordered_categories
from separatrix.model.by_class import require_one_label_a_row


class InParts:
    """Marks our own sources of data that is never held whole, so that they are told without loading them."""


def is_dask(data: Any) -> bool:
    """Whether this is a Dask array, frame or series."""
    return hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None


def comes_in_parts(X: Any) -> bool:
    """Whether X is a scan or a Dask collection."""
    return isinstance(X, InParts) or is_dask(X)


def read_response(
    y: Any,
    sample_weight: Any = None,
    class_weight: Any = None,
    *,
    classes: Array | None = None,
    rows: int | None = None,
    part: bool = False,
) -> tuple[Array, Response]:
    """The classes and the response, checked against X's number of ``rows`` where that is known.

    Known ``classes`` are kept whole; otherwise they are the labels that have weight. Only a ``part`` of
    the data may have no weight at all.

    >>> classes, response = read_response(["b", "a", "b"], class_weight="balanced")
    >>> classes.tolist(), response.labels.tolist(), response.weights.tolist()
    (['a', 'b'], [1, 0, 1], [0.75, 1.5, 0.75])
    """
    weights = None
    if sample_weight is not None:
        weights = check_weights(sample_weight, length_of(y) or count_labels(y, None).rows, part=part)
    found, labels = (
        encode_labels(y, weights) if classes is None else (classes, match_labels(y, classes, weights))
    )
    response = Response(labels, weights)
    if rows is not None:
        require_one_label_a_row(labels, rows)
    if class_weight is None:
        return found, response
    response = class_weighted(found, response, class_weight)
    return present(found, response) if classes is None else (found, response)


def class_weighted(classes: Array, response: Response, class_weight: Any) -> Response:
    """The response under the user's ``class_weight``, which may be None."""
    if class_weight is None:
        return response
    return response.class_weighted(class_factors(class_weight, classes, response.totals(len(classes))))


def present(classes: Array, response: Response) -> tuple[Array, Response]:
    """Without the classes that have no weight."""
    if response.totals(len(classes)).all():
        return classes, response
    kept, labels = encode_labels(classes[response.labels], response.weights)
    return kept, replace(response, labels=labels)


def length_of(values: Any) -> int | None:
    """The number of rows, where it shows without reading them."""
    if shape := getattr(values, "shape", None):
        return int(shape[0])
    return len(values) if isinstance(values, list | tuple) else None


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """X as the user has it, with its checked response. It can stand for X, y and weights in any fit.

    ``groups`` holds each row's group or time, for folds. Where rows with a gap were dropped, ``is_kept``
    says which of the user's these are.

    >>> rows = LabelledRows.of({"age": [30, 40, 50]}, ["b", "a", "b"]).take(np.array([2, 1]))
    >>> rows.X["age"].tolist(), rows.y.tolist()
    ([50, 40], ['b', 'a'])
    """

    X: Any
    classes: Array
    response: Response
    groups: Array | None = None
    is_kept: Bools | None = None

    @classmethod
    def of(cls, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> "LabelledRows":
        """Check the user's arguments, which must be in memory."""
        if not isinstance(X, LabelledRows):
            (y, sample_weight), groups = in_row_order(X, y, sample_weight), aligned(groups, X, "groups")
            X, count = indexable(X)
            X = cls(X, *read_response(y, sample_weight, rows=count))
        rows: LabelledRows = X
        return rows if groups is None else replace(rows, groups=by_row(groups, "groups", len(rows.response)))

    @property
    def labels(self) -> Ints:
        """Each row's class code."""
        return self.response.labels

    @property
    def y(self) -> Array:
        """Each row's label."""
        return np.asarray(self.classes[self.labels])

    @property
    def weights(self) -> Floats | None:
        """Each row's weight; None when all are 1."""
        return self.response.weights

    @property
    def row_weights(self) -> Floats:
        """The weights, with ones written out."""
        return self.response.row_weights

    @property
    def totals(self) -> Floats:
        """The weight of each class."""
        return self.response.totals(len(self.classes))

    def copy_of(self, matrix: Array) -> Array:
        """One copy of X or of its encoding, for all that a model works out after X may have been changed."""
        if id(matrix) not in self.copies:
            self.copies[id(matrix)] = matrix, np.array(matrix)
        return self.copies[id(matrix)][1]

    @cached_property
    def copies(self) -> dict[int, tuple[Array, Array]]:
        """Each matrix that has been copied, with its copy, by its ``id``."""
        return {}

    def reweighted(self, factors: Floats) -> Self:
        """With each row's weight multiplied by its own factor, to change the balance of the classes."""
        return self if (factors == 1).all() else replace(self, response=self.response.reweighted(factors))

    def take(self, rows: Ints) -> Self:
        """The rows at these positions. ``classes`` stays whole."""
        groups = None if self.groups is None else self.groups[rows]
        return replace(
            self, X=take_rows(self.X, rows), response=self.response.take(rows), groups=groups, is_kept=None
        )


def by_row(values: Any, name: str, count: int) -> Array:
    """An argument that has one value for each row, as an array. Ordered categories become their ranks."""
    if ordered_categories(values) is not None:
        codes = category_codes(values)
        values = np.where(codes < 0, np.nan, codes)
    array = as_array(values, name)
    if array.shape != (count,):
        raise InputError(
            option(name) + f" has shape {array.shape}, but there are {count:,} rows. Give one value a row."
        )
    return array


def indexable(X: Any, *, by_column: bool = False) -> tuple[Any, int]:
    """X in a form that rows can be taken from, and their number. ``by_column`` is as for ``read_input``."""
    source = read_input(X, by_column=by_column)
    if not isinstance(source, Frame):
        return source, source.shape[0]
    if isinstance(source.source, list | tuple):
        names = source.names if source.named else range(source.shape[1])
        return {name: source.series(at) for at, name in enumerate(names)}, source.shape[0]
    return source.source, source.shape[0]


def take_rows(X: Any, rows: Ints) -> Any:
    """By position, from labels or an X that is ``indexable``."""
    if isinstance(X, Mapping):
        return {name: column[rows] for name, column in X.items()}
    if sp.issparse(X):
        return sp.csr_array(X)[rows]
    if is_from("polars", X, "DataFrame") and is_forked():  # it would share the columns among its threads
        return type(X)([column.gather(rows) for column in X.get_columns()])
    if is_from("pandas", X, "DataFrame", "Series"):
        return X.iloc[rows]
    if isinstance(X, list | tuple):
        return [X[at] for at in rows.tolist()]
    return X[rows] if hasattr(X, "shape") else as_array(X, "y")[rows]
