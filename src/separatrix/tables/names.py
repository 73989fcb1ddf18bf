"""Naming columns, and finding the one that the user means."""

import unicodedata
from collections.abc import Callable, Sequence

from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import fold, listing, nearest
from separatrix.tables import limits
from separatrix.tables.sources import Source
from separatrix.tables.words import SPACES


def find_column(
    name: str, available: Sequence[str], *, file: str = "The table", notice: Callable[[str], None] = warn
) -> str:
    """The column that ``name`` means, forgiving case and spacing with a notice.

    >>> find_column("incme", ["age", "income"])
    Traceback (most recent call last):
    separatrix.core.errors.InputError: The table has no column 'incme'. Did you mean 'income'? ...
    """
    if name in available:
        return name
    matches = [column for column in available if fold(column) == fold(name)]
    if len(matches) == 1:
        notice(f"Column {matches[0]!r} was taken for {name!r}: they differ only in case or spacing.")
        return matches[0]
    if matches:
        raise InputError(f"{name!r} could be any of the columns {listing(matches)}. Spell it exactly.")
    close = nearest(name, available)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"{file} has no column {name!r}.{hint} Its columns are {listing(available, 20)}.")


def find_columns(
    lists: Sequence[str],
    available: Sequence[str],
    *,
    file: str = "The table",
    notice: Callable[[str], None] = warn,
    strict: bool = True,
) -> list[str]:
    """The columns in lists such as ``"a,b"``. A comma within a column's name separates nothing.

    Unless ``strict``, a name that is not ``available`` is passed over.

    >>> find_columns(["a,size, cm", "b"], ["a", "b", "size, cm"])
    ['a', 'size, cm', 'b']
    """
    if not lists:
        return []
    exact, folded, found = set(available), set(map(fold, available)), []
    longest = 1 + max((name.count(",") for name in available), default=0)
    for names in lists:
        pieces = names.split(",")
        while pieces:
            runs = [",".join(pieces[:size]).strip() for size in range(min(longest, len(pieces)), 0, -1)]
            name = next((run for run in runs if fold(run) in folded), runs[-1])
            del pieces[: name.count(",") + 1]
            if name in exact:
                found.append(name)
            elif name and (strict or fold(name) in folded):
                found.append(find_column(name, available, file=file, notice=notice))
    return list(dict.fromkeys(found))


def column_names(header: Sequence[str], source: Source) -> list[str]:
    """Clean and distinct names: a blank third one becomes ``unnamed_3``, a second ``x`` becomes ``x_2``."""
    check_width(len(header), source)
    given = [unicodedata.normalize("NFC", " ".join(cell.strip(SPACES).split())) for cell in header]
    taken, names, renamed = set(given), dict[str, None](), []
    copies: dict[str, int] = {}
    for position, cell in enumerate(given, 1):
        name = stem = cell or f"unnamed_{position}"
        while name in names or (name != cell and name in taken):
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copies[stem]}"
        if cell and name != cell:
            renamed.append(name)
        names[name] = None
    if renamed:
        source.notice(f"{source.name} repeats column names; the later ones became {listing(renamed)}.")
    return list(names)


def numbered_names(width: int) -> list[str]:
    """The names of the columns of a file that has no header."""
    return [f"column_{position}" for position in range(1, width + 1)]


def check_width(width: int, source: Source) -> None:
    if width > limits.MAX_COLUMNS:
        raise InputError(
            f"{source.name} has {width:,} columns, above the limit of {limits.MAX_COLUMNS:,}. "
            "Save data as wide as this as LIBSVM text."
        )
