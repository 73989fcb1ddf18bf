"""A file's labels as a model's classes, and the flag that maps one to the other."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing
from separatrix.encoding import UnknownLabelsError, match_labels
from separatrix.encoding.cells import spell
from separatrix.encoding.matching import Spellings
from separatrix.encoding.series import read_codes
from separatrix.tables import Table


def class_codes(table: Table, classes: Array, mapping: dict[str, str], weights: Floats | None) -> Ints:
    """Each row's position in ``classes``. A row of no weight may have any label."""
    cells = read_codes(table.frame[table.target or ""], "the target")
    known, old, new = classes.tolist(), Spellings(list(mapping)), list(mapping.values())
    labels = np.empty(len(cells.values), object)
    for code, label in enumerate(cells.values):
        position = old.find(label)[0]
        labels[code] = _like(known[0], label) if position is None else new[position]
    totals = cells.totals(weights)[:-1]
    try:
        return match_labels(labels, classes, totals).take(cells.codes)
    except UnknownLabelsError as error:
        is_unknown = np.array([label in error.unknown for label in labels]) & (totals > 0)
        raise _unknown(error, table.place(int(is_unknown[cells.codes].argmax()))) from None


def _like(known: Any, label: Any) -> Any:
    """Where the classes are numbers, "+1" is 1 even in a column that also holds words."""
    if isinstance(label, str) and not isinstance(known, str):
        with suppress(ValueError):
            return int(label)
    return label


def _unknown(error: UnknownLabelsError, place: str) -> InputError:
    message = f"{place}: the model has never seen the label(s) {listing(error.unknown)}. "
    message += f"Its classes are {listing(error.classes)}. "
    pairs = list(error.nearest.items())[:8]
    if len(pairs) == min(len(error.unknown), 8):
        flags = " ".join(map_label_flag(old, new, error.classes) for old, new in pairs)
        return InputError(f"{message}If the nearest ones are meant, add: {flags}")
    old = error.unknown[0]
    example = map_label_flag(old, error.nearest.get(old, error.classes[0]), error.classes)
    return InputError(f"{message}Check --target, or say which class each stands for, as in: {example}")


def label_map(given: Sequence[str] | None, classes: Sequence[Any]) -> dict[str, str]:
    """Each ``--map-label OLD=NEW``, cut at the equals sign that leaves a class of the model on the right.

    Should two cuts do so, the longer class wins. An equals sign after a backslash is never the cut.

    >>> label_map(["<=50K.=<=50K", ">50K.=>50K"], ["<=50K", ">50K"])
    {'<=50K.': '<=50K', '>50K.': '>50K'}
    """
    known = [spell(label) for label in classes]
    spellings, mapping = Spellings(known), dict[str, str]()
    for pair in given or ():
        cuts = [at for at, sign in enumerate(pair) if sign == "=" and at and pair[at - 1] != "\\"]
        found = [(at, spellings.find(pair[at + 1 :].strip())[0]) for at in cuts]
        valid = [(pair[:at], known[position]) for at, position in found if position is not None]
        if not valid:
            raise InputError(
                f"--map-label {pair!r} must be OLD=NEW, where NEW is one of the classes {listing(classes)}."
            )
        old, new = valid[0][0].replace("\\=", "=").strip(), valid[0][1]
        if mapping.setdefault(old, new) != new:
            raise InputError(f"--map-label maps {old!r} to both {mapping[old]!r} and {new!r}. Keep one.")
    return mapping


def map_label_flag(old: Any, new: Any, classes: Sequence[Any]) -> str:
    """The flag that maps one label, ready to paste into a shell."""
    old, new = spell(old), spell(new)
    pair = f"{old}={new}"
    if old.endswith("\\"):
        pair = f"{old} ={new}"
    if label_map([pair], classes) != {old: new}:
        pair = old.replace("=", "\\=") + f" ={new}"
    return f"--map-label {shlex.quote(pair)}"
