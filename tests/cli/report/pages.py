"""A report, parsed as a browser would parse it."""

from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl

ODD = '</svg><script>alert(1)</script>$a^$ & "url(#x)" 中文'


class Page(HTMLParser):
    """``text`` and ``rows`` are by section; ``drawn`` holds the words within pictures."""

    def __init__(self, path="report.html"):
        super().__init__()
        self.tags, self.drawn = [], []
        self.text, self.rows = defaultdict(str), defaultdict(list)
        self._section, self._open = "", set()
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._open.add(tag)
        if tag == "section":
            self._section = dict(attributes)["id"]
        elif tag == "tr":
            self.rows[self._section].append([])
        elif tag in ("td", "th"):
            self.rows[self._section][-1].append("")

    def handle_endtag(self, tag):
        self._open.discard(tag)

    def handle_data(self, data):
        if "svg" in self._open:
            self.drawn.append(data)
            return
        self.text[self._section] += data
        if self._open & {"td", "th"}:
            self.rows[self._section][-1][-1] += data

    def table(self, section):
        return {row[0]: row[1:] for row in self.rows[section]}

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


def write_odd_table(path):
    """Markup, mathematics and control characters as a column's name, a level, a class and the target."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 80))
    level = rng.choice([ODD, "w" * 200, "bell\x07"], 80)
    label = np.where(x + rng.logistic(size=80) > 0, "<b>$1 & $2", "中文")
    pl.DataFrame({ODD: x, "<i>z": z, "level": level, "<u>y": label}).write_csv(path)
