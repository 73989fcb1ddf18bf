"""Naming a file's columns, and finding those that a caller wants."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from separatrix.core.column_format import ColumnFormat, Kind
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import either
from separatrix.core.spelling import fold, listing, nearest
from separatrix.tables import limits
from separatrix.tables.sources import Source
from separatrix.tables.words import SPACES


@dataclass(frozen=True)
class Request:
    """The column arguments of `load_table`."""

    formats: Sequence[ColumnFormat] | None = None
    target: str | None = None
    columns: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    optional: Sequence[str] = ()

    @property
    def sparse(self) -> ColumnFormat | None:
        """The format of the features, if the model was trained on LIBSVM text."""
        return next((form for form in self.formats or () if form.kind == "sparse"), None)

    @property
    def expected(self) -> list[str]:
        """Names that the file should have."""
        named = [form.name for form in self.formats or ()]
        listed = [name for names in (*(self.columns or ()), *self.keep) for name in names.split(",")]
        return [*named, *listed, *([self.target] if self.target else [])]


@dataclass(frozen=True)
class Wanted:
    """A column to be typed."""

    name: str  # in the result, which is the model's spelling if it has one
    column: str  # in the file
    saved: ColumnFormat | None
    forced: Kind | None
    is_target: bool

    @property
    def is_words(self) -> bool:
        """Whether the cells are text whatever they look like."""
        kind = self.saved.kind if self.saved else self.forced
        return kind in ("category", "text", "empty")

    @property
    def is_numbers(self) -> bool:
        """Whether the model was trained on numbers here."""
        return self.saved is not None and self.saved.kind in ("number", "integer", "boolean")


@dataclass(frozen=True)
class Selection:
    """A request matched with a file's columns."""

    wanted: list[Wanted]
    kept: list[str]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*(wanted.column for wanted in self.wanted), *self.kept]))

    @property
    def verbatim(self) -> set[str]:
        """Columns whose spelling must survive parsing."""
        return {wanted.column for wanted in self.wanted if wanted.is_words or wanted.is_target} | {*self.kept}


def select(
    request: Request, available: Sequence[str], source: Source, index: Sequence[str] = ()
) -> Selection:
    """Match the request with the names that a file has. Those of its ``index`` must be asked for."""
    exact = set(available)

    def find(name: str) -> str:
        return name if name in exact else find_column(name, available, file=source.name, notice=source.notice)

    def find_all(lists: Sequence[str], strict: bool = True) -> list[str]:
        return find_columns(lists, available, file=source.name, notice=source.notice, strict=strict)

    target = None if request.target is None else find(request.target)
    forced: dict[str, Kind] = dict.fromkeys(find_all(source.options.categorical), "category")
    for column in find_all(source.options.text):
        if forced.setdefault(column, "text") != "text":
            raise InputError(
                f"Column {column!r} was named as both categorical and text. Choose one.", column=column
            )
    saved: dict[str, ColumnFormat] = {}
    _require_all([form.name for form in request.formats or () if form.name != request.target], exact, source)
    respelled: list[str] = []
    for form in request.formats or ():
        column = (
            form.name
            if form.name in exact
            else find_column(form.name, available, file=source.name, notice=respelled.append)
        )
        other = saved.setdefault(column, form)
        if other.name != form.name:
            raise InputError(
                f"{source.name} has one column for both {other.name!r} and {form.name!r}. Add the other."
            )
    if respelled:
        source.notice(respelled[0] + f" So were {len(respelled) - 1:,} more." * (len(respelled) > 1))
    chosen = set(find_all(request.columns or ()))
    if request.columns is None and request.formats is None:
        chosen = exact - set(index) | set(forced)
    chosen = (chosen - set(find_all(request.ignore))) | {target or "", *find_all(request.optional, False)}
    order = dict.fromkeys([*saved, *(column for column in available if column in chosen)])
    wanted = [
        Wanted(saved[c].name if c in saved else c, c, saved.get(c), forced.get(c), c == target) for c in order
    ]
    unasked = [name for name in index if name not in order and name not in find_all(request.ignore)]
    if unasked and target and request.columns is None and request.formats is None:
        source.notice(
            f"Left out {listing(unasked)}, the index of a pandas frame. To use it, name it in "
            + either("columns", "--features")
            + ".",
            column=unasked[0],
        )
    return Selection(wanted, find_all(request.keep))


def _require_all(names: Sequence[str], available: set[str], source: Source) -> None:
    """Name every column that a model needs and the file lacks, not only the first."""
    if not available.issuperset(names) and (lacking := absent(names, list(available))):
        spare = sorted(available.difference(names))
        hints = [
            f" Is {close!r} meant for {name!r}?" for name in lacking[:3] for close in nearest(name, spare)
        ]
        raise InputError(
            f"{source.name} has no column {listing(lacking, 20)}, which the model needs.{''.join(hints)} "
            "Add or rename columns, so that they are as in training.",
            column=lacking[0],
        )


def absent(names: Sequence[str], available: Sequence[str]) -> list[str]:
    """The names that match none of the available ones."""
    folded = set(map(fold, available))
    return [name for name in dict.fromkeys(names) if fold(name) not in folded]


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
        raise InputError(
            f"{name!r} could be any of the columns {listing(matches)}. Spell it exactly.", column=name
        )
    close = nearest(name, available)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(
        f"{file} has no column {name!r}.{hint} Its columns are {listing(available, 20)}.", column=name
    )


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
