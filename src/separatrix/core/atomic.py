"""Writing a file so that readers see the old one or the new one, never a part."""

import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from separatrix.core.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` only if the block ends without an exception."""
    try:
        with _in_place(Path(path)) or _replacing(Path(path).resolve()) as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or str(error)
        raise InputError(f"Cannot write {os.fspath(path)}: {reason}. Choose another place.") from error


def _in_place(path: Path) -> BinaryIO | None:
    """The stream of a pipe, a device or a file that the shell has opened, none of which can be replaced."""
    if not path.exists():
        return None
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        with suppress(OSError):
            if stream is not None and os.path.samestat(path.stat(), os.fstat(descriptor)):
                stream.flush()
                return open(os.dup(descriptor), "wb")
    is_descriptor = path.parent.resolve() == Path("/dev/fd").resolve()
    return open(path, "ab") if is_descriptor or not path.is_file() else None


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.part")
    mode = 0o600 if target.exists() else 0o666  # no one may read the draft who may not read the file
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            _copy_access(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(target: Path, draft: Path) -> None:
    """What the target's group may do is not passed on to another group."""
    old = target.stat()
    if draft.stat().st_gid != old.st_gid:
        with suppress(OSError):
            os.chown(draft, -1, old.st_gid)
    draft.chmod(stat.S_IMODE(old.st_mode) & ~(0 if draft.stat().st_gid == old.st_gid else stat.S_IRWXG))
