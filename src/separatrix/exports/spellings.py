"""The other ways in which a level may reach an export, when its column is not text."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.encoding.cells import spell
from separatrix.encoding.matching import Spellings

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:T(\d\d:\d\d:\d\d)(\.\d+)?)?")
_DURATION = re.compile(r"(?:(-?\d+) days?, )?(\d\d?):(\d\d):(\d\d)(?:\.(\d{6}))?")
_MICROSECOND = dt.timedelta(microseconds=1)


def by_text(levels: Sequence[str], zones: Sequence[str] = ("",)) -> dict[str, int]:
    """The position of each level, also as it is spelled when a number, boolean or time is cast to text.

    ``zones`` are the endings that a time in UTC may have.
    """
    found, known = {level: at for at, level in enumerate(levels)}, Spellings(levels)
    others = [f"{level}.0" for level in levels if level.lstrip("-").isdecimal()]
    for text in [*others, "true", "false", "True", "False", "0", "1"]:
        if (position := known.find(text)[0]) is not None:
            found.setdefault(text, position)
    for at, level in enumerate(levels):
        if moment := _MOMENT.fullmatch(level):
            day, time, fraction = moment[1], moment[2] or "00:00:00", moment[3] or ""
            for ending in (digits + zone for digits in (fraction, fraction.rstrip("0")) for zone in zones):
                found.setdefault(f"{day} {time}{ending}", at)
                found.setdefault(f"{day}T{time}{ending}", at)
    return found


def by_number(levels: Sequence[str]) -> Iterator[tuple[float, int]]:
    """The levels that are numbers, each with its position."""
    for at, level in enumerate(levels):
        with suppress(ValueError):
            if abs(value := float(level)) < 2**53 and spell(value) == level:
                yield value, at


def by_moment(levels: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The levels that are dates or times, in microseconds since 1970, each with its position."""
    for at, level in enumerate(levels):
        with suppress(ValueError):
            if _MOMENT.fullmatch(level):
                yield (dt.datetime.fromisoformat(level) - dt.datetime(1970, 1, 1)) // _MICROSECOND, at


def as_numbers(levels: Sequence[str]) -> tuple[Floats, Ints]:
    """The values that levels have in a numeric column, in rising order, and those levels' positions."""
    found = dict(by_number(levels)) | {
        time / 86400e6: at for time, at in (*by_moment(levels), *by_duration(levels))
    }
    found |= {float(level == "True"): at for at, level in enumerate(levels) if level in ("True", "False")}
    return np.array(sorted(found)), np.array([found[value] for value in sorted(found)], np.intp)


def by_duration(levels: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The levels that are durations or times of day, in microseconds, each with its position."""
    for at, level in enumerate(levels):
        if parts := _DURATION.fullmatch(level):
            days, hours, minutes, seconds, rest = (int(part or 0) for part in parts.groups())
            yield (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**6 + rest, at
