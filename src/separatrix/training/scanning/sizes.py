"""Whether files would fit in memory."""

import os
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from separatrix.core.errors import InputError
from separatrix.core.memory import has_room
from separatrix.tables.parquet import open_parquet

_BYTES_A_CELL = 24  # the typed table, its encoded copy, and room to work
_BYTES_A_CHARACTER = 8  # cells of two characters would need more, but such files are rare
_PACKING = 5  # what gzip commonly saves on a table


def fits_in_memory(paths: Sequence[str]) -> bool:
    """Whether loading the files whole should leave room to spare."""
    return has_room(sum(map(_loaded_bytes, paths)) / 0.8)


def _loaded_bytes(path: str) -> float:
    """Roughly the peak memory of a fit that loads this file. Zero if it cannot be told: reading says why."""
    if not os.path.isfile(path):
        return 0.0
    with suppress(OSError, InputError), open(path, "rb") as file:
        head = file.read(4)
        if head == b"PAR1":
            with open_parquet(path, path) as table:
                rows: int = table.select(pl.len()).collect().item()
                return _BYTES_A_CELL * rows * len(table.collect_schema())
        return _BYTES_A_CHARACTER * os.path.getsize(path) * (_PACKING if head[:2] == b"\x1f\x8b" else 1)
    return 0.0
