"""The command line: here the process and its exit status, and in ``commands`` what each command does."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import TextIOWrapper

from separatrix.core.errors import InputError

BAD_INPUT = 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status.

    >>> main(["--version"])
    separatrix ...
    0
    """
    if arguments is None:  # the process is ours, and nearly all its objects are modules that never die
        gc.set_threshold(200_000, 20, 20)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with _ending_tidily():
            status = _run(sys.argv[1:] if arguments is None else list(arguments))
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 0  # the reader has all that it wants
    return status


def _run(arguments: list[str]) -> int:
    from separatrix.cli.commands import invoke
    from separatrix.cli.console import complain, showing_notices
    from separatrix.cli.wording import as_flags

    try:
        with showing_notices():
            status = invoke(arguments)
            sys.stdout.flush()
            return status
    except InputError as error:
        complain("error", as_flags(error.message))
    except MemoryError:
        complain("error", "There is not enough memory. Use fewer columns (--features, --ignore) or rows.")
    except BrokenPipeError:
        raise
    except OSError as error:
        complain("error", f"{error.filename or 'Cannot read or write'}: {error.strerror or error}.")
        _discard_output()
    return BAD_INPUT


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """Let termination or a closed terminal unwind the stack as Ctrl-C does, so that drafts are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    endings = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    previous = {
        each: signal.signal(each, lambda number, _: sys.exit(128 + number))
        for each in endings
        if signal.getsignal(each) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def _discard_output() -> None:
    """Python flushes stdout on its way out, and would report the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
