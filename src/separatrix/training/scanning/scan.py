"""Naming files to be fitted without loading them, and noticing if one changes meanwhile."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.tables import ReadOptions
from separatrix.training.inputs import InParts
from separatrix.training.scanning.folders import files_named

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Scan(InParts):
    """Files, and the parts that their columns play. Only their names are known until a fit reads them."""

    paths: tuple[str, ...]
    target: str
    weight: str | None = None
    columns: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    options: ReadOptions = ReadOptions()  # noqa: RUF009  (it is immutable)
    distributed: bool = False

    @property
    def name(self) -> str:
        """The files, for messages."""
        others = len(self.paths) - 1
        return self.paths[0] + (f" (and {others:,} more)" if others else "")

    def __array__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(
            "A scan can only be passed to fit: using it here would load it whole. Use read_table if the "
            "file fits in memory, or the command line, whose predict and evaluate read any size."
        )


def scan(
    source: PathLike | Iterable[PathLike],
    *,
    target: str,
    weight: str | None = None,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    distributed: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    date_order: str | None = None,
    format: str | None = None,
    missing_values: Sequence[str] | None = None,
    skip_rows: int | None = None,
    quote: str | None = None,
    last_year: int | None = None,
    zero_based: bool | None = None,
) -> Scan:
    """Name files that ``fit`` reads in a few passes and bounded memory, to the same optimum as in memory.

    Parameters
    ----------
    source : path, glob pattern, folder, or a list of those
        Parquet or CSV files with the same columns. A folder stands for all the files within it, except
        those whose names start with "." or "_", and those that a Delta table has deleted.
    target : str
        The column of labels. Rows without one are left out, with a warning.
    weight : str
        A column of row weights.
    columns, ignore : sequence of str
        The features to use, or to leave out. By default, all other columns but an index are features.
    distributed : bool
        Whether the workers of the current Dask ``Client`` read the files. They must see the same paths.
    separator, decimal, encoding, header, date_order, format, missing_values, skip_rows, quote
        As for ``read_table``.
    last_year, zero_based
        As for ``read_table``.

    Examples
    --------
    >>> import pathlib, tempfile, separatrix as sx
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.csv").write_text("hours,passed\\n1,no\\n2,no\\n")
    ...     _ = pathlib.Path(folder, "b.csv").write_text("hours,passed\\n3,yes\\n4,yes\\n")
    ...     model = sx.LogisticRegression().fit(sx.scan(folder, target="passed"))
    >>> model.predict({"hours": [5]}).tolist()
    ['yes']
    """
    for name, value in (("target", target), ("weight", "" if weight is None else weight)):
        if not isinstance(value, str):
            raise InputError(option(name) + f" must be the name of a column, not {type(value).__name__}.")
    options = ReadOptions(
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        header=header,
        date_order=date_order,
        format=format,
        missing_values=missing_values,
        skip_rows=skip_rows,
        quote=quote,
        last_year=last_year,
        zero_based=zero_based,
    )
    chosen = None if columns is None else _names(columns)
    return Scan(find_files(source), target, weight, chosen, _names(ignore), options, bool(distributed))


def _names(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given or ()))


def find_files(source: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    """The files that paths, patterns and folders stand for, each once and in a fixed order."""
    is_many = isinstance(source, Iterable) and not isinstance(source, str) and not hasattr(source, "read")
    entries: list[Any] = list(cast(Iterable[Any], source)) if is_many else [source]
    if not entries or not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise InputError("scan needs a path, a glob pattern, a folder or a list of those. Give one.")
    found: dict[str, str] = {}
    for entry in entries:
        for path in files_named(os.path.expanduser(entry)):
            found.setdefault(os.path.realpath(path), path)
    return tuple(found.values())


@dataclass(frozen=True)
class Stamp:
    """A file's size and the time that it was last written."""

    name: str
    path: str  # absolute, since a worker has its own current folder
    size: int
    written: int

    @classmethod
    def of(cls, name: str, path: str | None = None) -> "Stamp":
        """The file as it is now."""
        path = path or os.path.abspath(name)
        try:
            status = os.stat(path)
        except OSError as error:
            raise InputError(
                f"Cannot read {name}: {error.strerror}. It must stay in place during the fit, and on a "
                "cluster every worker must see it."
            ) from error
        return cls(name, path, status.st_size, status.st_mtime_ns)

    def require_unchanged(self) -> None:
        """Refuse to mix two versions of the file in one model."""
        if Stamp.of(self.name, self.path) != self:
            raise InputError(
                f"{self.name} changed while it was being fitted. Wait until it is written, or fit a copy."
            )
