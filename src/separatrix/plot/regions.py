"""Regions of a plane: what a model decides, the hulls of classes, and what half-spaces leave."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from separatrix.core.arrays import Floats, Ints
from separatrix.model.model import Model
from separatrix.model.rules import LeastCost, Threshold
from separatrix.model.scorers import LinearScorer
from separatrix.plot.plane import Plane
from separatrix.plot.style import INK, colour

_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced places that fill a window."""

    xs: Floats
    ys: Floats

    @classmethod
    def over(cls, window: Floats, side: int = 300) -> "Grid":
        """``side`` places each way."""
        xs, ys = np.linspace(window[0], window[1], side).T
        return cls(xs, ys)

    @property
    def places(self) -> Floats:
        """One row for each place."""
        return np.stack(np.meshgrid(self.xs, self.ys), axis=-1).reshape(-1, 2)

    def outline(self, ax: Axes, values: Floats, level: float = 0.0, **style: Any) -> bool:
        """Draw where the values cross the level, and say whether they do."""
        if not values.min() < level < values.max():
            return False
        gid = style.pop("gid")
        ax.contour(self.xs, self.ys, values.reshape(len(self.ys), -1), [level], **style).set_gid(gid)
        return True

    def fill(self, ax: Axes, values: Floats, **style: Any) -> Any:
        """Fill where the values are positive, if anywhere."""
        if values.max() <= 0:
            return None
        heights, gid = values.reshape(len(self.ys), -1), style.pop("gid")
        area = ax.contourf(self.xs, self.ys, heights, [0, 2 * values.max()], **style)
        area.set_gid(gid)
        return area


def scores_at(model: Model, plane: Plane, places: Floats) -> Floats:
    """The model's scores of the rows that these places stand for."""
    if is_flat(model, plane):  # a few rows fix the rest, however many terms there are
        corner, slopes, scores = flat_scores(model, plane, places)
        return np.asarray(scores + (places - corner) @ slopes)
    step = max(_CELLS_AT_ONCE // model.encoding.width, 1)
    parts = (places[start : start + step] for start in range(0, len(places), step))
    return np.vstack([model.scorer.scores(plane.terms(part)) for part in parts])


def is_flat(model: Model, plane: Plane) -> bool:
    """Whether the scores change linearly across the plane."""
    return isinstance(model.scorer, LinearScorer) and plane.is_affine


def flat_scores(model: Model, plane: Plane, places: Floats) -> tuple[Floats, Floats, Floats]:
    """The lowest corner of the places, the scores' slopes along each axis, and the scores at that corner."""
    corner = places.min(axis=0)
    slopes = plane.directions @ model.linear.coefficients.T
    return corner, slopes, model.scorer.scores(plane.terms(corner[None]))[0]


def leads(model: Model, scores: Floats) -> Floats:
    """Shape (N, K): how far each class is ahead of the best other. Only the predicted class's is positive."""
    if model.score_cut is not None:
        merits = (scores - model.score_cut) * (-0.5, 0.5)
    elif isinstance(model.rule, LeastCost):
        merits = -model.probabilities(scores) @ model.rule.costs
    elif isinstance(rule := model.rule, Threshold):
        merits = np.array(model.evidence(scores))
        merits[:, rule.positive] += np.delete(merits, rule.positive, axis=1).max(axis=1) - rule.value
    else:
        merits = model.log_probabilities(scores) if model.is_remapped else scores
    second, best = np.partition(merits, -2, axis=1)[:, -2:].T
    is_chosen = model.decide(scores)[:, None] == np.arange(merits.shape[1])
    gaps = np.maximum(np.where(is_chosen, (best - second)[:, None], best[:, None] - merits), 1e-100)
    return np.asarray(np.where(is_chosen, gaps, -gaps))


def draw_regions(ax: Axes, grid: Grid, ahead: Floats) -> bool:
    """Tint each class's region and draw the boundaries between them. Says whether any is in view."""
    crossed = False
    for k, lead in enumerate(ahead.T):
        grid.fill(ax, lead, colors=[colour(k)], alpha=0.13, zorder=0, gid=f"region-{k}")
        if k:  # the first class's edges are all some other's too
            crossed |= grid.outline(ax, lead, colors=INK, linewidths=1.2, zorder=3.5, gid="boundary")
    return crossed


def corners(window: Floats) -> Floats:
    """The window as a polygon."""
    (left, bottom), (right, top) = window
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top]])


def clipped(polygon: Floats, normal: Floats, offset: float) -> Floats:
    """The part of a convex polygon, in any dimension, where ``normal·p + offset ≥ 0``.

    >>> clipped(corners(np.array([[0.0, 0.0], [1.0, 1.0]])), np.array([1.0, 1.0]), -1.5).tolist()
    [[1.0, 0.5], [1.0, 1.0], [0.5, 1.0]]
    """
    heights, kept = polygon @ normal + offset, []
    for here in range(len(polygon)):
        there = (here + 1) % len(polygon)
        if heights[here] >= 0:
            kept.append(polygon[here])
        if np.sign(heights[here]) * np.sign(heights[there]) < 0:
            share = heights[here] / (heights[here] - heights[there])
            kept.append(polygon[here] + share * (polygon[there] - polygon[here]))
    return np.array(kept).reshape(-1, polygon.shape[1])


def chord(window: Floats, normal: Floats, offset: float) -> Floats:
    """The two ends of the line ``normal·p + offset = 0`` in the window, or no rows if it misses."""
    side = clipped(corners(window), normal, offset)
    slack = 1e-9 * (np.abs(normal) @ (window[1] - window[0])) + 1e-14 * abs(offset)
    ends = side[np.abs(side @ normal + offset) <= slack]
    return np.asarray(ends[[0, -1]] if len(ends) > 1 and normal.any() else ends[:0])


def hull(points: Floats) -> Ints:
    """The positions of the convex hull's corners, in order. Points in a line give its two ends."""
    from scipy.spatial import ConvexHull, QhullError

    spans = np.ptp(points, axis=0)
    scaled = (points - points.min(axis=0)) / np.where(spans > 0, spans, 1)
    if points.shape[1] > 1:
        try:
            return np.asarray(ConvexHull(scaled).vertices)
        except QhullError:
            pass
    along = scaled[:, int((spans > 0).argmax())]
    return np.unique([along.argmin(), along.argmax()])


def class_hulls(points: Floats, labels: Ints) -> dict[int, Ints]:
    """For each class that has rows, those at its hull's corners. A line parts these if it parts all."""
    members = {k: np.flatnonzero(labels == k) for k in np.unique(labels).tolist()}
    return {k: rows[hull(points[rows])] for k, rows in members.items()}
