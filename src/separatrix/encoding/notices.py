"""Notices about cells that training did not prepare a model for. Those of many batches add up to one."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from separatrix.core.errors import warn
from separatrix.core.spelling import listing
from separatrix.encoding.matching import respelling

_SHOWN = 8
_MOST_VALUES, _OTHERS = 100_000, "(other values)"


@dataclass(frozen=True)
class CellCounts:
    """How many cells a notice is about. It travels as the warning's ``counts``.

    By ``kind``, the keys of ``cells`` are: for "unseen-levels" the levels, with None for a missing cell;
    for "respelled-levels" pairs of the given and the known spelling; for either kind of gaps the columns.

    >>> first = CellCounts("unseen-levels", "city", Counter(Oslo=2))
    >>> (first + first).cells
    Counter({'Oslo': 4})
    """

    kind: str
    column: str | None
    cells: Counter[Any]

    def __add__(self, other: "CellCounts") -> "CellCounts":
        cells = self.cells.copy()
        for key, count in other.cells.items():
            if key in cells or key is None or len(cells) < _MOST_VALUES:
                cells[key] += count
            elif self.kind == "unseen-levels":
                cells[_OTHERS] += count
        return replace(self, cells=cells)

    def warn(self) -> None:
        """Give the notice, if there are any cells."""
        if self.cells:
            warn(self._words(), kind=self.kind, column=self.column, counts=self)

    def _words(self) -> str:
        if self.kind == "respelled-levels":
            return respelling(f"Levels of column {self.column!r}", list(self.cells))
        if self.kind in ("new-gaps", "new-curve-gaps"):
            filling = "training mean" if self.kind == "new-gaps" else "average effect"
            return (
                f"Values are missing in {listing(list(self.cells))}, where training had no gaps. "
                f"The {filling} was used for {self.cells.total():,} cell(s)."
            )
        named = (("a missing value" if level is None else repr(level), n) for level, n in self.cells.items())
        unseen = sorted(named, key=lambda pair: (-pair[1], pair[0]))
        shown = ", ".join(f"{text} ({count:,} row{'s' * (count != 1)})" for text, count in unseen[:_SHOWN])
        if rest := unseen[_SHOWN:]:
            shown += f" and {len(rest):,} more ({sum(count for _, count in rest):,} rows)"
        return (
            f"Column {self.column!r} has levels not seen in training: {shown}. "
            "They were scored as the training-weighted average of the column's levels."
        )
