"""Users' text stays text in every form of a table."""

import random
import re
import unicodedata
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from separatrix.core.text_table import TextTable, printable

PIECES = [
    *"\\`*_[]()<>|&~$#^{}%!-+.:\n\t\x1b\u202e",
    "<b>",
    "&amp;",
    "1. ",
    "---",
    "[a](b)",
    "東京",
    "é",
    "x",
]


def awkward_table(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices(PIECES, k=rng.randint(1, 5))).strip(" ") for _ in range(9)]
    return TextTable(words[1:3], [words[3:5], words[5:7]], notes=words[7:], title=words[0]), words


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.words = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.words += [data] if data != "\n" else []


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_a_reader_finds_exactly_the_words_that_went_in(form):
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for seed in range(150):
        table, words = awkward_table(seed)
        page = Page(table.html() if form == "html" else markdown.render(table.markdown()))
        assert page.words == [printable(word) for word in words]
        assert page.tags <= {"div", "p", "b", "strong", "table", "thead", "tbody", "tr", "th", "td"}


def test_latex_has_only_our_own_commands_and_cells():
    ours = r"\\(begin|end|centering|caption|hline|par|footnotesize|text[a-z]+\{\})"
    for seed in range(150):
        rest = re.sub(ours, "", re.sub(r"\\[\\&%$#_{}]", "", awkward_table(seed)[0].latex()))
        assert not set(rest) & set("\\%$#_~^<>|\x1b")
        assert (rest.count("&"), rest.count("{")) == (3, rest.count("}"))


def test_text_aligns_wide_characters_and_has_no_controls():
    rows = [["東京", 1], ["e\u0301", 0.5], ["a\x1b[31m\n", None]]
    lines = TextTable(["city", "n"], rows).text().split("\n")
    places = [
        [(unicodedata.east_asian_width(c) == "W") + (not unicodedata.combining(c)) for c in line]
        for line in lines
    ]
    assert [sum(line) for line in places] == [19] * 4
    assert all(line.isprintable() for line in lines)


def test_chosen_columns_align_left_and_a_header_is_optional():
    table = TextTable(None, [["a", 1, "x"], ["bb", 22, "yy"]], left={0, 2})
    assert table.text(indent="  ") == "  a    1  x\n  bb  22  yy"
    assert table.markdown().split("\n")[1] == "| :-- | --: | :-- |"
    assert r"\begin{tabular}{lrl}" in table.latex()
    assert TextTable(None, []).text() == ""
