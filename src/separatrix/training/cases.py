"""The rows of a table that count for a formula, with their outcome, before any term is made from them."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import Fact, Option, Row
from separatrix.datasets import Response
from separatrix.encoding.cells import Cells, Numbers, spell
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.inputs import Frame, read_input
from separatrix.model.left_out import LeftOut
from separatrix.model.sample import Sample
from separatrix.training.gaps import find_gaps
from separatrix.training.inputs import comes_in_parts, indexable, take_rows
from separatrix.training.patterns import Patterns, mixed


@dataclass(frozen=True, eq=False)
class Cases:
    """The rows of the data that count, as ``X``, and their positions, ``kept``, in the ``whole``.

    ``weightless`` counts the complete rows that have no weight.
    """

    X: Any
    rows: LocatedFrame
    kept: Ints
    left_out: LeftOut
    weightless: int
    whole: LocatedFrame

    @classmethod
    def of(
        cls, X: Any, whole: LocatedFrame, columns: Sequence[str], has_weight: Bools | None = None
    ) -> "Cases":
        """The rows that have all these columns."""
        is_gapped, left_out = find_gaps(whole.frame, columns=set(columns))
        kept = np.flatnonzero(~is_gapped if has_weight is None else ~is_gapped & has_weight)
        if not len(kept):
            why = f" {left_out.note} Leave out the emptiest columns." if left_out else ""
            if not len(is_gapped):
                raise InputError("The data has no rows. Check the step that made it.", kind="no-rows")
            raise InputError(
                f"No row has weight and a value in each of the formula's columns.{why}", kind="no-rows"
            )
        X, rows = named_frame(take_rows(X, kept)) if len(kept) < len(is_gapped) else (X, whole)
        return cls(X, rows, kept, left_out, len(is_gapped) - left_out.rows - len(kept), whole)

    @contextmanager
    def placing(self, nouns: Mapping[str, str] | None = None) -> Iterator[None]:
        """Within the block, errors count rows as the data does, and call arguments by these ``nouns``."""

        def placed(fact: Fact) -> Fact | str:
            if isinstance(fact, Row):
                return Row(int(self.kept[fact.index]))
            return (nouns or {}).get(fact.name, fact) if isinstance(fact, Option) else fact

        try:
            yield
        except InputError as error:
            raise error.saying(error.message.reworded(placed)) from None


def named_frame(data: Any) -> tuple[Any, LocatedFrame]:
    """The data in a form that rows can be taken from, and its columns by name."""
    X = None if data is None or comes_in_parts(data) else indexable(data)[0]
    if X is None or not isinstance(frame := read_input(X), Frame) or not frame.named:
        raise InputError(
            f"A formula needs named columns in memory, not a {type(data).__name__}. Pass a data frame, "
            "a dict of columns, or the path of a file."
        )
    return X, LocatedFrame(frame, {name: at for at, name in enumerate(frame.names)}, 0, True, True)


@dataclass(frozen=True, eq=False)
class Observed:
    """Cases with their ``response``, and the user's own ``weights``, one for each case.

    With trials, the rows 2i and 2i + 1 of the response are the failures and successes of the case i.
    ``columns`` are those behind the terms, and with ``patterns`` the rows that agree in them are merged.
    """

    cases: Cases
    columns: Sequence[str]
    classes: Array
    response: Response
    weights: Floats | None
    patterns: Patterns | None = None

    def merged(self) -> "Observed":
        """With equal rows merged, if that saves much."""
        rows = self.cases.rows
        sources = (rows.frame.cells(rows.positions[name]) for name in self.columns)
        return replace(self, patterns=Patterns.of(self.response, sources))

    @property
    def observations(self) -> Ints:
        """For each row of the response, its case."""
        return np.arange(len(self.cases.kept)).repeat(1 if self.response.trials is None else 2)

    @cached_property
    def distinct(self) -> tuple[LocatedFrame, Response]:
        """The rows to encode, and their response: one for each pattern, or else all."""
        if self.patterns is None:
            return self.cases.rows, self.response
        first = self.patterns.first // (1 if self.response.trials is None else 2)
        rows = self.cases.rows
        return rows._replace(frame=_SomeRows(rows.frame, first)), self.patterns.merged(self.response)

    @cached_property
    def sample(self) -> Sample:
        """What a model keeps of them."""
        sample, response = Sample(self._digests(), self.cases.weightless), self.response
        if response.trials is None:
            return sample
        from scipy.special import gammaln, xlogy

        trials = response.trials[::2]
        times = np.ones(len(trials)) if self.weights is None else self.weights
        counts = response.row_weights.reshape(-1, 2) / times[:, None]
        return replace(
            sample,
            trials=float(times @ trials),
            saturated=float(times @ xlogy(counts, counts / trials[:, None]).sum(axis=1)),
            constant=float(times @ (gammaln(trials + 1) - gammaln(counts + 1).sum(axis=1))),
            observations=None if self.weights is None else float(times.sum()),
        )

    def _digests(self) -> tuple[tuple[str, str], ...]:
        """Sums of a key for each case, so that a pattern of unweighted rows can stand for them all."""
        is_plain = self.response.weights is None
        rows, response = self.distinct if is_plain else (self.cases.rows, self.response)
        times = np.uint64(1) if response.repeats is None else response.repeats.astype(np.uint64)
        weights = np.ones(1) if is_plain else response.row_weights
        keys = mixed(_word_keys(self.classes.tolist())[response.labels], _number_keys(weights))
        keys = keys if response.trials is None else keys[::2] + keys[1::2]
        digests = {"": (keys * times).sum()}
        for name in self.columns:
            cells = rows.frame.cells(rows.positions[name])
            own = (
                _number_keys(cells.values)
                if isinstance(cells, Numbers)
                else _word_keys([*cells.values, np.nan])[cells.codes]
            )
            digests[name] = (mixed(keys, own) * times).sum()
        return tuple((name, f"{int(digest):016x}") for name, digest in digests.items())


class _SomeRows(Frame):
    """Rows of a frame, of which only the columns that are read are copied, and none is coded again."""

    def __init__(self, whole: Frame, rows: Ints) -> None:
        super().__init__(None, (len(rows), whole.shape[1]), whole.names)
        self._whole, self._rows = whole, rows

    def series(self, position: int) -> Any:
        return take_rows(self._whole.series(position), self._rows)

    def cells(self, position: int) -> Cells:
        if position not in self._cells:
            cells = self._whole.cells(position)
            if isinstance(cells, Numbers):
                self._cells[position] = replace(cells, values=cells.values.take(self._rows))
            else:
                self._cells[position] = replace(cells, codes=cells.codes.take(self._rows))
        return self._cells[position]


def _number_keys(values: Array) -> Array:
    """In single precision, since readers of a file may differ in the last bit."""
    with np.errstate(over="ignore"):
        return np.asarray(
            np.where(np.isnan(values), np.nan, values).astype(np.float32).view(np.uint32).astype(np.uint64)
        )


def _word_keys(values: Sequence[Any]) -> Array:
    """A number has the same key whether it was read as one or as a level."""
    keys = [
        _number_keys(np.array([float(value)]))[0]
        if isinstance(value, int | float)
        else zlib.crc32(ascii(spell(value)).encode())
        for value in values
    ]
    return np.array(keys, np.uint64)
