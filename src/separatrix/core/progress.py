"""A channel from a running fit to whoever shows its progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Send progress reported within the block to ``listener``."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def is_heard() -> bool:
    """Whether anyone listens, so that a report is worth wording."""
    return _listener.get() is not None


def report(text: str) -> None:
    """Say in a few words what is happening now."""
    if (listener := _listener.get()) is not None:
        listener(text)
