"""A table before and after its columns are typed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from separatrix.core.arrays import Bools, Ints
from separatrix.core.column_format import ColumnFormat
from separatrix.core.messages import Message, Row

TYPED_FORMATS = ("parquet", "stata", "spss", "sas", "arff")  # whose text is declared to be text


@dataclass(frozen=True)
class Origin:
    """What is known about the file that cells came from."""

    name: str
    format: str
    separator: str | None = None
    decimal: str | None = None  # the mark that the first rows prove, in any column
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # value labels, in their codes' order

    def place(self, number: int) -> str:
        """Name a line of a text file, or a row of any other."""
        return (
            f"{self.name}, {'row' if self.format in ('excel', 'json', *TYPED_FORMATS) else 'line'} {number}"
        )

    def cite(self, row: int, number: int) -> Message:
        """Mention a row of the data, counted from 0, by its `place`."""
        return Message(Row(int(row), self.place(int(number))))


def nameless(column: pl.Series) -> pl.Series:
    """Polars takes a name such as ``^a.*$`` for a pattern, even in a series' own methods."""
    return column.alias("")


@dataclass(frozen=True)
class Cells:
    """A run of rows as the file holds them: text, or the file's own types."""

    frame: pl.DataFrame
    lines: Ints
    origin: Origin
    unnamed: frozenset[str] = frozenset()
    start: int = 0  # the number of rows before these, which a survey counts

    def place(self, row: int) -> str:
        """Where a row of ``frame`` stands in the file."""
        return self.origin.place(int(self.lines[row]))

    def filter(self, keep: Bools) -> "Cells":
        return replace(self, frame=self.frame.filter(pl.Series(keep)), lines=self.lines[keep])


@dataclass(frozen=True)
class Table:
    """Typed columns, and the way back to the file.

    ``formats`` describes the columns of ``frame``, in order. ``kept`` holds the columns asked for as
    they stand in the file. ``target`` is the label column's name in ``frame``. For LIBSVM text,
    ``sparse`` is the CSR matrix of features, ``frame`` holds only the labels, and a last format of
    kind ``"sparse"`` describes the matrix.
    """

    frame: pl.DataFrame
    formats: tuple[ColumnFormat, ...]
    lines: Ints
    origin: Origin
    target: str | None = None
    kept: pl.DataFrame = field(default_factory=pl.DataFrame)
    sparse: Any = None

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        """Where a row of ``frame`` stands in the file, such as ``"loans.csv, line 12"``."""
        return self.origin.place(int(self.lines[row]))

    def slice(self, start: int, length: int) -> "Table":
        """Consecutive rows, which still know their places."""
        rows = slice(start, start + length)
        return replace(
            self,
            frame=self.frame[rows],
            lines=self.lines[rows],
            kept=self.kept[rows],
            sparse=None if self.sparse is None else self.sparse[rows],
        )

    def filter(self, keep: Bools) -> "Table":
        """The rows where ``keep`` is true, which still know their places."""
        mask = pl.Series(keep)
        return replace(
            self,
            frame=self.frame.filter(mask) if self.frame.width else self.frame,
            lines=self.lines[keep],
            kept=self.kept.filter(mask) if self.kept.width else self.kept,
            sparse=None if self.sparse is None else self.sparse[keep],
        )


def concatenated(tables: Sequence[Table]) -> Table:
    """The rows of batches that have the same columns, with the origin and formats of the first."""
    if len(tables) == 1:
        return tables[0]
    whole = replace(
        tables[0],
        frame=pl.concat([table.frame for table in tables], how="vertical_relaxed"),
        kept=pl.concat([table.kept for table in tables], how="vertical_relaxed"),
        lines=np.concatenate([table.lines for table in tables]),
    )
    if whole.sparse is None:
        return whole
    from scipy.sparse import vstack

    return replace(whole, sparse=vstack([table.sparse for table in tables], format="csr"))
