"""A figure as a file's bytes, or as markup that can stand beside others in one page."""

import io
import re
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
from matplotlib.collections import Collection, QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

_MOST_MARKS = 1500  # beyond so many in one artist, pixels are smaller than shapes
_MOST_VERTICES = 20_000
_MOST_ENLARGED = 1.2
_LEAST_PIXELS = 8.5  # of text; a picture that would shrink its own below this scrolls instead
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_UNDATED: dict[str, dict[str, None]] = {
    "png": {},
    "pdf": {"CreationDate": None},
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
}


def figure_bytes(figure: Figure, format: str) -> bytes:
    """PNG, PDF or SVG, the same every time and small however many rows were drawn."""
    for artist in figure.findobj(_is_crowded):
        artist.set_rasterized(True)
    stream = io.BytesIO()
    # In SVG the words stay words: they can be searched, and the reader's fonts cover every script.
    settings = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "separatrix"})
    with settings, warnings.catch_warnings():
        if format == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(stream, format=format, dpi=160, bbox_inches="tight", metadata=_UNDATED[format])
    if format != "svg":
        return stream.getvalue()
    return _NOT_XML.sub("\ufffd", stream.getvalue().decode()).encode()


def inline_svg(figure: Figure, prefix: str, description: str) -> str:
    """An ``<svg>`` element for HTML that fills its container. All its ids start with ``prefix``."""
    root = ElementTree.fromstring(figure_bytes(figure, "svg"))
    values = (value for element in root.iter() for value in element.attrib.values())
    linked = {name for value in values for name in re.findall(r"#([\w-]+)", value)}
    for element in root.iter():
        if element.get("id") not in linked:  # these repeat within a picture
            element.attrib.pop("id", None)
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = dict(_prefixed(name, value, prefix) for name, value in element.items())
    for parent in list(root.iter()):
        # A style sheet within SVG would apply to the whole page.
        parent[:] = [child for child in parent if child.tag not in ("style", "metadata")]
    del root.attrib["height"]
    width = float(root.attrib.pop("width").removesuffix("pt"))
    sizes = [
        float(text.get_fontsize()) for text in figure.findobj(Text) if text.get_visible() and text.get_text()
    ]
    least = width * _LEAST_PIXELS / min(sizes, default=10)
    style = f"min-width: {least:.0f}px; max-width: {width * _MOST_ENLARGED:.0f}pt"
    root.attrib |= {"role": "img", "aria-label": description, "style": style}
    return ElementTree.tostring(root, encoding="unicode")


def _prefixed(name: str, value: str, prefix: str) -> tuple[str, str]:
    name = name.rpartition("}")[2]
    if name == "id":
        return name, f"{prefix}-{value}"
    if name == "href":
        return name, re.sub("^#", f"#{prefix}-", value)
    if name == "d":
        return name, re.sub(r"(\.\d\d)\d+", r"\1", " ".join(value.split()))
    return name, value.replace("url(#", f"url(#{prefix}-")


def _is_crowded(artist: object) -> bool:
    if isinstance(artist, Line2D):
        return artist.get_marker() not in ("None", "") and len(artist.get_path()) > _MOST_MARKS
    if isinstance(artist, QuadMesh):
        return np.size(artist.get_coordinates()) > _MOST_MARKS
    if not isinstance(artist, Collection):
        return False
    paths = artist.get_paths()
    marks = max(len(paths), len(artist.get_offsets()))  # type: ignore[arg-type]
    return marks > _MOST_MARKS or sum(map(len, paths)) > _MOST_VERTICES
