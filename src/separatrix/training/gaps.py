"""Complete cases: leaving out the rows that have a gap, and counting them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.errors import InputError, silently
from separatrix.core.messages import Row, option
from separatrix.encoding import EncodingOptions, check_weights
from separatrix.encoding.alignment import aligned, in_row_order
from separatrix.encoding.cells import Cells, Coded, inferred
from separatrix.encoding.inputs import Frame, as_array, read_input
from separatrix.encoding.levels import LevelCounts
from separatrix.encoding.profile import chosen_kinds
from separatrix.encoding.series import is_from, read_cells
from separatrix.model.left_out import LeftOut
from separatrix.training.inputs import LabelledRows, by_row, indexable, length_of, present, take_rows

Wanted: TypeAlias = Collection[str] | EncodingOptions | None
"""The columns that a row must have: by name, those that these options will make terms of, or all."""


def find_gaps(X: Any, y: Any = None, columns: Wanted = None) -> tuple[Bools, LeftOut]:
    """Which rows lack a cell, in those ``columns`` if X has names, or their label; and the count of them.

    >>> find_gaps({"age": [30, None, 50], "note": [None, "a", "b"]}, [0, 1, None], ["age"])
    (array([False,  True,  True]), LeftOut(rows=2, columns=(('age', 1), ('y', 1))))
    """
    source = read_input(X)
    is_gapped, counts = np.zeros(source.shape[0], bool), {}
    if isinstance(source, Frame):
        if isinstance(columns, EncodingOptions):
            columns = _without_identifiers(source, y, columns) if source.named else None
        for position, name in enumerate(source.names):
            if columns is None or not source.named or name in columns:
                gaps = _gaps(source.cells(position))
                is_gapped |= gaps
                counts[name] = int(np.count_nonzero(gaps))
    else:
        if sp.issparse(source):
            cells = np.flatnonzero(np.isnan(source.data))
            rows, places = np.searchsorted(source.indptr, cells, "right") - 1, source.indices[cells]
        else:
            rows, places = np.nonzero(np.isnan(source))
        is_gapped[rows] = True
        counts = {
            f"x{j}": int(count) for j, count in zip(*np.unique(places, return_counts=True), strict=True)
        }
    if y is not None:
        is_series = is_from("pandas", y, "Series") or is_from("polars", y, "Series")
        labels = y if is_series else as_array(y, "y").ravel()
        if len(labels) == len(is_gapped):  # any other y is refused when it is read
            gaps, name = _gaps(read_cells(labels, "y")), str(getattr(y, "name", None) or "y")
            is_gapped |= gaps
            counts[name] = max(int(gaps.sum()), counts.get(name, 0))
    return is_gapped, LeftOut(
        int(np.count_nonzero(is_gapped)), tuple(entry for entry in counts.items() if entry[1])
    )


def _without_identifiers(frame: Frame, y: Any, options: EncodingOptions) -> set[str]:
    """The names of the columns, less any with gaps that the rows which are then kept will show to be one."""
    with silently():  # learning the encoding says the same
        chosen = chosen_kinds(frame, options)
    doubtful = {
        name: position
        for position, name in enumerate(frame.names)
        if position not in chosen and isinstance(cells := frame.cells(position), Coded) and _gaps(cells).any()
    }
    while doubtful:
        is_kept = ~find_gaps(frame, y, set(frame.names) - doubtful.keys())[0]
        others = {name for name, position in doubtful.items() if not _is_identifier(frame, position, is_kept)}
        if not others:
            break
        doubtful = {name: position for name, position in doubtful.items() if name not in others}
    return set(frame.names) - doubtful.keys()


def _is_identifier(frame: Frame, position: int, is_kept: Bools) -> bool:
    with suppress(InputError):  # it is refused when the encoding is learned
        if isinstance(inferred(frame.cells(position), ""), Coded):
            return LevelCounts.of(frame, position, is_kept.astype(np.float64)).is_identifier(
                int(is_kept.sum())
            )
    return False


def complete_cases(
    X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, *, columns: Wanted
) -> tuple[LabelledRows, Ints, LeftOut]:
    """The rows without a gap, their positions among all, and what was left out. X may be ``LabelledRows``."""
    if isinstance(X, LabelledRows):
        rows = LabelledRows.of(X, groups=groups)
        is_gapped, left_out = find_gaps(rows.X, None, columns)
        kept = _kept(is_gapped, left_out)
        if not left_out:
            return rows, kept, left_out
        rows = rows.take(kept)
        classes, response = present(rows.classes, rows.response)
        return replace(rows, classes=classes, response=response, is_kept=~is_gapped), kept, left_out
    groups = aligned(groups, X, "groups")
    given, is_gapped, left_out = without_gaps(X, y, sample_weight, columns)
    kept = _kept(is_gapped, left_out)
    with renumbered(kept):
        rows = LabelledRows.of(
            *given, None if groups is None else by_row(groups, "groups", len(is_gapped))[kept]
        )
    return replace(rows, is_kept=~is_gapped if left_out else None), kept, left_out


def without_gaps(
    X: Any, y: Any, sample_weight: Any, columns: Wanted
) -> tuple[tuple[Any, Any, Any], Bools, LeftOut]:
    """The user's three arguments less the rows that ``find_gaps`` finds, and then its answer."""
    y, sample_weight = in_row_order(X, y, sample_weight)
    X, count = indexable(X)
    is_gapped, left_out = find_gaps(X, y, columns)
    if not left_out or y is None or length_of(y) not in (count, None):  # a bad y is refused when it is read
        return (X, y, sample_weight), is_gapped, left_out
    kept, weights = np.flatnonzero(~is_gapped), check_weights(sample_weight, count, part=True)
    return (
        (take_rows(X, kept), take_rows(y, kept), None if weights is None else weights[kept]),
        is_gapped,
        left_out,
    )


def zero_at_gaps(X: Any, sample_weight: Any, columns: Wanted = None) -> tuple[Floats | None, LeftOut]:
    """Weights that leave the gaps' rows out, for rows that must keep their places."""
    is_gapped, left_out = find_gaps(X, None, columns)
    weights = check_weights(sample_weight, len(is_gapped), part=True)
    if left_out:
        weights = np.where(is_gapped, 0.0, 1.0 if weights is None else weights)
    return weights, left_out


def require_complete_rows(rows: int, left_out: LeftOut) -> None:
    """Refuse data in which each of so many ``rows`` has a gap."""
    if left_out and left_out.rows == rows:
        raise InputError(
            f"No row is complete. {left_out.note} Leave out the emptiest columns, or use "
            + option("missing", "indicate")
            + ".",
            kind="missing",
            column=max(left_out.columns, key=lambda entry: entry[1])[0],
        )


@contextmanager
def renumbered(kept: Ints) -> Iterator[None]:
    """Within the block, errors about the rows that were ``kept`` name them as the user has them."""
    try:
        yield
    except InputError as error:
        if error.row is None:
            raise
        message = error.message.reworded(lambda f: Row(int(kept[f.index])) if isinstance(f, Row) else f)
        raise error.saying(message) from None


def _kept(is_gapped: Bools, left_out: LeftOut) -> Ints:
    require_complete_rows(len(is_gapped), left_out)
    return np.flatnonzero(~is_gapped)


def _gaps(cells: Cells) -> Bools:
    return cells.codes < 0 if isinstance(cells, Coded) else np.asarray(np.isnan(cells.values))
