"""Class labels as values that other systems have types for."""

from typing import TypeAlias

from separatrix.core.arrays import Array
from separatrix.encoding.cells import spell

Labels: TypeAlias = list[bool] | list[int] | list[float] | list[str]


def plain_labels(classes: Array) -> Labels:
    """Booleans, 64-bit integers or floats if all the labels are such, else their text."""
    labels = (classes.astype("M8[us]") if classes.dtype.kind == "M" else classes).tolist()
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = [int(label) for label in labels]  # as the command line writes them
    if {type(label) for label in labels} in ({bool}, {int}, {float}) and all(abs(n) < 2**63 for n in labels):
        return list(labels)
    return [spell(label) for label in labels]
