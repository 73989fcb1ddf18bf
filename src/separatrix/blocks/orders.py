"""Kernels to be compiled by another process, since a thread would hold the GIL and hold up the exit.

Orders are files in a folder of the cache, so all the processes that share a cache share one worker. It ends
when no order is left, which may be some seconds after the script that started it.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

_SILENT_SECONDS = 60  # a worker that finishes no kernel in so long has been killed, or is starved
_NICENESS = 10
_WINDOWS_FLAGS = "CREATE_NO_WINDOW", "BELOW_NORMAL_PRIORITY_CLASS"
_WORKER = f"import {__name__} as orders; orders.work()"


@dataclass(frozen=True)
class Orders:
    """A folder of orders. Its file ``busy`` is the claim of the one worker."""

    folder: Path

    @property
    def _claim(self) -> Path:
        return self.folder / "busy"

    @property
    def has_worker(self) -> bool:
        """Whether a process is at work on them."""
        with suppress(OSError):
            return abs(time.time() - self._claim.stat().st_mtime) < _SILENT_SECONDS
        return False

    def place(self, module: str, name: str, signature: Any, cache: str) -> None:
        """Ask for one version of a kernel, if that can be done here. ``cache`` is ``NUMBA_CACHE_DIR``."""
        # In a frozen program or inside a server, the executable is not an interpreter.
        if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith("python"):
            return
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            draft = self.folder / f"{os.getpid()}-{threading.get_ident()}.draft"
            draft.write_bytes(pickle.dumps((module, name, signature)))
            draft.replace(self.folder / f"{name}-{zlib.crc32(repr((module, signature)).encode()):08x}.order")
            if self._take_claim():
                self._start_worker(cache)

    def fill(self) -> None:
        """As the holder of the claim, compile until no order is left."""
        while True:
            while waiting := self._waiting():
                order = waiting[0].read_bytes()
                waiting[0].unlink()
                with suppress(Exception):  # whoever needs the kernel will meet the same fault, and can say so
                    module, name, signature = pickle.loads(order)
                    getattr(import_module(module), name).compile(signature)
                os.utime(self._claim)
            self._claim.unlink()
            if not (self._waiting() and self._take_claim()):  # one may have come just before the release
                return

    def _waiting(self) -> list[Path]:
        return sorted(self.folder.glob("*.order"), key=os.path.getmtime)

    def _take_claim(self) -> bool:
        with suppress(OSError):
            if self._claim.exists() and not self.has_worker:
                self._claim.unlink()
            self._claim.touch(exist_ok=False)
            return True
        return False

    def _start_worker(self, cache: str) -> None:
        settings = {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "NUMBA_CACHE_DIR": cache and os.path.abspath(cache),
            "OPENBLAS_NUM_THREADS": "1",
        }
        worker = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=self.folder,
            env=os.environ | settings,
            process_group=0,  # beyond Ctrl-C; in a session of its own, Linux would ignore its priority
            creationflags=sum(getattr(subprocess, flag, 0) for flag in _WINDOWS_FLAGS),
        )
        _give_way(worker.pid)
        threading.Thread(target=self._reap, args=(worker,), name="separatrix-orders", daemon=True).start()

    def _reap(self, worker: subprocess.Popen[bytes]) -> None:
        if worker.wait():
            with suppress(OSError):
                self._claim.unlink()


def _give_way(worker: int) -> None:
    """Linux wakes a fit's threads on a core whose process is of the idle class, but not on a nice one's."""
    with suppress(AttributeError, OSError):
        os.setpriority(os.PRIO_PROCESS, worker, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)
        os.sched_setscheduler(worker, os.SCHED_IDLE, os.sched_param(0))


def work() -> None:
    """The worker's whole life, in the folder of orders."""
    Orders(Path.cwd()).fill()
