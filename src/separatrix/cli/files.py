"""The files that arguments name.

Where a command may write is checked before the work, so that a typing slip wastes none.
"""

import glob
import os
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from separatrix.core.errors import InputError

DEFAULT_OUTPUT = "model.json"


def paths_of(file: str) -> tuple[str, ...]:
    """The files in a folder or matching a pattern. Any other name stands for itself."""
    is_pattern = glob.escape(file) != file and not os.path.lexists(file) and "://" not in file
    if not (is_pattern or os.path.isdir(file)):
        return (file,)
    from separatrix.training.scanning.scan import find_files

    return find_files(file)


def require_writable(output: str, *inputs: str) -> None:
    """Refuse an output that is one of the inputs under any name, a folder, or in no folder."""
    path = Path(output)
    if path.is_dir() or output.endswith(os.sep):
        raise InputError(f"-o {output!r} is a folder. Give the name of a file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {path.parent}. Create it first.")
    for name in inputs if path.is_file() else ():
        with suppress(OSError, ValueError):
            if os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()) if name == "-" else os.stat(name)):
                break
    else:
        return
    raise InputError(f"-o {output} would overwrite an input file. Choose another name.")


def unused_name(name: str) -> str:
    """``name`` if nothing has it yet, else the first free one of name-2, name-3 and so on."""
    path = Path(name)
    numbered = (str(path.with_stem(f"{path.stem}-{number}")) if number > 1 else name for number in count(1))
    return next(candidate for candidate in numbered if not os.path.lexists(candidate))


def require_model_file(output: str | None, file: str) -> None:
    """Refuse a place where the model of ``file`` cannot be saved."""
    if output == "-":
        raise InputError("-o names the model's file, which cannot be standard output. Give a file name.")
    require_writable(output or DEFAULT_OUTPUT, *(paths_of(file) if output else []))
