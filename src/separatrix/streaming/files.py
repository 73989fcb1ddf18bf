"""The files of a scan, opened for a fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from separatrix.datasets import Dataset
from separatrix.datasets.recipe import Reads, Recipe
from separatrix.datasets.stream import StreamDataset
from separatrix.encoding import EncodingOptions, check_weights
from separatrix.errors import InputError, warn
from separatrix.spelling import listing
from separatrix.streaming.batch import Batch, placing
from separatrix.streaming.cache import Cache
from separatrix.streaming.parquet import parquet_pieces, require_same_columns
from separatrix.streaming.preparation import Parts
from separatrix.streaming.scan import Scan
from separatrix.streaming.stamps import Stamp
from separatrix.tables import Fingerprint, Table, find_column, find_columns
from separatrix.tables.request import Request
from separatrix.tables.table import Origin

_HEAD_ROWS = 20_000


class Piece(Protocol):
    """Rows that can be read on their own, again and again."""

    def read(self) -> Table:
        """The typed rows."""


@dataclass(frozen=True)
class Roles:
    """The columns of the first file, and what each is for."""

    first: str
    columns: tuple[str, ...]
    target: str
    weight: str | None
    features: tuple[str, ...]
    categorical: frozenset[str]


class OpenScan(Parts):
    """A scan whose files are ready for passes. It can be fitted many times, and parses them only once.

    ``head`` holds the first rows. ``rows`` and ``unlabelled`` are known once a fit has been prepared.
    """

    def __init__(self, scan: Scan) -> None:
        self.scan, self.reads, self.rows, self.unlabelled = scan, Reads(), 0, 0
        self.stamps = [Stamp.of(path) for path in scan.paths]
        named = [*scan.options.categorical, *scan.options.text, *([scan.weight] if scan.weight else [])]
        wanted = None if scan.columns is None else [*scan.columns, *named]
        request = Request(None, scan.target, wanted, [name for name in scan.ignore if name != scan.weight])
        self._pieces = self._find_pieces(request)
        self.head = self._read_head()
        self.roles = _roles(scan, self.head)
        _notice_folder_columns(scan, self.roles)

    def leave_out(self, columns: Sequence[str]) -> None:
        """Stop using these columns as features."""
        self.roles = replace(self.roles, features=tuple(c for c in self.roles.features if c not in columns))

    def fingerprint(self) -> str:
        """What ``Fingerprint`` gives for the labelled rows."""
        head = _labelled(self.head)
        rest = replace(head, lines=np.broadcast_to(0, self.rows - len(head)), frame=head.frame.clear())
        return Fingerprint().add(head, self.roles.features).add(rest, self.roles.features).digest()

    def batches(self, threads: int) -> Dataset[Batch]:
        if not self.roles.features and self.head.sparse is None:
            raise InputError(f"No column is left to predict {self.roles.target!r} from. Add or keep some.")
        return self._dataset(list(enumerate(self._pieces)), Recipe((partial(_batch, self.roles),)), threads)

    def options(self, given: EncodingOptions) -> EncodingOptions:
        names, read = self.roles.features, self.scan.options
        categorical, text = (
            find_columns(each, names, strict=False) for each in (read.categorical, read.text)
        )
        return replace(
            given,
            categorical=tuple(dict.fromkeys([*given.categorical, *categorical])),
            text=tuple(dict.fromkeys([*given.text, *text])),
        )

    def surveyed(self, rows: int, unlabelled: int) -> None:
        self.rows, self.unlabelled, target = rows, unlabelled, self.roles.target
        if not rows:
            raise InputError(
                f"No row of {self.scan.name} has a label in column {target!r}. Check the target."
                if unlabelled
                else f"{self.scan.name} has no rows. Check the step that wrote it."
            )
        if unlabelled:
            warn(f"Left out {unlabelled:,} row{'s' * (unlabelled != 1)} with no label in column {target!r}.")

    def _find_pieces(self, request: Request) -> Sequence[Piece]:
        options = self.scan.options
        if options.format in (None, "parquet") and all(map(_is_parquet, self.stamps)):
            found = parquet_pieces(self.stamps, options, request)
            if found is not None:
                self.reads.count(found[1])
                return found[0]
        return self._parsed_pieces(request)

    def _parsed_pieces(self, request: Request) -> Sequence[Piece]:
        cache = Cache()
        self.reads.count()
        try:
            return [
                piece for stamp in self.stamps for piece in cache.parse(stamp, self.scan.options, request)
            ]
        except BaseException:
            cache.close()
            raise

    def _read_head(self) -> Table:
        return head_of(self._pieces)

    def _dataset(self, pieces: list[Any], recipe: Recipe, threads: int) -> Dataset[Batch]:
        return StreamDataset(pieces, self.reads, threads, recipe)


def head_of(pieces: Sequence[Piece]) -> Table:
    """The first rows of the first piece that has any."""
    for piece in pieces:
        if len(table := piece.read()):
            break
    return table.filter(np.arange(len(table)) < _HEAD_ROWS)


def _is_parquet(stamp: Stamp) -> bool:
    try:
        with open(stamp.path, "rb") as file:
            return file.read(4) == b"PAR1"
    except OSError as error:
        raise InputError(f"Cannot read {stamp.name}: {error.strerror}. Check the path.") from error


def _roles(scan: Scan, head: Table) -> Roles:
    columns, target = head.frame.columns, head.target or scan.target
    weight = None if scan.weight is None else find_column(scan.weight, columns, file=head.origin.name)
    chosen = find_columns(scan.columns or (), columns, strict=False)
    if target == weight or target in chosen:
        raise InputError(
            f"{target!r} is the target, so it cannot also be a feature or the weight. Take it out."
        )
    features = tuple(name for name in columns if name != target and (name != weight or name in chosen))
    categorical = frozenset(find_columns(scan.options.categorical, columns, strict=False))
    return Roles(head.origin.name, tuple(columns), target, weight, features, categorical)


def _notice_folder_columns(scan: Scan, roles: Roles) -> None:
    """Partitioned writers move a column out of the files, into folder names such as year=2024."""
    pairs = {
        tuple(part.split("=", 1)) for path in scan.paths for part in Path(path).parent.parts if "=" in part
    }
    counts = Counter(pair[0] for pair in pairs)
    lost = sorted(name for name, count in counts.items() if count > 1 and name not in roles.columns)
    if lost and scan.columns is None:
        warn(
            f"The folder names hold {listing(lost)}, which the files do not, so the model does not use that. "
            "To use it, read the folder with dask.dataframe.read_parquet and pass the frame to fit."
        )


def _labelled(table: Table) -> Table:
    labels = table.frame[table.target or ""]
    return table.filter(labels.is_not_null().to_numpy()) if labels.has_nulls() else table


def _batch(roles: Roles, numbered: tuple[int, Piece]) -> Batch:
    index, whole = numbered[0], numbered[1].read()
    name = whole.origin.name
    require_same_columns(name, whole.frame.columns, roles.first, roles.columns)
    table, weights = _labelled(whole), None
    place = partial(_place, table.origin, table.lines)
    if roles.weight is not None:
        if table.frame[roles.weight].dtype.is_temporal():
            raise InputError(f"The weight {roles.weight!r} holds dates. Name a column of numbers.")
        with placing(place):
            weights = check_weights(table.frame[roles.weight].to_numpy(), len(table), part=True)
    columns = (table.frame[feature] for feature in roles.features)
    X = pl.DataFrame([_in_numeric_order(c) if c.name in roles.categorical else c for c in columns])
    features = X if table.sparse is None else table.sparse
    return Batch(features, table.frame[roles.target], weights, index, name, place, len(whole) - len(table))


def _place(origin: Origin, lines: Any, row: int) -> str:
    return origin.place(int(lines[row]))


def _in_numeric_order(levels: pl.Series) -> pl.Series:
    """Levels 2 and 10 as integers, so that they sort as they would in a frame."""
    whole = levels.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(levels) else levels
