"""Sizes beyond which input is refused at once, instead of running out of memory later."""

import os
from contextlib import suppress
from pathlib import Path

MAX_CLASSES = 10_000
MAX_LEVELS = 2_000_000
MAX_WORDS = 5_000_000
MAX_BASIS_TERMS = 5_000_000
MAX_DEGREE = 20
MAX_BUMPS = 10_000
MAX_KNOTS = 1_000
# Squares, and sums of many squares, must still fit in float64.
MAX_MAGNITUDE = 1e150


def memory_bytes() -> int:
    """The memory of this machine or container; 16 GiB where the system does not tell."""
    total = 16 << 30
    with suppress(AttributeError, ValueError, OSError):
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(ValueError, OSError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
