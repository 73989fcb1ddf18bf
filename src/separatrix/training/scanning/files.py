"""The files of a scan, opened for a fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from separatrix.core.errors import InputError, warn
from separatrix.core.messages import Row, either
from separatrix.core.spelling import listing
from separatrix.datasets import Dataset, Response
from separatrix.datasets.stream import Pipeline, Reads, StreamDataset
from separatrix.encoding import EncodingOptions
from separatrix.tables import Fingerprint, Table, find_column, find_columns
from separatrix.tables.identifiers import unnamed_indexes
from separatrix.tables.request import Request
from separatrix.tables.table import Origin, concatenated
from separatrix.training.batch import Batch, Parts, placing
from separatrix.training.rows import feature_frame, require_labelled, row_weights, with_labels
from separatrix.training.scanning.cache import Cache
from separatrix.training.scanning.parquet import parquet_pieces, require_same_columns
from separatrix.training.scanning.scan import Scan, Stamp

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
        self._filled: set[str] | None = None
        self._pieces = self._find_pieces(request)
        self.head = self._read_head()
        self.roles = _roles(scan, self.head)
        _notice_folder_columns(scan, self.roles)

    def leave_out(self, columns: Sequence[str]) -> None:
        """Stop using these columns as features."""
        self.roles = replace(self.roles, features=tuple(c for c in self.roles.features if c not in columns))

    def empty_columns(self) -> list[str]:
        """Those known to have no value in any file. Only parsing shows that before the first pass."""
        return [] if self._filled is None else [c for c in self.roles.features if c not in self._filled]

    def fingerprint(self) -> str:
        """What ``Fingerprint`` gives for the labelled rows."""
        head = with_labels(self.head)[0]
        rest = replace(head, lines=np.broadcast_to(0, self.rows - len(head)), frame=head.frame.clear())
        return Fingerprint().add(head, self.roles.features).add(rest, self.roles.features).digest()

    def batches(self, threads: int) -> Dataset[Batch]:
        self._leave_out_index()
        if not self.roles.features and self.head.sparse is None:
            raise InputError(f"No column is left to predict {self.roles.target!r} from. Add or keep some.")
        return self._dataset(list(enumerate(self._pieces)), Pipeline((partial(_batch, self.roles),)), threads)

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
        self.rows, self.unlabelled = rows, unlabelled
        require_labelled(self.scan.name, self.roles.target, rows, unlabelled)

    def _leave_out_index(self) -> None:
        """The row numbers of a table that was sorted by its labels would predict them."""
        asked = (*self.roles.categorical, *self.scan.options.text)
        found = [c for c in unnamed_indexes(self.head.frame) if c in self.roles.features and c not in asked]
        if found and self.scan.columns is None:
            self.leave_out(found)
            warn(
                f"Left out {listing(found)}, an unnamed index. To use it, name it in "
                + either("columns", "--features")
                + ".",
                column=found[0],
            )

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
        self._filled = cache.filled
        self.reads.count()
        try:
            return cache.parse(self.stamps, self.scan.options, request)
        except BaseException:
            cache.close()
            raise

    def _read_head(self) -> Table:
        return head_of(self._pieces)

    def _dataset(self, pieces: list[Any], pipeline: Pipeline, threads: int) -> Dataset[Batch]:
        return StreamDataset(pieces, self.reads, threads, pipeline)


def head_of(pieces: Sequence[Piece]) -> Table:
    """The first rows, through as many pieces as are typed alike. Only the first piece's know their place."""
    tables = (table for piece in pieces if len(table := piece.read()))
    head = next(tables, None) or pieces[0].read()
    while len(head) < _HEAD_ROWS and head.sparse is None and (more := next(tables, None)):
        if more.frame.schema != head.frame.schema:
            break
        head = concatenated([head, more])
    return head.filter(np.arange(len(head)) < _HEAD_ROWS)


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
            f"{target!r} is the target, so it cannot also be a feature or the weight. Take it out.",
            column=target,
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
            "To use it, "
            + either(
                "read the folder with dask.dataframe.read_parquet and pass the frame to fit.",
                "write it into the files.",
            ),
            column=lost[0],
        )


def _batch(roles: Roles, numbered: tuple[int, Piece]) -> Batch:
    index, whole = numbered[0], numbered[1].read()
    name = whole.origin.name
    require_same_columns(name, whole.frame.columns, roles.first, roles.columns)
    table, unlabelled = with_labels(whole)
    place = partial(_place, table.origin, table.lines, whole.lines)
    with placing(place, index):
        weights = row_weights(table, roles.weight, part=True)
    X = feature_frame(table, roles.features, roles.categorical) if table.sparse is None else table.sparse
    labels: Any = table.frame[roles.target]
    return Batch(X, Response(labels, weights), index, name, place, unlabelled)


def _place(origin: Origin, labelled: Any, lines: Any, row: int) -> Row:
    return Row(int(np.searchsorted(lines, labelled[row])), origin.place(int(labelled[row])))
