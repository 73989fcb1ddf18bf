"""Dask arrays and frames as batches to fit, with their labels and weights, and as lazy predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed

from separatrix.core.arrays import Array
from separatrix.core.errors import InputError
from separatrix.core.messages import Row, option
from separatrix.datasets import Dataset, Response
from separatrix.datasets.base import Result
from separatrix.datasets.dask import DaskDataset, opaque
from separatrix.datasets.stream import Reads
from separatrix.encoding import check_weights
from separatrix.encoding.alignment import aligned
from separatrix.encoding.inputs import as_array
from separatrix.encoding.series import is_from
from separatrix.model.model import Model
from separatrix.training.batch import Batch, Parts, placing
from separatrix.training.inputs import is_dask


@dataclass
class _Partitions:
    """A collection's runs of whole rows, and their lengths where those are known."""

    blocks: list[Any]
    sizes: list[int] | None
    _index: Any = None

    def index(self, reads: Reads) -> Any:
        """The index of a frame. The same read measures it."""
        if self._index is None:
            parts = dask.compute(*(block.index for block in self.blocks))  # type: ignore[attr-defined,no-untyped-call]
            self._index, self.sizes = parts[0].append(list(parts[1:])), list(map(len, parts))
            reads.count()
        return self._index

    def measured(self, reads: Reads | None = None) -> list[int]:
        if self.sizes is None:
            self.sizes = list(dask.compute(*map(delayed(_length), self.blocks)))  # type: ignore[attr-defined,no-untyped-call]
            if reads is not None:
                reads.count()
        return self.sizes


class DaskParts(Parts):
    """X as a Dask collection. y and the weights may be collections too, or in memory."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        if y is None:
            raise InputError(
                "A classifier requires " + option("y") + " to be passed, but y is None. Pass one label a row."
            )
        self.reads = Reads()
        self._rows = _partitions(_by_whole_rows(X))
        self._labels = self._beside(self._in_order(y, X, "y"), "y")
        self._weights = self._beside(self._in_order(sample_weight, X, "sample_weight"), "sample_weight")

    def batches(self, threads: int) -> Dataset[Batch]:
        columns = zip(self._rows.blocks, self._labels, self._weights, strict=True)
        return DaskDataset(
            [delayed(_batch)(index, *blocks) for index, blocks in enumerate(columns)], self.reads
        )

    def _in_order(self, column: Any, X: Any, name: str) -> Any:
        """A column that is not part of a Dask frame, in the order of the rows of one."""
        if (
            not hasattr(X, "expr")
            or hasattr(X, "chunks")
            or hasattr(column, "divisions")
            or not np.ndim(column)
        ):
            return column
        unsorted = _index_before_sorting(X)
        if not is_from("pandas", column, "Series", "DataFrame"):
            if unsorted is not None:
                raise InputError(
                    "from_pandas sorted the rows of X by their index, and " + option(name) + " has none to "
                    "follow them by. Give it as a column of the same frame, or build X with "
                    + option("sort", False)
                    + ".",
                    kind="index-order",
                )
            return column
        if unsorted is not None and column.index.equals(unsorted):
            column = column.sort_index()
        return aligned(column, self._rows.index(self.reads), name)

    def _beside(self, column: Any, name: str) -> list[Any]:
        """The column, cut where X is."""
        rows = self._rows
        if column is None or (name == "sample_weight" and np.isscalar(column)):
            return [column] * len(rows.blocks)
        if not is_dask(column):
            values = as_array(column, name)
            if len(values.shape) == 0:
                raise InputError(option(name) + " should be a 1d array with one value a row. Pass one.")
            ends = self._ends(len(values), name)
            return [delayed(_unboxed)(opaque(values[start:end])) for start, end in pairwise(ends)]
        theirs = _partitions(
            column.rechunk({1: -1}) if hasattr(column, "rechunk") and column.ndim > 1 else column
        )
        is_known = rows.sizes is not None and theirs.sizes is not None
        if len(theirs.blocks) == len(rows.blocks) and (not is_known or theirs.sizes == rows.sizes):
            return theirs.blocks
        edges = list(accumulate(theirs.measured(), initial=0))
        return [_gathered(theirs.blocks, edges, *span) for span in pairwise(self._ends(edges[-1], name))]

    def _ends(self, length: int, name: str) -> list[int]:
        ends = list(accumulate(self._rows.measured(self.reads), initial=0))
        if ends[-1] != length:
            raise InputError(
                "X and "
                + option(name)
                + f" have inconsistent numbers of samples: {ends[-1]:,} and {length:,}. "
                "Give one value a row."
            )
        return ends


def _index_before_sorting(frame: Any) -> Any:
    """The index of the pandas frame that ``from_pandas`` reordered to make this one; None if it did not."""
    for step in frame.expr.walk():
        if type(step).__name__ == "FromPandas" and step.operand("sort"):
            index = step.operand("frame").index
            if not index.is_monotonic_increasing:
                return index
    return None


def added_over_partitions(function: Callable[[Any], Result], X: Any) -> Result:
    """The sum of what ``function`` gives for each run of X's rows, where those rows are."""
    blocks = _partitions(_by_whole_rows(X)).blocks
    return DaskDataset[Any](blocks, Reads()).reduce(function)


