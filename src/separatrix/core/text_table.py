"""The one printer of tables: as aligned text, Markdown, LaTeX or HTML. Users' text stays text in each."""

import html
import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

# Control characters, line separators, lone surrogates, and the marks that reverse the direction of text.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NOTE_WIDTH = 100
# Inline markup, and what would turn an address into a link.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#^@{}]|:(?=//)|(?<=www)\.", re.IGNORECASE)
_MARKDOWN_LIST = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+]))")
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: "{" + mark + "}" for mark in "[]*"}  # else they are read as part of the line break before them
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)


def printable(text: object) -> str:
    r"""One line of text with nothing in it that a terminal would act on.

    >>> print(printable("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def cell_text(value: object) -> str:
    """Text as it is, a dash for None, and a number in the usual form.

    >>> [cell_text(value) for value in ("a", None, 1200, 0.5, 1e-9)]
    ['a', '-', '1,200', '0.5000', '1.00e-09']
    """
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 5e-5 or abs(value) >= 1e9 else f"{value:.4f}"
    return "-" if value is None else f"{value:,}" if type(value) is int else str(value)


@dataclass(frozen=True)
class TextTable:
    """Rows of cells, shown by ``cell_text``, under an optional header and title, with notes below.

    ``left`` is how many columns hold words, or the positions of those that do. The rest align right.

    >>> print(TextTable(["city", "rows"], [["Oslo", 1200], ["Rio", 7]]).text())
    city   rows
    Oslo  1,200
    Rio       7
    """

    header: Sequence[str] | None
    rows: Sequence[Sequence[object]]
    left: int | Collection[int] = 1
    notes: Sequence[str] = ()
    title: str = ""

    def text(self, *, indent: str = "", hanging: str = "") -> str:
        """For a terminal. No row is wrapped or cut; notes wrap, with ``hanging`` before later lines."""
        lines = [(indent + "  ".join(row)).rstrip() for row in self._padded(self._cells(str))]
        notes = [
            textwrap.fill(printable(note), _NOTE_WIDTH, subsequent_indent=hanging) for note in self.notes
        ]
        return _paragraphs(printable(self.title), "\n".join(lines), "\n".join(notes))

    def markdown(self) -> str:
        """A pipe table, as GitHub and Pandoc read it."""
        cells = self._cells(_as_markdown)
        if cells:
            count = len(cells[0])
            cells = cells if self.header else [[""] * count, *cells]
            cells.insert(1, [":--" if is_left else "--:" for is_left in self._sides(count)])
        lines = [f"| {' | '.join(row)} |" for row in self._padded(cells)]
        title = _as_markdown(printable(self.title).strip())
        notes = [_MARKDOWN_LIST.sub(r"\1\\", _as_markdown(printable(note).strip())) for note in self.notes]
        return _paragraphs(title and f"**{title}**", "\n".join(lines), *notes)

    def latex(self) -> str:
        """A ``table`` environment that needs no package."""
        cells = self._cells(_as_latex)
        rows = [" & ".join(row) + r" \\" for row in self._padded(cells)]
        if self.header:
            rows.insert(1, r"\hline")
        columns = "".join("l" if is_left else "r" for is_left in self._sides(len(cells[0]) if cells else 1))
        caption = [rf"\caption{{{_as_latex(printable(self.title))}}}"] if self.title else []
        tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", *rows, r"\hline", r"\end{tabular}"]
        notes = [rf"\par{{\footnotesize {_as_latex(printable(note))}}}" for note in self.notes]
        return "\n".join([r"\begin{table}", r"\centering", *caption, *tabular, *notes, r"\end{table}"])

    def html(self) -> str:
        """A fragment for a notebook or a page."""

        def line(tag: str, cells: list[str]) -> str:
            sides = ["left" if is_left else "right" for is_left in self._sides(len(cells))]
            pairs = zip(sides, cells, strict=True)
            inside = "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)
            return f"<tr>{inside}</tr>"

        rows = self._cells(html.escape)
        head = f"<thead>{line('th', rows.pop(0))}</thead>" if self.header else ""
        body = "".join(line("td", row) for row in rows)
        title = self.title and f"<p><b>{html.escape(printable(self.title))}</b></p>"
        notes = "".join(f"<p>{html.escape(printable(note))}</p>" for note in self.notes)
        # The classes stop notebooks from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{title}'
            f"<table>{head}<tbody>{body}</tbody></table>{notes}</div>"
        )

    def _cells(self, escape: Callable[[str], str]) -> list[list[str]]:
        rows = [self.header, *self.rows] if self.header else self.rows
        return [[escape(printable(cell_text(value))) for value in row] for row in rows]

    def _sides(self, count: int) -> list[bool]:
        """Whether each column aligns left."""
        left = range(self.left) if isinstance(self.left, int) else self.left
        return [position in left for position in range(count)]

    def _padded(self, cells: list[list[str]]) -> list[list[str]]:
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        columns = list(zip(widths, self._sides(len(widths)), strict=True))
        return [[_pad(cell, *column) for cell, column in zip(row, columns, strict=True)] for row in cells]


def _width(text: str) -> int:
    """On a terminal, where a Chinese character takes two places and an accent none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _pad(text: str, width: int, is_left: bool) -> str:
    gap = " " * (width - _width(text))
    return text + gap if is_left else gap + text


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _as_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def _as_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))
