"""Noticing that a file has changed since a fit began."""

import os
from dataclasses import dataclass

from separatrix.core.errors import InputError


@dataclass(frozen=True)
class Stamp:
    """A file's size and the time that it was last written."""

    name: str
    path: str  # absolute, since a worker has its own current folder
    size: int
    written: int

    @classmethod
    def of(cls, name: str, path: str | None = None) -> "Stamp":
        """The file as it is now."""
        path = path or os.path.abspath(name)
        try:
            status = os.stat(path)
        except OSError as error:
            raise InputError(
                f"Cannot read {name}: {error.strerror}. It must stay in place during the fit, and on a "
                "cluster every worker must see it."
            ) from error
        return cls(name, path, status.st_size, status.st_mtime_ns)

    def require_unchanged(self) -> None:
        """Refuse to mix two versions of the file in one model."""
        if Stamp.of(self.name, self.path) != self:
            raise InputError(
                f"{self.name} changed while it was being fitted. Wait until it is written, or fit a copy."
            )
