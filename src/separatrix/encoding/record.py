"""What the saved parts of an encoding share: comparison by value, and terms."""

from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np

Role: TypeAlias = Literal["number", "boolean", "date", "duration", "indicator", "basis", "level", "word"]

MISSING = "(missing)"


@dataclass(frozen=True, eq=False)
class Record:
    """A frozen dataclass that compares its arrays by value and pickles without its caches."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Record) or type(other) is not type(self):
            return False
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self) if f.compare)
        return all(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b for a, b in pairs)


@dataclass(frozen=True, slots=True)
class Term:
    """One column of the encoded matrix, and so one coefficient.

    ``columns`` are the source columns it is made from (several only for a basis term), and ``value`` is
    the level or word that it stands for.
    """

    name: str
    columns: tuple[str, ...]
    role: Role
    value: str | None = None

    @property
    def column(self) -> str:
        """The source column's name; for a basis term over several, their names separated by commas."""
        return ", ".join(self.columns)


def require(condition: object, problem: str) -> None:
    """Refuse fields that contradict each other, as a damaged model file would give."""
    if not condition:
        raise ValueError(f"inconsistent encoding: {problem}")
