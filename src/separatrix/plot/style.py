"""What all pictures share: their axes, each class's look, and lettering that shows names as typed."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from separatrix.core.errors import InputError, warn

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
_LONGEST_NAME = 48
_LEGEND_ROWS = 20
_PREFERRED = ("Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", "Source Han Sans SC")
_NARROW_INCHES = 4.2
_is_narrow = ContextVar("is_narrow", default=False)


@contextmanager
def narrow() -> Iterator[None]:
    """Within the block, new figures fit a phone's screen without shrinking their text."""
    token = _is_narrow.set(True)
    try:
        yield
    finally:
        _is_narrow.reset(token)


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

        if _is_narrow.get():
            size = min(size[0], _NARROW_INCHES), size[1]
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


def name_of(value: Any) -> str:
    """A class, column or term on one line. A very long one loses its middle."""
    text = "".join(c if c.isprintable() or c in "\u00a0\u3000" else ascii(c)[1:-1] for c in str(value))
    half = _LONGEST_NAME // (4 if _is_narrow.get() else 2)
    return text if len(text) <= 2 * half else f"{text[:half]}…{text[1 - half :]}"


def as_typed(*texts: Text) -> None:
    """Keep these from being read as mathematics, and give them fonts that have all their characters."""
    for text in texts:
        text.set_parse_math(False)
        text.set_usetex(False)
        if not text.get_text().isascii():
            text.set_fontfamily([*text.get_fontfamily(), *_fallbacks(text)])


def label(ax: Axes, title: str, x: str, y: str, notes: Sequence[str] = ()) -> None:
    """Name the picture and its axes. ``notes`` go in small print beneath the title."""
    inches = ax.bbox.width / ax.figure.dpi
    if _is_narrow.get():  # names beside the axes will take their share
        inches -= 0.065 * max((len(name.get_text()) - 5 for name in ax.get_yticklabels()), default=0)
    lines = [line for note in notes for line in textwrap.wrap(note, max(int(inches * 15), 24))]
    heading = textwrap.fill(title, max(int(inches * 11), 20))
    as_typed(ax.set_title(heading, loc="left", pad=8 + 10 * len(lines), fontsize=11))
    as_typed(ax.set_xlabel(x), ax.set_ylabel(y))
    if lines:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "bottom"}
        as_typed(ax.annotate("\n".join(lines), (0, 1), (0, 3), size=8, color="0.35", gid="notes", **place))


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], inside: str | None = None) -> Legend:
    """A legend at the place ``inside`` if it is short, else beside the axes if the figure can make room."""
    has_room = ax.figure.figure.get_layout_engine() is not None
    place: dict[str, Any] = {"loc": inside or "best", "framealpha": 0.9, "edgecolor": "0.85"}
    if has_room and (inside is None or len(entries) > 5):
        place = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0, "frameon": False}
    entries, is_beneath = list(entries), _is_narrow.get() and "bbox_to_anchor" in place
    if len(entries) > 2 * _LEGEND_ROWS:
        place["title"] = f"The first {2 * _LEGEND_ROWS}"
        del entries[2 * _LEGEND_ROWS :]
    # Matplotlib drops a label that starts with an underscore, so the words go in afterwards.
    handles, columns = [handle for handle, _ in entries], -(-len(entries) // _LEGEND_ROWS)
    if is_beneath:
        columns = max(44 // (max(len(words) for _, words in entries) + 7), 1)
        below = offset_copy(ax.transAxes, ax.figure.figure, y=-36, units="points")
        place |= {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": below,
            "columnspacing": 1,
        }
        ax.figure.figure.set_figheight(ax.figure.figure.get_figheight() + 0.2 * -(-len(entries) // columns))
    box = ax.legend(handles, ["-"] * len(entries), fontsize=8.5, ncols=columns, **place)
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set_text(words)
        as_typed(text)
    return box


def _fallbacks(text: Text) -> list[str]:
    """Installed families that between them have the characters which the text's own font lacks."""
    wanted = {ord(c) for c in text.get_text() if not c.isascii()}
    wanted -= _characters(font_manager.findfont(text.get_fontproperties()))
    families = []
    for family, file in _installed() if wanted else ():
        if found := wanted & _characters(file):
            families.append(family)
            if not (wanted := wanted - found):
                break
    if wanted:
        warn(
            f"No installed font has {''.join(map(chr, sorted(wanted)[:8]))!r}, so the picture shows boxes. "
            "Install one, such as Noto Sans CJK for Chinese (the package fonts-noto-cjk), then delete "
            "fontlist-*.json from matplotlib.get_cachedir()."
        )
    return families


def _installed() -> list[tuple[str, str]]:
    """Each family's upright, regular file, the likeliest to suit first."""
    files = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight in (400, "normal") and "Last Resort" not in font.name
    }
    return sorted(files.items(), key=lambda item: (item[0] not in _PREFERRED, "Sans" not in item[0], item[0]))


@cache
def _characters(file: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(file).get_charmap())
    except (OSError, RuntimeError):  # a font that was removed, or that holds only bitmaps
        return frozenset()
