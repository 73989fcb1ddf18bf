"""Weight space: a model is a point, and each row is a half-plane."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.model.model import Model, model_of
from separatrix.plot.plane import Plane, frame, plane_of, window_of
from separatrix.plot.proofs import parting_weights
from separatrix.plot.regions import chord, class_hulls, clipped, corners
from separatrix.plot.style import INK, axes, colour, label, legend, line_style, name_of

_Entries = list[tuple[Artist, str]]
_MOST_LINES = 30


def weight_space(
    X: Any,
    y: Any,
    model: Any = None,
    *,
    columns: Any = None,
    bias: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each row's half-plane, the feasible region where all are right, and the path that ``model`` took.

    It is for two classes and one or two columns. Two columns make three weights, so the picture is the slice
    at ``bias``: by default the model's last, or one that passes through the feasible region.

    >>> import separatrix as sx
    >>> X, y = sx.logic_gate("not")
    >>> sx.plot.weight_space(X, y, sx.Perceptron().fit(X, y)).get_xlabel()
    'Bias'
    """
    fitted = None if model is None else model_of(model)
    plane = plane_of(fitted, X, y, columns)
    _check(plane, fitted, bias)
    outer = np.concatenate(list(class_hulls(plane.places, plane.labels).values()))
    known, is_separable = parting_weights(plane.places[outer], plane.labels[outer])
    route = _landmark(known, is_separable, plane.places) if fitted is None else _route(fitted)
    rows = np.arange(len(plane.labels)) if len(plane.labels) <= _MOST_LINES else outer
    signed = np.c_[np.ones(len(rows)), plane.places[rows]] * (2.0 * plane.labels[rows, None] - 1)
    names, notes = ["Bias", *(f"Weight of {name}" for name in plane.names)][-2:], list(plane.notes)
    normals, offsets, level = signed[:, -2:], np.zeros(len(rows)), 0.0
    if len(plane.names) == 2:
        level = float(route[-1, 0] if bias is None else bias)
        offsets = signed[:, 0] * level
        notes.append(f"The slice at bias = {level:.4g}.")
        notes += ["The path is its shadow: the bias moves too."] * bool(np.ptp(route[:, 0]))
    window = _window(route[:, -2:], normals, offsets, abs(level))
    ax = axes(ax, (7.2, 4.8))
    entries = _half_planes(ax, window, normals, offsets, plane.labels[rows], plane)
    notes.append("Each row greys the side where it is wrong.")
    notes += [f"Only the {len(rows)} rows on the classes' hulls matter."] * (len(rows) < len(plane.labels))
    if (region := _feasible(window, normals, offsets)) is not None:
        style: dict[str, Any] = {"facecolor": colour(2), "alpha": 0.45, "lw": 0, "zorder": 1.5}
        entries.append((ax.fill(*region.T, gid="feasible", **style)[0], "Feasible region"))
    else:
        notes.append(
            "The feasible region is outside this view." if is_separable else "No weights get every row right."
        )
    if fitted is not None:
        entries += _draw_route(ax, route[:, -2:], fitted)
    frame(ax, window)
    label(ax, "Weight space", names[0], names[1], [" ".join(notes)])
    legend(ax, entries)
    return ax


def _check(plane: Plane, model: Model | None, bias: Any) -> None:
    if (count := len(np.unique(plane.labels))) != 2 or len(plane.classes) != 2:
        raise InputError(
            f"Weight space is drawn for two classes, not {count if count != 2 else len(plane.classes)}. "
            "Keep the rows of two, or compare y with one class."
        )
    if model is not None and not (plane.columns == list(range(model.encoding.width)) and plane.is_whole):
        raise InputError(
            f"Weight space can follow a model of one or two numeric terms, in their own order, and this has "
            f"{model.encoding.width:,}. Fit it on two columns, and leave columns out."
        )
    if bias is not None and not (
        len(plane.names) == 2 and isinstance(bias, Real) and np.isfinite(float(bias))
    ):
        raise InputError("bias must be a finite number, and is only for the slice that two columns need.")


def _landmark(weights: Floats, is_separable: bool, places: Floats) -> Floats:
    """Without a model, the one point that the view is built round. Only its direction matters."""
    if is_separable:
        return np.asarray(weights[None] / (abs(weights[0]) or 1))
    sizes = np.abs(places).max(axis=0)
    return np.asarray(np.r_[-1.0, 1 / np.where(sizes > 0, sizes, 1)][None])


def _route(model: Model) -> Floats:
    """Rows of (bias, weights), ending at the model's own."""
    last = np.r_[model.linear.intercepts, model.linear.coefficients[0]]
    steps = [step.weights[0] for step in model.result.history if step.weights is not None]
    route = np.array([*steps, last])
    return np.asarray(route[np.isfinite(route).all(axis=1)])


def _window(route: Floats, normals: Floats, offsets: Floats, level: float) -> Floats:
    """Round the route, the origin and the region, and no narrower than a weight that matters."""
    sizes = np.abs(normals).max(axis=0)
    reach = (max(level, float((np.abs(route) @ sizes).max()) / 3) or 1.0) / np.where(sizes > 0, sizes, 1)
    landmarks = np.vstack([route, -reach / 4, reach / 4])
    region = _feasible(window_of(landmarks, 1.5), normals, offsets)
    if region is not None and _area(region, window_of(landmarks, 1.5)) < 0.1:  # small enough to show whole
        landmarks = np.vstack([landmarks, region])
    return window_of(landmarks, 0.25)


def _feasible(window: Floats, normals: Floats, offsets: Floats) -> Floats | None:
    region = corners(window)
    for normal, offset in zip(normals, offsets, strict=True):
        if not normal.any() and offset <= 0:  # a row at the origin, which the bias alone decides
            return None
        region = clipped(region, normal, offset)
    return region if len(region) > 2 and _area(region, window) > 1e-13 else None


def _area(polygon: Floats, window: Floats) -> float:
    """As a share of the window."""
    x, y = ((polygon - polygon[0]) / (window[1] - window[0])).T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def _half_planes(
    ax: Axes, window: Floats, normals: Floats, offsets: Floats, labels: Ints, plane: Plane
) -> _Entries:
    for normal, offset, k in zip(normals, offsets, labels.tolist(), strict=True):
        wrong = clipped(corners(window), -normal, -offset)
        ax.fill(*wrong.T, color="black", alpha=min(0.07, 0.45 / len(labels)), lw=0, zorder=0, gid="wrong")
        ax.plot(*chord(window, normal, offset).T, zorder=1, gid="row", **line_style(k, linewidth=1.1))
    return [
        (Line2D([], [], **line_style(k)), f"Rows of {name_of(name)}") for k, name in enumerate(plane.classes)
    ]


def _draw_route(ax: Axes, route: Floats, model: Model) -> _Entries:
    entries: _Entries = []
    if np.ptp(route, axis=0).any():
        dots = "." if len(route) <= 100 else ""
        line = ax.plot(*route.T, color=INK, lw=1.2, marker=dots, zorder=4, gid="path")[0]
        start = ax.plot(*route[0], "o", color=INK, mfc="white", zorder=5)[0]
        entries = [(start, "Start"), (line, f"Path ({model.result.solver})")]
    return [*entries, (ax.plot(*route[-1], "*", color=INK, ms=12, zorder=5, gid="end")[0], "Fitted weights")]
