"""Data space: rows are points, and a model is a set of regions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.model.model import Model, model_of
from separatrix.plot.plane import Plane, draw_points, frame, plane_of, thinned, window_of
from separatrix.plot.regions import Grid, chord, draw_regions, flat_scores, is_flat, leads, scores_at
from separatrix.plot.style import FAINT, INK, axes, colour, label, legend, line_style, name_of

_Entries = list[tuple[Artist, str]]
_CONTOUR_DASHES = (":", "-.", "--")


def data_space(
    model: Any,
    X: Any,
    y: Any,
    columns: Any = None,
    *,
    projection: str | None = None,
    probabilities: Sequence[float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows, each class's region and the boundary; for two classes also the normal w and an SVM's margins.

    Parameters
    ----------
    columns : one or two numeric columns, by name or position. The others are held at their means.
    projection : "fisher" shows the plane that best parts the classes. It is the default when X is more
        than one or two numeric columns.
    probabilities : where to draw contours of a class's probability. The default is 0.9, for up to 4 classes.

    >>> import separatrix as sx
    >>> X, y = sx.logic_gate("and")
    >>> sx.plot.data_space(sx.LogisticRegression(C=100).fit(X, y), X, y).get_xlabel()
    'x0'
    """
    fitted = model_of(model)
    levels = _levels(fitted, probabilities)
    plane = plane_of(fitted, X, y, columns, projection)
    ax = axes(ax, (7.2, 4.8))
    if len(plane.names) == 1:
        entries, notes, y_name = _along_one_column(ax, fitted, plane)
    else:
        (entries, notes), y_name = _across_plane(ax, fitted, plane, levels), plane.names[1]
    label(ax, fitted.estimator, plane.names[0], y_name, [" ".join(_view_notes(fitted, plane) + notes)])
    legend(ax, entries)
    return ax


def _levels(model: Model, probabilities: Any) -> list[float]:
    if probabilities is None:
        return [0.9] if model.has_probabilities and len(model.classes) <= 4 else []
    levels = np.ravel(probabilities)
    if levels.size and not (levels.dtype.kind == "f" and ((levels > 0) & (levels < 1)).all()):
        raise InputError(f"probabilities must be numbers between 0 and 1, not {probabilities!r}.")
    if levels.size:
        model.require_probabilities("A probability contour")
    return sorted(levels.tolist())


def _view_notes(model: Model, plane: Plane) -> list[str]:
    """A flat view of more columns can put a row in a region that is not its prediction, so say how often."""
    if plane.is_whole:
        return plane.notes
    sample = np.random.default_rng(0).permutation(len(plane.rows))[:20_000]
    drawn = model.decide(scores_at(model, plane, plane.places[sample]))
    predicted = model.decide(model.scorer.scores(plane.block.take(np.sort(plane.rows[sample]))))
    share = (drawn[plane.rows[sample].argsort()] == predicted).mean()
    held = [] if plane.columns is None else ["The other columns are held at their means."]
    return [
        *held,
        *plane.notes,
        f"{np.floor(100 * share):.0f}% of rows lie in the region of their prediction.",
    ]


def _across_plane(ax: Axes, model: Model, plane: Plane, levels: list[float]) -> tuple[_Entries, list[str]]:
    window = window_of(plane.places[thinned(plane.labels)])
    grid = Grid.over(window, 300 if len(model.classes) <= 40 else 100)
    scores = scores_at(model, plane, grid.places)
    crossed = draw_regions(ax, grid, leads(model, scores))
    entries, notes = draw_points(ax, plane.places, plane.labels, model.classes)
    shape = frame(ax, window)
    if crossed:
        entries.append((Line2D([], [], color=INK, lw=1.2), "Boundary"))
    else:
        notes.append("No boundary is in view.")
    entries += _contours(ax, grid, model, scores, levels)
    if scores.shape[1] == 1 and model.estimator == "LinearSVC":
        style: dict[str, Any] = {"colors": INK, "linewidths": 0.8, "linestyles": "--", "gid": "margin"}
        if sum(grid.outline(ax, scores[:, 0], side, **style) for side in (-1, 1)):
            entries.append((Line2D([], [], color=INK, lw=0.8, ls="--"), "Margin: score ±1"))
    if crossed and model.score_cut is not None and is_flat(model, plane):
        corner, slopes, start = flat_scores(model, plane, window)
        offset = start[0] - corner @ slopes[:, 0] - model.score_cut
        entries += _normal(ax, window, shape, slopes[:, 0], offset)
    return entries, notes


