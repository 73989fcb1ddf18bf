"""Reading ``--class-weight``, whose classes may themselves contain commas and equals signs."""

from collections.abc import Sequence

from separatrix.errors import InputError


def class_weights(given: Sequence[str] | None) -> str | dict[str, float] | None:
    """``--class-weight balanced``, or pairs ``CLASS=WEIGHT`` separated by commas or given one by one.

    >>> class_weights(["<=50K=1,>50K=3", "no, never=2"])
    {'<=50K': 1.0, '>50K': 3.0, 'no, never': 2.0}
    """
    if not given or list(given) == ["balanced"]:
        return "balanced" if given else None
    weights = {}
    for value in given:
        pending: list[str] = []
        for piece in value.split(","):
            pending.append(piece)
            label, sign, weight = ",".join(pending).rpartition("=")
            if sign and _is_number(weight):
                weights[label.strip()], pending = float(weight), []
        if pending:
            raise InputError(
                f"--class-weight takes 'balanced' or pairs such as 'yes=5,no=1', not {','.join(pending)!r}."
            )
    return weights


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
