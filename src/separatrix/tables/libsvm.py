"""LIBSVM text, which stays sparse: a label, then ``index:value`` pairs, on each line."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from separatrix.core.arrays import Floats, Ints
from separatrix.core.column_format import ColumnFormat
from separatrix.core.errors import InputError
from separatrix.core.memory import has_room
from separatrix.core.messages import option
from separatrix.tables import limits
from separatrix.tables.decoding import text_blocks
from separatrix.tables.request import Request, Selection, Wanted
from separatrix.tables.sources import Source, Stream
from separatrix.tables.table import Cells, Origin, Table

LABEL, FEATURES = "label", "features"
_BYTES_A_FEATURE = 200  # in a fit, even if no row has it


def read_libsvm(source: Source, stream: Stream, request: Request) -> Iterator[tuple[Cells, Selection]]:
    """Yield batches with the labels as text, and each row's indices and values as lists."""
    saved = list(request.formats or ())
    if request.columns or request.ignore or set(request.keep) - {LABEL}:
        raise InputError(
            f"{source.name} is LIBSVM text, which has no named columns to choose, ignore or keep."
        )
    if saved and not request.sparse:
        raise InputError(
            f"{source.name} is LIBSVM text, but the model was trained on named columns. Give it a table."
        )
    label = next((form for form in saved if form.kind != "sparse"), None)
    name = label.name if label else LABEL
    selection = Selection([Wanted(name, LABEL, label, None, is_target=True)], list(request.keep))
    origin, line, row = Origin(source.name, "libsvm"), 1, 0
    for block in text_blocks(source, stream):
        texts = pl.Series("text", block.decode().split("\n")[:-1], pl.String)
        cells = _parse(texts, line, row, origin)
        yield cells, selection
        line, row = line + len(texts), row + len(cells.lines)


def _parse(texts: pl.Series, first_line: int, first_row: int, origin: Origin) -> Cells:
    tokens = pl.col("text").str.replace("#.*", "").str.replace(r"\sqid:\S+", "").str.extract_all(r"\S+")
    rows = texts.to_frame().with_row_index("line", first_line).select("line", tokens=tokens)
    rows = rows.filter(pl.col("tokens").list.len() > 0).with_row_index("row", first_row)
    first = pl.col("tokens").list.first()
    has_label = ~first.str.contains(":", literal=True)
    rows = rows.select(
        "row",
        "line",
        pl.when(has_label).then(first).alias(LABEL),
        pair=pl.col("tokens").list.slice(has_label.cast(pl.Int64)),
    )
    if (several := rows.filter(pl.col(LABEL).str.contains(",", literal=True))).height:
        place = origin.cite(several["row"][0], several["line"][0])
        raise InputError(place + f" has the labels {several[LABEL][0]!r}. Give each row one label.")
    part = pl.element().str.splitn(":", 2).struct
    rows = rows.with_columns(
        indices=pl.col("pair").list.eval(part[0].cast(pl.Int64, strict=False)),
        values=pl.col("pair").list.eval(part[1].cast(pl.Float64, strict=False)),
    )
    _check_pairs(rows, origin)
    return Cells(rows.select(LABEL, "indices", "values"), rows["line"].to_numpy().astype(np.int64), origin)


def _check_pairs(rows: pl.DataFrame, origin: Origin) -> None:
    pairs = rows.filter(pl.col("pair").list.len() > 0).explode(
        "pair", "indices", "values", empty_as_null=False
    )
    index = pl.col("indices")
    faults = {
        "is not index:value with a finite value. Correct it": (
            index.is_null() | (index < 0) | ~pl.col("values").is_finite().fill_null(False)
        ),
        f"has an index above the limit of {limits.MAX_LIBSVM_INDEX:,}. Renumber the features": (
            index > limits.MAX_LIBSVM_INDEX
        ),
    }
    if len(pairs.filter((index.diff() <= 0) & (pl.col("line").diff() == 0))):
        faults["repeats an index. Give each feature once"] = ~pl.struct("line", "indices").is_first_distinct()
    for fault, condition in faults.items():
        if len(found := pairs.filter(condition)):
            raise InputError(
                origin.cite(found["row"][0], found["line"][0]) + f": {found['pair'][0][:60]!r} {fault}."
            )


