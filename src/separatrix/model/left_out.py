"""The record of the rows that a complete-case fit left out."""

from collections import Counter
from dataclasses import dataclass

_MOST_NAMED = 10


@dataclass(frozen=True)
class LeftOut:
    """How many ``rows`` had a gap, and how many of them each column's gaps account for. None is false.

    >>> (LeftOut(3, (("age", 2), ("dose", 2))) + LeftOut(1, (("dose", 1),))).note
    "Left out 4 rows with a gap: 3 in 'dose', 2 in 'age'."
    """

    rows: int = 0
    columns: tuple[tuple[str, int], ...] = ()

    def __post_init__(self) -> None:
        if not all(type(count) is int and 0 < count <= self.rows for _, count in self.columns):
            raise ValueError("the gaps do not match the rows left out")

    def __bool__(self) -> bool:
        return self.rows > 0

    def __add__(self, other: "LeftOut") -> "LeftOut":
        counts = Counter(dict(self.columns)) + Counter(dict(other.columns))
        return LeftOut(self.rows + other.rows, tuple(counts.items()))

    @property
    def note(self) -> str:
        """How many rows, and why."""
        ranked = sorted(self.columns, key=lambda entry: (-entry[1], entry[0]))
        counts = [f"{count:,} in {name!r}" for name, count in ranked[:_MOST_NAMED]]
        if len(ranked) > _MOST_NAMED:
            counts.append(f"and more in {len(ranked) - _MOST_NAMED:,} other columns")
        why = f": {', '.join(counts)}" if counts else ""
        return f"Left out {self.rows:,} row{'s' * (self.rows != 1)} with a gap{why}."
