"""Every warning becomes one line on stderr, once."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from separatrix.cli.console import complain
from separatrix.cli.wording import as_flags
from separatrix.core.errors import InputError

_said: ContextVar[list[str]] = ContextVar("said")


@contextmanager
def showing_notices() -> Iterator[None]:
    """Print the warnings of the block as notices."""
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
    """What has been said so far, for a result in JSON."""
    return list(_said.get([]))


@contextmanager
def rewording(reword: Callable[[str], str]) -> Iterator[None]:
    """Pass the block's warnings and its ``InputError`` through ``reword``."""
    show = warnings.showwarning
    warnings.showwarning = lambda message, *rest: show(reword(str(message)), *rest)
    try:
        yield
    except InputError as error:
        raise error.saying(reword(error.message)) from None
    finally:
        warnings.showwarning = show
