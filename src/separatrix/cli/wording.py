"""The facts in the library's messages, worded for people who typed flags and are looking at a file."""

import shlex
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from separatrix.core.errors import InputError
from separatrix.core.messages import Either, Fact, Message, Option, Row

# A flag is named after the argument that it sets, but for these.
_OTHER_NAMES = {
    "cv": "folds",
    "eta0": "learning_rate",
    "fit_intercept": "intercept",
    "groups": "group",
    "random_state": "seed",
    "reg_param": "shrinkage",
}
_ARRAYS = {"X": "the data", "y": "the target", "sample_weight": "the weight"}
_HYPHENATED = ("by", "kind", "loss")  # their values are our own names, not the user's text


def flag_of(name: str, value: Any = ...) -> str:
    """The flag that sets a Python argument, ready to paste into a shell. A ``value`` of ``...`` is not shown.

    >>> flag_of("max_iter"), flag_of("fit_intercept", False), flag_of("categorical", ["zip code"])
    ('--max-iter', '--no-intercept', "--categorical 'zip code'")
    """
    flag = _OTHER_NAMES.get(name, name).replace("_", "-")
    if value is ... or value is True:
        return f"--{flag}"
    if value is False or value is None:
        return f"--no-{flag}" if value is False else f"no --{flag}"
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"--{flag} {shlex.quote(text.replace('_', '-') if name in _HYPHENATED else text)}"


def as_flags(message: str) -> str:
    """A message in the command line's words.

    >>> from separatrix.core.messages import option
    >>> as_flags("Column 'C=1' has gaps. Use " + option("missing", "indicate") + ".")
    "Column 'C=1' has gaps. Use --missing indicate."
    """
    text = ""
    for part in _for_commands(message).parts:
        if not isinstance(part, Option):
            text += str(part)
        elif part.name in _ARRAYS:  # its value is the column that holds it
            noun = _ARRAYS[part.name].capitalize() if text[-2:] in ("", ". ") else _ARRAYS[part.name]
            text += noun if part.value is ... else f"{noun} {part.value!r}"
        else:
            text += flag_of(part.name, part.value)
    return text


def _for_commands(message: str) -> Message:
    return Message(message).reworded(lambda f: _for_commands(f.command) if isinstance(f, Either) else f)


@dataclass(frozen=True)
class FileTerms:
    """What a file calls the rows, the labels and the weights that the library got as arrays.

    >>> from separatrix.core.messages import option, row
    >>> terms = FileTerms(lambda index: f"line {index + 2}", "paid", None)
    >>> terms.word(option("y") + " has a gap in " + row(0))
    "The target 'paid' has a gap in line 2"
    """

    place: Callable[[int], str] | None
    target: str | None
    weight: str | None

    def word(self, message: str) -> str:
        """A message in the command line's words, with this file's lines and columns."""
        return as_flags(self._placed(message))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give this file's lines and columns to the block's warnings and its ``InputError``."""
        show = warnings.showwarning
        warnings.showwarning = lambda warning, *rest: show(self._placed(str(warning)), *rest)
        try:
            yield
        except InputError as error:
            raise error.saying(self._placed(error.message)) from None
        finally:
            warnings.showwarning = show

    def _placed(self, message: str) -> Message:
        return _for_commands(message).reworded(self._fact)

    def _fact(self, fact: Fact) -> Fact:
        if isinstance(fact, Row) and self.place:
            return Row(fact.index, fact.place or self.place(fact.index))
        columns = {"y": self.target, "sample_weight": self.weight}
        if isinstance(fact, Option) and (column := columns.get(fact.name)):
            return Option(fact.name, column)
        return fact
