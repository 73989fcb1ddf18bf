"""Splitting irregular text into records: stray quotes, spaces before quotes, rows of any length."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from separatrix.core.errors import InputError
from separatrix.tables import limits


class Record(NamedTuple):
    line: int
    cells: list[str]


class _Lines:
    """Lines for `csv.reader`, remembering those of the current record so that they can be given back."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = iter(blocks)
        self.waiting: deque[str] = deque()
        self.taken: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        while not self.waiting:
            self.waiting.extend(line + "\n" for line in next(self._blocks).decode().split("\n")[:-1])
        self.taken.append(self.waiting.popleft())
        return self.taken[-1]


def records(blocks: Iterable[bytes], separator: str, file: str, line: int = 1) -> Iterator[Record]:
    """Yield each record with the number of its first line. A quote left open is an error."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
    lines = _Lines(blocks)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    mark = re.escape(separator)
    cell = rf'(?: *+"(?:[^"]|"")*+" *|(?! *")[^{mark}\n]*+)'
    well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*\n")
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise open_quote(file, line) from error
        taken = lines.taken
        if (len(taken) > 1 or (cells[-1:] and cells[-1].endswith("\n"))) and not well_quoted.fullmatch(
            "".join(taken)
        ):
            if separator != "\t":
                raise open_quote(file, line)
            # Tab-separated files often do no quoting at all, so the quote is part of the text.
            lines.waiting.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = taken[0][:-1].split("\t")
        yield Record(line, cells)
        line += len(taken)
        taken.clear()


def open_quote(file: str, line: int) -> InputError:
    return InputError(
        f'{file}, line {line}: a quote (") opens a cell and is not closed where the cell ends. '
        'Close it, and write a quote inside a cell twice ("").'
    )
