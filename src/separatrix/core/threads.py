"""How many threads a fit may use, and running work on them."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from separatrix.core import cgroups

Item = TypeVar("Item")
Result = TypeVar("Result")

_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
_LEAST_SHARE = 100_000  # values; fewer are done before another thread would have woken

_FIRST_PID = os.getpid()

_spare_lanes: ContextVar[int | None] = ContextVar("spare_lanes", default=1)


@cache
def _cpu_count() -> int:
    from joblib import cpu_count  # it honours affinity, but a quota only at the top of a container

    return math.ceil(min(cpu_count(), cgroups.cpu_quota()))


@cache
def _loaded_blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def _blas_libraries(per_thread: bool) -> list[Any]:
    """Those whose limit belongs to the calling thread (MKL, OpenMP builds), or those with one for all."""
    return [
        library
        for library in _loaded_blas()
        if per_thread
        == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


class _Hold:
    """Keeps BLAS libraries at one thread from the first ``enter`` to the last ``leave``."""

    def __init__(self, per_thread: bool) -> None:
        self._per_thread, self._lock = per_thread, threading.Lock()
        self._holders = 0
        self._saved: list[int] = []

    def limits(self) -> list[int]:
        """The user's own limits."""
        with self._lock:
            return self._saved if self._holders else self._read()

    def enter(self) -> None:
        with self._lock:
            if not self._holders:
                self._saved = self._read()
                self._write([1] * len(self._saved))
            self._holders += 1

    def leave(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._write(self._saved)

    def _read(self) -> list[int]:
        return [library.num_threads or 1 for library in _blas_libraries(self._per_thread)]

    def _write(self, limits: list[int]) -> None:
        for library, limit in zip(_blas_libraries(self._per_thread), limits, strict=True):
            library.set_num_threads(limit)
            if hasattr(library, "clear_controlling_thread"):  # else no other thread could restore the limit
                library.clear_controlling_thread()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.hold = _Hold(per_thread=True)


class _Process:
    def __init__(self) -> None:
        self.hold = _Hold(per_thread=False)
        self.pool = ThreadPoolExecutor(
            max(64, os.cpu_count() or 1), "separatrix", lambda: _thread.hold.enter()
        )


_thread, _process = _Thread(), _Process()
if hasattr(os, "register_at_fork"):  # a child inherits neither the pool's threads nor running fits
    os.register_at_fork(after_in_child=lambda: _Process.__init__(_process))
    os.register_at_fork(after_in_child=_cpu_count.cache_clear)  # and it may be pinned to other CPUs


def is_forked() -> bool:
    """Whether this process began as a copy of another, and so lacks the threads of pools such as Polars'."""
    worker = sys.modules["multiprocessing"].current_process() if "multiprocessing" in sys.modules else None
    return os.getpid() != _FIRST_PID or type(worker).__name__ == "ForkProcess"


def thread_count(values: float = math.inf) -> int:
    """The strictest of the CPUs allowed, the BLAS limit (threadpoolctl, joblib) and the environment.

    Work on few ``values`` gets one thread, without the time that it takes to import joblib.
    """
    if values < _LEAST_SHARE:
        return 1
    settings = (os.environ.get(name, "").split(",")[0].strip() for name in _LIMIT_VARIABLES)
    asked = [int(text) for text in settings if text.isdecimal()]
    return max(1, min([_cpu_count(), *_process.hold.limits(), *_thread.hold.limits(), *asked]))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread while a fit runs: its idle threads spin against ours, and change the bits."""
    holds = _process.hold, _thread.hold
    for hold in holds:
        hold.enter()
    try:
        yield
    finally:
        for hold in holds:
            hold.leave()


def even_runs(count: int, runs: int) -> list[slice]:
    """Cut so many positions into consecutive runs whose lengths differ by one at most."""
    return [slice(*ends) for ends in pairwise(count * at // runs for at in range(runs + 1))]


def run_lanes(
    function: Callable[[Sequence[Item]], Result], items: Sequence[Item], lanes: int
) -> list[Result]:
    """Cut ``items`` into at most ``lanes`` consecutive runs and give each to a thread, this one included."""
    runs = [items[run] for run in even_runs(len(items), max(1, min(lanes, len(items))))]
    with sharing(1):  # every thread now has its work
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


@contextmanager
def sharing(lanes: int | None) -> Iterator[None]:
    """Within the block, ``share_rows`` may use so many threads, or all with None. Outside it, just one."""
    token = _spare_lanes.set(lanes)
    try:
        yield
    finally:
        _spare_lanes.reset(token)


def spare_lanes() -> int:
    """How many threads ``sharing`` allows here."""
    return _spare_lanes.get() or thread_count()


def share_rows(function: Callable[[slice], Result], rows: int, width: int = 1) -> list[Result]:
    """``function`` of consecutive runs of rows, for the copying and counting between a fit's passes."""
    lanes = max(1, min(rows * width // _LEAST_SHARE, rows))
    if lanes > 1:
        lanes = min(lanes, spare_lanes())
    return [function(slice(0, rows))] if lanes == 1 else thread_map(function, even_runs(rows, lanes), lanes)
