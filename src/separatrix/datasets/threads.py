"""How many threads a fit may use, and running work on them."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Process:
    """State shared by every fit in this process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.fits = 0
        self.blas_limits: list[int] = []
        self.pool = ThreadPoolExecutor(max(64, os.cpu_count() or 1), "separatrix")


_process = _Process()
if hasattr(os, "register_at_fork"):  # a child inherits neither the pool's threads nor running fits
    os.register_at_fork(after_in_child=lambda: _Process.__init__(_process))


def thread_count() -> int:
    """The strictest of the CPUs available, the BLAS limit (threadpoolctl, joblib) and the environment."""
    with _process.lock:
        blas = _process.blas_limits if _process.fits else [lib.num_threads for lib in _blas_libraries()]
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    settings = (os.environ.get(name, "").split(",")[0].strip() for name in _LIMIT_VARIABLES)
    return max(1, min([cpus, *blas, *(int(text) for text in settings if text.isdecimal())]))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread while any fit runs: its idle threads spin against ours.

    The limit is process-wide, so the first fit to start sets it and the last to end restores it.
    """
    libraries = _blas_libraries()
    with _process.lock:
        if not _process.fits:
            _process.blas_limits = [library.num_threads for library in libraries]
            for library in libraries:
                library.set_num_threads(1)
        _process.fits += 1
    try:
        yield
    finally:
        with _process.lock:
            _process.fits -= 1
            if not _process.fits:
                for library, limit in zip(libraries, _process.blas_limits, strict=True):
                    library.set_num_threads(limit)


def run_lanes(
    function: Callable[[Sequence[Item]], Result], items: Sequence[Item], lanes: int
) -> list[Result]:
    """Cut ``items`` into at most ``lanes`` consecutive runs and give each to a thread, this one included."""
    lanes = max(1, min(lanes, len(items)))
    runs = [items[lane * len(items) // lanes : (lane + 1) * len(items) // lanes] for lane in range(lanes)]
    # The copied context carries NumPy's error state into the other threads.
    futures = [_process.pool.submit(copy_context().run, function, run) for run in runs[1:]]
    try:
        results = [function(runs[0])]
        for future, run in zip(futures, runs[1:], strict=True):
            # A run that no thread has picked up is done here, so a busy pool cannot deadlock.
            results.append(function(run) if future.cancel() else future.result())
        return results
    finally:
        for future in futures:
            future.cancel()


def thread_map(function: Callable[[Item], Result], items: Sequence[Item], lanes: int) -> list[Result]:
    """``[function(item) for item in items]`` on up to ``lanes`` threads."""
    runs = run_lanes(lambda run: [function(item) for item in run], items, lanes)
    return [result for run in runs for result in run]
