"""Flags that give a number for each class, whose labels may contain commas, colons and equals signs."""

from collections.abc import Callable, Sequence
from typing import Any

from separatrix.core.errors import InputError
from separatrix.encoding.cells import spell

COSTS = "--costs takes pairs such as 'fraud=20' or 'fraud:ok=20', or a matrix such as '0,20;1,0'"
PRIOR = "--prior takes pairs such as 'fraud=0.01', or 'uniform'"


def class_weights(given: Sequence[str] | None) -> str | dict[str, float] | None:
    """``--class-weight balanced``, or pairs ``CLASS=WEIGHT`` separated by commas or given one by one.

    >>> class_weights(["<=50K=1,>50K=3", "no, never=2"])
    {'<=50K': 1.0, '>50K': 3.0, 'no, never': 2.0}
    """
    if not given or list(given) == ["balanced"]:
        return "balanced" if given else None
    return _pairs(given, "--class-weight takes 'balanced' or pairs such as 'yes=5,no=1'", lambda _: False)


def shares(given: Sequence[str], classes: Sequence[Any]) -> str | list[float] | dict[str, float]:
    """``--prior``: uniform, plain numbers, or pairs ``CLASS=SHARE``.

    >>> shares(["a=1,b=0.2"], ["a=1,b", "c"]), shares(["0.9,0.1"], [0, 1])
    ({'a=1,b': 0.2}, [0.9, 0.1])
    """
    if list(given) == ["uniform"]:
        return "uniform"
    return _numbers(",".join(given)) or _pairs(given, PRIOR, set(map(spell, classes)).__contains__)


def costs(given: Sequence[str], classes: Sequence[Any]) -> list[list[float]] | dict[Any, float]:
    """``--costs``: a matrix, or pairs ``TRUE=COST`` and ``TRUE:PREDICTED=COST``.

    >>> costs(["9:30=5,9:30:late=7"], ["9:30", "late"]), costs(["0,5;1,0"], [0, 1])
    ({'9:30': 5.0, ('9:30', 'late'): 7.0}, [[0.0, 5.0], [1.0, 0.0]])
    """
    matrix = [_numbers(row) for row in ";".join(given).split(";")]
    if all(matrix):
        if {len(matrix), *map(len, matrix)} != {len(classes)}:
            raise InputError(f"A matrix in --costs needs {len(classes)} rows of {len(classes)}. {COSTS}.")
        return matrix
    known = set(map(spell, classes))

    def key(text: str) -> str | tuple[str, str]:
        cuts = [(text[:at].strip(), text[at + 1 :].strip()) for at, sign in enumerate(text) if sign == ":"]
        if text in known or not cuts:
            return text
        return max(cuts, key=lambda cut: sum(side in known for side in cut))

    def is_known(text: str) -> bool:
        return text in known or (isinstance(cut := key(text), tuple) and known.issuperset(cut))

    return {key(text): cost for text, cost in _pairs(given, COSTS, is_known).items()}


def _pairs(given: Sequence[str], usage: str, is_known: Callable[[str], bool]) -> dict[str, float]:
    """A value is cut after every number, unless it is one pair with a known label."""
    found: dict[str, float] = {}
    for value in given:
        pending: list[str] = []
        for piece in [value] if is_known(value.rpartition("=")[0].strip()) else value.split(","):
            pending.append(piece)
            label, sign, number = ",".join(pending).rpartition("=")
            if sign and len(_numbers(number)) == 1:
                if label.strip() in found:
                    raise InputError(f"{usage}, each class once, but {label.strip()!r} comes twice.")
                found[label.strip()], pending = float(number), []
        if pending:
            raise InputError(f"{usage}, not {','.join(pending)!r}.")
    return found


def _numbers(text: str) -> list[float]:
    try:
        return [float(piece) for piece in text.split(",")]
    except ValueError:
        return []
