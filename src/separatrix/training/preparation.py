"""From anything that a user may pass to a ``Training``. Only data in parts loads Polars or Dask."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Array
from separatrix.core.errors import InputError
from separatrix.core.threads import thread_count
from separatrix.encoding import EncodingOptions, learn_encoding
from separatrix.encoding.alignment import in_row_order
from separatrix.encoding.inputs import Frame
from separatrix.encoding.profile import learn_encoding_only
from separatrix.model.by_class import require_one_label_a_row
from separatrix.training.batch import Parts
from separatrix.training.gaps import complete_cases, renumbered, require_complete_rows, without_gaps
from separatrix.training.inputs import (
    LabelledRows,
    class_weighted,
    comes_in_parts,
    indexable,
    is_dask,
    length_of,
    present,
    read_response,
)
from separatrix.training.problem import ROWS_HELD, Training, chunk_of

if TYPE_CHECKING:
    from separatrix.training.scanning.files import OpenScan
    from separatrix.training.scanning.scan import Scan


def prepare(
    X: Any,
    y: Any,
    sample_weight: Any,
    options: EncodingOptions,
    class_weight: Any = None,
    threads: int | None = None,
    *,
    measure: bool = False,
    classes: Array | None = None,
    on_demand: bool = False,
) -> Training:
    """Check and encode rows in memory, ``LabelledRows``, a scan or a Dask collection.

    A plain matrix's cells are not yet looked at: see ``Training.require_finite``. ``measure`` asks that
    the first pass over parts find the terms' moments too. ``classes`` are for rows that may lack some.
    ``on_demand`` leaves many rows in memory to be encoded for each pass.
    """
    if comes_in_parts(X):
        from separatrix.training.survey import surveyed

        parts = parts_of(X, y, sample_weight, options)
        return surveyed(parts, options, class_weight, threads or thread_count(), measure=measure)
    if options.missing != "drop":
        return _in_memory(X, y, sample_weight, options, class_weight, threads, classes, on_demand)
    if classes is None:
        X, kept, left_out = complete_cases(X, y, sample_weight, columns=options)
    else:
        (X, y, sample_weight), is_gapped, left_out = without_gaps(X, y, sample_weight, options)
        require_complete_rows(len(is_gapped), left_out)
        kept = np.flatnonzero(~is_gapped)
    with renumbered(kept):
        training = _in_memory(X, y, sample_weight, options, class_weight, threads, classes, on_demand)
    return replace(training, left_out=left_out)


def _in_memory(
    X: Any,
    y: Any,
    sample_weight: Any,
    options: EncodingOptions,
    class_weight: Any,
    threads: int | None,
    classes: Array | None,
    on_demand: bool,
) -> Training:
    if isinstance(X, LabelledRows):
        X, (classes, response) = X.X, present(X.classes, X.response)
        classes, response = present(classes, class_weighted(classes, response, class_weight))
    else:
        y, sample_weight = in_row_order(X, y, sample_weight)
        classes, response = read_response(y, sample_weight, class_weight, classes=classes, rows=length_of(X))
    raw = X
    if not (isinstance(X, np.ndarray) or (sp.issparse(X) and X.format == "csr")):
        # It is read again, and a lazy frame may come in another order each time.
        raw = indexable(X, by_column=any(options.chosen.values()))[0]
    X = X if isinstance(X, Frame) else raw
    if on_demand and len(response) > ROWS_HELD:
        encoding, count = learn_encoding_only(X, response.weights, options)
        require_one_label_a_row(response.labels, count)
        return Training.on_demand(encoding, LabelledRows(raw, classes, response), threads)
    encoding, block = learn_encoding(X, response.weights, options)
    whole = chunk_of(block, encoding.offsets(X), response)
    return Training.of(whole, encoding, classes, threads, LabelledRows(raw, classes, response))


def parts_of(X: Any, y: Any, sample_weight: Any, options: EncodingOptions) -> Parts:
    """A scan or a Dask collection, ready to give its batches."""
    if is_dask(X):
        from separatrix.training.dask_parts import DaskParts

        return DaskParts(X, y, sample_weight)
    if y is not None or sample_weight is not None:
        raise InputError(
            "A scan holds its own labels and weights. Name their columns with target= and weight=, and call "
            "fit with the scan alone."
        )
    if isinstance(X, Parts):
        return X
    # The reader must know these columns too, or the code 007 would become the number 7.
    read = X.options
    categorical = [*read.categorical, *(name for name in options.categorical if isinstance(name, str))]
    text = [*read.text, *(name for name in options.text if isinstance(name, str))]
    return open_scan(replace(X, options=replace(read, categorical=categorical, text=text)))


def open_scan(scan: "Scan") -> "OpenScan":
    """Check the files and parse those that need it, here or on the workers."""
    if scan.distributed:
        from separatrix.training.cluster import ClusterScan

        return ClusterScan(scan)
    from separatrix.training.scanning.files import OpenScan

    return OpenScan(scan)
