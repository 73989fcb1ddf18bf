"""Comparing and quoting the names that people type: columns, levels and labels."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

_OTHER_WIDTH = re.compile("[\uff00-\uffef]+")  # NFKC on all the text would also make 10² into 102


def fold(text: str) -> str:
    """The form in which spellings that differ only in case, spacing, width or accent encoding are equal."""
    if not text.isascii():
        text = _OTHER_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return "".join(unicodedata.normalize("NFC", text).casefold().split())


def nearest(text: str, known: Iterable[str], count: int = 1) -> list[str]:
    """The known spellings closest to ``text``, best first; empty when none is close."""
    by_fold = {fold(name): name for name in known}
    return [by_fold[match] for match in difflib.get_close_matches(fold(text), by_fold, count, 0.5)]


def listing(values: Sequence[object], most: int = 8) -> str:
    """Quote values for a message, cutting a long list short."""
    shown = ", ".join(repr(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
