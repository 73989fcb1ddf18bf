"""Timing a call, its peak memory, and giving it a process of its own."""

import ctypes
import gc
import inspect
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.needs import Unavailable

ROOT = Path(__file__).parent.parent
LONG_SECONDS = 5.0


class Failed(Exception):
    """A contender crashed. The other workloads can still run."""


def once(call):
    """Seconds, peak extra bytes (None outside Linux) and the result of one call."""
    before = _reset_peak()
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return seconds, None if before is None else max(0, _status_bytes("VmHWM") - before), result


def best_of(call, *, budget=1.5, always_warm=False):
    """Like ``once``, after a warm-up call, with the best time among the repeats that fit in ``budget``.

    A long first call is not repeated, unless it may have been compiling (``always_warm``).
    """
    first = once(call)
    if first[0] > LONG_SECONDS and not always_warm:
        return first
    best, memory, result = once(call)
    stop = time.perf_counter() + budget - best
    while time.perf_counter() + best < stop:
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
    return min(best, first[0]), memory, result


def _reset_peak():
    gc.collect()
    with suppress(AttributeError):  # without this, a call could reuse freed pages and seem to need none
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _status_bytes("VmRSS")


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@contextmanager
def time_cap(seconds):
    """End this process, even inside compiled code, if the block outlasts ``seconds``. For ``isolated``."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def empty_cache():
    """A newcomer's environment. On leaving, the process that compiles for it is given no more to do."""
    with tempfile.TemporaryDirectory() as folder:
        yield {"NUMBA_CACHE_DIR": folder, "SEPARATRIX_KERNELS": ""}
        for order in Path(folder).glob("*/orders.*/*.order"):
            order.unlink(missing_ok=True)
        deadline = time.monotonic() + 60
        while any(Path(folder).glob("*/orders.*/busy")) and time.monotonic() < deadline:
            time.sleep(0.05)


def isolated(function, *args, env=None):
    """``function(*args)`` in a new process, with extra environment variables.

    A generator function gives the list of what it yielded before it finished or met a ``time_cap``.
    """
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "output"
        process = subprocess.run(
            [sys.executable, "-c", "from benchmarks.measure import _serve; _serve()", output],
            input=pickle.dumps((function, args)),
            capture_output=True,
            cwd=ROOT,
            env=os.environ | (env or {}),
        )
        if process.returncode not in (0, -signal.SIGALRM):
            raise Failed(process.stderr.decode(errors="replace")[-1500:] or f"status {process.returncode}")
        items = pickle.loads(output.read_bytes()) if output.exists() else []
    if items and isinstance(items[-1], Unavailable):
        raise items[-1]
    return items if inspect.isgeneratorfunction(function) else items[0]


def _serve():
    function, args = pickle.load(sys.stdin.buffer)
    output, items = Path(sys.argv[1]), []
    try:
        result = function(*args)
        for item in result if inspect.isgenerator(result) else [result]:
            items.append(item)
            output.write_bytes(pickle.dumps(items))
    except Unavailable as error:
        output.write_bytes(pickle.dumps([error]))