@dataclass
class Extent:
    """The range of indices seen, which gives the matrix its width."""

    saved: ColumnFormat | None
    first_index: int = 1
    last_index: int = 0
    entries: int = 0
    settled: ColumnFormat | None = None

    def add(self, cells: Cells) -> None:
        indices = _flat(cells.frame["indices"])
        self.first_index = int(indices.min(initial=self.first_index))
        self.last_index = int(indices.max(initial=self.last_index))
        self.entries += len(indices)

    def attach(self, table: Table, cells: Cells, source: Source) -> Table:
        """The table with its sparse matrix. Features beyond the model's are dropped with a notice."""
        from scipy.sparse import csr_matrix

        form = self.settled = self.settled or self._format(source)
        first, width = form.first_index or 0, form.width or 0
        if self.first_index < first:
            raise InputError(
                f"{cells.origin.name} has the index 0, but the first feature was taken to be 1. Give "
                + option("zero_based", True)
                + " with every file that counts from 0, in training too."
            )
        starts = np.concatenate(
            [[0], np.cumsum(cells.frame["indices"].list.len().to_numpy(), dtype=np.int64)]
        )
        values: Floats = _flat(cells.frame["values"]).astype(np.float64)
        shape = (len(cells.lines), max(width, self.last_index + 1 - first))
        matrix = csr_matrix((values, _flat(cells.frame["indices"]) - first, starts), shape=shape)
        matrix.sort_indices()
        if shape[1] > width:
            source.notice(
                f"{source.name} has indices above {width + first - 1}, new to the model and left out."
            )
            matrix = matrix[:, :width]
        return replace(table, sparse=matrix, formats=(*table.formats, form))

    def _format(self, source: Source) -> ColumnFormat:
        given = None if source.options.zero_based is None else int(not source.options.zero_based)
        if self.saved is None:
            first = self.first_index if given is None else given
            self._require_room(width := self.last_index + 1 - first, source)
            return ColumnFormat(FEATURES, "sparse", width=width, first_index=first)
        known = self.saved.first_index if given is None else given
        if known is None and self.entries and self.first_index and self.last_index < (self.saved.width or 0):
            raise InputError(
                f"The model was fitted on a matrix, and {source.name} does not show whether its first column "
                "has the index 0, as scikit-learn writes, or 1. Use "
                + option("zero_based", True)
                + " or "
                + option("zero_based", False)
                + "."
            )
        return replace(self.saved, first_index=self.first_index if known is None else known)

    def _require_room(self, width: int, source: Source) -> None:
        if width - self.entries > limits.MAX_UNUSED_FEATURES:
            why = f"leaves more features unused than the limit of {limits.MAX_UNUSED_FEATURES:,}"
        elif not has_room(_BYTES_A_FEATURE * (width - self.entries)):
            why = f"would take {_BYTES_A_FEATURE * width / 2**30:.1f} GiB in a fit, more than is free"
        else:
            return
        raise InputError(
            f"{source.name} has only {self.entries:,} values, but an index of {self.last_index:,}, which "
            f"{why}. Number the features without gaps, or hash them into fewer.",
            kind="too-large",
        )


def _flat(lists: pl.Series) -> Ints:
    return lists.explode(empty_as_null=False).drop_nulls().to_numpy()


def densified(table: Table) -> pl.DataFrame:
    """The labels and a column for each index, for a file small enough."""
    rows, width = table.sparse.shape
    if rows * width > limits.MAX_DENSE_CELLS or width > limits.MAX_COLUMNS:
        raise InputError(
            f"{table.origin.name} would fill {rows:,} rows by {width:,} columns, above the limit of "
            f"{limits.MAX_DENSE_CELLS:,} cells or {limits.MAX_COLUMNS:,} columns for a data frame. "
            "The command line keeps it sparse, as does sklearn.datasets.load_svmlight_file."
        )
    first = table.formats[-1].first_index or 0
    names = [f"x{first + position}" for position in range(width)]
    return table.frame.hstack(pl.DataFrame(table.sparse.toarray(), names, orient="row"))
