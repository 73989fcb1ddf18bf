"""What all pictures share: their axes, and a colour, marker and dash for each class."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from separatrix.core.errors import InputError

INK = "#222222"
FAINT = "#8a8a8a"

# Okabe and Ito's colours without the yellow, which is lost on white, then five of Paul Tol's.
_COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#332288",
    "#999933",
    "#882255",
    "#555555",
    "#117733",
    "#AA4499",
)
# The lengths have no common factor, so 156 classes pass before a colour meets the same marker again.
_MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*", "<", "p", ">", "h", "d")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def colour(k: int) -> str:
    """The colour of class ``k``."""
    return _COLOURS[k % len(_COLOURS)]


def marker(k: int) -> str:
    """The marker of class ``k``."""
    return _MARKERS[k % len(_MARKERS)]


def line_style(k: int, **changes: Any) -> dict[str, Any]:
    """The look of the curve of class ``k``, which can be told apart without colour."""
    return {"color": colour(k), "linestyle": _DASHES[k % len(_DASHES)], "linewidth": 1.7, **changes}


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4), projection: str | None = None) -> Axes:
    """``ax``, or the axes of a new figure. Only the latter loads pyplot."""
    if ax is None:
        return panels(None, 1, size, projection)[0]
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")
    return ax


def panels(ax: Any, count: int, size: tuple[float, float], projection: str | None = None) -> list[Axes]:
    """The ``count`` axes in ``ax``, or those of a new figure, side by side."""
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=size, layout="compressed")
        return [figure.add_subplot(1, count, at + 1, projection=projection) for at in range(count)]
    given = list(np.ravel(np.asarray(ax, object)))
    if len(given) != count or not all(isinstance(one, Axes) for one in given):
        raise InputError(f"This picture has {count} panels. Pass the axes of plt.subplots(1, {count}) as ax.")
    return given


def open_frame(ax: Axes) -> None:
    """The light frame and grid of a chart."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(True, color="0.92", linewidth=0.7)
    ax.set_axisbelow(True)
