"""Data that is seen one batch at a time: its parts before they are encoded, and their encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from separatrix.blocks import with_kernels
from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import Row
from separatrix.datasets import Chunk, Dataset, Response
from separatrix.datasets.stream import Reads
from separatrix.encoding import Encoding, EncodingOptions, match_labels
from separatrix.encoding.inputs import read_input
from separatrix.encoding.series import is_from
from separatrix.model.left_out import LeftOut
from separatrix.training.gaps import zero_at_gaps
from separatrix.training.inputs import InParts
from separatrix.training.problem import encoded

Place = Callable[[int], Row]
"""A row of a batch as its part has it, where unlabelled rows count too, and in words for a message."""


@dataclass(frozen=True, eq=False)
class Batch:
    """One part of the data. The labels of its ``response`` are the user's own: no classes are known yet.

    ``index`` counts the parts, ``name`` is for messages, and ``place`` says where a row came from.
    """

    X: Any
    response: Response
    index: int
    name: str
    place: Place
    unlabelled: int = 0
    left_out: LeftOut = field(default_factory=LeftOut)

    def __len__(self) -> int:
        return int(self.X.shape[0])

    @property
    def y(self) -> Any:
        """The labels, in whatever holds them."""
        return self.response.labels

    def coded(self, classes: Array) -> Response:
        """The response, with each label's position among the classes."""
        return replace(self.response, labels=match_labels(self.y, classes, self.response.weights))

    def complete(self, spared: frozenset[str] = frozenset()) -> "Batch":
        """With no weight on the rows that have a gap, outside the ``spared`` columns."""
        if not len(self):
            return self
        with placing(self.place, self.index):
            needed = {*read_input(self.X).names} - spared if spared else None
            weights, left_out = zero_at_gaps(self.X, self.response.weights, needed)
        return replace(self, response=replace(self.response, weights=weights), left_out=left_out)

    def class_weighted(self, classes: Array, factors: Floats) -> "Batch":
        """With each row's weight multiplied by the factor of its class."""
        if not len(self):
            return self
        return replace(self, response=replace(self.coded(classes).class_weighted(factors), labels=self.y))


class Parts(InParts, ABC):
    """Data that holds its own labels and weights, and is only ever seen one batch at a time."""

    reads: Reads

    @abstractmethod
    def batches(self, threads: int) -> Dataset[Batch]:
        """The parts, numbered from 0."""

    def options(self, given: EncodingOptions) -> EncodingOptions:
        """The learner's options, with whatever the data adds to them."""
        return given

    def surveyed(self, rows: int, unlabelled: int) -> None:
        """Hear how many rows the first pass found."""
        if not rows:
            raise InputError("X has no rows: found 0 sample(s) while a minimum of 1 is required.")


@contextmanager
def placing(place: Place, part: int) -> Iterator[None]:
    """Within the block, errors name a row by where it came from, and remember which part that is in."""
    try:
        yield
    except InputError as error:
        if error.row is None:
            raise
        placed = _with_rows(error, lambda row: place(row.index))
        vars(placed)["part"] = part
        raise placed from None


@contextmanager
def counting_rows(rows_before: Callable[[int], int]) -> Iterator[None]:
    """Within the block, the ``row`` of a placed error is counted from the start of the whole data."""
    try:
        yield
    except InputError as error:
        if (part := vars(error).pop("part", None)) is None:
            raise
        before = rows_before(part)
        raise _with_rows(error, lambda row: Row(before + row.index, row.place)) from None


def _with_rows(error: InputError, change: Callable[[Row], Row]) -> InputError:
    return error.saying(error.message.reworded(lambda fact: change(fact) if isinstance(fact, Row) else fact))


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns batches into chunks.

    ``ends`` holds the number of rows before each batch, and then of all. ``unlabelled`` holds the number
    that each has left out.
    """

    encoding: Encoding
    classes: Array
    ends: Array
    unlabelled: list[int]
    compiled: bool = False

    def __call__(self, batch: Batch) -> Chunk | None:
        start, end = self.ends[batch.index : batch.index + 2].tolist()
        if len(batch) != end - start:
            raise InputError(
                f"{batch.name} changed between passes, from {end - start:,} rows to {len(batch):,}. "
                "Fit to data that stays the same each time it is read."
            )
        with counting_rows(lambda part: start + sum(self.unlabelled[:part])):
            return replace(self.encode(batch), start=start) if len(batch) else None

    def encode(self, batch: Batch) -> Chunk:
        """The chunk of any rows."""
        X, encoding = batch.X, self.encoding
        with placing(batch.place, batch.index):
            if is_from("polars", X, "DataFrame") and _holds_only_floats(X, encoding):
                # One copy that keeps float32, where reading by column would make two in float64.
                matrix = np.asfortranarray(X.to_numpy(order="fortran"))
                block = encoding.encode_numbers(matrix, 0, check=True, training=True)
                chunk = Chunk(block, batch.coded(self.classes))
            else:
                chunk = encoded(encoding, X, batch.coded(self.classes), training=True)
        return replace(chunk, X=with_kernels(chunk.X)) if self.compiled else chunk


def _holds_only_floats(frame: Any, encoding: Encoding) -> bool:
    names = tuple(column.name for column in encoding.numeric_columns if column.unit == "number")
    return tuple(frame.columns) == names and {str(dtype) for dtype in frame.dtypes} <= {"Float32", "Float64"}