def _contours(ax: Axes, grid: Grid, model: Model, scores: Floats, levels: list[float]) -> _Entries:
    if not levels:
        return []
    logs = np.clip(model.log_probabilities(scores), -700, -1e-15)
    odds = logs - np.log(-np.expm1(logs))  # nearly linear, so contours between grid places are true
    entries: _Entries = []
    for at, level in enumerate(levels):
        dashes, height = _CONTOUR_DASHES[at % len(_CONTOUR_DASHES)], np.log(level / (1 - level))
        style: dict[str, Any] = {"linewidths": 1.1, "linestyles": dashes, "zorder": 1}
        if sum(
            grid.outline(ax, own, height, colors=colour(k), gid=f"probability-{k}", **style)
            for k, own in enumerate(odds.T)
        ):
            entries.append((Line2D([], [], color=FAINT, lw=1.1, ls=dashes), f"Probability {level:g}"))
    return entries


def _normal(ax: Axes, window: Floats, shape: float, w: Floats, offset: float) -> _Entries:
    """An arrow at a right angle to the boundary on the page, which is along w when the scales are equal."""
    if not len(ends := chord(window, w, offset)):
        return []
    units = (window[1] - window[0]) / (1, shape)
    step = 0.12 * units * (w * units) / np.linalg.norm(w * units)
    foot = ends.mean(axis=0)
    arrow = {"arrowstyle": "-|>", "color": INK, "lw": 1.6, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(foot + step), tuple(foot), arrowprops=arrow, zorder=5, gid="normal")
    words = "Normal w" if np.isclose(units[0], units[1], atol=0) else "Normal w, with\nthe axes rescaled"
    return [(Line2D([], [], color=INK, ls="", marker=r"$\rightarrow$", ms=12), words)]


def _along_one_column(ax: Axes, model: Model, plane: Plane) -> tuple[_Entries, list[str], str]:
    window = window_of(plane.places[thinned(plane.labels)])
    xs = np.linspace(window[0], window[1], 2000)
    scores = scores_at(model, plane, xs)
    evidence, is_binary = model.evidence(scores), len(model.classes) == 2
    for k in [model.positive] if is_binary else range(len(model.classes)):
        ax.plot(xs, evidence[:, k], gid=f"curve-{k}", **line_style(0 if is_binary else k, color=colour(k)))
    cuts = _bands(ax, xs[:, 0], leads(model, scores))
    if is_binary and model.has_probabilities:
        heights = (plane.labels == model.positive).astype(float)
    elif is_binary:
        heights = np.zeros(len(plane.labels))
        ax.axhline(0, color=FAINT, lw=0.8)
    else:  # a lane for each class, beneath the curves
        heights = evidence.min() - np.ptp(evidence) * 0.04 * (plane.labels + 1)
    entries, notes = draw_points(ax, np.c_[plane.places, heights], plane.labels, model.classes)
    ax.set_xlim(*window[:, 0])
    if model.has_probabilities:
        ax.set_yticks(np.linspace(0, 1, 5))
    if cuts:
        entries.append((Line2D([], [], color=INK, lw=1.2), "Boundary"))
    subject = name_of(model.classes[model.positive]) if is_binary else "each class"
    return entries, notes, f"{'Probability' if model.has_probabilities else 'Score'} of {subject}"


def _bands(ax: Axes, xs: Floats, ahead: Floats) -> int:
    """Tint the stretch of each class, and count the boundaries."""
    chosen = ahead.argmax(axis=1)
    last = np.flatnonzero(np.diff(chosen))
    before, after = ahead[last, chosen[last]], ahead[last + 1, chosen[last]]
    cuts = xs[last] + (xs[last + 1] - xs[last]) * before / (before - after)
    for left, right, k in zip([xs[0], *cuts], [*cuts, xs[-1]], chosen[[*last, -1]], strict=True):
        ax.axvspan(left, right, color=colour(k), alpha=0.13, lw=0, zorder=0)
    for cut in cuts:
        ax.axvline(cut, color=INK, lw=1.2, gid="boundary")
    return len(cuts)
