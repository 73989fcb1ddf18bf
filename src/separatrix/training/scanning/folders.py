"""The files that a folder or a pattern stands for, without those that are no part of the table."""

import glob
import json
import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from separatrix.core.errors import InputError, warn
from separatrix.core.messages import either

_HIDDEN = (".", "_", "~$")  # markers such as _SUCCESS, checksums, unfinished parts, and Excel's locks


def files_named(name: str) -> list[str]:
    """The data files of a path, a folder or a glob pattern, in a fixed order."""
    if "://" in name:
        raise InputError(
            f"{name} is not a local path. "
            + either("Read it with Dask, and pass the frame to fit.", "Download it first.")
        )
    if os.path.isfile(name):
        return [name]
    matches = [name] if os.path.lexists(name) else _matches(name)
    files = [file for match in matches for file in (_within(match) if os.path.isdir(match) else [match])]
    files = _current(files)
    if not files and name != "-":
        problem = "holds no files" if matches else "matches no file"
        raise InputError(f"{name} {problem}. Check the path.")
    for file in files or [name]:
        if not os.path.isfile(file):
            raise InputError(f"{file} is not a regular file, so it cannot be streamed. Save it as one first.")
    return files


def _matches(pattern: str) -> list[str]:
    """A wildcard matches nothing hidden, but a hidden name may be spelled out."""
    spelled = [part for part in Path(pattern).parts if part.startswith(_HIDDEN)]

    def is_meant(part: str) -> bool:
        return not part.startswith(_HIDDEN) or any(fnmatch(part, each) for each in spelled)

    return [
        path for path in sorted(glob.glob(pattern, recursive=True)) if all(map(is_meant, Path(path).parts))
    ]


def _within(top: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Its rows would be left out.")

    paths: list[Path] = []
    seen = set()
    for folder, inner, names in os.walk(top, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # a link may lead back
            inner.clear()
            continue
        seen.add(real)
        if "_temporary" in inner:
            warn(f"Left out {os.path.join(folder, '_temporary')}. Its job may not have finished.")
        inner[:] = sorted(name for name in inner if not name.startswith(_HIDDEN))
        paths += [Path(folder, name) for name in names if not name.startswith(_HIDDEN)]
    return [str(path) for path in sorted(paths)]


def _current(files: list[str]) -> list[str]:
    """Tables with a log keep the files of earlier versions, and so rows that were deleted or changed."""
    paths = {file: Path(os.path.abspath(file)) for file in files}
    for folder in sorted({folder for path in paths.values() for folder in path.parents}):
        if os.path.isdir(folder / ".hoodie"):
            raise _versioned(folder, "a Hudi table")
        if os.path.isdir(folder / "metadata") and any((folder / "metadata").glob("*.metadata.json*")):
            raise _versioned(folder, "an Iceberg table")
        if os.path.isdir(folder / "_delta_log"):
            live = _delta_files(folder)
            paths = {file: path for file, path in paths.items() if path in live or folder not in path.parents}
    return list(paths)


def _delta_files(table: Path) -> set[Path]:
    """The files of the latest version, where adding and removing whole files is all that the log does."""
    live: set[Path] = set()
    try:
        for action in _delta_actions(table):
            settings = action.get("metaData", {}).get("configuration") or {}
            if action.get("add", {}).get("deletionVector"):
                raise ValueError("marks rows as deleted within files")
            if settings.get("delta.columnMapping.mode", "none") != "none":
                raise ValueError("renames the columns")
            for verb, apply in (("add", live.add), ("remove", live.discard)):
                if verb in action:
                    apply(table / unquote(action[verb]["path"]))
        if not all(table in path.parents and path.is_file() for path in live):
            raise ValueError("names files that are not in the folder")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        why = str(error) if type(error) is ValueError else "cannot be read"
        raise _versioned(table, f"a Delta table whose log {why}") from error
    return live


def _delta_actions(table: Path) -> Iterator[dict[str, Any]]:
    commits = sorted((table / "_delta_log").glob("[0-9]" * 20 + ".json"))
    if not commits or int(commits[-1].stem) != len(commits) - 1:
        raise ValueError("lacks its first versions")
    for commit in commits:
        yield from map(json.loads, commit.read_bytes().splitlines())


def _versioned(folder: Path, what: str) -> InputError:
    return InputError(
        f"{folder} is {what}, so its files may hold deleted rows. Read its current version with a reader of "
        "that format, and " + either("pass the frame to fit, or ", "") + "save it as plain Parquet.",
        kind="versioned-table",
    )
