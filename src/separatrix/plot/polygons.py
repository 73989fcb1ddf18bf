"""Convex polygons: the hull of some points, and what half-spaces leave of one."""

import numpy as np

from separatrix.core.arrays import Floats, Ints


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
