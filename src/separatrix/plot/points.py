"""Rows as markers, and the window that holds them."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.plot.lettering import name_of
from separatrix.plot.style import colour, marker

_MOST_DRAWN = 4000
_FEWEST_OF_A_CLASS = 50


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
