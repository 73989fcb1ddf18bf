"""Keeping stdout clean of a debugging line that HiGHS prints whatever its options say."""

import ctypes
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_DEBUG_LINE = re.compile(rb"HighsMipSolverData::.*\n")
_STDOUT = 1
_turn = threading.Lock()


@contextmanager
def without_debug_lines() -> Iterator[None]:
    """Hold back what the process prints within the block, and then print all of it but HiGHS's lines."""
    with ExitStack() as stack:
        # The descriptor belongs to the whole process, so a second thread leaves it to the first.
        if os.name == "posix" and _turn.acquire(blocking=False):
            stack.callback(_turn.release)
            with suppress(OSError):  # there is no stdout, or nowhere to hold it
                stack.enter_context(_filtered())
        yield


@contextmanager
def _filtered() -> Iterator[None]:
    with os.fdopen(os.dup(_STDOUT), "wb") as real, tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), _STDOUT)
        try:
            yield
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(real.fileno(), _STDOUT)
            held.seek(0)
            real.write(_DEBUG_LINE.sub(b"", held.read()))
