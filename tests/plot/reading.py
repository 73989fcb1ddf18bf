"""Reading a picture back from its artists."""

import numpy as np


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def points(ax, gid):
    """The corners of the lines, polygons or contours of this name."""
    found = []
    for artist in drawn(ax, gid):
        if hasattr(artist, "get_paths"):
            found += [path.vertices for path in artist.get_paths()]
        else:
            found.append(artist.get_xy() if hasattr(artist, "get_xy") else artist.get_xydata())
    return np.vstack(found)


def covers(ax, gid, places):
    """Whether each place is in a filled contour, whose holes are separate rings."""
    from matplotlib.path import Path

    rings = [ring for area in drawn(ax, gid) for path in area.get_paths() for ring in path.to_polygons()]
    return sum((Path(ring).contains_points(places) for ring in rings), np.zeros(len(places))) % 2 == 1


def anywhere(ax, count=1500):
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    return np.random.default_rng(0).uniform(low, high, (count, 2))


def notes(ax):
    return " ".join(" ".join(note.get_text() for note in drawn(ax, "notes")).split())


def legend_words(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]
