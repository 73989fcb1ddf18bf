"""What a model fitted from a file remembers of that file."""

from dataclasses import dataclass

from separatrix.core.column_format import ColumnFormat


@dataclass(frozen=True)
class Source:
    """How the training file was read, so that later files are read alike.

    ``formats`` describes the columns that the model uses, and ``labels`` the target's.
    ``fingerprint`` recognises the training rows (see ``tables.Fingerprint``) and reveals none of them.
    ``positive`` is the position of the class that the user named as the one of interest.
    """

    target: str
    weight: str | None = None
    formats: tuple[ColumnFormat, ...] = ()
    labels: ColumnFormat | None = None
    fingerprint: str | None = None
    positive: int | None = None