def _by_whole_rows(X: Any) -> Any:
    """X with all its columns in each block."""
    if getattr(X, "ndim", None) != 2:
        raise InputError("A Dask X must be a 2D array or a data frame. Use X.reshape(-1, 1) or X.to_frame().")
    return X.rechunk({1: -1}) if hasattr(X, "rechunk") and X.numblocks[1] > 1 else X


def _partitions(collection: Any) -> _Partitions:
    # Optimised apart, X and y could each repeat a shuffle, and so disagree on the order of the rows.
    blocks = collection.to_delayed(optimize_graph=False)
    if not hasattr(collection, "chunks"):
        return _Partitions(list(blocks), None)
    sizes = collection.chunks[0]
    return _Partitions(blocks.ravel().tolist(), None if np.isnan(sizes).any() else list(map(int, sizes)))


def _gathered(blocks: list[Any], edges: list[int], start: int, end: int) -> Any:
    first = min(int(np.searchsorted(edges, start, "right")), len(blocks)) - 1
    last = max(int(np.searchsorted(edges, end, "left")), first + 1)
    return delayed(_joined)(start - edges[first], end - edges[first], *blocks[first:last])


def _joined(start: int, end: int, *blocks: Any) -> Any:
    filled = [block for block in blocks if len(block)] or blocks
    return np.concatenate([np.asarray(block) for block in filled])[start:end]


def _unboxed(box: Any) -> Any:
    return box.value


def _length(block: Any) -> int:
    return int(block.shape[0])


def _batch(index: int, X: Any, y: Any, weights: Any) -> Batch:
    name, rows = f"partition {index}", _length(X)
    for what, column in (("y", y), ("sample_weight", weights)):
        if column is None or np.isscalar(column):
            continue
        if len(column) != rows:
            raise InputError(
                "X and " + option(what) + f" are not partitioned alike: {name} has {rows:,} rows in one and "
                f"{len(column):,} in the other. Take both from one frame, or call compute_chunk_sizes() on "
                "both arrays."
            )
        if _is_reordered(X, column):
            raise InputError(
                "The rows of X and "
                + option(what)
                + f" are in different orders in {name}. Persist their frame first."
            )
    place = partial(_place, name)
    with placing(place, index):
        return Batch(X, Response(y, check_weights(weights, rows, part=True)), index, name, place)


def _place(partition: str, row: int) -> Row:
    return Row(row, f"{partition}, row {row}")


def _is_reordered(X: Any, column: Any) -> bool:
    """Whether both have the same index in another order, which is never meant."""
    if not (is_from("pandas", X, "DataFrame") and is_from("pandas", column, "Series", "DataFrame")):
        return False
    return not X.index.equals(column.index) and bool(X.index.isin(column.index).all())


def accuracy(model: Model, X: Any, y: Any, sample_weight: Any) -> float:
    """The weighted share of rows that are predicted rightly, counted where the rows are."""
    hits, total = DaskParts(X, y, sample_weight).batches(1).reduce(partial(_hits, model))
    return float(hits / total)


def _hits(model: Model, batch: Batch) -> Array:
    if not len(batch):
        return np.zeros(2)
    is_right = _apply(model, "predict", batch.X) == np.ravel(as_array(batch.y, "y"))
    weights = np.ones(len(batch)) if batch.response.weights is None else batch.response.weights
    return np.array([weights @ is_right, weights.sum()])


def lazily(model: Model, method: str, X: Any) -> Any:
    """A Dask array of what ``method`` gives, with one chunk for each of X's.

    ``method`` is "decision_function", "predict", "predict_proba" or "predict_log_proba".
    """
    X = _by_whole_rows(X)
    is_array = hasattr(X, "chunks")
    if is_array and X.shape[1] != model.encoding.n_columns and not np.isnan(X.shape[1]):
        model.encoding.encode(np.empty((0, X.shape[1])), owner=model.estimator)  # raises the usual error
    classes = len(model.classes)
    is_flat = method == "predict" or (method == "decision_function" and classes == 2)
    empty = np.empty((0,) if is_flat else (0, classes), model.classes.dtype if method == "predict" else float)
    work = partial(_on_block, partial(_apply, model, method), empty)
    if is_array:
        shape = {"drop_axis": 1, "chunks": X.chunks[:1]} if is_flat else {"chunks": (X.chunks[0], (classes,))}
        return da.map_blocks(work, X, meta=empty, **shape)
    return X.map_partitions(work, meta=empty, enforce_metadata=False)


def _on_block(apply: Callable[[Any], Array], empty: Array, block: Any) -> Array:
    return apply(block) if block.shape[0] else empty


def _apply(model: Model, method: str, block: Any) -> Array:
    scores = model.scores(block)
    if method == "predict":
        return np.asarray(model.classes[model.decide(scores)])
    if method == "decision_function":
        scores = model.final_scores(scores)
        return scores[:, 0] if scores.shape[1] == 1 else scores
    return model.probabilities(scores) if method == "predict_proba" else model.log_probabilities(scores)
