"""Sentences that keep their facts, so that Python and the command line can each word them in their own way.

>>> message = "There is a gap in " + row(3) + ". Use " + option("missing", "indicate") + "."
>>> message
"There is a gap in row 3. Use missing='indicate'."
>>> message.reworded(lambda fact: f"line {fact.index + 2}" if isinstance(fact, Row) else fact)
"There is a gap in line 5. Use missing='indicate'."
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias


@dataclass(frozen=True)
class Row:
    """A row of the user's data, counted from 0. ``place`` is where a file has it, once that is known."""

    index: int
    place: str | None = None

    def __str__(self) -> str:
        return self.place or f"row {self.index}"


@dataclass(frozen=True)
class Option:
    """An argument by its Python name, such as ``max_iter`` or ``y``. A ``value`` of ``...`` is not shown."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"


@dataclass(frozen=True)
class Either:
    """Advice that is worded differently on the command line, beyond the name of an option."""

    python: str
    command: str

    def __str__(self) -> str:
        return self.python


Fact: TypeAlias = Row | Option | Either


class Message(str):
    """The words for Python. ``+``, ``join`` and ``str`` keep its ``parts``; an f-string loses them."""

    parts: tuple[str | Fact, ...]

    def __new__(cls, *parts: str | Fact) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(piece for part in parts for piece in getattr(part, "parts", (part,)))
        return message

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.parts

    def __str__(self) -> Self:
        return self  # so the text of any error or warning that holds it has the facts too

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def join(self, messages: Iterable[str]) -> "Message":
        """As ``str.join``."""
        return Message(*[part for message in messages for part in (self, message)][1:])

    def reworded(self, word: Callable[[Fact], str | Fact]) -> "Message":
        """With each fact replaced by ``word(fact)``."""
        return Message(*(part if isinstance(part, str) else word(part) for part in self.parts))


def row(index: int) -> Message:
    """A mention of a row."""
    return Message(Row(int(index)))


def option(name: str, value: Any = ...) -> Message:
    """A mention of an argument, or of one value for it."""
    return Message(Option(name, value))


def either(python: str, command: str) -> Message:
    """Words for Python, and those that replace them on the command line."""
    return Message(Either(python, command))
