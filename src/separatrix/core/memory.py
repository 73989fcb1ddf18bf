"""How much memory this process may still take, and how to take little."""

from separatrix.core import cgroups

_ALWAYS_ROOM = 32 << 20  # less than importing NumPy took, and not worth importing psutil to ask about


def available_bytes() -> int:
    """The least of what the machine, a container's limit and this process's own limits have left."""
    import psutil

    spare = [psutil.virtual_memory().available, cgroups.spare_memory()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) >= 0:
                spare.append(max(limit - size, 0))
    return int(min(spare))


def has_room(size: float) -> bool:
    """Whether so many more bytes would fit."""
    return size <= _ALWAYS_ROOM or size <= available_bytes()


def bands(lines: int, length: int) -> list[slice]:
    """Runs of so many lines, few enough that arithmetic on them needs no large temporary."""
    step = max(16_000 // length, 1)
    return [slice(first, min(first + step, lines)) for first in range(0, lines, step)]
