"""What the user can say about a file."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from separatrix.core.errors import InputError
from separatrix.core.spelling import listing

FORMATS = ("csv", "tsv", "parquet", "excel", "jsonl", "libsvm")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `read_table`. ``None`` leaves the choice to the file's contents."""

    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    date_order: str | None = None
    format: str | None = None
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    missing_values: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("categorical", "text", "missing_values"):
            value = getattr(self, name)
            if value is not None:
                values = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, name, tuple(str(item) for item in values))
        _check_choice("decimal", self.decimal, (".", ","))
        _check_choice("date_order", self.date_order, ("dmy", "mdy", "ymd"))
        _check_choice("format", self.format, FORMATS)
        if self.header is not None and not isinstance(self.header, bool):
            raise InputError(f"header must be True, False or None, not {self.header!r}.")
        if self.separator is not None:
            object.__setattr__(self, "separator", _one_character(self.separator))
        if self.encoding is not None:
            object.__setattr__(self, "encoding", _codec_name(self.encoding))


def remedy(option: str, value: str) -> str:
    """Spell an option for both kinds of user.

    >>> remedy("date_order", "dmy")
    "--date-order dmy (date_order='dmy' in Python)"
    """
    typed = value if value.replace("_", "").replace("-", "").isalnum() else repr(value)
    argument = [value] if option in ("categorical", "text", "missing_values") else value
    return f"--{option.replace('_', '-')} {typed} ({option}={argument!r} in Python)"


def _check_choice(option: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        flag = option.replace("_", "-")
        raise InputError(f"--{flag} ({option}= in Python) must be one of {listing(choices)}, not {value!r}.")


def _one_character(separator: str) -> str:
    character = _SEPARATOR_NAMES.get(separator.lower(), separator)
    if len(character) != 1 or not character.isascii() or character in '"\r\n' or character.isalnum():
        raise InputError(f"The separator must be one ASCII sign, 'tab' or 'space', not {separator!r}.")
    return character


def _codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"There is no text encoding {encoding!r}. Try utf-8, utf-16, windows-1252 or gb18030."
        ) from None
    return codecs.lookup(encoding).name
