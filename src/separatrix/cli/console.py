"""Results on stdout; notices and progress on stderr. Users' text is never markup or a terminal escape."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from separatrix.core import progress

# Control characters, line separators, lone surrogates, and the marks that reverse the direction of text.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_CELL = 100


def printable(text: object) -> str:
    r"""One line of text with nothing in it that a terminal would act on.

    >>> print(printable("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def with_printable_text(value: Any) -> Any:
    """JSON values with every string made ``printable``, for code that lays out text of its own."""
    if isinstance(value, dict):
        return {key: with_printable_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_printable_text(item) for item in value]
    return printable(value) if isinstance(value, str) else value


def counted(count: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(1200, "row"), counted(3, "class")
    ('1 row', '1,200 rows', '3 classes')
    """
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def say(*lines: str) -> None:
    """Print lines of a result."""
    for line in lines:
        print(printable(line))


def heading(text: str) -> None:
    """Start a section of a result."""
    if not sys.stdout.isatty():
        say("", text)
        return
    from rich.console import Console
    from rich.text import Text

    Console().print(Text("\n" + printable(text), "bold"))


def show_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """Print aligned columns, the first ``left`` of them as text and the rest as numbers.

    Nothing is wrapped or cut to the terminal's width, so that no digit is ever lost.
    """
    from rich.cells import cell_len

    table = [[_cell(value) for value in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [cell + gaps[j] if j < left else gaps[j] + cell for j, cell in enumerate(row)]
        print("  ".join(["", *cells]).rstrip())


def _cell(value: object) -> str:
    text = printable(value)
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


def show_json(result: dict[str, Any]) -> None:
    """Print strict JSON in ASCII, which every locale can carry. NaN and infinity become null."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def complain(kind: str, message: str) -> None:
    """Print one line on stderr, such as a notice or an error."""
    print(f"{kind}: {printable(message)}", file=sys.stderr)


@contextmanager
def working(activity: str) -> Iterator[None]:
    """On a terminal, show a spinner with ``activity`` and whatever is sent to ``progress.report``."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    console = Console(file=sys.stderr, soft_wrap=True)
    spinner = Spinner("dots" if console.encoding.startswith("utf") else "line", Text(printable(activity)))

    def update(text: str) -> None:
        spinner.update(text=Text(printable(f"{activity}: {text}")))

    with Live(spinner, console=console, transient=True, redirect_stdout=False), progress.listening(update):
        yield
