"""Recognising the training rows when they come again, in any file format and any size of batch."""

import hashlib
from collections.abc import Sequence
from typing import Any

from separatrix.core.spelling import fold
from separatrix.encoding.cells import spell
from separatrix.tables.table import Table

_ROWS, _COLUMNS = 200, 100


class Fingerprint:
    """A digest of the number of rows and of the first ones' features, which costs the same for any file."""

    def __init__(self) -> None:
        self._rows, self._head = 0, hashlib.sha256()

    def add(self, table: Table, features: Sequence[str]) -> "Fingerprint":
        """Take in the next rows."""
        wanted = min(len(table), max(_ROWS - self._rows, 0))
        self._rows += len(table)
        for row in _first_rows(table, features[:_COLUMNS], wanted) if wanted else ():
            cells = ["" if cell is None else fold(spell(cell)) for cell in row]
            self._head.update("\t".join([*cells, "\n"]).encode())
        return self

    def digest(self) -> str:
        """Equal for equal rows in the same order."""
        return f"{self._rows}:{self._head.hexdigest()[:24]}"


def _first_rows(table: Table, features: Sequence[str], count: int) -> list[Any]:
    if table.sparse is None:
        return table.frame.head(count)[list(features)].rows()
    rows = (table.sparse[[row]] for row in range(count))
    return [row.indices[:_COLUMNS].tolist() + row.data[:_COLUMNS].tolist() for row in rows]
