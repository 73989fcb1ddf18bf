"""Results on stdout; notices and progress on stderr. Users' text is never markup or a terminal escape."""

import json
import math
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from separatrix.cli.wording import as_flags
from separatrix.core import progress
from separatrix.core.text_table import TextTable, printable

_MOST_CLASSES = 50
_WIDEST_CELL = 100
_said: ContextVar[list[str]] = ContextVar("said")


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
    """Print an indented table, whose first ``left`` columns are words. Very long words are cut."""
    cells = [[_shortened(printable(value)) for value in row] for row in rows]
    print(TextTable(header, cells, left).text(indent="  "))


def show_words(classes: list[dict[str, Any]]) -> None:
    """Print each class's top words, if there are any."""
    if classes:
        heading("Top words of each class")
        rows = [
            (_shortened(printable(each["class"])), " | ".join(each["words"]))
            for each in classes[:_MOST_CLASSES]
        ]
        print(TextTable(None, rows, 2).text(indent="  "))
    if hidden := len(classes[_MOST_CLASSES:]):
        say(f"  and {hidden:,} more, which --json lists")


def _shortened(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


def show_json(result: dict[str, Any]) -> None:
    """Print a result and the notices so far as strict JSON in ASCII. NaN and infinity become null."""
    print(json.dumps(_plain(result | {"notices": notices()}), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def complain(kind: str, message: str) -> None:
    """Print one line on stderr, such as a notice or an error. The work goes on if no one is listening."""
    try:
        print(f"{kind}: {printable(message)}", file=sys.stderr)
    except OSError:  # Python would flush it again on its way out, and exit with a failure
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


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


@contextmanager
def showing_notices() -> Iterator[None]:
    """Print each warning of the block as one line on stderr, once."""
    said: list[str] = []

    def show(message: Warning | str, *_: object) -> None:
        text = " ".join(as_flags(str(message)).splitlines())
        if text not in said:
            said.append(text)
            complain("notice", text)

    token = _said.set(said)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            for developers_only in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
                warnings.simplefilter("ignore", developers_only)
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    finally:
        _said.reset(token)


def notices() -> list[str]:
    """What has been said so far."""
    return list(_said.get([]))
