"""How a file and its columns were read. The reader finds it and the model keeps it, so it loads neither."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal[
    "number", "integer", "boolean", "date", "datetime", "duration", "category", "text", "empty", "sparse"
]
LONGEST_NUMBER = 400  # characters; a longer cell is a word


@dataclass(frozen=True)
class ColumnFormat:
    """How one column was read. Saved with a model, so that later files are read alike.

    Only ``name`` and ``kind`` are needed. ``ColumnFormat(**dataclasses.asdict(format))`` survives JSON.
    """

    name: str
    kind: Kind
    decimal: str | None = None  # "." or ",", where the file showed it
    unit: str | None = None  # "%", a currency or a unit written beside the numbers
    date_order: str | None = None  # "dmy", "mdy" or "ymd", where dates were not ISO
    separator: str | None = None  # the file's: another one suggests another locale
    missing_values: tuple[str, ...] | None = None  # None stands for the usual spellings
    width: int | None = None  # the features of "sparse"; the digits of a "category" of codes such as 00123
    first_index: int | None = None  # "sparse" only: 0 or 1
    last_year: int | None = None  # of the hundred that two digits stand for; None is 2068

    def __post_init__(self) -> None:
        if self.missing_values is not None:
            object.__setattr__(self, "missing_values", tuple(self.missing_values))
        if self.decimal not in (None, ".", ",") or self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"column {self.name!r} has an unknown decimal mark or date order")
        if self.kind != "sparse" and not 0 <= (self.width or 0) <= LONGEST_NUMBER:
            raise ValueError(f"column {self.name!r} has codes of an impossible length")
        if self.last_year is not None and not 100 <= self.last_year <= 9999:
            raise ValueError(f"column {self.name!r} has an impossible last year")


@dataclass(frozen=True)
class FileFormat:
    """The reading options that a fit was given. Each applies to a later file that it suits."""

    sheet: str | None = None
    separator: str | None = None
    quote: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    missing_values: tuple[str, ...] | None = None
