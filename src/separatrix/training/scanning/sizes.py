"""Whether files would fit in memory."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

_BYTES_A_CELL = 24  # the typed table, its encoded copy, and room to work
_BYTES_A_CHARACTER = 8  # cells of two characters would need more, but such files are rare
_PACKING = 5  # what gzip commonly saves on a table
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def fits_in_memory(paths: Sequence[str]) -> bool:
    """Whether loading the files whole should leave room to spare. True where the system does not say."""
    available = available_bytes()
    return available is None or sum(map(loaded_bytes, paths)) < 0.8 * available


def loaded_bytes(path: str) -> float:
    """Roughly the peak memory of a fit that loads this file. Zero if it cannot be told: reading says why."""
    if not os.path.isfile(path):
        return 0.0
    with suppress(OSError, pl.exceptions.PolarsError), open(path, "rb") as file:
        head = file.read(4)
        if head == b"PAR1":
            table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            return float(
                _BYTES_A_CELL * len(table.collect_schema()) * table.select(pl.len()).collect().item()
            )
        return _BYTES_A_CHARACTER * os.path.getsize(path) * (_PACKING if head[:2] == b"\x1f\x8b" else 1)
    return 0.0


def available_bytes() -> int | None:
    """The least of the machine's free memory, a container's limit and this process's own."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, IndexError):
        limits.append(1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    with suppress(ImportError):
        import resource

        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit for limit in limits if limit > 0), default=None)
