"""Finding known columns, levels and labels among new ones that may be spelled a little differently."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option
from separatrix.core.spelling import fold, listing, nearest
from separatrix.encoding.cells import spell, spell_each
from separatrix.encoding.inputs import Frame

_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_POINT_ZERO = re.compile(r"(-?\d+)\.0+")
_TRUTH = {"true": Decimal(1), "false": Decimal(0)}
_OTHER_WORD = {"True": "yes", "False": "no"}  # the reader makes booleans of these words


class Spellings:
    """Known spellings, searched exactly first and then loosely. A loose match must be the only one.

    >>> known = Spellings(["1", "New York"])
    >>> known.find(1.0), known.find("new york "), known.find("Paris")
    ((0, True), (1, False), (None, False))
    """

    def __init__(self, known: Sequence[str]) -> None:
        self.known = known
        self._exact = dict(zip(known, range(len(known)), strict=True))

    def find_each(self, values: Sequence[Any]) -> tuple[list[int | None], list[int]]:
        """The position of each value, and which of the values are not beyond doubt the same."""
        positions, doubted = list(map(self._exact.get, spell_each(values))), []
        for at in [at for at, found in enumerate(positions) if found is None]:
            positions[at], is_same = self.find(values[at])
            if not is_same:
                doubted.append(at)
        return positions, doubted

    def find(self, value: Any) -> tuple[int | None, bool]:
        """The position of a value, and whether it is beyond doubt the same value."""
        text = spell(value)
        if text in self._exact:
            return self._exact[text], True
        if (whole := _POINT_ZERO.fullmatch(text)) and whole[1] in self._exact:
            return self._exact[whole[1]], True
        position = self._folded.get(fold(text))
        # Two texts such as "007" and "7" are different codes. A number, though, has lost its spelling.
        if position is None and (not isinstance(value, str) or fold(text) in _TRUTH or text in ("0", "1")):
            position = self._valued.get(_value_of(text))
        if position is None and text in _OTHER_WORD:
            position = self._folded.get(_OTHER_WORD[text])
        return position, position is not None and self.known[position] == f"{text}.0"

    @cached_property
    def _folded(self) -> dict[Hashable, int]:
        return self._unambiguous(fold)

    @cached_property
    def _valued(self) -> dict[Hashable, int]:
        return self._unambiguous(_value_of)

    def _unambiguous(self, key: Callable[[str], Hashable]) -> dict[Hashable, int]:
        keys = [key(text) for text in self.known]
        counts = Counter(keys)
        return {key: position for position, key in enumerate(keys) if key is not None and counts[key] == 1}


def _value_of(text: str) -> Decimal | None:
    text = text.strip().lower()
    return Decimal(text) if _NUMERAL.fullmatch(text) else _TRUTH.get(text)


def respelling(where: str, pairs: Sequence[tuple[object, object]]) -> str:
    """The sentence that says which spellings were taken for which known ones."""
    shown = ", ".join(f"{given!r} as {known!r}" for given, known in pairs[:8])
    more = f" and {len(pairs) - 8:,} more" if len(pairs) > 8 else ""
    return where + f" that differ only in case, spacing or form were matched: read {shown}{more}."


def warn_respelled(where: str, pairs: Sequence[tuple[object, object]]) -> None:
    """Give the ``respelling`` of any pairs as a warning."""
    if pairs:
        warn(respelling(where, pairs), kind="respelled")


def locate_columns(
    frame: Frame, wanted: Sequence[str], *, quiet: bool, spare: Collection[str] = ()
) -> list[int]:
    """Where each wanted column is in the frame. Other columns are ignored, and absent ones are an error."""
    if frame.names is frame.labels and frame.names == list(wanted):
        return list(range(len(wanted)))
    exact = {name: position for position, name in enumerate(frame.names)}
    found = {name: exact[name] for name in wanted if name in exact}
    if len(found) < len(wanted):
        others = [name for name in frame.names if name not in found]
        spellings, respelled = Spellings(others), []
        rivals = Counter(fold(name) for name in wanted if name not in found)
        for name in wanted:
            position = None if name in found or rivals[fold(name)] > 1 else spellings.find(name)[0]
            if position is not None:
                found[name] = exact[others[position]]
                respelled.append((others[position], name))
        if absent := [name for name in wanted if name not in found]:
            raise InputError(
                f"The data lacks the column(s) {listing(absent)}, which the model was fitted on. "
                f"{suggestion(absent[0], others)}Add or rename them.",
                kind="absent-column",
                column=absent[0],
            )
        warn_respelled("Column names", respelled)
    positions = [found[name] for name in wanted]
    if not quiet:
        warn_repeated(frame, positions)
        left = sorted(set(range(len(frame.names))) - set(positions)) if frame.is_records else []
        if unknown := [frame.names[at] for at in left if frame.names[at] not in spare]:
            warn(
                f"The model has no column for the key(s) {listing(unknown)}, so they were ignored.",
                kind="unknown-column",
                column=unknown[0],
            )
    return positions


def warn_repeated(frame: Frame, used: Iterable[int]) -> None:
    """Say so when a column in use shares its name with another."""
    if frame.names != frame.labels:
        counts = Counter(frame.labels)
        if repeated := [frame.names[position] for position in used if counts[frame.labels[position]] > 1]:
            warn(
                f"Some columns share a name, so their order tells them apart: using {listing(repeated)}.",
                kind="repeated-names",
                column=repeated[0],
            )


def chosen_columns(frame: Frame, chosen: Sequence[str | int], argument: str) -> set[int]:
    """The positions of the columns that an option lists. An integer is a position unless it is a name."""
    spellings, positions, width = Spellings(frame.names), set(), frame.shape[1]
    for column in chosen:
        position, same = spellings.find(str(column))
        if isinstance(column, int) and not same:
            position, same = (column % width if -width <= column < width else None), True
        if position is None:
            raise InputError(
                option(argument)
                + f" lists {column!r}, which is not a column. {suggestion(str(column), frame.names)}"
                f"The {width} columns are {listing(frame.names)}.",
                kind="unknown-column",
                column=str(column),
            )
        if not same:
            warn_respelled("Column names", [(column, frame.names[position])])
        positions.add(position)
    return positions


def suggestion(name: str, names: Sequence[str]) -> str:
    """A sentence with the nearest name, if one is near."""
    return "".join(f"The nearest name to {name!r} is {close!r}. " for close in nearest(name, names))
