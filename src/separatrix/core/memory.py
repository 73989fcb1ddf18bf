"""How much memory this process may still take."""

from contextlib import suppress
from pathlib import Path

_ALWAYS_ROOM = 32 << 20  # less than importing NumPy took, and not worth importing psutil to ask about
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """The least of the machine's available memory, a container's limit and this process's own."""
    import psutil

    limits = [psutil.virtual_memory().available]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(Path(path).read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits += [psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(limit for limit in limits if limit >= 0)


def has_room(size: float) -> bool:
    """Whether so many more bytes would fit."""
    return size <= _ALWAYS_ROOM or size <= available_bytes()
