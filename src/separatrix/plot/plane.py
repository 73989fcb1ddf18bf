"""A flat view of the rows, in one or two of their columns or in Fisher's projection, and their markers."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from separatrix.blocks import Block, DenseBlock
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.spelling import listing
from separatrix.encoding import Encoding, EncodingOptions, encode_labels, learn_encoding, match_labels
from separatrix.encoding.alignment import aligned
from separatrix.encoding.encoding import require_finite
from separatrix.model.by_class import require_one_label_a_row
from separatrix.model.model import Model
from separatrix.plot.style import colour, marker, name_of

_FISHER_TERMS = 1000
_FISHER_CELLS = 4_000_000
_UNITS = {"date": " (days since 1970)", "duration": " (days)"}
_MOST_DRAWN = 4000
_FEWEST_OF_A_CLASS = 50


@dataclass(frozen=True, eq=False)
class Plane:
    """Where the ``rows`` of ``block`` that can be drawn lie, and what each place stands for.

    The place p is the terms ``centre + (p − origin) @ directions``. ``columns`` is None for a projection.
    """

    encoding: Encoding
    block: Block
    classes: Array
    rows: Ints
    labels: Ints
    places: Floats
    names: list[str]
    notes: list[str]
    columns: list[int] | None
    centre: Floats
    origin: Floats
    directions: Floats

    @property
    def is_whole(self) -> bool:
        """Whether the axes are all the columns that there are."""
        return self.columns is not None and len(self.columns) == self.encoding.n_columns

    @property
    def is_affine(self) -> bool:
        """Whether the terms change linearly across the plane."""
        return self.columns is None or self.encoding.basis is None

    def terms(self, places: Floats) -> Block:
        """The encoded rows that these places stand for."""
        values = self.centre + (places - self.origin) @ self.directions
        if self.columns is not None:
            values[:, self.columns] = places
            numbers = np.ascontiguousarray(values[:, self.encoding.term_map.numbers])
            derived = self.encoding.encode_numbers(numbers, 0, check=False, training=True).to_dense()
            values[:, self.encoding.term_map.dense] = derived
        return DenseBlock(values)

    def require_two_columns(self, picture: str) -> None:
        """Refuse on behalf of a picture that has no form for one column."""
        if len(self.names) != 2:
            raise InputError(
                f"{picture} needs two numeric columns. For one column, draw "
                + either("data_space", "--kind data-space")
                + "."
            )


def plane_of(model: Model | None, X: Any, y: Any, columns: Any, projection: str | None = None) -> Plane:
    """The view of X as ``model`` reads it, or without one as any model would."""
    if projection not in (None, "fisher") or (projection and columns is not None):
        raise InputError("Give either columns, or " + option("projection", "fisher") + ", or neither.")
    if model is None:
        encoding, block = learn_encoding(X, None, EncodingOptions(missing="indicate"))
        require_finite(block, encoding)
    else:
        model.require_no_offset("This picture")
        model.require_class_scores("This picture")
        encoding, block = model.encoding, model.encoding.encode(X, owner=model.estimator)
    y = aligned(y, X, "y")
    require_one_label_a_row(y, count := block.shape[0])
    if not count:
        raise InputError("There are no rows to draw. Pass at least one.")
    classes, labels = (
        encode_labels(y, None) if model is None else (model.classes, match_labels(y, model.classes))
    )
    centre = block.transpose_times(np.full((count, 1), 1 / count))[:, 0]
    if columns is None and not projection and encoding.n_numeric == encoding.n_columns <= 2:
        columns = range(encoding.n_columns)
    if columns is None:
        places, names, note, origin, directions = _fisher(block, labels, centre)
        view = np.arange(count), labels, places, names, [note], None
        return Plane(encoding, block, classes, *view, centre, origin, directions)
    chosen = numeric_positions(encoding, columns)
    directions = _selector(chosen, encoding.width)
    rows = _complete_rows(encoding, block, chosen)
    gaps = count - len(rows)
    notes = [f"{gaps:,} row{'s' * (gaps > 1)} with a missing cell left out."] if gaps else []
    places, names = block.times(directions.T)[rows], axis_names(encoding, chosen)
    return Plane(
        encoding,
        block,
        classes,
        rows,
        labels[rows],
        places,
        names,
        notes,
        chosen,
        centre,
        centre[chosen],
        directions,
    )


def numeric_positions(encoding: Encoding, columns: Any) -> list[int]:
    """Where one or two columns, given by name or by position in X, are among the terms."""
    given = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    sources = [column.name for column in encoding.source_columns]
    numeric = [column.name for column in encoding.numeric_columns]
    found = []
    for column in given:
        is_position = isinstance(column, Integral) and 0 <= int(column) < len(sources)
        name = sources[int(column)] if is_position else column
        if name not in numeric:
            remedy = f"Choose from {listing(numeric)}." if numeric else "There are none: leave columns out."
            raise InputError(f"The axes must be numeric columns, and {name!r} is not one. {remedy}")
        found.append(int(encoding.term_map.numbers[numeric.index(name)]))
    if not 1 <= len(found) <= 2 or len(set(found)) < len(found):
        raise InputError(f"columns must name one column, or two different ones, not {columns!r}.")
    return found


def axis_names(encoding: Encoding, positions: list[int]) -> list[str]:
    """The labels of the axes for these terms of numeric columns."""
    columns = [encoding.source_columns[j] for j in encoding.term_map.owners[positions]]
    return [name_of(column.name) + _UNITS.get(column.holds, "") for column in columns]


def _selector(positions: list[int], width: int) -> Floats:
    selector = np.zeros((len(positions), width))
    selector[np.arange(len(positions)), positions] = 1
    return selector


def _complete_rows(encoding: Encoding, block: Block, chosen: list[int]) -> Ints:
    owners, indicators = encoding.term_map.owners, encoding.term_map.indicators
    flags = indicators[np.isin(owners[indicators], owners[chosen])].tolist()
    if not flags:
        return np.arange(block.shape[0])
    rows = np.flatnonzero(~block.times(_selector(flags, encoding.width).T).any(axis=1))
    if not len(rows):
        raise InputError("Every row has a missing cell in these columns. Choose other columns.")
    return rows


def _fisher(block: Block, labels: Ints, centre: Floats) -> tuple[Floats, list[str], str, Floats, Floats]:
    """The places, the axes' names, a note, and the origin and directions of the way back to terms."""
    from separatrix.learners.closed_form.gaussian import LdaLearner
    from separatrix.learners.fit import fit
    from separatrix.model.generation import gaussians_of

    if (width := block.shape[1]) > _FISHER_TERMS:
        raise InputError(
            f"Fisher's projection takes up to {_FISHER_TERMS:,} terms, and "
            + option("X")
            + f" has {width:,}. "
            "Choose two numeric columns with " + option("columns") + either(".", " in separatrix plot.")
        )
    sample = thinned(labels, min(_FISHER_CELLS // width, 50_000))
    values = block.take(sample).to_dense() - centre
    # A trace of shrinkage, since a column's levels always sum to one.
    axes = gaussians_of(fit(LdaLearner(shrinkage=1e-6), values, labels[sample])).fisher[0][:, :2]
    names = ["Fisher's first direction", "Fisher's second direction"]
    if axes.shape[1] == 1:
        axes = np.hstack([axes, _widest_remainder(values, axes)])
        names = ["Fisher's direction", "Main direction of the remaining spread"]
    # A place stands for the average row that projects there.
    directions = np.asarray(np.linalg.lstsq(values @ axes, values)[0], np.float64)
    note = f"Fisher's projection of {width:,} terms."
    return block.times(axes) - centre @ axes, names, note, np.zeros(2), directions


def _widest_remainder(values: Floats, axis: Floats) -> Floats:
    """The first principal direction of what ``axis`` leaves of the standardised terms."""
    spreads, along = values.std(axis=0), values @ axis
    scales = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    slopes = np.linalg.lstsq(along, values)[0]
    remainder = (values - along @ slopes) * scales
    sizes, vectors = np.linalg.eigh(remainder.T @ remainder / len(values))
    if sizes[-1] < 1e-12:
        return np.zeros(axis.shape)
    widest = vectors[:, -1:] * scales[:, None] / np.sqrt(sizes[-1])
    return np.asarray(widest - axis @ (slopes @ widest))


def thinned(labels: Ints, most: int = _MOST_DRAWN) -> Ints:
    """The positions of about ``most`` rows, the same each time, among which no class vanishes."""
    if len(labels) <= most:
        return np.arange(len(labels))
    counts = np.bincount(labels)
    quotas = np.maximum(counts * most // len(labels), min(_FEWEST_OF_A_CLASS, most // len(counts) + 1))
    rng, by_class = np.random.default_rng(0), np.split(labels.argsort(kind="stable"), counts.cumsum()[:-1])
    kept = [rng.choice(rows, min(n, len(rows)), False) for rows, n in zip(by_class, quotas, strict=True)]
    return np.sort(np.concatenate(kept))


def draw_points(
    ax: Axes, places: Floats, labels: Ints, classes: Array
) -> tuple[list[tuple[Artist, str]], list[str]]:
    """Mark the rows, rare classes on top. Gives the legend's entries, and a note if rows were left out."""
    kept = thinned(labels)
    counts = np.bincount(labels[kept], minlength=len(classes))
    for k in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        is_dense = len(kept) > 1000 and (counts[k] > 200 or len(classes) > 8)
        size = 10 if len(kept) <= 16 else 3 if is_dense else 5
        ax.plot(
            *places[kept[labels[kept] == k]].T,
            linestyle="",
            marker=marker(k),
            color=colour(k),
            markersize=size,
            markeredgecolor="white",
            markeredgewidth=0 if is_dense else 0.4,
            alpha=0.6 if is_dense else 1,
            rasterized=is_dense and ax.name != "3d",
            zorder=3,
            gid=f"rows-{k}",
        )
    notes = [] if len(kept) == len(labels) else [f"{len(kept):,} of {len(labels):,} rows are drawn."]
    if notes and (counts > 1.5 * np.bincount(labels, minlength=len(classes)) * len(kept) / len(labels)).any():
        notes.append("Rare classes are over-represented.")
    return class_entries(classes), notes


def class_entries(classes: Array) -> list[tuple[Artist, str]]:
    """Each class's marker and name, for a legend."""
    return [
        (Line2D([], [], linestyle="", marker=marker(k), color=colour(k)), name_of(name))
        for k, name in enumerate(classes)
    ]


def window_of(places: Floats, margin: float | None = None) -> Floats:
    """The lowest and the highest corner of a box round the places, with more room round a handful."""
    low, high = places.min(axis=0), places.max(axis=0)
    spans = np.where(high > low, high - low, np.maximum(np.abs(low) / 10, 1))
    room = spans * (margin or (0.4 if len(places) <= 16 else 0.07))
    return np.array([low - room, high + room])


def frame(ax: Axes, window: Floats) -> float:
    """Show the window, with equal scales where its sides are alike. Gives the box's height over its width."""
    width, height = window[1] - window[0]
    shape = float(height / width) if 0.5 <= height / width <= 1.3 else 0.8
    ax.set(xlim=window[:, 0], ylim=window[:, 1], box_aspect=shape)
    ax.locator_params(nbins=6)
    return shape
