"""Which columns a caller wants from a file, and in what role."""

from collections.abc import Sequence
from dataclasses import dataclass

from separatrix.core.column_format import ColumnFormat, Kind
from separatrix.core.errors import InputError
from separatrix.core.spelling import fold, listing, nearest
from separatrix.tables.names import find_column, find_columns
from separatrix.tables.sources import Source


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


def select(request: Request, available: Sequence[str], source: Source) -> Selection:
    """Match the request with the names that a file has."""
    exact = set(available)

    def find(name: str) -> str:
        return name if name in exact else find_column(name, available, file=source.name, notice=source.notice)

    def find_all(lists: Sequence[str], strict: bool = True) -> list[str]:
        return find_columns(lists, available, file=source.name, notice=source.notice, strict=strict)

    target = None if request.target is None else find(request.target)
    forced: dict[str, Kind] = dict.fromkeys(find_all(source.options.categorical), "category")
    for column in find_all(source.options.text):
        if forced.setdefault(column, "text") != "text":
            raise InputError(f"Column {column!r} was named as both categorical and text. Choose one.")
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
        chosen = exact
    chosen = (chosen - set(find_all(request.ignore))) | {target or "", *find_all(request.optional, False)}
    order = dict.fromkeys([*saved, *(column for column in available if column in chosen)])
    wanted = [
        Wanted(saved[c].name if c in saved else c, c, saved.get(c), forced.get(c), c == target) for c in order
    ]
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
            "Add or rename columns, so that they are as in training."
        )


def absent(names: Sequence[str], available: Sequence[str]) -> list[str]:
    """The names that match none of the available ones."""
    folded = set(map(fold, available))
    return [name for name in dict.fromkeys(names) if fold(name) not in folded]
