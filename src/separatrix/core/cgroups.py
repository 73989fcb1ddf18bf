"""The limits that Linux puts on a container, a service or a batch job, at any depth of its control group."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def spare_memory() -> float:
    """The bytes left under the strictest limit. Cached files give way, so they do not count as used."""
    spare = math.inf
    for folder in _folders("memory"):
        if limit := _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes"):
            words = _text(folder / "memory.stat").split()
            counts = dict(zip(words[::2], words[1::2], strict=False))
            spare = min(spare, max(limit[0] - int(counts.get("anon", counts.get("total_rss", 0))), 0))
    return spare


def cpu_quota() -> float:
    """How many CPUs' worth of time the strictest limit allows."""
    quota = math.inf
    for folder in _folders("cpu"):
        older = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        if len(share := _numbers(folder / "cpu.max") or older) == 2:
            quota = min(quota, share[0] / share[1])
    return quota


def _folders(controller: str) -> Iterator[Path]:
    """This process's group and those above it, in both versions of the layout."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (_ROOT / (controllers and controller) / each for each in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """No limit is written as "max" or -1."""
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""
