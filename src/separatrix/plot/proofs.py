"""Why no line separates some classes, and how one more column can."""

import textwrap
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.plot.plane import draw_points, frame, plane_of, thinned, window_of
from separatrix.plot.regions import chord, class_hulls, clipped
from separatrix.plot.style import FAINT, INK, as_typed, axes, colour, label, legend

_MOST_LIFTED = 20_000


def hulls(X: Any, y: Any, columns: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each class's convex hull, with a point common to two of them, or else a line that parts them.

    The verdict is about the plane shown: two ``columns``, or by default Fisher's projection of more.

    >>> import separatrix as sx
    >>> sx.plot.hulls(*sx.logic_gate("xor")).get_title("left")
    'The hulls meet: not separable'
    """
    from separatrix.separation.separability import separability

    plane = plane_of(None, X, y, columns)
    plane.require_two_columns("A picture of hulls")
    outlines = class_hulls(plane.places, plane.labels)
    outer = np.concatenate(list(outlines.values()))
    answer = separability(plane.places[outer], plane.labels[outer])
    ax, window = axes(ax, (7.2, 4.8)), window_of(plane.places)
    for k, rows in outlines.items():
        ax.fill(
            *plane.places[rows].T, facecolor=(colour(k), 0.13), edgecolor=colour(k), lw=1.4, gid=f"hull-{k}"
        )
    entries, notes = draw_points(ax, plane.places, plane.labels, plane.classes)
    title = "No linear rule separates the classes" if answer.proof else "Convex hulls"
    if (point := answer.point) is not None and answer.proof and answer.proof.meeting:
        title = "The hulls meet: not separable"
        entries += _meeting(ax, point, plane.places[outer[answer.proof.meeting.rows]])
    elif answer.kind == "complete":
        title = "The hulls are apart: separable"
        if len(outlines) == 2:
            ends = chord(window, answer.coef_[0], answer.intercept_[0])
            entries.append((ax.plot(*ends.T, color=INK, lw=1.2, gid="boundary")[0], "A separating line"))
    notes += ["The verdict is for this plane alone."] * (not plane.is_whole)
    frame(ax, window)
    label(ax, title, plane.names[0], plane.names[1], [" ".join(plane.notes + notes)])
    legend(ax, entries)
    return ax


def _meeting(ax: Axes, point: Floats, witnesses: Floats) -> list[tuple[Artist, str]]:
    for witness in witnesses:
        ax.plot(*np.c_[witness, point], color=INK, lw=0.8, ls=":", zorder=4)
    rings = ax.plot(*witnesses.T, "o", color=INK, mfc="none", ms=15, mew=0.8, zorder=4, gid="witnesses")[0]
    star = ax.plot(*point, "*", color=INK, mec="white", ms=16, zorder=5, gid="common")[0]
    return [(star, f"Common point\n({point[0]:.4g}, {point[1]:.4g})"), (rings, "Rows that make it")]


def parting_weights(places: Floats, labels: Ints) -> tuple[Floats, bool]:
    """The (bias, weights) that separate two classes and True, or else logistic regression's and False."""
    from separatrix.learners.fit import fit
    from separatrix.learners.likelihood import LogisticLearner
    from separatrix.separation.separability import separability

    if (answer := separability(places, labels)).kind == "complete":
        return np.r_[answer.intercept_, answer.coef_[0]], True
    scorer = fit(LogisticLearner(standardize=True), places, labels).linear
    return np.r_[scorer.intercepts, scorer.coefficients[0]], False


def lifted(X: Any, y: Any, columns: Any = None, *, ax: Axes | None = None) -> Axes:
    """Two classes in three dimensions, the third being the product of two columns, with a plane between.

    ``ax`` must have ``projection="3d"``.

    >>> import separatrix as sx
    >>> sx.plot.lifted(*sx.logic_gate("xor")).get_zlabel()
    'x0 × x1'
    """
    plane = plane_of(None, X, y, columns)
    plane.require_two_columns("Lifting")
    if len(plane.classes) != 2:
        raise InputError(f"Lifting is drawn for two classes, not {len(plane.classes)}. Keep the rows of two.")
    if ax is not None and getattr(ax, "name", None) != "3d":
        raise InputError(
            "lifted needs axes in three dimensions: figure.add_subplot(" + option("projection", "3d") + ")."
        )
    places, sample = np.c_[plane.places, plane.places.prod(axis=1)], thinned(plane.labels, _MOST_LIFTED)
    weights, _ = parting_weights(places[sample], plane.labels[sample])
    wrong = int(((places @ weights[1:] + weights[0] > 0) != plane.labels).sum())
    ax, window = axes(ax, (7.2, 5.4), "3d"), window_of(places, 0.12)
    entries, notes = draw_points(ax, places, plane.labels, plane.classes)
    for place in places if len(places) <= 16 else ():
        ax.plot(*np.c_[place, [*place[:2], window[0, 2]]], color=FAINT, lw=0.8, ls=":")
    entries += _sheet(ax, window, weights)
    notes += [f"The logistic plane gets {wrong:,} of {len(places):,} rows wrong."] * bool(wrong)
    title = "Lifted by the product" + (", a plane separates them" if not wrong else "")
    label(ax, title, plane.names[0], plane.names[1], [" ".join(plane.notes + notes)])
    height = " × ".join(plane.names) if plane.columns else "Their product"
    as_typed(cast(Any, ax).set_zlabel(textwrap.fill(height, 28), labelpad=14))
    ax.set(xlim=window[:, 0], ylim=window[:, 1], zlim=window[:, 2])
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize=8)
    ax.xaxis.labelpad = ax.yaxis.labelpad = 9
    cast(Any, ax).set_box_aspect((1, 1, 0.9), zoom=0.95)
    legend(ax, entries)
    return ax


def _sheet(ax: Any, window: Floats, weights: Floats) -> list[tuple[Artist, str]]:
    """The part of the plane inside the window, seen almost edge on so that both sides show."""
    from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped, unused-ignore]

    middle, reach = window.mean(axis=0), (window[1] - window[0]) / 2
    normal, offset = weights[1:] * reach, weights[0] + weights[1:] @ middle  # in the cube from −1 to 1
    if not normal.any():
        return []
    across = np.linalg.svd(normal[None])[2][1:]
    sheet = 4 * np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) @ across - offset * normal / (normal @ normal)
    for wall in np.vstack([np.eye(3), -np.eye(3)]):
        sheet = clipped(sheet, wall, 1.0)
    if len(sheet) < 3:
        return []
    patch = Poly3DCollection(
        [middle + sheet * reach], facecolor=(INK, 0.15), edgecolor=INK, lw=0.8, gid="plane"
    )
    ax.add_collection3d(patch)
    turns, rise = np.radians(np.r_[-70:-19, -160:-109]), np.radians(18)
    views = np.c_[
        np.cos(turns) * np.cos(rise), np.sin(turns) * np.cos(rise), np.full(len(turns), np.sin(rise))
    ]
    slants = np.abs(views @ normal) / np.linalg.norm(normal)
    ax.view_init(np.degrees(rise), np.degrees(turns[np.abs(slants - 0.07).argmin()]))
    ax.set_proj_type("ortho")
    return [(Patch(facecolor=(INK, 0.15), edgecolor=INK), "Plane")]
